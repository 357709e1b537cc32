//! Rounding a matrix to one byte a cell.

use fearless_simd::dispatch;

use crate::matrix::{Decode, Rows};
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

/// The largest code. Its many divisors keep columns of a few whole numbers exact.
pub const PACKED_TOP: u8 = 252;
pub const PACKED_MISSING: u8 = 255;

/// A cell that lies outside the range of its column's codes.
pub struct Outlier {
    pub row: usize,
    pub column: usize,
    pub value: f64,
}

/// Writes codes, one column after another, such that a cell is near `low + code * step`.
/// Returns the outliers, whose own code is 0, in column order.
pub fn pack(
    runtime: &Runtime,
    matrix: &dyn Decode,
    rows: Rows,
    low: &[f64],
    step: &[f64],
    out: &mut [u8],
) -> Result<Vec<Outlier>> {
    const WIDTH: usize = 64;
    const HEIGHT: usize = 248;
    let (count, columns) = (rows.count(), matrix.shape().1);
    ensure!(count > 0, "there are no rows to pack");
    ensure!(
        low.len() == columns && step.len() == columns && out.len() == count * columns,
        "the scales and output disagree with the matrix in size"
    );
    let tasks = ranges(columns, WIDTH).zip(out.chunks_mut(WIDTH * count));
    let outliers = runtime.map(count * columns, tasks, |(strip, out)| {
        let indices: Vec<i64> = strip.clone().map(|column| column as i64).collect();
        let mut decoded = vec![0.0; WIDTH * HEIGHT];
        let mut outliers = Vec::new();
        for band in ranges(count, HEIGHT) {
            matrix.decode(runtime.level, rows.part(band.clone()), &indices, &mut decoded, HEIGHT);
            for ((column, values), codes) in strip.clone().zip(decoded.chunks(HEIGHT)).zip(out.chunks_mut(count)) {
                let (low, step) = (low[column], step[column]);
                if dispatch!(runtime.level, _ => encode(values, low, step, &mut codes[band.clone()])) {
                    let outside = band.clone().zip(values).filter(|cell| is_outlier(*cell.1, low, step));
                    outliers.extend(outside.map(|(row, &value)| Outlier { row, column, value }));
                }
            }
        }
        outliers.sort_by_key(|outlier| outlier.column);
        outliers
    });
    Ok(outliers.into_iter().flatten().collect())
}

#[inline(always)]
fn is_outlier(value: f64, low: f64, step: f64) -> bool {
    (value < low - 0.5 * step) | (value > low + (f64::from(PACKED_TOP) + 0.5) * step)
}

/// Returns whether any value is an outlier.
#[inline(always)]
fn encode(values: &[f64], low: f64, step: f64, codes: &mut [u8]) -> bool {
    // Adding 2^52 rounds to a whole number and leaves it in the low bits.
    const ROUND: f64 = (1_u64 << 52) as f64;
    let scale = if step > 0.0 { 1.0 / step } else { 0.0 };
    let mut any = false;
    for (code, &value) in codes.iter_mut().zip(values) {
        let outlier = is_outlier(value, low, step);
        let steps = if outlier { 0.0 } else { ((value - low) * scale).max(0.0) };
        *code = if value.is_nan() { PACKED_MISSING } else { (steps + ROUND).to_bits() as u8 };
        any |= outlier;
    }
    any
}
