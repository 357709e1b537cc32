//! A hash of each column, to tell whether its cells have changed. It guards against accidents, not
//! forgery. Ledgers hold digests of these hashes, so the function is part of the ledger format.
//!
//! The hash is multilinear: the sum, modulo 2^32, of each row's key times its scrambled cell. So it
//! is the same in any order of rows and in any storage, and blocks of rows add up. A streaming hash
//! such as xxh3 would need every cell decoded and put in order first, which costs many scans.

use fearless_simd::dispatch;

use crate::matrix::{Cell, DOSAGES, Dense, Genotypes, Order, Rows};
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

/// Columns in a task. Their hashes stay in the second-level cache while long runs of rows stream past.
const STRIP: usize = 1 << 16;
/// Rows that are read together, so that the hashes are loaded and stored once for all of them.
const TOGETHER: usize = 8;

pub trait ColumnHashes {
    /// Fills `out`, which holds zeros. `keys` has an entry for each selected row.
    fn column_hashes(
        &self,
        runtime: &Runtime,
        rows: Rows,
        keys: &[u32],
        out: &mut [u32],
    ) -> Result<()>;
}

/// The canonical form of a cell is its f32, so that a cast from f64 changes nothing. Zero stays
/// zero, so that a sparse matrix can skip it.
#[inline(always)]
fn scramble(value: f32) -> u32 {
    // Adding zero turns -0 into 0.
    let bits = if value.is_nan() { u32::MAX } else { (value + 0.0).to_bits() };
    // One round of the "lowbias32" mixer fills the low bits, which a small whole number leaves empty.
    let mixed = (bits ^ (bits >> 16)).wrapping_mul(0x7feb_352d);
    mixed ^ (mixed >> 15)
}

/// Runs `hash` on strips of columns, with their first column and their part of `out`.
fn by_strips(
    runtime: &Runtime,
    (rows, keys): (Rows, &[u32]),
    columns: usize,
    out: &mut [u32],
    hash: impl Fn(usize, &mut [u32]) + Send + Sync,
) -> Result<()> {
    ensure!(rows.count() > 0 && keys.len() == rows.count(), "each row needs one key");
    ensure!(out.len() == columns, "the output has the wrong size");
    let width = columns.div_ceil(runtime.threads()).min(STRIP);
    let strips = ranges(columns, width).zip(out.chunks_mut(width));
    runtime.map(rows.count() * columns, strips, |(strip, out)| hash(strip.start, out));
    Ok(())
}

/// A key for every row of the matrix, with zero for those that are not selected.
fn spread(rows: Rows, keys: &[u32], height: usize) -> Vec<u32> {
    let mut all = vec![0; height];
    rows.iter().zip(keys).for_each(|(row, &key)| all[row] = key);
    all
}

impl<T: Cell> ColumnHashes for Dense<'_, T> {
    fn column_hashes(
        &self,
        runtime: &Runtime,
        rows: Rows,
        keys: &[u32],
        out: &mut [u32],
    ) -> Result<()> {
        let all = (self.order == Order::ColumnMajor).then(|| spread(rows, keys, self.shape.0));
        by_strips(runtime, (rows, keys), self.shape.1, out, |first, out| {
            dispatch!(runtime.level, _ => match &all {
                None => self.hash_along_rows(rows, keys, first, out),
                Some(all) => self.hash_down_columns(all, first, out),
            })
        })
    }
}

impl<T: Cell> Dense<'_, T> {
    #[inline(always)]
    fn scrambled(&self, cell: T) -> u32 {
        // An f32 holds any narrow cell exactly, and a vector has twice the lanes for it.
        if size_of::<T>() > 4 {
            return scramble(self.number(cell) as f32);
        }
        let value = cell.value() as f32;
        scramble(if value == self.marker as f32 { f32::NAN } else { value })
    }

    #[inline(always)]
    fn hash_along_rows(&self, rows: Rows, keys: &[u32], first: usize, out: &mut [u32]) {
        for (group, keys) in keys.chunks(TOGETHER).enumerate() {
            // A short last group repeats its last row, with a key of zero.
            let line = |at: usize| self.line(rows.get(group * TOGETHER + at.min(keys.len() - 1)));
            let lines: [&[T]; TOGETHER] = std::array::from_fn(|at| &line(at)[first..][..out.len()]);
            let keys: [u32; TOGETHER] = std::array::from_fn(|at| *keys.get(at).unwrap_or(&0));
            for (column, hash) in out.iter_mut().enumerate() {
                for at in 0..TOGETHER {
                    *hash =
                        hash.wrapping_add(keys[at].wrapping_mul(self.scrambled(lines[at][column])));
                }
            }
        }
    }

    #[inline(always)]
    fn hash_down_columns(&self, keys: &[u32], first: usize, out: &mut [u32]) {
        for (hash, column) in out.iter_mut().zip(first..) {
            let mut sum = 0_u32;
            for (&cell, &key) in self.line(column).iter().zip(keys) {
                sum = sum.wrapping_add(key.wrapping_mul(self.scrambled(cell)));
            }
            *hash = sum;
        }
    }
}

impl ColumnHashes for Genotypes<'_> {
    fn column_hashes(
        &self,
        runtime: &Runtime,
        rows: Rows,
        keys: &[u32],
        out: &mut [u32],
    ) -> Result<()> {
        // One plane of keys for each of a byte's four calls, so that the loop over bytes vectorises.
        let all = spread(rows, keys, 4 * self.stride());
        let planes: [Vec<u32>; 4] =
            std::array::from_fn(|place| all.iter().skip(place).step_by(4).copied().collect());
        by_strips(
            runtime,
            (rows, keys),
            self.shape.1,
            out,
            |first, out| dispatch!(runtime.level, _ => self.hash_variants(&planes, first, out)),
        )
    }
}

impl Genotypes<'_> {
    #[inline(always)]
    fn hash_variants(&self, planes: &[Vec<u32>; 4], first: usize, out: &mut [u32]) {
        let [two, missing, one, zero] = DOSAGES.map(|dosage| scramble(dosage as f32));
        for (hash, column) in out.iter_mut().zip(first..) {
            let bytes = self.line(column);
            let mut sum = 0_u32;
            for (place, keys) in planes.iter().enumerate() {
                let (low_bit, high_bit) = (1_u32 << (2 * place), 2_u32 << (2 * place));
                for (&byte, &key) in bytes.iter().zip(keys) {
                    let (low, high) = (u32::from(byte) & low_bit, u32::from(byte) & high_bit);
                    let (even, odd) = if high == 0 { (two, missing) } else { (one, zero) };
                    sum = sum.wrapping_add(key.wrapping_mul(if low == 0 { even } else { odd }));
                }
            }
            *hash = sum;
        }
    }
}
