//! The user's link line, with regenerated objects in place and the derivatives added.

use crate::derivation::Derivation;
use crate::inputs::File;
use crate::line::Name;
use crate::program::LinkedProgram;
use crate::regeneration::Changes;
use crate::session::Session;
use crate::{archive, response};
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub fn link_arguments(
    program: &LinkedProgram,
    changes: &Changes,
    derivations: &[Derivation],
    session: &Session,
) -> Result<Vec<OsString>> {
    let (line, inputs, scratch) = (program.line, program.inputs, session.scratch());
    // Each of the line's arguments gives a list, so that indices stay valid.
    let mut slots: Vec<_> = line.arguments.iter().map(|argument| vec![argument.clone()]).collect();
    let is_changed =
        |file: &File| changes.replacements.range(file.objects.clone()).next().is_some();
    let mut first_changed = None;
    for files in inputs
        .files
        .chunk_by(|a, b| a.operand == b.operand)
        .filter(|files| files.iter().any(is_changed))
    {
        let operand = &line.operands[files[0].operand];
        let mut words = Vec::new();
        for file in files {
            ensure!(
                !file.is_in_complex_script,
                "{} must be replaced for a derivative, but a linker script names it; name it on the command line",
                file.path.display()
            );
            let paths = if is_changed(file) {
                write_replacement(program, file, &changes.replacements, scratch)?
            } else {
                vec![file.path.clone()]
            };
            words.extend(paths.into_iter().map(OsString::from));
        }
        if files.len() > 1 && operand.state.group.is_none() {
            words = [vec!["--start-group".into()], words, vec!["--end-group".into()]].concat();
        }
        slots[operand.arguments.clone()].fill(Vec::new());
        slots[operand.arguments.start] = words;
        first_changed.get_or_insert(files[0].operand);
    }

    // Before the first request, every library that it can reach is still to come.
    let outside_lib =
        line.operands[..=first_changed.unwrap_or(0)].iter().rfind(|operand| !operand.state.lazy);
    let position = outside_lib.map_or(0, |operand| operand.arguments.start);
    slots[position].splice(..0, write_derivatives(derivations, scratch)?);
    slots[0]
        .splice(..0, changes.undefined.iter().map(|symbol| format!("--undefined={symbol}").into()));
    let end = line.end_of_libraries();
    slots.push(Vec::new());
    slots[end].splice(
        ..0,
        changes.added.iter().cloned().chain(needed_libraries(program, derivations, session)),
    );
    let arguments = slots.concat();
    Ok(if response::is_too_long(&arguments) {
        vec![response::write(&arguments, &scratch.join("arguments"))?]
    } else {
        arguments
    })
}

/// The derivative of `sin` needs `cos`, and one of a shared library's code needs what that does.
fn needed_libraries(
    program: &LinkedProgram,
    derivations: &[Derivation],
    session: &Session,
) -> Vec<OsString> {
    let is_undefined = |symbol: &&String| program.resolution.definer(symbol.as_bytes()).is_none();
    let lacks = |prefixes: &[&str]| {
        let mut imports = derivations
            .iter()
            .flat_map(|derivation| &derivation.derivative.imports)
            .filter(is_undefined);
        imports.any(|symbol| prefixes.iter().any(|prefix| symbol.starts_with(prefix)))
    };
    let has_libc = program
        .line
        .operands
        .iter()
        .any(|operand| matches!(&operand.name, Name::Library(name) if name == "c"));
    let libraries = [
        (
            lacks(&["__kmpc_", "omp_"]),
            session.toolchain.llvm.library_directory().join("libomp.so").into(),
        ),
        (lacks(&["__gxx_", "_Znw", "_Zna", "_Zd", "_ZSt", "_ZNS"]), "-lstdc++".into()),
        (has_libc, "-lm".into()),
    ];
    let needed =
        libraries.into_iter().filter(|(is_needed, _)| *is_needed).map(|(_, library)| library);
    crate::line::as_needed(needed)
}

/// Replacements keep their names, which scripts and `--exclude-libs` go by.
fn write_replacement(
    program: &LinkedProgram,
    file: &File,
    replacements: &BTreeMap<usize, Vec<Vec<u8>>>,
    scratch: &Path,
) -> Result<Vec<PathBuf>> {
    let path = |part: usize| -> Result<PathBuf> {
        let directory = scratch.join(format!("{}.{part}", file.objects.start));
        fs_err::create_dir(&directory)?;
        Ok(directory.join(file.path.file_name().unwrap_or_default()))
    };
    if file.is_archive {
        let path = path(0)?;
        archive::write(program.inputs, file, replacements, &path)?;
        return Ok(vec![path]);
    }
    let write = |(part, object)| {
        path(part).and_then(|path| Ok(fs_err::write(&path, object).map(|()| path)?))
    };
    replacements[&file.objects.start].iter().enumerate().map(write).collect()
}

pub fn added_objects(derivations: &[Derivation]) -> impl Iterator<Item = &[u8]> {
    let derivatives = derivations.iter().map(|derivation| derivation.derivative.object.as_slice());
    derivatives.chain(derivations.first().map(|_| enzyme_runtime::OBJECT))
}

fn write_derivatives(derivations: &[Derivation], scratch: &Path) -> Result<Vec<OsString>> {
    let write = |(index, object)| {
        let path = scratch.join(format!("derivatives{index}.o"));
        fs_err::write(&path, object)?;
        Ok(path.into_os_string())
    };
    added_objects(derivations).enumerate().map(write).collect()
}
