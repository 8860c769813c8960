//! Making instructions.

use super::{Block, Opcode, Predicate, Type, Value, call, context};
use llvm_sys::prelude::{LLVMBuilderRef, LLVMValueRef};
use std::ffi::c_char;

const UNNAMED: *const c_char = c"".as_ptr();

pub struct Builder(pub(super) LLVMBuilderRef);

impl Drop for Builder {
    fn drop(&mut self) {
        call!(LLVMDisposeBuilder(self.0));
    }
}

fn raw(values: &[Value]) -> *mut LLVMValueRef {
    values.as_ptr() as _
}

impl Builder {
    pub fn at_end(block: Block) -> Self {
        let builder = Self(call!(LLVMCreateBuilderInContext(context())));
        builder.move_to_end(block);
        builder.locate_at_start_of(block.function());
        builder
    }

    /// New instructions get the source location of `instruction`.
    pub fn before(instruction: Value) -> Self {
        let builder = Self::at_end(instruction.block());
        call!(LLVMPositionBuilderBefore(builder.0, instruction.0));
        if instruction.location().is_none() {
            builder.locate_at_start_of(instruction.function());
        }
        builder
    }

    /// Keeps the source location.
    pub fn move_to_end(&self, block: Block) {
        call!(LLVMPositionBuilderAtEnd(self.0, block.0));
    }

    pub fn call(&self, function: Value, arguments: &[Value]) -> Value {
        self.call_as(function.value_type(), function, arguments)
    }

    pub fn call_as(&self, ty: Type, function: Value, arguments: &[Value]) -> Value {
        Value(call!(LLVMBuildCall2(
            self.0,
            ty.0,
            function.0,
            raw(arguments),
            arguments.len() as u32,
            UNNAMED
        )))
    }

    pub fn invoke(
        &self,
        function: Value,
        arguments: &[Value],
        normal: Block,
        unwind: Block,
    ) -> Value {
        let (ty, count) = (function.value_type().0, arguments.len() as u32);
        Value(call!(LLVMBuildInvoke2(
            self.0,
            ty,
            function.0,
            raw(arguments),
            count,
            normal.0,
            unwind.0,
            UNNAMED
        )))
    }

    /// Returns `value`, or nothing if its type is void.
    pub fn ret(&self, value: Value) {
        if value.ty().is_void() {
            call!(LLVMBuildRetVoid(self.0));
        } else {
            call!(LLVMBuildRet(self.0, value.0));
        }
    }

    pub fn ret_zero(&self, of: Type) {
        if of.is_void() {
            call!(LLVMBuildRetVoid(self.0));
        } else {
            self.ret(Value::zero(of));
        }
    }

    pub fn unreachable(&self) {
        call!(LLVMBuildUnreachable(self.0));
    }

    pub fn branch(&self, to: Block) {
        call!(LLVMBuildBr(self.0, to.0));
    }

    pub fn branch_if(&self, condition: Value, then: Block, otherwise: Block) {
        call!(LLVMBuildCondBr(self.0, condition.0, then.0, otherwise.0));
    }

    pub fn compare(&self, predicate: Predicate, left: Value, right: Value) -> Value {
        Value(call!(LLVMBuildICmp(self.0, predicate, left.0, right.0, UNNAMED)))
    }

    pub fn load(&self, ty: Type, address: Value) -> Value {
        Value(call!(LLVMBuildLoad2(self.0, ty.0, address.0, UNNAMED)))
    }

    pub fn store(&self, value: Value, address: Value) -> Value {
        Value(call!(LLVMBuildStore(self.0, value.0, address.0)))
    }

    pub fn cast(&self, opcode: Opcode, value: Value, to: Type) -> Value {
        Value(call!(LLVMBuildCast(self.0, opcode, value.0, to.0, UNNAMED)))
    }

    /// Converts between integer types, or between floating-point types.
    pub fn resize(&self, value: Value, to: Type) -> Value {
        Value(if to.is_float() {
            call!(LLVMBuildFPCast(self.0, value.0, to.0, UNNAMED))
        } else {
            call!(LLVMBuildIntCast2(self.0, value.0, to.0, 1, UNNAMED))
        })
    }

    pub fn zero_memory(&self, address: Value, bytes: u64) -> Value {
        Value(call!(LLVMBuildMemSet(
            self.0,
            address.0,
            Value::integer(8, 0).0,
            Value::integer(64, bytes).0,
            1
        )))
    }
}
