"""Cost and calibration of one model, through the guard."""

from typing import Any

import numpy as np

from .._data.response import Response
from .._support import number, whole_number
from .._types import Array, Floats
from .base import Study, as_bounds
from .measures import Measure, roomy_bounds, row_values
from .predictions import Predictions
from .rows import RowQuery, RowValues


class _OfOneModel(Measure, RowQuery):
    def _predict(self, study: Study) -> Predictions:
        predictions = super()._predict(study)
        if predictions.training.shape[1] > 1:
            raise ValueError(f"{self._kind} takes one model, and no baseline")
        return predictions


class Cost(_OfOneModel):
    """The mean cost a row at each cutoff, where a prediction at or above it is a positive call.

    A row is truly positive if it has the higher of two labels, or a target of `positive` or more.
    """

    greater_is_better = False
    _wants = "expected"

    def __init__(
        self,
        model: Any,
        cutoffs: Any,
        *,
        false_positive: float,
        false_negative: float,
        positive: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, **options)
        self.cutoffs = as_cutoffs(cutoffs)
        self.prices = as_prices(false_positive, false_negative)
        self.positive = positive

    def _values(self, study: Study) -> RowValues:
        predictions, response = self._predict(study), study.train._response

        def cost(predicted: Array, y: Array) -> Array:
            truth = positives(y, response, self.positive)[:, None]
            return np.where(
                predicted >= self.cutoffs, ~truth * self.prices[0], truth * self.prices[1]
            )

        named = predictions._replace(names=[f"cutoff {cutoff:g}" for cutoff in self.cutoffs])
        bounds = as_bounds((0, max(self.prices)), len(self.cutoffs))
        return row_values(
            cost, cost(predictions.training, response.y), named, study, bounds, clipped=False
        )


class Calibration(_OfOneModel):
    """The intercept and slope of the target on the prediction, then its mean in each of `bins`.

    Each is taken about the training distribution of the predictions, which also sets the bins.
    """

    _wants = "expected"

    def __init__(self, model: Any, bins: int = 5, **options: Any) -> None:
        super().__init__(model, **options)
        self.bins = whole_number(bins, "bins")

    def _values(self, study: Study) -> RowValues:
        predictions, response = self._predict(study), study.train._response
        fitted = predictions.training[:, 0]
        if np.ptp(fitted) == 0:
            raise ValueError("the predictions are constant, so they have no calibration line")
        edges, shares, centres = quantile_bins(fitted, self.bins)
        mean, variance = fitted.mean(), fitted.var()

        def value(predicted: Array, y: Array) -> Array:
            error = response.encode(y)[:, None] - predicted
            tilt = error * (predicted - mean) / variance
            inside = np.searchsorted(edges, predicted) == np.arange(len(shares))
            return np.hstack([error - mean * tilt, 1 + tilt, centres + error * inside / shares])

        training = value(predictions.training, response.y)
        low, high = roomy_bounds(training)
        # A model that memorises has no training errors to size the bounds by.
        if (
            np.var(response.numbers - fitted) < 0.5 * response.numbers.var()
            and self.out_of_fold is None
        ):
            blind = roomy_bounds(
                value(predictions.training, np.random.default_rng(0).permutation(response.y))
            )
            low, high = np.minimum(low, blind[0]), np.maximum(high, blind[1])
        named = predictions._replace(
            names=["intercept", "slope", *(f"mean at {centre:.4g}" for centre in centres)]
        )
        return row_values(value, training, named, study, (low, high), clipped=True)


def as_cutoffs(cutoffs: Any) -> Floats:
    values = np.atleast_1d(np.asarray(cutoffs, dtype=np.float64))
    if values.ndim != 1 or not len(values) or np.isnan(values).any():
        raise ValueError("cutoffs must be one or more numbers")
    return values


def as_prices(false_positive: float, false_negative: float) -> tuple[float, float]:
    prices = (
        number(false_positive, "false_positive", 0),
        number(false_negative, "false_negative", 0),
    )
    if not any(prices):
        raise ValueError("a false positive or a false negative must cost something")
    return prices


def positives(y: Array, response: Response, positive: float | None) -> Array:
    if positive is None:
        return response.is_positive(y, "without positive=, a cost") > 0
    return response.encode(y) >= number(positive, "positive")


def quantile_bins(predicted: Floats, bins: int) -> tuple[Floats, Floats, Floats]:
    """The inner edges of bins of near equal size, the share of each, and its mean prediction."""
    edges = np.unique(
        np.quantile(
            predicted, np.linspace(0, 1, min(bins, len(predicted)) + 1)[1:-1], method="lower"
        )
    )
    edges = edges[edges < predicted.max()]
    at = np.searchsorted(edges, predicted)
    counts = np.bincount(at)
    return edges, (counts / len(at))[:bins], (np.bincount(at, predicted) / counts)[:bins]
