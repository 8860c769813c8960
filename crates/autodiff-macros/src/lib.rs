//! The attributes that `enzyme-autodiff` exports, and documents.

mod activity;
mod derivative;
mod primal;

use activity::{Arguments, Mode};
use primal::Primal;
use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn autodiff_forward(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(Mode::Forward, arguments, item)
}

#[proc_macro_attribute]
pub fn autodiff_reverse(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand(Mode::Reverse, arguments, item)
}

/// The item is kept whatever happens, so that an error here causes no others.
fn expand(mode: Mode, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    let generate = || {
        let primal = Primal::parse(item.clone())?;
        let arguments = Arguments::parse(mode, arguments.into(), &primal)?;
        syn::Result::Ok((primal.attributes(), derivative::generate(&arguments, &primal)))
    };
    let (attributes, derivative) =
        generate().unwrap_or_else(|error| (None, error.into_compile_error()));
    quote::quote!(#attributes #item #derivative).into()
}
