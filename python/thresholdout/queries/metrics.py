"""How well models predict: accuracy and losses, alone or paired with a baseline."""

import math
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np
from typing_extensions import override

from ..data.preprocessor import Encoded, Training
from ..data.response import Response
from ..support.arrays import Array, Floats
from .base import Ratio, as_bounds
from .measure import Measure, Rule, Scored, bounds_with_headroom, less_baseline
from .rows import RowQuery, RowValues

# The least probability that a model is taken to give, which bounds the log loss at 13.8.
LEAST_PROBABILITY = 1e-6
# A model whose training loss is below this share of a constant's may have memorised its rows. A
# model that has not is only given wider bounds than it needs.
MEMORISED = 0.5
# For a pair, one model with ordinary errors gives the scale. So both must be all but perfect.
PAIR_MEMORISED = 1e-3


class Correct(NamedTuple):
    """1 where the predicted label is the true one."""

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        return np.asarray(predicted == rows.response.places(rows.data.y)[:, None])


class Accuracy(Measure, RowQuery):
    """The share of rows whose label is predicted.

    Parameters
    ----------
    model : model, or list or dict of models
        Anything with `predict`, or a function of `X`.
    baseline : model, optional
        Measure each model less this one, row by row. Their errors mostly cancel, so the interval
        is far narrower than those of two separate queries.
    columns : names, numbers, mask or Screen, optional
        The columns that the models were fitted on, if not all.
    out_of_fold : int or array, optional
        For a model that memorises its training rows, a number of folds in which to refit it, or
        its out-of-fold predictions. They give the guess, which saves an overfit.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.query(th.Accuracy(th.Linear([1, 1], columns=[0, 1])))), 1)
    0.8
    """

    wants = "label"

    @override
    def _values(self, train: Training) -> RowValues:
        adapted = self._adapt(train)
        if (strange := adapted.training.max(axis=0) < 0).any():
            raise ValueError(
                f"model {strange.argmax()} never predicts one of the target's labels; "
                "Accuracy needs labels, so threshold a score first"
            )
        source = Scored(adapted.predictors, Correct(), self.is_paired)
        training = source.values(adapted.training, train)
        return RowValues(
            self._subject(adapted), [training], source, self._unit_bounds(len(adapted.names))
        )


class Loss(Measure, RowQuery):
    """A loss has no bound of its own, so it is clipped: to `bounds`, or by the training rows."""

    greater_is_better = False
    rule: ClassVar[Rule]

    def __init__(self, model: Any, *, bounds: Any = None, **options: Any) -> None:
        super().__init__(model, **options)
        self.bounds = bounds

    @abstractmethod
    def _of_constant(self, response: Response) -> float:
        """Return the mean training loss of a model that knows no column."""

    @abstractmethod
    def _of_memoriser(self, response: Response) -> float:
        """Return the greatest loss to expect, on new rows, of a model that has only memorised."""

    @override
    def _values(self, train: Training) -> RowValues:
        adapted = self._adapt(train)
        losses = self.rule.apply(adapted.training, train)
        training = less_baseline(losses, self.is_paired)
        low, high = bounds_with_headroom(training)
        high = np.maximum(
            np.maximum(-low, high) if self.is_paired else high, self._least_bound(losses, train)
        )
        low = -high if self.is_paired else np.zeros_like(high)
        bounds = (low, high) if self.bounds is None else as_bounds(self.bounds, len(low))
        source = Scored(adapted.predictors, self.rule, self.is_paired)
        return RowValues(self._subject(adapted), [training], source, bounds, clipped=True)

    def _least_bound(self, losses: Floats, train: Training) -> Floats:
        """Leave room for a model whose small training loss may say nothing of new rows."""
        share = losses.mean(axis=0) / self._of_constant(train.response)
        suspect = (
            np.maximum(share[:-1], share[-1]) < PAIR_MEMORISED
            if self.is_paired
            else share < MEMORISED
        )
        return np.asarray(suspect * (self.out_of_fold is None) * self._of_memoriser(train.response))


class Squared(NamedTuple):
    """The squared error."""

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        errors = predicted - rows.y[:, None]
        return np.asarray(np.square(errors, out=errors))


class SquaredError(Loss):
    """The mean squared error.

    Parameters
    ----------
    model, baseline, columns, out_of_fold
        As for `Accuracy`.
    bounds : (low, high), optional
        What each row's loss is clipped to. By default the training rows choose.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> round(float(th.Thresholdout(train, holdout).query(th.SquaredError(th.stepwise(train)))))
    1
    """

    rule = Squared()

    @override
    def _of_constant(self, response: Response) -> float:
        return response.variance

    @override
    def _of_memoriser(self, response: Response) -> float:
        return response.greatest_deviation**2


class Absolute(NamedTuple):
    """The absolute error."""

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        return np.asarray(np.abs(predicted - rows.y[:, None]))


class AbsoluteError(Loss):
    """The mean absolute error.

    Parameters
    ----------
    model, baseline, columns, out_of_fold, bounds
        As for `SquaredError`.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> round(float(th.Thresholdout(train, holdout).query(th.AbsoluteError(th.stepwise(train)))), 1)
    0.8
    """

    rule = Absolute()

    @override
    def _of_constant(self, response: Response) -> float:
        return response.mean_deviation

    @override
    def _of_memoriser(self, response: Response) -> float:
        return response.greatest_deviation


class Surprise(NamedTuple):
    """Minus the logarithm of the probability that was given to the true label."""

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        return np.asarray(-np.log(np.clip(predicted, LEAST_PROBABILITY, 1)))


class LogLoss(Loss):
    """The mean of -ln(the probability given to the true label), which is taken to be at least 1e-6.

    Parameters
    ----------
    model, baseline, columns, out_of_fold, bounds
        As for `SquaredError`. A model gives probabilities, and a `Linear` gives log odds.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.query(th.LogLoss(th.Linear([1.7, 1.7], columns=[0, 1])))), 1)
    0.4
    """

    wants = "probability"
    rule = Surprise()

    @override
    def _of_constant(self, response: Response) -> float:
        return response.entropy

    @override
    def _of_memoriser(self, response: Response) -> float:
        # It gives probabilities near 0 and 1, and on new rows is often wrong.
        return -math.log(LEAST_PROBABILITY)


class Explained(NamedTuple):
    """The first-order part of R2 about its training value, which unlike R2 is a mean of rows."""

    unexplained: Floats  # for each model, one less the training R2

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        spread = np.square(rows.y - rows.response.mean)[:, None]
        excess = self.unexplained * spread - Squared().apply(predicted, rows)
        return np.asarray(1 - self.unexplained + excess / rows.response.variance)


class R2(SquaredError):
    """The share of the target's variance that is explained.

    Parameters
    ----------
    model, baseline, columns, out_of_fold, bounds
        As for `SquaredError`.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> answer = th.Thresholdout(train, holdout).query(th.R2(th.stepwise(train)))
    >>> bool(answer.low[0] < 2 / 3 < answer.high[0])
    True
    """

    greater_is_better = True

    @override
    def _values(self, train: Training) -> RowValues:
        adapted, variance = self._adapt(train), train.response.variance
        losses = self.rule.apply(adapted.training, train)
        source = Scored(
            adapted.predictors, Explained(losses.mean(axis=0) / variance), self.is_paired
        )
        training = source.values(adapted.training, train)
        mean, least = training.mean(axis=0), self._least_bound(losses, train) / variance
        low, high = bounds_with_headroom(training)
        low, high = (
            np.minimum(low, mean - least),
            np.maximum(high, least) if self.is_paired else high,
        )
        bounds = (low, high) if self.bounds is None else as_bounds(self.bounds, len(low))
        ratio = Ratio.of(train, mean, (-np.inf, np.inf if self.is_paired else 1))
        return RowValues(self._subject(adapted), [training], source, bounds, True, ratio)
