//! Finds an LLVM installation, and builds and installs Enzyme for it.

mod build;
mod device;
mod directories;
mod fortran;
mod install;
mod installed;
pub mod libraries;
mod llvm;
mod requirements;
mod source;

pub use device::Device;
pub use directories::{cache_directory, ensure_private, home};
pub use fortran::FortranSupport;
pub use install::{Setup, installed_files, progress_bar};
pub use installed::{SETUP_COMMAND, Toolchain};
pub use llvm::{Language, Llvm, MAJORS as LLVM_MAJORS};
pub use requirements::{Requirement, install_command, requirements};
pub use source::{Source, read_verified};
