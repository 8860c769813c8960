//! Draws a bar chart as SVG.

use std::fmt::Write;

const LEFT: f64 = 200.0;
const ROW: usize = 20;
const PER_TIME: f64 = 60.0;

pub fn of_speed_ups(bars: &[(String, f64)]) -> String {
    let longest = bars.iter().map(|bar| bar.1).fold(1.0, f64::max);
    let (width, height, even) =
        (LEFT + longest * PER_TIME + 50.0, ROW * (bars.len() + 2), LEFT + PER_TIME);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width:.0}' height='{height}' font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n<text x='{LEFT}' y='16'>Times faster than stock Enzyme (the line is 1)</text>\n"
    );
    for (row, (title, ratio)) in bars.iter().enumerate() {
        let (y, length) = (ROW * (row + 2), ratio * PER_TIME);
        _ = writeln!(
            svg,
            "<text x='{}' y='{y}' text-anchor='end'>{title}</text><rect x='{LEFT}' y='{}' width='{length:.0}' height='15' fill='steelblue'/><text x='{:.0}' y='{y}'>{ratio:.2}</text>",
            LEFT - 8.0,
            y - 12,
            LEFT + length + 5.0
        );
    }
    svg + &format!("<path d='M{even} 24V{}' stroke='black'/>\n</svg>\n", height - 12)
}
