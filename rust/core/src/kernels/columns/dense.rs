//! Column sums of a dense matrix, in either order.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::accumulate::{DEPTH, Frame, RUN, absorb, flush_column};
use super::panels::{PANEL, Panels};
use super::record::{CENTRE, COUNT, GREATEST, LEAST, SQUARES};
use super::walk::{RowGroup, fetch_down, grouped_weights, window};
use super::{ColumnSums, Precision, Request, Tiling};
use crate::Result;
use crate::lanes::{Lanes, MAX_LANES, Real, load, splat};
use crate::matrix::{Cell, Dense, Order, Rows};
use crate::tile::{Runtime, ranges};

impl<T: Cell> ColumnSums for Dense<'_, T> {
    fn column_sums(
        &self,
        runtime: &Runtime,
        rows: Rows,
        request: &Request,
        out: &mut [f64],
    ) -> Result<()> {
        request.check(rows, self.shape.1, out)?;
        if const { size_of::<T>() == 1 }
            && request.precision == Precision::Single
            && request.is_plain()
        {
            self.integer_sums(runtime, rows, request, out);
            return Ok(());
        }
        if const { size_of::<T>() < 8 } && request.precision == Precision::Single {
            self.sums_in::<f32>(runtime, rows, request, out);
            // Squares overflow or vanish in f32 long before the values do.
            let in_range =
                |record: &[f64]| record[SQUARES] == 0.0 || (1e-24..1e30).contains(&record[SQUARES]);
            let width = request.layout.width();
            let all_in_range = || {
                let parts = runtime.map(out.len(), out.chunks(width << 14), |records| {
                    records.chunks(width).all(in_range)
                });
                !parts.contains(&false)
            };
            if size_of::<T>() == 1 || all_in_range() {
                return Ok(());
            }
            out.fill(0.0);
        }
        self.sums_in::<f64>(runtime, rows, request, out);
        Ok(())
    }
}

impl<T: Cell> Dense<'_, T> {
    fn sums_in<F: Real>(&self, runtime: &Runtime, rows: Rows, request: &Request, out: &mut [f64]) {
        // The bytes of a strip's sums. With few rows, setting those up is much of the work, and
        // should stay in the nearest cache.
        let bytes = (rows.count() << 8).clamp(1 << 16, 1 << 19);
        match self.order {
            Order::RowMajor => Tiling::new(runtime, (rows.count(), self.shape.1), (bytes / size_of::<F>() / request.layout.width()).max(32)).run(
                runtime,
                rows,
                request,
                out,
                |band| (rows.part(band.clone()), grouped_weights::<F, DEPTH>(band, request)),
                |(rows, weights), strip, out| dispatch!(runtime.level, simd => self.along_rows(simd, *rows, weights, strip, request, out)),
            ),
            Order::ColumnMajor => Tiling::new(runtime, (rows.count(), self.shape.1), 1024).run(
                runtime,
                rows,
                request,
                out,
                |band| (rows.part(band.clone()), Panels::<F>::new(rows, band, request)),
                |(rows, panels), strip, out| dispatch!(runtime.level, simd => self.down_columns(simd, *rows, panels, strip, request, out)),
            ),
        }
    }

    #[inline(always)]
    fn frame<F: Real>(
        &self,
        rows: Rows,
        column: usize,
        request: &Request,
        record: &mut [f64],
    ) -> Frame<F> {
        let shift = request.shift(column, rows, |row| self.get(row, column));
        let frame = Frame::<F>::new(shift, request.bounds(column), self.marker);
        record[CENTRE] = frame.shift.into();
        frame
    }

    /// Each lane is a column. Lanes past the strip read whatever follows, and are dropped.
    #[inline(always)]
    fn along_rows<F: Real, S: Simd>(
        &self,
        simd: S,
        rows: Rows,
        weights: &[[F; DEPTH]],
        strip: Range<usize>,
        request: &Request,
        out: &mut [f64],
    ) {
        let (lanes, width, vectors) =
            (Lanes::<F, S>::LEN, request.layout.width(), request.layout.vectors);
        let zero = splat::<F, S>(simd, 0.0);
        let mut frames = vec![
            Frame::<F>::new(0.0, (0.0, 0.0), f64::NAN).splat(simd);
            strip.len().div_ceil(lanes)
        ];
        for (at, record) in out.chunks_mut(width).enumerate() {
            let own = self.frame::<F>(rows, strip.start + at, request, record);
            let (frame, lane) = (&mut frames[at / lanes], at % lanes);
            (frame.shift[lane], frame.low[lane], frame.high[lane]) = (own.shift, own.low, own.high);
            (frame.marker[lane], frame.suspect[lane]) = (own.marker, own.suspect);
        }
        let span = frames.len() * lanes;
        let mut sums = vec![zero; frames.len() * width];
        let mut totals = vec![[0.0; MAX_LANES]; sums.len()];
        let mut spare = Vec::new();
        for (index, group) in ranges(rows.count(), DEPTH).enumerate() {
            let cells =
                RowGroup::<T, DEPTH>::new(self, rows, group.start, &strip, span, &mut spare);
            let weights = &weights[index * vectors..][..vectors];
            for (at, (frame, sums)) in frames.iter().zip(sums.chunks_exact_mut(width)).enumerate() {
                let mut stack = [zero; DEPTH];
                for (vector, run) in stack.iter_mut().zip(cells.read(at * lanes, lanes)) {
                    *vector = load::<F, S, T>(simd, run) - frame.shift;
                }
                if group.len() < DEPTH {
                    for (row, vector) in stack.iter_mut().enumerate() {
                        *vector = if row < group.len() { *vector } else { zero };
                    }
                }
                absorb::<F, S>(
                    simd,
                    stack,
                    frame,
                    request,
                    #[inline(always)]
                    |vector: usize| {
                        let mut stack = [zero; DEPTH];
                        for (lanes, &weight) in stack.iter_mut().zip(&weights[vector]) {
                            *lanes = Lanes::<F, S>::splat(simd, weight);
                        }
                        stack
                    },
                    sums,
                );
            }
            if (index + 1).is_multiple_of(RUN) || group.end == rows.count() {
                for (sums, totals) in
                    sums.chunks_exact_mut(width).zip(totals.chunks_exact_mut(width))
                {
                    for slot in (COUNT..LEAST).chain(GREATEST + 1..width) {
                        let sum = std::mem::replace(&mut sums[slot], zero);
                        for (total, &lane) in totals[slot].iter_mut().zip(sum.as_slice()) {
                            *total += lane.into();
                        }
                    }
                }
            }
        }
        for (at, record) in out.chunks_mut(width).enumerate() {
            let (first, lane) = (at / lanes * width, at % lanes);
            for slot in COUNT..width {
                record[slot] = totals[first + slot][lane];
            }
            record[LEAST] = sums[first + LEAST][lane].into();
            record[GREATEST] = sums[first + GREATEST][lane].into();
        }
    }

    /// Each lane is a row. Several columns advance together, sharing the weights in cache. They lie
    /// far apart, so that each stream of reads runs on into its next column.
    #[inline(always)]
    fn down_columns<F: Real, S: Simd>(
        &self,
        simd: S,
        rows: Rows,
        panels: &Panels<F>,
        strip: Range<usize>,
        request: &Request,
        out: &mut [f64],
    ) {
        let together = if request.layout.vectors > 2 { 8 } else { 2 };
        let (lanes, width) = (Lanes::<F, S>::LEN, request.layout.width());
        let zero = splat::<F, S>(simd, 0.0);
        let mut sums = vec![zero; together * width];
        let mut frames = Vec::with_capacity(together);
        let (mut spare, span) = ([T::default(); PANEL], panels.span());
        let apart = strip.len().div_ceil(together) | 1;
        for first in 0..apart.min(strip.len()) {
            let members = (first..strip.len()).step_by(apart);
            frames.clear();
            for at in members.clone() {
                let frame =
                    self.frame::<F>(rows, strip.start + at, request, &mut out[at * width..]);
                frames.push((strip.start + at, frame.splat(simd)));
            }
            for run in ranges(panels.panels.len(), RUN * DEPTH * lanes / PANEL) {
                for index in run {
                    let (panel, weights) = (&panels.panels[index], panels.weights(index));
                    for (&(column, ref frame), sums) in
                        frames.iter().zip(sums.chunks_exact_mut(width))
                    {
                        fetch_down::<T, PANEL>(self, column, panel.start, &span, together);
                        let cells =
                            window(self.cells, column * self.stride + panel.start, &mut spare);
                        for part in 0..PANEL / (DEPTH * lanes) {
                            let offset = part * DEPTH * lanes;
                            let mut stack = [zero; DEPTH];
                            for (at, vector) in stack.iter_mut().enumerate() {
                                *vector = load::<F, S, T>(simd, &cells[offset + at * lanes..])
                                    - frame.shift;
                            }
                            if panel.selected != u128::MAX {
                                let selected = panel.selected >> offset;
                                for (at, vector) in stack.iter_mut().enumerate() {
                                    let bits = (selected >> (at * lanes)) as u64;
                                    *vector = <Lanes<F, S> as SimdBase<S>>::Mask::from_bitmask(
                                        simd, bits,
                                    )
                                    .select(*vector, zero);
                                }
                            }
                            absorb::<F, S>(
                                simd,
                                stack,
                                frame,
                                request,
                                #[inline(always)]
                                |vector: usize| weights[vector].stack(simd, offset),
                                sums,
                            );
                        }
                    }
                }
                for (sums, at) in sums.chunks_exact_mut(width).zip(members.clone()) {
                    flush_column::<F, S>(simd, sums, &mut out[at * width..][..width]);
                }
            }
        }
    }
}
