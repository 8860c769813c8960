//! Instructions and basic blocks.

use super::{Builder, Opcode, Place, Predicate, Type, Value, call, list};
use llvm_sys::prelude::LLVMBasicBlockRef;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Block(pub(super) LLVMBasicBlockRef);

impl Block {
    /// Gives a new block through which all its edges to `next` then go.
    pub fn split_edges_to(self, next: Self) -> Self {
        Self(call!(GlueSplitEdges(self.0, next.0)))
    }

    pub fn instructions(self) -> Vec<Value> {
        list(call!(LLVMGetFirstInstruction(self.0)), |item| call!(LLVMGetNextInstruction(item)))
            .map(Value)
            .collect()
    }

    pub fn function(self) -> Value {
        Value(call!(LLVMGetBasicBlockParent(self.0)))
    }

    pub fn terminator(self) -> Value {
        Value(call!(LLVMGetBasicBlockTerminator(self.0)))
    }

    pub fn predecessors(self) -> Vec<Block> {
        let users = Value(call!(LLVMBasicBlockAsValue(self.0))).users().into_iter();
        users.filter(|user| user.is_instruction()).map(Value::block).collect()
    }

    pub fn successors(self) -> Vec<Block> {
        let end = self.terminator().0;
        (0..call!(LLVMGetNumSuccessors(end)))
            .map(|index| Self(call!(LLVMGetSuccessor(end, index))))
            .collect()
    }
}

impl Value {
    /// The operation of an instruction or a constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        if self.is_instruction() {
            Some(call!(LLVMGetInstructionOpcode(self.0)))
        } else {
            self.is_expression().then(|| call!(LLVMGetConstOpcode(self.0)))
        }
    }

    pub fn is(self, opcode: Opcode) -> bool {
        self.opcode() == Some(opcode)
    }

    pub fn block(self) -> Block {
        Block(call!(LLVMGetInstructionParent(self.0)))
    }

    /// A function's first instruction after its variables.
    pub fn first_step(self) -> Value {
        let entry = self.blocks()[0];
        entry
            .instructions()
            .into_iter()
            .find(|instruction| !instruction.is(Opcode::LLVMAlloca))
            .unwrap_or(entry.terminator())
    }

    /// The function that holds this instruction.
    pub fn function(self) -> Value {
        self.block().function()
    }

    /// Moves this instruction and those after it to a new block, to which the old one branches.
    pub fn split_block(self) -> Block {
        Block(call!(GlueSplitBlock(self.0)))
    }

    /// The instructions with which this function returns.
    pub fn returns(self) -> impl Iterator<Item = Value> {
        self.blocks().into_iter().map(Block::terminator).filter(|end| end.is(Opcode::LLVMRet))
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Some(Opcode::LLVMCall | Opcode::LLVMInvoke))
    }

    pub fn called_value(self) -> Value {
        Self(call!(LLVMGetCalledValue(self.0)))
    }

    /// The function that this value calls, if it is a direct call.
    pub fn callee(self) -> Option<Value> {
        self.is_call().then(|| self.called_value()).filter(|called| called.is_function())
    }

    pub fn is_call_of(self, name: &str) -> bool {
        self.callee().is_some_and(|callee| callee.name() == name)
    }

    /// Whether this calls a function whose name has this prefix, as each form of an intrinsic does.
    pub fn calls_family(self, prefix: &str) -> bool {
        self.callee().is_some_and(|callee| callee.name().starts_with(prefix))
    }

    pub fn is_indirect_call(self) -> bool {
        self.is_call() && self.callee().is_none() && self.called_value().assembly().is_none()
    }

    /// The text and the constraints of inline assembly.
    pub fn assembly(self) -> Option<(String, String)> {
        let mut length = 0;
        (!call!(LLVMIsAInlineAsm(self.0)).is_null()).then(|| {
            let code =
                super::text(call!(LLVMGetInlineAsmAsmString(self.0, &raw mut length)), length);
            (
                code,
                super::text(
                    call!(LLVMGetInlineAsmConstraintString(self.0, &raw mut length)),
                    length,
                ),
            )
        })
    }

    pub fn set_callee(self, function: Value) {
        self.set_operand(call!(LLVMGetNumOperands(self.0)) as usize - 1, function);
    }

    pub fn called_type(self) -> Type {
        Type(call!(LLVMGetCalledFunctionType(self.0)))
    }

    pub fn arguments(self) -> Vec<Value> {
        (0..call!(LLVMGetNumArgOperands(self.0)) as usize)
            .map(|index| self.operand(index))
            .collect()
    }

    /// Replaces this call or invoke with one of `function`. Each argument comes with the index of
    /// the old argument whose attributes it keeps.
    pub fn redirect(self, function: Value, arguments: &[(Value, Option<usize>)]) -> Value {
        let values: Vec<_> = arguments.iter().map(|&(value, _)| value).collect();
        let builder = Builder::before(self);
        let new = if self.is(Opcode::LLVMInvoke) {
            let normal = Block(call!(LLVMGetNormalDest(self.0)));
            builder.invoke(function, &values, normal, Block(call!(LLVMGetUnwindDest(self.0))))
        } else {
            builder.call(function, &values)
        };
        for (index, &(_, old)) in arguments.iter().enumerate() {
            if let Some(old) = old {
                new.copy_attributes(Place::Parameter(index), self, Place::Parameter(old));
            }
        }
        new.copy_attributes(Place::Result, self, Place::Result);
        self.replace_and_erase(new);
        new
    }

    pub fn replace_and_erase(self, replacement: Value) {
        if !self.ty().is_void() {
            self.replace_uses_with(replacement);
        }
        self.erase();
    }

    /// Turns an invoke into a call, past which exceptions go straight to the caller.
    pub fn without_landing_pad(self) -> Value {
        if self.is(Opcode::LLVMInvoke) { Self(call!(GlueInvokeToCall(self.0))) } else { self }
    }

    /// Removes a call or invoke that will never run.
    pub fn remove_call(self) {
        let call = self.without_landing_pad();
        call.replace_and_erase(if call.ty().is_void() { call } else { Value::zero(call.ty()) });
    }

    pub fn move_before(self, other: Value) {
        let builder = super::Builder::before(other);
        call!(LLVMInstructionRemoveFromParent(self.0));
        call!(LLVMInsertIntoBuilder(builder.0, self.0));
    }

    pub fn copy_fast_math(self, from: Value) {
        from.fast_math().into_iter().for_each(|flags| call!(LLVMSetFastMathFlags(self.0, flags)));
    }

    pub fn inline(self) -> bool {
        call!(GlueInline(self.0))
    }

    /// The type that an alloca allocates or a GEP indexes.
    pub fn element_type(self) -> Type {
        Type(match self.opcode() {
            Some(Opcode::LLVMAlloca) => call!(LLVMGetAllocatedType(self.0)),
            _ => call!(LLVMGetGEPSourceElementType(self.0)),
        })
    }

    /// Clears the fast-math flags in `mask`, if this instruction can have any.
    pub fn clear_fast_math(self, mask: u32) {
        if let Some(flags) = self.fast_math() {
            call!(GlueSetFastMathFlags(self.0, flags & !mask));
        }
    }

    pub fn fast_math(self) -> Option<u32> {
        (call!(LLVMCanValueUseFastMathFlags(self.0)) != 0)
            .then(|| call!(LLVMGetFastMathFlags(self.0)))
    }

    /// Passes this instruction's result through `wrap` before any of its present users see it.
    pub fn wrap_result(self, wrap: impl FnOnce(&Builder) -> Value) {
        let users = self.users();
        let wrapped = wrap(&Builder::after(self));
        users.into_iter().for_each(|user| user.replace_operand(self, wrapped));
    }

    pub fn replace_operand(self, old: Value, new: Value) {
        for (index, _) in
            self.operands().into_iter().enumerate().filter(|&(_, operand)| operand == old)
        {
            self.set_operand(index, new);
        }
    }

    /// The address and the type of a load or a store.
    pub fn access(self) -> Option<(Value, Type)> {
        match self.opcode()? {
            Opcode::LLVMLoad => Some((self.operand(0), self.ty())),
            Opcode::LLVMStore => Some((self.operand(1), self.operand(0).ty())),
            _ => None,
        }
    }

    /// The lanes that a shuffle picks. One that does not matter is negative.
    pub fn mask(self) -> Vec<i32> {
        (0..call!(LLVMGetNumMaskElements(self.0)))
            .map(|lane| call!(LLVMGetMaskValue(self.0, lane)))
            .collect()
    }

    /// The path to the part that an `extractvalue` or an `insertvalue` is about.
    pub fn indices(self) -> Vec<u64> {
        let (start, count) = (call!(LLVMGetIndices(self.0)), call!(LLVMGetNumIndices(self.0)));
        // SAFETY: LLVM gave this pointer and length together.
        unsafe { std::slice::from_raw_parts(start, count as usize) }
            .iter()
            .map(|&index| index.into())
            .collect()
    }

    /// Whether a load or store is neither volatile nor atomic.
    pub fn is_plain_access(self) -> bool {
        call!(LLVMGetVolatile(self.0)) == 0
            && call!(LLVMGetOrdering(self.0))
                == llvm_sys::LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic
    }

    /// What an `icmp` tests.
    pub fn predicate(self) -> Predicate {
        call!(LLVMGetICmpPredicate(self.0))
    }

    /// Whether the operands of an `or` have no bit in common.
    pub fn is_disjoint(self) -> bool {
        call!(LLVMGetIsDisjoint(self.0)) != 0
    }

    pub fn incoming(self) -> Vec<(Value, Block)> {
        (0..)
            .zip(self.operands())
            .map(|(index, value)| (value, Block(call!(LLVMGetIncomingBlock(self.0, index)))))
            .collect()
    }

    pub fn add_incoming(self, value: Value, from: Block) {
        let (mut value, mut from) = (value.0, from.0);
        call!(LLVMAddIncoming(self.0, &raw mut value, &raw mut from, 1));
    }
}

/// Address arithmetic.
impl Value {
    /// What a GEP adds to its base: a constant, and the size of the step of each variable index.
    pub fn gep_offset(self, layout: super::Layout) -> (i64, Vec<(Value, u64)>) {
        let (mut constant, mut steps) = (0i64, Vec::new());
        let mut indexed = self.element_type().array(0);
        for index in self.operands().into_iter().skip(1) {
            if let Some((element, _)) = indexed.sequence() {
                match index.as_integer() {
                    Some(count) => {
                        constant = constant
                            .wrapping_add(count.wrapping_mul(layout.size(element).cast_signed()))
                    }
                    None => steps.push((index, layout.size(element))),
                }
                indexed = element;
            } else {
                let field = index.as_integer().unwrap_or(0) as usize;
                constant += layout.field_offset(indexed, field).cast_signed();
                indexed = indexed.fields()[field];
            }
        }
        (constant, steps)
    }

    /// The pointer that this one is derived from by GEPs, and the distance if it is constant.
    pub fn base_and_offset(self, layout: super::Layout) -> (Value, Option<i64>) {
        if !self.is(Opcode::LLVMGetElementPtr) {
            return (self, Some(0));
        }
        let ((base, before), (constant, steps)) =
            (self.operand(0).base_and_offset(layout), self.gep_offset(layout));
        (base, before.filter(|_| steps.is_empty()).map(|before| before.wrapping_add(constant)))
    }
}
