//! What stands in the slice for a global that is not copied.

use crate::llvm::{Linkage, Module, Type, Value};
use crate::names;
use crate::request::marker_variable;

/// A constant that has no identity, such as a string, or a sanitizer's note of a source line.
pub fn is_literal(global: Value) -> bool {
    let is_sanitizer_note =
        || global.linkage() == Linkage::LLVMPrivateLinkage && global.name().starts_with("unnamed.");
    // Rust promises no constant an address, and gives these no symbol.
    let is_anonymous = || {
        ["anon.", "alloc_", "vtable."].iter().any(|prefix| global.name().starts_with(prefix))
            && global.linkage() == Linkage::LLVMPrivateLinkage
    };
    global.is_variable()
        && global.is_local()
        && (!global.has_significant_address() || is_anonymous())
        && (global.is_read_only() || is_sanitizer_note())
}

pub fn redeclare(module: Module, global: Value, ty: Type) -> Value {
    let name = global.name();
    global.set_name("");
    let declaration = module.add(&name, ty);
    if declaration.is_variable() {
        declaration.copy_thread_locality(global);
    }
    if global.is_variable() {
        declaration.set_alignment(global.alignment());
    }
    if names::split_qualified(&name).is_some() {
        declaration.hide();
    }
    declaration.set_dso_local(global.is_dso_local());
    global.replace_uses_with(declaration);
    declaration
}

pub fn replace_with_declaration(module: Module, global: Value) {
    let declaration = redeclare(module, global, global.value_type());
    if global.is_function() {
        declaration.copy_signature_attributes(global);
    }
}

/// Leaves at most a declaration of something that the slice does not copy.
pub fn discard(module: Module, global: Value) {
    let name = global.name();
    if global.is_variable() && name.starts_with("llvm.") {
        global.erase();
    } else if let Some(marker) = names::marker(&name).filter(|_| global.is_variable()) {
        global.set_name("");
        global.replace_uses_with(marker_variable(module, marker));
        global.erase();
    } else if !global.is_function() && !global.is_variable() {
        // Linking leaves out a private symbol that nothing uses.
        replace_with_declaration(module, global);
        global.set_linkage(Linkage::LLVMPrivateLinkage);
    } else if !global.is_declaration() {
        let was_local = global.is_local();
        global.drop_definition();
        if was_local {
            global.hide();
        }
    }
}
