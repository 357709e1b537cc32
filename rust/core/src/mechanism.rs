//! Thresholdout: what is released for a batch of queries, and what that costs.

use crate::interval::{SAMPLING_SHARE, Tally, chernoff, union_level, variance_margin};
use crate::noise::{GRID, Noise};
use crate::tails::normal_quantile;
use crate::{Result, ensure};

/// One entry a query in each slice. Only the two `holdout_` slices may depend on the holdout.
pub struct Batch<'a> {
    pub mean: &'a [f64],
    pub variance: &'a [f64],
    pub low: &'a [f64],
    pub high: &'a [f64],
    pub guess: Option<&'a [f64]>,
    pub holdout_mean: &'a [f64],
    /// The holdout's mean square about the training mean, if a variance check is allowed.
    pub holdout_square: Option<&'a [f64]>,
    pub training_units: f64,
    pub holdout_units: f64,
    /// A bound on the rounding error of a holdout mean, as a share of the query's range.
    pub rounding: f64,
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub threshold: Option<f64>,
    pub noise: Option<f64>,
    pub step: Option<f64>,
    pub beta: f64,
    /// The epsilon that each test and each noisy answer must meet, for a private guard.
    pub privacy: Option<f64>,
    pub seed: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    /// The number of this batch, from 1.
    pub round: u64,
    pub nats: f64,
    pub overfits_left: u64,
    pub queries_left: u64,
    /// Overfits among the answers to this kind of query.
    pub overfits: Tally,
    /// Batches in which some variance check failed.
    pub wide_batches: Tally,
    /// Failed variance checks within those batches.
    pub wide_queries: Tally,
}

/// The value; 1 for an overfit and 0 for an echo; and the ends of a cell. All are NaN if the query
/// was not answered. Last comes the rate that [`interval`] must still widen the cell by, if any.
pub type Release = [f64; 5];

/// A query's constants, all from the training data and the past.
struct Plan {
    guess: f64,
    threshold: f64,
    noise: f64,
    step: f64,
    /// The mean square that the variance check allows, where its interval should be tighter.
    planned_square: Option<f64>,
}

/// What all queries of a batch share.
struct Round {
    rate: f64,
    noise_reach: f64,
    /// The default threshold, in training standard deviations.
    deviations: f64,
    log_answers: f64,
}

impl Batch<'_> {
    fn check(&self, settings: &Settings, out: &[Release]) -> Result<()> {
        let slices = [self.variance, self.low, self.high, self.holdout_mean]
            .into_iter()
            .chain(self.guess)
            .chain(self.holdout_square);
        ensure!(
            slices.map(<[f64]>::len).chain([out.len()]).all(|len| len == self.mean.len()),
            "the parts of the batch disagree in size"
        );
        let ordered = self
            .low
            .iter()
            .zip(self.high)
            .all(|(low, high)| low <= high && (high - low).is_finite());
        ensure!(ordered, "bounds must be finite, with the lower first");
        let known = self
            .mean
            .iter()
            .chain(self.variance)
            .chain(self.guess.unwrap_or(&[]))
            .all(|value| value.is_finite());
        ensure!(known, "a guess or a training mean is not a finite number");
        ensure!(self.training_units >= 1.0 && self.holdout_units >= 0.0, "the data has no rows");
        ensure!(
            settings.privacy.is_none_or(|epsilon| epsilon > 4.0 / GRID),
            "epsilon is too small"
        );
        Ok(())
    }

    #[inline]
    fn guess(&self, at: usize) -> f64 {
        self.guess.unwrap_or(self.mean)[at].clamp(self.low[at], self.high[at])
    }

    #[inline]
    fn plan(&self, at: usize, round: &Round, settings: &Settings) -> Plan {
        let (mean, low, high) = (self.mean[at], self.low[at], self.high[at]);
        let guess = self.guess(at);
        let (span, reach) = (high - low, (guess - low).max(high - guess));
        let fewer = self.training_units.min(self.holdout_units);
        // A guess away from the training mean says that new rows differ: at worst, by lying at a bound.
        let moved = if guess < mean {
            (mean - guess) * (guess - low)
        } else {
            (guess - mean) * (high - guess)
        };
        let variance = self.variance[at].max(0.0) + moved;
        let deviation = variance.max(reach * reach / self.training_units).sqrt();
        let error = deviation / self.holdout_units.sqrt();

        // The grid rounds twice, which the private scale must cover.
        let sensitivity = span * (1.0 / self.holdout_units + 2.0 * self.rounding);
        let private_noise =
            settings.privacy.map_or(0.0, |epsilon| sensitivity / (epsilon - 2.0 / GRID));
        let noise = settings.noise.unwrap_or(0.1 * error).max(private_noise);
        // Skewed queries pass a normal threshold far too often, hence Bernstein's term.
        let chance = deviation * round.deviations + reach * round.log_answers / (3.0 * fewer);
        let loud = (noise - 0.1 * error).max(0.0) * round.log_answers.max(2.0);

        // The second term keeps chance failures of the check, which cost nats, rare in a large batch.
        let square = 2.0 * variance + reach * reach * round.log_answers.max(1.0) / fewer;
        let by_range = (2.0 * (guess - low) * (high - guess) * round.rate).sqrt()
            + (2.0 * reach - span) * round.rate / 3.0;
        let by_variance = variance_margin(span / 2.0, square, 1.0, round.rate);
        let check =
            self.holdout_square.is_some() && settings.privacy.is_none() && by_variance < by_range;
        Plan {
            guess,
            threshold: settings.threshold.unwrap_or(chance + loud),
            // The floor keeps distances on the grid inside an i64.
            noise: if noise > 0.0 { noise.max(span / (1 << 30) as f64) } else { 0.0 },
            step: settings.step.unwrap_or(error.max(noise)).max(span * 1e-15),
            planned_square: check.then_some(square),
        }
    }

    /// The holdout mean, inside the bounds whatever happened to its sum.
    #[inline]
    fn holdout(&self, at: usize) -> f64 {
        self.holdout_mean[at].max(self.low[at]).min(self.high[at])
    }

    /// The least `t >= 0` for which the holdout's mean square about the guess is at most `planned 2^t`.
    #[inline]
    fn doublings(&self, at: usize, guess: f64, planned: f64) -> f64 {
        let (offset, span) = (guess - self.mean[at], self.high[at] - self.low[at]);
        let about_mean = self.holdout_square.map_or(0.0, |square| square[at]);
        let square =
            about_mean - 2.0 * offset * (self.holdout(at) - self.mean[at]) + offset * offset;
        let square = (square + 3.0 * self.rounding * span * span).min(span * span);
        if square <= planned { 0.0 } else { (square / planned).log2().ceil().max(1.0) }
    }
}

impl Round {
    fn new(batch: &Batch, settings: &Settings, account: &Account) -> Self {
        let tails = 2.0 * batch.mean.len() as f64;
        let answers = account.overfits.bits as f64 + batch.mean.len() as f64;
        let level =
            account.nats + union_level(tails, account.round, SAMPLING_SHARE * settings.beta);
        let spread = (1.0 / batch.holdout_units + 1.0 / batch.training_units).sqrt();
        Self {
            rate: level / batch.holdout_units,
            noise_reach: union_level(tails, account.round, (1.0 - SAMPLING_SHARE) * settings.beta)
                + 4.0 / GRID,
            deviations: spread * normal_quantile(0.5 / answers.max(1.0)).max(2.0),
            log_answers: answers.ln(),
        }
    }
}

impl Plan {
    /// The released number of steps from the guess, if the holdout lies far enough from it.
    #[inline]
    fn test(&self, difference: f64, noise: &mut Noise) -> Option<f64> {
        if self.noise == 0.0 {
            return (difference.abs() > self.threshold).then(|| (difference / self.step).round());
        }
        let points = GRID / self.noise;
        let distance = (difference * points) as i64;
        let margin = ((self.threshold * points) as i64).saturating_sub(distance.saturating_abs());
        noise
            .exceeds(margin)
            .then(|| (distance.saturating_add(noise.laplace()) as f64 / points / self.step).round())
    }
}

/// Answers queries in order until the budget ends, and charges `account`.
///
/// Contract: `out` and `account` depend on the holdout only through symbols that are charged,
/// and no error depends on it at all.
pub fn answer(
    batch: &Batch,
    settings: &Settings,
    account: &mut Account,
    out: &mut [Release],
) -> Result<()> {
    batch.check(settings, out)?;
    let round = Round::new(batch, settings, account);
    let mut noise = Noise::new(settings.seed, account.round)?;
    let (mut overfits, mut checks) = (Tally::default(), Tally::default());
    for (at, out) in out.iter_mut().enumerate() {
        if overfits.ones == account.overfits_left || overfits.bits == account.queries_left {
            *out = [f64::NAN; 5];
            continue;
        }
        let (low, high) = (batch.low[at], batch.high[at]);
        if batch.holdout_units == 0.0 {
            // As for the AUC of a holdout with one label: there is nothing to learn.
            *out = [batch.guess(at), 0.0, low, high, 0.0];
            overfits.bits += 1;
            continue;
        }
        let plan = batch.plan(at, &round, settings);
        let steps =
            if low < high { plan.test(batch.holdout(at) - plan.guess, &mut noise) } else { None };
        overfits.bits += 1;
        let (mut value, mut radius) = (plan.guess, plan.threshold);
        if let Some(steps) = steps {
            let rank = (steps.abs() - (plan.threshold / plan.step).round()).abs() + 1.0;
            account.nats += (4.0 * rank * (rank + 1.0)).ln();
            overfits.ones += 1;
            (value, radius) = (plan.guess + steps * plan.step, plan.step / 2.0);
        }
        radius += plan.noise * round.noise_reach + batch.rounding * (high - low);
        let (mut below, mut above, mut rate) = (radius, radius, round.rate);
        if let Some(planned) = plan.planned_square {
            let doublings = batch.doublings(at, plan.guess, planned);
            let mut ratio = 1.0;
            checks.bits += 1;
            if doublings > 0.0 {
                checks.ones += 1;
                account.nats += (doublings * (doublings + 1.0)).ln();
                ratio = doublings.exp2();
            }
            below += variance_margin(plan.guess - low, planned, ratio, rate);
            above += variance_margin(high - plan.guess, planned, ratio, rate);
            rate = 0.0;
        }
        let inside = |value: f64| value.clamp(low, high);
        *out = [
            inside(value),
            f64::from(steps.is_some()),
            inside(value - below),
            inside(value + above),
            rate,
        ];
    }
    account.overfits_left -= overfits.ones;
    account.queries_left -= overfits.bits;
    account.nats += account.overfits.charge(overfits.ones, overfits.bits);
    account.nats += account.wide_batches.charge(checks.ones.min(1), checks.bits.min(1));
    if checks.ones > 0 {
        account.nats += account.wide_queries.charge(checks.ones, checks.bits);
    }
    Ok(())
}

/// The interval of a released answer to a query with these bounds.
pub fn interval(release: &Release, bounds: (f64, f64)) -> (f64, f64) {
    let [_, _, low, high, rate] = *release;
    if rate > 0.0 { chernoff((low, high), bounds, rate) } else { (low, high) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(account: &mut Account, guess: &[f64], holdout: &[f64]) -> Vec<[f64; 3]> {
        let filled = |value| vec![value; guess.len()];
        let batch = Batch {
            mean: guess,
            variance: &filled(0.25),
            low: &filled(0.0),
            high: &filled(1.0),
            guess: None,
            holdout_mean: holdout,
            holdout_square: None,
            training_units: 1e4,
            holdout_units: 1e4,
            rounding: 0.0,
        };
        let settings = Settings {
            threshold: Some(0.02),
            noise: Some(0.0),
            step: Some(0.01),
            beta: 0.05,
            privacy: None,
            seed: None,
        };
        let mut out = vec![[0.0; 5]; guess.len()];
        account.round += 1;
        answer(&batch, &settings, account, &mut out).unwrap();
        out.iter()
            .map(|release| (release[0], interval(release, (0.0, 1.0))))
            .map(|(value, ends)| [value, ends.0, ends.1])
            .collect()
    }

    #[test]
    fn matches_the_reference_values() {
        let mut account = Account { overfits_left: 10, queries_left: 10, ..Account::default() };
        let mut got = ask(&mut account, &[0.5, 0.5, 0.6, 0.02], &[0.51, 0.533, 0.503, 0.021]);
        assert!((account.nats - 12.817576).abs() < 1e-6);
        got.extend(ask(&mut account, &[0.7], &[0.656]));
        assert!((account.nats - 17.381924).abs() < 1e-6);
        let expected = [
            [0.5, 0.462897, 0.537103],
            [0.53, 0.507870, 0.552063],
            [0.5, 0.477873, 0.522127],
            [0.02, 0.0, 0.047079],
            [0.66, 0.625805, 0.693206],
        ];
        for (got, expected) in got.as_flattened().iter().zip(expected.as_flattened()) {
            assert!((got - expected).abs() < 1e-6, "{got} {expected}");
        }
        assert_eq!((account.overfits_left, account.queries_left), (7, 5));
    }
}
