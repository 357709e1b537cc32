"""A view of some columns of a matrix, each of which may be recoded."""

from typing import Any

import numpy as np
from typing_extensions import override

from ..support.arrays import Array, Floats, Indices, Rows
from .base import Matrix, edges
from .block import DECODED_CELLS, Block, Dense
from .sums import Request, Sums, Variables

# Decoding a column costs about eight times scanning it where it lies. So a selection of more than
# this share is summed by a scan of the whole matrix.
SCANNED_SHARE = 1 / 8


class Selection(Matrix):
    """Distinct columns of `parent`, in any order."""

    def __init__(self, parent: Matrix, columns: Indices) -> None:
        height = parent.shape[0]
        super().__init__([0, height], edges(len(columns), DECODED_CELLS // height))
        self.parent, self.columns = parent, columns

    @property
    @override
    def holds_cells(self) -> bool:
        return self.parent.holds_cells

    @override
    def block(self, band: int, strip: int) -> Block:
        return Dense(self.take(None, np.arange(*self.column_edges[strip : strip + 2])))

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


class Recoded(Matrix):
    """`offset + factor * cell` for each column of `parent`, as when the other allele is counted."""

    def __init__(self, parent: Matrix, offset: Floats, factor: Floats) -> None:
        height, width = parent.shape
        super().__init__([0, height], edges(width, DECODED_CELLS // height))
        self.parent, self.offset, self.factor = parent, offset, factor

    @property
    @override
    def holds_cells(self) -> bool:
        return self.parent.holds_cells

    @override
    def block(self, band: int, strip: int) -> Block:
        return Dense(self.take(None, np.arange(*self.column_edges[strip : strip + 2])))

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
