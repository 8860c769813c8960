//! rustc makes a static library without a linker, and whoever links it may know nothing of us.
//! So its derivatives are made at once, and become members.

use crate::inputs::Inputs;
use crate::line::Line;
use crate::options::Options;
use crate::program::LinkedProgram;
use crate::resolve::Resolution;
use crate::session::Session;
use anyhow::Result;
use enzyme_process::Pool;
use enzyme_toolchain::Language;
use std::path::Path;
use std::process::Command;

pub fn complete_archive(path: &Path, options: &Options, pool: Pool) -> Result<()> {
    let line = Line::parse(vec!["--whole-archive".into(), Path::new(".").join(path).into()]);
    let inputs = Inputs::open(&line);
    let program =
        LinkedProgram::new(&line, &inputs, Resolution::of(&line, &inputs, Path::new("lld")));
    if !program.has_requests() {
        return Ok(());
    }
    let complete = || {
        let session = Session::start(&program.llvm(options)?, options, pool)?;
        let (mut changes, derivations) = crate::derive(&session, &program, &[])?;
        // Under LTO the members are bitcode, which a C program's linker need not understand.
        for (index, object) in inputs
            .objects
            .iter()
            .enumerate()
            .filter(|(_, object)| object.is_rust && object.elf().is_none())
        {
            let members =
                changes.replacements.entry(index).or_insert_with(|| vec![object.data.to_vec()]);
            members[0] = compile(&session, &members[0])?;
        }
        let last = inputs.objects.len() - 1;
        let members = changes
            .replacements
            .entry(last)
            .or_insert_with(|| vec![inputs.objects[last].data.to_vec()]);
        members.extend(crate::rewrite::added_objects(&derivations).map(Vec::from));
        let whole = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        crate::archive::write(&inputs, &inputs.files[0], &changes.replacements, whole.path())?;
        fs_err::set_permissions(whole.path(), path.metadata()?.permissions())?;
        anyhow::Ok(whole.persist(path)?)
    };
    complete().map(drop).inspect_err(|_| _ = std::fs::remove_file(path))
}

fn compile(session: &Session, bitcode: &[u8]) -> Result<Vec<u8>> {
    let [input, output] = ["member.bc", "member.o"].map(|name| session.scratch().join(name));
    fs_err::write(&input, bitcode)?;
    let mut clang = Command::new(session.toolchain.llvm.compiler(Language::C));
    clang.args(["-c", "-w", "-O3", "-fPIC", "-ffunction-sections", "-fdata-sections"]);
    enzyme_process::check(clang.arg(input).arg("-o").arg(&output))?;
    Ok(fs_err::read(output)?)
}
