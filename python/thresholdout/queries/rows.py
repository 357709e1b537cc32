"""Queries that are the mean of a value for each row."""

from abc import abstractmethod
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
from ..mechanisms.confirmation import order_of_play
from ..mechanisms.thresholdout import Expected, Extremes, Observed
from ..models.readers import readers_for
from ..models.rowwise import RowFunction
from ..support.arrays import Array, Floats
from .base import Prepared, PreparedClaims, Query, Ratio, Subject, as_bounds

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
    follows: bool = False  # whether the bounds grow to hold the holdout's values, or else clip them
    clipped: bool = False
    ratio: Ratio | None = None


class RowQuery(Query):
    """The mean, over the units that have one, of a value for each row."""

    @abstractmethod
    def _values(self, train: Training) -> RowValues: ...

    @override
    def prepare(self, train: Training) -> Prepared:
        values, units = self._values(train), train.samples.units
        rule = UnitRule.of(values, self, train)
        sums = rule.sums(values.training, train.samples, None)
        counts = _counts(sums, units)
        _require_values(counts, units, train)
        mean = sums.centre.copy()
        expected = Expected(mean, sums.squares / sums.count, *values.bounds, units, counts=counts)
        return Prepared(
            values.subject,
            expected,
            RowMoments(values.source, rule, mean),
            values.clipped,
            values.ratio,
        )

    @override
    def prepare_claims(self, train: Training) -> PreparedClaims:
        values = self._values(train)
        rule = UnitRule.of(values, self, train)
        training = rule.values(values.training, train.samples)
        _require_values(np.count_nonzero(training == training, axis=0), len(training), train)
        payload = UnitValues(values.source, rule)
        return PreparedClaims(
            values.subject,
            np.ascontiguousarray(training.T),
            *values.bounds,
            payload,
            values.follows,
        )


def _counts(sums: Sums, units: int) -> Floats | None:
    return None if min(sums.count.tolist()) == units else sums.count.copy()


def _require_values(counts: Array | None, units: int, train: Training) -> None:
    if counts is not None and not counts.all():
        raise ValueError("the query is NaN on every training row")
    if counts is not None and train.private and (counts < units).any():
        raise ValueError(
            "a private guard refuses a query that is NaN on some rows, as their count would tell "
            "of them"
        )


class UnitRule(NamedTuple):
    """From the values of rows to those of independent units."""

    clip: Bounds | None
    # A private guard cannot say that rows have no value, so they take the one that flatters least.
    fill: Floats | None

    @staticmethod
    def of(values: RowValues, query: Query, train: Training) -> "UnitRule":
        """Choose the rule for a query."""
        worst = values.bounds[0 if query.greater_is_better else 1]
        return UnitRule(None if values.follows else values.bounds, worst if train.private else None)

    def filled(self, blocks: Iterable[Array]) -> Iterable[Array]:
        """Put `fill` where a row has no value."""
        return (
            blocks
            if self.fill is None
            else (np.where(block == block, block, self.fill) for block in blocks)
        )

    def values(self, blocks: Iterable[Array], samples: Samples) -> Floats:
        """Return the value of each unit: the mean of those of its rows that have one."""
        values = np.vstack(list(blocks)).astype(np.float64, copy=False)
        values = values if self.clip is None else np.clip(values, *self.clip)
        if samples.groups is None or (present := values == values).all():
            return samples.unit_means(values)
        with np.errstate(invalid="ignore"):
            return samples.unit_means(np.where(present, values, 0.0)) / samples.unit_means(
                present * 1.0
            )

    def sums(self, blocks: Iterable[Array], samples: Samples, centre: Floats | None) -> Sums:
        """Return the sums over units, about `centre` or else their mean."""
        if samples.groups is not None:
            blocks = [self.values(blocks, samples)]
        request = Request(centre=centre, clip=self.clip, extremes=self.clip is None, exact=True)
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
        """Return the moments of the values, and their extremes if nothing clips them."""
        centre, units = self.training_mean, rows.samples.units
        sums = self.rule.sums(self.rule.filled(self.source.blocks(rows)), rows.samples, centre)
        extremes = None
        if self.rule.clip is None:
            extremes = Extremes(centre + sums.least, centre + sums.greatest)
        present = np.maximum(sums.count, 1)
        mean, square = centre + sums.total / present, sums.squares / present
        return Observed(mean, square, units, DOUBLE_ROUNDING, _counts(sums, units), extremes)


class UnitValues(NamedTuple):
    """The payload of claims."""

    source: RowSource
    rule: UnitRule

    def evaluate(self, rows: Encoded) -> Floats:
        """Return, for each claim, the value of each unit in the order of play."""
        values = self.rule.values(self.source.blocks(rows), rows.samples)
        return np.ascontiguousarray(values[order_of_play(len(values))].T)


class Function(RowQuery):
    """A user's `function(X, y)`, with declared bounds."""

    def __init__(self, function: Callable[[Any, Any], Any], bounds: Any) -> None:
        if bounds is None:
            raise TypeError("a function needs bounds=(low, high), the range of its values")
        self.function = function
        self.bounds = bounds

    @override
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
        return RowValues(subject, chain([first], blocks), function, (low, high), clipped=clipped)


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
