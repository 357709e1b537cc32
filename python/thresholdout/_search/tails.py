"""P-values that hold their level where a sparse column meets a skewed or rare response."""

from typing import NamedTuple

import numpy as np

from .. import _core
from .._data.association import Association
from .._data.dataset import Dataset
from .._storage.block import DECODED_CELLS
from .._storage.sums import Request
from .._support import slices
from .._types import Flags, Floats, Indices

STRATA = 32
# An empirical law keeps this many residuals at each end exactly, and pools the rest.
EXTREMES, POOLS = 16, 32


class Law(NamedTuple):
    """Independent residuals: each row's stratum, and each stratum's values and chances."""

    strata: Indices
    values: Floats
    chances: Floats

    @staticmethod
    def of_coins(chance: Floats) -> "Law":
        """The residuals of a 0/1 response with these fitted chances."""
        odds = np.log(chance / (1 - chance))
        bins = ((odds - odds.min()) * (STRATA / max(np.ptp(odds), 1e-3))).astype(np.int64)
        strata = np.unique(bins, return_inverse=True)[1]
        mean = np.bincount(strata, chance) / np.bincount(strata)
        return Law(strata, np.column_stack([-mean, 1 - mean]), np.column_stack([1 - mean, mean]))

    @staticmethod
    def of_sample(residuals: Floats) -> "Law":
        """Draws from the residuals themselves, as a shuffle would make."""
        ordered, count = np.sort(residuals), len(residuals)
        pools = np.arange(count)
        if count > 2 * EXTREMES + POOLS:
            middle = ordered[EXTREMES:-EXTREMES]
            pools[EXTREMES:-EXTREMES] = count + (middle - middle[0]) * POOLS / max(
                np.ptp(middle), 1e-300
            )
        sizes = np.bincount(pools)
        values, chances = (
            np.bincount(pools, ordered)[sizes > 0] / sizes[sizes > 0],
            sizes[sizes > 0] / count,
        )
        values *= np.sqrt(residuals.var() / (chances @ values**2))
        return Law(np.zeros(count, np.int64), values[None], chances[None])

    def log_p(self, columns: Floats, sizes: Floats) -> Floats:
        """The log of the chance that `columns.T @ residuals` reaches `sizes`, on either side."""
        return _core.saddlepoint_log_p(np.ascontiguousarray(columns.T), np.maximum(sizes, 0), *self)


def spacing(cells: Floats) -> Floats:
    """The step between the values of a column that takes two, or three evenly spaced; else 0."""
    low, high = np.fmin.reduce(cells), np.fmax.reduce(cells)
    middle = (cells > low) & (cells < high)
    uneven = (middle & (np.abs(cells - (low + high) / 2) > 1e-6 * (high - low))).any(axis=0)
    return np.where(uneven, 0.0, (high - low) / (1 + middle.any(axis=0)))


def column_log_p(data: Dataset, fit: Association) -> Floats:
    """Student's p; for a binary trait, that of the logistic score test where it is larger."""
    log_p = _core.student_log_p(fit.t, fit.freedom)
    response, basis = data._response, data._adjustment.basis
    if not response.binary:
        return log_p
    y = response.is_positive(data.y, "this test")
    doubtful = np.flatnonzero(np.abs(fit.t) > 2)
    if not basis.shape[1] and len(doubtful):
        doubtful = doubtful[_far_from_normal(data, fit, y.mean())[doubtful]]
    design = np.column_stack([np.ones(len(y)), basis])
    chance = _logistic_chances(design, y)
    law, weighted = Law.of_coins(chance), design * (chance * (1 - chance))[:, None]
    projection = np.linalg.pinv(design.T @ weighted) @ weighted.T
    for part in slices(len(doubtful), DECODED_CELLS // 16 // len(y)):
        columns = doubtful[part]
        cells = data.take(columns)
        step = spacing(cells)
        np.copyto(cells, fit.mean[columns], where=np.isnan(cells))
        cells -= (cells.T @ projection.T @ design.T).T
        # Half a step corrects for the sum's moving in steps.
        log_p[columns] = np.maximum(
            log_p[columns], law.log_p(cells, np.abs((y - chance) @ cells) - step / 2)
        )
    return log_p


def _far_from_normal(data: Dataset, fit: Association, share: float) -> Flags:
    """Whether the skew or the kurtosis of a column's sum could move its p by more than a tenth."""
    sums = data._sums(Request(extremes=True))
    leverage = np.abs(fit.t) * np.maximum(-sums.least, sums.greatest) / np.sqrt(fit.spread)
    variance = share * (1 - share)
    skew, kurtosis = abs(1 - 2 * share) / np.sqrt(variance), abs(1 / variance - 6)
    return np.asarray(fit.t**2 * (leverage * skew / 6 + leverage**2 * kurtosis / 24) > 0.1)


def _logistic_chances(design: Floats, y: Floats) -> Floats:
    """Newton's method. A slight ridge keeps covariates that separate the labels finite."""
    effects = np.zeros(design.shape[1])
    effects[0] = np.log(y.mean() / (1 - y.mean()))
    ridge = np.diag([0.0, *[1e-2] * (len(effects) - 1)])
    for _ in range(100):
        chance = np.clip((1 + np.tanh(design @ effects / 2)) / 2, 1e-8, 1 - 1e-8)
        curvature = design.T @ (design * (chance * (1 - chance))[:, None]) + ridge
        step = np.linalg.solve(curvature, design.T @ (y - chance) - ridge @ effects)
        if np.abs(step).max() < 1e-8:
            break
        effects += step / max(1.0, np.abs(step).max())
    return np.asarray(chance)
