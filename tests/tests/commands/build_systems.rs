use crate::CUBE;
use enzyme_tests::{Project, assert_in_order, repository};

#[test]
fn the_example_builds_with_make() {
    let example = repository().join("examples/spring");
    let output = Project::new("").run(&format!(
        "cp '{}'/{{*.c,*.h,Makefile}} .; make -s -j2 CC=enzyme-cc run",
        example.display()
    ));
    let heights: Vec<f64> = output
        .stdout
        .lines()
        .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
        .collect();
    // At rest, the spring at each wall carries half the weight of the five beads.
    let length = heights[0].hypot(1.0);
    assert!((10.0 * (length - 0.5) * -heights[0] / length - 2.5).abs() < 1e-3, "{heights:?}");
}

#[test]
fn cmake_takes_the_wrappers_for_clang() {
    let project = Project::new(CUBE);
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(cube C CXX)\nadd_library(model STATIC f.c g.c)\n\
         add_executable(app main.c)\ntarget_link_libraries(app model)\n\
         message(STATUS \"implicit: ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES}\")",
    );
    let output = project.run("CC=enzyme-cc CXX=enzyme-c++ cmake -GNinja -S . -B build; ninja -C build; build/app; ninja -C build");
    assert_in_order(
        &output.stdout,
        &["identification is Clang 22", "implicit: stdc++;m;", "no work to do"],
    );
}
