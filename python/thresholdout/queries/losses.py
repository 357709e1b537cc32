"""Measures of predicted values and probabilities."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from typing_extensions import override

from ..mechanisms.reports import Estimand, Limits, Play, Target
from ..models.adapters import Context
from ..support.arrays import Array, Floats
from .base import as_bounds
from .measure import Measure
from .rules import UNBOUNDED, RatioRule, RowRatio, Rule, Truth

# A few rows seldom show the loss of a confident miss, so the bound starts no lower than that of one
# in a thousand.
CONFIDENT_MISS = math.log(1000)


@dataclass(frozen=True)
class LossRule(RatioRule):
    """The mean of a loss, which has no bound of its own."""

    clip: Limits | None
    scale: float = field(default=1.0, repr=False)
    limits = (0.0, math.inf)

    @abstractmethod
    def losses(self, predicted: Array, truth: Truth) -> Floats:
        """Return the loss of each row."""

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        yield RowRatio(self.losses(predicted, truth))


class Loss(Measure):
    """A measure whose rows the user may clip."""

    greater_is_better = False

    def __init__(self, model: Any, *, bounds: Any = None, **options: Any) -> None:
        super().__init__(model, **options)
        low, high = (None, None) if bounds is None else as_bounds(bounds, 1)
        self.clip = None if low is None or high is None else (low.item(), high.item())

    @override
    def arguments(self) -> dict[str, Any]:
        return {"bounds": self.clip}


def _deviation(context: Context) -> float:
    """Return the target's standard deviation, if training rows tell it."""
    return 1.0 if context.train is None else math.sqrt(context.response.variance)


@dataclass(frozen=True)
class Squared(LossRule):
    """The squared error, in units of `unit` squared."""

    unit: float = 1.0
    recipe_share = 1 / 16

    @override
    def losses(self, predicted: Array, truth: Truth) -> Floats:
        errors = predicted - truth.numbers
        return np.square(errors if self.unit == 1 else errors / self.unit, out=errors)


class SquaredError(Loss):
    """The mean squared error. For a classifier, that is the Brier score.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold
        As for `Accuracy`.
    bounds : (low, high), optional
        Clip each row's loss to these, for a narrower interval. By default nothing is clipped.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> round(float(th.Thresholdout(train, holdout).query(th.SquaredError(th.stepwise(train)))))
    1
    """

    # A classifier's label is no quantity, so it is judged by its probabilities.
    wants = "expected"

    @override
    def _rule(self, context: Context) -> Rule:
        """Give classifiers the Brier score, however their two labels are coded."""
        models = [*self.models.values(), *([] if self.baseline is None else [self.baseline])]
        response = context.response
        is_brier = response.binary and all(hasattr(model, "predict_proba") for model in models)
        unit = float(np.ptp(response.range)) if is_brier else 1.0
        return Squared(self.clip, (_deviation(context) / unit) ** 2, unit)


class RootOfSquared(Squared):
    """The root of the mean squared error."""

    root, shares_bottoms = True, False


class RMSE(Loss):
    """The root of the mean squared error.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold, bounds
        As for `SquaredError`. Two models' errors cancel only in that measure, so pair them there.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> round(float(th.Thresholdout(train, holdout).query(th.RMSE(th.stepwise(train)))))
    1
    """

    wants = "expected"

    @override
    def _rule(self, context: Context) -> Rule:
        if self.clip is not None and self.clip[0] < 0:
            raise ValueError("the bounds of RMSE are on a squared error, so neither is below 0")
        return RootOfSquared(self.clip, _deviation(context))


class Absolute(LossRule):
    """The absolute error."""

    @override
    def losses(self, predicted: Array, truth: Truth) -> Floats:
        return np.asarray(np.abs(predicted - truth.numbers))


class AbsoluteError(Loss):
    """The mean absolute error.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold, bounds
        As for `SquaredError`.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> round(float(th.Thresholdout(train, holdout).final(th.AbsoluteError(th.stepwise(train)))), 1)
    0.8
    """

    @override
    def _rule(self, context: Context) -> Rule:
        return Absolute(self.clip, _deviation(context))


def _of_truth(predicted: Array, truth: Truth) -> Floats:
    """Return the probability that was given to each true label. An unknown one has the least."""
    if predicted.ndim == 1:
        # Two products are several times faster than a choice by a random mask.
        chances = np.abs(predicted - ~truth.positive)
    else:
        chances = np.take_along_axis(predicted, np.maximum(truth.places, 0)[:, None], axis=1)[:, 0]
    chances[truth.unknown] = np.finfo(np.float64).eps
    return np.asarray(chances)


class Surprise(LossRule):
    """Minus the logarithm of the probability that was given to the true label."""

    least_reach = CONFIDENT_MISS

    @override
    def losses(self, predicted: Array, truth: Truth) -> Floats:
        chances = _of_truth(predicted, truth)
        return np.negative(np.log(chances, out=chances), out=chances)

    @override
    def estimand(
        self, predicted: Array, baseline: Array | None, truth: Truth, play: Play
    ) -> Estimand:
        """For a pair, the probabilities tell how far the losses would differ under any label."""
        (term,), _ = super().estimand(predicted, baseline, truth, play)
        if baseline is None:
            return Estimand([term])
        own, other = (
            p if p.ndim > 1 else np.column_stack([p, 1 - p]) for p in (predicted, baseline)
        )
        gaps = np.log(other / own)
        least, greatest = (truth.by_unit(end)[play.pilot] for end in (gaps.min(1), gaps.max(1)))
        return Estimand([term.reaching(least.min(initial=0), greatest.max(initial=0))])


class LogLoss(Loss):
    """The mean of -ln(the probability given to the true label).

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold, bounds
        As for `SquaredError`. A model gives probabilities, and a `Linear` gives log odds.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.final(th.LogLoss(th.Linear([1.7, 1.7], columns=[0, 1])))), 1)
    0.4
    """

    wants = "probability"

    @override
    def _rule(self, context: Context) -> Rule:
        return Surprise(self.clip)


@dataclass(frozen=True)
class Quadratic(RatioRule):
    """The squared distance of probabilities from the truth."""

    limits: Limits

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        chances = _of_truth(predicted, truth)
        if predicted.ndim == 1:
            yield RowRatio(np.square(1 - chances))
        else:
            yield RowRatio(np.minimum(np.vecdot(predicted, predicted) - 2 * chances + 1, 2).clip(0))


class Brier(Measure):
    """The mean squared error of probabilities: of the higher of two labels, or summed over more.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold
        As for `LogLoss`.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(None, th.Dataset(None, [0, 1] * 50))
    >>> float(guard.final(th.Brier(th.Predictions([0.5] * 100))))
    0.25
    """

    wants = "probability"
    greater_is_better = False

    @override
    def _rule(self, context: Context) -> Rule:
        return Quadratic((0.0, 1.0 if context.response.binary else 2.0))


class Explained(Squared):
    """One less the squared errors over the target's variance."""

    constant, limits = 1.0, (-math.inf, 1.0)
    recipe_share = 3 / 8

    @property
    @override
    def row_limits(self) -> Limits:
        return 0.0, math.inf

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        yield RowRatio(self.losses(predicted, truth), truth.squared_deviations, -1.0)

    @override
    def value(self, predicted: Array, baseline: Array | None, truth: Truth) -> float:
        is_defined = np.ptp(truth.numbers) > 0
        return super().value(predicted, baseline, truth) if is_defined else math.nan

    @override
    def estimand(
        self, predicted: Array, baseline: Array | None, truth: Truth, play: Play
    ) -> Estimand:
        (term,), constant = super().estimand(predicted, baseline, truth, play)
        # The shift only spares the squares from rounding. The test finds its own centre.
        shifted = truth.numbers - truth.numbers.mean()
        target = Target(
            truth.by_unit(shifted)[play.order], truth.by_unit(np.square(shifted))[play.order]
        )
        limits = self.row_limits if baseline is None else UNBOUNDED
        term = term._replace(bottom=truth.by_unit(None)[play.order], limits=limits, target=target)
        return Estimand([term], constant)


class R2(Loss):
    """The share of the target's variance that is explained.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold, bounds
        As for `SquaredError`. The bounds are on each row's squared error.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> answer = th.Thresholdout(train, holdout, seed=0).query(th.R2(th.stepwise(train)))
    >>> bool(answer.low[0] < 2 / 3 < answer.high[0])
    True
    """

    wants = "expected"
    greater_is_better = True

    @override
    def _rule(self, context: Context) -> Rule:
        return Explained(self.clip)
