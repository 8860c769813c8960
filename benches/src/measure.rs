//! Measures commands.

use anyhow::{Result, ensure};
use std::process::Command;
use std::time::Instant;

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

#[allow(unsafe_code, reason = "only wait4 gives a child's use of resources")]
fn measure(line: &str) -> Result<Cost> {
    let words: Vec<_> = line.split_whitespace().collect();
    let started = Instant::now();
    let child = command(words[0])?.args(&words[1..]).spawn()?;
    let mut status = 0;
    // SAFETY: `rusage` is plain numbers, and the child is ours.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &raw mut status, 0, &raw mut usage);
        usage
    };
    let wall = started.elapsed().as_secs_f64() * 1e3;
    ensure!(status == 0, "`{line}` failed");
    let milliseconds = |time: libc::timeval| time.tv_sec as f64 * 1e3 + time.tv_usec as f64 / 1e3;
    Ok(Cost {
        wall,
        cpu: milliseconds(usage.ru_utime) + milliseconds(usage.ru_stime),
        memory: usage.ru_maxrss as f64 / 1024.0,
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
