//! Rebuilds of a Rust workspace against plain cargo's, and Rust's gradients against C's.

use crate::measure::{compare, shell};
use crate::{REPOSITORY, table};
use anyhow::Result;
use std::process::Command;

/// Each line that can be edited has its name in a comment.
const EDITS: [(&str, &str); 4] = [
    ("app", "in the program"),
    ("summary", "in another module of the library"),
    ("near", "beside the differentiated function"),
    ("loss", "in the differentiated function"),
];
const PLAIN: &str = "env RUSTFLAGS=--cfg=without_derivatives";

pub fn copy_workspace() -> Result<()> {
    shell(&format!(
        "cp -r '{REPOSITORY}'/benches/rust/{{Cargo.*,app,kernels,model,ports}} .; sed -i 's|../../../crates|{REPOSITORY}/crates|' */Cargo.toml"
    ))
}

pub fn run() -> Result<()> {
    copy_workspace()?;
    table::header();
    for (profile, setting, peer) in [
        ("dev", "", "plain cargo"),
        ("release", "", "fat LTO"),
        ("release", "CARGO_PROFILE_RELEASE_INCREMENTAL=true", "fat LTO, both incremental"),
    ] {
        let ours = format!("env {setting} cargo enzyme build -q --locked --profile {profile}");
        let theirs = format!(
            "{PLAIN} {setting} CARGO_PROFILE_RELEASE_LTO=fat cargo build -q --locked --profile {profile}"
        );
        shell(&format!("{theirs}; {}", ours.replace(" build ", " run ")))?;
        for (name, place) in EDITS {
            let edit = format!(
                "sed -i -E \"s|0\\.001[0-9]* /\\* {name} |0.001$RANDOM$RANDOM /* {name} |\" $(grep -l '/\\* {name} ' */src/*.rs)"
            );
            let [ours, theirs] = compare(7, [(&edit, &ours), (&edit, &theirs)], false)?;
            let step = format!("{profile}, edit {place}, against {peer}");
            match profile {
                "dev" => table::relative(&step, ours.wall, theirs.wall, "ms"),
                _ => table::faster(&step, ours, theirs),
            }
        }
        shell(&ours.replace(" build ", " run "))?;
    }
    let status = Command::new("cargo")
        .args(["enzyme", "run", "-q", "--locked", "--release", "-p", "kernels"])
        .status()?;
    anyhow::ensure!(status.success(), "the kernels failed");
    Ok(())
}
