//! Compiles Enzyme and our glue.

use crate::installed::{BLAS_SOURCE, GLUE_SOURCE, RULES_SOURCE, Toolchain};
use crate::llvm::{Language, Llvm, find_program};
use anyhow::{Context, Result, ensure};
use enzyme_process::{check, die_with_parent, run_reading, tail};
use indicatif::ProgressBar;
use std::path::Path;
use std::process::Command;

/// Builds the engine, the front end and the headers from `project` into `target`'s directory.
pub fn enzyme(project: &Path, scratch: &Path, target: &Toolchain, bar: &ProgressBar) -> Result<()> {
    let build = scratch.join("build");
    bar.set_message("Configuring Enzyme");
    let builder = find_program(Some(&target.llvm), &["ninja", "make"])
        .context("found neither ninja nor make")?;
    configure(project, &build, &builder, &target.llvm)?;

    bar.set_message("Building Enzyme");
    let plugin = plugin(&target.llvm);
    // Called directly, the builder gets our signals, and ends its compilers.
    let mut make = Command::new(builder);
    make.arg(format!("-j{}", std::thread::available_parallelism()?)).arg(&plugin);
    die_with_parent(make.current_dir(&build).env("TMPDIR", scratch).env_remove("MAKEFLAGS"));
    run_with_progress(make, bar)?;
    fs_err::rename(build.join(format!("Enzyme/{plugin}.so")), target.engine())?;

    bar.set_message("Building Enzyme's front end");
    front_end(project, &build, target)?;
    copy_tree(&project.join("include"), &target.include())
}

fn plugin(llvm: &Llvm) -> String {
    format!("LLDEnzyme-{}", llvm.major())
}

fn configure(project: &Path, build: &Path, builder: &Path, llvm: &Llvm) -> Result<()> {
    let script = build.with_file_name("build-faster.cmake");
    fs_err::write(&script, include_str!("../native/build-faster.cmake"))?;
    let mut cmake = Command::new(find_program(Some(llvm), &["cmake"]).context("found no cmake")?);
    cmake.arg("-S").arg(project).arg("-B").arg(build);
    cmake.args(["-G", if builder.ends_with("ninja") { "Ninja" } else { "Unix Makefiles" }]);
    for (name, path) in [
        ("CMAKE_MAKE_PROGRAM", builder.to_owned()),
        ("CMAKE_PROJECT_Enzyme_INCLUDE", script),
        ("PLUGIN", plugin(llvm).into()),
        ("LLVM_DIR", llvm.root().join("lib/cmake/llvm")),
        // LLVM may have its own zlib and zstd, as it does in a conda environment.
        ("CMAKE_PREFIX_PATH", llvm.root().to_owned()),
        ("CMAKE_C_COMPILER", llvm.compiler(Language::C)),
        ("CMAKE_CXX_COMPILER", llvm.compiler(Language::Cxx)),
    ] {
        let mut definition = std::ffi::OsString::from(format!("-D{name}="));
        definition.push(path);
        cmake.arg(definition);
    }
    cmake.args(["-DCMAKE_BUILD_TYPE=Release", "-DENZYME_BC_LOADER=OFF", "-DENZYME_CLANG=OFF"]);
    cmake.arg("-DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON");
    let options = llvm.plugin_options().join(" ");
    cmake.args(["C", "CXX"].map(|language| format!("-DCMAKE_{language}_FLAGS=-w {options}")));
    // Binding calls within the engine at link time makes it load sooner.
    cmake.arg("-DCMAKE_MODULE_LINKER_FLAGS=-Wl,-Bsymbolic-functions");
    // The flags in the environment are meant for the user's project.
    check(cmake.env_remove("CFLAGS").env_remove("CXXFLAGS").env_remove("LDFLAGS"))
}

/// Follows the `[ 42%]` that starts Make's lines, and Ninja's when asked.
fn run_with_progress(mut command: Command, bar: &ProgressBar) -> Result<()> {
    command.env("NINJA_STATUS", "[%p] ");
    let mut log = Vec::new();
    let status = run_reading(command, |line| {
        let percent =
            || str::from_utf8(line.strip_prefix(b"[")?.get(..3)?).ok()?.trim().parse().ok();
        if let Some(percent) = percent() {
            bar.set_position(percent);
        }
        log.extend(line.iter().chain(b"\n"));
    })?;
    ensure!(status.success(), "Enzyme did not build:\n{}", tail(&log));
    Ok(())
}

pub fn plugin_compiler(llvm: &Llvm, output: &Path) -> Result<Command> {
    let mut compiler = Command::new(llvm.compiler(Language::Cxx));
    compiler.args(llvm.plugin_options());
    compiler.args(llvm.cxxflags()?).args(["-O1", "-fPIC", "-shared", "-fno-rtti", "-w"]);
    compiler.args(["-fvisibility-inlines-hidden", "-Wl,-Bsymbolic-functions", "-o"]).arg(output);
    Ok(compiler)
}

fn front_end(project: &Path, build: &Path, target: &Toolchain) -> Result<()> {
    // Upstream serves its headers from memory, under names that break depfiles. Ours are real
    // files, so the plugin gets only the one that it includes by itself.
    fs_err::write(
        build.join("bundled_includes.h"),
        r#"const char *include_headers[][2] = {{"/enzymeroot/none", ""}, {"/enzyme/enzyme/version", ""}};"#,
    )?;
    // With this hook empty, nothing is derived per file.
    let no_passes = build.join("no_passes.cpp");
    fs_err::write(&no_passes, r#"extern "C" void registerEnzyme(void *) {}"#)?;

    let mut compiler = plugin_compiler(&target.llvm, &target.front_end())?;
    let cmake_lists = fs_err::read_to_string(project.join("CMakeLists.txt"))?;
    for part in ["MAJOR", "MINOR", "PATCH"] {
        let number = cmake_lists
            .split_once(&format!("set(ENZYME_{part}_VERSION "))
            .and_then(|(_, rest)| rest.split(')').next())
            .context("Enzyme's CMakeLists.txt states no version")?;
        compiler.arg(format!("-DENZYME_VERSION_{part}={number}"));
    }
    compiler.arg("-I").arg(build).arg("-I").arg(build.join("include"));
    check(compiler.arg(project.join("Enzyme/Clang/EnzymeClang.cpp")).arg(no_passes))
}

pub fn glue_and_rules(scratch: &Path, target: &Toolchain) -> Result<()> {
    fs_err::create_dir(target.ours())?;
    for (name, source, mut compiler) in [
        ("glue.cpp", GLUE_SOURCE, plugin_compiler(&target.llvm, &target.glue())?),
        ("rules.c", RULES_SOURCE, rules_compiler(&target.llvm, &target.rules())),
        ("blas.c", BLAS_SOURCE, rules_compiler(&target.llvm, &target.blas())),
    ] {
        fs_err::write(scratch.join(name), source)?;
        check(compiler.arg(scratch.join(name)))?;
    }
    Ok(())
}

pub fn rules_compiler(llvm: &Llvm, output: &Path) -> Command {
    let mut clang = Command::new(llvm.compiler(Language::C));
    clang
        .args("-O1 -fno-builtin -fno-unroll-loops -fPIC -fno-ident -w -emit-llvm -c -o".split(' '))
        .arg(output);
    clang
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs_err::create_dir_all(to)?;
    for entry in fs_err::read_dir(from)? {
        let entry = entry?;
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &to.join(entry.file_name()))?;
        } else {
            fs_err::copy(entry.path(), to.join(entry.file_name()))?;
        }
    }
    Ok(())
}
