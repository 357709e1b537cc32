//! Typical costs and widths of answers about models. Nothing here is released or charged.

use super::accounting::{Account, UNLIMITED};
use super::report::charge_choice;
use crate::stats::level_quantile;

/// The nats of a typical answer about a model, as `benches/choosing.py` measures them.
const TYPICAL_NATS: f64 = 4.0;

/// Charges `account` for `count` typical selections, each among `models`.
pub fn foresee_selections(count: u64, models: u64, account: &mut Account) {
    account.round = account.round.saturating_add(count).min(UNLIMITED);
    account.nats += count as f64 * (TYPICAL_NATS + (models.max(1) as f64).ln());
}

/// The typical half-width, in standard errors, of the next selection among `models`.
pub fn foreseen_errors(models: u64, beta: f64, account: &Account) -> f64 {
    let mut next = account.clone();
    next.round += 1;
    charge_choice(models, &mut next);
    let level = next.sampling_level(2.0, beta);
    let quantile = level_quantile(level);
    // What the bets, the grids and the rounding add on 10,000 rows, by `benches/choosing.py`.
    1.15 * quantile + 0.35
}
