//! Running passes and generating code.

use super::module::contents;
use super::{Module, Type, Value, address_of, c_string, c_text, call, outcome, sys};
use anyhow::{Result, bail, ensure};
use llvm_sys::target_machine::{
    LLVMCodeGenFileType, LLVMCodeGenOptLevel, LLVMCodeModel, LLVMRelocMode,
};
use std::ptr::null_mut;

/// A target. Each function says which CPU and features it is for.
#[derive(Clone, Copy)]
pub struct Machine(sys::LLVMTargetMachineRef);

/// The first two turn typed loads and stores back into copies of bytes. `default<O2>` runs the
/// others whatever it is told.
const WIDENING_PASSES: &str =
    "MemCpyOptPass LoopIdiomRecognizePass LoopVectorizePass SLPVectorizerPass";
/// Their time grows with the square of the size of a tape.
const QUADRATIC_PASSES: &str = "IPSCCPPass SCCPPass";
/// Of a tape that those passes still take in their stride.
const MOST_FIELDS: usize = 100;
/// It joins a stencil's updates of neighbours, whose loads then wait for the last iteration's stores.
const STALLING_PASSES: &str = "SLPVectorizerPass";

impl Machine {
    pub fn of(module: Module) -> Result<Self> {
        let triple = module.triple();
        if crate::device::is_device(module) {
            // The passes need none, and clang generates a device's code.
            return Ok(Self(null_mut()));
        }
        let back_end = match triple.split('-').next() {
            Some("x86_64") if cfg!(target_arch = "x86_64") => "X86",
            Some("aarch64") if cfg!(target_arch = "aarch64") => "AArch64",
            _ => bail!(
                "derivatives cannot be generated for {triple}, which is not this machine's architecture"
            ),
        };
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
            let address = address_of(&format!("LLVMInitialize{back_end}{part}"));
            // SAFETY: each of these takes and returns nothing.
            unsafe { std::mem::transmute::<usize, extern "C" fn()>(address)() };
        }
        let (triple, mut target, mut message) = (c_string(&triple), null_mut(), null_mut());
        let failed =
            call!(LLVMGetTargetFromTriple(triple.as_ptr(), &raw mut target, &raw mut message)) != 0;
        ensure!(!failed, c_text(message));
        Ok(Self(call!(LLVMCreateTargetMachine(
            target,
            triple.as_ptr(),
            c"".as_ptr(),
            c"".as_ptr(),
            LLVMCodeGenOptLevel::LLVMCodeGenLevelDefault,
            LLVMRelocMode::LLVMRelocPIC,
            LLVMCodeModel::LLVMCodeModelDefault,
        ))))
    }

    fn run(self, module: Module, pipeline: &str, vectorises: bool, skipped: &str) -> Result<()> {
        outcome(call!(GlueRunPasses(
            module.0,
            c_string(pipeline).as_ptr(),
            self.0,
            vectorises,
            c_string(skipped).as_ptr()
        )))
    }

    /// Runs a pipeline that leaves loops scalar and rolled, and accesses typed.
    pub fn simplify(self, module: Module, pipeline: &str) -> Result<()> {
        self.run(module, pipeline, false, WIDENING_PASSES)
    }

    pub fn run_as_given(self, module: Module, pipeline: &str) -> Result<()> {
        self.run(module, pipeline, true, "")
    }

    pub fn optimise(self, module: Module) -> Result<()> {
        let is_wide = |ty: Type| ty.is_struct() && ty.fields().len() > MOST_FIELDS;
        let has_wide_tape = module.instructions().iter().any(|step| is_wide(step.ty()));
        let quadratic = if has_wide_tape { QUADRATIC_PASSES } else { "" };
        self.run(module, "default<O3>", true, &format!("{STALLING_PASSES} {quadratic}"))
    }

    /// For code so large that [`Self::optimise`] would take far longer than it is worth.
    pub fn optimise_lightly(self, module: Module, pipeline: &str) -> Result<()> {
        self.run(module, pipeline, false, QUADRATIC_PASSES)
    }

    pub fn object(self, module: Module) -> Result<Vec<u8>> {
        let (mut message, mut buffer) = (null_mut(), null_mut());
        let kind = LLVMCodeGenFileType::LLVMObjectFile;
        let failed = call!(LLVMTargetMachineEmitToMemoryBuffer(
            self.0,
            module.0,
            kind,
            &raw mut message,
            &raw mut buffer
        )) != 0;
        ensure!(!failed, c_text(message));
        Ok(contents(buffer))
    }
}

impl Value {
    pub fn remove_unreachable_blocks(self) {
        call!(GlueRemoveUnreachableBlocks(self.0));
    }

    /// Runs target-independent passes on one function.
    pub fn run_passes(self, pipeline: &str) -> Result<()> {
        outcome(call!(GlueRunFunctionPasses(self.0, c_string(pipeline).as_ptr())))
    }
}
