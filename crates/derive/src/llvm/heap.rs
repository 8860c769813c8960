//! The memory that LLVM and Enzyme get from `operator new`.
//!
//! Enzyme orders its work by the addresses of blocks and values, so its output is repeatable only if
//! they are. Here they depend on nothing but the allocations since [`restart`]. It is also faster
//! than `malloc`. The commands export these functions; see `cargo-enzyme/build.rs`.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::Relaxed};

/// Far from where Linux puts anything.
const FIRST_ADDRESS: usize = 0x2000_0000_0000;
/// The addresses that each restart has to itself.
const REGION: usize = 1 << 36;
/// Each holds blocks of one size. Larger blocks come from `malloc`.
const CHUNK: usize = 1 << 16;
const MAPPED_AT_ONCE: usize = 1 << 22;
const GRAIN: usize = 16;
/// Sizes up to this are multiples of the grain, and larger ones are powers of two.
const LARGEST_SMALL: usize = 1024;
const CLASSES: usize = LARGEST_SMALL / GRAIN + 1 + (CHUNK / LARGEST_SMALL).ilog2() as usize;

unsafe extern "C" {
    fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void;
    fn free(block: *mut c_void);
    fn mmap(
        at: usize,
        bytes: usize,
        protection: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
}

/// Plain cells, since a process that loads LLVM has one thread.
struct Class {
    /// The block that was freed last. Each holds the address of the one before.
    freed: AtomicUsize,
    /// The next new block, unless this is at the end of a chunk.
    next: AtomicUsize,
}

static CLASS: [Class; CLASSES] =
    [const { Class { freed: AtomicUsize::new(0), next: AtomicUsize::new(0) } }; CLASSES];
static CLASS_OF_CHUNK: [AtomicU8; REGION / CHUNK] = [const { AtomicU8::new(0) }; REGION / CHUNK];
/// Of the region in use, or zero.
static START: AtomicUsize = AtomicUsize::new(0);
static NEXT_CHUNK: AtomicUsize = AtomicUsize::new(0);
static IS_REACHED: AtomicBool = AtomicBool::new(false);

/// Whether any library has called our `operator new`. One with its own copy of that does not.
pub fn is_reached() -> bool {
    IS_REACHED.load(Relaxed)
}

pub fn is_in_use() -> bool {
    START.load(Relaxed) != 0
}

/// Moves on to a new region. Blocks in earlier ones stay valid, and are never used again.
pub fn restart() {
    let start = (START.load(Relaxed) + REGION).max(FIRST_ADDRESS);
    START.store(start, Relaxed);
    NEXT_CHUNK.store(start, Relaxed);
    for class in &CLASS {
        class.freed.store(0, Relaxed);
        class.next.store(0, Relaxed);
    }
}

/// The number of a size's class, and the size of its blocks.
fn class_of(bytes: usize) -> (usize, usize) {
    if bytes <= LARGEST_SMALL {
        let class = bytes.max(1).div_ceil(GRAIN);
        return (class, class * GRAIN);
    }
    let size = bytes.next_power_of_two();
    (LARGEST_SMALL / GRAIN + (size / LARGEST_SMALL).ilog2() as usize, size)
}

#[cold]
fn new_chunk(class: usize) -> Option<usize> {
    const READ_WRITE: c_int = 3;
    const PRIVATE_ANONYMOUS_NO_REPLACE: c_int = 0x10_0022;
    let (start, chunk) = (START.load(Relaxed), NEXT_CHUNK.load(Relaxed));
    let slot = CLASS_OF_CHUNK.get((chunk - start) / CHUNK).filter(|_| start != 0)?;
    if chunk.is_multiple_of(MAPPED_AT_ONCE) {
        // SAFETY: the mapping replaces nothing.
        let mapped =
            unsafe { mmap(chunk, MAPPED_AT_ONCE, READ_WRITE, PRIVATE_ANONYMOUS_NO_REPLACE, -1, 0) };
        (mapped.expose_provenance() == chunk).then_some(())?;
    }
    slot.store(class as u8, Relaxed);
    NEXT_CHUNK.store(chunk + CHUNK, Relaxed);
    Some(chunk)
}

fn take(bytes: usize) -> Option<usize> {
    let (class, size) = class_of(bytes);
    let Class { freed, next } = CLASS.get(class)?;
    let mut block = freed.load(Relaxed);
    if block != 0 {
        // SAFETY: `delete` wrote this.
        freed.store(unsafe { *(block as *const usize) }, Relaxed);
        return Some(block);
    }
    block = next.load(Relaxed);
    if block.wrapping_neg() % CHUNK < size {
        block = new_chunk(class)?;
    }
    next.store(block + size, Relaxed);
    Some(block)
}

#[unsafe(export_name = "_ZnwmSt11align_val_t")]
extern "C" fn new_aligned(bytes: usize, alignment: usize) -> *mut c_void {
    IS_REACHED.store(true, Relaxed);
    if let Some(block) = (alignment <= GRAIN && bytes <= CHUNK).then(|| take(bytes)).flatten() {
        return block as _;
    }
    // SAFETY: C++ asks only for powers of two.
    let block = unsafe { aligned_alloc(alignment.max(GRAIN), bytes.max(1)) };
    if block.is_null() {
        eprintln!("out of memory");
        std::process::abort();
    }
    block
}

#[unsafe(export_name = "_Znwm")]
extern "C" fn new(bytes: usize) -> *mut c_void {
    new_aligned(bytes, GRAIN)
}

#[unsafe(export_name = "_ZdlPv")]
extern "C" fn delete(block: *mut c_void) {
    let (address, start) = (block.expose_provenance(), START.load(Relaxed));
    if (start..NEXT_CHUNK.load(Relaxed)).contains(&address) {
        let freed =
            &CLASS[usize::from(CLASS_OF_CHUNK[(address - start) / CHUNK].load(Relaxed))].freed;
        // SAFETY: the block is ours again, and has room for an address.
        unsafe { block.cast::<usize>().write(freed.load(Relaxed)) };
        freed.store(address, Relaxed);
    } else if !(FIRST_ADDRESS..start).contains(&address) {
        // SAFETY: it is null, or came from `aligned_alloc`.
        unsafe { free(block) };
    }
}

/// The C++ library defines the other forms of `new` and `delete` by these four.
#[unsafe(export_name = "_ZdlPvSt11align_val_t")]
extern "C" fn delete_aligned(block: *mut c_void, _: usize) {
    delete(block);
}
