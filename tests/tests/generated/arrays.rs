//! Writes a random program of loop nests over arrays and temporaries, whose lengths may be zero.

use crate::program::Program;
use fastrand::Rng;

const HELPERS: &str = "
--- helpers.cpp
#include <vector>
double dot(const double *a, const double *b, int n) { double sum = 0; for (int i = 0; i < n; i++) sum += a[i] * b[i]; return sum; }
void multiply(const double *matrix, const double *x, double *y, int n) { for (int i = 0; i < n; i++) y[i] = dot(matrix + i * n, x, n) / 4; }
std::vector<double> scaled(const double *x, double factor, int n) { std::vector<double> y(x, x + n); for (double &each : y) each *= factor; return y; }
--- main.cpp
#include \"check.h\"
#include <string.h>
#include <vector>
double dot(const double *, const double *, int);
void multiply(const double *, const double *, double *, int);
std::vector<double> scaled(const double *, double, int);
";

/// The function gives its result in one of these ways. The last writes over its input.
const ENDINGS: [(&str, &str); 4] = [
    ("return s;", "SIZE"),
    ("*out = s; return 0;", "SIZE"),
    ("if (m) *out = s * s; else *out = s; return 0;", "SIZE"),
    ("*out = s; return 0;", "1"),
];

const MAIN: &str = "
int main() {
  enum { SIZE = 90 };
  const int sizes[][2] = {{0, 2}, {1, 1}, {3, 0}, {4, 2}, {9, 3}};
  for (auto [n, m] : sizes) {
    double start[SIZE + 1], direction[SIZE + 1] = {}, x[SIZE + 1], dx[SIZE + 1] = {}, y[4], h = 2e-5, slope = 0;
    for (int i = 0; i < SIZE; i++) start[i] = sin(i * 1.7 + 0.3), direction[i] = cos(i * 2.3);
    start[SIZE] = 0;
    for (int j = 0; j < 5; j++) {
      for (int i = 0; i <= SIZE; i++) x[i] = start[i] + (j < 4 ? (j - 2 + j / 2) * h * direction[i] : 0);
      double value = kernel(x, x + 81, n, m, x + OUT);
      if (j < 4) y[j] = value + (RETURNS ? 0 : x[OUT]);
    }
    double result = x[OUT];
    memcpy(x, start, sizeof x);
    dx[OUT] = !RETURNS;
    __enzyme_autodiff((void *)kernel, enzyme_dup, x, dx, enzyme_dup, x + 81, dx + 81, n, m, enzyme_dup, x + OUT, dx + OUT);
    CHECK(x[OUT], result);
    for (int i = 0; i < SIZE; i++) slope += dx[i] * direction[i];
    // Where the program is chaotic, differences tell nothing, and only the two modes are compared.
    double near = (y[2] - y[1]) / (2 * h), far = (y[3] - y[0]) / (4 * h);
    if (fabs(near - far) < 1e-4 * (1 + fabs(near)))
      check_within(\"the gradient\", n, slope, (y[0] - 8 * y[1] + 8 * y[2] - y[3]) / (12 * h), 1e-5);
    memcpy(x, start, sizeof x);
    double tangent = __enzyme_fwddiff((void *)kernel, enzyme_dup, x, direction, enzyme_dup, x + 81, direction + 81, n, m, enzyme_dup, x + OUT, direction + OUT);
    CHECK(RETURNS ? tangent : direction[OUT], slope);
  }
}";

/// `R` is an array to read and `W` one to write, `S` is statements, `E` an expression of index `i`,
/// and `#` a number that makes names unique. `t#` is in scope for the `S` that follows it.
const STATEMENTS: [&str; 26] = [
    "for (int i = 0; i < n; i++) W[i] = E;",
    "for (int i = 0; i < n; i++) s += 0.2 * E;",
    "for (int r# = 0; r# < m; r#++) { S S }",
    "for (int r# = 0; r# < 2; r#++) { S }",
    "{ int r# = 0; do { S } while (++r# * r# < m); }",
    "if (m % 2) { S } else { S }",
    "for (int r# = 0; r# < m; r#++) { double last#, old#; for (int k# = 0;; k#++) { old# = x[k#]; for (int i = 0; i * i <= k#; i++) { last# = x[i + k#] * (i + 1); if (i + k# > m - r#) goto out#; old# = last#; } } out#: s += 0.1 * sin(last# * old# * s); }",
    "{ int k# = 0; for (;;) { S int j# = 0; do { S if (++k# > m + 1) goto out#; } while (++j# < m); } out#:; }",
    "{ int k# = 0, g# = m % 2; for (;;) { if (g#) { S g# = 0; continue; } S if (++k# > m) break; g# = k# % 2; } }",
    "for (int r# = 0; r# <= m; r#++) for (int j# = 0; j# < n; j#++) { if (j# == m) continue; if (j# + r# > 2) break; S }",
    "for (int r# = 0; r# <= m; r#++) switch (r# % 3) { case 0: { S } case 2: { S } break; default: continue; }",
    "{ int k# = m; if (m % 2) goto in#; top#: { S } in#: { S } if (k#-- > 1) goto top#; }",
    "for (int k# = 0; k# < m; k#++) { for (int i = 0; i < n; i++) { s += 0.1 * E; if (i == k# + m) goto next#; } { S } next#:; }",
    "for (int r# = 0; r# < m; r#++) if (r# != 1) { S }",
    "{ std::vector<double> v#(n); double *t# = v#.data(); multiply(x, R, t#, n); S s += 0.1 * dot(t#, R, n); }",
    "{ std::vector<double> v# = scaled(R, sin(s), n); double *t# = v#.data(); S s += 0.1 * dot(v#.data(), R, v#.size()); }",
    "{ double *t# = (double *)calloc(n, 8); for (int i = 1; i < n; i += 2) t#[i] += E; S s += 0.1 * dot(t#, R, n); free(t#); }",
    "{ double *t# = new double[9](); t#[m] = sin(s); S s += 0.1 * dot(t#, t#, n); delete[] t#; }",
    "{ double *h# = m > 1 ? (double *)malloc(8 * n) : 0; if (h#) { multiply(x, R, h#, n); s += 0.1 * dot(h#, R, n); } else s *= 0.5; free(h#); }",
    "for (int i = 0; i < n; i++) s += 0.1 * tanh(dot(x + i * n, R, i));",
    "for (int i = 0; i < n; i++) W[i] = sin(dot(x + i * n, R, n) / 3);",
    "for (int i = 0; i < m; i++) s += 0.1 * sin(dot(R, R, n) * x[i] / 3);",
    "for (int i = 1; i < n - 1; i++) W[i] = 0.3 * (sin(R[i - 1] * R[i + 1]) + R[i]);",
    "{ double most = -9; for (int i = 0; i < n; i++) { double each = R[i] + i * 7 % 5 * 9; if (each > most) most = each; } s += sin(most); }",
    "memmove(W, R, 8 * n);",
    "{ double *other = a; a = b; b = other; }",
];
const EXPRESSIONS: [&str; 6] = [
    "sin(R[i] * R[i])",
    "tanh(R[i] * 3 + s)",
    "1 / (1 + exp(-R[i]))",
    "sin(R[i]) * x[i]",
    "log(2 + cos(R[i] * s))",
    "R[n - 1 - i] / sqrt(2 + sin(R[i]))",
];

fn fill(template: &str, writable: &[String], depth: usize, random: &mut Rng) -> String {
    let name = random.u32(..).to_string();
    let mut inner = writable.to_vec();
    inner.extend(
        template.contains("*t#").then(|| vec![format!("t{name}"); 3]).into_iter().flatten(),
    );
    let mut filled = String::new();
    for letter in template.replace('#', &name).chars() {
        filled += &match letter {
            'R' if random.usize(..5) == 0 => ["x", "state"][random.usize(..2)].into(),
            'R' | 'W' => writable[random.usize(..writable.len())].clone(),
            'E' => fill(EXPRESSIONS[random.usize(..EXPRESSIONS.len())], writable, depth, random),
            'S' => {
                let choices = STATEMENTS
                    .into_iter()
                    .filter(|statement| depth < 3 || !statement.contains('S'));
                let choices: Vec<_> = choices.collect();
                fill(choices[random.usize(..choices.len())], &inner, depth + 1, random) + "\n  "
            }
            _ => letter.into(),
        };
    }
    filled
}

pub fn generate(seed: u64) -> Program {
    let mut random = Rng::with_seed(seed);
    let mut writable = vec!["a".to_owned(), "b".to_owned()];
    writable.extend((random.usize(..3) == 0).then(|| "state".to_owned()));
    let body = fill("S for (int r# = 0; r# <= m; r#++) { S S } S", &writable, 0, &mut random);
    let (ending, out) = ENDINGS[random.usize(..ENDINGS.len())];
    let files = format!(
        "{HELPERS}#define OUT {out}\n#define RETURNS {}
double kernel(const double *x, double *state, int n, int m, double *out) {{
  std::vector<double> first(x, x + n), second(n, 0.5);
  double s = x[1], *a = first.data(), *b = second.data();
  {body}s += 0.1 * dot(a, b, n);
  {ending}
}}{MAIN}",
        ending == ENDINGS[0].0
    );
    Program { files, sources: "main.cpp helpers.cpp".into(), compiler: "enzyme-c++ -w" }
}
