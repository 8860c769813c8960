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

    /// After the function's variables.
    pub fn at_start(function: Value) -> Self {
        let first = function.blocks()[0]
            .instructions()
            .into_iter()
            .find(|instruction| !instruction.is(Opcode::LLVMAlloca));
        Self::before(first.unwrap_or_else(|| function.blocks()[0].terminator()))
    }

    pub fn variable(&self, ty: Type) -> Value {
        Value(call!(LLVMBuildAlloca(self.0, ty.0, UNNAMED)))
    }

    /// `instruction` may not be a phi or end its block.
    pub fn after(instruction: Value) -> Self {
        Self::before(Value(call!(LLVMGetNextInstruction(instruction.0))))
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

    pub fn arithmetic(&self, opcode: Opcode, left: Value, right: Value) -> Value {
        Value(call!(LLVMBuildBinOp(self.0, opcode, left.0, right.0, UNNAMED)))
    }

    pub fn select(&self, condition: Value, then: Value, otherwise: Value) -> Value {
        Value(call!(LLVMBuildSelect(self.0, condition.0, then.0, otherwise.0, UNNAMED)))
    }

    pub fn phi(&self, ty: Type) -> Value {
        Value(call!(LLVMBuildPhi(self.0, ty.0, UNNAMED)))
    }

    /// The address of element `index` of an array of `element`.
    pub fn element(&self, element: Type, array: Value, index: Value) -> Value {
        Value(call!(LLVMBuildGEP2(self.0, element.0, array.0, raw(&[index]), 1, UNNAMED)))
    }

    pub fn offset(&self, address: Value, bytes: u64) -> Value {
        self.element(Type::integer(8), address, Value::integer(64, bytes))
    }

    pub fn extract(&self, aggregate: Value, index: usize) -> Value {
        Value(call!(LLVMBuildExtractValue(self.0, aggregate.0, index as u32, UNNAMED)))
    }

    pub fn insert(&self, aggregate: Value, index: usize, element: Value) -> Value {
        Value(call!(LLVMBuildInsertValue(self.0, aggregate.0, element.0, index as u32, UNNAMED)))
    }

    pub fn shuffle(&self, left: Value, right: Value, mask: &[Value]) -> Value {
        Value(call!(LLVMBuildShuffleVector(
            self.0,
            left.0,
            right.0,
            call!(LLVMConstVector(raw(mask), mask.len() as u32)),
            UNNAMED
        )))
    }

    pub fn negate(&self, number: Value) -> Value {
        Value(call!(LLVMBuildFNeg(self.0, number.0, UNNAMED)))
    }

    pub fn invert(&self, bits: Value) -> Value {
        Value(call!(LLVMBuildNot(self.0, bits.0, UNNAMED)))
    }

    /// Compares floating-point numbers.
    pub fn is_less(&self, left: Value, right: Value) -> Value {
        Value(call!(LLVMBuildFCmp(
            self.0,
            llvm_sys::LLVMRealPredicate::LLVMRealOLT,
            left.0,
            right.0,
            UNNAMED
        )))
    }

    pub fn move_memory(&self, to: Value, from: Value, bytes: Value) -> Value {
        Value(call!(LLVMBuildMemMove(self.0, to.0, 1, from.0, 1, bytes.0)))
    }

    /// Starts a landing pad that catches every exception.
    pub fn catch_all(&self, personality: Value) {
        let ty = Type::structure(&[Type::pointer(), Type::integer(32)], false);
        let pad = call!(LLVMBuildLandingPad(self.0, ty.0, personality.0, 1, UNNAMED));
        call!(LLVMAddClause(pad, Value::zero(Type::pointer()).0));
    }

    pub fn fill_with_zeros(&self, address: Value, bytes: Value) -> Value {
        Value(call!(LLVMBuildMemSet(self.0, address.0, Value::integer(8, 0).0, bytes.0, 1)))
    }
}
