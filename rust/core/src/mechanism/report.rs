//! What is released about models: which is the best, whether it beats a baseline, and its value.
//!
//! A round has three steps. It is opened, which gives the level; `estimand` finds each interval at
//! that level; and the values are reported, each with a half-width that covers its interval.

use super::accounting::{Account, SAMPLING_SHARE, SURPRISE_CHANCE, Tally};
use super::forecast::{Cell, Forecast};
use super::noise::{GRID, Noise};
use super::thresholdout::{NOISE, Release, Settings};
use crate::{Result, ensure};

/// Half-widths lie on a grid with this many points to a doubling. It adds 7% to a width, and a
/// width then costs about half a nat. With seven points, the tenth of a series of answers was wider.
const WIDTHS: f64 = 5.0;
/// A step is about one standard error, until a half-width would have more steps than this. So a
/// value never costs more than ln 11 nats, and its rounding adds a twentieth to the half-width.
const MOST_STEPS: f64 = 5.0;
/// The chance that the code gives to each of the three ways for an interval to have an infinite end.
const UNBOUNDED: f64 = 0.003;
/// No step is finer than this share of the value, so that counts of steps are exact in an f64.
const FINEST: f64 = 1e-12;
/// The tallies of challenges to a baseline, and of verdicts on claims.
const CHALLENGES: &str = "challenges";
const CLAIMS: &str = "claims";

/// Opens a round of `count` answers, and returns its level.
pub fn open_query(count: u64, beta: f64, account: &mut Account) -> Result<f64> {
    account.require_overfits()?;
    account.require_queries(1)?;
    account.round += 1;
    Ok(account.sampling_level(2.0 * count as f64, beta))
}

/// Opens the round that closes the account. It takes the shares of beta of all later rounds, and on
/// an unused account that of the noise too, less what a retry after a failure would need.
pub fn open_final(count: u64, beta: f64, account: &mut Account) -> Result<f64> {
    account.require_queries(count)?;
    account.round += 1;
    let left = if account.nats == 0.0 {
        1.0 - SURPRISE_CHANCE
    } else {
        SAMPLING_SHARE / account.reports()
    };
    Ok(account.nats + (2.0 * count as f64 / (left * beta)).ln())
}

/// Opens a round of `count` claims, each of which needs one end of an interval.
pub fn open_claims(count: u64, beta: f64, account: &mut Account) -> Result<f64> {
    account.require_open()?;
    account.round += 1;
    Ok(account.sampling_level(count as f64, beta))
}

pub fn charge_claims(verdicts: &[bool], account: &mut Account) {
    account.charge_bits(CLAIMS, Tally::of(verdicts));
}

/// How far the best model leads a baseline on the holdout.
#[derive(Clone, Copy)]
pub struct Challenge {
    pub lead: f64,
    pub standard_error: f64,
}

/// Charges for telling which of `count` models is the best, and opens the round that reports it.
///
/// A challenger must lead by one standard error, as in the Ladder (Blum and Hardt, arXiv
/// 1502.04585). If it does not, that alone is released, and there is no level.
pub fn open_selection(
    count: u64,
    challenge: Option<Challenge>,
    beta: f64,
    account: &mut Account,
) -> Result<Option<f64>> {
    account.require_overfits()?;
    account.require_queries(1)?;
    if let Some(Challenge { lead, standard_error }) = challenge {
        let improved = lead > standard_error;
        account.charge_bits(CHALLENGES, Tally::of(&[improved]));
        if !improved {
            account.queries_spent += 1;
            account.pass_round();
            return Ok(None);
        }
    }
    charge_choice(count, account);
    open_query(1, beta, account).map(Some)
}

/// Charges for telling which of `count` models is the best.
pub fn charge_choice(count: u64, account: &mut Account) {
    account.nats += (count.max(1) as f64).ln();
}

/// What the holdout says of one model, and what was known before.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    pub interval: (f64, f64),
    pub guess: Option<f64>,
}

pub struct Report<'a> {
    /// Answers of one kind share the codes that charge them.
    pub kind: &'a str,
    pub estimates: &'a [Estimate],
    pub limits: (f64, f64),
    pub level: f64,
    /// A rough standard error, from nothing but the training rows and the holdout's size.
    pub foreseen_error: f64,
    /// Whether the guesses are out of fold or given, and so no flattering training scores.
    pub fair_guesses: bool,
}

/// Reports estimates in order until the budget ends, and charges `account`.
///
/// Contract: the releases and `account` depend on the holdout only through charged symbols.
pub fn report(report: &Report, settings: &Settings, account: &mut Account) -> Result<Vec<Release>> {
    let is_number = |estimate: &Estimate| {
        estimate.value.is_finite() && estimate.guess.is_none_or(f64::is_finite)
    };
    ensure!(report.estimates.iter().all(is_number), "a guess or a value is not a finite number");
    let mut forecast = match account.forecasts.get(report.kind) {
        Some(numbers) => Forecast::from_numbers(numbers)?,
        None => Forecast::first(place_of(report.foreseen_error).round()),
    };
    let mut noise = Noise::new(settings.seed, account.round)?;
    let mut releases = vec![Release::UNANSWERED; report.estimates.len()];
    for (estimate, release) in report.estimates.iter().zip(&mut releases) {
        if account.overfits_left() == 0 || account.queries_left() == 0 {
            break;
        }
        let draw = noise.laplace() as f64 / GRID;
        let (low, high) = estimate.hull();
        let bounded = (high - low).is_finite();
        let answer = Answer::covering(estimate, report, settings, draw, &forecast);
        let choices = (2.0 * answer.half_width / answer.step).floor() + 1.0;
        let cell = Cell {
            guess: estimate.guess,
            value: answer.centre,
            step: answer.step,
            choices: bounded.then_some(choices),
        };
        account.nats += forecast.charge_width(answer.place) + forecast.charge_value(&cell)
            - (if bounded { 1.0 - 3.0 * UNBOUNDED } else { UNBOUNDED }).ln();
        let inside = |value: f64| value.clamp(report.limits.0, report.limits.1);
        let covering = |end: f64, side: f64| {
            if end.is_finite() { answer.centre + side * answer.half_width } else { end }
        };
        *release = Release {
            value: inside(answer.centre),
            overfit: estimate.guess != Some(answer.centre),
            cell: (inside(covering(low, -1.0)), inside(covering(high, 1.0))),
            rate: 0.0,
        };
        account.queries_spent += 1;
        account.overfits_spent += u64::from(release.overfit);
    }
    account.forecasts.insert(report.kind.into(), forecast.numbers());
    Ok(releases)
}

/// Gives every value and interval exactly, and closes `account`. No later query can adapt to them.
pub fn report_exactly(report: &Report, account: &mut Account) -> Vec<Release> {
    let count = report.estimates.len() as u64;
    account.queries_spent += count;
    // That is no code length, which a closed account has no use for. It marks the account as used.
    account.charge_bits(report.kind, Tally { ones: count, bits: count });
    account.closed = true;
    let release = |estimate: &Estimate| {
        let (low, high) = estimate.hull();
        let cell = (low.max(report.limits.0), high.min(report.limits.1));
        Release { value: estimate.value, overfit: true, cell, rate: 0.0 }
    };
    report.estimates.iter().map(release).collect()
}

impl Estimate {
    fn hull(&self) -> (f64, f64) {
        (self.interval.0.min(self.value), self.interval.1.max(self.value))
    }
}

/// A value on a grid, and a half-width.
struct Answer {
    /// Of the half-width on its grid. A place stands for a standard error, so it outlasts the level.
    place: f64,
    half_width: f64,
    step: f64,
    centre: f64,
}

fn place_of(error: f64) -> f64 {
    WIDTHS * error.max(1e-150).log2()
}

impl Answer {
    /// The narrowest answer that covers the interval; or the next, if that has the last one's place
    /// and so costs less. Neither the noise nor the rounding then needs a share of beta.
    fn covering(
        estimate: &Estimate,
        report: &Report,
        settings: &Settings,
        draw: f64,
        forecast: &Forecast,
    ) -> Self {
        let errors = (2.0 * report.level).sqrt();
        let (value, origin) = (estimate.value, estimate.guess.unwrap_or(0.0));
        let (low, high) = match estimate.hull() {
            // An infinite end needs no covering, so the other sets the grid.
            (low, high) if low.is_finite() && high.is_finite() => (low, high),
            (low, _) if low.is_finite() => (low, value),
            (_, high) if high.is_finite() => (value, high),
            _ => (value - errors * report.foreseen_error, value + errors * report.foreseen_error),
        };
        let at = |place: f64| {
            let error = (place / WIDTHS).exp2();
            let half_width = error * errors;
            let step = settings.step.unwrap_or(error.max(half_width / MOST_STEPS));
            // At half a step, an echo is a point of the grid like any other, and no more flattering.
            let leeway = if report.fair_guesses { half_width / 4.0 } else { 0.0 };
            let threshold = settings.threshold.unwrap_or(leeway);
            let gap = value - origin + draw * settings.noise.unwrap_or(NOISE * error);
            let echoes = estimate.guess.is_some() && gap.abs() <= threshold;
            let centre = if echoes { origin } else { origin + (gap / step).round() * step };
            Self { place, half_width, step, centre }
        };
        let covers = |answer: &Self| {
            answer.centre - answer.half_width <= low && high <= answer.centre + answer.half_width
        };
        let least = ((high - low) / 2.0 / errors).max(FINEST * value.abs().max(origin.abs()));
        let (last, spacing) = (forecast.width, forecast.spacing());
        let mut answer = at(last + ((place_of(least) - last) / spacing).floor() * spacing);
        // An infinite half-width covers anything, so this ends.
        while !covers(&answer) && answer.half_width.is_finite() {
            answer = at(answer.place + spacing);
        }
        Some(at(last))
            .filter(|next| next.place == answer.place + spacing && covers(next))
            .unwrap_or(answer)
    }
}
