//! An attribute's arguments, checked against its function.

use crate::primal::{Primal, bare, mentions};
use proc_macro2::{Span, TokenStream};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Ident, LitInt, Result, Token, Type};

const MOST_LANES: usize = 64;
const NO_NUMBERS: &str = "bool char str String u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize";
const INDIRECT: &str = "Vec Box Rc Arc";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Forward,
    Reverse,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Const,
    Active,
    Duplicated,
    Dual,
    Dualv,
}

#[derive(Clone, Copy)]
pub struct Activity {
    pub kind: Kind,
    /// Whether the caller has no use for the value.
    pub is_only: bool,
}

pub struct Arguments {
    pub mode: Mode,
    pub name: Ident,
    pub width: usize,
    pub inputs: Vec<Activity>,
    pub output: Option<Activity>,
}

impl Arguments {
    pub fn parse(mode: Mode, tokens: TokenStream, primal: &Primal) -> Result<Self> {
        let parts = |input: ParseStream| {
            let name: Ident = input.parse().map_err(|error| {
                Error::new(error.span(), "expected a name for the derivative, then the activities")
            })?;
            let comma =
                || if input.is_empty() { Ok(None) } else { input.parse::<Token![,]>().map(Some) };
            comma()?;
            let width: Option<LitInt> = input.parse()?;
            if width.is_some() {
                comma()?;
            }
            Ok((name, width, Punctuated::<Ident, Token![,]>::parse_terminated(input)?))
        };
        let (name, width, words) = parts.parse2(tokens)?;
        let width = width.map_or(Ok(1), |literal| {
            let lanes =
                literal.base10_parse().ok().filter(|lanes| (1..=MOST_LANES).contains(lanes));
            lanes.ok_or(Error::new(
                literal.span(),
                format!("the width must be from 1 to {MOST_LANES}"),
            ))
        })?;
        let (count, has_result) = (primal.parameters.len(), primal.result.is_some());
        let expected = count + usize::from(has_result);
        if words.len() != expected {
            let result =
                if has_result { "and one for the result" } else { "and none for a result of `()`" };
            return Err(Error::new(
                words.iter().nth(expected).map_or(Span::call_site(), Ident::span),
                format!(
                    "expected {expected} activities, but found {}: one for each parameter, {result}",
                    words.len()
                ),
            ));
        }
        let types = primal.parameters.iter().map(|parameter| &parameter.ty).chain(&primal.result);
        let check = |(index, (word, ty)): (usize, (&Ident, &Type))| {
            let activity = Activity::parse(mode, word)?;
            match activity.misfit(bare(ty), index == count, width) {
                Some(reason) => Err(Error::new(word.span(), format!("`{word}` {reason}"))),
                None => Ok(activity),
            }
        };
        let mut inputs: Vec<_> =
            words.iter().zip(types).enumerate().map(check).collect::<Result<_>>()?;
        let output = inputs.drain(count..).next();
        Ok(Self { mode, name, width, inputs, output })
    }
}

fn is_named(ty: &Type, names: &str) -> bool {
    let Type::Path(path) = ty else { return false };
    path.path.segments.last().is_some_and(|last| names.split(' ').any(|name| last.ident == name))
}

fn holds_no_numbers(ty: &Type) -> bool {
    match bare(ty) {
        Type::Reference(reference) => holds_no_numbers(&reference.elem),
        Type::Slice(slice) => holds_no_numbers(&slice.elem),
        Type::Array(array) => holds_no_numbers(&array.elem),
        ty => is_named(ty, NO_NUMBERS),
    }
}

impl Activity {
    fn parse(mode: Mode, word: &Ident) -> Result<Self> {
        let text = word.to_string();
        let stem = text.strip_suffix("Only").filter(|&stem| stem != "Const");
        let kind = match (stem.unwrap_or(&text), mode) {
            ("Const", _) => Kind::Const,
            ("Active", Mode::Reverse) => Kind::Active,
            ("Duplicated", Mode::Reverse) => Kind::Duplicated,
            ("Dual", Mode::Forward) => Kind::Dual,
            ("Dualv", Mode::Forward) => Kind::Dualv,
            _ => {
                let known = match mode {
                    Mode::Forward => "forward mode; use Const, Dual, DualOnly, Dualv or DualvOnly",
                    Mode::Reverse => {
                        "reverse mode; use Const, Active, ActiveOnly, Duplicated or DuplicatedOnly"
                    }
                };
                return Err(Error::new(
                    word.span(),
                    format!("`{word}` is not an activity of {known}"),
                ));
            }
        };
        Ok(Self { kind, is_only: stem.is_some() })
    }

    /// What the spelling of a type shows to be wrong. The link step checks the real type.
    fn misfit(self, ty: &Type, is_result: bool, width: usize) -> Option<&'static str> {
        let is_address = matches!(ty, Type::Reference(_) | Type::Ptr(_));
        let is_slice =
            matches!(ty, Type::Reference(to) if matches!(bare(&to.elem), Type::Slice(_)));
        Some(match self.kind {
            Kind::Const => return None,
            _ if holds_no_numbers(ty) => "needs floating-point numbers; use `Const`",
            _ if mentions(ty, &["impl", "dyn"]) => {
                "needs a type that a shadow can have too, which `impl` and `dyn` are not"
            }
            Kind::Duplicated if is_result => {
                "is not for a result; use `Active`, or write the result through a `&mut` parameter"
            }
            Kind::Duplicated if !is_address => {
                "needs a reference or a pointer; for numbers that are passed by value, use `Active`"
            }
            Kind::Active if is_address || is_named(ty, INDIRECT) => {
                "is for numbers that are passed by value; use `Duplicated` on a reference"
            }
            Kind::Active if !is_result && !self.is_only && width > 1 => {
                "has one gradient, and so no width; use `Duplicated` on a reference"
            }
            Kind::Dual | Kind::Dualv if is_result && is_address => {
                "needs a result that owns its numbers"
            }
            Kind::Dualv if is_result && !self.is_only && width > 1 => {
                "has one tangent, and so no width; use `Dual`"
            }
            Kind::Dualv if !is_result && !is_slice && width > 1 => "needs a slice; use `Dual`",
            _ => return None,
        })
    }
}
