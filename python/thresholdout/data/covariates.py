"""Covariates, turned into an orthonormal basis by the training rows."""

from typing import Any

import numpy as np

from ..support.arrays import Floats
from .encoding import Encoding
from .samples import Samples
from .table import Table

# Each is a row vector in every scan. More than this is far likelier an id column than a model.
MOST_COLUMNS = 1000
# A covariate is redundant if the earlier ones leave less than this share of its variance. Sums
# of squares in f64 are good to about 1e-13, and this leaves a margin.
REDUNDANT = 1e-10
# Principal components that the library adds as covariates have this in their names.
ANCESTRY = "ancestry component "


def count_components(samples: Samples) -> int:
    """Count the covariates that are the library's own principal components."""
    return sum(ANCESTRY in name for name in samples.covariates.names) if samples.covariates else 0


class CovariateBasis:
    """A linear map of covariates. Its result, `basis`, is standard and uncorrelated in training."""

    def __init__(self, covariates: Table | None, rows: int) -> None:
        self.dropped: list[str] = []
        self.names: list[str] = []
        self.basis: Floats = np.empty((rows, 0))
        if covariates is None:
            return
        encoding = Encoding.fit(covariates, None, rarest=1)
        # The intercept stands for the first level.
        self._encoding = encoding._replace(levels={k: v[1:] for k, v in encoding.levels.items()})
        names = self._encoding.names()
        if len(names) > MOST_COLUMNS:
            raise ValueError(
                f"the covariates make {len(names):,} columns, and the limit is {MOST_COLUMNS:,}; "
                "is one of them an id, or a number saved as text?"
            )
        self.dropped = [name for name, words in self._encoding.levels.items() if not len(words)]
        if not names:
            return
        design = self._design(covariates)
        if not (finite := np.isfinite(design).all(axis=0)).all():
            raise ValueError(f"the covariate {names[finite.argmin()]!r} holds infinity")
        self._low, self._high, self._mean = design.min(0), design.max(0), design.mean(0)
        centred = np.where(self._low < self._high, design - self._mean, 0.0)
        self._kept = independent_columns(centred)
        self.names = [names[at] for at in self._kept]
        self.dropped += [name for at, name in enumerate(names) if at not in self._kept]
        triangle = np.linalg.qr(centred[:, self._kept], mode="r")
        self._rotation = np.linalg.inv(triangle) * np.sqrt(rows)
        self.basis = centred[:, self._kept] @ self._rotation

    def _design(self, covariates: Table) -> Floats:
        matrix = self._encoding.encode(covariates)
        return matrix.take(None, np.arange(matrix.shape[1]))

    def standard(self, covariates: Table | None, rows: int) -> Floats:
        """Return the training rows' covariates, less the redundant ones, each in standard units."""
        if covariates is None or not self.names:
            return np.empty((rows, 0))
        centred = np.asfortranarray((self._design(covariates) - self._mean)[:, self._kept])
        return np.asarray(centred / centred.std(axis=0))

    def apply(self, covariates: Table | None, rows: int) -> Floats:
        """Return the basis on other rows, with each covariate clipped well outside its range."""
        if not self.names:
            return np.empty((rows, 0))
        if covariates is None:
            raise ValueError("this needs a Dataset with the covariates of the training data")
        centred = np.nan_to_num(
            clip_wide(self._design(covariates), self._low, self._high) - self._mean
        )
        basis: Floats = centred[:, self._kept] @ self._rotation
        return basis

    def as_weights(self, effects: Floats) -> tuple[Floats, Floats]:
        """Turn effects of the basis into weights of the covariates in `names`, and an intercept."""
        weights = self._rotation @ effects
        return weights, -self._mean[self._kept] @ weights

    def as_effects(self, weights: Floats) -> Floats:
        """Undo `as_weights`."""
        return np.asarray(np.linalg.solve(self._rotation, weights))

    def __getstate__(self) -> dict[str, object]:
        """Leave the training rows out of a stored model, which needs only the transform."""
        return {**vars(self), "basis": self.basis[:0]}


def wide_range(low: Any, high: Any) -> tuple[Any, Any]:
    """Return a range with as much again on each side."""
    return 2 * low - high, 2 * high - low


def clip_wide(values: Floats, low: Any, high: Any) -> Floats:
    """Tame wild values, yet leave ordinary ones linear: a kink would correlate with other kinks."""
    return np.asarray(np.clip(values, *wide_range(low, high)))


def independent_columns(centred: Floats) -> list[int]:
    """Return the columns that are not combinations of earlier ones."""
    gram = centred.T @ centred
    sizes, kept = np.diag(gram).copy(), []
    for at in range(len(gram)):
        if gram[at, at] > REDUNDANT * sizes[at]:
            kept.append(at)
            gram[at:, at:] -= np.outer(gram[at:, at], gram[at, at:] / gram[at, at])
    return kept


def orthonormal(columns: Floats) -> Floats:
    """Return a basis of what these columns add to a constant: standard, and uncorrelated."""
    centred = columns - columns.mean(axis=0)
    # Rounding is all that centring leaves of a constant.
    centred *= np.square(centred).sum(axis=0) > REDUNDANT**2 * np.square(columns).sum(axis=0)
    return np.asarray(
        np.linalg.qr(centred[:, independent_columns(centred)])[0] * len(columns) ** 0.5
    )


def residual(values: Floats, basis: Floats) -> Floats:
    """Return what is left of `values` after a fit of their mean and a training basis."""
    left: Floats = values - values.mean(axis=0)
    if basis.shape[1]:
        left -= basis @ (basis.T @ left / len(basis))
    return left
