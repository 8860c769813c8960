//! Memory from the system and the C library.

use core::ffi::{c_int, c_void};

pub type Pointer = *mut u8;

pub const MADV_DONTNEED: c_int = 4;
pub const MADV_HUGEPAGE: c_int = 14;
const READ_WRITE: c_int = 3;
const PRIVATE_ANONYMOUS_UNRESERVED: c_int = 0x4022;

unsafe extern "C" {
    fn mmap(
        at: Pointer,
        bytes: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> Pointer;
    pub fn munmap(at: Pointer, bytes: usize) -> c_int;
    pub fn madvise(at: Pointer, bytes: usize, advice: c_int) -> c_int;
    pub fn realloc(old: *mut c_void, bytes: usize) -> *mut c_void;
    pub fn free(old: *mut c_void);
    pub fn malloc_usable_size(block: Pointer) -> usize;
}

/// Zeros, of which only the pages that are touched cost anything.
pub fn reserve(bytes: usize) -> Option<Pointer> {
    // SAFETY: the mapping replaces nothing.
    let start = unsafe {
        mmap(core::ptr::null_mut(), bytes, READ_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, -1, 0)
    };
    (start.addr() != usize::MAX).then_some(start)
}
