//! The computing half of `thresholdout`. It borrows its inputs and keeps no files.

pub mod kernels;
mod lanes;
pub mod matrix;
pub mod mechanism;
pub mod stats;
pub mod text;
pub mod tile;
pub mod vcf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Input(String),
    /// The account may not release what was asked.
    #[error("{0}")]
    Exhausted(String),
    #[error("the operating system failed: {0}")]
    System(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Input`] with the formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)).into());
        }
    };
}
