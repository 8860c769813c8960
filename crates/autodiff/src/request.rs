//! The one call that the link step of `cargo enzyme` replaces. Only generated code uses this.
//!
//! Everything crosses by address, so Rust's calling convention does not matter. The link step
//! reads the types `Inputs` and `Output` from the debug information of [`request`].
#![allow(unsafe_code, reason = "this is the boundary with the generated derivative")]

use std::mem::{ManuallyDrop, MaybeUninit};

/// A list whose layout does not change when `&T` becomes `&mut T`. It ends in `()`.
#[repr(C)]
pub struct Pair<Head, Tail>(pub Head, pub Tail);

/// An `Active` input. Its shadow is [`zero`].
#[repr(transparent)]
pub struct ByValue<T>(pub T);

pub const REVERSE: usize = 1;
/// The result has a seed, or a tangent.
pub const ACTIVE_OUTPUT: usize = 2;
/// The caller of an `unsafe fn` answers for the parts of its shadows that cannot be checked.
pub const TRUSTED: usize = 4;

/// What the derivative found wrong with a shadow.
#[repr(C)]
#[derive(Default)]
struct Fault {
    kind: usize,
    input: usize,
    primal_length: usize,
    shadow_length: usize,
}

unsafe extern "C-unwind" {
    // Without `cargo enzyme`, this name is what the linker says is undefined.
    #[link_name = "__enzyme_rust1: this program has derivatives, so build it with `cargo enzyme`"]
    fn differentiate(
        shim: *const (),
        function: *mut (),
        inputs: *mut (),
        shadows: *mut (),
        output: *mut (),
        output_shadows: *mut (),
        fault: *mut Fault,
        width: usize,
        flags: usize,
    );
}

unsafe extern "C-unwind" fn shim<F: FnOnce(Inputs) -> Output, Inputs, Output>(
    function: *mut F,
    inputs: *mut Inputs,
    output: *mut Output,
    _: *mut Fault,
) {
    // SAFETY: `Call::run` passes these, and does not use the first two again.
    unsafe { output.write(function.read()(inputs.read())) }
}

#[inline(never)]
unsafe fn request<F, Inputs, Output, const WIDTH: usize, const FLAGS: usize>(
    function: *mut F,
    inputs: *mut Inputs,
    shadows: *mut (),
    output: *mut Output,
    output_shadows: *mut [Output; WIDTH],
    fault: *mut Fault,
) where
    F: FnOnce(Inputs) -> Output,
{
    // A shared library may leave a symbol undefined, unless it is hidden.
    #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
    // SAFETY: this makes no instruction.
    unsafe {
        std::arch::asm!(
            ".hidden \"__enzyme_rust1: this program has derivatives, so build it with `cargo enzyme`\"",
            options(nomem, nostack, preserves_flags)
        );
    }
    // SAFETY: the caller's promise.
    unsafe {
        differentiate(
            shim::<F, Inputs, Output> as *const (),
            function.cast(),
            inputs.cast(),
            shadows,
            output.cast(),
            output_shadows.cast(),
            fault,
            WIDTH,
            FLAGS,
        );
    }
}

/// A function with the inputs that have derivatives. It has captured the others.
pub struct Call<F, Inputs> {
    function: ManuallyDrop<F>,
    inputs: ManuallyDrop<Inputs>,
}

impl<F: FnOnce(Inputs) -> Output, Inputs, Output> Call<F, Inputs> {
    #[inline(always)]
    pub fn new(inputs: Inputs, function: F) -> Self {
        Self { function: ManuallyDrop::new(function), inputs: ManuallyDrop::new(inputs) }
    }

    /// `names` are those of the inputs.
    ///
    /// # Safety
    ///
    /// `Shadows` is `Inputs`, but for references that are mutable and values that are [`zero`].
    /// In reverse mode with [`ACTIVE_OUTPUT`], `output_shadows` holds the seeds.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn run<Shadows, const WIDTH: usize, const FLAGS: usize>(
        mut self,
        shadows: &mut [Shadows; WIDTH],
        output_shadows: &mut MaybeUninit<[Output; WIDTH]>,
        names: &[&str],
    ) -> Output {
        const { assert!(size_of::<Shadows>() == size_of::<Inputs>()) };
        let (mut output, mut fault) = (MaybeUninit::uninit(), Fault::default());
        // SAFETY: the caller's promise. Without a fault, the shim has written the output.
        unsafe {
            request::<F, Inputs, Output, WIDTH, FLAGS>(
                (&raw mut self.function).cast(),
                (&raw mut self.inputs).cast(),
                (&raw mut *shadows).cast(),
                output.as_mut_ptr(),
                output_shadows.as_mut_ptr(),
                &raw mut fault,
            );
            if fault.kind != 0 {
                fault.raise(names);
            }
            output.assume_init()
        }
    }
}

impl Fault {
    #[cold]
    #[track_caller]
    fn raise(&self, names: &[&str]) -> ! {
        let (name, Self { primal_length, shadow_length, .. }) = (names[self.input], self);
        match self.kind {
            1 => panic!(
                "the shadow of `{name}` has length {shadow_length} where `{name}` has length {primal_length}"
            ),
            2 => panic!("the shadow of `{name}` does not have the shape of `{name}`"),
            3 => panic!("the function changed the shape of `{name}`, so its shadow no longer fits"),
            _ => panic!("`{name}` overlaps another argument; pass a copy"),
        }
    }
}

/// A gradient or a tangent, before anything is added to it.
#[inline(always)]
pub fn zero<T>() -> MaybeUninit<T> {
    MaybeUninit::zeroed()
}

/// One seed for each lane. The link step refuses a seed that is more than plain numbers.
#[inline(always)]
pub fn seeds<T, const WIDTH: usize>(seed: T) -> MaybeUninit<[T; WIDTH]> {
    let (seed, mut seeds) = (ManuallyDrop::new(seed), MaybeUninit::<[T; WIDTH]>::uninit());
    for lane in 0..WIDTH {
        // SAFETY: the lane is in bounds, and no copy is dropped.
        unsafe { seeds.as_mut_ptr().cast::<T>().add(lane).copy_from((&raw const seed).cast(), 1) };
    }
    seeds
}

/// A `Dualv` shadow, which has its lanes end to end.
pub trait Lanes: Default {
    fn length(&self) -> usize;

    fn cut(self, at: usize) -> (Self, Self);

    #[track_caller]
    fn lanes<const WIDTH: usize>(mut self) -> [Self; WIDTH] {
        let length = self.length();
        assert!(
            length.is_multiple_of(WIDTH),
            "a shadow of length {length} has no {WIDTH} equal lanes"
        );
        std::array::from_fn(|_| {
            let lane;
            (lane, self) = std::mem::take(&mut self).cut(length / WIDTH);
            lane
        })
    }
}

impl<T> Lanes for &[T] {
    fn length(&self) -> usize {
        self.len()
    }

    fn cut(self, at: usize) -> (Self, Self) {
        self.split_at(at)
    }
}

impl<T> Lanes for &mut [T] {
    fn length(&self) -> usize {
        self.len()
    }

    fn cut(self, at: usize) -> (Self, Self) {
        self.split_at_mut(at)
    }
}
