//! Passes over one block of a matrix.

use numpy::{Element, IntoPyArray, PyArray2, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;
use thresholdout_core::kernels::columns::{ColumnSums, Layout, Precision, Request, merge, rescale};
use thresholdout_core::kernels::{self, Calls, Coefficients, ColumnHashes, MissingCells};
use thresholdout_core::matrix::{Cell, Decode, Dense, Genotypes, Order, Position, Rows, Sparse};
use thresholdout_core::stats::Gram;
use thresholdout_core::tile::Runtime;
use thresholdout_core::{self as core, Error, ensure};

use crate::{Array, Result, Vector, entries, optional, runtime};

type Output<'py, T = f64> = Bound<'py, PyArray2<T>>;

/// Reads `thresholdout.matrix.block.View`. With neither stride nor indices, cells are two-bit codes.
#[derive(FromPyObject)]
pub struct View<'py> {
    cells: Bound<'py, PyAny>,
    shape: (usize, usize),
    row_major: bool,
    stride: Option<usize>,
    marker: Option<f64>,
    indices: Option<Bound<'py, PyAny>>,
    starts: Option<Bound<'py, PyAny>>,
}

/// What a storage can do. A sparse matrix leaves all but its sums and missing cells to SciPy.
trait Storage: ColumnSums + MissingCells {
    fn cells(&self) -> core::Result<&dyn Decode> {
        Err(Error::Input("this storage cannot be read cell by cell".into()))
    }

    fn callable(&self) -> core::Result<&dyn Calls> {
        Err(Error::Input("this storage has no calls".into()))
    }

    fn hashable(&self) -> core::Result<&dyn ColumnHashes> {
        Err(Error::Input("this storage has no column hashes".into()))
    }

    fn row_hashes(&self, _: &Runtime, _: Rows, _: u64, _: &mut [u64]) -> core::Result<()> {
        Err(Error::Input("only a dense matrix has row hashes".into()))
    }
}

impl<T: Cell> Storage for Dense<'_, T> {
    fn callable(&self) -> core::Result<&dyn Calls> {
        Ok(self)
    }

    fn cells(&self) -> core::Result<&dyn Decode> {
        Ok(self)
    }

    fn hashable(&self) -> core::Result<&dyn ColumnHashes> {
        Ok(self)
    }

    fn row_hashes(
        &self,
        runtime: &Runtime,
        rows: Rows,
        first_column: u64,
        out: &mut [u64],
    ) -> core::Result<()> {
        kernels::row_hashes(runtime, self, rows, first_column, out)
    }
}

impl Storage for Genotypes<'_> {
    fn callable(&self) -> core::Result<&dyn Calls> {
        Ok(self)
    }

    fn cells(&self) -> core::Result<&dyn Decode> {
        Ok(self)
    }

    fn hashable(&self) -> core::Result<&dyn ColumnHashes> {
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
        if let Some(cells) = typed::<f32>(&self.cells) {
            self.open_as(entries(&cells)?, work)
        } else if let Some(cells) = typed::<f64>(&self.cells) {
            self.open_as(entries(&cells)?, work)
        } else if let Some(cells) = typed::<i8>(&self.cells) {
            self.open_as(entries(&cells)?, work)
        } else if let Some(cells) = typed::<i64>(&self.cells) {
            self.open_as(entries(&cells)?, work)
        } else if let (Some(cells), Some(stride)) = (typed::<u16>(&self.cells), self.stride) {
            let order = Order::ColumnMajor;
            work(&Dense::new(entries(&cells)?, self.shape, order, stride, self.marker)?)
        } else if let Some(cells) = typed::<u8>(&self.cells) {
            match (self.stride, &self.indices) {
                (None, None) => work(&Genotypes::new(entries(&cells)?, self.shape)?),
                _ => self.open_as(entries(&cells)?, work),
            }
        } else {
            Err(Error::Input("cells must be float32, float64, int8, uint8 or int64".into()).into())
        }
    }

    fn open_as<T: Cell, R>(&self, cells: &[T], work: Work<R>) -> Result<R> {
        let order = if self.row_major { Order::RowMajor } else { Order::ColumnMajor };
        match (self.stride, &self.indices, &self.starts) {
            (Some(stride), ..) => work(&Dense::new(cells, self.shape, order, stride, self.marker)?),
            (None, Some(indices), Some(starts)) => {
                if let (Some(indices), Some(starts)) = (typed::<i32>(indices), typed::<i32>(starts))
                {
                    work(&Sparse::new(
                        cells,
                        entries(&indices)?,
                        entries(&starts)?,
                        self.shape,
                        order,
                    )?)
                } else if let (Some(indices), Some(starts)) =
                    (typed::<i64>(indices), typed::<i64>(starts))
                {
                    work(&Sparse::new(
                        cells,
                        entries(&indices)?,
                        entries(&starts)?,
                        self.shape,
                        order,
                    )?)
                } else {
                    Err(Error::Input("sparse indices must be int32 or int64".into()).into())
                }
            }
            _ => Err(Error::Input("genotypes must be uint8".into()).into()),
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
        let (runtime, rows) = (runtime(py)?, Rows::new(optional(rows)?, self.shape.0)?);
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

/// Reads `thresholdout.matrix.sums.Request`.
#[derive(FromPyObject)]
pub struct Asked<'py> {
    weights: Option<Array<'py>>,
    squared: usize,
    centre: Option<Array<'py>>,
    clip: Option<(Array<'py>, Array<'py>)>,
    extremes: bool,
    exact: bool,
}

#[pyfunction]
pub fn column_sums<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    request: Asked,
) -> Result<Output<'py>> {
    let Asked { weights, squared, centre, clip, extremes, exact } = &request;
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
    let shape = [view.shape.1, layout.width()];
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

/// Reads `thresholdout.matrix.sums.Variables`.
#[derive(FromPyObject)]
pub struct Variables<'py> {
    values: Array<'py>,
    covariates: usize,
}

#[pyfunction]
pub fn missing_grams<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    columns: Array<i64>,
    variables: Variables,
) -> Result<Output<'py>> {
    let (columns, values) = (entries(&columns)?, entries(&variables.values)?);
    let count = variables.values.shape().last().copied().unwrap_or(0);
    let gram = Gram::new(variables.covariates, count)?;
    let pass = |runtime: &Runtime, storage: &dyn Storage, rows: Rows, out: &mut [f64]| {
        kernels::missing_grams(runtime, storage, rows, columns, (gram, values), out)
    };
    Ok(view.scan(py, &rows, |_| [columns.len(), gram.width()], pass)?.0)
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
        kernels::take(runtime, storage.cells()?, rows, columns, out)
    };
    Ok(view.scan(py, &rows, |count| [columns.len(), count], pass)?.0)
}

#[pyfunction]
pub fn calls<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    columns: Array<i64>,
) -> Result<(Output<'py, u8>, bool)> {
    let columns = entries(&columns)?;
    let pass = |runtime: &Runtime, storage: &dyn Storage, rows: Rows, out: &mut [u8]| {
        kernels::calls(runtime, storage.callable()?, rows, columns, out)
    };
    view.scan(py, &rows, |count| [columns.len(), count.div_ceil(4)], pass)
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
        kernels::scores(runtime, storage.cells()?, rows, &coefficients, out)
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
            |runtime, storage, rows, out| storage.row_hashes(runtime, rows, first_column, out),
        )?
        .0)
}

#[pyfunction]
pub fn column_hashes<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    keys: Array<u32>,
) -> Result<Output<'py, u32>> {
    let keys = entries(&keys)?;
    let pass = |runtime: &Runtime, storage: &dyn Storage, rows: Rows, out: &mut [u32]| {
        storage.hashable()?.column_hashes(runtime, rows, keys, out)
    };
    Ok(view.scan(py, &rows, |_| [1, view.shape.1], pass)?.0)
}

/// The codes, one column after another, and the rows, columns and values of the outliers.
#[derive(IntoPyObject)]
pub struct Packed<'py> {
    codes: Output<'py, u8>,
    rows: Vector<'py, i64>,
    columns: Vector<'py, i64>,
    values: Vector<'py, f64>,
}

#[pyfunction]
pub fn pack<'py>(
    py: Python<'py>,
    view: View,
    rows: Option<Array<i64>>,
    low: Array,
    step: Array,
) -> Result<Packed<'py>> {
    let (low, step, columns) = (entries(&low)?, entries(&step)?, view.shape.1);
    let pass = |runtime: &Runtime, storage: &dyn Storage, rows: Rows, out: &mut [u8]| {
        kernels::pack(runtime, storage.cells()?, rows, low, step, out)
    };
    let (codes, outliers) = view.scan(py, &rows, |count| [columns, count], pass)?;
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
        outliers.iter().map(|cell| (cell.row as i64, cell.column as i64, cell.value)).collect();
    Ok(Packed {
        codes,
        rows: rows.into_pyarray(py),
        columns: columns.into_pyarray(py),
        values: values.into_pyarray(py),
    })
}
