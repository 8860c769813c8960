//! Builds of GSL through the wrappers, against clang and Enzyme's LTO recipe.

use crate::measure::{compare, shell};
use crate::table::{self, faster, relative, row};
use anyhow::Result;
use std::path::Path;

const MAIN: &str = "#include <math.h>
double gsl_ran_gaussian_pdf(double, double), __enzyme_autodiff(void *, ...);
int edited(void);
int main(void) {
  double slope = __enzyme_autodiff((void *)gsl_ran_gaussian_pdf, 1.0, 1.0 + edited() * 0);
  return fabs(slope + exp(-0.5) / sqrt(2 * M_PI)) > 1e-12;
}
";
const NO_REQUEST: &str = "int edited(void);\nint main(void) { return edited() * 0; }\n";

const WHOLE: &str = "-rdynamic -Wl,--whole-archive $GSL/.libs/libgsl.a $GSL/cblas/.libs/libgslcblas.a -Wl,--no-whole-archive -lm";
pub const NOT_VECTORISED: &str = "-fno-vectorize -fno-slp-vectorize -fno-unroll-loops";
pub const STOCK_FLAGS: &str = "-O2 -flto -fuse-ld=lld -Wl,--load-pass-plugin=./engine.so";
pub const COLD: &str = "rm -rf $ENZYME_CACHE_DIR";

pub fn run(source: &Path) -> Result<()> {
    crate::link_here("source", source)?;
    crate::link_stock_enzyme()?;
    for (name, text) in [("main.c", MAIN), ("plain.c", NO_REQUEST)] {
        fs_err::write(name, text)?;
    }
    build_gsl("ours", "CC=enzyme-cc CFLAGS=-O2")?;
    build_gsl(
        "stock",
        &format!(
            "CC=$PWD/../bin/clang AR=$PWD/../bin/llvm-ar RANLIB=$PWD/../bin/llvm-ranlib CFLAGS='-O2 -flto {NOT_VECTORISED}' LDFLAGS=-fuse-ld=lld"
        ),
    )?;

    table::header();
    links()?;
    compiles()
}

fn build_gsl(directory: &str, variables: &str) -> Result<()> {
    eprintln!("Building GSL in {directory}");
    shell(&format!(
        "test -f {directory}/.libs/libgsl.a && exit; rm -rf {directory}; cp -rp source/. {directory}; cd {directory}
        ./configure --disable-shared {variables}; make -j$(nproc)"
    ))
}

fn links() -> Result<()> {
    let edit = "echo \"int edited(void) { return $(date +%N | tr 0 1); }\"";
    let edit_other = format!("{edit} > other.c; enzyme-cc -O2 -c other.c");
    let edit_main = format!(
        "(cat main.c; {edit} | sed s/edited/more/) > edited.c; enzyme-cc -O2 -c edited.c -o main.o"
    );
    shell(&format!(
        "{edit_other}; enzyme-cc -O2 -c main.c plain.c; bin/clang -O2 -flto {NOT_VECTORISED} -c main.c -o stock.o"
    ))?;
    let [stock] = compare(
        3,
        [(
            "",
            &format!("bin/clang {STOCK_FLAGS} stock.o other.o {}", WHOLE.replace("$GSL", "stock")),
        )],
        true,
    )?;

    let whole = WHOLE.replace("$GSL", "ours");
    for linker in ["lld", "bfd"] {
        let link = format!("enzyme-cc -fuse-ld={linker} main.o other.o {whole}");
        let [first, other_edited, main_edited] =
            compare(15, [(COLD, &link), (&edit_other, &link), (&edit_main, &link)], true)?;
        faster(&format!("First link ({linker})"), first, stock);
        relative(&format!("Its peak memory ({linker})"), first.memory, stock.memory, "MiB");
        faster(&format!("Link after an edit to another file ({linker})"), other_edited, stock);
        faster(
            &format!("Link after an edit to the file with the request ({linker})"),
            main_edited,
            stock,
        );
        let plain = |compiler| format!("{compiler} -fuse-ld={linker} plain.o other.o {whole}");
        let [ours, clang] =
            compare(41, [("", &plain("enzyme-cc")), ("", &plain("bin/clang"))], true)?;
        row(
            &format!("Link with no request, against clang ({linker})"),
            ours.wall,
            clang.wall,
            "ms",
            &format!("{:+.1} ms", ours.wall - clang.wall),
        );
    }
    Ok(())
}

/// Compiles every file of GSL's library with each compiler in turn.
fn compiles() -> Result<()> {
    shell("cd ours; ls */*.lo | sed 's/lo$/c/' > ../sources")?;
    let for_lto = format!("bin/clang -flto {NOT_VECTORISED}");
    let mut seconds = [0.0; 3];
    for source in fs_err::read_to_string("sources")?.lines() {
        let compiles = ["enzyme-cc", "bin/clang", &for_lto].map(|compiler| {
            format!("{compiler} -O2 -DHAVE_CONFIG_H -Iours -w -c ours/{source} -o timed.o")
        });
        let costs = compare(1, compiles.each_ref().map(|compile| ("", compile.as_str())), false)?;
        seconds.iter_mut().zip(costs).for_each(|(total, cost)| *total += cost.cpu / 1000.0);
    }
    let [ours, clang, lto] = seconds;
    relative("Compiling GSL, CPU time against clang", ours, clang, "s");

    let needed = |directory| format!("other.o {directory}/.libs/libgsl.a -lm");
    let links = [
        (COLD, &*format!("enzyme-cc -fuse-ld=lld main.o {}", needed("ours"))),
        ("", &format!("bin/clang {STOCK_FLAGS} stock.o {}", needed("stock"))),
    ];
    let [our_link, lto_link] = compare(5, links, true)?.map(|cost| cost.cpu / 1000.0);
    relative(
        "A clean build that links little of GSL, CPU time",
        ours + our_link,
        lto + lto_link,
        "s",
    );
    Ok(())
}
