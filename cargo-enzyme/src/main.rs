//! `cargo enzyme`: sets up and checks the toolchain.

mod doctor;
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
    after_help = "After setup:\n  make CC=enzyme-cc CXX=enzyme-c++"
)]
struct Arguments {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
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
    let result = match Arguments::parse_from(words.map(|(_, word)| word)).verb {
        Verb::Setup { llvm, source } => setup::run(llvm.as_deref(), source.as_deref()),
        Verb::Doctor { llvm } => doctor::run(llvm.as_deref()),
    };
    enzyme_process::exit_like("cargo enzyme", result.map(|()| ExitStatus::default()))
}
