//! Everything that touches LLVM. Call [`load`] once, and the rest only inside workers.
//!
//! [`outline`] turns an object's requests into calls of generated functions, called sites.
//! [`Slice`] gathers what a group of sites reaches, and differentiates it.
//! [`regenerate`] compiles an object again, with its sites in place and its statics shared.

mod cfg;
mod chain;
pub mod device;
mod engine;
mod finish;
mod flow;
mod fortran;
mod graph;
mod llvm;
pub mod names;
mod pool;
mod prepare;
mod problem;
mod program;
mod regenerate;
mod replay;
mod request;
mod runtime;
mod rust;
mod signature;
mod slice;
mod targets;
mod types;
mod unit;
mod widen;

pub use engine::Settings;
pub use finish::Derivative;
pub use llvm::load;
pub use problem::{Frame, Problem, Refusal};
pub use program::{Definition, Origin, Presence, Program, Stamp, Unit, UnitId};
pub use regenerate::regenerate;
pub use replay::portable_command;
pub use request::outline::{Outlined, Site, group_sites, outline};
pub use slice::{Slice, excerpt_digest};
pub use targets::{Target, address_taken, shared_symbols};
