"""What all measures of models have in common."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..models.adapters import Adapted, Predictors, Want, adapt, as_models
from ..support.arrays import Array, Floats
from .base import Query, Subject, as_bounds
from .rows import Bounds

# Bounds from the training rows lie this many times as far from the mean as their extremes. The
# largest squared error of a normal holdout of the same size then passes them about one time in 100.
HEADROOM = 1.5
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
        return Subject(self.kind, shown, adapted.description, self.greater_is_better)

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

    def values(self, predicted: Array, rows: Encoded) -> Array:
        """Return the values of given predictions."""
        return less_baseline(self.rule.apply(predicted, rows), self.paired)

    def blocks(self, rows: Encoded) -> Iterable[Array]:
        """Return the values of the models' predictions for these rows."""
        return [self.values(self.predictors.predict(rows), rows)]


def less_baseline(values: Array, paired: bool) -> Array:
    """Take the last column from the others, if the measure is `paired`."""
    return np.subtract(values[:, :-1], values[:, -1:], dtype=np.float64) if paired else values


def bounds_with_headroom(values: Floats) -> Bounds:
    """Return bounds for values like these."""
    mean = values.mean(axis=0)
    low, high = (mean + HEADROOM * (end - mean) for end in (values.min(axis=0), values.max(axis=0)))
    return low, high
