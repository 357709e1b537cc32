//! The tail of `Σ z e`, for a fixed column `z` and independent residuals `e` that need not be
//! near normal. A sparse column against a skewed response needs it.

use super::normal_log_tail;
use crate::tile::Runtime;
use crate::{Result, ensure};

/// A column's entries are pooled into this many bins; the spread within them counts as normal.
const BINS: usize = 64;

/// Rows fall into strata. In each, a residual has mean zero and takes one of `atoms` values.
pub struct Residuals<'a> {
    pub strata: &'a [i64],
    pub values: &'a [f64],
    pub chances: &'a [f64],
    pub atoms: usize,
}

/// The logarithm of the chance that each column's sum is at least its entry of `sizes` in size.
pub fn saddlepoint_log_p(
    runtime: &Runtime,
    columns: &[f64],
    sizes: &[f64],
    residuals: &Residuals,
) -> Result<Vec<f64>> {
    let &Residuals { strata, values, chances, atoms } = residuals;
    ensure!(
        !strata.is_empty() && columns.len() == strata.len() * sizes.len(),
        "each column needs an entry for every row"
    );
    ensure!(atoms > 0 && values.len() == chances.len(), "each residual value needs a chance");
    ensure!(
        strata.iter().all(|&stratum| (stratum as usize) < values.len() / atoms),
        "a row is in no stratum"
    );
    Ok(runtime.map(
        columns.len() * 64,
        columns.chunks(strata.len()).zip(sizes),
        |(column, &size)| {
            let sum = Sum::new(column, residuals);
            let (upper, lower) = (sum.log_tail(size), sum.log_tail(-size));
            (upper.max(lower) + (-(upper - lower).abs()).exp().ln_1p()).min(0.0)
        },
    ))
}

struct Bin<'a> {
    rows: f64,
    z: f64,
    values: &'a [f64],
    chances: &'a [f64],
}

struct Sum<'a> {
    bins: Vec<Bin<'a>>,
    normal_variance: f64,
}

impl<'a> Sum<'a> {
    fn new(column: &[f64], residuals: &Residuals<'a>) -> Self {
        let (least, most) =
            column.iter().fold((0.0_f64, 0.0_f64), |(least, most), &z| (least.min(z), most.max(z)));
        let scale = BINS as f64 / (most - least);
        let mut moments = vec![[0.0; 3]; BINS * (residuals.values.len() / residuals.atoms)];
        for (&z, &stratum) in column.iter().zip(residuals.strata) {
            let bin = &mut moments
                [stratum as usize * BINS + (((z - least) * scale) as usize).min(BINS - 1)];
            *bin = [bin[0] + 1.0, bin[1] + z, bin[2] + z * z];
        }
        let mut sum = Self { bins: Vec::new(), normal_variance: 0.0 };
        let laws =
            residuals.values.chunks(residuals.atoms).zip(residuals.chances.chunks(residuals.atoms));
        for ((values, chances), bins) in laws.zip(moments.chunks(BINS)) {
            let variance: f64 =
                values.iter().zip(chances).map(|(value, chance)| chance * value * value).sum();
            for &[rows, total, squares] in bins.iter().filter(|bin| bin[0] > 0.0) {
                sum.normal_variance += variance * (squares - total * total / rows).max(0.0);
                sum.bins.push(Bin { rows, z: total / rows, values, chances });
            }
        }
        sum
    }

    /// The cumulant generating function at `t`, and its first two derivatives.
    fn cumulants(&self, t: f64) -> [f64; 3] {
        let mut total = [t * t / 2.0, t, 1.0].map(|factor| factor * self.normal_variance);
        for &Bin { rows, z, values, chances } in &self.bins {
            let peak = values.iter().fold(f64::NEG_INFINITY, |peak, value| peak.max(t * z * value));
            let [mut mass, mut first, mut second] = [0.0; 3];
            for (value, chance) in values.iter().zip(chances) {
                let tilted = chance * (t * z * value - peak).exp();
                (mass, first, second) =
                    (mass + tilted, first + tilted * value, second + tilted * value * value);
            }
            let mean = first / mass;
            total[0] += rows * (peak + mass.ln());
            total[1] += rows * z * mean;
            total[2] += rows * z * z * (second / mass - mean * mean).max(0.0);
        }
        total
    }

    /// The tail beyond `point`, by Barndorff-Nielsen's formula. Near the edge of the support that
    /// fails, and Chernoff's bound, which holds at every `t`, takes over.
    fn log_tail(&self, point: f64) -> f64 {
        let (sign, size, variance) = (point.signum(), point.abs(), self.cumulants(0.0)[2]);
        if size * size <= 0.25 * variance || variance <= 0.0 {
            return if variance > 0.0 { normal_log_tail(size / variance.sqrt()) } else { 0.0 };
        }
        let (mut t, mut below, mut above) = (size / variance, 0.0, f64::INFINITY);
        let mut chernoff = 0.0_f64;
        for _ in 0..24 {
            let [value, slope, curvature] = self.cumulants(sign * t);
            chernoff = chernoff.min(value - t * size);
            let step = (size - sign * slope) / curvature;
            if step.abs() < 1e-4 * t {
                let w = (-2.0 * chernoff).sqrt();
                return normal_log_tail(w + (t * curvature.sqrt() / w).ln() / w).min(chernoff);
            }
            if step > 0.0 {
                below = t
            } else {
                above = t
            }
            let newton = (t + step).min(2.0 * t);
            t = if below < newton && newton < above {
                newton
            } else {
                (below + above.min(4.0 * t)) / 2.0
            };
        }
        chernoff
    }
}
