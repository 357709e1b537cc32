//! Delimited text. Tables can be 10^5 columns wide or long, and a command cannot wait for a data
//! frame library to load.

mod read;
mod write;

pub use read::{Body, Parsed, Syntax};
pub use write::{Column, write};
