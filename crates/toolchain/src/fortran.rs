//! What `enzyme-fc` needs. It is built on first use, since flang may be installed after setup.

use crate::build::{plugin_compiler, rules_compiler};
use crate::installed::{Toolchain, short_digest};
use crate::llvm::{Language, NEWEST};
use anyhow::{Result, ensure};
use enzyme_process::check;
use std::path::{Path, PathBuf};
use std::process::Command;

const SOURCES: [(&str, &str); 3] = [
    ("embed.cpp", include_str!("../native/embed.cpp")),
    ("enzyme.F90", include_str!("../native/enzyme.F90")),
    ("fortran.c", include_str!("../native/fortran.c")),
];

pub struct FortranSupport(PathBuf);

impl FortranSupport {
    pub fn of(toolchain: &Toolchain) -> Result<Self> {
        let digest = short_digest(&SOURCES.map(|(_, text)| text.as_bytes()));
        toolchain
            .build_once(&format!("fortran-{digest}"), |output, scratch| {
                Self(output.into()).build(toolchain, scratch)
            })
            .map(Self)
    }

    fn build(&self, toolchain: &Toolchain, scratch: &Path) -> Result<()> {
        let (llvm, flang) = (&toolchain.llvm, toolchain.llvm.compiler(Language::Fortran));
        ensure!(
            flang.is_file(),
            "there is no {}; install it (`apt-get install flang-{NEWEST}`)",
            flang.display()
        );
        let [plugin, module, rules] = SOURCES.map(|(name, text)| {
            fs_err::write(scratch.join(name), text).map(|()| scratch.join(name))
        });
        check(plugin_compiler(llvm, &self.plugin())?.arg(plugin?))?;
        check(
            Command::new(flang)
                .args(["-fsyntax-only", "-module-dir"])
                .arg(self.modules())
                .arg(module?),
        )?;
        // They are optimised in each place that they are inlined.
        check(
            rules_compiler(llvm, &self.rules())
                .args([
                    "-Xclang",
                    "-disable-llvm-passes",
                    "-fno-strict-aliasing",
                    "-fbuiltin",
                    "-fno-math-errno",
                    "-funroll-loops",
                ])
                .arg(rules?),
        )
    }

    /// Has flang keep its bitcode.
    pub fn plugin(&self) -> PathBuf {
        self.0.join("embed.so")
    }

    /// The directory that holds `enzyme.mod`.
    pub fn modules(&self) -> &Path {
        &self.0
    }

    /// Our versions of flang's run-time functions, as bitcode.
    pub fn rules(&self) -> PathBuf {
        self.0.join("rules.bc")
    }
}
