//! Writes the derivative: the signature that `std::autodiff` would give it, around one request.

use crate::activity::{Activity, Arguments, Kind, Mode};
use crate::primal::{Parameter, Primal, bare};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{FnArg, Ident, Type};

/// A name that cannot clash with any of the user's.
fn local(name: &str) -> Ident {
    format_ident!("{name}", span = Span::mixed_site())
}

fn list(items: &[impl quote::ToTokens]) -> TokenStream {
    items.iter().rfold(quote!(()), |tail, head| quote!(__request::Pair(#head, #tail)))
}

fn tuple(items: &[TokenStream]) -> TokenStream {
    match items {
        [only] => only.clone(),
        _ => quote!((#(#items),*)),
    }
}

fn made_mutable(ty: &Type) -> TokenStream {
    match bare(ty) {
        Type::Reference(syn::TypeReference { lifetime, elem, .. }) => quote!(&#lifetime mut #elem),
        Type::Ptr(syn::TypePtr { elem, .. }) => quote!(*mut #elem),
        ty => quote!(#ty),
    }
}

/// What the function's parameters and result add to the derivative.
#[derive(Default)]
struct Parts {
    parameters: Vec<TokenStream>,
    preparation: TokenStream,
    /// The function's arguments, as the closure that calls it names them.
    arguments: Vec<Ident>,
    /// Those that have derivatives: outside the closure, and inside.
    inputs: Vec<TokenStream>,
    bindings: Vec<TokenStream>,
    names: Vec<String>,
    /// For each lane, a shadow of each input.
    lanes: Vec<Vec<TokenStream>>,
    /// The type and value of each gradient that is returned.
    gradients: Vec<(TokenStream, TokenStream)>,
    is_unsafe: bool,
}

impl Parts {
    fn add(&mut self, parameter: &Parameter, activity: Activity) {
        let (Parameter { name, ty, .. }, width) = (parameter, self.lanes.len());
        self.parameters.push(match &parameter.original {
            FnArg::Receiver(syn::Receiver { reference: Some(_), .. }) => {
                let original = &parameter.original;
                quote!(#original)
            }
            _ => quote!(#name: #ty),
        });
        let stem = name.unraw();
        let names = |prefix: &str| {
            (0..width).map(|lane| local(&format!("{prefix}{stem}_{lane}"))).collect::<Vec<_>>()
        };
        let shadows = match activity.kind {
            Kind::Const => return self.arguments.push(name.clone()),
            Kind::Active if activity.is_only => return self.arguments.push(name.clone()),
            Kind::Active => {
                let (shadows, tails) = (local("shadows"), self.inputs.iter().map(|_| quote!(.1)));
                self.gradients
                    .push((quote!(#ty), quote!(#shadows[0] #(#tails)* .0.assume_init_read())));
                vec![quote!(__request::zero::<#ty>())]
            }
            Kind::Dualv if width > 1 => {
                let (whole, lanes) = (local(&format!("b{stem}")), names("b"));
                self.parameters.push(quote!(#whole: #ty));
                self.preparation
                    .extend(quote!(let [#(#lanes),*] = __request::Lanes::lanes(#whole);));
                lanes.iter().map(|lane| quote!(#lane)).collect()
            }
            kind => {
                let (lanes, shadow_type) = if kind == Kind::Duplicated {
                    (names("d"), made_mutable(ty))
                } else {
                    (names("b"), quote!(#ty))
                };
                self.parameters.extend(lanes.iter().map(|lane| quote!(#lane: #shadow_type)));
                self.is_unsafe |=
                    (activity.is_only && kind != Kind::Dualv) || matches!(bare(ty), Type::Ptr(_));
                lanes.iter().map(|lane| quote!(#lane)).collect()
            }
        };
        self.lanes.iter_mut().zip(shadows).for_each(|(lane, shadow)| lane.push(shadow));
        let binding = local(&format!("input{}", self.inputs.len()));
        let wrapped = |value: &Ident| {
            if activity.kind == Kind::Active {
                quote!(__request::ByValue(#value))
            } else {
                quote!(#value)
            }
        };
        self.bindings.push(wrapped(&binding));
        self.inputs.push(wrapped(name));
        self.arguments.push(binding);
        self.names.push(stem.to_string());
    }
}

/// The type and the value of what the derivative returns, but for gradients.
fn returned(
    arguments: &Arguments,
    result: &Type,
    activity: Activity,
) -> Option<(TokenStream, TokenStream)> {
    let (value, tangents, width) = (local("value"), local("output_shadows"), arguments.width);
    let lanes: Vec<_> = (0..width).map(|lane| local(&format!("tangent{lane}"))).collect();
    let (ty, expression) = match (activity.kind, activity.is_only, width) {
        (Kind::Active, true, _) => return None,
        (Kind::Active | Kind::Const, ..) => return Some((quote!(#result), quote!(#value))),
        (_, true, 1) => (quote!(#result), quote!(#(#lanes)*)),
        (_, false, 1) => (quote!((#result, #result)), quote!((#value, #(#lanes)*))),
        (_, true, _) => (quote!([#result; #width]), quote!([#(#lanes),*])),
        (_, false, _) => (quote!([#result; #width + 1]), quote!([#value, #(#lanes),*])),
    };
    Some((ty, quote!({ let [#(#lanes),*] = #tangents.assume_init(); #expression })))
}

pub fn generate(arguments: &Arguments, primal: &Primal) -> TokenStream {
    let Arguments { name, width, mode, .. } = arguments;
    let mut parts = Parts { lanes: vec![Vec::new(); *width], ..Parts::default() };
    primal
        .parameters
        .iter()
        .zip(&arguments.inputs)
        .for_each(|(parameter, &activity)| parts.add(parameter, activity));
    let [call, shadows, output_shadows, value, seed] =
        ["call", "shadows", "output_shadows", "value", "dret"].map(local);

    let output = primal.result.as_ref().zip(arguments.output);
    let kind = output.map_or(Kind::Const, |(_, activity)| activity.kind);
    let result = output.map_or(quote!(()), |(ty, _)| quote!(#ty));
    let start = if kind == Kind::Active {
        parts.parameters.push(quote!(#seed: #result));
        quote!(__request::seeds(#seed))
    } else {
        quote!(__request::zero())
    };
    let own = output.and_then(|(ty, activity)| returned(arguments, ty, activity));
    let (types, values): (Vec<_>, Vec<_>) = own.into_iter().chain(parts.gradients.clone()).unzip();
    let (types, values) = (tuple(&types), tuple(&values));

    let syn::Signature { ident, generics, abi, unsafety, .. } = &primal.signature;
    let is_unsafe = parts.is_unsafe || unsafety.is_some();
    let flags = [
        (*mode == Mode::Reverse, "REVERSE"),
        (kind != Kind::Const, "ACTIVE_OUTPUT"),
        (is_unsafe, "TRUSTED"),
    ];
    let flags =
        flags.into_iter().filter(|(applies, _)| *applies).map(|(_, flag)| format_ident!("{flag}"));
    let mut documentation = format!(
        "The {}-mode derivative of `{ident}`.",
        if *mode == Mode::Reverse { "reverse" } else { "forward" }
    );
    if is_unsafe {
        documentation += "\n\n# Safety\n\nAs for that function. Each shadow must also have the shape of its primal.";
    }
    let tracking = abi.is_none().then(|| quote!(#[track_caller]));
    let unsafety = is_unsafe.then(|| quote!(unsafe));
    let (visibility, where_clause) = (&primal.visibility, &generics.where_clause);
    let Parts { parameters, preparation, names, .. } = &parts;
    let (inputs, bindings, body) =
        (list(&parts.inputs), list(&parts.bindings), primal.call(&parts.arguments));
    let lanes = parts.lanes.iter().map(|lane| list(lane));
    quote! {
        #[doc = #documentation]
        #tracking
        #[allow(unused, non_snake_case, clippy::all, clippy::pedantic, clippy::undocumented_unsafe_blocks)]
        #visibility #unsafety #abi fn #name #generics(#(#parameters),*) -> #types #where_clause {
            use ::enzyme_autodiff::request as __request;
            #preparation
            let #call = __request::Call::new(#inputs, move |#bindings| -> #result { #body });
            let (mut #shadows, mut #output_shadows) = ([#(#lanes),*], #start);
            unsafe {
                let #value = #call.run::<_, #width, { 0 #(| __request::#flags)* }>(&mut #shadows, &mut #output_shadows, &[#(#names),*]);
                #values
            }
        }
    }
}
