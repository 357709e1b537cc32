//! A measure of a model, written as a sum of ratios, and its interval.

use super::ratio::{Game, Ratio};
use crate::tile::Runtime;
use crate::{Result, ensure};

/// The share of an R2's level for each end of the target's mean, and for its variance's lower end.
/// The three together cost the main test 0.1 nats.
const NUISANCE_SHARE: f64 = 1.0 / 32.0;
/// Centres lie about this many standard errors of the mean apart, for each of the level's. A finer
/// grid costs more tests, and a coarser one inflates the variance about its outermost centre.
const CENTRE_SPACING: f64 = 0.5;
/// An interval for the mean that covers more centres than this says too little to be worth them.
const MOST_CENTRES: f64 = 200.0;
/// The variance needs only a rough lower bound. Squares are capped at this many standard deviations
/// for it, since a long tail would slow the bets.
const CAPPED_DEVIATIONS: f64 = 3.0;

pub struct Term<'a> {
    pub ratio: Ratio<'a>,
    pub coefficient: f64,
    /// Whether the term is the square root of the ratio.
    pub root: bool,
    /// If the ratio is divided by the target's variance.
    pub target: Option<Target<'a>>,
}

/// For each unit, the weighted sums of the target and of its square. The ratio's bottom is the weight.
pub struct Target<'a> {
    pub sums: &'a [f64],
    pub squares: &'a [f64],
}

pub struct Estimand<'a> {
    pub constant: f64,
    pub terms: Vec<Term<'a>>,
}

/// Gives each term an even share of the level.
///
/// Contract: each end of an interval fails with probability at most `exp(-level)`.
pub fn intervals(runtime: &Runtime, estimands: &[Estimand], level: f64) -> Result<Vec<(f64, f64)>> {
    let terms = estimands.iter().flat_map(|estimand| {
        let level = level + (estimand.terms.len() as f64).ln();
        estimand.terms.iter().map(move |term| (term, level))
    });
    // A unit is played about as often as there are marks.
    let cells = terms.clone().map(|(term, _)| 64 * term.ratio.top.len()).sum();
    let ends = runtime.map(cells, terms, |(term, level)| term.interval(level));
    let mut ends = ends.into_iter().collect::<Result<Vec<_>>>()?.into_iter();
    let sum = |Estimand { constant, terms }: &Estimand| {
        let own = ends.by_ref().take(terms.len());
        own.fold((*constant, *constant), |sum, ends| (sum.0 + ends.0, sum.1 + ends.1))
    };
    Ok(estimands.iter().map(sum).collect())
}

impl Term<'_> {
    fn interval(&self, level: f64) -> Result<(f64, f64)> {
        self.ratio.check()?;
        let (low, high) = match &self.target {
            None => self.ratio.interval(level),
            Some(target) => target.over_variance(&self.ratio, level)?,
        };
        let [one, other] =
            [low, high].map(|end| self.coefficient * if self.root { end.sqrt() } else { end });
        Ok((one.min(other), one.max(other)))
    }
}

impl Target<'_> {
    /// The interval for a ratio over the target's variance, whose centre is unknown.
    ///
    /// The pilot fixes a grid of centres. The one nearest to the true mean does not depend on the
    /// other units, so its test needs no union bound. Any centre that could be that one is tested.
    fn over_variance(&self, ratio: &Ratio, level: f64) -> Result<(f64, f64)> {
        let (everything, weights) = ((f64::NEG_INFINITY, f64::INFINITY), ratio.bottom);
        let mean = Ratio {
            top: self.sums,
            limits: everything,
            least_reach: 0.0,
            foreseen: (0.0, 0.0),
            ..*ratio
        };
        mean.check()?;
        ensure!(self.squares.len() == weights.len(), "the parts of a target disagree in size");
        let nuisance = level - NUISANCE_SHARE.ln();
        let Some(game) = Game::new(&mean, 0, nuisance) else { return Ok(ratio.limits) };
        let (pilot, (low, high)) = (&game.pilot, game.interval());
        let error = pilot.deviation / pilot.mean_bottom / (weights.len() as f64).sqrt();
        let spacing = CENTRE_SPACING * (2.0 * nuisance).sqrt() * error;
        let [first, last] = [low, high].map(|end| ((end - pilot.ratio) / spacing).round());
        if !(0.0..MOST_CENTRES).contains(&(last - first)) {
            return Ok(ratio.limits);
        }
        let level = level - (1.0 - 3.0 * NUISANCE_SHARE).ln();
        let cap = (CAPPED_DEVIATIONS * pilot.deviation / pilot.mean_bottom).powi(2);
        let mut hull = (f64::INFINITY, f64::NEG_INFINITY);
        for at in first as i64..=last as i64 {
            let squares = self.squares_about(pilot.ratio + at as f64 * spacing, weights);
            let capped =
                squares.iter().zip(weights).map(|(square, weight)| square.min(cap * weight));
            let capped: Vec<f64> = capped.collect();
            let spread = Ratio { top: &capped, limits: (0.0, f64::INFINITY), ..mean };
            let about = Ratio { bottom: &squares, greatest_bottom: None, ..*ratio };
            let games =
                (Game::new(&spread, pilot.units, nuisance), Game::new(&about, pilot.units, level));
            let (Some(spread), Some(about)) = games else { return Ok(ratio.limits) };
            // The mean square about the nearest centre exceeds the variance by this share at most.
            let excess = (spacing / 2.0).powi(2) / spread.end(1.0);
            if excess >= 1.0 {
                return Ok(ratio.limits);
            }
            let (low, high) = about.interval();
            hull.0 = hull.0.min(low).min(low / (1.0 - excess));
            hull.1 = hull.1.max(high).max(high / (1.0 - excess));
        }
        Ok(hull)
    }

    fn squares_about(&self, centre: f64, weights: &[f64]) -> Vec<f64> {
        let units = self.squares.iter().zip(self.sums).zip(weights);
        units
            .map(|((square, sum), weight)| {
                (square + centre * (centre * weight - 2.0 * sum)).max(0.0)
            })
            .collect()
    }
}
