//! Enzyme's forward rule for a quotient squares the divisor, which overflows long before the quotient
//! does: from 2e19 for a `float`. The tangent of `q = x / y` is taken as `(dx - q dy) / y` instead.

use super::library::{chain, differentiable_instructions, held};
use crate::llvm::{Builder, Module, Opcode, RealPredicate, Value};

fn divide(builder: &Builder, x: Value, y: Value, like: Value) -> Value {
    let with_flags = |step: Value| {
        step.copy_fast_math(like);
        step
    };
    let [dividend, divisor] = [x, y].map(|number| held(builder, number));
    let [quotient, reciprocal] = [dividend, Value::number(x.ty(), 1.0)]
        .map(|above| with_flags(builder.arithmetic(Opcode::LLVMFDiv, above, divisor)));
    // As in `1 / (1 + exp(-x))`, an infinite divisor has an infinite tangent, and the quotient has none.
    let size = builder.call(builder.module().intrinsic("llvm.fabs", y.ty()), &[divisor]);
    let infinity = Value::number(y.ty(), f64::INFINITY);
    let is_infinite = builder.compare_numbers(RealPredicate::LLVMRealOEQ, size, infinity);
    let y = builder.select(is_infinite, divisor, y);
    let difference = with_flags(chain(builder, y, builder.negate(quotient), x));
    with_flags(chain(builder, difference, reciprocal, quotient))
}

pub fn avoid_squares(module: Module) {
    let is_narrow = |step: &Value| matches!(step.ty().scalar().float_bits(), Some(32 | 64));
    let divisions = differentiable_instructions(module).filter(|step| step.is(Opcode::LLVMFDiv));
    for division in divisions.filter(is_narrow).collect::<Vec<_>>() {
        let (builder, [x, y]) =
            (Builder::before(division), [0, 1].map(|side| division.operand(side)));
        division.replace_and_erase(match division.ty().sequence() {
            None => divide(&builder, x, y, division),
            Some((_, lanes)) => (0..lanes).fold(Value::zero(x.ty()), |vector, lane| {
                let [x, y] = [x, y].map(|side| builder.lane(side, lane));
                builder.with_lane(vector, lane, divide(&builder, x, y, division))
            }),
        });
    }
}
