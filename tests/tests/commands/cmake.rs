use crate::{CUBE, has_bitcode};
use enzyme_tests::{Project, assert_in_order};

const CLANG: &str = "export CC=clang-22 CXX=clang++-22";
const NEWEST: &str = "export PATH=$TOOLS/cmake/bin:$PATH";
const START: &str = "cmake_minimum_required(VERSION 3.25)\nproject(test C CXX)";
const SIMPLE: &str = "find_package(Enzyme REQUIRED)\nadd_library(model f.c g.c)
    add_executable(app main.c)\ntarget_link_libraries(app PRIVATE model Enzyme::Enzyme)";

fn cube(lists: &str) -> Project {
    Project::new(&format!("{CUBE}\n--- CMakeLists.txt\n{START}\n{lists}"))
}

/// The derivative passes through each kind of library. None of them knows of Enzyme, and they are
/// defined before and after the program.
const LAYERS: &str = r#"
--- my project/CMakeLists.txt
cmake_minimum_required(VERSION 3.25)
project(layers C CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)
add_subdirectory(early)
add_subdirectory(app)
include(FetchContent)
FetchContent_Declare(late SOURCE_DIR "${PROJECT_SOURCE_DIR}/late")
FetchContent_MakeAvailable(late)
--- my project/app/CMakeLists.txt
find_package(Enzyme REQUIRED)
add_executable(app main.cpp)
target_include_directories(app PRIVATE ../..)
target_link_libraries(app PRIVATE Enzyme::Enzyme early::archive objects)
add_custom_target(run COMMAND app)
--- my project/app/main.cpp
#include "check.h"
#include <enzyme/enzyme>
extern "C" double first(double), second(double);
double all(double x) { return first(x) + second(x); }
int main() { CHECK(__enzyme_autodiff((void *)all, opaque(2)), 3 * 4 * 8 + 5); }
--- my project/early/CMakeLists.txt
add_library(archive STATIC first.c)
add_library(early::archive ALIAS archive)
target_link_libraries(archive PRIVATE $<$<BOOL:ON>:upper>)
--- my project/early/first.c
double upper(double);
double first(double x) { return x * upper(x); }
--- my project/late/CMakeLists.txt
add_library(objects OBJECT second.c)
add_library(upper SHARED upper.cpp)
add_library(lower SHARED lower.c)
set_target_properties(lower PROPERTIES VERSION 1.2 SOVERSION 1 C_VISIBILITY_PRESET hidden)
target_link_libraries(upper PRIVATE lower)
--- my project/late/second.c
double second(double x) { return 5 * x; }
--- my project/late/upper.cpp
#include <vector>
extern "C" double lower(double);
extern "C" double upper(double x) { std::vector<double> v{x, lower(x)}; return v[0] * v[1]; }
--- my project/late/lower.c
double scale = 1;
__attribute__((constructor)) static void start(void) { scale = 3; }
__attribute__((visibility("default"))) double lower(double x) { return scale * x * x; }"#;

fn layers_build_with(environment: &str, generator: &str) {
    let output = Project::new(LAYERS).run(&format!(
        "{environment}; CMAKE_BUILD_TYPE=Release cmake -G '{generator}' -S 'my project' -B 'my build'
        run() {{ cmake --build 'my build' -j2 --config $1 --target run; }}
        run Debug; run Release; echo SECOND; run Release; echo EDITED
        sed -i 's/x \\* x/x * x * x/' 'my project/late/lower.c'; sed -i 's/3 . 4 . 8/3 * 5 * 16/' 'my project/app/main.cpp'
        run Release"
    ));
    let second = output.stdout.split("SECOND").nth(1).unwrap().split("EDITED").next().unwrap();
    assert!(!second.contains("Building") && !second.contains("Linking"), "{second}");
    assert!(!output.stderr.contains("Warning"), "{}", output.stderr);
}

#[test]
fn layers_with_clang_and_ninja() {
    layers_build_with(CLANG, "Ninja");
}

#[test]
fn layers_with_the_wrappers_and_make() {
    layers_build_with("export CC=enzyme-cc CXX=enzyme-c++", "Unix Makefiles");
}

#[test]
fn layers_with_the_newest_cmake_and_several_configurations() {
    layers_build_with(&format!("{NEWEST}; {CLANG}"), "Ninja Multi-Config");
}

#[test]
fn layers_with_the_newest_cmake_and_make() {
    layers_build_with(&format!("{NEWEST}; {CLANG}"), "Unix Makefiles");
}

#[test]
fn the_wrappers_need_no_package() {
    let project = cube(
        "add_library(model STATIC f.c g.c)\nadd_executable(app main.c)\ntarget_link_libraries(app model)
        message(STATUS \"implicit: ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES}\")",
    );
    let output = project.run("CC=enzyme-cc CXX=enzyme-c++ cmake -GNinja -B build; ninja -C build; build/app; ninja -C build");
    assert_in_order(
        &output.stdout,
        &["identification is Clang 22", "implicit: stdc++;m;", "no work to do"],
    );
}

#[test]
fn the_package_is_found_by_its_directory_when_the_commands_are_not_on_the_path() {
    cube(SIMPLE).run(&format!(
        "{CLANG}; package=$(enzyme-config --cmake-dir); PATH=/usr/bin
        cmake -B build -DEnzyme_DIR=\"$package\"; cmake --build build; build/app"
    ));
}

#[test]
fn another_compiler_is_refused_with_a_line_that_fixes_it() {
    for compilers in ["CC=gcc CXX=g++", "CC=clang-22 CXX=clang++-19", "CC=clang-22 CXX=g++"] {
        let project = cube(SIMPLE);
        let parts = ["compiler is /usr/bin/", "clang 22"];
        let message = project.refuse(&format!("{compilers} cmake -B 'a build'"), &parts).stderr;
        let line = message.lines().find(|line| line.trim_start().starts_with("cmake ")).unwrap();
        project.run(&format!("{line}; cmake --build 'a build'; 'a build/app'"));
    }
}

#[test]
fn projects_for_upstreams_package_are_unchanged() {
    let project = cube(
        "find_package(Enzyme REQUIRED CONFIG)
        set(CMAKE_C_COMPILER \"${Enzyme_LLVM_BINARY_DIR}/bin/clang\")
        add_executable(one main.c f.c g.c)\ntarget_link_libraries(one PUBLIC ClangEnzymeFlags)
        add_library(model f.c g.c)\ntarget_link_libraries(model PUBLIC LLDEnzymeFlags)
        add_executable(two main.c)\ntarget_link_libraries(two PUBLIC model)",
    );
    project.run(&format!("{CLANG}; cmake -B build; cmake --build build; build/one; build/two"));

    // Upstream's own template finds the package first, in order to choose the compiler.
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.13)\nfind_package(Enzyme REQUIRED)
        set(CMAKE_C_COMPILER \"${Enzyme_LLVM_BINARY_DIR}/bin/clang\")\nproject(test C)
        add_executable(app main.c f.c g.c)\ntarget_link_libraries(app PUBLIC LLDEnzymeFlags)",
    );
    project.run("cmake -B early; cmake --build early; early/app");
}

#[test]
fn options_are_target_properties() {
    let project = cube(&format!(
        "{SIMPLE}\nset_target_properties(app PROPERTIES ENZYME_EXPLAIN ON ENZYME_TIME_LIMIT 100
        ENZYME_SAVE_TEMPS \"${{PROJECT_BINARY_DIR}}/kept $ 'files'\")"
    ));
    for (compiler, generator) in [("clang-22", "Ninja"), ("enzyme-cc", "Unix Makefiles")] {
        let output = project.run(&format!(
            "{CLANG}; CC={compiler} cmake -G '{generator}' -B {compiler}; cmake --build {compiler} 2>&1
            ls \"{compiler}/kept $ 'files'\"/*.sh"
        ));
        assert_in_order(&output.stdout, &["enzyme: 'f'", "reaches"]);
    }
}

#[test]
fn a_library_is_installed_and_used_by_another_project() {
    let project = Project::new(&format!(
        r#"{CUBE}
--- slope.c
#include "check.h"
double f(double);
double slope(double x) {{ return __enzyme_autodiff((void *)f, x); }}
--- CMakeLists.txt
{START}
find_package(Enzyme REQUIRED)
add_library(inner g.c)
add_library(model slope.c f.c)
target_link_libraries(model PRIVATE inner PUBLIC Enzyme::Enzyme)
set_target_properties(model inner PROPERTIES INSTALL_RPATH $ORIGIN ENZYME_EXPORT_BITCODE ${{EXPORT}})
install(TARGETS model inner EXPORT targets)
install(EXPORT targets DESTINATION lib/cmake/Model)
install(FILES ModelConfig.cmake DESTINATION lib/cmake/Model)
--- ModelConfig.cmake
include(CMakeFindDependencyMacro)
find_dependency(Enzyme)
include(${{CMAKE_CURRENT_LIST_DIR}}/targets.cmake)
--- user/CMakeLists.txt
{START}
find_package(Model REQUIRED)
add_executable(user user.c)
target_link_libraries(user model)
--- user/user.c
#include "../check.h"
double slope(double), f(double);
double twice(double x) {{ return 2 * f(x); }}
int main(void) {{ CHECK(slope(3), 27); CHECK(__enzyme_autodiff((void *)twice, 3.0), 54); }}"#
    ));
    for shared in ["OFF", "ON"] {
        project.run(&format!(
            "{CLANG}; cmake -B build -DBUILD_SHARED_LIBS={shared} -DEXPORT={shared}; cmake --build build
            cmake --install build --prefix 'a prefix'; rm -r build
            cmake -S user -B build -DCMAKE_PREFIX_PATH=\"$PWD/a prefix\"; cmake --build build; build/user
            rm -r build 'a prefix'"
        ));
    }
}

#[test]
fn bitcode_for_the_build_tree_is_not_installed() {
    let output = cube(&format!("{SIMPLE}\ninstall(TARGETS model app)")).run(&format!(
        "{CLANG}; cmake -B build -DBUILD_SHARED_LIBS=ON; cmake --build build
        cmake --install build --prefix p --strip; LD_LIBRARY_PATH=p/lib p/bin/app; readelf -SW p/*/*"
    ));
    assert!(!has_bitcode(&output.stdout), "{}", output.stdout);
}

#[test]
fn clangd_reads_the_compile_commands() {
    let project = Project::new(LAYERS);
    let output = project.run(&format!(
        "{CLANG}; cmake -S 'my project' -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
        clangd-22 --compile-commands-dir=build --check='my project/app/main.cpp' --check-lines=1"
    ));
    assert_in_order(&output.stderr, &["Compile command from CDB", " 0 errors"]);
}

#[test]
fn launchers_keep_working() {
    for (launcher, hits, compiler) in [
        ("ccache", "ccache --print-stats | grep -P '^direct_cache_hit\\t3'", "clang-22"),
        ("ccache", "ccache --print-stats | grep -P '^preprocessed_cache_hit\\t3'", "enzyme-cc"),
        ("sccache", "sccache --show-stats | grep '^Cache hits  *3'", "clang-22"),
    ] {
        cube(SIMPLE).run(&format!(
            "{CLANG}; export CCACHE_DIR=$PWD/stored SCCACHE_DIR=$PWD/stored SCCACHE_SERVER_PORT=$((20000 + $$ % 10000))
            trap 'sccache --stop-server || true' EXIT
            CC={compiler} cmake -B build -DCMAKE_C_COMPILER_LAUNCHER={launcher}
            cmake --build build; cmake --build build --clean-first; build/app; {hits}"
        ));
    }
}

#[test]
fn in_a_large_project_an_edit_derives_only_the_requests_that_reach_it() {
    let project = Project::new("");
    for (name, text) in enzyme_tests::large_project(1000, 100) {
        project.write(&name, &text);
    }
    let output = project.run_within(
        900,
        &format!(
            "{CLANG}; cmake -GNinja -B build; ninja -C build > first; build/app; grep -c 'cache miss' first
            ninja -C build
            sed -i 's/x \\* 1.0/1.0 * (x + 0)/' part13.c; ninja -C build; build/app"
        ),
    );
    assert_in_order(&output.stdout, &["\n100\n", "no work to do"]);
    let derived: Vec<_> =
        output.stdout.lines().filter(|line| line.contains("cache miss")).collect();
    assert!(matches!(derived[..], [only] if only.contains("'part10'")), "{}", output.stdout);
}
