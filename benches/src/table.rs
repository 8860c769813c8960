//! Prints results as Markdown.

use crate::measure::Cost;

pub fn header() {
    println!("| Step | Ours | Peer | Ratio |\n|---|---|---|---|");
}

pub fn row(step: &str, ours: f64, peer: f64, unit: &str, ratio: &str) {
    println!("| {step} | {ours:.1} {unit} | {peer:.1} {unit} | {ratio} |");
}

pub fn faster(step: &str, ours: Cost, peer: Cost) {
    row(step, ours.wall, peer.wall, "ms", &format!("{:.1} times faster", peer.wall / ours.wall));
}

pub fn relative(step: &str, ours: f64, peer: f64, unit: &str) {
    row(step, ours, peer, unit, &format!("{:.2}", ours / peer));
}
