"""What all measures of models have in common."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..data.samples import Samples
from ..models.adapters import Adapted, Predictors, Want, adapt, as_models
from ..models.rowwise import HoldoutFailure
from ..support.arrays import Array, Floats
from .base import Query, Ratio, Subject, as_bounds
from .rows import Bounds, RowValues

# Bounds from the training rows lie this many times as far from the mean as their extremes. The
# largest squared error of a normal holdout of the same size then passes them about one time in 100.
HEADROOM = 1.5
# Too little to show in any answer, and forty doublings from the scale, which cost 7 nats.
LEAST_ROOM = 2.0**-40
# The square of a larger value, summed over rows, could overflow.
LARGEST = 1e140
BASELINE = "the baseline"


class Measure(Query):
    """A measure of one model, or of each in a list or dict. `Accuracy` describes the arguments."""

    wants: ClassVar[Want] = "value"

    def __init__(
        self, model: Any, *, baseline: Any = None, columns: Any = None, out_of_fold: Any = None
    ) -> None:
        self.models = as_models(model)
        self.baseline = baseline
        self.columns = columns
        self.out_of_fold = out_of_fold
        self.neutral = None if baseline is None else 0.0

    @property
    def is_paired(self) -> bool:
        """Whether each model is measured less a baseline."""
        return self.baseline is not None

    def _adapt(self, train: Training) -> Adapted:
        """Make the models ready. The baseline's predictions come last, and have no name."""
        if self.baseline is None:
            return adapt(self.models, train, self.wants, self.columns, self.out_of_fold)
        if len(as_models(self.baseline)) > 1:
            raise ValueError("baseline must be one model")
        models = {**self.models, BASELINE: self.baseline}
        adapted = adapt(models, train, self.wants, self.columns, self.out_of_fold)
        if adapted.names[-1] != BASELINE:
            raise ValueError("baseline must give one prediction a row")
        return adapted._replace(names=[f"{name} - baseline" for name in adapted.names[:-1]])

    def _subject(self, adapted: Adapted, names: list[str] | None = None) -> Subject:
        shown = partial(np.array, adapted.names if names is None else names, object)
        return Subject(
            self.kind,
            shown,
            adapted.description,
            (*self.models.values(), self.baseline),
            self.greater_is_better,
        )

    def _row_values(
        self,
        train: Training,
        subject: Subject,
        source: "Scored",
        training: Array,
        bounds: Bounds,
        *,
        natural: bool = False,
        given: Any = None,
    ) -> RowValues:
        """Settle what the `bounds` are for.

        `natural` ones hold any value, and `given` ones clip.
        """
        if given is not None or train.private:
            bounds = bounds if given is None else as_bounds(given, len(bounds[0]))
            return RowValues(subject, [training], source, bounds, clipped=not natural)
        if train.samples.groups is None:
            return RowValues(subject, [training], source, bounds, follows=not natural)
        ratio = Ratio(0.0, 1.0, (bounds[0].min(), bounds[1].max())) if natural else None
        pooled = [over_all_rows(training, train.samples)]
        return RowValues(
            subject, pooled, source._replace(pooled=True), bounds, follows=True, ratio=ratio
        )

    def _unit_bounds(self, count: int) -> Bounds:
        return as_bounds((-1 if self.is_paired else 0, 1), count)


class Rule(Protocol):
    """How predictions and the truth give each row its values."""

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return an array of rows by queries."""


class Scored(NamedTuple):
    """A rule applied to the predictions of some models."""

    predictors: Predictors
    rule: Rule
    paired: bool
    pooled: bool = False  # see `over_all_rows`

    def values(self, predicted: Array, rows: Encoded) -> Array:
        """Return the values of given predictions."""
        return less_baseline(self.rule.apply(predicted, rows), self.paired)

    def blocks(self, rows: Encoded) -> Iterable[Array]:
        """Return the values of the models' predictions for these rows."""
        predicted = self.predictors.predict(rows)
        values = self.values(predicted, rows)
        if not rows.private:
            require_numbers(predicted, values)
        return [over_all_rows(values, rows.samples) if self.pooled else values]


def require_numbers(*arrays: Array) -> None:
    """Take NaN, infinity or a number too large to square for a failure."""
    if any(
        array.dtype.kind == "f" and not -LARGEST < array.min() <= array.max() < LARGEST
        for array in arrays
    ):
        raise HoldoutFailure


def over_all_rows(values: Array, samples: Samples) -> Floats:
    """Reweigh rows, so that the mean of their groups' means is the usual mean over all rows.

    That mean is a ratio of two means over groups, and these values are its linear part.
    """
    mean = values.mean(axis=0)
    return np.asarray(mean + (values - mean) / np.reshape(samples.unit_weights(), (-1, 1)))


def less_baseline(values: Array, paired: bool) -> Array:
    """Take the last column from the others, if the measure is `paired`."""
    return np.subtract(values[:, :-1], values[:, -1:], dtype=np.float64) if paired else values


def bounds_with_headroom(values: Floats, scale: float) -> Bounds:
    """Return bounds for values like these.

    Constant ones get a little of `scale`, to double from.
    """
    mean = values.mean(axis=0)
    low, high = (mean + HEADROOM * (end - mean) for end in (values.min(axis=0), values.max(axis=0)))
    return np.minimum(low, mean - LEAST_ROOM * scale), np.maximum(high, mean + LEAST_ROOM * scale)
