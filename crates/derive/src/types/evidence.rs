//! Finds what a pointer points to, from how the program declares and uses it.

use super::{layout, tags};
use crate::llvm::{DebugType, Layout, Module, Opcode, Type, Value};
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

/// Bounds the search around one pointer.
const MOST_VISITED: usize = 400;

/// Somewhere that pointers are kept: a variable, or a field in all objects of a type.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Slot {
    Variable(Value),
    Field(Type, i64),
}

#[derive(Clone, Copy)]
struct Sighting {
    ty: Type,
    more: More,
}

/// Whether more objects of the same type follow.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum More {
    No,
    /// Unless this is the first field of something larger.
    Perhaps,
    Surely,
}

/// How far a pointer is followed.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    Pointers,
    Function,
    Calls,
    /// Linking merges struct types of one shape, so a field may stand for unrelated ones.
    Fields,
}

pub struct Evidence {
    layout: Layout,
    loads: FxHashMap<Slot, Vec<Value>>,
    stored: FxHashMap<Slot, Vec<Value>>,
    declared: FxHashMap<Value, DebugType>,
    functions_of_parameters: FxHashMap<Value, (Value, usize)>,
}

impl Evidence {
    pub fn of(module: Module) -> Self {
        let mut this = Self {
            layout: module.layout(),
            loads: FxHashMap::default(),
            stored: FxHashMap::default(),
            declared: FxHashMap::default(),
            functions_of_parameters: FxHashMap::default(),
        };
        for function in crate::prepare::new_typed_functions(module) {
            this.declared.extend(function.declared_variables());
            this.functions_of_parameters.extend(
                function.parameters().into_iter().zip((0..).map(|index| (function, index))),
            );
            for access in function.instructions() {
                let Some((address, _)) = access.access().filter(|(_, ty)| ty.is_pointer()) else {
                    continue;
                };
                if access.is(Opcode::LLVMLoad) {
                    this.loads.entry(this.slot(address)).or_default().push(access);
                } else {
                    this.stored.entry(this.slot(address)).or_default().push(access.operand(0));
                }
            }
        }
        this
    }

    fn slot(&self, address: Value) -> Slot {
        let is_field =
            address.is(Opcode::LLVMGetElementPtr) && !address.element_type().name().is_empty();
        if is_field {
            Slot::Field(address.element_type(), address.gep_offset(self.layout).0)
        } else {
            Slot::Variable(address)
        }
    }

    fn through(
        &self,
        accesses: &FxHashMap<Slot, Vec<Value>>,
        address: Value,
        reach: Reach,
    ) -> Vec<Value> {
        let slot = Some(self.slot(address))
            .filter(|slot| reach == Reach::Fields || matches!(slot, Slot::Variable(_)));
        slot.and_then(|slot| accesses.get(&slot)).cloned().unwrap_or_default()
    }

    /// Where a pointer may have come from.
    fn sources(&self, pointer: Value, reach: Reach) -> Vec<Value> {
        if let Some(&(function, index)) =
            self.functions_of_parameters.get(&pointer).filter(|_| reach >= Reach::Calls)
        {
            return function
                .callers()
                .into_iter()
                .filter_map(|call| call.arguments().get(index).copied())
                .collect();
        }
        match pointer.opcode() {
            Some(Opcode::LLVMLoad) => self.through(&self.stored, pointer.operand(0), reach),
            Some(Opcode::LLVMPHI | Opcode::LLVMSelect) => pointer.operands(),
            // A step through an array leaves the type as it was. So does one measured in bytes.
            Some(Opcode::LLVMGetElementPtr)
                if pointer.operands().len() == 2 && !pointer.operand(1).is_constant() =>
            {
                vec![pointer.operand(0)]
            }
            _ => match pointer.callee() {
                Some(callee) if !callee.is_declaration() && reach >= Reach::Calls => {
                    callee.returns().flat_map(Value::operands).collect()
                }
                Some(callee) if callee.is_intrinsic() || callee.name() == "realloc" => {
                    pointer.arguments()
                }
                _ => Vec::new(),
            },
        }
    }

    /// Where a pointer goes, short of being returned to callers that may have passed others.
    fn destinations(&self, pointer: Value, reach: Reach) -> Vec<Value> {
        let mut found = Vec::new();
        for user in pointer.users() {
            if user.is(Opcode::LLVMStore) && user.operand(0) == pointer {
                found.extend(self.through(&self.loads, user.operand(1), reach));
            } else if let Some(callee) =
                user.callee().filter(|callee| !callee.is_declaration() && reach >= Reach::Calls)
            {
                let passed = user.arguments().into_iter().zip(callee.parameters());
                found.extend(
                    passed
                        .filter(|&(argument, _)| argument == pointer)
                        .map(|(_, parameter)| parameter),
                );
            }
        }
        found
    }

    fn declared_pointee(&self, pointer: Value) -> Option<DebugType> {
        if !pointer.is(Opcode::LLVMLoad) {
            return self
                .declared
                .get(&pointer)
                .copied()
                .or_else(|| pointer.is_variable().then(|| pointer.declared_type())?);
        }
        let (mut base, mut offset) = (pointer.operand(0), 0);
        while base.is(Opcode::LLVMGetElementPtr) {
            offset += base.gep_offset(self.layout).0;
            base = base.operand(0);
        }
        self.declared_pointee(base)?.pointee_at(offset.try_into().ok()?)
    }

    fn sightings(&self, pointer: Value, length: Option<u64>, found: &mut Vec<Sighting>) {
        let mut see = |ty: Type, more: More| {
            let element =
                std::iter::successors(Some(ty), |ty| ty.sequence().map(|(element, _)| element))
                    .last()
                    .unwrap_or(ty);
            found.push(Sighting {
                ty: element,
                more: if element == ty { more } else { More::Surely },
            });
        };
        if let Some(own) = layout::own_type(pointer).filter(|&own| own != Type::integer(8)) {
            let is_field = pointer.is(Opcode::LLVMGetElementPtr)
                && pointer.operands().len() > 2
                && pointer.element_type().is_struct();
            see(own, if is_field { More::No } else { More::Surely });
            // A copy may start at one field and run on through the next.
            if let Some(length) =
                length.filter(|&length| is_field && length > self.layout.size(own))
            {
                let start = pointer.gep_offset(self.layout).0.cast_unsigned();
                let rest =
                    layout::part(pointer.element_type().array(0), start, length, self.layout);
                rest.into_iter().for_each(|rest| see(Type::structure(&[rest], true), More::No));
            }
        }
        if pointer.is(Opcode::LLVMLoad) {
            let tagged = tags::name(pointer).and_then(|name| match name.strip_prefix("p1 ")? {
                "double" => Type::float(64),
                "float" => Type::float(32),
                "int" => Some(Type::integer(32)),
                "long" | "long long" => Some(Type::integer(64)),
                _ => None,
            });
            let declared = self.declared_pointee(pointer).and_then(DebugType::lowered);
            tagged
                .into_iter()
                .chain(declared)
                .filter(|&ty| ty != Type::integer(8))
                .for_each(|ty| see(ty, More::Perhaps));
        }
        for user in pointer.users().into_iter().filter(|user| user.is_instruction()) {
            if user.is(Opcode::LLVMGetElementPtr) {
                let ty = user.element_type();
                // An unnamed struct is how the front end passes another in registers.
                let is_for_passing = ty.is_struct()
                    && ty.name().is_empty()
                    && !ty.fields().iter().all(|field| field.is_float());
                if ty != Type::integer(8) && !is_for_passing {
                    see(
                        ty,
                        if user.operand(1).as_integer() == Some(0) {
                            More::No
                        } else {
                            More::Surely
                        },
                    );
                }
            } else if let Some((_, ty)) = user.access().filter(|&(address, _)| address == pointer)
                && (ty.is_float() || tags::is_source_integer(user))
            {
                see(ty, More::Perhaps);
            }
        }
    }

    /// The type of what a copy moves: exactly `length` bytes, or one of many elements if that is
    /// not constant. Gives nothing unless all the evidence agrees.
    pub fn copied_type(&self, pointers: [Value; 2], length: Option<u64>) -> Option<Type> {
        // The nearest evidence counts, since a distant use may be of another object.
        [Reach::Pointers, Reach::Function, Reach::Calls, Reach::Fields].into_iter().find_map(
            |reach| {
                let mut related: IndexSet<Value> = pointers.into();
                for step in [Self::sources, Self::destinations]
                    .into_iter()
                    .filter(|_| reach > Reach::Pointers)
                {
                    let mut next = 0;
                    while let Some(&pointer) =
                        related.get_index(next).filter(|_| next < MOST_VISITED)
                    {
                        related.extend(step(self, pointer, reach).into_iter().filter(|value| {
                            value.ty().is_pointer() && (!value.is_constant() || value.is_variable())
                        }));
                        next += 1;
                    }
                }
                let mut sightings = Vec::new();
                related
                    .into_iter()
                    .take(MOST_VISITED)
                    .for_each(|pointer| self.sightings(pointer, length, &mut sightings));
                sightings
                    .retain(|sighting| sighting.ty.is_sized() && self.layout.size(sighting.ty) > 0);
                self.conclude(&sightings, length, reach)
            },
        )
    }

    fn conclude(&self, sightings: &[Sighting], length: Option<u64>, reach: Reach) -> Option<Type> {
        let size = |ty| self.layout.size(ty);
        let largest = sightings
            .iter()
            .rev()
            .max_by_key(|sighting| (size(sighting.ty), !layout::is_storage(sighting.ty)))?
            .ty;
        let is_enough = length.is_some_and(|length| length <= size(largest));
        let needed = if reach >= Reach::Calls { More::Perhaps } else { More::Surely };
        let repeats = sightings
            .iter()
            .any(|sighting| sighting.more >= needed && size(sighting.ty) == size(largest));
        let agreed = sightings.iter().all(|sighting| {
            layout::agrees(largest, sighting.ty, length.unwrap_or(u64::MAX), self.layout)
        });
        // Characters are what a program calls any bytes, so other evidence is looked for first.
        let is_premature = layout::is_bytes(largest) && reach < Reach::Calls;
        if !agreed || !(is_enough || repeats) || is_premature {
            return None;
        }
        length
            .map_or(Some(largest), |length| layout::part(largest.array(0), 0, length, self.layout))
    }
}
