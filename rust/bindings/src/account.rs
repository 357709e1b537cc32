//! The account, as an immutable Python object. Each mechanism returns a new one.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use thresholdout_core::mechanism::accounting::{self, Tally};

use crate::Result;

#[pyclass(frozen, module = "thresholdout._core")]
pub struct Account(pub accounting::Account);

/// For each kind of released bit, the count of ones and the count of all, as a ledger stores them.
type Tallies = BTreeMap<String, [u64; 2]>;
type Forecasts = BTreeMap<String, Vec<f64>>;

#[pymethods]
impl Account {
    #[new]
    #[pyo3(signature = (
        *, overfit_limit, query_limit, round=0, nats=0.0, overfits_spent=0, queries_spent=0,
        closed=false, tallies=Tallies::new(), forecasts=Forecasts::new()
    ))]
    #[expect(clippy::too_many_arguments, reason = "each is a keyword")]
    fn new(
        overfit_limit: u64,
        query_limit: u64,
        round: u64,
        nats: f64,
        overfits_spent: u64,
        queries_spent: u64,
        closed: bool,
        tallies: Tallies,
        forecasts: Forecasts,
    ) -> Result<Self> {
        let tallies = tallies.into_iter().map(|(kind, [ones, bits])| (kind, Tally { ones, bits }));
        let account = accounting::Account {
            round,
            nats,
            overfit_limit,
            query_limit,
            overfits_spent,
            queries_spent,
            closed,
            tallies: tallies.collect(),
            forecasts,
        };
        account.validate()?;
        Ok(Self(account))
    }

    #[getter]
    fn round(&self) -> u64 {
        self.0.round
    }

    #[getter]
    fn nats(&self) -> f64 {
        self.0.nats
    }

    #[getter]
    fn overfit_limit(&self) -> u64 {
        self.0.overfit_limit
    }

    #[getter]
    fn query_limit(&self) -> u64 {
        self.0.query_limit
    }

    #[getter]
    fn overfits_spent(&self) -> u64 {
        self.0.overfits_spent
    }

    #[getter]
    fn queries_spent(&self) -> u64 {
        self.0.queries_spent
    }

    #[getter]
    fn overfits_left(&self) -> u64 {
        self.0.overfits_left()
    }

    #[getter]
    fn can_answer(&self) -> bool {
        self.0.overfits_left() > 0 && self.0.queries_left() > 0
    }

    #[getter]
    fn closed(&self) -> bool {
        self.0.closed
    }

    #[getter]
    fn tallies(&self) -> BTreeMap<&str, [u64; 2]> {
        self.0.tallies.iter().map(|(kind, tally)| (&**kind, [tally.ones, tally.bits])).collect()
    }

    #[getter]
    fn forecasts(&self) -> Forecasts {
        self.0.forecasts.clone()
    }

    #[pyo3(signature = (*, overfit_limit, query_limit))]
    fn with_limits(&self, overfit_limit: u64, query_limit: u64) -> Result<Self> {
        let mut account = self.0.clone();
        account.raise_limits(overfit_limit, query_limit)?;
        Ok(Self(account))
    }
}
