//! Measures commands.

use anyhow::{Result, ensure};
use std::process::{Command, Stdio};
use std::time::Instant;
use wait4::{ResUse, Wait4};

/// Milliseconds, and the MiB of the largest process.
#[derive(Clone, Copy)]
pub struct Cost {
    pub wall: f64,
    pub cpu: f64,
    pub memory: f64,
}

fn command(program: &str) -> Result<Command> {
    let mut command = Command::new(program);
    command.env("ENZYME_CACHE_DIR", std::path::absolute("cache")?);
    Ok(command)
}

pub fn shell(script: &str) -> Result<()> {
    enzyme_process::check(command("bash")?.args(["-ec", script]))
}

fn measure(line: &str) -> Result<Cost> {
    let words: Vec<_> = line.split_whitespace().collect();
    let started = Instant::now();
    let ResUse { status, rusage } =
        command(words[0])?.args(&words[1..]).stdout(Stdio::null()).spawn()?.wait4()?;
    let wall = started.elapsed().as_secs_f64() * 1e3;
    ensure!(status.success(), "`{line}` failed");
    Ok(Cost {
        wall,
        cpu: (rusage.utime + rusage.stime).as_secs_f64() * 1e3,
        memory: rusage.maxrss as f64 / f64::from(1 << 20),
    })
}

/// Runs each command in turn after its untimed preparation, and gives each one's median run.
/// With `check`, the program that a command makes must run and succeed.
pub fn compare<const N: usize>(
    runs: usize,
    commands: [(&str, &str); N],
    check: bool,
) -> Result<[Cost; N]> {
    let mut costs = [const { Vec::new() }; N];
    for _ in 0..runs {
        for ((preparation, line), costs) in commands.iter().zip(&mut costs) {
            shell(preparation)?;
            costs.push(measure(line)?);
            if check {
                shell("./a.out; rm a.out")?;
            }
        }
    }
    Ok(costs.map(|mut costs: Vec<Cost>| {
        costs.sort_by(|a, b| a.wall.total_cmp(&b.wall));
        costs[runs / 2]
    }))
}
