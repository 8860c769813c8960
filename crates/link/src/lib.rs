//! The link step. It stands between the compiler driver and the real linker.
//!
//! Without a request it only looks at symbol names, and the link runs as it was given.

mod archive;
mod bitcode;
mod cache;
mod derivation;
pub mod elf;
mod inputs;
mod line;
mod object;
pub mod options;
mod outlining;
mod patch;
mod program;
mod regeneration;
mod report;
mod resolve;
pub mod response;
mod rewrite;
mod script;
mod session;
mod static_library;

pub use session::tools_digest;
pub use static_library::complete_archive;

use anyhow::{Context, Result};
use derivation::Derivation;
use enzyme_process::Pool;
use enzyme_toolchain::Llvm;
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
    let mut command = Command::new(linker);
    // A relocatable link is not the last, so its requests and bitcode wait for the one that is.
    let is_final = !line.is_relocatable;
    let may_request = is_final && inputs.objects.iter().any(object::Object::mentions_enzyme);
    let program = may_request
        .then(|| LinkedProgram::new(&line, &inputs, Resolution::of(&line, &inputs, linker)));
    let leaves_bitcode = is_final && inputs.objects.iter().any(object::Object::would_leave_bitcode);

    let mut session = None;
    match program.as_ref().filter(|program| program.has_requests()) {
        Some(program) => {
            let session = session.insert(Session::start(options, pool)?);
            let derived = derive(session, program).and_then(|(changes, derivations)| {
                rewrite::link_arguments(program, &changes, &derivations, session.scratch())
            });
            command.args(derived.inspect_err(|_| line.remove_output())?);
        }
        None if leaves_bitcode => _ = command.args(arguments),
        None => {
            return Err(command.args(arguments).exec())
                .with_context(|| format!("cannot run {}", linker.display()));
        }
    }
    let status = enzyme_process::run(&mut command)?;
    if status.success() && leaves_bitcode {
        elf::remove_bitcode(&line.output, &Llvm::find(options.llvm.as_deref())?)?;
    }
    Ok(status)
}

fn derive(session: &Session, program: &LinkedProgram) -> Result<(Changes, Vec<Derivation>)> {
    let outlines = outlining::outline_requests(session, program)?;
    let mut regeneration = regeneration::Regeneration::new(session, program, &outlines);
    let derivations = derivation::derive_all(session, program, &outlines, &mut regeneration)?;
    Ok((regeneration.finish(&derivations)?, derivations))
}
