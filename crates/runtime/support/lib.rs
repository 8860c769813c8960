//! What derivatives need at run time. Nothing here may panic or call into `core`'s own objects,
//! because C programs do not link those.
#![no_std]

mod adjoints;
mod fortran;
mod interposition;
mod pool;
mod pool_layout;
#[cfg(target_arch = "x86_64")]
mod processor;
mod shadows;
mod system;

use core::ffi::{c_char, c_int, c_void};

/// Exports a function to derivatives alone: each shared library keeps its own copy.
macro_rules! export {
    ($(#[$attribute:meta])* fn $name:ident($($parameter:tt)*) $(-> $result:ty)? $body:block) => {
        $(#[$attribute])*
        #[unsafe(export_name = concat!("enzyme.rt.", stringify!($name)))]
        pub unsafe extern "C" fn $name($($parameter)*) $(-> $result)? $body
        core::arch::global_asm!(concat!(".hidden enzyme.rt.", stringify!($name)));
    };
}
pub(crate) use export;

unsafe extern "C" {
    fn dprintf(descriptor: c_int, format: *const c_char, ...) -> c_int;
    fn fflush(stream: *mut c_void) -> c_int;
    fn _exit(status: c_int) -> !;
}

export! {
    /// Ends the program where going on would give a wrong derivative. Exit handlers do not run,
    /// since the program's data may be half way through a reverse pass.
    fn stop(message: *const c_char) -> ! {
        // SAFETY: derivatives pass a C string.
        unsafe {
            fflush(core::ptr::null_mut());
            dprintf(2, c"enzyme: error: %s\n".as_ptr(), message);
            _exit(70)
        }
    }
}
