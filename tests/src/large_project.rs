use std::fmt::Write;

/// The files of a CMake project. Each request reaches its own chain of files, and is checked.
pub fn large_project(files: usize, requests: usize) -> Vec<(String, String)> {
    let chain = files / requests;
    let mut project = Vec::new();
    let mut main = String::new();
    for index in 0..files {
        let next = index + 1;
        let rest = if next % chain == 0 { "x * x".into() } else { format!("part{next}(x)") };
        let mut text = format!(
            "double part{next}(double);\ndouble part{index}(double x) {{ return x * 1.0 + {rest}; }}\n"
        );
        if index % chain == 0 {
            _ = writeln!(
                text,
                "double __enzyme_autodiff(void *, ...);\n\
                 double slope{index}(double x) {{ return __enzyme_autodiff((void *)part{index}, x); }}"
            );
            _ = writeln!(
                main,
                "  double slope{index}(double);\n  if (slope{index}(3) != {chain} + 6) return 1;"
            );
        }
        project.push((format!("part{index}.c"), text));
    }
    let lists = "cmake_minimum_required(VERSION 3.25)\nproject(large C)\nfind_package(Enzyme REQUIRED)
file(GLOB parts part*.c)\nadd_library(parts ${parts})\nadd_executable(app main.c)
target_link_libraries(app PRIVATE parts Enzyme::Enzyme)\nset_property(TARGET app PROPERTY ENZYME_EXPLAIN ON)\n";
    project.push(("CMakeLists.txt".into(), lists.into()));
    project.push(("main.c".into(), format!("int main(void) {{\n{main}}}\n")));
    project
}
