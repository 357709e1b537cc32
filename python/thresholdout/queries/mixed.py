"""The payloads of `confirm` and `replicate` under the mixed model."""

import math
from typing import NamedTuple

import numpy as np

from ..data.preprocessor import Encoded
from ..stats.mixed_scan import moved_log_odds, rescaled_log_p
from ..stats.ploidy import stored_per_copy
from ..structure.increments import JointModel
from ..support.arrays import Flags, Floats, Indices
from .bets import ColumnBets
from .replication import Figures

# The mixed model's test is at this share of a column's level, since its covariance is estimated.
MARGIN = 0.8


class MixedBets(NamedTuple):
    """A column must pass two tests. The bets need no model, and the model allows for relatives."""

    bets: ColumnBets
    model: JointModel

    def evaluate(self, rows: Encoded) -> Flags:
        """Return the verdict on each column."""
        from scipy.special import log_ndtr

        z = self.bets.signs * self.model.increments(self.bets.columns).z
        return self.bets.evaluate(rows) & (log_ndtr(-z) <= math.log(MARGIN) - self.bets.levels)


class MixedFigures(NamedTuple):
    """The figures of some distinct columns, from what the holdout adds to the training rows."""

    columns: Indices
    model: JointModel

    def evaluate(self, rows: Encoded) -> Floats:
        """Return a line for each column, with NaN for what these rows cannot tell."""
        from scipy.special import log_ndtr

        plain, found = Figures.of(rows, self.columns), self.model.increments(self.columns)
        stored = stored_per_copy(rows.design.variants)[self.columns]
        effect, se, size = found.effect * stored, found.se * stored, np.abs(found.effect / found.se)
        # A p that the plain test has raised, as for a rare variant, is raised in proportion.
        raised = rescaled_log_p(plain.log_p, size / np.abs(plain.effect / plain.se))
        log_p = np.maximum(log_ndtr(-size) + math.log(2), raised)
        odds = moved_log_odds(
            (plain.log_odds, plain.log_odds_se), (plain.effect, plain.se), (effect, se)
        )
        return Figures(effect, se, log_p, *odds, plain.lacking).lines()
