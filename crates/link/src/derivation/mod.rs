//! Derives each function that is asked for, or finds it in the cache.
//!
//! There are two entries for a derivation. A *recipe* lists what was looked up in the program,
//! and is checked without LLVM. The derivative itself is keyed by its slice, so it survives edits
//! to other functions of the same files. Taking a slice of an unoptimised Rust build is slow, so
//! there a recipe also has the digest of each unit's *excerpt*.

mod explain;
mod recorder;

use crate::cache::digest;
use crate::outlining::Outlines;
use crate::program::LinkedProgram;
use crate::regeneration::{Regenerated, Regeneration, Task};
use crate::report;
use crate::session::Session;
use anyhow::Result;
use blake3::Hash;
use enzyme_derive::{Derivative, Problem, Refusal, Site, Slice, UnitId};
use recorder::{Query, Recorder};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// The sites that differentiate one function. Split mode's sweeps must agree on a tape.
pub struct Group<'a> {
    name: String,
    sites: Vec<&'a Site>,
}

#[derive(Serialize, Deserialize)]
struct Recipe {
    queries: Vec<(Query, Hash)>,
    excerpts: BTreeMap<UnitId, (Vec<String>, Hash)>,
    derivative: Hash,
    /// For each of the derivative's imports, a unit that can define it.
    definers: Vec<Option<UnitId>>,
    reached: Vec<String>,
    warnings: Vec<Problem>,
    notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Derivation {
    recipe: Recipe,
    pub derivative: Derivative,
    was_cached: bool,
    time: Duration,
}

impl Derivation {
    pub fn imports(&self) -> impl Iterator<Item = (&String, &Option<UnitId>)> {
        self.derivative.imports.iter().zip(&self.recipe.definers)
    }
}

enum Job<'a> {
    Derive(&'a Group<'a>),
    Regenerate(Task),
}

#[derive(Serialize, Deserialize)]
enum Product {
    Derivation(Box<Derivation>),
    Object(Regenerated),
}

pub fn derive_all(
    session: &Session,
    program: &LinkedProgram,
    outlines: &Outlines,
    regeneration: &mut Regeneration,
) -> Result<Vec<Derivation>> {
    let groups = group(outlines);
    let recorder = Recorder::new(session, program);
    let mut derivations: Vec<_> =
        groups.iter().map(|group| group.cached(session, &recorder, |_, _| false)).collect();
    let missed: Vec<_> = (0..groups.len()).filter(|&index| derivations[index].is_none()).collect();
    let mut jobs: Vec<_> = missed.iter().map(|&index| Job::Derive(&groups[index])).collect();
    if !jobs.is_empty() && outlines.problems.is_empty() {
        // Most requesting objects share nothing with their derivatives, so need not wait for them.
        jobs.extend(regeneration.likely_tasks().into_iter().map(Job::Regenerate));
    }
    let products = session.in_workers(
        &jobs,
        |job| match job {
            Job::Derive(group) => format!("differentiating '{}'", group.name),
            Job::Regenerate(task) => regeneration.describe(task),
        },
        |job| match job {
            Job::Derive(group) => {
                Ok(Product::Derivation(Box::new(group.derive(session, &recorder)?)))
            }
            Job::Regenerate(task) => Ok(Product::Object(regeneration.run(task)?)),
        },
    )?;

    let mut problems = outlines.problems.clone();
    for (index, product) in products.into_iter().enumerate() {
        match (product, missed.get(index)) {
            (Ok(Product::Derivation(derivation)), Some(&group)) => {
                derivations[group] = Some(*derivation)
            }
            (Ok(Product::Object(object)), _) => regeneration.accept(object),
            (Err(refusal), Some(&group)) => problems
                .extend(refusal.0.into_iter().map(|problem| locate(&groups[group].sites, problem))),
            // A regeneration that is needed is tried again, and reported then.
            (_, None) => {}
        }
    }
    for (group, derivation) in groups.iter().zip(&derivations) {
        let Some(derivation) = derivation else { continue };
        let warnings: Vec<_> = derivation
            .recipe
            .warnings
            .iter()
            .map(|warning| locate(&group.sites, warning.clone()))
            .collect();
        report::print(&warnings, "warning");
        if session.options.explain {
            eprint!("{}", explain::describe(group, derivation));
        }
    }
    report::refuse_if_any(&problems)?;
    Ok(derivations.into_iter().flatten().collect())
}

fn group(outlines: &Outlines) -> Vec<Group<'_>> {
    let groups =
        enzyme_derive::group_sites(outlines.units.values().flat_map(|outlined| &outlined.sites));
    groups.into_iter().map(|sites| Group { name: sites[0].title.clone(), sites }).collect()
}

fn settings_digest(session: &Session) -> Hash {
    digest(&(&session.settings.post_passes, session.settings.verify_post_passes))
}

impl Group<'_> {
    fn key(&self, session: &Session) -> Hash {
        digest(&(
            "recipe",
            settings_digest(session),
            self.sites.iter().map(|site| &site.symbol).collect::<Vec<_>>(),
        ))
    }

    /// `is_as_good` may vouch for a unit that has changed.
    fn cached(
        &self,
        session: &Session,
        recorder: &Recorder,
        is_as_good: impl Fn(&UnitId, &Recipe) -> bool,
    ) -> Option<Derivation> {
        let started = Instant::now();
        let recipe: Recipe = session
            .options
            .save_temps
            .is_none()
            .then(|| session.cache.get(self.key(session)))??;
        let holds = |(query, answer): &(Query, Hash)| {
            recorder.answer(query) == Some(*answer)
                || matches!(query, Query::Unit(id) if is_as_good(id, &recipe))
        };
        recipe.queries.iter().all(holds).then_some(())?;
        let derivative = session.cache.get(recipe.derivative)?;
        Some(Derivation { recipe, derivative, was_cached: true, time: started.elapsed() })
    }

    fn derive(&self, session: &Session, recorder: &Recorder) -> Result<Derivation, Refusal> {
        let has_same_excerpt = |id: &UnitId, recipe: &Recipe| {
            recipe
                .excerpts
                .get(id)
                .is_some_and(|(symbols, digest)| recorder.excerpt(id, symbols) == Some(*digest))
        };
        if let Some(mut derivation) = self.cached(session, recorder, has_same_excerpt) {
            for (query, answer) in &mut derivation.recipe.queries {
                *answer = recorder.answer(query).unwrap_or(*answer);
            }
            session.cache.put(self.key(session), &derivation.recipe);
            return Ok(derivation);
        }
        let started = Instant::now();
        let mut slice = Slice::gather(&self.sites, recorder, &session.toolchain)?;
        let key = digest(&("derivative", settings_digest(session), slice.digest()));
        let cached = session.options.save_temps.is_none().then(|| session.cache.get(key)).flatten();
        let was_cached = cached.is_some();
        let derivative: Derivative = match cached {
            Some(derivative) => derivative,
            None => slice
                .differentiate(&session.settings)
                .inspect(|derivative| session.cache.put(key, derivative))?,
        };
        let excerpt = |(id, symbols): (&UnitId, &BTreeSet<String>)| {
            let symbols = Vec::from_iter(symbols.iter().cloned());
            recorder.excerpt(id, &symbols).map(|digest| (id.clone(), (symbols, digest)))
        };
        let recipe = Recipe {
            queries: recorder.take_queries(),
            excerpts: slice.used.iter().filter_map(excerpt).collect(),
            derivative: key,
            definers: derivative.imports.iter().map(|symbol| slice.definer(symbol)).collect(),
            reached: slice.reached,
            warnings: slice.warnings,
            notes: slice.notes,
        };
        session.cache.put(self.key(session), &recipe);
        Ok(Derivation { recipe, derivative, was_cached, time: started.elapsed() })
    }
}

/// Puts the place of the request where a chain starts with its site, or has no start.
pub fn locate(sites: &[&Site], mut problem: Problem) -> Problem {
    let named = problem
        .chain
        .first()
        .and_then(|first| sites.iter().find(|site| site.symbol == first.symbol));
    problem
        .chain
        .splice(..usize::from(named.is_some()), named.unwrap_or(&sites[0]).requested_in.clone());
    problem
}
