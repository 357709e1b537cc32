//! Row vectors laid out for column-major kernels, which read whole runs of rows and mask the rest.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Request;
use super::accumulate::{DEPTH, Stack};
use crate::lanes::{Lanes, MAX_LANES, Real, Weight, splat};
use crate::matrix::Rows;

/// Rows in a panel: a whole number of stacks on every instruction set.
pub const PANEL: usize = DEPTH * MAX_LANES;

pub struct Panel {
    pub start: usize,
    /// One bit for each row that is selected.
    pub selected: u128,
}

/// The panels that hold a selected row.
pub struct Panels<F> {
    pub panels: Vec<Panel>,
    weights: Vec<Aligned<F>>,
    vectors: usize,
}

/// A load that crosses cache lines costs two.
#[derive(Clone)]
#[repr(align(64))]
pub struct Aligned<F>(pub [F; PANEL]);

impl<F: Weight> Panels<F> {
    pub fn new(rows: Rows, band: Range<usize>, request: &Request) -> Self {
        let vectors = request.layout.vectors;
        let (mut panels, mut weights) = (Vec::new(), Vec::new());
        let mut at = band.start;
        while at < band.end {
            let start = rows.get(at) / PANEL * PANEL;
            let ahead = rows.part(at..band.end.min(at + PANEL));
            let whole = ahead.count() == PANEL && ahead.get(PANEL - 1) == start + PANEL - 1;
            let inside =
                || ahead.iter().map(|row| row - start).take_while(|&offset| offset < PANEL);
            let selected =
                if whole { u128::MAX } else { inside().fold(0, |bits, offset| bits | 1 << offset) };
            for vector in 0..vectors {
                let (given, mut placed) = (&request.vector(vector)[at..], [F::default(); PANEL]);
                if whole {
                    placed
                        .iter_mut()
                        .zip(given)
                        .for_each(|(placed, &weight)| *placed = F::of(weight));
                } else {
                    inside()
                        .zip(given)
                        .for_each(|(offset, &weight)| placed[offset] = F::of(weight));
                }
                weights.push(Aligned(placed));
            }
            at += selected.count_ones() as usize;
            panels.push(Panel { start, selected });
        }
        Self { panels, weights, vectors }
    }

    /// The rows from the first panel's to the last selected.
    pub fn span(&self) -> Range<usize> {
        let last = &self.panels[self.panels.len() - 1];
        self.panels[0].start..last.start + PANEL - last.selected.leading_zeros() as usize
    }

    #[inline(always)]
    pub fn weights(&self, panel: usize) -> &[Aligned<F>] {
        &self.weights[panel * self.vectors..][..self.vectors]
    }
}

impl<F: Real> Aligned<F> {
    /// The weights of the stack that starts `offset` rows into the panel.
    #[inline(always)]
    pub fn stack<S: Simd>(&self, simd: S, offset: usize) -> Stack<F, S> {
        let lanes = Lanes::<F, S>::LEN;
        let mut stack = [splat::<F, S>(simd, 0.0); DEPTH];
        for (vector, weights) in
            stack.iter_mut().zip(self.0[offset..][..DEPTH * lanes].chunks_exact(lanes))
        {
            *vector = Lanes::<F, S>::from_slice(simd, weights);
        }
        stack
    }
}
