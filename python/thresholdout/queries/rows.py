"""Queries that are the mean of a value for each row."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
from typing_extensions import override

from ..data.preprocessor import Encoded, Training
from ..data.samples import Samples
from ..matrix.block import Dense
from ..matrix.sums import DOUBLE_ROUNDING, Request, Sums
from ..mechanisms.reports import Estimand, Play, Term
from ..mechanisms.thresholdout import Expected, Observed
from ..models.readers import readers_for
from ..models.rowwise import RowFunction
from ..support.arrays import Array, Floats
from .base import MeanQuery, Prepared, Query, Subject, as_bounds

Bounds = tuple[Floats, Floats]


class RowSource(Protocol):
    """A way to give each row a value for each query."""

    def blocks(self, rows: Encoded) -> Iterable[Array]:
        """Yield blocks of rows by queries. NaN leaves a row out of a query."""


class RowValues(NamedTuple):
    """A query's values for the training rows, and how to get those of other rows."""

    subject: Subject
    training: Iterable[Array]
    source: RowSource
    bounds: Bounds

    def prepare(self, train: Training) -> Prepared:
        """Return the mean, over the units that have one, as a query."""
        worst = self.bounds[0 if self.subject.greater_is_better else 1]
        rule, units = UnitRule(self.bounds, worst if train.private else None), train.samples.units
        sums = rule.sums(self.training, train.samples, None)
        counts = _counts(sums, units)
        _require_values(counts, train)
        mean = sums.centre.copy()
        expected = Expected(mean, sums.squares / sums.count, *self.bounds, units, counts=counts)
        return Prepared(self.subject, expected, RowMoments(self.source, rule, mean))


def _counts(sums: Sums, units: int) -> Floats | None:
    return None if min(sums.count.tolist()) == units else sums.count.copy()


def _require_values(counts: Array | None, train: Training) -> None:
    if counts is not None and not counts.all():
        raise ValueError("the query is NaN on every training row")
    if counts is not None and train.private:
        raise ValueError(
            "a private guard refuses a query that is NaN on some rows, as their count would tell "
            "of them"
        )


class UnitRule(NamedTuple):
    """From the values of rows to those of independent units."""

    clip: Bounds
    # A private guard cannot say that rows have no value, so they take the one that flatters least.
    fill: Floats | None

    def filled(self, blocks: Iterable[Array]) -> Iterable[Array]:
        """Put `fill` where a row has no value."""
        return (
            blocks
            if self.fill is None
            else (np.where(block == block, block, self.fill) for block in blocks)
        )

    def values(self, blocks: Iterable[Array], samples: Samples) -> Floats:
        """Return the value of each unit: the mean of those of its rows that have one."""
        clipped = (np.clip(block, *self.clip, dtype=np.float64) for block in blocks)
        return np.vstack(list(clipped)) if samples.groups is None else samples.groups.means(clipped)

    def sums(self, blocks: Iterable[Array], samples: Samples, centre: Floats | None) -> Sums:
        """Return the sums over units, about `centre` or else their mean."""
        if samples.groups is not None:
            blocks = [self.values(blocks, samples)]
        request = Request(centre=centre, clip=self.clip, exact=True)
        first, *rest = [Dense(block).sums(None, request) for block in blocks]
        for other in rest:
            first.merge(other, centre)
        return first


class RowMoments(NamedTuple):
    """The payload of a query."""

    source: RowSource
    rule: UnitRule
    training_mean: Floats

    def evaluate(self, rows: Encoded) -> Observed:
        """Return the moments of the values."""
        centre, units = self.training_mean, rows.samples.units
        sums = self.rule.sums(self.rule.filled(self.source.blocks(rows)), rows.samples, centre)
        present = np.maximum(sums.count, 1)
        mean, square = centre + sums.total / present, sums.squares / present
        return Observed(mean, square, units, DOUBLE_ROUNDING, _counts(sums, units))


class UnitValues(NamedTuple):
    """The payload of claims about a function."""

    source: RowSource
    bounds: Bounds

    def evaluate(self, rows: Encoded) -> "UnitMeans":
        """Return the value of each unit for each claim."""
        values = UnitRule(self.bounds, None).values(self.source.blocks(rows), rows.samples)
        return UnitMeans(values, self.bounds)


class UnitMeans:
    """The values of a function. A unit that has none is left out of the mean."""

    def __init__(self, values: Floats, bounds: Bounds) -> None:
        self._present, self._bounds = values == values, bounds
        self._values, self.units = np.where(self._present, values, 0.0), len(values)
        self.values: Floats = self._values.sum(axis=0) / self._present.sum(axis=0)

    def estimand(self, at: int, play: Play) -> Estimand:
        """Return one claim's mean, with the units in an order of play."""
        limits = self._bounds[0][at], self._bounds[1][at]
        return Estimand(
            [Term(self._values[play.order, at], self._present[play.order, at] * 1.0, limits, 1.0)]
        )


class Function(MeanQuery):
    """A user's `function(X, y)`, with declared bounds."""

    def __init__(self, function: Callable[[Any, Any], Any], bounds: Any) -> None:
        if bounds is None:
            raise TypeError("a function needs bounds=(low, high), the range of its values")
        self.function = function
        self.bounds = bounds

    @override
    def prepare(self, train: Training) -> Prepared:
        return self._values(train).prepare(train)

    def prepare_claims(self, train: Training) -> tuple[Subject, UnitValues]:
        """Check the function on the training rows, and give a payload that `confirm` can test."""
        values = self._values(train)
        values.prepare(train)
        return values.subject, UnitValues(values.source, values.bounds)

    def _values(self, train: Training) -> RowValues:
        readers = readers_for(None, train)
        function = RowFunction(self.function, readers, train, "the query", self.function)
        name = getattr(self.function, "__qualname__", type(self.function).__name__)
        subject = Subject(self.kind, partial(_numbered, function.width), name, (self.function,))
        low, high = as_bounds(self.bounds, function.width)
        blocks = function.training_blocks(train)
        # The first block is enough to show bounds that are simply wrong.
        first = next(blocks)
        clipped = first.dtype != bool or low.max() > 0 or high.min() < 1
        clipped = clipped and bool(((first < low) | (first > high)).any())
        subject = subject._replace(clipped=clipped)
        return RowValues(subject, chain([first], blocks), function, (low, high))


def _numbered(count: int) -> Array:
    return np.array([f"query {at}" for at in range(count)], dtype=object)


def as_query(query: Any, bounds: Any) -> Query:
    """Return a query as it is, or wrap a function."""
    if isinstance(query, Query):
        if bounds is not None:
            raise TypeError(
                f"bounds= is for a function; give {query.kind} its own, if it takes any"
            )
        return query
    if isinstance(query, type) and issubclass(query, Query):
        raise TypeError(f"pass an instance, as in th.{query.__name__}(...)")
    if not callable(query):
        raise TypeError(
            "a query is a function of (X, y) or one like th.Accuracy(model), not "
            f"{type(query).__name__}"
        )
    return Function(query, bounds)
