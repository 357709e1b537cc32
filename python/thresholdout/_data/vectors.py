"""Single columns from any source. They become numbers with NaN, or text with "", for missing."""

from numbers import Real
from typing import Any

import numpy as np

from .._types import Array, Flags, Floats, Indices


def as_vector(values: Any) -> Array:
    if hasattr(values, "mask") and isinstance(values, np.ndarray):
        values = np.where(np.ma.getmaskarray(values), np.array(None), np.asarray(values, object))
    # NumPy would spell a NaN among words as the word "nan".
    array = np.asarray(values)
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        array = np.asarray(values, dtype=object)
    if array.dtype.kind in "mM":
        days = (array - np.zeros((), array.dtype)) / np.timedelta64(1, "D")
        return np.asarray(days, dtype=np.float64)
    if array.dtype.kind in "biufU":
        return array
    if array.dtype.kind == "c":
        raise TypeError("values must be real numbers or text, not complex")
    if array.dtype.kind != "O":
        return np.array(
            array.astype(str if array.dtype.kind == "S" else object).tolist(), dtype=str
        )
    cells = array.ravel().tolist()
    kinds = {kind for kind in set(map(type, cells)) if not _is_null(kind)}
    if all(issubclass(kind, Real | np.bool_) or kind.__name__ == "Decimal" for kind in kinds):
        numbers = [cell if type(cell) in kinds else np.nan for cell in cells]
        return np.array(numbers, dtype=np.float64).reshape(array.shape)
    words = [cell if type(cell) in kinds and cell == cell else "" for cell in cells]
    return np.array(words if kinds <= {str, float} else list(map(str, words)), dtype=str).reshape(
        array.shape
    )


def _is_null(kind: type) -> bool:
    return kind.__name__ in ("NoneType", "NAType", "NaTType")


def is_text(vector: Array) -> bool:
    return vector.dtype.kind == "U"


def is_present(vector: Array) -> Flags:
    return np.asarray(vector != "" if is_text(vector) else vector == vector)


def as_text(vector: Array) -> Array:
    """Whole numbers are spelled without a point, as they would be in a file."""
    if vector.dtype.kind != "f":
        return vector.astype(str)
    words = [f"{value:.15g}" if value == value else "" for value in vector.tolist()]
    return np.array(words, dtype=str)


def as_numbers(vector: Array) -> Floats:
    """Text that is no number becomes NaN."""
    if not is_text(vector):
        return np.asarray(vector, dtype=np.float64)
    words, which = np.unique(vector, return_inverse=True)
    return np.array([to_number(word) for word in words.tolist()], dtype=np.float64)[which]


def to_number(word: str) -> float:
    try:
        return np.nan if "_" in word else float(word)
    except ValueError:
        return np.nan


def positions(known: Array, values: Array) -> Indices:
    """Where each value stands in the sorted array `known`, or -1."""
    if not len(known):
        return np.full(values.shape, -1)
    values = (
        as_text(values) if is_text(known) else as_numbers(values) if is_text(values) else values
    )
    at = np.minimum(np.searchsorted(known, values), len(known) - 1)
    return np.where(known[at] == values, at, -1)
