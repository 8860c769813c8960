//! The link of a device's code, which is all bitcode and all in one module.

use crate::options::Options;
use crate::report;
use crate::session::Session;
use anyhow::Result;
use enzyme_derive::device::{Linked, Program};
use enzyme_derive::{group_sites, names};
use enzyme_process::Pool;
use enzyme_toolchain::{Device, Llvm, libraries::map};
use std::path::{Path, PathBuf};

pub fn is_bitcode(file: &Path) -> bool {
    map(file).is_some_and(|data| data.starts_with(crate::bitcode::MAGIC))
}

pub fn may_have_requests(bitcode: &Path) -> bool {
    map(bitcode).is_some_and(|data| crate::object::contains(data, names::ENZYME_PREFIX))
}

/// Gives one module, with the derivatives that `inputs` ask for. `maths` is the bitcode that defines
/// the device's mathematical functions, if it has any.
pub fn link(
    device: Device,
    inputs: &[PathBuf],
    maths: Option<&Path>,
    options: &Options,
    pool: Pool,
) -> Result<Linked> {
    let session = Session::start(&Llvm::find(options.llvm.as_deref())?, options, pool)?;
    let built_ins = fs_err::read(device.built_ins(&session.toolchain)?)?;
    let (inputs, maths) = (
        inputs.iter().map(fs_err::read).collect::<Result<Vec<_>, _>>()?,
        maths.map(fs_err::read).transpose()?,
    );

    let program = session.in_one_worker("linking a device's code", || {
        Program::gather(device == Device::Cuda, &inputs, &built_ins)
    })?;
    let groups = group_sites(&program.sites);
    let describe =
        |sites: &Vec<&enzyme_derive::Site>| format!("differentiating '{}'", sites[0].title);
    let derived = session
        .in_workers(&groups, describe, |sites| program.differentiate(sites, &session.settings))?;
    let (mut derivatives, mut problems) = (Vec::new(), Vec::new());
    for (sites, result) in groups.iter().zip(derived) {
        let locate = |problems: Vec<_>| {
            problems
                .into_iter()
                .map(|problem| crate::derivation::locate(sites, problem))
                .collect::<Vec<_>>()
        };
        match result {
            Ok((derivative, warnings)) => {
                report::print(&locate(warnings), "warning");
                derivatives.push(derivative);
            }
            Err(refusal) => problems.extend(locate(refusal.0)),
        }
    }
    report::refuse_if_any(&problems)?;
    let complete = || Ok(program.complete(&derivatives, maths.as_deref())?);
    session.in_one_worker("adding derivatives to a device's code", complete)
}
