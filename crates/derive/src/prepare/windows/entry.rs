//! Puts the caller's derivatives into the windows, and takes the results out.
//!
//! This happens inside the function that is differentiated, so the reverse sweep does it backwards:
//! seeds go in where the outputs ended up, and gradients come from where the inputs were.

use super::planes::Direction;
use crate::flow::Flow;
use crate::llvm::{Builder, Linkage, Opcode, Predicate, Type, Value, word};
use crate::prepare::activity::mark_differentiated;
use crate::request::{Request, marker, marker_argument};
use crate::rust::shapes::{Form, Holder, ShapeId, Shapes};
use crate::rust::walk::{Fault, Walk, Walker};
use crate::rust::{Boundary, Parameter};
use crate::signature::Signature;
use crate::slice::Slice;
use rustc_hash::FxHashSet;

pub fn wrap(request: Request, flow: &Flow, slice: &Slice) {
    let (Some(boundary), Some(shim), module) =
        (Boundary::of(request.call), request.function(), slice.module)
    else {
        return;
    };
    let Ok(parsed) = request.arguments(&Signature::of(shim)) else { return };
    let old: FxHashSet<_> = module.functions().into_iter().collect();
    let given = request.call.arguments();
    let passed: Vec<_> = (parsed.first..given.len())
        .filter(|&index| given[index].ty().is_pointer() && marker(given[index]).is_none())
        .collect();
    let entry =
        module.add("enzyme.entry", Type::void().function(&vec![Type::pointer(); passed.len()]));
    entry.set_linkage(Linkage::LLVMInternalLinkage);
    entry.copy_attributes(
        crate::llvm::Place::Function,
        request.call.function(),
        crate::llvm::Place::Function,
    );
    entry.remove_flag("memory");
    let inside =
        |index: &usize| entry.parameters()[passed.binary_search(index).unwrap_or_default()];
    let primals: Vec<_> =
        parsed.bindings.iter().flat_map(|binding| &binding.primal).map(inside).collect();
    let [closure, inputs, output, fault] =
        [Parameter::Closure, Parameter::Inputs, Parameter::Output, Parameter::Fault]
            .map(|role| primals[role as usize]);
    let lanes =
        |role: Parameter| parsed.bindings[role as usize].shadows.iter().map(inside).enumerate();

    let (builder, mut walker) = (
        Builder::at_end(entry.add_block()),
        Walker::new(module, &boundary, slice.program.rust_allocator()),
    );
    refuse_overlaps(
        &builder,
        &boundary,
        [inputs, closure, fault],
        flow.mixes_constant_with_duplicated(),
    );
    for (lane, shadow) in lanes(Parameter::Inputs) {
        walker.walk(
            &builder,
            Walk::Exchange(Direction::Import, lane),
            boundary.inputs,
            [inputs, shadow, fault],
        );
    }
    builder.call(shim, &primals);
    for (lane, shadow) in lanes(Parameter::Inputs) {
        walker.walk_arguments(
            &builder,
            Walk::Seek { lane, is_shared: false },
            [inputs, shadow, fault],
        );
    }
    for (lane, shadow) in lanes(Parameter::Output).filter(|_| boundary.is_output_active) {
        if !boundary.is_reverse {
            walker.build(&builder, boundary.output, [output, shadow, fault]);
        }
        walker.walk(
            &builder,
            Walk::Exchange(Direction::Export, lane),
            boundary.output,
            [output, shadow, fault],
        );
    }
    builder.ret_zero(Type::void());

    let made = module.defined_functions().into_iter().filter(|function| !old.contains(function));
    for instruction in made.flat_map(Value::instructions) {
        match instruction.callee() {
            Some(callee) if !callee.is_declaration() => mark_differentiated(instruction, false),
            Some(_) if instruction.has_flag("enzyme_active") => {}
            Some(callee) => {
                // Enzyme would free what an allocator that it knows gives.
                if !callee.is_intrinsic() {
                    instruction.set_callee(crate::prepare::disguise::of(callee));
                }
                crate::prepare::activity::mark_inactive(instruction);
            }
            None if instruction.is(Opcode::LLVMGetElementPtr)
                && instruction.base_and_offset(module.layout()).0.is_call() => {}
            None => instruction.set_metadata("enzyme_inactive", &[]),
        }
    }
    let builder = Builder::before(request.call);
    let mut arguments = vec![entry];
    if boundary.width > 1 {
        arguments.extend([
            marker_argument(&builder, module, "width", Type::pointer()),
            Value::integer(32, boundary.width as u64),
        ]);
    }
    arguments.extend(passed.iter().flat_map(|&index| {
        [marker_argument(&builder, module, "const", Type::pointer()), given[index]]
    }));
    request.with_arguments(
        &arguments.into_iter().map(|argument| (argument, None)).collect::<Vec<_>>(),
    );
}

/// The start and length of the numbers that a shared reference at `address` leads straight to.
fn borrowed(
    builder: &Builder,
    shapes: &Shapes,
    shape: ShapeId,
    address: Value,
    is_behind: bool,
) -> Option<[Value; 2]> {
    let block = shapes[shape].form.block().filter(|block| {
        (is_behind || block.holder == Holder::Shared) && shapes.has_numbers(block.element)
    })?;
    let start = builder.load(Type::pointer(), builder.offset(address, block.pointer));
    if block.length.is_none() && matches!(shapes[block.element].form, Form::Block(_)) {
        return borrowed(builder, shapes, block.element, start, true);
    }
    let count = block
        .length
        .map_or(word(1), |at| builder.load(Type::integer(64), builder.offset(address, at)));
    Some([start, builder.arithmetic(Opcode::LLVMMul, count, word(shapes[block.element].bytes))])
}

/// An address has one derivative, so one number cannot be two arguments.
fn refuse_overlaps(
    builder: &Builder,
    boundary: &Boundary,
    [inputs, closure, fault]: [Value; 3],
    with_constants: bool,
) {
    let spans = |address, fields: Vec<(u64, ShapeId)>| -> Vec<_> {
        let span = |(offset, shape)| {
            borrowed(builder, &boundary.shapes, shape, builder.offset(address, offset), false)
        };
        fields.into_iter().map(span).collect()
    };
    let mut all = spans(inputs, boundary.arguments());
    let count = all.len();
    all.extend(
        spans(closure, boundary.shapes[boundary.closure].form.parts())
            .into_iter()
            .filter(|_| with_constants),
    );
    for (index, &first) in all.iter().enumerate().take(count) {
        for pair in all[index + 1..].iter().filter_map(|&second| Some([first?, second?])) {
            let starts_in = |[[start, bytes], [other, other_bytes]]: [[Value; 2]; 2]| {
                let has_any = builder.compare(Predicate::LLVMIntNE, other_bytes, word(0));
                builder.arithmetic(
                    Opcode::LLVMAnd,
                    has_any,
                    builder.compare(Predicate::LLVMIntULT, builder.distance(start, other), bytes),
                )
            };
            let overlap =
                builder.arithmetic(Opcode::LLVMOr, starts_in(pair), starts_in([pair[1], pair[0]]));
            builder.return_if(overlap, || Fault::Overlap.record_for(builder, fault, index as u64));
        }
    }
}
