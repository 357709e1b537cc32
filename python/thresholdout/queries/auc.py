"""The area under the ROC curve."""

from typing import NamedTuple

import numpy as np
from typing_extensions import override

from ..data.preprocessor import Encoded, Training
from ..matrix.sums import DOUBLE_ROUNDING
from ..mechanisms.confirmation import order_of_play
from ..mechanisms.thresholdout import Expected, Observed
from ..models.adapters import Predictors
from ..support.arrays import Flags, Floats
from .base import Prepared, PreparedClaims, Subject
from .measure import Measure, less_baseline, require_numbers


class Ranking(NamedTuple):
    """Models whose scores rank rows."""

    predictors: Predictors
    paired: bool

    def scores(self, rows: Encoded) -> tuple[Floats, Flags]:
        """Return each model's scores, and which rows have the higher label."""
        scores = self.predictors.predict(rows)
        require_numbers(scores)
        return scores, rows.response.is_positive(rows.data.y)


class AllPairs(NamedTuple):
    """The payload of a query."""

    ranking: Ranking

    def evaluate(self, rows: Encoded) -> Observed:
        """Return each model's AUC. Its sample size is the count of the rarer label."""
        scores, positive = self.ranking.scores(rows)
        units = int(min(positive.sum(), (~positive).sum()))
        wins = _placements(scores, positive) if units else np.zeros((1, scores.shape[1]))
        return Observed(
            less_baseline(wins, self.ranking.paired).mean(axis=0), None, units, DOUBLE_ROUNDING
        )


class MatchedPairs(NamedTuple):
    """The payload of claims."""

    ranking: Ranking

    def evaluate(self, rows: Encoded) -> Floats:
        """Return each model's outcome on independent pairs."""
        return _matched(*self.ranking.scores(rows), self.ranking.paired)


class AUC(Measure):
    """The chance that a row with the higher label outscores one with the lower.

    Its sample size is the count of the rarer label. A private or grouped guard refuses it.

    Parameters
    ----------
    model, baseline, columns, out_of_fold
        As for `Accuracy`.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.query(th.AUC(th.Linear([1, 1], columns=[0, 1])))), 1)
    0.9
    """

    wants = "score"

    def _ranking(self, train: Training) -> tuple[Subject, Ranking, Floats, Flags]:
        if train.samples.groups is not None:
            raise ValueError("AUC is no mean over rows, so a grouped guard cannot answer it")
        train.response.require_binary("AUC")
        adapted = self._adapt(train)
        subject = self._subject(adapted)._replace(discloses_label_counts=True)
        ranking = Ranking(adapted.predictors, self.is_paired)
        return subject, ranking, adapted.training, train.response.is_positive(train.data.y)

    @override
    def prepare(self, train: Training) -> Prepared:
        subject, ranking, scores, positive = self._ranking(train)
        wins, losses = (
            less_baseline(_placements(scores, own), self.is_paired) for own in (positive, ~positive)
        )
        # DeLong's variance (Biometrics, 1988), scaled to one row of the rarer label.
        units = min(len(wins), len(losses))
        variance = units * (wins.var(axis=0) / len(wins) + losses.var(axis=0) / len(losses))
        expected = Expected(wins.mean(axis=0), variance, *self._unit_bounds(len(variance)), units)
        return Prepared(subject, expected, AllPairs(ranking))

    @override
    def prepare_claims(self, train: Training) -> PreparedClaims:
        subject, ranking, scores, positive = self._ranking(train)
        training = _matched(scores, positive, self.is_paired)
        return PreparedClaims(
            subject, training, *self._unit_bounds(len(training)), MatchedPairs(ranking)
        )


def _placements(scores: Floats, chosen: Flags) -> Floats:
    """Return, for each chosen row and each model, the share of the other rows that it beats."""

    def beaten(own: Floats, other: Floats) -> Floats:
        order, other, counts = np.argsort(own), np.sort(other), np.empty(len(own))
        counts[order] = other.searchsorted(own[order], "left") + other.searchsorted(
            own[order], "right"
        )
        return counts / (2 * len(other))

    return np.array([beaten(column[chosen], column[~chosen]) for column in scores.T]).T


def _matched(scores: Floats, positive: Flags, paired: bool) -> Floats:
    """Return each model's outcomes on one matching of the two labels: independent pairs."""
    ones, zeros = (part[order_of_play(len(part))] for part in (scores[positive], scores[~positive]))
    count = min(len(ones), len(zeros))
    outcomes = (ones[:count] > zeros[:count]) + (ones[:count] == zeros[:count]) / 2
    return np.ascontiguousarray(less_baseline(outcomes, paired).T)
