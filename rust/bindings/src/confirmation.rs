//! Confirmation of columns. Each struct reads the Python class of its name.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use thresholdout_core::mechanism::{confirmation, figures, independence};

use crate::account::Account;
use crate::{Array, Result, Vector, entries, runtime};

#[derive(FromPyObject)]
pub struct Shortlist<'py> {
    statistics: Array<'py>,
    columns: Array<'py, i64>,
    screened: bool,
}

#[derive(FromPyObject)]
pub struct Family {
    number: u64,
    traits: u64,
    nats: f64,
    shortlisted: bool,
}

impl From<Family> for confirmation::Family {
    fn from(Family { number, traits, nats, shortlisted }: Family) -> Self {
        Self { number, traits, nats, shortlisted }
    }
}

#[pyfunction]
#[pyo3(signature = (*, nats, family, beta))]
pub fn recipe_level(nats: f64, family: Family, beta: f64) -> f64 {
    confirmation::Family::from(family).recipe_level(nats, beta)
}

#[pyfunction]
#[pyo3(signature = (*, figures, account))]
pub fn release_figures<'py>(
    py: Python<'py>,
    figures: Array,
    account: &Account,
) -> Result<(Vector<'py, f64>, Account)> {
    let (mut figures, mut account) = (entries(&figures)?.to_vec(), account.0.clone());
    figures::release_figures(&mut figures, &mut account)?;
    Ok((figures.into_pyarray(py), Account(account)))
}

#[pyclass(frozen, get_all, module = "thresholdout._core")]
pub struct Levels {
    levels: Py<PyArray1<f64>>,
    shortlisted: bool,
}

#[pyfunction]
#[pyo3(signature = (*, shortlist, family, beta, account))]
pub fn column_levels(
    py: Python,
    shortlist: Shortlist,
    family: Family,
    beta: f64,
    account: &Account,
) -> Result<Levels> {
    let shortlist = confirmation::Shortlist {
        statistics: entries(&shortlist.statistics)?,
        columns: entries(&shortlist.columns)?,
        screened: shortlist.screened,
    };
    let found = confirmation::column_levels(&shortlist, &family.into(), beta, &account.0)?;
    Ok(Levels { levels: found.levels.into_pyarray(py).unbind(), shortlisted: found.shortlisted })
}

#[pyfunction]
#[pyo3(signature = (*, verdicts, account))]
pub fn charge_columns(verdicts: Array<bool>, account: &Account) -> Result<Account> {
    let mut account = account.0.clone();
    confirmation::charge_columns(entries(&verdicts)?, &mut account);
    Ok(Account(account))
}

#[derive(FromPyObject)]
pub struct Cohort<'py> {
    cells: Array<'py>,
    target: Array<'py>,
    basis: Array<'py>,
    weights: Array<'py>,
    turns: Array<'py, i64>,
    units: usize,
}

impl Cohort<'_> {
    fn borrow(&self) -> Result<independence::Cohort<'_>> {
        Ok(independence::Cohort {
            cells: entries(&self.cells)?,
            target: entries(&self.target)?,
            basis: entries(&self.basis)?,
            weights: entries(&self.weights)?,
            turns: entries(&self.turns)?,
            units: self.units,
        })
    }
}

#[pyfunction]
#[pyo3(signature = (*, training, holdout, signs, levels, binary, skewed, covariates))]
#[expect(clippy::too_many_arguments, reason = "each is a keyword")]
pub fn confirm_columns<'py>(
    py: Python<'py>,
    training: Cohort,
    holdout: Cohort,
    signs: Array,
    levels: Array,
    binary: bool,
    skewed: bool,
    covariates: usize,
) -> Result<Vector<'py, bool>> {
    let (runtime, training, holdout) = (runtime(py)?, training.borrow()?, holdout.borrow()?);
    let (signs, levels) = (entries(&signs)?, entries(&levels)?);
    let bets = independence::Bets { signs, levels, binary, skewed, covariates };
    let verdicts =
        py.detach(|| independence::confirm_columns(&runtime, &training, &holdout, &bets));
    Ok(verdicts?.into_pyarray(py))
}
