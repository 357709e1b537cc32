//! Column sums of a sparse matrix, in time proportional to its stored cells.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::record::{CENTRE, COUNT, GREATEST, LEAST, LINEAR, SQUARES, SUM};
use super::{ColumnSums, Layout, Request, Tiling};
use crate::Result;
use crate::matrix::{Cell, Order, Position, Rows, Sparse};
use crate::tile::Runtime;

/// Each row's weights side by side, after a 1 if the row is selected and a 0 if not.
struct RowWeights {
    table: Vec<f64>,
    stride: usize,
    totals: Vec<f64>,
}

impl<T: Cell, I: Position> ColumnSums for Sparse<'_, T, I> {
    fn column_sums(
        &self,
        runtime: &Runtime,
        rows: Rows,
        request: &Request,
        out: &mut [f64],
    ) -> Result<()> {
        request.check(rows, self.shape.1, out)?;
        // A strip of a CSR matrix costs a search in every row, so it is as wide as stays in cache.
        let strips = match self.order {
            Order::RowMajor => (self.shape.1 / 25_000)
                .min(self.stored() / self.shape.0 / 64)
                .max(runtime.threads()),
            Order::ColumnMajor => 16 * runtime.threads(),
        };
        Tiling { height: rows.count(), width: self.shape.1.div_ceil(strips) }.run(
            runtime,
            rows,
            request,
            out,
            |band| RowWeights::new(self.shape.0, rows, band, request),
            |weights, strip, out| {
                let plain = if request.is_plain() {
                    self.plain_sums(rows, weights, strip.clone())
                } else {
                    vec![None; strip.len()]
                };
                if plain.contains(&None) {
                    self.strip(rows, weights, strip, request, out);
                }
                // Each column chooses alone, so that its bits do not depend on the strips.
                for (record, sums) in out.chunks_mut(request.layout.width()).zip(plain) {
                    if let Some(sums) = sums {
                        record.fill(0.0);
                        [record[SUM], record[SQUARES], record[LINEAR]] = sums;
                    }
                }
            },
        );
        Ok(())
    }
}

impl RowWeights {
    fn new(height: usize, rows: Rows, band: Range<usize>, request: &Request) -> Self {
        let stride = 1 + request.layout.vectors;
        let mut table = vec![0.0; height * stride];
        rows.iter().for_each(|row| table[row * stride] = 1.0);
        for vector in 0..request.layout.vectors {
            for (row, &weight) in rows.iter().zip(request.vector(vector)) {
                table[row * stride + 1 + vector] = weight;
            }
        }
        let totals = std::iter::once(band.len() as f64).chain(request.totals(band)).collect();
        Self { table, stride, totals }
    }

    /// `None` for a row that is not selected.
    #[inline(always)]
    fn of(&self, row: usize) -> Option<&[f64]> {
        let start = row.checked_mul(self.stride)?;
        self.table.get(start..)?.get(..self.stride).filter(|weights| weights[0] != 0.0)
    }
}

impl<T: Cell, I: Position> Sparse<'_, T, I> {
    /// Sums about zero, in which zeros have no part. `None` for a column with a missing cell, or
    /// with a mean so large that the variance would lose its digits.
    fn plain_sums(
        &self,
        rows: Rows,
        weights: &RowWeights,
        strip: Range<usize>,
    ) -> Vec<Option<[f64; 3]>> {
        let weights: &[[f64; 2]] = weights.table.as_chunks().0;
        let add = |sums: [f64; 3], value: f64, weight: f64| {
            [sums[0] + value, sums[1] + value * value, sums[2] + value * weight]
        };
        let mut sums = vec![[0.0; 3]; strip.len()];
        if self.order == Order::ColumnMajor {
            for (sums, column) in sums.iter_mut().zip(strip) {
                let (indices, values) = self.line(column);
                *sums = indices.iter().zip(values).fold([0.0; 3], |sums, (index, value)| {
                    let [selected, weight] = *weights.get(index.index()).unwrap_or(&[0.0; 2]);
                    add(sums, select_unpredictable(selected != 0.0, value.value(), 0.0), weight)
                });
            }
        } else {
            for row in rows.iter() {
                for (at, value) in self.row_within(row, &strip) {
                    sums[at] = add(sums[at], value.value(), weights[row][1]);
                }
            }
        }
        let sound = |sums: &[f64; 3]| sums[0] * sums[0] <= 0.999 * sums[1] * rows.count() as f64;
        sums.into_iter().map(|sums| Some(sums).filter(sound)).collect()
    }

    /// The cells of a CSR row in a strip, by their place in it. The search starts where the strip
    /// would begin if cells were spread evenly, since each probe of a bisection misses the cache.
    #[inline(always)]
    fn row_within(&self, row: usize, strip: &Range<usize>) -> impl Iterator<Item = (usize, T)> {
        let ((indices, values), (start, len)) = (self.line(row), (strip.start, strip.len()));
        let guess = (indices.len() as f64 * start as f64 / self.shape.1 as f64) as usize;
        let near = guess.saturating_sub(48)..indices.len().min(guess + 48);
        let mut first =
            near.start + indices[near.clone()].iter().filter(|index| index.index() < start).count();
        if (first == near.start && first > 0) || first == near.end {
            first = indices.partition_point(|index| index.index() < start);
        }
        let cells = indices[first..].iter().zip(&values[first..]);
        cells
            .map(move |(index, &value)| (index.index().wrapping_sub(start), value))
            .take_while(move |cell| cell.0 < len)
    }

    fn strip(
        &self,
        rows: Rows,
        weights: &RowWeights,
        strip: Range<usize>,
        request: &Request,
        out: &mut [f64],
    ) {
        let (layout, width) = (request.layout, request.layout.width());
        // The weights of each column's stored cells; the rest of the totals belongs to its zeros.
        let mut stored = vec![0.0; strip.len() * weights.stride];
        for (column, record) in strip.clone().zip(out.chunks_mut(width)) {
            let mostly_zero =
                self.order == Order::ColumnMajor && 2 * self.line(column).0.len() < rows.count();
            record[CENTRE] = request
                .shift(column, rows, |row| if mostly_zero { 0.0 } else { self.get(row, column) });
        }
        let mut visit = |at: usize, value: T, weights: &[f64]| {
            let record = &mut out[at * width..][..width];
            for (sum, weight) in stored[at * weights.len()..].iter_mut().zip(weights) {
                *sum += weight;
            }
            add(record, layout, value.value(), request.bounds(strip.start + at), weights);
        };
        if self.order == Order::ColumnMajor {
            for (at, column) in strip.clone().enumerate() {
                let (indices, values) = self.line(column);
                for (index, &value) in indices.iter().zip(values) {
                    if let Some(weights) = weights.of(index.index()) {
                        visit(at, value, weights);
                    }
                }
            }
        } else {
            for (row, weights) in rows.iter().filter_map(|row| Some((row, weights.of(row)?))) {
                for (at, value) in self.row_within(row, &strip) {
                    visit(at, value, weights);
                }
            }
        }
        for ((column, record), zeros) in
            strip.zip(out.chunks_mut(width)).zip(stored.chunks_mut(weights.stride))
        {
            zeros.iter_mut().zip(&weights.totals).for_each(|(sum, total)| *sum = total - *sum);
            if zeros[0] > 0.0 {
                add(record, layout, 0.0, request.bounds(column), zeros);
            }
        }
    }
}

/// Adds `weights[0]` cells of one value, whose row vectors sum to `weights[1..]`.
#[inline(always)]
fn add(record: &mut [f64], layout: Layout, value: f64, (low, high): (f64, f64), weights: &[f64]) {
    let (count, weights) = (weights[0], &weights[1..]);
    if value.is_nan() {
        record[layout.weight()..].iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight);
        record[COUNT] += count;
        return;
    }
    let cell = if value < low {
        low
    } else if value > high {
        high
    } else {
        value
    } - record[CENTRE];
    record[SUM] += count * cell;
    record[SQUARES] += count * cell * cell;
    record[LEAST] = if cell < record[LEAST] { cell } else { record[LEAST] };
    record[GREATEST] = if cell > record[GREATEST] { cell } else { record[GREATEST] };
    record[LINEAR..].iter_mut().zip(weights).for_each(|(sum, weight)| *sum += cell * weight);
    record[layout.quadratic()..]
        .iter_mut()
        .zip(weights)
        .for_each(|(sum, weight)| *sum += cell * cell * weight);
}
