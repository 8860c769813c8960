//! Writes a random program. Its values stay small and its branches depend only on integers, so
//! finite differences are accurate. It resets its globals, so it is a function of its input.

use fastrand::Rng;

const FILES: usize = 3;
const FUNCTIONS: usize = 5;

const HEADER: &str = r#"
#include "check.h"
#include <string.h>
enum { N = 4 };
typedef struct { int tag; double a; float unused; double b[2]; } Record;
typedef struct Link { struct Link *next; double value; } Link;
typedef double (*Function)(double, const double *, int);
extern double level, table[N], *kept;
extern const double weights[N];
extern Function functions[];
#ifdef __cplusplus
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <vector>
struct Law { double k; virtual ~Law() {} virtual double apply(double) const = 0; };
std::unique_ptr<Law> make_law(int kind, double k);
#endif
"#;

const LAWS: &str = "
namespace {
struct Soft : Law { double apply(double x) const override { return sin(k + x); } };
struct Hard : Law { double apply(double x) const override { return tanh(k * x); } };
}
std::unique_ptr<Law> make_law(int kind, double k) {
  std::unique_ptr<Law> law(kind % 2 ? (Law *)new Soft : new Hard);
  law->k = k;
  return law;
}";

const MAIN: &str = "
static double whole(const double *x, int n) {
  level = x[0];
  if (!kept) kept = (double *)malloc(N * sizeof *kept);
  for (int i = 0; i < N; i++) table[i] = 0.25 * i, kept[i] = 0.5;
  double first = f0(x[1], x, n);
  return first + level * table[1] + kept[2] + f1(first, weights, n + 1);
}
int main(void) {
  for (int n = 1; n <= opaque_int(3); n++) {
    double x[N] = {0.3, -0.7, 0.5, 0.9}, dx[N] = {0}, h = 2e-5;
    __enzyme_autodiff((void *)whole, enzyme_dup, x, dx, enzyme_const, n);
    for (int i = 0; i < N; i++) {
      double along[N] = {0}, at = x[i], y[4];
      along[i] = 1;
      CHECK(__enzyme_fwddiff((void *)whole, enzyme_dup, x, along, enzyme_const, n), dx[i]);
      for (int j = 0; j < 4; j++) x[i] = at + (j - 2 + j / 2) * h, y[j] = whole(x, n);
      x[i] = at;
      check_within(\"the gradient\", i, dx[i], (y[0] - 8 * y[1] + 8 * y[2] - y[3]) / (12 * h), 1e-5);
    }
  }
}";

/// In each, `E` is an expression, `V` a variable, `I` an index, `S` statements, and `#` a number
/// that makes names unique.
const C_STATEMENTS: [&str; 17] = [
    "V = E;",
    "V = 0.5 * (V + E);",
    "for (int i# = 0; i# < n; i#++) { S }",
    "for (int i# = 0; i# < N; i#++) local[i#] = E * p[i#];",
    "for (int i# = 0; ; i#++) { S if (++k % 2 == 0 || i# > 1) break; }",
    "if ((n + k) % 2) { S } else { S }",
    "switch (I) { case 0: V = E; case 1: V = E; break; default: k++; }",
    "level = E;",
    "table[I] = E;",
    "kept[I] = E;",
    "local[I] = E;",
    "memmove(local + n % 2, local + k % 2, (N - 1) * sizeof *local);",
    "{ Record r#[2] = {{n, E, 1, {E, E}}}; r#[1] = r#[0]; memset(r#, 0, (n % 2) * sizeof *r#); V = r#[k % 2].a + r#[1].b[n % 2]; }",
    "{ double *h# = (double *)malloc(N * sizeof *h#); memcpy(h#, I ? p : local, N * sizeof *h#); h#[I] = E; S V = h#[I]; free(h#); }",
    "{ double *g# = NULL; for (int i = 0; i <= n; i++) { g# = (double *)realloc(g#, (i + 1) * sizeof *g#); g#[i] = E; } V = g#[0] * g#[n]; free(g#); }",
    "{ Link *l# = NULL; for (int i = 0; i < n; i++) { Link *new# = (Link *)malloc(sizeof *new#); new#->next = l#; new#->value = E; l# = new#; } \
       while (l#) { Link *old = l#; V = sin(V + old->value); l# = old->next; free(old); } }",
    "{ char text[40]; snprintf(text, sizeof text, \"%g\", V); k += text[0] == 'x'; }",
];

const CXX_STATEMENTS: [&str; 7] = [
    "{ std::vector<double> v#(p, p + N); for (int i = 0; i < n; i++) v#.push_back(E); std::reverse(v#.begin(), v#.end()); V = v#[0] * v#[I]; }",
    "{ std::vector<std::vector<double>> m#(n, std::vector<double>(2, E)); m#.back().push_back(E); auto c# = m#; S V = c#[0][1] * c#.back()[2]; }",
    "{ std::vector<Record> r#; for (int i = 0; i <= n; i++) r#.insert(r#.begin(), Record{i, E, 0, {1, E}}); V = r#[0].a * r#[n].b[1]; }",
    "{ std::map<int, double> m#; for (int i = 0; i <= n; i++) m#[(i * 3) % 4] += E; V = sin(m#.begin()->second + m#[I]); }",
    "V = make_law(n + k, E)->apply(E);",
    "{ std::function<double(double)> call# = [=](double y) { return sin(u * y); }; if (I) call# = [&](double y) { return tanh(v + y); }; V = call#(E); }",
    "{ auto s# = std::make_shared<Record>(); auto t# = s#; t#->a = E; V = s#->a; }",
];

const LEAVES: [&str; 10] =
    ["u", "v", "x", "level", "table[I]", "kept[I]", "local[I]", "p[I]", "weights[I]", "0.75"];
const OPERATIONS: [&str; 8] = [
    "sin(E + E)",
    "(E * E)",
    "tanh(E - E)",
    "cos(E)",
    "(E / (2 + sin(E)))",
    "atan(exp(E))",
    "log(1.5 + cos(E))",
    "(n > k % 3 ? E : E)",
];
/// `F` is a function that comes later in the program, so that none is recursive without end.
const CALLS: [&str; 5] = [
    "sin(fF(E, p, n))",
    "sin(fF(E, local, n))",
    "sin(fF(E, table, 1))",
    "sin(fF(E, I ? weights : p, n))",
    "sin(functions[F + k % (COUNT - F)](E, local, 1))",
];

pub struct Program {
    pub files: String,
    pub sources: String,
    pub compiler: &'static str,
}

struct Writer {
    random: Rng,
    is_cxx: bool,
    function: usize,
    names: usize,
}

impl Writer {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn fill(&mut self, template: &str, depth: usize) -> String {
        self.names += 1;
        let callee = self.random.usize(self.function + 1..FUNCTIONS.max(self.function + 2));
        let template =
            template.replace('#', &self.names.to_string()).replace("COUNT", &FUNCTIONS.to_string());
        let template = template.replace("fF", &format!("f{callee}"));
        let pieces = template.split_inclusive(|c: char| !c.is_alphanumeric()).map(|piece| {
            let (word, rest) =
                piece.split_at(piece.find(|c: char| !c.is_alphanumeric()).unwrap_or(piece.len()));
            let filled = match word {
                "E" => self.expression(depth),
                "S" => self.statements(depth + 1),
                "V" => self.pick(&["u", "v"]).into(),
                "I" => self.pick(&["(n % N)", "(k % N)", "((n + k) % N)", "1"]).into(),
                "F" => callee.to_string(),
                _ => word.into(),
            };
            filled + rest
        });
        pieces.collect()
    }

    fn expression(&mut self, depth: usize) -> String {
        let template = match self.random.usize(..10) {
            0 if depth < 2 && self.function + 1 < FUNCTIONS => self.pick(&CALLS),
            ..6 if depth < 3 => self.pick(&OPERATIONS),
            _ => self.pick(&LEAVES),
        };
        self.fill(template, depth + 1)
    }

    fn statements(&mut self, depth: usize) -> String {
        let statement = |_| {
            let template = match self.random.usize(..4) {
                _ if depth > 2 => C_STATEMENTS[0],
                0 if self.is_cxx => self.pick(&CXX_STATEMENTS),
                _ => self.pick(&C_STATEMENTS),
            };
            self.fill(template, depth) + "\n  u = tanh(u), v = sin(v);\n  "
        };
        (0..if depth == 0 { 3 } else { 1 }).map(statement).collect()
    }
}

pub fn generate(seed: u64) -> Program {
    let mut random = Rng::with_seed(seed);
    let is_cxx = random.usize(..3) == 0;
    let mut writer = Writer { random, is_cxx, function: 0, names: 0 };
    let names: Vec<_> = (0..FUNCTIONS).map(|function| format!("f{function}")).collect();
    let declarations: String =
        names.iter().map(|name| format!("double {name}(double, const double *, int);\n")).collect();
    let mut parts = vec![String::new(); FILES];
    parts[0] += MAIN;
    parts[1] += &format!(
        "double level, table[N], *kept;\nconst double weights[N] = {{1, -1, 0.5, 0.25}};\nFunction functions[] = {{{}}};\n",
        names.join(", ")
    );
    parts[2] += if is_cxx { LAWS } else { "" };
    for (function, name) in names.iter().enumerate() {
        writer.function = function;
        let (body, result) = (writer.statements(0), writer.expression(1));
        parts[writer.random.usize(..FILES)] += &format!(
            "\ndouble {name}(double x, const double *p, int n) {{\n  double u = sin(x), v = p[0], local[N] = {{u, v, 1}};\n  int k = n;\n  {body}return u * v + {result};\n}}\n"
        );
    }
    let sources: Vec<_> =
        (0..FILES).map(|file| format!("part{file}.{}", if is_cxx { "cpp" } else { "c" })).collect();
    let files: String = sources
        .iter()
        .zip(parts)
        .map(|(name, text)| format!("\n--- {name}\n#include \"program.h\"\n{text}"))
        .collect();
    Program {
        files: format!("--- program.h{HEADER}{declarations}{files}"),
        sources: sources.join(" "),
        compiler: if is_cxx { "enzyme-c++ -w" } else { "enzyme-cc -w" },
    }
}
