"""Pools of candidate terms. Each tracks how much every candidate would add to the model.

With `e` the residuals and `z` a candidate after regression on the model, the gain is
`(z'e)^2 / z'z`. Entering a unit vector `q` takes `(z'q)^2` from `z'z`, so a step needs one product.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from typing_extensions import override

from ..matrix.sums import DOUBLE_ROUNDING, Request
from ..support.arrays import Array, Floats, Indices, slices
from .fit import Candidate, Fit, Term

# Gives what the model leaves of that many of the best candidates.
Leaders = Callable[[int], list[Floats]]

# Row vectors in one pass. Sixteen cost about two passes of one.
FETCHED = 16
# With fewer rows or columns than this, fetching ahead costs more than the passes it saves.
FETCH_AHEAD_FROM = 1000
# Columns in a panel of pairs. More make the product faster, but compute more of it twice.
PANEL = 192
# A pair takes 32 bytes in f64, so these are 1 GB of pairs and 4 GB of cells.
MOST_PAIRS = 30_000_000
MOST_PAIR_CELLS = 500_000_000
# What is left of a candidate is lost in rounding below this share of it, in f32 and in f64:
# ten and a thousand units in the last place.
SINGLE_FLOOR, DOUBLE_FLOOR = 1e-6, 1e-13
# Products with the residuals are measured afresh once the residual sum of squares has fallen to
# this share: by then their updates have cancelled two of the seven digits of an f32.
STALE = 1e-4
# Pairs stay in f32 while a mean is at most this share of a mean square, or 7 standard deviations.
# Centring a product then cancels at most two digits.
MOST_MEAN = 0.98


class Pool(ABC):
    """Gains are only as exact as the scan: the search works out the leading ones again in f64."""

    count: int
    gains: Array
    _floor: Array  # the least z'z that is believed; infinite for a candidate that is out

    @abstractmethod
    def term(self, at: int) -> Term:
        """Return the term of a candidate."""

    @abstractmethod
    def enter(self, entered: Candidate, leaders: Leaders) -> None:
        """Catch up with the fit, which has gained one term."""

    def exclude(self, at: int) -> None:
        """Put a candidate out for good."""
        self._floor[at], self.gains[at] = np.inf, 0


class Columns(Pool):
    """Every column, or its product with the chosen column `factor`.

    A pass also fetches the products of the leading candidates. While the winners are among them,
    further steps are exact without another pass.
    """

    def __init__(self, fit: Fit, factor: int | None = None) -> None:
        self.fit, self.factor, rows = fit, factor, len(fit.train)
        self.count = fit.shape[1] - (factor is not None)
        self.size = fit.unexplained**0.5 or 1.0
        if factor is None:
            sums = fit.train.design.finite_sums(Request(fit.residuals[None] / self.size))
            self.means, raw = sums.centre.copy(), sums.squares.copy()
            self.spread, self.inner = raw, sums.linear[:, 0] * self.size
        else:
            self.times = fit.filled([factor])[:, 0]
            self.times /= np.sqrt(np.mean(self.times**2)) or 1
            sums = fit.train.design.finite_sums(Request(np.array([self.times**2, self.times]), 1))
            self.means = sums.centre.copy()
            raw = sums.quadratic[:, 0] + self.means * (2 * sums.linear[:, 0] + self.means * rows)
            self.spread = raw - (sums.linear[:, 1] + self.means * self.times.sum()) ** 2 / rows
            raw[factor] = 0
            self._measure_residuals()
        self._floor = np.where((sums.squares > 0) & (raw > 0), SINGLE_FLOOR * raw, np.inf)
        for part in slices(len(fit.basis), FETCHED):
            self.spread -= np.square(self._products(fit.basis[part])).sum(axis=1)
        self.span, self.gains = np.empty((0, rows)), np.empty(len(raw))
        self._rate()

    def _products(self, vectors: Floats) -> Floats:
        """Return the products of every candidate with unit vectors that sum to zero."""
        weights = np.ascontiguousarray(vectors if self.factor is None else vectors * self.times)
        request = Request(weights, centre=self.means, rough=len(weights))
        products = self.fit.train.design.sums(request).linear
        return products if self.factor is None else products + np.outer(self.means, weights.sum(1))

    def _measure_residuals(self) -> None:
        self.size = self.fit.unexplained**0.5 or 1.0
        self.inner = self._products(self.fit.residuals[None] / self.size)[:, 0] * self.size

    def _rate(self) -> None:
        rate(self.inner, self.spread, self._floor, self.gains)

    @override
    def term(self, at: int) -> Term:
        return (at,) if self.factor is None else tuple(sorted((self.factor, at)))

    @override
    def enter(self, entered: Candidate, leaders: Leaders) -> None:
        if min(self.fit.shape) < FETCH_AHEAD_FROM:
            product = self._products(entered.unit[None])[:, 0].copy()
        else:
            if np.square(self.span @ entered.unit).sum() < 1 - DOUBLE_ROUNDING:
                self.span = np.linalg.qr(np.array([entered.unit, *leaders(FETCHED - 1)]).T)[0].T
                self.products = self._products(self.span)
            product = self.products @ (self.span @ entered.unit)
        self.inner -= entered.along * product
        self.spread -= np.square(product, out=product)
        # The rounding that has built up is relative to the residuals as they were.
        if self.fit.unexplained < STALE * self.size**2:
            self._measure_residuals()
        self._rate()


class Pairs(Pool):
    """Every product of two columns, as panels of the upper triangle of `X' diag(v) X`."""

    def __init__(self, fit: Fit) -> None:
        rows, width = fit.shape
        self.count = width * (width - 1) // 2
        cells = fit.filled(list(range(width)))
        squares, means = np.vecdot(cells.T, cells.T) / rows, cells.mean(axis=0)
        varies = cells.min(axis=0) < cells.max(axis=0)
        # Data that fits in f32 keeps its speed, unless large means would swamp the products.
        with np.errstate(over="ignore"):
            fits = (cells == np.float32(cells)).all()
        single = fits and (means**2 <= MOST_MEAN * squares)[varies].all()
        kind = np.float32 if single else np.float64
        cells *= varies / np.sqrt(np.where(varies, squares, 1))
        self.cells = cells.astype(kind, order="F", copy=False)
        self.panels = list(slices(width, PANEL))
        self.starts = np.cumsum([0, *((p.stop - p.start) * (width - p.start) for p in self.panels)])
        self.inner, self.spread, self._floor, self.gains = np.empty((4, self.starts[-1]), kind)

        # BLAS may sum f32 in longer runs than the kernels do, so allow it a digit more.
        floor, squared = 10 * SINGLE_FLOOR if single else DOUBLE_FLOOR, np.square(self.cells)
        for panel, part in self._parts():
            raw = squared[:, panel].T @ squared[:, panel.start :]
            self._floor[part] = np.where(np.triu(raw > 0, 1), floor * raw, np.inf).ravel()
            self.spread[part] = raw.ravel()
            for vector in (np.full(rows, rows**-0.5), *fit.basis):
                self.spread[part] -= np.square(self._product(panel, part, vector))
            self.inner[part] = self._product(panel, part, fit.residuals)
            self._rate(part)

    def _parts(self) -> list[tuple[slice, slice]]:
        return [(panel, slice(*self.starts[at : at + 2])) for at, panel in enumerate(self.panels)]

    def _product(self, panel: slice, part: slice, vector: Floats) -> Array:
        """Return a panel's products.

        They take the place of its gains, until those are rated again.
        """
        weighted = self.cells[:, panel].T * vector.astype(self.cells.dtype)
        np.matmul(
            weighted, self.cells[:, panel.start :], out=self.gains[part].reshape(len(weighted), -1)
        )
        return self.gains[part]

    def _rate(self, part: slice) -> None:
        rate(self.inner[part], self.spread[part], self._floor[part], self.gains[part])

    @override
    def term(self, at: int) -> Term:
        which = int(np.searchsorted(self.starts, at, side="right")) - 1
        start = self.panels[which].start
        row, column = divmod(at - int(self.starts[which]), self.cells.shape[1] - start)
        return start + row, start + column

    @override
    def enter(self, entered: Candidate, leaders: Leaders) -> None:
        for panel, part in self._parts():
            product = self._product(panel, part, entered.unit)
            self.inner[part] -= entered.along * product
            self.spread[part] -= np.square(product, out=product)
            self._rate(part)


def rate(inner: Array, spread: Array, floor: Array, gains: Array) -> None:
    """Fill `gains` with `inner^2 / spread`, where no spread is believed below its floor."""
    np.maximum(spread, floor, out=gains)
    np.divide(inner, gains, out=gains)
    gains *= inner


def require_room_for_pairs(rows: int, columns: int) -> None:
    """Refuse a search of all pairs that is past the limits."""
    pairs = columns * (columns - 1) // 2
    if pairs > MOST_PAIRS or rows * columns > MOST_PAIR_CELLS:
        raise ValueError(
            f"{rows:,} rows by {columns:,} columns make {pairs:,} pairs, and the limit is "
            f"{MOST_PAIRS:,} pairs of {MOST_PAIR_CELLS:,} cells; use interactions='chosen' to try "
            "the products of every column with the terms already chosen"
        )


def greatest(gains: Array, count: int, least: float) -> Indices:
    """Return the places of up to `count` gains above `least`: the greatest, then the first."""
    places = np.flatnonzero(gains > least)
    if len(places) > count:
        places = places[gains[places] >= np.partition(gains[places], -count)[-count]]
    return places[np.argsort(-gains[places], kind="stable")[:count]]
