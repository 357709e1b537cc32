//! What the holdout must say before a batch can be answered.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use thresholdout_core::mechanism::disclosures::{self, Counts, Reach};

use crate::account::Account;
use crate::{Array, Result, entries};

#[pyclass(frozen, get_all, module = "thresholdout._core")]
pub struct Followed {
    account: Py<Account>,
    low: Py<PyArray1<f64>>,
    high: Py<PyArray1<f64>>,
}

#[pyfunction]
#[pyo3(signature = (*, centre, low, high, least, greatest, account))]
pub fn follow_bounds(
    py: Python,
    centre: Array,
    low: Array,
    high: Array,
    least: Array,
    greatest: Array,
    account: &Account,
) -> Result<Followed> {
    let reach = Reach {
        centre: entries(&centre)?,
        low: entries(&low)?,
        high: entries(&high)?,
        least: entries(&least)?,
        greatest: entries(&greatest)?,
    };
    let mut account = account.0.clone();
    let bounds = disclosures::follow_bounds(&reach, &mut account)?;
    Ok(Followed {
        account: Py::new(py, Account(account))?,
        low: bounds.low.into_pyarray(py).unbind(),
        high: bounds.high.into_pyarray(py).unbind(),
    })
}

#[pyclass(frozen, get_all, module = "thresholdout._core")]
pub struct Counted {
    account: Py<Account>,
    counts: Py<PyArray1<f64>>,
}

#[pyfunction]
#[pyo3(signature = (*, training, training_units, holdout, holdout_units, account))]
pub fn count_values(
    py: Python,
    training: Array,
    training_units: f64,
    holdout: Array,
    holdout_units: f64,
    account: &Account,
) -> Result<Counted> {
    let (training, holdout) = (entries(&training)?, entries(&holdout)?);
    let mut account = account.0.clone();
    let counts = Counts { training, training_units, holdout, holdout_units };
    let counts = disclosures::count_values(&counts, &mut account)?.into_pyarray(py).unbind();
    Ok(Counted { account: Py::new(py, Account(account))?, counts })
}

#[pyfunction]
#[pyo3(signature = (*, queries, overfit, account))]
pub fn charge_failure(queries: u64, overfit: bool, account: &Account) -> Result<Account> {
    let mut account = account.0.clone();
    disclosures::charge_failure(queries, overfit, &mut account)?;
    Ok(Account(account))
}
