"""The cells of a text file, which may be numbers in disguise."""

import re

import numpy as np

from ..data.vectors import to_number
from ..support.arrays import Array

MISSING = ("", "na", "n/a", "nan", "null", ".", "?", "#n/a", "<na>")
DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?|[+-]?\d{1,3}(\.\d+)?")
# Signs, currencies, brackets and spacing that spreadsheets put around numbers.
DRESSING = re.compile(r"[\s,'%$\u20ac\u00a3\u2212()]|-$")


def is_numeric(cell: str) -> bool:
    """Tell whether a cell is a number or a missing one."""
    return cell.lower() in MISSING or not np.isnan(to_number(cell))


def interpreted(cells: Array, name: str) -> Array:
    """Return text with "" for missing; or numbers, if that is what all of it plainly spells."""
    distinct, which, counts = np.unique(cells, return_inverse=True, return_counts=True)
    words = ["" if word.lower() in MISSING else word for word in distinct.tolist()]
    given = [word for word in words if word]
    if all(map(is_numeric, given)):
        return np.array([to_number(word) for word in words])[which]
    if all(word.lower() in ("true", "false") for word in given):
        return np.array([word.lower() == "true" if word else np.nan for word in words], float)[
            which
        ]
    if all(map(THOUSANDS.fullmatch, given)):
        example = next(word for word in given if "," in word)
        raise ValueError(
            f"column {name!r} has numbers like {example}, where the comma could mark decimals or "
            "thousands; save them with a decimal point and no commas"
        )
    if all(map(DECIMAL_COMMA.fullmatch, given)):
        return np.array([to_number(word.replace(",", ".")) for word in words])[which]
    numeric = np.array([not np.isnan(to_number(DRESSING.sub("", word))) for word in words])
    if numeric.sum() > 2 and counts[numeric].sum() > counts[~numeric & np.array(words, bool)].sum():
        odd = next(word for word in given if not is_numeric(word))
        raise ValueError(
            f"column {name!r} is mostly numbers, but also holds {odd!r}; write plain numbers or "
            f"NA, or mark it as a category with text=[{name!r}]"
        )
    return np.array(words, dtype=str)[which]
