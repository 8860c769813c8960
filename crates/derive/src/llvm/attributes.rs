//! Attributes of functions and calls.

use super::{Value, call, context, text};
use llvm_sys::prelude::LLVMAttributeRef;

/// LLVM's encoding of `memory(inaccessiblemem: readwrite)`.
pub const HIDDEN_MEMORY: u64 = 0b1100;
/// The same with `argmem: readwrite`.
pub const ARGUMENTS_AND_HIDDEN: u64 = 0b1111;

#[derive(Clone, Copy)]
pub enum Place {
    Function,
    Result,
    Parameter(usize),
}

impl Place {
    fn index(self) -> u32 {
        match self {
            Self::Function => llvm_sys::LLVMAttributeFunctionIndex,
            Self::Result => llvm_sys::LLVMAttributeReturnIndex,
            Self::Parameter(index) => index as u32 + 1,
        }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Attribute(LLVMAttributeRef);

/// Zero for a name that is not one of LLVM's own attributes.
fn built_in_kind(name: &str) -> u32 {
    call!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()))
}

/// The attribute which says, with the number zero, that a function does not keep a pointer.
pub fn captures() -> &'static str {
    if super::major() < 21 { "nocapture" } else { "captures" }
}

impl Attribute {
    pub fn flag(name: &str) -> Self {
        match built_in_kind(name) {
            0 => Self::with_text(name, ""),
            kind => Self(call!(LLVMCreateEnumAttribute(context(), kind, 0))),
        }
    }

    pub fn with_number(name: &str, value: u64) -> Self {
        Self(call!(LLVMCreateEnumAttribute(context(), built_in_kind(name), value)))
    }

    pub fn with_text(name: &str, value: &str) -> Self {
        let (name_length, value_length) = (name.len() as u32, value.len() as u32);
        Self(call!(LLVMCreateStringAttribute(
            context(),
            name.as_ptr().cast(),
            name_length,
            value.as_ptr().cast(),
            value_length
        )))
    }

    pub fn number(self) -> u64 {
        call!(LLVMGetEnumAttributeValue(self.0))
    }

    pub fn text(self) -> String {
        let mut length = 0;
        text(call!(LLVMGetStringAttributeValue(self.0, &raw mut length)), length as usize)
    }
}

/// Each of these takes a function or a call.
impl Value {
    pub fn attribute(self, place: Place, name: &str) -> Option<Attribute> {
        let (index, start, length) = (place.index(), name.as_ptr().cast(), name.len() as u32);
        let found = match (self.is_function(), built_in_kind(name)) {
            (true, 0) => call!(LLVMGetStringAttributeAtIndex(self.0, index, start, length)),
            (true, kind) => call!(LLVMGetEnumAttributeAtIndex(self.0, index, kind)),
            (false, 0) => call!(LLVMGetCallSiteStringAttribute(self.0, index, start, length)),
            (false, kind) => call!(LLVMGetCallSiteEnumAttribute(self.0, index, kind)),
        };
        (!found.is_null()).then_some(Attribute(found))
    }

    pub fn add_attribute(self, place: Place, attribute: Attribute) {
        if self.is_function() {
            call!(LLVMAddAttributeAtIndex(self.0, place.index(), attribute.0));
        } else {
            call!(LLVMAddCallSiteAttribute(self.0, place.index(), attribute.0));
        }
    }

    pub fn remove_attribute(self, place: Place, name: &str) {
        let (index, start, length) = (place.index(), name.as_ptr().cast(), name.len() as u32);
        match (self.is_function(), built_in_kind(name)) {
            (true, 0) => call!(LLVMRemoveStringAttributeAtIndex(self.0, index, start, length)),
            (true, kind) => call!(LLVMRemoveEnumAttributeAtIndex(self.0, index, kind)),
            (false, 0) => call!(LLVMRemoveCallSiteStringAttribute(self.0, index, start, length)),
            (false, kind) => call!(LLVMRemoveCallSiteEnumAttribute(self.0, index, kind)),
        }
    }

    pub fn copy_attributes(self, place: Place, from: Value, from_place: Place) {
        let index = from_place.index();
        let mut attributes = Vec::new();
        if from.is_function() {
            attributes.resize(
                call!(LLVMGetAttributeCountAtIndex(from.0, index)) as usize,
                std::ptr::null_mut(),
            );
            call!(LLVMGetAttributesAtIndex(from.0, index, attributes.as_mut_ptr()));
        } else {
            attributes.resize(
                call!(LLVMGetCallSiteAttributeCount(from.0, index)) as usize,
                std::ptr::null_mut(),
            );
            call!(LLVMGetCallSiteAttributes(from.0, index, attributes.as_mut_ptr()));
        }
        for attribute in attributes {
            self.add_attribute(place, Attribute(attribute));
        }
    }

    /// Copies the attributes of the result and of every parameter.
    pub fn copy_signature_attributes(self, from: Value) {
        let count =
            if from.is_function() { from.parameters().len() } else { from.arguments().len() };
        for place in (0..count).map(Place::Parameter).chain([Place::Result]) {
            self.copy_attributes(place, from, place);
        }
    }

    pub fn has_flag(self, name: &str) -> bool {
        self.attribute(Place::Function, name).is_some()
    }

    pub fn add_flag(self, name: &str) {
        self.add_attribute(Place::Function, Attribute::flag(name));
    }

    pub fn remove_flag(self, name: &str) {
        self.remove_attribute(Place::Function, name);
    }

    pub fn returns_in_memory(self) -> bool {
        self.attribute(Place::Parameter(0), "sret").is_some()
    }
}
