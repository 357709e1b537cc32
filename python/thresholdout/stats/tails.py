"""P-values that hold their level where a sparse column meets a skewed or rare response."""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..support.arrays import Floats, Indices

# A saddlepoint costs in proportion to these counts. Rows are pooled into this many strata of log
# odds, across each of which the odds differ by about a fifth for ordinary covariates.
STRATA = 32
# An empirical law keeps this many residuals at each end exactly, as they rule the tail, and pools
# the rest. `tests/test_stepwise.py` checks the level that results.
EXTREMES, POOLS = 16, 32
# Floors for a divisor: as a share of the sum that it was left from, and where that may be 0 too.
EPSILON, TINY = 1e-16, 1e-300


class Law(NamedTuple):
    """Independent residuals: each row's stratum, and each stratum's values and probabilities."""

    strata: Indices
    values: Floats
    probabilities: Floats

    @staticmethod
    def bernoulli(probability: Floats) -> "Law":
        """Describe the residuals of a 0/1 response with these fitted probabilities."""
        odds = np.log(probability / (1 - probability))
        # Odds that agree within a thousandth need not all the strata.
        bins = ((odds - odds.min()) * (STRATA / max(np.ptp(odds), 1e-3))).astype(np.int64)
        strata = np.unique(bins, return_inverse=True)[1]
        mean = np.bincount(strata, probability) / np.bincount(strata)
        return Law(strata, np.column_stack([-mean, 1 - mean]), np.column_stack([1 - mean, mean]))

    @staticmethod
    def empirical(residuals: Floats) -> "Law":
        """Describe draws from the residuals themselves, as a shuffle would make."""
        ordered, count = np.sort(residuals), len(residuals)
        pools = np.arange(count)
        if count > 2 * EXTREMES + POOLS:
            middle = ordered[EXTREMES:-EXTREMES]
            places = (middle - middle[0]) / max(np.ptp(middle), TINY)
            pools[EXTREMES:-EXTREMES] = count + places * POOLS
        sizes = np.bincount(pools)
        values = np.bincount(pools, ordered)[sizes > 0] / sizes[sizes > 0]
        probabilities = sizes[sizes > 0] / count
        # Pooling loses a little variance.
        values *= np.sqrt(residuals.var() / (probabilities @ values**2))
        return Law(np.zeros(count, np.int64), values[None], probabilities[None])

    def log_p(self, columns: Floats, sizes: Floats) -> Floats:
        """Return the log probability that `abs(columns.T @ residuals)` reaches `sizes`."""
        return _core.saddlepoint_log_p(np.ascontiguousarray(columns.T), np.maximum(sizes, 0), *self)


def spacing(cells: Floats) -> Floats:
    """Return the step of a column with two values, or three evenly spaced; else 0."""
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    middle = (cells > low) & (cells < high)
    # The middle value may be off by ten times the rounding of an f32.
    uneven = (middle & (np.abs(cells - (low + high) / 2) > 1e-6 * (high - low))).any(axis=0)
    return np.where(uneven, 0.0, (high - low) / (1 + middle.any(axis=0)))
