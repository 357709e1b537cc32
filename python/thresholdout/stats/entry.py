"""The tests that a candidate must pass to enter."""

import math

import numpy as np

from .. import _core
from ..support.caching import cached_property
from .fit import Candidate, Fit, multiply
from .null import NullModel
from .robust import robust_log_p
from .tails import EPSILON, Law, spacing

# What rounding leaves of a perfect fit, as the target has a sum of squares of 1.
ROUNDING = 100 * EPSILON**2


class EntryTests:
    """For one step of a search. P-values are natural logarithms."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.response = fit, fit.train.response

    def statistic(self, candidate: Candidate) -> float:
        """Return the partial F."""
        gain = candidate.along**2
        return gain * (self.fit.degrees_of_freedom - 1) / max(self.fit.unexplained - gain, ROUNDING)

    def classical(self, candidate: Candidate) -> float:
        """Return the tail of the partial F."""
        t = np.sqrt([self.statistic(candidate)])
        return float(_core.student_log_p(t, self.fit.degrees_of_freedom - 1)[0])

    def robust(self, candidate: Candidate) -> float:
        """Return the tail that holds for a skewed response, and for all that a screen allows for.

        The fit fills missing cells in. But whether a cell is missing may itself go with the
        response, so the candidate must also pass on the rows where it is observed.
        """
        train, columns = self.fit.train, sorted(set(candidate.term))
        values = multiply(train.design.take(np.array(columns)), columns, [candidate.term])
        log_p = self._saddlepoint(candidate)
        if train.samples.groups is None and not train.basis.shape[1] and not np.isnan(values).any():
            return log_p
        return max(log_p, float(robust_log_p(self._null, values)[0]))

    @cached_property
    def _null(self) -> NullModel:
        return NullModel.of(self.fit.train, self.fit.basis.T * math.sqrt(len(self.fit.train)))

    def _saddlepoint(self, candidate: Candidate) -> float:
        """Return the tail of the candidate's product with residuals that are drawn afresh."""
        size = abs(candidate.along)
        if self.response.binary:
            step = spacing(self.fit.values([candidate.term]))[0] / candidate.parts[-1]
            size = size * self._to_unit_range - step / 2
        else:
            # Where the candidate's own rows stay noisier than the rest, discount it by as much.
            after = np.square(self.fit.residuals - candidate.along * candidate.unit)
            size /= math.sqrt(
                max(np.square(candidate.unit) @ after / max(after.mean(), ROUNDING), 1)
            )
        return float(self._law.log_p(candidate.unit[:, None], np.array([size]))[0])

    @property
    def _to_unit_range(self) -> float:
        return self.fit.scale / float(np.ptp(self.response.range))

    @cached_property
    def _law(self) -> Law:
        if not self.response.binary:
            return Law.empirical(self.fit.residuals)
        y = self.response.is_positive(self.response.y).astype(np.float64)
        fitted = y - self.fit.residuals * self._to_unit_range
        # A linear fit strays to 0 and 1, where a single case would seem impossible. So no row
        # gets under a quarter of a label's share; `tests/test_stepwise.py` checks the level.
        return Law.bernoulli(np.clip(fitted, y.mean() / 4, 1 - (1 - y.mean()) / 4))
