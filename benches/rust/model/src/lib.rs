//! Fits a small network to the response of a chain of springs.

pub mod data;
pub mod loss;
pub mod summary;
