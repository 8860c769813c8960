//! Runs the built commands on throwaway projects.

mod large_project;
pub mod parsers;

pub use large_project::large_project;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};
use tempfile::TempDir;

/// A step that takes longer than this has hung.
const SECONDS_PER_STEP: u32 = 300;

/// The directory of the commands under test. They are installed outside the checkout, in a path
/// with a space, and set up for LLVM 22 and 19.
pub static COMMANDS: LazyLock<PathBuf> = LazyLock::new(|| {
    let checkout = BuildHasherDefault::<DefaultHasher>::new().hash_one(repository());
    let prefix = env::temp_dir().join(format!("enzyme tests {checkout:x}"));
    let mut install = Command::new(env!("CARGO"));
    install.args(["install", "--quiet", "--locked", "--path", "cargo-enzyme", "--root"]);
    install.arg(&prefix).args(cfg!(debug_assertions).then_some("--debug"));
    install.current_dir(repository());
    // The last that is set up becomes the default.
    let mut setup = Command::new("sh");
    setup.current_dir(prefix.join("bin")).arg("-c").arg(
        "{ ./enzyme-config --llvm 19 --includedir || ./cargo-enzyme setup --llvm 19; } && ./cargo-enzyme setup --llvm 22",
    );
    for mut command in [install, setup] {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    prefix.join("bin")
});

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The values of the lines `NAME: VALUE` before a case's first file.
pub fn directives<'a>(case: &'a str, name: &str) -> Vec<&'a str> {
    let header = case.lines().take_while(|line| !line.starts_with("--- "));
    header
        .filter_map(|line| line.trim_start_matches("//! ").strip_prefix(name)?.strip_prefix(": "))
        .collect()
}

/// A directory with its own cache and its own place for temporary files.
pub struct Project(TempDir);

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// Each line `--- NAME` of `files` starts a file. Text before the first is ignored.
    pub fn new(files: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::create_dir(project.path("tmp")).unwrap();
        project.write("check.h", include_str!("../check.h"));
        project.write("checks.f90", include_str!("../checks.f90"));
        for file in format!("\n{files}").split("\n--- ").skip(1) {
            let (name, contents) = file.split_once('\n').unwrap();
            project.write(name, &format!("{contents}\n"));
        }
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// Runs a bash script that stops at its first failing command.
    pub fn attempt(&self, script: &str) -> Outcome {
        self.attempt_within(SECONDS_PER_STEP, script)
    }

    fn attempt_within(&self, seconds: u32, script: &str) -> Outcome {
        let path = env::var_os("PATH").unwrap();
        let output = Command::new("timeout")
            .args([&seconds.to_string(), "bash", "-eo", "pipefail", "-c", script])
            .current_dir(&self.0)
            .env(
                "PATH",
                env::join_paths([COMMANDS.clone()].into_iter().chain(env::split_paths(&path)))
                    .unwrap(),
            )
            .env("ENZYME_CACHE_DIR", self.path("cache"))
            .env("TMPDIR", self.path("tmp"))
            .env("REPOSITORY", repository())
            .env("TOOLS", repository().join("target/tools"))
            .env_remove("CARGO_TARGET_DIR")
            .env_remove("ENZYME_FLAGS")
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Outcome {
        self.run_within(SECONDS_PER_STEP, script)
    }

    #[track_caller]
    pub fn run_within(&self, seconds: u32, script: &str) -> Outcome {
        let outcome = self.attempt_within(seconds, script);
        assert_eq!(outcome.code, Some(0), "{script}\n{}{}", outcome.stdout, outcome.stderr);
        outcome
    }

    /// The script must end in an ordinary error whose message has each of `parts`, in order.
    #[track_caller]
    pub fn refuse(&self, script: &str, parts: &[&str]) -> Outcome {
        let outcome = self.attempt(script);
        let (stdout, stderr) = (&outcome.stdout, &outcome.stderr);
        assert!(
            matches!(outcome.code, Some(1..124)) && !stdout.contains("WRONG"),
            "{script}: {:?}\n{stdout}{stderr}",
            outcome.code
        );
        assert!(!stderr.contains("Stack dump") && !stderr.contains("panicked"), "{stderr}");
        assert_in_order(stderr, parts);
        outcome
    }
}

#[track_caller]
pub fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| match rest.split_once(part) {
        Some((_, after)) => after,
        None => panic!("expected `{part}` in:\n{text}"),
    });
}
