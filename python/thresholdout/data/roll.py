"""The roll of a guard's rows: who they are, and nothing else of them."""

import re
from typing import Any, NamedTuple

import numpy as np

from ..support.arrays import Array, Rows
from ..support.caching import cached_property
from ..support.hashing import digest
from ..support.text import counted, listed
from .samples import Ids, Samples
from .vectors import as_numbers, as_text, as_vector, is_among, is_text, positions

FLOAT = re.compile(r"\d+(\.0+|(\.\d+)?e\+\d+)")
# Models mostly share one list of ids, and matching it takes longer than judging one of them.
REMEMBERED = 8


class Keys(NamedTuple):
    """What names the rows of some values."""

    ids: Ids | None
    counts: bool = False  # whether they are 0, 1, 2, ..., and so labels only if they fit as such
    required: bool = False  # whether the values may go by position only if the data has no ids
    guessed: str | None = None  # the column that was taken for them, as its values all differ

    @staticmethod
    def of_index(index: Any) -> "Keys":
        """Take a pandas index."""
        counts = index.name is None and np.array_equal(index, np.arange(len(index)))
        return Keys(Ids(as_vector(index)), counts)


class _Unmatched(ValueError):
    """The labels are not those of the rows."""


class _Labels(NamedTuple):
    """One way to name the rows."""

    holdout: Array
    train: Array | None
    everyone: Array  # that were first given with the holdout


class Roll:
    """Matches values that come from outside to the rows. Who is held out is no secret."""

    def __init__(self, train: Samples | None, holdout: Samples) -> None:
        self._origin, self._ids, self._numbers = holdout.origin, holdout.ids, holdout.numbers
        self._training_ids = None if train is None else train.ids
        is_related = train is not None and train.origin is holdout.origin
        self._training_numbers = train.numbers if train is not None and is_related else None
        self._recent: dict[str, tuple[Rows, Rows]] = {}

    def __len__(self) -> int:
        """Return the number of holdout rows."""
        return len(self._numbers)

    @property
    def known(self) -> int:
        """No more rows than this can have a value."""
        return self._origin.count + (
            0 if self._training_ids is None else len(self._training_ids.labels)
        )

    def labels(self) -> Array:
        """Return what to call each holdout row in a message."""
        return self._numbers if self._ids is None else self._ids.labels

    def find(self, keys: Keys, count: int, title: str) -> tuple[Rows, Rows]:
        """Find the holdout's rows among `count` values, and the training rows if all are there.

        None for the holdout means all the values, in their order.
        """
        if keys.guessed is not None and self._ids is None:
            raise ValueError(
                f"the column {keys.guessed!r} could name the rows or be a model; pass "
                f"ids={keys.guessed!r} for the one, or an array for the other"
            )
        if keys.ids is not None:
            try:
                return self._by_label(keys.ids, title)
            except _Unmatched:
                if not keys.counts or count not in (len(self), self._origin.count):
                    raise
        elif keys.required and self._ids is not None:
            raise ValueError(f"{title} has no column of ids, by which to find the holdout's rows")
        if count == len(self):
            return None, None
        if count == self._origin.count:
            return self._numbers, self._training_numbers
        raise ValueError(
            f"{title}: {counted(count, 'row')} with no ids, for a holdout of {len(self):,}"
        )

    def _by_label(self, keys: Ids, title: str) -> tuple[Rows, Rows]:
        parts = (keys.labels, "" if keys.individuals is None else keys.individuals)
        key = digest(keys.labels.dtype.str, *parts)
        if (rows := self._recent.get(key)) is None:
            rows = self._matched(keys, title)
            self._recent = dict([*self._recent.items(), (key, rows)][-REMEMBERED:])
        return rows

    def _matched(self, keys: Ids, title: str) -> tuple[Rows, Rows]:
        found, errors = [], []
        for given, labels in self._namings(keys):
            try:
                found.append(_match(given, labels, title))
            except ValueError as error:
                errors.append(str(error))
        if not found:
            raise _Unmatched(errors[0])
        if len({None if held is None else held.tobytes() for held, _ in found}) > 1:
            raise ValueError(
                f"{title}: the labels fit both the data's ids and its pandas index, which differ; "
                "give the ids as text"
            )
        return found[0]

    def _namings(self, keys: Ids) -> list[tuple[Array, _Labels]]:
        """Return the given keys beside each kind of label that they may be."""
        namings = []
        if self._ids is not None and self._origin.ids is not None:
            # With a family id on one side only, the individual's id must do.
            both = keys.individuals is not None and self._ids.individuals is not None
            alone = not both and not np.isin(self._ids.labels, keys.labels[:1]).any()

            def spelled(ids: Ids) -> Array:
                if both:
                    return ids.keys
                return ids.individuals if alone and ids.individuals is not None else ids.labels

            train = None if self._training_ids is None else spelled(self._training_ids)
            labels = _Labels(spelled(self._ids), train, spelled(self._origin.ids))
            namings.append((spelled(keys), labels))
        if not namings or (self._origin.index is not None and not is_text(keys.labels)):
            namings.append((keys.labels, self._by_index))
        return namings

    @cached_property
    def _by_index(self) -> _Labels:
        index = self._origin.index
        everyone = np.arange(self._origin.count) if index is None else as_vector(index)
        train = None if self._training_numbers is None else everyone[self._training_numbers]
        return _Labels(everyone[self._numbers], train, everyone)


def _match(given: Array, labels: _Labels, title: str) -> tuple[Rows, Rows]:
    def comparable(vector: Array) -> Array:
        return as_text(vector) if is_text(given) or is_text(labels.holdout) else vector

    own, everyone = comparable(given), comparable(labels.everyone)
    known = is_among(own, everyone)
    if is_text(given):
        # pandas writes 17 as 17.0, and R writes 100000 as 1e+05.
        floats = ~known
        floats[floats] = [FLOAT.fullmatch(key) is not None for key in given[floats].tolist()]
        if floats.any():
            own = np.where(floats, as_text(as_numbers(np.where(floats, given, ""))), given)
            known = is_among(own, everyone)
    # One search finds the holdout's rows, the training rows, and any id that is repeated.
    lists = [labels.holdout, labels.holdout[:0] if labels.train is None else labels.train]
    found = positions(own, np.concatenate([*map(comparable, lists), own]))
    held, trained, first = np.split(found, np.cumsum([len(part) for part in lists]))
    if len(repeats := np.unique(own[(first >= 0) & (first != np.arange(len(own)))])):
        raise ValueError(f"{title}: {counted(len(repeats), 'id')} repeated: {listed(repeats, 3)}")
    known[trained[trained >= 0]] = True
    if len(missing := labels.holdout[held < 0]):
        raise ValueError(
            f"{title}: {counted(len(missing), 'id')} of the holdout missing: {listed(missing, 3)}"
            + f"; the data lacks its {listed(given[~known], 3)}" * (not known.all())
        )
    if np.array_equal(held, np.arange(len(own))):
        return None, None
    if len(extra := given[~known]):
        raise ValueError(
            f"{title}: {counted(len(extra), 'extra id')} that the data lacks: {listed(extra, 3)}"
        )
    return held, trained if len(trained) and (trained >= 0).all() else None
