//! Conclusions about whole functions and objects.

use super::calls::{self, may_write};
use super::externals::{self, Kind};
use super::memory::{Contents, EVERYWHERE};
use super::shaped::Shaped;
use super::{Flow, ObjectId, Owner};
use crate::llvm::{Opcode, Place, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The objects that need shadows and that a function, or those it calls, can get at.
#[derive(Clone, Default, PartialEq)]
struct Effects {
    written: FxHashSet<ObjectId>,
    uses_globals: bool,
    calls_rule: bool,
}

/// How Enzyme should treat calls of each function.
#[derive(Default)]
pub struct Functions {
    /// No derivative comes out of these, and they leave every shadow as it was.
    pub inert: Vec<Value>,
    /// Derivatives may get in or out of these through globals, whatever their arguments are.
    pub using_globals: FxHashSet<Value>,
}

/// The pointers that an instruction may write through, but for those that it passes to the slice.
fn written_addresses(instruction: Value) -> Vec<Value> {
    match instruction.opcode() {
        Some(Opcode::LLVMStore) => vec![instruction.operand(1)],
        Some(Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg) => vec![instruction.operand(0)],
        _ if !instruction.is_call() || calls::entered(instruction).is_some() => Vec::new(),
        _ if instruction.called_value().name().starts_with("llvm.lifetime") => Vec::new(),
        _ => {
            let arguments = instruction.arguments().into_iter().enumerate();
            arguments
                .filter(|&(index, _)| may_write(instruction, index))
                .map(|(_, argument)| argument)
                .collect()
        }
    }
}

/// Whether a function without bitcode may write memory that it is not given.
fn may_write_anywhere(call: Value) -> bool {
    const WRITES_OTHER_MEMORY: u64 = 0b10 << 6;
    let may = |of: Value| {
        of.attribute(Place::Function, "memory")
            .is_none_or(|effects| effects.number() & WRITES_OTHER_MEMORY != 0)
    };
    may(call) && call.callee().is_none_or(may)
}

impl Flow {
    pub fn is_local(&self, pointer: Value) -> bool {
        let targets = self.targets(pointer);
        !targets.is_empty() && targets.iter().all(|&object| self.owner(object) == Owner::Local)
    }

    /// Whether derivatives get out through memory, other than by the `ignored` stores.
    pub fn has_other_outputs(&self, ignored: &[Value]) -> bool {
        let mut instructions = self.instructions();
        instructions.retain(|instruction| !ignored.contains(instruction));
        let effects = self.own_effects(&instructions);
        effects.calls_rule
            || effects.written.iter().any(|&object| self.owner(object) != Owner::Local)
    }

    /// The caller's memory that stays as it is for the whole request, but for the `ignored` stores.
    pub fn unchanging(&self, ignored: &[Value]) -> FxHashSet<ObjectId> {
        let (mut written, mut is_shared_written) = (FxHashSet::default(), false);
        for instruction in
            self.instructions().into_iter().filter(|instruction| !ignored.contains(instruction))
        {
            for address in written_addresses(instruction)
                .into_iter()
                .filter(|address| address.ty().scalar().is_pointer())
            {
                let is_opaque = matches!(
                    self.kind(instruction),
                    Some(Kind::Other | Kind::Sink | Kind::Relinks)
                );
                written.extend(if is_opaque {
                    self.reachable_from(address).into_iter().collect()
                } else {
                    self.targets(address)
                });
            }
            let is_unknown = instruction.is_call()
                && (instruction.callee().is_none_or(|callee| callee.has_flag("enzyme_inactive"))
                    || self.kind(instruction) == Some(Kind::Other));
            is_shared_written |= is_unknown && may_write_anywhere(instruction);
        }
        // Any two of the caller's pointers may be to one place, unless one is `restrict` or `&mut`.
        let is_restricted = |origin: Value| {
            origin.is_parameter()
                && origin.parent().callers().is_empty()
                && origin
                    .parent()
                    .parameters()
                    .into_iter()
                    .position(|parameter| parameter == origin)
                    .is_some_and(|index| {
                        origin.parent().attribute(Place::Parameter(index), "noalias").is_some()
                    })
        };
        let is_exclusive = |object| {
            self.memory.shape(object).map_or_else(
                || self.origin(object).is_some_and(is_restricted),
                |shape| !shape.has_cell(),
            )
        };
        let is_private = |object| {
            matches!(self.owner(object), Owner::Local | Owner::ReadOnly) || is_exclusive(object)
        };
        is_shared_written |= written.iter().any(|&object| !is_private(object));
        let is_callers = |object| matches!(self.owner(object), Owner::Duplicated | Owner::Const);
        let objects = self.memory.all().filter(|object| !written.contains(object));
        objects
            .filter(|&object| is_exclusive(object) || (is_callers(object) && !is_shared_written))
            .collect()
    }

    /// Whether any of `instructions` may write to the memory that `pointer` points into.
    pub fn may_change(&self, pointer: Value, instructions: &[Value]) -> bool {
        let targets = self.targets(pointer);
        let is_local = |&object: &ObjectId| self.owner(object) == Owner::Local;
        let is_shared = !self.is_local(pointer);
        let clashes =
            |object: &ObjectId| targets.contains(object) || is_shared && !is_local(object);
        let is_plain = |call: &Value| {
            call.callee().is_some_and(Value::is_declaration)
                && (call.arguments().iter().all(|argument| !argument.ty().is_pointer())
                    && !may_write_anywhere(*call)
                    || call.called_value().is_intrinsic())
        };
        targets.is_empty()
            || instructions.iter().any(|&instruction| {
                let written = written_addresses(instruction)
                    .into_iter()
                    .filter(|address| address.ty().scalar().is_pointer());
                instruction.is_call() && !is_plain(&instruction)
                    || written
                        .flat_map(|address| self.targets(address))
                        .any(|object| clashes(&object))
            })
    }

    /// What a call is, if it does not run code of the slice.
    pub fn kind(&self, call: Value) -> Option<Kind> {
        call.callee()
            .filter(|callee| !callee.is_intrinsic() && calls::entered(call).is_none())
            .map(calls::kind)
    }

    /// Whether a call moves the contents of blocks, which it must then do to their shadows too.
    pub fn moves_blocks(&self, call: Value) -> bool {
        self.kind(call) == Some(Kind::Relinks)
            || call.callee().is_some_and(|callee| callee.name() == super::externals::TRANSFER)
    }

    fn own_effects(&self, instructions: &[Value]) -> Effects {
        let mut effects = Effects::default();
        for &instruction in instructions {
            let is_sink = self.kind(instruction) == Some(Kind::Sink);
            let written = if is_sink { Vec::new() } else { written_addresses(instruction) };
            effects.written.extend(
                written
                    .into_iter()
                    .flat_map(|address| self.targets(address))
                    .filter(|&object| self.needs_shadow(object)),
            );
            let mut constants =
                instruction.operands().into_iter().filter(|operand| operand.is_constant());
            effects.uses_globals |= constants.any(|constant| self.matters(constant));
            // Memory from an external function is shared like a global, for all that we know.
            effects.uses_globals |= self.object(instruction).is_some_and(|object| {
                self.owner(object) == Owner::External && self.needs_shadow(object)
            });
            effects.uses_globals |=
                instruction.callee().is_some_and(|callee| callee.name() == externals::ADOPT_SHADOW);
            effects.calls_rule |= instruction.callee().is_some_and(externals::has_rule);
        }
        effects
    }

    pub fn summarise_functions(&self) -> Functions {
        let callees = |function: &Value| {
            self.bodies[function]
                .iter()
                .filter_map(|&call| calls::entered(call))
                .map(|(callee, _)| callee)
        };
        let mut effects: FxHashMap<_, _> = self
            .bodies
            .iter()
            .map(|(&function, body)| (function, self.own_effects(body)))
            .collect();
        let is_variable_of = |object, function| {
            self.memory.origin(object).is_some_and(|origin| {
                origin.is(Opcode::LLVMAlloca) && origin.function() == function
            })
        };
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for function in self.bodies.keys().rev() {
                let mut merged = effects[function].clone();
                for callee in callees(function) {
                    merged.written.extend(&effects[&callee].written);
                    merged.uses_globals |= effects[&callee].uses_globals;
                    merged.calls_rule |= effects[&callee].calls_rule;
                }
                changed |= effects.insert(*function, merged.clone()) != Some(merged);
            }
        }
        let is_inert = |function: &Value| {
            // In a recursive function, a variable that is written may be the caller's.
            let below = self.called_from(*function);
            let is_own = |&object: &ObjectId| {
                !below.contains(function)
                    && below.iter().chain([function]).any(|&owner| is_variable_of(object, owner))
            };
            let result = self.results.get(function).cloned().unwrap_or_default();
            !self.roots.contains(function)
                && !externals::has_rule(*function)
                && !function.name().contains("omp_outlined")
                && !effects[function].calls_rule
                && !result.is_active
                && !result.targets.keys().any(|&object| self.needs_shadow(object))
                && effects[function].written.iter().all(is_own)
        };
        Functions {
            inert: self.functions().filter(is_inert).collect(),
            using_globals: self
                .functions()
                .filter(|function| effects[function].uses_globals)
                .collect(),
        }
    }

    fn called_from(&self, function: Value) -> FxHashSet<Value> {
        let (mut reached, mut pending) = (FxHashSet::default(), vec![function]);
        while let Some(function) = pending.pop() {
            let callees = self.bodies[&function].iter().filter_map(|&call| calls::entered(call));
            pending
                .extend(callees.map(|(callee, _)| callee).filter(|&callee| reached.insert(callee)));
        }
        reached
    }

    /// The objects that the caller can reach through its shadows, or through the result.
    pub fn handed_to_caller(&self) -> FxHashSet<ObjectId> {
        let returned = self
            .roots
            .iter()
            .filter_map(|root| self.results.get(root))
            .flat_map(|result| result.targets.keys().copied());
        self.memory.reachable(
            self.memory
                .all()
                .filter(|&object| self.owner(object) == Owner::Duplicated)
                .chain(returned),
        )
    }

    /// The objects that something else than the caller's shadows can keep after the request.
    pub fn kept_elsewhere(&self) -> FxHashSet<ObjectId> {
        let mut kept = self
            .memory
            .reachable(self.memory.all().filter(|&object| self.owner(object).lacks_shadow()));
        // An external function may free a string's buffer. Those that get derivatives do not.
        kept.extend(self.exposed.iter().filter(|&&object| !self.needs_shadow(object)));
        kept
    }

    /// The memory that a parameter points to when it is passed as `enzyme_const`.
    pub fn const_argument(&self, parameter: Value) -> Option<ObjectId> {
        self.memory.existing_root(parameter, Owner::Const)
    }

    /// The variable, allocation or argument that an object is, unless it is reached from one.
    pub fn origin(&self, object: ObjectId) -> Option<Value> {
        self.memory.origin(object)
    }

    /// The globals, or memory reached from them, that hold derivatives.
    pub fn active_globals(&self) -> impl Iterator<Item = ObjectId> {
        self.memory
            .all()
            .filter(|&object| self.owner(object) == Owner::Global && self.memory.is_active(object))
    }

    /// Whether a Rust caller's shadow stays valid when more than numbers is written to it.
    pub fn may_restructure(&self, object: ObjectId) -> bool {
        self.outputs.contains(&object) || self.memory.shape(object).is_none_or(Shaped::is_rigid)
    }

    /// Whether some pointer may be into a constant argument, or into one that has a shadow.
    pub fn mixes_constant_with_duplicated(&self) -> bool {
        let has = |contents: &Contents, owner| {
            contents.targets.keys().any(|&object| self.owner(object) == owner)
        };
        self.values
            .values()
            .any(|contents| has(contents, Owner::Const) && has(contents, Owner::Duplicated))
    }

    /// The memory that outlives the request, and in which more than numbers is changed.
    pub fn restructured(&self) -> FxHashSet<ObjectId> {
        let written = |instruction: Value| match instruction.opcode()? {
            Opcode::LLVMStore => {
                (!instruction.operand(0).ty().scalar().is_float()).then(|| instruction.operand(1))
            }
            Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg => Some(instruction.operand(0)),
            _ => externals::moves_bytes(instruction).then(|| instruction.operand(0)),
        };
        let objects = self
            .instructions()
            .into_iter()
            .filter_map(written)
            .flat_map(|address| self.targets(address));
        let is_harmless = |object: &ObjectId| {
            self.outputs.contains(object)
                || self.memory.shape(*object).is_some_and(Shaped::is_rigid)
        };
        objects
            .filter(|object| self.owner(*object) != Owner::Local && !is_harmless(object))
            .collect()
    }

    pub fn reachable_from(&self, pointer: Value) -> FxHashSet<ObjectId> {
        self.memory.reachable(self.targets(pointer))
    }

    /// Whether any object that passes `test` holds a pointer.
    pub fn has_pointers_in(&self, test: impl Fn(ObjectId) -> bool) -> bool {
        self.memory
            .all()
            .any(|object| test(object) && self.memory.pointees(object, EVERYWHERE).next().is_some())
    }

    /// The objects without a shadow that some pointer may point to in place of one with a shadow.
    pub fn mixed_with_shadowed(&self) -> FxHashSet<ObjectId> {
        let mixed = self
            .values
            .values()
            .filter(|contents| contents.targets.keys().any(|&object| self.needs_shadow(object)));
        mixed
            .flat_map(|contents| contents.targets.keys().copied())
            .filter(|&object| !self.needs_shadow(object))
            .collect()
    }
}
