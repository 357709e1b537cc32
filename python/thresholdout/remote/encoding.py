"""From the library's queries and models to messages."""

from base64 import b64encode
from typing import Any, get_args

import numpy as np

from ..data.variants import Variants
from ..data.vectors import is_text
from ..models.base import Model
from ..models.predictions import Predictions
from ..queries.columns import Correlations, Means
from ..queries.measure import Measure
from ..stats.screen import Screen
from ..support.arrays import Array, Indices
from . import messages

NO_CODE = (
    "a custodian's server runs no code of yours, and cannot take {}; predict the holdout's rows "
    "yourself and pass th.Predictions, or pass a linear score"
)


def cells(vector: Array) -> list[Any]:
    """Return a vector as JSON has it, with null for a number that is not finite."""
    if vector.dtype.kind == "f" and not (finite := np.isfinite(vector)).all():
        vector = np.where(finite, vector, np.array(None))
    return list(vector.tolist())


def _compact(vector: Array) -> messages.Packed | messages.Lines | list[Any]:
    if is_text(vector):
        lines = "\n".join(words := vector.tolist())
        return messages.Lines(lines=lines) if lines.count("\n") < len(words) else words
    wide = {"b": "|b1", "i": "<i8", "u": "<i8"}.get(vector.dtype.kind, "<f8")
    dtype: Any = "<f4" if vector.dtype == np.float32 else wide
    return messages.Packed(dtype=dtype, base64=b64encode(vector.astype(dtype).tobytes()).decode())


def predictions(given: Predictions, *, as_text_labels: bool = False) -> messages.Predictions:
    """Describe predictions. For a target of text, a file's labels go as they are written."""
    table, ids = given.as_written() if as_text_labels else given.cells, given.keys.ids
    if ids is None and given.keys.required:
        raise ValueError(f"{given.files[0]} has no column of ids")
    return messages.Predictions(
        ids=None if ids is None else _compact(ids.labels),
        values=[_compact(column) for column in table.T],
        titles=given.names,
        individuals=None if ids is None or ids.individuals is None else _compact(ids.individuals),
        by_position=given.keys.counts,
        file=given.stem,
    )


def submission(given: Predictions, name: str | None, *, text_labels: bool) -> messages.Predictions:
    """Describe an entry for a leaderboard. Its measure is not known, so its cells must tell."""
    if name is not None and not (name.isprintable() and len(name) <= messages.LONGEST_NAME):
        raise ValueError(f"a name may have up to {messages.LONGEST_NAME} printable characters")
    own = predictions(
        given,
        as_text_labels=text_labels and not is_text(given.cells) and not (given.cells % 1).any(),
    )
    own.name = name
    return own


def columns(given: Any) -> messages.Columns:
    """Describe names, numbers, a mask or a screen."""
    if isinstance(given, Screen):
        return _columns_of(given.variants, given.index)
    chosen = np.atleast_1d(np.asarray(given))
    if chosen.dtype == bool and chosen.ndim == 1:
        return messages.Columns(columns=cells(np.flatnonzero(chosen)), width=len(chosen))
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iuUO"):
        raise TypeError("columns must be a list of names or numbers, or a mask of every column")
    return messages.Columns(columns=cells(chosen))


def _columns_of(variants: Variants | None, index: Indices) -> messages.Columns:
    if variants is None:
        return messages.Columns(columns=cells(index))
    if variants.given is None:
        numbers = index if variants.numbers is None else variants.numbers[index]
        return messages.Columns(columns=cells(numbers), width=variants.root.count)
    own = variants.select(index)
    sites = own.sites and messages.Sites(
        chromosome=list(own.sites.chromosome),
        position=cells(own.positions),
        allele=list(own.sites.allele),
        other_allele=list(own.sites.other_allele),
    )
    return messages.Columns(columns=cells(own.of()), sites=sites)


def _weights(model: Model) -> messages.Weights:
    if (terms := model.linear_terms()) is None:
        raise TypeError(NO_CODE.format("a regression with products"))
    intercepts, covariates = terms.intercepts, None
    if model.covariates is not None:
        basis, effects = model.covariates
        weights, shift = basis.as_weights(effects)
        covariates = messages.CovariateWeights(names=basis.names, weights=weights.T.tolist())
        intercepts = intercepts + shift
    return messages.Weights(
        **dict(_columns_of(model.inputs.variants, model.inputs.columns)),
        kind="linear",
        weights=terms.weights.T.tolist(),
        intercepts=intercepts.tolist(),
        titles=model.names,
        fills=None if terms.fills is None else terms.fills.tolist(),
        covariates=covariates,
        cutoff=float(model.cutoff),
        fits_target=model.fits_target,
        is_scaled=getattr(model, "is_scaled", True),
    )


def _model(model: Any, name: str | None, *, as_text_labels: bool) -> messages.Model:
    if not isinstance(model, Predictions | Model):
        raise TypeError(NO_CODE.format(f"a {type(model).__name__}"))
    own = (
        predictions(model, as_text_labels=as_text_labels)
        if isinstance(model, Predictions)
        else _weights(model)
    )
    own.name = None if name == type(model).__name__ else name
    return own


def _for_each_row(given: Any) -> messages.Predictions | str | None:
    if callable(given):
        raise TypeError(NO_CODE.format("a function for weights= or where="))
    return predictions(given) if isinstance(given, Predictions) else given


def measure(given: Measure, *, text_labels: bool) -> messages.Measure:
    """Describe one of the library's measures, and its models."""
    if given.kind not in get_args(messages.MeasureName):
        raise TypeError(NO_CODE.format(f"the measure {given.kind}"))
    if not (given.columns is given.out_of_fold is None):
        raise TypeError("columns= and out_of_fold= are for a model that the guard runs; use guess=")
    as_text_labels = text_labels and given.wants == "label"
    plain = {name: np.asarray(own).tolist() for name, own in given.arguments().items()}
    return messages.Measure.model_validate(
        plain
        | {
            "kind": given.kind,
            "models": [
                _model(model, name, as_text_labels=as_text_labels)
                for name, model in given.models.items()
            ],
            "baseline": None
            if given.baseline is None
            else _model(given.baseline, None, as_text_labels=as_text_labels),
            "weights": _for_each_row(given.weights),
            "where": _for_each_row(given.where),
        }
    )


def query(given: Any, *, text_labels: bool) -> messages.Measure | messages.ColumnQuery:
    """Describe a measure, or a query of columns."""
    if isinstance(given, Measure):
        return measure(given, text_labels=text_labels)
    if not isinstance(given, Correlations | Means):
        raise TypeError(NO_CODE.format("a function"))
    bounds = getattr(given, "bounds", None)
    return messages.ColumnQuery(
        kind="Means" if isinstance(given, Means) else "Correlations",
        columns=None if given.columns is None else columns(given.columns),
        bounds=None if bounds is None else [np.ravel(end).astype(float).tolist() for end in bounds],
    )
