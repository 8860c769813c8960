//! `cargo enzyme`: cargo with derivatives, and the toolchain behind it.

mod cargo;
mod doctor;
mod environment;
mod private_llvm;
mod proof;
mod setup;
mod storage;

use clap::{CommandFactory, Parser, Subcommand};
use std::io::Write;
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
    #[command(after_help = "Examples:
  cargo enzyme setup
  cargo enzyme setup --llvm 19
  cargo enzyme setup --llvm /opt/llvm-22 --source ~/src/Enzyme
  cargo enzyme setup --download-to files    # then, with no network:
  cargo enzyme setup --offline files")]
    Setup(setup::Arguments),
    /// Say what was found, what is missing, and the command that fixes it
    Doctor {
        /// A major version, or an LLVM's prefix, clang or llvm-config
        #[arg(long, value_name = "VERSION|PATH")]
        llvm: Option<PathBuf>,
    },
    /// Show where the cache of derivatives is, and its size
    Cache {
        #[command(subcommand)]
        action: Option<CacheAction>,
    },
    /// Print completions for cargo-enzyme and enzyme-config
    #[command(after_help = "Example:\n  source <(cargo enzyme completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// List the toolchains, cache and other files that the commands have made, or remove them
    Uninstall {
        /// Remove them
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Subcommand)]
enum CacheAction {
    /// Remove every entry
    Clean,
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    for (name, mut command) in [
        ("cargo-enzyme", Arguments::command()),
        (enzyme_config::COMMAND, enzyme_config::Arguments::command()),
    ] {
        // clap's script for bash loses the subcommands of a name with a hyphen.
        let (plain, mut script) = (name.replace('-', "_"), Vec::new());
        clap_complete::generate(shell, &mut command, &plain, &mut script);
        std::io::stdout().write_all(String::from_utf8(script)?.replace(&plain, name).as_bytes())?;
    }
    Ok(())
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
        Verb::Setup(arguments) => setup::run(&arguments),
        Verb::Doctor { llvm } => doctor::run(llvm.as_deref()),
        Verb::Env { json } => cargo::print_environment(json),
        Verb::Cache { action: None } => storage::show_cache(),
        Verb::Cache { action: Some(CacheAction::Clean) } => storage::clean_cache(),
        Verb::Completions { shell } => print_completions(shell),
        Verb::Uninstall { yes } => storage::uninstall(yes),
        _ => cargo::run(words[1..].to_vec()),
    };
    enzyme_process::exit_like("cargo enzyme", result.map(|()| ExitStatus::default()))
}
