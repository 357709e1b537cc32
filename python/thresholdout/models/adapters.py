"""From any model that a user has to its predictions."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ..data.frames import is_pandas
from ..data.preprocessor import Encoded, Training
from ..data.provenance import Provenance
from ..data.response import Response
from ..data.roll import Roll
from ..data.splitting import folds
from ..io.tables import naming
from ..support.arrays import Array
from ..support.hashing import digest
from ..support.progress import following
from .base import Model
from .linear import Linear, can_stack, stack
from .outputs import Want, as_wanted, span
from .predictions import Predictions
from .predictors import Call, Foreign, Given, Own, Predictor, Unrehearsed
from .readers import readers_for
from .rowwise import RowFunction

# The log tells models of one name apart by their predictions for this many rows.
TELLING_ROWS = 256


class Context(NamedTuple):
    """All that is known before the holdout is read."""

    train: Training | None
    response: Response  # with no training rows, only its labels may be used
    roll: Roll


class Candidate(NamedTuple):
    """One output of one of the user's models."""

    name: str
    model: Any
    output: int | None  # which, if the model has several

    def alone(self) -> Any:
        """Return a model that has only this output."""
        if self.output is None:
            return self.model
        if isinstance(self.model, Model | Predictions):
            return self.model.one(self.output)
        return partial(_one_output, self.model, self.output)


def _one_output(model: Any, at: int, X: Any) -> Array:
    return np.asarray(getattr(model, "predict", model)(X))[:, at]


class Predictors(NamedTuple):
    """Several models."""

    parts: list[Predictor]
    span: int  # the columns that each fills

    def predict(self, rows: Encoded) -> list[Array]:
        """Return the predictions of each model, with NaN for one that is no number."""
        return self.apart([part.predict(rows) for part in following(self.parts)])

    def apart(self, blocks: list[Array]) -> list[Array]:
        """Cut columns into a vector for each model; or a matrix, if it fills several."""
        if self.span > 1:
            return [
                own for block in blocks for own in np.hsplit(block, block.shape[1] // self.span)
            ]
        return [column for block in blocks for column in np.asfortranarray(block).T]


class Adapted(NamedTuple):
    """Models that are ready to predict for a holdout."""

    predictors: Predictors
    candidates: list[Candidate]
    # For each, its predictions of the training rows if there are any; out of fold, if that can be.
    training: list[Array | None]
    given: list[Array | None]  # of the holdout, for those that came as `Predictions`
    description: str  # for the log


def as_models(models: Any) -> dict[str, Any]:
    """Name one model, or each in a list or a dict."""
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    elif isinstance(models, list | tuple):
        named = {f"model {at}": model for at, model in enumerate(models)}
    else:
        named = {type(models).__name__: models}
    if not named:
        raise ValueError("the list of models is empty")
    methods = ("predict", "predict_proba", "__call__")
    for name, model in named.items():
        if not (isinstance(model, Predictions) or any(hasattr(model, own) for own in methods)):
            raise TypeError(
                f"{name} has no predict method, and is not a function of X; if it holds "
                "predictions, pass th.Predictions(...)"
            )
    return named


def adapt(
    models: Mapping[str, Any], context: Context, want: Want, columns: Any, out_of_fold: Any = None
) -> Adapted:
    """Check models on the training rows, and make them ready for the holdout."""
    train, width = context.train, span(context.response, want)
    engines = list(models.values())
    if train is not None and train.data.features is not None:
        engines = [_as_linear(model, train, want, columns) or model for model in engines]
    stacked = (
        len(engines) > 1
        and train is not None
        and all(isinstance(model, Linear) for model in engines)
        and can_stack(engines, train.design.width)
    )
    parts = [
        _predictor(model, context, want, columns)
        for model in following([stack(engines)] if stacked else engines)
    ]
    predictors = Predictors(parts, width)
    outputs = [None if train is None else part.on_training(train) for part in following(parts)]
    counts = [_width(part, output) // width for part, output in zip(parts, outputs, strict=True)]
    training: list[Array | None] = []
    given: list[Array | None] = []
    for part, output, count in zip(parts, outputs, counts, strict=True):
        given += predictors.apart([part.holdout]) if isinstance(part, Given) else [None] * count
        training += [None] * count if output is None else predictors.apart([output])
    counts = [len(model.names) for model in engines] if stacked else counts
    candidates = [
        Candidate(_name(name, model, count, at), model, at if count > 1 else None)
        for (name, model), count in zip(models.items(), counts, strict=True)
        for at in range(count)
    ]
    telling = [
        part.holdout if isinstance(part, Given) else output
        for part, output in zip(parts, outputs, strict=True)
    ]
    description = _describe(models, candidates, telling)

    if out_of_fold is not None:
        training = [*_out_of_fold(out_of_fold, models, context, predictors, want, columns)]
        if len(training) != len(candidates):
            raise ValueError(f"out_of_fold must have predictions of {len(candidates):,} models")
    for candidate, own in zip(candidates, training, strict=True):
        if own is not None and own.dtype.kind == "f" and not np.isfinite(own).all():
            raise ValueError(f"{candidate.name} predicts NaN or infinity for a training row")
    return Adapted(predictors, candidates, training, given, description)


def _width(part: Predictor, training: Array | None) -> int:
    if isinstance(part, Unrehearsed):
        return part.width
    known = part.holdout if isinstance(part, Given) else training
    assert known is not None
    return int(known.shape[1])


def _describe(
    models: Mapping[str, Any], candidates: list[Candidate], telling: list[Array | None]
) -> str:
    """Name models for the log: their kinds, their names, and a digest of what they predict."""
    kinds = dict.fromkeys(
        getattr(model, "__qualname__", type(model).__name__) for model in models.values()
    )
    own = [name for name, _, _ in candidates if name not in kinds and name != "function"]
    shown = [*kinds, *own]
    words = ", ".join(shown[:8]) + (f" and {len(shown) - 8:,} more" if len(shown) > 8 else "")
    firsts = [np.ascontiguousarray(rows[:TELLING_ROWS]) for rows in telling if rows is not None]
    return f"{words} [{digest(*firsts)[:8]}]" if firsts else words


def _name(name: str, model: Any, count: int, at: int) -> str:
    is_unnamed = name == type(model).__name__
    if isinstance(model, Predictions) and model.stem is not None and count == 1:
        return model.stem if is_unnamed or name.startswith("model ") else name
    if (
        isinstance(model, Model | Predictions)
        and count == len(model.names)
        and (count > 1 or is_unnamed)
    ):
        return model.names[at]
    return name if count == 1 else f"{name}[{at}]"


def _predictor(model: Any, context: Context, want: Want, columns: Any) -> Predictor:
    if isinstance(model, Predictions):
        holdout, training, classes = model.place(context.roll, context.response, want)

        def converted(cells: Array) -> Array:
            with nullcontext() if not model.files else naming(model.files[0]):
                own = as_wanted(cells, context.response, want, classes).reshape(len(cells), -1)
            # In this order `Predictors.apart` gives views, however often it is called.
            return np.asfortranarray(own) if span(context.response, want) == 1 else own

        return Given(converted(holdout), None if training is None else converted(training))
    make = partial(_rehearsed, model, want, columns)
    if context.train is not None:
        return make(context.train)
    count = len(model.names) if isinstance(model, Model) else 1
    return Unrehearsed(make, count * span(context.response, want))


def _rehearsed(model: Any, want: Want, columns: Any, train: Training) -> Own | Foreign:
    if isinstance(model, Model):
        return Own(model, want)
    call, readers = Call(model, train.response, want), readers_for(model, train, columns)
    return Foreign(RowFunction(call, readers, train, "the model", model))


def _as_linear(model: Any, train: Training, want: Want, columns: Any) -> Linear | None:
    """Put a scikit-learn linear model in the engine's form, which reads only the columns in use."""
    # A subclass from elsewhere may predict in its own way.
    if not type(model).__module__.startswith("sklearn.") or hasattr(model, "feature_names_in_"):
        return None
    source = getattr(getattr(model, "predict", None), "__qualname__", "")
    if source == "LinearClassifierMixin.predict":
        labels = train.response.labels
        same_labels = len(labels) == 2 and np.array_equal(getattr(model, "classes_", ()), labels)
        fits = want in ("label", "score") and same_labels
    else:
        one_output = np.ndim(getattr(model, "coef_", 0)) == 1
        fits = source == "LinearModel.predict" and want in ("value", "expected") and one_output
    if not fits or not isinstance(model.coef_, np.ndarray):
        return None
    chosen = None if columns is None else train.design.variants.resolve(columns)
    return Linear(model.coef_.ravel(), model.intercept_, columns=chosen)


def _out_of_fold(
    given: Any,
    models: Mapping[str, Any],
    context: Context,
    predictors: Predictors,
    want: Want,
    columns: Any,
) -> list[Array]:
    if (train := context.train) is None:
        raise ValueError("out_of_fold= is for training rows, and this guard has none")
    if isinstance(given, Integral):
        blocks = [_refitted(model, train, want, columns, int(given)) for model in models.values()]
    elif len(given) == len(train):
        if is_pandas(given) and given.ndim == 1:
            given = train.samples.aligned(given, "out_of_fold")
        blocks = [as_wanted(given, train.response, want)]
    else:
        raise ValueError(f"out_of_fold must hold {len(train):,} predictions for each model")
    return predictors.apart([block.reshape(len(train), -1) for block in blocks])


def _refitted(model: Any, train: Training, want: Want, columns: Any, count: int) -> Array:
    if not hasattr(model, "__sklearn_clone__"):
        raise TypeError(
            "out_of_fold= can refit a scikit-learn estimator; for another model, give it the "
            "out-of-fold predictions themselves"
        )
    call, readers = Call(model, train.response, want), readers_for(model, train, columns)
    reader, y = RowFunction(call, readers, train, "the model", model).reader, train.data.y
    predictions = np.empty((len(train), span(train.response, want)))
    for outside, inside in folds(train.samples, count, seed=0):
        fitted = model.__sklearn_clone__().fit(reader.read(train, outside), y[outside])
        predicted = Call(fitted, train.response, want)(reader.read(train, inside), None)
        predictions[inside] = predicted.reshape(len(inside), -1)
    return predictions


def provenances(model: Any) -> Iterator[Provenance]:
    """Yield the rows of each fit of ours within a model, such as a step of a pipeline."""
    if isinstance(found := getattr(model, "provenance", None), Provenance):
        yield found
    inner = [getattr(model, name, None) for name in ("model_", "best_estimator_", "__self__")]
    if isinstance(steps := getattr(model, "steps", None), list):
        inner += [step[-1] for step in steps if isinstance(step, tuple)]
    for part in inner:
        if part is not None and part is not model:
            yield from provenances(part)
