"""A block: a rectangle of a matrix that is in memory or mapped, and what kernels do with it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .. import _core
from .._support import slices
from .._types import Array, Floats, Indices, Rows
from .sums import LINEAR, Request, Sums

# The cells, the shape, whether rows are contiguous, and the form: (stride, marker) if dense,
# (indices, index pointers) if sparse, None for two-bit genotypes.
View = tuple[Array, tuple[int, int], bool, tuple[Any, Any] | None]

# The most cells that are decoded at a time.
DECODED_CELLS = 1 << 22
NATIVE = frozenset(map(np.dtype, ["float32", "float64", "int8", "uint8", "int64", "bool"]))


class Block(ABC):
    shape: tuple[int, int]
    # The memory that `cells` takes for each cell.
    cell_bytes = 8

    @abstractmethod
    def view(self) -> View: ...

    def height(self, rows: Rows) -> int:
        return self.shape[0] if rows is None else len(rows)

    def sums(self, rows: Rows, request: Request) -> Sums:
        return Sums(_core.column_sums(self.view(), rows, request), request.vectors)

    def sums_of(self, rows: Rows, columns: Indices, request: Request) -> Sums:
        """The sums of some columns alone."""
        parts = slices(len(columns), DECODED_CELLS // self.height(rows))
        return Sums.join(
            [
                Dense(self.take(rows, columns[part])).sums(None, request.for_columns(part))
                for part in parts
            ]
        )

    def take(self, rows: Rows, columns: Indices) -> Floats:
        """Decoded cells, with NaN for missing."""
        return _core.take(self.view(), rows, columns).T

    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        """`X[rows, columns] @ weights`, with `fill` for a missing cell. Columns rise."""
        return _core.scores(self.view(), rows, columns, weights, fill).T

    def hashes(self, rows: Rows, first_column: int) -> Array:
        """A hash of each row that adds up over blocks. Whole weights keep most sums exact."""
        columns = np.arange(self.shape[1])
        weights = scramble(columns + first_column)[:, None]
        return Dense(self.scores(rows, columns, weights, np.full(len(columns), 3.0))).hashes(
            None, first_column
        )

    def cells(self, rows: Rows) -> Any:
        """Whole rows, as a user's function expects them."""
        return self.take(rows, np.arange(self.shape[1]))

    def packed(
        self, rows: Rows, low: Floats, step: Floats
    ) -> tuple[Array, Indices, Indices, Floats]:
        return _core.pack(self.view(), rows, low, step)


def scramble(numbers: Indices) -> Floats:
    """Fixed, irregular whole numbers below 2**24. Ledgers depend on them."""
    mixed = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(mixed >> np.uint64(40), dtype=np.float64)


def is_native(array: Array) -> bool:
    """Whether the kernels can read an array where it lies."""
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

    def view(self) -> View:
        array = self.array if is_native(self.array) else as_native(self.array)
        if array.dtype.kind == "b":
            array = array.view(np.uint8)
        if array.flags.f_contiguous:
            return array.T, self.shape, False, (self.shape[0], self.marker)
        if array.flags.c_contiguous:
            return array, self.shape, True, (self.shape[1], self.marker)
        by_row = array.strides[1] == array.itemsize
        lines = array if by_row else array.T
        stride = lines.strides[0] // array.itemsize
        span = (len(lines) - 1) * stride + lines.shape[1]
        cells = np.lib.stride_tricks.as_strided(lines, (span,), (array.itemsize,), writeable=False)
        return cells, self.shape, by_row, (stride, self.marker)

    def take(self, rows: Rows, columns: Indices) -> Floats:
        if is_native(self.array):
            return super().take(rows, columns)
        chosen = self.array[:, columns] if rows is None else self.array[np.ix_(rows, columns)]
        return Dense(as_native(chosen), self.marker).take(None, np.arange(len(columns)))

    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        if is_native(self.array) or 4 * len(columns) > self.shape[1]:
            return super().scores(rows, columns, weights, fill)
        return Dense(self.take(rows, columns)).scores(None, np.arange(len(columns)), weights, fill)

    def hashes(self, rows: Rows, first_column: int) -> Array:
        hashes: Array = _core.row_hashes(self.view(), rows, first_column)[0]
        return hashes

    def cells(self, rows: Rows) -> Array:
        if rows is None:
            array = self.array
        elif rows[-1] - rows[0] + 1 == len(rows):
            array = self.array[rows[0] : rows[-1] + 1]
        else:
            array = self.array[rows]
        if self.marker is not None and (missing := array == self.marker).any():
            return np.where(missing, np.float32("nan"), array)
        return as_native(array) if hasattr(array, "mask") else array


class Genotypes(Block):
    """Variants of a PLINK .bed file, at two bits a call."""

    def __init__(self, codes: Array, shape: tuple[int, int]) -> None:
        self.codes = codes
        self.shape = shape

    def view(self) -> View:
        return self.codes, self.shape, False, None

    def sums(self, rows: Rows, request: Request) -> Sums:
        """Sums are in f64, as a table of hits shows six digits, but for the rough vectors."""
        leading = request.vectors - request.rough
        if request.exact or request.weights is None or not request.rough:
            return super().sums(rows, request._replace(exact=True))
        if not leading:
            return super().sums(rows, request)
        fine = super().sums(rows, request._replace(weights=request.weights[:leading], exact=True))
        rest = super().sums(rows, request._replace(weights=request.weights[leading:], squared=0))
        moments = fine.records[:, :LINEAR]
        parts = [moments, fine.linear, rest.linear, fine.weight, rest.weight, fine.quadratic]
        return Sums(np.hstack(parts), request.vectors)
