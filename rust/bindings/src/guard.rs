//! The mechanism, its noise and its tests.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;
use thresholdout_core::betting::{self, Games};
use thresholdout_core::ensure;
use thresholdout_core::interval::Tally;
use thresholdout_core::mechanism::{self, Account, Batch, Release, Settings};
use thresholdout_core::noise::{GRID, Noise};

use crate::{Array, Result, entries, optional, runtime};

/// Ones, then bits.
type Counts = (u64, u64);
/// The nats, the overfits and queries left, and the three tallies of [`Account`].
type State = (f64, u64, u64, Counts, Counts, Counts);

/// Mirrors `thresholdout._queries.base.Batch`.
#[derive(FromPyObject)]
pub struct Measured<'py>(
    Array<'py>,
    Array<'py>,
    Array<'py>,
    Array<'py>,
    Array<'py>,
    Option<Array<'py>>,
    f64,
    f64,
    f64,
);

/// Threshold, noise, step, beta, privacy and seed.
#[derive(FromPyObject)]
pub struct Chosen(Option<f64>, Option<f64>, Option<f64>, f64, Option<f64>, Option<u64>);

fn tally((ones, bits): Counts) -> Result<Tally> {
    ensure!(ones <= bits && bits < 1 << 62, "the counts {ones} of {bits} are impossible");
    Ok(Tally { ones, bits })
}

/// Returns the releases, the new state, and the typical half-width for the log.
#[pyfunction]
pub fn answer<'py>(
    py: Python<'py>,
    batch: Measured,
    guess: Option<Array>,
    settings: Chosen,
    round: u64,
    state: State,
) -> Result<(Bound<'py, PyArray2<f64>>, State, f64)> {
    let batch = Batch {
        mean: entries(&batch.0)?,
        variance: entries(&batch.1)?,
        low: entries(&batch.2)?,
        high: entries(&batch.3)?,
        guess: optional(&guess)?,
        holdout_mean: entries(&batch.4)?,
        holdout_square: optional(&batch.5)?,
        training_units: batch.6,
        holdout_units: batch.7,
        rounding: batch.8,
    };
    let Chosen(threshold, noise, step, beta, privacy, seed) = settings;
    let mut account = Account {
        round,
        nats: state.0,
        overfits_left: state.1,
        queries_left: state.2,
        overfits: tally(state.3)?,
        wide_batches: tally(state.4)?,
        wide_queries: tally(state.5)?,
    };
    let output = PyArray2::zeros(py, [batch.mean.len(), size_of::<Release>() / 8], false);
    let mut borrowed = output.readwrite();
    let releases = borrowed.as_slice_mut().map_err(PyErr::from)?.as_chunks_mut().0;
    mechanism::answer(
        &batch,
        &Settings { threshold, noise, step, beta, privacy, seed },
        &mut account,
        releases,
    )?;

    let answered = (state.2 - account.queries_left) as usize;
    let sample = (0..answered).step_by(answered.div_ceil(16).max(1));
    let widths = sample
        .clone()
        .map(|at| mechanism::interval(&releases[at], (batch.low[at], batch.high[at])));
    let half_width = widths.map(|(low, high)| high - low).sum::<f64>() / (2 * sample.len()) as f64;
    let counts = |tally: Tally| (tally.ones, tally.bits);
    let state = (
        account.nats,
        account.overfits_left,
        account.queries_left,
        counts(account.overfits),
        counts(account.wide_batches),
        counts(account.wide_queries),
    );
    Ok((output, state, half_width))
}

/// The lower ends, then the upper ends.
#[pyfunction]
pub fn intervals<'py>(
    py: Python<'py>,
    releases: Array,
    low: Array,
    high: Array,
) -> Result<Bound<'py, PyArray2<f64>>> {
    let (releases, low, high) =
        (entries(&releases)?.as_chunks().0, entries(&low)?, entries(&high)?);
    ensure!(
        releases.len() == low.len() && low.len() == high.len(),
        "each release needs its bounds"
    );
    let (mut ends, upper): (Vec<_>, Vec<_>) = py.detach(|| {
        (0..low.len()).map(|at| mechanism::interval(&releases[at], (low[at], high[at]))).collect()
    });
    ends.extend(upper);
    Ok(ends.into_pyarray(py).reshape([2, low.len()])?)
}

/// The cost in nats of releasing `new` bits after the `earlier` ones of their kind.
#[pyfunction]
pub fn charge_bits(earlier: Counts, new: Counts) -> Result<f64> {
    let new = tally(new)?;
    Ok(tally(earlier)?.charge(new.ones, new.bits))
}

#[pyfunction]
pub fn play<'py>(
    py: Python<'py>,
    gains: Array,
    risks: Array,
    variances: Array,
    levels: Array,
) -> Result<Bound<'py, PyArray1<bool>>> {
    let games = Games {
        gains: entries(&gains)?,
        risks: entries(&risks)?,
        variances: entries(&variances)?,
        levels: entries(&levels)?,
    };
    let runtime = runtime(py)?;
    Ok(py.detach(|| betting::play(&runtime, &games))?.into_pyarray(py))
}

/// Draws of Laplace noise with scale 1.
#[pyfunction]
#[pyo3(signature = (count, seed=None))]
pub fn laplace(py: Python, count: u32, seed: Option<u64>) -> Result<Bound<PyArray1<f64>>> {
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
) -> Result<Bound<'py, PyArray1<bool>>> {
    let (margins, mut noise) = (entries(&margins)?, Noise::new(seed, 0)?);
    Ok(py
        .detach(|| {
            margins.iter().map(|margin| noise.exceeds((margin * GRID) as i64)).collect::<Vec<_>>()
        })
        .into_pyarray(py))
}
