"""Cost and calibration of one model, through the guard."""

from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from ..data.preprocessor import Encoded, Training
from ..models.adapters import Adapted
from ..stats.decisions import Prices, as_cutoffs, positives, quantile_bins
from ..support.arrays import Array, Floats
from ..support.checks import whole_number
from .base import as_bounds
from .measure import Measure, Scored, bounds_with_headroom
from .metrics import MEMORISED
from .rows import RowQuery, RowValues


class _OfOneModel(Measure, RowQuery):
    wants = "expected"

    def _adapt(self, train: Training) -> Adapted:
        adapted = super()._adapt(train)
        if adapted.training.shape[1] > 1:
            raise ValueError(f"{self.kind} takes one model, and no baseline")
        return adapted


class Priced(NamedTuple):
    """The price of a row's error at each cutoff."""

    cutoffs: Floats
    prices: Prices
    positive: float | None

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        truth = positives(rows.data.y, rows.response, self.positive)[:, None]
        called = predicted >= self.cutoffs
        return np.where(
            called, ~truth * self.prices.false_positive, truth * self.prices.false_negative
        )


class Cost(_OfOneModel):
    """The mean cost a row at each cutoff, where a prediction at or above it is a positive call.

    Parameters
    ----------
    model, columns, out_of_fold
        As for `Accuracy`, with one model.
    cutoffs : float or sequence of float
        One answer is given for each.
    false_positive, false_negative : float
        The price of each kind of error.
    positive : float, optional
        A row is truly positive if its target is this or more; by default, if it has the higher of
        two labels.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> model = th.Linear([1, 1], columns=[0, 1])
    >>> guard.query(th.Cost(model, [-1, 1], false_positive=1, false_negative=5)).best
    0
    """

    greater_is_better = False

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
        self.rule = Priced(as_cutoffs(cutoffs), Prices.of(false_positive, false_negative), positive)

    @override
    def _values(self, train: Training) -> RowValues:
        adapted, cutoffs = self._adapt(train), self.rule.cutoffs
        subject = self._subject(adapted, [f"cutoff {cutoff:g}" for cutoff in cutoffs])
        training, source = (
            self.rule.apply(adapted.training, train),
            Scored(adapted.predictors, self.rule, False),
        )
        bounds = as_bounds((0, max(self.rule.prices)), len(cutoffs))
        return self._row_values(train, subject, source, training, bounds, natural=True)


class CalibrationTerms(NamedTuple):
    """Each row's part in the calibration line and the bins, given the training predictions."""

    mean: float
    variance: float
    edges: Floats
    shares: Floats
    centres: Floats

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        return self.of_errors(predicted, rows.y[:, None] - predicted)

    def of_errors(self, predicted: Array, errors: Array) -> Array:
        """Return the value of each row, given its error."""
        tilt = errors * (predicted - self.mean) / self.variance
        inside = np.searchsorted(self.edges, predicted) == np.arange(len(self.shares))
        return np.hstack(
            [errors - self.mean * tilt, 1 + tilt, self.centres + errors * inside / self.shares]
        )


class Calibration(_OfOneModel):
    """The intercept and slope of the target on the prediction, then its mean in each bin.

    Each is taken about the training distribution of the predictions, which also sets the bins.

    Parameters
    ----------
    model, columns, out_of_fold
        As for `Accuracy`, with one model.
    bins : int
        The number of bins, which have near equal sizes.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> answers = th.Thresholdout(train, holdout).query(th.Calibration(th.stepwise(train)))
    >>> answers.names[1], round(float(answers.value[1]))
    ('slope', 1)
    """

    def __init__(self, model: Any, bins: int = 5, **options: Any) -> None:
        super().__init__(model, **options)
        self.bins = whole_number(bins, "bins")

    @override
    def _values(self, train: Training) -> RowValues:
        adapted = self._adapt(train)
        fitted = adapted.training[:, 0]
        if np.ptp(fitted) == 0:
            raise ValueError("the predictions are constant, so they have no calibration line")
        rule = CalibrationTerms(fitted.mean(), fitted.var(), *quantile_bins(fitted, self.bins))
        training = rule.apply(adapted.training, train)
        low, high = bounds_with_headroom(training, 1.0)
        # A model that memorises has no training errors to size the bounds by.
        if (
            np.var(train.y - fitted) < MEMORISED * train.response.variance
            and self.out_of_fold is None
        ):
            errors = np.random.default_rng(0).permutation(train.y) - fitted
            blind = bounds_with_headroom(rule.of_errors(adapted.training, errors[:, None]), 1.0)
            low, high = np.minimum(low, blind[0]), np.maximum(high, blind[1])
        names = ["intercept", "slope", *(f"mean at {centre:.4g}" for centre in rule.centres)]
        source = Scored(adapted.predictors, rule, False)
        return self._row_values(train, self._subject(adapted, names), source, training, (low, high))
