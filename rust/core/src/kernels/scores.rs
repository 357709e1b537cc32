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
    // Where most cells of a row count, streaming it beats gathering them.
    let (width, by_row) = (matrix.shape().1, matrix.order() == Order::RowMajor);
    let streamed = (by_row && width * models <= 4 * columns.len()).then(|| {
        let mut spread = vec![0.0; width * models];
        for (&column, terms) in columns.iter().zip(&terms) {
            terms
                .iter()
                .for_each(|&(model, weight)| spread[model * width + column as usize] += weight);
        }
        spread
    });
    let height = match by_row {
        true if streamed.is_some() => ((1 << 17) / width).max(8),
        true => 64 * (256 / columns.len().max(1)).max(1),
        false => (rows.count() / 4).next_multiple_of(64).clamp(64, 4096),
    };
    let mut tiles: Vec<_> =
        ranges(rows.count(), height).map(|range| (rows.part(range), Vec::new())).collect();
    for model in out.chunks_mut(rows.count().max(1)) {
        for (tile, part) in tiles.iter_mut().zip(model.chunks_mut(height)) {
            tile.1.push(part);
        }
    }
    runtime.map(rows.count() * columns.len() * 8, tiles, |(rows, mut out)| {
        if let Some(spread) = &streamed {
            for (weights, out) in spread.chunks(width).zip(&mut out) {
                matrix.dot_rows(runtime.level, rows, weights, out);
            }
            if out
                .iter()
                .all(|scores| scores.iter().fold(true, |all, score| all & score.is_finite()))
            {
                return;
            }
        }
        out.iter_mut().for_each(|scores| scores.fill(0.0));
        // A power of two would map every decoded column to the same cache sets.
        let (stride, together) = (rows.count() + 8, if by_row { 64 } else { 8 });
        let mut decoded = vec![0.0; stride * together.min(columns.len())];
        for part in ranges(columns.len(), together) {
            matrix.decode(runtime.level, rows, &columns[part.clone()], &mut decoded, stride);
            dispatch!(runtime.level, _ => {
                for (at, cells) in part.zip(decoded.chunks(stride)) {
                    add_column(cells, fill[at], &terms[at], &mut out);
                }
            });
        }
    });
    Ok(())
}

#[inline(always)]
fn add_column(cells: &[f64], fill: f64, terms: &[(usize, f64)], scores: &mut [&mut [f64]]) {
    for &(model, weight) in terms {
        for (score, &cell) in scores[model].iter_mut().zip(cells) {
            *score += weight * if cell.is_nan() { fill } else { cell };
        }
    }
}
