//! Builds and runs a real derivative, as a user would.

use anyhow::{Result, ensure};
use enzyme_toolchain::{Language, Llvm};
use enzyme_wrappers::siblings;
use std::ffi::OsStr;
use std::process::Command;

const FUNCTION: &str = "double cube(double x) { return x * x * x; }\n";
const MAIN: &str = "double cube(double);\n\
    double __enzyme_autodiff(void *, ...);\n\
    int main(int count, char **words) { return __enzyme_autodiff((void *)cube, count + 1.0); }\n";

pub fn differentiate(llvm: &Llvm) -> Result<()> {
    let directory = tempfile::tempdir()?;
    fs_err::write(directory.path().join("cube.c"), FUNCTION)?;
    fs_err::write(directory.path().join("main.c"), MAIN)?;
    let mut compiler = Command::new(siblings::path(siblings::compiler_name(Language::C))?);
    compiler.arg([OsStr::new("--enzyme-llvm="), llvm.root().as_os_str()].join(OsStr::new("")));
    compiler.args(["main.c", "cube.c", "-o", "slope"]).current_dir(&directory);
    enzyme_process::check(compiler.env("ENZYME_CACHE_DIR", directory.path().join("cache")))?;
    let status = Command::new(directory.path().join("slope")).status()?;
    ensure!(
        status.code() == Some(12),
        "the slope of x^3 at 2 should be 12, but the program gave {status}"
    );
    Ok(())
}
