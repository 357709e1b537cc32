"""The rows of totals or means that a spreadsheet has below its data."""

import re
import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..support.arrays import Array, Floats
from .words import distinct, figure

STATISTICS: Mapping[str, Callable[..., Any]] = {
    "total": np.nansum,
    "sum": np.nansum,
    "mean": np.nanmean,
    "average": np.nanmean,
    "avg": np.nanmean,
    "median": np.nanmedian,
    "sd": partial(np.nanstd, ddof=1),
    "std": partial(np.nanstd, ddof=1),
    "stdev": partial(np.nanstd, ddof=1),
    "min": np.nanmin,
    "max": np.nanmax,
    "count": lambda cells, axis: np.sum(cells == cells, axis),
}
LABEL = re.compile(rf"(?:grand )?({'|'.join(STATISTICS)})s?\b", re.IGNORECASE)
# These alone are hardly ever a sample's name. "Total cholesterol", or the gene MAX, may be.
PLAIN_LABEL = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)
# A statistic that is shown to three digits is within this share of its value.
ROUNDING = 0.005


def count_summaries(
    numbers: Floats, words: Mapping[int, Array], told: Collection[int], *, features: bool
) -> int:
    """Count the last rows that the arithmetic proves to be no data.

    `words` has the columns that hold any text. In those `told`, the user expects any label. Where
    the rows are `features`, one such as "Total cholesterol" may well be the sum of the others.
    """
    is_label = PLAIN_LABEL.fullmatch if features else LABEL.match
    labels: list[tuple[int, str]] = []
    for row in range(len(numbers) - 1, max(len(numbers) - 1 - len(STATISTICS), 0), -1):
        texts = [(at, str(cells[row])) for at, cells in words.items() if is_label(cells[row])]
        if not texts or texts[0][1] in words[texts[0][0]][:row]:
            break
        labels.append(texts[0])
    unnamed = any(not cells[-1] and (cells[:-1] != "").all() for cells in words.values())
    if not labels and not (unnamed and len(numbers) > 3):
        return 0

    numbers = numbers.copy()
    for at, cells in words.items():
        spelled, which = distinct(cells, ())
        numbers[:, at] = np.array([figure(word) for word in spelled])[which]
    for count, (_, label) in reversed(list(enumerate(labels or [(0, "")], 1))):
        if _is_summary(label, numbers[-count], numbers[:-count]):
            return count
    if labels and PLAIN_LABEL.fullmatch(labels[0][1]) and labels[0][0] not in told:
        above = words[labels[0][0]][:-1]
        above = above[~np.char.endswith(np.char.lower(above), "subtotal")]
        if len(np.unique(above)) == len(above) or not np.isnan(numbers[:-1, labels[0][0]]).any():
            raise ValueError(
                f"its last row is labelled {labels[0][1]!r}, but is not that of the rows above; "
                "delete it, or if it is data, name the label's column with ids= or text="
            )
    return 0


def _is_summary(label: str, row: Floats, above: Floats) -> bool:
    match, filled = LABEL.match(label), ~np.isnan(row)
    is_plain = bool(PLAIN_LABEL.fullmatch(label))
    if not filled.any():
        return is_plain and not np.isnan(above).all()
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        expected = STATISTICS[match[1].lower() if match else "sum"](above[:, filled], axis=0)
    agrees = np.isclose(row[filled], expected, rtol=ROUNDING)
    if not is_plain:
        return bool(agrees.all() and np.count_nonzero(expected) > 1 and len(above) > 2)
    for places in range(4):
        agrees |= np.isclose(row[filled], expected.round(places))
    return bool(agrees.mean() >= 0.5)
