//! Writes loops with every type of counter, step and test. Many never end for some arguments.

use crate::program::Program;
use fastrand::Rng;

const LOOPS: usize = 12;

/// Each loop is compiled twice. Its twin gives up if it runs for long, and works the slope out by hand.
const START: &str = "#include \"check.h\"
#define STEP(i) y = sin(y) * x[(i) & 7] + 0.3;
#define TWIN_STEP(i) { if (++steps > 24) return NAN; slope = cos(y) * slope * x[(i) & 7] + sin(y); STEP(i) }
__attribute__((always_inline)) static inline void compare(double (*f)(double *, long, long), double (*twin)(double *, long, long), int number) {
  double x[8] = {0.9, -1.1, 1.2, 0.8, -0.7, 1.3, 1.05, -0.95}, ones[8] = {1, 1, 1, 1, 1, 1, 1, 1};
  for (long n = -3; n < 10; n++)
    for (long m = -3; m < 10; m++) {
      double want = twin(x, n, m), dx[8] = {0}, sum = 0;
      if (isnan(want)) continue;
      __enzyme_autodiff((void *)f, enzyme_dup, x, dx, n, m);
      for (int i = 0; i < 8; i++) sum += dx[i];
      check_within(\"the gradient\", number, sum, want, 1e-8);
      check_within(\"the tangent\", number, __enzyme_fwddiff((void *)f, enzyme_dup, x, ones, n, m), want, 1e-8);
    }
}
";

/// What each capital letter may stand for. `$` is a step of the function.
const GRAMMAR: [(char, &[&str]); 9] = [
    (
        'P',
        &[
            "L",
            "L",
            "L L",
            "for (int j = 0; j < 3; j++) { long n = m + j; L }",
            "for (long j = n; j < n + 2; j++) { L m--; }",
        ],
    ),
    (
        'L',
        &[
            "{ T i = V, end = V; for (; C; A) { B M } }",
            "{ T i = V; T end = V; for (; C; A) { B } }",
            "{ T i = V, end = V; do { B M A; } while (C); }",
            "{ T i = V, end = V; for (;; A) { B if (C) break; B M } }",
            "{ T i = V, end = V; for (;; A) { B if (i & 2) { B if (C) break; } } }",
            "{ T i = V, end = V; for (; C && i R V; A) { B } }",
            "{ T i = V, end = V; for (; C || i R V; A) { B } }",
            "{ T i = V, end = V; for (; C; A) { B if (i R V) break; } }",
            "{ T i = V, end = V; while ((A) R end) { B M } }",
        ],
    ),
    (
        'T',
        &[
            "int",
            "long",
            "long",
            "unsigned",
            "unsigned long",
            "unsigned long",
            "unsigned char",
            "short",
        ],
    ),
    ('V', &["0", "0", "1", "n", "n", "m", "m", "n - 1", "n + m", "7"]),
    (
        'C',
        &["i R end", "i R end", "i R end", "end R i", "i + 1 R end", "2 * i R end", "end - i R 0"],
    ),
    ('R', &["<", "<", "<=", ">", ">=", "!="]),
    (
        'A',
        &[
            "i++",
            "i++",
            "++i",
            "i--",
            "--i",
            "i += 2",
            "i -= 3",
            "i += m",
            "i = 2 * i + 1",
            "i /= 2",
        ],
    ),
    ('B', &["$", "$", "if (opaque(1) > 0) { $ opaque(1); }", "$ if (y < opaque(-9)) abort();"]),
    ('M', &["", "", "", "end--;", "end += i & 1;"]),
];

fn expand(template: &str, random: &mut Rng) -> String {
    let letter = |letter| match GRAMMAR.iter().find(|(name, _)| *name == letter) {
        Some((_, choices)) => expand(choices[random.usize(..choices.len())], random),
        None => letter.to_string(),
    };
    template.chars().map(letter).collect()
}

pub fn generate(seed: u64) -> Program {
    program(seed, "P")
}

/// Has loops on the way to a failure too, before the others and inside them.
pub fn generate_with_failures(seed: u64) -> Program {
    program(
        seed,
        "if (opaque(1) < 0) { P L abort(); } for (long k = 0; k < m; k++) { L if (y < opaque(-9)) { L abort(); } }",
    )
}

fn program(seed: u64, template: &str) -> Program {
    let mut random = Rng::with_seed(seed);
    let (mut functions, mut calls) = (String::new(), String::new());
    for number in 0..LOOPS {
        let code = expand(template, &mut random);
        let (plain, twin) = (code.replace('$', "STEP(i)"), code.replace('$', "TWIN_STEP(i)"));
        functions += &format!(
            "double f{number}(double *x, long n, long m) {{ double y = 0.5; {plain} return y; }}
double twin{number}(double *x, long n, long m) {{ double y = 0.5, slope = 0; int steps = 0; {twin} return slope; }}\n"
        );
        calls += &format!("compare(f{number}, twin{number}, {number}); ");
    }
    let files = format!("--- main.c\n{START}{functions}int main(void) {{ {calls}}}");
    Program { files, sources: "main.c".into(), compiler: "enzyme-cc -w" }
}
