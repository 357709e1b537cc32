//! Confirmation: one bit for each column, and its level.

use super::accounting::{Account, Tally};
use crate::matrix::check_indices;
use crate::{Result, ensure};

/// The share of its beta that a trait gives to a shortlist which was drawn up before the holdout
/// had said anything. Half costs both that list and the other columns ln 2 nats at most.
const FIRST_SHORTLIST: f64 = 0.5;
/// An account's first family of tests has all of beta, since most accounts have no other. All later
/// families together have this share more. A tenth costs the second 3 nats, or 0.7 standard errors.
const LATER_FAMILIES: f64 = 0.1;
/// The tally of the verdicts.
const COLUMNS: &str = "columns";

/// The tests of every column against every trait, on one choice of people, columns and covariates.
pub struct Family {
    /// Its place among the account's families, from 1.
    pub number: u64,
    pub traits: u64,
    /// What had been released when the family was chosen, and so could have steered that choice.
    pub nats: f64,
    /// Whether a first shortlist has taken its share of this trait's beta.
    pub shortlisted: bool,
}

impl Family {
    /// The share of beta for one trait. Over all later families, `1 / (n (n - 1))` sums to 1.
    fn share(&self) -> f64 {
        let number = self.number as f64;
        let later = LATER_FAMILIES / (number * (number - 1.0));
        (if self.number == 1 { 1.0 } else { later }) / self.traits as f64
    }

    /// The level of each end of an interval on a model that the training rows and a recipe fix.
    /// Recipes have a beta of their own, which they share by a code in which this one is `nats` long.
    pub fn recipe_level(&self, nats: f64, beta: f64) -> f64 {
        self.nats + nats + (2.0 / (beta * self.share())).ln()
    }
}

/// Distinct columns that have not been tested yet.
pub struct Shortlist<'a> {
    /// The training t statistic of every column, with NaN for one that cannot be tested.
    pub statistics: &'a [f64],
    pub columns: &'a [i64],
    /// Whether a screen of the training rows drew up the list.
    pub screened: bool,
}

pub struct Levels {
    /// For each column of the shortlist, the logarithm of the growth that confirms it.
    pub levels: Vec<f64>,
    /// The new value of [`Family::shortlisted`].
    pub shortlisted: bool,
}

/// Shares beta out by 1 / (training rank). The training rows fix every share, so one union bound
/// covers all columns of the family, whatever is released after it was chosen.
pub fn column_levels(
    shortlist: &Shortlist,
    family: &Family,
    beta: f64,
    account: &Account,
) -> Result<Levels> {
    let &Shortlist { statistics, columns, screened } = shortlist;
    account.require_open()?;
    check_indices(columns, statistics.len(), "column")?;
    ensure!(family.number > 0 && family.traits > 0, "a family has a number and a trait");
    let strength = |column: usize| statistics[column].abs().max(-1.0);
    let mut order: Vec<usize> = (0..statistics.len()).collect();
    order.sort_by(|&one, &other| strength(other).total_cmp(&strength(one)));
    let mut ranks = vec![0.0; order.len()];
    order.iter().zip(1_u32..).for_each(|(&column, rank)| ranks[column] = f64::from(rank));
    let harmonic: f64 = ranks.iter().map(|rank| 1.0 / rank).sum();

    // Any other list could have been picked with the holdout in view.
    let is_top = order.get(columns.len().wrapping_sub(1)).is_some_and(|&last| {
        columns.iter().all(|&column| strength(column as usize) >= strength(last))
    });
    let is_first = account.nats == 0.0 && (screened || is_top);
    let shortlisted = family.shortlisted || is_first;
    let by_rank = if shortlisted { 1.0 - FIRST_SHORTLIST } else { 1.0 };
    let evenly = if is_first { FIRST_SHORTLIST / columns.len() as f64 } else { 0.0 };
    let level = |&column: &i64| {
        let share = by_rank / (ranks[column as usize] * harmonic) + evenly;
        family.nats - (beta * family.share() * share).ln()
    };
    Ok(Levels { levels: columns.iter().map(level).collect(), shortlisted })
}

/// Charges `account` for a round of verdicts on columns.
pub fn charge_columns(verdicts: &[bool], account: &mut Account) {
    account.pass_round();
    account.charge_bits(COLUMNS, Tally::of(verdicts));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_of_all_families_traits_and_columns_sum_to_their_bound() {
        let statistics = [0.3, -4.0, f64::NAN, 2.0, 2.0];
        let chance = |columns: &[i64], number, shortlisted, nats| {
            let shortlist = Shortlist { statistics: &statistics, columns, screened: false };
            let family = Family { number, traits: 2, nats: 0.0, shortlisted };
            let account = Account { nats, ..Account::default() };
            let found = column_levels(&shortlist, &family, 0.05, &account).unwrap();
            found.levels.iter().map(|level| (-level).exp()).sum::<f64>()
        };
        let first_trait = chance(&[1, 4], 1, false, 0.0) + chance(&[0, 2, 3], 1, true, 1.0);
        let whole = |number| chance(&[0, 1, 2, 3, 4], number, false, 1.0);
        let total = first_trait + whole(1) + 2.0 * (2..10_000).map(whole).sum::<f64>();
        assert!(total <= 0.055 && total > 0.05499, "{total}");
    }
}
