//! A request of `enzyme-autodiff`: what crosses it, and how it becomes one of Enzyme's.
//!
//! The other side of this is that crate's `request.rs`.

use super::describe::Describer;
use super::shapes::{Form, Holder, ShapeId, Shapes};
use super::walk::{Walk, Walker};
use crate::llvm::{Attribute, Builder, DebugType, Module, Place, Type, Value};
use crate::names::{Mode, readable};
use crate::problem::{Frame, Problem, Refusal};
use crate::request::{Request, marker_argument};
use serde::{Deserialize, Serialize};

const ATTRIBUTE: &str = "enzyme-boundary";

const REVERSE: i64 = 1;
const ACTIVE_OUTPUT: i64 = 2;
const TRUSTED: i64 = 4;

/// The parameters of the function that is differentiated.
#[derive(Clone, Copy)]
pub enum Parameter {
    Closure,
    Inputs,
    Output,
    Fault,
}

#[derive(Serialize, Deserialize)]
pub struct Boundary {
    /// The path of the derivative.
    pub name: String,
    pub shapes: Shapes,
    /// A struct of the arguments that have derivatives.
    pub inputs: ShapeId,
    pub output: ShapeId,
    /// Has captured the other arguments.
    pub closure: ShapeId,
    pub width: usize,
    pub is_reverse: bool,
    pub is_output_active: bool,
    /// Whether the derivative is an `unsafe fn`.
    pub is_trusted: bool,
    /// Why these types cannot cross. It waits for the slice, which knows the place to blame.
    misfit: Option<Problem>,
}

/// The calls that are still as the crate makes them. The directive to the assembler beside each,
/// which makes a link without us fail, is removed.
pub fn take_requests(module: Module) -> Vec<Value> {
    let requests = Request::all(module).into_iter().filter(|request| request.mode == Mode::Rust);
    let calls: Vec<_> = requests.map(|request| request.call).collect();
    let beside = calls.iter().flat_map(|call| call.function().calls());
    beside.filter(|call| call.called_value().assembly().is_some()).for_each(Value::remove_call);
    calls
}

impl Boundary {
    pub fn of(call: Value) -> Option<Self> {
        serde_json::from_str(&call.attribute(Place::Function, ATTRIBUTE)?.text()).ok()
    }

    pub fn pass_on(from: Value, to: Value) {
        from.attribute(Place::Function, ATTRIBUTE)
            .into_iter()
            .for_each(|found| to.add_attribute(Place::Function, found));
    }

    /// Reads the types around a call, and keeps them on it for when the debug information is gone.
    pub fn note(call: Value) -> Result<Self, Problem> {
        if let Some(noted) = Self::of(call) {
            return Ok(noted);
        }
        let constant =
            |index| call.arguments().get(index).and_then(|value: &Value| value.as_integer());
        let (&[closure, inputs, output], Some(width), Some(flags)) =
            (&call.function().type_parameters()[..], constant(7), constant(8))
        else {
            let problem = Problem::new(
                "a request was compiled without the debug information that gives its types",
            );
            return Err(problem.help("build every crate with `cargo enzyme`"));
        };
        let name = closure.path().split("::{closure").next().unwrap_or_default().to_owned();
        let (mut describer, types) = (Describer::default(), list(inputs));
        let [closure, inputs, output_shape] =
            [closure, inputs, output].map(|ty| describer.describe(ty));
        let fields = types.iter().map(|&(offset, ty)| (offset, describer.describe(ty))).collect();
        describer.shapes.0[inputs].form = Form::Struct(fields);
        let mut boundary = Self {
            name,
            shapes: describer.shapes,
            inputs,
            output: output_shape,
            closure,
            width: width as usize,
            is_reverse: flags & REVERSE != 0,
            is_output_active: flags & ACTIVE_OUTPUT != 0,
            is_trusted: flags & TRUSTED != 0,
            misfit: None,
        };
        let mut misfits = types
            .iter()
            .zip(boundary.arguments())
            .map(|(&(_, ty), (_, shape))| boundary.input_misfit(ty, shape));
        boundary.misfit =
            misfits.find_map(|misfit| misfit).or_else(|| boundary.output_misfit(output));
        let text = serde_json::to_string(&boundary).unwrap_or_default();
        call.add_attribute(Place::Function, Attribute::with_text(ATTRIBUTE, &text));
        Ok(boundary)
    }

    /// The offset and shape of each input.
    pub fn arguments(&self) -> Vec<(u64, ShapeId)> {
        self.shapes[self.inputs].form.parts()
    }

    fn input_misfit(&self, ty: DebugType, shape: ShapeId) -> Option<Problem> {
        let shapes = &self.shapes;
        if ty.name().starts_with("ByValue<") {
            let name = ty.members().first()?.ty.path();
            let problem = Problem::new(format!(
                "an `Active` argument must be plain numbers, but `{name}` is not"
            ));
            return (!shapes.is_plain_numbers(shape))
                .then(|| problem.help("pass a reference to it as `Duplicated`"));
        }
        let (name, with_numbers) = (ty.path(), |holder| {
            move |form: &Form| {
                form.block().is_some_and(|block| {
                    block.holder == holder && shapes.has_numbers(block.element)
                })
            }
        });
        let unchecked = "keep the numbers in slices, arrays, Vecs, Boxes, structs and enums; \
            or make the function an `unsafe fn`, and give it shadows of the right shape";
        let behind = shapes[shape].form.block().map_or(shape, |block| block.element);
        let owned = shapes
            .inline(shape)
            .filter_map(Form::block)
            .filter(|block| block.holder == Holder::Owner);
        if let Some(part) = shapes.opaque_numbers(shape).filter(|_| !self.is_trusted) {
            Some(
                Problem::new(format!("cannot check that a shadow has the shape of a `{part}`"))
                    .help(unchecked),
            )
        } else if self.is_reverse
            && shapes.reachable(behind).any(with_numbers(Holder::Shared))
            && !self.is_trusted
        {
            Some(
                Problem::new(format!(
                    "a gradient cannot be written through the shared references in a `{name}`"
                ))
                .help("own the numbers, or borrow them with `&mut`"),
            )
        } else if owned
            .into_iter()
            .any(|block| shapes.reachable(block.element).any(with_numbers(Holder::Mutable)))
        {
            Some(
                Problem::new(format!(
                    "a `{name}` is consumed, so tangents cannot be written to what it borrows"
                ))
                .help("pass a reference to it"),
            )
        } else {
            None
        }
    }

    fn output_misfit(&self, ty: DebugType) -> Option<Problem> {
        let (needs, fits) = match self.is_reverse {
            true => (
                "an `Active` result must be plain numbers",
                self.shapes.is_plain_numbers(self.output),
            ),
            false => {
                ("a `Dual` result must own its numbers", self.shapes.owns_everything(self.output))
            }
        };
        let problem = Problem::new(format!("{needs}, but it is a `{}`", ty.path()));
        (self.is_output_active && !fits)
            .then(|| problem.help("write it to a `&mut` parameter that has a shadow"))
    }

    /// A result that nobody wants the derivative of still gets a shadow, if that costs nothing.
    pub fn has_output_shadow(&self) -> bool {
        self.shapes.has_numbers(self.output)
            && (self.is_output_active || !self.shapes.inline(self.output).any(Form::is_indirect))
    }
}

/// The offset and type of each element of a list of pairs.
fn list(mut pairs: DebugType) -> Vec<(u64, DebugType)> {
    let (mut elements, mut start) = (Vec::new(), 0);
    while let [head, tail] = &pairs.members()[..] {
        elements.push((start + head.offset, head.ty));
        (pairs, start) = (tail.ty, start + tail.offset);
    }
    elements
}

/// Refuses the requests whose types cannot cross. The closure's code is at the attribute.
pub fn check_types(module: Module) -> Result<(), Refusal> {
    let problem = |request: Request| {
        let Boundary { misfit: Some(misfit), name, .. } = Boundary::of(request.call)? else {
            return None;
        };
        let called = request.function()?.calls().into_iter().filter_map(Value::callee);
        let code = request.function().into_iter().chain(called).flat_map(Value::instructions);
        let closure = code
            .flat_map(crate::chain::frames)
            .find(|frame| readable(&frame.symbol).starts_with(&name));
        Some(misfit.within(vec![Frame {
            symbol: name,
            position: closure.and_then(|frame| frame.position),
        }]))
    };
    Refusal::unless_empty(Request::all(module).into_iter().filter_map(problem).collect())
}

/// Replaces each request with checks of its shadows, and then a request of Enzyme's own.
pub fn lower_requests(module: Module) -> Result<(), Problem> {
    for call in take_requests(module) {
        let (boundary, shim) = (Boundary::note(call)?, call.operand(0));
        let checked = module.add("enzyme.request", Type::void().function(&[Type::pointer(); 6]));
        let [closure, inputs, shadows, output, output_shadows, fault] =
            std::array::from_fn(|index| checked.parameters()[index]);
        let (builder, mut walker) =
            (Builder::at_end(checked.add_block()), Walker::new(module, &boundary, String::new()));
        let lanes = |start: Value, shape: ShapeId| -> Vec<_> {
            (0..boundary.width as u64)
                .map(|lane| builder.offset(start, lane * boundary.shapes[shape].bytes))
                .collect()
        };
        let shadows = lanes(shadows, boundary.inputs);
        for &shadow in &shadows {
            walker.walk_arguments(&builder, Walk::Check, [inputs, shadow, fault]);
        }

        let marker = |name| marker_argument(&builder, module, name, Type::pointer());
        let mut arguments = vec![shim];
        if boundary.width > 1 {
            arguments.extend([marker("width"), Value::integer(32, boundary.width as u64)]);
        }
        arguments
            .extend([marker("const"), closure, marker("dup"), inputs].into_iter().chain(shadows));
        if boundary.has_output_shadow() {
            arguments.extend(
                [marker("dup"), output].into_iter().chain(lanes(output_shadows, boundary.output)),
            );
        } else {
            arguments.extend([marker("const"), output]);
        }
        arguments.extend([marker("const"), fault]);
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        let name = if boundary.is_reverse { "__enzyme_autodiff" } else { "__enzyme_fwddiff" };
        Boundary::pass_on(
            call,
            builder.call(module.add(name, Type::void().function(&types)), &arguments),
        );
        builder.ret_zero(Type::void());

        let passed: Vec<_> =
            call.arguments()[1..7].iter().map(|&argument| (argument, None)).collect();
        call.redirect(checked, &passed).inline();
        checked.erase();
    }
    Ok(())
}
