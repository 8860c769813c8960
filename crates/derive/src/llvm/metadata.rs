//! Metadata, handled as values.

use super::{Value, call, context, text};

fn raw_node(operands: &[Value]) -> llvm_sys::prelude::LLVMMetadataRef {
    let mut operands: Vec<_> =
        operands.iter().map(|value| call!(LLVMValueAsMetadata(value.0))).collect();
    call!(LLVMMDNodeInContext2(context(), operands.as_mut_ptr(), operands.len()))
}

impl Value {
    pub fn node(operands: &[Value]) -> Self {
        Self(call!(LLVMMetadataAsValue(context(), raw_node(operands))))
    }

    pub fn node_text(text: &str) -> Self {
        Self(call!(LLVMMetadataAsValue(
            context(),
            call!(LLVMMDStringInContext2(context(), text.as_ptr().cast(), text.len()))
        )))
    }

    /// Attaches a node of `operands` to an instruction or a global.
    pub fn set_metadata(self, kind: &str, operands: &[Value]) {
        if self.is_global() {
            call!(LLVMGlobalSetMetadata(self.0, metadata_kind(kind), raw_node(operands)));
        } else {
            call!(LLVMSetMetadata(self.0, metadata_kind(kind), Self::node(operands).0));
        }
    }

    /// Takes a branch.
    pub fn is_vectorised_loop(self) -> bool {
        let Some(properties) = self.metadata("llvm.loop") else { return false };
        let names = (1..)
            .map_while(|index| properties.node_operand(index))
            .filter_map(|property| property.node_operand(0));
        names.map(Value::metadata_text).any(|name| name == "llvm.loop.isvectorized")
    }

    pub fn remove_metadata(self, kind: &str) {
        if self.is_global() {
            call!(LLVMGlobalEraseMetadata(self.0, metadata_kind(kind)));
        } else {
            call!(LLVMSetMetadata(self.0, metadata_kind(kind), std::ptr::null_mut()));
        }
    }

    /// The node of this kind on an instruction or a global, as a value with operands.
    pub fn metadata(self, kind: &str) -> Option<Value> {
        let kind = metadata_kind(kind);
        if !self.is_global() {
            return Self::present(call!(LLVMGetMetadata(self.0, kind)));
        }
        let mut count = 0;
        let entries = call!(LLVMGlobalCopyAllMetadata(self.0, &raw mut count));
        let index = (0..count as u32)
            .find(|&index| call!(LLVMValueMetadataEntriesGetKind(entries, index)) == kind)?;
        Some(Self(call!(LLVMMetadataAsValue(
            context(),
            call!(LLVMValueMetadataEntriesGetMetadata(entries, index))
        ))))
    }

    /// An operand of a metadata node.
    pub fn node_operand(self, index: usize) -> Option<Value> {
        let is_node = !call!(LLVMIsAMDNode(self.0)).is_null();
        (is_node && index < call!(LLVMGetMDNodeNumOperands(self.0)) as usize)
            .then(|| Self::present(self.operand(index).0))?
    }

    pub fn metadata_text(self) -> String {
        let mut length = 0;
        text(call!(LLVMGetMDString(self.0, &raw mut length)), length as usize)
    }
}

fn metadata_kind(name: &str) -> u32 {
    call!(LLVMGetMDKindIDInContext(context(), name.as_ptr().cast(), name.len() as u32))
}
