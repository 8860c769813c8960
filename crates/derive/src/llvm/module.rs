//! Modules: reading, writing, linking, and their globals.

use super::{Layout, Linkage, Type, Value, bytes, c_string, c_text, call, context, enzyme, list};
use anyhow::{Result, anyhow, ensure};
use llvm_sys::analysis::LLVMVerifierFailureAction::LLVMReturnStatusAction;
use llvm_sys::prelude::{LLVMMemoryBufferRef, LLVMModuleRef};
use std::fmt;
use std::ptr::null_mut;

#[derive(Clone, Copy)]
pub struct Module(pub(super) LLVMModuleRef);

pub(super) fn contents(buffer: LLVMMemoryBufferRef) -> Vec<u8> {
    bytes(call!(LLVMGetBufferStart(buffer)), call!(LLVMGetBufferSize(buffer))).to_vec()
}

fn buffer_of(data: &[u8]) -> LLVMMemoryBufferRef {
    call!(LLVMCreateMemoryBufferWithMemoryRangeCopy(data.as_ptr().cast(), data.len(), c"".as_ptr()))
}

fn last_error() -> anyhow::Error {
    anyhow!(enzyme::take_reports().pop().map_or_else(String::new, |report| report.message))
}

impl Module {
    /// An empty module for the same target as this one.
    pub fn sibling(self) -> Self {
        let module = call!(LLVMModuleCreateWithNameInContext(c"".as_ptr(), context()));
        call!(LLVMSetTarget(module, call!(LLVMGetTarget(self.0))));
        call!(LLVMSetDataLayout(module, call!(LLVMGetDataLayoutStr(self.0))));
        Self(module)
    }

    pub fn read(bitcode: &[u8]) -> Result<Self> {
        let (buffer, mut module) = (buffer_of(bitcode), null_mut());
        let failed = call!(LLVMParseBitcodeInContext2(context(), buffer, &raw mut module)) != 0;
        call!(LLVMDisposeMemoryBuffer(buffer));
        if failed { Err(last_error()) } else { Ok(Self(module)) }
    }

    /// Reads everything but function bodies, which wait for [`Value::materialize`].
    pub fn read_lazily(bitcode: &[u8]) -> Result<Self> {
        let mut module = null_mut();
        let failed =
            call!(LLVMGetBitcodeModuleInContext2(context(), buffer_of(bitcode), &raw mut module))
                != 0;
        if failed { Err(last_error()) } else { Ok(Self(module)) }
    }

    pub fn write(self) -> Vec<u8> {
        contents(call!(LLVMWriteBitcodeToMemoryBuffer(self.0)))
    }

    pub fn dispose(self) {
        call!(LLVMDisposeModule(self.0));
    }

    /// Moves the contents of `other` here.
    pub fn absorb(self, other: Self) -> Result<()> {
        if call!(LLVMLinkModules2(self.0, other.0)) != 0 { Err(last_error()) } else { Ok(()) }
    }

    /// `stage` names what last changed the module.
    pub fn verify(self, stage: &str) -> Result<()> {
        let mut message = null_mut();
        let broken = call!(LLVMVerifyModule(self.0, LLVMReturnStatusAction, &raw mut message)) != 0;
        ensure!(
            !broken,
            "the IR is invalid after {stage}: {}",
            c_text(message).lines().next().unwrap_or_default()
        );
        Ok(())
    }

    pub fn source_file(self) -> String {
        let mut length = 0;
        super::text(call!(LLVMGetSourceFileName(self.0, &raw mut length)), length)
    }

    pub fn set_triple(self, triple: &str) {
        call!(LLVMSetTarget(self.0, c_string(triple).as_ptr()));
    }

    pub fn triple(self) -> String {
        c_text(call!(LLVMGetTarget(self.0)))
    }

    pub fn layout(self) -> Layout {
        Layout(call!(LLVMGetModuleDataLayout(self.0)))
    }

    pub fn clear_assembly(self) {
        call!(LLVMSetModuleInlineAsm2(self.0, c"".as_ptr(), 0));
    }

    pub fn functions(self) -> Vec<Value> {
        list(call!(LLVMGetFirstFunction(self.0)), |item| call!(LLVMGetNextFunction(item)))
            .map(Value)
            .collect()
    }

    pub fn defined_functions(self) -> Vec<Value> {
        self.functions().into_iter().filter(|function| !function.is_declaration()).collect()
    }

    pub fn instructions(self) -> Vec<Value> {
        self.functions().into_iter().flat_map(Value::instructions).collect()
    }

    pub fn variables(self) -> Vec<Value> {
        list(call!(LLVMGetFirstGlobal(self.0)), |item| call!(LLVMGetNextGlobal(item)))
            .map(Value)
            .collect()
    }

    /// Aliases and indirect functions: symbols that stand for another.
    pub fn indirect_symbols(self) -> Vec<Value> {
        let aliases = list(call!(LLVMGetFirstGlobalAlias(self.0)), |item| {
            call!(LLVMGetNextGlobalAlias(item))
        });
        let selected = list(call!(LLVMGetFirstGlobalIFunc(self.0)), |item| {
            call!(LLVMGetNextGlobalIFunc(item))
        });
        aliases.chain(selected).map(Value).collect()
    }

    pub fn globals(self) -> Vec<Value> {
        [self.functions(), self.variables(), self.indirect_symbols()].concat()
    }

    pub fn global(self, name: &str) -> Option<Value> {
        Value::present(call!(GlueNamedValue(self.0, name.as_ptr().cast(), name.len())))
    }

    /// The calls of the function with this name, if there is one.
    pub fn calls_of(self, name: &str) -> std::vec::IntoIter<Value> {
        self.global(name).map(Value::callers).unwrap_or_default().into_iter()
    }

    /// Adds a function or variable, as `ty` says. A name that is taken gets a suffix.
    pub fn add(self, name: &str, ty: Type) -> Value {
        let name = c_string(name);
        Value(if ty.is_function() {
            call!(LLVMAddFunction(self.0, name.as_ptr(), ty.0))
        } else {
            call!(LLVMAddGlobal(self.0, ty.0, name.as_ptr()))
        })
    }

    /// The global of this name, declared if there is none.
    pub fn declare(self, name: &str, ty: Type) -> Value {
        self.global(name).unwrap_or_else(|| self.add(name, ty))
    }

    /// Declares an intrinsic that is overloaded on one type.
    pub fn intrinsic(self, name: &str, ty: Type) -> Value {
        let (id, mut ty) = (call!(LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len())), ty.0);
        Value(call!(LLVMGetIntrinsicDeclaration(self.0, id, &raw mut ty, 1)))
    }

    pub fn add_private(self, name: &str, contents: Value) -> Value {
        let variable = self.add(name, contents.ty());
        variable.set_initializer(contents);
        variable.set_linkage(Linkage::LLVMPrivateLinkage);
        variable
    }

    pub fn add_string(self, text: &str) -> Value {
        let variable = self.add_private("", Value::string(text));
        variable.set_read_only(true);
        variable
    }

    pub fn add_alias(self, name: &str, target: Value) -> Value {
        let name = c_string(name);
        let alias =
            Value(call!(LLVMAddAlias2(self.0, target.value_type().0, 0, target.0, name.as_ptr())));
        alias.copy_thread_locality(target);
        alias
    }

    /// The contents of a constant byte array.
    pub fn data(self, name: &str) -> Option<Vec<u8>> {
        let contents = self.global(name)?.initializer()?;
        let mut length = 0;
        Some(bytes(call!(LLVMGetAsString(contents.0, &raw mut length)), length).to_vec())
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&c_text(call!(LLVMPrintModuleToString(self.0))))
    }
}
