//! LLVM's C API and Enzyme's hooks, found at run time, so that the product builds without LLVM.
//!
//! Handles are plain pointers into LLVM's global context. Nothing is freed: every use is inside a
//! short-lived worker, where a misuse is a crash that the parent reports.
#![allow(unsafe_code, reason = "this is the LLVM boundary")]

mod attributes;
mod builder;
mod debug;
mod debug_types;
pub mod enzyme;
mod heap;
mod instruction;
mod metadata;
mod module;
mod passes;
pub mod shadow_calls;
mod types;
mod value;

pub use attributes::{ARGUMENTS_AND_HIDDEN, Attribute, HIDDEN_MEMORY, Place, captures};
pub use builder::Builder;
pub use debug_types::{DebugKind, DebugType};
pub use instruction::Block;
pub use llvm_sys::LLVMRealPredicate as RealPredicate;
pub use llvm_sys::{LLVMIntPredicate as Predicate, LLVMLinkage as Linkage, LLVMOpcode as Opcode};
pub use module::Module;
pub use passes::Machine;
pub use types::{Layout, Type};
pub use value::{Value, word};

use anyhow::{Context, Result, anyhow};
use enzyme_toolchain::{SETUP_COMMAND, Toolchain};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use llvm_sys::prelude::LLVMContextRef;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char};
use std::path::PathBuf;

/// Declarations only: `call!` takes their types and never their addresses.
mod sys {
    pub use llvm_sys::prelude::LLVMMetadataRef;
    use llvm_sys::prelude::*;
    pub use llvm_sys::{
        analysis::*, bit_reader::*, bit_writer::*, core::*, debuginfo::*, error::*,
    };
    pub use llvm_sys::{comdat::*, linker::*, support::*, target::*, target_machine::*};

    unsafe extern "C" {
        pub fn EnzymeRegisterCallHandler(_: *const super::c_char, _: usize, _: usize);
        pub fn EnzymeRegisterFwdCallHandler(_: *const super::c_char, _: usize);
        pub fn EnzymeGradientUtilsGetMode(_: usize) -> i32;
        pub fn EnzymeGradientUtilsGetWidth(_: usize) -> u64;
        pub fn EnzymeGradientUtilsNewFromOriginal(_: usize, _: LLVMValueRef) -> LLVMValueRef;
        pub fn EnzymeGradientUtilsInvertPointer(
            _: usize,
            _: LLVMValueRef,
            _: LLVMBuilderRef,
        ) -> LLVMValueRef;
        pub fn EnzymeGradientUtilsLookup(
            _: usize,
            _: LLVMValueRef,
            _: LLVMBuilderRef,
        ) -> LLVMValueRef;
        pub fn EnzymeGradientUtilsIsConstantValue(_: usize, _: LLVMValueRef) -> u8;
        pub fn GlueRunPasses(
            module: LLVMModuleRef,
            pipeline: *const super::c_char,
            machine: LLVMTargetMachineRef,
            vectorise: bool,
            skipped: *const super::c_char,
        ) -> LLVMErrorRef;
        pub fn GlueRunFunctionPasses(_: LLVMValueRef, _: *const super::c_char) -> LLVMErrorRef;
        pub fn GlueNamedValue(_: LLVMModuleRef, _: *const super::c_char, _: usize) -> LLVMValueRef;
        pub fn GlueDeclaredVariable(
            instruction: LLVMValueRef,
            index: u32,
            storage: *mut LLVMValueRef,
        ) -> LLVMValueRef;
        pub fn GlueMaterialize(_: LLVMValueRef) -> LLVMErrorRef;
        pub fn GlueRemoveUnreachableBlocks(_: LLVMValueRef);
        pub fn GlueDeleteBody(_: LLVMValueRef);
        pub fn GlueRemoveDeadConstantUsers(_: LLVMValueRef);
        pub fn GlueIsDsoLocal(_: LLVMValueRef) -> bool;
        pub fn GlueSetDsoLocal(_: LLVMValueRef, _: bool);
        pub fn GlueInline(_: LLVMValueRef) -> bool;
        pub fn GlueSplitBlock(_: LLVMValueRef) -> LLVMBasicBlockRef;
        pub fn GlueSplitEdges(_: LLVMBasicBlockRef, _: LLVMBasicBlockRef) -> LLVMBasicBlockRef;
        pub fn GlueSetFastMathFlags(_: LLVMValueRef, _: u32);
        pub fn GlueExpandConstantUsers(_: LLVMValueRef);
        pub fn GlueInvokeToCall(_: LLVMValueRef) -> LLVMValueRef;
    }
}

/// Calls a function of `sys` in the loaded libraries.
macro_rules! call {
    (@infer $argument:expr) => { _ };
    ($name:ident($($argument:expr),* $(,)?)) => {{
        static ADDRESS: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
        let address = *ADDRESS.get_or_init(|| $crate::llvm::address_of(stringify!($name)));
        #[allow(unused_unsafe, reason = "calls nest")]
        // SAFETY: the pointer has the type that the symbol is declared with. The branch that is
        // never taken gives it that type, and leaves no reference for the linker.
        unsafe {
            let function: unsafe extern "C" fn($(call!(@infer $argument)),*) -> _ =
                if false { $crate::llvm::sys::$name } else { std::mem::transmute_copy(&address) };
            function($($argument),*)
        }
    }};
}
use call;

fn address_of(symbol: &str) -> usize {
    // SAFETY: only the address is taken.
    let found = unsafe { Library::this().get::<usize>(symbol.as_bytes()) };
    found.unwrap_or_else(|error| panic!("{error}")).into_raw() as usize
}

/// Loads LLVM and Enzyme. Workers forked afterwards share them.
pub fn load(toolchain: &Toolchain) -> Result<()> {
    let open = |path: PathBuf| {
        // SAFETY: these are the toolchain's own libraries, and they are never unloaded.
        let library = unsafe { Library::open(Some(&path), RTLD_LAZY | RTLD_GLOBAL) };
        std::mem::forget(library.with_context(|| {
            let directory = toolchain.directory().display();
            format!("cannot load {}; delete {directory} and run `{SETUP_COMMAND}`", path.display())
        })?);
        anyhow::Ok(())
    };
    open(toolchain.llvm.library())?;
    if heap::is_reached() {
        heap::restart();
    }
    [toolchain.engine(), toolchain.glue()].into_iter().try_for_each(open)
}

/// Replaces `modules` with copies on which nothing that happened before has any bearing. Other handles
/// must not be used with them.
pub fn start_afresh(modules: Vec<&mut Module>) -> Result<()> {
    let saved: Vec<_> = modules.iter().map(|module| module.write()).collect();
    if heap::is_in_use() {
        heap::restart();
    }
    CONTEXT.set(std::ptr::null_mut());
    modules
        .into_iter()
        .zip(saved)
        .try_for_each(|(module, bitcode)| Module::read(&bitcode).map(|copy| *module = copy))
}

/// The version of the LLVM that is loaded.
fn major() -> u32 {
    let mut major = 0;
    call!(LLVMGetVersion(&raw mut major, std::ptr::null_mut(), std::ptr::null_mut()));
    major
}

thread_local! {
    static CONTEXT: Cell<LLVMContextRef> = const { Cell::new(std::ptr::null_mut()) };
}

fn context() -> LLVMContextRef {
    if CONTEXT.get().is_null() {
        CONTEXT.set(call!(LLVMContextCreate()));
        call!(LLVMContextSetDiagnosticHandler(
            CONTEXT.get(),
            Some(enzyme::on_diagnostic),
            std::ptr::null_mut()
        ));
    }
    CONTEXT.get()
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

fn bytes<'a>(start: *const c_char, length: usize) -> &'a [u8] {
    // SAFETY: LLVM gave this pointer and length together.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), length) } }
}

fn text(start: *const c_char, length: usize) -> String {
    String::from_utf8_lossy(bytes(start, length)).into_owned()
}

fn c_text(start: *const c_char) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: LLVM's messages end in a zero byte.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into_owned()
}

fn outcome(error: sys::LLVMErrorRef) -> Result<()> {
    if error.is_null() { Ok(()) } else { Err(anyhow!(c_text(call!(LLVMGetErrorMessage(error))))) }
}

/// Collects one of LLVM's linked lists, so that the caller may change it while iterating.
fn list<T>(first: *mut T, next: impl Fn(*mut T) -> *mut T) -> impl Iterator<Item = *mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    std::iter::successors(present(first), move |&item| present(next(item)))
}
