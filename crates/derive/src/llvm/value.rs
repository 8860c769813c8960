//! Values in general, constants, and globals.

use super::{Block, Linkage, Module, Type, c_text, call, context, list, outcome, text};
use anyhow::Result;
use llvm_sys::prelude::LLVMValueRef;
use llvm_sys::{LLVMUnnamedAddr, LLVMValueKind::*, LLVMVisibility};
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value(pub(super) LLVMValueRef);

impl Value {
    pub(super) fn present(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    fn kind(self) -> llvm_sys::LLVMValueKind {
        call!(LLVMGetValueKind(self.0))
    }

    pub fn ty(self) -> Type {
        Type(call!(LLVMTypeOf(self.0)))
    }

    pub fn name(self) -> String {
        let mut length = 0;
        text(call!(LLVMGetValueName2(self.0, &raw mut length)), length)
    }

    pub fn set_name(self, name: &str) {
        call!(LLVMSetValueName2(self.0, name.as_ptr().cast(), name.len()));
    }

    pub fn is_function(self) -> bool {
        self.kind() == LLVMFunctionValueKind
    }

    pub fn is_variable(self) -> bool {
        self.kind() == LLVMGlobalVariableValueKind
    }

    pub fn is_alias(self) -> bool {
        self.kind() == LLVMGlobalAliasValueKind
    }

    pub fn is_parameter(self) -> bool {
        self.kind() == LLVMArgumentValueKind
    }

    pub fn is_instruction(self) -> bool {
        self.kind() == LLVMInstructionValueKind
    }

    pub fn is_expression(self) -> bool {
        self.kind() == LLVMConstantExprValueKind
    }

    pub fn is_aggregate(self) -> bool {
        matches!(
            self.kind(),
            LLVMConstantArrayValueKind | LLVMConstantStructValueKind | LLVMConstantVectorValueKind
        )
    }

    pub fn is_global(self) -> bool {
        !call!(LLVMIsAGlobalValue(self.0)).is_null()
    }

    pub fn is_constant(self) -> bool {
        call!(LLVMIsConstant(self.0)) != 0
    }

    pub fn operand(self, index: usize) -> Value {
        Self(call!(LLVMGetOperand(self.0, index as u32)))
    }

    pub fn set_operand(self, index: usize, value: Value) {
        call!(LLVMSetOperand(self.0, index as u32, value.0));
    }

    pub fn operands(self) -> Vec<Value> {
        let is_user = !call!(LLVMIsAUser(self.0)).is_null();
        let count = if is_user { call!(LLVMGetNumOperands(self.0)) } else { 0 };
        (0..count as usize).map(|index| self.operand(index)).collect()
    }

    /// Lists a user once for each use.
    pub fn users(self) -> Vec<Value> {
        if self.is_global() {
            call!(GlueRemoveDeadConstantUsers(self.0));
        }
        list(call!(LLVMGetFirstUse(self.0)), |used| call!(LLVMGetNextUse(used)))
            .map(|used| Self(call!(LLVMGetUser(used))))
            .collect()
    }

    pub fn replace_uses_with(self, other: Value) {
        call!(LLVMReplaceAllUsesWith(self.0, other.0));
    }

    /// Removes an instruction, function or variable that nothing uses.
    pub fn erase(self) {
        match self.kind() {
            LLVMFunctionValueKind => call!(LLVMDeleteFunction(self.0)),
            LLVMGlobalVariableValueKind => call!(LLVMDeleteGlobal(self.0)),
            _ => call!(LLVMInstructionEraseFromParent(self.0)),
        }
    }

    pub fn alignment(self) -> u32 {
        call!(LLVMGetAlignment(self.0))
    }

    pub fn set_alignment(self, bytes: u32) {
        call!(LLVMSetAlignment(self.0, bytes));
    }
}

pub fn word(value: u64) -> Value {
    Value::integer(64, value)
}

/// Constants.
impl Value {
    pub fn zero(of: Type) -> Self {
        Self(call!(LLVMConstNull(of.0)))
    }

    pub fn integer(bits: u32, value: u64) -> Self {
        Self(call!(LLVMConstInt(Type::integer(bits).0, value, 0)))
    }

    pub fn number(of: Type, value: f64) -> Self {
        Self(call!(LLVMConstReal(of.0, value)))
    }

    pub fn as_number(self) -> Option<f64> {
        let is_number = !call!(LLVMIsAConstantFP(self.0)).is_null();
        is_number.then(|| call!(LLVMConstRealGetDouble(self.0, &mut 0)))
    }

    pub fn string(text: &str) -> Self {
        Self(call!(LLVMConstStringInContext2(context(), text.as_ptr().cast(), text.len(), 0)))
    }

    /// A constant array or struct.
    pub fn aggregate(of: Type, elements: &[Value]) -> Self {
        let start = elements.as_ptr() as *mut LLVMValueRef;
        Self(match of.sequence() {
            Some((element, _)) => call!(LLVMConstArray2(element.0, start, elements.len() as u64)),
            None => call!(LLVMConstNamedStruct(of.0, start, elements.len() as u32)),
        })
    }

    pub fn as_integer(self) -> Option<i64> {
        (self.kind() == LLVMConstantIntValueKind && self.ty().integer_bits()? <= 64)
            .then(|| call!(LLVMConstIntGetSExtValue(self.0)))
    }

    /// The bytes of a constant integer of up to 128 bits, lowest first. Other values have none.
    pub fn integer_bytes(self) -> Vec<u8> {
        let bits = self
            .ty()
            .integer_bits()
            .filter(|_| self.kind() == LLVMConstantIntValueKind)
            .unwrap_or(0);
        // The C API gives only 64 bits.
        let wide = || self.to_string().rsplit(' ').next()?.parse::<i128>().ok();
        let number = self.as_integer().map(i128::from).or_else(|| (bits > 64).then(wide)?);
        number.map_or(Vec::new(), |number| {
            number.to_le_bytes().into_iter().take(bits.div_ceil(8) as usize).collect()
        })
    }

    pub fn is_null(self) -> bool {
        call!(LLVMIsNull(self.0)) != 0
    }

    /// The function that has this parameter.
    pub fn parent(self) -> Value {
        Self(call!(LLVMGetParamParent(self.0)))
    }

    /// The globals that a constant mentions, without looking into them.
    pub fn mentioned_globals(self) -> Vec<Value> {
        if self.is_global() {
            vec![self]
        } else if self.is_expression() || self.is_aggregate() {
            self.operands().into_iter().flat_map(Self::mentioned_globals).collect()
        } else {
            Vec::new()
        }
    }
}

/// Globals.
impl Value {
    pub fn module(self) -> Module {
        Module(call!(LLVMGetGlobalParent(self.0)))
    }

    /// The function type of a function, or the type of a variable's contents.
    pub fn value_type(self) -> Type {
        Type(call!(LLVMGlobalGetValueType(self.0)))
    }

    pub fn is_declaration(self) -> bool {
        call!(LLVMIsDeclaration(self.0)) != 0
    }

    pub fn linkage(self) -> Linkage {
        call!(LLVMGetLinkage(self.0))
    }

    /// Also takes the global out of its COMDAT group, which was chosen for the old linkage.
    pub fn set_linkage(self, linkage: Linkage) {
        if self.is_function() || self.is_variable() {
            call!(LLVMSetComdat(self.0, std::ptr::null_mut()));
        }
        self.set_linkage_in_group(linkage);
    }

    pub fn set_linkage_in_group(self, linkage: Linkage) {
        call!(LLVMSetLinkage(self.0, linkage));
    }

    pub fn is_local(self) -> bool {
        matches!(self.linkage(), Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage)
    }

    /// Whether every other definition of this symbol is promised to mean the same.
    pub fn is_one_of_equals(self) -> bool {
        use Linkage::*;
        matches!(
            self.linkage(),
            LLVMLinkOnceODRLinkage | LLVMWeakODRLinkage | LLVMAvailableExternallyLinkage
        )
    }

    /// Whether the object file may leave this definition out.
    pub fn is_discardable(self) -> bool {
        use Linkage::*;
        self.is_local()
            || matches!(
                self.linkage(),
                LLVMLinkOnceODRLinkage | LLVMLinkOnceAnyLinkage | LLVMAvailableExternallyLinkage
            )
    }

    /// Leaves a declaration to the dynamic loader.
    pub fn reveal(self) {
        call!(LLVMSetVisibility(self.0, LLVMVisibility::LLVMDefaultVisibility));
        self.set_dso_local(false);
    }

    pub fn hide(self) {
        call!(LLVMSetVisibility(self.0, LLVMVisibility::LLVMHiddenVisibility));
    }

    /// Whether the compiler was told that the dynamic loader cannot override this symbol.
    pub fn is_dso_local(self) -> bool {
        call!(GlueIsDsoLocal(self.0))
    }

    pub fn set_dso_local(self, local: bool) {
        call!(GlueSetDsoLocal(self.0, local));
    }

    pub fn has_significant_address(self) -> bool {
        call!(LLVMGetUnnamedAddress(self.0)) != LLVMUnnamedAddr::LLVMGlobalUnnamedAddr
    }

    /// Reads the body of a function in a lazily read module.
    pub fn materialize(self) -> Result<()> {
        outcome(call!(GlueMaterialize(self.0)))
    }

    /// Makes a function or variable a declaration.
    pub fn drop_definition(self) {
        if self.is_function() {
            call!(GlueDeleteBody(self.0));
        } else {
            call!(LLVMSetInitializer(self.0, std::ptr::null_mut()));
        }
        call!(LLVMGlobalClearMetadata(self.0));
        call!(LLVMSetSection(self.0, c"".as_ptr()));
        self.set_linkage(Linkage::LLVMExternalLinkage);
    }

    pub fn initializer(self) -> Option<Value> {
        self.is_variable().then(|| Self::present(call!(LLVMGetInitializer(self.0))))?
    }

    pub fn set_initializer(self, value: Value) {
        call!(LLVMSetInitializer(self.0, value.0));
    }

    pub fn is_read_only(self) -> bool {
        self.is_variable() && call!(LLVMIsGlobalConstant(self.0)) != 0
    }

    pub fn set_read_only(self, read_only: bool) {
        call!(LLVMSetGlobalConstant(self.0, read_only.into()));
    }

    pub fn copy_thread_locality(self, from: Value) {
        call!(LLVMSetThreadLocalMode(self.0, call!(LLVMGetThreadLocalMode(from.0))));
    }

    pub fn is_thread_local(self) -> bool {
        self.is_variable() && call!(LLVMIsThreadLocal(self.0)) != 0
    }

    /// The calling convention of a function or a call.
    pub fn convention(self) -> u32 {
        if self.is_call() {
            call!(LLVMGetInstructionCallConv(self.0))
        } else {
            call!(LLVMGetFunctionCallConv(self.0))
        }
    }

    pub fn set_convention(self, convention: u32) {
        if self.is_call() {
            call!(LLVMSetInstructionCallConv(self.0, convention))
        } else {
            call!(LLVMSetFunctionCallConv(self.0, convention))
        }
    }

    /// A variable of this function to stand for a block of the heap.
    pub fn add_block_on_stack(self, ty: Type) -> Value {
        // `tail` promises that a call touches none of its caller's variables.
        for step in self.calls().into_iter().filter(|step| step.is(super::Opcode::LLVMCall)) {
            call!(LLVMSetTailCall(step.0, 0));
        }
        let variable = super::Builder::before(self.blocks()[0].instructions()[0]).variable(ty);
        variable.set_alignment(16);
        variable
    }

    pub fn make_thread_local(self) {
        call!(LLVMSetThreadLocal(self.0, 1));
    }

    pub fn is_intrinsic(self) -> bool {
        self.is_function() && call!(LLVMGetIntrinsicID(self.0)) != 0
    }

    pub fn parameters(self) -> Vec<Value> {
        list(call!(LLVMGetFirstParam(self.0)), |parameter| call!(LLVMGetNextParam(parameter)))
            .map(Self)
            .collect()
    }

    pub fn blocks(self) -> Vec<Block> {
        list(call!(LLVMGetFirstBasicBlock(self.0)), |block| call!(LLVMGetNextBasicBlock(block)))
            .map(Block)
            .collect()
    }

    pub fn set_personality(self, personality: Value) {
        call!(LLVMSetPersonalityFn(self.0, personality.0));
    }

    pub fn add_block(self) -> Block {
        Block(call!(LLVMAppendBasicBlockInContext(context(), self.0, c"".as_ptr())))
    }

    pub fn instructions(self) -> Vec<Value> {
        self.blocks().into_iter().flat_map(Block::instructions).collect()
    }

    pub fn calls(self) -> Vec<Value> {
        self.instructions().into_iter().filter(|instruction| instruction.is_call()).collect()
    }

    /// The calls of which this function is the callee.
    pub fn callers(self) -> Vec<Value> {
        let users = self.users().into_iter().filter(|user| user.callee() == Some(self));
        users.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    /// Turns the constant expressions through which instructions use this global into instructions.
    pub fn expand_constant_users(self) {
        call!(GlueExpandConstantUsers(self.0));
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&c_text(call!(LLVMPrintValueToString(self.0))))
    }
}
