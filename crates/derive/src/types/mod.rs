//! Tells Enzyme the type of every byte that is moved.
//!
//! Enzyme must know which bytes are floating-point numbers, and where it cannot see that, it
//! extends the last type that it knew. The front end's IR says much more than optimised IR does,
//! so types are fixed here, before optimisation.

pub mod copiers;
pub mod copies;
mod evidence;
pub mod lanes;
pub mod layout;
pub mod pieces;
pub mod tags;
