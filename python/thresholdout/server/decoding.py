"""From messages to the library's queries and models. Nothing here reads the holdout."""

from base64 import b64decode
from functools import lru_cache
from typing import Any

import numpy as np

import thresholdout as th

from ..data.matching import Matching, match
from ..data.preprocessor import Training
from ..data.response import MOST_SHOWN
from ..data.roll import Keys
from ..data.samples import Ids
from ..data.variants import Sites, Variants
from ..data.vectors import as_text, is_text
from ..models.adapters import Context
from ..models.base import CovariateEffects
from ..models.linear import Linear
from ..models.predictions import Predictions
from ..queries.base import Query
from ..queries.measure import Measure
from ..remote import messages
from ..remote.messages import MOST_COLUMNS, MOST_MODELS
from ..stats.scores import Score
from ..support.arrays import Array, Floats, Indices
from ..support.text import listed

# NumPy gives every cell of text the length of the longest, and the models of a request may be
# joined into one matrix of weights. Each of these limits stands for 200 MB or so.
MOST_CHARACTERS, MOST_WEIGHTS, MOST_CELLS = 50_000_000, 25_000_000, 8_000_000


def _require_room(count: int, most: int, what: str) -> None:
    if count > most:
        raise ValueError(f"a request may have {most:,} {what}, and this has {count:,}")


def _vector(cells: Any, copies: int = 1) -> Array:
    """Make an array of a message's vector. The request has so many `copies` like it."""
    if isinstance(cells, messages.Lines):
        return _of_lines(cells.lines, copies)
    if isinstance(cells, messages.Packed):
        raw = b64decode(cells.base64, validate=True)
        own = (
            np.frombuffer(raw, np.uint8) > 0
            if cells.dtype == "|b1"
            else np.frombuffer(raw, cells.dtype)
        )
        _require_room(len(own) * copies, MOST_CELLS, "values")
        return own
    if not cells or not isinstance(cells[0], str):
        own = np.array(cells)
        return own.astype(np.float64) if own.dtype == object else own
    longest = max(map(len, cells))
    _require_room(longest * len(cells) * copies, MOST_CHARACTERS, "characters, at its longest text")
    return np.array(cells, f"U{longest}")


@lru_cache(maxsize=2)  # Most requests have the same ids.
def _of_lines(lines: str, copies: int) -> Array:
    _require_room(lines.count("\n") * copies, MOST_CELLS, "values")
    return _vector(lines.split("\n"), copies)


def _require_lengths(count: int, **lists: Any) -> None:
    for name, own in lists.items():
        if own is not None and len(own) != count:
            raise ValueError(f"{name} must have {count:,} entries, and has {len(own):,}")


def predictions(
    message: messages.Predictions, rows: int = MOST_CELLS, copies: int = 1
) -> Predictions:
    """Return predictions for a study of so many `rows`. The request has so many `copies`."""
    width = len(message.values)
    columns = [_vector(column, copies * width) for column in message.values]
    labels, individuals = (
        None if own is None else _vector(own, copies) for own in (message.ids, message.individuals)
    )
    _require_lengths(width, titles=message.titles)
    for column in columns:
        _require_lengths(len(columns[0]), values=column, ids=labels, individuals=individuals)
    # A few too many get the message that names them.
    _require_room(len(columns[0]), 2 * rows, "rows")
    if len(set(map(is_text, columns))) > 1:
        raise ValueError("the lists of values must all be text, or all be numbers")
    cells = np.array(columns).T
    ids = (
        None
        if labels is None
        else Ids(labels, None if individuals is None else as_text(individuals))
    )
    keys = Keys(ids, counts=message.by_position)
    return Predictions.of(cells[:, 0] if width == 1 else cells, message.titles, keys, message.file)


class Decoder:
    """Reads one request about one trait. `notes` gathers what the analyst should be told."""

    def __init__(self, context: Context, *, has_labels: bool) -> None:
        """`has_labels` if the custodian has said that the target is labels, however many."""
        self._context, self.notes, response = context, list[str](), context.response
        # With no training rows, the library takes the set of labels from the holdout, as no secret.
        self._hides_values = context.train is None and not (
            has_labels or is_text(response.y) or len(response.labels) <= MOST_SHOWN
        )

    @property
    def _train(self) -> Training:
        if self._context.train is None:
            raise ValueError("this study has labels alone, so it takes only predictions")
        return self._context.train

    def _matching(self, message: messages.Columns) -> Matching:
        variants, count = self._train.design.variants, len(message.columns)
        if message.sites is not None and variants.sites is not None:
            _require_lengths(count, **dict(message.sites))
            fields = (list(map(str, field)) for _, field in message.sites)
            sought = Variants(count, list(map(str, message.columns)), Sites(*fields))
            return match(sought, variants, is_list=True)
        if message.width not in (None, variants.count):
            raise ValueError(f"the study has {variants.count:,} columns, not {message.width:,}")
        return match(variants, variants, variants.resolve(_vector(message.columns)))

    def columns(self, message: messages.Columns | None) -> Indices:
        """Return the study's numbers of some columns; by default of all."""
        count = self._train.design.width if message is None else len(message.columns)
        _require_room(count, MOST_COLUMNS, "columns")
        return np.arange(count) if message is None else self._matching(message).require_all()

    def query(self, message: messages.Measure | messages.ColumnQuery) -> Query:
        """Return a measure, or a query of columns."""
        if isinstance(message, messages.Measure):
            return self.measure(message)
        options = {"bounds": list(map(np.squeeze, message.bounds))} if message.bounds else {}
        query: Query = getattr(th, message.kind)(self.columns(message.columns), **options)
        return query

    def measure(self, message: messages.Measure) -> Measure:
        """Return a measure. Its models are in the order of the message's."""
        given = [*message.models, *filter(None, [message.baseline])]
        self._require_few(given)
        *models, baseline = [self._model(own, len(given)) for own in given] + [None] * (
            message.baseline is None
        )
        is_lone = len(models) == 1
        names = [
            own.name or (type(model).__name__ if is_lone else f"model {at}")
            for at, (own, model) in enumerate(zip(message.models, models, strict=True))
        ]
        if len(set(names)) < len(names):
            raise ValueError("the models must have different names")
        options = {"baseline": baseline} | {
            name: self._for_each_row(getattr(message, name)) for name in ("weights", "where")
        }
        named = dict(zip(names, models, strict=True))
        own = measure_of(message, models[0] if message.kind == "ScoreReport" else named, **options)
        if self._hides_values and own.is_of_labels:
            raise ValueError(f"{own.kind} needs a target of labels, and this one is a quantity")
        return own

    def _require_few(self, models: list[messages.Model]) -> None:
        response, count, columns = self._context.response, 0, 0
        for own in models:
            if isinstance(own, messages.Weights):
                count, columns = count + len(own.weights), columns + len(own.columns)
            else:
                is_one = not self._hides_values and len(own.values) == len(response.labels)
                count += 1 if is_one else len(own.values)
        _require_room(count, MOST_MODELS, "models")
        width = min(columns, self._train.design.width) if columns else 0
        _require_room(count * width, MOST_WEIGHTS, "weights, with a 0 where a model lacks a column")

    def _for_each_row(self, given: messages.Predictions | str | None) -> Predictions | str | None:
        if isinstance(given, str):
            # A file of labels may have other columns, which nobody is meant to use.
            _ = self._train
        return (
            predictions(given, self._context.roll.known)
            if isinstance(given, messages.Predictions)
            else given
        )

    def _model(self, message: messages.Model, copies: int) -> Predictions | Linear:
        if isinstance(message, messages.Predictions):
            return predictions(message, self._context.roll.known, copies)
        count = len(message.weights)
        _require_lengths(count, intercepts=message.intercepts, titles=message.titles)
        for own in message.weights:
            _require_lengths(len(message.columns), weights=own, fills=message.fills)
        weights, found = np.array(message.weights).T, self._matching(message)
        fills = np.array(message.fills or np.zeros(len(weights)))
        if not (kept := found.matched).all():
            if not message.fills:
                found.require_all()
            found.require_enough("the study")
            self.notes.append(f"{found}. Those left out take their mean.")
        # A weight for the other allele is one for 2 less the study's count.
        intercepts = np.array(message.intercepts or np.zeros(count))
        intercepts += fills[~kept] @ weights[~kept] + 2 * weights[found.flipped].sum(axis=0)
        weights[found.flipped], fills[found.flipped] = (
            -weights[found.flipped],
            2 - fills[found.flipped],
        )
        titles, columns = (
            message.titles or [f"model {at}" for at in range(count)],
            found.columns[kept],
        )
        if not (message.fits_target or message.fills or message.covariates):
            model = Linear(weights[kept], intercepts, columns=columns)
        else:
            model = Score(weights[kept], columns, titles, self._train)
            model.fits_target, model.is_scaled = message.fits_target, message.is_scaled
        if message.fills:
            order = np.argsort(columns)
            model.fill = fills[kept][order[np.searchsorted(columns[order], model.columns)]]
        if message.covariates:
            model.covariates, shift = self._covariates(message.covariates, count)
            intercepts += shift
        model.names, model.cutoff, model.intercept = titles, message.cutoff, intercepts
        return model

    def _covariates(
        self, message: messages.CovariateWeights, count: int
    ) -> tuple[CovariateEffects, Floats]:
        basis = self._train.preprocessor.covariates
        if absent := [name for name in message.names if name not in basis.names]:
            raise ValueError(f"the study lacks the covariates {listed(absent)}")
        if not message.names:
            raise ValueError("covariates must name some")
        _require_lengths(count, covariates=message.weights)
        weights = np.zeros((len(basis.names), count))
        for at, own in enumerate(message.weights):
            _require_lengths(len(message.names), weights=own)
            weights[list(map(basis.names.index, message.names)), at] = own
        effects = basis.as_effects(weights)
        return CovariateEffects(basis, effects), -basis.as_weights(effects)[1]


def measure_of(rule: messages.Rule, models: Any, **options: Any) -> Measure:
    """Return the measure that a rule names, of some models."""
    options |= {name: getattr(rule, name) for name in messages.Rule.model_fields if name != "kind"}
    given = {name: own for name, own in options.items() if own is not None}
    measure: Measure = getattr(th, rule.kind)(models, **given)
    return measure
