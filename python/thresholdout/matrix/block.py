"""A block: a rectangle of a matrix that is in memory or mapped, and what kernels do with it."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from .. import _core
from ..support.arrays import Array, Floats, Hashes, Indices, Rows, slices
from .sums import Request, Sums, Variables

# The most cells that are decoded at a time. They take 32 MB, about the last-level cache.
DECODED_CELLS = 1 << 22
NATIVE = frozenset(map(np.dtype, ["float32", "float64", "int8", "uint8", "int64", "bool"]))


class View(NamedTuple):
    """A block as the kernels borrow it.

    With neither stride nor indices, cells are two-bit codes.
    """

    cells: Array
    shape: tuple[int, int]
    row_major: bool = False
    stride: int | None = None  # between the lines of a dense block
    marker: float | None = None  # a value that means missing, beside NaN
    indices: Array | None = None  # of a sparse block
    starts: Array | None = None  # its index pointers


class Calls(NamedTuple):
    """Hard calls. A dosage that is not within 0.1 of one counts as missing."""

    codes: Array  # a line for each column, as in a .bed
    exact: bool  # whether every cell was 0, 1, 2 or missing


class Block(ABC):
    """One storage of cells. `rows` selects among its own rows."""

    shape: tuple[int, int]
    # The memory that `cells` takes for each cell.
    cell_bytes = 8

    @abstractmethod
    def view(self) -> View:
        """Return the block as the kernels borrow it."""

    def height(self, rows: Rows) -> int:
        """Return the number of selected rows."""
        return self.shape[0] if rows is None else len(rows)

    def sums(self, rows: Rows, request: Request) -> Sums:
        """Return the sums of every column."""
        return Sums(_core.column_sums(self.view(), rows, request), request.vectors)

    def sums_of(self, rows: Rows, columns: Indices, request: Request) -> Sums:
        """Return the sums of some columns alone."""
        parts = slices(len(columns), DECODED_CELLS // self.height(rows))
        return Sums.join(
            [
                Dense(self.take(rows, columns[part])).sums(None, request.for_columns(part))
                for part in parts
            ]
        )

    def missing_grams(self, rows: Rows, columns: Indices, variables: Variables) -> Floats:
        """Return, for each column, the Gram record of the rows that it lacks. Columns rise."""
        return _core.missing_grams(self.view(), rows, columns, variables)

    def take(self, rows: Rows, columns: Indices) -> Floats:
        """Return decoded cells, with NaN for missing."""
        return _core.take(self.view(), rows, columns).T

    def calls(self, rows: Rows, columns: Indices) -> Calls:
        """Return genotypes at two bits a call."""
        return Dense(self.take(rows, columns)).calls(None, np.arange(len(columns)))

    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        """Return `X[rows, columns] @ weights`, with `fill` for a missing cell. Columns rise."""
        return _core.scores(self.view(), rows, columns, weights, fill).T

    def row_hashes(self, rows: Rows, first_column: int) -> Hashes:
        """Return a hash of each row that adds up over blocks. Whole weights keep sums exact."""
        columns = np.arange(self.shape[1])
        weights = scramble(columns + first_column)[:, None]
        return Dense(self.scores(rows, columns, weights, np.full(len(columns), 3.0))).row_hashes(
            None, first_column
        )

    def column_hashes(self, rows: Rows, keys: Array) -> Array:
        """Return a hash of each column that adds up over blocks, given a key for each row."""
        hashes: Array = _core.column_hashes(self.view(), rows, keys)[0]
        return hashes

    def cells(self, rows: Rows, columns: Indices | None = None) -> Any:
        """Return cells as a user's function expects them."""
        return self.take(rows, np.arange(self.shape[1]) if columns is None else columns)

    def packed(self, rows: Rows, low: Floats, step: Floats) -> "_core.Packed":
        """Round the cells to codes that stand for `low + code * step`."""
        return _core.pack(self.view(), rows, low, step)


def scramble(numbers: Indices) -> Floats:
    """Return fixed, irregular whole numbers below 2**24. Ledgers of format 1 depend on them."""
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> np.uint64(40), dtype=np.float64)


def is_native(array: Array) -> bool:
    """Tell whether the kernels can read an array where it lies."""
    if array.dtype not in NATIVE or not array.flags.aligned or hasattr(array, "mask"):
        return False
    if array.flags.forc:
        return True
    inner = int(array.strides[1] == array.itemsize)
    return (
        array.strides[inner] == array.itemsize
        and array.strides[1 - inner] >= array.shape[inner] * array.itemsize
    )


def as_native(array: Array) -> Array:
    """Return a copy that the kernels can read."""
    if hasattr(array, "mask"):
        return np.asarray(np.ma.filled(array.astype(np.float64), np.nan))
    if array.dtype in NATIVE:
        return array.copy(order="K")
    return array.astype(np.float32 if np.can_cast(array.dtype, np.float32) else np.float64)


class Dense(Block):
    """A NumPy array. `marker` is a value that means missing, beside NaN."""

    def __init__(self, array: Array, marker: float | None = None) -> None:
        self.array = array
        self.marker = marker
        self.shape = array.shape

    @override
    def view(self) -> View:
        array = self.array if is_native(self.array) else as_native(self.array)
        if array.dtype.kind == "b":
            array = array.view(np.uint8)
        if array.flags.f_contiguous:
            return View(array.T, self.shape, False, self.shape[0], self.marker)
        if array.flags.c_contiguous:
            return View(array, self.shape, True, self.shape[1], self.marker)
        by_row = array.strides[1] == array.itemsize
        lines = array if by_row else array.T
        stride = lines.strides[0] // array.itemsize
        span = (len(lines) - 1) * stride + lines.shape[1]
        cells = np.lib.stride_tricks.as_strided(lines, (span,), (array.itemsize,), writeable=False)
        return View(cells, self.shape, by_row, stride, self.marker)

    @override
    def sums_of(self, rows: Rows, columns: Indices, request: Request) -> Sums:
        # Where rough sums will do, a pass over whole rows costs what picking a cell in 64 does:
        # 0.15 ns a cell against 11, on 5,000 x 40,000 f32.
        plain = request.centre is None and request.clip is None
        rough = plain and 0 < request.rough == request.vectors
        if rough and self.array.flags.c_contiguous and 64 * len(columns) > self.shape[1]:
            return Sums(self.sums(rows, request).records[columns], request.vectors)
        return super().sums_of(rows, columns, request)

    @override
    def take(self, rows: Rows, columns: Indices) -> Floats:
        if is_native(self.array):
            return super().take(rows, columns)
        part = Dense(as_native(self._part(rows, columns)), self.marker)
        return part.take(None, np.arange(len(columns)))

    @override
    def calls(self, rows: Rows, columns: Indices) -> Calls:
        if is_native(self.array):
            return Calls(*_core.calls(self.view(), rows, columns))
        return super().calls(rows, columns)

    def _part(self, rows: Rows, columns: Indices) -> Array:
        return self.array[:, columns] if rows is None else self.array[np.ix_(rows, columns)]

    @override
    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        # Picking cells out costs about four times converting them where they lie.
        if is_native(self.array) or 4 * len(columns) > self.shape[1]:
            return super().scores(rows, columns, weights, fill)
        return Dense(self.take(rows, columns)).scores(None, np.arange(len(columns)), weights, fill)

    @override
    def row_hashes(self, rows: Rows, first_column: int) -> Hashes:
        hashes: Hashes = _core.row_hashes(self.view(), rows, first_column)[0]
        return hashes

    @override
    def cells(self, rows: Rows, columns: Indices | None = None) -> Array:
        if columns is not None:
            array = self._part(rows, columns)
        elif rows is None:
            array = self.array
        elif rows[-1] - rows[0] + 1 == len(rows):
            array = self.array[rows[0] : rows[-1] + 1]
        else:
            array = self.array[rows]
        if self.marker is not None and (missing := array == self.marker).any():
            return np.where(missing, np.float32("nan"), array)
        return as_native(array) if hasattr(array, "mask") else array
