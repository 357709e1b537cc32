"""Predictions of any model on the training set and the holdout, as numbers."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._data.models import Linear, Model
from .._data.response import Response
from .._data.vectors import as_numbers, as_vector, is_text, positions
from .._types import Array, Floats, Indices
from .base import Quiet, Study
from .rowwise import Reader, RowFunction, read_rows

# What is wanted of a model: the place of its label among the training labels; a value of the
# target; the target's expected value; the chance that it gives the true label; or any score that
# rises with the higher label.
Want = Literal["label", "value", "expected", "chance", "score"]


class Predictions(NamedTuple):
    """One column for each model. A label or score is NaN where a model failed on the holdout."""

    training: Array
    holdout: Array
    names: list[str]


def as_models(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    elif isinstance(models, list | tuple):
        named = {f"model {at}": model for at, model in enumerate(models)}
    else:
        named = {type(models).__name__: models}
    if not named:
        raise ValueError("the list of models is empty")
    for name, model in named.items():
        if not any(hasattr(model, method) for method in ("predict", "predict_proba", "__call__")):
            raise TypeError(f"{name} has no predict method, and is not a function of X")
    return named


def predict(
    study: Study, models: Mapping[str, Any], want: Want, columns: Any, out_of_fold: Any
) -> Predictions:
    train = study.train
    chosen = None if columns is None else train._names.resolve(columns)
    engines = [_as_linear(model, train, want, chosen) or model for model in models.values()]
    if len(engines) > 1 and all(type(model) is Linear and model._is_plain() for model in engines):
        parts = [_own(Linear._stack(engines, train), study, want)]
        widths = [len(model.names) for model in engines]
    else:
        parts = [
            _own(model, study, want)
            if isinstance(model, Model)
            else _foreign(model, study, want, chosen)
            for model in engines
        ]
        widths = [part[0].shape[1] for part in parts]
    training, held = parts[0] if len(parts) == 1 else map(np.hstack, zip(*parts, strict=True))
    names = [
        _name(name, model, width, at)
        for (name, model), width in zip(models.items(), widths, strict=True)
        for at in range(width)
    ]
    if isinstance(out_of_fold, Integral):
        training = np.hstack(
            [_refitted(model, train, want, chosen, int(out_of_fold)) for model in models.values()]
        )
    elif out_of_fold is not None:
        given = (
            _as_floats(out_of_fold, train.y, train._response, want)
            if len(out_of_fold) == len(train)
            else None
        )
        if given is None or given.size != training.size:
            raise ValueError(f"out_of_fold must hold {len(train):,} predictions for each model")
        training = given.reshape(training.shape)
    if training.dtype.kind == "f" and not (finite := np.isfinite(training).all(axis=0)).all():
        raise ValueError(f"{names[finite.argmin()]} predicts NaN or infinity for a training row")
    if (
        want == "chance"
        and not all(isinstance(model, Model) for model in engines)
        and (training.min() < 0 or training.max() > 1)
    ):
        raise ValueError("LogLoss needs probabilities, and a model gives values outside [0, 1]")
    if want in ("value", "expected", "chance"):
        # Where a model fails, it knows nothing. Its training score would flatter it.
        response = train._response
        blind = 1 / len(response.labels) if want == "chance" else response.numbers.mean()
        np.copyto(held, blind, where=np.isnan(held))
    return Predictions(training, held, names)


def _name(name: str, model: Any, width: int, at: int) -> str:
    if isinstance(model, Model) and (width > 1 or name == type(model).__name__):
        return model.names[at]
    return name if width == 1 else f"{name}[{at}]"


def _own(model: Model, study: Study, want: Want) -> tuple[Array, Array]:
    response = study.train._response

    def convert(scores: Floats, y: Array) -> Array:
        if want == "label":
            response.is_positive(y[:1], "Accuracy of a score")
            return (scores > model.cutoff).view(np.int8)
        if want != "chance":
            return scores
        low, high = response.range
        chance = (
            (scores - low) / (high - low) if model._fits_target else (1 + np.tanh(scores / 2)) / 2
        )
        return _of_truth(chance, y, response)

    training = convert(model._guess(study.train), study.train.y)
    with Quiet():
        return training, convert(model._scores(study.holdout, study.train), study.holdout.y)


def _as_linear(model: Any, train: Dataset, want: Want, columns: Indices | None) -> Linear | None:
    """A scikit-learn linear model in the engine's form, which reads only the columns in use."""
    source = getattr(getattr(type(model), "predict", None), "__qualname__", "")
    if source == "LinearClassifierMixin.predict":
        labels = train._response.labels
        fits = (
            want in ("label", "score")
            and len(labels) == 2
            and np.array_equal(getattr(model, "classes_", ()), labels)
        )
    else:
        fits = (
            source == "LinearModel.predict"
            and want in ("value", "expected")
            and np.ndim(getattr(model, "coef_", 0)) == 1
        )
    if not fits or hasattr(model, "feature_names_in_") or not isinstance(model.coef_, np.ndarray):
        return None
    return Linear(model.coef_.ravel(), model.intercept_, columns=columns)


def _foreign(model: Any, study: Study, want: Want, columns: Indices | None) -> tuple[Array, Array]:
    code = getattr(model, "__code__", type(model)), want
    call, read = _caller(model, study.train._response, want), _reader(model, columns)
    function = RowFunction(call, study.train, "the model", code, read)
    training = np.vstack(list(function.on_training()))
    with Quiet():
        return training, np.vstack(list(function.on_holdout(study.holdout)))


def _refitted(
    model: Any, train: Dataset, want: Want, columns: Indices | None, folds: int
) -> Floats:
    if not hasattr(model, "__sklearn_clone__"):
        raise TypeError(
            "out_of_fold= can refit a scikit-learn estimator; for another model, give it the "
            "out-of-fold predictions themselves"
        )
    read, predictions = _reader(model, columns), np.empty((len(train), 1))
    for outside, inside in train._folds(folds, seed=0):
        fitted = model.__sklearn_clone__().fit(read(train, outside), train.y[outside])
        predictions[inside, 0] = _caller(fitted, train._response, want)(
            read(train, inside), train.y[inside]
        )
    return predictions


def _caller(model: Any, response: Response, want: Want) -> Callable[[Any, Any], Array]:
    preferred = {
        "chance": ["predict_proba"],
        "score": ["decision_function", "predict_proba"],
        "expected": ["predict_proba"],
    }
    method = next(
        (
            name
            for name in [*preferred.get(want, []), "predict", "__call__"]
            if hasattr(model, name)
        ),
        None,
    )
    if method is None:
        raise TypeError(f"{type(model).__name__} has no predict method")
    if want == "chance" and method != "predict_proba" and hasattr(model, "classes_"):
        raise TypeError(
            f"LogLoss needs probabilities, and {type(model).__name__} has no predict_proba"
        )
    if method != "predict_proba":
        return lambda X, y: _as_floats(getattr(model, method)(X), y, response, want)
    classes = np.asarray(getattr(model, "classes_", response.labels))

    def call(X: Any, y: Array) -> Array:
        chances = np.asarray(model.predict_proba(X), dtype=np.float64)
        if want == "expected":
            return chances @ response.encode(as_vector(classes))
        if want == "score" or chances.ndim == 1:
            return _as_floats(chances.reshape(len(y), -1)[:, -1], y, response, want)
        at = positions(as_vector(classes), y)
        return np.where(at < 0, 0.0, chances[np.arange(len(y)), at])

    return call


def _as_floats(predictions: Any, y: Array, response: Response, want: Want) -> Floats:
    vector = as_vector(predictions)
    if want in ("chance", "score") and vector.shape[1:] == (2,) and np.allclose(vector.sum(1), 1):
        vector = vector[:, 1]  # The chances of both labels.
    if want == "label":
        return positions(response.labels, vector).astype(np.float64)
    numbers = response.encode(vector) if is_text(vector) else as_numbers(vector)
    return _of_truth(numbers, y, response) if want == "chance" else numbers


def _of_truth(chance: Floats, y: Array, response: Response) -> Floats:
    """From the chance of the higher label, the chance of the true one."""
    return np.where(response.is_positive(y, "LogLoss") > 0, chance.T, 1 - chance.T).T


def _reader(model: Any, columns: Indices | None) -> Reader:
    """A model that was fitted on a data frame gets one."""
    names = getattr(model, "feature_names_in_", None)

    def read(data: Dataset, at: slice | Indices) -> Any:
        if names is None and columns is None:
            return read_rows(data, at)
        rows = data._stored(np.arange(len(data))[at])
        if names is None:
            assert columns is not None
            return data._matrix.take(rows, columns)
        if data._table is not None and all(name in data._table for name in names):
            return data._table.at(rows).select(list(names)).to_pandas()
        import pandas as pd

        chosen = data._names.resolve(list(names)) if columns is None else columns
        return pd.DataFrame(data._matrix.take(rows, chosen), columns=names)

    return read
