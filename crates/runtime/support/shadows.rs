//! Shadows for memory that outlives a request, which Enzyme cannot manage by itself.
//!
//! Memory that came with no shadow gets one at a fixed distance, in a window of reserved
//! addresses. That needs no size, and only pages that are touched cost anything.

use crate::system::{
    MADV_DONTNEED, Pointer, free, madvise, malloc_usable_size, munmap, realloc, reserve,
};
use crate::{export, stop};
use core::ptr::null_mut;

/// `free`, `operator delete` and their relatives, which ignore surplus arguments.
type Deallocator = unsafe extern "C" fn(usize, usize, usize);

const WINDOW_BYTES: usize = 1 << 37;
/// Addresses this near each other may be in one block, and so must be in one window.
const NEAR: usize = 1 << 34;
const MOST_WINDOWS: usize = 160;
/// Other values are null, stand for an empty block, or are no pointer at all.
const ADDRESSES: core::ops::Range<usize> = 1 << 16..1 << 48;

#[repr(C)]
struct Window {
    /// The lowest primal address that it shadows.
    start: usize,
    /// The lowest and highest that it has been asked for.
    seen: [usize; 2],
    lane: usize,
    shadow: Pointer,
}

#[repr(C)]
struct Release {
    deallocator: Deallocator,
    arguments: [usize; 3],
}

/// One for each derivative and thread. All zeros is its first value.
#[repr(C)]
pub struct State {
    /// Requests that have begun and not ended. A split-mode tape counts until it is reversed.
    open_requests: usize,
    releases: *mut Release,
    release_count: usize,
    release_capacity: usize,
    window_count: usize,
    windows: [Window; MOST_WINDOWS],
}

const _: () = assert!(size_of::<State>() <= 8192, "STATE_BYTES is too small");

impl State {
    fn windows(&self) -> impl Iterator<Item = &Window> {
        self.windows.iter().take(self.window_count)
    }

    fn is_window(&self, shadow: Pointer) -> bool {
        self.windows().any(|window| shadow.addr().wrapping_sub(window.shadow.addr()) < WINDOW_BYTES)
    }

    unsafe fn shadow_of(&mut self, primal: usize, lane: usize) -> Pointer {
        // SAFETY: the messages are C strings, and the mapping replaces nothing.
        unsafe {
            let distance = |window: &Window| {
                window.seen[0].saturating_sub(primal).max(primal.saturating_sub(window.seen[1]))
            };
            let in_lane = self
                .windows
                .iter_mut()
                .take(self.window_count)
                .filter(|window| window.lane == lane);
            if let Some(window) = in_lane
                .min_by_key(|window| distance(window))
                .filter(|window| distance(window) < NEAR)
            {
                let offset = primal.wrapping_sub(window.start);
                if !(NEAR..WINDOW_BYTES - NEAR).contains(&offset) {
                    stop(c"derivatives are stored in memory that spans more than 48 GiB".as_ptr());
                }
                window.seen = [window.seen[0].min(primal), window.seen[1].max(primal)];
                return window.shadow.add(offset);
            }
            let Some((window, shadow)) =
                self.windows.get_mut(self.window_count).zip(reserve(WINDOW_BYTES))
            else {
                stop(c"cannot reserve 128 GiB of addresses for derivatives; this needs no memory, but fails under Valgrind or `ulimit -v`".as_ptr())
            };
            // Keeping the low bits keeps every alignment.
            *window = Window {
                start: (primal & !0xFFF).wrapping_sub(WINDOW_BYTES / 2),
                seen: [primal; 2],
                lane,
                shadow,
            };
            self.window_count += 1;
            shadow.add(primal.wrapping_sub(window.start))
        }
    }

    unsafe fn put_off(&mut self, release: Release) {
        // SAFETY: `releases` is null or our own allocation, with room for `release_capacity`.
        unsafe {
            if self.release_count == self.release_capacity {
                self.release_capacity = 2 * self.release_capacity + 16;
                self.releases =
                    realloc(self.releases.cast(), self.release_capacity * size_of::<Release>())
                        .cast();
                if self.releases.is_null() {
                    stop(c"out of memory".as_ptr());
                }
            }
            self.releases.add(self.release_count).write(release);
        }
        self.release_count += 1;
    }

    /// The bytes that `realloc` keeps.
    unsafe fn kept_bytes(&self, old: Pointer, old_shadow: Pointer, new_bytes: usize) -> usize {
        // SAFETY: both are null or from malloc, unless the shadow is in a window.
        unsafe {
            let in_shadow =
                if self.is_window(old_shadow) { new_bytes } else { malloc_usable_size(old_shadow) };
            new_bytes.min(malloc_usable_size(old)).min(in_shadow)
        }
    }
}

export! {
    /// Starts a sweep with every window zero. `opens` is false for the second sweep of split mode.
    fn begin(state: &mut State, opens: usize) {
        state.open_requests += opens;
        for window in state.windows() {
            // SAFETY: the window is our own mapping.
            unsafe { madvise(window.shadow, WINDOW_BYTES, MADV_DONTNEED) };
        }
    }
}

export! {
    fn end(state: &mut State) {
        state.open_requests = state.open_requests.saturating_sub(1);
        if state.open_requests > 0 {
            return;
        }
        // SAFETY: these are the calls that the program made, and our own memory.
        unsafe {
            for index in 0..state.release_count {
                let Release { deallocator, arguments: [block, second, third] } = state.releases.add(index).read();
                deallocator(block, second, third);
            }
            free(state.releases.cast());
            for window in state.windows() {
                munmap(window.shadow, WINDOW_BYTES);
            }
        }
        (state.releases, state.release_count, state.release_capacity, state.window_count) = (null_mut(), 0, 0, 0);
    }
}

export! {
    /// Gives `shadow`, or if it is not a real one, the shadow in a window.
    fn adopt_shadow(state: &mut State, lane: usize, primal: Pointer, shadow: Pointer) -> Pointer {
        if !ADDRESSES.contains(&primal.addr()) || !(shadow.is_null() || shadow == primal) {
            return shadow;
        }
        // SAFETY: the state is the derivative's own.
        unsafe { state.shadow_of(primal.addr(), lane) }
    }
}

export! {
    /// Clears the derivatives of the windows of an inner request, whose addresses may be used again.
    fn forget(state: &State, inner: &State) {
        let middles = || inner.windows().map(|window| window.shadow.addr() + WINDOW_BYTES / 2);
        for window in state.windows().filter(|window| middles().any(|middle| middle.wrapping_sub(window.start) < WINDOW_BYTES)) {
            // SAFETY: the window is our own mapping.
            unsafe { madvise(window.shadow, WINDOW_BYTES, MADV_DONTNEED) };
        }
    }
}

export! {
    /// The reverse sweep may still read the block.
    fn release(state: &mut State, deallocator: Deallocator, block: Pointer, second: usize, third: usize) {
        // SAFETY: the state is the derivative's own.
        unsafe { state.put_off(Release { deallocator, arguments: [block.expose_provenance(), second, third] }) }
    }
}

export! {
    fn release_shadow(state: &mut State, deallocator: Deallocator, block: Pointer, second: usize, third: usize, shadow: Pointer) {
        if shadow != block && !shadow.is_null() && !state.is_window(shadow) {
            // SAFETY: the shadow came from the same allocator as the block.
            unsafe { release(state, deallocator, shadow, second, third) }
        }
    }
}

export! {
    /// The copy that `realloc` makes.
    fn transfer(new: Pointer, old: Pointer, new_bytes: usize) {
        if !new.is_null() && !old.is_null() {
            // SAFETY: both blocks are from malloc, and at least this large.
            unsafe { new.copy_from_nonoverlapping(old, new_bytes.min(malloc_usable_size(old))) }
        }
    }
}

export! {
    /// The old block is never used again, so its shadow moves as bytes, forwards and then back.
    fn transfer_shadow(state: &State, is_reverse_sweep: usize, old: Pointer, new_bytes: usize, new_shadow: Pointer, old_shadow: Pointer) {
        if !old.is_null() && !new_shadow.is_null() && old_shadow != old {
            let (from, to) = if is_reverse_sweep == 0 { (old_shadow, new_shadow) } else { (new_shadow, old_shadow) };
            // SAFETY: both shadows are at least this large.
            unsafe { to.copy_from_nonoverlapping(from, state.kept_bytes(old, old_shadow, new_bytes)) }
        }
    }
}
