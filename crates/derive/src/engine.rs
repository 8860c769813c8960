//! Runs Enzyme.

use crate::llvm::{Module, enzyme};
use crate::prepare;
use crate::problem::{Problem, Refusal};
use crate::request::Request;
use crate::slice::Slice;
use enzyme_process::Limits;
use enzyme_toolchain::Toolchain;
use std::path::PathBuf;

pub struct Settings {
    pub toolchain: Toolchain,
    pub scratch: PathBuf,
    pub limits: Limits,
    pub post_passes: Option<String>,
    pub verify_post_passes: bool,
    pub save_temps: Option<PathBuf>,
}

pub fn differentiate(slice: &mut Slice, settings: &Settings) -> Result<Vec<String>, Refusal> {
    let requests = Request::all(slice.module);
    prepare::before_enzyme(slice, &requests)?;
    let module: Module = slice.module;
    if let Some(directory) = &settings.save_temps {
        fs_err::write(directory.join("prepared.ll"), module.to_string())
            .map_err(anyhow::Error::from)?;
    }
    let problems = std::rc::Rc::new(std::cell::RefCell::new(Vec::new()));
    let sink = problems.clone();
    enzyme::run(module, "enzyme", move |report| {
        if report.kind != enzyme::Kind::MixedActivity {
            sink.borrow_mut().push(Problem::new(report.message))
        }
    })?;
    Refusal::unless_empty(problems.take())?;
    prepare::after_enzyme(module);
    Ok(Vec::new())
}
