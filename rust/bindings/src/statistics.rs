//! Regression, and p-values as natural logarithms.

use numpy::{AllowTypeChange, IntoPyArray, PyArray1, PyArrayLikeDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use thresholdout_core::stats::{self, Equations, Gram, NullFit, Residuals};

use crate::{Array, Result, Vector, entries, runtime};

/// One number for all statistics, or one for each.
type Degrees<'py> = PyArrayLikeDyn<'py, f64, AllowTypeChange>;

#[pyfunction]
pub fn student_log_p<'py>(
    py: Python<'py>,
    statistics: Array,
    degrees_of_freedom: Degrees,
) -> Result<Vector<'py, f64>> {
    let squares = entries(&statistics)?.iter().map(|t| t * t).collect();
    log_p(py, squares, (&[1.0], entries(&degrees_of_freedom)?))
}

#[pyfunction]
pub fn fisher_log_p<'py>(
    py: Python<'py>,
    statistics: Array,
    numerator: Degrees,
    denominator: Degrees,
) -> Result<Vector<'py, f64>> {
    log_p(py, entries(&statistics)?.to_vec(), (entries(&numerator)?, entries(&denominator)?))
}

fn log_p<'py>(
    py: Python<'py>,
    mut values: Vec<f64>,
    degrees: (&[f64], &[f64]),
) -> Result<Vector<'py, f64>> {
    let runtime = runtime(py)?;
    py.detach(|| stats::fisher_log_p(&runtime, degrees, &mut values))?;
    Ok(values.into_pyarray(py))
}

/// See [`stats::Partialled`].
#[derive(IntoPyObject)]
pub struct Partialled<'py> {
    rank: Vector<'py, f64>,
    least_pivot: Vector<'py, f64>,
    spread: Vector<'py, f64>,
    products: Vector<'py, f64>,
    squares: Vector<'py, f64>,
}

#[pyfunction]
#[pyo3(signature = (*, covariates, whole, missing, products))]
pub fn partial_out<'py>(
    py: Python<'py>,
    covariates: usize,
    whole: Array,
    missing: Array,
    products: Array,
) -> Result<Partialled<'py>> {
    let variables = products.shape().last().map_or(0, |length| length.saturating_sub(1));
    let equations = Equations {
        gram: Gram::new(covariates, variables)?,
        whole: entries(&whole)?,
        missing: entries(&missing)?,
        products: entries(&products)?,
    };
    let runtime = runtime(py)?;
    let left = py.detach(|| stats::partial_out(&runtime, &equations))?;
    Ok(Partialled {
        rank: left.rank.into_pyarray(py),
        least_pivot: left.least_pivot.into_pyarray(py),
        spread: left.spread.into_pyarray(py),
        products: left.products.into_pyarray(py),
        squares: left.squares.into_pyarray(py),
    })
}

#[pyfunction]
pub fn saddlepoint_log_p<'py>(
    py: Python<'py>,
    columns: Array,
    sizes: Array,
    strata: Array<i64>,
    values: Array,
    chances: Array,
) -> Result<Bound<'py, PyArray1<f64>>> {
    let atoms = values.shape().last().copied().unwrap_or(0);
    let residuals = Residuals {
        strata: entries(&strata)?,
        values: entries(&values)?,
        chances: entries(&chances)?,
        atoms,
    };
    let (runtime, columns, sizes) = (runtime(py)?, entries(&columns)?, entries(&sizes)?);
    Ok(py
        .detach(|| stats::saddlepoint_log_p(&runtime, columns, sizes, &residuals))?
        .into_pyarray(py))
}

/// Returns the log odds ratio and then its standard error, for one column after another.
#[pyfunction]
#[pyo3(signature = (*, cells, design, target, effects, ridge))]
pub fn logistic_fits<'py>(
    py: Python<'py>,
    cells: Array,
    design: Array,
    target: Array,
    effects: Array,
    ridge: f64,
) -> Result<Vector<'py, f64>> {
    let (design, target, effects) = (entries(&design)?, entries(&target)?, entries(&effects)?);
    let (null, cells) = (NullFit { design, target, effects, ridge }, entries(&cells)?);
    let runtime = runtime(py)?;
    let fits = py.detach(|| stats::logistic_fits(&runtime, &null, cells))?;
    Ok(fits.into_flattened().into_pyarray(py))
}
