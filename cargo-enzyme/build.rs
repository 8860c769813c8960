//! LLVM is loaded at run time, and must find the `operator new` and `delete` of `enzyme-derive`.

fn main() {
    for symbol in ["_Znwm", "_ZnwmSt11align_val_t", "_ZdlPv", "_ZdlPvSt11align_val_t"] {
        println!(
            "cargo::rustc-link-arg-bins=-Wl,--undefined={symbol},--export-dynamic-symbol={symbol}"
        );
    }
}
