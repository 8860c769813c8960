//! Infinities and NaNs: a derivative may assume no more about them than the user's flags do.

use super::finiteness::Finite;
use super::maths::is_fused;
use crate::flow::Flow;
use crate::llvm::{Module, Opcode, RealPredicate, Value};

/// LLVM's fast-math flags.
const NO_NANS_OR_INFINITIES: u32 = 0b110;
const REORDER: u32 = 0b1;
const APPROXIMATE: u32 = 0b100_0000;

fn arithmetic(flow: &Flow) -> impl Iterator<Item = Value> {
    let computes = |instruction: &Value| {
        !matches!(instruction.opcode(), Some(Opcode::LLVMPHI | Opcode::LLVMSelect))
            && instruction.callee().is_none_or(Value::is_declaration)
    };
    flow.instructions()
        .into_iter()
        .filter(move |&instruction| {
            flow.is_active(instruction) && instruction.fast_math().is_some()
        })
        .filter(computes)
}

/// Whether the user compiled all the arithmetic with `-ffinite-math-only`.
pub fn is_finite_only(flow: &Flow) -> bool {
    arithmetic(flow).all(|instruction| {
        instruction
            .fast_math()
            .is_some_and(|flags| flags & NO_NANS_OR_INFINITIES == NO_NANS_OR_INFINITIES)
    })
}

/// Enzyme's strong zero covers arithmetic, but not its rules for functions. What those rules make
/// has the call's source location, so a column that no source has will find it.
const RULE_COLUMN: u32 = 0xFFFF;
/// The same, for rules in whose products the derivative comes first.
const PRODUCT_COLUMN: u32 = 0xFFFE;

/// Marks a step whose slopes are finite, so that Enzyme's test can go.
const FINITE_COLUMN: u32 = 0xFFFD;

pub fn mark_steps(flow: &Flow, finite: Option<&Finite>) {
    for call in arithmetic(flow).filter(|call| call.is_call()) {
        let is_product = is_fused(call) || call.calls_family(super::library::CHAIN_PREFIX);
        call.set_column(if is_product { PRODUCT_COLUMN } else { RULE_COLUMN });
    }
    for step in
        arithmetic(flow).filter(|&step| finite.is_some_and(|finite| finite.has_finite_slopes(step)))
    {
        step.set_column(FINITE_COLUMN);
    }
}

/// `factor == 0 ? ... : ...`, as Enzyme makes it.
fn is_test_for_zero(choice: Value) -> bool {
    let test = choice.operand(0);
    test.is(Opcode::LLVMFCmp)
        && test.operand(1).is_null()
        && test.fast_math().is_some_and(|flags| flags != 0)
}

pub fn strengthen_rules(module: Module) {
    for step in module.instructions() {
        let Some(column @ (RULE_COLUMN | PRODUCT_COLUMN | FINITE_COLUMN)) = step.column() else {
            continue;
        };
        step.set_column(0);
        let factors = match step.opcode() {
            Some(Opcode::LLVMSelect) if column == FINITE_COLUMN && is_test_for_zero(step) => {
                step.replace_and_erase(step.operand(2));
                continue;
            }
            _ if column == FINITE_COLUMN => continue,
            Some(Opcode::LLVMFMul) if column == RULE_COLUMN => step.operands(),
            Some(Opcode::LLVMFMul | Opcode::LLVMFDiv) => vec![step.operand(0)],
            _ => continue,
        };
        if !step.operands().into_iter().any(Value::is_constant) {
            let zero = Value::zero(step.ty());
            step.wrap_result(|builder| {
                let is_zero =
                    |factor| builder.compare_numbers(RealPredicate::LLVMRealOEQ, factor, zero);
                factors
                    .into_iter()
                    .fold(step, |product, factor| builder.select(is_zero(factor), zero, product))
            });
        }
    }
}

/// Enzyme marks all its arithmetic as fast. Reordering sums and using reciprocals are harmless; the
/// rest is not. A reordered product can overflow, as when `x / y / y` becomes `x / (y * y)`.
pub fn respect_infinities(module: Module) {
    for instruction in module.instructions() {
        let is_product = matches!(
            instruction.opcode(),
            Some(Opcode::LLVMFMul | Opcode::LLVMFDiv | Opcode::LLVMFNeg)
        );
        let order = if is_product { REORDER } else { 0 };
        instruction.clear_fast_math(NO_NANS_OR_INFINITIES | APPROXIMATE | order);
    }
}
