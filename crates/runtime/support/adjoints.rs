//! The reverse of a copy of bytes, in windows that hold nothing but adjoints and zeros.

use crate::{export, stop};
use core::ops::Add;

/// Moves one number's worth of bytes. Bytes that meet only zeros need not be a whole number.
unsafe fn move_number<T: Add<Output = T>, Bits: Default + PartialEq + Copy>(
    to: *mut u8,
    from: *mut u8,
    is_whole: bool,
) {
    // SAFETY: both have room for a number, and `Bits` is its size.
    unsafe {
        let (zero, adjoint) = (Bits::default(), to.cast::<Bits>().read_unaligned());
        if adjoint == zero {
            return;
        }
        let number = to.cast::<T>().read_unaligned();
        to.cast::<Bits>().write_unaligned(zero);
        if from.cast::<Bits>().read_unaligned() == zero {
            from.cast::<Bits>().write_unaligned(adjoint);
        } else if is_whole {
            from.cast::<T>().write_unaligned(from.cast::<T>().read_unaligned() + number);
        } else {
            stop(c"a number that is used twice was moved in parts, so its derivative cannot be added up".as_ptr());
        }
    }
}

unsafe fn move_all<T: Add<Output = T>, Bits: Default + PartialEq + Copy>(
    to: *mut u8,
    from: *mut u8,
    bytes: usize,
    aligned: Option<*mut u8>,
) {
    let size = size_of::<T>();
    let head = aligned.map_or(bytes, |side| bytes.min(side.addr().wrapping_neg() % size));
    let numbers = (bytes - head) / size;
    let steps = bytes - numbers * (size - 1);
    for step in 0..steps {
        // Where the two overlap, each adjoint is taken before anything is added in its place.
        let step = if to > from { step } else { steps - 1 - step };
        let whole = step.saturating_sub(head).min(numbers);
        let offset = step + whole * (size - 1);
        // SAFETY: the offset, and a number there if it is among the whole ones, is within `bytes`.
        unsafe {
            if step >= head && whole < numbers {
                move_number::<T, Bits>(to.add(offset), from.add(offset), true);
            } else {
                move_number::<core::num::Wrapping<u8>, u8>(to.add(offset), from.add(offset), false);
            }
        }
    }
}

export! {
    /// Adds the adjoints at `to` to those at `from`, and clears them. `anchor` says on which side
    /// numbers are sure to be aligned: 1 for `from`, 2 for `to`.
    fn move_adjoints(to: *mut u8, from: *mut u8, bytes: usize, size: usize, anchor: usize) {
        let aligned = [from, to].get(anchor.wrapping_sub(1)).copied();
        // SAFETY: the program copied as many bytes between the two.
        unsafe {
            match size {
                _ if to == from => {}
                4 => move_all::<f32, u32>(to, from, bytes, aligned),
                _ => move_all::<f64, u64>(to, from, bytes, aligned),
            }
        }
    }
}
