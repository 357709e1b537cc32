"""A scan under the mixed model.

Each part of the genome is scanned against what the model leaves of the trait without that part.
One ratio then turns least squares into the mixed model's test, as in BOLT-LMM (Loh et al., 2015).
"""

import math

import numpy as np
from typing_extensions import override

from .. import _core
from ..data.preprocessor import Preprocessor, Training
from ..data.targets import Targets
from ..structure.structure import Residuals, Structure
from ..support.arrays import Floats, Indices
from .association import Association
from .scan import Part, Scan, scan

Estimates = tuple[Floats, Floats]  # and their standard errors


def rescaled_log_p(log_p: Floats, factor: Floats | float) -> Floats:
    """Return the two-sided log p of a normal statistic `factor` times the one that has `log_p`."""
    from scipy.special import log_ndtr, ndtri_exp

    return np.asarray(log_ndtr(ndtri_exp(log_p - math.log(2)) * factor) + math.log(2))


def moved_log_odds(plain: Estimates, least_squares: Estimates, mixed: Estimates) -> Estimates:
    """Move log odds ratios by as many standard errors as the mixed model moves linear effects."""
    scale = plain[1] / least_squares[1]
    return plain[0] + scale * (mixed[0] - least_squares[0]), scale * mixed[1]


class _Rescaled:
    """The scan of one part against its residuals, with the mixed model's variance."""

    def __init__(self, inner: Scan, variance: float, information: float) -> None:
        fit = inner.fit
        residual = fit.trait_spread / (fit.degrees_of_freedom + fit.t**2)
        self._inner, self._factor = inner, np.sqrt(residual / variance / information)
        t = fit.t * self._factor
        spread = variance / information * (fit.degrees_of_freedom + t**2)
        self.fit, self.t = fit._replace(t=t, trait_spread=spread), inner.tested_t * self._factor

    def log_p(self, columns: Indices) -> Floats:
        log_p = rescaled_log_p(self._inner.log_p_of(columns), self._factor[columns])
        return np.maximum(log_p, _core.student_log_p(self.t[columns], self._inner.rows))


class MixedScan(Scan):
    """Its `columns` are those of the structure that the training rows have; by default all."""

    def __init__(
        self,
        train: Training,
        structure: Structure,
        residuals: Residuals,
        columns: Indices | None = None,
    ) -> None:
        self._structure, self._residuals = structure, residuals
        numbers = residuals.parts if columns is None else residuals.parts[columns]
        parts, eligible = [], np.empty(len(numbers))
        fit = Association(*np.empty((len(Association._fields), len(numbers))))
        for number in np.unique(numbers):
            own = np.flatnonzero(numbers == number)
            inner = _scanned(train, own, residuals.lines[number])
            test = _Rescaled(inner, residuals.variances[number], residuals.information)
            for field, values in zip((eligible, *fit), (inner.eligible, *test.fit), strict=True):
                field[own] = values
            parts.append(Part(own, test))
        self._describe(train, fit)
        self._parts, self.eligible, self.heritability = parts, eligible, residuals.heritability

    @override
    def again(self, rows: Training) -> Scan:
        return MixedScan(rows, self._structure, self._structure.residuals(rows, self._residuals))

    @override
    def _fitted_log_odds(self, columns: Indices) -> Floats:
        plain, mixed = _scanned(self.train, columns, self.train.y), self.fit.at(columns)
        (odds, se), linear = plain.log_odds_of(np.arange(len(columns))).T, plain.fit
        moved = moved_log_odds(
            (odds, se), (linear.t * linear.se, linear.se), (mixed.t * mixed.se, mixed.se)
        )
        return np.column_stack(moved)

    @override
    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_structure": None, "_residuals": None}


def _scanned(train: Training, columns: Indices, y: Floats) -> Scan:
    targets = Targets([train.response.name], y)
    data = train.data.replace(features=train.design.select(columns), targets=targets)
    return scan(Training(data, Preprocessor(data, None)))[0]
