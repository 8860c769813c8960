fn main() {
    println!("cargo::rerun-if-changed=kernels.c");
    cc::Build::new().file("kernels.c").compile("kernels");
}
