//! A hash of each row, to find rows that two datasets share. It guards against accidents, not forgery.
//!
//! Ledgers of format 1 hold digests of these hashes, so the function cannot change.

use fearless_simd::dispatch;

use crate::lanes::prefetch_run;
use crate::matrix::{Cell, Dense, Order, Rows};
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

/// Cells between one prefetch and the next.
const RUN: usize = 64;

/// Each hash is a wrapping sum over cells. So it is the same for any order and dtype, and the
/// hashes of blocks that lie side by side add up; `first_column` says where this block starts.
pub fn row_hashes<T: Cell>(
    runtime: &Runtime,
    matrix: &Dense<T>,
    rows: Rows,
    first_column: u64,
    out: &mut [u64],
) -> Result<()> {
    ensure!(out.len() == rows.count(), "the output has the wrong size");
    let keys: Vec<u64> =
        (0..matrix.shape.1 as u64).map(|at| key(first_column.wrapping_add(at))).collect();
    let height = match matrix.order {
        Order::RowMajor => (rows.count() / 16).clamp(16, 4096),
        Order::ColumnMajor => (rows.count().div_ceil(2)).clamp(64, 4096),
    };
    let tasks = ranges(rows.count(), height).zip(out.chunks_mut(height));
    runtime.map(rows.count() * keys.len(), tasks, |(range, out)| {
        let rows = rows.part(range);
        dispatch!(runtime.level, _ => match matrix.order {
            Order::RowMajor => along_rows(matrix, rows, &keys, out),
            Order::ColumnMajor => down_columns(matrix, rows, &keys, out),
        });
    });
    Ok(())
}

#[inline(always)]
fn along_rows<T: Cell>(matrix: &Dense<T>, rows: Rows, keys: &[u64], out: &mut [u64]) {
    for (hash, row) in out.iter_mut().zip(rows.iter()) {
        let cells = matrix.line(row);
        let ((runs, rest), (key_runs, rest_keys)) =
            (cells.as_chunks::<RUN>(), keys.as_chunks::<RUN>());
        let mut sums = [0_u64; RUN];
        for (run, keys) in runs.iter().zip(key_runs) {
            prefetch_run(run, 8192 / size_of::<T>(), RUN);
            for at in 0..RUN {
                sums[at] = sums[at].wrapping_add(mix(run[at], keys[at]));
            }
        }
        let last = rest.iter().zip(rest_keys).map(|(&cell, &key)| mix(cell, key));
        *hash = sums.into_iter().chain(last).fold(0, u64::wrapping_add);
    }
}

#[inline(always)]
fn down_columns<T: Cell>(matrix: &Dense<T>, rows: Rows, keys: &[u64], out: &mut [u64]) {
    let first = rows.get(0);
    let mut span = vec![0_u64; rows.get(rows.count() - 1) + 1 - first];
    for (column, &key) in keys.iter().enumerate() {
        for (hashes, run) in span.chunks_mut(RUN).zip(matrix.line(column)[first..].chunks(RUN)) {
            prefetch_run(run, matrix.stride, RUN);
            for (hash, &cell) in hashes.iter_mut().zip(run) {
                *hash = hash.wrapping_add(mix(cell, key));
            }
        }
    }
    for (hash, row) in out.iter_mut().zip(rows.iter()) {
        *hash = span[row - first];
    }
}

#[inline(always)]
fn mix<T: Cell>(cell: T, key: u64) -> u64 {
    let value = cell.value();
    let bits = if value.is_nan() { u64::MAX } else { value.to_bits() } ^ key;
    let product = (bits & 0xffff_ffff) * (bits >> 32);
    product ^ (product >> 29)
}

/// The output function of SplitMix64.
fn key(column: u64) -> u64 {
    let mut bits = column.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
