"""Thresholdout, and exact answers. Rust reads each of these classes field by field."""

from typing import NamedTuple, TypeVar

import numpy as np

from .. import _core
from .._core import Account
from ..support.arrays import Flags, Floats


class Expected(NamedTuple):
    """What the training rows say of a batch. Each array has one entry a query."""

    mean: Floats
    variance: Floats
    low: Floats
    high: Floats
    units: int  # independent rows or groups
    guess: Floats | None = None  # what to expect in place of the mean
    counts: Floats | None = None  # of the units that have a value, if some have none


class Observed(NamedTuple):
    """What the holdout says of the same batch. It must go nowhere but into a mechanism."""

    mean: Floats
    square: Floats | None  # the mean square about the training mean
    units: int
    rounding: float  # a bound on the error of a mean, as a share of the query's range
    counts: Floats | None = None  # of the units that have a value, if some have none


class Settings(NamedTuple):
    """The constants of a guard. One that is None follows from each query's standard error."""

    beta: float
    threshold: float | None = None
    noise: float | None = None
    step: float | None = None
    each_epsilon: float | None = None  # of each test and each noisy answer, for a private guard
    seed: int | None = None


class Releases(NamedTuple):
    """All that leaves the guard about a batch. A query that the budget did not cover has NaN."""

    value: Floats
    overfit: Flags
    cell_low: Floats  # the cell holds the holdout's mean
    cell_high: Floats
    rate: Floats  # by which the cell must widen to hold the population's
    low: Floats  # the query's bounds
    high: Floats
    leads: Flags  # for models, which has the best value on the holdout

    @staticmethod
    def unanswered(count: int) -> "Releases":
        """Return a batch of which nothing is released."""
        value, *rest = np.full((6, count), np.nan)
        return Releases._make([value, np.zeros(count, bool), *rest, np.zeros(count, bool)])

    def followed_by(self, start: int, rest: "Releases") -> "Releases":
        """Return the first `start` answers, and then the `rest`."""
        first = self._replace(leads=self.leads & ~rest.leads.any())
        return Releases._make(
            np.concatenate([own[:start], more]) for own, more in zip(first, rest, strict=True)
        )

    def intervals(self) -> tuple[Floats, Floats]:
        """Return the ends of each interval for the population's mean."""
        ends = _core.intervals(self)
        return ends.low, ends.high


class Answered(NamedTuple):
    """The outcome of a round of queries."""

    account: Account
    releases: Releases
    half_width: float  # a typical one, for the log

    @staticmethod
    def of(found: "_core.Answered", low: Floats, high: Floats) -> "Answered":
        """Name what the core has released about queries with these bounds."""
        cell, leads = (found.cell_low, found.cell_high), np.zeros(len(low), bool)
        releases = Releases(found.value, found.overfit, *cell, found.rate, low, high, leads)
        return Answered(found.account, releases, found.half_width)


def answer(
    kind: str,
    expected: Expected,
    observed: Observed,
    settings: Settings,
    account: Account,
    *,
    exactly: bool = False,
) -> Answered:
    """Answer a batch by Thresholdout; or `exactly`, which closes the account.

    Queries of one `kind` share the counts that set thresholds and charges.
    """
    if expected.counts is not None or observed.counts is not None:
        counted = _core.count_values(
            training=_counts(expected),
            training_units=expected.units,
            holdout=_counts(observed),
            holdout_units=observed.units,
            account=account,
        )
        account, observed = counted.account, observed._replace(counts=counted.counts)
    found = _core.answer(
        kind=kind,
        expected=expected,
        observed=observed,
        settings=settings,
        account=account,
        exactly=exactly,
    )
    return Answered.of(found, expected.low, expected.high)


Part = TypeVar("Part", Expected, Observed)


def tail(part: Part, start: int) -> Part:
    """Return what is said of the queries from `start` on."""
    return type(part)._make(own[start:] if isinstance(own, np.ndarray) else own for own in part)


def _counts(part: Expected | Observed) -> Floats:
    return np.full(len(part.mean), float(part.units)) if part.counts is None else part.counts
