"""Names for the arrays that pass between modules, and ways to cut them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Hashes = NDArray[np.uint64]
# Rising row numbers, or None for every row.
Rows = Indices | None


def slices(length: int, step: int) -> Iterator[slice]:
    """Cut `range(length)` into runs of at most `step`."""
    step = max(step, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def within(rows: Rows, at: Indices) -> Indices:
    """Return the rows that stand at the places `at` of a selection."""
    return at if rows is None else rows[at]


def code_points(text: Array) -> Array:
    """Return a row for each entry of an array of text, padded with zeros."""
    width = max(text.dtype.itemsize // 4, 1)
    return np.require(text, f"U{width}", ["C", "A"]).reshape(-1, 1).view(np.uint32)
