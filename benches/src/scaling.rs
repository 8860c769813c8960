//! The link of a generated CMake project, and of one with ten times the files.

use crate::measure::{compare, shell};
use crate::table;
use anyhow::Result;

pub fn run() -> Result<()> {
    let sizes = [(100, 10), (1000, 100), (10_000, 100)];
    for (files, requests) in sizes {
        fs_err::create_dir_all(files.to_string())?;
        for (name, text) in enzyme_tests::large_project(files, requests) {
            fs_err::write(format!("{files}/{name}"), text)?;
        }
        shell(&format!("cd {files}; CC=clang-22 cmake -GNinja -B .; ninja; ./app"))?;
    }
    let links = sizes.map(|(files, _)| {
        format!("enzyme-cc {files}/CMakeFiles/app.dir/main.c.o {files}/libparts.a")
    });
    table::header();
    for (cache, preparation) in [("empty", "rm -rf cache"), ("full", "")] {
        links.iter().try_for_each(|link| shell(link))?;
        let costs = compare(5, links.each_ref().map(|link| (preparation, link.as_str())), true)?;
        for (pair, sizes) in costs.windows(2).zip(sizes.windows(2)) {
            let step =
                format!("{:?} against {:?} files and requests, cache {cache}", sizes[1], sizes[0]);
            table::relative(&step, pair[1].wall, pair[0].wall, "ms");
            table::relative(&step, pair[1].memory, pair[0].memory, "MiB");
        }
    }
    Ok(())
}
