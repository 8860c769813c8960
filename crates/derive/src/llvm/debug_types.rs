//! The types that debug information declares.

use super::{Type, Value, call, major};
use llvm_sys::debuginfo::LLVMMetadataKind::{self, *};
use llvm_sys::prelude::LLVMMetadataRef;

/// Operands of LLVM's variables and functions.
const SCOPE: usize = 1;
const NAME: usize = 2;
const TYPE: usize = 3;
const PARAMETERS_OF_FUNCTION: usize = 9;

/// Operands of a type, counted from the first that only some kinds of type have.
const BASE_TYPE: usize = 0;
const ELEMENTS: usize = 1;
const TAG_VALUE: usize = 1;
const PARAMETERS_OF_TYPE: usize = 3;
const DISCRIMINANT: usize = 5;

/// DWARF's tags.
const ARRAY: u16 = 0x01;
const ENUMERATION: u16 = 0x04;
const POINTERS: [u16; 3] = [0x0f, 0x10, 0x42];
const MEMBERS: [u16; 2] = [0x0d, 0x1c];
const STRUCTURES: [u16; 2] = [0x02, 0x13];
const VARIANTS: u16 = 0x33;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct DebugType(Value);

pub enum DebugKind {
    Basic,
    Enumeration,
    Pointer,
    Array,
    Struct,
    Other,
}

pub struct Member {
    pub name: String,
    pub offset: u64,
    pub ty: DebugType,
}

fn nodes(list: Option<Value>) -> impl Iterator<Item = Value> {
    (0..).map_while(move |index| list?.node_operand(index))
}

fn type_parameters(list: Option<Value>) -> Vec<DebugType> {
    nodes(list).filter_map(|parameter| DebugType::of(parameter.node_operand(1))).collect()
}

impl Value {
    /// The local variables of this function that have a declared type.
    pub fn declared_variables(self) -> Vec<(Value, DebugType)> {
        let declared = |instruction: Value| {
            (0..).map_while(move |index| {
                let mut storage = std::ptr::null_mut();
                let variable = call!(GlueDeclaredVariable(instruction.0, index, &raw mut storage));
                Some((Self::present(variable)?, storage))
            })
        };
        let typed = |(variable, storage): (Self, _)| {
            Some((Self::present(storage)?, DebugType::of(variable.node_operand(TYPE))?))
        };
        self.instructions().into_iter().flat_map(declared).filter_map(typed).collect()
    }

    /// The types that a generic function was instantiated with.
    pub fn type_parameters(self) -> Vec<DebugType> {
        type_parameters(
            self.metadata("dbg").and_then(|function| function.node_operand(PARAMETERS_OF_FUNCTION)),
        )
    }

    /// The declared type of a global variable.
    pub fn declared_type(self) -> Option<DebugType> {
        DebugType::of(self.metadata("dbg")?.node_operand(0)?.node_operand(TYPE))
    }
}

impl DebugType {
    /// Looks through typedefs, qualifiers and members.
    fn of(node: Option<Value>) -> Option<Self> {
        let ty = Self(node?);
        match ty.kind() {
            LLVMDIDerivedTypeMetadataKind if !POINTERS.contains(&ty.tag()) => ty.base(),
            LLVMDIDerivedTypeMetadataKind
            | LLVMDIBasicTypeMetadataKind
            | LLVMDICompositeTypeMetadataKind => Some(ty),
            _ => None,
        }
    }

    fn raw(self) -> LLVMMetadataRef {
        call!(LLVMValueAsMetadata(self.0.0))
    }

    fn kind(self) -> LLVMMetadataKind {
        call!(LLVMGetMetadataKind(self.raw()))
    }

    fn tag(self) -> u16 {
        call!(LLVMGetDINodeTag(self.raw()))
    }

    fn operand(self, index: usize) -> Option<Value> {
        // Since LLVM 21, a type's size and offset are operands too.
        self.0.node_operand(index + if major() < 21 { 3 } else { 5 })
    }

    pub fn base(self) -> Option<Self> {
        Self::of(self.operand(BASE_TYPE))
    }

    pub fn bytes(self) -> u64 {
        call!(LLVMDITypeGetSizeInBits(self.raw())) / 8
    }

    pub fn alignment(self) -> u64 {
        // A basic type does not state its own.
        match call!(LLVMDITypeGetAlignInBits(self.raw())) {
            0 => self.bytes().max(1),
            bits => u64::from(bits) / 8,
        }
    }

    pub fn debug_kind(self) -> DebugKind {
        match self.tag() {
            _ if matches!(self.kind(), LLVMDIBasicTypeMetadataKind) => DebugKind::Basic,
            ENUMERATION => DebugKind::Enumeration,
            ARRAY => DebugKind::Array,
            tag if POINTERS.contains(&tag) => DebugKind::Pointer,
            tag if STRUCTURES.contains(&tag) => DebugKind::Struct,
            _ => DebugKind::Other,
        }
    }

    pub fn name(self) -> String {
        self.0.node_operand(NAME).map(Value::metadata_text).unwrap_or_default()
    }

    /// The name, after those of the namespaces around it.
    pub fn path(self) -> String {
        let scopes = std::iter::successors(Some(self.0), |scope| scope.node_operand(SCOPE));
        let mut names: Vec<_> = scopes.map(|scope| Self(scope).name()).collect();
        names.reverse();
        names.join("::")
    }

    fn composite_operand(self, index: usize) -> Option<Value> {
        matches!(self.kind(), LLVMDICompositeTypeMetadataKind).then(|| self.operand(index))?
    }

    fn elements(self) -> impl Iterator<Item = Self> {
        nodes(
            self.composite_operand(ELEMENTS)
                .filter(|_| ![ARRAY, ENUMERATION].contains(&self.tag())),
        )
        .map(Self)
    }

    fn as_member(self) -> Option<Member> {
        MEMBERS.contains(&self.tag()).then_some(())?;
        Some(Member {
            name: self.name(),
            offset: call!(LLVMDITypeGetOffsetInBits(self.raw())) / 8,
            ty: self.base()?,
        })
    }

    pub fn members(self) -> Vec<Member> {
        self.elements().filter_map(Self::as_member).collect()
    }

    pub fn type_parameters(self) -> Vec<Self> {
        type_parameters(self.composite_operand(PARAMETERS_OF_TYPE))
    }

    fn variant_part(self) -> Option<Self> {
        self.elements().find(|element| element.tag() == VARIANTS)
    }

    /// The field that says which variant of a Rust enum this is.
    pub fn discriminant(self) -> Option<Member> {
        Self(self.variant_part()?.composite_operand(DISCRIMINANT)?).as_member()
    }

    /// Each variant of a Rust enum, with the low bits of its discriminant if it has just one.
    pub fn variants(self) -> Vec<(Option<i64>, Self)> {
        let value = |variant: Self| {
            let mut bytes = variant.operand(TAG_VALUE)?.integer_bytes();
            bytes.resize(8, 0);
            Some(i64::from_le_bytes(bytes.try_into().ok()?))
        };
        let variants = self.variant_part().into_iter().flat_map(Self::elements);
        variants.filter_map(|variant| Some((value(variant), variant.base()?))).collect()
    }

    /// What the pointer at `offset` in an array of this type points to.
    pub fn pointee_at(self, offset: u64) -> Option<Self> {
        let offset = offset.checked_rem(self.bytes()).unwrap_or(offset);
        match self.tag() {
            tag if POINTERS.contains(&tag) => self.base(),
            ARRAY => self.base()?.pointee_at(offset),
            tag if !STRUCTURES.contains(&tag) => None,
            _ => {
                let holding = self.members().into_iter().filter(|member| {
                    (member.offset..member.offset + member.ty.bytes()).contains(&offset)
                });
                holding.into_iter().find_map(|member| member.ty.pointee_at(offset - member.offset))
            }
        }
    }

    /// An IR type with the same layout. Unions and incomplete types have none.
    pub fn lowered(self) -> Option<Type> {
        let bytes = Some(self.bytes()).filter(|&bytes| bytes > 0)?;
        let padding = |bytes| Type::integer(8).array(bytes);
        match self.tag() {
            tag if POINTERS.contains(&tag) => Some(Type::pointer()),
            ARRAY => Some(self.base()?.lowered()?.array(bytes.checked_div(self.base()?.bytes())?)),
            tag if STRUCTURES.contains(&tag) => {
                let (mut fields, mut end) = (Vec::new(), 0);
                // Empty bases and bit-fields overlap their neighbours, and hold no numbers of ours.
                for Member { offset: start, ty: member, .. } in
                    self.members().into_iter().filter(|member| member.ty.bytes() > 1)
                {
                    if start >= end {
                        fields.extend([padding(start - end), member.lowered()?]);
                        end = start + member.bytes();
                    }
                }
                fields.push(padding(bytes.checked_sub(end)?));
                Some(Type::structure(&fields, true))
            }
            ENUMERATION => Some(Type::integer(bytes as u32 * 8)),
            _ if matches!(self.kind(), LLVMDIBasicTypeMetadataKind) => {
                let name = self.name();
                match name.as_str() {
                    "float" | "double" | "long double" => Type::float(bytes * 8),
                    _ if name.contains("complex") => Some(Type::float(bytes * 4)?.array(2)),
                    _ => ["char", "int", "long", "short", "bool", "Bool"]
                        .iter()
                        .any(|word| name.contains(word))
                        .then(|| Type::integer(bytes as u32 * 8)),
                }
            }
            _ => None,
        }
    }
}
