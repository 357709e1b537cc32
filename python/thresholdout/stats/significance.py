"""The p-values of a screen: the classical ones, unless the data puts them in doubt."""

import math

import numpy as np

from .. import _core
from ..data.covariates import REDUNDANT, residual
from ..data.preprocessor import Training
from ..matrix.block import DECODED_CELLS
from ..matrix.sums import Request
from ..support.arrays import Flags, Floats, Indices, slices
from ..support.caching import cached_property
from .association import Association, associate_given
from .logistic import ScoreTests
from .null import LEAST_DEGREES, NullModel
from .robust import CLEAR, DECISIVE_T, GAPPY, MATERIAL, is_suspect, robust_log_p

# Within two standard deviations the normal tail is good enough, as in SAIGE (Zhou et al., 2018).
NORMAL_WITHIN = 2


def tolerance(t: Floats) -> Floats:
    """Return the rise in a log p that is too small to give up the classical test for."""
    return np.asarray(MATERIAL * np.maximum(np.abs(t) / DECISIVE_T, 1) ** 2)


class Significance:
    """Tests columns of one scan. A column's p does not depend on which others are asked for."""

    def __init__(self, train: Training, fit: Association) -> None:
        self.train, self.fit = train, fit

    @cached_property
    def _null(self) -> NullModel:
        return NullModel.of(self.train)

    @cached_property
    def _unbent(self) -> Association:
        """The fit given the covariates' curves too, whose bias can hide an effect or feign one."""
        null, y = self._null, self.train.y
        if not null.curved or len(y) - null.design.shape[1] < LEAST_DEGREES:
            return self.fit
        basis = null.design[:, 1:]
        if residual(y, basis).var() <= REDUNDANT * y.var():
            return self.fit
        fit = associate_given(self.train, basis)
        # A column that the curves explain in full has shown nothing.
        t = np.where(np.isnan(self.fit.t), np.nan, np.nan_to_num(fit.t))
        return fit._replace(t=t, degrees_of_freedom=np.maximum(fit.degrees_of_freedom, 1))

    @property
    def t(self) -> Floats:
        """For each column, a t whose normal tail is at most its p."""
        return self._unbent.t

    def log_p(self, columns: Indices) -> Floats:
        """Return the log of Student's p, or of the robust test's if that is materially larger."""
        t = np.abs(self.t[columns])
        log_p = _core.student_log_p(t, self._unbent.degrees_of_freedom[columns])
        places = np.flatnonzero(t > NORMAL_WITHIN)
        if len(places) and self._is_logistic:
            normal, doubtful = self._score_tests(columns[places])
            log_p[places] = np.where(doubtful, log_p[places], np.maximum(log_p[places], normal))
            places = places[doubtful]
        elif len(places):
            places = places[self._in_doubt(columns[places])]
        # A sixteenth of the usual block stays in the second-level cache through all the passes.
        for part in slices(len(places), DECODED_CELLS // 16 // len(self.train)):
            at = places[part]
            robust = robust_log_p(self._null, self.train.design.take(columns[at]))
            # A binary target has no classical p to keep: plink2's would be a logistic one.
            least = 0 if self._null.binary else tolerance(t[at])
            log_p[at] = np.where(robust - log_p[at] > least, robust, log_p[at])
        return log_p

    @property
    def _is_logistic(self) -> bool:
        null = self._null
        return null.binary and null.design.shape[1] > 1 and null.groups is None

    def _score_tests(self, columns: Indices) -> tuple[Floats, Flags]:
        """Return the logistic score test's normal log p, and whether its true tail may differ."""
        rising, places = np.unique(columns, return_inverse=True)
        z, _, skewness, unusual = ScoreTests.of(self.train.design, rising, self._null.logistic)
        # The terms of Edgeworth's series, for a two-sided p.
        shift = (skewness * z**3 / 6) ** 2 / 2 + skewness**2 * z**4 / 24
        log_p = _core.student_log_p(z, len(self.train))
        return log_p[places], (unusual | ~(shift < MATERIAL / 2))[places]

    def _in_doubt(self, columns: Indices) -> Flags:
        """Tell from sums alone, without decoding them, which columns may need the robust test."""
        null, fit = self._null, self.fit.at(columns)
        if null.curved or null.unequal or null.groups is not None:
            return np.ones(len(columns), bool)
        t, (skewness, kurtosis) = np.abs(fit.t), np.abs(null.shape)
        shaped = bool(skewness or kurtosis)
        weights = None if null.binary else null.squares[None]
        request = Request(weights, squared=int(not null.binary), extremes=shaped)
        sums = self.train.design.finite_sums(request._replace(rough=request.vectors), columns)
        if null.binary:
            # Missing cells may hide a rarer label than the moments tell of.
            doubtful = fit.n < len(self.train)
        else:
            # The share by which White's variance passes the classical one, less the twice r^2 that
            # the effect of a normal column adds to it.
            excess = (sums.quadratic[:, 0] - sums.squares) / fit.spread - 2 * t**2 / (t**2 + fit.n)
            # Its standard error is at least the root of 2 / n, for any genotype.
            least = 0 if is_suspect(null) else CLEAR * math.sqrt(2 / len(self.train))
            t = np.minimum(t, DECISIVE_T)
            doubtful = (excess > least) & (t**2 / 2 * excess > MATERIAL)
            doubtful |= fit.n < (1 - GAPPY) * len(self.train)
        if shaped:
            # The greatest cell bounds the terms of Edgeworth's series. Half is a margin.
            reach = t * np.maximum(-sums.least, sums.greatest) / np.sqrt(fit.spread)
            doubtful |= t**2 * (reach * skewness / 6 + reach**2 * kurtosis / 24) > MATERIAL / 2
        return np.asarray(doubtful)
