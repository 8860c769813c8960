//! The function that an attribute is on, and how its derivative calls it.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, FnArg, GenericParam, Ident, Pat, Result, ReturnType, Type};

pub struct Primal {
    pub visibility: syn::Visibility,
    pub signature: syn::Signature,
    pub parameters: Vec<Parameter>,
    pub result: Option<Type>,
    route: Route,
}

pub struct Parameter {
    /// Its name in the derivative.
    pub name: Ident,
    pub ty: Type,
    pub original: FnArg,
}

/// A macro is not told whether its function is in an `impl`, and no path suits both cases.
enum Route {
    Free,
    Associated,
    /// The body again, which is the same function wherever it stands.
    Repeated(TokenStream),
}

/// Looks through parentheses, and the invisible ones of `macro_rules`.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(group) => bare(&group.elem),
        _ => ty,
    }
}

pub fn mentions(tokens: impl ToTokens, words: &[&str]) -> bool {
    let mut is_lifetime = false;
    tokens.into_token_stream().into_iter().any(|token| {
        let is_quote = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '\'');
        match (token, std::mem::replace(&mut is_lifetime, is_quote)) {
            (TokenTree::Group(group), _) => mentions(group.stream(), words),
            (TokenTree::Ident(word), false) => words.iter().any(|wanted| word == wanted),
            _ => false,
        }
    })
}

impl Primal {
    pub fn parse(item: TokenStream) -> Result<Self> {
        let parts = |input: ParseStream| {
            Attribute::parse_outer(input)?;
            Ok((input.parse()?, input.parse()?, input.parse()?))
        };
        let (visibility, signature, body): (_, syn::Signature, TokenStream) = parts
            .parse2(item)
            .map_err(|error| Error::new(error.span(), "only a function can be differentiated"))?;
        if let Some(word) = signature.asyncness {
            return Err(Error::new_spanned(word, "an async function cannot be differentiated"));
        }
        let result = match &signature.output {
            ReturnType::Type(_, ty) if mentions(ty, &["impl"]) => {
                return Err(Error::new_spanned(ty, "name the type of the result"));
            }
            ReturnType::Type(_, ty) if ty.to_token_stream().to_string() != "()" => {
                Some((**ty).clone())
            }
            _ => None,
        };
        let has_own_items = mentions(&body, &["static", "thread_local", "lazy_static", "impl"]);
        let route = if signature.receiver().is_some() || body.to_string() == ";" {
            Route::Associated
        } else if proc_macro::Span::call_site().column() == 1 {
            Route::Free
        } else if mentions(&signature, &["Self"])
            || (has_own_items && mentions(&body, &["Self"])) && !mentions(&body, &["impl"])
        {
            Route::Associated
        } else if has_own_items {
            Route::Free
        } else {
            Route::Repeated(body)
        };
        let parameters = signature.inputs.iter().enumerate().map(Parameter::new).collect();
        Ok(Self { visibility, signature, parameters, result, route })
    }

    /// What the function itself needs added.
    pub fn attributes(&self) -> Option<TokenStream> {
        matches!(self.route, Route::Repeated(_)).then(|| quote!(#[allow(dead_code)]))
    }

    /// An expression for the function's value at `arguments`.
    pub fn call(&self, arguments: &[Ident]) -> TokenStream {
        let name = &self.signature.ident;
        let generics = self.signature.generics.params.iter().filter_map(|generic| match generic {
            GenericParam::Type(ty) => Some(&ty.ident),
            GenericParam::Const(constant) => Some(&constant.ident),
            GenericParam::Lifetime(_) => None,
        });
        let call = match &self.route {
            Route::Free => quote!(#name::<#(#generics),*>(#(#arguments),*)),
            Route::Associated => quote!(Self::#name::<#(#generics),*>(#(#arguments),*)),
            Route::Repeated(body) => {
                let patterns = self.signature.inputs.iter().filter_map(|input| match input {
                    FnArg::Typed(typed) => Some(&typed.pat),
                    FnArg::Receiver(_) => None,
                });
                quote!({ let (#(#patterns,)*) = (#(#arguments,)*); #body })
            }
        };
        let unsafety = self.signature.unsafety;
        quote!(#unsafety { #call })
    }
}

impl Parameter {
    fn new((index, original): (usize, &FnArg)) -> Self {
        let (name, ty) = match original {
            FnArg::Receiver(receiver) => (Ident::from(receiver.self_token), &receiver.ty),
            FnArg::Typed(typed) => match &*typed.pat {
                Pat::Ident(pattern) => (pattern.ident.clone(), &typed.ty),
                _ => (format_ident!("argument{index}", span = Span::mixed_site()), &typed.ty),
            },
        };
        Self { name, ty: (**ty).clone(), original: original.clone() }
    }
}
