"""The kinds of matrix that users hand over, each cut into blocks."""

import math
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np
from typing_extensions import override

from ..support.arrays import Array, Indices, Rows, slices
from .base import InMemory, Matrix, edges
from .block import Block, Dense, is_native
from .sparse import Sparse
from .stamps import is_zarr, of_mapping, of_store, reopened

Missing = int | Literal["auto"] | None

# Block sizes. One that is borrowed takes a few tens of milliseconds to scan, one that must be
# converted stays in cache, and one that must be loaded bounds the memory.
BORROWED_BYTES = 1 << 31
CONVERTED_CELLS = 1 << 21
LOADED_BYTES = 1 << 26
# A strip has at least this many columns, so that a row of it spans whole cache lines.
NARROWEST = 512
# What bed-reader and PLINK's int8 exports put in place of a missing call.
INT8_MISSING = -127
# A marker stands far from the data. Beside other cells below half the range it may be a number.
INT8_LOW = -64
# Looking for those costs as much as a scan. So a matrix of more cells than a millisecond covers is
# spared it, if its first rows show counts, with no other negative value. They are one slice,
# which a chunked store can read at once, of so many cells or else so many rows.
INT8_CHECKED_CELLS, INT8_SAMPLED_CELLS, INT8_SAMPLED_ROWS = 1 << 24, 1 << 20, 16


def as_matrix(source: Any, missing: Missing = "auto") -> Matrix:
    """Borrow an array, a sparse matrix, a Dask array or a chunked store."""
    if isinstance(source, Matrix):
        return source
    if isinstance(source, str | Path):
        raise TypeError(f"X must be a matrix or a data frame; to open {source}, use th.read")
    if isinstance(source, np.matrix) or not hasattr(source, "dtype"):
        source = np.asarray(source)
    if source.dtype == object:
        try:
            source = np.asarray(source, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise TypeError(f"X must hold numbers, or be a data frame: {error}") from None
    _check(source)
    if hasattr(source, "tocsr"):
        return InMemory([_sparse(source, missing)])
    if hasattr(source, "__dask_graph__") and np.isnan(source.shape).any():
        source = source.compute_chunk_sizes()
    return _dense(source, _marker(source, missing))


def _check(source: Any) -> None:
    if len(source.shape) != 2:
        raise ValueError(f"X must have rows and columns, but its shape is {source.shape}")
    if 0 in source.shape:
        raise ValueError(f"X is empty: its shape is {source.shape}")
    if np.dtype(source.dtype).kind not in "biuf":
        raise TypeError(f"X must hold real numbers, not {source.dtype}; pass text as a data frame")


def _dense(source: Any, marker: float | None) -> Matrix:
    if hasattr(source, "__dask_graph__"):
        from .dask import DaskMatrix

        return DaskMatrix(source, marker)
    return (Borrowed if isinstance(source, np.ndarray) else Store)(source, marker)


def _sparse(source: Any, missing: Missing) -> Sparse:
    block = Sparse(source)
    stored = block.matrix.data.astype(source.dtype, copy=False)
    marker = _marker(stored[:, None], missing) if len(stored) or missing != "auto" else None
    if marker == 0:
        raise ValueError("missing= cannot be 0 for a sparse matrix, which leaves its zeros out")
    if marker is None or not (marked := stored == marker).any():
        return block
    matrix = block.matrix.astype(np.result_type(stored.dtype, np.float32))
    matrix.data[marked] = np.nan
    return Sparse(matrix)


def _marker(source: Any, missing: Missing) -> float | None:
    if missing != "auto":
        if missing is not None and (
            source.dtype.kind not in "iu" or not isinstance(missing, int | np.integer)
        ):
            raise ValueError("missing= takes a whole number, for an integer X; floats use NaN")
        return None if missing is None else float(missing)
    if source.dtype != np.int8:
        return None
    if math.prod(source.shape) > INT8_CHECKED_CELLS:
        sample = np.asarray(source[: max(INT8_SAMPLED_CELLS // source.shape[1], INT8_SAMPLED_ROWS)])
        if sample.min() >= 0 or (sample[sample < 0] == INT8_MISSING).all():
            return INT8_MISSING
    matrix = _dense(source, None)
    bands, strips = dict.fromkeys(matrix.bands(None)), dict.fromkeys(matrix.strips())
    found = [block for strip in matrix.run(_low_cells, bands, strips) for block in strip]
    has_marker, has_neighbours = np.any(found, axis=0)
    if not has_neighbours:
        return INT8_MISSING
    if has_marker:
        warnings.warn(
            "this int8 matrix has large negative values, so -127 is read as a number; "
            "pass missing=-127 if it marks a missing value, or missing=None if not",
            stacklevel=5,
        )
    return None


def _low_cells(block: Block, *_: None) -> tuple[bool, bool]:
    """Tell whether an int8 block holds the marker, and whether it holds other cells near it."""
    assert isinstance(block, Dense)
    cells = np.ma.filled(block.array, 0)
    if cells.min() >= INT8_LOW:
        return False, False
    lines = cells.T if cells.flags.f_contiguous else cells
    marked = low = 0
    for part in slices(len(lines), max(CONVERTED_CELLS // lines.shape[1], 1)):
        marked += int(np.count_nonzero(lines[part] == INT8_MISSING))
        low += int(np.count_nonzero(lines[part] < INT8_LOW))
    return marked > 0, low > marked


class Sliced(Matrix):
    """Anything that gives a NumPy array when it is sliced."""

    def __init__(self, source: Any, marker: float | None, height: int, width: int) -> None:
        super().__init__(edges(source.shape[0], height), edges(source.shape[1], width))
        self.source = source
        self.marker = marker

    @override
    def block(self, band: int, strip: int) -> Block:
        rows, columns = self.row_edges[band : band + 2], self.column_edges[strip : strip + 2]
        return Dense(np.asanyarray(self.source[slice(*rows), slice(*columns)]), self.marker)


class Borrowed(Sliced):
    """A NumPy array or memory map."""

    def __init__(self, array: Array, marker: float | None) -> None:
        height, width = array.shape
        if is_native(array):
            width = max(BORROWED_BYTES // (height * array.itemsize), NARROWEST)
        else:
            width = min(width, max(CONVERTED_CELLS // height, NARROWEST))
            height = CONVERTED_CELLS // width
        super().__init__(
            array if hasattr(array, "mask") else np.asarray(array), marker, height, width
        )
        self.stamps = of_mapping(array)

    @override
    def block(self, band: int, strip: int) -> Block:
        self.require_unchanged()
        return super().block(band, strip)

    @override
    def cells(self, rows: Rows, columns: Indices | None = None) -> Any:
        self.require_unchanged()
        cells = Dense(self.source, self.marker).cells(rows, columns)
        # A view of a file would be read later, unchecked.
        if self.stamps and np.may_share_memory(cells, self.source):
            cells = cells.copy(order="K")
        self.require_unchanged()
        return cells

    @override
    def row_bytes(self, rows: Rows) -> int:
        if self.marker is not None or hasattr(self.source, "mask"):
            return super().row_bytes(rows)
        is_view = rows is None or rows[-1] - rows[0] + 1 == len(rows)
        return 0 if is_view and not self.stamps else int(self.source.itemsize * self.shape[1])


class Store(Sliced):
    """A chunked array on disk, such as Zarr or HDF5. Blocks are whole numbers of chunks."""

    def __init__(self, store: Any, marker: float | None) -> None:
        height, width = getattr(store, "chunks", None) or (1, min(store.shape[1], 8192))
        cells = LOADED_BYTES // np.dtype(store.dtype).itemsize
        height = min(height * max(cells // (height * width), 1), store.shape[0])
        super().__init__(store, marker, height, width * max(cells // (height * width), 1))
        # A Zarr array travels as its address. An open HDF5 file cannot travel.
        self.shareable, self.stamps = is_zarr(store), of_store(store)
        if self.shareable:
            self.source = reopened(store)

    @override
    def block(self, band: int, strip: int) -> Block:
        block = super().block(band, strip)
        if self.shareable:
            reopened(self.source)
        return block
