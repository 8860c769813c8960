//! The README's two commands, fuzzing and the release archive. Each does all its own set-up on Debian 12.

use std::path::Path;
use std::process::{Command, ExitCode};

type Result<T> = std::result::Result<T, String>;

const BUILD_PACKAGES: &str =
    "clang-22 lld-22 llvm-22-dev libclang-22-dev cmake ninja-build make libzstd-dev zlib1g-dev";
const TEST_PACKAGES: &str = "libclang-rt-22-dev libomp-22-dev libpolly-22-dev clangd-22 flang-22 \
    clang-19 lld-19 llvm-19-dev libclang-19-dev libclang-rt-19-dev \
    libeigen3-dev libblas-dev mold g++ meson autoconf automake libtool pkgconf ccache sccache distcc \
    clang-tools-22 spirv-tools ocl-icd-opencl-dev procps python3-dev python3-venv";
/// From conda-forge, each in its own directory under `target/tools`. That LLVM has no Polly.
const TEST_TOOLS: [(&str, &str); 5] = [
    ("cmake", "cmake"),
    ("llvm", "clangdev=22.1.0 llvmdev=22.1.0"),
    ("linters", "ruff mypy numpy actionlint"),
    ("opencl", "pocl-cpu=7.1"),
    (
        "cuda",
        "cuda-version=12.9 cuda-nvcc-tools cuda-nvvm-tools cuda-cudart-dev cuda-crt-dev_linux-64 cuda-cccl libcurand-dev",
    ),
];

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.split_first() {
        Some((task, _)) if task == "demo" => demo(),
        Some((task, rest)) if task == "test" => test(rest),
        Some((task, [seconds])) if task == "fuzz" => fuzz(seconds),
        Some((task, [archive, rest @ ..])) if task == "dist" => dist(archive, rest),
        _ => Err("usage: cargo xtask demo | test [ARGUMENTS OF cargo test] | fuzz SECONDS | dist ARCHIVE [ARGUMENTS OF cargo install]".into()),
    };
    result
        .inspect_err(|error| eprintln!("xtask: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn demo() -> Result<()> {
    install_packages(BUILD_PACKAGES)?;
    run(cargo().args(["install", "--locked", "--path", "cargo-enzyme"]))?;
    run(cargo().args(["enzyme", "setup"]))?;
    run(command("make").args(["-C", "examples/spring", "CC=enzyme-cc", "run"]))
}

/// Packs the commands in an archive, whose one directory works wherever it is put.
fn dist(archive: &str, arguments: &[String]) -> Result<()> {
    let archive = std::path::absolute(archive).map_err(|error| error.to_string())?;
    _ = std::fs::remove_dir_all(repository().join("target/dist"));
    let install = "install --locked --no-track --path cargo-enzyme --root target/dist/cargo-enzyme";
    run(cargo().args(install.split(' ')).args(arguments))?;
    run(command("ln").args(["-s", "enzyme-cxx", "target/dist/cargo-enzyme/bin/enzyme-c++"]))?;
    run(command("cp")
        .args("-r README.md LICENSE-APACHE LICENSE-MIT docs target/dist/cargo-enzyme".split(' ')))?;
    run(command("tar").arg("-caf").arg(archive).args(["-C", "target/dist", "cargo-enzyme"]))
}

fn test(arguments: &[String]) -> Result<()> {
    install_packages(&format!("{BUILD_PACKAGES} {TEST_PACKAGES}"))?;
    install_subcommand("nextest", "0.9.143")?;
    for (name, packages) in TEST_TOOLS {
        let prefix = repository().join("target/tools").join(name);
        if !prefix.join("bin").exists() {
            let create = ["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"];
            run(command("micromamba").args(create).arg(prefix).args(packages.split(' ')))?;
        }
    }
    run(cargo().args(["test", "--locked", "--workspace", "--no-fail-fast"]).args(arguments))
}

/// Fuzzes each parser for so long, starting from the samples that the seeded test leaves.
fn fuzz(seconds: &str) -> Result<()> {
    install_subcommand("fuzz", "0.13.1")?;
    test(&["--test".into(), "parsers".into()])?;
    let corpora =
        repository().join("target/tmp/corpus").read_dir().map_err(|error| error.to_string())?;
    corpora.flatten().try_for_each(|corpus| {
        let mut fuzzer = cargo();
        fuzzer
            .args("fuzz run --sanitizer=none --target-dir=target/fuzz parsers".split(' '))
            .arg(corpus.path());
        run(fuzzer
            .arg("--")
            .arg(format!("-max_total_time={seconds}"))
            .env("PARSER", corpus.file_name()))
    })
}

fn install_subcommand(name: &str, version: &str) -> Result<()> {
    if cargo().args([name, "--version"]).output().is_ok_and(|output| output.status.success()) {
        return Ok(());
    }
    run(cargo().args(["install", "--locked", &format!("cargo-{name}@{version}")]))
}

fn install_packages(packages: &str) -> Result<()> {
    let output = |program: &str, arguments: &[&str]| {
        Command::new(program)
            .args(arguments)
            .output()
            .map(|output| output.stdout)
            .map_err(|error| format!("cannot run {program}: {error}"))
    };
    let mut missing = Vec::new();
    for package in packages.split(' ') {
        if !output("dpkg-query", &["--show", "--showformat=${db:Status-Status}", package])?
            .starts_with(b"installed")
        {
            missing.push(package);
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("Installing Debian packages: {}", missing.join(" "));
    let is_root = output("id", &["-u"])? == b"0\n";
    let apt = || {
        let mut command = command(if is_root { "env" } else { "sudo" });
        command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]);
        command
    };
    run(apt().arg("update"))?;
    run(apt().args(["install", "--yes", "--no-install-recommends"]).args(missing))
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(repository());
    command
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the repository")
}

fn cargo() -> Command {
    command(env!("CARGO"))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{command:?} failed")) }
}
