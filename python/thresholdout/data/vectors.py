"""Single columns from any source. They become numbers with NaN, or text with "", for missing."""

from datetime import UTC, date, datetime
from numbers import Real
from typing import Any

import numpy as np

from .. import _core
from ..support.arrays import Array, Flags, Floats, Indices, code_points
from ..support.hashing import digest, hash_labels

# A column of text may take 16 MB as it is, and an abridged cell keeps this many characters.
MOST_CHARACTERS, LEAST_ROOM = 4_000_000, 48


def as_vector(values: Any) -> Array:
    """Return numbers or text. Times become days, and a null becomes NaN or ""."""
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
    if array.dtype.kind == "S":
        return array.astype(str)
    cells = array.ravel().tolist()
    if (types := set(map(type, cells))) == {str}:
        return text_array(cells)[0].reshape(array.shape)
    kinds = {kind for kind in types if not _is_null(kind)}
    if all(issubclass(kind, Real | np.bool_) or kind.__name__ == "Decimal" for kind in kinds):
        numbers = [cell if type(cell) in kinds else np.nan for cell in cells]
        return np.array(numbers, dtype=np.float64).reshape(array.shape)
    if all(issubclass(kind, date) for kind in kinds - {float}):
        times = [
            _in_utc(cell) if isinstance(cell, date) and cell == cell else None for cell in cells
        ]
        return as_vector(np.array(times, "datetime64[us]").reshape(array.shape))
    words = [cell if type(cell) in kinds and cell == cell else "" for cell in cells]
    return text_array(list(map(str, words)))[0].reshape(array.shape)


def text_array(words: list[str]) -> tuple[Array, dict[str, str]]:
    """Return words as an array, and the whole text of any that it abridges.

    NumPy gives every cell the length of the longest. Where a few long ones would waste much memory,
    they are cut, and end in a digest that keeps them distinct.
    """
    longest, whole = max(map(len, words), default=1), {}
    if longest * len(words) > MOST_CHARACTERS:
        room = max(LEAST_ROOM, 4 * sum(map(len, words)) // len(words))
        if longest > 4 * room:
            short = {
                own: f"{own[: room - 19]}...{digest(own)[:16]}" for own in words if len(own) > room
            }
            words, longest = [short.get(own, own) for own in words], room
            whole = {cut: own for own, cut in short.items()}
    return np.array(words, f"U{longest}"), whole


def split_text(joined: str) -> tuple[Array, dict[str, str]]:
    """Do as `text_array`, for words that each end in NUL."""
    points = np.frombuffer(joined.encode("utf-32-le"), "<u4")
    lengths = np.diff(np.flatnonzero(points == 0), prepend=-1) - 1
    if (longest := int(lengths.max(initial=1))) > LEAST_ROOM:
        return text_array(joined.split("\0")[:-1])
    cells = np.zeros((len(lengths), longest), np.uint32)
    cells[np.arange(longest) < lengths[:, None]] = points[points != 0]
    return cells.view(f"U{longest}")[:, 0], {}


def _in_utc(time: date) -> date:
    if isinstance(time, datetime) and time.tzinfo:
        return time.astimezone(UTC).replace(tzinfo=None)
    return time


def _is_null(kind: type) -> bool:
    return kind.__name__ in ("NoneType", "NAType", "NaTType")


def is_text(vector: Array) -> bool:
    """Tell whether a vector holds text."""
    return vector.dtype.kind == "U"


def is_present(vector: Array) -> Flags:
    """Tell which entries are not missing."""
    return np.asarray(vector != "" if is_text(vector) else vector == vector)


def as_text(vector: Array) -> Array:
    """Spell numbers as a file would: whole ones without a point."""
    if vector.dtype.kind != "f":
        return vector.astype(str, copy=False)
    return np.array(list(map(_spell, vector.ravel().tolist())), dtype=str).reshape(vector.shape)


def _spell(value: float) -> str:
    if value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return f"{value:.15g}" if value == value else ""


def as_numbers(vector: Array) -> Floats:
    """Return floats. Text that is no number becomes NaN."""
    if not is_text(vector):
        return np.asarray(vector, dtype=np.float64)
    words, which = np.unique(vector, return_inverse=True)
    return np.array([to_number(word) for word in words.tolist()], dtype=np.float64)[which]


def canonical(vector: Array) -> Array:
    """Return the f32 that stands for each entry in a hash, whatever its dtype."""
    if not is_text(vector):
        with np.errstate(over="ignore"):
            return np.asarray(vector, np.float32) + np.float32(0)  # The sum turns -0 into 0.
    words, which = np.unique(vector, return_inverse=True)
    # An f32 holds 24 bits of a whole number exactly.
    codes = (hash_labels(words, 0) >> np.uint64(40)).astype(np.float32)
    return np.where(words == "", np.float32("nan"), codes)[which]


def to_number(word: str) -> float:
    """Return the number that a word spells, or NaN."""
    try:
        return np.nan if "_" in word else float(word)
    except ValueError:
        return np.nan


def positions(known: Array, values: Array) -> Indices:
    """Find where each value stands among the distinct values `known`, or give -1."""
    if not len(known):
        return np.full(values.shape, -1)
    if is_text(known):
        found = _core.label_positions(code_points(known), code_points(as_text(values)))
        return found.reshape(values.shape)
    values = as_numbers(values) if is_text(values) else values
    order = np.argsort(known)
    at = order[np.minimum(np.searchsorted(known[order], values), len(known) - 1)]
    return np.where(known[at] == values, at, -1)


def is_among(values: Array, known: Array) -> Flags:
    """Do as `np.isin`, in a fraction of its time for ids and hashes."""
    if is_text(known):
        return positions(known, values) >= 0
    if not len(known):
        return np.zeros(len(values), bool)
    # Searches in rising order stay in the cache.
    ordered, order, found = np.sort(known), np.argsort(values), np.empty(len(values), bool)
    found[order] = (
        ordered.take(ordered.searchsorted(rising := values[order]), mode="clip") == rising
    )
    return found


def gather(values: Array, rows: Indices) -> Array:
    """Return `values[rows]`, with a missing entry where a row is -1."""
    if (rows >= 0).all():
        return np.asarray(values[rows])
    return np.where(rows >= 0, values[rows], "" if is_text(values) else np.nan)
