//! P-values, as natural logarithms.

use numpy::{IntoPyArray, PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;
use thresholdout_core::stats::{self, Residuals};

use crate::{Array, Result, entries, runtime};

#[pyfunction]
pub fn student_log_p<'py>(
    py: Python<'py>,
    statistics: Array,
    degrees_of_freedom: f64,
) -> Result<Bound<'py, PyArray1<f64>>> {
    let (runtime, mut values) = (runtime(py)?, entries(&statistics)?.to_vec());
    py.detach(|| stats::student_log_p(&runtime, degrees_of_freedom, &mut values));
    Ok(values.into_pyarray(py))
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
