//! `cargo enzyme cache` and `cargo enzyme uninstall`.
//!
//! The user may have named any directory for us, so only what we put there is removed.

use anyhow::Result;
use enzyme_link::cache;
use enzyme_toolchain::{Language, cache_directory};
use enzyme_wrappers::siblings;
use indicatif::HumanBytes;
use std::path::PathBuf;

pub fn show_cache() -> Result<()> {
    let directory = cache_directory()?;
    let (entries, bytes) = cache::usage(&directory);
    println!("{}: {entries} entries, {}", directory.display(), HumanBytes(bytes));
    Ok(())
}

pub fn clean_cache() -> Result<()> {
    cache::empty(&cache_directory()?)?;
    show_cache()
}

fn our_files() -> Result<Vec<PathBuf>> {
    let mut paths = enzyme_toolchain::installed_files()?;
    paths.extend(cache::files(&cache_directory()?));
    paths.extend(enzyme_config::cmake::directories()?);
    paths.extend(siblings::path(siblings::compiler_name(Language::Cxx)).ok());
    paths.retain(|path| path.symlink_metadata().is_ok());
    Ok(paths)
}

pub fn uninstall(is_confirmed: bool) -> Result<()> {
    for path in our_files()? {
        println!("{} {}", if is_confirmed { "Removing" } else { "Would remove" }, path.display());
        match (is_confirmed, path.is_dir()) {
            (false, _) => {}
            (true, true) => fs_err::remove_dir_all(path)?,
            (true, false) => fs_err::remove_file(path)?,
        }
    }
    let next = if is_confirmed {
        "`cargo uninstall cargo-enzyme` removes the commands"
    } else {
        "Give --yes to remove them"
    };
    println!("{next}");
    Ok(())
}
