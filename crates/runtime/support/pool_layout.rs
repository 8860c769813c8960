//! What generated code knows of the pool.

/// The pool's size, and the places of its fields, in words.
pub const WORDS: u64 = 320;
pub const TOP: u64 = 0;
pub const END: u64 = 1;
pub const LISTS: u64 = 2;

/// Before each block is the address of the list that it goes on when it is freed.
pub const HEADER: u64 = 8;
/// A small block and its header take a multiple of this, which is the number of its list.
pub const GRAIN: u64 = 16;
pub const LARGEST_SMALL: u64 = 1024 - HEADER;
