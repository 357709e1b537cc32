//! The Python face of the core: borrow the arrays, release the GIL, map the errors.

mod account;
mod confirmation;
mod disclosures;
mod genetics;
mod mechanisms;
mod reports;
mod scans;
mod statistics;
mod tables;

use numpy::{Element, PyArray1, PyReadonlyArrayDyn};
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use thresholdout_core::Error;
use thresholdout_core::tile::{self, Runtime};

type Array<'py, T = f64> = PyReadonlyArrayDyn<'py, T>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;
type Result<T> = std::result::Result<T, Failure>;

pyo3::create_exception!(_core, Exhausted, PyRuntimeError, "The account may not release that.");

/// Lets `?` take both Python's errors and the core's.
struct Failure(PyErr);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(match error {
            Error::Input(_) => PyValueError::new_err(error.to_string()),
            Error::Exhausted(_) => Exhausted::new_err(error.to_string()),
            Error::System(_) => PyOSError::new_err(error.to_string()),
        })
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

/// The entries of an aligned array in C order.
fn entries<'a, T: Element>(array: &'a Array<T>) -> Result<&'a [T]> {
    use numpy::PyUntypedArrayMethods;
    let entries = array.as_slice().ok().filter(|_| array.is_c_contiguous());
    entries.ok_or_else(|| Error::Input("an array must be aligned and in C order".into()).into())
}

fn optional<'a, T: Element>(array: &'a Option<Array<T>>) -> Result<Option<&'a [T]>> {
    array.as_ref().map(entries).transpose()
}

/// Made while the GIL is held, so that no fork can happen with the pool's lock taken.
fn runtime(_: Python) -> Result<Runtime> {
    Ok(Runtime::from_environment()?)
}

#[pyfunction]
fn instruction_sets() -> Vec<&'static str> {
    tile::instruction_sets().into_iter().map(|set| set.0).collect()
}

#[pyfunction]
fn threads(py: Python) -> Result<usize> {
    Ok(runtime(py)?.threads())
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::account::Account;
    #[pymodule_export]
    use super::confirmation::{
        Levels, charge_columns, column_levels, confirm_columns, recipe_level, release_figures,
    };
    #[pymodule_export]
    use super::disclosures::{Counted, charge_failure, count_values};
    #[pymodule_export]
    use super::genetics::{
        VcfReader, clump, families, hardy_weinberg_log_p, products, transposed_products,
    };
    #[pymodule_export]
    use super::mechanisms::{
        Answered, Intervals, answer, each_epsilon, exceeds, intervals, laplace, typical_account,
    };
    #[pymodule_export]
    use super::reports::{
        Opened, charge_choice, charge_claims, estimand_intervals, foresee_selections,
        foreseen_errors, open_claims, open_final, open_query, open_selection, pilot_units, report,
        shuffled,
    };
    #[pymodule_export]
    use super::scans::{
        calls, column_hashes, column_sums, merge_sums, missing_grams, pack, rescale_sums,
        row_hashes, scores, take,
    };
    #[pymodule_export]
    use super::statistics::{
        fisher_log_p, logistic_fits, partial_out, saddlepoint_log_p, student_log_p,
    };
    #[pymodule_export]
    use super::tables::{label_hashes, label_positions, parse_table, write_table};
    #[pymodule_export]
    use super::{Exhausted, instruction_sets, threads};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const PACKED_TOP: u8 = thresholdout_core::kernels::PACKED_TOP;
    #[pymodule_export]
    const PACKED_MISSING: u8 = thresholdout_core::kernels::PACKED_MISSING;
    #[pymodule_export]
    const DOSAGE_ONE: u16 = thresholdout_core::matrix::DOSAGE_ONE;
    #[pymodule_export]
    const DOSAGE_MISSING: u16 = thresholdout_core::matrix::DOSAGE_MISSING;
    #[pymodule_export]
    const KINSHIP_VARIANTS: usize = thresholdout_core::stats::KINSHIP_VARIANTS;
    #[pymodule_export]
    const PADDED_PEOPLE: usize = thresholdout_core::kernels::PADDED_PEOPLE;
    #[pymodule_export]
    const UNDECIDED: i64 = thresholdout_core::stats::clump::UNDECIDED;
    #[pymodule_export]
    const UNLIMITED: u64 = thresholdout_core::mechanism::accounting::UNLIMITED;
}
