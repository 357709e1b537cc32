//! Confirmation: one bit for each claim about a model, or for each column, and its level.

use super::accounting::{Account, Disclosure, Tally};
use super::betting::{Turn, wins};
use crate::matrix::check_indices;
use crate::tile::Runtime;
use crate::{Result, ensure};

/// The share of its beta that a trait gives to a shortlist which was drawn up before the holdout
/// had said anything. Half costs both that list and the other columns ln 2 nats at most.
const FIRST_SHORTLIST: f64 = 0.5;
/// An account's first family of tests has all of beta, since most accounts have no other. All later
/// families together have this share more. A tenth costs the second 3 nats, or 0.7 standard errors.
const LATER_FAMILIES: f64 = 0.1;
/// The tallies of the two kinds of verdict.
const CLAIMS: &str = "claims";
const COLUMNS: &str = "columns";

/// Claims that the population's mean of some values is better than `mark`.
pub struct Claims<'a> {
    /// For each claim, one value a training unit. A unit that is left out has NaN.
    pub training: &'a [f64],
    /// For each claim, one value a holdout unit, in the order of play.
    pub holdout: &'a [f64],
    pub low: &'a [f64],
    pub high: &'a [f64],
    pub mark: f64,
    pub greater_is_better: bool,
    pub disclosure: Option<&'a Disclosure>,
}

/// Tests each claim at a level that covers all that `account` has released, and charges it.
pub fn confirm_claims(
    runtime: &Runtime,
    claims: &Claims,
    beta: f64,
    account: &mut Account,
) -> Result<Vec<bool>> {
    let &Claims { training, holdout, low, high, mark, greater_is_better, disclosure } = claims;
    let count = low.len();
    ensure!(
        count > 0 && high.len() == count && training.len() % count + holdout.len() % count == 0,
        "the parts of the claims disagree in size"
    );
    account.require_open()?;
    account.round += 1;
    account.disclose(disclosure);
    let level = account.sampling_level(count as f64, beta);
    let (trained, units) = (training.len() / count, holdout.len() / count);
    let verdicts = runtime.map(holdout.len() * 64, 0..count, |at| {
        let (sign, worst) = if greater_is_better { (1.0, low[at]) } else { (-1.0, high[at]) };
        let gains = |values| gains_over(values, mark, sign);
        let squares = gains(&training[at * trained..][..trained]).map(|gain| gain * gain);
        // The training rows may have missed a value at a bound, which one unit would have shown.
        let variance = squares.sum::<f64>().max((high[at] - low[at]).powi(2)) / trained as f64;
        let risk = (sign * (mark - worst)).max(0.0);
        let gains = gains(&holdout[at * units..][..units]);
        wins(&gains.map(|gain| Turn { gain, risk, variance }).collect::<Vec<_>>(), level)
    });
    account.charge_bits(CLAIMS, Tally::of(&verdicts));
    Ok(verdicts)
}

/// A unit with no value gains nothing, so the claim is about those that have one.
fn gains_over(values: &[f64], mark: f64, sign: f64) -> impl Iterator<Item = f64> {
    values.iter().map(move |value| if value.is_nan() { 0.0 } else { sign * (value - mark) })
}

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
    account.round += 1;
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
