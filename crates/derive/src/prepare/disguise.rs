//! Enzyme acts on the names of library functions, even in calls that carry no derivative: it
//! aborts on `cabsf`, takes `modf` to write nothing, and gives OpenMP's calls their parallel
//! meaning. Under another name, a function is just called.

use crate::flow::externals::DISGUISED;
use crate::llvm::{Module, Value};

/// Takes a declaration.
pub fn put_on(function: Value) {
    function.replace_uses_with(of(function));
}

pub fn of(function: Value) -> Value {
    let disguise = function
        .module()
        .declare(&format!("{DISGUISED}{}", function.name()), function.value_type());
    disguise.copy_signature_attributes(function);
    disguise
}

pub fn take_off(module: Module) {
    for disguise in module.functions() {
        if let Some(name) = disguise.name().strip_prefix(DISGUISED) {
            disguise.replace_uses_with(module.declare(name, disguise.value_type()));
            disguise.erase();
        }
    }
}
