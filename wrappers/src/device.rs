//! Device code is compiled by `clang -cc1` jobs whose output is not an object of the host. We run the
//! driver's jobs ourselves, and put the device's link step in the middle of those.

use crate::command_line::{Action, CommandLine};
use anyhow::{Context, Result, ensure};
use enzyme_link::device::{link, may_have_requests};
use enzyme_link::options::Options;
use enzyme_process::Pool;
use enzyme_toolchain::{Device, Llvm, Toolchain};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

/// With `-fgpu-rdc`, clang runs this to link a device's code. It finds `enzyme-ld` under that name.
pub const CUDA_LINKER: &str = "clang-nvlink-wrapper";
const EMBED: &str = "-fembed-bitcode=all";
const LIBDEVICE: &str = "-mlink-builtin-bitcode";

#[derive(Clone)]
struct Job(Vec<OsString>);

impl Job {
    fn value(&self, option: &str) -> Option<&OsStr> {
        self.0.windows(2).rfind(|pair| pair[0] == option).map(|pair| pair[1].as_os_str())
    }

    fn is_for_device(&self) -> bool {
        let triple = self.value("-triple").unwrap_or_default().as_bytes();
        (triple.starts_with(b"spirv") || triple.starts_with(b"nvptx"))
            && self.0.iter().all(|word| word != "-E" && word != "-fsyntax-only")
    }

    fn with(mut self, words: &[&dyn AsRef<OsStr>]) -> Self {
        self.0.extend(words.iter().map(OsString::from));
        self
    }

    fn without(&self, options: &[&str]) -> Self {
        Self(
            self.0
                .iter()
                .filter(|word| options.iter().all(|option| word != option))
                .cloned()
                .collect(),
        )
    }

    /// Its input is its last word.
    fn for_bitcode(&self, input: &Path, output: &OsStr) -> Self {
        let mut words = self.without(&[EMBED]).0;
        words.pop();
        for option in [LIBDEVICE, "-dependency-file", "-x"] {
            while let Some(index) = words.iter().position(|word| word == option) {
                words.drain(index..index + 2);
            }
        }
        Self(words).with(&[&"-x", &"ir", &input, &"-o", &output])
    }

    fn run(&self) -> Result<ExitStatus> {
        enzyme_process::run(Command::new(&self.0[0]).args(&self.0[1..]))
    }
}

/// Gives the driver's own status if it refuses the command line.
fn jobs(driver: &mut Command, scratch: &Path) -> Result<Result<Vec<Job>, ExitStatus>> {
    let output = driver.arg("-###").env("TMPDIR", scratch).output().context("cannot run clang")?;
    let mut jobs = Vec::new();
    for line in output.stderr.split(|&byte| byte == b'\n') {
        if line.starts_with(b" \"") {
            jobs.push(Job(shlex::bytes::split(line)
                .context("cannot read clang's jobs")?
                .into_iter()
                .map(OsString::from_vec)
                .collect()));
        } else if ["error: ", "warning: "]
            .iter()
            .any(|kind| String::from_utf8_lossy(line).contains(kind))
        {
            eprintln!("{}", String::from_utf8_lossy(line));
        }
    }
    Ok(if output.status.success() { Ok(jobs) } else { Err(output.status) })
}

/// Compiles the sources of `jobs` to one module.
fn compile(
    jobs: &[Job],
    device: Device,
    output: &OsStr,
    options: &Options,
    scratch: &Path,
) -> Result<ExitStatus> {
    let linked = scratch.join("linked.bc");
    let inputs: Vec<PathBuf> =
        (0..jobs.len()).map(|index| scratch.join(format!("{index}.bc"))).collect();
    for (job, input) in jobs.iter().zip(&inputs) {
        let status = job
            .without(&["-S", "-emit-obj", "-emit-llvm", EMBED])
            .with(&[&"-emit-llvm-bc", &"-disable-llvm-passes", &"-o", input])
            .run()?;
        if !status.success() {
            return Ok(status);
        }
    }
    let needs_linking = inputs.len() > 1 || may_have_requests(&inputs[0]);
    if needs_linking {
        let maths = jobs[0].value(LIBDEVICE).map(Path::new);
        fs_err::write(
            &linked,
            link(device, &inputs, maths, options, Pool::from_environment())?.bitcode,
        )?;
    }
    jobs[0].for_bitcode(if needs_linking { &linked } else { &inputs[0] }, output).run()
}

pub fn drive(
    driver: &mut Command,
    device: Device,
    line: &CommandLine,
    options: &Options,
) -> Result<ExitStatus> {
    let scratch = tempfile::tempdir()?;
    if device == Device::OpenCl {
        driver
            .arg("-include")
            .arg(Device::prelude(&Toolchain::installed(&Llvm::find(options.llvm.as_deref())?)?)?);
    }
    let jobs = match jobs(driver, scratch.path())? {
        Ok(jobs) => jobs,
        Err(status) => return Ok(status),
    };
    if device == Device::OpenCl && line.action == Action::Link {
        let (compiles, links): (Vec<_>, Vec<_>) = jobs.into_iter().partition(Job::is_for_device);
        let is_compiled =
            |word: &OsString| compiles.iter().any(|job| job.value("-o") == Some(word));
        let operands =
            links.iter().flat_map(|job| job.0[1..].iter().take_while(|word| *word != "-o"));
        ensure!(
            !compiles.is_empty()
                && operands.filter(|word| !word.as_bytes().starts_with(b"-")).all(is_compiled),
            "a SPIR-V module keeps no bitcode, so it cannot be linked here; give the sources, or what `-c -emit-llvm` makes of them"
        );
        return compile(
            &compiles,
            device,
            line.outputs().first().map_or("-".as_ref(), |output| output.as_os_str()),
            options,
            scratch.path(),
        );
    }
    // Bitcode is for a later link, which has the rest of the program.
    let waits = device == Device::OpenCl && line.emits_ir;
    for job in jobs {
        let status = match job.value("-o").filter(|_| job.is_for_device()) {
            Some(_) if waits => job.clone().with(&[&"-disable-llvm-passes"]).run()?,
            Some(output) => {
                compile(std::slice::from_ref(&job), device, output, options, scratch.path())?
            }
            None => enzyme_process::run(
                Command::new(&job.0[0])
                    .args(&job.0[1..])
                    .env(enzyme_link::options::VARIABLE, options.to_variable()?),
            )?,
        };
        if !status.success() {
            return Ok(status);
        }
    }
    Ok(ExitStatus::default())
}

/// Has the driver find `enzyme-ld` as the linker of CUDA's device code, for as long as the result lives.
pub fn intercept_cuda_linker(driver: &mut Command) -> Result<tempfile::TempDir> {
    let directory = tempfile::tempdir()?;
    fs_err::os::unix::fs::symlink(
        crate::siblings::path(enzyme_link::COMMAND)?,
        directory.path().join(CUDA_LINKER),
    )?;
    let others = std::env::var_os("COMPILER_PATH")
        .into_iter()
        .flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>());
    driver.env(
        "COMPILER_PATH",
        std::env::join_paths([directory.path().to_owned()].into_iter().chain(others))?,
    );
    Ok(directory)
}

/// Runs the real linker on one module with the derivatives.
pub fn link_cuda(
    mut arguments: Vec<OsString>,
    options: &Options,
    pool: Pool,
) -> Result<ExitStatus> {
    let (scratch, llvm) = (tempfile::tempdir()?, Llvm::find(options.llvm.as_deref())?);
    let inputs: Vec<_> = arguments
        .iter()
        .map(PathBuf::from)
        .filter(|path| enzyme_link::device::is_bitcode(path))
        .collect();
    if !inputs.is_empty() {
        let linked = scratch.path().join("linked.bc");
        let toolkit = arguments
            .iter()
            .find_map(|word| {
                Some(PathBuf::from(OsStr::from_bytes(
                    word.as_bytes().strip_prefix(b"--cuda-path=")?,
                )))
            })
            .or_else(|| {
                Some(
                    which::which("ptxas").ok()?.canonicalize().ok()?.ancestors().nth(2)?.to_owned(),
                )
            });
        let maths =
            toolkit.unwrap_or("/usr/local/cuda".into()).join("nvvm/libdevice/libdevice.10.bc");
        ensure!(
            maths.is_file(),
            "there is no {}; name the CUDA toolkit with --cuda-path",
            maths.display()
        );
        let module = link(Device::Cuda, &inputs, Some(&maths), options, pool)?;
        fs_err::write(&linked, module.bitcode)?;
        arguments.retain(|word| inputs.iter().all(|input| input != word));
        arguments.extend([
            linked.into(),
            if module.is_for_debugger { "-g" } else { "--lto-newpm-passes=default<O3>" }.into(),
        ]);
    }
    enzyme_process::run(Command::new(llvm.tool(CUDA_LINKER)).args(arguments))
}
