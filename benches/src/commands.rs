//! Each command against the one that it stands in for, on a small input and a large one.

use crate::measure::{compare, shell};
use crate::{gsl, table};
use anyhow::Result;

const FILES: [(&str, &str); 7] = [
    ("crate/Cargo.toml", "[package]\nname = \"small\"\nedition = \"2024\"\n[workspace]"),
    ("crate/src/main.rs", "fn main() {}"),
    ("small.c", "int main(void) { return 0; }"),
    ("small.f90", "print *, 1\nend"),
    (
        "large.cpp",
        "#include <regex>\nbool has(const char *text) { return std::regex_search(text, std::regex(\"a+\")); }",
    ),
    ("one.c", ONE_FILE),
    ("solve.cpp", SOLVE),
];

const ONE_FILE: &str = "#include <math.h>
double __enzyme_autodiff(void *, ...);
static double sum_of_logs(double x, int n) {
  double sum = 0;
  for (int i = 1; i <= n; i++)
    sum += log(x * i);
  return sum;
}
int main(int count, char **words) { return fabs(__enzyme_autodiff(sum_of_logs, 2.0, 9 + count) - 5) > 1e-12; }
";

const SOLVE: &str = "#include <eigen3/Eigen/Cholesky>
double __enzyme_autodiff(void *, ...);
static double total(double x, int n) {
  Eigen::MatrixXd matrix = Eigen::MatrixXd::Ones(n, n) + x * Eigen::MatrixXd::Identity(n, n);
  return Eigen::VectorXd(matrix.llt().solve(Eigen::VectorXd::Ones(n))).sum();
}
int main(int count, char **) { return std::abs(__enzyme_autodiff((void *)total, 2.0, 2 + count) + 0.12) > 1e-12; }";

/// A tree of libraries, each with a program.
const CMAKE: &str = "cmake_minimum_required(VERSION 3.25)
project(many C)
add_library(part0 small.c)
if(OURS)
  find_package(Enzyme REQUIRED)
  target_link_libraries(part0 PUBLIC Enzyme::Enzyme)
endif()
foreach(part RANGE 1 ${PARTS})
  math(EXPR before \"${part} / 2\")
  add_library(part${part} small.c)
  target_link_libraries(part${part} PUBLIC part${before})
  add_executable(program${part} small.c)
  target_link_libraries(program${part} part${part})
endforeach()";

pub fn run() -> Result<()> {
    crate::link_stock_enzyme()?;
    crate::rust::copy_workspace()?;
    fs_err::create_dir_all("crate/src")?;
    FILES
        .into_iter()
        .chain([("CMakeLists.txt", CMAKE)])
        .try_for_each(|(name, text)| fs_err::write(name, text))?;
    table::header();
    let time = |step: &str, runs, preparation, ours: &str, peer: &str| {
        shell(&format!("{ours}; {peer}"))?;
        let [ours, peer] = compare(runs, [(preparation, ours), (preparation, peer)], false)?;
        table::relative(step, ours.wall, peer.wall, "ms");
        anyhow::Ok(())
    };
    for (step, runs, ours, peer, arguments) in [
        ("Compiling a small C file", 41, "enzyme-cc", "bin/clang", "-O2 -c small.c"),
        ("Compiling a large C++ file", 5, "enzyme-c++", "bin/clang++", "-O2 -c large.cpp"),
        (
            "Compiling a small Fortran file",
            21,
            "enzyme-fc",
            "bin/flang",
            "-O2 -c small.f90 -o fortran.o",
        ),
        ("Linking a small program with no request", 41, "enzyme-cc", "bin/clang", "small.o"),
        (
            "Building a small crate that is up to date",
            21,
            "cargo enzyme",
            "cargo",
            "build -q --manifest-path crate/Cargo.toml",
        ),
        (
            "Building a workspace that is up to date",
            21,
            "cargo enzyme",
            "cargo",
            "build -q --locked -p model",
        ),
    ] {
        time(step, runs, "", &format!("{ours} {arguments}"), &format!("{peer} {arguments}"))?;
    }
    for (file, runs) in [("one.c", 41), ("solve.cpp", 1)] {
        let (ours, stock) = if file.ends_with(".c") {
            ("enzyme-cc", "bin/clang")
        } else {
            ("enzyme-c++", "bin/clang++")
        };
        let commands = [
            format!("{ours} -O2 -fuse-ld=lld {file} -lm"),
            format!("{stock} {} {} {file} -lm", gsl::STOCK_FLAGS, gsl::NOT_VECTORISED),
        ];
        let [ours, stock] =
            compare(runs, commands.each_ref().map(|command| (gsl::COLD, command.as_str())), true)?;
        table::relative(
            &format!("Building {file} and its derivative, against the recipe"),
            ours.wall,
            stock.wall,
            "ms",
        );
    }
    for parts in [5, 500] {
        let [ours, peer] = ["ON", "OFF"].map(|is_ours| format!("env CC=clang-22 cmake --log-level=ERROR -GNinja -DPARTS={parts} -DOURS={is_ours} -B {is_ours}"));
        time(
            &format!("Configuring {} CMake targets", 2 * parts + 1),
            5,
            "rm -rf ON OFF",
            &ours,
            &peer,
        )?;
    }
    for (step, preparation) in [("the first time", gsl::COLD), ("again", "")] {
        for (ours, peer) in [("--libs", "--libs"), ("--libs --static", "--libs --link-static")] {
            time(
                &format!("`enzyme-config {ours}`, {step}"),
                11,
                preparation,
                &format!("enzyme-config {ours}"),
                &format!("bin/llvm-config {peer}"),
            )?;
        }
    }
    Ok(())
}
