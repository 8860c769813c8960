//! What is particular to Rust: its names, and the boundary between safe code and a derivative.

mod boundary;
mod describe;
pub mod names;
pub mod shapes;
pub mod walk;

pub use boundary::{Boundary, Parameter, check_types, lower_requests, take_requests};

pub fn is_in(module: crate::llvm::Module) -> bool {
    module.defined_functions().iter().any(|function| function.has_flag(MADE_BY_RUSTC))
}

/// Marks a function that rustc made. Its IR says nothing of the types in memory.
pub const MADE_BY_RUSTC: &str = "enzyme-rust";
