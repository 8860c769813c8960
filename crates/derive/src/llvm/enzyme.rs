//! Enzyme's passes, options and error hook.

use super::{Module, Value, address_of, c_string, c_text, call, outcome};
use anyhow::Result;
use llvm_sys::LLVMDiagnosticSeverity::LLVMDSError;
use llvm_sys::prelude::{LLVMBuilderRef, LLVMDiagnosticInfoRef, LLVMValueRef};
use std::cell::RefCell;
use std::ffi::{c_char, c_void};

/// Enzyme's `ErrorType`, as far as we tell its cases apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    NoDerivative,
    NoShadow,
    ConflictingTypes,
    NoType,
    MixedActivity,
    Internal,
    /// An error raised through LLVM's diagnostics, with only a message.
    Diagnostic,
}

pub struct Report {
    pub kind: Kind,
    pub message: String,
    /// What Enzyme was working on. Valid only during the report.
    pub at: Option<Value>,
    /// The operand or function at fault. Valid only during the report.
    pub culprit: Option<Value>,
}

type Handler = Box<dyn FnMut(Report)>;

thread_local! {
    static HANDLER: RefCell<Option<Handler>> = const { RefCell::new(None) };
    static UNHANDLED: RefCell<Vec<Report>> = const { RefCell::new(Vec::new()) };
}

fn deliver(report: Report) {
    HANDLER.with_borrow_mut(|handler| match handler {
        Some(handler) => handler(report),
        None => UNHANDLED.with_borrow_mut(|reports| reports.push(report)),
    });
}

pub(super) fn take_reports() -> Vec<Report> {
    UNHANDLED.take()
}

pub(super) extern "C" fn on_diagnostic(diagnostic: LLVMDiagnosticInfoRef, _: *mut c_void) {
    if call!(LLVMGetDiagInfoSeverity(diagnostic)) == LLVMDSError {
        let message = c_text(call!(LLVMGetDiagInfoDescription(diagnostic)));
        deliver(Report { kind: Kind::Diagnostic, message, at: None, culprit: None });
    }
}

extern "C" fn on_error(
    message: *const c_char,
    at: LLVMValueRef,
    kind: i32,
    _: *const c_void,
    culprit: LLVMValueRef,
    _: LLVMBuilderRef,
) -> LLVMValueRef {
    let kind = match kind {
        0 => Kind::NoDerivative,
        1 => Kind::NoShadow,
        2 | 4 => Kind::ConflictingTypes,
        3 => Kind::NoType,
        // A type tree was cut off. Whatever needed the rest reports that it has no type.
        6 => return std::ptr::null_mut(),
        7 => Kind::MixedActivity,
        _ => Kind::Internal,
    };
    deliver(Report {
        kind,
        message: c_text(message),
        at: Value::present(at),
        culprit: Value::present(culprit),
    });
    std::ptr::null_mut()
}

/// Sets command-line options of Enzyme and LLVM. A process can set each once.
pub fn set_options(options: &[String]) {
    let words: Vec<_> =
        std::iter::once("enzyme").chain(options.iter().map(String::as_str)).map(c_string).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    call!(LLVMParseCommandLineOptions(pointers.len() as i32, pointers.as_ptr(), c"".as_ptr()));
}

/// If this worker crashes or is stopped, it names the function that Enzyme began last.
pub fn name_function_if_cut_short(module: Module) {
    thread_local! {
        static MODULE: std::cell::Cell<Option<Module>> = const { std::cell::Cell::new(None) };
    }
    MODULE.set(Some(module));
    enzyme_process::set_last_words(|| {
        let mut functions = MODULE
            .get()
            .map(Module::defined_functions)
            .unwrap_or_default()
            .into_iter()
            .rev()
            .map(Value::name);
        functions.find(|name| name.contains(crate::names::COPY_SUFFIX)).unwrap_or_default()
    });
}

/// Runs a pipeline that names Enzyme's passes. Each problem goes to `handler`, after which
/// Enzyme carries on if it can.
pub fn run(module: Module, pipeline: &str, handler: impl FnMut(Report)) -> Result<()> {
    // SAFETY: `CustomErrorHandler` is a pointer to a function of the type of `on_error`.
    unsafe { *(address_of("CustomErrorHandler") as *mut usize) = on_error as *const () as usize };
    let handler: Box<dyn FnMut(Report) + '_> = Box::new(handler);
    // SAFETY: the handler is dropped below, before anything that it borrows.
    HANDLER
        .set(Some(unsafe { std::mem::transmute::<Box<dyn FnMut(Report) + '_>, Handler>(handler) }));
    let result = outcome(call!(GlueRunPasses(
        module.0,
        c_string(pipeline).as_ptr(),
        std::ptr::null_mut(),
        false,
        c"".as_ptr()
    )));
    HANDLER.set(None);
    result
}
