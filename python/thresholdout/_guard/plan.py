"""How wide intervals will be, before any data is touched."""

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from .._queries.base import Batch
from .._support import fraction, whole_number
from .ledger import UNLIMITED
from .rounds import NONE_YET, Settings

# An overfit that lands a step or two past the threshold, as most do.
NATS_AN_OVERFIT = math.log(4 * 2 * 3)


class Plan(NamedTuple):
    rows: int
    """Independent rows, or groups, in the holdout."""
    queries: int
    overfits: int
    half_width: float
    """Of the next answer, for a query in [0, 1] with mean one half: the widest case."""
    nats: float


def plan(
    rows: int | None = None,
    *,
    queries: int = 0,
    overfits: int = 0,
    half_width: float | None = None,
    batches: int = 1,
    beta: float = 0.05,
) -> Plan:
    """The half-width that a holdout of `rows` will give, or the rows that a `half_width` needs.

    That is after `queries` answers in `batches` batches, of which `overfits` came from the
    holdout, with a training set of the same size and default settings.
    """
    if (rows is None) == (half_width is None):
        raise ValueError("give either rows or half_width")
    if whole_number(overfits, "overfits") > whole_number(queries, "queries"):
        raise ValueError("there cannot be more overfits than queries")
    round_ = 1 + min(whole_number(batches, "batches", 1), queries)
    nats = _core.charge_bits(NONE_YET, (overfits, queries)) + overfits * NATS_AN_OVERFIT
    settings = Settings(None, None, None, fraction(beta, "beta"), None, 0)

    def width(count: int) -> float:
        half, quarter, low, high = np.array([[0.5], [0.25], [0.0], [1.0]])
        batch = Batch(half, quarter, low, high, half, None, count, count, 0.0)
        state = (nats, UNLIMITED, UNLIMITED, (overfits, queries), NONE_YET, NONE_YET)
        return _core.answer(batch, None, settings, round_, state)[2]

    if rows is None:
        wanted, too_few, rows = fraction(half_width, "half_width"), 0, 2**50
        if width(rows) > wanted:
            raise ValueError(f"no holdout is large enough for a half-width of {wanted:g}")
        while rows - too_few > 1:
            middle = (too_few + rows) // 2
            too_few, rows = (too_few, middle) if width(middle) <= wanted else (middle, rows)
    return Plan(rows, queries, overfits, width(whole_number(rows, "rows", 1)), nats)
