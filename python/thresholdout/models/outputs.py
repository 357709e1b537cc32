"""From what a model puts out to the numbers that a measure wants. No true label is read here."""

from typing import Any, Literal

import numpy as np

from ..data.response import Response
from ..data.vectors import as_numbers, as_vector, is_present, is_text
from ..support.arrays import Array, Floats

# What is wanted of a model: the place of its label among the target's labels; a value of the
# target; the target's expected value; a probability; or any score that rises with a label. With two
# labels, the last two are of the higher. With more, there is one for each label.
Want = Literal["label", "value", "expected", "probability", "score"]

NOT_LABELS = (
    "this measure needs labels, and was given probabilities or scores; threshold them first, or "
    "use a measure such as AUC or log loss"
)
# Each probability may be this far off, as when a file has two decimals.
ROUNDED = 0.005


def span(response: Response, want: Want) -> int:
    """Return the number of columns that one model fills."""
    is_wide = want in ("probability", "score") and not response.binary
    return len(response.labels) if is_wide else 1


def as_wanted(output: Any, response: Response, want: Want, classes: Array | None = None) -> Array:
    """Convert one model's output, or several side by side.

    `classes` are the labels of its columns, if it is known to have one for each.
    """
    output = as_vector(output)
    if classes is None and has_label_columns(output, response, want):
        classes = np.sort(response.labels)
    if classes is not None and output.ndim == 2:
        return _of_label_columns(output, classes, response, want)
    if want == "label":
        return _as_places(output, response)
    if (wanted := span(response, want)) > 1:
        raise ValueError(
            f"the target has {wanted:,} labels, so a model must give a {want} for each of them"
        )
    numbers = response.encode(output) if is_text(output) else as_numbers(output)
    return as_probabilities(numbers, output.dtype) if want == "probability" else numbers


def has_label_columns(output: Array, response: Response, want: Want) -> bool:
    """Tell an output like that of `predict_proba` or a booster from several models side by side."""
    if output.ndim != 2 or output.dtype.kind != "f" or want == "value":
        return False
    if span(response, want) > 1:
        return bool(output.shape[1] == len(response.labels))
    is_pair = want != "label" and response.binary and output.shape[1] == 2
    return bool(is_pair and np.allclose(output.sum(axis=1), 1, atol=1e-4))


def _of_label_columns(output: Array, classes: Array, response: Response, want: Want) -> Array:
    if want == "label":
        raise ValueError(NOT_LABELS)
    if want in ("value", "expected"):
        response.require_binary("the expected value of a classifier's label")
        return np.asarray(output @ response.encode(classes))
    if want == "probability":
        output = _normalised(output)
    # A model that never saw a label gives it the least that it can.
    least = 0.0 if want == "probability" else np.nanmin(output, initial=0.0)
    columns, places = np.full((len(output), len(response.labels)), least), response.places(classes)
    if (places < 0).all():
        raise ValueError(
            f"none of the model's classes is among {response.shown_labels}; if it was fitted on "
            "codes, give the dataset those codes as its target"
        )
    columns[:, places[places >= 0]] = output[:, places >= 0]
    columns = columns[:, 1] if response.binary else columns
    return as_probabilities(columns, output.dtype) if want == "probability" else columns


def _normalised(probabilities: Array) -> Array:
    """Undo the rounding of probabilities, so that no model gains by it."""
    totals = probabilities.sum(axis=1, keepdims=True)
    if (worst := np.fmax.reduce(np.abs(totals - 1), None, initial=0)) > min(
        ROUNDED * probabilities.shape[1], 0.1
    ) + 1e-9:
        raise ValueError("this measure needs probabilities, and those of a row do not sum to 1")
    # Less than this is the rounding of floats, which scikit-learn leaves too.
    return probabilities if worst < 1e-4 else np.asarray(probabilities / totals)


def _as_places(labels: Array, response: Response) -> Array:
    """Return each label's place among the target's: -1 for another label, and NaN for none."""
    places = response.places(labels)
    if places.min(initial=0) >= 0:
        return places
    if labels.dtype.kind == "f" and (np.nan_to_num(labels[places < 0]) % 1).any():
        raise ValueError(NOT_LABELS)
    return np.where(is_present(labels), np.maximum(places, -1), np.nan)


def as_probabilities(numbers: Floats, dtype: Any) -> Floats:
    """Keep probabilities one rounding step of their `dtype` from 0 and 1, as scikit-learn does."""
    if np.fmin.reduce(numbers, None, initial=0) < 0 or np.fmax.reduce(numbers, None, initial=1) > 1:
        raise ValueError(
            "this measure needs probabilities, and a model gives values outside [0, 1]"
        )
    step = float(np.finfo(dtype if np.dtype(dtype).kind == "f" else np.float64).eps)
    return np.clip(numbers, step, 1 - step)
