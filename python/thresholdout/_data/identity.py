"""Recognising rows: which two datasets share, and whether a holdout is one seen before."""

import hashlib
import math
import zlib

import numpy as np

from .._storage.block import Dense
from .._storage.matrix import Matrix
from .._storage.sources import as_matrix
from .._support import counted, listed
from .._types import Array
from .dataset import Dataset
from .vectors import as_text, is_text

# A glance at a wide matrix reads this many runs of this many columns.
RUNS, RUN_COLUMNS = 3, 16
# Labels hash as columns far to the right of any matrix.
LABEL_COLUMN = 1 << 48


def glance(data: Dataset) -> Array:
    """A hash of each row from its target and a few columns, at almost no cost."""
    if "glance" not in data._memory:
        matrix = _numbers(data)
        width = 0 if matrix is None else matrix.shape[1]
        if matrix is None or width <= RUNS * RUN_COLUMNS:
            hashes = _all_hashes(data)
        else:
            starts = np.linspace(0, width - RUN_COLUMNS, RUNS).astype(np.int64)
            cells = matrix.take(data._rows, (starts[:, None] + np.arange(RUN_COLUMNS)).ravel())
            hashes = Dense(cells).hashes(None, 0) + _label_hashes(data)
        data._memory["glance"] = hashes
    return np.asarray(data._memory["glance"])


def fingerprint(data: Dataset, *, every_cell: bool, covariates: bool = False) -> str:
    """A digest of the rows and their groups. Ledgers store it, so it is part of their format."""
    matrix, whole = _numbers(data), b""
    if every_cell and matrix is not None:
        hashes, whole = matrix.fingerprint(data._rows)
        hashes = hashes + _label_hashes(data)
    else:
        hashes = glance(data)
    extras = [] if data._units is None else [data._units]
    if covariates and data._covariates is not None:
        extras += [data._covariates[name] for name in data._covariates.names]
    hashes = hashes + _hashes(extras, 2 * LABEL_COLUMN)
    if not every_cell:
        return f"{len(hashes)} rows that hash to {int(hashes.sum()):016x}"
    # Sorted, so that the same rows in another order are the same holdout.
    ordered = hashes if whole else np.sort(hashes)
    return hashlib.sha256(ordered.astype("<u8").tobytes() + whole).hexdigest()


def overlaps(one: Dataset, other: Dataset) -> bool:
    """Whether views of one dataset share a row, or else all rows of one are in the other."""
    if one._origin is other._origin:
        return bool(np.isin(one.rows, other.rows).any())
    widths = {matrix and matrix.shape[1] for matrix in map(_numbers, (one, other))}
    if len(widths) > 1:
        return False
    smaller, larger = sorted(map(glance, (one, other)), key=len)
    # Rows with few possible values match by chance, unless they match in order too.
    if len(np.unique(smaller)) < 0.9 * len(smaller):
        return np.array_equal(smaller, larger)
    return bool(np.isin(smaller, larger).all())


def rows_nest(one: Array, other: Array) -> bool:
    return bool(np.count_nonzero(np.isin(one, other)) == min(len(one), len(other)))


def require_disjoint(train: Dataset, holdout: Dataset) -> None:
    for what, advice in (("groups", "split with data.split"), ("ids", "pass them as groups= too")):
        one, other = getattr(train, what), getattr(holdout, what)
        if one is not None and other is not None:
            if is_text(one) != is_text(other):
                one, other = as_text(one), as_text(other)
            if len(shared := np.unique(one[np.isin(one, other)])):
                raise ValueError(
                    f"training and holdout share {what}: {listed(shared.tolist(), 3)}; {advice}"
                )
    related = train._origin is holdout._origin
    count = int(np.count_nonzero(np.isin(train.rows, holdout.rows))) if related else 0
    named = train.ids is not None and holdout.ids is not None and not overlaps(train, holdout)
    if not (count or named):
        count = _copied_rows(train, holdout)
        # Real data has the odd repeated record. Oversampled data has many.
        count *= not related or count > 0.02 * len(holdout)
    if count:
        raise ValueError(
            f"training and holdout share {counted(count, 'row')}; make both with data.split, keep "
            "copies together with groups=, or if equal rows are different cases, say so with ids="
        )


def _copied_rows(train: Dataset, holdout: Dataset) -> int:
    """The number of equal rows, unless rows are so alike that chance explains it."""
    hashes = [glance(train), glance(holdout)]
    ordered = np.sort(np.concatenate(hashes))
    if (ordered[1:] != ordered[:-1]).all():
        return 0
    trained, held = _all_hashes(train), _all_hashes(holdout)
    if np.array_equal(trained, held) and len(np.unique(held)) > 1:
        return len(held)
    _, which, counts = np.unique(np.append(trained, held), return_inverse=True, return_counts=True)
    in_training = np.bincount(which[: len(trained)], minlength=len(counts))
    shared = int(np.count_nonzero((in_training > 0) & (in_training < counts)))
    # Were the rows dealt at random, a row that occurs twice would straddle the sets this often.
    chance = 2 * len(train) * len(holdout) / (len(train) + len(holdout)) ** 2
    pairs, straddling = (counts == 2).sum(), ((counts == 2) & (in_training == 1)).sum()
    if straddling > chance * pairs + 5 * math.sqrt(chance * (1 - chance) * pairs) + 2:
        return shared
    suspect = (counts - 1).sum() == straddling or shared > 0.05 * len(counts)
    return shared if shared and suspect and _is_rich(train) else 0


def _is_rich(data: Dataset) -> bool:
    """Whether rows carry so many digits that two would not be equal by chance."""
    cells = data._matrix.take(
        data._stored(np.arange(min(len(data), 256))), np.arange(min(data.shape[1], 256))
    )
    cells, bits = np.unique(cells, axis=0), 0.0
    for column in cells.T:
        shares = np.unique(column, return_counts=True)[1] / len(column)
        if len(shares) == len(column) > 50:
            return True
        bits -= math.log2(shares @ shares)
    return bits > 64


def _numbers(data: Dataset) -> Matrix | None:
    """The numeric columns, which do not depend on a schema."""
    if data._table is None:
        return data._matrix
    return as_matrix(data._table.numbers, None) if data._table.numeric else None


def _all_hashes(data: Dataset) -> Array:
    matrix = _numbers(data)
    return _label_hashes(data) + (np.uint64(0) if matrix is None else matrix.hashes(data._rows))


def _label_hashes(data: Dataset) -> Array:
    vectors = [np.zeros(len(data))] if data._y is None else list(data._y.reshape(len(data), -1).T)
    if data._table is not None:
        vectors += [
            cells if data._rows is None else cells[data._rows]
            for cells in data._table.text.values()
        ]
    return np.asarray(_hashes(vectors, LABEL_COLUMN))


def _hashes(vectors: list[Array], first_column: int) -> Array | np.uint64:
    total: Array | np.uint64 = np.uint64(0)
    for at, vector in enumerate(vectors, first_column):
        if is_text(vector):
            words, which = np.unique(vector, return_inverse=True)
            vector = np.array([zlib.crc32(word.encode()) for word in words.tolist()])[which]
        total = total + Dense(np.ascontiguousarray(vector, np.float64)[:, None]).hashes(None, at)
    return total
