"""The `X` of a dataset: some rows of a matrix, or some rows of a table."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..matrix.base import Matrix
from ..matrix.block import Calls
from ..matrix.selection import Padded, Recoded, Selection
from ..matrix.sources import as_matrix
from ..matrix.sums import Request, Sums, Variables
from ..support.arrays import Flags, Floats, Indices, Rows, within
from .encoding import Encoding
from .frames import UserFrame
from .matching import Matching
from .table import Table
from .variants import Variants


class Packing(NamedTuple):
    """What `Dataset.pack` gave up."""

    error: Floats
    """For each column, the most by which a cell was rounded."""
    outliers: int
    """The number of cells that are kept exactly."""
    own_scales: bool
    """Whether these rows chose the scales, which bars them from being a holdout."""


@dataclass(frozen=True, eq=False)
class Design:
    """A design matrix: the numbers that the kernels read, and what each column is."""

    matrix: Matrix
    rows: Rows
    variants: Variants
    packing: Packing | None = None
    unpacked: "Design | None" = None  # what a packed holdout was made from, which a guard reads

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.variants.count

    def __len__(self) -> int:
        """Return the number of rows."""
        return self.matrix.shape[0] if self.rows is None else len(self.rows)

    def at(self, rows: Indices) -> Self:
        """Return a view of some of these rows."""
        unpacked = self.unpacked and self.unpacked.at(rows)
        return replace(self, rows=within(self.rows, rows), unpacked=unpacked)

    def compacted(self) -> "Design":
        """Return these rows, with no cell of any other. A file's are only ever its address."""
        if self.rows is None or not self.matrix.holds_cells:
            return self
        return Design(as_matrix(self.cells(), None), None, self.variants)

    def select(self, columns: Indices) -> Self:
        """Return a view of some distinct columns, in the order given."""
        if (np.diff(np.sort(columns)) == 0).any():
            raise ValueError("a column is selected more than once")
        return replace(
            self,
            matrix=Selection(self.matrix, columns),
            variants=self.variants.select(columns),
            packing=self.packing and self.packing._replace(error=self.packing.error[columns]),
            unpacked=self.unpacked and self.unpacked.select(columns),
        )

    def flipped(self, flipped: Flags) -> Self:
        """Return a view in which some variants count their other allele."""
        if not flipped.any():
            return self
        return replace(
            self, matrix=Recoded(self.matrix, np.where(flipped, 2.0, 0), np.where(flipped, -1.0, 1))
        )

    def aligned(self, matching: Matching, variants: Variants) -> Self:
        """Return a view with the columns and coding of other `variants`, and NaN for the absent."""
        present = matching.matched
        columns, view = matching.columns[present], self
        if not np.array_equal(columns, np.arange(self.width)):
            view = replace(self, matrix=Selection(self.matrix, columns))
        view = view.flipped(matching.flipped[present])
        matrix = view.matrix if present.all() else Padded(view.matrix, present)
        return replace(view, matrix=matrix, variants=variants)

    def sums(self, request: Request, columns: Indices | None = None) -> Sums:
        """Return column sums, whatever the cells hold."""
        if not self.width:
            raise ValueError("no column can be used: each is text in which no value repeats")
        return self.matrix.sums(self.rows, request, columns)

    def finite_sums(self, request: Request, columns: Indices | None = None) -> Sums:
        """Return column sums, and refuse infinity. That error would tell of a holdout's cells."""
        sums = self.sums(request, columns)
        if not np.isfinite(sums.squares.sum()):
            at = int(np.nan_to_num(sums.squares, nan=np.inf).argmax())
            name = self.variants[at if columns is None else columns[at]]
            raise ValueError(f"column {name!r} holds infinity, or a number too large to square")
        return sums

    def missing_grams(self, columns: Indices, variables: Variables) -> Floats:
        """Return, for each column, the Gram record of the rows that it lacks. Columns rise."""
        return self.matrix.missing_grams(self.rows, columns, variables)

    def take(self, columns: Indices) -> Floats:
        """Return some columns as floats, with NaN for missing."""
        return self.matrix.take(self.rows, columns)

    def calls(self, columns: Indices) -> Calls:
        """Return one or more columns of genotypes, at two bits a call."""
        return self.matrix.calls(self.rows, columns)

    def scores(self, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        """Return `X[:, columns] @ weights`, with `fill` for a missing cell. Columns rise."""
        return self.matrix.scores(self.rows, columns, weights, fill)

    def cells(self) -> Any:
        """Return all cells, in the user's own storage if it can be."""
        return self.matrix.cells(self.rows)


@dataclass(frozen=True, eq=False)
class Tabular:
    """Columns that may hold text, and so need an `Encoding` to become a design matrix."""

    table: Table
    rows: Rows
    frame: UserFrame | None = None  # that the table was read from, with all its columns

    def at(self, rows: Indices) -> Self:
        """Return a view of some of these rows."""
        return replace(self, rows=within(self.rows, rows))

    def compacted(self) -> "Tabular":
        """Return these rows, with no cell of any other, nor any column that has left `X`."""
        frame = self.frame and UserFrame(self.frame.part(self.rows, self.table.names))
        return Tabular(self.table.at(self.rows), None, frame)

    def select(self, names: list[str]) -> Self:
        """Return some columns, in the order given."""
        return replace(self, table=self.table.select(names))

    def encode(self, encoding: Encoding) -> Design:
        """Return the design matrix under an encoding, which other rows may have chosen."""
        names = encoding.names()
        return Design(encoding.encode(self.table), self.rows, Variants(len(names), names))

    def numbers(self) -> Design | None:
        """Return the numeric columns alone, if there are any."""
        return self.encode(Encoding.of_numbers(self.table)) if self.table.numeric else None

    def to_frame(self, names: list[str]) -> Any:
        """Return these rows of the user's own frame; or of a file's table, as a pandas frame."""
        if self.frame is not None:
            return self.frame.part(self.rows, names)
        table = self.table.at(self.rows)
        return (table if names == table.names else table.select(names)).to_pandas()
