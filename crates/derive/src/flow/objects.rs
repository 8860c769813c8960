//! Who can reach each object, and what it is mixed with.

use super::memory::{Contents, EVERYWHERE};
use super::shaped::Shaped;
use super::{Flow, ObjectId, Owner};
use crate::llvm::Value;
use rustc_hash::FxHashSet;

impl Flow {
    pub fn is_local(&self, pointer: Value) -> bool {
        let targets = self.targets(pointer);
        !targets.is_empty() && targets.iter().all(|&object| self.owner(object) == Owner::Local)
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

    /// The global variables that hold a derivative, or a way to one.
    pub fn globals_near_derivatives(&self) -> Vec<Value> {
        let leads_to_one = |&object: &ObjectId| {
            self.owner(object) == Owner::Global
                && self.origin(object).is_some()
                && self
                    .memory
                    .reachable([object])
                    .into_iter()
                    .any(|object| self.memory.is_active(object))
        };
        self.memory.all().filter(leads_to_one).filter_map(|object| self.origin(object)).collect()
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
