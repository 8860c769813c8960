//! A function's type, in a form that outlives its module.

use crate::llvm::{Type, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    Void,
    Pointer,
    Integer(u32),
    Float(u32),
    Aggregate { has_float: bool, has_pointer: bool, parts: Vec<Shape>, repeats: u64 },
}

impl Shape {
    pub fn of(ty: Type) -> Self {
        match (ty.integer_bits(), ty.float_bits()) {
            (Some(bits), _) => Self::Integer(bits),
            (_, Some(bits)) => Self::Float(bits),
            _ if ty.is_void() => Self::Void,
            _ if ty.is_pointer() => Self::Pointer,
            _ => {
                let (parts, repeats) =
                    ty.sequence().map_or((ty.fields(), 1), |(part, count)| (vec![part], count));
                Self::Aggregate {
                    has_float: ty.contains(Type::is_float),
                    has_pointer: ty.contains(Type::is_pointer),
                    parts: parts.into_iter().map(Self::of).collect(),
                    repeats,
                }
            }
        }
    }

    pub fn has_float(&self) -> bool {
        matches!(self, Self::Float(_) | Self::Aggregate { has_float: true, .. })
    }

    pub fn has_pointer(&self) -> bool {
        matches!(self, Self::Pointer | Self::Aggregate { has_pointer: true, .. })
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::Void => "nothing",
            Self::Pointer => "a pointer",
            Self::Integer(_) => "an integer",
            Self::Float(_) => "a floating-point number",
            Self::Aggregate { .. } => "a struct or vector",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    pub result: Shape,
    pub parameters: Vec<Shape>,
    /// Whether the first parameter is where the result goes.
    pub returns_in_memory: bool,
    pub is_variadic: bool,
}

impl Signature {
    /// Takes a function or a call.
    pub fn of(value: Value) -> Self {
        let ty = if value.is_function() { value.value_type() } else { value.called_type() };
        Self {
            result: Shape::of(ty.result()),
            parameters: ty.parameters().into_iter().map(Shape::of).collect(),
            returns_in_memory: value.returns_in_memory(),
            is_variadic: ty.is_variadic(),
        }
    }
}
