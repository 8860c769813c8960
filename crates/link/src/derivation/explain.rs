//! The text of `--enzyme-explain`.

use super::{Derivation, Group};
use enzyme_derive::names::readable;

pub fn describe(group: &Group, derivation: &Derivation) -> String {
    let outcome = if derivation.was_cached { "hit" } else { "miss" };
    let mut lines = vec![format!(
        "enzyme: '{}': cache {outcome}, {} ms",
        group.name,
        derivation.time.as_millis()
    )];
    for frame in group.sites.iter().filter_map(|site| site.requested_in.last()) {
        lines.push(format!("  requested in {frame}"));
    }
    lines.extend(
        derivation.recipe.reached.iter().map(|symbol| format!("  reaches '{}'", readable(symbol))),
    );
    lines.extend(
        derivation
            .recipe
            .notes
            .iter()
            .chain(&derivation.derivative.notes)
            .map(|note| format!("  {note}")),
    );
    lines.join("\n") + "\n"
}
