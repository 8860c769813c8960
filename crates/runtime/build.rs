//! Compiles `support/` to one freestanding object, which links into C programs as it is.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=support");
    let status = Command::new(env::var("RUSTC")?)
        .args(["--edition=2024", "--crate-type=lib", "--crate-name=enzyme_support", "--emit=obj"])
        .args(["-Copt-level=3", "-Cpanic=abort", "-Ccodegen-units=1", "-Crelocation-model=pic"])
        .args(["-Cembed-bitcode=no", "-Cforce-unwind-tables=yes", "-Dwarnings"])
        .args(["--target", &env::var("TARGET")?, "support/lib.rs", "-o"])
        .arg(PathBuf::from(env::var("OUT_DIR")?).join("support.o"))
        .status()?;
    if status.success() { Ok(()) } else { Err("the run-time support did not compile".into()) }
}
