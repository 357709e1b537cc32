"""Floats rounded to a byte a cell, with outliers kept exactly in a side list."""

from typing import NamedTuple

import numpy as np
from typing_extensions import override

from .. import _core
from ..support.arrays import Array, Floats, Hashes, Indices, Rows, slices
from .base import InMemory, Matrix
from .block import DECODED_CELLS, Block, Dense, View
from .sums import Request, Sums, Variables

# Codes span at most this many standard deviations on each side of the mean. That sends 7 normal
# cells in a million to the side list, and rounds the rest to within 0.018 of a deviation.
DEVIATIONS = 4.5


class Scales(NamedTuple):
    """A code stands for `low + code * step`."""

    low: Floats
    step: Floats

    @staticmethod
    def fit(sums: Sums) -> "Scales":
        """Choose scales from the sums and extremes of training rows."""
        deviation = np.sqrt(np.maximum(sums.squares, 0) / np.maximum(sums.count, 1))
        below = np.maximum(sums.least, -DEVIATIONS * deviation)
        above = np.minimum(sums.greatest, DEVIATIONS * deviation)
        step = (above - below) / _core.PACKED_TOP
        # A constant column takes a step so fine that any other value is an outlier.
        return Scales(sums.centre + below, np.where(step > 0, step, 1e-30))


class Outliers(NamedTuple):
    """Cells outside the range of their column's codes. Their own code is 0."""

    rows: Indices
    columns: Indices
    values: Floats

    def within(self, rows: Rows, columns: Indices | None, shape: tuple[int, int]) -> "Outliers":
        """Return those in a selection, numbered by their place in it. Columns may not repeat."""
        places = []
        for own, chosen, size in zip(
            (self.rows, self.columns), (rows, columns), shape, strict=True
        ):
            if chosen is not None:
                place = np.full(size, -1)
                place[chosen] = np.arange(len(chosen))
                own = place[own]
            places.append(own)
        inside = (places[0] >= 0) & (places[1] >= 0)
        return Outliers(places[0][inside], places[1][inside], self.values[inside])


class Packed(Block):
    """A block of one-byte codes."""

    def __init__(self, codes: Array, scales: Scales, outliers: Outliers) -> None:
        # Without a marker the kernels need not look for one.
        marker = _core.PACKED_MISSING if codes.max() == _core.PACKED_MISSING else None
        self.codes = Dense(codes, marker)
        self.scales = scales
        self.outliers = outliers
        self.shape = codes.shape

    @override
    def view(self) -> View:
        raise ValueError("this dataset is packed already")

    @override
    def sums(self, rows: Rows, request: Request) -> Sums:
        low, step = self.scales
        coded = request.before_recoding(low, step)
        sums = self.codes.sums(rows, coded)
        if len(self.outliers.rows):
            self._restore_outliers(sums, rows, coded)
        sums.recode(low, step)
        return sums

    def _restore_outliers(self, sums: Sums, rows: Rows, request: Request) -> None:
        """Swap each outlier's stand-in for its value, in the units of the codes."""
        at, column, value = self.outliers.within(rows, None, self.shape)
        value = (value - self.scales.low[column]) / self.scales.step[column]
        cells = np.stack([value, np.zeros_like(value)])
        if request.clip:
            cells = np.clip(cells, request.clip[0][column], request.clip[1][column])
        touched, column = np.unique(column, return_inverse=True)
        part = Sums(sums.records[touched], sums.vectors)
        true, stand_in = cells - part.centre[column]
        weights = [] if request.weights is None else list(request.weights[:, at])
        for change, totals in (
            (true - stand_in, [part.total, *part.linear.T]),
            (true**2 - stand_in**2, [part.squares, *part.quadratic.T]),
        ):
            for total, weight in zip(totals, [1.0, *weights], strict=False):
                total += np.bincount(column, change * weight, len(touched))
        np.minimum.at(part.least, column, true)
        np.maximum.at(part.greatest, column, true)
        part.merge(
            Sums(np.zeros_like(part.records), part.vectors), request.for_columns(touched).centre
        )
        sums.records[touched] = part.records

    @override
    def missing_grams(self, rows: Rows, columns: Indices, variables: Variables) -> Floats:
        return self.codes.missing_grams(rows, columns, variables)

    @override
    def take(self, rows: Rows, columns: Indices) -> Floats:
        columns, order = np.unique(columns, return_inverse=True)
        cells = self.codes.take(rows, columns)
        cells *= self.scales.step[columns]
        cells += self.scales.low[columns]
        at, column, value = self.outliers.within(rows, columns, self.shape)
        cells[at, column] = value
        return cells[:, order]

    @override
    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        low, step = self.scales.low[columns], self.scales.step[columns]
        scores = self.codes.scores(rows, columns, weights * step[:, None], (fill - low) / step)
        scores += np.einsum("j,jk", low, weights)
        at, column, value = self.outliers.within(rows, columns, self.shape)
        np.add.at(scores, at, (value - low[column])[:, None] * weights[column])
        return scores

    @override
    def row_hashes(self, rows: Rows, first_column: int) -> Hashes:
        return self.codes.row_hashes(rows, first_column)

    @override
    def column_hashes(self, rows: Rows, keys: Array) -> Array:
        columns = np.arange(self.shape[1])
        parts = slices(len(columns), DECODED_CELLS // len(keys))
        decoded = (Dense(self.take(rows, columns[part])) for part in parts)
        return np.concatenate([block.column_hashes(None, keys) for block in decoded])


def pack(matrix: Matrix, rows: Rows, scales: Scales) -> tuple[Matrix, int]:
    """Return the chosen rows packed, and the number of outliers."""
    strips = {
        strip: Scales(scales.low[part], scales.step[part])
        for strip, part in matrix.strips().items()
    }
    bands = matrix.bands(rows)
    starts = [band.part.start for band in bands.values()]
    blocks = []
    results = matrix.run(_pack_block, {at: band.rows for at, band in bands.items()}, strips)
    for own, parts in zip(strips.values(), results, strict=True):
        codes = [part["codes"] for part in parts]
        outliers = Outliers(
            np.concatenate(
                [part["rows"] + start for part, start in zip(parts, starts, strict=True)]
            ),
            np.concatenate([part["columns"] for part in parts]),
            np.concatenate([part["values"] for part in parts]),
        )
        blocks.append(Packed((codes[0] if len(codes) == 1 else np.hstack(codes)).T, own, outliers))
    return InMemory(blocks), sum(len(block.outliers.rows) for block in blocks)


def _pack_block(block: Block, rows: Rows, scales: Scales) -> "_core.Packed":
    return block.packed(rows, *scales)
