"""Adapters from any model to its predictions, as numbers."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..data.provenance import Provenance
from ..data.response import Response
from ..data.splitting import folds
from ..data.vectors import as_numbers, as_vector, is_present, is_text, positions
from ..support.arrays import Array, Floats
from ..support.hashing import digest
from .base import Model
from .linear import Linear, can_stack, stack
from .readers import readers_for
from .rowwise import RowFunction

# What is wanted of a model: the place of its label among the training labels; a value of the
# target; the target's expected value; the probability that it gives the true label; or any score
# that rises with the higher label.
Want = Literal["label", "value", "expected", "probability", "score"]

# The methods that serve each want better than `predict`, the best first.
PREFERRED: Mapping[Want, tuple[str, ...]] = {
    "probability": ("predict_proba",),
    "score": ("decision_function", "predict_proba"),
    "expected": ("predict_proba",),
}
# The log tells models of one name apart by their predictions for this many training rows.
TELLING_ROWS = 256


class OwnPredictor(NamedTuple):
    """One of the library's models."""

    model: Model
    want: Want

    def on_training(self, train: Training) -> Array:
        """Return one column for each score."""
        if self.want in ("label", "probability"):
            train.response.require_binary("a score that is read as a label or a probability")
        return self._converted(self.model.training_scores(train), train)

    def predict(self, rows: Encoded) -> Array:
        """Return one column for each score."""
        return self._converted(self.model.scores(rows.data, rows.preprocessor), rows)

    def _converted(self, scores: Floats, rows: Encoded) -> Array:
        if self.want == "label":
            labels = (scores > self.model.cutoff).view(np.int8)
            return (
                labels
                if np.isfinite(scores).all()
                else np.where(np.isfinite(scores), labels, np.nan)
            )
        if self.want != "probability":
            return scores
        low, high = rows.response.range
        higher = (
            (scores - low) / (high - low)
            if self.model.fits_target
            else (1 + np.tanh(scores / 2)) / 2
        )
        return _kept_from_certainty(_of_truth(higher, rows.data.y, rows.response), np.float64)


class ForeignPredictor(NamedTuple):
    """Any other model, which runs as the user's own code."""

    function: RowFunction

    def on_training(self, train: Training) -> Array:
        """Return one column for each of the model's outputs."""
        return np.vstack(list(self.function.training_blocks(train)))

    def predict(self, rows: Encoded) -> Array:
        """Return one column for each of the model's outputs."""
        return np.vstack(list(self.function.blocks(rows)))


class Predictors(NamedTuple):
    """Several models, side by side."""

    parts: list[OwnPredictor | ForeignPredictor]

    def predict(self, rows: Encoded) -> Array:
        """Return one column for each model, with NaN for a prediction that is no number."""
        return _side_by_side([part.predict(rows) for part in self.parts])


class Adapted(NamedTuple):
    """Models that are ready to predict for a holdout."""

    predictors: Predictors
    training: Array  # their predictions for the training rows; out of fold, if that can be
    names: list[str]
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
    for name, model in named.items():
        if not any(hasattr(model, method) for method in ("predict", "predict_proba", "__call__")):
            raise TypeError(f"{name} has no predict method, and is not a function of X")
    return named


def adapt(
    models: Mapping[str, Any], train: Training, want: Want, columns: Any, out_of_fold: Any
) -> Adapted:
    """Check models on the training rows, and make them ready for the holdout."""
    engines = [_as_linear(model, train, want, columns) or model for model in models.values()]
    stacked = len(engines) > 1 and can_stack(engines, train.design.width)
    parts = [
        _predictor(model, train, want, columns)
        for model in ([stack(engines)] if stacked else engines)
    ]
    outputs = [part.on_training(train) for part in parts]
    widths = (
        [len(model.names) for model in engines] if stacked else [out.shape[1] for out in outputs]
    )
    names = [
        _name(name, model, width, at)
        for (name, model), width in zip(models.items(), widths, strict=True)
        for at in range(width)
    ]
    training = _side_by_side(outputs)
    description = describe(models, names, training)

    if isinstance(out_of_fold, Integral):
        training = np.hstack(
            [_refitted(model, train, want, columns, int(out_of_fold)) for model in models.values()]
        )
    elif out_of_fold is not None:
        training = _given(out_of_fold, train, want, training.shape)
    if training.dtype.kind == "f" and not (finite := np.isfinite(training).all(axis=0)).all():
        raise ValueError(f"{names[finite.argmin()]} predicts NaN or infinity for a training row")
    return Adapted(Predictors(parts), training, names, description)


def describe(models: Mapping[str, Any], names: list[str], training: Array) -> str:
    """Name models for the log: their kinds, their names, and a digest of what they predict."""
    kinds = dict.fromkeys(
        getattr(model, "__qualname__", type(model).__name__) for model in models.values()
    )
    own = [name for name in names if name not in kinds and name != "function"]
    shown = [*kinds, *own]
    words = ", ".join(shown[:8]) + (f" and {len(shown) - 8:,} more" if len(shown) > 8 else "")
    return f"{words} [{digest(training[:TELLING_ROWS])[:8]}]"


def _side_by_side(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _name(name: str, model: Any, width: int, at: int) -> str:
    if isinstance(model, Model) and (width > 1 or name == type(model).__name__):
        return model.names[at]
    return name if width == 1 else f"{name}[{at}]"


def _predictor(
    model: Any, train: Training, want: Want, columns: Any
) -> OwnPredictor | ForeignPredictor:
    if isinstance(model, Model):
        return OwnPredictor(model, want)
    call, readers = _Call(model, train.response, want), readers_for(model, train, columns)
    return ForeignPredictor(RowFunction(call, readers, train, "the model", model))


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


def _refitted(model: Any, train: Training, want: Want, columns: Any, count: int) -> Floats:
    if not hasattr(model, "__sklearn_clone__"):
        raise TypeError(
            "out_of_fold= can refit a scikit-learn estimator; for another model, give it the "
            "out-of-fold predictions themselves"
        )
    call, readers = _Call(model, train.response, want), readers_for(model, train, columns)
    reader, y = RowFunction(call, readers, train, "the model", model).reader, train.data.y
    predictions = np.empty((len(train), 1))
    for outside, inside in folds(train.samples, count, seed=0):
        fitted = model.__sklearn_clone__().fit(reader.read(train, outside), y[outside])
        predictions[inside, 0] = _Call(fitted, train.response, want)(
            reader.read(train, inside), y[inside]
        )
    return predictions


def _given(predictions: Any, train: Training, want: Want, shape: tuple[int, ...]) -> Floats:
    if len(predictions) == len(train):
        given = _as_floats(predictions, train.data.y, train.response, want)
        if given.size == np.prod(shape):
            return given.reshape(shape)
    raise ValueError(f"out_of_fold must hold {len(train):,} predictions for each model")


class _Call:
    """A model's best method for what is wanted, as a function of `(X, y)`."""

    def __init__(self, model: Any, response: Response, want: Want) -> None:
        methods = (*PREFERRED.get(want, ()), "predict", "__call__")
        method = next((name for name in methods if hasattr(model, name)), None)
        if method is None:
            raise TypeError(f"{type(model).__name__} has no predict method")
        if want == "probability" and method != "predict_proba" and hasattr(model, "classes_"):
            raise TypeError(
                f"LogLoss needs probabilities, and {type(model).__name__} has no predict_proba"
            )
        self.model, self.method, self.response, self.want = model, method, response, want

    def __call__(self, X: Any, y: Array) -> Array:
        output, response = getattr(self.model, self.method)(X), self.response
        if self.method not in ("predict_proba", "decision_function"):
            return _as_floats(output, y, response, self.want)
        output = np.asarray(output)
        classes = as_vector(getattr(self.model, "classes_", np.sort(response.labels)))
        if self.want == "score":
            # Both methods speak of the model's last class, which need not be our higher label.
            scores = output.reshape(len(y), -1)[:, -1].astype(np.float64)
            return -scores if response.places(classes[-1:])[0] == 0 else scores
        if output.ndim == 1:
            return _as_floats(output, y, response, self.want)
        if self.want == "expected":
            response.require_binary("the expected value of a classifier's label")
            return np.asarray(output @ response.encode(classes))
        order = np.argsort(classes)
        at = positions(classes[order], y)
        return _kept_from_certainty(
            np.where(at < 0, 0.0, output[np.arange(len(y)), order[at]]), output.dtype
        )


def _as_floats(predictions: Any, y: Array, response: Response, want: Want) -> Floats:
    vector = as_vector(predictions)
    if want == "label":
        return _as_places(vector, response)
    if want in ("probability", "score") and vector.dtype.kind == "f" and vector.ndim == 2:
        sorted_labels = np.sort(response.labels)
        # One column for each label, in sorted order, as from `predict_proba` or a booster.
        if vector.shape[1] == len(sorted_labels) and np.allclose(vector.sum(1), 1, atol=1e-4):
            at = positions(sorted_labels, y if want == "probability" else response.labels[-1:])
            chosen = np.where(at < 0, 0.0, vector[np.arange(len(y)), at])
            return (
                _kept_from_certainty(chosen, vector.dtype)
                if want == "probability"
                else chosen.astype(np.float64)
            )
    numbers = response.encode(vector) if is_text(vector) else as_numbers(vector)
    if want != "probability":
        return numbers
    if ((numbers < 0) | (numbers > 1)).any():
        raise ValueError("LogLoss needs probabilities, and a model gives values outside [0, 1]")
    return _kept_from_certainty(_of_truth(numbers, y, response), vector.dtype)


def _as_places(labels: Array, response: Response) -> Floats:
    """Return each label's place among the training labels: -1 for another label, NaN for none."""
    places = np.maximum(response.places(labels), -1).astype(np.float64)
    if labels.dtype.kind == "f" and (np.nan_to_num(labels[places < 0]) % 1).any():
        raise ValueError(
            "a model never predicts labels alone: it gives a probability or a score, and Accuracy "
            "needs labels, so threshold it first"
        )
    return np.where(is_present(labels), places, np.nan)


def _of_truth(higher: Floats, y: Array, response: Response) -> Floats:
    """Turn the probability of the higher label into that of the true one."""
    response.require_binary("LogLoss")
    return np.where(response.is_positive(y), higher.T, 1 - higher.T).T


def _kept_from_certainty(probabilities: Array, dtype: Any) -> Floats:
    """Keep probabilities one rounding step of their `dtype` from 0 and 1, as scikit-learn does."""
    step = float(np.finfo(dtype if np.dtype(dtype).kind == "f" else np.float64).eps)
    return np.clip(probabilities.astype(np.float64), step, 1 - step)


def provenances(model: Any) -> Iterator[Provenance]:
    """Yield the rows of each fit of ours within a model, such as a step of a pipeline."""
    if isinstance(found := getattr(model, "provenance", None), Provenance):
        yield found
    inner = [getattr(model, name, None) for name in ("model_", "best_estimator_", "__self__")]
    steps = getattr(model, "steps", None)
    for part in (
        [*inner, *(step[-1] for step in steps if isinstance(step, tuple))]
        if isinstance(steps, list)
        else inner
    ):
        if part is not None and part is not model:
            yield from provenances(part)
