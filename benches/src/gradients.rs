//! The gradients of `benches/kernels` through us, through Enzyme's LTO recipes, and by ADOL-C.

use crate::measure::shell;
use crate::{REPOSITORY, chart};
use anyhow::{Result, bail};
use std::process::Command;

/// The harness's `N M D`.
type Size = [usize; 3];

/// Each has a name, a title, a small and a large size, and its ports to other languages.
const KERNELS: [(&str, &str, [Size; 2], &[&str]); 11] = [
    ("mixture", "Gaussian mixture", [[225, 800, 8], [2310, 20_000, 20]], &[]),
    ("bundle", "Bundle adjustment", [[162, 200, 0], [30_072, 200_000, 0]], &[]),
    ("lstm", "LSTM", [[224, 448, 0], [1024, 64_000, 0]], &[]),
    ("ode", "RK4 ODE", [[10, 50, 0], [1000, 1000, 0]], &[]),
    ("determinant", "Determinant by minors", [[25, 0, 0], [81, 0, 0]], &[]),
    ("log_sum_exp", "Log-sum-exp", [[2500, 0, 0], [1_000_000, 0, 0]], &["rust"]),
    ("polynomial", "Polynomial fit", [[16, 100, 0], [128, 16_000, 0]], &["rust"]),
    ("k_means", "k-means Hessian", [[50, 1000, 10], [2000, 80_000, 40]], &[]),
    ("stencil", "PDE stencil", [[256, 10, 0], [16_384, 100, 0]], &["fortran"]),
    ("network", "Neural network", [[512, 384, 24], [8192, 60_000, 120]], &["rust", "fortran"]),
    ("fixed_point", "Newton's method", [[10, 100, 0], [1000, 100_000, 0]], &["rust"]),
];
const ROUNDS: usize = 3;

/// Microseconds and MiB.
#[derive(Clone, Copy)]
struct Run {
    primal: f64,
    gradient: f64,
    memory: f64,
}

/// The program checks its derivative first.
fn run_once(side: &str, kernel: &str, size: Size, more_calls: usize) -> Result<Run> {
    let mut program = Command::new(format!("./{side}.{kernel}"));
    let output = program
        .args(size.map(|count| count.to_string()))
        .args(["0.15", &more_calls.to_string()])
        .output()?;
    let figures: Vec<f64> = str::from_utf8(&output.stdout)?
        .split_whitespace()
        .map(str::parse)
        .collect::<Result<_, _>>()?;
    let [primal, gradient, memory] = figures[..] else {
        bail!("{side}.{kernel} failed: {}", String::from_utf8_lossy(&output.stderr))
    };
    Ok(Run { primal, gradient, memory: memory / 1024.0 })
}

/// The sides take turns, and each keeps its median round.
fn compare(sides: &[&str], kernel: &str, size: Size) -> Result<Vec<Run>> {
    let mut rounds = vec![Vec::new(); sides.len()];
    for _ in 0..ROUNDS {
        for (side, runs) in sides.iter().zip(&mut rounds) {
            runs.push(run_once(side, kernel, size, 0)?);
        }
    }
    let median = |mut runs: Vec<Run>| {
        *runs.select_nth_unstable_by(ROUNDS / 2, |a, b| a.gradient.total_cmp(&b.gradient)).1
    };
    Ok(rounds.into_iter().map(median).collect())
}

fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

fn microseconds(time: f64) -> String {
    format!("{time:.0$}", usize::from(time < 100.0))
}

pub fn run() -> Result<()> {
    crate::link_stock_enzyme()?;
    crate::rust::copy_workspace()?;
    let sides = |ports: &[&'static str]| [&["ours", "stock", "scalar", "adolc"], ports].concat();
    let programs = KERNELS.map(|(name, _, _, ports)| {
        sides(ports).iter().map(|side| format!("{side}.{name} ")).collect::<String>()
    });
    shell(&format!(
        "rm -f *.o ours.* rust.* fortran.*; cargo enzyme build -q --locked --release -p ports; make -j2 -f '{REPOSITORY}/benches/kernels/Makefile' same {}",
        programs.concat()
    ))?;

    println!(
        "| Kernel | Function | Our gradient | Stock | Times faster | Than ADOL-C | Memory against stock | In Rust | In Fortran |\n|---|---|---|---|---|---|---|---|---|"
    );
    let (mut bars, mut against_adolc) = (Vec::new(), Vec::new());
    for (kernel, title, sizes, ports) in KERNELS {
        for (size, word) in sizes.into_iter().zip(["small", "large"]) {
            let runs = compare(&sides(ports), kernel, size)?;
            let (ours, stock) =
                (runs[0], if runs[1].gradient < runs[2].gradient { runs[1] } else { runs[2] });
            let [faster, than_adolc] = [stock, runs[3]].map(|peer| peer.gradient / ours.gradient);
            let times = [ours.primal, ours.gradient, stock.gradient].map(microseconds).join(" | ");
            let time_of = |side| {
                sides(ports)
                    .iter()
                    .position(|&other| other == side)
                    .map(|index| microseconds(runs[index].gradient))
            };
            let ported =
                ["rust", "fortran"].map(|side| time_of(side).unwrap_or_default()).join(" | ");
            println!(
                "| {title}, {word} | {times} | {faster:.2} | {than_adolc:.0} | {:.2} | {ported} |",
                ours.memory / stock.memory
            );
            bars.push((format!("{title}, {word}"), faster));
            against_adolc.push(than_adolc);
        }
    }
    let mean = geometric_mean(bars.iter().map(|bar| bar.1));
    println!(
        "| Geometric mean | | | | {mean:.2} | {:.0} | | | |",
        geometric_mean(against_adolc.into_iter())
    );
    bars.push(("Geometric mean".into(), mean));
    fs_err::write("gradients.svg", chart::of_speed_ups(&bars))?;

    let mut growth = 0.0;
    for (kernel, _, [small, _], _) in KERNELS {
        let [few, many] = [0, 1_000_000].map(|calls| run_once("ours", kernel, small, calls));
        growth = f64::max(growth, many?.memory - few?.memory);
    }
    println!("\nA million more calls add at most {growth:.2} MiB.");
    Ok(())
}
