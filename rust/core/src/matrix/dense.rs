use fearless_simd::{Level, dispatch, prelude::*};

use super::{Decode, Order, Rows};
use crate::lanes::{Lanes, load, prefetch, prefetch_run, splat};
use crate::{Result, ensure};

/// A number as a dense matrix stores it.
pub trait Cell: Copy + Default + Send + Sync {
    fn value(self) -> f64;

    /// The value of a byte.
    fn whole(self) -> i16;
}

macro_rules! cells {
    ($($number:ty),+) => {$(
        impl Cell for $number {
            #[inline(always)]
            fn value(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn whole(self) -> i16 {
                self as i16
            }
        }
    )+};
}
cells!(f32, f64, i8, u8, i64);

/// A u16 is a dosage, in plink2's units. So a file gives the same cells before and after plink2.
pub const DOSAGE_ONE: u16 = 1 << 14;
pub const DOSAGE_MISSING: u16 = u16::MAX;

impl Cell for u16 {
    #[inline(always)]
    fn value(self) -> f64 {
        (f32::from(self) / f32::from(DOSAGE_ONE)).into()
    }

    #[inline(always)]
    fn whole(self) -> i16 {
        (self / DOSAGE_ONE).cast_signed()
    }
}

/// Contiguous lines (rows or columns, by `order`) that start `stride` cells apart.
#[derive(Clone, Copy)]
pub struct Dense<'a, T> {
    pub(crate) cells: &'a [T],
    pub(crate) shape: (usize, usize),
    pub(crate) order: Order,
    pub(crate) stride: usize,
    /// A value that means missing, beside NaN. NaN if there is none.
    pub(crate) marker: f64,
}

impl<'a, T: Cell> Dense<'a, T> {
    pub fn new(
        cells: &'a [T],
        shape: (usize, usize),
        order: Order,
        stride: usize,
        marker: Option<f64>,
    ) -> Result<Self> {
        let (lines, length) = order.lines(shape);
        ensure!(lines > 0 && length > 0, "the matrix is empty");
        ensure!(lines == 1 || stride >= length, "the lines of the matrix overlap");
        let span = (lines - 1).checked_mul(stride).and_then(|start| start.checked_add(length));
        ensure!(
            span.is_some_and(|span| span <= cells.len()),
            "shape {shape:?} does not fit in {} cells",
            cells.len()
        );
        let stride = if lines == 1 { length } else { stride };
        Ok(Self { cells, shape, order, stride, marker: marker.unwrap_or(f64::NAN) })
    }

    #[inline(always)]
    pub(crate) fn line(&self, line: usize) -> &'a [T] {
        &self.cells[line * self.stride..][..self.order.lines(self.shape).1]
    }

    #[inline(always)]
    pub(crate) fn number(&self, cell: T) -> f64 {
        let value = cell.value();
        if value == self.marker { f64::NAN } else { value }
    }

    #[inline(always)]
    fn dot_row<S: Simd>(&self, simd: S, row: usize, weights: &[f64]) -> f64 {
        let (lanes, cells) = (Lanes::<f64, S>::LEN, self.line(row));
        let (mut sums, mut at) = ([splat::<f64, S>(simd, 0.0); 4], 0);
        while at + 4 * lanes <= cells.len() {
            for sum in &mut sums {
                prefetch(cells, at + 4096 / size_of::<T>());
                let (cell, weight) = (
                    load::<f64, S, T>(simd, &cells[at..]),
                    load::<f64, S, f64>(simd, &weights[at..]),
                );
                (*sum, at) = (cell.mul_add(weight, *sum), at + lanes);
            }
        }
        while at + lanes <= cells.len() {
            prefetch(cells, at + 4096 / size_of::<T>());
            let (cell, weight) =
                (load::<f64, S, T>(simd, &cells[at..]), load::<f64, S, f64>(simd, &weights[at..]));
            (sums[0], at) = (cell.mul_add(weight, sums[0]), at + lanes);
        }
        let rest: f64 = cells[at..]
            .iter()
            .zip(&weights[at..])
            .map(|(cell, weight)| cell.value() * weight)
            .sum();
        let marked = !self.marker.is_nan()
            && cells.iter().fold(false, |any, cell| any | (cell.value() == self.marker));
        if marked {
            f64::NAN
        } else {
            ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum() + rest
        }
    }

    #[inline(always)]
    pub(crate) fn get(&self, row: usize, column: usize) -> f64 {
        let (line, at) = self.order.lines((row, column));
        self.number(self.cells[line * self.stride + at])
    }
}

impl Order {
    /// Turns (rows, columns) into (lines, cells of a line).
    #[inline(always)]
    pub(crate) fn lines(self, (rows, columns): (usize, usize)) -> (usize, usize) {
        match self {
            Self::RowMajor => (rows, columns),
            Self::ColumnMajor => (columns, rows),
        }
    }
}

impl<T: Cell> Decode for Dense<'_, T> {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn order(&self) -> Order {
        self.order
    }

    fn dot_rows(&self, level: Level, rows: Rows, weights: &[f64], out: &mut [f64]) {
        dispatch!(level, simd => {
            for (out, row) in out.iter_mut().zip(rows.iter()) {
                *out = self.dot_row(simd, row, weights);
            }
        });
    }

    fn decode(&self, level: Level, rows: Rows, columns: &[i64], out: &mut [f64], stride: usize) {
        if self.order == Order::RowMajor {
            let lead = 128_usize.div_ceil(columns.len().max(1));
            for (at, row) in rows.iter().enumerate() {
                let ahead = rows.get((at + lead).min(rows.count() - 1)) * self.stride;
                let line = self.line(row);
                for (j, &column) in columns.iter().enumerate() {
                    prefetch(self.cells, ahead + column as usize);
                    out[j * stride + at] = self.number(line[column as usize]);
                }
            }
            return;
        }
        for (j, (&column, out)) in columns.iter().zip(out.chunks_mut(stride)).enumerate() {
            let line = self.line(column as usize);
            match rows {
                Rows::Span { start, len } => dispatch!(level, _ => {
                    // Columns lie far apart, so the next is fetched while this one is read.
                    let next = *columns.get(j + 1).unwrap_or(&column) as usize * self.stride + start;
                    let runs = out.chunks_mut(64).zip(line[start..start + len].chunks(64));
                    for (run, (out, cells)) in runs.enumerate() {
                        prefetch_run(self.cells, next + 64 * run, 64);
                        out.iter_mut().zip(cells).for_each(|(out, &cell)| *out = self.number(cell));
                    }
                }),
                Rows::Listed(listed) => {
                    for (out, &row) in out.iter_mut().zip(listed) {
                        *out = self.number(line[row as usize]);
                    }
                }
            }
        }
    }
}
