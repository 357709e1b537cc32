//! The account of one holdout: its limits, its spending, and the information that it has released.
//!
//! Information is the length in nats of a prefix code for all released symbols. By Kraft's
//! inequality, a bound that holds at that many more nats holds for every possible history at once.

use std::collections::BTreeMap;
use std::f64::consts::PI;

use statrs::function::gamma::ln_gamma;

use super::forecast::Forecast;
use crate::{Error, Result, ensure};

/// Stands for no limit. Sums of two still fit in SQLite's integers.
pub const UNLIMITED: u64 = 1 << 62;
/// The share of beta that covers sampling; the rest covers the noise. Laplace tails are so light
/// that a tenth costs them little, and it costs the sampling bound 0.1 nats.
pub const SAMPLING_SHARE: f64 = 0.9;

/// The weight that the code gives to all surprises of all rounds, beyond a total of 1. The noise
/// leaves a quarter of its share of beta unused, and that pays for `exp(0.025) - 1` more of the rest.
pub const SURPRISE_CHANCE: f64 = 0.025;
/// The kinds of surprise: a failure on holdout rows, and rows with no value.
const SURPRISES: f64 = 2.0;
/// The tally that counts the rounds which reported no interval.
const SILENT: &str = "silent rounds";

/// The count of ones among the bits of one kind that have been released.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub ones: u64,
    pub bits: u64,
}

impl Tally {
    pub fn of(bits: &[bool]) -> Self {
        Self { ones: bits.iter().filter(|&&bit| bit).count() as u64, bits: bits.len() as u64 }
    }

    /// The code length of these bits under the Krichevsky-Trofimov predictor.
    fn nats(self) -> f64 {
        let (ones, bits) = (self.ones as f64, self.bits as f64);
        PI.ln() + ln_gamma(bits + 1.0) - ln_gamma(ones + 0.5) - ln_gamma(bits - ones + 0.5)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Account {
    /// The number of rounds so far. A round is any release, a failure or a change of limits.
    pub round: u64,
    pub nats: f64,
    pub overfit_limit: u64,
    pub query_limit: u64,
    pub overfits_spent: u64,
    pub queries_spent: u64,
    /// Whether exact answers have ended the account.
    pub closed: bool,
    /// Ledgers store these names, so they are part of the ledger format.
    pub tallies: BTreeMap<String, Tally>,
    /// For each kind of answer about a model, the numbers of its [`Forecast`].
    pub forecasts: BTreeMap<String, Vec<f64>>,
}

impl Account {
    pub fn new(overfit_limit: u64, query_limit: u64) -> Self {
        Self { overfit_limit, query_limit, ..Self::default() }
    }

    /// Refuses an account that no series of rounds could have produced.
    pub fn validate(&self) -> Result<()> {
        let spending =
            [(self.overfits_spent, self.overfit_limit), (self.queries_spent, self.query_limit)];
        let tallies = self.tallies.values().map(|tally| (tally.ones, tally.bits));
        ensure!(
            self.nats >= 0.0
                && self.round < UNLIMITED
                && tallies.chain(spending).all(|(part, whole)| part <= whole && whole <= UNLIMITED),
            "the counts of the account are impossible"
        );
        self.forecasts.values().try_for_each(|numbers| Forecast::from_numbers(numbers).map(drop))
    }

    pub fn overfits_left(&self) -> u64 {
        if self.closed { 0 } else { self.overfit_limit - self.overfits_spent }
    }

    pub fn queries_left(&self) -> u64 {
        if self.closed { 0 } else { self.query_limit - self.queries_spent }
    }

    pub fn require_open(&self) -> Result<()> {
        require(!self.closed, || {
            "the account is closed: its final figure has been released, and an account has only one"
                .into()
        })
    }

    /// Requires room for one more overfit.
    pub fn require_overfits(&self) -> Result<()> {
        self.require_open()?;
        require(self.overfits_left() > 0, || {
            format!("all {} overfits of the budget are spent", self.overfit_limit)
        })
    }

    /// Requires room for `count` more answers.
    pub fn require_queries(&self, count: u64) -> Result<()> {
        self.require_open()?;
        let (left, limit) = (self.queries_left(), self.query_limit);
        require(left >= count, || match left {
            0 => format!("all {limit} queries of the budget are spent"),
            _ => format!("this needs {count} queries, and the budget has {left} left"),
        })
    }

    /// Intervals stay valid under higher limits, since they widen with what is released.
    pub fn raise_limits(&mut self, overfit_limit: u64, query_limit: u64) -> Result<()> {
        self.require_open()?;
        ensure!(
            overfit_limit >= self.overfit_limit && query_limit >= self.query_limit,
            "limits can only be raised"
        );
        (self.overfit_limit, self.query_limit) = (overfit_limit, query_limit);
        self.pass_round();
        self.validate()
    }

    pub fn tally(&self, kind: &str) -> Tally {
        self.tallies.get(kind).copied().unwrap_or_default()
    }

    /// Charges for `new` bits, by a code that has learnt from the earlier bits of their kind.
    ///
    /// Contract: never less than the exact cost.
    pub fn charge_bits(&mut self, kind: &str, new: Tally) {
        if new.bits == 0 {
            return;
        }
        let before = self.tally(kind);
        let after = Tally { ones: before.ones + new.ones, bits: before.bits + new.bits };
        // The log-gammas are good to about 1e-15 of their size, so this covers their rounding.
        let rounding = 1e-14 * ln_gamma(after.bits as f64 + 1.0) + 1e-12;
        self.nats += after.nats() - before.nats() + rounding;
        self.tallies.insert(kind.into(), after);
    }

    /// Charges for one of `ties` symbols that share the whole number `rank >= 1`. The code gives a
    /// rank the chance `1 / (rank (rank + 1))`, which sums to 1.
    pub fn charge_rank(&mut self, rank: f64, ties: f64) {
        self.nats += (ties * rank * (rank + 1.0)).ln();
    }

    /// Charges for whole numbers that are mostly zero: a flag for any that is not, then if so a flag
    /// for each, and the size of those that are not. `kinds` name the tallies of the two flags.
    pub fn charge_doublings(&mut self, kinds: [&str; 2], doublings: &[f64]) {
        let ones = doublings.iter().filter(|&&count| count > 0.0).count() as u64;
        let bits = doublings.len() as u64;
        self.charge_bits(kinds[0], Tally { ones: ones.min(1), bits: bits.min(1) });
        if ones > 0 {
            self.charge_bits(kinds[1], Tally { ones, bits });
        }
        doublings
            .iter()
            .filter(|&&count| count > 0.0)
            .for_each(|&count| self.charge_rank(count, 1.0));
    }

    /// Charges for an event of the next round whose absence is free, being all but certain.
    pub fn charge_surprise(&mut self) {
        self.charge_rank(self.round as f64 + 1.0, SURPRISES / SURPRISE_CHANCE);
    }

    /// Counts a round that reports no interval, and so takes no share of beta.
    pub fn pass_round(&mut self) {
        self.round += 1;
        self.tallies.entry(SILENT.into()).or_default().bits += 1;
    }

    /// The number of rounds that have taken a share of beta.
    pub fn reports(&self) -> f64 {
        self.round.saturating_sub(self.tally(SILENT).bits).max(1) as f64
    }

    /// `ln(1 / chance)` for each of `events` in this round, if all rounds together may use `chance`.
    pub fn union_level(&self, events: f64, chance: f64) -> f64 {
        (events * self.reports() * (self.reports() + 1.0) / chance).ln()
    }

    /// The level for each of `events` that concern the sample, and that the past may have chosen.
    pub fn sampling_level(&self, events: f64, beta: f64) -> f64 {
        self.nats + self.union_level(events, SAMPLING_SHARE * beta)
    }
}

fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Exhausted(message())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn charges_are_a_probability_over_histories() {
        let chance = |history: u32| {
            let mut account = Account::default();
            (0..10).for_each(|at| account.charge_bits("a", Tally::of(&[history >> at & 1 == 1])));
            (-account.nats).exp()
        };
        let total: f64 = (0..1024).map(chance).sum();
        assert!(total <= 1.0 && total > 1.0 - 1e-9);
    }
}
