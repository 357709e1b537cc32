"""The area under the ROC curve."""

import math
from functools import partial

import numpy as np

from .._storage.sums import DOUBLE_ROUNDING
from .._types import Flags, Floats
from .base import Batch, Claims, Measured, Quiet, Study, playing_order
from .measures import Measure


class AUC(Measure):
    """The chance that a row with the higher label outscores one with the lower. See `Measure`.

    Its sample size is the count of the rarer label.
    """

    _wants = "score"

    def _scored(self, study: Study) -> tuple[tuple[Floats, Flags], tuple[Floats, Flags], list[str]]:
        train, holdout, private = study
        if private or train.groups is not None:
            raise ValueError(
                "AUC is no mean over rows, so a private or grouped guard cannot answer it"
            )
        positive = train._response.is_positive(train.y, "AUC") > 0
        training, held, names = self._predict(study)
        with Quiet():
            held = np.where(np.isnan(held), np.median(training, axis=0), held)
            return (
                (training, positive),
                (held, train._response.is_positive(holdout.y, "AUC") > 0),
                names,
            )

    @staticmethod
    def _disclosure(study: Study) -> tuple[str, float]:
        return f"label counts of {study.train.traits[0]}", math.log(len(study.holdout) + 1)

    def _measure(self, study: Study) -> Measured:
        training, held, names = self._scored(study)
        wins, losses = map(self._paired, _placements(*training))
        mean, trained = wins.mean(axis=0), min(len(wins), len(losses))
        variance = trained * (wins.var(axis=0) / len(wins) + losses.var(axis=0) / len(losses))
        units = int(min(held[1].sum(), (~held[1]).sum()))
        held_mean = self._paired(_placements(*held)[0]).mean(axis=0) if units else mean
        bounds = self._unit_bounds(len(names))
        batch = Batch(mean, variance, *bounds, held_mean, None, trained, units, DOUBLE_ROUNDING)
        return Measured(batch, partial(np.array, names, object), disclosure=self._disclosure(study))

    def _claims(self, study: Study) -> Claims:
        training, held, names = self._scored(study)
        pairs = (self._paired(_matched(*scored)) for scored in (training, held))
        return Claims(
            next(pairs),
            next(pairs),
            *self._unit_bounds(len(names)),
            np.array(names, object),
            self._disclosure(study),
        )


def _placements(scores: Floats, positive: Flags) -> tuple[Floats, Floats]:
    """For each row of either label, the share of the other label's rows that it beats."""

    def beaten(own: Floats, other: Floats) -> Floats:
        order, other, shares = np.argsort(own), np.sort(other), np.empty(len(own))
        shares[order] = other.searchsorted(own[order], "left") + other.searchsorted(
            own[order], "right"
        )
        return shares / (2 * len(other))

    pairs = [(column[positive], column[~positive]) for column in scores.T]
    return np.array([beaten(a, b) for a, b in pairs]).T, np.array(
        [beaten(b, a) for a, b in pairs]
    ).T


def _matched(scores: Floats, positive: Flags) -> Floats:
    """One matching of the two labels, whose pairs are independent."""
    ones, zeros = (part[playing_order(len(part))] for part in (scores[positive], scores[~positive]))
    count = min(len(ones), len(zeros))
    return np.asarray((ones[:count] > zeros[:count]) + (ones[:count] == zeros[:count]) / 2)
