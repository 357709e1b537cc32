"""The model of a target under the null hypothesis, and the checks that shape it.

The classical test takes the target to be linear in the covariates, with normal errors of one
spread. Each of those is checked, and is given up only where the data rejects it.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from .. import _core
from ..data.covariates import REDUNDANT, orthonormal, residual
from ..data.preprocessor import Training
from ..support.arrays import Flags, Floats, Indices
from ..support.caching import cached_property
from .tails import Law

# The chance that a check rejects an assumption that holds, and its two-sided normal quantile. So
# about one ordinary target in 200 fails any. `tests/test_levels.py` measures the levels that result.
CHECK_LEVEL, CHECK_Z = 0.002, 3.1
# A covariate may bend at its octiles, which in simulation brought a level of 39 to 97% to 2 to 6%.
KNOTS = np.arange(1, 8) / 8
# Products of covariates are checked for at most this many, which make 120 pairs.
MOST_MULTIPLIED = 16
# A curve is fitted only where it leaves this many degrees of freedom to judge it by.
LEAST_DEGREES = 10
# The spread is fitted in at most this many strata, of enough rows to know it within a tenth.
SPREAD_STRATA, STRATUM_ROWS = 16, 50


class NullModel:
    """A fit of the target to all but the column under test: logistic if it is binary.

    `basis` is orthonormal, and spans the `covariates`. `groups` has a number for each row.
    """

    def __init__(
        self, y: Floats, basis: Floats, covariates: Floats, groups: Indices | None, *, binary: bool
    ) -> None:
        self.y, self.covariates, self.groups, self.binary = y, covariates, groups, binary
        self._basis = basis
        self._fit(basis)
        curves = [curve for curve, log_p in self._curves() if log_p < math.log(CHECK_LEVEL)]
        self.curved = bool(curves)
        if curves:
            self._fit(orthonormal(np.column_stack([basis, *curves])))

    @staticmethod
    def of(train: Training, basis: Floats | None = None) -> "NullModel":
        """Fit the target to the covariates, or to a `basis` that has further terms."""
        response, samples = train.response, train.samples
        dependent = samples.groups is not None and samples.units < len(train)
        return NullModel(
            response.is_positive(train.data.y).astype(np.float64) if response.binary else train.y,
            train.basis if basis is None else basis,
            train.preprocessor.covariates.standard(samples.covariates, len(train)),
            samples.groups.codes if samples.groups and dependent else None,
            binary=response.binary,
        )

    def at(self, rows: Flags) -> "NullModel":
        """Fit again to some of the rows."""
        return NullModel(
            self.y[rows],
            orthonormal(self._basis[rows]),
            self.covariates[rows],
            None if self.groups is None else self.groups[rows],
            binary=self.binary,
        )

    def _fit(self, basis: Floats) -> None:
        self.design = np.column_stack([np.ones(len(basis)), basis])
        if self.binary:
            self._probability = _logistic_probabilities(self.design, self.y)
            self.residuals = self.y - self._probability
            self.weights = self._probability * (1 - self._probability)
        else:
            self.residuals, self.weights = residual(self.y, basis), np.ones(len(basis))
        self.weighted = self.design * self.weights[:, None] if self.binary else self.design
        self.gram = self.design.T @ self.weighted
        self.inverse = np.linalg.pinv(self.gram, hermitian=True)

    @cached_property
    def _continuous(self) -> list[Floats]:
        return [z for z in self.covariates.T if ((z > z.min()) & (z < z.max())).any()]

    def _curves(self) -> Iterator[tuple[Floats, float]]:
        """Yield each way that the fit might bend, with its log p, corrected for their number."""
        count = self.covariates.shape[1]
        pairs = list(combinations(self.covariates.T, 2)) if count <= MOST_MULTIPLIED else []
        tests = math.log(max(2 * len(self._continuous) + len(pairs), 1))
        for z in self._continuous:
            knots = np.sort(z)[(KNOTS * len(z)).astype(np.int64)]
            # Powers follow a curve past the last knots. The square alone has the most power.
            spline = np.vstack([z * z, z * z * z, np.maximum(z - knots[:, None], 0)]).T
            log_p = min(self._log_p_of(part, self.residuals) for part in (spline[:, :1], spline))
            yield spline if self._has_room_for(spline) else spline[:, :1], log_p + tests
        for one, other in pairs:
            product = (one * other)[:, None]
            yield product, self._log_p_of(product, self.residuals) + tests

    def _has_room_for(self, terms: Floats) -> bool:
        return len(terms) - self.design.shape[1] - terms.shape[1] >= LEAST_DEGREES

    def _log_p_of(self, terms: Floats, residuals: Floats) -> float:
        """Return the log p of the score test that further terms explain some of `residuals`."""
        if not self._has_room_for(terms):
            return 0.0
        along = terms.T @ self.weighted
        gram = terms.T @ (terms * self.weights[:, None] if self.binary else terms)
        sizes, directions = np.linalg.eigh(gram - along @ self.inverse @ along.T)
        new = sizes > REDUNDANT * gram.trace()
        explained = float(np.sum((residuals @ terms @ directions[:, new]) ** 2 / sizes[new]))
        degrees = len(terms) - self.design.shape[1] - new.sum()
        variance = 1.0 if self.binary else (residuals @ residuals - explained) / degrees
        return _f_log_p(explained, new.sum(), variance, degrees)

    @cached_property
    def _fitted_variances(self) -> Floats | None:
        """Each row's variance, if Glejser's test finds that it changes with the covariates."""
        strata = min(len(self.y) // STRATUM_ROWS, SPREAD_STRATA)
        if self.binary or self.design.shape[1] == 1 or strata < 2:
            return None
        terms = np.column_stack([self.design[:, 1:], *(z * z for z in self._continuous)])
        sizes = np.abs(self.residuals) - np.abs(self.residuals).mean()
        terms -= terms.mean(axis=0)
        effects, _, rank, _ = np.linalg.lstsq(terms.T @ terms, sizes @ terms, rcond=REDUNDANT)
        fitted, degrees = terms @ effects, len(sizes) - rank - 1
        variance = np.square(sizes - fitted).sum() / max(degrees, 1)
        if _f_log_p(fitted @ fitted, rank, variance, degrees) >= math.log(CHECK_LEVEL):
            return None
        # Rounding must not part rows that have the same covariates.
        fitted = np.round(fitted / fitted.std(), 6)
        cuts = np.sort(fitted)[np.arange(1, strata) * len(fitted) // strata]
        places = np.searchsorted(cuts, fitted) + np.searchsorted(cuts, fitted, side="right")
        stratum = np.unique(places, return_inverse=True)[1]
        # One row of the common variance keeps a stratum of a few rows from seeming exact.
        squares = np.square(self.residuals)
        totals = np.bincount(stratum, squares) + squares.mean()
        return np.asarray(totals / (np.bincount(stratum) + 1))[stratum]

    @property
    def unequal(self) -> bool:
        """Whether the spread of a quantity changes with the covariates."""
        return self._fitted_variances is not None

    @cached_property
    def variances(self) -> Floats:
        """The variance of each row's residual."""
        if self._fitted_variances is not None:
            return self._fitted_variances
        return self.weights if self.binary else self.weights * np.square(self.residuals).mean()

    @cached_property
    def standard(self) -> Floats:
        """The residuals, each over its standard deviation."""
        return np.asarray(self.residuals / np.sqrt(np.maximum(self.variances, 1e-300)))

    @cached_property
    def shape(self) -> tuple[float, float]:
        """The skewness and the excess kurtosis of the residuals; zeros if they pass for normal."""
        squares, rows = np.square(self.standard), len(self.y)
        variance = squares.mean() or 1.0
        skewness = float(np.einsum("i,i", squares, self.standard) / rows / variance**1.5)
        kurtosis = float(np.einsum("i,i", squares, squares) / rows / variance**2 - 3)
        # The sample kurtosis has a long upper tail, which its logarithm shortens. Light tails of
        # the residuals only make the classical test cautious.
        normal = abs(skewness) < CHECK_Z * math.sqrt(6 / rows) and kurtosis < 3 * math.expm1(
            CHECK_Z * math.sqrt(24 / rows) / 3
        )
        return (0.0, 0.0) if normal and not self.binary else (skewness, kurtosis)

    @cached_property
    def law(self) -> Law:
        """The law of the residuals of a binary target, or of the `standard` ones of a quantity."""
        if self.binary:
            return Law.bernoulli(self._probability)
        return Law.empirical(self.standard - self.standard.mean())


def _f_log_p(explained: float, terms: float, variance: float, degrees: float) -> float:
    if min(terms, degrees) < 1:
        return 0.0
    statistic = explained / terms / max(variance, 1e-15 * explained, 1e-300)
    return float(_core.fisher_log_p(np.array([statistic]), terms, degrees)[0])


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
