//! Derivative requests: calls of `__enzyme_autodiff` and its relatives.

pub mod arguments;
pub mod helpers;
pub mod hints;
pub mod outline;

use crate::llvm::{Builder, Module, Opcode, Type, Value};
use crate::names::{self, MARKER_PREFIX, Mode};

#[derive(Clone, Copy)]
pub struct Request {
    pub call: Value,
    pub mode: Mode,
}

impl Request {
    pub fn at(call: Value) -> Option<Self> {
        Some(Self { call, mode: names::request_mode(&call.callee()?.name())? })
    }

    pub fn all(module: Module) -> Vec<Self> {
        let mut callees = module.functions();
        callees.retain(|function| names::request_mode(&function.name()).is_some());
        callees.into_iter().flat_map(Value::callers).filter_map(Self::at).collect()
    }

    /// Whether its arguments are still descriptors.
    pub fn is_fortrans(self) -> bool {
        self.call.calls_family("fortran__enzyme_")
    }

    pub fn function_index(self) -> usize {
        self.call.returns_in_memory().into()
    }

    /// The function to differentiate, if it is a constant.
    pub fn function(self) -> Option<Value> {
        self.call
            .arguments()
            .get(self.function_index())
            .copied()
            .filter(|&operand| is_code(operand))
    }

    /// Replaces the call with one that has other arguments. See [`Value::redirect`].
    pub fn with_arguments(self, arguments: &[(Value, Option<usize>)]) -> Self {
        let types: Vec<_> = arguments.iter().map(|(value, _)| value.ty()).collect();
        let (module, name) = (self.call.function().module(), self.call.called_value().name());
        let callee = module.add(&name, self.call.ty().function(&types));
        callee.add_flag("nomerge");
        Self { call: self.call.redirect(callee, arguments), ..self }
    }

    /// The arguments, each with its own index.
    pub fn numbered_arguments(self) -> Vec<(Value, Option<usize>)> {
        self.call.arguments().into_iter().zip((0..).map(Some)).collect()
    }
}

/// Whether a value is a function, or an alias of one.
pub fn is_code(value: Value) -> bool {
    value.is_global() && value.value_type().is_function()
}

/// The marker that an argument is: a marker variable's value or its address.
pub fn marker(argument: Value) -> Option<&'static str> {
    match argument.opcode() {
        Some(
            Opcode::LLVMLoad
            | Opcode::LLVMSExt
            | Opcode::LLVMZExt
            | Opcode::LLVMPtrToInt
            | Opcode::LLVMAddrSpaceCast,
        ) => marker(argument.operand(0)),
        _ => argument.is_variable().then(|| names::marker(&argument.name()))?,
    }
}

/// A marker's variable, as a declaration that no pass can fold away.
pub fn marker_variable(module: Module, marker: &str) -> Value {
    module.declare(&format!("{MARKER_PREFIX}{marker}"), Type::integer(32))
}

/// A marker as an argument of type `ty`.
pub fn marker_argument(builder: &Builder, module: Module, marker: &str, ty: Type) -> Value {
    let variable = marker_variable(module, marker);
    if ty.is_pointer() && ty != variable.ty() {
        builder.cast(Opcode::LLVMAddrSpaceCast, variable, ty)
    } else if ty.is_pointer() {
        variable
    } else {
        builder.load(ty, variable)
    }
}
