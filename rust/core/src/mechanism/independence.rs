//! Bets against the null that a column is independent of the target.
//!
//! Units are visited in a shuffled order. Under the null, the next unit's target is a fair draw from
//! those still to come, so the column times the target's excess over their mean is a fair gain.

use super::betting::{Turn, wins};
use crate::matrix::check_indices;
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
    ensure!(bets.covariates < holdout.units, "the covariates leave no units to bet on");
    training.check(count)?;
    holdout.check(count)?;
    let target = holdout.standardised_target();
    let grouped = training.units < training.target.len();
    let training_target = grouped.then(|| training.standardised_target());
    Ok(runtime.map(holdout.cells.len() * 64, 0..count, |at| {
        // Residuals depend on each other, which adds this much to the variance of their sum.
        let level = bets.levels[at] / (1.0 - bets.covariates as f64 / holdout.units as f64);
        let scale = Scale::fit(training.column(at), bets.signs[at]);
        let game = |cohort: &Cohort, target: &[f64]| {
            let column = cohort.column(at).iter().map(|&cell| scale.apply(cell)).collect();
            cohort.game(column, target, (!bets.binary).then_some(level))
        };
        let mut turns = game(holdout, &target);
        if let Some(training_target) = &training_target {
            // A rehearsal shows how much of a row's variance survives the mean over its group.
            let rehearsal = game(training, training_target);
            let gains: Vec<f64> = rehearsal.iter().map(|turn| turn.gain).collect();
            let forecasts: Vec<f64> = rehearsal.iter().map(|turn| turn.variance).collect();
            let kept = (variance(&gains) / mean(&forecasts)).max(LEAST_KEPT);
            turns.iter_mut().for_each(|turn| turn.variance *= kept);
        }
        wins(&turns, level)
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

    /// What a fit of the basis leaves. It is fitted on these very rows, since a fit on the training
    /// rows would leave an error that does not shrink as the holdout grows.
    fn residual(&self, mut values: Vec<f64>) -> Vec<f64> {
        let weighted: Vec<f64> = values.iter().zip(self.weights).map(|(a, b)| a * b).collect();
        for vector in self.basis.chunks(values.len()) {
            let along = dot(vector, &weighted);
            values.iter_mut().zip(vector).for_each(|(value, entry)| *value -= along * entry);
        }
        values
    }

    fn standardised_target(&self) -> Vec<f64> {
        let left = self.residual(self.target.to_vec());
        let deviation = variance(&left).sqrt();
        let varies = deviation > NEGLIGIBLE * largest_size(self.target);
        left.iter().map(|value| if varies { value / deviation } else { 0.0 }).collect()
    }

    /// The turns of one column. With `clip_for`, the target is clipped to suit that level.
    fn game(&self, column: Vec<f64>, target: &[f64], clip_for: Option<f64>) -> Vec<Turn> {
        let mut column = self.residual(column);
        if largest_size(&column) < NEGLIGIBLE {
            column.fill(0.0);
        }
        let mut units = vec![Unit::default(); self.units];
        let rows = || self.turns.iter().zip(self.weights).zip(&column);
        for ((&turn, weight), x) in rows() {
            units[turn as usize].square += weight * x * x;
        }
        let clipped = clip_for.map(|level| {
            let limit = clip_limit(&units, level);
            self.residual(target.iter().map(|y| y.clamp(-limit, limit)).collect())
        });
        let target = clipped.as_deref().unwrap_or(target);
        for (((&turn, weight), x), y) in rows().zip(target) {
            let unit = &mut units[turn as usize];
            unit.target += weight * y;
            unit.product += weight * x * y;
            unit.up += weight * x.max(0.0);
            unit.down += weight * (-x).max(0.0);
        }
        let ((least, most), spread) = (extremes(target), variance(target));
        let (mut turns, mut total) = (vec![Turn::default(); self.units], 0.0);
        for ((turn, unit), count) in turns.iter_mut().zip(&units).rev().zip(1_u32..) {
            total += unit.target;
            let to_come = total / f64::from(count);
            *turn = Turn {
                gain: unit.product - (unit.up - unit.down) * to_come,
                risk: (unit.up * (to_come - least) + unit.down * (most - to_come)).abs(),
                variance: unit.square * spread,
            };
        }
        turns
    }
}

/// The fewer units carry a column, the larger each bet, and the less risk it can bear.
fn clip_limit(units: &[Unit], level: f64) -> f64 {
    let (total, squares) = units.iter().fold((0.0, 0.0), |(total, squares), unit| {
        (total + unit.square, squares + unit.square * unit.square)
    });
    // Kish's effective sample size.
    let carriers = total * total / squares;
    let limit = TYPICAL_STAKE * f64::sqrt(carriers / (2.0 * level));
    if limit.is_nan() { CLIP.0 } else { limit.clamp(CLIP.0, CLIP.1) }
}

/// Folds eight interleaved runs apart, so that the loop vectorises.
fn fold_lanes(
    one: &[f64],
    other: &[f64],
    start: f64,
    step: impl Fn(f64, f64, f64) -> f64,
) -> [f64; 8] {
    let mut lanes = [start; 8];
    let ((octets, rest), (others, other_rest)) = (one.as_chunks::<8>(), other.as_chunks::<8>());
    for (octet, other) in octets.iter().zip(others) {
        lanes = std::array::from_fn(|at| step(lanes[at], octet[at], other[at]));
    }
    for ((lane, &a), &b) in lanes.iter_mut().zip(rest).zip(other_rest) {
        *lane = step(*lane, a, b);
    }
    lanes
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
