//! Before C++20, the members of `std::string` are in the shared library, and are only called. From then
//! on a program has its own, which move bytes that nothing could type. They are only called too.

use crate::llvm::Module;

const MEMBERS: [&str; 2] = ["_ZNSt7__cxx1112basic_stringIc", "_ZNKSt7__cxx1112basic_stringIc"];

pub fn set_apart(module: Module) {
    for function in module.defined_functions() {
        let name = function.name();
        if MEMBERS.iter().any(|prefix| name.starts_with(prefix))
            && !function.has_flag("alwaysinline")
        {
            ["noinline", "enzyme_inactive", "nofree"]
                .into_iter()
                .for_each(|flag| function.add_flag(flag));
        }
    }
}
