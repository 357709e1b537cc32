//! Thresholdout (Dwork et al., arXiv 1506.02629): answers to a batch of queries, with intervals.
//!
//! A query's guess comes back unless the holdout lies beyond a noisy threshold from it. That is
//! an overfit, and releases the holdout's value with noise, on a grid.

use super::accounting::{Account, SAMPLING_SHARE, Tally, UNLIMITED};
use super::disclosures::doublings_to;
use super::interval::{chernoff, variance_margin};
use super::noise::{GRID, Noise};
use crate::stats::normal_quantile;
use crate::{Result, ensure};

/// The default noise scale, in standard errors. An interval must cover some ten scales of noise,
/// so this adds about one standard error to it.
pub(super) const NOISE: f64 = 0.1;
/// The default threshold is at least this many standard errors, which a lone null query passes one
/// time in twenty.
const LEAST_THRESHOLD: f64 = 2.0;
/// The tallies of the variance checks: batches in which some check failed, and checks within them.
const VARIANCES: [&str; 2] = ["wide batches", "wide queries"];

/// What the training rows say of a batch of queries. Each slice has one entry a query.
pub struct Expected<'a> {
    pub mean: &'a [f64],
    pub variance: &'a [f64],
    pub low: &'a [f64],
    pub high: &'a [f64],
    /// What to expect in place of the training mean.
    pub guess: Option<&'a [f64]>,
    /// The number of independent rows or groups.
    pub units: f64,
}

/// What the holdout says of the same queries.
pub struct Observed<'a> {
    pub mean: &'a [f64],
    /// The mean square about the training mean, if a variance check is allowed.
    pub square: Option<&'a [f64]>,
    pub units: f64,
    /// If some units have no value, how many are sure to have one.
    pub counts: Option<&'a [f64]>,
    /// A bound on the rounding error of a mean, as a share of the query's range.
    pub rounding: f64,
}

pub struct Batch<'a> {
    /// Queries of one kind share the counts that set thresholds and charges.
    pub kind: &'a str,
    pub expected: Expected<'a>,
    pub observed: Observed<'a>,
}

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub threshold: Option<f64>,
    pub noise: Option<f64>,
    pub step: Option<f64>,
    pub beta: f64,
    /// The epsilon that each test and each noisy answer must meet, for a private guard.
    pub each_epsilon: Option<f64>,
    pub seed: Option<u64>,
}

/// The answer to one query.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    /// NaN if the budget did not cover the query.
    pub value: f64,
    /// Whether the value comes from the holdout, and is not the guess.
    pub overfit: bool,
    /// The ends of a cell that holds the holdout's mean.
    pub cell: (f64, f64),
    /// The level over the holdout's size, by which [`Release::interval`] must still widen the cell.
    /// That is slow beside the rest, so it waits until it is wanted. Zero if it is done.
    pub rate: f64,
}

impl Release {
    pub const UNANSWERED: Self =
        Self { value: f64::NAN, overfit: false, cell: (f64::NAN, f64::NAN), rate: f64::NAN };

    /// The interval for the population's mean, given the query's bounds.
    pub fn interval(&self, bounds: (f64, f64)) -> (f64, f64) {
        if self.rate > 0.0 { chernoff(self.cell, bounds, self.rate) } else { self.cell }
    }
}

/// Answers queries in order until the budget ends, and charges `account`.
///
/// Contract: the releases and `account` depend on the holdout only through symbols that are
/// charged, and no error depends on it at all.
pub fn answer(batch: &Batch, settings: &Settings, account: &mut Account) -> Result<Vec<Release>> {
    account.require_overfits()?;
    account.require_queries(1)?;
    let (releases, overfits) = release(batch, settings, account, account.overfits_left())?;
    account.overfits_spent += overfits;
    Ok(releases)
}

/// Gives every holdout mean exactly, and closes `account`. No later query can adapt to them, so
/// they need no noise and spend no overfits.
pub fn answer_exactly(batch: &Batch, beta: f64, account: &mut Account) -> Result<Vec<Release>> {
    account.require_queries(batch.expected.mean.len() as u64)?;
    let zero = Some(0.0);
    let exact = Settings { threshold: zero, noise: zero, step: zero, beta, ..Settings::default() };
    let (mut releases, _) = release(batch, &exact, account, UNLIMITED)?;
    releases
        .iter_mut()
        .enumerate()
        .for_each(|(at, release)| release.overfit = batch.count(at) > 0.0);
    account.closed = true;
    Ok(releases)
}

/// The mean half-width of a sample of the answers, for the log.
pub fn typical_half_width(releases: &[Release], expected: &Expected) -> f64 {
    let answered = releases.partition_point(|release| !release.value.is_nan());
    let sample = (0..answered).step_by(answered.div_ceil(16).max(1));
    let intervals =
        sample.clone().map(|at| releases[at].interval((expected.low[at], expected.high[at])));
    intervals.map(|(low, high)| high - low).sum::<f64>() / (2 * sample.len()) as f64
}

/// An account as it typically stands after `queries` answers of one `kind` in `batches` rounds.
pub fn typical_account(kind: &str, queries: u64, overfits: u64, batches: u64) -> Result<Account> {
    ensure!(overfits <= queries, "there cannot be more overfits than queries");
    ensure!(queries < UNLIMITED, "there are too many queries");
    let mut account = Account::new(UNLIMITED, UNLIMITED);
    account.round = batches.min(queries);
    // Most overfits land a step or two past the threshold.
    account.charge_rank(2.0, 4.0);
    account.nats *= overfits as f64;
    account.charge_bits(kind, Tally { ones: overfits, bits: queries });
    Ok(account)
}

/// Plays one round. Returns the releases, and how many of them are overfits.
fn release(
    batch: &Batch,
    settings: &Settings,
    account: &mut Account,
    most_overfits: u64,
) -> Result<(Vec<Release>, u64)> {
    batch.check(settings)?;
    let Batch { expected, observed, .. } = batch;
    account.round += 1;
    let round = Round::new(batch, settings, account);
    let mut noise = Noise::new(settings.seed, account.round)?;
    let (mut overfits, mut checks) = (Tally::default(), Vec::new());
    let mut releases = vec![Release::UNANSWERED; expected.mean.len()];
    for (at, release) in releases.iter_mut().enumerate() {
        if overfits.ones == most_overfits || overfits.bits == account.queries_left() {
            break;
        }
        overfits.bits += 1;
        let (low, high) = (expected.low[at], expected.high[at]);
        if batch.count(at) == 0.0 {
            // No unit has a value, so there is nothing to learn.
            *release =
                Release { value: batch.guess(at), overfit: false, cell: (low, high), rate: 0.0 };
            continue;
        }
        let test = Test::new(batch, at, &round, settings);
        let steps = if low < high { test.run(batch.observed_mean(at), &mut noise) } else { None };
        let (mut value, mut radius) = (test.guess, test.threshold);
        if let Some(steps) = steps {
            // Four counts share a rank: on either side of the guess, and of the threshold.
            let rank = (steps.abs() - (test.threshold / test.step).round()).abs() + 1.0;
            account.charge_rank(rank, 4.0);
            overfits.ones += 1;
            (value, radius) = (test.guess + steps * test.step, test.step / 2.0);
        }
        radius += test.noise * round.noise_reach + observed.rounding * (high - low);
        checks.extend(test.doublings);
        let (mut below, mut above, mut rate) = (radius, radius, test.rate);
        if let Some(planned) = test.planned_square {
            let ratio = test.doublings.map_or(1.0, f64::exp2);
            below += variance_margin(test.guess - low, planned, ratio, rate);
            above += variance_margin(high - test.guess, planned, ratio, rate);
            rate = 0.0;
        }
        let inside = |value: f64| value.clamp(low, high);
        *release = Release {
            value: inside(value),
            overfit: steps.is_some(),
            cell: (inside(value - below), inside(value + above)),
            rate,
        };
    }
    account.queries_spent += overfits.bits;
    account.charge_bits(batch.kind, overfits);
    account.charge_doublings(VARIANCES, &checks);
    Ok((releases, overfits.ones))
}

impl Batch<'_> {
    fn check(&self, settings: &Settings) -> Result<()> {
        let Self { expected, observed, .. } = self;
        let slices = [expected.variance, expected.low, expected.high, observed.mean];
        let mut slices = slices
            .into_iter()
            .chain([expected.guess, observed.square, observed.counts].into_iter().flatten());
        ensure!(
            slices.all(|slice| slice.len() == expected.mean.len()),
            "the parts of the batch disagree in size"
        );
        let mut bounds = expected.low.iter().zip(expected.high);
        ensure!(
            bounds.all(|(low, high)| low <= high && (high - low).is_finite()),
            "bounds must be finite, with the lower first"
        );
        let known = [expected.mean, expected.variance, expected.guess.unwrap_or(&[])];
        ensure!(
            known.into_iter().flatten().all(|value| value.is_finite()),
            "a guess or a training mean is not a finite number"
        );
        ensure!(expected.units >= 1.0 && observed.units >= 0.0, "the data has no rows");
        ensure!(
            settings.each_epsilon.is_none_or(|epsilon| epsilon > 4.0 / GRID),
            "epsilon is too small"
        );
        Ok(())
    }

    #[inline]
    fn guess(&self, at: usize) -> f64 {
        let Expected { guess, mean, low, high, .. } = self.expected;
        guess.unwrap_or(mean)[at].clamp(low[at], high[at])
    }

    /// The number of holdout units that an answer may count on.
    #[inline]
    fn count(&self, at: usize) -> f64 {
        self.observed.counts.map_or(self.observed.units, |counts| counts[at])
    }

    /// The holdout's mean, inside the bounds whatever happened to its sum.
    #[inline]
    fn observed_mean(&self, at: usize) -> f64 {
        self.observed.mean[at].max(self.expected.low[at]).min(self.expected.high[at])
    }

    /// The least `t >= 0` for which the holdout's mean square about the guess is at most `planned 2^t`.
    #[inline]
    fn doublings(&self, at: usize, guess: f64, planned: f64) -> f64 {
        let (mean, span) = (self.expected.mean[at], self.expected.high[at] - self.expected.low[at]);
        let offset = guess - mean;
        let about_mean = self.observed.square.map_or(0.0, |square| square[at]);
        let square = about_mean - 2.0 * offset * (self.observed_mean(at) - mean) + offset * offset;
        let square = (square + 3.0 * self.observed.rounding * span * span).min(span * span);
        doublings_to(square / planned)
    }
}

/// What all queries of a batch share.
struct Round {
    level: f64,
    /// How many scales from zero the noise may fall.
    noise_reach: f64,
    /// The default threshold, in standard errors.
    errors: f64,
    /// The logarithm of the number of answers of this kind, this batch included.
    log_answers: f64,
}

impl Round {
    fn new(batch: &Batch, settings: &Settings, account: &Account) -> Self {
        let queries = batch.expected.mean.len() as f64;
        let answers = account.tally(batch.kind).bits as f64 + queries;
        let noise_level =
            account.union_level(2.0 * queries, (1.0 - SAMPLING_SHARE) * settings.beta);
        Self {
            level: account.sampling_level(2.0 * queries, settings.beta),
            noise_reach: noise_level + 4.0 / GRID,
            // One overfit is then expected among all null answers.
            errors: normal_quantile(0.5 / answers.max(1.0)).max(LEAST_THRESHOLD),
            log_answers: answers.ln(),
        }
    }
}

/// One query's threshold test. Its constants come from the training rows, the past and `doublings`.
struct Test {
    guess: f64,
    threshold: f64,
    noise: f64,
    step: f64,
    /// The sampling level over the holdout's size.
    rate: f64,
    /// The outcome of the variance check, if there is one. It is released, and must be charged.
    doublings: Option<f64>,
    /// The mean square that the check allows, where an interval from it should be the tighter.
    planned_square: Option<f64>,
}

impl Test {
    #[inline]
    fn new(batch: &Batch, at: usize, round: &Round, settings: &Settings) -> Self {
        let Batch { expected, observed, .. } = batch;
        let (mean, low, high) = (expected.mean[at], expected.low[at], expected.high[at]);
        let guess = batch.guess(at);
        let (span, reach) = (high - low, (guess - low).max(high - guess));
        let units = batch.count(at);
        let training_units = (expected.units * (units / observed.units)).max(1.0);
        let (fewer, rate) = (training_units.min(units), round.level / units);
        // A guess away from the training mean says that new rows differ: at worst, by lying at a bound.
        let moved = if guess < mean {
            (mean - guess) * (guess - low)
        } else {
            (guess - mean) * (high - guess)
        };
        let variance = expected.variance[at].max(0.0) + moved;
        // The training rows may have missed a value at a bound, which one unit would have shown.
        let unseen = reach * reach / training_units;

        // The second term keeps chance failures of the check, which cost nats, rare in a large batch.
        let square = 2.0 * variance + reach * reach * round.log_answers.max(1.0) / fewer;
        let by_range = (2.0 * (guess - low) * (high - guess) * rate).sqrt()
            + (2.0 * reach - span) * rate / 3.0;
        let is_tighter = variance_margin(span / 2.0, square, 1.0, rate) < by_range;
        let may_check = observed.square.is_some() && settings.each_epsilon.is_none() && span > 0.0;
        let check = may_check && (is_tighter || variance < unseen);
        let doublings = check.then(|| batch.doublings(at, guess, square));
        // A query that varies on the holdout alone would otherwise get almost no threshold or noise.
        let shown = doublings
            .filter(|&count| count > 0.0)
            .map_or(0.0, |count| square * (count - 1.0).exp2());
        let deviation = variance.max(unseen).max(shown).sqrt();
        let error = deviation / units.sqrt();

        // The grid rounds twice, which the private scale must cover.
        let sensitivity = span * (1.0 / units + 2.0 * observed.rounding);
        let private_noise =
            settings.each_epsilon.map_or(0.0, |epsilon| sensitivity / (epsilon - 2.0 / GRID));
        let noise = settings.noise.unwrap_or(NOISE * error).max(private_noise);
        // Skewed queries pass a normal threshold far too often, hence Bernstein's term.
        let for_sampling = deviation * (1.0 / units + 1.0 / training_units).sqrt() * round.errors
            + reach * round.log_answers / (3.0 * fewer);
        let for_noise = (noise - NOISE * error).max(0.0) * round.log_answers.max(LEAST_THRESHOLD);
        Self {
            guess,
            threshold: settings.threshold.unwrap_or(for_sampling + for_noise),
            // The floor keeps distances on the grid inside an i64.
            noise: if noise > 0.0 { noise.max(span / (1 << 30) as f64) } else { 0.0 },
            // The floor is a few units in the last place of an f64.
            step: settings.step.unwrap_or(error.max(noise)).max(span * 1e-15),
            rate,
            doublings,
            planned_square: (check && is_tighter).then_some(square),
        }
    }

    /// The released number of steps from the guess, if the holdout lies far enough from it.
    #[inline]
    fn run(&self, observed: f64, noise: &mut Noise) -> Option<f64> {
        let difference = observed - self.guess;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(account: &mut Account, guess: &[f64], holdout: &[f64]) -> Vec<[f64; 3]> {
        let filled = |value| vec![value; guess.len()];
        let (variance, low, high) = (&filled(0.25), &filled(0.0), &filled(1.0));
        let batch = Batch {
            kind: "coins",
            expected: Expected { mean: guess, variance, low, high, guess: None, units: 1e4 },
            observed: Observed {
                mean: holdout,
                square: None,
                counts: None,
                units: 1e4,
                rounding: 0.0,
            },
        };
        let settings = Settings {
            threshold: Some(0.02),
            noise: Some(0.0),
            step: Some(0.01),
            beta: 0.05,
            ..Settings::default()
        };
        let releases = answer(&batch, &settings, account).unwrap();
        let answers = releases.iter().map(|release| (release.value, release.interval((0.0, 1.0))));
        answers.map(|(value, ends)| [value, ends.0, ends.1]).collect()
    }

    #[test]
    fn matches_the_reference_values() {
        let mut account = Account::new(10, 10);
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
        assert_eq!((account.overfits_left(), account.queries_left()), (7, 5));
    }
}
