//! Checks of the arguments of a Fortran request, which come as descriptors.

use crate::{export, stop};

#[repr(C)]
struct Dimension {
    lower: isize,
    extent: isize,
    stride: isize,
}

/// The standard's `CFI_cdesc_t`. Its dimensions follow it.
#[repr(C)]
pub struct Descriptor {
    base: *mut u8,
    element_bytes: isize,
    version: i32,
    rank: u8,
    type_code: u8,
    rest: [u8; 2],
}

/// SAFETY: the descriptor is null or whole.
unsafe fn open<'a>(descriptor: *const Descriptor) -> (&'a Descriptor, &'a [Dimension]) {
    // SAFETY: as above.
    unsafe {
        let Some(head) = descriptor.as_ref() else {
            stop(c"an argument of a request is not allocated".as_ptr())
        };
        (head, core::slice::from_raw_parts(descriptor.add(1).cast(), head.rank.into()))
    }
}

export! {
    /// For a procedure that takes an address.
    fn fortran_data(descriptor: *const Descriptor) -> *mut u8 {
        // SAFETY: flang made the descriptor.
        unsafe {
            let (head, dimensions) = open(descriptor);
            let mut stride = head.element_bytes;
            for dimension in dimensions.iter().take_while(|dimension| dimension.extent > 0) {
                if dimension.extent > 1 && dimension.stride != stride {
                    stop(c"an array in a request is not contiguous, but its procedure needs that; pass a copy".as_ptr());
                }
                stride *= dimension.extent;
            }
            head.base
        }
    }
}

export! {
    /// The derivative steps through a shadow as it does through its primal.
    fn check_fortran_shadow(primal: *const Descriptor, shadow: *const Descriptor) {
        // SAFETY: flang made the descriptors.
        unsafe {
            let [(primal, own), (shadow, other)] = [open(primal), open(shadow)];
            let agree = |(a, b): (&Dimension, &Dimension)| a.extent == b.extent && (a.extent < 2 || a.stride == b.stride);
            if (primal.type_code, primal.element_bytes, primal.rank) != (shadow.type_code, shadow.element_bytes, shadow.rank) || !own.iter().zip(other).all(agree) {
                stop(c"a shadow in a request differs from its primal in type, shape or stride".as_ptr());
            }
        }
    }
}
