//! Checks each request against its function, and smooths over what Enzyme is strict about.

use crate::chain::Chains;
use crate::llvm::{Builder, Module, Place, Predicate, Type, Value};
use crate::names::{self, Mode};
use crate::problem::{Problem, Refusal};
use crate::request::arguments::{Activity, Arguments};
use crate::request::{Request, marker_argument};
use crate::signature::Signature;
use crate::slice::Slice;
use crate::{Definition, Program, runtime};

pub fn check(slice: &mut Slice) -> Result<(), Refusal> {
    let chains = Chains::of(slice.module);
    let mut problems = Vec::new();
    for request in Request::all(slice.module) {
        let chain = chains.to(request.call);
        match check_one(request, slice) {
            Ok(warnings) => slice
                .warnings
                .extend(warnings.into_iter().map(|warning| warning.within(chain.clone()))),
            Err(_) if request.call.has_flag(super::dispatch::GUARDED) => {
                super::dispatch::give_up(request.call)
            }
            Err(problem) => problems.push(problem.within(chain)),
        }
    }
    Refusal::unless_empty(problems)
}

/// Says why there is no body for a function, and what to do about it.
pub fn without_bitcode(symbol: &str, program: &dyn Program) -> Problem {
    let name = names::readable(symbol);
    let rule = "register a custom rule for it, or mark it inactive if it carries no derivative";
    match program.definition(symbol) {
        _ if symbol.starts_with(crate::fortran::names::RUNTIME_PREFIX) => {
            Problem::new(format!("cannot differentiate Fortran's '{name}' here, which flang leaves to its run-time library")).help("write it as a loop over the elements")
        }
        Definition::Bitcode { .. } if names::is_rust(symbol) => {
            Problem::new(format!("cannot differentiate '{name}', which is part of Rust's run-time library")).help("give it nothing that has a derivative")
        }
        Definition::Opaque { file, is_shared: true } => {
            Problem::new(format!("cannot differentiate '{name}': it is in the shared library {file}, which has no bitcode"))
                .help(format!("link that library with enzyme-cc and --enzyme-export-bitcode; or {rule}"))
        }
        Definition::Opaque { file, .. } => Problem::new(format!("cannot differentiate '{name}': {file} has no bitcode"))
            .help(format!("{}; or {rule}", names::how_to_compile(symbol))),
        Definition::Missing => Problem::new(format!("cannot differentiate '{name}': nothing in this link defines it"))
            .help("add the object file or static library that defines it to the link"),
        Definition::Bitcode { .. } => {
            Problem::new(format!("cannot differentiate '{name}': its code is chosen when the program is loaded")).help(rule)
        }
    }
}

fn check_one(request: Request, slice: &Slice) -> Result<Vec<Problem>, Problem> {
    let function =
        request.function().ok_or_else(|| Problem::new("this request names no function"))?;
    let name = names::readable(&function.name());
    let arguments = request.arguments(&Signature::of(function)).map_err(|reason| {
        Problem::new(format!("the request's arguments do not fit '{name}': {reason}"))
            .help("give a value for each parameter, and after it a shadow for each pointer that is not enzyme_const")
    })?;
    if function.is_declaration() {
        return Err(without_bitcode(&function.name(), slice.program));
    }
    let (parameters, is_reverse) =
        (function.parameters(), matches!(request.mode, Mode::Reverse | Mode::SplitReverse));
    let mut warnings = Vec::new();
    for (number, binding) in (1..).zip(&arguments.bindings) {
        let ty = parameters[binding.parameter].ty();
        if is_reverse
            && ty.contains(Type::is_float)
            && matches!(binding.activity, Activity::Dup | Activity::DupNoNeed)
        {
            let message = format!(
                "parameter {number} of '{name}' is passed by value, so enzyme_dup discards its gradient"
            );
            warnings.push(
                Problem::new(message).help("use enzyme_out, and the request returns the gradient"),
            );
        }
    }
    let request = undo_promotions(request, &arguments, function);
    fix_tape_size(request, &arguments, slice.module);
    convert_result(request, &arguments, function);
    Ok(warnings)
}

/// A variadic call passes a `float` as a `double`, and a `short` as an `int`.
fn undo_promotions(request: Request, arguments: &Arguments, function: Value) -> Request {
    let (mut values, parameters) = (request.numbered_arguments(), function.parameters());
    let mut changed = false;
    for binding in &arguments.bindings {
        let ty = parameters[binding.parameter].ty();
        for &index in binding.primal.iter().chain(&binding.shadows) {
            let given = values[index].0;
            if given.ty() != ty && !given.ty().is_pointer() {
                values[index] = (Builder::before(request.call).resize(given, ty), None);
                changed = true;
            }
        }
    }
    if changed { request.with_arguments(&values) } else { request }
}

/// Enzyme refuses a request that is declared to return a `double` when the derivative is a `float`.
fn convert_result(request: Request, arguments: &Arguments, function: Value) {
    let parameters = function.parameters();
    let outs = arguments.bindings.iter().filter(|binding| binding.activity == Activity::Out);
    let results: Vec<_> = match request.mode {
        Mode::Reverse => outs.map(|binding| parameters[binding.parameter].ty()).collect(),
        Mode::Forward => vec![function.value_type().result()],
        _ => return,
    };
    let (&[result], declared) = (results.as_slice(), request.call.ty()) else { return };
    if result != declared
        && result.is_float()
        && declared.is_float()
        && arguments.width == 1
        && !arguments.flags.contains(&"primal_return")
    {
        let call = request.call.without_landing_pad();
        let (builder, values) = (Builder::before(call), call.arguments());
        let types: Vec<_> = values.iter().map(|value| value.ty()).collect();
        let exact = builder.call_as(result.function(&types), call.called_value(), &values);
        for index in 0..values.len() {
            exact.copy_attributes(Place::Parameter(index), call, Place::Parameter(index));
        }
        call.replace_and_erase(builder.resize(exact, declared));
    }
}

/// Enzyme wants the size after `enzyme_allocated` as a constant. It gets the size that the tape
/// needs, and the program checks that the user's is no smaller.
fn fix_tape_size(request: Request, arguments: &Arguments, module: Module) {
    let Some(index) =
        arguments.tape_size.filter(|&index| !request.call.operand(index).is_constant())
    else {
        return;
    };
    let (builder, given) = (Builder::before(request.call), request.call.operand(index));
    let marker = |name| marker_argument(&builder, module, name, Type::pointer());
    let mut query = vec![request.call.operand(request.function_index())];
    if arguments.width > 1 {
        query.extend([marker("width"), Value::integer(32, arguments.width as u64)]);
    }
    query.extend(arguments.flags.iter().filter(|&&flag| flag != "nofree").map(|flag| marker(flag)));
    query.extend(arguments.bindings.iter().map(|binding| marker(binding.activity.marker())));
    let types: Vec<_> = query.iter().map(|argument| argument.ty()).collect();
    let needed =
        builder.call(module.add("__enzyme_augmentsize", given.ty().function(&types)), &query);
    request.call.set_operand(index, needed);
    let too_small = builder.compare(Predicate::LLVMIntSLT, given, needed);
    runtime::stop_if(
        too_small,
        request.call,
        "the size after enzyme_allocated is less than __enzyme_augmentsize gives",
    );
}
