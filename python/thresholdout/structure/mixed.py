"""The linear mixed model: a trait's covariance is `I + genetic x G + shared x F`, times a variance.

G is the relationship matrix, which is only ever applied to vectors. F is 1 within a family. All
work is done after the families' share is whitened away and the covariates are projected out, which
makes the likelihood the restricted one (REML).
"""

from typing import NamedTuple

import numpy as np

from ..data.covariates import independent_columns
from ..support.arrays import Floats, Indices, slices
from .krylov import Spectra, probes, solve
from .markers import Panel

# Random vectors that trace the determinant. Their error adds a fifth to an estimate's variance.
PROBES, STEPS = 5, 24
# A greater heritability makes the solves slow, and changes no test.
MOST_HERITABLE = 0.98
# The residual at which a solve stops. A quadratic form is then good to the square of that.
FINE, ROUGH = 1e-3, 0.02
# Vectors that are solved at a time, which bounds the memory.
TOGETHER = 48


class Ratios(NamedTuple):
    """The variance of the markers' effects, and that which a family shares, over the noise's."""

    genetic: float
    shared: float = 0.0


class Rows(NamedTuple):
    """People, as a mixed model takes them."""

    panel: Panel
    y: Floats
    covariates: Floats  # a line for each, without the constant
    families: Indices | None = None


class Space:
    """Vectors of some rows, with one share for families taken out, and then the covariates."""

    def __init__(self, rows: Rows, shared: float) -> None:
        self.families = rows.families if shared else None
        if self.families is not None:
            sizes = np.bincount(self.families)
            self._cuts = (1 - (1 + shared * sizes) ** -0.5) / sizes
            self.log_determinant = float(np.log1p(shared * sizes).sum())
        else:
            self.log_determinant = 0.0
        design = self.whitened(np.vstack([np.ones(len(rows.y)), rows.covariates])).T
        basis, triangle = np.linalg.qr(design[:, independent_columns(design)])
        self._basis = np.ascontiguousarray(basis.T)
        self.log_determinant += 2 * np.log(np.abs(triangle.diagonal())).sum()
        self.degrees = len(rows.y) - len(self._basis)

    def whitened(self, vectors: Floats) -> Floats:
        """Multiply by the inverse root of `I + shared x F`."""
        if self.families is None:
            return vectors
        totals = np.array([np.bincount(self.families, own) for own in vectors])
        return np.asarray(vectors - (totals * self._cuts)[:, self.families])

    def projected(self, vectors: Floats) -> Floats:
        """Take the covariates out."""
        # Not matrix products: BLAS's threads would spin on while the next pass needs the cores.
        along = np.einsum("vi,bi->vb", vectors, self._basis)
        return np.asarray(vectors - np.einsum("vb,bi->vi", along, self._basis))

    def entered(self, vectors: Floats) -> Floats:
        """Bring vectors into this space."""
        return self.projected(self.whitened(vectors))


def fit(rows: Rows) -> tuple[Ratios, float]:
    """Return the ratios of greatest likelihood, and the heritability that they give.

    One run of Lanczos's method gives the likelihood of every genetic ratio, as in Border and Becker
    (2019). It is run for a few shared ones at once, and a spline joins those.
    """
    from scipy.interpolate import CubicSpline

    grid = _shared_ratios(rows)
    spaces = [Space(rows, shared) for shared in grid]
    starts = [
        np.vstack([own.entered(rows.y[None]), own.projected(probes(PROBES, len(rows.y)))])
        for own in spaces
    ]

    def product(vectors: Floats, _: Indices) -> Floats:
        parts = zip(spaces, np.split(vectors, len(spaces)), strict=True)
        moved = rows.panel.related(np.vstack([space.whitened(own) for space, own in parts]))
        parts = zip(spaces, np.split(moved, len(spaces)), strict=True)
        return np.vstack([space.entered(own) for space, own in parts])

    spectra = Spectra.of(product, np.vstack(starts), STEPS)
    nodes, weights = (field.reshape(len(spaces), 1 + PROBES, -1) for field in spectra)
    # The mean of G's diagonal, once the covariates are out.
    diagonal = np.sum(nodes[0, 1:] * weights[0, 1:]) / weights[0, 1:].sum()
    heritabilities = np.linspace(0, MOST_HERITABLE, 491)
    genetic = heritabilities / (1 - heritabilities) / max(diagonal, np.finfo(float).tiny)
    deviances = np.empty((len(spaces), len(genetic)))
    for deviance, space, own, weight in zip(deviances, spaces, nodes, weights, strict=True):
        stretched = 1 + genetic[:, None, None] * own
        determinant = np.sum(np.log(stretched[:, 1:]) * weight[1:], axis=(1, 2)) / weight[1:].sum()
        squares = np.sum(weight[0] / stretched[:, 0], axis=1)
        deviance[:] = space.degrees * (np.log(squares) + determinant) + space.log_determinant
    if len(grid) > 1:
        knots, places = np.arange(len(grid)), np.linspace(0, len(grid) - 1, 64)
        deviances, grid = CubicSpline(knots, deviances)(places), CubicSpline(knots, grid)(places)
    shared, at = np.unravel_index(deviances.argmin(), deviances.shape)
    return Ratios(float(genetic[at]), max(float(grid[shared]), 0)), float(heritabilities[at])


def _shared_ratios(rows: Rows) -> Floats:
    """Return ratios from 0 to a little over that which would explain all likeness in families."""
    if rows.families is None or not (sizes := np.bincount(rows.families)).max() > 1 < len(sizes):
        return np.zeros(1)
    left = Space(rows, 0).projected(rows.y[None])[0]
    totals = np.bincount(rows.families, left)
    within = (left @ left - np.sum(totals**2 / sizes)) / (len(left) - len(sizes))
    correlation = np.clip(1 - within / left.var(), 0, MOST_HERITABLE / 1.05)
    most, typical = 1.5 * correlation / (1 - correlation) + 0.05, np.mean(sizes[sizes > 1])
    # The likelihood is smooth in the logarithm of a family's variance.
    return np.asarray(np.expm1(np.linspace(0, np.log1p(most * typical), 4)) / typical)


class MixedModel:
    """Solves with the covariance of some rows, with one part of the genome left out at a time."""

    def __init__(self, rows: Rows, ratios: Ratios, marker_parts: Indices) -> None:
        self.rows, self.space = rows, Space(rows, ratios.shared)
        self._genetic, self._marker_parts = ratios.genetic, marker_parts

    def _solved(self, entered: Floats, parts: Indices, tolerance: float) -> Floats:
        """Solve for each vector, with its own part left out."""
        space, solutions = self.space, np.empty_like(entered)
        if not self._genetic:
            return entered
        for batch in slices(len(entered), TOGETHER):
            shares = (self._marker_parts[:, None] != parts[batch]).astype(np.float32)
            shares *= self._genetic / shares.sum(axis=0)

            def product(vectors: Floats, own: Indices, shares: Floats = shares) -> Floats:
                moved = self.rows.panel.related(space.whitened(vectors), shares[:, own])
                return vectors + space.entered(moved)

            solutions[batch] = solve(product, entered[batch], tolerance)
        return solutions

    def residuals(self, parts: Indices) -> tuple[Floats, Floats]:
        """For each part, return `V^-1 y` after the covariates, and the variance of the noise."""
        entered = np.repeat(self.space.entered(self.rows.y[None]), len(parts), axis=0)
        solved = self._solved(entered, parts, FINE)
        return self.space.whitened(solved), np.vecdot(solved, entered) / self.space.degrees

    def informations(self, cells: Floats, parts: Indices) -> Floats:
        """For each line of cells, return `x' V^-1 x` after the covariates."""
        entered = self.space.entered(cells)
        return np.asarray(np.vecdot(self._solved(entered, parts, ROUGH), entered))
