//! Passes over one block of a matrix.

use numpy::{Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use thresholdout_core::matrix::{Cell, Decode, Dense, Genotypes, Order, Position, Rows, Sparse};
use thresholdout_core::query::columns::{ColumnSums, Layout, Precision, Request, merge, rescale};
use thresholdout_core::query::{self, Coefficients};
use thresholdout_core::tile::Runtime;
use thresholdout_core::{self as core, Error, ensure};

use crate::{Array, Result, entries, optional, runtime};

type Output<'py, T = f64> = Bound<'py, PyArray2<T>>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// Mirrors `thresholdout._storage.block.View`.
#[derive(FromPyObject)]
pub struct View<'py>(Bound<'py, PyAny>, (usize, usize), bool, Option<Form<'py>>);

/// Two-bit genotypes have no form.
#[derive(FromPyObject)]
enum Form<'py> {
    /// The stride, and the marker of a missing cell.
    Dense(usize, Option<f64>),
    /// The indices and the index pointers.
    Sparse(Bound<'py, PyAny>, Bound<'py, PyAny>),
}

/// What a storage can do. A sparse matrix leaves all but its sums to SciPy.
trait Storage: ColumnSums + Sync {
    fn cells(&self) -> core::Result<&dyn Decode> {
        Err(Error::Input("this storage cannot be read cell by cell".into()))
    }

    fn hashes(&self, _: &Runtime, _: Rows, _: u64, _: &mut [u64]) -> core::Result<()> {
        Err(Error::Input("only a dense matrix has row hashes".into()))
    }
}

impl<T: Cell> Storage for Dense<'_, T> {
    fn cells(&self) -> core::Result<&dyn Decode> {
        Ok(self)
    }

    fn hashes(
        &self,
        runtime: &Runtime,
        rows: Rows,
        first_column: u64,
        out: &mut [u64],
    ) -> core::Result<()> {
        query::row_hashes(runtime, self, rows, first_column, out)
    }
}

impl Storage for Genotypes<'_> {
    fn cells(&self) -> core::Result<&dyn Decode> {
        Ok(self)
    }
}

impl<T: Cell, I: Position> Storage for Sparse<'_, T, I> {}

type Work<'a, R> = &'a mut dyn FnMut(&dyn Storage) -> Result<R>;

fn typed<'py, T: Element>(array: &Bound<'py, PyAny>) -> Option<Array<'py, T>> {
    array.cast::<numpy::PyArrayDyn<T>>().ok()?.try_readonly().ok()
}

impl View<'_> {
    /// The one switch on dtype.
    fn open<R>(&self, work: Work<R>) -> Result<R> {
        if let Some(cells) = typed::<f32>(&self.0) {
            self.open_as(entries(&cells)?, work)
        } else if let Some(cells) = typed::<f64>(&self.0) {
            self.open_as(entries(&cells)?, work)
        } else if let Some(cells) = typed::<i8>(&self.0) {
            self.open_as(entries(&cells)?, work)
        } else if let Some(cells) = typed::<i64>(&self.0) {
            self.open_as(entries(&cells)?, work)
        } else if let Some(cells) = typed::<u8>(&self.0) {
            match self.3 {
                None => work(&Genotypes::new(entries(&cells)?, self.1)?),
                _ => self.open_as(entries(&cells)?, work),
            }
        } else {
            Err(Error::Input("cells must be float32, float64, int8, uint8 or int64".into()).into())
        }
    }

    fn open_as<T: Cell, R>(&self, cells: &[T], work: Work<R>) -> Result<R> {
        let order = if self.2 { Order::RowMajor } else { Order::ColumnMajor };
        match &self.3 {
            &Some(Form::Dense(stride, marker)) => {
                work(&Dense::new(cells, self.1, order, stride, marker)?)
            }
            Some(Form::Sparse(indices, starts)) => {
                if let (Some(indices), Some(starts)) = (typed::<i32>(indices), typed::<i32>(starts))
                {
                    work(&Sparse::new(cells, entries(&indices)?, entries(&starts)?, self.1, order)?)
                } else if let (Some(indices), Some(starts)) =
                    (typed::<i64>(indices), typed::<i64>(starts))
                {
                    work(&Sparse::new(cells, entries(&indices)?, entries(&starts)?, self.1, order)?)
                } else {
                    Err(Error::Input("sparse indices must be int32 or int64".into()).into())
                }
            }
            None => Err(Error::Input("genotypes must be uint8".into()).into()),
        }
    }

    /// Runs `pass` without the GIL, into zeros of the shape that `shape` gives for the row count.
    fn scan<'py, T: Element + Send, R: Send>(
        &self,
        py: Python<'py>,
        rows: &Option<Array<i64>>,
        shape: impl Fn(usize) -> [usize; 2],
        pass: impl Fn(&Runtime, &dyn Storage, Rows, &mut [T]) -> core::Result<R> + Sync,
    ) -> Result<(Output<'py, T>, R)> {
        let (runtime, rows) = (runtime(py)?, Rows::new(optional(rows)?, self.1.0)?);
        self.open(&mut |storage| {
            let shape = shape(rows.count());
            ensure!(
                shape[0].checked_mul(shape[1]).is_some_and(|len| len < 1 << 36),
                "the result would be too large"
            );
            let output = PyArray2::<T>::zeros(py, shape, false);
            let mut borrowed = output.readwrite();
            let out = borrowed.as_slice_mut().map_err(PyErr::from)?;
            let result = py.detach(|| pass(&runtime, storage, rows, out))?;
            Ok((output, result))
        })
    }
}

/// Mirrors `thresholdout._storage.sums.Request`.
#[derive(FromPyObject)]
pub struct Asked<'py>(
    Option<Array<'py>>,
    usize,
    Option<Array<'py>>,
    Option<(Array<'py>, Array<'py>)>,
    bool,
    bool,
    #[expect(dead_code, reason = "read in Python")] usize,
);

#[pyfunction]
pub fn column_sums<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    request: Asked,
) -> Result<Output<'py>> {
    let Asked(weights, squared, centre, clip, extremes, exact, _) = &request;
    let vectors =
        weights.as_ref().and_then(|weights| weights.shape().first().copied()).unwrap_or(0);
    ensure!(*squared <= vectors && vectors < 1 << 24, "the number of row vectors is out of range");
    let layout = Layout { vectors, squared: *squared };
    let request = Request {
        layout,
        weights: optional(weights)?.unwrap_or(&[]),
        centre: optional(centre)?,
        clip: clip
            .as_ref()
            .map(|(low, high)| Result::Ok((entries(low)?, entries(high)?)))
            .transpose()?,
        extremes: *extremes,
        precision: if *exact { Precision::Double } else { Precision::Single },
    };
    let shape = [view.1.1, layout.width()];
    Ok(view
        .scan(
            py,
            &rows,
            |_| shape,
            |runtime, storage, rows, out| storage.column_sums(runtime, rows, &request, out),
        )?
        .0)
}

#[pyfunction]
pub fn merge_sums(
    records: Output,
    others: Output,
    vectors: u16,
    squared: u16,
    centre: Option<Array>,
) -> Result<()> {
    let layout = Layout { vectors: vectors.into(), squared: squared.into() };
    let (mut records, mut others) = (
        records.try_readwrite().map_err(PyErr::from)?,
        others.try_readwrite().map_err(PyErr::from)?,
    );
    Ok(merge(
        layout,
        records.as_slice_mut().map_err(PyErr::from)?,
        others.as_slice_mut().map_err(PyErr::from)?,
        optional(&centre)?,
    )?)
}

#[pyfunction]
pub fn rescale_sums(
    records: Output,
    vectors: u16,
    squared: u16,
    offset: Array,
    factor: Array,
) -> Result<()> {
    let layout = Layout { vectors: vectors.into(), squared: squared.into() };
    let mut records = records.try_readwrite().map_err(PyErr::from)?;
    Ok(rescale(
        layout,
        records.as_slice_mut().map_err(PyErr::from)?,
        entries(&offset)?,
        entries(&factor)?,
    )?)
}

#[pyfunction]
pub fn take<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    columns: Array<i64>,
) -> Result<Output<'py>> {
    let columns = entries(&columns)?;
    let pass = |runtime: &Runtime, storage: &dyn Storage, rows: Rows, out: &mut [f64]| {
        query::take(runtime, storage.cells()?, rows, columns, out)
    };
    Ok(view.scan(py, &rows, |count| [columns.len(), count], pass)?.0)
}

#[pyfunction]
pub fn scores<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    columns: Array<i64>,
    weights: Array,
    fill: Array,
) -> Result<Output<'py>> {
    let models = weights.shape().last().copied().unwrap_or(0);
    let coefficients = Coefficients {
        columns: entries(&columns)?,
        fill: entries(&fill)?,
        weights: entries(&weights)?,
        models,
    };
    let pass = |runtime: &Runtime, storage: &dyn Storage, rows: Rows, out: &mut [f64]| {
        query::scores(runtime, storage.cells()?, rows, &coefficients, out)
    };
    Ok(view.scan(py, &rows, |count| [models, count], pass)?.0)
}

#[pyfunction]
pub fn row_hashes<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    first_column: u64,
) -> Result<Output<'py, u64>> {
    Ok(view
        .scan(
            py,
            &rows,
            |count| [1, count],
            |runtime, storage, rows, out| storage.hashes(runtime, rows, first_column, out),
        )?
        .0)
}

/// Returns the codes, and the rows, columns and values of the outliers.
#[pyfunction]
#[expect(clippy::type_complexity, reason = "a tuple is what Python receives")]
pub fn pack<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    low: Array,
    step: Array,
) -> Result<(Output<'py, u8>, Vector<'py, i64>, Vector<'py, i64>, Vector<'py, f64>)> {
    let (low, step, columns) = (entries(&low)?, entries(&step)?, view.1.1);
    let pass = |runtime: &Runtime, storage: &dyn Storage, rows: Rows, out: &mut [u8]| {
        query::pack(runtime, storage.cells()?, rows, low, step, out)
    };
    let (codes, outliers) = view.scan(py, &rows, |count| [columns, count], pass)?;
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
        outliers.iter().map(|cell| (cell.row as i64, cell.column as i64, cell.value)).collect();
    Ok((codes, rows.into_pyarray(py), columns.into_pyarray(py), values.into_pyarray(py)))
}
