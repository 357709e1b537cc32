"""Tables: named columns of numbers and text, as the library reads them."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.arrays import Array, Rows
from ..support.caching import cached_property
from .frames import UserFrame, is_frame
from .names import Names, require_distinct
from .vectors import as_numbers, as_text, as_vector, is_present, is_text

if TYPE_CHECKING:
    import pandas as pd


class Table:
    """Named columns. The numeric ones share one array, which is borrowed where it can be.

    `marked` names the columns in which a code stood for missing. `spelled` has the text of those
    that a file gave as dates or with a unit, and of those in which a long cell is abridged.
    """

    def __init__(
        self,
        names: list[str],
        numbers: Array,
        text: Mapping[str, Array],
        marked: Collection[str] = (),
        spelled: Mapping[str, Array] | None = None,
    ) -> None:
        require_distinct(names, "column names")
        self.names = names
        self.numbers = numbers
        self.text = text
        self.marked, self.spelled = marked, spelled or {}
        self.numeric = [name for name in names if name not in text] if text else names

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.numbers)

    @staticmethod
    def of(source: Any, prefix: str = "x") -> "Table":
        """Read a data frame, a mapping of columns, a matrix or one column."""
        if isinstance(source, Table):
            return source
        if isinstance(source, Mapping):
            return Table.of_columns({str(name): as_vector(cells) for name, cells in source.items()})
        if is_frame(source):
            frame = UserFrame(source)
            return Table.of_frame(frame, frame.names)
        array = as_vector(source)
        if array.ndim == 1:
            return Table.of_columns({str(getattr(source, "name", None) or prefix): array})
        if array.ndim != 2:
            raise ValueError(f"{prefix} must have one or two dimensions, not shape {array.shape}")
        return Table.of_columns(
            {f"{prefix}{at}": _typed(cells) for at, cells in enumerate(array.T)}
        )

    @staticmethod
    def of_frame(frame: UserFrame, names: list[str]) -> "Table":
        """Read some columns of a user's frame. Its dtypes say which are text."""
        if (numbers := frame.numbers(names)) is not None:
            return Table(names, numbers, {})
        return Table.of_columns({name: frame.vector(name) for name in names})

    @staticmethod
    def of_columns(columns: Mapping[str, Array]) -> "Table":
        """Put vectors side by side."""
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
        """Return a name as the table spells it."""
        return self.names[Names(len(self.names), self.names).find(name)]

    def span(self, name: str) -> list[str]:
        """Return the columns from one to another, for a name like "PC1-PC10" that none has."""
        places = {own.casefold(): at for at, own in enumerate(self.names)} if "-" in name else {}
        name = name.strip().casefold()
        for at in (at for at, sign in enumerate(name) if sign == "-" and name not in places):
            first, last = places.get(name[:at].strip()), places.get(name[at + 1 :].strip())
            if first is not None and last is not None and first < last:
                return self.names[first : last + 1]
        return []

    def find_all(self, names: Sequence[str]) -> list[str]:
        """Return some names and spans as the table spells them."""
        return [own for name in names for own in self.span(name) or [self.find(name)]]

    def __contains__(self, name: str) -> bool:
        """Tell whether a column has exactly this name."""
        return name in self.text or name in self._places

    def __getitem__(self, name: str) -> Array:
        """Return one column."""
        return self.text[name] if name in self.text else self.numbers[:, self._places[name]]

    def select(self, names: list[str]) -> "Table":
        """Return some columns, in the order given."""
        numbers = self.numbers[:, [self._places[name] for name in names if name not in self.text]]
        text = {name: self.text[name] for name in names if name in self.text}
        return Table(names, numbers, text, self.marked, self.spelled)

    def with_missing(self, codes: Sequence[float], *, mark: bool = False) -> "Table":
        """Return the table with NaN in the place of some numbers."""
        if not codes or not (coded := np.isin(self.numbers, codes)).any():
            return self
        marked = {self.numeric[at] for at in np.flatnonzero(coded.any(axis=0))} if mark else ()
        numbers = np.where(coded, np.float32("nan"), self.numbers)
        return Table(self.names, numbers, self.text, marked, self.spelled)

    def without(self, names: Collection[str]) -> "Table":
        """Return the other columns."""
        return self.select([name for name in self.names if name not in names]) if names else self

    def at(self, rows: Rows) -> "Table":
        """Return some rows."""
        if rows is None:
            return self
        text, spelled = (
            {k: v[rows] for k, v in part.items()} for part in (self.text, self.spelled)
        )
        return Table(self.names, self.numbers[rows], text, self.marked, spelled)

    def complete(self) -> Array:
        """Tell whether each row has a value in every column."""
        return np.asarray(np.all([is_present(self[name]) for name in self.names], axis=0))

    def empty(self) -> list[str]:
        """Return the columns that have no value."""
        return [name for name in self.names if not is_present(self[name]).any()]

    def joined(self) -> Array:
        """Return each row as text, with spaces between its cells."""
        columns = (as_text(self[name]) for name in self.names)
        return reduce(lambda left, right: left + " " + right, columns)

    def to_pandas(self) -> "pd.DataFrame":
        """Return a frame, with nulls for missing text."""
        import pandas as pd

        frame = pd.DataFrame(self.numbers, columns=self.numeric)
        text = {
            name: pd.Series(self.spelled.get(name, cells)).mask(cells == "")
            for name, cells in self.text.items()
        }
        return pd.concat([frame, pd.DataFrame(text)], axis=1)[self.names] if text else frame


def _typed(cells: Array) -> Array:
    """Restore a column of numbers in a mixed array, which NumPy has made all text."""
    if is_text(cells) and np.array_equal(is_present(as_numbers(cells)), is_present(cells)):
        return as_numbers(cells)
    return cells
