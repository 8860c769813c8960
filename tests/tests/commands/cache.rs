use crate::CUBE;
use enzyme_tests::{Project, assert_in_order};

const LINK: &str = "enzyme-cc --enzyme-explain main.o f.o g.o -o app; ./app";

fn compiled() -> Project {
    let project = Project::new(CUBE);
    project.run("enzyme-cc -O2 -c main.c f.c g.c");
    project
}

#[track_caller]
fn assert_link(project: &Project, before: &str, outcome: &str) {
    assert_in_order(
        &project.run(&format!("{before}\n{LINK}")).stderr,
        &[&format!("'f': cache {outcome}")],
    );
}

#[test]
fn only_an_edit_to_what_is_reached_derives_again() {
    let project = compiled();
    assert_link(&project, "", "miss");
    assert_link(&project, "cp app first", "hit");
    project.run("cmp first app");
    assert_link(
        &project,
        "echo 'int more(void) { return puts(\"more\"); }' >> main.c; enzyme-cc -O2 -c main.c",
        "hit",
    );
    assert_link(
        &project,
        "echo 'double h(double x) { return x; }' >> f.c; enzyme-cc -O2 -c f.c",
        "hit",
    );
    assert_link(
        &project,
        "sed -i 's/x \\* x/x * x * 2/' g.c; enzyme-cc -O2 -DSLOPE=54 -c main.c g.c",
        "miss",
    );
}

#[test]
fn a_new_definition_or_rule_is_noticed() {
    let project = compiled();
    project.write("inactive.c", "double g(double);\nvoid *__enzyme_inactivefn_g = g;");
    project.run(
        "ar rc libg.a g.o; enzyme-cc main.c f.o libg.a; ./a.out
        enzyme-cc -DSLOPE=5 main.c f.o linear.c libg.a; ./a.out
        enzyme-cc -DSLOPE=9 main.c f.o inactive.c libg.a; ./a.out",
    );
}

#[test]
fn a_damaged_entry_is_a_miss() {
    let project = compiled();
    assert_link(&project, "", "miss");
    assert_link(
        &project,
        "for f in cache/entries/*/*; do printf XXXX | dd of=$f bs=1 seek=60 conv=notrunc status=none; done",
        "miss",
    );
    assert_link(&project, "truncate -s 10 cache/entries/*/*", "miss");
    assert_link(&project, "", "hit");
}

#[test]
fn a_cache_that_is_unusable_or_open_to_others_is_not_used() {
    let project = compiled();
    assert_link(&project, "export ENZYME_CACHE_DIR=/dev/null/cache", "miss");
    assert_link(&project, "", "miss");
    assert_link(&project, "chmod 777 cache", "miss");
}

#[test]
fn the_cache_stays_within_its_size() {
    let output = compiled().run(
        "for k in $(seq 32); do
            echo \"double g(double x) { return $k; }\" > g.c
            enzyme-cc --enzyme-cache-size=64K -DSLOPE=$k main.c f.o g.c; ./a.out
        done
        cat cache/entries/*/* | wc -c",
    );
    assert!((1..=64 << 10).contains(&output.stdout.trim().parse().unwrap()), "{}", output.stdout);
}

#[test]
fn parallel_links_share_one_cache() {
    compiled().run(
        "for i in $(seq 32); do enzyme-cc --enzyme-cache-size=24K main.o f.o g.o -o app$i & done; wait
        for i in $(seq 32); do ./app$i; cmp app1 app$i; done",
    );
}
