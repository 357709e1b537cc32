//! Delimited text, in and out. A text column crosses as one string, each cell ending in NUL.

use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use thresholdout_core::text::{self, Column, Syntax};

use crate::{Array, Result, entries, runtime};

type Table<'py> = (Vec<Bound<'py, PyArray1<f64>>>, Vec<(usize, String)>);

#[pyfunction]
pub fn parse_table<'py>(
    py: Python<'py>,
    body: &str,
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
    let parsed = py.detach(|| text::parse(&runtime, body, &syntax))?;
    Ok((parsed.numbers.into_iter().map(|piece| piece.into_pyarray(py)).collect(), parsed.text))
}

#[derive(FromPyObject)]
pub enum Given<'py> {
    Numbers(Array<'py>),
    Text(PyBackedStr),
}

#[pyfunction]
pub fn write_table(py: Python, columns: Vec<Given>, separator: u8) -> Result<Vec<u8>> {
    let columns = columns.iter().map(|column| match column {
        Given::Numbers(numbers) => entries(numbers).map(Column::Numbers),
        Given::Text(cells) => Ok(Column::Text(cells.split_terminator('\0').collect())),
    });
    let (runtime, columns) = (runtime(py)?, columns.collect::<Result<Vec<_>>>()?);
    Ok(py.detach(|| text::write(&runtime, &columns, separator))?)
}
