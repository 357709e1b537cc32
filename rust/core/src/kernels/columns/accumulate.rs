//! The arithmetic of a pass, on a stack of vectors that stays in registers.
//!
//! A stack is several rows of adjacent columns, or a run of rows of one column. `weight(k, i)`
//! gives row vector `k` at vector `i` of the stack, and `sums` has one vector for each slot of a
//! record. So one function serves both orders.

use fearless_simd::prelude::*;

use super::Request;
use super::record::{COUNT, GREATEST, LEAST, LINEAR, SQUARES, SUM};
use crate::lanes::{Lanes, Real, splat};

/// Vectors in a stack.
pub const DEPTH: usize = 8;
/// Stacks that are summed before the sums move to f64. Squares of bytes stay exact in f32.
pub const RUN: usize = 32;

pub type Stack<F, S> = [Lanes<F, S>; DEPTH];

/// A column's constants. All but the shift are measured from the shift.
#[derive(Clone, Copy)]
pub struct Frame<V> {
    pub shift: V,
    pub low: V,
    pub high: V,
    pub marker: V,
    /// A stack whose squares sum to less than this has no missing cell.
    pub suspect: V,
}

impl<F: Real> Frame<F> {
    #[inline(always)]
    pub fn new(shift: f64, (low, high): (f64, f64), marker: f64) -> Self {
        let rounded = F::of(shift);
        let shift: f64 = rounded.into();
        let distance = F::of(marker) - rounded;
        Self {
            shift: rounded,
            low: F::of((low - shift).min(0.0)),
            high: F::of((high - shift).max(0.0)),
            marker: distance,
            suspect: if marker.is_nan() { F::of(f64::INFINITY) } else { distance * distance },
        }
    }

    #[inline(always)]
    pub fn splat<S: Simd>(self, simd: S) -> Frame<Lanes<F, S>> {
        Frame {
            shift: Lanes::<F, S>::splat(simd, self.shift),
            low: Lanes::<F, S>::splat(simd, self.low),
            high: Lanes::<F, S>::splat(simd, self.high),
            marker: Lanes::<F, S>::splat(simd, self.marker),
            suspect: Lanes::<F, S>::splat(simd, self.suspect),
        }
    }
}

/// Adds a stack of shifted cells to `sums`. Cells that are not selected must be zero.
#[inline(always)]
pub fn absorb<F: Real, S: Simd>(
    simd: S,
    mut stack: Stack<F, S>,
    frame: &Frame<Lanes<F, S>>,
    request: &Request,
    weights: impl Fn(usize) -> Stack<F, S> + Copy,
    sums: &mut [Lanes<F, S>],
) {
    let layout = request.layout;
    let (moments, sums) = sums.split_at_mut(LINEAR);
    let mut squares = dot::<F, S>(&stack, &stack);
    if !squares.simd_lt(frame.suspect).all_true() {
        let (zero, one) = (splat::<F, S>(simd, 0.0), splat::<F, S>(simd, 1.0));
        let mut missing = [zero; DEPTH];
        for (cell, flag) in stack.iter_mut().zip(&mut missing) {
            let gone = cell.is_nan() | cell.simd_eq(frame.marker);
            *flag = gone.select(one, zero);
            *cell = gone.select(zero, *cell);
        }
        moments[COUNT] += total::<F, S>(&missing);
        add_products::<F, S>(&missing, weights, &mut sums[layout.vectors..2 * layout.vectors]);
        squares = dot::<F, S>(&stack, &stack);
    }
    if request.clip.is_some() {
        for cell in &mut stack {
            *cell = cell.max(frame.low).min(frame.high);
        }
        squares = dot::<F, S>(&stack, &stack);
    }
    if request.extremes {
        let (mut least, mut greatest) = (moments[LEAST], moments[GREATEST]);
        for cell in stack {
            (least, greatest) = (least.min(cell), greatest.max(cell));
        }
        (moments[LEAST], moments[GREATEST]) = (least, greatest);
    }
    moments[SUM] += total::<F, S>(&stack);
    moments[SQUARES] += squares;
    add_weighted::<F, S>(stack, request, weights, sums);
}

/// The part of [`absorb`] that uses the row vectors. `sums` starts at the first of their slots.
#[inline(always)]
pub fn add_weighted<F: Real, S: Simd>(
    mut stack: Stack<F, S>,
    request: &Request,
    weights: impl Fn(usize) -> Stack<F, S> + Copy,
    sums: &mut [Lanes<F, S>],
) {
    let layout = request.layout;
    add_products::<F, S>(&stack, weights, &mut sums[..layout.vectors]);
    if layout.squared > 0 {
        for cell in &mut stack {
            *cell *= *cell;
        }
        add_products::<F, S>(&stack, weights, &mut sums[2 * layout.vectors..][..layout.squared]);
    }
}

#[inline(always)]
fn add_products<F: Real, S: Simd>(
    stack: &Stack<F, S>,
    weights: impl Fn(usize) -> Stack<F, S> + Copy,
    sums: &mut [Lanes<F, S>],
) {
    for (vector, sum) in sums.iter_mut().enumerate() {
        *sum += dot::<F, S>(stack, &weights(vector));
    }
}

/// Two chains halve the latency.
#[inline(always)]
fn dot<F: Real, S: Simd>(a: &Stack<F, S>, b: &Stack<F, S>) -> Lanes<F, S> {
    let (mut even, mut odd) = (a[0] * b[0], a[1] * b[1]);
    for at in 1..DEPTH / 2 {
        even = a[2 * at].mul_add(b[2 * at], even);
        odd = a[2 * at + 1].mul_add(b[2 * at + 1], odd);
    }
    even + odd
}

#[inline(always)]
fn total<F: Real, S: Simd>(s: &Stack<F, S>) -> Lanes<F, S> {
    ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]))
}

/// Moves the sums of one column, spread over all lanes, into its record.
#[inline(always)]
pub fn flush_column<F: Real, S: Simd>(simd: S, sums: &mut [Lanes<F, S>], record: &mut [f64]) {
    for (slot, (sum, out)) in sums.iter_mut().zip(record).enumerate().skip(COUNT) {
        let lanes = std::mem::replace(sum, splat::<F, S>(simd, 0.0));
        *out = match slot {
            LEAST => out.min(lanes.reduce_min().into()),
            GREATEST => out.max(lanes.reduce_max().into()),
            // Summing across lanes in f32 would round the squares of bytes.
            SQUARES => *out + lanes.as_slice().iter().map(|&lane| lane.into()).sum::<f64>(),
            _ => *out + lanes.reduce_sum().into(),
        };
    }
}
