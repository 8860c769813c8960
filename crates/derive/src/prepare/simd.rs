//! Hand-written SIMD code, such as Eigen's, states arithmetic in ways that Enzyme has no rules
//! for: x86 intrinsics, inline assembly, lanes by a variable index, and integer operations on the bits of numbers.

use crate::llvm::{Builder, Module, Opcode, Predicate, RealPredicate, Type, Value};

/// Says whether it changed anything.
pub fn make_portable(module: Module) -> bool {
    let mut changed = false;
    for instruction in module.instructions() {
        let builder = || Builder::before(instruction);
        let replacement = match instruction.opcode() {
            Some(Opcode::LLVMBitCast) if instruction.ty().scalar().is_float() => {
                whole_shuffle(instruction, &builder())
                    .or_else(|| sign_operation(instruction, &builder(), module))
            }
            Some(Opcode::LLVMExtractElement | Opcode::LLVMInsertElement) => {
                computed_lane(instruction, &builder())
            }
            Some(Opcode::LLVMCall) => match instruction.called_value().assembly() {
                Some((text, constraints)) => {
                    assembly(instruction, text.trim(), &constraints, &builder(), module)
                }
                None => instruction
                    .called_value()
                    .name()
                    .strip_prefix("llvm.x86.")
                    .and_then(|name| intrinsic(instruction, name, &builder())),
            },
            _ => None,
        };
        if let Some(replacement) = replacement {
            instruction.replace_and_erase(replacement);
            changed = true;
        }
    }
    changed
}

fn lanes(indices: impl Iterator<Item = usize>) -> Vec<Value> {
    indices.map(|lane| Value::integer(32, lane as u64)).collect()
}

/// A lane whose index is known only at run time is a choice among them all.
fn computed_lane(access: Value, builder: &Builder) -> Option<Value> {
    let (vector, index) = (access.operand(0), access.operands().pop()?);
    let (_, count) =
        vector.ty().sequence().filter(|(lane, _)| lane.is_float() && !index.is_constant())?;
    let bits = index.ty().integer_bits()?;
    let at = |lane| match access.is(Opcode::LLVMExtractElement) {
        true => builder.lane(vector, lane),
        false => builder.with_lane(vector, lane, access.operand(1)),
    };
    // A narrow index wraps, so the lowest lanes have the last word.
    (0..count).rev().fold(None, |others, lane| {
        let is_it = builder.compare(Predicate::LLVMIntEQ, index, Value::integer(bits, lane));
        Some(others.map_or_else(|| at(lane), |others| builder.select(is_it, at(lane), others)))
    })
}

/// A shuffle of doubles as pairs of 32-bit integers. Enzyme cannot add to half a number.
fn whole_shuffle(cast: Value, builder: &Builder) -> Option<Value> {
    let shuffle = Some(cast.operand(0)).filter(|value| {
        value.is(Opcode::LLVMShuffleVector)
            && value.ty() == value.operand(0).ty()
            && cast.ty().is_vector()
    })?;
    let parts = cast
        .ty()
        .scalar()
        .float_bits()?
        .checked_div(shuffle.ty().scalar().integer_bits()?)
        .filter(|&parts| parts > 0)? as usize;
    let whole = |lanes: &[i32]| {
        let first = usize::try_from(lanes[0]).ok().filter(|first| first % parts == 0)?;
        lanes.iter().map(|&lane| lane as usize).eq(first..first + parts).then_some(first / parts)
    };
    let mask: Vec<_> = shuffle.mask().chunks(parts).map(whole).collect::<Option<_>>()?;
    let [left, right] =
        [0, 1].map(|index| builder.cast(Opcode::LLVMBitCast, shuffle.operand(index), cast.ty()));
    Some(builder.shuffle(left, right, &lanes(mask.into_iter())))
}

/// Clearing or flipping the sign bits.
fn sign_operation(cast: Value, builder: &Builder, module: Module) -> Option<Value> {
    let (bits, ty) = (cast.operand(0), cast.ty());
    let opcode = bits.opcode().filter(|opcode| {
        matches!(opcode, Opcode::LLVMAnd | Opcode::LLVMXor) && bits.operand(1).is_constant()
    })?;
    let sign = builder.cast(Opcode::LLVMBitCast, builder.negate(Value::zero(ty)), bits.ty());
    let mask = if opcode == Opcode::LLVMAnd { builder.invert(sign) } else { sign };
    (bits.operand(1) == mask).then(|| {
        let number = builder.cast(Opcode::LLVMBitCast, bits.operand(0), ty);
        if opcode == Opcode::LLVMAnd {
            builder.call(module.intrinsic("llvm.fabs", ty), &[number])
        } else {
            builder.negate(number)
        }
    })
}

fn assembly(
    call: Value,
    text: &str,
    constraints: &str,
    builder: &Builder,
    module: Module,
) -> Option<Value> {
    let is_empty = text.is_empty() || (text.starts_with('#') && !text.contains('\n'));
    match call.arguments()[..] {
        [] if is_empty && call.ty() == Type::void() && !constraints.contains("memory") => {
            Some(call)
        }
        // A barrier to optimisation, whose result is its argument.
        [value]
            if is_empty
                && value.ty() == call.ty()
                && constraints.split(',').nth(1).is_some_and(|input| input.starts_with('0')) =>
        {
            Some(value)
        }
        [a, b, c]
            if ["vfmadd231pd $1, $2, $0", "vfmadd231ps $1, $2, $0"].contains(&text)
                && constraints.split(',').nth(3) == Some("0") =>
        {
            Some(builder.call(module.intrinsic("llvm.fma", call.ty()), &[a, b, c]))
        }
        _ => None,
    }
}

fn intrinsic(call: Value, name: &str, builder: &Builder) -> Option<Value> {
    let (element, count) = call.ty().sequence()?;
    let (count, per_half) = (count as usize, 128 / element.float_bits()? as usize);
    let [_, operation, "pd" | "ps", ..] = name.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let [a, b, ..] = call.arguments()[..] else { return None };
    // Each 128 bits of the result hold the pairs from that part of `a`, then those from `b`.
    let paired = |member: usize| {
        let source = |lane: usize| {
            lane / per_half * per_half
                + lane % per_half * 2 % per_half
                + member
                + if lane % per_half * 2 >= per_half { count } else { 0 }
        };
        builder.shuffle(a, b, &lanes((0..count).map(source)))
    };
    Some(match operation {
        "hadd" => builder.arithmetic(Opcode::LLVMFAdd, paired(0), paired(1)),
        "hsub" => builder.arithmetic(Opcode::LLVMFSub, paired(0), paired(1)),
        "addsub" => {
            let [difference, sum] =
                [Opcode::LLVMFSub, Opcode::LLVMFAdd].map(|opcode| builder.arithmetic(opcode, a, b));
            builder.shuffle(difference, sum, &lanes((0..count).map(|lane| lane + lane % 2 * count)))
        }
        "min" => builder.select(builder.compare_numbers(RealPredicate::LLVMRealOLT, a, b), a, b),
        "max" => builder.select(builder.compare_numbers(RealPredicate::LLVMRealOLT, b, a), a, b),
        _ => return None,
    })
}
