//! The types that debug information declares.

use super::{Type, Value, call, context, list, text};
use llvm_sys::LLVMDbgRecordKind::LLVMDbgRecordDeclare;
use llvm_sys::debuginfo::LLVMMetadataKind::{self, *};
use llvm_sys::prelude::LLVMMetadataRef;

/// Operands of LLVM's variables and types.
const TYPE: usize = 3;
const BASE_TYPE: usize = 5;
const ELEMENTS: usize = 6;

/// DWARF's tags.
const ARRAY: u16 = 0x01;
const ENUMERATION: u16 = 0x04;
const POINTERS: [u16; 3] = [0x0f, 0x10, 0x42];
const MEMBERS: [u16; 2] = [0x0d, 0x1c];
const STRUCTURES: [u16; 2] = [0x02, 0x13];

#[derive(Clone, Copy)]
pub struct DebugType(Value);

impl Value {
    /// The local variables of this function that have a declared type.
    pub fn declared_variables(self) -> Vec<(Value, DebugType)> {
        let records = self.instructions().into_iter().flat_map(|instruction| {
            list(call!(LLVMGetFirstDbgRecord(instruction.0)), |record| {
                call!(LLVMGetNextDbgRecord(record))
            })
        });
        let declarations = records
            .filter(|&record| matches!(call!(LLVMDbgRecordGetKind(record)), LLVMDbgRecordDeclare));
        let typed = |record| {
            let variable = Self(call!(LLVMMetadataAsValue(
                context(),
                call!(LLVMDbgVariableRecordGetVariable(record))
            )));
            Some((
                Self::present(call!(LLVMDbgVariableRecordGetValue(record, 0)))?,
                DebugType::of(variable.node_operand(TYPE))?,
            ))
        };
        declarations.filter_map(typed).collect()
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

    fn base(self) -> Option<Self> {
        Self::of(self.0.node_operand(BASE_TYPE))
    }

    fn bytes(self) -> u64 {
        call!(LLVMDITypeGetSizeInBits(self.raw())) / 8
    }

    /// Each member's offset and type.
    fn members(self) -> Vec<(u64, Self)> {
        let elements = self.0.node_operand(ELEMENTS).filter(|_| STRUCTURES.contains(&self.tag()));
        let members = (0..)
            .map_while(|index| elements?.node_operand(index))
            .map(Self)
            .filter(|member| MEMBERS.contains(&member.tag()));
        members
            .filter_map(|member| {
                Some((call!(LLVMDITypeGetOffsetInBits(member.raw())) / 8, member.base()?))
            })
            .collect()
    }

    /// What the pointer at `offset` in an array of this type points to.
    pub fn pointee_at(self, offset: u64) -> Option<Self> {
        let offset = offset.checked_rem(self.bytes()).unwrap_or(offset);
        match self.tag() {
            tag if POINTERS.contains(&tag) => self.base(),
            ARRAY => self.base()?.pointee_at(offset),
            _ => {
                let holding = self
                    .members()
                    .into_iter()
                    .filter(|&(start, member)| (start..start + member.bytes()).contains(&offset));
                holding.into_iter().find_map(|(start, member)| member.pointee_at(offset - start))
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
                for (start, member) in
                    self.members().into_iter().filter(|(_, member)| member.bytes() > 1)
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
                let mut length = 0;
                let name = text(call!(LLVMDITypeGetName(self.raw(), &raw mut length)), length);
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
