"""SciPy's compressed matrices, read in time proportional to their stored cells."""

from typing import Any

import numpy as np
from typing_extensions import override

from .. import _core
from ..support.arrays import Array, Floats, Indices, Rows
from .block import NATIVE, Block, Dense, View
from .sums import Request, Sums, Variables


class Sparse(Block):
    """A CSR or CSC matrix."""

    cell_bytes = 0

    def __init__(self, matrix: Any) -> None:
        if matrix.format not in ("csr", "csc"):
            matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.matrix = matrix if matrix.dtype in NATIVE else matrix.astype(np.float64)
        self.shape = matrix.shape

    @override
    def view(self) -> View:
        matrix = self.matrix
        values, indices, starts = map(
            np.ascontiguousarray, (matrix.data, matrix.indices, matrix.indptr)
        )
        values = values.view(np.uint8) if values.dtype == bool else values
        return View(values, self.shape, matrix.format == "csr", indices=indices, starts=starts)

    def _part(self, rows: Rows, columns: Indices) -> Any:
        part = self.matrix[:, columns]
        return (part if rows is None else part[rows]).astype(np.float64)

    @override
    def sums_of(self, rows: Rows, columns: Indices, request: Request) -> Sums:
        return Sparse(self.matrix[:, columns]).sums(rows, request)

    @override
    def missing_grams(self, rows: Rows, columns: Indices, variables: Variables) -> Floats:
        view = Sparse(self.matrix[:, columns].tocsc()).view()
        return _core.missing_grams(view, rows, np.arange(len(columns)), variables)

    @override
    def take(self, rows: Rows, columns: Indices) -> Floats:
        return np.asarray(self._part(rows, columns).toarray(order="F"))

    @override
    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        part = self._part(rows, columns).tocsr()
        missing = np.isnan(part.data)
        part.data[missing] = fill[part.indices[missing]]
        return np.asarray(part @ weights)

    @override
    def column_hashes(self, rows: Rows, keys: Array) -> Array:
        matrix, spread = self.matrix, np.zeros(self.shape[0], np.uint32)
        spread[slice(None) if rows is None else rows] = keys
        if not matrix.nnz:
            return np.zeros(self.shape[1], np.uint32)
        # The hash is linear in the scrambled cells, and a lone row with key 1 gives just those.
        cells = Dense(matrix.data[None]).column_hashes(None, np.ones(1, np.uint32))
        return np.asarray(spread @ type(matrix)((cells, matrix.indices, matrix.indptr), self.shape))

    @override
    def cells(self, rows: Rows, columns: Indices | None = None) -> Any:
        part = self.matrix if rows is None else self.matrix[rows]
        return (part if columns is None else part[:, columns]).tocsr()

    @override
    def packed(self, rows: Rows, low: Floats, step: Floats) -> "_core.Packed":
        raise ValueError("a sparse matrix cannot be packed: every zero would take a byte")
