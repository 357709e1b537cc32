"""How wide intervals will be, before any data is touched."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from .. import _core
from ..support.checks import fraction, whole_number
from .thresholdout import Expected, Observed, Settings, answer

# More rows than any holdout has, and few enough to count exactly in an f64.
MOST_ROWS = 2**50


class Plan(NamedTuple):
    """The result of `plan`."""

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
    select: int | None = None,
    selections: int = 0,
    beta: float = 0.05,
) -> Plan:
    """Foresee the half-width that a holdout will give, or the rows that a half-width needs.

    It assumes default settings, and a training set as large as the holdout.

    Parameters
    ----------
    rows : int, optional
        The independent rows or groups of the holdout. Give this or `half_width`.
    queries, overfits : int
        The answers that come first, and how many of them are from the holdout.
    half_width : float, optional
        The half-width that is wanted, for a query in [0, 1].
    batches : int
        The number of calls that those answers take.
    select : int, optional
        Plan for `Thresholdout.select` among this many models, by accuracy; 1 is a query about one.
        By default the plan is for a function or a column.
    selections : int
        The selections among as many models that come first.
    beta : float
        The chance that any interval fails.

    Returns
    -------
    Plan
        With `rows`, `half_width`, and the `nats` that will have been released.

    Examples
    --------
    >>> import thresholdout as th
    >>> round(th.plan(rows=10_000).half_width, 3)
    0.032
    >>> round(th.plan(rows=10_000, select=200).half_width, 3)
    0.024
    """
    if (rows is None) == (half_width is None):
        raise ValueError("give either rows or half_width")
    account = _core.typical_account(
        kind="planned",
        queries=whole_number(queries, "queries"),
        overfits=whole_number(overfits, "overfits"),
        batches=whole_number(batches, "batches", 1),
    )
    models = 1 if select is None else whole_number(select, "select", 1)
    account = _core.foresee_selections(
        count=whole_number(selections, "selections"), models=models, account=account
    )
    settings = Settings(fraction(beta, "beta"), seed=0)
    half, quarter, low, high = np.array([[0.5], [0.25], [0.0], [1.0]])

    def width(count: int) -> float:
        if select is not None:
            errors = _core.foreseen_errors(models=models, beta=settings.beta, account=account)
            return min(errors / count**0.5, 1.0) / 2
        expected, observed = (
            Expected(half, quarter, low, high, count),
            Observed(half, None, count, 0.0),
        )
        return answer("planned", expected, observed, settings, account).half_width

    if rows is None:
        wanted = fraction(half_width, "half_width")
        rows = bisect_left(range(MOST_ROWS), True, lo=1, key=lambda count: width(count) <= wanted)
        if rows == MOST_ROWS:
            raise ValueError(f"no holdout is large enough for a half-width of {wanted:g}")
    return Plan(rows, queries, overfits, width(whole_number(rows, "rows", 1)), account.nats)
