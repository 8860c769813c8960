//! The abstract memory of the analysis: one object for each place that memory comes from.

use super::shaped::Shaped;
use crate::graph::closure;
use crate::llvm::{Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// Deeper levels of the caller's data, as in a linked list, are one object.
const DEEPEST: u8 = 3;

pub type ObjectId = usize;
/// A distance into an object, unless it varies.
pub type Offset = Option<i64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// Made by the differentiated code, on the stack or the heap.
    Local,
    /// Reached from an argument that comes with a shadow.
    Duplicated,
    /// Reached from an `enzyme_const` argument.
    Const,
    /// A global variable, or reached from one.
    Global,
    /// A constant.
    ReadOnly,
    /// Came from a function without bitcode.
    External,
}

impl Owner {
    /// Whether neither Enzyme nor the user makes a shadow for such memory.
    pub fn lacks_shadow(self) -> bool {
        !matches!(self, Self::Local | Self::Duplicated)
    }
}

#[derive(Clone, Default)]
pub struct Contents {
    pub is_active: bool,
    pub targets: BTreeMap<ObjectId, Offset>,
}

impl Contents {
    pub fn is_empty(&self) -> bool {
        !self.is_active && self.targets.is_empty()
    }

    /// Says whether anything was new.
    pub fn add_target(&mut self, object: ObjectId, offset: Offset) -> bool {
        let before = self.targets.get(&object).copied();
        let after = offset.filter(|_| before.is_none_or(|before| before == offset));
        self.targets.insert(object, after);
        before != Some(after)
    }

    pub fn merge(&mut self, other: &Self) -> bool {
        let mut changed = other.is_active && !std::mem::replace(&mut self.is_active, true);
        for (&object, &offset) in &other.targets {
            changed |= self.add_target(object, offset);
        }
        changed
    }

    pub fn shifted(mut self, by: Offset) -> Self {
        self.targets.values_mut().for_each(|offset| {
            *offset = offset.zip(by).map(|(offset, by)| offset.wrapping_add(by))
        });
        self
    }
}

/// A start and an end in an object.
pub type Span = (i64, i64);
pub const EVERYWHERE: Span = (i64::MIN, i64::MAX);

pub fn span(offset: Offset, bytes: Option<u64>) -> Span {
    offset.map_or(EVERYWHERE, |start| {
        (start, bytes.map_or(i64::MAX, |bytes| start.saturating_add_unsigned(bytes)))
    })
}

struct Object {
    owner: Owner,
    /// What made it, or for the caller's data, what it is reached from.
    root: Value,
    depth: u8,
    /// What the differentiated code stores in it.
    cells: BTreeMap<Span, Contents>,
    /// What its pointers pointed to before the request.
    children: BTreeMap<Span, ObjectId>,
    /// Where it is loaded or stored as floating-point numbers, and of what type.
    floats: BTreeMap<Span, Type>,
    /// Whether it is also loaded or stored as anything else.
    is_mixed: bool,
    /// The type of a Rust caller's data.
    shape: Option<Shaped>,
}

#[derive(Default)]
pub struct Memory {
    objects: Vec<Object>,
    roots: FxHashMap<(Value, Owner), ObjectId>,
    by_value: FxHashMap<Value, ObjectId>,
    changed: bool,
}

pub fn overlap(a: Span, b: Span) -> bool {
    a.0 < b.1 && b.0 < a.1
}

impl Memory {
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    fn add(&mut self, owner: Owner, root: Value, depth: u8) -> ObjectId {
        self.objects.push(Object {
            owner,
            root,
            depth,
            cells: BTreeMap::new(),
            children: BTreeMap::new(),
            floats: BTreeMap::new(),
            is_mixed: false,
            shape: None,
        });
        self.changed = true;
        self.objects.len() - 1
    }

    pub fn root(&mut self, value: Value, owner: Owner) -> ObjectId {
        self.roots.get(&(value, owner)).copied().unwrap_or_else(|| {
            // Nothing is known of the layout of what an external function returns.
            let object = self.add(owner, value, if owner == Owner::External { DEEPEST } else { 0 });
            self.roots.insert((value, owner), object);
            self.by_value.insert(value, object);
            object
        })
    }

    /// Lays out the caller's data from its type. Deeper parts of one type are one object.
    pub fn give_shape(&mut self, root: ObjectId, shape: Shaped) {
        let (origin, first) = (self.objects[root].root, self.objects.len());
        self.objects[root].shape = Some(shape);
        let mut pending = vec![root];
        while let Some(object) = pending.pop() {
            let Some(shape) = self.objects[object].shape.clone() else { continue };
            self.objects[object].is_mixed = !shape.is_uniform();
            for (at, ty) in shape.floats() {
                self.note_float(object, if shape.is_uniform() { EVERYWHERE } else { at }, ty);
            }
            for (at, pointee) in shape.pointees() {
                let owner = if pointee.has_numbers { Owner::Duplicated } else { Owner::Const };
                let shape = pointee.shape.filter(|shape| pointee.has_numbers && shape.is_known());
                let is_like = |&other: &ObjectId| {
                    object != root && {
                        self.objects[other]
                            .shape
                            .as_ref()
                            .zip(shape.as_ref())
                            .is_some_and(|(a, b)| a.is_like(b))
                    }
                };
                let target = (first..self.objects.len()).find(is_like).unwrap_or_else(|| {
                    let target = self.add(owner, origin, 1);
                    self.objects[target].shape = shape.clone();
                    pending.push(target);
                    target
                });
                let mut pointer = Contents::default();
                pointer.add_target(target, pointee.is_at_start.then_some(0));
                self.write(object, at, &pointer);
            }
        }
    }

    pub fn shape(&self, object: ObjectId) -> Option<&Shaped> {
        self.objects[object].shape.as_ref()
    }

    pub fn existing_root(&self, value: Value, owner: Owner) -> Option<ObjectId> {
        self.roots.get(&(value, owner)).copied()
    }

    pub fn find(&self, value: Value) -> Option<ObjectId> {
        self.by_value.get(&value).copied()
    }

    pub fn all(&self) -> std::ops::Range<ObjectId> {
        0..self.objects.len()
    }

    pub fn owner(&self, object: ObjectId) -> Owner {
        self.objects[object].owner
    }

    /// The variable, allocation or argument that an object is, unless it is reached from one.
    pub fn origin(&self, object: ObjectId) -> Option<Value> {
        (self.objects[object].depth == 0).then_some(self.objects[object].root)
    }

    pub fn write(&mut self, object: ObjectId, at: Span, contents: &Contents) {
        if !contents.is_empty() {
            self.changed |= self.objects[object].cells.entry(at).or_default().merge(contents);
        }
    }

    pub fn note_float(&mut self, object: ObjectId, at: Span, ty: Type) {
        self.changed |= !self.objects[object].floats.contains_key(&at);
        let first = *self.objects[object].floats.entry(at).or_insert(ty);
        self.objects[object].is_mixed |= first.scalar() != ty.scalar();
    }

    pub fn note_other(&mut self, object: ObjectId) {
        self.objects[object].is_mixed = true;
    }

    pub fn is_mixed(&self, object: ObjectId) -> bool {
        self.objects[object].is_mixed
    }

    pub fn floats(&self, object: ObjectId, at: Span) -> impl Iterator<Item = (Span, Type)> {
        self.objects[object]
            .floats
            .iter()
            .filter(move |(cell, _)| overlap(**cell, at))
            .map(|(cell, ty)| (*cell, *ty))
    }

    /// The cells that the differentiated code has written.
    pub fn written(&self, object: ObjectId, at: Span) -> impl Iterator<Item = (Span, &Contents)> {
        self.objects[object]
            .cells
            .iter()
            .filter(move |(cell, _)| overlap(**cell, at))
            .map(|(cell, contents)| (*cell, contents))
    }

    /// What the bytes held before the request.
    pub fn initial(&mut self, object: ObjectId, at: Span, may_be_pointer: bool) -> Contents {
        if let Some(shape) = self.shape(object) {
            return Contents { is_active: shape.has_float_at(at), ..Contents::default() };
        }
        let Object { owner, root, depth, .. } = self.objects[object];
        let mut contents =
            Contents { is_active: owner == Owner::Duplicated, ..Contents::default() };
        let is_known = owner == Owner::Local
            || (root.is_variable() && depth == 0 && !root.value_type().contains(Type::is_pointer));
        if may_be_pointer
            && !is_known
            && !(owner == Owner::ReadOnly && depth == 0 && !root.is_declaration())
        {
            if depth == DEEPEST {
                contents.add_target(object, None);
            } else if !self.objects[object].children.contains_key(&at) {
                let child = self.add(
                    if owner == Owner::ReadOnly { Owner::Global } else { owner },
                    root,
                    depth + 1,
                );
                self.objects[object].children.insert(at, child);
            }
            for (_, &child) in
                self.objects[object].children.iter().filter(|(cell, _)| overlap(**cell, at))
            {
                contents.add_target(child, Some(0));
            }
        }
        contents
    }

    pub fn read(&mut self, object: ObjectId, at: Span, may_be_pointer: bool) -> Contents {
        let mut contents = self.initial(object, at, may_be_pointer);
        self.written(object, at).for_each(|(_, cell)| _ = contents.merge(cell));
        contents
    }

    pub fn is_written_active(&self, object: ObjectId, at: Span) -> bool {
        self.written(object, at).any(|(_, cell)| cell.is_active)
    }

    pub fn is_active(&self, object: ObjectId) -> bool {
        self.is_active_at(object, EVERYWHERE)
    }

    pub fn is_active_at(&self, object: ObjectId, at: Span) -> bool {
        let is_given = self
            .shape(object)
            .map_or(self.owner(object) == Owner::Duplicated, |shape| shape.has_float_at(at));
        is_given || self.is_written_active(object, at)
    }

    pub fn pointees(&self, object: ObjectId, at: Span) -> impl Iterator<Item = ObjectId> {
        let children =
            self.objects[object].children.iter().filter(move |(cell, _)| overlap(**cell, at));
        self.written(object, at)
            .flat_map(|(_, cell)| cell.targets.keys())
            .chain(children.map(|(_, child)| child))
            .copied()
    }

    pub fn reachable(&self, from: impl IntoIterator<Item = ObjectId>) -> FxHashSet<ObjectId> {
        closure(from, |object| self.pointees(object, EVERYWHERE))
    }

    /// A global pointer may point to a global array, or to what another global pointer does.
    pub fn assume_aliases_among_globals(&mut self) {
        let globals = || self.all().filter(|&object| self.owner(object) == Owner::Global);
        let is_pointed_to = |object: ObjectId| self.objects[object].depth > 0;
        let holds_floats = |object: ObjectId| !self.objects[object].floats.is_empty();
        let is_written = |object: ObjectId| self.is_active(object);
        let aliases: Vec<_> = if globals().any(|object| is_pointed_to(object) && is_written(object))
        {
            globals().filter(|&object| holds_floats(object)).collect()
        } else if globals().any(is_written) {
            globals().filter(|&object| is_pointed_to(object) && holds_floats(object)).collect()
        } else {
            Vec::new()
        };
        for object in aliases {
            self.write(object, EVERYWHERE, &Contents { is_active: true, ..Contents::default() });
        }
    }

    pub fn needing_shadows(&self) -> FxHashSet<ObjectId> {
        // The user's shadow owns a shadow of whatever is put into the primal.
        let duplicated = self.all().filter(|&object| self.owner(object) == Owner::Duplicated);
        let mut needed = self.reachable(duplicated);
        needed.retain(|&object| !self.owner(object).lacks_shadow());
        needed.extend(self.all().filter(|&object| self.is_active(object)));
        loop {
            let leading = self.all().filter(|object| !needed.contains(object));
            let leading: Vec<_> = leading
                .filter(|&object| {
                    self.pointees(object, EVERYWHERE).any(|pointee| needed.contains(&pointee))
                })
                .collect();
            if leading.is_empty() {
                return needed;
            }
            needed.extend(leading);
        }
    }
}
