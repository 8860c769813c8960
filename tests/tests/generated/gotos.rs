//! Writes a random function whose steps go to each other in any order, as a state machine's do.

use crate::jumps::MAIN;
use crate::program::Program;
use fastrand::Rng;

/// `V` is a variable, `X` an input, `C` a condition and `L` a label.
const STEPS: [&str; 6] =
    ["V = sin(V) * X + 0.2;", "V = X;", "s += sin(V * V);", "V = cos(V * V);", "X = sin(V);", ""];
const JUMPS: [&str; 6] = [
    "if (C) goto L;",
    "if (C) goto L;",
    "if (C) goto L; if (C) goto L;",
    "if (C) goto L; goto L;",
    "switch (opaque_int(k) & 3) { case 0: goto L; case 1: goto L; case 3: goto L; }",
    "if (C && k > 20) return s * V;",
];
const CONDITIONS: [&str; 4] = ["opaque_int(k) % 3 == 0", "(k + n) % 2", "V > 0.3", "k < 3 * n"];

fn fill(template: &str, labels: usize, random: &mut Rng) -> String {
    let letter = |letter| match letter {
        'V' => ["a", "b", "s"][random.usize(..3)].into(),
        'X' => format!("x[{}]", random.usize(..16)),
        'L' => format!("at{}", random.usize(..labels)),
        'C' => fill(CONDITIONS[random.usize(..CONDITIONS.len())], labels, random),
        _ => letter.to_string(),
    };
    template.chars().map(letter).collect()
}

pub fn generate(seed: u64) -> Program {
    let mut random = Rng::with_seed(seed);
    let labels = random.usize(3..12);
    let state = |label| {
        let (step, jump) = (STEPS[random.usize(..STEPS.len())], JUMPS[random.usize(..JUMPS.len())]);
        fill(&format!("at{label}: {step} if (++k > 30) goto end; {jump}\n  "), labels, &mut random)
    };
    let body: String = (0..labels).map(state).collect();
    let files = format!(
        "--- main.c\n#include \"check.h\"\ndouble kernel(double *x, int n) {{
  double a = x[0], b = x[1], s = x[2];
  int k = 0;
  {body}end: return sin(s) + a * b;\n}}{MAIN}"
    );
    Program { files, sources: "main.c".into(), compiler: "enzyme-cc -w" }
}
