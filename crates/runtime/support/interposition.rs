//! Notices when the dynamic loader has replaced a function that a derivative holds a copy of.

use crate::{export, stop};
use core::ffi::{c_char, c_int, c_void};
use core::ptr::null;

#[repr(C)]
struct SymbolInfo {
    file: *const c_char,
    base: *const c_void,
    name: *const c_char,
    address: *const c_void,
}

#[repr(C)]
struct ElfSymbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
}

const RTLD_DL_SYMENT: c_int = 1;

unsafe extern "C" {
    fn dladdr1(
        address: *const c_void,
        info: &mut SymbolInfo,
        symbol: &mut *const ElfSymbol,
        flags: c_int,
    ) -> c_int;
}

/// The base of the file that holds `address`, and whether the address is a stub for an import.
unsafe fn locate(address: *const c_void) -> (*const c_void, bool) {
    let mut info = SymbolInfo { file: null(), base: null(), name: null(), address: null() };
    let mut symbol = null();
    // SAFETY: dladdr1 takes any address, and gives a null or valid symbol.
    unsafe {
        dladdr1(address, &mut info, &mut symbol, RTLD_DL_SYMENT);
        (info.base, !symbol.is_null() && (*symbol).section == 0)
    }
}

#[repr(C)]
pub struct Copied {
    function: *const c_void,
    /// Any address in the library that it was copied from.
    home: *const c_void,
    message: *const c_char,
}

export! {
    /// Stops unless each function still resolves into its library. `checked` makes later calls free.
    fn check_not_overridden(functions: *const Copied, count: usize, checked: &core::sync::atomic::AtomicBool) {
        use core::sync::atomic::Ordering::Relaxed;
        if checked.load(Relaxed) {
            return;
        }
        // SAFETY: derivatives pass an array of `count` entries.
        unsafe {
            for index in 0..count {
                let copied = &*functions.add(index);
                // A program that is not position-independent and takes a function's address
                // makes its own stub that address. The stub still leads here.
                let (base, is_stub) = locate(copied.function);
                if base != locate(copied.home).0 && !is_stub {
                    stop(copied.message);
                }
            }
        }
        checked.store(true, Relaxed);
    }
}
