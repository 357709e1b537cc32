"""The cells of a text file, which may be numbers in disguise."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime

import numpy as np

from ..data.vectors import as_vector, to_number
from ..support.arrays import Array, Floats

MISSING = ("", "na", "n/a", "nan", "null", ".", "?", "#n/a", "#na", "<na>")
FLAGS = {"false": 0.0, "true": 1.0}
# By decimal mark: a number, and what may stand between its thousands.
GROUPINGS = {".": r"[, '\u00a0\u202f]", ",": r"[. '\u00a0\u202f]"}
NUMBERS = {
    mark: re.compile(rf"[+-]?(\d+|[1-9]\d{{0,2}}({gap}\d{{3}})+)([{mark}]\d+)?([eE][+-]?\d+)?")
    for mark, gap in GROUPINGS.items()
}
# Signs, currencies, brackets and spacing that spreadsheets put around numbers.
DRESSING = re.compile(r"[\s,'%$\u20ac\u00a3\u2212()]|-$")
# A number with a currency before it or a unit after it, as in "$5", "5%" and "71.2 kg".
WITH_UNIT = re.compile(
    r"([$\u20ac\u00a3]?)\s*([+-]?\d[\d.,]*)(\s*(?:[%$\u20ac\u00a3\u00b0]|[^\W\d])\S*)?"
)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?")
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


def as_words(cells: Array, missing: Collection[str]) -> Array:
    """Return text with "" for missing."""
    words, which = distinct(cells, missing)
    return np.array(words, dtype=str)[which]


def interpreted(
    cells: Array, name: str, decimal: str | None = None, missing: Collection[str] = MISSING
) -> Array:
    """Return text with "" for missing; or numbers, if that is what all of it plainly spells."""
    words, which = distinct(cells, missing)
    given = [word for word in words if word]
    if decimal != "," and all(map(is_numeric, given)):
        return np.array([to_number(word) for word in words])[which]
    if all(word.lower() in FLAGS for word in given):
        return np.array([FLAGS.get(word.lower(), np.nan) for word in words])[which]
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
    # Two numbers beside a word are as likely the levels of a category.
    refuse_stray_text(words, np.bincount(which), name, fewest=3)
    return np.array([word.replace("\u00a0", " ") for word in words], dtype=str)[which]


def refuse_stray_text(words: list[str], counts: Array, name: str, fewest: int) -> None:
    """Refuse a column of text that is mostly numbers, of which at least `fewest` differ."""
    numeric = np.array([not np.isnan(to_number(DRESSING.sub("", word))) for word in words])
    wordy = ~numeric & np.array(words, bool)
    if numeric.sum() >= fewest and counts[numeric].sum() > counts[wordy].sum():
        given = filter(None, words)
        odd = min(given, key=lambda word: (not np.isnan(figure(word)), is_numeric(word)))
        raise ValueError(
            f"column {name!r} is mostly numbers, but also holds {odd!r}; write plain numbers, or "
            f"pass na_values=[{odd!r}] if that means missing, or text=[{name!r}] for a category"
        )


def quantities(
    cells: Array, name: str, decimal: str | None, missing: Collection[str]
) -> tuple[Floats, str] | None:
    """Return the numbers and the unit of a column of dates, or of numbers that share one unit."""
    first = next((str(cell) for cell in cells if cell.lower() not in missing), "")
    if not WITH_UNIT.match(first) or not np.isnan(figure(first)):
        return None
    words, which = distinct(cells, missing)
    if (days := _days(words)) is not None:
        return days[which], "days since 1970"
    found = {word: match for word in words if (match := WITH_UNIT.fullmatch(word))}
    units = {match[1] + (match[3] or "") for match in found.values()}
    if set(words) - found.keys() - {""} or len({unit.strip() for unit in units}) != 1:
        return None
    # Whole numbers that touch their letters, as in "12A", are as likely codes.
    if all(unit[:1].isalpha() for unit in units) and all(m[2].isdigit() for m in found.values()):
        return None
    numbers = interpreted(np.array([word and found[word][2] for word in words]), name, decimal)
    return (numbers[which], units.pop().strip()) if numbers.dtype.kind == "f" else None


def _days(words: list[str]) -> Floats | None:
    """Read dates. Those that could have either the day or the month first stay text."""
    readings = []
    is_iso = all(ISO_DATE.fullmatch(word) for word in words if word)
    for form in [None] if is_iso else DATE_FORMATS:
        with suppress(ValueError):
            readings.append([_time(word, form) if word else None for word in words])
    return as_vector(np.array(readings[0], object)) if len(readings) == 1 else None


def _time(word: str, form: str | None) -> datetime:
    return datetime.strptime(word, form) if form else datetime.fromisoformat(word)
