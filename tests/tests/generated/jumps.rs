//! Writes a random function of nested loops that are left, continued and entered by jumps.

use crate::program::Program;
use fastrand::Rng;

/// Forward mode keeps no tape, so it is the judge. Its own value must be the function's.
pub const MAIN: &str = "
struct pair { double value, slope; } __enzyme_fwddiff_pair(void *, ...);
extern int enzyme_primal_return;
static double *inputs(double *x) {
  for (int i = 0; i < 16; i++) x[i] = sin(i * 1.7 + 0.3);
  return x;
}
int main(void) {
  for (int n = 0; n < 6; n++) {
    double x[16], dx[16] = {0}, direction[16], slope = 0;
    __enzyme_autodiff((void *)kernel, enzyme_dup, inputs(x), dx, opaque_int(n));
    for (int i = 0; i < 16; i++) slope += dx[i] * (direction[i] = cos(i * 2.3));
    struct pair forward = __enzyme_fwddiff_pair((void *)kernel, enzyme_primal_return, enzyme_dup, inputs(x), direction, opaque_int(n));
    check_within(\"the value\", n, forward.value, kernel(inputs(x), opaque_int(n)), 1e-8);
    check_within(\"the gradient\", n, slope, forward.slope, 1e-8);
  }
}";

/// `V` is a variable, `I` a counter or another integer, `C` a condition, `S` statements, and `B`
/// those of a loop, whose counter is `i#`. `J` jumps to the end of a loop or of its body.
const STEPS: [&str; 15] = [
    "V = x[I & 15];",
    "V = x[I & 15] * (I + 1) / 4;",
    "V = V;",
    "V = sin(V * V);",
    "s += V * V * 0.1;",
    "s = 0.5 * s * cos(V) + *p;",
    "p = x + (I & 15);",
    "V = sin(*p * V);",
    "k = I & 7;",
    "flag = C;",
    "x[I & 15] = sin(V + *p);",
    "if (C) J",
    "if (C) J",
    "if (C) { V = V * V / 2; J }",
    "if (C && I > 2) return s * V;",
];
const BRANCHES: [&str; 10] = [
    "for (int i# = 0; i# < n; i#++) B",
    "for (int i# = 0; i# < 3; i#++) B",
    "for (int i# = I & 3; i# >= 0; i#--) B",
    "for (int i# = 0; i# * i# <= (I & 7); i#++) B",
    "for (int i# = 0;; i#++) B",
    "{ int i# = 0; do B while (++i# < (I & 3)); }",
    "{ int i# = 0; if (C) goto next#; for (; i# < n; i#++) B }",
    "if (C) { S }",
    "if (C) { S } else { S }",
    "switch (I & 3) { case 0: S case 1: S break; case 3: S }",
];
const CONDITIONS: [&str; 6] =
    ["I > I", "(I + I) % 3 == 1", "opaque_int(I) == I", "flag", "V > 0.3", "I + 1 == n"];

struct Writer {
    random: Rng,
    /// The numbers of the loops around this place.
    loops: Vec<usize>,
    names: usize,
}

impl Writer {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.random.usize(..choices.len())].into()
    }

    fn statements(&mut self, depth: usize) -> String {
        let statement = |writer: &mut Self| {
            let branches = depth < 4 && writer.random.usize(..5 + depth) < 3;
            let template = writer.pick(if branches { &BRANCHES } else { &STEPS });
            writer.fill(&template, depth + 1) + "\n  "
        };
        (0..self.random.usize(2..5)).map(|_| statement(self)).collect()
    }

    fn fill(&mut self, template: &str, depth: usize) -> String {
        self.names += 1;
        let (name, mut filled) = (self.names, String::new());
        for letter in template.chars() {
            let around = self.random.choice(self.loops.clone());
            filled += &match (letter, around) {
                ('#', _) => name.to_string(),
                ('V', _) => self.pick(&["a", "b", "c"]),
                ('I', Some(number)) if self.random.usize(..4) > 0 => format!("i{number}"),
                ('I', _) => self.pick(&["n", "k"]),
                ('J', Some(number)) => {
                    format!("goto {}{number};", self.pick(&["out", "out", "next"]))
                }
                ('J', None) => "k++;".into(),
                ('C', _) => {
                    let condition = self.pick(&CONDITIONS);
                    self.fill(&condition, depth)
                }
                ('S', _) => self.statements(depth),
                ('B', _) => {
                    self.loops.push(name);
                    let body = self.statements(depth);
                    // A loop with no condition is ended from its last inner loop or from its body.
                    let end = format!("if (i{name} > n) goto out{name};");
                    let end = match template.contains(";;") {
                        true if self.random.bool() => format!(
                            "for (int j = 0; opaque_int(j <= k); j++) {{ a = x[j & 15] * b; {end} }}"
                        ),
                        true => end,
                        false => String::new(),
                    };
                    self.loops.pop();
                    format!("{{ {body} next{name}:; {end} }}")
                }
                _ => letter.into(),
            };
        }
        if template.contains('B') { format!("{filled} out{name}:;") } else { filled }
    }
}

pub fn generate(seed: u64) -> Program {
    let mut writer = Writer { random: Rng::with_seed(seed), loops: Vec::new(), names: 0 };
    let body = writer.fill("S for (int i# = 0; i# <= n % 3; i#++) B", 0);
    let files = format!(
        "--- main.c\n#include \"check.h\"\ndouble kernel(double *x, int n) {{
  double a = x[0], b = x[1], c = x[2], s = 0, *p = x;
  int k = 1, flag = 0;
  {body}
  return s + a * b * c * *p;\n}}{MAIN}"
    );
    Program { files, sources: "main.c".into(), compiler: "enzyme-cc -w" }
}
