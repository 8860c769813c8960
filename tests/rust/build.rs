fn main() {
    println!("cargo::rerun-if-changed=smooth.c");
    cc::Build::new().file("smooth.c").compile("smooth");
}
