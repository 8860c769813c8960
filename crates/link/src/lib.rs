//! The link step. It stands between the compiler driver and the real linker.
//!
//! Without a request it only looks at symbol names, and the link runs as it was given.

mod archive;
pub mod bitcode;
pub mod cache;
mod dependencies;
mod derivation;
pub mod device;
mod elf;
mod export;
mod extensions;
mod inputs;
pub mod line;
pub mod object;
pub mod options;
mod outlining;
mod patch;
mod program;
mod regeneration;
mod report;
mod resolve;
pub mod response;
mod rewrite;
pub mod script;
mod sections;
mod session;
mod static_library;

pub use sections::{claim_bitcode, with_bitcode_claimed};
pub use session::tools_digest;
pub use static_library::complete_archive;

use anyhow::{Context, Result};
use derivation::Derivation;
use enzyme_derive::UnitId;
use enzyme_process::Pool;
use enzyme_toolchain::Llvm;
use export::Export;
use inputs::Inputs;
use line::Line;
use options::Options;
use program::LinkedProgram;
use regeneration::Changes;
use resolve::Resolution;
use session::Session;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

pub const COMMAND: &str = "enzyme-ld";

/// Links as `linker` would with `arguments`, and supplies every derivative that is asked for.
pub fn link(
    linker: &Path,
    arguments: Vec<OsString>,
    options: &Options,
    pool: Pool,
) -> Result<ExitStatus> {
    let line = Line::parse(response::expand(&arguments)?);
    if options.after_compiling {
        inputs::claim_temporary_objects(&line)?;
    }
    let inputs = Inputs::open(&line);
    let mentions_enzyme = inputs.objects.iter().any(object::Object::mentions_enzyme);
    let (line, inputs) =
        if mentions_enzyme { dependencies::complete(line, inputs) } else { (line, inputs) };
    let mut command = Command::new(linker);
    // A relocatable link is not the last, so its requests and bitcode wait for the one that is.
    let is_final = !line.is_relocatable;
    let export = options.export_bitcode.filter(|_| line.is_shared);
    let needs_a_look =
        export.is_some() || extensions::llvm_directory(&inputs).is_some() || mentions_enzyme;
    let program = (is_final && needs_a_look)
        .then(|| LinkedProgram::new(&line, &inputs, Resolution::of(&line, &inputs, linker)));
    let leaves_bitcode = is_final && inputs.objects.iter().any(object::Object::would_leave_bitcode);
    let lacking = program
        .as_ref()
        .map_or(Ok(Vec::new()), |program| extensions::missing(&inputs, &program.resolution))?;

    let (mut session, mut exported) = (None, None);
    match program.as_ref().filter(|program| export.is_some() || program.has_requests()) {
        Some(program) => {
            let session = session.insert(Session::start(&program.llvm(options)?, options, pool)?);
            let mut rewrite = || {
                exported = export.map(|place| Export::plan(session, program, place)).transpose()?;
                let (mut changes, derivations) = derive(
                    session,
                    program,
                    exported.as_ref().map_or(&[], |export| &export.imports),
                )?;
                changes.added = lacking
                    .iter()
                    .chain(exported.as_ref().map(|export| &export.argument))
                    .cloned()
                    .collect();
                rewrite::link_arguments(program, &changes, &derivations, session)
            };
            command.args(rewrite().inspect_err(|_| line.remove_output())?);
        }
        None if !lacking.is_empty() => _ = command.args(line.with_libraries(lacking)),
        None if leaves_bitcode => _ = command.args(arguments),
        None => {
            return Err(command.args(arguments).exec())
                .with_context(|| format!("cannot run {}", linker.display()));
        }
    }
    let status = enzyme_process::run(&mut command)?;
    if status.success() && leaves_bitcode {
        sections::remove_bitcode(&line.output, &Llvm::find(options.llvm.as_deref())?)?;
    }
    if let Some(export) = exported.filter(|_| status.success()) {
        export.store(&line.output).inspect_err(|_| line.remove_output())?;
    }
    Ok(status)
}

/// `imports` are symbols that the objects must define besides those that derivatives need.
fn derive(
    session: &Session,
    program: &LinkedProgram,
    imports: &[(String, Option<UnitId>)],
) -> Result<(Changes, Vec<Derivation>)> {
    let outlines = outlining::outline_requests(session, program)?;
    let mut regeneration = regeneration::Regeneration::new(session, program, &outlines);
    let derivations = derivation::derive_all(session, program, &outlines, &mut regeneration)?;
    let imports = derivations
        .iter()
        .flat_map(Derivation::imports)
        .chain(imports.iter().map(|(symbol, unit)| (symbol, unit)));
    Ok((regeneration.finish(imports)?, derivations))
}
