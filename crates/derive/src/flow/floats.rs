//! What the analysis knows about where floating-point numbers are, for bytes that have no type.

use super::memory::{EVERYWHERE, Offset, Span, span};
use super::{Flow, ObjectId, Owner};
use crate::llvm::{Type, Value};
use crate::types::{copies, tags};

impl Flow {
    fn places(&self, address: Value) -> Vec<(ObjectId, Offset)> {
        match self.values.get(&address) {
            Some(contents) => {
                contents.targets.iter().map(|(&object, &offset)| (object, offset)).collect()
            }
            None => self
                .targets(address)
                .into_iter()
                .map(|object| (object, address.base_and_offset(self.layout).1))
                .collect(),
        }
    }

    /// The parts of objects that an access may cover.
    pub fn spans(&self, address: Value, bytes: Option<u64>) -> Vec<(ObjectId, Span)> {
        self.places(address)
            .into_iter()
            .map(|(object, offset)| (object, span(offset, bytes)))
            .collect()
    }

    /// The floats that a load or store overlaps, each with whether it is at exactly that place.
    fn floats_under(&self, access: Value) -> Vec<(ObjectId, Type, bool)> {
        let Some((address, ty)) = access.access() else { return Vec::new() };
        let floats = self.places(address).into_iter().flat_map(|(object, offset)| {
            let at = span(offset, Some(self.layout.size(ty)));
            self.memory
                .floats(object, at)
                .map(move |(cell, float)| (object, float, cell == at && at != EVERYWHERE))
        });
        floats.collect()
    }

    pub fn overlaps_floats(&self, access: Value) -> bool {
        !self.floats_under(access).is_empty()
    }

    pub fn may_point_to_float(&self, address: Value) -> bool {
        let mut spans = self.spans(address, Some(1)).into_iter();
        spans.any(|(object, at)| self.memory.floats(object, at).next().is_some())
    }

    /// Whether there may be a derivative in so many bytes at an address, or anywhere in its object.
    pub fn holds_derivatives(&self, address: Value, bytes: Option<u64>) -> bool {
        let at = |offset: Offset| span(offset.filter(|_| bytes.is_some()), bytes);
        self.places(address)
            .into_iter()
            .any(|(object, offset)| self.memory.is_active_at(object, at(offset)))
    }

    pub fn overlaps_derivatives(&self, access: Value) -> bool {
        access.access().is_some_and(|(address, ty)| {
            self.holds_derivatives(address, Some(self.layout.stored_size(ty)))
        })
    }

    pub fn may_access_derivative(&self, access: Value) -> bool {
        let Some((address, _)) = access.access() else { return false };
        // A field at a known offset is not an element of an array elsewhere in the object.
        let is_field = self.places(address).iter().all(|(_, offset)| offset.is_some());
        let is_only_in_array =
            |object| self.memory.floats(object, EVERYWHERE).all(|(cell, _)| cell == EVERYWHERE);
        self.floats_under(access).into_iter().any(|(object, ..)| {
            self.memory.is_active(object) && !(is_field && is_only_in_array(object))
        })
    }

    /// The type of the number that an integer load or store moves whole, if it moves nothing else.
    pub fn float_accessed_as_integer(&self, access: Value) -> Option<Type> {
        let floats = self.floats_under(access);
        let value = if access.ty().is_void() { access.operand(0) } else { access };
        let (_, first, _) = *floats.first()?;
        let is_only_float =
            self.targets(value).into_iter().all(|object| self.owner(object) != Owner::Local);
        let is_uniform = |&(object, float, _): &(_, Type, _)| {
            !self.memory.is_mixed(object) && float.scalar() == first.scalar()
        };
        let is_exact = floats.iter().all(|&(_, float, is_exact)| is_exact && float == first);
        (is_only_float && (is_exact || floats.iter().all(is_uniform))).then_some(first)
    }

    /// The one type as which the destination of a copy is ever used, if it is a local array or a Rust caller's.
    pub fn element_of_copy(&self, copy: Value) -> Option<Type> {
        let [destinations, sources] = copies::pointers(copy).map(|pointer| self.targets(pointer));
        let types = |objects: &[ObjectId]| {
            objects
                .iter()
                .flat_map(|&object| self.memory.floats(object, EVERYWHERE))
                .map(|(_, ty)| ty.scalar())
                .collect::<Vec<_>>()
        };
        let (element, all) =
            (*types(&destinations).first()?, [destinations.as_slice(), &sources].concat());
        let handed_over = self.handed_to_caller();
        let is_whole = copy
            .operand(2)
            .as_integer()
            .is_none_or(|bytes| bytes.cast_unsigned() % self.layout.size(element) == 0);
        let is_local = destinations.iter().all(|object| {
            (self.owner(*object) == Owner::Local && !handed_over.contains(object))
                || self.memory.shape(*object).is_some()
        });
        (is_whole
            && is_local
            && !all.iter().any(|&object| self.memory.is_mixed(object))
            && types(&all).iter().all(|&ty| ty == element))
        .then_some(element)
    }

    /// The offset and type of each number in what a copy moves, unless they cannot be told.
    pub fn floats_in_copy(&self, copy: Value) -> Option<Vec<(u64, Type)>> {
        let bytes = copy.operand(2).as_integer().map(i64::cast_unsigned);
        let is_integers = tags::is_integer(copy);
        let mut found = Vec::new();
        let sides = copies::pointers(copy).into_iter().enumerate();
        for (side, (object, offset)) in sides.flat_map(|(side, pointer)| {
            self.places(pointer).into_iter().map(move |place| (side, place))
        }) {
            let at = span(offset, bytes);
            let floats: Vec<_> = self.memory.floats(object, at).collect();
            // The declared type of the bytes counts for more than a float that may be anywhere.
            let is_vague =
                |&(cell, _): &(_, Type)| offset.is_none() || bytes.is_none() || cell == EVERYWHERE;
            if is_integers && floats.iter().all(is_vague) {
                continue;
            }
            // The caller's data may have numbers that the differentiated code never looks at.
            let covered: u64 = floats.iter().map(|&(_, float)| self.layout.size(float)).sum();
            let is_unseen = self.owner(object) == Owner::Duplicated
                && self.memory.shape(object).is_none()
                && side == 1
                && !is_integers
                && Some(covered) != bytes;
            if is_unseen || (floats.iter().any(is_vague) && self.memory.is_active(object)) {
                return None;
            }
            for (cell, float) in floats.into_iter().filter(|float| !is_vague(float)) {
                let holds_pointer = self.memory.written(object, cell).any(|(_, contents)| {
                    contents.targets.keys().any(|&target| self.needs_shadow(target))
                });
                if holds_pointer
                    || cell.0 < at.0
                    || cell.1 > at.1
                    || (cell.1 - cell.0).cast_unsigned() != self.layout.size(float)
                {
                    return None;
                }
                found.push(((cell.0 - at.0).cast_unsigned(), float));
            }
        }
        found.sort_by_key(|&(offset, _)| offset);
        found.dedup();
        found
            .windows(2)
            .all(|pair| pair[0].0 + self.layout.size(pair[0].1) <= pair[1].0)
            .then_some(found)
    }
}
