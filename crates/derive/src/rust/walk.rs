//! Generates the code that walks a value and its shadow side by side.

use super::Boundary;
use super::names::{self, ALLOCATE, DEALLOCATE};
use super::shapes::{Block, Form, Holder, ShapeId, Shapes};
use crate::llvm::{Builder, Linkage, Module, Opcode, Predicate, Type, Value, word};
use crate::prepare::windows::planes::{self, Direction};
use rustc_hash::FxHashMap;

/// The kinds that `enzyme-autodiff` has messages for.
#[derive(Clone, Copy)]
pub enum Fault {
    None,
    Length,
    Shape,
    Changed,
    Overlap,
}

/// Offsets in the crate's record of a fault.
const INPUT: u64 = 8;
const LENGTHS: u64 = 16;

impl Fault {
    fn record(self, builder: &Builder, fault: Value) {
        builder.store(word(self as u64), fault);
    }

    fn blame(builder: &Builder, fault: Value, input: u64) {
        builder.store(word(input), builder.offset(fault, INPUT));
    }

    /// Tells the caller, which panics.
    pub fn record_for(self, builder: &Builder, fault: Value, input: u64) {
        self.record(builder, fault);
        Self::blame(builder, fault, input);
    }
}

/// The addresses of a value, of its shadow, and of the record of a fault.
pub type Place = [Value; 3];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Walk {
    /// Records a fault unless the two have one shape.
    Check,
    /// Moves one lane's derivatives between the shadow and the windows.
    Exchange(Direction, usize),
    /// Looks for what the function may have written, and exports that. Behind a shared reference,
    /// only cells can be.
    Seek { lane: usize, is_shared: bool },
    /// Gives a shadow that is a copy of the value's bytes its own copies of what the value owns.
    Detach,
    /// Frees what the shadow owns.
    Free,
}

pub struct Walker<'a> {
    module: Module,
    boundary: &'a Boundary,
    /// The symbol of any of the allocator's functions.
    allocator: String,
    shapes: &'a Shapes,
    made: FxHashMap<(Walk, ShapeId), Value>,
}

fn shifted(builder: &Builder, [primal, shadow, fault]: Place, bytes: Value) -> Place {
    let shift = |address| builder.element(Type::integer(8), address, bytes);
    [shift(primal), shift(shadow), fault]
}

/// A field of the value, and the same field of the shadow.
fn both(builder: &Builder, place: Place, offset: u64, ty: Type) -> [Value; 2] {
    [place[0], place[1]].map(|address| builder.load(ty, builder.offset(address, offset)))
}

fn has_fault(builder: &Builder, fault: Value) -> Value {
    builder.compare(Predicate::LLVMIntNE, builder.load(Type::integer(64), fault), word(0))
}

/// Leaves the function with a fault unless the two are equal.
fn require_equal(builder: &Builder, pair: [Value; 2], kind: Fault, fault: Value) {
    builder.return_if(builder.compare(Predicate::LLVMIntNE, pair[0], pair[1]), || {
        kind.record(builder, fault);
        for (value, offset) in
            pair.into_iter().zip([LENGTHS, LENGTHS + 8]).filter(|_| matches!(kind, Fault::Length))
        {
            builder.store(value, builder.offset(fault, offset));
        }
    });
}

impl<'a> Walker<'a> {
    pub fn new(module: Module, boundary: &'a Boundary, allocator: String) -> Self {
        Self { module, boundary, allocator, shapes: &boundary.shapes, made: FxHashMap::default() }
    }

    /// Leaves the builder's function at the first fault.
    pub fn walk_arguments(&mut self, builder: &Builder, walk: Walk, place: Place) {
        for (index, (offset, shape)) in (0..).zip(self.boundary.arguments()) {
            self.walk(builder, walk, shape, shifted(builder, place, word(offset)));
            builder
                .return_if(has_fault(builder, place[2]), || Fault::blame(builder, place[2], index));
        }
    }

    /// Makes the shadow's memory a value of the same shape.
    pub fn build(&mut self, builder: &Builder, shape: ShapeId, place: Place) {
        builder.move_memory(place[1], place[0], word(self.shapes[shape].bytes));
        self.walk(builder, Walk::Detach, shape, place);
    }

    fn has_work(&self, walk: Walk, shape: ShapeId) -> bool {
        let any = |test: fn(&Form) -> bool| self.shapes.reachable(shape).any(test);
        match walk {
            Walk::Check if matches!(self.shapes[shape].form, Form::Dimensions) => true,
            Walk::Check => {
                self.shapes.has_numbers(shape)
                    && any(|form| matches!(form, Form::Block(_) | Form::Enum { .. }))
            }
            Walk::Exchange(..) => self.shapes.has_numbers(shape),
            Walk::Seek { .. } => {
                let is_writable = |form: &Form| {
                    matches!(
                        form,
                        Form::Cell(_) | Form::Block(Block { holder: Holder::Mutable, .. })
                    )
                };
                self.shapes.has_numbers(shape) && any(is_writable)
            }
            Walk::Detach | Walk::Free => any(|form| form.block().is_some()),
        }
    }

    pub fn walk(&mut self, builder: &Builder, walk: Walk, shape: ShapeId, place: Place) {
        if !self.has_work(walk, shape) {
            return;
        }
        let function = self.made.get(&(walk, shape)).copied().unwrap_or_else(|| {
            let function =
                self.module.add("enzyme.walk", Type::void().function(&[Type::pointer(); 3]));
            function.set_linkage(Linkage::LLVMInternalLinkage);
            self.made.insert((walk, shape), function);
            let builder = Builder::at_end(function.add_block());
            self.emit(
                &builder,
                walk,
                shape,
                std::array::from_fn(|index| function.parameters()[index]),
            );
            builder.ret_zero(Type::void());
            function
        });
        builder.call(function, &place);
    }

    fn each(
        &mut self,
        builder: &Builder,
        element: ShapeId,
        count: Value,
        place: Place,
        mut visit: impl FnMut(&mut Self, Place),
    ) {
        let stride = word(self.shapes[element].bytes);
        builder.repeat(count, |index| {
            visit(self, shifted(builder, place, builder.arithmetic(Opcode::LLVMMul, index, stride)))
        });
    }

    fn walk_elements(
        &mut self,
        builder: &Builder,
        walk: Walk,
        element: ShapeId,
        count: Value,
        place: Place,
    ) {
        match (walk, self.shapes.uniform_float(element)) {
            (Walk::Exchange(direction, lane), Some(size)) => {
                let bytes =
                    builder.arithmetic(Opcode::LLVMMul, count, word(self.shapes[element].bytes));
                planes::exchange(builder, direction, lane, size, [place[0], place[1]], bytes);
            }
            _ if !self.has_work(walk, element) => {}
            _ => self.each(builder, element, count, place, |this, place| {
                this.walk(builder, walk, element, place)
            }),
        }
    }

    fn emit(&mut self, builder: &Builder, walk: Walk, shape: ShapeId, place: Place) {
        match (&self.shapes[shape].form, walk) {
            (Form::Float, _) => self.walk_elements(builder, walk, shape, word(1), place),
            (Form::Dimensions, _) => {
                for offset in (0..self.shapes[shape].bytes).step_by(8) {
                    require_equal(
                        builder,
                        both(builder, place, offset, Type::integer(64)),
                        Fault::Shape,
                        place[2],
                    );
                }
            }
            (&Form::Array(element, count), _) => {
                self.walk_elements(builder, walk, element, word(count), place)
            }
            (&Form::Cell(inner), Walk::Seek { lane, .. }) => {
                self.export(builder, lane, inner, word(1), place)
            }
            (Form::Enum { tag, tag_bytes, variants }, _) => {
                let ty = Type::integer(*tag_bytes as u32 * 8);
                let default = variants.iter().position(|(value, _)| value.is_none()).unwrap_or(0);
                let variant_of = |tag| {
                    let tagged = (0..)
                        .zip(variants)
                        .filter_map(|(index, (value, _))| Some((index, (*value)?)));
                    tagged.fold(word(default as u64), |other, (index, value)| {
                        let value = Value::integer(
                            *tag_bytes as u32 * 8,
                            value.cast_unsigned() & (u64::MAX >> (64 - 8 * tag_bytes)),
                        );
                        builder.select(
                            builder.compare(Predicate::LLVMIntEQ, tag, value),
                            word(index),
                            other,
                        )
                    })
                };
                let held = both(builder, place, *tag, ty).map(variant_of);
                if walk == Walk::Check {
                    require_equal(builder, held, Fault::Shape, place[2]);
                }
                for (index, &(_, variant)) in (0..).zip(variants) {
                    if self.has_work(walk, variant) {
                        builder.only_if(
                            builder.compare(Predicate::LLVMIntEQ, held[1], word(index)),
                            || self.walk(builder, walk, variant, place),
                        );
                    }
                }
            }
            (&Form::Block(block), _) => self.emit_block(builder, walk, block, place),
            (form, _) => {
                for (offset, part) in form.parts() {
                    self.walk(builder, walk, part, shifted(builder, place, word(offset)));
                }
            }
        }
    }

    fn emit_block(&mut self, builder: &Builder, walk: Walk, block: Block, place: Place) {
        let (element, fault) = (block.element, place[2]);
        let [primal, shadow] = both(builder, place, block.pointer, Type::pointer());
        let counts = |field: Option<u64>| {
            field.map_or([word(1); 2], |at| both(builder, place, at, Type::integer(64)))
        };
        let (lengths, behind) = (counts(block.length), [primal, shadow, fault]);
        let cursors = block.cursor.map(|at| {
            let [own, shadows] = both(builder, place, at, Type::pointer());
            [builder.distance(primal, own), builder.distance(shadow, shadows)]
        });
        let (length, shape) = (lengths[1], &self.shapes[element]);
        let bytes = |count| builder.arithmetic(Opcode::LLVMMul, count, word(shape.bytes));
        let has_bytes = |count| builder.compare(Predicate::LLVMIntNE, bytes(count), word(0));
        let alignment = word(shape.alignment);
        match (walk, block.holder) {
            (Walk::Check, _) => {
                require_equal(builder, lengths, Fault::Length, fault);
                cursors
                    .into_iter()
                    .for_each(|cursors| require_equal(builder, cursors, Fault::Shape, fault));
                self.walk_elements(builder, walk, element, length, behind);
            }
            (Walk::Seek { lane, is_shared: false }, Holder::Mutable) => {
                self.export(builder, lane, element, length, behind)
            }
            // The function has consumed this.
            (Walk::Seek { is_shared: false, .. }, Holder::Owner) => {}
            (Walk::Seek { lane, .. } | Walk::Exchange(Direction::Export, lane), Holder::Shared) => {
                self.walk_elements(
                    builder,
                    Walk::Seek { lane, is_shared: true },
                    element,
                    length,
                    behind,
                );
            }
            (Walk::Seek { .. } | Walk::Exchange(..), _) => {
                self.walk_elements(builder, walk, element, length, behind)
            }
            (Walk::Free, _) => {
                self.walk_elements(builder, walk, element, length, [shadow, shadow, fault]);
                let capacity = counts(block.capacity.or(block.length))[1];
                builder.only_if(has_bytes(capacity), || {
                    _ = self.call_allocator(
                        builder,
                        DEALLOCATE,
                        Type::void(),
                        &[shadow, bytes(capacity), alignment],
                    )
                });
            }
            (Walk::Detach, _) => {
                let set = |offset: Option<u64>, value| {
                    offset.map(|at| builder.store(value, builder.offset(place[1], at)))
                };
                set(block.capacity, length);
                builder.only_if(has_bytes(length), || {
                    let copy = self.call_allocator(
                        builder,
                        ALLOCATE,
                        Type::pointer(),
                        &[bytes(length), alignment],
                    );
                    builder.move_memory(copy, primal, bytes(length));
                    set(Some(block.pointer), copy);
                    cursors.map(|[distance, _]| {
                        set(block.cursor, builder.element(Type::integer(8), copy, distance))
                    });
                    self.walk_elements(builder, walk, element, length, [primal, copy, fault]);
                });
            }
        }
    }

    /// Exports elements whose shapes the function may have changed. A tangent is then made anew.
    /// A seed cannot be, since it was given for the old shape.
    fn export(
        &mut self,
        builder: &Builder,
        lane: usize,
        element: ShapeId,
        count: Value,
        place: Place,
    ) {
        let (fault, can_rebuild) =
            (place[2], !self.boundary.is_reverse && self.shapes.owns_everything(element));
        if self.has_work(Walk::Check, element) {
            self.each(builder, element, count, place, |this, place| {
                this.walk(builder, Walk::Check, element, place);
                if can_rebuild {
                    builder.only_if(has_fault(builder, fault), || {
                        Fault::None.record(builder, fault);
                        this.walk(builder, Walk::Free, element, [place[1], place[1], fault]);
                        this.build(builder, element, place);
                    });
                } else {
                    builder.return_if(has_fault(builder, fault), || {
                        Fault::Changed.record(builder, fault)
                    });
                }
            });
        }
        self.walk_elements(builder, Walk::Exchange(Direction::Export, lane), element, count, place);
    }

    fn call_allocator(
        &self,
        builder: &Builder,
        function: &str,
        result: Type,
        arguments: &[Value],
    ) -> Value {
        builder.call_named(&names::sibling(&self.allocator, function), result, arguments)
    }
}
