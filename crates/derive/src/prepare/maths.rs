//! A call of the maths library costs as much as dozens of products, so a derivative should not repeat one.

use super::library::{chain, held};
use super::loops::keep_on_tape;
use crate::cfg::cycles;
use crate::flow::externals::has_rule;
use crate::llvm::{
    Attribute, Block, Builder, Linkage, Module, Opcode, Place, RealPredicate, Value,
};
use rustc_hash::FxHashSet;

const COSTLY: &str = "exp exp2 expm1 log log2 log10 log1p pow sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc cbrt hypot";
const CHEAP: &str = "sqrt lround llround lrint llrint";
/// Enzyme's rules call these as intrinsics, which LLVM does not merge with the library's.
const IN_RULES: [&str; 5] = ["sin", "cos", "exp", "log", "sqrt"];
/// Beyond this, `1 - tanh²` has lost too many digits.
const LARGEST_EXACT_TANH: f64 = 0.99;

/// The name of its `double` form, if a function is among `names` in the C library or LLVM.
fn among(names: &'static str, function: Value) -> Option<&'static str> {
    let is_theirs =
        ["enzyme_inactive", "enzyme_math", "nobuiltin"].iter().any(|flag| function.has_flag(flag));
    let name = (function.is_declaration() && !has_rule(function) && !is_theirs)
        .then(|| function.name())?;
    let name = name.strip_prefix("llvm.").and_then(|name| name.split('.').next()).unwrap_or(&name);
    names.split(' ').find(|known| matches!(name.strip_prefix(known), Some("" | "f")))
}

pub fn name_of(call: Value) -> Option<&'static str> {
    among(COSTLY, call.callee()?).or(among(CHEAP, call.callee()?))
}

pub fn is_fused(call: Value) -> bool {
    call.calls_family("llvm.fmuladd.") || call.calls_family("llvm.fma.")
}

fn costly(call: Value) -> Option<&'static str> {
    among(COSTLY, call.callee()?)
        .filter(|_| matches!(call.ty().float_bits(), Some(32 | 64)) && call.is(Opcode::LLVMCall))
}

/// Whether the forward sweep has to work this number out. It need not for the terms of a sum that is
/// only returned.
fn is_needed_forward(number: Value, headers: &FxHashSet<Block>, is_result_used: bool) -> bool {
    let (mut pending, mut seen) = (vec![(number, false)], FxHashSet::default());
    while let Some((value, is_summed)) = pending.pop() {
        for user in value.users().into_iter().filter(|&user| seen.insert((user, is_summed))) {
            let is_linear = match user.opcode() {
                Some(Opcode::LLVMRet) if !is_result_used => continue,
                Some(Opcode::LLVMFAdd | Opcode::LLVMFSub | Opcode::LLVMFNeg | Opcode::LLVMPHI) => {
                    true
                }
                Some(Opcode::LLVMFMul | Opcode::LLVMFDiv) => user.operand(1).is_constant(),
                Some(Opcode::LLVMCall) if is_fused(user) => !user.arguments()[..2].contains(&value),
                Some(Opcode::LLVMCall) if !user.callee().is_some_and(Value::is_declaration) => {
                    return true;
                }
                _ => false,
            };
            if user.ty().is_void() || is_summed && !is_linear {
                return true;
            }
            pending.push((
                user,
                is_summed || user.is(Opcode::LLVMPHI) && headers.contains(&user.block()),
            ));
        }
    }
    false
}

/// `(x, tanh x) -> slope`
fn slope_of_tanh(module: Module, like: Value) -> Value {
    let ty = like.ty();
    let function = module.declare(
        &format!("enzyme.slope_of_tanh.{}", ty.float_bits().unwrap_or_default()),
        ty.function(&[ty, ty]),
    );
    if function.is_declaration() {
        use Opcode::*;
        function.set_linkage(Linkage::LLVMInternalLinkage);
        make_pure(function);
        let (builder, [x, y]) = (
            Builder::at_end(function.add_block()),
            [0, 1].map(|index| function.parameters()[index]),
        );
        let (one, square) = (Value::number(ty, 1.0), builder.arithmetic(LLVMFMul, y, y));
        let is_exact = builder.compare_numbers(
            RealPredicate::LLVMRealOLT,
            square,
            Value::number(ty, LARGEST_EXACT_TANH.powi(2)),
        );
        builder.give_if(is_exact, || builder.arithmetic(LLVMFSub, one, square));
        let cosh = builder.call_named(
            if ty.float_bits() == Some(32) { "coshf" } else { "cosh" },
            ty,
            &[x],
        );
        let sech = builder.arithmetic(LLVMFDiv, one, cosh);
        builder.ret(builder.arithmetic(LLVMFMul, sech, sech));
    }
    function
}

/// Takes slopes from values, and keeps the values that the forward sweep has anyway.
pub fn reuse_values(function: Value, is_result_used: bool) {
    let headers = cycles(function).into_iter().map(|cycle| cycle.header).collect();
    let calls = function.calls().into_iter().filter_map(|call| Some((call, costly(call)?)));
    let calls: Vec<_> = calls
        .map(|(call, name)| (call, name, is_needed_forward(call, &headers, is_result_used)))
        .collect();
    for (call, name, is_kept) in calls {
        if is_kept {
            keep_on_tape(call);
        }
        if let "exp" | "tanh" = name {
            let active = call.operand(0);
            call.set_operand(0, held(&Builder::before(call), active));
            call.wrap_result(|builder| {
                let slope = match name {
                    "exp" => call,
                    _ => builder
                        .call(slope_of_tanh(function.module(), call), &[call.operand(0), call]),
                };
                if is_kept {
                    keep_on_tape(slope);
                }
                let chained = chain(builder, active, slope, call);
                chained.copy_fast_math(call);
                chained
            });
        }
    }
}

pub fn make_pure(function: Value) {
    function.add_attribute(Place::Function, Attribute::with_number("memory", 0));
    ["nounwind", "willreturn"].into_iter().for_each(|flag| function.add_flag(flag));
}

/// A derivative repeats and drops calls, so it promises nothing about `errno` to its caller. Unless it
/// reads that itself, calls can be merged and moved out of loops.
pub fn ignore_errno(module: Module) {
    if module.global("__errno_location").is_some() {
        return;
    }
    for function in module.functions().into_iter().filter(|function| !function.is_intrinsic()) {
        let Some(name) = among(COSTLY, function).or(among(CHEAP, function)) else { continue };
        make_pure(function);
        for call in function.callers().into_iter().filter(|call| call.is(Opcode::LLVMCall)) {
            call.remove_flag("memory");
            if IN_RULES.contains(&name)
                && call.ty().is_float()
                && call.called_type() == call.ty().function(&[call.ty()])
            {
                call.set_callee(module.intrinsic(&format!("llvm.{name}"), call.ty()));
            }
        }
    }
}
