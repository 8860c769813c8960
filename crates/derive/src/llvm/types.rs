//! Types and their layout in memory.

use super::{c_text, call, context};
use llvm_sys::LLVMTypeKind::*;
use llvm_sys::prelude::LLVMTypeRef;
use llvm_sys::target::LLVMTargetDataRef;
use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Type(pub(super) LLVMTypeRef);

impl Type {
    pub fn void() -> Self {
        Self(call!(LLVMVoidTypeInContext(context())))
    }

    pub fn pointer() -> Self {
        Self(call!(LLVMPointerTypeInContext(context(), 0)))
    }

    pub fn integer(bits: u32) -> Self {
        Self(call!(LLVMIntTypeInContext(context(), bits)))
    }

    pub fn array(self, length: u64) -> Self {
        Self(call!(LLVMArrayType2(self.0, length)))
    }

    /// The type of functions that return `self`.
    pub fn function(self, parameters: &[Type]) -> Self {
        Self(call!(LLVMFunctionType(self.0, parameters.as_ptr() as _, parameters.len() as _, 0)))
    }

    pub fn float(bits: u64) -> Option<Self> {
        match bits {
            32 => Some(Self(call!(LLVMFloatTypeInContext(context())))),
            64 => Some(Self(call!(LLVMDoubleTypeInContext(context())))),
            _ => None,
        }
    }

    pub fn structure(fields: &[Type], is_packed: bool) -> Self {
        Self(call!(LLVMStructTypeInContext(
            context(),
            fields.as_ptr() as _,
            fields.len() as _,
            is_packed.into()
        )))
    }

    /// Empty for anything but a named struct.
    pub fn name(self) -> String {
        if self.is_struct() { c_text(call!(LLVMGetStructName(self.0))) } else { String::new() }
    }

    fn kind(self) -> llvm_sys::LLVMTypeKind {
        call!(LLVMGetTypeKind(self.0))
    }

    pub fn address_space(self) -> u32 {
        call!(LLVMGetPointerAddressSpace(self.0))
    }

    pub fn is_void(self) -> bool {
        self.kind() == LLVMVoidTypeKind
    }

    pub fn is_pointer(self) -> bool {
        self.kind() == LLVMPointerTypeKind
    }

    pub fn is_function(self) -> bool {
        self.kind() == LLVMFunctionTypeKind
    }

    pub fn is_struct(self) -> bool {
        self.kind() == LLVMStructTypeKind
    }

    pub fn is_vector(self) -> bool {
        self.kind() == LLVMVectorTypeKind
    }

    pub fn is_sized(self) -> bool {
        call!(LLVMTypeIsSized(self.0)) != 0
    }

    pub fn float_bits(self) -> Option<u32> {
        match self.kind() {
            LLVMHalfTypeKind | LLVMBFloatTypeKind => Some(16),
            LLVMFloatTypeKind => Some(32),
            LLVMDoubleTypeKind => Some(64),
            LLVMX86_FP80TypeKind => Some(80),
            LLVMFP128TypeKind | LLVMPPC_FP128TypeKind => Some(128),
            _ => None,
        }
    }

    pub fn is_float(self) -> bool {
        self.float_bits().is_some()
    }

    /// An integer, or a vector of them.
    pub fn is_integer(self) -> bool {
        self.scalar().integer_bits().is_some()
    }

    /// The element type of a vector, and any other type itself.
    pub fn scalar(self) -> Self {
        self.sequence().filter(|_| self.is_vector()).map_or(self, |(element, _)| element)
    }

    pub fn integer_bits(self) -> Option<u32> {
        (self.kind() == LLVMIntegerTypeKind).then(|| call!(LLVMGetIntTypeWidth(self.0)))
    }

    /// The element type and length of an array or vector.
    pub fn sequence(self) -> Option<(Type, u64)> {
        let length = match self.kind() {
            LLVMArrayTypeKind => call!(LLVMGetArrayLength2(self.0)),
            LLVMVectorTypeKind => call!(LLVMGetVectorSize(self.0)).into(),
            _ => return None,
        };
        Some((Self(call!(LLVMGetElementType(self.0))), length))
    }

    pub fn fields(self) -> Vec<Type> {
        let count = if self.is_struct() { call!(LLVMCountStructElementTypes(self.0)) } else { 0 };
        (0..count).map(|index| Self(call!(LLVMStructGetTypeAtIndex(self.0, index)))).collect()
    }

    /// Whether this type, or any type nested in it, passes `test`.
    pub fn contains(self, test: fn(Type) -> bool) -> bool {
        test(self)
            || self.sequence().is_some_and(|(element, _)| element.contains(test))
            || self.fields().into_iter().any(|field| field.contains(test))
    }

    pub fn result(self) -> Type {
        Self(call!(LLVMGetReturnType(self.0)))
    }

    pub fn parameters(self) -> Vec<Type> {
        let mut types = vec![self; call!(LLVMCountParamTypes(self.0)) as usize];
        call!(LLVMGetParamTypes(self.0, types.as_mut_ptr().cast()));
        types
    }

    pub fn is_variadic(self) -> bool {
        call!(LLVMIsFunctionVarArg(self.0)) != 0
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&c_text(call!(LLVMPrintTypeToString(self.0))))
    }
}

#[derive(Clone, Copy)]
pub struct Layout(pub(super) LLVMTargetDataRef);

impl Layout {
    /// The distance between elements of an array of `of`.
    pub fn size(self, of: Type) -> u64 {
        call!(LLVMABISizeOfType(self.0, of.0))
    }

    /// Without the padding at the end.
    pub fn stored_size(self, of: Type) -> u64 {
        if of.is_sized() { call!(LLVMStoreSizeOfType(self.0, of.0)) } else { 0 }
    }

    pub fn field_offset(self, of: Type, field: usize) -> u64 {
        call!(LLVMOffsetOfElement(self.0, of.0, field as u32))
    }
}
