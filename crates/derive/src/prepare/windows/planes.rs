//! The operations on windows. Each size of number has windows of its own, a *plane*, so moving
//! bytes in every plane is right whichever numbers they are.

use crate::llvm::shadow_calls::ShadowCall;
use crate::llvm::{Attribute, Builder, Layout, Module, Opcode, Place, Type, Value, word};
use crate::prepare::activity::{mark_active, mark_inactive};
use crate::prepare::shadow_rules::{self, call_support};
use crate::runtime;

/// `(pointer, size of number) -> the same pointer`, whose shadow is in a window.
pub const WINDOW: &str = "enzyme.window";
/// `(to, from, bytes, size of number, anchor, lane)`: moves derivatives, and nothing else. A side
/// without a shadow is itself where they are. From null, it clears.
pub const MOVE: &str = "enzyme.move";
/// The same arguments, for the derivative of an inner request's reverse move.
pub const MOVE_BACK: &str = "enzyme.move_back";
/// `(an inner request's state)`: clears the derivatives of its windows, which are about to go.
pub const FORGET: &str = "enzyme.forget";
/// Starts the name of `(value) -> its bits as another type`.
const CAST: &str = "enzyme.cast.";

const EVERY_LANE: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Plane(pub u64);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    Import,
    Export,
}

/// An address, and whether any numbers there are aligned.
#[derive(Clone, Copy)]
pub struct Spot {
    pub address: Value,
    pub is_aligned: bool,
}

impl Spot {
    /// The optimiser keeps what follows an enum's tag in a variable of its own, at any address.
    pub fn at(address: Value, layout: Layout) -> Self {
        let base = address.base_and_offset(layout).0;
        let is_remnant = base.is(Opcode::LLVMAlloca)
            && base.alignment() < 8
            && !layout.size(base.element_type()).is_multiple_of(8);
        Self { address, is_aligned: !is_remnant }
    }
}

fn emit(builder: &Builder, name: &str, result: Type, arguments: &[Value]) -> Value {
    let call = shadow_rules::call(builder, name, result, arguments);
    mark_active(call);
    call
}

/// Moves one lane of the numbers at the first address from or to the shadow at the second.
pub fn exchange(
    builder: &Builder,
    direction: Direction,
    lane: usize,
    size: u64,
    [numbers, shadow]: [Value; 2],
    bytes: Value,
) {
    let window = Plane(size).window(builder, numbers);
    let [to, from] =
        if direction == Direction::Import { [window, shadow] } else { [shadow, window] };
    emit(builder, MOVE, Type::void(), &[to, from, bytes, word(size), word(1), word(lane as u64)]);
}

impl Plane {
    /// It is found for the start of an object, so that many accesses can share the finding.
    pub fn window(self, builder: &Builder, address: Value) -> Value {
        if address.is(Opcode::LLVMGetElementPtr) {
            return builder.like(address, self.window(builder, address.operand(0)));
        }
        let call = emit(builder, WINDOW, Type::pointer(), &[address, word(self.0)]);
        ["nounwind", "willreturn", "speculatable"]
            .into_iter()
            .for_each(|flag| call.called_value().add_flag(flag));
        call
    }

    pub fn copy(self, builder: &Builder, to: Spot, from: Spot, bytes: Value) {
        let anchor = word(if from.is_aligned { 1 } else { 2 * u64::from(to.is_aligned) });
        let [to, from] = [to, from].map(|spot| self.window(builder, spot.address));
        emit(
            builder,
            MOVE,
            Type::void(),
            &[to, from, bytes, word(self.0), anchor, word(EVERY_LANE)],
        );
    }

    pub fn clear(self, builder: &Builder, address: Value, bytes: Value) {
        let (to, nowhere) = (self.window(builder, address), Value::zero(Type::pointer()));
        emit(
            builder,
            MOVE,
            Type::void(),
            &[to, nowhere, bytes, word(self.0), word(0), word(EVERY_LANE)],
        );
    }

    pub fn clear_on_return(self, variable: Value, bytes: Value) {
        for end in variable.function().returns() {
            self.clear(&Builder::before(end), variable, bytes);
        }
    }

    pub fn repeat_move_of_adjoints(self, builder: &Builder, call: Value) {
        let mut arguments = call.arguments();
        if arguments[3].as_integer().is_none_or(|size| size.cast_unsigned() == self.0) {
            for address in &mut arguments[..2] {
                *address = self.window(builder, *address);
            }
            emit(builder, MOVE_BACK, Type::void(), &[&arguments[..], &[word(EVERY_LANE)]].concat());
        }
    }

    pub fn forget_inner_windows(self, builder: &Builder, state: Value) {
        emit(builder, FORGET, Type::void(), &[state]);
    }
}

/// Enzyme's analysis of types gives a value and its bits one type, and they need two.
pub fn hide_cast(cast: Value) {
    let has_floats = |value: Value| value.ty().contains(Type::is_float);
    let changes_kind = match cast.opcode() {
        Some(Opcode::LLVMBitCast) => has_floats(cast) || has_floats(cast.operand(0)),
        // The distance between two pointers is how loops are counted.
        Some(Opcode::LLVMPtrToInt) => !cast.users().iter().all(|user| user.is(Opcode::LLVMSub)),
        opcode => opcode == Some(Opcode::LLVMIntToPtr),
    };
    if changes_kind {
        let name = format!("{CAST}{}.{}", cast.operand(0).ty(), cast.ty());
        let call = Builder::before(cast).call_named(&name, cast.ty(), &[cast.operand(0)]);
        call.called_value().add_attribute(Place::Function, Attribute::with_number("memory", 0));
        mark_inactive(call);
        cast.replace_and_erase(call);
    }
}

/// What one lane of a derivative does for one of these operations.
pub fn shadow_side(call: &ShadowCall) -> Option<Value> {
    let ShadowCall { builder, original, arguments, shadows, lane, .. } = call;
    let (name, lane) = (original.called_value().name(), *lane as u64);
    let constant = |index| original.operand(index).as_integer().map(i64::cast_unsigned);
    if name == WINDOW {
        let (number, none) =
            (word(2 * lane + u64::from(constant(1) == Some(4))), Value::zero(Type::pointer()));
        return Some(call_support(
            builder,
            "adopt_shadow",
            Type::pointer(),
            &[number, arguments[0], none],
        ));
    }
    if name == FORGET {
        return (!call.is_reverse_sweep)
            .then(|| call_support(builder, "forget", Type::void(), arguments));
    }
    constant(5).filter(|&wanted| wanted == EVERY_LANE || wanted == lane)?;
    let (to, from, bytes) = (shadows[0], shadows[1], arguments[2]);
    if !call.is_tangent && !call.is_reverse_sweep {
        return None;
    }
    // The transpose of adding `to` into `from` and clearing it is to copy `from` over `to`.
    Some(match (original.operand(1).is_null(), call.is_reverse_sweep == (name == MOVE)) {
        (true, _) => builder.fill_with_zeros(to, bytes),
        (_, false) => builder.move_memory(to, from, bytes),
        (_, true) => runtime::call(
            builder,
            "move_adjoints",
            Type::void(),
            &[to, from, bytes, arguments[3], arguments[4]],
        ),
    })
}

/// None of these does anything to the primal.
pub fn lower(module: Module) {
    for function in module.functions() {
        let name = function.name();
        if [WINDOW, MOVE, MOVE_BACK, FORGET].contains(&name.as_str()) {
            function.callers().into_iter().for_each(|call| call.replace_and_erase(call.operand(0)));
        } else if name.starts_with(CAST) {
            for call in function.callers() {
                call.replace_and_erase(
                    Builder::before(call).reinterpret(call.operand(0), call.ty()),
                );
            }
        }
    }
}
