"""How well models predict: accuracy and losses, alone or paired with a baseline."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar

import numpy as np

from .._data.dataset import Dataset
from .._data.response import Response
from .._types import Array, Floats
from .base import Query, Ratio, Study, as_bounds
from .predictions import Predictions, Want, as_models, predict
from .rows import RowQuery, RowValues

# Bounds from the training data lie this many times as far from the mean as its extremes.
HEADROOM = 1.5


class Measure(Query):
    """A measure of one model, or of each in a list or dict.

    model: anything with `predict`, or a function of `X`.
    baseline: measure each model less this one, row by row. Their errors mostly cancel, so the
        interval is far narrower than those of two separate queries.
    columns: the columns that the models were fitted on, if not all.
    out_of_fold: for a model that memorises its training rows, a number of folds in which to
        refit it, or its out-of-fold predictions. They give the guess, which saves an overfit.
    """

    _wants: ClassVar[Want] = "value"

    def __init__(
        self, model: Any, *, baseline: Any = None, columns: Any = None, out_of_fold: Any = None
    ) -> None:
        self.models = as_models(model)
        self.baseline = baseline
        self.columns = columns
        self.out_of_fold = out_of_fold
        self._neutral = None if baseline is None else 0.0

    def _predict(self, study: Study) -> Predictions:
        """The baseline's column comes last, and has no name."""
        if self.baseline is None:
            return predict(study, self.models, self._wants, self.columns, self.out_of_fold)
        if len(as_models(self.baseline)) > 1:
            raise ValueError("baseline must be one model")
        models = {**self.models, "the baseline": self.baseline}
        training, held, names = predict(study, models, self._wants, self.columns, self.out_of_fold)
        if names[-1] != "the baseline":
            raise ValueError("baseline must give one prediction a row")
        return Predictions(training, held, [f"{name} - baseline" for name in names[:-1]])

    def _paired(self, values: Array) -> Array:
        return (
            values
            if self.baseline is None
            else np.subtract(values[:, :-1], values[:, -1:], dtype=np.float64)
        )

    def _unit_bounds(self, count: int) -> tuple[Floats, Floats]:
        return as_bounds((0 if self.baseline is None else -1, 1), count)


def row_values(
    value: Callable[[Array, Array], Array],
    training: Array,
    predictions: Predictions,
    study: Study,
    bounds: tuple[Floats, Floats],
    *,
    clipped: bool,
) -> RowValues:
    """`value(predictions, y)` on the holdout, beside its `training` values."""

    def held() -> Iterator[Array]:
        yield value(predictions.holdout, study.holdout.y)

    names = partial(np.array, predictions.names, object)
    return RowValues([training], held(), *bounds, names, clipped)


def roomy_bounds(values: Floats) -> tuple[Floats, Floats]:
    mean = values.mean(axis=0)
    return mean + HEADROOM * (values.min(axis=0) - mean), mean + HEADROOM * (
        values.max(axis=0) - mean
    )


class Accuracy(Measure, RowQuery):
    """The share of rows whose label is predicted. See `Measure` for the options."""

    _wants = "label"

    def _values(self, study: Study) -> RowValues:
        predictions, response = self._predict(study), study.train._response
        if (strange := predictions.training.max(axis=0) < 0).any():
            raise ValueError(
                f"model {strange.argmax()} never predicts one of the target's labels; "
                "Accuracy needs labels, so threshold a score first"
            )

        def correct(predicted: Array, y: Array) -> Array:
            return self._paired(predicted == response.places(y)[:, None])

        bounds = self._unit_bounds(len(predictions.names))
        return row_values(
            correct,
            correct(predictions.training, study.train.y),
            predictions,
            study,
            bounds,
            clipped=False,
        )


class Loss(Measure, RowQuery):
    """A loss has no bound of its own, so it is clipped: to `bounds`, or by the training data."""

    greater_is_better = False

    def __init__(self, model: Any, *, bounds: Any = None, **options: Any) -> None:
        super().__init__(model, **options)
        self.bounds = bounds

    @abstractmethod
    def _loss(self, predicted: Floats, y: Array, response: Response) -> Floats: ...

    def _blind(self, train: Dataset) -> tuple[float, float]:
        """The mean and the greatest training loss of a model that knows no column."""
        if self._kind not in train._memory:
            losses = self._blind_loss(train._response)
            train._memory[self._kind] = losses.mean(), losses.max()
        mean, greatest = train._memory[self._kind]
        return mean, greatest

    def _blind_loss(self, response: Response) -> Floats:
        return self._loss(
            np.full((len(response.y), 1), response.numbers.mean()), response.y, response
        )

    def _values(self, study: Study) -> RowValues:
        predictions, response = self._predict(study), study.train._response

        def value(predicted: Array, y: Array) -> Array:
            return self._paired(self._loss(predicted, y, response))

        losses, blind = (
            self._loss(predictions.training, response.y, response),
            self._blind(study.train),
        )
        training = self._paired(losses)
        low, high = roomy_bounds(training)
        if self.baseline is None:
            low, high = np.zeros_like(high), np.maximum(high, self._room(losses, blind))
        else:
            high = np.maximum(np.maximum(-low, high), self._room(losses, blind))
            low = -high
        bounds = (low, high) if self.bounds is None else as_bounds(self.bounds, len(low))
        return row_values(value, training, predictions, study, bounds, clipped=True)

    def _room(self, losses: Floats, blind: tuple[float, float]) -> Floats:
        """A small training loss may come of memorising, and then says nothing of new rows."""
        share = losses.mean(axis=0) / blind[0]
        # A pair needs the room only if both memorise; else the other's losses give the scale.
        suspect = share < 0.5 if self.baseline is None else np.maximum(share[:-1], share[-1]) < 1e-3
        return np.asarray(suspect * (self.out_of_fold is None) * blind[1])


class SquaredError(Loss):
    """The mean squared error. See `Measure` and `Loss` for the options."""

    def _loss(self, predicted: Floats, y: Array, response: Response) -> Floats:
        errors = predicted - response.encode(y)[:, None]
        return np.square(errors, out=errors)


class AbsoluteError(Loss):
    """The mean absolute error. See `Measure` and `Loss` for the options."""

    def _loss(self, predicted: Floats, y: Array, response: Response) -> Floats:
        return np.abs(predicted - response.encode(y)[:, None])


class LogLoss(Loss):
    """The mean of -ln(the chance given to the true label), which is taken to be at least 1e-6."""

    _wants = "chance"

    def _loss(self, predicted: Floats, y: Array, response: Response) -> Floats:
        return -np.log(np.clip(predicted, 1e-6, 1))

    def _blind_loss(self, response: Response) -> Floats:
        at = response.places(response.y)
        return -np.log(np.bincount(at)[at, None] / len(at))

    def _room(self, losses: Floats, blind: tuple[float, float]) -> Floats:
        # One who memorises is confidently wrong on new rows, far beyond any blind loss.
        return np.where(super()._room(losses, blind) > 0, -np.log(1e-6), 0.0)


class R2(SquaredError):
    """The share of the target's variance that is explained. See `Measure` and `Loss`.

    A ratio is no mean of rows, so this is its linear part about the training value.
    """

    greater_is_better = True

    def _values(self, study: Study) -> RowValues:
        predictions, response = self._predict(study), study.train._response
        mean, blind = response.numbers.mean(), self._blind(study.train)
        losses, variance = self._loss(predictions.training, response.y, response), blind[0]
        unexplained = losses.mean(axis=0) / variance

        def value(predicted: Array, y: Array) -> Array:
            spread = np.square(response.encode(y) - mean)[:, None]
            return self._paired(
                1
                - unexplained
                + (unexplained * spread - self._loss(predicted, y, response)) / variance
            )

        training = value(predictions.training, response.y)
        low, high = roomy_bounds(training)
        room = self._room(losses, blind) / variance
        low = np.minimum(low, training.mean(axis=0) - room)
        if self.baseline is not None:
            high = np.maximum(high, room)
        bounds = (low, high) if self.bounds is None else as_bounds(self.bounds, len(low))
        error = Ratio.error_of(study.train)
        ratio = Ratio(
            training.mean(axis=0), error, (-np.inf, 1 if self.baseline is None else np.inf)
        )
        values = row_values(value, training, predictions, study, bounds, clipped=True)
        return values._replace(ratio=ratio)
