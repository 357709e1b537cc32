//! Linear scores, `X B`, reading only the columns that some model uses.

use fearless_simd::dispatch;

use crate::matrix::{Decode, Order, Rows, check_indices};
use crate::tile::{Runtime, ranges};
use crate::{Result, ensure};

pub struct Coefficients<'a> {
    pub columns: &'a [i64],
    /// For each of `columns`, the value that stands in for a missing cell.
    pub fill: &'a [f64],
    /// For each of `columns`, its weight in each model. Zeros cost nothing.
    pub weights: &'a [f64],
    pub models: usize,
}

/// Writes the scores of one model after another.
pub fn scores(
    runtime: &Runtime,
    matrix: &dyn Decode,
    rows: Rows,
    coefficients: &Coefficients,
    out: &mut [f64],
) -> Result<()> {
    let &Coefficients { columns, fill, weights, models } = coefficients;
    check_indices(columns, matrix.shape().1, "column")?;
    ensure!(models > 0, "there is no model to score");
    ensure!(
        fill.len() == columns.len()
            && weights.len() == columns.len() * models
            && out.len() == rows.count() * models,
        "the weights, fill values and output disagree in size"
    );
    let terms: Vec<Vec<(usize, f64)>> = weights
        .chunks(models)
        .map(|weights| weights.iter().copied().enumerate().filter(|term| term.1 != 0.0).collect())
        .collect();
    let (height, width) = match matrix.order() {
        Order::RowMajor => (64, 64),
        Order::ColumnMajor => ((rows.count() / 8).next_multiple_of(64).clamp(64, 1024), 2),
    };
    // A power of two would map every decoded column to the same cache sets.
    let stride = height + 8;
    let mut tiles: Vec<_> =
        ranges(rows.count(), height).map(|range| (rows.part(range), Vec::new())).collect();
    for model in out.chunks_mut(rows.count().max(1)) {
        for (tile, part) in tiles.iter_mut().zip(model.chunks_mut(height)) {
            tile.1.push(part);
        }
    }
    runtime.map(rows.count() * columns.len() * 8, tiles, |(rows, mut out)| {
        let mut decoded = vec![0.0; stride * width];
        let mut sums = vec![0.0; stride * models];
        for part in ranges(columns.len(), width) {
            matrix.decode(rows, &columns[part.clone()], &mut decoded, stride);
            dispatch!(runtime.level, _ => {
                for (at, cells) in part.zip(decoded.chunks_mut(stride)) {
                    add_column(&mut cells[..height], fill[at], &terms[at], &mut sums, stride);
                }
            });
        }
        for (out, sums) in out.iter_mut().zip(sums.chunks(stride)) {
            out.copy_from_slice(&sums[..rows.count()]);
        }
    });
    Ok(())
}

#[inline(always)]
fn add_column(
    cells: &mut [f64],
    fill: f64,
    terms: &[(usize, f64)],
    sums: &mut [f64],
    stride: usize,
) {
    for cell in cells.iter_mut() {
        *cell = if cell.is_nan() { fill } else { *cell };
    }
    for &(model, weight) in terms {
        for (sum, cell) in sums[model * stride..].iter_mut().zip(&*cells) {
            *sum += weight * cell;
        }
    }
}
