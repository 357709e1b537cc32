//! What the holdout must say before a batch can be answered: how many rows have a value,
//! and whether the user's code failed on it. Each is charged before the level is set.

use super::accounting::Account;
use crate::{Result, ensure};

/// The names of the tallies.
const COUNTS: [&str; 2] = ["batches short of values", "queries short of values"];
/// A holdout is planned to have this many standard deviations fewer values than the training rows
/// foretell. It then falls short, which costs nats, about once in 30,000 queries.
const MARGIN: f64 = 4.0;

/// The units that have a value. Each slice has one entry a query.
pub struct Counts<'a> {
    pub training: &'a [f64],
    pub training_units: f64,
    pub holdout: &'a [f64],
    pub holdout_units: f64,
}

/// For each query, a number of units that the holdout is sure to have values for.
///
/// Given their count, those units are a sample of the rows that have a value. A bound for that many
/// is tighter than one for fewer, so an answer may use the smaller number.
pub fn count_values(counts: &Counts, account: &mut Account) -> Result<Vec<f64>> {
    let &Counts { training, training_units, holdout, holdout_units } = counts;
    ensure!(training.len() == holdout.len(), "the parts of the batch disagree in size");
    let foreseen = training.iter().any(|&count| count < training_units);
    if !foreseen {
        if holdout.iter().all(|&count| count == holdout_units) {
            return Ok(holdout.to_vec());
        }
        account.charge_surprise();
    }
    let spread = (1.0 / training_units + 1.0 / holdout_units).sqrt();
    let (sure, halvings): (Vec<_>, Vec<_>) = (training.iter().zip(holdout))
        .map(|(trained, &held)| {
            let share = trained / training_units;
            // The floor allows for a gap that the training rows were too few to show.
            let deviation = (share * (1.0 - share)).sqrt().max(spread) * spread;
            let planned = (holdout_units * (share - MARGIN * deviation).max(share / 2.0)).max(1.0);
            let halvings = doublings_to(planned / held.max(0.5));
            ((planned / halvings.exp2()).floor(), halvings)
        })
        .collect();
    account.charge_doublings(COUNTS, &halvings);
    Ok(sure)
}

/// Charges a round that tells only that the user's code failed on the holdout.
///
/// It is refused whenever an answer would have been, since otherwise the error would tell of the
/// failure for nothing: it needs room for `queries` answers, and perhaps for an `overfit`.
pub fn charge_failure(queries: u64, overfit: bool, account: &mut Account) -> Result<()> {
    if overfit {
        account.require_overfits()?;
    }
    account.require_queries(queries)?;
    account.charge_surprise();
    account.pass_round();
    Ok(())
}

/// The least `t >= 0` with `ratio <= 2^t`.
pub(super) fn doublings_to(ratio: f64) -> f64 {
    if ratio > 1.0 { ratio.log2().ceil().max(1.0) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sure_count_is_never_too_many() {
        for (trained, held) in [(1000.0, 999.0), (500.0, 480.0), (500.0, 3.0), (1.0, 0.0)] {
            let (training_units, holdout_units) = (1000.0, 1000.0);
            let counts =
                Counts { training: &[trained], training_units, holdout: &[held], holdout_units };
            let mut account = Account::default();
            let sure = count_values(&counts, &mut account).unwrap()[0];
            assert!(sure <= held && sure >= (held / 2.0 - 1.0) && account.nats > 0.0);
        }
    }
}
