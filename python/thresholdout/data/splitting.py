"""Which side of a split each row falls on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..support.arrays import Array, Floats, Indices
from ..support.checks import fraction, whole_number
from ..support.hashing import digest, hash_labels
from ..support.text import counted, listed
from .samples import Pool, Samples, as_rows
from .vectors import as_text, is_text

TRAINING, HOLDOUT, RESERVED = range(3)
SIDE_NAMES = ("training set", "holdout", "reserve")
# To stratify, numbers with more distinct values than this are taken for a quantity and cut into
# tenths. Twenty covers ordinary codes, such as grades and sites.
MOST_CLASSES = 20


def split(
    samples: Samples, holdout: Any, reserve: Any, strata: Array | None, seed: int | None
) -> list[tuple[Indices, Pool]]:
    """Return the rows of each side, and the pool that a split of that side would deal."""
    seed = (
        int(np.random.default_rng().integers(2**62)) if seed is None else whole_number(seed, "seed")
    )
    asked = {"holdout": holdout} | ({} if reserve is None else {"reserve": reserve})
    dealt = None
    if all(_is_share(given) for given in asked.values()):
        shares = [fraction(share, name) for name, share in asked.items()]
        if sum(shares) >= 1:
            raise ValueError("holdout and reserve leave no rows for training")
        if strata is not None:
            sides = _by_lot(_stratified(samples, strata, seed), shares)
        elif samples.groups or samples.ids:
            sides = _by_lot(_lots(samples, seed), shares)
        else:
            dealt = _deal(samples.pool.size, [1 - sum(shares), *shares], seed)
            sides = dealt if samples.pool.places is None else dealt[samples.pool.places]
    elif strata is not None:
        raise ValueError("stratify= needs shares, and not rows that you have chosen")
    else:
        sides = _chosen(samples, holdout, reserve, seed)

    parts = []
    for side in range(len(asked) + 1):
        rows = np.flatnonzero(sides == side)
        if not len(rows):
            advice = "; if these are one side of a split, give another seed=" * _is_share(holdout)
            raise ValueError(
                f"{counted(samples.units, samples.unit_name)} cannot be split that way: the "
                f"{SIDE_NAMES[side]} would be empty{advice}"
            )
        pool = Pool(len(rows), None, samples.pool.splits + 1)
        if dealt is not None and samples.pool.places is not None:
            # Rows that were left out keep their places, so a further split does not move either.
            members = np.flatnonzero(dealt == side)
            pool = pool._replace(
                size=len(members), places=members.searchsorted(samples.pool.places[rows])
            )
        parts.append((rows, pool))
    return parts


def folds(samples: Samples, count: int, seed: int) -> list[tuple[Indices, Indices]]:
    """Return, for each of `count` equal folds, the rows outside it and in it. Groups stay whole."""
    if whole_number(count, "folds", 2) > samples.units:
        raise ValueError(f"there are too few rows or groups for {count:,} folds")
    dealt = _deal(samples.units, [1 / count] * count, seed)
    fold = dealt if samples.groups is None else dealt[samples.groups.codes]
    return [(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in range(count)]


def _is_share(given: Any) -> bool:
    return np.isscalar(given)


def _deal(count: int, shares: Sequence[float], seed: int) -> Indices:
    """Shuffle `count` places, and cut them into exact shares."""
    ends = np.round(np.cumsum(shares) * count)
    return np.searchsorted(ends, np.random.default_rng(seed).permutation(count), side="right")


def _lots(samples: Samples, seed: int) -> Floats:
    """Give each row a number in [0, 1) that depends on its group or id, and on no other row."""
    # A side that is split again needs new lots: all its old ones lie on one side of the cut.
    key = int(digest(f"split {samples.pool.splits} with seed {seed}")[:16], 16)
    if samples.groups:
        labels = as_text(samples.groups.labels)
    elif samples.ids:
        labels = samples.ids.keys
    else:
        lots = np.random.default_rng(key).random(samples.pool.size)
        return lots if samples.pool.places is None else lots[samples.pool.places]
    return np.asarray((hash_labels(labels, key) >> np.uint64(11)) / 2.0**53)


def _by_lot(lots: Floats, shares: Sequence[float]) -> Indices:
    """Fill the holdout from below and the reserve from above, so that neither moves the other."""
    sides = np.where(lots < shares[0], HOLDOUT, TRAINING)
    return sides if len(shares) == 1 else np.where(lots >= 1 - shares[1], RESERVED, sides)


def _stratified(samples: Samples, strata: Array, seed: int) -> Floats:
    """Space the lots of each stratum evenly, in their old order.

    A group joins its highest stratum.
    """
    classes, codes = np.unique(strata, return_inverse=True)
    if not is_text(strata) and len(classes) > MOST_CLASSES:
        codes = np.searchsorted(np.nanquantile(strata, np.arange(1, 10) / 10), strata)
    # The rows of a unit have one lot.
    lots, unit = np.unique(_lots(samples, seed), return_inverse=True)
    stratum = np.zeros(len(lots), np.int64)
    np.maximum.at(stratum, unit, codes)
    sizes, order = np.bincount(stratum), np.argsort(stratum, kind="stable")
    ranks = np.empty(len(lots))
    ranks[order] = np.arange(len(lots)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # A random start rounds each stratum's share up or down without bias.
    starts = np.random.default_rng(seed).random(len(sizes))
    return np.asarray(((ranks + starts[stratum]) / sizes[stratum])[unit])


def _chosen(samples: Samples, holdout: Any, reserve: Any, seed: int) -> Indices:
    """Hold out the rows that the user chose. A share for the reserve is a share of those."""
    if _is_share(holdout):
        raise ValueError("with chosen rows as the reserve, choose the holdout's rows too")
    sides = np.where(_mask(samples, holdout), HOLDOUT, TRAINING)
    if reserve is not None and _is_share(reserve):
        sides[(sides == HOLDOUT) & (_lots(samples, seed) >= 1 - fraction(reserve, "reserve"))] = (
            RESERVED
        )
    elif reserve is not None:
        reserved = _mask(samples, reserve)
        if both := np.count_nonzero(reserved & (sides == HOLDOUT)):
            raise ValueError(f"holdout and reserve share {counted(int(both), 'row')}")
        sides[reserved] = RESERVED
    if groups := samples.groups:
        side_of_group = np.empty(samples.units, np.int64)
        side_of_group[groups.codes] = sides
        if len(cut := np.unique(groups.labels[side_of_group[groups.codes] != sides])):
            raise ValueError(
                f"{counted(len(cut), 'group')} would lie on both sides of the split: "
                f"{listed(cut, 3)}"
            )
    return sides


def _mask(samples: Samples, rows: Any) -> Array:
    if (mask := samples.mask_of(rows)) is not None:
        return mask
    return samples.by_id(as_rows(rows)) if samples.ids else samples.by_row_number(as_rows(rows))
