//! Each builds examples/spring as the first line of its build file says.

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
