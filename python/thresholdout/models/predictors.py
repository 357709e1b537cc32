"""The ways to get a model's predictions for some rows, as the numbers that a measure wants."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..data.features import Tabular
from ..data.preprocessor import Encoded, Training
from ..data.response import Response
from ..data.vectors import as_numbers, as_vector
from ..support.arrays import Array, Floats
from .base import Model
from .outputs import Want, as_probabilities, as_wanted, span
from .rowwise import HoldoutFailure, RowFunction


class Predictor(Protocol):
    """Each method gives one column for each model, or for each model and label."""

    def on_training(self, train: Training) -> Array | None:
        """Predict the training rows, if it can. Any failure is the user's to see."""

    def predict(self, rows: Encoded) -> Array:
        """Predict the holdout, with NaN for a prediction that is no number."""


class Own(NamedTuple):
    """One of the library's models."""

    model: Model
    want: Want

    def on_training(self, train: Training) -> Array:
        """Predict out of fold, if the model can."""
        if (
            self.want == "label"
            or self.want == "probability"
            or span(train.response, self.want) > 1
        ):
            train.response.require_binary(
                "a score that is read as a label, a rank or a probability"
            )
        return self._converted(self.model.training_scores(train), train.response)

    def predict(self, rows: Encoded) -> Array:
        """Return one column for each score."""
        return self._converted(self.model.scores(rows.data, rows.preprocessor), rows.response)

    def _converted(self, scores: Floats, response: Response) -> Array:
        if self.want == "label":
            labels, finite = (scores > self.model.cutoff).view(np.int8), np.isfinite(scores)
            return labels if finite.all() else np.where(finite, labels, np.nan)
        if self.want != "probability":
            return scores
        low, high = response.range
        if self.model.fits_target:
            return as_probabilities(np.clip((scores - low) / (high - low), 0, 1), np.float64)
        return as_probabilities((1 + np.tanh(scores / 2)) / 2, np.float64)


class Foreign(NamedTuple):
    """Any other model, which runs as the user's own code."""

    function: RowFunction

    def on_training(self, train: Training) -> Array:
        """Predict, and check that the model treats each row alone."""
        return np.vstack(list(self.function.training_blocks(train)))

    def predict(self, rows: Encoded) -> Array:
        """Predict, and tell nothing of a failure."""
        return np.vstack(list(self.function.blocks(rows)))


class Given(NamedTuple):
    """Predictions that were made elsewhere."""

    holdout: Array
    training: Array | None

    def on_training(self, train: Training) -> Array | None:
        """Return them, if they cover the training rows."""
        return self.training

    def predict(self, rows: Encoded) -> Array:
        """Return them."""
        return self.holdout


class Unrehearsed(NamedTuple):
    """A model for a guard with no training rows. Its checks too must run on the holdout, unseen."""

    make: Callable[[Training], Predictor]
    width: int

    def on_training(self, train: Training) -> None:
        """Return nothing, as there are no such rows."""

    def predict(self, rows: Encoded) -> Array:
        """Check the model and predict, and tell nothing of a failure."""
        stand_in = Training(rows.data, rows.preprocessor)
        try:
            predicted = self.make(stand_in).on_training(stand_in)
        except Exception:
            predicted = None
        if predicted is None or predicted.shape[1] != self.width:
            raise HoldoutFailure
        return predicted


class Column(NamedTuple):
    """A column of the data or a covariate, by its name."""

    name: str

    def on_training(self, train: Training) -> Array:
        """Return the column."""
        return self.predict(train)

    def predict(self, rows: Encoded) -> Array:
        """Return the column."""
        features, covariates = rows.data.features, rows.samples.covariates
        if covariates is not None and self.name in covariates:
            return as_numbers(covariates[self.name])[:, None]
        if isinstance(features, Tabular) and self.name in features.table:
            at = slice(None) if features.rows is None else features.rows
            return as_numbers(features.table[self.name][at])[:, None]
        return rows.design.take(rows.design.variants.resolve([self.name]))


# The methods that serve each want better than `predict`, the best first.
PREFERRED: Mapping[Want, tuple[str, ...]] = {
    "probability": ("predict_proba",),
    "score": ("decision_function", "predict_proba"),
    "expected": ("predict_proba",),
}


class Call:
    """A model's best method for what is wanted, as a function of `(X, y)`."""

    def __init__(self, model: Any, response: Response, want: Want) -> None:
        # Among several labels, scikit-learn ranks by probabilities.
        preferred = PREFERRED.get(want, ())[:: 1 if response.binary else -1]
        method = next(
            (name for name in (*preferred, "predict", "__call__") if hasattr(model, name)), None
        )
        if method is None:
            raise TypeError(f"{type(model).__name__} has no predict method")
        if want == "probability" and method != "predict_proba" and hasattr(model, "classes_"):
            raise TypeError(
                f"this measure needs probabilities, and {type(model).__name__} has no predict_proba"
            )
        self.model, self.method, self.response, self.want = model, method, response, want

    def __call__(self, X: Any, y: Array | None) -> Array:
        """Predict. The target is not looked at."""
        output, response = getattr(self.model, self.method)(X), self.response
        if self.method not in ("predict_proba", "decision_function"):
            return as_wanted(output, response, self.want)
        classes = as_vector(getattr(self.model, "classes_", np.sort(response.labels)))
        output = np.asarray(output)
        if output.shape[1:] in ((), (1,)) and self.want == "score":
            # It speaks of the model's last class, which need not be our higher label.
            output = np.column_stack([-output, output])
        return as_wanted(output, response, self.want, classes)
