//! What the holdout must say before a batch can be answered.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use thresholdout_core::mechanism::disclosures::{self, Counts};

use crate::account::Account;
use crate::{Array, Result, entries};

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
