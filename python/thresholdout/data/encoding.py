"""How the columns of a table become the columns of a matrix."""

from typing import Any, NamedTuple

import numpy as np

from ..matrix.base import InMemory, Matrix
from ..matrix.block import Dense
from ..matrix.sources import as_matrix
from ..matrix.sparse import Sparse
from ..matrix.sums import Request
from ..support.arrays import Array, Indices, Rows
from ..support.text import listed
from .table import Table
from .vectors import as_numbers, positions


def level_name(column: str, word: str) -> str:
    """Name a level's column. The word "missing" is quoted, to tell it from a cell that is."""
    return f"{column}={repr(str(word)) if word == 'missing' else word or 'missing'}"


def without_levels(table: Table, rows: Rows) -> dict[str, int]:
    """Count, for each text column that has any, the rows whose text gets no column."""
    counts = {}
    for name, words in Encoding.fit(table, rows).levels.items():
        cells = table[name] if rows is None else table[name][rows]
        counts[name] = int(np.count_nonzero((positions(words, cells) < 0) & (cells != "")))
    return {name: count for name, count in counts.items() if count}


class Encoding(NamedTuple):
    """The columns of a table's matrix: numbers, then levels of text, then missing indicators."""

    numeric: list[str]
    levels: dict[str, Array]  # sorted, with "" for missing
    indicated: list[str]

    @staticmethod
    def fit(table: Table, rows: Rows, *, indicators: bool = False, rarest: int = 2) -> "Encoding":
        """Find the levels in `rows`.

        One seen fewer than `rarest` times, like a name, gets no column.
        """
        levels = {}
        for name, cells in table.text.items():
            words, counts = np.unique(cells if rows is None else cells[rows], return_counts=True)
            levels[name] = words[counts >= rarest]
        indicated = []
        if (indicators or table.marked) and table.numeric:
            present = as_matrix(table.numbers, None).sums(rows, Request()).count
            partial = (present > 0) & (present < (len(table) if rows is None else len(rows)))
            indicated = [table.numeric[at] for at in np.flatnonzero(partial)]
            indicated = [name for name in indicated if indicators or name in table.marked]
        return Encoding(table.numeric, levels, indicated)

    @staticmethod
    def of_numbers(table: Table) -> "Encoding":
        """Take the numeric columns alone, which needs no look at any row."""
        return Encoding(table.numeric, {}, [])

    def names(self) -> list[str]:
        """Return the name of each column of the matrix."""
        levels = [level_name(name, word) for name, words in self.levels.items() for word in words]
        return [*self.numeric, *levels, *(f"{name}_missing" for name in self.indicated)]

    def sources(self) -> list[str]:
        """Return the table's column behind each column of the matrix."""
        levels = [name for name, words in self.levels.items() for _ in words]
        return [*self.numeric, *levels, *self.indicated]

    def encode(self, table: Table) -> Matrix:
        """Return the matrix.

        An unseen level is zero in every column; text among numbers is missing.
        """
        if table.numeric == self.numeric and table.text.keys() >= self.levels.keys():
            numbers = table.numbers
        else:
            absent = [name for name in (*self.numeric, *self.levels) if name not in table]
            if absent:
                raise ValueError(f"the table lacks columns of the training data: {listed(absent)}")
            numbers = np.empty((len(table), len(self.numeric)), order="F")
            for at, name in enumerate(self.numeric):
                numbers[:, at] = as_numbers(table[name])
        ones = self._ones(table)
        if ones is None:
            return as_matrix(numbers, None) if self.numeric else InMemory([Dense(numbers)])
        return InMemory([Dense(numbers), Sparse(ones)] if self.numeric else [Sparse(ones)])

    def _ones(self, table: Table) -> Any:
        """Return the levels and indicators, sparse because text can have thousands of levels."""
        chosen: list[tuple[Indices, int]] = [
            (positions(words, table[name]), len(words)) for name, words in self.levels.items()
        ]
        chosen += [
            (np.isnan(as_numbers(table[name])).astype(np.int64) - 1, 1) for name in self.indicated
        ]
        starts = np.cumsum([0, *(width for _, width in chosen)])
        if not starts[-1]:
            return None
        from scipy.sparse import csc_array

        level = np.stack([level for level, _ in chosen])
        source, rows = np.nonzero(level >= 0)
        columns = level[source, rows] + starts[source]
        return csc_array((np.ones(len(rows), np.uint8), (rows, columns)), (len(table), starts[-1]))
