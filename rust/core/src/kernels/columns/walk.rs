//! How kernels move through a dense matrix. Each keeps several streams of reads in flight and
//! fetches ahead of them, which the processor does poorly alone between stretches of arithmetic.

use std::ops::Range;

use super::Request;
use crate::lanes::{LINE, Weight, prefetch, prefetch_run};
use crate::matrix::{Cell, Dense, Rows};

/// The bytes that are kept in flight over all streams.
const IN_FLIGHT: usize = 8192;

/// `N` rows of a strip of a row-major matrix, each readable for `span` cells.
pub struct RowGroup<'a, T, const N: usize> {
    cells: &'a [T],
    starts: [usize; N],
    next: [usize; N],
    span: usize,
}

impl<'a, T: Cell, const N: usize> RowGroup<'a, T, N> {
    /// Past the last row, that row repeats. Past the strip come whatever cells follow it, or at
    /// the end of the matrix, padding in `spare`.
    #[inline(always)]
    pub fn new(
        matrix: &Dense<'a, T>,
        rows: Rows,
        first: usize,
        strip: &Range<usize>,
        span: usize,
        spare: &'a mut Vec<T>,
    ) -> Self {
        let (mut starts, mut next) = ([0; N], [0; N]);
        for at in 0..N {
            let start =
                |row: usize| rows.get(row.min(rows.count() - 1)) * matrix.stride + strip.start;
            (starts[at], next[at]) = (start(first + at), start(first + N + at));
        }
        let mut cells = matrix.cells;
        if starts.iter().any(|start| start + span > cells.len()) {
            spare.clear();
            for (at, start) in starts.iter_mut().enumerate() {
                spare.extend_from_slice(&cells[*start..][..strip.len()]);
                spare.resize((at + 1) * span, T::default());
                *start = at * span;
            }
            cells = spare;
        }
        Self { cells, starts, next, span }
    }

    /// `len` cells of each row from `at` on.
    #[inline(always)]
    pub fn read(&self, at: usize, len: usize) -> [&'a [T]; N] {
        assert!(at + len <= self.span);
        if (at * size_of::<T>()).is_multiple_of(LINE) {
            let ahead = at + (IN_FLIGHT / N).max(1024) / size_of::<T>();
            let (starts, ahead) = if ahead < self.span {
                (&self.starts, ahead)
            } else {
                (&self.next, ahead - self.span)
            };
            for start in starts {
                prefetch(self.cells, start + ahead);
            }
        }
        let mut runs = [&self.cells[..0]; N];
        for (run, start) in runs.iter_mut().zip(self.starts) {
            // SAFETY: `new` made every `start + span` fit in `cells`, and `at + len <= span`.
            *run = unsafe { self.cells.get_unchecked(start + at..start + at + len) };
        }
        runs
    }
}

/// For each group of `N` rows, the weights of one row vector after another.
pub fn grouped_weights<W: Weight, const N: usize>(
    band: Range<usize>,
    request: &Request,
) -> Vec<[W; N]> {
    let vectors = request.layout.vectors;
    let mut grouped = vec![[W::default(); N]; band.len().div_ceil(N) * vectors];
    for vector in 0..vectors {
        let groups = grouped[vector..].iter_mut().step_by(vectors);
        for (group, weights) in groups.zip(request.vector(vector)[band.clone()].chunks(N)) {
            group.iter_mut().zip(weights).for_each(|(out, &weight)| *out = W::of(weight));
        }
    }
    grouped
}

/// Fetches ahead of `N` cells of a column, one of `together` that are read over `rows`.
#[inline(always)]
pub fn fetch_down<T, const N: usize>(
    matrix: &Dense<T>,
    column: usize,
    row: usize,
    rows: &Range<usize>,
    together: usize,
) {
    let mut ahead = row + (IN_FLIGHT / together).max(1024) / size_of::<T>();
    if ahead >= rows.end {
        ahead += matrix.stride - rows.len();
    }
    prefetch_run(matrix.cells, column * matrix.stride + ahead, N);
}

/// `N` items from `start` on. Past the end of `items` they are padded in `spare`.
#[inline(always)]
pub fn window<'a, T: Copy, const N: usize>(
    items: &'a [T],
    start: usize,
    spare: &'a mut [T; N],
) -> &'a [T; N] {
    let rest = &items[start..];
    if let Some(whole) = rest.first_chunk() {
        return whole;
    }
    spare[..rest.len()].copy_from_slice(rest);
    spare
}
