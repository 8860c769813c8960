//! Automatic differentiation on stable Rust. Build with `cargo enzyme` in place of `cargo`.
//!
//! The attributes are those of `std::autodiff`:
//!
//! ```
//! use enzyme_autodiff::autodiff_reverse;
//!
//! #[autodiff_reverse(d_loss, Duplicated, Active)]
//! fn loss(x: &[f64]) -> f64 {
//!     x.iter().map(|x| x * x).sum()
//! }
//!
//! let mut dx = [0.0; 2];
//! assert_eq!(d_loss(&[3.0, 4.0], &mut dx, 1.0), 25.0);
//! assert_eq!(dx, [6.0, 8.0]);
//! ```
//!
//! For a closure over a slice there are [`gradient`], [`jacobian`], [`hessian`] and [`check`].

// The attributes name this crate by its full path.
extern crate self as enzyme_autodiff;

mod check;
mod closures;
#[doc(hidden)]
pub mod request;

pub use check::{Mismatch, check, check_gradient};
pub use closures::{Float, gradient, hessian, jacobian};

/// Adds a function that computes derivatives in forward mode.
///
/// `#[autodiff_forward(NAME, [WIDTH,] one activity for each parameter, [one for the result])]`
///
/// | Activity | On a parameter | On the result |
/// |---|---|---|
/// | `Const` | No derivative | Returns the value |
/// | `Dual` | `WIDTH` tangents of the same type follow it | Returns `(value, tangent)`, or `[value, tangents..]` |
/// | `DualOnly` | The same, and the function is `unsafe` | Returns the tangent, or `[tangents..]` |
/// | `Dualv`, `DualvOnly` | One slice follows it, with the tangents end to end | `DualvOnly` is `DualOnly` |
///
/// ```
/// #[enzyme_autodiff::autodiff_forward(by_x, Dual, Const, Dual)]
/// fn area(x: f64, y: f64) -> f64 {
///     x * y
/// }
///
/// assert_eq!(by_x(2.0, 1.0, 5.0), (10.0, 5.0));
/// ```
pub use enzyme_autodiff_macros::autodiff_forward;

/// Adds a function that computes derivatives in reverse mode.
///
/// `#[autodiff_reverse(NAME, [WIDTH,] one activity for each parameter, [one for the result])]`
///
/// | Activity | On a parameter | On the result |
/// |---|---|---|
/// | `Const` | No derivative | Returns the value |
/// | `Active` | Passed by value; its gradient is returned | Returns the value; a seed is the last parameter |
/// | `ActiveOnly` | No gradient is returned | The seed, without the value |
/// | `Duplicated` | A reference; `WIDTH` mutable shadows follow it | |
/// | `DuplicatedOnly` | The same, and the function is `unsafe` | |
///
/// Gradients are added to the shadows. The shadow of an output holds its seed, and is left zero.
///
/// ```
/// #[enzyme_autodiff::autodiff_reverse(d_area, Active, Active, Active)]
/// fn area(x: f64, y: f64) -> f64 {
///     x * y
/// }
///
/// assert_eq!(d_area(2.0, 5.0, 1.0), (10.0, 5.0, 2.0));
/// ```
pub use enzyme_autodiff_macros::autodiff_reverse;
