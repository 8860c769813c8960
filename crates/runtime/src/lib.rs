//! The object file that derivatives call into. Its source is in `support/`.

#[path = "../support/pool_layout.rs"]
pub mod pool_layout;

/// Needs nothing but the C library.
pub const OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/support.o"));

/// What the names of the object's functions start with.
pub const SYMBOL_PREFIX: &str = "enzyme.rt.";

/// How much zeroed memory a derivative sets aside for the support's state.
pub const STATE_BYTES: u64 = 8192;
