//! Which LLVM can read a rustc's bitcode. Each reads that of older versions, but not of newer.

use anyhow::{Context, Result, ensure};
use enzyme_toolchain::{LLVM_MAJORS, Llvm};
use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::process::Command;

pub struct Rustc {
    description: String,
    llvm_major: u32,
}

impl Rustc {
    pub fn ask(program: &OsStr) -> Result<Self> {
        let answer = Command::new(program).arg("-vV").output().context("cannot run rustc")?;
        ensure!(answer.status.success(), "rustc failed:\n{}", enzyme_process::tail(&answer.stderr));
        let answer = String::from_utf8(answer.stdout)?;
        let field = |name| answer.lines().find_map(|line| line.strip_prefix(name));
        let llvm = field("LLVM version: ").unwrap_or("of no known version");
        Ok(Self {
            description: format!(
                "rustc {} uses LLVM {llvm}",
                field("release: ").unwrap_or_default()
            ),
            llvm_major: llvm
                .split('.')
                .next()
                .and_then(|major| major.parse().ok())
                .unwrap_or(u32::MAX),
        })
    }

    pub fn readers(&self) -> Result<RangeInclusive<u32>> {
        let (oldest, newest) = LLVM_MAJORS.into_inner();
        ensure!(
            self.llvm_major <= newest,
            "{}, but Enzyme can be set up for LLVM {newest} at most, which cannot read its bitcode\n  \
             help: run `rustup override set {}`, which uses LLVM {newest}, or update cargo-enzyme",
            self.description,
            env!("CARGO_PKG_RUST_VERSION")
        );
        Ok(oldest.max(self.llvm_major)..=newest)
    }

    pub fn check(&self, llvm: Llvm) -> Result<Llvm> {
        ensure!(
            self.readers()?.contains(&llvm.major()),
            "{}, whose bitcode LLVM {} cannot read\n  help: run `cargo enzyme` without --enzyme-llvm, and it picks one",
            self.description,
            llvm.major()
        );
        Ok(llvm)
    }
}
