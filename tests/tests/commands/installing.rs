//! Each way of installing gives a product that works once its source is gone.

use crate::CUBE;
use enzyme_tests::{Project, assert_in_order};

/// The dependencies have been built in the checkout's directory already. One install uses it at a time.
const INSTALL: &str = "flock \"$REPOSITORY/target\" cargo install --quiet --debug --root prefix --target-dir \"$REPOSITORY/target\" \
    --config profile.dev.opt-level=0 --config profile.dev.debug=false";
const COPY_CHECKOUT: &str =
    "mkdir source; git -C \"$REPOSITORY\" ls-files -zco --exclude-standard |
    tar -C \"$REPOSITORY\" -c --null --ignore-failed-read -T - | tar -xC source";
const USE: &str =
    "PATH=$PWD/prefix/bin:/usr/bin; cargo-enzyme setup; enzyme-cc main.c f.c g.c; ./a.out
    enzyme-c++ -xc main.c f.c g.c; ./a.out";

#[test]
fn from_git() {
    Project::new(CUBE).run_within(
        900,
        &format!(
            "{COPY_CHECKOUT}; git -C source init -q; git -C source add .
            git -C source -c user.name=test -c user.email=test@example.org commit -qm source
            {INSTALL} --locked --git file://$PWD/source cargo-enzyme; rm -rf source; {USE}"
        ),
    );
}

#[test]
fn from_packaged_crates() {
    Project::new(CUBE).run_within(
        900,
        &format!(
            "{COPY_CHECKOUT}; cargo package --quiet --manifest-path source/Cargo.toml --workspace --no-verify --exclude-lockfile \\
              --exclude enzyme-tests --exclude enzyme-benches --exclude xtask
            mkdir crates; for crate in source/target/package/*.crate; do tar -xf $crate -C crates; done; rm -r source
            for crate in crates/enzyme-*; do name=${{crate#*/}}; echo \"patch.crates-io.${{name%-*}}.path = '$PWD/$crate'\"; done > patches.toml
            {INSTALL} --config patches.toml --path crates/cargo-enzyme-*; rm -r crates; {USE}"
        ),
    );
}

#[test]
fn from_an_archive_that_is_unpacked_anywhere() {
    Project::new(CUBE).run(&format!(
        "(cd \"$REPOSITORY\"; flock target cargo xtask dist \"$OLDPWD/release.tar.gz\" --debug); tar -xf release.tar.gz; mv cargo-enzyme first
        first/bin/cargo-enzyme setup; mv first prefix; test -f prefix/LICENSE-MIT; {USE}
        printf 'project(a C)\\nfind_package(Enzyme REQUIRED)\\nadd_executable(app main.c f.c g.c)\\ntarget_link_libraries(app Enzyme::Enzyme)' > CMakeLists.txt
        CC=clang-22 cmake -B build; cmake --build build; build/app"
    ));
}

#[test]
fn the_cache_is_shown_and_cleaned() {
    let output = Project::new(CUBE).run(
        "cargo-enzyme cache; enzyme-cc main.c f.c g.c; touch cache/mine; cargo-enzyme cache | grep -v ' 0 entries'
        cargo-enzyme cache clean; test -f cache/mine; enzyme-cc main.c f.c g.c --enzyme-explain 2>&1; ./a.out",
    );
    assert_in_order(&output.stdout, &[" 0 entries", "KiB", " 0 entries", "cache miss"]);
}

#[test]
fn uninstalling_removes_what_is_ours_and_nothing_else() {
    let output = Project::new(CUBE).run(
        "mkdir prefix; cp -a \"$(dirname \"$(which enzyme-cc)\")\" prefix; cp -r \"$(enzyme-config --includedir)/../../..\" home
        export PATH=$PWD/prefix/bin:$PATH ENZYME_HOME=$PWD/home; cargo-enzyme setup; enzyme-cc main.c f.c g.c
        mkdir home/toolchains/mine home/llvm-22 home/staging-mine; touch home/mine cache/mine
        cargo-enzyme uninstall > listed; grep -q 'Would remove' listed; enzyme-cc main.c f.c g.c
        cargo-enzyme uninstall --yes > listed; find home cache prefix/share prefix/bin/enzyme-c+* -mindepth 1 2> /dev/null | sort || true",
    );
    assert_eq!(
        output.stdout,
        "cache/mine\nhome/llvm-22\nhome/mine\nhome/staging-mine\nhome/toolchains\nhome/toolchains/mine\nprefix/share/cmake\n"
    );
}

#[test]
fn completions_offer_the_verbs_and_options() {
    let output = Project::new("").run(
        "source <(cargo-enzyme completions bash)
        offer() { COMP_WORDS=(\"$@\"); COMP_CWORD=$(($# - 1)); $(complete -p $1 | grep -o ' _[^ ]*') \"$1\" \"${@: -1}\" \"${@: -2:1}\"; echo ${COMPREPLY[@]}; }
        offer cargo-enzyme doc; offer cargo-enzyme setup --so; offer enzyme-config --cmake-d
        for shell in zsh fish; do cargo-enzyme completions $shell | grep -c uninstall > /dev/null; done",
    );
    assert_eq!(output.stdout, "doctor\n--source\n--cmake-dir\n");
}
