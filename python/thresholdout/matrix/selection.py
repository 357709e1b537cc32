"""Views of a matrix's columns: some of them, recoded, or with absent ones among them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from typing_extensions import override

from ..support.arrays import Array, Flags, Floats, Indices, Rows
from .base import InMemory, Matrix, edges
from .block import DECODED_CELLS, Block, Calls, Dense
from .sums import Request, Sums, Variables

# Decoding a column costs about eight times scanning it where it lies. So a selection of more than
# this share is summed by a scan of the whole matrix.
SCANNED_SHARE = 1 / 8


class Derived(Matrix):
    """Columns that are made from those of `parent`. What is not passed on to that is decoded."""

    def __init__(self, parent: Matrix, width: int) -> None:
        height = parent.shape[0]
        super().__init__([0, height], edges(width, DECODED_CELLS // height))
        self.parent = parent

    @property
    @override
    def holds_cells(self) -> bool:
        return self.parent.holds_cells

    @override
    def block(self, band: int, strip: int) -> Block:
        return Dense(self.take(None, np.arange(*self.column_edges[strip : strip + 2])))


class Selection(Derived):
    """Distinct columns of `parent`, in any order."""

    def __init__(self, parent: Matrix, columns: Indices) -> None:
        super().__init__(parent, len(columns))
        self.columns = columns

    @override
    def calls(self, rows: Rows, columns: Indices) -> Calls:
        return self.parent.calls(rows, self.columns[columns])

    @override
    def sums(self, rows: Rows, request: Request, columns: Indices | None = None) -> Sums:
        if columns is not None:
            return self.parent.sums(rows, request, self.columns[columns])
        if not self._is_scanned():
            return self.parent.sums(rows, request, self.columns)
        whole = request._replace(
            centre=None if request.centre is None else self._spread(request.centre),
            clip=request.clip and (self._spread(request.clip[0]), self._spread(request.clip[1])),
        )
        sums = self.parent.sums(rows, whole)
        return Sums(sums.records[self.columns], sums.vectors)

    @override
    def missing_grams(self, rows: Rows, columns: Indices, variables: Variables) -> Floats:
        rising, places = np.unique(self.columns[columns], return_inverse=True)
        return self.parent.missing_grams(rows, rising, variables)[places]

    @override
    def take(self, rows: Rows, columns: Indices) -> Floats:
        return self.parent.take(rows, self.columns[columns])

    @override
    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        order = np.argsort(self.columns[columns])
        return self.parent.scores(rows, self.columns[columns][order], weights[order], fill[order])

    @override
    def column_hashes(self, rows: Rows, keys: Array) -> Array:
        if self._is_scanned():
            return np.asarray(self.parent.column_hashes(rows, keys)[self.columns])
        return super().column_hashes(rows, keys)

    @override
    def cells(self, rows: Rows, columns: Indices | None = None) -> Any:
        return self.parent.cells(rows, self.columns if columns is None else self.columns[columns])

    def _is_scanned(self) -> bool:
        return len(self.columns) > SCANNED_SHARE * self.parent.shape[1]

    def _spread(self, values: Floats) -> Floats:
        """Give the other columns of the parent zeros."""
        whole = np.zeros(self.parent.shape[1])
        whole[self.columns] = values
        return whole


class Recoded(Derived):
    """`offset + factor * cell` for each column of `parent`, as when the other allele is counted."""

    def __init__(self, parent: Matrix, offset: Floats, factor: Floats) -> None:
        super().__init__(parent, parent.shape[1])
        self.offset, self.factor = offset, factor

    @override
    def sums(self, rows: Rows, request: Request, columns: Indices | None = None) -> Sums:
        at = slice(None) if columns is None else columns
        offset, factor = self.offset[at], self.factor[at]
        sums = self.parent.sums(rows, request.before_recoding(offset, factor), columns)
        sums.recode(offset, factor)
        return sums

    @override
    def missing_grams(self, rows: Rows, columns: Indices, variables: Variables) -> Floats:
        return self.parent.missing_grams(rows, columns, variables)

    @override
    def take(self, rows: Rows, columns: Indices) -> Floats:
        return self.parent.take(rows, columns) * self.factor[columns] + self.offset[columns]

    @override
    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        offset, factor = self.offset[columns], self.factor[columns]
        scores = self.parent.scores(
            rows, columns, weights * factor[:, None], (fill - offset) / factor
        )
        return np.asarray(scores + np.einsum("j,jk", offset, weights))


class Padded(Derived):
    """The columns of `parent` in the places that are `present`. The others have no cell."""

    def __init__(self, parent: Matrix, present: Flags) -> None:
        super().__init__(parent, len(present))
        self.present, self.inner = present, np.cumsum(present) - 1
        self.absent = InMemory([Dense(np.full((parent.shape[0], 1), np.nan))])

    def _joined(self, columns: Indices, run: Callable[[Matrix, Indices, Any], Array]) -> Array:
        """Return a line for each column. `run` is told which of `columns` its own stand for."""
        present, first = self.present[columns], np.zeros(1, np.int64)
        lines = np.repeat(run(self.absent, first, first), len(columns), axis=0)
        if present.any():
            lines[present] = run(self.parent, self.inner[columns[present]], present)
        return lines

    @override
    def sums(self, rows: Rows, request: Request, columns: Indices | None = None) -> Sums:
        records = self._joined(
            np.arange(self.shape[1]) if columns is None else columns,
            lambda matrix, own, at: matrix.sums(rows, request.for_columns(at), own).records,
        )
        sums = Sums(records, request.vectors)
        if request.centre is not None:
            sums.centre[:] = request.centre
        return sums

    @override
    def missing_grams(self, rows: Rows, columns: Indices, variables: Variables) -> Floats:
        return self._joined(columns, lambda part, own, _: part.missing_grams(rows, own, variables))

    @override
    def take(self, rows: Rows, columns: Indices) -> Floats:
        if not len(columns):
            return self.absent.take(rows, columns)
        return self._joined(columns, lambda matrix, own, _: matrix.take(rows, own).T).T

    @override
    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        at = self.present[columns]
        scores = self.parent.scores(rows, self.inner[columns[at]], weights[at], fill[at])
        return np.asarray(scores + np.einsum("j,jk", fill[~at], weights[~at]))
