//! Thresholdout and its noise. Each struct reads the Python class of its name, field by field.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use thresholdout_core::ensure;
use thresholdout_core::mechanism::noise::{GRID, Noise};
use thresholdout_core::mechanism::privacy;
use thresholdout_core::mechanism::thresholdout::{self, Batch, Release};

use crate::account::Account;
use crate::{Array, Result, Vector, entries, optional};

#[derive(FromPyObject)]
pub struct Expected<'py> {
    mean: Array<'py>,
    variance: Array<'py>,
    low: Array<'py>,
    high: Array<'py>,
    guess: Option<Array<'py>>,
    units: f64,
}

#[derive(FromPyObject)]
pub struct Observed<'py> {
    mean: Array<'py>,
    square: Option<Array<'py>>,
    units: f64,
    counts: Option<Array<'py>>,
    rounding: f64,
}

#[derive(FromPyObject)]
pub struct Settings {
    threshold: Option<f64>,
    noise: Option<f64>,
    step: Option<f64>,
    beta: f64,
    each_epsilon: Option<f64>,
    seed: Option<u64>,
}

impl From<Settings> for thresholdout::Settings {
    fn from(Settings { threshold, noise, step, beta, each_epsilon, seed }: Settings) -> Self {
        Self { threshold, noise, step, beta, each_epsilon, seed }
    }
}

#[derive(FromPyObject)]
pub struct Releases<'py> {
    value: Array<'py>,
    cell_low: Array<'py>,
    cell_high: Array<'py>,
    rate: Array<'py>,
    low: Array<'py>,
    high: Array<'py>,
}

#[pyclass(frozen, get_all, module = "thresholdout._core")]
pub struct Answered {
    account: Py<Account>,
    value: Py<PyArray1<f64>>,
    overfit: Py<PyArray1<bool>>,
    cell_low: Py<PyArray1<f64>>,
    cell_high: Py<PyArray1<f64>>,
    rate: Py<PyArray1<f64>>,
    /// A typical half-width, for the log.
    half_width: f64,
}

#[pyfunction]
#[pyo3(signature = (*, kind, expected, observed, settings, account, exactly))]
pub fn answer(
    py: Python,
    kind: &str,
    expected: Expected,
    observed: Observed,
    settings: Settings,
    account: &Account,
    exactly: bool,
) -> Result<Answered> {
    let batch = Batch {
        kind,
        expected: thresholdout::Expected {
            mean: entries(&expected.mean)?,
            variance: entries(&expected.variance)?,
            low: entries(&expected.low)?,
            high: entries(&expected.high)?,
            guess: optional(&expected.guess)?,
            units: expected.units,
        },
        observed: thresholdout::Observed {
            mean: entries(&observed.mean)?,
            square: optional(&observed.square)?,
            units: observed.units,
            counts: optional(&observed.counts)?,
            rounding: observed.rounding,
        },
    };
    let settings = thresholdout::Settings::from(settings);
    let mut account = account.0.clone();
    let releases = if exactly {
        thresholdout::answer_exactly(&batch, settings.beta, &mut account)?
    } else {
        thresholdout::answer(&batch, &settings, &mut account)?
    };
    let half_width = thresholdout::typical_half_width(&releases, &batch.expected);
    Answered::new(py, Account(account), &releases, half_width)
}

impl Answered {
    pub fn new(
        py: Python,
        account: Account,
        releases: &[Release],
        half_width: f64,
    ) -> Result<Self> {
        let field = |get: fn(&Release) -> f64| PyArray1::from_iter(py, releases.iter().map(get));
        let overfit = releases.iter().map(|release| release.overfit);
        Ok(Self {
            account: Py::new(py, account)?,
            value: field(|release| release.value).unbind(),
            overfit: PyArray1::from_iter(py, overfit).unbind(),
            cell_low: field(|release| release.cell.0).unbind(),
            cell_high: field(|release| release.cell.1).unbind(),
            rate: field(|release| release.rate).unbind(),
            half_width,
        })
    }
}

#[pyclass(frozen, get_all, module = "thresholdout._core")]
pub struct Intervals {
    low: Py<PyArray1<f64>>,
    high: Py<PyArray1<f64>>,
}

impl Intervals {
    pub fn new(py: Python, (low, high): (Vec<f64>, Vec<f64>)) -> Self {
        Self { low: low.into_pyarray(py).unbind(), high: high.into_pyarray(py).unbind() }
    }
}

#[pyfunction]
pub fn intervals(py: Python, releases: Releases) -> Result<Intervals> {
    let (value, rate) = (entries(&releases.value)?, entries(&releases.rate)?);
    let (cell_low, cell_high) = (entries(&releases.cell_low)?, entries(&releases.cell_high)?);
    let (low, high) = (entries(&releases.low)?, entries(&releases.high)?);
    ensure!(
        [rate, cell_low, cell_high, low, high].iter().all(|field| field.len() == value.len()),
        "the parts of the releases disagree in size"
    );
    let interval = |at: usize| {
        let cell = (cell_low[at], cell_high[at]);
        Release { value: value[at], overfit: false, cell, rate: rate[at] }
            .interval((low[at], high[at]))
    };
    Ok(Intervals::new(py, py.detach(|| (0..value.len()).map(interval).collect())))
}

#[pyfunction]
#[pyo3(signature = (*, kind, queries, overfits, batches))]
pub fn typical_account(kind: &str, queries: u64, overfits: u64, batches: u64) -> Result<Account> {
    Ok(Account(thresholdout::typical_account(kind, queries, overfits, batches)?))
}

#[pyfunction]
#[pyo3(signature = (*, epsilon, overfits, delta))]
pub fn each_epsilon(epsilon: f64, overfits: u64, delta: f64) -> Result<f64> {
    Ok(privacy::each_epsilon(epsilon, overfits, delta)?)
}

/// Draws of Laplace noise with scale 1.
#[pyfunction]
#[pyo3(signature = (count, seed=None))]
pub fn laplace(py: Python, count: u32, seed: Option<u64>) -> Result<Vector<f64>> {
    let mut noise = Noise::new(seed, 0)?;
    Ok(py
        .detach(|| (0..count).map(|_| noise.laplace() as f64 / GRID).collect::<Vec<_>>())
        .into_pyarray(py))
}

/// Whether fresh Laplace noise with scale 1 exceeds each margin.
#[pyfunction]
#[pyo3(signature = (margins, seed=None))]
pub fn exceeds<'py>(
    py: Python<'py>,
    margins: Array,
    seed: Option<u64>,
) -> Result<Vector<'py, bool>> {
    let (margins, mut noise) = (entries(&margins)?, Noise::new(seed, 0)?);
    Ok(py
        .detach(|| {
            margins.iter().map(|margin| noise.exceeds((margin * GRID) as i64)).collect::<Vec<_>>()
        })
        .into_pyarray(py))
}
