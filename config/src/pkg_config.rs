//! The files `enzyme-llvm.pc` and `enzyme-clang.pc`, and each with `-static` after its name.

use crate::flags::{self, Format};
use anyhow::Result;
use enzyme_toolchain::libraries::Linkage;
use enzyme_toolchain::{Llvm, Toolchain};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// Writes them for the libraries that are installed now, and gives their directory.
pub fn install(llvm: &Llvm) -> Result<PathBuf> {
    let directory = Toolchain::directory_for(llvm)?.join("pkgconfig");
    let (cflags, version) =
        (Format::Shell.write(&llvm.cxxflags()?)?, llvm.ask(&["--version"])?.join("".as_ref()));
    for (component, (suffix, linkage)) in ["llvm", "clang"].into_iter().flat_map(|component| {
        [("", Linkage::Shared), ("-static", Linkage::Static)].map(|kind| (component, kind))
    }) {
        let name = format!("enzyme-{component}{suffix}");
        let path = directory.join(format!("{name}.pc"));
        match flags::libs(llvm, linkage, &[component.into()]) {
            Ok(libs) => {
                let libs = Format::Shell.write(&[flags::ldflags(llvm), libs].concat())?;
                let mut text = OsString::from(format!(
                    "Name: {name}\nDescription: Everything that a user of {component} must link"
                ));
                for (field, value) in [("Version", &version), ("Cflags", &cflags), ("Libs", &libs)]
                {
                    text.extend([format!("\n{field}: ").as_ref(), value.as_os_str()]);
                }
                crate::write_if_changed(&path, &[text.as_bytes(), b"\n"].concat())?;
            }
            Err(reason) => {
                eprintln!("{}: warning: there is no {name}: {reason:#}", crate::COMMAND);
                _ = std::fs::remove_file(path);
            }
        }
    }
    Ok(directory)
}
