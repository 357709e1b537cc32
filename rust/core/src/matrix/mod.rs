//! Validated, borrowed views of a matrix, and how each decodes to numbers.

mod dense;
mod genotypes;
mod sparse;

use std::ops::Range;

use fearless_simd::Level;

pub use dense::{Cell, DOSAGE_MISSING, DOSAGE_ONE, Dense};
pub(crate) use genotypes::DOSAGES;
pub use genotypes::Genotypes;
pub use sparse::{Position, Sparse};

use crate::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    RowMajor,
    ColumnMajor,
}

/// A rising selection of rows.
#[derive(Clone, Copy, Debug)]
pub enum Rows<'a> {
    Span { start: usize, len: usize },
    Listed(&'a [i64]),
}

impl<'a> Rows<'a> {
    /// The `listed` rows, or else all, of a matrix with `height` rows.
    pub fn new(listed: Option<&'a [i64]>, height: usize) -> Result<Self> {
        let Some(listed) = listed else {
            return Ok(Self::Span { start: 0, len: height });
        };
        ensure!(listed.is_sorted_by(|a, b| a < b), "rows must rise and not repeat");
        let (Some(&first), Some(&last)) = (listed.first(), listed.last()) else {
            return Ok(Self::Span { start: 0, len: 0 });
        };
        check_indices(&[first, last], height, "row")?;
        Ok(if (last - first) as usize + 1 == listed.len() {
            Self::Span { start: first as usize, len: listed.len() }
        } else {
            Self::Listed(listed)
        })
    }

    pub fn count(self) -> usize {
        match self {
            Self::Span { len, .. } => len,
            Self::Listed(listed) => listed.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn get(self, at: usize) -> usize {
        match self {
            Self::Span { start, .. } => start + at,
            Self::Listed(listed) => listed[at] as usize,
        }
    }

    pub(crate) fn part(self, range: Range<usize>) -> Self {
        match self {
            Self::Span { start, .. } => Self::Span { start: start + range.start, len: range.len() },
            Self::Listed(listed) => Self::Listed(&listed[range]),
        }
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = usize> + 'a {
        (0..self.count()).map(move |at| self.get(at))
    }
}

pub(crate) fn check_indices(indices: &[i64], len: usize, what: &str) -> Result<()> {
    for &index in indices {
        ensure!(
            (index as u64) < len as u64,
            "{what} {index} is outside a matrix with {len} {what}s"
        );
    }
    Ok(())
}

/// A matrix whose cells can be read one by one.
pub trait Decode: Sync {
    fn shape(&self) -> (usize, usize);

    fn order(&self) -> Order;

    /// Writes the cells of `columns[j]` from `out[j * stride]` on, with NaN for missing.
    fn decode(&self, level: Level, rows: Rows, columns: &[i64], out: &mut [f64], stride: usize);

    /// Writes each row's plain product with `weights`, which has an entry for every column, if
    /// rows are contiguous. A row with a missing cell gets NaN.
    fn dot_rows(&self, _: Level, _: Rows, _weights: &[f64], _out: &mut [f64]) {
        unreachable!("only a row-major matrix is read along its rows");
    }
}
