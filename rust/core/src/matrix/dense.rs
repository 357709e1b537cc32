use super::{Decode, Order, Rows};
use crate::lanes::prefetch;
use crate::{Result, ensure};

/// A number as a dense matrix stores it.
pub trait Cell: Copy + Default + Send + Sync + Into<f64> {
    #[inline(always)]
    fn value(self) -> f64 {
        self.into()
    }

    /// The value of a byte.
    fn whole(self) -> i16;
}

macro_rules! cells {
    ($($number:ty),+) => {$(
        impl Cell for $number {
            #[inline(always)]
            fn whole(self) -> i16 {
                self as i16
            }
        }
    )+};
}
cells!(f32, f64, i8, u8);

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

    fn decode(&self, rows: Rows, columns: &[i64], out: &mut [f64], stride: usize) {
        if self.order == Order::RowMajor {
            for (at, row) in rows.iter().enumerate() {
                let ahead = rows.get((at + 2).min(rows.count() - 1)) * self.stride;
                let line = self.line(row);
                for (j, &column) in columns.iter().enumerate() {
                    prefetch(self.cells, ahead + column as usize);
                    out[j * stride + at] = self.number(line[column as usize]);
                }
            }
            return;
        }
        for (&column, out) in columns.iter().zip(out.chunks_mut(stride)) {
            let line = self.line(column as usize);
            match rows {
                Rows::Span { start, len } => {
                    for (out, &cell) in out.iter_mut().zip(&line[start..start + len]) {
                        *out = self.number(cell);
                    }
                }
                Rows::Listed(listed) => {
                    for (out, &row) in out.iter_mut().zip(listed) {
                        *out = self.number(line[row as usize]);
                    }
                }
            }
        }
    }
}
