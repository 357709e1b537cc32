//! Column sums of two-bit genotypes.
//!
//! Counting the four codes gives a column's moments. Its transformed values then fit in a table
//! of four, so missing calls cost nothing. Records come out on their final centre, and their `Σw`
//! takes in the missing calls too: they are not for merging with other rows.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::accumulate::{DEPTH, RUN, add_weighted};
use super::panels::{PANEL, Panels};
use super::record::{CENTRE, COUNT, GREATEST, LEAST, LINEAR, SQUARES, SUM};
use super::walk::window;
use super::{ColumnSums, Precision, Request, Tiling};
use crate::Result;
use crate::kernels::look_up::look_up;
use crate::lanes::{Lanes, Real, splat};
use crate::matrix::{DOSAGES, Genotypes, Rows};
use crate::tile::{Runtime, ranges};

/// Columns that share each panel of weights while it is in cache.
const TOGETHER: usize = 16;

impl ColumnSums for Genotypes<'_> {
    fn column_sums(
        &self,
        runtime: &Runtime,
        rows: Rows,
        request: &Request,
        out: &mut [f64],
    ) -> Result<()> {
        request.check(rows, self.shape.1, out)?;
        match request.precision {
            Precision::Single => self.sums_in::<f32>(runtime, rows, request, out),
            Precision::Double => self.sums_in::<f64>(runtime, rows, request, out),
        }
        Ok(())
    }
}

impl Genotypes<'_> {
    fn sums_in<F: Real>(&self, runtime: &Runtime, rows: Rows, request: &Request, out: &mut [f64]) {
        // The low bit of each selected row's code.
        let mut selected = vec![0_u8; self.stride()];
        rows.iter().for_each(|row| selected[row / 4] |= 1 << (row % 4 * 2));
        Tiling { height: rows.count(), width: 4 * TOGETHER }.run(
            runtime,
            rows,
            request,
            out,
            |band| Panels::<F>::new(rows, band, request),
            |panels, strip, out| dispatch!(runtime.level, simd => self.strip(simd, (&selected, rows.count()), panels, strip, request, out)),
        );
    }

    #[inline(always)]
    fn strip<F: Real, S: Simd>(
        &self,
        simd: S,
        selection: (&[u8], usize),
        panels: &Panels<F>,
        strip: Range<usize>,
        request: &Request,
        out: &mut [f64],
    ) {
        let (lanes, width) = (Lanes::<F, S>::LEN, request.layout.width());
        let zero = splat::<F, S>(simd, 0.0);
        let slots = width - LINEAR;
        let mut sums = vec![zero; TOGETHER * slots];
        let mut tables = Vec::with_capacity(TOGETHER);
        let mut spare = [0; PANEL / 4];
        for (first, records) in strip.step_by(TOGETHER).zip(out.chunks_mut(TOGETHER * width)) {
            tables.clear();
            for (column, record) in (first..).zip(records.chunks_mut(width)) {
                let counts = count_codes(self.line(column), selection);
                let values = describe(counts, column, request, record);
                tables.push((
                    values.map(F::of),
                    Lanes::<F, S>::from_fn(simd, |lane| F::of(values[lane % 4])),
                ));
            }
            if slots == 0 {
                continue;
            }
            for run in ranges(panels.panels.len(), RUN * DEPTH * lanes / PANEL) {
                for index in run {
                    let (start, weights) = (panels.panels[index].start / 4, panels.weights(index));
                    for ((column, table), sums) in
                        (first..).zip(&tables).zip(sums.chunks_exact_mut(slots))
                    {
                        let codes = window(self.bytes, column * self.stride() + start, &mut spare);
                        for part in 0..PANEL / (DEPTH * lanes) {
                            let offset = part * DEPTH * lanes;
                            let mut stack = [zero; DEPTH];
                            for (at, vector) in stack.iter_mut().enumerate() {
                                let row = offset + at * lanes;
                                let word = u32::from_le_bytes(codes.as_chunks().0[row / 16]);
                                *vector = look_up::<F, S>(simd, table, word, row as u32 % 16 * 2);
                            }
                            add_weighted::<F, S>(
                                stack,
                                request,
                                #[inline(always)]
                                |vector: usize| weights[vector].stack(simd, offset),
                                sums,
                            );
                        }
                    }
                }
                for (sums, record) in sums.chunks_exact_mut(slots).zip(records.chunks_mut(width)) {
                    for slot in (0..request.layout.vectors).chain(2 * request.layout.vectors..slots)
                    {
                        record[LINEAR + slot] +=
                            std::mem::replace(&mut sums[slot], zero).reduce_sum().into();
                    }
                }
            }
        }
    }
}

/// How often each code occurs in the selected rows.
#[inline(always)]
fn count_codes(codes: &[u8], (selected, count): (&[u8], usize)) -> [f64; 4] {
    let (mut low, mut high, mut both) = (0_u64, 0_u64, 0_u64);
    let mut add = |codes: u64, selected: u64| {
        low += u64::from((codes & selected).count_ones());
        high += u64::from((codes >> 1 & selected).count_ones());
        both += u64::from((codes >> 1 & codes & selected).count_ones());
    };
    let ((words, rest), (masks, rest_mask)) = (codes.as_chunks(), selected.as_chunks());
    for (&word, &mask) in words.iter().zip(masks) {
        add(u64::from_le_bytes(word), u64::from_le_bytes(mask));
    }
    for (&byte, &mask) in rest.iter().zip(rest_mask) {
        add(byte.into(), mask.into());
    }
    [count as u64 + both - low - high, low - both, high - both, both].map(|count| count as f64)
}

/// Fills in the moments, and returns the transformed value of each code.
fn describe(counts: [f64; 4], column: usize, request: &Request, record: &mut [f64]) -> [f64; 4] {
    let (low, high) = request.bounds(column);
    let called = [0, 2, 3].map(|code| (code, DOSAGES[code].clamp(low, high), counts[code]));
    let mean = called.iter().map(|call| call.1 * call.2).sum::<f64>()
        / (counts[0] + counts[2] + counts[3]).max(1.0);
    record[CENTRE] = request.centre.map_or(mean, |centre| centre[column]);
    record[COUNT] = counts[1];
    let mut values = [0.0; 4];
    for (code, dosage, count) in called.into_iter().filter(|call| call.2 > 0.0) {
        let value = dosage - record[CENTRE];
        values[code] = value;
        record[SUM] += count * value;
        record[SQUARES] += count * value * value;
        record[LEAST] = record[LEAST].min(value);
        record[GREATEST] = record[GREATEST].max(value);
    }
    values
}
