//! Delimited text, in and out, and labels. A column of a file crosses as one string, each cell
//! ending in NUL.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use thresholdout_core::ensure;
use thresholdout_core::text::{self, Body, Column, Labels, Syntax};

use crate::{Array, Result, Vector, entries, runtime};

/// Room for the numbers, how many of its rows are filled, and the text columns.
type Table<'py> = (Bound<'py, PyArray2<f64>>, usize, Vec<(usize, String)>);

/// The table starts `offset` bytes into `body`, which spares a copy of it.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are the fields of a syntax")]
pub fn parse_table<'py>(
    py: Python<'py>,
    body: &str,
    offset: usize,
    separator: Option<u8>,
    width: u32,
    text: Vec<usize>,
    missing: Vec<String>,
    first_line: u32,
) -> Result<Table<'py>> {
    let syntax = Syntax {
        separator,
        width: width as usize,
        text: &text,
        missing: &missing,
        first_line: first_line as usize,
    };
    let runtime = runtime(py)?;
    ensure!(body.is_char_boundary(offset), "the offset is not that of a character");
    let body = py.detach(|| Body::new(&runtime, &body[offset..]))?;
    let numbers = PyArray2::zeros(py, [body.most_rows(syntax.width), syntax.width], false);
    let mut writer = numbers.readwrite();
    let cells = writer.as_slice_mut().map_err(PyErr::from)?;
    let parsed = py.detach(|| body.parse(&runtime, &syntax, cells))?;
    Ok((numbers, parsed.rows, parsed.text))
}

#[derive(FromPyObject)]
pub enum Given<'py> {
    Numbers(Array<'py>),
    Text(PyBackedStr),
}

#[pyfunction]
pub fn write_table(py: Python, columns: Vec<Given>, separator: u8) -> Result<Vec<Vec<u8>>> {
    let columns = columns.iter().map(|column| match column {
        Given::Numbers(numbers) => entries(numbers).map(Column::Numbers),
        Given::Text(cells) => Ok(Column::Text(cells.split_terminator('\0').collect())),
    });
    let (runtime, columns) = (runtime(py)?, columns.collect::<Result<Vec<_>>>()?);
    Ok(py.detach(|| text::write(&runtime, &columns, separator))?)
}

/// `points` has a row for each label.
fn labels<'a>(points: &'a Array<u32>) -> Result<Labels<'a>> {
    Ok(Labels::new(entries(points)?, points.shape().last().copied().unwrap_or(0))?)
}

#[pyfunction]
pub fn label_hashes<'py>(
    py: Python<'py>,
    points: Array<u32>,
    key: u64,
) -> Result<Vector<'py, u64>> {
    let (runtime, labels) = (runtime(py)?, labels(&points)?);
    Ok(py.detach(|| labels.hashes(&runtime, key)).into_pyarray(py))
}

#[pyfunction]
pub fn label_positions<'py>(
    py: Python<'py>,
    known: Array<u32>,
    wanted: Array<u32>,
) -> Result<Vector<'py, i64>> {
    let (runtime, known, wanted) = (runtime(py)?, labels(&known)?, labels(&wanted)?);
    Ok(py.detach(|| known.positions(&runtime, wanted)).into_pyarray(py))
}
