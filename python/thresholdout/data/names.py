"""Names, and finding the columns that a user means."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..support.arrays import Array, Indices
from ..support.caching import cached_property
from ..support.text import listed

REPEATED = -1


class Names:
    """Given names, or else x0, x1, ... which are made only when they are read."""

    def __init__(self, count: int, given: Sequence[str] | None = None) -> None:
        if given is not None and len(given) != count:
            raise ValueError(f"there are {len(given):,} column names for {count:,} columns")
        self.count = count
        self.given = given

    def __getitem__(self, column: int) -> str:
        """Return one name."""
        return f"x{column}" if self.given is None else self.given[column]

    def of(self, columns: Indices | None = None) -> Array:
        """Return the names of some columns, or of all."""
        if columns is None and self.given is not None:
            return np.array(self.given, dtype=object)
        chosen = range(self.count) if columns is None else columns.tolist()
        return np.array([self[column] for column in chosen], dtype=object)

    @cached_property
    def places(self) -> dict[str, int]:
        """The column of each name, or `REPEATED`."""
        places: dict[str, int] = {}
        for column, name in enumerate(self.of()):
            places[name] = REPEATED if name in places else column
        return places

    def find(self, name: str) -> int:
        """Return the column of a name. Letter case matters only where it tells two names apart."""
        if name not in self.places:
            alike = [known for known in self.places if known.casefold() == name.strip().casefold()]
            if len(alike) != 1:
                raise ValueError(f"there is no column {name!r}; there are {listed(self.of())}")
            name = alike[0]
        if self.places[name] == REPEATED:
            raise ValueError(f"more than one column is named {name!r}")
        return self.places[name]

    def resolve(self, columns: Any) -> Indices:
        """Return column numbers from numbers, names, a mask, or a result of `screen`."""
        chosen = np.atleast_1d(np.asarray(columns))
        if chosen.dtype == bool and chosen.shape == (self.count,):
            return np.flatnonzero(chosen)
        if chosen.ndim == 1 and chosen.dtype.kind in "UO":
            found = [self.find(name) if isinstance(name, str) else name for name in chosen.tolist()]
            chosen = np.array(found)
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
            raise TypeError("columns must be a list of names or numbers, or a mask of every column")
        outside = chosen[(chosen < 0) | (chosen >= self.count)]
        if outside.size:
            raise ValueError(
                f"there is no column {outside[0]}: the data has {self.count:,} columns"
            )
        return chosen.astype(np.int64)


def repeated_names(names: Sequence[str]) -> list[str]:
    """Return the names that occur more than once."""
    if len(set(names)) == len(names):
        return []
    return [name for name, count in Counter(names).items() if count > 1]


def require_distinct(names: Sequence[str], what: str) -> None:
    """Refuse names that repeat."""
    if repeated := repeated_names(names):
        raise ValueError(f"{what} must differ, but these repeat: {listed(repeated)}")
