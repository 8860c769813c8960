//! Times the product against its peers, in one run. The commands must be on `PATH`.

mod gsl;
mod measure;
mod rust;
mod scaling;
mod table;

use anyhow::{Result, bail};
use std::path::PathBuf;

fn main() -> Result<()> {
    let mut words = std::env::args_os().skip(1);
    let name = words.next().unwrap_or_default();
    let paths: Vec<PathBuf> = words.map(std::path::absolute).collect::<Result<_, _>>()?;
    if let Some(work) = paths.last() {
        fs_err::create_dir_all(work)?;
        std::env::set_current_dir(work)?;
    }
    match (name.to_str(), &paths[..]) {
        (Some("gsl"), [source, _]) => gsl::run(source),
        (Some("rust"), [_]) => rust::run(),
        (Some("scaling"), [_]) => scaling::run(),
        _ => bail!("usage: enzyme-benches (gsl GSL_SOURCE | rust | scaling) WORK_DIRECTORY"),
    }
}
