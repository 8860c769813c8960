//! Rust types, as far as they say where numbers are and who owns them.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

pub type ShapeId = usize;

/// Types may be recursive, so they refer to each other by their places in this list.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Shapes(pub Vec<Shape>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Shape {
    pub bytes: u64,
    pub alignment: u64,
    pub form: Form,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Form {
    Float,
    /// Bytes that mean nothing to a derivative.
    Plain {
        may_be_zero: bool,
    },
    /// The dimensions of a matrix, in bytes that a shadow must repeat.
    Dimensions,
    Struct(Vec<(u64, ShapeId)>),
    Array(ShapeId, u64),
    /// Each variant has its tag's value, but for one that has all the others.
    Enum {
        tag: u64,
        tag_bytes: u64,
        variants: Vec<(Option<i64>, ShapeId)>,
    },
    /// May be written through a shared reference.
    Cell(ShapeId),
    Block(Block),
    /// What is behind this cannot be followed.
    Opaque {
        name: String,
        may_have_numbers: bool,
    },
}

/// A pointer to one element or many. The numbers are the offsets of its fields.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Block {
    pub holder: Holder,
    pub element: ShapeId,
    pub pointer: u64,
    pub length: Option<u64>,
    pub capacity: Option<u64>,
    /// A second pointer into the block, which must be as far in for a shadow.
    pub cursor: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Holder {
    Shared,
    Mutable,
    Owner,
}

impl std::ops::Index<ShapeId> for Shapes {
    type Output = Shape;

    fn index(&self, id: ShapeId) -> &Shape {
        &self.0[id]
    }
}

impl Form {
    /// The parts that are in the same memory, with their offsets. An array has one for all.
    pub fn parts(&self) -> Vec<(u64, ShapeId)> {
        match self {
            Self::Struct(fields) => fields.clone(),
            Self::Array(inner, _) | Self::Cell(inner) => vec![(0, *inner)],
            Self::Enum { variants, .. } => {
                variants.iter().map(|&(_, variant)| (0, variant)).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn block(&self) -> Option<Block> {
        if let Self::Block(block) = self { Some(*block) } else { None }
    }

    pub fn is_indirect(&self) -> bool {
        matches!(self, Self::Block(_) | Self::Opaque { .. })
    }

    pub fn is_reference(&self) -> bool {
        self.block().is_some_and(|block| block.holder != Holder::Owner)
    }
}

impl Shapes {
    fn search(&self, id: ShapeId, follows_pointers: bool) -> impl Iterator<Item = &Shape> {
        let (mut seen, mut pending) = (FxHashSet::from_iter([id]), vec![id]);
        std::iter::from_fn(move || {
            let shape @ Shape { form, .. } = &self[pending.pop()?];
            let behind = form.block().filter(|_| follows_pointers).map(|block| block.element);
            let inner = form.parts().into_iter().map(|(_, part)| part).chain(behind);
            pending.extend(inner.filter(|&part| seen.insert(part)));
            Some(shape)
        })
    }

    /// A type, and all that is in it or behind its pointers.
    pub fn reachable(&self, id: ShapeId) -> impl Iterator<Item = &Form> {
        self.search(id, true).map(|shape| &shape.form)
    }

    /// A type, and all that is in its own bytes.
    pub fn inline(&self, id: ShapeId) -> impl Iterator<Item = &Form> {
        self.search(id, false).map(|shape| &shape.form)
    }

    pub fn float_sizes(&self, id: ShapeId) -> impl Iterator<Item = u64> {
        self.search(id, true)
            .filter(|shape| matches!(shape.form, Form::Float))
            .map(|shape| shape.bytes)
    }

    pub fn has_numbers(&self, id: ShapeId) -> bool {
        self.reachable(id)
            .any(|form| matches!(form, Form::Float | Form::Opaque { may_have_numbers: true, .. }))
    }

    /// The name of a part with numbers that cannot be followed.
    pub fn opaque_numbers(&self, id: ShapeId) -> Option<&str> {
        self.reachable(id).find_map(|form| match form {
            Form::Opaque { name, may_have_numbers: true } => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether zero bytes are a value of this type, and that value's bytes are all of it.
    pub fn is_plain_numbers(&self, id: ShapeId) -> bool {
        self.inline(id).all(|form| {
            matches!(
                form,
                Form::Float | Form::Plain { may_be_zero: true } | Form::Struct(_) | Form::Array(..)
            )
        })
    }

    /// Whether a copy can be made by allocating, and nothing else.
    pub fn owns_everything(&self, id: ShapeId) -> bool {
        !self.reachable(id).any(|form| form.is_reference() || matches!(form, Form::Opaque { .. }))
    }

    /// The size of the numbers in a type that has nothing else, and only one size of them.
    pub fn uniform_float(&self, id: ShapeId) -> Option<u64> {
        let Shape { bytes, form, .. } = &self[id];
        let parts = match form {
            Form::Float => return Some(*bytes),
            Form::Array(inner, _) | Form::Cell(inner) => return self.uniform_float(*inner),
            Form::Struct(fields) => {
                fields.iter().map(|&(_, field)| field).filter(|&field| self[field].bytes > 0)
            }
            _ => return None,
        };
        let size = self.uniform_float(parts.clone().next()?)?;
        let is_full = parts.clone().map(|part| self[part].bytes).sum::<u64>() == *bytes;
        (is_full && parts.into_iter().all(|part| self.uniform_float(part) == Some(size)))
            .then_some(size)
    }

    /// Each number and pointer in a type's own bytes, with its offset. An array gives those of its
    /// first element, and the bytes over which they recur.
    pub fn leaves(&self, id: ShapeId) -> Vec<Leaf> {
        let Shape { bytes, form, .. } = &self[id];
        let leaf = |offset, bytes| vec![Leaf { offset, bytes, shape: id }];
        match form {
            Form::Float | Form::Opaque { .. } => leaf(0, *bytes),
            Form::Block(block) => {
                [block.pointer].into_iter().chain(block.cursor).flat_map(|at| leaf(at, 8)).collect()
            }
            Form::Array(inner, _) => self
                .leaves(*inner)
                .into_iter()
                .map(|leaf| Leaf { offset: 0, bytes: *bytes, ..leaf })
                .collect(),
            _ => {
                let shifted = |(start, part)| {
                    self.leaves(part)
                        .into_iter()
                        .map(move |leaf| Leaf { offset: start + leaf.offset, ..leaf })
                };
                form.parts().into_iter().flat_map(shifted).collect()
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Leaf {
    pub offset: u64,
    pub bytes: u64,
    pub shape: ShapeId,
}
