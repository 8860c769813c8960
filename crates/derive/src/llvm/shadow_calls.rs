//! Lets us say what a call does to shadow memory, in every mode and at every width.

use super::{Builder, Value, c_string, call};
use llvm_sys::prelude::{LLVMBuilderRef, LLVMValueRef};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;

/// One call, as one lane of a derivative sees it.
pub struct ShadowCall<'a> {
    pub builder: &'a Builder,
    /// The call as it was before differentiation.
    pub original: Value,
    pub is_reverse_sweep: bool,
    /// Whether this is forward mode.
    pub is_tangent: bool,
    pub lane: usize,
    pub arguments: Vec<Value>,
    /// The arguments again, with each pointer that has a shadow replaced by it.
    pub shadows: Vec<Value>,
}

/// Emits the shadow's side of a call, and gives the shadow of its result.
pub type Rule = fn(&ShadowCall) -> Option<Value>;

/// Values of Enzyme's `CDerivativeMode`.
const FORWARD: i32 = 0;
const FORWARD_SPLIT: i32 = 4;

static RULE: OnceLock<Rule> = OnceLock::new();

/// A process has one rule, which serves all the functions that it is registered for.
pub fn register(function: &str, rule: Rule) {
    RULE.get_or_init(|| rule);
    let name = c_string(function);
    call!(EnzymeRegisterCallHandler(
        name.as_ptr(),
        augmented as *const () as usize,
        reverse as *const () as usize
    ));
    call!(EnzymeRegisterFwdCallHandler(name.as_ptr(), forward as *const () as usize));
}

fn apply(
    builder: LLVMBuilderRef,
    original: Value,
    utilities: usize,
    is_reverse_sweep: bool,
) -> Option<Value> {
    let is_tangent =
        matches!(call!(EnzymeGradientUtilsGetMode(utilities)), FORWARD | FORWARD_SPLIT);
    let width = call!(EnzymeGradientUtilsGetWidth(utilities)) as usize;
    let here = |value| {
        Value(if is_reverse_sweep {
            call!(EnzymeGradientUtilsLookup(utilities, value, builder))
        } else {
            value
        })
    };
    let primal = |value: &Value| {
        if value.is_constant() {
            *value
        } else {
            here(call!(EnzymeGradientUtilsNewFromOriginal(utilities, value.0)))
        }
    };
    let shadow = |value: &Value| {
        let is_active = value.ty().is_pointer()
            && call!(EnzymeGradientUtilsIsConstantValue(utilities, value.0)) == 0;
        is_active
            .then(|| here(call!(EnzymeGradientUtilsInvertPointer(utilities, value.0, builder))))
    };
    let arguments: Vec<_> = original.arguments().iter().map(primal).collect();
    let all_lanes: Vec<_> = original.arguments().iter().map(shadow).collect();
    let builder = &*ManuallyDrop::new(Builder(builder));
    let lanes = (0..width).map(|lane| {
        let of_lane = |(shadow, &primal): (&Option<Value>, _)| {
            shadow.map_or(
                primal,
                |shadow| if width == 1 { shadow } else { builder.extract(shadow, lane) },
            )
        };
        let shadows = all_lanes.iter().zip(&arguments).map(of_lane).collect();
        RULE.get()?(&ShadowCall {
            builder,
            original,
            is_reverse_sweep,
            is_tangent,
            lane,
            arguments: arguments.clone(),
            shadows,
        })
    });
    let results: Vec<_> = lanes.flatten().filter(|result| !result.ty().is_void()).collect();
    let first = *results.first()?;
    let gather = |all, (lane, &result)| builder.insert(all, lane, result);
    Some(if width == 1 {
        first
    } else {
        results.iter().enumerate().fold(Value::zero(first.ty().array(width as u64)), gather)
    })
}

extern "C" fn forward(
    builder: LLVMBuilderRef,
    call: LLVMValueRef,
    utilities: usize,
    _: &mut LLVMValueRef,
    shadow: &mut LLVMValueRef,
) -> u8 {
    if let Some(result) =
        apply(builder, Value(call), utilities, false).filter(|_| !shadow.is_null())
    {
        *shadow = result.0;
    }
    // The primal call stays as it is.
    1
}

extern "C" fn augmented(
    builder: LLVMBuilderRef,
    call: LLVMValueRef,
    utilities: usize,
    result: &mut LLVMValueRef,
    shadow: &mut LLVMValueRef,
    _: &mut LLVMValueRef,
) -> u8 {
    forward(builder, call, utilities, result, shadow)
}

extern "C" fn reverse(
    builder: LLVMBuilderRef,
    call: LLVMValueRef,
    utilities: usize,
    _: LLVMValueRef,
) {
    if Value(call).called_value().has_flag(HAS_REVERSE_SWEEP) {
        apply(builder, Value(call), utilities, true);
    }
}

/// Marks a function whose rule also runs in the reverse sweep.
pub const HAS_REVERSE_SWEEP: &str = "enzyme-has-reverse-sweep";
