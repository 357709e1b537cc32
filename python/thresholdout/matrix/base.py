"""A matrix is a grid of blocks. One loop over it gives Ctrl-C, progress, out-of-core and Dask."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from typing_extensions import override

from ..support.arrays import Array, Floats, Hashes, Indices, Rows, slices
from ..support.progress import report
from .block import DECODED_CELLS, Block, Calls, Dense
from .stamps import Stamp
from .sums import Request, Sums, Variables

Result = TypeVar("Result")


class Band(NamedTuple):
    """The selected rows that fall in one row of the grid."""

    rows: Rows  # numbered within the block
    part: slice  # their place in the selection


class Matrix(ABC):
    """A grid of blocks, in bands of rows and strips of columns."""

    # Whether other processes can load its blocks.
    shareable = False
    # The files that it reads on every pass.
    stamps: Sequence[Stamp] = ()

    def __init__(self, row_edges: Sequence[int], column_edges: Sequence[int]) -> None:
        self.row_edges = row_edges
        self.column_edges = column_edges
        self.shape = (row_edges[-1], column_edges[-1])

    @property
    def holds_cells(self) -> bool:
        """Whether a pickle of it has the cells, and not only where to find them."""
        return not self.shareable

    @abstractmethod
    def block(self, band: int, strip: int) -> Block:
        """Load one block."""

    def compute(
        self, kernel: Callable[..., Result], bands: Mapping[int, Any], strips: Mapping[int, Any]
    ) -> Iterator[Result]:
        """Run a kernel on each block, strip by strip: here, or on a cluster."""
        if self.shareable and "distributed" in sys.modules:
            from . import dask

            if dask.is_connected():
                yield from dask.compute(self, kernel, bands, strips)
                return
        for strip, across in strips.items():
            for band, down in bands.items():
                yield kernel(self.block(band, strip), down, across)

    def run(
        self, kernel: Callable[..., Result], bands: Mapping[int, Any], strips: Mapping[int, Any]
    ) -> Iterator[list[Result]]:
        """Yield, for each strip, `kernel(block, bands[band], strips[strip])` down its bands."""
        results = []
        self.require_unchanged()
        for done, result in enumerate(self.compute(kernel, bands, strips), 1):
            # A store has a file for each chunk, too many to look at after every block.
            if done == len(bands) * len(strips):
                self.require_unchanged()
            report(done, len(bands) * len(strips))
            results.append(result)
            if len(results) == len(bands):
                yield results
                results = []

    def require_unchanged(self) -> None:
        """Refuse to go on if a file has changed. A mapping of one that has shrunk would crash."""
        for stamp in self.stamps:
            stamp.check()

    def bands(self, rows: Rows) -> dict[int, Band]:
        """Share selected rows out among the bands that hold any."""
        if rows is None:
            return {
                at: Band(None, slice(*ends)) for at, ends in enumerate(pairwise(self.row_edges))
            }
        if len(self.row_edges) == 2:
            return {0: Band(rows, slice(0, len(rows)))}
        cuts = pairwise(np.searchsorted(rows, self.row_edges))
        return {
            at: Band(rows[start:stop] - self.row_edges[at], slice(start, stop))
            for at, (start, stop) in enumerate(cuts)
            if stop > start
        }

    def strips(self) -> dict[int, slice]:
        """Return the columns of each strip."""
        return {at: slice(*ends) for at, ends in enumerate(pairwise(self.column_edges))}

    def _places(self, columns: Indices) -> dict[int, tuple[Indices, Indices]]:
        """Return, for each strip, its chosen columns and their places in `columns`."""
        if len(self.column_edges) == 2 and len(columns):
            return {0: (columns, np.arange(len(columns)))}
        strip = np.searchsorted(self.column_edges, columns, side="right") - 1
        order = np.argsort(strip, kind="stable")
        cuts = pairwise(np.searchsorted(strip[order], range(len(self.column_edges))))
        return {
            at: (columns[order[start:stop]] - self.column_edges[at], order[start:stop])
            for at, (start, stop) in enumerate(cuts)
            if stop > start
        }

    def sums(self, rows: Rows, request: Request, columns: Indices | None = None) -> Sums:
        """Return the moments and the products `X'W` of every column, or of `columns`."""
        bands = {
            at: (band.rows, request.for_rows(band.part)._replace(centre=None, clip=None))
            for at, band in self.bands(rows).items()
        }
        places: Mapping[int, tuple[Indices | None, Any]] = (
            {at: (None, part) for at, part in self.strips().items()}
            if columns is None
            else self._places(columns)
        )
        bare = request._replace(weights=None)
        strips = {at: (own, bare.for_columns(place)) for at, (own, place) in places.items()}
        parts = []
        for (_, asked), (first, *rest) in zip(
            strips.values(), self.run(_sums, bands, strips), strict=True
        ):
            for other in rest:
                first.merge(other, asked.centre)
            parts.append(first)
        sums = Sums.join(parts)
        if columns is not None and len(parts) > 1:
            sums.records[np.concatenate([place for _, place in places.values()])] = (
                sums.records.copy()
            )
        return sums

    def missing_grams(self, rows: Rows, columns: Indices, variables: Variables) -> Floats:
        """Return, for each column, the Gram record of the rows that it lacks. Columns rise."""
        bands = {
            at: (band.rows, variables.for_rows(band.part)) for at, band in self.bands(rows).items()
        }
        strips = {at: own for at, (own, _) in self._places(columns).items()}
        parts = [sum(rest, first) for first, *rest in self.run(_missing_grams, bands, strips)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def take(self, rows: Rows, columns: Indices) -> Floats:
        """Return decoded cells in column order, with NaN for missing."""
        bands, places = self.bands(rows), self._places(columns)
        results = self.run(_take, _rows_of(bands), {at: own for at, (own, _) in places.items()})
        if len(bands) == len(places) == 1:
            return next(results)[0]
        cells = np.empty((self.shape[0] if rows is None else len(rows), len(columns)), order="F")
        for (_, place), parts in zip(places.values(), results, strict=True):
            cells[:, place] = np.vstack(parts)
        return cells

    def calls(self, rows: Rows, columns: Indices) -> Calls:
        """Return one or more columns of genotypes, at two bits a call."""
        bands, places = self.bands(rows), self._places(columns)
        height = self.shape[0] if rows is None else len(rows)
        if len(bands) == 1:
            strips = {at: own for at, (own, _) in places.items()}
            found = (part for (part,) in self.run(_calls, _rows_of(bands), strips))
            parts: list[Any] = [place for _, place in places.values()]
        else:  # A byte may hold people of two bands.
            parts = list(slices(len(columns), DECODED_CELLS // height))
            decoded = (Dense(self.take(rows, columns[part])) for part in parts)
            found = (block.calls(None, np.arange(block.shape[1])) for block in decoded)
        if len(parts) == 1:
            return next(found)
        codes, exact = np.empty((len(columns), -(-height // 4)), np.uint8), True
        for part, own in zip(parts, found, strict=True):
            codes[part], exact = own.codes, exact and own.exact
        return Calls(codes, exact)

    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        """Return `X[rows, columns] @ weights`, with `fill` for a missing cell. Columns rise."""
        strips = {
            at: (own, weights[place], fill[place])
            for at, (own, place) in self._places(columns).items()
        }
        if not strips:
            return np.zeros((self.shape[0] if rows is None else len(rows), weights.shape[1]))
        return _add_up(self.run(_scores, _rows_of(self.bands(rows)), strips))

    def row_hashes(self, rows: Rows) -> Hashes:
        """Return a hash of each row. Equal rows in one kind of storage have equal hashes."""
        strips = {at: part.start for at, part in self.strips().items()}
        return _add_up(self.run(_row_hashes, _rows_of(self.bands(rows)), strips))

    def column_hashes(self, rows: Rows, keys: Array) -> Array:
        """Return a hash of each column, the same in any storage, given a key for each row."""
        bands = {at: (band.rows, keys[band.part]) for at, band in self.bands(rows).items()}
        strips = self.run(_column_hashes, bands, dict.fromkeys(self.strips()))
        return np.concatenate([np.sum(parts, axis=0, dtype=np.uint32) for parts in strips])

    def cells(self, rows: Rows, columns: Indices | None = None) -> Any:
        """Return cells as a user's function expects them: in the user's storage, if it can be."""
        if len(self.row_edges) == len(self.column_edges) == 2 and not self.shareable:
            cells = self.block(0, 0).cells(rows, columns)
            self.require_unchanged()
            return cells
        return self.take(rows, np.arange(self.shape[1]) if columns is None else columns)

    def row_bytes(self, rows: Rows) -> int:
        """Return the memory that `cells` takes for each row."""
        return 8 * self.shape[1]


class InMemory(Matrix):
    """Blocks that lie side by side."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        super().__init__([0, blocks[0].shape[0]], [0, *accumulate(b.shape[1] for b in blocks)])

    @override
    def block(self, band: int, strip: int) -> Block:
        return self.blocks[strip]

    @override
    def row_bytes(self, rows: Rows) -> int:
        return max(block.cell_bytes for block in self.blocks) * self.shape[1]


def edges(length: int, step: int) -> list[int]:
    """Return the edges of runs of at most `step` that cover `range(length)`."""
    return [*range(0, length, max(step, 1)), length]


def _rows_of(bands: Mapping[int, Band]) -> dict[int, Rows]:
    return {at: band.rows for at, band in bands.items()}


def _add_up(strips: Iterator[list[Array]]) -> Array:
    joined = (parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in strips)
    total = next(joined)
    for part in joined:
        total = total + part
    return total


def _sums(block: Block, down: tuple[Rows, Request], across: tuple[Rows, Request]) -> Sums:
    (rows, weighted), (columns, request) = down, across
    request = request._replace(weights=weighted.weights)
    return block.sums(rows, request) if columns is None else block.sums_of(rows, columns, request)


def _missing_grams(block: Block, down: tuple[Rows, Variables], columns: Indices) -> Floats:
    rows, variables = down
    return block.missing_grams(rows, columns, variables)


def _take(block: Block, rows: Rows, columns: Indices) -> Floats:
    return block.take(rows, columns)


def _calls(block: Block, rows: Rows, columns: Indices) -> Calls:
    return block.calls(rows, columns)


def _scores(block: Block, rows: Rows, across: tuple[Indices, Floats, Floats]) -> Floats:
    return block.scores(rows, *across)


def _row_hashes(block: Block, rows: Rows, first_column: int) -> Hashes:
    return block.row_hashes(rows, first_column)


def _column_hashes(block: Block, down: tuple[Rows, Array], _: None) -> Array:
    return block.column_hashes(*down)
