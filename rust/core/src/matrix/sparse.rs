use super::{Cell, Order};
use crate::{Result, ensure};

/// An index as SciPy stores it.
pub trait Position: Copy + Send + Sync + Into<i64> {
    /// A negative index becomes one that is too large, which every lookup refuses.
    #[inline(always)]
    fn index(self) -> usize {
        self.into() as usize
    }
}

impl Position for i32 {}
impl Position for i64 {}

/// A compressed matrix (CSR or CSC, by `order`) whose indices rise within each line.
#[derive(Clone, Copy)]
pub struct Sparse<'a, T, I> {
    values: &'a [T],
    indices: &'a [I],
    starts: &'a [I],
    pub(crate) shape: (usize, usize),
    pub(crate) order: Order,
}

impl<'a, T: Cell, I: Position> Sparse<'a, T, I> {
    pub fn new(
        values: &'a [T],
        indices: &'a [I],
        starts: &'a [I],
        shape: (usize, usize),
        order: Order,
    ) -> Result<Self> {
        let (lines, length) = order.lines(shape);
        ensure!(lines > 0 && length > 0, "the matrix is empty");
        ensure!(length < 1 << 31, "a sparse matrix must have fewer than 2^31 rows and columns");
        ensure!(
            starts.len().checked_sub(1) == Some(lines)
                && starts.is_sorted_by_key(|start| start.index())
                && starts[lines].index() <= values.len().min(indices.len()),
            "the index pointers of the sparse matrix do not fit its shape and values"
        );
        Ok(Self { values, indices, starts, shape, order })
    }

    pub(crate) fn stored(&self) -> usize {
        self.starts[self.starts.len() - 1].index() - self.starts[0].index()
    }

    #[inline(always)]
    pub(crate) fn line(&self, line: usize) -> (&'a [I], &'a [T]) {
        let span = self.starts[line].index()..self.starts[line + 1].index();
        (&self.indices[span.clone()], &self.values[span])
    }

    pub(crate) fn get(&self, row: usize, column: usize) -> f64 {
        let (line, at) = self.order.lines((row, column));
        let (indices, values) = self.line(line);
        indices
            .binary_search_by_key(&at, |index| index.index())
            .map_or(0.0, |found| values[found].value())
    }
}
