"""Tables of numbers and text, and the schema that turns them into a matrix."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._storage.block import Dense
from .._storage.matrix import InMemory, Matrix
from .._storage.sources import as_matrix
from .._storage.sparse import Sparse
from .._storage.sums import Request
from .._support import listed
from .._types import Array, Indices, Rows
from .names import Names, require_distinct
from .vectors import as_numbers, as_text, as_vector, is_present, is_text, positions
from .words import interpreted


class Table:
    """Named columns. The numeric ones share one array, which is borrowed where it can be."""

    def __init__(self, names: list[str], numbers: Array, text: Mapping[str, Array]) -> None:
        require_distinct(names, "column names")
        self.names = names
        self.numbers = numbers
        self.text = text
        self.numeric = [name for name in names if name not in text] if text else names

    def __len__(self) -> int:
        return len(self.numbers)

    @staticmethod
    def of(source: Any, prefix: str = "x") -> "Table":
        """From a data frame, a mapping of columns, a matrix or one column."""
        if isinstance(source, Table):
            return source
        if isinstance(source, Mapping):
            return Table.of_columns({str(name): as_vector(cells) for name, cells in source.items()})
        if is_frame(source):
            return _of_frame(source)
        array = as_vector(source)
        if array.ndim == 1:
            return Table.of_columns({str(getattr(source, "name", None) or prefix): array})
        if array.ndim != 2:
            raise ValueError(f"{prefix} must have one or two dimensions, not shape {array.shape}")
        return Table.of_columns(
            {f"{prefix}{at}": _typed(cells) for at, cells in enumerate(array.T)}
        )

    @staticmethod
    def of_columns(columns: Mapping[str, Array]) -> "Table":
        shapes = {cells.shape for cells in columns.values()}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1:
            raise ValueError("a table needs one or more columns of the same length")
        numeric = [cells for cells in columns.values() if not is_text(cells)]
        numbers = np.stack(numeric).T if numeric else np.empty((*shape, 0))
        return Table(list(columns), numbers, {k: v for k, v in columns.items() if is_text(v)})

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.numeric)}

    def find(self, name: str) -> str:
        return self.names[Names(len(self.names), self.names).find(name)]

    def __contains__(self, name: str) -> bool:
        return name in self.text or name in self._places

    def __getitem__(self, name: str) -> Array:
        return self.text[name] if name in self.text else self.numbers[:, self._places[name]]

    def select(self, names: list[str]) -> "Table":
        numbers = self.numbers[:, [self._places[name] for name in names if name not in self.text]]
        return Table(names, numbers, {name: self.text[name] for name in names if name in self.text})

    def without(self, names: Collection[str]) -> "Table":
        return self.select([name for name in self.names if name not in names]) if names else self

    def at(self, rows: Rows) -> "Table":
        if rows is None:
            return self
        return Table(self.names, self.numbers[rows], {k: v[rows] for k, v in self.text.items()})

    def present(self) -> Array:
        """Whether each cell has a value, in the order of `names`."""
        return np.stack([is_present(self[name]) for name in self.names], axis=1)

    def to_pandas(self) -> Any:
        import pandas as pd

        frame = pd.DataFrame(self.numbers, columns=self.numeric)
        text = {name: pd.Series(cells).mask(cells == "") for name, cells in self.text.items()}
        return frame.assign(**text)[self.names] if text else frame


def is_frame(source: Any) -> bool:
    return isinstance(source, Table) or (
        hasattr(source, "columns") and not hasattr(source, "dtype")
    )


def _typed(cells: Array) -> Array:
    """A column of a mixed array, which NumPy has made all text."""
    if is_text(cells) and np.array_equal(is_present(as_numbers(cells)), is_present(cells)):
        return as_numbers(cells)
    return cells


def _of_frame(source: Any) -> Table:
    # A wide pandas frame of plain numbers is one array already.
    if hasattr(source, "iloc") and all(
        isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in source.dtypes.unique()
    ):
        return Table(list(map(str, source.columns.tolist())), source.to_numpy(), {})
    import narwhals as nw

    require_distinct(
        list(map(str, getattr(source, "column_names", source.columns))), "column names"
    )
    frame = nw.from_native(source)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    if not hasattr(source, "iloc") and all(
        kind.is_float() or kind.is_integer() for kind in frame.schema.values()
    ):
        return Table(frame.columns, frame.to_numpy(), {})
    columns = {}
    for series in frame.iter_columns():
        cells = as_vector(series.to_numpy())
        if series.dtype in (nw.Categorical, nw.Enum):
            cells = as_text(cells)
        elif is_text(cells):
            cells = interpreted(cells, str(series.name))
        columns[str(series.name)] = cells
    return Table.of_columns(columns)


def level_name(column: str, word: str) -> str:
    """The word "missing" is quoted, to tell it from a cell that is."""
    return f"{column}={repr(str(word)) if word == 'missing' else word or 'missing'}"


class Schema(NamedTuple):
    """The columns of a table's matrix: numbers, then levels of text, then missing indicators."""

    numeric: list[str]
    levels: dict[str, Array]  # sorted, with "" for missing
    indicated: list[str]

    @staticmethod
    def fit(table: Table, rows: Rows, *, indicators: bool = False, rarest: int = 2) -> "Schema":
        """A level seen fewer than `rarest` times, such as a name, gets no column."""
        levels = {}
        for name, cells in table.text.items():
            words, counts = np.unique(cells if rows is None else cells[rows], return_counts=True)
            levels[name] = words[counts >= rarest]
        indicated = []
        if indicators and table.numeric:
            present = as_matrix(table.numbers, None).sums(rows, Request()).count
            partial = (present > 0) & (present < (len(table) if rows is None else len(rows)))
            indicated = [table.numeric[at] for at in np.flatnonzero(partial)]
        return Schema(table.numeric, levels, indicated)

    def names(self) -> list[str]:
        levels = [level_name(name, word) for name, words in self.levels.items() for word in words]
        return [*self.numeric, *levels, *(f"{name}_missing" for name in self.indicated)]

    def encode(self, table: Table) -> Matrix:
        """An unseen level is zero in every column; text among numbers is missing."""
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
            return as_matrix(numbers, None)
        return InMemory([Dense(numbers), Sparse(ones)] if self.numeric else [Sparse(ones)])

    def _ones(self, table: Table) -> Any:
        """Levels and indicators, kept sparse because text can have thousands of levels."""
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
