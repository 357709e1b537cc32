"""Queries that are the mean of a value for each row."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._storage.block import Dense
from .._storage.sums import DOUBLE_ROUNDING, Request, Sums
from .._types import Array, Floats
from .base import Batch, Claims, Measured, Query, Quiet, Ratio, Study, as_bounds, unit_means
from .rowwise import RowFunction


class RowValues(NamedTuple):
    """Blocks of rows by queries. The holdout's are worked out as they are consumed."""

    training: Iterable[Array]
    holdout: Iterable[Array]
    low: Floats
    high: Floats
    names: Callable[[], Array]
    clipped: bool = False
    ratio: Ratio | None = None


class RowQuery(Query):
    """Values are clipped to their bounds, and NaN takes the training mean."""

    @abstractmethod
    def _values(self, study: Study) -> RowValues: ...

    def _measure(self, study: Study) -> Measured:
        train, holdout, _ = study
        values = self._values(study)
        bounds = values.low, values.high
        sums = _sums(values.training, train, bounds, None)
        mean = sums.centre.copy()
        if 0 in sums.count.tolist():
            raise ValueError("the query is NaN on every training row")
        with Quiet():
            held = _sums(values.holdout, holdout, bounds, mean)
        trained, units = train._unit_count, holdout._unit_count
        moments = mean + held.total / units, held.squares / units
        batch = Batch(
            mean, sums.squares / trained, *bounds, *moments, trained, units, DOUBLE_ROUNDING
        )
        return Measured(batch, values.names, values.clipped, None, values.ratio)

    def _claims(self, study: Study) -> Claims:
        values = self._values(study)
        bounds = values.low, values.high
        training = _unit_values(values.training, study.train, bounds, None)
        with Quiet():
            # A row with no value must not count for the claim.
            worst = values.low if self.greater_is_better else values.high
            held = _unit_values(values.holdout, study.holdout, bounds, worst)
        return Claims(training, held, *bounds, values.names())


def _sums(
    blocks: Iterable[Array], data: Dataset, bounds: tuple[Floats, Floats], centre: Floats | None
) -> Sums:
    if data._units is not None:
        blocks = [_unit_values(blocks, data, bounds, centre)]
    request = Request(None, 0, centre, bounds, False, True)
    first, *rest = [Dense(block).sums(None, request) for block in blocks]
    for other in rest:
        first.merge(other, centre)
    return first


def _unit_values(
    blocks: Iterable[Array], data: Dataset, bounds: tuple[Floats, Floats], fill: Floats | None
) -> Floats:
    values = np.clip(np.vstack(list(blocks)), *bounds)
    missing = np.isnan(values)
    if fill is None:
        if missing.all(axis=0).any():
            raise ValueError("the query is NaN on every training row")
        fill = np.nanmean(values, axis=0)
    return unit_means(np.where(missing, fill, values), data)


class Function(RowQuery):
    """A user's `function(X, y)`, with declared bounds."""

    def __init__(self, function: Callable[[Any, Any], Any], bounds: Any) -> None:
        if bounds is None:
            raise TypeError("a function needs bounds=(low, high), the range of its values")
        self.function = function
        self.bounds = bounds

    def _values(self, study: Study) -> RowValues:
        code = getattr(self.function, "__code__", type(self.function))
        function = RowFunction(self.function, study.train, "the query", code)
        count = function.probe.shape[1]
        low, high = as_bounds(self.bounds, count)
        return RowValues(
            function.on_training(),
            function.on_holdout(study.holdout),
            low,
            high,
            partial(_numbered, count),
        )


def _numbered(count: int) -> Array:
    return np.array([f"query {at}" for at in range(count)], dtype=object)


def as_query(query: Any, bounds: Any) -> Query:
    if isinstance(query, Query):
        if bounds is not None:
            raise TypeError(
                f"bounds= is for a function; give {query._kind} its own, if it takes any"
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
