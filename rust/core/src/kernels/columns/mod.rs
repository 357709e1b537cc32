//! Column sums against row vectors, `X'W`, with each column's moments, in one pass.
//!
//! A cell is clipped, then centred, and a missing cell counts as the centre. Kernels sum about a
//! shift that lies near the column's middle, so that a mean of 1e6 leaves a spread of 1 intact.

mod accumulate;
mod bytes;
mod dense;
mod genotypes;
mod panels;
mod record;
mod sparse;
mod walk;

use std::ops::Range;

pub use record::{Layout, merge, rescale};

use crate::matrix::Rows;
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// Short runs are summed in f32. The error is below 3e-6 of the sum of absolute terms.
    Single,
    Double,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub layout: Layout,
    /// The row vectors one after another, each with an entry for every selected row.
    pub weights: &'a [f64],
    /// What each column is centred on; left out, its own mean.
    pub centre: Option<&'a [f64]>,
    /// The lower and upper bound of each column.
    pub clip: Option<(&'a [f64], &'a [f64])>,
    /// Whether the least and greatest values are wanted.
    pub extremes: bool,
    pub precision: Precision,
}

pub trait ColumnSums {
    /// Fills `out`, which holds zeros, with a record for each column: see [`Layout`].
    fn column_sums(
        &self,
        runtime: &Runtime,
        rows: Rows,
        request: &Request,
        out: &mut [f64],
    ) -> Result<()>;
}

impl Request<'_> {
    fn check(&self, rows: Rows, columns: usize, out: &[f64]) -> Result<()> {
        let Layout { vectors, squared } = self.layout;
        ensure!(rows.count() > 0, "there are no rows to sum");
        ensure!(squared <= vectors, "more row vectors are squared than given");
        ensure!(
            vectors.checked_mul(rows.count()) == Some(self.weights.len()),
            "each row vector needs {} entries",
            rows.count()
        );
        ensure!(out.len() == columns * self.layout.width(), "the output has the wrong size");
        ensure!(
            self.centre.is_none_or(|centre| centre.len() == columns),
            "each column needs one centre"
        );
        if let Some((low, high)) = self.clip {
            ensure!(
                low.len() == columns && high.len() == columns,
                "each column needs one pair of bounds"
            );
            ensure!(
                low.iter().zip(high).all(|(low, high)| low <= high),
                "a lower bound is above its upper bound"
            );
        }
        Ok(())
    }

    /// A screen with no covariates, which is common enough to have kernels of its own.
    fn is_plain(&self) -> bool {
        (self.layout.vectors, self.layout.squared) == (1, 0)
            && self.clip.is_none()
            && !self.extremes
    }

    fn vector(&self, vector: usize) -> &[f64] {
        let len = self.weights.len() / self.layout.vectors;
        &self.weights[vector * len..][..len]
    }

    /// The sum of each row vector over `band`.
    fn totals(&self, band: Range<usize>) -> Vec<f64> {
        let total = |vector| {
            let (octets, rest) = self.vector(vector)[band.clone()].as_chunks::<8>();
            let sums = octets
                .iter()
                .fold([0.0; 8], |sums, octet| std::array::from_fn(|at| sums[at] + octet[at]));
            sums.iter().chain(rest).sum()
        };
        (0..self.layout.vectors).map(total).collect()
    }

    #[inline(always)]
    fn bounds(&self, column: usize) -> (f64, f64) {
        self.clip
            .map_or((f64::NEG_INFINITY, f64::INFINITY), |(low, high)| (low[column], high[column]))
    }

    /// The given centre, or else the median of three early cells, which are about to be read anyway.
    #[inline(always)]
    fn shift(&self, column: usize, rows: Rows, cell: impl Fn(usize) -> f64) -> f64 {
        let shift = if let Some(centre) = self.centre {
            centre[column]
        } else {
            let last = rows.count() - 1;
            let (a, b, c) =
                (cell(rows.get(0)), cell(rows.get(last.min(7))), cell(rows.get(last.min(15))));
            let median = a.min(b).max(a.max(b).min(c));
            if median.is_finite() {
                median
            } else {
                rows.iter().map(cell).find(|value| value.is_finite()).unwrap_or(0.0)
            }
        };
        let (low, high) = self.bounds(column);
        shift.max(low).min(high)
    }
}

/// A column's sums depend on the bands of rows, which depend on the shape alone and fold in order.
/// So any number of threads gives the same bits, and strips are free to suit the threads.
struct Tiling {
    height: usize,
    width: usize,
}

impl Tiling {
    /// Long runs of memory read fastest, so strips are as near `widest` as keeps all threads busy.
    fn new(runtime: &Runtime, (rows, columns): (usize, usize), widest: usize) -> Self {
        let least = ((1 << 18) / columns).max(1024);
        let height = rows
            .div_ceil(32_usize.div_ceil(columns.div_ceil(512)))
            .max(least)
            .next_multiple_of(128);
        let wanted = (2 * runtime.threads()).div_ceil(rows.div_ceil(height));
        let strips = columns.div_ceil(widest).next_multiple_of(wanted);
        Self { height, width: columns.div_ceil(strips).next_multiple_of(32) }
    }

    /// Runs `sum` on each tile, with what `prepare` made of the tile's band.
    fn run<B: Send + Sync>(
        &self,
        runtime: &Runtime,
        rows: Rows,
        request: &Request,
        out: &mut [f64],
        prepare: impl Fn(Range<usize>) -> B + Send + Sync,
        sum: impl Fn(&B, Range<usize>, &mut [f64]) + Send + Sync,
    ) {
        let layout = request.layout;
        let columns = out.len() / layout.width();
        let cells = rows.count() * columns;
        let bands = runtime.map(rows.count() * 8, ranges(rows.count(), self.height), |band| {
            (band.len(), request.totals(band.clone()), prepare(band))
        });
        let mut later = vec![0.0; out.len() * (bands.len() - 1)];
        let outputs = std::iter::once(&mut *out).chain(later.chunks_mut(columns * layout.width()));
        let tiles = bands.iter().zip(outputs).flat_map(|(band, out)| {
            ranges(columns, self.width)
                .zip(out.chunks_mut(self.width * layout.width()))
                .map(move |tile| (band, tile))
        });
        runtime.map(cells, tiles, |((count, totals, band), (strip, records))| {
            sum(band, strip.clone(), records);
            for (column, record) in strip.zip(records.chunks_mut(layout.width())) {
                layout.finish(record, *count, totals, request.centre.map(|centre| centre[column]));
            }
        });
        for other in later.chunks_mut(columns * layout.width()) {
            layout.fold(out, other, request.centre);
        }
    }
}
