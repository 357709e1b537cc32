"""Queries that are the mean of a value for each row."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from typing_extensions import override

from ..data.preprocessor import Encoded, Training
from ..data.samples import Samples
from ..matrix.block import Dense
from ..matrix.sums import DOUBLE_ROUNDING, Request, Sums
from ..mechanisms.confirmation import order_of_play
from ..mechanisms.thresholdout import Expected, Observed
from ..models.readers import readers_for
from ..models.rowwise import RowFunction
from ..support.arrays import Array, Floats
from .base import Prepared, PreparedClaims, Query, Ratio, Subject, as_bounds

Bounds = tuple[Floats, Floats]


class RowSource(Protocol):
    """A way to give each row a value for each query."""

    def blocks(self, rows: Encoded) -> Iterable[Array]:
        """Yield blocks of rows by queries, with NaN for a row that has no value."""


class RowValues(NamedTuple):
    """A query's values for the training rows, and how to get those of other rows."""

    subject: Subject
    training: Iterable[Array]
    source: RowSource
    bounds: Bounds
    clipped: bool = False
    ratio: Ratio | None = None


class RowQuery(Query):
    """Values are clipped to their bounds, and NaN takes the training mean."""

    @abstractmethod
    def _values(self, train: Training) -> RowValues: ...

    @override
    def prepare(self, train: Training) -> Prepared:
        values, units = self._values(train), train.samples.units
        sums = _sums(values.training, train.samples, values.bounds, None)
        if 0 in sums.count.tolist():
            raise ValueError("the query is NaN on every training row")
        mean = sums.centre.copy()
        expected = Expected(mean, sums.squares / units, *values.bounds, units)
        payload = RowMoments(values.source, values.bounds, mean)
        return Prepared(values.subject, expected, payload, values.clipped, values.ratio)

    @override
    def prepare_claims(self, train: Training) -> PreparedClaims:
        values = self._values(train)
        training = _unit_values(values.training, train.samples, values.bounds, None)
        # A row with no value must not count for the claim.
        worst = values.bounds[0 if self.greater_is_better else 1]
        payload = UnitValues(values.source, values.bounds, worst)
        return PreparedClaims(
            values.subject, np.ascontiguousarray(training.T), *values.bounds, payload
        )


class RowMoments(NamedTuple):
    """The payload of a query."""

    source: RowSource
    bounds: Bounds
    training_mean: Floats

    def evaluate(self, rows: Encoded) -> Observed:
        """Return the moments of the clipped values."""
        sums = _sums(self.source.blocks(rows), rows.samples, self.bounds, self.training_mean)
        units = rows.samples.units
        return Observed(
            self.training_mean + sums.total / units, sums.squares / units, units, DOUBLE_ROUNDING
        )


class UnitValues(NamedTuple):
    """The payload of claims."""

    source: RowSource
    bounds: Bounds
    fill: Floats

    def evaluate(self, rows: Encoded) -> Floats:
        """Return, for each claim, the value of each unit in the order of play."""
        values = _unit_values(self.source.blocks(rows), rows.samples, self.bounds, self.fill)
        return np.ascontiguousarray(values[order_of_play(len(values))].T)


def _sums(blocks: Iterable[Array], samples: Samples, bounds: Bounds, centre: Floats | None) -> Sums:
    if samples.groups is not None:
        blocks = [_unit_values(blocks, samples, bounds, centre)]
    request = Request(centre=centre, clip=bounds, exact=True)
    first, *rest = [Dense(block).sums(None, request) for block in blocks]
    for other in rest:
        first.merge(other, centre)
    return first


def _unit_values(
    blocks: Iterable[Array], samples: Samples, bounds: Bounds, fill: Floats | None
) -> Floats:
    values = np.clip(np.vstack(list(blocks)), *bounds)
    missing = np.isnan(values)
    if fill is None:
        if missing.all(axis=0).any():
            raise ValueError("the query is NaN on every training row")
        fill = np.nanmean(values, axis=0)
    return samples.unit_means(np.where(missing, fill, values))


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
        subject = Subject(self.kind, partial(_numbered, function.width), name)
        return RowValues(
            subject,
            function.training_blocks(train),
            function,
            as_bounds(self.bounds, function.width),
        )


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
