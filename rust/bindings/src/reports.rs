//! Rounds about models. Each struct reads the Python class of its name, field by field.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use thresholdout_core::ensure;
use thresholdout_core::mechanism::noise::Noise;
use thresholdout_core::mechanism::ratio::{self, Ratio};
use thresholdout_core::mechanism::report::{self as reports, Estimate};
use thresholdout_core::mechanism::{accounting, estimand, planning};

use crate::account::Account;
use crate::mechanisms::{Answered, Intervals, Settings};
use crate::{Array, Result, Vector, entries, runtime};

#[pyclass(frozen, get_all, module = "thresholdout._core")]
pub struct Opened {
    account: Py<Account>,
    level: Option<f64>,
}

fn opened(
    py: Python,
    account: &Account,
    open: impl FnOnce(&mut accounting::Account) -> thresholdout_core::Result<Option<f64>>,
) -> Result<Opened> {
    let mut account = account.0.clone();
    let level = open(&mut account)?;
    Ok(Opened { account: Py::new(py, Account(account))?, level })
}

#[pyfunction]
#[pyo3(signature = (*, count, beta, account))]
pub fn open_query(py: Python, count: u64, beta: f64, account: &Account) -> Result<Opened> {
    opened(py, account, |account| reports::open_query(count, beta, account).map(Some))
}

#[pyfunction]
#[pyo3(signature = (*, count, beta, account))]
pub fn open_final(py: Python, count: u64, beta: f64, account: &Account) -> Result<Opened> {
    opened(py, account, |account| reports::open_final(count, beta, account).map(Some))
}

#[pyfunction]
#[pyo3(signature = (*, count, beta, account))]
pub fn open_claims(py: Python, count: u64, beta: f64, account: &Account) -> Result<Opened> {
    opened(py, account, |account| reports::open_claims(count, beta, account).map(Some))
}

#[derive(FromPyObject)]
pub struct Challenge {
    lead: f64,
    standard_error: f64,
}

#[pyfunction]
#[pyo3(signature = (*, count, challenge, beta, account))]
pub fn open_selection(
    py: Python,
    count: u64,
    challenge: Option<Challenge>,
    beta: f64,
    account: &Account,
) -> Result<Opened> {
    let challenge = challenge
        .map(|Challenge { lead, standard_error }| reports::Challenge { lead, standard_error });
    opened(py, account, |account| reports::open_selection(count, challenge, beta, account))
}

#[pyfunction]
#[pyo3(signature = (*, verdicts, account))]
pub fn charge_claims(verdicts: Array<bool>, account: &Account) -> Result<Account> {
    let mut account = account.0.clone();
    reports::charge_claims(entries(&verdicts)?, &mut account);
    Ok(Account(account))
}

#[pyfunction]
#[pyo3(signature = (*, count, account))]
pub fn charge_choice(count: u64, account: &Account) -> Account {
    let mut account = account.0.clone();
    reports::charge_choice(count, &mut account);
    Account(account)
}

/// An order of play. Its stream is not the one that gives the round's noise.
#[pyfunction]
#[pyo3(signature = (*, count, seed, round))]
pub fn shuffled(py: Python, count: usize, seed: Option<u64>, round: u64) -> Result<Vector<i64>> {
    Ok(Noise::new(seed, !round)?.shuffled(count).into_pyarray(py))
}

#[derive(FromPyObject)]
pub struct Target<'py> {
    sums: Array<'py>,
    squares: Array<'py>,
}

#[derive(FromPyObject)]
pub struct Term<'py> {
    top: Array<'py>,
    bottom: Array<'py>,
    limits: (f64, f64),
    greatest_bottom: Option<f64>,
    least_reach: f64,
    foreseen: (f64, f64),
    coefficient: f64,
    root: bool,
    target: Option<Target<'py>>,
}

impl Term<'_> {
    fn borrow(&self) -> Result<estimand::Term<'_>> {
        let &Self { limits, greatest_bottom, least_reach, foreseen, coefficient, root, .. } = self;
        let (top, bottom) = (entries(&self.top)?, entries(&self.bottom)?);
        let target = match &self.target {
            Some(Target { sums, squares }) => {
                Some(estimand::Target { sums: entries(sums)?, squares: entries(squares)? })
            }
            None => None,
        };
        let ratio = Ratio { top, bottom, limits, greatest_bottom, least_reach, foreseen };
        Ok(estimand::Term { ratio, coefficient, root, target })
    }
}

#[derive(FromPyObject)]
pub struct Estimand<'py> {
    constant: f64,
    terms: Vec<Term<'py>>,
}

#[pyfunction]
#[pyo3(signature = (*, estimands, level))]
pub fn estimand_intervals(py: Python, estimands: Vec<Estimand>, level: f64) -> Result<Intervals> {
    let mut borrowed = Vec::new();
    for Estimand { constant, terms } in &estimands {
        let terms = terms.iter().map(Term::borrow).collect::<Result<_>>()?;
        borrowed.push(estimand::Estimand { constant: *constant, terms });
    }
    let runtime = runtime(py)?;
    let ends = py.detach(|| estimand::intervals(&runtime, &borrowed, level))?;
    Ok(Intervals::new(py, ends.into_iter().collect()))
}

#[derive(FromPyObject)]
pub struct Report<'py> {
    kind: String,
    value: Array<'py>,
    low: Array<'py>,
    high: Array<'py>,
    /// NaN where there is none.
    guess: Array<'py>,
    limits: (f64, f64),
    level: f64,
    foreseen_error: f64,
    fair_guesses: bool,
}

#[pyfunction]
#[pyo3(signature = (*, report, settings, account, exactly))]
pub fn report(
    py: Python,
    report: Report,
    settings: Settings,
    account: &Account,
    exactly: bool,
) -> Result<Answered> {
    let Report { limits, level, foreseen_error, fair_guesses, .. } = report;
    let (value, guess) = (entries(&report.value)?, entries(&report.guess)?);
    let (low, high) = (entries(&report.low)?, entries(&report.high)?);
    ensure!(
        [guess, low, high].iter().all(|field| field.len() == value.len()) && limits.0 <= limits.1,
        "the parts of a report disagree"
    );
    let estimate = |at: usize| Estimate {
        value: value[at],
        interval: (low[at], high[at]),
        guess: Some(guess[at]).filter(|guess| !guess.is_nan()),
    };
    let (kind, estimates) = (&report.kind, &(0..value.len()).map(estimate).collect::<Vec<_>>());
    let report = reports::Report { kind, estimates, limits, level, foreseen_error, fair_guesses };
    let mut account = account.0.clone();
    let releases = if exactly {
        reports::report_exactly(&report, &mut account)
    } else {
        reports::report(&report, &settings.into(), &mut account)?
    };
    let first = releases.first().map_or(f64::NAN, |first| (first.cell.1 - first.cell.0) / 2.0);
    Answered::new(py, Account(account), &releases, first)
}

#[pyfunction]
#[pyo3(signature = (*, count, models, account))]
pub fn foresee_selections(count: u64, models: u64, account: &Account) -> Account {
    let mut account = account.0.clone();
    planning::foresee_selections(count, models, &mut account);
    Account(account)
}

#[pyfunction]
#[pyo3(signature = (*, models, beta, account))]
pub fn foreseen_errors(models: u64, beta: f64, account: &Account) -> f64 {
    planning::foreseen_errors(models, beta, &account.0)
}

#[pyfunction]
pub fn pilot_units(units: usize) -> usize {
    ratio::pilot_units(units)
}
