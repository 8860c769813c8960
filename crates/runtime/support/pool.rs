//! A thread's memory for tapes. Blocks are cut one after another from large chunks. One that is freed
//! waits on a list for its size. Unlike `malloc`, the pool keeps its pages for the next request.

use crate::pool_layout::{self as layout, GRAIN, HEADER, LARGEST_SMALL};
use crate::system::{self, MADV_DONTNEED, MADV_HUGEPAGE, Pointer};
use crate::{export, stop};
use core::ffi::{c_int, c_void};
use core::mem::offset_of;
use core::ptr::null_mut;

/// The most that a thread keeps between requests. glibc's heap may keep as much.
const KEPT_BYTES: usize = 64 << 20;
const FIRST_CHUNK_BYTES: usize = 8 << 20;
const HUGE_PAGE: usize = 2 << 20;
/// Less than this is left on the lists when a request ends.
const WORTH_REWINDING: usize = 32 << 10;
/// A growing tape moves to the C library at this size, since `realloc` moves pages without copying.
const LARGEST_COPIED: usize = 32 << 10;

const LARGEST_IN_CHUNK: usize = 256 << 20;

const SMALL_LISTS: usize = ((LARGEST_SMALL + HEADER) / GRAIN) as usize + 1;
/// Each doubling of the size has 2 to the power of this many lists.
const STEP_BITS: u32 = 3;
const LARGE_LISTS: usize = (LARGEST_IN_CHUNK.ilog2() as usize) << STEP_BITS;
const CACHE_LINE: usize = 64;

unsafe extern "C" {
    fn __cxa_thread_atexit_impl(
        run: unsafe extern "C" fn(&mut Pool),
        pool: *mut Pool,
        home: *const c_void,
    ) -> c_int;
}

/// Starts each mapping.
#[repr(C)]
struct Chunk {
    previous: *mut Chunk,
    bytes: usize,
}

/// Starts each block that is from the C library. They are all linked, free or not, since an
/// exception abandons those in use.
#[repr(C)]
struct Grown {
    next: *mut Grown,
    /// What points to this one.
    link: *mut *mut Grown,
    capacity: usize,
    list: *mut Pointer,
}

/// All zeros is its first value.
#[repr(C)]
pub struct Pool {
    /// The next new block.
    top: Pointer,
    end: Pointer,
    small: [Pointer; SMALL_LISTS],
    large: [Pointer; LARGE_LISTS],
    grown: Pointer,
    all_grown: *mut Grown,
    chunk: *mut Chunk,
    /// From here to `end` is still zero.
    untouched: Pointer,
    /// The size of the first chunk, once the pool has needed more.
    wanted_bytes: usize,
    open_requests: usize,
    is_registered: bool,
}

const _: () = assert!(
    size_of::<Pool>() as u64 <= 8 * layout::WORDS
        && offset_of!(Pool, top) as u64 == 8 * layout::TOP
        && offset_of!(Pool, end) as u64 == 8 * layout::END
        && offset_of!(Pool, small) as u64 == 8 * layout::LISTS
);

// Stable Rust has no thread-local variables without std.
core::arch::global_asm!(
    ".pushsection .tbss.enzyme.rt.pool, \"awT\", %nobits",
    ".globl enzyme.rt.pool",
    ".hidden enzyme.rt.pool",
    ".type enzyme.rt.pool, %tls_object",
    ".balign 16",
    "enzyme.rt.pool: .zero {bytes}",
    ".popsection",
    bytes = const 8 * layout::WORDS,
);

fn out_of_memory() -> ! {
    // SAFETY: the message is a C string.
    unsafe { stop(c"out of memory for the tape of a derivative".as_ptr()) }
}

/// SAFETY, for all that follows: a list holds free blocks of its size, each of which starts with the
/// address of the next; `top..end` is in `chunk`; and a chunk stays mapped while a request is open.
#[allow(unsafe_op_in_unsafe_fn)]
impl Pool {
    unsafe fn allocate(&mut self, bytes: usize, is_zeroed: bool) -> Pointer {
        if bytes > LARGEST_IN_CHUNK {
            return self.allocate_huge(bytes, is_zeroed);
        }
        let (list, size, alignment) = self.class_of(bytes);
        let mut block = Self::pop(list);
        let mut is_zero = false;
        if block.is_null() {
            if self.top.addr() + size + alignment > self.end.addr() {
                self.add_chunk(size);
            }
            block = self.top.map_addr(|top| top.next_multiple_of(alignment));
            self.top = block.add(size);
            block.cast::<*mut Pointer>().sub(1).write(list);
            is_zero = block >= self.untouched;
        }
        if is_zeroed && !is_zero {
            block.write_bytes(0, bytes);
        }
        block
    }

    /// The list, the size with the header, and the alignment.
    unsafe fn class_of(&mut self, bytes: usize) -> (*mut Pointer, usize, usize) {
        let (header, grain) = (HEADER as usize, GRAIN as usize);
        if bytes <= LARGEST_SMALL as usize {
            let class = (bytes + header).div_ceil(grain);
            return (self.small.as_mut_ptr().add(class), class * grain, grain);
        }
        let shift = ((bytes - 1) | 1).ilog2().saturating_sub(STEP_BITS);
        let steps = ((bytes - 1) >> shift) + 1;
        let list = self.large.as_mut_ptr().add(((shift as usize) << STEP_BITS) + steps);
        // Arrays that are a multiple of a page apart get in each other's way in the cache.
        (list, (steps << shift) + CACHE_LINE * if shift > 8 { 5 } else { 1 }, CACHE_LINE)
    }

    unsafe fn pop(list: *mut Pointer) -> Pointer {
        let block = *list;
        if !block.is_null() {
            *list = *block.cast();
        }
        block
    }

    unsafe fn free(block: Pointer) {
        let list = *block.cast::<*mut Pointer>().sub(1);
        *block.cast() = *list;
        *list = block;
    }

    unsafe fn add_chunk(&mut self, least: usize) {
        let last =
            self.chunk.as_ref().map_or(self.wanted_bytes, |chunk| chunk.bytes + chunk.bytes / 2);
        let bytes =
            (last.max(FIRST_CHUNK_BYTES).max(least + HUGE_PAGE)).next_multiple_of(HUGE_PAGE);
        let Some(start) = system::reserve(bytes) else { out_of_memory() };
        // A huge page takes one fault in place of 512, but would be much for a small tape.
        let small = if self.chunk.is_null() { FIRST_CHUNK_BYTES } else { 0 };
        system::madvise(start.add(small), bytes - small, MADV_HUGEPAGE);
        start.cast::<Chunk>().write(Chunk { previous: self.chunk, bytes });
        (self.chunk, self.top, self.end, self.untouched) =
            (start.cast(), start.add(CACHE_LINE), start.add(bytes), start);
        if !core::mem::replace(&mut self.is_registered, true) {
            __cxa_thread_atexit_impl(Self::end_thread, self, Self::end_thread as *const c_void);
        }
    }

    /// A block from the C library, or null. It has the contents of `block`, if that is not null.
    unsafe fn resize(&mut self, block: Pointer, bytes: usize) -> Pointer {
        let start = if block.is_null() { null_mut() } else { block.cast::<Grown>().sub(1) };
        if start.as_ref().is_some_and(|start| start.capacity >= bytes) {
            return block;
        }
        let (next, link) = start
            .as_ref()
            .map_or((self.all_grown, &raw mut self.all_grown), |start| (start.next, start.link));
        let start =
            system::realloc(start.cast(), bytes.saturating_add(size_of::<Grown>())).cast::<Grown>();
        if start.is_null() {
            return null_mut();
        }
        start.write(Grown { next, link, capacity: bytes, list: &raw mut self.grown });
        Self::join(link, start);
        Self::join(&raw mut (*start).next, next);
        start.add(1).cast()
    }

    unsafe fn join(link: *mut *mut Grown, next: *mut Grown) {
        *link = next;
        if !next.is_null() {
            (*next).link = link;
        }
    }

    /// Enzyme may ask for a tape of a senseless size, for a loop that then does not run.
    unsafe fn allocate_huge(&mut self, bytes: usize, is_zeroed: bool) -> Pointer {
        let old = Self::pop(&raw mut self.grown);
        let block = self.resize(old, bytes);
        if !block.is_null() {
            system::madvise(
                block.map_addr(|start| start.next_multiple_of(HUGE_PAGE)),
                bytes - 2 * HUGE_PAGE,
                MADV_HUGEPAGE,
            );
            block.write_bytes(0, if is_zeroed { bytes } else { 0 });
        } else if !old.is_null() {
            Self::free(old);
        }
        block
    }

    unsafe fn double(&mut self, old: Pointer, bytes: usize) -> Pointer {
        let is_grown = *old.cast::<*mut Pointer>().sub(1) == &raw mut self.grown;
        let new = if bytes < LARGEST_COPIED {
            self.allocate(2 * bytes, false)
        } else {
            let block = if is_grown { old } else { Self::pop(&raw mut self.grown) };
            self.resize(block, 2 * bytes)
        };
        if new.is_null() {
            out_of_memory();
        }
        if !is_grown {
            new.copy_from_nonoverlapping(old, bytes);
            Self::free(old);
        }
        new
    }

    /// Forgets every block, and gives back what is beyond `kept` bytes.
    unsafe fn rewind(&mut self, mut kept: usize) {
        (self.small, self.large) = ([null_mut(); SMALL_LISTS], [null_mut(); LARGE_LISTS]);
        let start = self.chunk.cast::<u8>();
        if kept > 0 && self.chunk.as_ref().is_some_and(|chunk| chunk.previous.is_null()) {
            let touched = self.top.max(self.untouched).addr() - start.addr();
            if touched > kept {
                system::madvise(start.add(kept), (*self.chunk).bytes - kept, MADV_DONTNEED);
            }
            (self.top, self.untouched) = (start.add(CACHE_LINE), start.add(touched.min(kept)));
            kept = kept.saturating_sub(touched);
        } else {
            // Next time, one chunk will do for them all.
            self.wanted_bytes = 0;
            while let Some(&Chunk { previous, bytes }) = self.chunk.as_ref() {
                system::munmap(self.chunk.cast(), bytes);
                (self.chunk, self.wanted_bytes) = (previous, self.wanted_bytes + bytes);
            }
            (self.top, self.end) = (null_mut(), null_mut());
        }
        let mut start = self.all_grown;
        self.grown = null_mut();
        while let Some(&Grown { next, link, capacity, .. }) = start.as_ref() {
            if let Some(rest) = kept.checked_sub(capacity) {
                kept = rest;
                Self::free(start.add(1).cast());
            } else {
                Self::join(link, next);
                system::free(start.cast());
            }
            start = next;
        }
    }

    unsafe extern "C" fn end_thread(&mut self) {
        // `exit` may be called from inside a request, and other destructors may make requests.
        if self.open_requests == 0 {
            self.rewind(0);
            self.is_registered = false;
        }
    }
}

export! {
    fn enter_pool(pool: &mut Pool) {
        pool.open_requests += 1;
    }
}

export! {
    fn leave_pool(pool: &mut Pool) {
        pool.open_requests -= 1;
        // SAFETY: the chunk is null or mapped, and no request is left to use a block.
        unsafe {
            let is_little = pool.top.addr() - pool.chunk.addr() < WORTH_REWINDING && pool.chunk.as_ref().is_none_or(|chunk| chunk.previous.is_null());
            if pool.open_requests == 0 && !(is_little && pool.all_grown.is_null()) {
                pool.rewind(KEPT_BYTES);
            }
        }
    }
}

export! {
    fn allocate_in_pool(pool: &mut Pool, bytes: usize, is_zeroed: usize) -> Pointer {
        // SAFETY: a request is open.
        unsafe { pool.allocate(bytes, is_zeroed != 0) }
    }
}

export! {
    /// `bytes` is twice the size of the block, which is null or from the pool.
    fn double_in_pool(pool: &mut Pool, block: Pointer, bytes: usize) -> Pointer {
        // SAFETY: a request is open.
        unsafe { if block.is_null() { pool.allocate(bytes, false) } else { pool.double(block, bytes / 2) } }
    }
}
