"""Thresholdout, and exact answers. Rust reads each of these classes field by field."""

from typing import Any, NamedTuple, TypeVar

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


class Extremes(NamedTuple):
    """The least and the greatest of each query's values on the holdout."""

    least: Floats
    greatest: Floats


class Observed(NamedTuple):
    """What the holdout says of the same batch. It must go nowhere but into a mechanism."""

    mean: Floats
    square: Floats | None  # the mean square about the training mean
    units: int
    rounding: float  # a bound on the error of a mean, as a share of the query's range
    counts: Floats | None = None  # of the units that have a value, if some have none
    extremes: Extremes | None = None  # if the bounds are to follow the holdout


class Disclosure(NamedTuple):
    """A fact about the holdout that a release gives away beside its answers. It is charged once."""

    name: str
    outcomes: int  # how many values the fact could have had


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

    def followed_by(self, start: int, rest: "Releases") -> "Releases":
        """Return the first `start` answers, and then the `rest`."""
        return Releases._make(
            np.concatenate([own[:start], more]) for own, more in zip(self, rest, strict=True)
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


def answer(
    kind: str,
    expected: Expected,
    observed: Observed,
    settings: Settings,
    account: Account,
    *,
    disclosure: Disclosure | None = None,
    exactly: bool = False,
) -> Answered:
    """Answer a batch by Thresholdout; or `exactly`, which closes the account.

    Queries of one `kind` share the counts that set thresholds and charges.
    """
    if observed.extremes is not None:
        account, low, high = follow_bounds(
            expected.mean, expected.low, expected.high, observed.extremes, account
        )
        expected = expected._replace(low=low, high=high)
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
        disclosure=disclosure,
        settings=settings,
        account=account,
        exactly=exactly,
    )
    releases = Releases(
        found.value,
        found.overfit,
        found.cell_low,
        found.cell_high,
        found.rate,
        expected.low,
        expected.high,
    )
    return Answered(found.account, releases, found.half_width)


def follow_bounds(
    centre: Floats, low: Floats, high: Floats, extremes: Extremes, account: Account
) -> tuple[Account, Floats, Floats]:
    """Double each bound until no holdout value passes it, and charge for that."""
    found = _core.follow_bounds(
        centre=centre,
        low=low,
        high=high,
        least=extremes.least,
        greatest=extremes.greatest,
        account=account,
    )
    return found.account, found.low, found.high


Part = TypeVar("Part", Expected, Observed, Extremes)


def tail(part: Part, start: int) -> Part:
    """Return what is said of the queries from `start` on."""

    def cut(field: Any) -> Any:
        if isinstance(field, Extremes):
            return tail(field, start)
        return field[start:] if isinstance(field, np.ndarray) else field

    return type(part)._make(map(cut, part))


def _counts(part: Expected | Observed) -> Floats:
    return np.full(len(part.mean), float(part.units)) if part.counts is None else part.counts
