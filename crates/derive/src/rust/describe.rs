//! Reads shapes from rustc's debug information.

use super::shapes::{Block, Form, Holder, Shape, ShapeId, Shapes};
use crate::llvm::{DebugKind, DebugType};
use rustc_hash::{FxHashMap, FxHashSet};

/// Users know these crates' types by their outermost names.
const LIBRARIES: [&str; 6] =
    ["std::", "core::", "alloc::", "hashbrown::", "nalgebra::", "ndarray::"];

#[derive(Default)]
pub struct Describer {
    pub shapes: Shapes,
    known: FxHashMap<DebugType, ShapeId>,
}

/// Whether a number may be anywhere in a type, behind it, or among its parameters.
fn mentions_numbers(ty: DebugType, seen: &mut FxHashSet<DebugType>) -> bool {
    let name = ty.name();
    let parts = ty.members().into_iter().map(|member| member.ty);
    let mut inner = parts
        .chain(ty.base())
        .chain(ty.type_parameters())
        .chain(ty.variants().into_iter().map(|(_, variant)| variant));
    is_float(&name)
        || name.trim_start_matches('(').starts_with("dyn ")
        || name == "c_void"
        || inner.any(|part| seen.insert(part) && mentions_numbers(part, seen))
}

fn is_float(name: &str) -> bool {
    name == "f32" || name == "f64"
}

fn opaque(ty: DebugType) -> Form {
    Form::Opaque {
        name: ty.path(),
        may_have_numbers: mentions_numbers(ty, &mut FxHashSet::default()),
    }
}

/// The offset and type of the first field of this name, at any depth.
fn field(ty: DebugType, name: &str) -> Option<(u64, DebugType)> {
    let members = ty.members();
    let own =
        members.iter().find(|member| member.name == name).map(|member| (member.offset, member.ty));
    own.or_else(|| {
        members.iter().find_map(|member| {
            field(member.ty, name).map(|(offset, ty)| (member.offset + offset, ty))
        })
    })
}

fn holder(name: &str) -> Option<Holder> {
    if name.starts_with("&mut ") {
        Some(Holder::Mutable)
    } else if name.starts_with('&') {
        Some(Holder::Shared)
    } else {
        name.starts_with("alloc::boxed::Box<").then_some(Holder::Owner)
    }
}

impl Describer {
    pub fn describe(&mut self, ty: DebugType) -> ShapeId {
        if let Some(&id) = self.known.get(&ty) {
            return id;
        }
        let id = self.shapes.0.len();
        self.known.insert(ty, id);
        self.shapes.0.push(Shape {
            bytes: ty.bytes(),
            alignment: ty.alignment(),
            form: Form::Struct(Vec::new()),
        });
        self.shapes.0[id].form = self.form(ty).unwrap_or_else(|| opaque(ty));
        id
    }

    fn block(&mut self, holder: Holder, element: DebugType, pointer: u64) -> Block {
        Block {
            holder,
            element: self.describe(element),
            pointer,
            length: None,
            capacity: None,
            cursor: None,
        }
    }

    fn form(&mut self, ty: DebugType) -> Option<Form> {
        let name = ty.name();
        Some(match ty.debug_kind() {
            DebugKind::Basic if is_float(&name) => Form::Float,
            DebugKind::Basic => Form::Plain { may_be_zero: true },
            DebugKind::Enumeration => Form::Plain { may_be_zero: false },
            DebugKind::Pointer => match (holder(&name), ty.base()) {
                (Some(holder), Some(element)) => Form::Block(self.block(holder, element, 0)),
                (None, None) => Form::Plain { may_be_zero: false },
                _ => return None,
            },
            DebugKind::Array => {
                let element = ty.base()?;
                Form::Array(
                    self.describe(element),
                    ty.bytes().checked_div(element.bytes()).unwrap_or(0),
                )
            }
            DebugKind::Struct => self.structure(ty, &name)?,
            DebugKind::Other => return None,
        })
    }

    fn structure(&mut self, ty: DebugType, name: &str) -> Option<Form> {
        let path = ty.path();
        let is = |wanted: &str| path.split('<').next() == Some(wanted);
        if let Some(holder) = holder(name) {
            let (pointer, data) = field(ty, "data_ptr")?;
            // The slice may be only the end of a struct, which then has a name of its own.
            let is_slice = ["[", "str"].iter().any(|start| {
                name.trim_start_matches("alloc::boxed::Box<")
                    .trim_start_matches("&mut ")
                    .trim_start_matches('&')
                    .starts_with(start)
            });
            let block = self.block(holder, data.base().filter(|_| is_slice)?, pointer);
            return Some(Form::Block(Block { length: Some(field(ty, "length")?.0), ..block }));
        }
        if is("alloc::vec::Vec") {
            return self.vector(ty, 0, "cap").map(Form::Block);
        }
        if is("ndarray::ArrayBase") {
            return self.strided_array(ty);
        }
        if is("nalgebra::base::dimension::Dyn") {
            return Some(Form::Dimensions);
        }
        if is("core::cell::UnsafeCell") {
            return Some(Form::Cell(self.describe(ty.members().first()?.ty)));
        }
        if path.starts_with("core::num::") && ty.members().len() == 1 && name.starts_with("NonZero")
        {
            return Some(Form::Plain { may_be_zero: false });
        }
        if let Some(tag) = ty.discriminant() {
            let variants =
                ty.variants().into_iter().map(|(value, variant)| (value, self.describe(variant)));
            return Some(Form::Enum {
                tag: tag.offset,
                tag_bytes: tag.ty.bytes().min(8),
                variants: variants.collect(),
            });
        }
        let only_variant = ty.variants().into_iter().map(|(_, variant)| (0, variant));
        let members: Vec<_> = ty
            .members()
            .into_iter()
            .map(|member| (member.offset, member.ty))
            .chain(only_variant)
            .collect();
        let fields: Vec<_> =
            members.iter().map(|&(offset, member)| (offset, self.describe(member))).collect();
        let has_opaque = |test: fn(bool) -> bool| {
            let mut inline = fields.iter().flat_map(|&(_, field)| self.shapes.inline(field));
            inline.any(|form| matches!(form, Form::Opaque { may_have_numbers, .. } if test(*may_have_numbers)))
        };
        // A container keeps a pointer to bytes, and the type of its elements in a marker.
        let has_marker = members.iter().any(|&(_, member)| {
            member.name().starts_with("PhantomData<")
                && mentions_numbers(member, &mut FxHashSet::default())
        });
        let is_library = LIBRARIES.iter().any(|library| path.starts_with(library));
        let is_opaque =
            (has_marker && has_opaque(|_| true)) || (is_library && has_opaque(|numbers| numbers));
        (!is_opaque).then_some(Form::Struct(fields))
    }

    /// `start` is where the vector is in the type that the block is for.
    fn vector(&mut self, ty: DebugType, start: u64, capacity: &str) -> Option<Block> {
        let offset = |name| field(ty, name).map(|(offset, _)| start + offset);
        let block = self.block(Holder::Owner, *ty.type_parameters().first()?, offset("ptr")?);
        Some(Block { length: Some(offset("len")?), capacity: Some(offset(capacity)?), ..block })
    }

    /// An owned array is a vector, a pointer into it, and dimensions and strides.
    fn strided_array(&mut self, ty: DebugType) -> Option<Form> {
        let (start, data) =
            field(ty, "data").filter(|(_, data)| data.name().starts_with("OwnedRepr<"))?;
        let (outer, parts) = field(ty, "parts").unwrap_or((0, ty));
        let part = |name| field(parts, name).map(|(offset, ty)| (outer + offset, ty));
        let block = Block { cursor: Some(part("ptr")?.0), ..self.vector(data, start, "capacity")? };
        let mut forms = vec![(0, ty, Form::Block(block))];
        for (offset, dimensions) in [part("dim")?, part("strides")?] {
            let shape = self.describe(dimensions);
            self.shapes.is_plain_numbers(shape).then_some(())?;
            forms.push((offset, dimensions, Form::Dimensions));
        }
        let fields = forms.into_iter().map(|(offset, ty, form)| {
            self.shapes.0.push(Shape { bytes: ty.bytes(), alignment: 8, form });
            (offset, self.shapes.0.len() - 1)
        });
        Some(Form::Struct(fields.collect()))
    }
}
