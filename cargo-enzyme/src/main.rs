//! `cargo enzyme`: cargo with derivatives, and the toolchain behind it.

mod cargo;
mod doctor;
mod environment;
mod proof;
mod setup;

use clap::{Parser, Subcommand};
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

/// Derivatives of whole programs with Enzyme, as ordinary as compiling.
#[derive(Parser)]
#[command(
    version,
    bin_name = "cargo enzyme",
    after_help = "Examples:\n  cargo enzyme run --release\n  cargo enzyme setup && make CC=enzyme-cc CXX=enzyme-c++"
)]
struct Arguments {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Run `cargo build` with derivatives, passing on its options
    Build,
    /// The same for `cargo run`
    Run,
    /// The same for `cargo test`
    Test,
    /// The same for `cargo bench`
    Bench,
    /// The same for `cargo nextest`
    Nextest,
    /// The same for `cargo install`
    Install,
    /// Print the variables with which plain cargo, or an editor, builds derivatives
    Env {
        /// Print a JSON object in place of shell commands
        #[arg(long)]
        json: bool,
    },
    /// Build Enzyme for your LLVM, install it under ENZYME_HOME, and try it
    Setup {
        /// An LLVM prefix, or its clang or llvm-config [default: the last one set up, or the first on PATH]
        #[arg(long, value_name = "PATH")]
        llvm: Option<PathBuf>,
        /// A checkout or git URL of Enzyme, or `pinned` for the tested source
        #[arg(long, value_name = "DIR|URL")]
        source: Option<PathBuf>,
    },
    /// Say what was found, what is missing, and the command that fixes it
    Doctor {
        /// An LLVM prefix, or its clang or llvm-config
        #[arg(long, value_name = "PATH")]
        llvm: Option<PathBuf>,
    },
}

fn main() -> ExitCode {
    enzyme_wrappers::siblings::complete_installation();
    // Cargo passes the subcommand's name along.
    let words =
        std::env::args_os().enumerate().filter(|(index, word)| *index != 1 || word != "enzyme");
    let words: Vec<_> = words.map(|(_, word)| word).collect();
    // Everything after one of cargo's verbs is cargo's, `--help` too.
    let is_cargos = words.get(1).is_some_and(|verb| cargo::VERBS.iter().any(|known| verb == known));
    let result = match Arguments::parse_from(if is_cargos { &words[..2] } else { &words }).verb {
        Verb::Setup { llvm, source } => setup::run(llvm.as_deref(), source.as_deref()).map(drop),
        Verb::Doctor { llvm } => doctor::run(llvm.as_deref()),
        Verb::Env { json } => cargo::print_environment(json),
        _ => cargo::run(words[1..].to_vec()),
    };
    enzyme_process::exit_like("cargo enzyme", result.map(|()| ExitStatus::default()))
}
