//! The module `enzyme` passes every argument of a request as a descriptor, markers too.

use super::descriptors;
use crate::llvm::{Attribute, Builder, Module, Opcode, Place, Type, Value};
use crate::names::{self, Mode};
use crate::problem::Problem;
use crate::request::{Request, marker, marker_variable};
use crate::runtime;
use rustc_hash::FxHashSet;

fn requests(module: Module) -> impl Iterator<Item = Request> {
    Request::all(module).into_iter().filter(|request| request.is_fortrans())
}

/// An internal procedure is passed as a trampoline, which supplies its host's variables.
fn behind_trampoline(pointer: Value) -> Option<[Value; 2]> {
    let is = |call: &Value, name| call.is_call_of(name);
    let code = is(&pointer, "llvm.adjust.trampoline").then(|| pointer.operand(0))?;
    let setup = code.users().into_iter().find(|user| is(user, "llvm.init.trampoline"))?;
    let parts = [setup.operand(1), setup.operand(2)];
    if pointer.users().len() == 1 {
        pointer.replace_and_erase(parts[0]);
        setup.erase();
    }
    Some(parts)
}

/// In the unit that makes them: brings each request's procedure and markers into plain sight.
pub fn expose_requests(module: Module) {
    for request in requests(module) {
        let mut given = request.call.arguments();
        while given.pop_if(|last| last.is_null()).is_some() {}
        let unwrap = |argument: &Value| {
            descriptors::constant(*argument, descriptors::BASE, module.layout())
                .filter(|&base| marker(base).is_some())
        };
        given
            .iter_mut()
            .skip(1)
            .for_each(|argument| *argument = unwrap(argument).unwrap_or(*argument));
        if let Some([procedure, host]) = behind_trampoline(given[0]) {
            given[0] = procedure;
            given.extend([marker_variable(module, "const"), host]);
        }
        request.with_arguments(
            &given.into_iter().map(|argument| (argument, None)).collect::<Vec<_>>(),
        );
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Passing {
    Address,
    /// The address of the variable's own descriptor, as for an allocatable or a pointer.
    OwnDescriptor,
    Descriptor,
}

/// Records on a parameter what its function's own code says.
const NOTES: [(Passing, &str); 2] =
    [(Passing::Descriptor, "enzyme-descriptor"), (Passing::OwnDescriptor, "enzyme-own-descriptor")];

/// The IR has only `ptr` for all of them, but flang's code for each is its own.
fn evidence(pointer: Value, seen: &mut FxHashSet<Value>) -> Option<Passing> {
    let of_use = |user: Value| match (user.opcode()?, user.callee()) {
        (Opcode::LLVMGetElementPtr, _) => {
            descriptors::is_descriptor(user.element_type()).then_some(Passing::Descriptor)
        }
        (Opcode::LLVMSelect | Opcode::LLVMPHI, _) if seen.insert(user) => evidence(user, seen),
        (_, Some(callee)) if callee.is_intrinsic() => user
            .arguments()
            .into_iter()
            .any(descriptors::is_temporary)
            .then_some(Passing::OwnDescriptor),
        (_, Some(callee)) => {
            let name = callee.name().strip_prefix(super::names::RUNTIME_PREFIX)?.to_owned();
            let changes_it = ["Assign", "Allocatable", "Pointer", "MoveAlloc"]
                .iter()
                .any(|start| name.starts_with(start))
                && user.operand(0) == pointer;
            let takes_address = name.starts_with("io") && !name.contains("Descriptor");
            (!takes_address).then_some(if changes_it {
                Passing::OwnDescriptor
            } else {
                Passing::Descriptor
            })
        }
        _ => None,
    };
    pointer.users().into_iter().filter_map(of_use).max()
}

/// Takes a function as flang made it.
pub fn note_passing(function: Value) {
    for (index, parameter) in function
        .parameters()
        .into_iter()
        .enumerate()
        .filter(|(_, parameter)| parameter.ty().is_pointer())
    {
        let found = evidence(parameter, &mut FxHashSet::default());
        for (_, note) in NOTES.into_iter().filter(|&(how, _)| Some(how) == found) {
            function.add_attribute(Place::Parameter(index), Attribute::flag(note));
        }
    }
}

/// A procedure that only passes a parameter on says nothing itself.
fn passing(function: Value, index: usize, seen: &mut FxHashSet<(Value, usize)>) -> Passing {
    let own = NOTES
        .into_iter()
        .find(|(_, note)| function.attribute(Place::Parameter(index), note).is_some());
    let parameter =
        function.parameters().get(index).copied().filter(|_| seen.insert((function, index)));
    let calls = parameter.into_iter().flat_map(Value::users).filter_map(|call| {
        Some((call.callee().filter(|callee| !callee.is_declaration())?, call.arguments()))
    });
    let onward = calls.flat_map(|(callee, arguments)| {
        (0..arguments.len())
            .filter(move |&place| Some(arguments[place]) == parameter)
            .map(move |place| (callee, place))
    });
    let onward: Vec<_> = onward.collect();
    own.map(|(how, _)| how)
        .or_else(|| onward.into_iter().map(|(callee, place)| passing(callee, place, seen)).max())
        .unwrap_or(Passing::Address)
}

fn pass_to(procedure: Value, request: Request) -> Result<(), Problem> {
    let (builder, name) = (Builder::before(request.call), names::readable(&procedure.name()));
    if request.mode == Mode::Forward && !procedure.value_type().result().is_void() {
        return Err(Problem::new(format!(
            "enzyme_fwddiff has no way to give the derivative of the function '{name}'"
        ))
        .help("ask for that of a subroutine, which stores the result in an argument"));
    }
    let (mut given, mut passed) =
        (request.call.arguments().into_iter().skip(1).peekable(), vec![procedure]);
    for (index, parameter) in procedure.parameters().into_iter().enumerate() {
        let chosen = given.next_if(|&argument| marker(argument).is_some());
        let values: Vec<_> = (0..if chosen.and_then(marker) == Some("const") { 1 } else { 2 })
            .map_while(|_| given.next_if(|&argument| marker(argument).is_none()))
            .collect();
        passed.extend(chosen);
        if let [primal, shadow] = values[..] {
            runtime::call(&builder, "check_fortran_shadow", Type::void(), &[primal, shadow]);
        }
        let how = passing(procedure, index, &mut FxHashSet::default());
        if how == Passing::OwnDescriptor {
            let problem = Problem::new(format!(
                "argument {} of '{name}' is allocatable or a pointer, which a request cannot pass",
                index + 1
            ));
            return Err(
                problem.help("make it an assumed-shape array, or a component of a derived type")
            );
        }
        let is_host = procedure.attribute(Place::Parameter(index), "nest").is_some();
        passed.extend(values.into_iter().map(|value| match how {
            _ if is_host => value,
            Passing::Descriptor => {
                runtime::call(&builder, "check_fortran_shadow", Type::void(), &[value, value]);
                value
            }
            _ => {
                let address = runtime::call(&builder, "fortran_data", Type::pointer(), &[value]);
                if parameter.ty().is_pointer() {
                    address
                } else {
                    builder.load(parameter.ty(), address)
                }
            }
        }));
    }
    passed.extend(given);
    let plain = request.call.called_value().name()["fortran".len()..].to_owned();
    let types: Vec<_> = passed.iter().map(|value| value.ty()).collect();
    builder.call(procedure.module().add(&plain, Type::void().function(&types)), &passed);
    request.call.erase();
    Ok(())
}

/// In the slice, before it is optimised: passes what each procedure expects.
pub fn pass_arguments(module: Module) -> Result<(), Problem> {
    requests(module).try_for_each(|request| {
        request
            .function()
            .filter(|procedure| !procedure.is_declaration())
            .map_or(Ok(()), |procedure| pass_to(procedure, request))
    })
}
