//! What the type of a Rust caller's data says about an object.

use super::memory::{EVERYWHERE, Span, overlap};
use crate::llvm::Type;
use crate::rust::shapes::{Form, Leaf, ShapeId, Shapes};
use std::rc::Rc;

#[derive(Clone)]
pub struct Shaped {
    shapes: Rc<Shapes>,
    /// What the request passes, from which this is reached.
    root: ShapeId,
    shape: ShapeId,
    /// Whether the object is an array of that shape.
    repeats: bool,
    leaves: Vec<Leaf>,
}

pub struct Pointee {
    pub shape: Option<Shaped>,
    pub has_numbers: bool,
    pub is_at_start: bool,
}

impl Shaped {
    pub fn new(shapes: Rc<Shapes>, shape: ShapeId) -> Self {
        Self { leaves: shapes.leaves(shape), shapes, root: shape, shape, repeats: false }
    }

    fn span(&self, leaf: &Leaf) -> Span {
        if self.repeats {
            EVERYWHERE
        } else {
            (leaf.offset.cast_signed(), (leaf.offset + leaf.bytes).cast_signed())
        }
    }

    pub fn is_known(&self) -> bool {
        !self
            .shapes
            .inline(self.shape)
            .any(|form| matches!(form, Form::Opaque { may_have_numbers: true, .. }))
    }

    pub fn is_uniform(&self) -> bool {
        self.shapes.uniform_float(self.shape).is_some()
    }

    pub fn has_enum(&self) -> bool {
        self.shapes.inline(self.shape).any(|form| matches!(form, Form::Enum { .. }))
    }

    /// Whether any of the request's arguments can be written through a shared reference.
    pub fn has_cell(&self) -> bool {
        self.shapes.reachable(self.root).any(|form| matches!(form, Form::Cell(_)))
    }

    pub fn floats(&self) -> Vec<(Span, Type)> {
        let numbers =
            self.leaves.iter().filter(|leaf| matches!(self.shapes[leaf.shape].form, Form::Float));
        numbers
            .filter_map(|leaf| {
                Some((self.span(leaf), Type::float(8 * self.shapes[leaf.shape].bytes)?))
            })
            .collect()
    }

    pub fn has_float_at(&self, at: Span) -> bool {
        self.leaves.iter().any(|leaf| {
            overlap(self.span(leaf), at) && matches!(self.shapes[leaf.shape].form, Form::Float)
        })
    }

    /// Whether any bytes are a value that is as safe to hand back as any other.
    pub fn is_rigid(&self) -> bool {
        !self.has_enum() && !self.shapes.inline(self.shape).any(Form::is_indirect)
    }

    pub fn pointees(&self) -> Vec<(Span, Pointee)> {
        let pointee = |leaf: &Leaf| {
            let block = self.shapes[leaf.shape].form.block();
            Pointee {
                shape: block.map(|block| Self {
                    root: self.root,
                    repeats: block.length.is_some(),
                    ..Self::new(self.shapes.clone(), block.element)
                }),
                has_numbers: self.shapes.has_numbers(leaf.shape),
                is_at_start: block.is_some_and(|block| block.cursor.is_none()),
            }
        };
        let pointers = self.leaves.iter().filter(|leaf| self.shapes[leaf.shape].form.is_indirect());
        pointers.map(|leaf| (self.span(leaf), pointee(leaf))).collect()
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.shape, self.repeats) == (other.shape, other.repeats)
    }
}
