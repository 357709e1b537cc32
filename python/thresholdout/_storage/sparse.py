"""SciPy's compressed matrices, read in time proportional to their stored cells."""

from typing import Any

import numpy as np

from .._types import Array, Floats, Indices, Rows
from .block import NATIVE, Block, View
from .sums import Request, Sums


class Sparse(Block):
    cell_bytes = 0

    def __init__(self, matrix: Any) -> None:
        if matrix.format not in ("csr", "csc"):
            matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.matrix = matrix if matrix.dtype in NATIVE else matrix.astype(np.float64)
        self.shape = matrix.shape

    def view(self) -> View:
        matrix = self.matrix
        values, indices, starts = map(
            np.ascontiguousarray, (matrix.data, matrix.indices, matrix.indptr)
        )
        values = values.view(np.uint8) if values.dtype == bool else values
        return values, self.shape, matrix.format == "csr", (indices, starts)

    def _part(self, rows: Rows, columns: Indices) -> Any:
        part = self.matrix[:, columns]
        return (part if rows is None else part[rows]).astype(np.float64)

    def sums_of(self, rows: Rows, columns: Indices, request: Request) -> Sums:
        return Sparse(self.matrix[:, columns]).sums(rows, request)

    def take(self, rows: Rows, columns: Indices) -> Floats:
        return np.asarray(self._part(rows, columns).toarray(order="F"))

    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        part = self._part(rows, columns).tocsr()
        missing = np.isnan(part.data)
        part.data[missing] = fill[part.indices[missing]]
        return np.asarray(part @ weights)

    def cells(self, rows: Rows) -> Any:
        return (self.matrix if rows is None else self.matrix[rows]).tocsr()

    def packed(
        self, rows: Rows, low: Floats, step: Floats
    ) -> tuple[Array, Indices, Indices, Floats]:
        raise ValueError("a sparse matrix cannot be packed: every zero would take a byte")
