//! `X'V` and `XB` for two-bit genotypes and some tens of vectors, in f32.
//!
//! Components and mixed models repeat these hundreds of times. Each sums a tile of products that
//! stays in registers, so a call is decoded once for every few vectors, and never stored.

use fearless_simd::{dispatch, prelude::*};

use super::look_up::look_up;
use crate::lanes::{Lanes, prefetch};
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

/// The people of a variant are padded to a multiple of this.
pub const PADDED_PEOPLE: usize = 256;
/// A tile has this many vectors, by this many decoded registers where there are 32 registers.
const WIDE: usize = 6;
const TALL: usize = 4;
/// People whose entries of `WIDE` vectors stay in the first-level cache.
const RUN: usize = 1024;
/// Variants whose codes for a run of people stay there.
const BLOCK: usize = 64;

type Floats<S> = Lanes<f32, S>;
type Tile<S> = [[Floats<S>; WIDE]; TALL];

/// Variants, each with the values that its four codes stand for.
pub struct Markers<'a> {
    codes: &'a [u8],
    values: &'a [[f32; 4]],
    people: usize,
}

/// The rows of a tile that fit in the registers.
const fn tall<S: Simd>() -> usize {
    if Floats::<S>::LEN == 16 { TALL } else { TALL / 2 }
}

impl<'a> Markers<'a> {
    pub fn new(codes: &'a [u8], values: &'a [[f32; 4]]) -> Result<Self> {
        let people = 4 * codes.len() / values.len().max(1);
        ensure!(
            people > 0
                && people.is_multiple_of(PADDED_PEOPLE)
                && people / 4 * values.len() == codes.len(),
            "each variant needs four values, and codes for a multiple of {PADDED_PEOPLE} people"
        );
        Ok(Self { codes, values, people })
    }

    /// With the padding.
    pub fn people(&self) -> usize {
        self.people
    }

    /// Writes, for one variant after another, its product with each of the `vectors`.
    pub fn transposed_products(
        &self,
        runtime: &Runtime,
        vectors: &[f32],
        out: &mut [f32],
    ) -> Result<()> {
        let count = vectors.len() / self.people;
        ensure!(
            count > 0
                && vectors.len() == count * self.people
                && out.len() == count * self.values.len(),
            "each vector needs an entry for every person"
        );
        let tasks = (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK * count));
        runtime.map(
            self.codes.len() * count,
            tasks,
            |(first, out)| dispatch!(runtime.level, simd => self.across(simd, first, vectors, out)),
        );
        Ok(())
    }

    /// Writes, for one run of people after another, their entries of each vector in turn.
    /// `weights` has, for one variant after another, its weight in each vector.
    pub fn products(&self, runtime: &Runtime, weights: &[f32], out: &mut [f32]) -> Result<()> {
        let count = weights.len() / self.values.len();
        ensure!(
            count > 0
                && weights.len() == count * self.values.len()
                && out.len() == count * self.people,
            "each variant needs a weight in every vector"
        );
        // Each group of vectors has its weights together, with zeros past the last vector.
        let mut grouped = vec![[0.0; WIDE]; count.div_ceil(WIDE) * self.values.len()];
        for (variant, weights) in weights.chunks(count).enumerate() {
            for (group, own) in weights.chunks(WIDE).enumerate() {
                grouped[group * self.values.len() + variant][..own.len()].copy_from_slice(own);
            }
        }
        let tasks = (0..).step_by(PADDED_PEOPLE).zip(out.chunks_mut(PADDED_PEOPLE * count));
        runtime.map(
            self.codes.len() * count,
            tasks,
            |(first, out)| dispatch!(runtime.level, simd => self.down(simd, first, &grouped, out)),
        );
        Ok(())
    }

    #[inline(always)]
    fn table<S: Simd>(&self, simd: S, variant: usize) -> ([f32; 4], Floats<S>) {
        let values = self.values[variant];
        (values, Floats::<S>::from_fn(simd, |lane| values[lane % 4]))
    }

    /// The codes of sixteen people in each word, from a multiple of `PADDED_PEOPLE` on.
    #[inline(always)]
    fn words(&self, variant: usize, first: usize) -> &[[u8; 4]; PADDED_PEOPLE / 16] {
        let bytes = &self.codes[(variant * self.people + first) / 4..];
        bytes.as_chunks().0.first_chunk().expect("a variant's people are padded")
    }

    #[inline(always)]
    fn across<S: Simd>(&self, simd: S, first: usize, vectors: &[f32], out: &mut [f32]) {
        let (count, lanes, zero) =
            (vectors.len() / self.people, Floats::<S>::LEN, Floats::<S>::splat(simd, 0.0));
        let last = first + out.len() / count - 1;
        for group in ranges(count, WIDE) {
            let mut tiles: Vec<Tile<S>> =
                vec![[[zero; WIDE]; TALL]; (last - first) / tall::<S>() + 1];
            for run in ranges(self.people, RUN) {
                for (top, sums) in (first..).step_by(tall::<S>()).zip(&mut tiles) {
                    // Past the last variant or vector, that one repeats.
                    let variants: [usize; TALL] = std::array::from_fn(|row| last.min(top + row));
                    let (mut tile, mut tables) = (*sums, [self.table(simd, top); TALL]);
                    for row in 1..tall::<S>() {
                        tables[row] = self.table(simd, variants[row]);
                    }
                    for start in run.clone().step_by(PADDED_PEOPLE) {
                        let mut words = [self.words(top, start); TALL];
                        for row in 0..tall::<S>() {
                            words[row] = self.words(variants[row], start);
                            prefetch(self.codes, (variants[row] * self.people + start + RUN) / 4);
                        }
                        let mut entries = [&vectors[..PADDED_PEOPLE]; WIDE];
                        for (vector, entries) in (group.start..).zip(&mut entries) {
                            *entries = &vectors[vector.min(count - 1) * self.people + start..]
                                [..PADDED_PEOPLE];
                        }
                        for step in 0..PADDED_PEOPLE / lanes {
                            let (at, mut cells) = (step * lanes, [zero; TALL]);
                            for row in 0..tall::<S>() {
                                let word = u32::from_le_bytes(words[row][at / 16]);
                                cells[row] =
                                    look_up::<f32, S>(simd, &tables[row], word, at as u32 % 16 * 2);
                            }
                            for (column, entries) in entries.iter().enumerate() {
                                let entries =
                                    Floats::<S>::from_slice(simd, &entries[at..at + lanes]);
                                add::<S>(&mut tile, &cells, column, entries);
                            }
                        }
                    }
                    *sums = tile;
                }
            }
            for (at, out) in out.chunks_mut(count).enumerate() {
                for (out, sums) in
                    out[group.clone()].iter_mut().zip(tiles[at / tall::<S>()][at % tall::<S>()])
                {
                    *out = sums.reduce_sum();
                }
            }
        }
    }

    #[inline(always)]
    fn down<S: Simd>(&self, simd: S, first: usize, weights: &[[f32; WIDE]], out: &mut [f32]) {
        let (variants, lanes, zero) =
            (self.values.len(), Floats::<S>::LEN, Floats::<S>::splat(simd, 0.0));
        let mut words = [[[0; 4]; PADDED_PEOPLE / 16]; BLOCK];
        for block in ranges(variants, BLOCK) {
            for (variant, words) in block.clone().zip(&mut words) {
                *words = *self.words(variant, first);
            }
            let groups = weights.chunks(variants).zip(out.chunks_mut(WIDE * PADDED_PEOPLE));
            for (weights, out) in groups {
                for part in 0..PADDED_PEOPLE / (tall::<S>() * lanes) {
                    let (start, mut tile) = (part * tall::<S>() * lanes, [[zero; WIDE]; TALL]);
                    for ((variant, words), weights) in
                        block.clone().zip(&words).zip(&weights[block.clone()])
                    {
                        // The next block's lines lie too far apart for the processor to foresee.
                        prefetch(self.codes, ((variant + BLOCK) * self.people + first) / 4);
                        let (table, mut cells) = (self.table(simd, variant), [zero; TALL]);
                        for (row, cells) in cells[..tall::<S>()].iter_mut().enumerate() {
                            let at = start + row * lanes;
                            let word = u32::from_le_bytes(words[at / 16]);
                            *cells = look_up::<f32, S>(simd, &table, word, at as u32 % 16 * 2);
                        }
                        for (column, &weight) in weights.iter().enumerate() {
                            add::<S>(&mut tile, &cells, column, Floats::<S>::splat(simd, weight));
                        }
                    }
                    for (column, out) in out.chunks_mut(PADDED_PEOPLE).enumerate() {
                        for (sums, out) in
                            tile[..tall::<S>()].iter().zip(out[start..].chunks_mut(lanes))
                        {
                            (sums[column] + Floats::<S>::from_slice(simd, out)).store_slice(out);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add<S: Simd>(tile: &mut Tile<S>, cells: &[Floats<S>; TALL], column: usize, factor: Floats<S>) {
    for row in 0..tall::<S>() {
        tile[row][column] = cells[row].mul_add(factor, tile[row][column]);
    }
}
