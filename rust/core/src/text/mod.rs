//! Delimited text. Tables can be 10^5 columns wide or long, and a command cannot wait for a data
//! frame library to load.

mod labels;
mod read;
mod write;

pub use labels::Labels;
pub use read::{Body, Parsed, Syntax};
pub use write::{Column, write};

/// All that an f64 holds exactly.
const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16,
    1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
];
