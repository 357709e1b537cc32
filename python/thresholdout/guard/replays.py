"""Stored answers. A query that is asked again under its key gets them back for nothing."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..data.register import OPEN_GUARDS
from ..mechanisms.thresholdout import Releases
from ..models.predictions import Predictions
from ..models.rowwise import HoldoutFailure
from ..queries import private
from ..queries.base import Prepared
from ..queries.measure import Trial
from ..stats.scores import Score
from ..support.arrays import Flags, Floats
from ..support.hashing import digest
from .digests import Digests
from .errors import LedgerError
from .ledger import Transaction

# A query is known by its means over the training rows and over this many random halves of them. Two
# models of equal accuracy agree on a half a few times in a hundred, and on three almost never.
HALVES = 3
# Sums in f32 differ between processors by less than this share of a query's range.
TOLERANCE = 1e-5
# What stands for the query, in answers that 0.1.0 stored; and the numbers in each answer.
OLD, OLD_FIELDS = "format 1", 6
# A key with this prefix is a command's. No user chose it, so where it no longer fits, it asks anew.
# The prefix alone keys a query by its own recipe.
COMMAND = "\0command "


class Signature(NamedTuple):
    """What tells a query from any other, without the holdout."""

    recipe: str
    means: Floats  # over the training rows and over halves of them, with a column for each answer
    scale: Floats | float  # of each
    # Completes answers that 0.1.0 stored, if they are of this query.
    restore: Callable[[Floats], Releases | None]

    @staticmethod
    def of_means(query: Prepared, train: Training, event: str) -> "Signature":
        """Describe a query for the published Thresholdout."""
        means = np.zeros((1 + HALVES, len(query.expected.mean)))
        means[0] = query.expected.mean
        for half, mean in zip(_halves(train), means[1:], strict=True):
            with OPEN_GUARDS.silence(), suppress(HoldoutFailure):
                if half.any():
                    rows = train.data.at(np.flatnonzero(half))
                    encoded = Encoded(rows, train.preprocessor, private=train.private)
                    mean[:] = query.payload.evaluate(encoded).mean
        recipe = digest(event, query.subject.kind, *map(_recipe, query.subject.models))
        scale = query.expected.high - query.expected.low
        return Signature(recipe, means, scale, partial(_restored, query))

    @staticmethod
    def of_trial(trial: Trial, train: Training | None, event: str) -> "Signature":
        """Describe a query or a selection of models."""
        models, rehearsal = trial.subject.models, trial.rehearsal
        if train is None and any(callable(own) or hasattr(own, "predict") for own in models):
            raise ValueError("with no training rows to know a model by, replay= needs Predictions")
        # With a slice or weights the rows are others, and the halves are not worth finding again.
        halves = [] if train is None or any(trial.payload.coverage) else _halves(train)
        parts = [rehearsal, *(rehearsal.on(np.flatnonzero(half)) for half in halves)]
        baseline = np.full(len(rehearsal.questions), rehearsal.with_baseline().values())
        means = np.nan_to_num([*(part.values() for part in parts), baseline])
        rules = repr([rule for _, rule, _ in rehearsal.questions])
        recipe = digest(event, trial.foreseen.kind, rules, *map(_recipe, models))
        scale = np.abs(means).max(axis=0) + rehearsal.questions[0].rule.scale
        return Signature(recipe, means, scale, partial(_restored_trial, trial, train))


class Replay:
    """The place of one query's answers in a ledger."""

    def __init__(self, key: str, signature: Signature, holdout: str) -> None:
        self._key = key + signature.recipe if key == COMMAND else key
        self._signature, self._holdout = signature, holdout

    def store(self, ledger: Transaction, releases: Releases) -> None:
        """Keep the answers, with the means to know the query by."""
        table = np.vstack([*releases, *self._signature.means]).T.astype("<f8")
        values = self._key, self._holdout, self._signature.recipe, table.tobytes()
        ledger.execute("INSERT OR REPLACE INTO replays VALUES (?, ?, ?, ?)", *values)

    def load(self, ledger: Transaction) -> Releases | None:
        """Return the answers that are stored under the key, if any are."""
        row = ledger.execute(
            "SELECT holdout, query, releases FROM replays WHERE key = ?", self._key
        ).fetchone()
        if row is None:
            return None
        holdouts, recipe, blob = row
        is_current, releases = self._holdout in str(holdouts).split(), self._releases(recipe, blob)
        if self._key.startswith(COMMAND) or (is_current and releases is not None):
            return releases if is_current else None
        cause = (
            "belongs to another query, or to other training rows"
            if is_current
            else "was stored for a holdout whose rows, columns or cells have changed since"
        )
        raise LedgerError(f"the replay key {self._key!r} {cause}; to ask again, use a new key")

    def _releases(self, recipe: str, blob: Any) -> Releases | None:
        own, means, scale, restore = self._signature
        released = len(Releases._fields)
        count = OLD_FIELDS if recipe == OLD else released + len(means)
        if not isinstance(blob, bytes) or len(blob) != 8 * count * means.shape[1]:
            return None
        fields = np.frombuffer(blob, "<f8").reshape(-1, count).T.astype(np.float64, order="C")
        if recipe == OLD:
            return restore(fields)
        if recipe != own or not (np.abs(fields[released:] - means) <= TOLERANCE * scale).all():
            return None
        stored = Releases._make(fields[:released])
        return stored._replace(overfit=stored.overfit == 1, leads=stored.leads == 1)


def _halves(train: Training) -> list[Flags]:
    keys = Digests(train.data).row_keys
    return [keys >> bit & 1 == 1 for bit in range(1, 1 + HALVES)]


def _recipe(model: Any) -> str:
    """Return a model's type, and its settings if it has any: two that memorise predict alike."""
    if isinstance(model, str | Predictions):
        return model if isinstance(model, str) else model.digest
    if isinstance(model, Score):  # So that a study keeps the answers about each apart.
        return digest(*model.names, model.columns)
    settings = repr(sorted(model.get_params().items())) if hasattr(model, "get_params") else ""
    return type(model).__name__ + re.sub(r"0x[0-9a-fA-F]+", "", settings)


def _restored(query: Prepared, fields: Floats) -> Releases | None:
    """Read old answers. They have only the training mean, which a fix may since have moved."""
    expected = query.expected
    room = np.sqrt(expected.variance / expected.units) + TOLERANCE * (expected.high - expected.low)
    return _old(fields, expected.mean, room, expected.low, expected.high)


def _restored_trial(trial: Trial, train: Training | None, fields: Floats) -> Releases | None:
    """Read old answers about models, which the published Thresholdout gave."""
    if train is None:
        return None
    if not private.is_mean_of_rows(trial):
        guess, limits, error = trial.foreseen.guess, trial.foreseen.limits, trial.foreseen.error
        return _old(fields, guess, 2 * error, *(np.full(len(guess), limit) for limit in limits))
    query = private.published(trial, train)
    if (releases := _restored(query, fields)) is None or query.subject.ratio is None:
        return releases
    low, high = query.subject.ratio.widened(*releases.intervals())
    return releases._replace(cell_low=low, cell_high=high, rate=0 * releases.rate)


def _old(
    fields: Floats, mean: Floats, room: Floats | float, low: Floats, high: Floats
) -> Releases | None:
    value, overfit, cell_low, cell_high, rate, trained = fields
    if not (np.abs(trained - mean) <= room).all():
        return None
    return Releases(
        value, overfit == 1, cell_low, cell_high, rate, low, high, np.zeros(len(value), bool)
    )
