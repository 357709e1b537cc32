"""A score test of columns against a null model, which holds where the classical test may not.

Its variance is the model's; or a sandwich, for groups and for a column whose own rows are noisier.
Its tail is Student's; or a saddlepoint's, where the score is far from normal.
"""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.covariates import REDUNDANT
from ..data.samples import Groups
from ..matrix.block import Dense
from ..matrix.sums import Variables
from ..support.arrays import Flags, Floats, Indices
from ..support.caching import cached_property
from .null import CHECK_Z, NullModel
from .tails import TINY, spacing

# A doubt matters if it could move the log of p by this much, which is a fifth of p. It is judged at
# no more than this t, the genome-wide 5e-8: far beyond it any trifle moves p, and no verdict.
MATERIAL, DECISIVE_T = 0.2, 5.5
# A column gets a null model of its own if its missing cells move the residual variance this much.
# Chance does that only where a good part of the cells is missing, so few columns pay for a fit.
REFITTED = 0.1
# Cells that go missing with the target matter from this share on. In `tests/test_levels.py` twice
# as many raise a score's variance by about 6%, and half of that is not material.
GAPPY = 0.1
# Levene's test finds a column's rows noisier at a z of CERTAIN; or of CLEAR, if they also raise its
# variance by the factor LARGE. A heritable trait has slight differences at many variants: on the
# mouse data z reaches 6.9, and beyond 4.5 the factor reaches 1.45.
CERTAIN, CLEAR, LARGE = 7.0, 4.5, 1.5
# A z of SUSPECT is enough once the target has shown unequal spread, or a kurtosis above HEAVY,
# which blunts the test. `tests/test_levels.py` measures the levels that result.
SUSPECT, HEAVY = 1.5, 1.0
# A unit that the fit passes through has no residual to scale up. This floor leaves it about one
# degree of freedom, so its exact value does not matter.
LEAST_KEPT = 0.01


def is_suspect(null: NullModel) -> bool:
    """Tell whether slight evidence is enough to take a column's rows for noisier."""
    return null.unequal or null.shape[1] > HEAVY


def robust_log_p(null: NullModel, cells: Floats) -> Floats:
    """Return the log p of each column of `cells`, on the rows where it is observed."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = _Scores(null, cells)
        log_p = scores.log_p()
        for at in scores.unusual().tolist():
            rows = ~np.isnan(cells[:, at])
            if np.ptp(null.y[rows]) > 0:
                log_p[at] = _Scores(null.at(rows), cells[rows, at, None]).log_p()[0]
    # A column that the null model explains in full has shown nothing.
    return np.nan_to_num(log_p, nan=0.0)


class _Sandwich(NamedTuple):
    """A score's variance, from the residuals of independent units: rows, or groups.

    Residuals are scaled up for leverage, and the degrees of freedom are Satterthwaite's, after
    Bell and McCaffrey.
    """

    variance: Floats
    degrees: Floats
    design_effect: Floats  # that the correlation within groups leads one to expect
    shares: Floats  # each unit's, of the variance
    leverage: Floats  # of the covariates, on each unit
    kept: Floats  # what the fit leaves of each unit's variance

    def matched(self, t: Floats) -> Floats:
        """Return the t whose tail under Student's law is that of `t` under the variance's own.

        That law is a weighted sum of chi-squares. Satterthwaite's fits it at its centre, and far
        out makes p a hundred times too large if a few groups dominate. So match the moment
        generating functions at `t` instead, which for equal groups changes nothing.
        """
        stretch = np.square(t)[:, None] * self.shares / self.kept
        log_determinant = ((1 - self.leverage) * np.log1p(stretch)).sum(axis=1)
        log_determinant += np.log((self.shares / (1 + stretch)).sum(axis=1))
        # The cap keeps the exponential finite.
        exponent = np.clip(log_determinant / self.degrees, 0, -np.log(TINY) / 2)
        return np.asarray(np.maximum(np.sqrt(self.degrees * np.expm1(exponent)), np.abs(t)))


class _Scores:
    """Arrays have a line for each column, with zeros at its missing cells."""

    def __init__(self, null: NullModel, cells: Floats) -> None:
        self.null, self.cells = null, cells
        missing = np.isnan(cells.T)
        self.present: Flags | None = ~missing if missing.any() else None
        self.n = len(cells) - np.count_nonzero(missing, axis=1)
        self.degrees = np.maximum(self.n - null.design.shape[1] - 1.0, 1)
        centred = np.where(missing, 0.0, cells.T)
        centred = self._observed(centred - (centred.sum(axis=1) / self.n)[:, None])
        self.left = self._observed(centred - self._fitted(centred @ null.weighted))
        self.squares = np.square(self.left)
        self.information = self.squares @ null.weights
        varies = self.information > REDUNDANT * (np.square(centred) @ null.weights)
        self.score = np.where(varies, self.left @ null.residuals, np.nan)

    def _observed(self, values: Floats) -> Floats:
        return values if self.present is None else values * self.present

    def _total(self, values: Floats) -> Floats:
        """Sum a vector over each column's rows."""
        return np.full(len(self.n), values.sum()) if self.present is None else self.present @ values

    @cached_property
    def _grams(self) -> Floats:
        """The null model's Gram matrix, on each column's rows."""
        null, size = self.null, self.null.design.shape[1]
        variables = Variables(
            np.ascontiguousarray(null.design * null.weights[:, None] ** 0.5), size
        )
        records = Dense(self.cells).missing_grams(None, np.arange(len(self.n)), variables)
        missing, (down, across) = np.empty((len(self.n), size, size)), np.tril_indices(size)
        missing[:, down, across] = missing[:, across, down] = records
        # The ridge stands in for dropping a covariate that is redundant on those rows.
        return np.asarray(null.gram - missing + np.diag(REDUNDANT * null.gram.diagonal()))

    def _fitted(self, products: Floats) -> Floats:
        """Return the least-squares fit of each line, from its products with the design."""
        if self.present is None:
            return products @ self.null.inverse @ self.null.design.T
        effects = np.linalg.solve(self._grams, products[..., None])[..., 0]
        return np.asarray(effects @ self.null.design.T)

    def unusual(self) -> Indices:
        """Return the columns whose rows differ too much from the rest to share their model."""
        squares = np.square(self.null.residuals)
        apart = np.abs(self._total(squares) / self.n / squares.mean() - 1) > REFITTED
        return np.flatnonzero(apart & ~np.isnan(self.score))

    @cached_property
    def _after(self) -> Floats:
        """The residuals once the column is fitted too."""
        null, fitted = self.null, self.left * (self.score / self.information)[:, None]
        if self.present is not None:
            fitted += self._fitted((self.present * null.residuals) @ null.design)
        return self._observed(null.residuals - fitted * null.weights)

    @cached_property
    def _shares(self) -> Floats:
        """Each row's share of the score's variance, under the model."""
        parts = self.squares * self.null.variances
        return np.asarray(parts / parts.sum(axis=1, keepdims=True))

    def log_p(self) -> Floats:
        null = self.null
        variance = self.squares @ null.variances
        if not null.binary:
            left = np.vecdot(self._after, self._after)
            variance *= left / self._total(null.variances) * self.n / self.degrees
        if null.groups is not None:
            sandwich = self._sandwich(Groups(null.groups))
            # The variance of a binary row follows its mean, so only the design effect is news.
            unclustered = self._sandwich(None).variance if null.binary else variance
            seen = np.fmax(sandwich.variance / unclustered, 1)
            inflation = np.fmax(seen, sandwich.design_effect)
            t, own = (self.score / np.sqrt(variance * factor) for factor in (inflation, seen))
            # The expected design effect rests on all groups; the one seen, on the column's own.
            log_p = np.maximum(
                _core.student_log_p(t, max(sandwich.shares.shape[1] - 2.0, 1)),
                _core.student_log_p(sandwich.matched(own), sandwich.degrees),
            )
        elif null.binary:
            return self._saddlepoint(~np.isnan(self.score), np.ones(len(variance)))
        else:
            inflation, degrees = self._own_noise(variance)
            t = self.score / np.sqrt(variance * inflation)
            log_p = _core.student_log_p(t, degrees)
        far = ~np.isnan(t) & (null.binary or self._far_from_normal(t))
        return np.fmax(log_p, self._saddlepoint(far, inflation))

    def _own_noise(self, variance: Floats) -> tuple[Floats, Floats]:
        """Return how much each column's noisier rows raise its variance, and the degrees left."""
        z, suspect = self._levene(), is_suspect(self.null)
        selected = self._selected()
        noisier = selected | (z > (SUSPECT if suspect else CLEAR))
        if not noisier.any():
            return np.ones(len(z)), self.degrees
        sandwich = self._sandwich(None)
        inflation = np.fmax(sandwich.variance / variance, 1)
        noisier &= selected | suspect | (z > CERTAIN) | (inflation > LARGE)
        return np.where(noisier, inflation, 1), np.where(noisier, sandwich.degrees, self.degrees)

    def _selected(self) -> Flags:
        """Tell whether a column's cells go missing with the target, which distorts its spread."""
        share = self.n / len(self.null.y)
        limit = CHECK_Z * np.sqrt(self.n * (1 - share))
        return np.asarray((share < 1 - GAPPY) & (np.abs(self._total(self.null.standard)) > limit))

    def _levene(self) -> Floats:
        """Return the z of Levene's test that the rows that carry the score are the noisier."""
        null = self.null
        sizes = np.abs(self._after) / np.sqrt(null.variances)
        sizes = self._observed(sizes - (sizes.sum(axis=1) / self.n)[:, None])
        unevenness = np.vecdot(self._shares, self._shares) - 1 / self.n
        variance = np.vecdot(sizes, sizes) / self.n * np.maximum(unevenness, REDUNDANT / self.n)
        return np.asarray(np.vecdot(self._shares, sizes) / np.sqrt(variance))

    def _sandwich(self, groups: Groups | None) -> _Sandwich:
        """Work the shares out as if the rows of a group were equally correlated."""
        null = self.null
        terms, shares, root = self.left * self._after, self._shares, np.sqrt(null.weights)
        if groups is None:
            leverage = np.vecdot(null.design @ null.inverse, null.weighted)
        else:

            def total(values: Floats) -> Floats:
                starts = np.cumsum(groups.sizes) - groups.sizes
                return np.add.reduceat(values[..., groups.order], starts, axis=-1)

            standard = self._after / np.sqrt(null.variances)
            sums, squares = total(standard), np.vecdot(standard, standard)
            # A pair of rows is observed less often than a row.
            pairs = max(groups.sizes @ (groups.sizes - 1), 1) * (self.n / len(null.y)) ** 2
            covariance = (np.vecdot(sums, sums) - squares) / pairs
            correlation = np.clip(covariance / np.maximum(squares / self.n, TINY), 0, 1)[:, None]
            common = np.square(total(np.copysign(np.sqrt(shares), self.left)))
            terms, shares, design = total(terms), total(shares), total(null.design.T * root).T
            # The covariates take up only the part of a column that a group's rows have in common.
            leverage = np.vecdot(design @ null.inverse, design) / groups.sizes**2
            leverage = leverage * common / np.maximum(shares, TINY)
            shares = (1 - correlation) * shares + correlation * common
        expected = shares.sum(axis=1)
        shares = shares / expected[:, None]
        kept = np.maximum(1 - shares - leverage, LEAST_KEPT)
        degrees = np.clip(np.vecdot(shares, kept) / np.vecdot(shares, shares), 1, self.degrees)
        return _Sandwich(np.vecdot(terms, terms / kept), degrees, expected, shares, leverage, kept)

    def _far_from_normal(self, t: Floats) -> Flags:
        """Tell whether the terms of Edgeworth's series would move a two-sided p materially."""
        (skewness, kurtosis), shares = self.null.shape, self._shares
        t = np.minimum(np.abs(t), DECISIVE_T)
        third = skewness * np.vecdot(shares, np.copysign(np.sqrt(shares), self.left))
        # Against a normal column, Student's tail is exact for any target.
        fourth = kurtosis * (np.vecdot(shares, shares) - 3 / self.n)
        return np.asarray((third * t**3 / 6) ** 2 / 2 + fourth * t**4 / 24 > MATERIAL)

    def _saddlepoint(self, chosen: Flags, inflation: Floats) -> Floats:
        """Return the log p of the chosen columns, and NaN for the rest."""
        log_p = np.full(len(chosen), np.nan)
        if not chosen.any():
            return log_p
        null, left, sizes = self.null, self.left[chosen], np.abs(self.score[chosen])
        if null.binary:
            # Half a step corrects for the sum's moving in steps.
            sizes -= spacing(self.cells[:, chosen]) / 2
        else:
            left *= np.sqrt(null.variances)
        log_p[chosen] = null.law.log_p(left.T, sizes / np.sqrt(inflation[chosen]))
        return log_p
