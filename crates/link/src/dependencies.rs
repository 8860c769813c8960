//! A derivative of a shared library's code reaches into the libraries that it loads, which a link
//! line need not name.

use crate::export::Library;
use crate::inputs::Inputs;
use crate::line::Line;
use enzyme_toolchain::libraries::dynamic_strings;
use object::elf::{DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME};
use rustc_hash::FxHashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The directories in a run path of `file`.
fn directories(run_path: &[u8], file: &Path) -> Vec<PathBuf> {
    let origin = Path::new(".").join(file).with_file_name("");
    let expand = |directory: PathBuf| {
        let relative = directory.strip_prefix("$ORIGIN").or(directory.strip_prefix("${ORIGIN}"));
        relative.map_or(directory.clone(), |rest| origin.join(rest))
    };
    std::env::split_paths(OsStr::from_bytes(run_path)).map(expand).collect()
}

fn unnamed(line: &Line, inputs: &Inputs) -> Vec<OsString> {
    let shared = || inputs.objects.iter().filter(|object| object.is_shared());
    let mut named: FxHashSet<_> =
        shared().flat_map(|object| dynamic_strings(object.data, DT_SONAME)).collect();
    named.extend(inputs.files.iter().filter_map(|file| Some(file.path.file_name()?.as_bytes())));
    let mut found = Vec::new();
    for object in shared() {
        let path = &inputs.files[object.file].path;
        if Library::of(object, path).is_none() {
            continue;
        }
        let given = line.run_paths.iter().map(|list| directories(list.as_bytes(), &line.output));
        let own = [DT_RUNPATH, DT_RPATH].map(|tag| dynamic_strings(object.data, tag)).concat();
        let own = own.into_iter().chain([&b"$ORIGIN"[..]]).map(|list| directories(list, path));
        let places: Vec<_> = given.chain(own).flatten().chain(line.search_path.clone()).collect();
        for name in dynamic_strings(object.data, DT_NEEDED).into_iter().map(OsStr::from_bytes) {
            // The loader takes a name with a slash as a path.
            let as_given = name.as_bytes().contains(&b'/').then(|| name.into());
            let mut files = as_given.into_iter().chain(places.iter().map(|place| place.join(name)));
            if named.insert(Path::new(name).file_name().unwrap_or_default().as_bytes()) {
                found.extend(files.find(|file| file.is_file()).map(OsString::from));
            }
        }
    }
    found
}

/// Adds those libraries to the line. The output will load only the ones that it uses.
pub fn complete(mut line: Line, mut inputs: Inputs) -> (Line, Inputs) {
    loop {
        let (libraries, files) = (unnamed(&line, &inputs), inputs.files.len());
        if libraries.is_empty() {
            return (line, inputs);
        }
        line = Line::parse(line.with_libraries(crate::line::as_needed(libraries)));
        inputs = Inputs::open(&line);
        if inputs.files.len() == files {
            return (line, inputs);
        }
    }
}
