"""P-values that hold their level where a sparse column meets a skewed or rare response."""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.preprocessor import Training
from ..matrix.block import DECODED_CELLS
from ..matrix.sums import Request
from ..support.arrays import Flags, Floats, Indices, slices
from .association import Association

# A saddlepoint costs in proportion to these counts. Rows are pooled into this many strata of log
# odds, across each of which the odds differ by about a fifth for ordinary covariates.
STRATA = 32
# An empirical law keeps this many residuals at each end exactly, as they rule the tail, and pools
# the rest. `tests/test_stepwise.py` checks the level that results.
EXTREMES, POOLS = 16, 32
# Within two standard deviations the normal tail is good enough, as in SAIGE (Zhou et al., 2018).
NORMAL_WITHIN = 2


class Law(NamedTuple):
    """Independent residuals: each row's stratum, and each stratum's values and probabilities."""

    strata: Indices
    values: Floats
    probabilities: Floats

    @staticmethod
    def bernoulli(probability: Floats) -> "Law":
        """Describe the residuals of a 0/1 response with these fitted probabilities."""
        odds = np.log(probability / (1 - probability))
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
            pools[EXTREMES:-EXTREMES] = count + (middle - middle[0]) * POOLS / max(
                np.ptp(middle), 1e-300
            )
        sizes = np.bincount(pools)
        values, probabilities = (
            np.bincount(pools, ordered)[sizes > 0] / sizes[sizes > 0],
            sizes[sizes > 0] / count,
        )
        values *= np.sqrt(residuals.var() / (probabilities @ values**2))
        return Law(np.zeros(count, np.int64), values[None], probabilities[None])

    def log_p(self, columns: Floats, sizes: Floats) -> Floats:
        """Return the log probability that `abs(columns.T @ residuals)` reaches `sizes`."""
        return _core.saddlepoint_log_p(np.ascontiguousarray(columns.T), np.maximum(sizes, 0), *self)


def spacing(cells: Floats) -> Floats:
    """Return the step of a column with two values, or three evenly spaced; else 0."""
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    middle = (cells > low) & (cells < high)
    uneven = (middle & (np.abs(cells - (low + high) / 2) > 1e-6 * (high - low))).any(axis=0)
    return np.where(uneven, 0.0, (high - low) / (1 + middle.any(axis=0)))


def column_log_p(train: Training, fit: Association) -> Floats:
    """Return the log of Student's p; for a binary trait, of the logistic score test's if larger."""
    log_p = _core.student_log_p(fit.t, fit.degrees_of_freedom)
    response, basis = train.response, train.basis
    if not response.binary:
        return log_p
    y = response.is_positive(train.data.y).astype(np.float64)
    doubtful = np.flatnonzero(np.abs(fit.t) > NORMAL_WITHIN)
    if not basis.shape[1] and len(doubtful):
        doubtful = doubtful[_far_from_normal(train, fit, y.mean())[doubtful]]
    design = np.column_stack([np.ones(len(y)), basis])
    probability = _logistic_probabilities(design, y)
    law, weighted = Law.bernoulli(probability), design * (probability * (1 - probability))[:, None]
    projection = np.linalg.pinv(design.T @ weighted) @ weighted.T
    # A sixteenth of the usual block stays in the second-level cache through all these passes.
    for part in slices(len(doubtful), DECODED_CELLS // 16 // len(y)):
        columns = doubtful[part]
        cells = train.design.take(columns)
        step = spacing(cells)
        np.copyto(cells, fit.mean[columns], where=np.isnan(cells))
        cells -= (cells.T @ projection.T @ design.T).T
        # Half a step corrects for the sum's moving in steps.
        log_p[columns] = np.maximum(
            log_p[columns], law.log_p(cells, np.abs((y - probability) @ cells) - step / 2)
        )
    return log_p


def _far_from_normal(train: Training, fit: Association, share: float) -> Flags:
    """Tell whether the skew or the kurtosis of a column's sum could move its p by over a tenth."""
    sums = train.design.finite_sums(Request(extremes=True))
    leverage = np.abs(fit.t) * np.maximum(-sums.least, sums.greatest) / np.sqrt(fit.spread)
    variance = share * (1 - share)
    skew, kurtosis = abs(1 - 2 * share) / np.sqrt(variance), abs(1 / variance - 6)
    return np.asarray(fit.t**2 * (leverage * skew / 6 + leverage**2 * kurtosis / 24) > 0.1)


def _logistic_probabilities(design: Floats, y: Floats) -> Floats:
    """Fit by Newton's method. A slight ridge keeps covariates that separate the labels finite."""
    effects = np.zeros(design.shape[1])
    effects[0] = np.log(y.mean() / (1 - y.mean()))
    ridge = np.diag([0.0, *[1e-2] * (len(effects) - 1)])
    for _ in range(100):
        probability = np.clip((1 + np.tanh(design @ effects / 2)) / 2, 1e-8, 1 - 1e-8)
        curvature = design.T @ (design * (probability * (1 - probability))[:, None]) + ridge
        step = np.linalg.solve(curvature, design.T @ (y - probability) - ridge @ effects)
        if np.abs(step).max() < 1e-8:
            break
        effects += step / max(1.0, np.abs(step).max())
    return np.asarray(probability)
