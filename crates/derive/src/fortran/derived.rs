//! Copies, clears and destroys objects of derived types, as flang's descriptions of the types say.

use crate::llvm::{Builder, Linkage, Module, Type, Value};
use crate::types::tags;
use rustc_hash::FxHashMap;

const KNOWS: &str = "enzyme_fortran_knows";
/// Each takes a description and an element. A copy also takes its source.
const OPERATIONS: [(&str, Operation); 3] = [
    ("enzyme_fortran_copy", Operation::Copy),
    ("enzyme_fortran_clear", Operation::Clear),
    ("enzyme_fortran_destroy", Operation::Destroy),
];

/// The places of fields in `__fortran_type_info`'s `DerivedType` and `Component`.
const SIZE: usize = 2;
const LENGTH_PARAMETERS: usize = 5;
const COMPONENTS: usize = 6;
const PROCEDURE_POINTERS: usize = 7;
const HAS_NO_FINALIZER: usize = 13;
const HAS_NO_DEFINED_ASSIGNMENT: usize = 14;
const GENRE: usize = 1;
const CATEGORY: usize = 2;
const KIND: usize = 3;
const RANK: usize = 4;
const OFFSET: usize = 6;
const DERIVED_TYPE: usize = 8;

/// The type codes of descriptors.
const BYTES: u64 = 7;
const DERIVED: u64 = 42;
const DESCRIPTOR_VERSION: u64 = 20_240_719;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Operation {
    Copy,
    /// Makes an element with no allocations, and with zeros for numbers.
    Clear,
    Destroy,
}

#[derive(Clone, Copy, PartialEq)]
enum Genre {
    Data,
    Pointer,
    Allocatable,
}

struct Component {
    genre: Genre,
    code: u64,
    /// A description, or null.
    derived: Value,
    rank: u64,
    element_bytes: u64,
    offset: u64,
    /// With the padding after it.
    bytes: u64,
}

fn field(aggregate: Value, index: usize) -> Option<Value> {
    aggregate.is_aggregate().then(|| aggregate.operand(index))
}

fn number(aggregate: Value, index: usize) -> Option<u64> {
    field(aggregate, index)?.as_integer().map(i64::cast_unsigned)
}

/// What a field that is a descriptor points to.
fn target(aggregate: Value, index: usize) -> Option<Value> {
    field(field(aggregate, index)?, 0)
}

fn read_component(entry: Value, end: u64) -> Option<Component> {
    let (kind, derived, offset) =
        (number(entry, KIND)?, target(entry, DERIVED_TYPE)?, number(entry, OFFSET)?);
    let (code, element_bytes) = match (number(entry, CATEGORY)?, kind) {
        (2, 4 | 8) => (26 + kind / 4, kind),
        (3, 4 | 8) => (33 + kind / 4, 2 * kind),
        (2 | 3, _) => return None,
        (6, _) => (DERIVED, number(derived.initializer()?, SIZE)?),
        _ => (BYTES, 1),
    };
    let genre = *[Genre::Data, Genre::Pointer, Genre::Allocatable]
        .get(number(entry, GENRE)?.checked_sub(1)? as usize)?;
    Some(Component {
        genre,
        code,
        derived,
        rank: number(entry, RANK)?,
        element_bytes,
        offset,
        bytes: end.checked_sub(offset)?,
    })
}

/// Gives nothing for a type that needs the user's own procedures, or that is not a constant.
fn components(description: Value) -> Option<Vec<Component>> {
    let ty = description.initializer()?;
    let is_plain = [LENGTH_PARAMETERS, PROCEDURE_POINTERS]
        .iter()
        .all(|&index| target(ty, index).is_some_and(Value::is_null))
        && [HAS_NO_FINALIZER, HAS_NO_DEFINED_ASSIGNMENT]
            .iter()
            .all(|&index| number(ty, index) == Some(1));
    let entries = target(ty, COMPONENTS)
        .filter(|_| is_plain)?
        .initializer()
        .map(Value::operands)
        .unwrap_or_default();
    let ends = entries.iter().skip(1).map(|&next| number(next, OFFSET)).chain([number(ty, SIZE)]);
    entries.iter().zip(ends).map(|(&entry, end)| read_component(entry, end?)).collect()
}

fn is_known(description: Value, seen: &mut Vec<Value>) -> bool {
    seen.contains(&description) || {
        seen.push(description);
        let is_fine = |part: &Component| {
            part.code != DERIVED || part.genre == Genre::Pointer || is_known(part.derived, seen)
        };
        components(description).is_some_and(|parts| parts.iter().all(is_fine))
    }
}

impl Component {
    fn has_description(&self) -> bool {
        self.code == DERIVED
    }

    /// The first `words` of a descriptor with nothing in it, each with its offset.
    fn empty_descriptor(&self) -> Vec<(u64, Value)> {
        let attribute = if self.genre == Genre::Pointer { 1 } else { 2 };
        let small = [self.rank, self.code, attribute, self.has_description().into()]
            .into_iter()
            .map(|byte| Value::integer(8, byte));
        let start = [
            (0, Value::zero(Type::pointer())),
            (8, Value::integer(64, self.element_bytes)),
            (16, Value::integer(32, DESCRIPTOR_VERSION)),
        ];
        let description = self.has_description().then(|| (24 + 24 * self.rank, self.derived));
        start.into_iter().chain((20..).zip(small)).chain(description).collect()
    }

    fn emit(&self, operation: Operation, builder: &Builder, objects: &[Value]) {
        let at: Vec<_> =
            objects.iter().map(|&object| builder.offset(object, self.offset)).collect();
        let word = |number| Value::integer(64, number);
        let rule = |name: &str, rest: &[Value]| {
            builder.call_named(
                &format!("derive_component_{name}"),
                Type::void(),
                &[&[Value::integer(32, self.code), self.derived], rest].concat(),
            );
        };
        let store = |value: Value, address| tags::set(builder.store(value, address), value.ty());
        let count = word(self.bytes / self.element_bytes.max(1));
        let each = |step: &dyn Fn(Value)| {
            builder.repeat(count, |index| {
                step(builder.element(Type::integer(8).array(self.element_bytes), at[0], index))
            })
        };
        let rank = Value::integer(32, self.rank);
        match (operation, self.genre) {
            (Operation::Copy, Genre::Data) if self.code == BYTES => {
                rule("move", &[word(1), word(self.bytes), at[0], at[1]])
            }
            (Operation::Copy, Genre::Data) => {
                rule("move", &[count, word(self.element_bytes), at[0], at[1]])
            }
            (Operation::Copy, Genre::Allocatable) => rule("copy", &[rank, at[0], at[1]]),
            (Operation::Copy, Genre::Pointer) => {
                store(builder.load(Type::pointer(), at[1]), at[0]);
                let (rest, bytes) =
                    ([0, 1].map(|side| builder.offset(at[side], 8)), word(self.bytes - 8));
                builder.call_named(
                    "derive_component_move",
                    Type::void(),
                    &[
                        Value::integer(32, BYTES),
                        Value::zero(Type::pointer()),
                        word(1),
                        bytes,
                        rest[0],
                        rest[1],
                    ],
                );
            }
            (Operation::Destroy, Genre::Allocatable) => rule("destroy", &[rank, at[0]]),
            (Operation::Clear, Genre::Allocatable | Genre::Pointer) => {
                self.empty_descriptor()
                    .into_iter()
                    .for_each(|(offset, value)| store(value, builder.offset(at[0], offset)));
            }
            (_, Genre::Data) if self.has_description() => {
                let name = OPERATIONS
                    .iter()
                    .find(|(_, other)| *other == operation)
                    .map_or("", |(name, _)| name);
                each(&|element| {
                    _ = builder.call_named(name, Type::void(), &[self.derived, element])
                });
            }
            (Operation::Clear, Genre::Data) if self.code != BYTES => {
                let parts = if self.code < 34 { 1 } else { 2 };
                let part = Type::float(8 * self.element_bytes / parts).into_iter();
                each(&|element| {
                    part.clone().for_each(|part| {
                        (0..parts).for_each(|index| {
                            store(Value::zero(part), builder.element(part, element, word(index)))
                        })
                    })
                });
            }
            _ => {}
        }
    }
}

/// The names of the functions that have been made.
#[derive(Default)]
pub struct Types(FxHashMap<(String, Operation), String>);

impl Types {
    fn function(&mut self, description: Value, operation: Operation, ty: Type) -> Option<Value> {
        let (module, key) = (description.module(), (description.name(), operation));
        if let Some(made) = self.0.get(&key).and_then(|name| module.global(name)) {
            return Some(made);
        }
        let (parts, function) =
            (components(description)?, module.add("enzyme.fortran.component", ty));
        self.0.insert(key, function.name());
        // Until the last round, the optimiser may not change or drop it.
        function.set_linkage(Linkage::LLVMExternalLinkage);
        let builder = Builder::at_end(function.add_block());
        parts.iter().for_each(|part| part.emit(operation, &builder, &function.parameters()));
        builder.ret_zero(Type::void());
        Some(function)
    }

    /// Answers the rules' calls whose types are constants. Says whether there were any.
    pub fn resolve_calls(&mut self, module: Module) -> bool {
        let calls = |name| module.calls_of(name).filter(|call| call.operand(0).is_variable());
        let mut changed = false;
        for call in calls(KNOWS) {
            call.replace_and_erase(Value::integer(
                1,
                is_known(call.operand(0), &mut Vec::new()).into(),
            ));
            changed = true;
        }
        for (call, operation) in OPERATIONS
            .into_iter()
            .flat_map(|(name, operation)| calls(name).map(move |call| (call, operation)))
        {
            let objects = &call.arguments()[1..];
            if let Some(function) = self.function(
                call.operand(0),
                operation,
                Type::void().function(&vec![Type::pointer(); objects.len()]),
            ) {
                Builder::before(call).call(function, objects);
                call.erase();
                changed = true;
            }
        }
        if !changed {
            self.0
                .values()
                .filter_map(|name| module.global(name))
                .for_each(|function| function.set_linkage(Linkage::LLVMInternalLinkage));
        }
        changed
    }
}

/// The rules ask this first, and so never get to the other calls.
pub fn give_up_on_the_rest(module: Module) {
    module.calls_of(KNOWS).for_each(|call| call.replace_and_erase(Value::integer(1, 0)));
    OPERATIONS.into_iter().flat_map(|(name, _)| module.calls_of(name)).for_each(Value::erase);
}
