fn main() {
    println!("cargo::rerun-if-changed=elliptic.c");
    cc::Build::new().file("elliptic.c").compile("elliptic");
}
