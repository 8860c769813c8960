//! Where derivatives can flow: which values may carry one, and where each pointer may point.
//!
//! The analysis covers the whole slice and ignores the order of instructions, so what it rules
//! out is proved. Preparations use it to annotate single values, where Enzyme's own options would
//! assume the same of all.

mod calls;
mod effects;
pub mod externals;
mod floats;
mod memory;
mod objects;
mod shaped;
mod transfer;
mod writes;

pub use effects::Functions;
pub use memory::{ObjectId, Owner, Span, overlap};

use crate::cfg::returning_blocks;
use crate::llvm::{Block, Layout, Module, Value};
use crate::request::Request;
use crate::request::arguments::Activity;
use crate::rust::{self, Boundary, Parameter};
use crate::signature::Signature;
use indexmap::{IndexMap, IndexSet};
use memory::{Contents, Memory};
use rustc_hash::{FxHashMap, FxHashSet};
use shaped::Shaped;
use std::rc::Rc;

pub struct Flow {
    layout: Layout,
    memory: Memory,
    values: FxHashMap<Value, Contents>,
    results: FxHashMap<Value, Contents>,
    /// The functions that the requests run, each with its instructions that can lead to a return.
    bodies: IndexMap<Value, Vec<Value>>,
    roots: IndexSet<Value>,
    /// Objects that functions without bitcode can reach.
    exposed: FxHashSet<ObjectId>,
    needs_shadow: FxHashSet<ObjectId>,
    /// Where Rust callers get their results.
    outputs: FxHashSet<ObjectId>,
    /// In Rust's IR, a value of any type may hold the bytes of any other.
    is_untyped: bool,
    changed: bool,
}

impl Flow {
    pub fn of(module: Module, requests: &[Request]) -> Self {
        let mut flow = Self {
            layout: module.layout(),
            memory: Memory::default(),
            values: FxHashMap::default(),
            results: FxHashMap::default(),
            bodies: IndexMap::new(),
            roots: IndexSet::new(),
            exposed: FxHashSet::default(),
            needs_shadow: FxHashSet::default(),
            outputs: FxHashSet::default(),
            is_untyped: rust::is_in(module),
            changed: true,
        };
        requests.iter().for_each(|&request| flow.start_at(request));
        while std::mem::take(&mut flow.changed) | flow.memory.take_changed() {
            let mut next = 0;
            while let Some((_, instructions)) = flow.bodies.get_index(next) {
                instructions.clone().into_iter().for_each(|instruction| flow.transfer(instruction));
                next += 1;
            }
            flow.memory.assume_aliases_among_globals();
        }
        flow.needs_shadow = flow.memory.needing_shadows();
        flow
    }

    fn start_at(&mut self, request: Request) {
        let Some(function) = request.function().filter(|function| !function.is_declaration())
        else {
            return;
        };
        self.enter(function);
        self.roots.insert(function);
        let bindings = request
            .arguments(&Signature::of(function))
            .map(|arguments| arguments.bindings)
            .unwrap_or_default();
        for (index, parameter) in function.parameters().into_iter().enumerate() {
            // A result in memory has no binding, and neither has anything in a batch request.
            let is_const = bindings
                .iter()
                .any(|binding| binding.parameter == index && binding.activity == Activity::Const);
            let mut contents = Contents {
                is_active: !is_const && !parameter.ty().is_pointer(),
                ..Contents::default()
            };
            if parameter.ty().contains(crate::llvm::Type::is_pointer) {
                contents.add_target(
                    self.memory
                        .root(parameter, if is_const { Owner::Const } else { Owner::Duplicated }),
                    Some(0),
                );
            }
            self.merge(parameter, &contents);
        }
        let Some(Boundary { shapes, inputs, output, .. }) = Boundary::of(request.call) else {
            return;
        };
        let shapes = Rc::new(shapes);
        for (role, shape) in [(Parameter::Inputs, inputs), (Parameter::Output, output)] {
            if let Some(object) =
                self.memory.existing_root(function.parameters()[role as usize], Owner::Duplicated)
            {
                let shaped = Shaped::new(shapes.clone(), shape);
                if shaped.is_known() {
                    self.memory.give_shape(object, shaped);
                }
                self.outputs.extend(matches!(role, Parameter::Output).then_some(object));
            }
        }
    }

    pub fn is_untyped(&self) -> bool {
        self.is_untyped
    }

    fn enter(&mut self, function: Value) {
        self.bodies.entry(function).or_insert_with(|| {
            let returning = returning_blocks(function);
            function
                .blocks()
                .into_iter()
                .filter(|block| returning.contains(block))
                .flat_map(Block::instructions)
                .collect()
        });
    }

    fn merge(&mut self, value: Value, contents: &Contents) {
        if !contents.is_empty() {
            self.changed |= self.values.entry(value).or_default().merge(contents);
        }
    }

    /// The instructions that Enzyme will differentiate, or could.
    pub fn instructions(&self) -> Vec<Value> {
        self.bodies.values().flatten().copied().collect()
    }

    pub fn functions(&self) -> impl Iterator<Item = Value> {
        self.bodies.keys().copied()
    }

    pub fn is_active(&self, value: Value) -> bool {
        self.values.get(&value).is_some_and(|contents| contents.is_active)
    }

    pub fn targets(&self, pointer: Value) -> Vec<ObjectId> {
        if pointer.is_constant() {
            return pointer
                .mentioned_globals()
                .into_iter()
                .filter_map(|global| self.memory.find(global))
                .collect();
        }
        self.values
            .get(&pointer)
            .map(|contents| contents.targets.keys().copied().collect())
            .unwrap_or_default()
    }

    /// The object that a global, an alloca or an allocation is.
    pub fn object(&self, value: Value) -> Option<ObjectId> {
        self.memory.find(value)
    }

    pub fn owner(&self, object: ObjectId) -> Owner {
        self.memory.owner(object)
    }

    /// Whether an object holds derivatives, or pointers that lead to them.
    pub fn needs_shadow(&self, object: ObjectId) -> bool {
        self.needs_shadow.contains(&object)
    }

    /// Whether a value has a derivative, or points to something that needs a shadow.
    pub fn matters(&self, value: Value) -> bool {
        self.is_active(value)
            || self.targets(value).into_iter().any(|object| self.needs_shadow(object))
    }
}
