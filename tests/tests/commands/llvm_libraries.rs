use enzyme_tests::{Project, assert_in_order};

const EMIT: &str = r#"
--- emit.cpp
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Tooling/Tooling.h>
#include <llvm/IR/Module.h>

struct Print : clang::EmitLLVMOnlyAction {
  void EndSourceFileAction() override {
    EmitLLVMOnlyAction::EndSourceFileAction();
    takeModule()->print(llvm::outs(), nullptr);
  }
};

int main() { return !clang::tooling::runToolOnCode(std::make_unique<Print>(), "int answer() { return 6 * 7; }"); }"#;

/// Gives the static libraries.
fn code_generation_links_against(llvm: &str) -> String {
    let output = Project::new(EMIT).run(&format!(
        "config() {{ enzyme-config --llvm {llvm} \"$@\"; }}
        check() {{ ./a.out | grep -q 'ret i32 42'; test $(readelf -d a.out | grep -c 'libLLVM\\|libclang') $1 0; rm a.out; }}
        clang++-22 -c emit.cpp $(config --cxxflags)
        clang++-22 emit.o $(config --ldflags --libs clangCodeGen clangTooling); check -gt
        static=$(config --ldflags --libs --static clangCodeGen clangTooling)
        clang++-22 emit.o $static; check -eq
        enzyme-c++ -fuse-ld=lld emit.o $(printf '%s\\n' $static | grep -v Polly); check -eq
        echo $static"
    ));
    output.stdout
}

#[test]
fn with_polly() {
    let libraries = code_generation_links_against("/usr/lib/llvm-22");
    assert_in_order(&libraries, &["libclangCodeGen.a", "libPolly.a", "libLLVMSupport.a"]);
    let core = Project::new("").run("enzyme-config --libs --static core").stdout;
    assert!(core.contains("libLLVMCore.a") && !core.contains("Polly"), "{core}");
}

#[test]
fn without_polly() {
    let libraries = code_generation_links_against("$TOOLS/llvm");
    assert!(!libraries.contains("Polly"), "{libraries}");
}

#[test]
fn a_missing_extension_is_named_with_its_package() {
    Project::new("").refuse(
        "mkdir -p llvm/{bin,lib}; cp /usr/lib/llvm-22/bin/llvm-config llvm/bin; ln -s /usr/lib/llvm-22/include llvm; mkdir -p llvm/lib/clang/22
        for part in bin lib; do cp -sn $(find /usr/lib/llvm-22/$part -maxdepth 1 -xtype f) llvm/$part; done
        enzyme-config --llvm llvm --libs --static clangCodeGen | grep llvm/lib/libPolly.a; rm llvm/lib/*Polly*
        enzyme-config --llvm llvm --libs --static clangCodeGen",
        &["Polly", "libpolly-22-dev"],
    );
    Project::new("").refuse("enzyme-config --libs clangNothing", &["clangNothing"]);
}

#[test]
fn cmake_targets_and_pkg_config_give_the_same_libraries() {
    let project = Project::new(&format!(
        "{EMIT}
--- CMakeLists.txt
cmake_minimum_required(VERSION 3.25)
project(emit CXX)
find_package(Enzyme REQUIRED)
set_property(TARGET Enzyme::Clang PROPERTY ENZYME_STATIC ON)
add_executable(emit emit.cpp)
target_link_libraries(emit Enzyme::Clang)
add_executable(name name.cpp)
target_link_libraries(name Enzyme::LLVM)
--- name.cpp
#include <llvm/TargetParser/Triple.h>
int main() {{ return !llvm::Triple(\"riscv64-linux\").isRISCV(); }}"
    ));
    project.run(
        "CXX=clang++-22 LDFLAGS=-fuse-ld=lld cmake -GNinja -B build; ninja -C build; build/name; build/emit | grep 'ret i32 42'
        export PKG_CONFIG_PATH=$(enzyme-config --pkg-config-dir)
        for module in enzyme-clang enzyme-clang-static; do
          clang++-22 -fuse-ld=lld build/CMakeFiles/emit.dir/emit.cpp.o $(pkg-config --libs $module); ./a.out | grep 'ret i32 42'
        done
        clang++-22 name.cpp $(pkg-config --cflags --libs enzyme-llvm-static); ./a.out",
    );
}

#[test]
fn a_build_script_prints_the_answer_for_cargo() {
    let project = Project::new(
        r#"
--- Cargo.toml
[package]
name = "version"
edition = "2024"
--- build.rs
fn main() {
    let arguments = ["--format", "cargo", "--ldflags", "--libs", "--static", "core"];
    assert!(std::process::Command::new("enzyme-config").args(arguments).status().unwrap().success());
}
--- src/main.rs
unsafe extern "C" {
    fn LLVMGetVersion(major: &mut u32, minor: &mut u32, patch: &mut u32);
}
fn main() {
    let mut major = 0;
    unsafe { LLVMGetVersion(&mut major, &mut 0, &mut 0) };
    assert_eq!(major, 22);
}"#,
    );
    project.run("cargo run --quiet");
}
