//! Each builds an example as the first line of its build file says.

use enzyme_tests::Project;

fn the_chain_settles(script: &str) {
    let output = Project::new("").run(&format!(
        "mkdir spring; cd spring; cp \"$REPOSITORY\"/examples/spring/{{*.*,Makefile}} .; rm -f *.o; {script}"
    ));
    let beads = output.stdout.lines().filter(|line| line.starts_with("bead "));
    let heights: Vec<f64> =
        beads.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    // At rest, the spring at each wall carries half the weight of the five beads.
    let length = heights[0].hypot(1.0);
    assert!((10.0 * (length - 0.5) * -heights[0] / length - 2.5).abs() < 1e-3, "{heights:?}");
}

#[test]
fn make() {
    the_chain_settles("make -s -j2 CC=enzyme-cc run");
}

#[test]
fn cmake() {
    the_chain_settles(
        "cmake -B build -DCMAKE_C_COMPILER=clang-22; cmake --build build; build/main",
    );
}

#[test]
fn meson() {
    the_chain_settles("CC=enzyme-cc meson setup build; meson compile -C build; build/main");
}

#[test]
fn autotools_with_libtool() {
    the_chain_settles(
        "autoreconf -i; mkdir build; cd build; ../configure CC=enzyme-cc --prefix=$PWD/installed
        make install; readelf -d installed/bin/main | grep libchain.so; installed/bin/main",
    );
}

#[test]
fn pip_and_scipy() {
    the_chain_settles(
        "/usr/bin/python3 -m venv ../venv; . ../venv/bin/activate
        CC=enzyme-cc pip install --quiet .; python settle.py",
    );
}

#[test]
fn fortran_with_make_and_cmake() {
    for script in [
        "make FC=enzyme-fc; ./main",
        "FC=enzyme-fc cmake -B build; cmake --build build; build/main",
        "PATH=$TOOLS/cmake/bin:$PATH; FC=enzyme-fc cmake -GNinja -B build -DCMAKE_BUILD_TYPE=Release; ninja -C build; build/main",
        "FC=enzyme-fc cmake -B build -DBUILD_SHARED_LIBS=ON -DCMAKE_SHARED_LINKER_FLAGS=--enzyme-export-bitcode; cmake --build build; build/main",
        "enzyme-fc -O2 -flto -fuse-ld=lld rod.f90 main.f90; ./a.out",
    ] {
        let output = Project::new("")
            .run(&format!("cp \"$REPOSITORY\"/examples/heat/{{*.f90,*.txt,Makefile}} .; {script}"));
        assert!(output.stdout.ends_with("conductivity 0.2000\n"), "{}", output.stdout);
    }
}
