//! Source locations, which are how an error finds its way back through inlined calls.

use super::{Builder, Module, Value, call, context, sys, text};
use llvm_sys::LLVMModuleFlagBehavior::LLVMModuleFlagBehaviorWarning;
use llvm_sys::debuginfo::{LLVMDWARFEmissionKind, LLVMDWARFSourceLanguage, LLVMMetadataKind};
use std::path::Path;
use std::ptr::{null, null_mut};

/// Operands of LLVM's scopes.
const PARENT_SCOPE: usize = 1;
const NAME: usize = 2;
const LINKAGE_NAME: usize = 3;

#[derive(Clone, Copy)]
pub struct Location(sys::LLVMMetadataRef);

fn node(metadata: sys::LLVMMetadataRef) -> Value {
    Value(call!(LLVMMetadataAsValue(context(), metadata)))
}

fn start_of(subprogram: sys::LLVMMetadataRef) -> sys::LLVMMetadataRef {
    call!(LLVMDIBuilderCreateDebugLocation(context(), 0, 0, subprogram, null_mut()))
}

impl Location {
    fn present(raw: sys::LLVMMetadataRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw))
    }

    /// The call that was inlined to put this location where it is.
    pub fn inlined_at(self) -> Option<Self> {
        Self::present(call!(LLVMDILocationGetInlinedAt(self.0)))
    }

    /// `file:line`, where the line is known.
    pub fn position(self) -> Option<String> {
        let line = call!(LLVMDILocationGetLine(self.0));
        let file = call!(LLVMDIScopeGetFile(call!(LLVMDILocationGetScope(self.0))));
        let mut length = 0;
        (line != 0 && !file.is_null()).then(|| {
            let name = text(call!(LLVMDIFileGetFilename(file, &raw mut length)), length as usize);
            let directory =
                text(call!(LLVMDIFileGetDirectory(file, &raw mut length)), length as usize);
            // Cargo compiles each dependency in its own directory, and a workspace where it links.
            let is_dependency = name.ends_with(".rs")
                && std::env::current_dir().is_ok_and(|here| here != Path::new(&directory));
            format!(
                "{}:{line}",
                Path::new(if is_dependency { directory.as_str() } else { "" }).join(name).display()
            )
        })
    }

    /// The symbol of the function whose source this is in.
    pub fn symbol(self) -> String {
        let name = |subprogram: Value| {
            subprogram.node_operand(LINKAGE_NAME).or(subprogram.node_operand(NAME))
        };
        self.subprogram().and_then(name).map_or_else(String::new, Value::metadata_text)
    }

    fn subprogram(self) -> Option<Value> {
        let is_subprogram = |scope: &Value| {
            let kind = call!(LLVMGetMetadataKind(call!(LLVMValueAsMetadata(scope.0))));
            matches!(kind, LLVMMetadataKind::LLVMDISubprogramMetadataKind)
        };
        std::iter::successors(Some(node(call!(LLVMDILocationGetScope(self.0)))), |scope| {
            scope.node_operand(PARENT_SCOPE)
        })
        .find(is_subprogram)
    }
}

impl Value {
    pub fn location(self) -> Option<Location> {
        self.is_instruction()
            .then(|| Location::present(call!(LLVMInstructionGetDebugLoc(self.0))))?
    }
}

impl Value {
    /// Stripping debug information keeps a symbol only if there is no other name. This is for the
    /// functions that have been inlined into this one.
    pub fn keep_inlined_symbols(self) {
        let locations = self.instructions().into_iter().flat_map(|instruction| {
            std::iter::successors(instruction.location(), |location| location.inlined_at())
        });
        for subprogram in locations
            .filter_map(Location::subprogram)
            .filter(|subprogram| subprogram.node_operand(LINKAGE_NAME).is_some())
        {
            call!(LLVMReplaceMDNodeOperandWith(subprogram.0, NAME as u32, null_mut()));
        }
    }

    pub fn column(self) -> Option<u32> {
        Some(call!(LLVMDILocationGetColumn(self.location()?.0)))
    }

    pub fn set_column(self, column: u32) {
        let Some(Location(old)) = self.location() else { return };
        let (line, scope) = (call!(LLVMDILocationGetLine(old)), call!(LLVMDILocationGetScope(old)));
        let new = call!(LLVMDIBuilderCreateDebugLocation(
            context(),
            line,
            column,
            scope,
            call!(LLVMDILocationGetInlinedAt(old))
        ));
        call!(LLVMInstructionSetDebugLoc(self.0, new));
    }
}

impl Builder {
    /// The verifier wants a location on every call in a function that has any.
    pub(super) fn locate_at_start_of(&self, function: Value) {
        let subprogram = call!(LLVMGetSubprogram(function.0));
        if !subprogram.is_null() {
            call!(LLVMSetCurrentDebugLocation2(self.0, start_of(subprogram)));
        }
    }
}

impl Module {
    pub fn has_full_debug_information(self) -> bool {
        let name = c"llvm.dbg.cu".as_ptr();
        let mut units =
            vec![null_mut(); call!(LLVMGetNamedMetadataNumOperands(self.0, name)) as usize];
        call!(LLVMGetNamedMetadataOperands(self.0, name, units.as_mut_ptr()));
        // The C API has no other way to ask a unit.
        units.into_iter().any(|unit| Value(unit).to_string().contains("emissionKind: FullDebug"))
    }

    /// Gives each function without debug information a scope of its own, in a unit that
    /// produces no DWARF. Every scope gets the name that `symbol` gives.
    pub fn track_inlining(self, symbol: impl Fn(Value) -> String) {
        let mut untracked = Vec::new();
        for function in self.defined_functions() {
            let (subprogram, name) = (call!(LLVMGetSubprogram(function.0)), symbol(function));
            if subprogram.is_null() {
                untracked.push(function);
            } else {
                let name =
                    call!(LLVMMDStringInContext2(context(), name.as_ptr().cast(), name.len()));
                call!(LLVMReplaceMDNodeOperandWith(node(subprogram).0, LINKAGE_NAME as u32, name));
                // Stripping debug information keeps the linkage name only if there is no other.
                call!(LLVMReplaceMDNodeOperandWith(node(subprogram).0, NAME as u32, null_mut()));
            }
        }
        if untracked.is_empty() {
            return;
        }
        let key = "Debug Info Version";
        if call!(LLVMGetModuleFlag(self.0, key.as_ptr().cast(), key.len())).is_null() {
            let version = call!(LLVMValueAsMetadata(
                Value::integer(32, call!(LLVMDebugMetadataVersion()).into()).0
            ));
            call!(LLVMAddModuleFlag(
                self.0,
                LLVMModuleFlagBehaviorWarning,
                key.as_ptr().cast(),
                key.len(),
                version
            ));
        }
        let builder = call!(LLVMCreateDIBuilder(self.0));
        let file = call!(LLVMDIBuilderCreateFile(builder, c"-".as_ptr(), 1, null(), 0));
        let (language, emission) = (
            LLVMDWARFSourceLanguage::LLVMDWARFSourceLanguageC,
            LLVMDWARFEmissionKind::LLVMDWARFEmissionKindNone,
        );
        #[rustfmt::skip]
        call!(LLVMDIBuilderCreateCompileUnit(
            builder, language, file, null(), 0, 1, null(), 0, 0, null(), 0, emission, 0, 0, 0, null(), 0, null(), 0
        ));
        let ty = call!(LLVMDIBuilderCreateSubroutineType(builder, file, null_mut(), 0, 0));
        for function in untracked {
            let name = symbol(function);
            #[rustfmt::skip]
            let subprogram = call!(LLVMDIBuilderCreateFunction(
                builder, file, name.as_ptr().cast(), name.len(), null(), 0, file, 0, ty, 0, 1, 0, 0, 1
            ));
            call!(LLVMSetSubprogram(function.0, subprogram));
            let location = start_of(subprogram);
            for instruction in function.instructions() {
                call!(LLVMInstructionSetDebugLoc(instruction.0, location));
            }
        }
        call!(LLVMDIBuilderFinalize(builder));
    }
}
