//! An LLVM that was built with an extension, such as Polly, calls it from its own libraries. Lists
//! of those libraries that are kept by hand leave it out.

use crate::inputs::Inputs;
use crate::resolve::Resolution;
use anyhow::Result;
use enzyme_toolchain::libraries::{Catalogue, Linkage, extension_of, is_llvms_archive};
use std::ffi::OsString;
use std::path::Path;

/// The directory of LLVM's static libraries, if the link has any.
pub fn llvm_directory(inputs: &Inputs) -> Option<&Path> {
    inputs.files.iter().find(|file| is_llvms_archive(&file.path))?.path.parent()
}

/// The arguments that supply the extensions which the link lacks.
pub fn missing(inputs: &Inputs, resolution: &Resolution) -> Result<Vec<OsString>> {
    let mut lacking: Vec<_> =
        resolution.undefined().filter(|symbol| extension_of(symbol).is_some()).collect();
    lacking.sort_unstable();
    let Some(directory) = llvm_directory(inputs).filter(|_| !lacking.is_empty()) else {
        return Ok(Vec::new());
    };
    let list =
        Catalogue::read(&Path::new(".").join(directory), Linkage::Static)?.for_symbols(&lacking)?;
    Ok(list.arguments(["--start-group", "--end-group"]))
}
