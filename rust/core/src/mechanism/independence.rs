//! Bets against the null that a column is independent of the target.
//!
//! Units are visited in a shuffled order. Under the null, the next unit's target is a fair draw from
//! those still to come, so the column times the target's excess over their mean is a fair gain. A
//! column is tested on the rows where it is observed.

use super::betting::{Turn, wins};
use super::lanes::fold_lanes;
use crate::matrix::check_indices;
use crate::stats::level_quantile;
use crate::tile::Runtime;
use crate::{Result, ensure};

/// A quantitative target is clipped to between these many standard deviations. Three leaves a normal
/// target 99.5% of its variance, and at a half it is little more than its sign, so less gains nothing.
const CLIP: (f64, f64) = (0.5, 3.0);
/// The share of the wealth that a bet should risk on a clipped target. A hedged bet on `c` carriers
/// is about `sqrt(2 level / c)`, which gives the clip. It lies below the most that a bet may risk, so
/// that the cap seldom binds. It affects the power alone, which `tests/simulations.py` measures.
const TYPICAL_STAKE: f64 = 0.6;
/// A residual below this share of its input is rounding error.
const NEGLIGIBLE: f64 = 1e-9;
/// A basis vector is dropped if the observed rows keep less than this share of its square.
const LEAST_PIVOT: f64 = 1e-8;
/// Groups are forecast to keep at least this share of their rows' variance, so that no bet is wild.
const LEAST_KEPT: f64 = 1e-3;

/// The training rows or the holdout. Each slice has one entry a row, unless it says otherwise.
pub struct Cohort<'a> {
    /// For each column, one cell a row, with NaN for missing.
    pub cells: &'a [f64],
    pub target: &'a [f64],
    /// Vectors, one after another, that span the constant and the covariates, and are orthonormal
    /// under `weights`.
    pub basis: &'a [f64],
    /// One over the size of the row's unit.
    pub weights: &'a [f64],
    /// The place of the row's unit in the order of play.
    pub turns: &'a [i64],
    pub units: usize,
}

/// Each slice has one entry a column.
pub struct Bets<'a> {
    /// The direction of the effect in training: 1 or -1.
    pub signs: &'a [f64],
    pub levels: &'a [f64],
    pub binary: bool,
    /// Whether the target is skewed, so that clipping it moves its mean.
    pub skewed: bool,
    pub covariates: usize,
}

/// Whether each column goes with the target on the holdout, in the direction of its sign.
pub fn confirm_columns(
    runtime: &Runtime,
    training: &Cohort,
    holdout: &Cohort,
    bets: &Bets,
) -> Result<Vec<bool>> {
    let count = bets.signs.len();
    ensure!(bets.levels.len() == count, "each column needs one level");
    training.check(count)?;
    holdout.check(count)?;
    let grouped = training.units < training.target.len();
    let whole = Fit::new(holdout, holdout.weights.to_vec());
    Ok(runtime.map(holdout.cells.len() * 64, 0..count, |at| {
        let partial = holdout
            .column(at)
            .iter()
            .any(|cell| cell.is_nan())
            .then(|| Fit::of_column(holdout, at));
        let fit = partial.as_ref().unwrap_or(&whole);
        if 2 * (bets.covariates + 1) > fit.units {
            return false;
        }
        // Residuals depend on each other, which adds this much to the variance of their sum.
        let level = bets.levels[at] / (1.0 - bets.covariates as f64 / fit.units as f64);
        let scale = Scale::fit(training.column(at), bets.signs[at]);
        let clip_for = (!bets.binary).then_some(level);
        let column = fit.column(at, &scale);
        let mut turns = fit.game(&column, clip_for);
        if grouped {
            // A rehearsal shows how much of a row's variance survives the mean over its group.
            let trained = Fit::of_column(training, at);
            let rehearsal = trained.game(&trained.column(at, &scale), clip_for);
            let gains: Vec<f64> = rehearsal.iter().map(|turn| turn.gain).collect();
            let forecasts: Vec<f64> = rehearsal.iter().map(|turn| turn.variance).collect();
            let kept = (variance(&gains) / mean(&forecasts)).max(LEAST_KEPT);
            turns.iter_mut().for_each(|turn| turn.variance *= kept);
        }
        wins(&turns, level) && (!bets.skewed || fit.moves_the_mean(&column, level))
    }))
}

/// Centres and signs a column as on the training rows, and scales their range to 1.
struct Scale {
    mean: f64,
    factor: f64,
    /// Wild cells are clipped a whole range outside the training range. That leaves ordinary cells
    /// linear, where a kink would correlate with the target's.
    limits: (f64, f64),
}

impl Scale {
    fn fit(cells: &[f64], sign: f64) -> Self {
        let (low, high) = extremes(cells);
        let present = cells.iter().filter(|cell| !cell.is_nan());
        let (sum, count) = present.fold((0.0, 0.0), |(sum, count), cell| (sum + cell, count + 1.0));
        Self {
            mean: sum / count,
            factor: sign / (high - low),
            limits: (2.0 * low - high, 2.0 * high - low),
        }
    }

    fn apply(&self, cell: f64) -> f64 {
        let clipped = cell.max(self.limits.0).min(self.limits.1);
        if cell.is_nan() { 0.0 } else { (clipped - self.mean) * self.factor }
    }
}

/// Means over the rows of one unit.
#[derive(Clone, Copy, Default)]
struct Unit {
    /// The share of its rows that are observed. The rest count as zero in the means.
    observed: f64,
    target: f64,
    product: f64,
    /// The positive and the negative part of the column.
    up: f64,
    down: f64,
    square: f64,
}

impl Cohort<'_> {
    fn check(&self, columns: usize) -> Result<()> {
        let rows = self.target.len();
        ensure!(
            (1..=rows).contains(&self.units)
                && self.cells.len() == columns * rows
                && self.basis.len().is_multiple_of(rows)
                && [self.weights.len(), self.turns.len()] == [rows; 2],
            "the parts of a cohort disagree in size"
        );
        check_indices(self.turns, self.units, "unit")
    }

    fn column(&self, at: usize) -> &[f64] {
        &self.cells[at * self.target.len()..][..self.target.len()]
    }
}

/// A least-squares fit of the basis on the observed rows of a cohort. It is fitted on these very
/// rows, since a fit on the training rows would leave an error that does not shrink with the holdout.
struct Fit<'a> {
    cohort: &'a Cohort<'a>,
    /// The cohort's, with zero for a row that is not observed.
    weights: Vec<f64>,
    /// The number of units that have an observed row.
    units: usize,
    /// The Cholesky factor of the basis' Gram matrix, by rows, with zeros for a dropped vector.
    factor: Vec<Vec<f64>>,
    /// What the fit leaves of the target, at unit variance.
    target: Vec<f64>,
}

impl<'a> Fit<'a> {
    fn of_column(cohort: &'a Cohort, at: usize) -> Self {
        let rows = cohort.column(at).iter().zip(cohort.weights);
        Self::new(
            cohort,
            rows.map(|(cell, &weight)| if cell.is_nan() { 0.0 } else { weight }).collect(),
        )
    }

    fn new(cohort: &'a Cohort, weights: Vec<f64>) -> Self {
        let missing: Vec<usize> = (0..weights.len()).filter(|&row| weights[row] == 0.0).collect();
        let lost = |vector: &[f64]| -> Vec<f64> {
            missing.iter().map(|&row| vector[row] * cohort.weights[row].sqrt()).collect()
        };
        // The basis is orthonormal on all rows, so its Gram matrix is the identity less the missing ones.
        let lost: Vec<_> = cohort.basis.chunks(weights.len()).map(lost).collect();
        let mut factor: Vec<Vec<f64>> = Vec::new();
        for own in &lost {
            let mut row = Vec::new();
            for (other, earlier) in lost.iter().zip(&factor) {
                let (entry, pivot) =
                    (-dot(own, other) - dot(&row, &earlier[..row.len()]), earlier[row.len()]);
                row.push(if pivot > 0.0 { entry / pivot } else { 0.0 });
            }
            let pivot = 1.0 - dot(own, own) - dot(&row, &row);
            row.push(if pivot > LEAST_PIVOT { pivot.sqrt() } else { 0.0 });
            factor.push(row);
        }
        let mut seen = vec![false; cohort.units];
        cohort
            .turns
            .iter()
            .zip(&weights)
            .for_each(|(&turn, &weight)| seen[turn as usize] |= weight > 0.0);
        let units = seen.iter().filter(|&&seen| seen).count();
        let mut fit = Self { cohort, weights, units, factor, target: Vec::new() };
        let left = fit.residual(cohort.target.to_vec());
        let deviation = fit.variance(&left).sqrt();
        let varies = deviation > NEGLIGIBLE * largest_size(cohort.target);
        fit.target =
            left.iter().map(|value| if varies { value / deviation } else { 0.0 }).collect();
        fit
    }

    /// What the fit leaves of `values`, with zero for a row that is not observed.
    fn residual(&self, mut values: Vec<f64>) -> Vec<f64> {
        let weighted: Vec<f64> = values.iter().zip(&self.weights).map(|(a, b)| a * b).collect();
        let vectors = || self.cohort.basis.chunks(weighted.len());
        let over_pivot = |value: f64, at: usize| match self.factor[at][at] {
            0.0 => 0.0,
            pivot => value / pivot,
        };
        let mut slopes: Vec<f64> = Vec::new();
        for (at, vector) in vectors().enumerate() {
            slopes.push(over_pivot(
                dot(vector, &weighted) - dot(&slopes, &self.factor[at][..at]),
                at,
            ));
        }
        for at in (0..slopes.len()).rev() {
            let later: f64 =
                (at + 1..slopes.len()).map(|row| self.factor[row][at] * slopes[row]).sum();
            slopes[at] = over_pivot(slopes[at] - later, at);
        }
        for (vector, slope) in vectors().zip(slopes) {
            values.iter_mut().zip(vector).for_each(|(value, entry)| *value -= slope * entry);
        }
        let rows = values.iter().zip(&self.weights);
        rows.map(|(&value, &weight)| if weight > 0.0 { value } else { 0.0 }).collect()
    }

    /// The variance of residuals over the observed rows.
    fn variance(&self, residuals: &[f64]) -> f64 {
        let observed = self.weights.iter().filter(|&&weight| weight > 0.0).count();
        variance(residuals) * residuals.len() as f64 / observed as f64
    }

    /// What the fit leaves of a scaled column.
    fn column(&self, at: usize, scale: &Scale) -> Vec<f64> {
        let mut column =
            self.residual(self.cohort.column(at).iter().map(|&cell| scale.apply(cell)).collect());
        if largest_size(&column) < NEGLIGIBLE {
            column.fill(0.0);
        }
        column
    }

    fn by_unit(&self, column: &[f64], target: &[f64]) -> Vec<Unit> {
        let mut units = vec![Unit::default(); self.cohort.units];
        for (((&turn, weight), x), y) in
            self.cohort.turns.iter().zip(&self.weights).zip(column).zip(target)
        {
            let unit = &mut units[turn as usize];
            unit.observed += weight;
            unit.target += weight * y;
            unit.product += weight * x * y;
            unit.up += weight * x.max(0.0);
            unit.down += weight * (-x).max(0.0);
            unit.square += weight * x * x;
        }
        units
    }

    /// The turns of one column. With `clip_for`, the target is clipped to suit that level.
    fn game(&self, column: &[f64], clip_for: Option<f64>) -> Vec<Turn> {
        let clipped = clip_for.map(|level| {
            let limit = clip_limit(&self.unit_squares(column), level);
            self.residual(self.target.iter().map(|y| y.clamp(-limit, limit)).collect())
        });
        let target = clipped.as_deref().unwrap_or(&self.target);
        let ((least, most), spread) = (extremes(target), self.variance(target));
        let mut turns = vec![Turn::default(); self.cohort.units];
        let (mut total, mut observed) = (0.0, 0.0);
        for (turn, unit) in turns.iter_mut().zip(self.by_unit(column, target)).rev() {
            (total, observed) = (total + unit.target, observed + unit.observed);
            if unit.observed > 0.0 {
                let to_come = total / observed;
                *turn = Turn {
                    gain: unit.product - (unit.up - unit.down) * to_come,
                    risk: (unit.up * (to_come - least) + unit.down * (most - to_come)).abs(),
                    variance: unit.square * spread,
                };
            }
        }
        turns
    }

    fn unit_squares(&self, column: &[f64]) -> Vec<f64> {
        let mut squares = vec![0.0; self.cohort.units];
        for ((&turn, weight), x) in self.cohort.turns.iter().zip(&self.weights).zip(column) {
            squares[turn as usize] += weight * x * x;
        }
        squares
    }

    /// A z-test of the unclipped target. The bets alone would take a column that changes only the
    /// spread of a skewed target for an effect, as that moves the mean of the clipped one.
    fn moves_the_mean(&self, column: &[f64], level: f64) -> bool {
        let units = self.by_unit(column, &self.target);
        let total: f64 = units.iter().map(|unit| unit.product).sum();
        // White's variance is too small when the long tail has not shown itself in the carriers, and
        // the classical one when their spread is the larger.
        let sandwich: f64 = units.iter().map(|unit| unit.product * unit.product).sum();
        let classical: f64 =
            column.iter().zip(&self.weights).map(|(x, weight)| (weight * x).powi(2)).sum();
        let needed = level_quantile(level);
        total > needed * sandwich.max(classical).sqrt()
    }
}

/// The fewer units carry a column, the larger each bet, and the less risk it can bear.
fn clip_limit(squares: &[f64], level: f64) -> f64 {
    // Kish's effective sample size.
    let carriers = (mean(squares) * squares.len() as f64).powi(2) / dot(squares, squares);
    let limit = TYPICAL_STAKE * f64::sqrt(carriers / (2.0 * level));
    if limit.is_nan() { CLIP.0 } else { limit.clamp(CLIP.0, CLIP.1) }
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    fold_lanes(one, other, 0.0, |sum, a, b| sum + a * b).iter().sum()
}

fn mean(values: &[f64]) -> f64 {
    fold_lanes(values, values, 0.0, |sum, a, _| sum + a).iter().sum::<f64>() / values.len() as f64
}

fn variance(values: &[f64]) -> f64 {
    let mean = mean(values);
    let squares = fold_lanes(values, values, 0.0, |sum, a, _| sum + (a - mean) * (a - mean));
    squares.iter().sum::<f64>() / values.len() as f64
}

/// The least and the greatest of the values that are not NaN.
fn extremes(values: &[f64]) -> (f64, f64) {
    let least = fold_lanes(values, values, f64::INFINITY, |m, a, _| if a < m { a } else { m });
    let most = fold_lanes(values, values, f64::NEG_INFINITY, |m, a, _| if a > m { a } else { m });
    (least.into_iter().fold(f64::NAN, f64::min), most.into_iter().fold(f64::NAN, f64::max))
}

fn largest_size(values: &[f64]) -> f64 {
    let (least, most) = extremes(values);
    most.max(-least)
}
