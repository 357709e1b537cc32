"""The cells of a text file, which may be numbers in disguise."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

import numpy as np

from ..data.vectors import as_vector, to_number
from ..support.arrays import Array, Floats

MISSING = ("", "na", "n/a", "nan", "null", ".", "?", "#n/a", "<na>")
# By decimal mark: a number, and what may stand between its thousands.
GROUPINGS = {".": r"[, '\u00a0\u202f]", ",": r"[. '\u00a0\u202f]"}
NUMBERS = {
    mark: re.compile(rf"[+-]?(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?")
    for mark, gap in GROUPINGS.items()
}
# Signs, currencies, brackets and spacing that spreadsheets put around numbers.
DRESSING = re.compile(r"[\s,'%$\u20ac\u00a3\u2212()]|-$")
# A unit after a space, as in "71.2 kg". Without one, "12A" is as likely a code.
WITH_UNIT = re.compile(r"([+-]?\d[\d.,]*)\s+((?:[^\W\d]|\u00b0)\S*)")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
DATE_FORMATS = ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%d/%m/%Y", "%m/%d/%Y")


def is_numeric(cell: str) -> bool:
    """Tell whether a cell is a number or a missing one."""
    return cell.lower() in MISSING or not np.isnan(to_number(cell))


def figure(cell: str, marks: str = ".,") -> float:
    """Return the number that a cell spells under the first decimal mark that fits, or NaN."""
    cell = cell.replace("\u2212", "-")
    for mark in marks:
        if NUMBERS[mark].fullmatch(cell):
            return float(re.sub(GROUPINGS[mark], "", cell).replace(mark, "."))
    return to_number(cell) if "." in marks else np.nan


def decimal_marks(words: Collection[str]) -> str:
    """Return the decimal marks under which every one of the words is a number."""
    return "".join(mark for mark in ".," if all(figure(w, mark) == figure(w, mark) for w in words))


def distinct(cells: Array, missing: Collection[str]) -> tuple[list[str], Array]:
    """Return the distinct words, with "" for missing, and which of them each cell is."""
    words, which = np.unique(cells, return_inverse=True)
    return ["" if word.lower() in missing else word for word in words.tolist()], which


def interpreted(
    cells: Array, name: str, decimal: str | None = None, missing: Collection[str] = MISSING
) -> Array:
    """Return text with "" for missing; or numbers, if that is what all of it plainly spells."""
    words, which = distinct(cells, missing)
    given = [word for word in words if word]
    if decimal != "," and all(map(is_numeric, given)):
        return np.array([to_number(word) for word in words])[which]
    if all(word.lower() in ("true", "false") for word in given):
        return np.array([word.lower() == "true" if word else np.nan for word in words], float)[
            which
        ]
    marks = decimal_marks(given)
    commas = [word for word in given if "," in word]
    if len(marks) == 2 and commas and decimal is None:
        raise ValueError(
            f"column {name!r} has numbers like {commas[0]}, where the comma could mark decimals or "
            "thousands; say which is the decimal mark with decimal=',' or decimal='.'"
        )
    # Points alone, as in 1.200.300, may be those of a code.
    if marks and (commas or marks != "," or decimal == ","):
        mark = decimal if decimal and decimal in marks else marks[0]
        return np.array([figure(word, mark) for word in words])[which]
    counts = np.bincount(which)
    numeric = np.array([not np.isnan(to_number(DRESSING.sub("", word))) for word in words])
    if numeric.sum() > 2 and counts[numeric].sum() > counts[~numeric & np.array(words, bool)].sum():
        odd = min(given, key=lambda word: (not np.isnan(figure(word)), is_numeric(word)))
        raise ValueError(
            f"column {name!r} is mostly numbers, but also holds {odd!r}; write plain numbers, or "
            f"pass na_values=[{odd!r}] if that means missing, or text=[{name!r}] for a category"
        )
    return np.array(words, dtype=str)[which]


def quantities(cells: Array, name: str, decimal: str | None) -> tuple[Floats, str] | None:
    """Return the numbers and the unit of a column of dates, or of numbers that share one unit."""
    first = str(cells[(cells != "").argmax()])
    if not first.lstrip("+-")[:1].isdigit():
        return None
    words, which = distinct(cells, ())
    if (days := _days(words)) is not None:
        return days[which], "days since 1970"
    found = [WITH_UNIT.fullmatch(word) for word in words if word]
    if not all(found) or len(units := {match[2] for match in found if match}) > 1:
        return None
    bare = np.array([word and word.split()[0] for word in words])
    numbers = interpreted(bare, name, decimal)
    return (numbers[which], units.pop()) if numbers.dtype.kind == "f" else None


def _days(words: list[str]) -> Floats | None:
    """Read dates. Those that could have either the day or the month first stay text."""
    if all(ISO_DATE.fullmatch(word) for word in words if word):
        spellings: list[list[str] | list[datetime | None]] = [words]
    else:
        spellings = []
        for form in DATE_FORMATS:
            with suppress(ValueError):
                spellings.append([datetime.strptime(w, form) if w else None for w in words])
    with suppress(ValueError):
        if len(spellings) == 1:
            return as_vector(np.array(spellings[0], "datetime64[us]"))
    return None
