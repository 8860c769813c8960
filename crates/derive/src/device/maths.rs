//! Moves between a device's mathematical functions and the C library's, which have the rules.

use crate::llvm::{Module, Value};

const CUDA_PREFIX: &str = "__nv_";

/// clang copies libdevice's functions into each file. They work on bits, so they come back at the end.
pub fn forget_library(module: Module) {
    module
        .defined_functions()
        .into_iter()
        .filter(|function| function.name().starts_with(CUDA_PREFIX))
        .for_each(Value::drop_definition);
}

/// `built_ins` declares the C library's functions that a device has.
pub fn use_built_ins(module: Module, built_ins: Module, is_cuda: bool) {
    for function in module.functions().into_iter().filter(|function| function.is_declaration()) {
        let (name, ty) = (function.name(), function.value_type());
        let (suffix, letter) =
            if ty.result().float_bits() == Some(32) { ("f", "f") } else { ("", "d") };
        let intrinsic = name.strip_prefix("llvm.").and_then(|name| name.split('.').next());
        let Some(plain) = intrinsic.or(name.strip_suffix(suffix)) else { continue };
        if built_ins
            .global(&format!("{plain}{suffix}"))
            .is_some_and(|known| known.is_declaration() && known.value_type() == ty)
        {
            let own = match is_cuda {
                true => format!("{CUDA_PREFIX}{plain}{suffix}"),
                false => {
                    format!("_Z{}{plain}{}", plain.len(), letter.repeat(ty.parameters().len()))
                }
            };
            let own = module.declare(&own, ty);
            crate::prepare::make_pure(own);
            function.replace_uses_with(own);
            function.erase();
        }
    }
}
