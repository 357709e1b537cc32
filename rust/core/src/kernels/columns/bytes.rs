//! Column sums of bytes against one row vector, in integers.
//!
//! Converting bytes to floats would take longer than reading them. Here the row vector is rounded
//! to 28 bits and split into two planes of 14, which meet the cells in 16-bit dot products. The
//! moments are exact, and each weight is off by at most 2^-28 of the largest.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::panels::{PANEL, Panels};
use super::record::{COUNT, LINEAR, SQUARES, SUM};
use super::walk::{RowGroup, fetch_down, grouped_weights, window};
use super::{Layout, Request, Tiling};
use crate::matrix::{Cell, Dense, Order, Rows};
use crate::tile::{Runtime, ranges};

const PLANE: f64 = (1 << 14) as f64;
/// Dot products that fit in an i32: 256 * 2 * 255 * 2^13 < 2^31.
const STEPS: usize = 256;
/// Rows that a row-major step reads.
const GROUP: usize = 16;

/// The sums of cells, of their squares, and against the high and low plane.
#[derive(Clone, Copy)]
struct Sums<S: Simd>([S::i32s; 4]);

impl<S: Simd> Sums<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self([S::i32s::splat(simd, 0); 4])
    }

    #[inline(always)]
    fn add_products(&mut self, simd: S, cells: S::i16s, high: S::i16s, low: S::i16s) {
        for (sum, factor) in self.0[1..].iter_mut().zip([cells, high, low]) {
            *sum = dot_add(simd, *sum, cells, factor);
        }
    }

    /// Several vectors of cells can be added up first, which spares the multiplier.
    #[inline(always)]
    fn add_total(&mut self, simd: S, total: S::i16s) {
        self.0[0] = dot_add(simd, self.0[0], total, S::i16s::splat(simd, 1));
    }

    #[inline(always)]
    fn add(&mut self, simd: S, cells: S::i16s, high: S::i16s, low: S::i16s) {
        self.add_products(simd, cells, high, low);
        self.add_total(simd, cells);
    }

    #[inline(always)]
    fn absorb(&mut self, other: Self) {
        for (sum, other) in self.0.iter_mut().zip(other.0) {
            *sum += other;
        }
    }

    #[inline(always)]
    fn lane(&self, lane: usize) -> [f64; 4] {
        [self.0[0][lane], self.0[1][lane], self.0[2][lane], self.0[3][lane]].map(f64::from)
    }

    #[inline(always)]
    fn total(&self) -> [f64; 4] {
        let mut totals = [0.0; 4];
        for (total, sums) in totals.iter_mut().zip(&self.0) {
            *total = sums.as_slice().iter().map(|&sum| i64::from(sum)).sum::<i64>() as f64;
        }
        totals
    }
}

#[inline(always)]
fn dot_add<S: Simd>(
    #[allow(unused, reason = "only x86 needs it")] simd: S,
    sum: S::i32s,
    a: S::i16s,
    b: S::i16s,
) -> S::i32s {
    #[cfg(target_arch = "x86_64")]
    if let Some(token) = simd.level().as_avx512() {
        let sum = vnni::dot_add(token, sum.as_slice(), a.as_slice(), b.as_slice());
        return S::i32s::from_slice(simd, sum.as_slice());
    }
    sum + a.pairwise_dot_product(b)
}

/// Adds the [`Sums`] of the cells that are present, and of flags on those that are missing.
#[inline(always)]
fn record_sums(record: &mut [f64], present: [f64; 4], missing: [f64; 4], unit: f64) {
    record[SUM] += present[0];
    record[SQUARES] += present[1];
    record[LINEAR] += (present[2] * PLANE + present[3]) * unit;
    record[COUNT] += missing[0];
    record[LINEAR + 1] += (missing[2] * PLANE + missing[3]) * unit;
}

#[inline(always)]
fn widen<S: Simd, T: Cell>(simd: S, cells: &[T]) -> S::i16s {
    let mut wide = [0; 32];
    for (wide, cell) in wide.iter_mut().zip(&cells[..S::i16s::LEN]) {
        *wide = cell.whole();
    }
    S::i16s::from_slice(simd, &wide[..S::i16s::LEN])
}

impl<T: Cell> Dense<'_, T> {
    pub(super) fn integer_sums(
        &self,
        runtime: &Runtime,
        rows: Rows,
        request: &Request,
        out: &mut [f64],
    ) {
        let largest = request
            .weights
            .iter()
            .fold(f64::MIN_POSITIVE, |largest, weight| largest.max(weight.abs()));
        let unit = largest / (PLANE * PLANE / 2.0);
        // Adding and removing 1.5 * 2^52 rounds, without a call into the maths library.
        let round = |value: f64| (value + 6_755_399_441_055_744.0) - 6_755_399_441_055_744.0;
        let high = request.weights.iter().map(|weight| round(weight / unit / PLANE));
        let low = request
            .weights
            .iter()
            .zip(high.clone())
            .map(|(weight, high)| round(weight / unit - high * PLANE));
        let planes: Vec<f64> = high.chain(low).collect();
        let planes =
            Request { layout: Layout { vectors: 2, squared: 0 }, weights: &planes, ..*request };
        match self.order {
            Order::RowMajor => Tiling::new(runtime, (rows.count(), self.shape.1), 16384).run(
                runtime,
                rows,
                request,
                out,
                |band| (rows.part(band.clone()), grouped_weights(band, &planes)),
                |(rows, planes), strip, out| dispatch!(runtime.level, simd => self.integers_along_rows(simd, *rows, planes, unit, strip, out)),
            ),
            Order::ColumnMajor => Tiling::new(runtime, (rows.count(), self.shape.1), 2048).run(
                runtime,
                rows,
                request,
                out,
                |band| Panels::new(rows, band, &planes),
                |panels, strip, out| dispatch!(runtime.level, simd => self.integers_down_columns(simd, panels, unit, strip, out)),
            ),
        }
    }

    /// No byte equals the value that stands for "no marker".
    #[inline(always)]
    fn marker<S: Simd>(&self, simd: S) -> S::i16s {
        S::i16s::splat(simd, if self.marker.fract() == 0.0 { self.marker as i16 } else { i16::MAX })
    }

    /// Cells whose squares sum to less than this hold no marker.
    #[inline(always)]
    fn suspect<S: Simd>(&self, simd: S) -> S::i32s {
        S::i32s::splat(simd, i32::from(self.marker(simd)[0]).saturating_pow(2))
    }

    /// A dot product adds adjacent lanes, so two rows are woven together: the even columns of
    /// both into one vector, and the odd columns into another.
    #[inline(always)]
    fn integers_along_rows<S: Simd>(
        &self,
        simd: S,
        rows: Rows,
        planes: &[[i16; GROUP]],
        unit: f64,
        strip: Range<usize>,
        out: &mut [f64],
    ) {
        let (lanes, marker, width) = (S::i16s::LEN, self.marker(simd), out.len() / strip.len());
        let (zero, one, suspect) =
            (S::i16s::splat(simd, 0), S::i16s::splat(simd, 1), self.suspect(simd));
        let mut present = vec![[Sums::new(simd); 2]; strip.len().div_ceil(lanes)];
        let mut missing = present.clone();
        let mut spare = Vec::new();
        for run in ranges(rows.count(), 2 * STEPS) {
            for first in run.step_by(GROUP) {
                let group = RowGroup::<T, GROUP>::new(
                    self,
                    rows,
                    first,
                    &strip,
                    present.len() * lanes,
                    &mut spare,
                );
                let planes = &planes[first / GROUP * 2..][..2];
                for (at, (present, missing)) in present.iter_mut().zip(&mut missing).enumerate() {
                    let runs = group.read(at * lanes, lanes);
                    let mut sums = weave(
                        simd,
                        planes,
                        #[inline(always)]
                        |row| widen(simd, runs[row]),
                    );
                    if first + GROUP > rows.count()
                        || sums[0].0[1].max(sums[1].0[1]).simd_ge(suspect).any_true()
                    {
                        let (mut cells, mut flags) = ([zero; GROUP], [zero; GROUP]);
                        for row in 0..GROUP.min(rows.count() - first) {
                            let vector = widen(simd, runs[row]);
                            let gone = vector.simd_eq(marker);
                            (cells[row], flags[row]) =
                                (gone.select(zero, vector), gone.select(one, zero));
                        }
                        let flagged = weave(
                            simd,
                            planes,
                            #[inline(always)]
                            |row| flags[row],
                        );
                        missing[0].absorb(flagged[0]);
                        missing[1].absorb(flagged[1]);
                        sums = weave(
                            simd,
                            planes,
                            #[inline(always)]
                            |row| cells[row],
                        );
                    }
                    present[0].absorb(sums[0]);
                    present[1].absorb(sums[1]);
                }
            }
            for ((present, missing), records) in
                present.iter_mut().zip(&mut missing).zip(out.chunks_mut(lanes * width))
            {
                for (column, record) in records.chunks_exact_mut(width).enumerate() {
                    record_sums(
                        record,
                        present[column % 2].lane(column / 2),
                        missing[column % 2].lane(column / 2),
                        unit,
                    );
                }
                (*present, *missing) = ([Sums::new(simd); 2], [Sums::new(simd); 2]);
            }
        }
    }

    #[inline(always)]
    fn integers_down_columns<S: Simd>(
        &self,
        simd: S,
        panels: &Panels<i16>,
        unit: f64,
        strip: Range<usize>,
        out: &mut [f64],
    ) {
        let (lanes, marker, width) = (S::i16s::LEN, self.marker(simd), out.len() / strip.len());
        let (zero, one, suspect) =
            (S::i16s::splat(simd, 0), S::i16s::splat(simd, 1), self.suspect(simd));
        let (mut spare, span) = ([T::default(); PANEL], panels.span());
        for (column, record) in strip.zip(out.chunks_mut(width)) {
            for run in ranges(panels.panels.len(), STEPS * lanes / PANEL) {
                let (mut present, mut missing) = (Sums::new(simd), Sums::new(simd));
                for index in run {
                    let (panel, planes) = (&panels.panels[index], &panels.weights(index)[..2]);
                    fetch_down::<T, PANEL>(self, column, panel.start, &span, 1);
                    let cells = window(self.cells, column * self.stride + panel.start, &mut spare);
                    let mut sums = Sums::new(simd);
                    let planes = [&planes[0].0, &planes[1].0];
                    let mut total = zero;
                    for at in 0..PANEL / lanes {
                        let (vector, (high, low)) = (
                            widen(simd, &cells[at * lanes..]),
                            weights_at(simd, planes, at * lanes),
                        );
                        sums.add_products(simd, vector, high, low);
                        total += vector;
                    }
                    sums.add_total(simd, total);
                    if panel.selected != u128::MAX || sums.0[1].simd_ge(suspect).any_true() {
                        sums = Sums::new(simd);
                        for at in 0..PANEL / lanes {
                            let (vector, (high, low)) = (
                                widen(simd, &cells[at * lanes..]),
                                weights_at(simd, planes, at * lanes),
                            );
                            let selected = S::mask16s::from_bitmask(
                                simd,
                                (panel.selected >> (at * lanes)) as u64,
                            );
                            let gone = vector.simd_eq(marker);
                            missing.add(simd, (selected & gone).select(one, zero), high, low);
                            sums.add(simd, (selected & !gone).select(vector, zero), high, low);
                        }
                    }
                    present.absorb(sums);
                }
                record_sums(record, present.total(), missing.total(), unit);
            }
        }
    }
}

#[inline(always)]
fn weave<S: Simd>(
    simd: S,
    planes: &[[i16; GROUP]],
    row: impl Fn(usize) -> S::i16s,
) -> [Sums<S>; 2] {
    let [mut even, mut odd] = [Sums::new(simd); 2];
    let mut totals = [S::i16s::splat(simd, 0); 2];
    for pair in 0..GROUP / 2 {
        let (a, b) = (row(2 * pair), row(2 * pair + 1));
        let (high, low) =
            (twice(simd, &planes[0][2 * pair..]), twice(simd, &planes[1][2 * pair..]));
        let woven = interleave::<S>(a, b);
        even.add_products(simd, woven[0], high, low);
        odd.add_products(simd, woven[1], high, low);
        totals = [totals[0] + a, totals[1] + b];
    }
    let totals = interleave::<S>(totals[0], totals[1]);
    even.add_total(simd, totals[0]);
    odd.add_total(simd, totals[1]);
    [even, odd]
}

#[inline(always)]
fn interleave<S: Simd>(a: S::i16s, b: S::i16s) -> [S::i16s; 2] {
    let (a, b): (S::u32s, S::u32s) = (a.bitcast(), b.bitcast());
    [((a & 0xffff) | (b << 16)).bitcast(), ((a >> 16) | (b & 0xffff_0000)).bitcast()]
}

#[inline(always)]
fn weights_at<S: Simd>(simd: S, [high, low]: [&[i16; PANEL]; 2], row: usize) -> (S::i16s, S::i16s) {
    let rows = row..row + S::i16s::LEN;
    (S::i16s::from_slice(simd, &high[rows.clone()]), S::i16s::from_slice(simd, &low[rows]))
}

/// The first two weights, repeated across a vector.
#[inline(always)]
fn twice<S: Simd>(simd: S, weights: &[i16]) -> S::i16s {
    S::u32s::splat(simd, u32::from(weights[0] as u16) | u32::from(weights[1] as u16) << 16)
        .bitcast()
}

/// VNNI multiplies and adds in one step. The portable vectors lack it, and the compiler splits
/// the intrinsic in two again.
#[cfg(target_arch = "x86_64")]
mod vnni {
    use std::arch::{asm, x86_64::__m512i};

    use fearless_simd::{i16x32, i32x16, kernel, prelude::*};

    kernel!(
        #[inline(always)]
        pub fn dot_add(
            token: Avx512,
            sum: &[i32],
            a: &[i16],
            b: &[i16],
        ) -> i32x16<fearless_simd::Avx512> {
            let mut sum: __m512i = i32x16::from_slice(token, sum).into();
            let (a, b): (__m512i, __m512i) =
                (i16x32::from_slice(token, a).into(), i16x32::from_slice(token, b).into());
            // SAFETY: the token proves that the processor has VNNI, and only registers are touched.
            unsafe {
                asm!(
                    "vpdpwssd {}, {}, {}",
                    inout(zmm_reg) sum, in(zmm_reg) a, in(zmm_reg) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sum.simd_into(token)
        }
    );
}
