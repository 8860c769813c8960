//! Runs the snippets of each page, in order, in a directory of the page's own.
//!
//! A block is a file if it has a `title`, a script if it is `sh`, and if it is `text`, what the
//! script before it prints.

use enzyme_tests::{Project, assert_in_order, repository};
use std::fs;

/// These would run the tests again, or take many minutes, so they are indented and not run.
const NOT_RUN: [&str; 3] =
    ["cargo xtask ", "cargo install ", "cargo run --release --package enzyme-benches "];
const SETTING: &str = "CHECKOUT=$REPOSITORY; export CARGO_TARGET_DIR=$REPOSITORY/target/tmp/documents
    CUDA=$PWD/cuda; mkdir -p cuda; ln -sf $TOOLS/cuda/{bin,nvvm,targets/x86_64-linux/{include,lib}} cuda";

fn run_page(page: &str) -> usize {
    let (project, mut printed, mut scripts) = (Project::new(""), String::new(), 0);
    for (index, part) in page.split("\n```").enumerate() {
        let (kind, text) = part.split_once('\n').unwrap_or((part, ""));
        if index % 2 == 0 {
            let mut indented = text.lines().filter_map(|line| line.strip_prefix("    "));
            assert_eq!(
                indented.find(|line| !NOT_RUN.iter().any(|start| line.starts_with(start))),
                None
            );
        } else if let Some((_, name)) = kind.split_once(" title=") {
            project.write(name.trim_matches('"'), &format!("{text}\n"));
        } else if kind == "sh" {
            let outcome = project.run(&format!("{SETTING}\n{text}"));
            (printed, scripts) = (outcome.stderr + &outcome.stdout, scripts + 1);
        } else {
            assert_eq!(kind, "text", "a block of another kind needs a title");
            assert_in_order(&printed, &text.lines().collect::<Vec<_>>());
        }
    }
    scripts
}

#[test]
fn every_snippet_runs() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let pages = pages.chain([repository().join("README.md")]);
    assert!(pages.map(|path| run_page(&fs::read_to_string(path).unwrap())).sum::<usize>() > 10);
}
