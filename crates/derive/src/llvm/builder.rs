//! Making instructions.

use super::{Block, Module, Opcode, Predicate, RealPredicate, Type, Value, call, context};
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
        Self::before(function.first_step())
    }

    pub fn variable(&self, ty: Type) -> Value {
        Value(call!(LLVMBuildAlloca(self.0, ty.0, UNNAMED)))
    }

    /// After any phis too. `instruction` may not end its block.
    pub fn after(instruction: Value) -> Self {
        let mut next = Value(call!(LLVMGetNextInstruction(instruction.0)));
        while next.is(Opcode::LLVMPHI) || next.is(Opcode::LLVMLandingPad) {
            next = Value(call!(LLVMGetNextInstruction(next.0)));
        }
        Self::before(next)
    }

    /// In a new, unfinished block, which runs in place of `instruction` if `condition` holds.
    pub fn instead_of(instruction: Value, condition: Value) -> Self {
        let block = instruction.block();
        let (rest, other) = (instruction.split_block(), block.function().add_block());
        let branch = block.terminator();
        let builder = Self::before(branch);
        builder.branch_if(condition, other, rest);
        builder.move_to_end(other);
        branch.erase();
        builder
    }

    fn block(&self) -> Block {
        Block(call!(LLVMGetInsertBlock(self.0)))
    }

    pub fn module(&self) -> Module {
        self.block().function().module()
    }

    /// Declares the function, if need be, with the types of these arguments.
    pub fn call_named(&self, name: &str, result: Type, arguments: &[Value]) -> Value {
        let ty =
            result.function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>());
        self.call_as(ty, self.module().declare(name, ty), arguments)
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

    pub fn go_to(&self, block: Block) {
        call!(LLVMBuildBr(self.0, block.0));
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

    /// The same bits as another type.
    pub fn reinterpret(&self, value: Value, to: Type) -> Value {
        let opcode = match (value.ty().scalar().is_pointer(), to.scalar().is_pointer()) {
            (true, false) => Opcode::LLVMPtrToInt,
            (false, true) => Opcode::LLVMIntToPtr,
            _ => Opcode::LLVMBitCast,
        };
        self.cast(opcode, value, to)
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

    /// The address that is as far from `base` as a GEP's result is from its own.
    pub fn like(&self, gep: Value, base: Value) -> Value {
        let indices = &gep.operands()[1..];
        Value(call!(LLVMBuildGEP2(
            self.0,
            gep.element_type().0,
            base.0,
            raw(indices),
            indices.len() as u32,
            UNNAMED
        )))
    }

    pub fn offset(&self, address: Value, bytes: u64) -> Value {
        self.element(Type::integer(8), address, Value::integer(64, bytes))
    }

    pub fn extract(&self, aggregate: Value, index: usize) -> Value {
        Value(call!(LLVMBuildExtractValue(self.0, aggregate.0, index as u32, UNNAMED)))
    }

    pub fn lane(&self, vector: Value, index: u64) -> Value {
        Value(call!(LLVMBuildExtractElement(
            self.0,
            vector.0,
            Value::integer(64, index).0,
            UNNAMED
        )))
    }

    pub fn with_lane(&self, vector: Value, index: u64, element: Value) -> Value {
        Value(call!(LLVMBuildInsertElement(
            self.0,
            vector.0,
            element.0,
            Value::integer(64, index).0,
            UNNAMED
        )))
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

    pub fn freeze(&self, value: Value) -> Value {
        Value(call!(LLVMBuildFreeze(self.0, value.0, UNNAMED)))
    }

    pub fn negate(&self, number: Value) -> Value {
        Value(call!(LLVMBuildFNeg(self.0, number.0, UNNAMED)))
    }

    pub fn invert(&self, bits: Value) -> Value {
        Value(call!(LLVMBuildNot(self.0, bits.0, UNNAMED)))
    }

    pub fn compare_numbers(&self, predicate: RealPredicate, left: Value, right: Value) -> Value {
        Value(call!(LLVMBuildFCmp(self.0, predicate, left.0, right.0, UNNAMED)))
    }

    pub fn move_memory(&self, to: Value, from: Value, bytes: Value) -> Value {
        Value(call!(LLVMBuildMemMove(self.0, to.0, 1, from.0, 1, bytes.0)))
    }

    /// Starts a landing pad that catches every exception.
    pub fn catch_all(&self, personality: Value) {
        call!(LLVMAddClause(self.landing_pad(personality).0, Value::zero(Type::pointer()).0));
    }

    /// Makes a landing pad that runs `clean_up`, and lets the exception go on.
    pub fn on_the_way_out(&self, personality: Value, clean_up: impl FnOnce()) {
        let pad = self.landing_pad(personality);
        call!(LLVMSetCleanup(pad.0, 1));
        clean_up();
        call!(LLVMBuildResume(self.0, pad.0));
    }

    fn landing_pad(&self, personality: Value) -> Value {
        let ty = Type::structure(&[Type::pointer(), Type::integer(32)], false);
        Value(call!(LLVMBuildLandingPad(self.0, ty.0, personality.0, 1, UNNAMED)))
    }

    pub fn copy_memory(&self, to: Value, from: Value, bytes: Value) -> Value {
        Value(call!(LLVMBuildMemCpy(self.0, to.0, 1, from.0, 1, bytes.0)))
    }

    /// The smaller of two sizes.
    pub fn least(&self, left: Value, right: Value) -> Value {
        self.select(self.compare(Predicate::LLVMIntULT, left, right), left, right)
    }

    /// The bytes from one address to another.
    pub fn distance(&self, from: Value, to: Value) -> Value {
        let [from, to] =
            [from, to].map(|address| self.cast(Opcode::LLVMPtrToInt, address, Type::integer(64)));
        self.arithmetic(Opcode::LLVMSub, to, from)
    }

    pub fn fill_with_zeros(&self, address: Value, bytes: Value) -> Value {
        Value(call!(LLVMBuildMemSet(self.0, address.0, Value::integer(8, 0).0, bytes.0, 1)))
    }
}

/// Control flow, for a builder at the end of an unfinished block.
impl Builder {
    fn fork(&self, condition: Value) -> Block {
        let [then, after] = [(); 2].map(|()| self.block().function().add_block());
        self.branch_if(condition, then, after);
        self.move_to_end(then);
        after
    }

    pub fn only_if(&self, condition: Value, body: impl FnOnce()) {
        let after = self.fork(condition);
        body();
        self.go_to(after);
        self.move_to_end(after);
    }

    pub fn return_if(&self, condition: Value, first: impl FnOnce()) {
        let after = self.fork(condition);
        first();
        self.ret_zero(Type::void());
        self.move_to_end(after);
    }

    pub fn give_if(&self, condition: Value, result: impl FnOnce() -> Value) {
        let after = self.fork(condition);
        self.ret(result());
        self.move_to_end(after);
    }

    /// Runs `body` with each index below `count`.
    pub fn repeat(&self, count: Value, body: impl FnOnce(Value)) {
        let (zero, before) = (Value::zero(count.ty()), self.block());
        let after = self.fork(self.compare(Predicate::LLVMIntNE, count, zero));
        let (start, index) = (self.block(), self.phi(count.ty()));
        body(index);
        let next = self.arithmetic(Opcode::LLVMAdd, index, Value::integer(64, 1));
        index.add_incoming(zero, before);
        index.add_incoming(next, self.block());
        self.branch_if(self.compare(Predicate::LLVMIntEQ, next, count), after, start);
        self.move_to_end(after);
    }
}
