"""The model of a target under the null hypothesis, and the checks that shape it.

The classical test takes the target to be linear in the covariates, with normal errors of one
spread. Each of those is checked, and is given up only where the data rejects it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.covariates import REDUNDANT, orthonormal, residual
from ..data.preprocessor import Training
from ..support.arrays import Flags, Floats, Indices
from ..support.caching import cached_property
from .tails import EPSILON, TINY, Law

# The chance that a check rejects an assumption that holds, and its two-sided normal quantile.
# Of four checks, an ordinary target then fails some less than once in a hundred.
CHECK_LEVEL, CHECK_Z = 0.002, 3.1
# A covariate may bend at its octiles, which in simulation brought a level of 39 to 97% to 2 to 6%.
KNOTS = np.arange(1, 8) / 8
# Products of covariates are checked for at most this many, which make 120 pairs.
MOST_MULTIPLIED = 16
# A curve is fitted only if it leaves this many degrees of freedom: the usual ten rows for a term.
LEAST_DEGREES = 10
# The spread is fitted in at most this many strata, of enough rows to know it within a tenth.
SPREAD_STRATA, STRATUM_ROWS = 16, 50
# A normal prior of 10 log odds keeps covariates that separate the labels finite. Such a fit creeps
# out by a unit a step, where others take about six steps to settle to half the digits of an f64.
RIDGE, MOST_STEPS, SETTLED = 1e-2, 100, 1e-8


class LogisticFit(NamedTuple):
    """A fit of 0 and 1 to a design whose first column is constant."""

    design: Floats
    effects: Floats
    residuals: Floats
    weights: Floats

    @staticmethod
    def of(design: Floats, y: Floats) -> "LogisticFit":
        """Fit by Newton's method, in steps of at most one unit of log odds."""
        effects = np.zeros(design.shape[1])
        effects[0] = np.log(y.mean() / (1 - y.mean()))
        ridge = np.diag([0.0, *[RIDGE] * (len(effects) - 1)])
        for _ in range(MOST_STEPS):
            probability = np.clip((1 + np.tanh(design @ effects / 2)) / 2, SETTLED, 1 - SETTLED)
            weights = probability * (1 - probability)
            curvature = design.T @ (design * weights[:, None]) + ridge
            step = np.linalg.solve(curvature, design.T @ (y - probability) - ridge @ effects)
            if np.abs(step).max() < SETTLED:
                break
            effects += step / max(1.0, np.abs(step).max())
        return LogisticFit(design, effects, y - probability, weights)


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
        curves = list(self._curves())
        self.curved = bool(curves)
        if curves:
            self._fit(orthonormal(np.column_stack([basis, *curves])))
            del self.gram, self.inverse  # They were cached for the straight fit.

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
        self.design = np.ones((len(basis), 1 + basis.shape[1]), order="F")
        self.design[:, 1:] = basis
        if self.binary:
            self.logistic = LogisticFit.of(self.design, self.y)
            self.residuals, self.weights = self.logistic.residuals, self.logistic.weights
        else:
            self.residuals, self.weights = residual(self.y, basis), self.design[:, 0]
        self.weighted = self.design * self.weights[:, None] if self.binary else self.design

    @cached_property
    def gram(self) -> Floats:
        """The weighted products of the design's columns."""
        return self.design.T @ self.weighted

    @cached_property
    def inverse(self) -> Floats:
        """The inverse of `gram`."""
        return np.asarray(np.linalg.pinv(self.gram, hermitian=True), np.float64)

    @cached_property
    def _continuous(self) -> list[Floats]:
        return [z for z in self.covariates.T if ((z > z.min()) & (z < z.max())).any()]

    def _curves(self) -> Iterator[Floats]:
        """Yield each way that the fit clearly bends: along a covariate, or with a pair of them."""
        lines = self.covariates.T
        multiplied = len(lines) if len(lines) <= MOST_MULTIPLIED else 0
        tests = 2 * len(self._continuous) + math.comb(multiplied, 2)
        limit = math.log(CHECK_LEVEL / max(tests, 1))
        for z in self._continuous:
            spline = _spline(z)
            gram, along = self._weigh(spline) @ spline.T, spline @ self.weighted
            left, scores = gram - along @ self.inverse @ along.T, spline @ self.residuals
            sizes, directions = np.linalg.eigh(left)
            new = sizes > REDUNDANT * gram.trace()
            explained = np.sum((scores @ directions[:, new]) ** 2 / sizes[new])
            # The square alone has the most power against a gentle curve.
            square = scores[0] ** 2 / max(left[0, 0], REDUNDANT * gram[0, 0])
            if min(self._log_p(square, 1), self._log_p(explained, new.sum())) < limit:
                yield spline.T if self._degrees_after(new.sum()) else spline[0]
        for at in range(1, multiplied):
            products = lines[:at] * lines[at]
            whole, along = np.vecdot(self._weigh(products), products), products @ self.weighted
            left = np.maximum(whole - np.vecdot(along @ self.inverse, along), REDUNDANT * whole)
            gains = (products @ self.residuals) ** 2 / np.where(left > 0, left, np.inf)
            yield from products[self._log_p(gains, 1) < limit]

    def _weigh(self, lines: Floats) -> Floats:
        return lines * self.weights if self.binary else lines

    def _degrees_after(self, terms: int) -> int:
        """Return the degrees of freedom that further terms would leave, or 0 if too few."""
        degrees = len(self.y) - self.design.shape[1] - terms
        return degrees if degrees >= LEAST_DEGREES else 0

    def _log_p(self, explained: Floats | float, terms: int) -> Floats:
        """Return the log p of the score test of further terms, given what they explain."""
        degrees = self._degrees_after(terms)
        left = self.residuals @ self.residuals - explained
        return _f_log_p(explained, terms, 1.0 if self.binary else left / max(degrees, 1), degrees)

    @cached_property
    def _fitted_variances(self) -> Floats | None:
        """Each row's variance, if Glejser's test finds that it changes with the covariates."""
        strata = min(len(self.y) // STRATUM_ROWS, SPREAD_STRATA)
        if self.binary or self.design.shape[1] == 1 or strata < 2:
            return None
        terms = np.vstack([self.design.T[1:], *(z * z for z in self._continuous)]).T
        sizes = np.abs(self.residuals) - np.abs(self.residuals).mean()
        terms -= terms.mean(axis=0)
        effects, _, rank, _ = np.linalg.lstsq(terms.T @ terms, sizes @ terms, rcond=REDUNDANT)
        fitted, degrees = terms @ effects, len(sizes) - rank - 1
        variance = np.square(sizes - fitted).sum() / max(degrees, 1)
        if _f_log_p(fitted @ fitted, int(rank), variance, degrees) >= math.log(CHECK_LEVEL):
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
        return self.weights if self.binary else self.weights * _mean_square(self.residuals)

    @cached_property
    def standard(self) -> Floats:
        """The residuals, each over its standard deviation."""
        varied = self.binary or self.unequal
        variances = self.variances if varied else _mean_square(self.residuals)
        return np.asarray(self.residuals * (1 / np.sqrt(np.maximum(variances, TINY))))

    @cached_property
    def squares(self) -> Floats:
        """The squares of `standard`."""
        return np.square(self.standard)

    @cached_property
    def shape(self) -> tuple[float, float]:
        """The skewness and the excess kurtosis of the residuals; zeros if they pass for normal."""
        squares, rows = self.squares, len(self.y)
        variance = squares.mean() or 1.0
        skewness = float(np.einsum("i,i", squares, self.standard) / rows / variance**1.5)
        kurtosis = float(np.einsum("i,i", squares, squares) / rows / variance**2 - 3)
        # The sample kurtosis has a long upper tail, which its logarithm shortens. Light tails of
        # the residuals only make the classical test cautious.
        skewed = abs(skewness) > CHECK_Z * math.sqrt(6 / rows)
        heavy = kurtosis > 3 * math.expm1(CHECK_Z * math.sqrt(24 / rows) / 3)
        return (skewness, kurtosis) if self.binary or skewed or heavy else (0.0, 0.0)

    @cached_property
    def law(self) -> Law:
        """The law of the residuals of a binary target, or of the `standard` ones of a quantity."""
        if self.binary:
            return Law.bernoulli(self.y - self.residuals)
        return Law.empirical(self.standard - self.standard.mean())


def _mean_square(values: Floats) -> float:
    # Not a matrix product: BLAS's threads would spin on while the next scan needs the cores.
    return float(np.einsum("i,i", values, values)) / len(values)


def _spline(z: Floats) -> Floats:
    """Return a line for each term: a square and a cube, which reach past the knots, then hinges."""
    lines = np.empty((2 + len(KNOTS), len(z)))
    np.multiply(np.square(z, out=lines[0]), z, out=lines[1])
    knots = np.sort(z)[(KNOTS * len(z)).astype(np.int64)]
    np.maximum(np.subtract(z, knots[:, None], out=lines[2:]), 0, out=lines[2:])
    return lines


def _f_log_p(
    explained: Floats | float, terms: int, variance: Floats | float, degrees: int
) -> Floats:
    if min(terms, degrees) < 1:
        return np.zeros(np.size(explained))
    statistics = explained / terms / np.maximum(variance, EPSILON * explained + TINY)
    return _core.fisher_log_p(np.atleast_1d(statistics), terms, degrees)
