//! Runs clang with our additions.

use crate::before_setup::Watch;
use crate::command_line::{Action, CommandLine};
use crate::{device, flang, joined, linker, siblings};
use anyhow::{Context, Result};
use enzyme_link::options::{self, Options};
use enzyme_link::{claim_bitcode, response};
use enzyme_toolchain::{Device, Language, Llvm, Toolchain};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

pub fn run(language: Language, mut arguments: Vec<OsString>) -> Result<ExitStatus> {
    let options = Options::take(&mut arguments)?;
    let llvm = Llvm::find(options.llvm.as_deref())?;
    // ccache sets this for what it runs, and knows nothing of the toolchain behind us.
    let is_cached = std::env::var_os("CCACHE_DISABLE").is_some();
    drive(Command::new(llvm.compiler(language)), &llvm, arguments, options, is_cached)
}

/// Takes the compiler's path, and then a command that runs it, perhaps through other launchers.
pub fn launch(mut words: Vec<OsString>) -> Result<ExitStatus> {
    let options = Options::take(&mut words)?;
    let (compiler, line) =
        words.split_first().context("usage: enzyme-launch COMPILER COMMAND...")?;
    let (start, arguments) = line.split_at(
        line.iter().position(|word| word == compiler).map_or(1, |index| index + 1).min(line.len()),
    );
    let mut command = Command::new(start.first().context("there is no command to launch")?);
    command.args(&start[1..]);
    if siblings::is_compiler(compiler.as_ref()) {
        return Err(command.args(arguments).env(options::VARIABLE, options.to_variable()?).exec())
            .context("cannot launch the compiler");
    }
    drive(command, &Llvm::find(options.llvm.as_deref())?, arguments.to_vec(), options, false)
}

fn drive(
    mut clang: Command,
    llvm: &Llvm,
    mut arguments: Vec<OsString>,
    mut options: Options,
    is_cached: bool,
) -> Result<ExitStatus> {
    let expanded = response::expand(&arguments)?;
    let line = CommandLine::parse(&expanded);

    let mut added = Vec::new();
    let mut watch = None;
    let is_flang = clang.get_program() == llvm.compiler(Language::Fortran);
    let has_sources = line.action != Action::Other && !line.sources.is_empty();
    if has_sources && is_flang {
        added = flang::arguments(&mut clang, llvm, &line, &expanded)?;
    } else if has_sources && line.device != Some(Device::OpenCl) {
        match Toolchain::installed(llvm) {
            Ok(toolchain) => {
                added.extend(front_end_arguments(&toolchain));
                added.extend(
                    is_cached
                        .then(|| ["-include".into(), toolchain.identity().into()])
                        .into_iter()
                        .flatten(),
                );
            }
            Err(reason) => added.extend(watch.insert(Watch::start(&line, reason)?).arguments()),
        }
        if line.action != Action::Translate {
            added.extend(embedding_arguments(&line));
        }
    }
    if line.links_device_code && line.action != Action::Other {
        added.extend(["-foffload-lto", "--offload-link"].map(OsString::from));
        // clang passes this on to the device's link only if it also compiles.
        let toolkit =
            line.cuda_path.iter().map(|path| joined("--device-compiler=--cuda-path=", path));
        added.extend(toolkit.flat_map(|option| ["-Xlinker".into(), option]));
    }
    if line.action == Action::Link
        && let Some(linker) =
            options.linker.clone().or_else(|| linker::chosen_by(&line, &llvm.compiler(Language::C)))
    {
        added.push(joined(
            if is_flang { "-fuse-ld=" } else { "--ld-path=" },
            siblings::path(enzyme_link::COMMAND)?,
        ));
        options.set(joined("--enzyme-linker=", linker))?;
        options.set(joined("--enzyme-llvm=", llvm.root()))?;
        if !line.sources.is_empty() {
            options.set("--enzyme-after-compiling".into())?;
        }
        clang.env(options::VARIABLE, options.to_variable()?);
    }
    if !added.is_empty() {
        // Ours come last, to win, but everything after `--` is an input.
        let end = expanded.iter().position(|argument| argument == "--");
        if end.is_some() {
            arguments = expanded;
        }
        if !is_flang {
            added.insert(0, "--start-no-unused-arguments".into());
            added.push("--end-no-unused-arguments".into());
        }
        let position = end.unwrap_or(arguments.len());
        arguments.splice(position..position, added);
    }
    let long_line =
        response::is_too_long(&arguments).then(tempfile::NamedTempFile::new).transpose()?;
    match &long_line {
        Some(file) => clang.arg(response::write(&arguments, file.path())?),
        None => clang.args(arguments),
    };

    let marks_objects =
        line.action == Action::Compile && !line.sources.is_empty() && !line.embeds_bitcode;
    let device = line.device.filter(|_| !line.links_device_code && line.action != Action::Other);
    let interceptor = (line.links_device_code && line.action == Action::Link)
        .then(|| device::intercept_cuda_linker(&mut clang))
        .transpose()?;
    if !marks_objects
        && device.is_none()
        && interceptor.is_none()
        && watch.is_none()
        && long_line.is_none()
    {
        return Err(clang.exec())
            .with_context(|| format!("cannot run {}", clang.get_program().display()));
    }
    let status = match device {
        Some(device) => device::drive(&mut clang, device, &line, &options)?,
        None => enzyme_process::run(&mut clang)?,
    };
    if let Some(watch) = watch {
        watch.finish(&line)?;
    }
    for object in line.outputs().iter().filter(|_| marks_objects) {
        match status.success() {
            true => claim_bitcode(object).inspect_err(|_| _ = std::fs::remove_file(object))?,
            false => remove_unfinished(object),
        }
    }
    Ok(status)
}

/// On a full disk, clang leaves the `NAME-DIGITS.o.tmp` that was to become `NAME.o`.
fn remove_unfinished(object: &Path) {
    let (stem, extension) =
        (object.file_stem().unwrap_or_default(), object.extension().unwrap_or_default());
    let (start, end) =
        ([stem.as_bytes(), b"-"].concat(), [b".", extension.as_bytes(), b".tmp"].concat());
    let is_unfinished = |name: &[u8]| {
        let digits = name.strip_prefix(&*start).and_then(|rest| rest.strip_suffix(&*end));
        digits.is_some_and(|digits| digits.len() == 8 && digits.iter().all(u8::is_ascii_hexdigit))
    };
    let beside =
        Path::new(".").join(object).with_file_name("").read_dir().into_iter().flatten().flatten();
    beside
        .filter(|entry| is_unfinished(entry.file_name().as_bytes()))
        .for_each(|entry| _ = std::fs::remove_file(entry.path()));
}

fn front_end_arguments(toolchain: &Toolchain) -> [OsString; 3] {
    [joined("-fplugin=", toolchain.front_end()), "-idirafter".into(), toolchain.include().into()]
}

fn embedding_arguments(line: &CommandLine) -> Vec<OsString> {
    // The driver's own -fembed-bitcode refuses -ffunction-sections and compiles twice.
    // As two words, this would stop sccache from caching.
    let mut arguments = vec!["-Xclang=-fembed-bitcode=all".into()];
    // clang crashes when it embeds bitcode in a fat object. A plain one serves the same links.
    if line.makes_fat_lto_objects {
        arguments.push("-fno-lto".into());
    }
    arguments
}
