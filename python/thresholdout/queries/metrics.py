"""How well models predict: accuracy and losses, alone or paired with a baseline."""

import math
from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from ..data.preprocessor import Encoded, Training
from ..data.response import Response
from ..support.arrays import Array, Floats
from ..support.text import listed
from .base import Ratio
from .measure import Measure, Rule, Scored, bounds_with_headroom, less_baseline
from .rows import RowQuery, RowValues

# The log loss of a probability of one in a million, as a model that memorises may give.
MEMORISED_LOG_LOSS = -math.log(1e-6)
# A model is refused if more than this share of its training predictions are no label of the target.
# A tie that gives 0 between -1 and 1 is far rarer, and labels in another coding far commoner.
MOST_STRANGE = 0.1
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
        if (strange := np.mean(adapted.training < 0, axis=0) > MOST_STRANGE).any():
            raise ValueError(
                f"model {strange.argmax()} predicts much that is none of the target's labels, "
                f"{listed(train.response.labels, 4)}; Accuracy needs those, so recode or threshold "
                "it"
            )
        source = Scored(adapted.predictors, Correct(), self.is_paired)
        training = source.values(adapted.training, train)
        bounds = self._unit_bounds(len(adapted.names))
        return self._row_values(
            train, self._subject(adapted), source, training, bounds, natural=True
        )


class Loss(Measure, RowQuery):
    """A loss has no bound of its own, so the training rows give one, which follows the holdout."""

    greater_is_better = False

    def __init__(self, model: Any, *, bounds: Any = None, **options: Any) -> None:
        super().__init__(model, **options)
        self.bounds = bounds

    @abstractmethod
    def _rule(self, response: Response) -> Rule:
        """Return the loss of a row."""

    @abstractmethod
    def _of_constant(self, response: Response) -> float:
        """Return the mean training loss of a model that knows no column."""

    @abstractmethod
    def _of_memoriser(self, response: Response) -> float:
        """Return the greatest loss to expect, on new rows, of a model that has only memorised."""

    @override
    def _values(self, train: Training) -> RowValues:
        adapted = self._adapt(train)
        rule = self._rule(train.response)
        losses = rule.apply(adapted.training, train)
        training = less_baseline(losses, self.is_paired)
        low, high = bounds_with_headroom(training, self._of_constant(train.response))
        high = np.maximum(
            np.maximum(-low, high) if self.is_paired else high, self._least_bound(losses, train)
        )
        low = -high if self.is_paired else np.zeros_like(high)
        source = Scored(adapted.predictors, rule, self.is_paired)
        return self._row_values(
            train, self._subject(adapted), source, training, (low, high), given=self.bounds
        )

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
    """The squared error, over `scale`."""

    scale: float = 1.0

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        errors = predicted - rows.y[:, None]
        np.square(errors, out=errors)
        return np.asarray(errors if self.scale == 1 else errors / self.scale)


class SquaredError(Loss):
    """The mean squared error. For a classifier, that is the Brier score.

    Parameters
    ----------
    model, baseline, columns, out_of_fold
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
    def _rule(self, response: Response) -> Rule:
        """Give classifiers the Brier score, however their two labels are coded."""
        models = [*self.models.values(), *([] if self.baseline is None else [self.baseline])]
        is_brier = response.binary and all(hasattr(model, "predict_proba") for model in models)
        return Squared(float(np.ptp(response.range)) ** 2 if is_brier else 1.0)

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

    @override
    def _rule(self, response: Response) -> Rule:
        return Absolute()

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
        return np.asarray(-np.log(predicted))


class LogLoss(Loss):
    """The mean of -ln(the probability given to the true label).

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

    @override
    def _rule(self, response: Response) -> Rule:
        return Surprise()

    @override
    def _of_constant(self, response: Response) -> float:
        return response.entropy

    @override
    def _of_memoriser(self, response: Response) -> float:
        return MEMORISED_LOG_LOSS


class Explained(NamedTuple):
    """R2 is a ratio, and no mean of rows. These values are its linear part, and their mean is R2.

    A private guard cannot expand about the holdout's own moments, so it is given the training ones.
    """

    unexplained: Floats | None = None  # for each model, one less the training R2

    def apply(self, predicted: Array, rows: Encoded) -> Array:
        """Return the value of each row."""
        errors, unexplained = Squared().apply(predicted, rows), self.unexplained
        mean, variance = rows.response.mean, rows.response.variance
        if unexplained is None:
            mean, variance = rows.y.mean(), rows.y.var()
            unexplained = errors.mean(axis=0) / variance
        errors -= unexplained * np.square(rows.y - mean)[:, None]
        errors /= -variance
        errors += 1 - unexplained
        return errors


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
        losses = Squared().apply(adapted.training, train)
        rule = Explained(losses.mean(axis=0) / variance if train.private else None)
        source = Scored(adapted.predictors, rule, self.is_paired)
        training = source.values(adapted.training, train)
        mean, least = training.mean(axis=0), self._least_bound(losses, train) / variance
        low, high = bounds_with_headroom(training, 1.0)
        bounds = np.minimum(low, mean - least), np.maximum(high, least) if self.is_paired else high
        values = self._row_values(
            train, self._subject(adapted), source, training, bounds, given=self.bounds
        )
        return values._replace(
            ratio=Ratio.of(train, mean, (-np.inf, np.inf if self.is_paired else 1))
        )
