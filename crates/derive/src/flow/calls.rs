//! What calls do to the analysis.

use super::externals::{self, Kind};
use super::memory::{Contents, EVERYWHERE, Span, span};
use super::{Flow, ObjectId, Owner};
use crate::llvm::{Place, Type, Value};
use crate::types::tags;
use rustc_hash::FxHashMap;
use std::cell::RefCell;

const FORK: &str = "__kmpc_fork_call";

/// [`externals::kind`] demangles, so its answers are kept.
pub(super) fn kind(function: Value) -> Kind {
    thread_local! {
        static KINDS: RefCell<FxHashMap<String, Kind>> = RefCell::default();
    }
    if function.has_flag("enzyme_inactive") {
        Kind::Sink
    } else if function.has_flag("enzyme_allocator") {
        Kind::Allocates
    } else if function.is_declaration() && !externals::has_rule(function) {
        KINDS.with_borrow_mut(|kinds| {
            *kinds.entry(function.name()).or_insert_with(|| externals::kind(function))
        })
    } else {
        Kind::Other
    }
}

/// The function whose body a call runs, and the arguments for its parameters.
pub(super) fn entered(call: Value) -> Option<(Value, Vec<Value>)> {
    let (callee, arguments) = (call.callee()?, call.arguments());
    if callee.name() == FORK {
        // An OpenMP region's first two parameters are its thread's numbers.
        return Some((arguments[2], [&[arguments[1]; 2], &arguments[3..]].concat()))
            .filter(|(body, _)| body.is_function());
    }
    (!callee.is_declaration() && kind(callee) == Kind::Other && !callee.has_flag("enzyme_math"))
        .then_some((callee, arguments))
}

/// Whether a callee is C++ or Rust.
fn is_mangled(call: Value) -> bool {
    ["_Z", "_R"].iter().any(|prefix| call.calls_family(prefix))
}

pub(super) fn may_write(call: Value, index: usize) -> bool {
    let says = |of: Value| {
        let writes_arguments = of
            .attribute(Place::Function, "memory")
            .is_none_or(|effects| effects.number() & 0b10 != 0);
        !writes_arguments
            || ["readonly", "readnone"]
                .iter()
                .any(|name| of.attribute(Place::Parameter(index), name).is_some())
    };
    !says(call) && !call.callee().is_some_and(says)
}

impl Flow {
    /// What a call is, if it does not run code of the slice.
    pub fn kind(&self, call: Value) -> Option<Kind> {
        call.callee().filter(|callee| !callee.is_intrinsic() && entered(call).is_none()).map(kind)
    }

    /// Whether a call moves the contents of blocks, which it must then do to their shadows too.
    pub fn moves_blocks(&self, call: Value) -> bool {
        self.kind(call) == Some(Kind::Relinks) || call.is_call_of(externals::TRANSFER)
    }

    pub(super) fn call(&mut self, call: Value) -> Contents {
        let mut result = Contents::default();
        let callee = call.callee();
        if let Some((function, arguments)) = entered(call) {
            result = self.enter_with(function, &arguments);
            if !externals::has_rule(function) {
                return result;
            }
        }
        let name = callee.map(Value::name).unwrap_or_default();
        if name == externals::MOVE_ADJOINTS {
            self.copy(call, [call.operand(1), call.operand(0)]);
        } else if externals::moves_bytes(call) {
            self.copy(call, [call.operand(0), call.operand(1)]);
        } else if name == externals::ADOPT_SHADOW && self.is_untyped {
            // An inner derivative's windows are one object, whichever call gives an address there.
            result = self.contents(call.operand(3));
            result.add_target(self.memory.root(call.called_value(), Owner::External), None);
        } else if name.starts_with("llvm.va_") {
            let mut list = self.all_of(call.arguments().into_iter().skip(1));
            list.add_target(self.memory.root(call.function(), Owner::Local), None);
            self.contents(call.operand(0))
                .targets
                .into_keys()
                .for_each(|object| self.memory.write(object, EVERYWHERE, &list));
        } else if name.starts_with("llvm.") && !externals::is_vector_access(&name)
            || crate::names::is_hint(&name)
        {
            result = self.all_of(call.arguments()).shifted(None);
            result.is_active &= !name.contains("__enzyme_ignore_derivatives");
        } else {
            match callee.map_or(Kind::Other, kind) {
                Kind::Allocates => result = self.fresh(call),
                Kind::Frees => {}
                kind => _ = result.merge(&self.opaque_call(call, kind)),
            }
        }
        if call.ty().is_void() { Contents::default() } else { result }
    }

    fn enter_with(&mut self, function: Value, arguments: &[Value]) -> Contents {
        self.enter(function);
        let parameters = function.parameters();
        for (&parameter, &argument) in parameters.iter().zip(arguments) {
            let contents = self.contents(argument);
            self.merge(parameter, &contents);
        }
        if arguments.len() > parameters.len() {
            let (variadic, extra) = (
                self.memory.root(function, Owner::Local),
                self.all_of(arguments[parameters.len()..].to_vec()),
            );
            self.memory.write(variadic, EVERYWHERE, &extra);
        }
        self.results.get(&function).cloned().unwrap_or_default()
    }

    fn copy(&mut self, call: Value, [destination, origin]: [Value; 2]) {
        let bytes = call.operand(2).as_integer().map(i64::cast_unsigned);
        let is_integers = tags::is_integer(call);
        let destinations = self.contents(destination).targets;
        for (source, from) in self.contents(origin).targets {
            let range = span(from, bytes);
            let mut cells: Vec<_> = self
                .memory
                .written(source, range)
                .map(|(cell, contents)| (cell, contents.clone()))
                .collect();
            let floats: Vec<_> =
                self.memory.floats(source, range).filter(|_| !is_integers).collect();
            if !is_integers {
                cells.push((range, self.memory.initial(source, range, true)));
            } else {
                cells.retain(|(cell, _)| from.is_some() && *cell != EVERYWHERE);
            }
            for (&destination, &to) in &destinations {
                // Copies within one object could move a cell along for ever.
                let shift = from
                    .zip(to)
                    .filter(|_| source != destination && bytes.is_some())
                    .map(|(from, to)| to - from);
                let moved = |cell: Span| {
                    shift.map_or(span(to, bytes), |shift| {
                        (cell.0.max(range.0) + shift, cell.1.min(range.1) + shift)
                    })
                };
                for (cell, contents) in &cells {
                    self.memory.write(destination, moved(*cell), contents);
                }
                for &(cell, ty) in &floats {
                    self.memory.note_float(destination, moved(cell), ty);
                }
            }
        }
    }

    /// The memory that a function without bitcode gets through one argument.
    fn passed(&self, call: Value, index: usize) -> Vec<(ObjectId, Span)> {
        let argument = call.operand(index);
        let bytes =
            call.attribute(Place::Parameter(index), "dereferenceable").map(|bytes| bytes.number());
        // For a C++ reference that is the whole object. LLVM also infers a least size for C's.
        let bytes = bytes.filter(|_| is_mangled(call));
        match self.values.get(&argument) {
            Some(contents) if argument.ty().is_pointer() => contents
                .targets
                .iter()
                .map(|(&object, &offset)| (object, span(offset.filter(|_| bytes.is_some()), bytes)))
                .collect(),
            _ if argument.is_constant() => {
                self.targets(argument).into_iter().map(|object| (object, EVERYWHERE)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether a derivative can get into a call, by value or through memory.
    pub fn is_given_derivative(&self, call: Value) -> bool {
        let arguments = call.arguments();
        let passed: Vec<_> =
            (0..arguments.len()).flat_map(|index| self.passed(call, index)).collect();
        let holds = |&(object, at): &(ObjectId, Span)| {
            self.memory.owner(object) == Owner::Duplicated
                || self.memory.is_written_active(object, at)
        };
        arguments.into_iter().any(|argument| self.is_active(argument))
            || passed.iter().any(holds)
            || self
                .memory
                .reachable(
                    passed.into_iter().flat_map(|(object, at)| self.memory.pointees(object, at)),
                )
                .into_iter()
                .any(|object| self.memory.is_active(object))
    }

    fn opaque_call(&mut self, call: Value, kind: Kind) -> Contents {
        let arguments = call.arguments();
        let given = self
            .all_of(arguments.iter().copied().filter(|argument| argument.ty().is_pointer()))
            .shifted(None);
        let is_active = kind == Kind::Other && self.is_given_derivative(call);
        if given.targets.is_empty() && !call.ty().contains(Type::is_pointer) {
            return Contents { is_active, ..Contents::default() };
        }
        let exposed = self.memory.reachable(given.targets.keys().copied());
        // Functions that Enzyme has a rule for return their own arguments' memory, or none.
        let mut made = Contents { is_active, ..Contents::default() };
        if kind == Kind::Relinks {
            made.merge(&given);
        } else if !is_active {
            made.add_target(self.memory.root(call, Owner::External), None);
        }
        for index in (0..arguments.len()).filter(|&index| may_write(call, index)) {
            for (object, at) in self.passed(call, index) {
                if self.memory.owner(object) != Owner::ReadOnly
                    && (kind != Kind::Sink || is_mangled(call))
                {
                    self.memory.write(object, at, &made);
                }
            }
        }
        if call.ty().contains(Type::is_pointer) {
            exposed
                .iter()
                .filter(|_| kind != Kind::Sink)
                .for_each(|&object| _ = made.add_target(object, None));
            made.is_active &= !call.ty().is_pointer();
        } else {
            made.targets.clear();
        }
        self.exposed.extend(exposed);
        made
    }
}
