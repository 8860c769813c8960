//! Matches a request's arguments with its function's parameters, by Enzyme's rules.

use super::{Request, marker};
use crate::llvm::Value;
use crate::names::Mode;
use crate::signature::{Shape, Signature};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Const,
    /// Passed by value, with the derivative returned.
    Out,
    Dup,
    DupNoNeed,
}

impl Activity {
    pub fn marker(self) -> &'static str {
        match self {
            Self::Const => "const",
            Self::Out => "out",
            Self::Dup => "dup",
            Self::DupNoNeed => "dupnoneed",
        }
    }
}

/// One parameter of the function, and the indices of the request's arguments for it.
pub struct Binding {
    pub parameter: usize,
    pub activity: Activity,
    pub primal: Option<usize>,
    pub shadows: Vec<usize>,
}

#[derive(Default)]
pub struct Arguments {
    pub bindings: Vec<Binding>,
    pub width: usize,
    /// Where options may be added.
    pub first: usize,
    pub tape_size: Option<usize>,
    /// The markers that apply to the whole request and take no value.
    pub flags: Vec<&'static str>,
}

/// Markers whose next argument Enzyme reads at compile time.
pub fn takes_constant(marker: &str) -> bool {
    matches!(marker, "width" | "byref" | "allocated")
}

fn fits(argument: Value, parameter: &Shape) -> bool {
    // A variadic call promotes small types, which a later step undoes.
    match (Shape::of(argument.ty()), parameter) {
        (Shape::Integer(_), Shape::Integer(_)) | (Shape::Float(_), Shape::Float(_)) => true,
        (given, _) => given == *parameter,
    }
}

struct Reader {
    values: Vec<Value>,
    next: usize,
}

impl Reader {
    fn marker(&mut self) -> Option<&'static str> {
        marker(*self.values.get(self.next)?).inspect(|_| self.next += 1)
    }

    fn value(&mut self, what: &str, shape: Option<&Shape>) -> Result<usize, String> {
        let value = *self.values.get(self.next).ok_or_else(|| format!("{what} is missing"))?;
        if let Some(marker) = marker(value) {
            return Err(format!("enzyme_{marker} stands where {what} should be"));
        }
        if let Some(shape) = shape.filter(|shape| !fits(value, shape)) {
            let given = Shape::of(value.ty()).describe();
            return Err(format!("{what} should be {}, but is {given}", shape.describe()));
        }
        self.next += 1;
        Ok(self.next - 1)
    }

    fn constant(&mut self, what: &str) -> Result<usize, String> {
        let index = self.value(what, None)?;
        let number =
            self.values[index].as_integer().and_then(|number| usize::try_from(number).ok());
        number
            .filter(|&number| number > 0)
            .ok_or_else(|| format!("{what} must be a positive constant"))
    }
}

impl Request {
    /// Gives the reason if the arguments do not fit. Batch and other requests have no bindings.
    pub fn arguments(self, function: &Signature) -> Result<Arguments, String> {
        let values = self.call.arguments();
        let first = 1 + usize::from(self.call.returns_in_memory() || function.returns_in_memory);
        let mut parsed = Arguments { width: 1, first, ..Arguments::default() };
        let position = |name| values.iter().position(|&value| marker(value) == Some(name));
        if let Some(index) = position("width") {
            parsed.width =
                Reader { values: values.clone(), next: index + 1 }.constant("the width")?;
        }
        if matches!(self.mode, Mode::Batch | Mode::Other) {
            return Ok(parsed);
        }
        let is_forward = matches!(self.mode, Mode::Forward | Mode::SplitForward);

        // After `enzyme_interleave` come all the shadows.
        let end = position("interleave");
        let mut apart = end.map(|end| Reader { values: values.clone(), next: end + 1 });
        let mut reader =
            Reader { values: values[..end.unwrap_or(values.len())].to_vec(), next: first };
        let mut parameters =
            function.parameters.iter().enumerate().skip(function.returns_in_memory.into());
        let (mut chosen, mut strided, mut by_reference) = (None, false, false);
        let mut extras = 0;
        while reader.next < reader.values.len() {
            if let Some(marker) = reader.marker() {
                match marker {
                    "const" => chosen = Some(Activity::Const),
                    "out" => chosen = Some(Activity::Out),
                    "dup" | "dupv" => chosen = Some(Activity::Dup),
                    "dupnoneed" | "dupnoneedv" => chosen = Some(Activity::DupNoNeed),
                    "allocated" => {
                        parsed.tape_size =
                            Some(reader.value("the tape's size", Some(&Shape::Integer(32)))?)
                    }
                    "tape" | "width" => _ = reader.value("its value", None)?,
                    "byref" => {
                        by_reference = reader.constant("the size after enzyme_byref").is_ok()
                    }
                    _ => parsed.flags.push(marker),
                }
                if matches!(marker, "dupv" | "dupnoneedv") {
                    strided = true;
                    reader.value("the stride", Some(&Shape::Integer(32)))?;
                }
                if self.mode != Mode::TapeSize || chosen.is_none() {
                    continue;
                }
            }
            let Some((parameter, shape)) = parameters.next() else {
                // Split mode ends with the result's seed and the tape.
                extras += 1;
                if !matches!(self.mode, Mode::SplitReverse | Mode::SplitForward) || extras > 2 {
                    return Err("there are more arguments than the function has parameters".into());
                }
                reader.next += 1;
                continue;
            };
            let previous = parsed.bindings.last().map_or(Activity::Dup, |binding| binding.activity);
            let activity = chosen.take().unwrap_or(match shape {
                _ if apart.is_some() => previous,
                _ if shape.has_pointer() || (is_forward && shape.has_float()) => Activity::Dup,
                _ if shape.has_float() => Activity::Out,
                _ => Activity::Const,
            });
            let mut binding = Binding { parameter, activity, primal: None, shadows: Vec::new() };
            if self.mode != Mode::TapeSize {
                let what = format!("parameter {}", parsed.bindings.len() + 1);
                let primal_shape = (!std::mem::take(&mut by_reference)).then_some(shape);
                binding.primal =
                    Some(reader.value(&format!("the value for {what}"), primal_shape)?);
                if matches!(activity, Activity::Dup | Activity::DupNoNeed) {
                    let source = apart.as_mut().unwrap_or(&mut reader);
                    for _ in 0..if std::mem::take(&mut strided) { 1 } else { parsed.width } {
                        binding
                            .shadows
                            .push(source.value(&format!("the shadow for {what}"), Some(shape))?);
                    }
                }
            }
            parsed.bindings.push(binding);
        }
        match parameters.next() {
            Some(_) => {
                Err(format!("the value for parameter {} is missing", parsed.bindings.len() + 1))
            }
            None => Ok(parsed),
        }
    }

    /// Whether the function and every marker are in plain sight.
    pub fn is_complete(self) -> bool {
        self.function().is_some_and(|function| {
            !function.is_function()
                || self.is_fortrans()
                || self.arguments(&Signature::of(function)).is_ok()
        })
    }
}
