"""Whether two datasets in this process hold the same people."""

import math

import numpy as np

from ..matrix.block import Dense
from ..support.arrays import Array, Hashes, Indices
from ..support.caching import cached_property
from ..support.text import counted, listed
from .dataset import Dataset
from .features import Design, Tabular
from .vectors import as_text, canonical, is_among, is_present, is_text

# A sketch of a wide matrix reads this many runs of this many columns. A run of f32 is one cache
# line.
RUNS, RUN_COLUMNS = 3, 16
# Labels hash as columns far to the right of any matrix.
LABEL_COLUMN = 1 << 48
# Two targets are taken for one if they agree everywhere, with this many rows outside the commonest
# value. Even sorted labels, which agree far more than chance, are then no toy example.
CONVINCING_ROWS = 20
# Real data has the odd repeated record. Past this share of the holdout, it has been oversampled.
REPEATED_SHARE = 0.02
# With this share distinct, the possible rows are five times as many as the rows, so that a set of
# them never falls wholly within another by chance.
DISTINCT_SHARE = 0.9
# More shared rows than this share of the distinct ones are suspect, however many others repeat.
ODD_SHARE = 0.05
# The rows and columns that show how rich the data is: enough for 64 bits of rare genotypes.
CORNER = 256


class Sketch:
    """A dataset, with a hash of each row from a few columns. That costs almost nothing."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    @cached_property
    def numbers(self) -> Design | None:
        """The numeric columns, which do not depend on an encoding."""
        return self.data.numeric

    @property
    def width(self) -> int:
        """The number of numeric columns."""
        return 0 if self.numbers is None else self.numbers.width

    @cached_property
    def cells(self) -> Hashes:
        """For each row, a hash of its text and of some numeric columns."""
        if self.numbers is None or self.width <= RUNS * RUN_COLUMNS:
            return self._every_cell()
        starts = np.linspace(0, self.width - RUN_COLUMNS, RUNS).astype(np.int64)
        cells = self.numbers.take((starts[:, None] + np.arange(RUN_COLUMNS)).ravel())
        return Dense(cells).row_hashes(None, 0) + self._text_hashes()

    @cached_property
    def hashes(self) -> Hashes:
        """For each row, a hash of `cells` and its target."""
        return self.cells + self._target_hashes()

    def whole_rows(self) -> Hashes:
        """Return, for each row, a hash of every cell and its target."""
        if self.width <= RUNS * RUN_COLUMNS:
            return self.hashes
        return self._every_cell() + self._target_hashes()

    def _every_cell(self) -> Hashes:
        if self.numbers is None:
            return np.zeros(len(self.data), np.uint64) + self._text_hashes()
        return self.numbers.matrix.row_hashes(self.numbers.rows) + self._text_hashes()

    def _text_hashes(self) -> Hashes:
        if not isinstance(features := self.data.features, Tabular):
            return _hash_vectors([], 0)
        rows = slice(None) if features.rows is None else features.rows
        return _hash_vectors(
            [cells[rows] for cells in features.table.text.values()], 2 * LABEL_COLUMN
        )

    def _target_hashes(self) -> Hashes:
        return _hash_vectors(self.data.targets.vectors(), LABEL_COLUMN)


def _hash_vectors(vectors: list[Array], first_column: int) -> Hashes:
    total = np.zeros(1, np.uint64)
    for column, vector in enumerate(vectors, first_column):
        cells = canonical(vector) if is_text(vector) else np.asarray(vector, np.float64)
        total = total + Dense(cells[:, None]).row_hashes(None, column)
    return total


def shared_rows(one: Dataset, other: Dataset) -> int:
    """Count the rows that two views of one dataset have in common."""
    if one.samples.origin is not other.samples.origin:
        return 0
    return int(np.count_nonzero(one.samples.mask()[other.rows]))


def overlaps(one: Sketch, other: Sketch) -> bool:
    """Tell whether views of one dataset share a row, or else all rows of one are in the other."""
    if one.data.samples.origin is other.data.samples.origin:
        return shared_rows(one.data, other.data) > 0
    if one.width != other.width or one.data.features is None or other.data.features is None:
        return False
    smaller, larger = sorted((one.hashes, other.hashes), key=len)
    # Rows with few possible values match by chance, unless they match in order too.
    if len(np.unique(smaller)) < DISTINCT_SHARE * len(smaller):
        return np.array_equal(smaller, larger)
    return bool(is_among(smaller, larger).all())


def share_people(one: Sketch, other: Sketch) -> bool:
    """Tell whether the same ids, or else row numbers, go with the same target or cells in both.

    The labels alone would not do: unrelated cohorts often number their people from 1.
    """
    ids = one.data.samples.ids, other.data.samples.ids
    if ids[0] and ids[1]:
        _, here, there = np.intersect1d(ids[0].keys, ids[1].keys, return_indices=True)
    else:
        # Row numbers rise, so nothing need be sorted.
        own, others = one.data.rows, other.data.rows
        at = np.minimum(own.searchsorted(others), len(own) - 1)
        there = np.flatnonzero(own[at] == others)
        here = at[there]
    if len(here) < CONVINCING_ROWS:
        return False
    pairs = [(a, b) for a in one.data.targets.vectors() for b in other.data.targets.vectors()]
    if any(_agree(a[here], b[there]) for a, b in pairs):
        return True
    return one.width == other.width and _agree(one.cells[here], other.cells[there])


def _agree(one: Array, other: Array) -> bool:
    both: Indices = np.flatnonzero(is_present(one) & is_present(other))
    if not np.array_equal(canonical(one[both]), canonical(other[both])):
        return False
    commonest = np.unique(one[both], return_counts=True)[1].max(initial=0)
    return bool(len(both) - commonest >= CONVINCING_ROWS)


def require_disjoint(train: Sketch, holdout: Sketch) -> None:
    """Refuse a training set and a holdout that share groups, ids, rows or copies of rows."""
    advice = {
        "groups": "split with data.split",
        "ids": "remove them from one of two cohorts, or before a split pass them as groups= too",
    }
    for what in advice:
        one, other = getattr(train.data, what), getattr(holdout.data, what)
        if one is not None and other is not None:
            if is_text(one) != is_text(other):
                one, other = as_text(one), as_text(other)
            if len(shared := np.unique(one[is_among(one, other)])):
                raise ValueError(
                    f"training and holdout share {what}: {listed(shared, 3)}; {advice[what]}"
                )
    count = shared_rows(train.data, holdout.data)
    named = train.data.ids is not None and holdout.data.ids is not None
    if not count and train.data.features is not None and (not named or overlaps(train, holdout)):
        count = _copied_rows(train, holdout)
        related = train.data.samples.origin is holdout.data.samples.origin
        count *= not related or count > REPEATED_SHARE * len(holdout.data)
    if count:
        raise ValueError(
            f"training and holdout share {counted(count, 'row')}; make both with data.split, keep "
            "copies together with groups=, or if equal rows are different cases, say so with ids="
        )


def require_independent(holdout: Dataset) -> None:
    """Refuse a holdout that has many rows of the same people, and counts each as independent."""
    if holdout.ids is None or holdout.groups is not None:
        return
    ids, counts = np.unique(holdout.ids, return_counts=True)
    if len(holdout) - len(ids) > REPEATED_SHARE * len(holdout):
        raise ValueError(
            f"the holdout repeats ids, so its rows are not independent: "
            f"{listed(ids[counts > 1], 3)}; pass them as groups= too"
        )


def _copied_rows(train: Sketch, holdout: Sketch) -> int:
    """Count the equal rows, unless rows are so alike that chance explains them."""
    ordered = np.concatenate([train.hashes, holdout.hashes])
    ordered.sort()
    if (ordered[1:] != ordered[:-1]).all():
        return 0
    trained, held = train.whole_rows(), holdout.whole_rows()
    if np.array_equal(trained, held) and len(np.unique(held)) > 1:
        return len(held)
    _, which, counts = np.unique(np.append(trained, held), return_inverse=True, return_counts=True)
    in_training = np.bincount(which[: len(trained)], minlength=len(counts))
    shared = int(np.count_nonzero((in_training > 0) & (in_training < counts)))
    # Were the rows dealt at random, a row that occurs twice would straddle the sets this often.
    chance = 2 * len(trained) * len(held) / (len(trained) + len(held)) ** 2
    pairs, straddling = (counts == 2).sum(), ((counts == 2) & (in_training == 1)).sum()
    # Five standard deviations, and two more for small counts, keep false refusals below 1e-6.
    if straddling > chance * pairs + 5 * math.sqrt(chance * (1 - chance) * pairs) + 2:
        return shared
    suspect = (counts - 1).sum() == straddling or shared > ODD_SHARE * len(counts)
    return shared if shared and suspect and is_rich(train.data) else 0


def is_rich(data: Dataset) -> bool:
    """Tell from a corner of the matrix whether two rows would be equal once in 2^64 by chance."""
    corner = data.design.at(np.arange(min(len(data), CORNER))).take(
        np.arange(min(data.shape[1], CORNER))
    )
    bits = 0.0
    for column in np.unique(corner, axis=0).T:
        shares = np.unique(column, return_counts=True)[1] / len(column)
        if len(shares) == len(column) > 50:
            return True  # Fifty values without a tie make a continuous column.
        bits -= math.log2(shares @ shares)
    return bits > 64
