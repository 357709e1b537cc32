"""Stored answers. A query that is asked again under its key gets them back for nothing."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..data.register import OPEN_GUARDS
from ..mechanisms.thresholdout import Releases
from ..models.rowwise import HoldoutFailure
from ..queries.base import Prepared
from ..support.arrays import Floats
from ..support.hashing import digest
from .digests import Digests
from .errors import LedgerError
from .ledger import Transaction

# A query is known by its means over the training rows and over this many random halves of them. Two
# models of equal accuracy agree on a half a few times in a hundred, and on three almost never.
HALVES = 3
# Sums in f32 differ between processors by less than this share of a query's range.
TOLERANCE = 1e-5
# What stands for the query, in answers that 0.1.0 stored.
OLD = "format 1"
# A key with this prefix is a command's. No user chose it, so where it no longer fits, it asks anew.
COMMAND = "\0command "


class Replay:
    """The place of one query's answers in a ledger."""

    def __init__(self, key: str, query: Prepared, train: Training, holdout: str) -> None:
        self._key, self._expected, self._holdout = key, query.expected, holdout
        self._query = digest(query.subject.kind, *map(_recipe, query.subject.models))
        self._means = np.vstack([query.expected.mean, *_means_of_halves(query, train)])

    def store(self, ledger: Transaction, releases: Releases) -> None:
        """Keep the answers, with the means to know the query by."""
        table = np.vstack([*releases, *self._means]).T.astype("<f8")
        values = self._key, self._holdout, self._query, table.tobytes()
        ledger.execute("INSERT OR REPLACE INTO replays VALUES (?, ?, ?, ?)", *values)

    def load(self, ledger: Transaction) -> Releases | None:
        """Return the answers that are stored under the key, if any are."""
        row = ledger.execute(
            "SELECT holdout, query, releases FROM replays WHERE key = ?", self._key
        ).fetchone()
        if row is None:
            return None
        holdouts, query, blob = row
        is_current = self._holdout in str(holdouts).split()
        releases = (
            self._old(blob) if query == OLD else self._new(blob) if query == self._query else None
        )
        if self._key.startswith(COMMAND) or (is_current and releases is not None):
            return releases if is_current else None
        cause = (
            "belongs to another query, or to other training rows"
            if is_current
            else "was stored for a holdout whose rows, columns or cells have changed since"
        )
        raise LedgerError(f"the replay key {self._key!r} {cause}; to ask again, use a new key")

    def _fields(self, blob: Any, count: int) -> Floats | None:
        if not isinstance(blob, bytes) or len(blob) != 8 * count * len(self._expected.mean):
            return None
        return np.frombuffer(blob, "<f8").reshape(-1, count).T.astype(np.float64, order="C")

    def _new(self, blob: Any) -> Releases | None:
        released, span = len(Releases._fields), self._expected.high - self._expected.low
        fields = self._fields(blob, released + len(self._means))
        if (
            fields is None
            or not (np.abs(fields[released:] - self._means) <= TOLERANCE * span).all()
        ):
            return None
        return Releases._make([fields[0], fields[1] == 1, *fields[2:released]])

    def _old(self, blob: Any) -> Releases | None:
        """Read answers that have only the training mean, which a fix may since have moved."""
        expected, fields = self._expected, self._fields(blob, 6)
        room = np.sqrt(expected.variance / expected.units) + TOLERANCE * (
            expected.high - expected.low
        )
        if fields is None or not (np.abs(fields[5] - expected.mean) <= room).all():
            return None
        return Releases._make(
            [fields[0], fields[1] == 1, *fields[2:5], expected.low, expected.high]
        )


def _recipe(model: Any) -> str:
    """Return a model's type, and its settings if it has any: two that memorise predict alike."""
    settings = repr(sorted(model.get_params().items())) if hasattr(model, "get_params") else ""
    return type(model).__name__ + re.sub(r"0x[0-9a-fA-F]+", "", settings)


def _means_of_halves(query: Prepared, train: Training) -> Floats:
    keys, means = Digests(train.data).row_keys, np.zeros((HALVES, len(query.expected.mean)))
    for bit, mean in enumerate(means, 1):
        rows = np.flatnonzero(keys >> bit & 1)
        with OPEN_GUARDS.silence(), suppress(HoldoutFailure):
            if len(rows):
                half = Encoded(train.data.at(rows), train.preprocessor, private=train.private)
                mean[:] = query.payload.evaluate(half).mean
    return means
