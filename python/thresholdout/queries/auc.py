"""The area under the ROC curve."""

import math
from dataclasses import dataclass

import numpy as np
from typing_extensions import override

from ..mechanisms.reports import Estimand, Play, Term
from ..models.adapters import Context
from ..support.arrays import Array, Flags, Floats, Indices
from .measure import Measure
from .rules import Rule, Truth

# A block has the root of the rarer label's count, over this, of its rows; for a pair of models,
# over the second. Larger blocks waste fewer pairs, but each bet on them risks more. These gave
# the narrowest intervals from 1,000 to 25,000 rows.
BLOCK_DIVISORS = (12, 18)
# That is at the level of a first 95% interval. A higher one needs bolder bets, so smaller blocks.
FIRST_LEVEL = math.log(40)
# With groups, a block has the root of their count over this.
GROUP_DIVISOR = 8


def _beaten(own: Array, others: Array, weights: Floats | None) -> Floats:
    """Return, for each score, the weight of the others that it beats. A tie counts half."""
    if weights is None:
        ordered, below = np.sort(others), np.arange(len(others) + 1.0)
    else:
        order = np.argsort(others)
        ordered, below = others[order], np.append(0, np.cumsum(weights[order]))
    return (
        below[ordered.searchsorted(own, "left")] + below[ordered.searchsorted(own, "right")]
    ) / 2


def _within(scores: Floats, positive: Flags, weights: Floats, blocks: Indices) -> Floats:
    """Return, for each block, the weight of its pairs that are in order, and of all its pairs."""
    count, ranks = int(blocks.max()) + 1, np.unique(scores, return_inverse=True)[1]
    keys = blocks * len(scores) + ranks
    ones, zeros = (np.bincount(blocks, weights * own, count) for own in (positive, ~positive))
    beaten = _beaten(keys[positive], keys[~positive], weights[~positive])
    beaten -= (np.cumsum(zeros) - zeros)[blocks[positive]]
    return np.array(
        [np.bincount(blocks[positive], weights[positive] * beaten, count), ones * zeros]
    )


@dataclass(frozen=True)
class Ranking(Rule):
    """The mean, over some labels, of the chance that a row with the label outscores one without."""

    recipe_share = 3 / 8
    labels: tuple[int, ...]

    def _sides(self, predicted: Array, truth: Truth) -> list[tuple[Floats, Flags]]:
        """Return each label's scores, and which rows have it."""
        if predicted.ndim == 1:
            return [(predicted, truth.positive)]
        return [(predicted[:, label], truth.places == label) for label in self.labels]

    @override
    def value(self, predicted: Array, baseline: Array | None, truth: Truth) -> float:
        areas = []
        for scores, positive in self._sides(predicted, truth):
            ones, zeros = np.flatnonzero(positive), np.flatnonzero(~positive)
            if len(ones) and len(zeros):
                if truth.weights is None:
                    # In order, each search starts where the last ended.
                    won = _beaten(np.sort(scores[ones]), scores[zeros], None).sum()
                else:
                    beaten = _beaten(scores[ones], scores[zeros], truth.weights[zeros])
                    won = np.vecdot(truth.weights[ones], beaten)
                areas.append(won / truth.total(positive) / truth.total(~positive))
        value = float(np.mean(areas)) if areas else math.nan
        return value if baseline is None else value - self.value(baseline, None, truth)

    @override
    def influence(self, predicted: Array, truth: Truth) -> Floats:
        """Return DeLong's parts (Biometrics, 1988)."""
        weights = np.ones(len(truth.y)) if truth.weights is None else truth.weights
        sides = [(s, own) for s, own in self._sides(predicted, truth) if 0 < own.sum() < len(own)]
        parts = np.zeros(len(weights))
        for scores, positive in sides:
            order = np.argsort(scores)
            ones, zeros = order[positive[order]], order[~positive[order]]
            for sign, own, others in ((1, ones, zeros), (-1, zeros, ones)):
                theirs = None if truth.weights is None else weights[others]
                shares = _beaten(scores[own], scores[others], theirs) / weights[others].sum()
                mean = np.average(shares, weights=weights[own])
                parts[own] += sign * (shares - mean) / weights[own].sum()
        return truth.by_unit(parts / len(sides))

    @override
    def estimand(
        self, predicted: Array, baseline: Array | None, truth: Truth, play: Play
    ) -> Estimand:
        paired, terms = baseline is not None, []
        others = self._sides(predicted if baseline is None else baseline, truth)
        for (scores, positive), (other, _) in zip(
            self._sides(predicted, truth), others, strict=True
        ):
            blocks = _blocks(positive, truth, play, paired=paired)
            top, bottom = _pairs(scores, positive, truth, blocks)
            top = top - _pairs(other, positive, truth, blocks)[0] if paired else top
            if truth.is_plain:
                top, bottom = top / np.maximum(bottom, 1), np.minimum(bottom, 1)
            limits, greatest = self.range(paired=paired), 1.0 if truth.is_plain else None
            top = top.clip(limits[0] * bottom, bottom)  # Sums of weights are rounded.
            terms.append(Term(top, bottom, limits, greatest, 1 / len(self.labels)))
        return Estimand(terms)


def _blocks(positive: Flags, truth: Truth, play: Play, *, paired: bool) -> Indices:
    """Deal the rows into blocks, which are the independent units."""
    if truth.groups is not None:
        size = max(round(math.sqrt(truth.units) / GROUP_DIVISOR), 2)
        return np.asarray(play.order[truth.groups] % max(truth.units // size, 1))
    # Given the labels, the rows of each are still independent. So each block gets some of both.
    sides = [play.order[own[play.order]] for own in (positive, ~positive)]
    rarer, blocks = min(map(len, sides)), np.empty(len(positive), np.int64)
    size = math.sqrt(rarer) / BLOCK_DIVISORS[paired] * (FIRST_LEVEL / play.level) ** 0.4
    count = max(rarer // max(round(size), 1), 1)
    for rows in sides:
        blocks[rows] = np.arange(len(rows)) % count
    return blocks


def _pairs(scores: Floats, positive: Flags, truth: Truth, blocks: Indices) -> Floats:
    """Return `_within` for the pairs of independent rows: those of one group are left out."""
    weights = np.ones(len(scores)) if truth.weights is None else truth.weights
    pairs = _within(scores, positive, weights, blocks)
    if truth.groups is not None:
        block_of = np.empty(truth.units, np.int64)
        block_of[truth.groups] = blocks
        related = _within(scores, positive, weights, truth.groups)
        pairs -= [np.bincount(block_of, own) for own in related]
    return np.maximum(pairs, 0)


class AUC(Measure):
    """The chance that a row with the higher label outscores one with the lower.

    With more labels it is the mean of each against the rest, as scikit-learn's `"ovr"`.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold
        As for `Accuracy`.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.final(th.AUC(th.Linear([1, 1], columns=[0, 1])))), 1)
    0.9
    """

    wants = "score"

    @override
    def _rule(self, context: Context) -> Rule:
        response = context.response
        return Ranking((1,) if response.binary else tuple(range(len(response.labels))))
