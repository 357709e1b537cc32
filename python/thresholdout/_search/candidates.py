"""Pools of candidate terms. Each tracks how much every candidate would add to the model.

With `e` the residuals and `z` a candidate after regression on the model, the gain is
`(z'e)^2 / z'z`. Entering a unit vector `q` takes `(z'q)^2` from `z'z`, so a step needs one product.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from .._data.dataset import Dataset
from .._storage.sums import Request
from .._support import slices
from .._types import Array, Floats, Indices

# The columns that are multiplied.
Term = tuple[int, ...]

# Row vectors in one pass. Sixteen cost about two passes of one.
FETCHED = 16
MOST_PAIRS = 30_000_000
MOST_PAIR_CELLS = 500_000_000
# What is left of a candidate is lost in rounding below this share of it, in f32 and in f64.
SINGLE_FLOOR, DOUBLE_FLOOR = 1e-6, 1e-13


class Pool(ABC):
    """Gains are only as exact as the scan: the search works out the leading ones again in f64."""

    count: int
    gains: Array
    _floor: Array  # the least z'z that is believed; infinite for a candidate that is out

    @abstractmethod
    def term(self, at: int) -> Term: ...

    @abstractmethod
    def enter(
        self, unit: Floats, along: float, residuals: Floats, leaders: Callable[[int], Floats]
    ) -> None:
        """The model has gained `unit`, and the residuals have lost `along` times it."""

    def exclude(self, at: int) -> None:
        self._floor[at], self.gains[at] = np.inf, 0


class Columns(Pool):
    """Every column, or its product with the chosen column `factor`.

    A pass also fetches the products of the leading candidates. While the winners are among them,
    further steps are exact without another pass.
    """

    def __init__(
        self,
        data: Dataset,
        basis: Floats,
        residuals: Floats,
        factor: tuple[int, Floats] | None = None,
    ) -> None:
        self.data, self.factor = data, factor
        self.count = data.shape[1] - (factor is not None)
        times = (
            np.ones(len(data)) if factor is None else factor[1] / np.sqrt(np.mean(factor[1] ** 2))
        )
        self.times = times
        size = np.linalg.norm(residuals)
        if factor is None:
            sums = data._sums(Request(residuals[None] / (size or 1)))
            self.means, self.spread = sums.centre.copy(), sums.squares.copy()
            raw, inner = self.spread, sums.linear[:, 0] * size
        else:
            sums = data._sums(Request(np.array([times * times, times]), 1))
            self.means = sums.centre.copy()
            raw = sums.quadratic[:, 0] + self.means * (
                2 * sums.linear[:, 0] + self.means * len(data)
            )
            self.spread = raw - (sums.linear[:, 1] + self.means * times.sum()) ** 2 / len(data)
            inner = self._products(residuals[:, None] / (size or 1))[:, 0] * size
        self._floor = np.where((sums.squares > 0) & (raw > 0), SINGLE_FLOOR * raw, np.inf)
        if factor is not None:
            self._floor[factor[0]] = np.inf
        for part in slices(basis.shape[1], FETCHED):
            self.spread -= np.square(self._products(basis[:, part])).sum(axis=1)
        self.span, self.fetched_size = np.empty((len(data), 0)), 0.0
        self._rate(inner)

    def _products(self, vectors: Floats) -> Floats:
        """Of every candidate with unit vectors that sum to zero."""
        weights = np.ascontiguousarray(vectors.T * self.times)
        products = self.data._sums(Request(weights, centre=self.means, rough=len(weights))).linear
        return (
            products
            if self.factor is None
            else products + np.outer(self.means, weights.sum(axis=1))
        )

    def _rate(self, inner: Floats) -> None:
        self.gains = inner * inner / np.maximum(self.spread, self._floor)

    def term(self, at: int) -> Term:
        return (at,) if self.factor is None else tuple(sorted((self.factor[0], at)))

    def enter(
        self, unit: Floats, along: float, residuals: Floats, leaders: Callable[[int], Floats]
    ) -> None:
        size = float(np.linalg.norm(residuals))
        wanted = np.array([unit, residuals])
        mix = wanted @ self.span
        # Rounding in the products is relative to the residuals as they were when fetched.
        if mix[0] @ mix[0] < 1 - 1e-12 or size < 1e-2 * self.fetched_size:
            self.span = np.linalg.qr(np.column_stack([unit, residuals, leaders(FETCHED - 2)]))[0]
            self.products, self.fetched_size = self._products(self.span), size
            mix = wanted @ self.span
        with_unit, inner = mix @ self.products.T
        self.spread -= with_unit * with_unit
        self._rate(inner)


class Pairs(Pool):
    """Every product of two columns, as panels of the upper triangle of `X' diag(v) X`."""

    def __init__(self, cells: Floats, basis: Floats, residuals: Floats) -> None:
        rows, width = cells.shape
        self.count = width * (width - 1) // 2
        squares, variances = np.square(cells).mean(axis=0), cells.var(axis=0)
        varies = cells.min(axis=0) < cells.max(axis=0)
        # Data that came as f32 keeps its speed, unless large means would swamp the products.
        with np.errstate(over="ignore"):
            single = (
                np.array_equal(cells, cells.astype(np.float32))
                and (squares <= 50 * variances)[varies].all()
            )
        kind = np.float32 if single else np.float64
        self.cells = (cells * varies / np.sqrt(np.where(varies, squares, 1))).astype(
            kind, order="F"
        )
        self.panels = list(slices(width, max(32, min(width // 12, 128))))
        self.starts = np.cumsum([0, *((p.stop - p.start) * (width - p.start) for p in self.panels)])
        self.inner, self.spread, self._floor, self.gains = np.empty((4, self.starts[-1]), kind)

        self.unit_size = float(np.linalg.norm(residuals)) or 1.0
        squared = np.square(self.cells)
        for panel, part in self._parts():
            raw = squared[:, panel].T @ squared[:, panel.start :]
            inside = np.triu(raw > 0, 1)
            self._floor[part] = np.where(
                inside, (10 * SINGLE_FLOOR if single else DOUBLE_FLOOR) * raw, np.inf
            ).ravel()
            self.spread[part] = raw.ravel()
            for vector in (np.full(rows, rows**-0.5), *basis.T):
                self.spread[part] -= np.square(self._product(panel, vector))
            self.inner[part] = self._product(panel, residuals / self.unit_size)
            self._rate(part)

    def _parts(self) -> list[tuple[slice, slice]]:
        return [(panel, slice(*self.starts[at : at + 2])) for at, panel in enumerate(self.panels)]

    def _product(self, panel: slice, vector: Floats) -> Array:
        weighted = self.cells[:, panel].T * vector.astype(self.cells.dtype)
        return np.asarray(weighted @ self.cells[:, panel.start :]).ravel()

    def _rate(self, part: slice) -> None:
        """Gains are in the search's units, where the target has length 1."""
        gains = np.square(self.inner[part], out=self.gains[part])
        gains /= np.maximum(self.spread[part], self._floor[part])
        gains *= self.unit_size**2

    def term(self, at: int) -> Term:
        which = int(np.searchsorted(self.starts, at, side="right")) - 1
        start = self.panels[which].start
        row, column = divmod(at - int(self.starts[which]), self.cells.shape[1] - start)
        return start + row, start + column

    def enter(
        self, unit: Floats, along: float, residuals: Floats, leaders: Callable[[int], Floats]
    ) -> None:
        for panel, part in self._parts():
            product = self._product(panel, unit)
            self.inner[part] -= along / self.unit_size * product
            self.spread[part] -= np.square(product, out=product)
            self._rate(part)


def require_room_for_pairs(rows: int, columns: int) -> None:
    pairs = columns * (columns - 1) // 2
    if pairs > MOST_PAIRS or rows * columns > MOST_PAIR_CELLS:
        raise ValueError(
            f"{rows:,} rows by {columns:,} columns make {pairs:,} pairs, and the limit is "
            f"{MOST_PAIRS:,} pairs of {MOST_PAIR_CELLS:,} cells; use interactions='chosen' to try "
            "the products of every column with the terms already chosen"
        )


def greatest(gains: Array, count: int, least: float) -> Indices:
    """The places of up to `count` gains above `least`: the greatest, and of equals the first."""
    places = np.flatnonzero(gains > least)
    if len(places) > count:
        places = places[gains[places] >= np.partition(gains[places], -count)[-count]]
    return places[np.argsort(-gains[places], kind="stable")[:count]]
