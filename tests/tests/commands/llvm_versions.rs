//! One installation has LLVM 22, which is the default, and 19.

use crate::CUBE;
use enzyme_tests::Project;

const OLD: &str = "enzyme-cc --enzyme-llvm=19";

#[test]
fn a_link_uses_the_llvm_of_its_newest_object() {
    let project = Project::new(CUBE);
    for (script, version) in [
        (format!("{OLD} main.c f.c g.c"), 19),
        (format!("{OLD} -O2 -g -c main.c f.c g.c; enzyme-cc main.o f.o g.o"), 19),
        (format!("{OLD} -O2 -g -c main.c g.c; enzyme-cc -c f.c; enzyme-cc main.o f.o g.o"), 22),
        (format!("{OLD} -c main.c g.c; enzyme-cc -c f.c; {OLD} main.o f.o g.o"), 22),
    ] {
        project.run(&format!("rm -rf kept; {script} --enzyme-save-temps=kept; ./a.out; grep llvm-{version}/ kept/*.sh"));
    }
}

#[test]
fn an_object_that_no_installed_llvm_can_read_is_named() {
    let project = Project::new(CUBE);
    project.refuse(
        &format!(
            "enzyme-cc -c g.c; cp -a \"$(enzyme-config --includedir)/../../..\" home; rm -r home/toolchains/llvm22-*
            ENZYME_HOME=$PWD/home {OLD} main.c f.c g.o"
        ),
        &["g.o was compiled by LLVM 22", "cargo enzyme setup"],
    );
    project.run("mkdir -p usr/bin usr/lib/llvm-18/bin; ln -s /usr/lib/llvm-22/bin/clang usr/bin; touch usr/bin/{gcc,clang-18}
        enzyme-cc --enzyme-llvm=usr -c g.c");
    for other in ["18", "usr/lib/llvm-18", "usr/bin/clang-18", "usr/bin/gcc"] {
        project.refuse(&format!("enzyme-cc --enzyme-llvm={other} -c g.c"), &["an LLVM 19 to 22"]);
    }
    project
        .refuse(&format!("echo > a.cl; {OLD} --target=spirv64 -c a.cl"), &["need LLVM 22, not 19"]);
}

#[test]
fn cmake_and_cargo_pick_by_their_compilers() {
    Project::new(CUBE).run(
        "cp -a \"$(enzyme-config --includedir)/../../..\" home; export ENZYME_HOME=$PWD/home; cargo-enzyme setup --llvm 19
        printf 'project(a C)\\nfind_package(Enzyme REQUIRED)\\nadd_executable(app main.c f.c g.c)\\ntarget_link_libraries(app Enzyme::Enzyme)' > CMakeLists.txt
        for version in 19 22; do
          CC=clang-$version cmake -B $version; ENZYME_FLAGS=--enzyme-save-temps=kept cmake --build $version
          $version/app; grep llvm-$version/ $version/kept/*.sh
        done
        CARGO_TARGET_DIR=$REPOSITORY/target/tmp/old-default cargo enzyme run --manifest-path \"$REPOSITORY/examples/pendulum/Cargo.toml\"
        grep llvm-19 home/default-llvm",
    );
}
