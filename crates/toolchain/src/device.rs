//! The built-in functions of devices, as bitcode. Each is built on first use.

use crate::installed::{Toolchain, short_digest};
use crate::llvm::Language;
use anyhow::Result;
use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = include_str!("../native/device.c");

/// A request takes a function's address, and any number of arguments.
const OPENCL_PRELUDE: &str = "#pragma OPENCL EXTENSION __cl_clang_function_pointers : enable
#pragma OPENCL EXTENSION __cl_clang_variadic_functions : enable\n";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Device {
    OpenCl,
    Cuda,
}

impl Device {
    /// A header for every OpenCL file.
    pub fn prelude(toolchain: &Toolchain) -> Result<PathBuf> {
        let name = format!("prelude-{}", short_digest(&[OPENCL_PRELUDE.as_bytes()]));
        let directory = toolchain.build_once(&name, |output, _| {
            Ok(fs_err::write(output.join("prelude.h"), OPENCL_PRELUDE)?)
        })?;
        Ok(directory.join("prelude.h"))
    }

    pub fn built_ins(self, toolchain: &Toolchain) -> Result<PathBuf> {
        let name = format!("{self:?}-{}", short_digest(&[SOURCE.as_bytes()]));
        let directory = toolchain.build_once(&name, |output, scratch| {
            fs_err::write(scratch.join("device.c"), SOURCE)?;
            let mut clang = Command::new(toolchain.llvm.compiler(Language::C));
            clang.args(match self {
                Self::OpenCl => ["--target=spirv64", "-xcl", "-cl-std=CL2.0", "-cl-no-stdinc"],
                Self::Cuda => ["--target=nvptx64-nvidia-cuda", "-xc", "-march=sm_60", "--cuda-feature=+ptx60"],
            });
            clang.args("-O1 -Xclang -disable-llvm-passes -fno-builtin -fno-ident -w -emit-llvm -c device.c -o".split(' '));
            enzyme_process::check(clang.arg(output.join("built-ins.bc")).current_dir(scratch))
        })?;
        Ok(directory.join("built-ins.bc"))
    }
}
