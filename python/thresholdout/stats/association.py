"""Least squares of each trait on each column in turn, given the covariates, in one pass."""

import math
from typing import NamedTuple

import numpy as np

from ..data.covariates import REDUNDANT, residual
from ..data.preprocessor import Training
from ..data.vectors import is_present
from ..matrix.sums import Request, Sums
from ..support.arrays import Array, Flags, Floats, Indices

# Below this share of a sum of squares, what is left has too few digits in f32: four of seven.
DOUBTFUL = 1e-3


class Association(NamedTuple):
    """One trait against every column. The statistics are NaN for a column that cannot be tested."""

    t: Floats
    spread: Floats  # the column's sum of squares, after the covariates
    scale: float  # the trait's standard deviation, after the covariates
    rows: int
    degrees_of_freedom: int
    mean: Floats
    present: Floats  # the number of cells that are not missing
    varies: Floats  # the column's sum of squares, before the covariates

    @property
    def collinear(self) -> Flags:
        """Whether a column varies, and yet the covariates leave nothing of it."""
        return np.asarray(np.isnan(self.t) & (self.varies > 0))


class _Cohort:
    """Traits that are known for the same rows, and so share their covariate vectors."""

    def __init__(self, train: Training, traits: list[int]) -> None:
        data, views = train.data, [train.trait(trait) for trait in traits]
        self.traits, self.rows = traits, len(views[0])
        self.where = None if self.rows == len(data) else is_present(data.y[:, traits[0]])
        self.basis = views[0].basis
        self.degrees_of_freedom = self.rows - self.basis.shape[1] - 2
        if self.degrees_of_freedom < 1:
            raise ValueError(
                f"{self.rows} rows are too few to test a column with "
                f"{self.basis.shape[1]} covariates"
            )
        self.targets = [standardised(view.y, self.basis, view.response.name) for view in views]

    def spread_out(self, vector: Floats) -> Floats:
        if self.where is None:
            return vector
        full = np.zeros(len(self.where))
        full[self.where] = vector
        return full


def standardised(y: Floats, basis: Floats, name: str) -> tuple[Floats, float]:
    """Return the target after the covariates at unit variance, and the scale that was taken out."""
    left = residual(y, basis)
    # Not a matrix product: that would wake BLAS's threads just before the scan needs the cores.
    variance = float(np.einsum("i,i", left, left)) / len(y)
    if not 0 < variance < np.inf or (basis.shape[1] and variance <= REDUNDANT * y.var()):
        raise ValueError(f"the target {name!r} has no variation left: is it one of the covariates?")
    left /= np.sqrt(variance)
    return left, float(np.sqrt(variance))


def associate(train: Training) -> list[Association]:
    """Return one result for each trait."""
    data = train.data
    if data.y.ndim == 1:
        patterns = [[0]]
    else:
        alike: dict[bytes, list[int]] = {}
        for trait, y in enumerate(data.y.T):
            alike.setdefault(is_present(y).tobytes(), []).append(trait)
        patterns = list(alike.values())
    cohorts = [_Cohort(train, traits) for traits in patterns]
    masks = [cohort.where for cohort in cohorts if cohort.where is not None]
    targets = [cohort.spread_out(y) for cohort in cohorts for y, _ in cohort.targets]
    bases = [cohort.spread_out(vector) for cohort in cohorts for vector in cohort.basis.T]
    vectors: list[Array] = [*masks, *targets, *bases]
    weights = vectors[0][None] if len(vectors) == 1 else np.array(vectors, dtype=np.float64)
    request = Request(weights, len(masks), rough=len(bases))

    sums = train.design.finite_sums(request)
    results, doubtful = _solve(sums, cohorts)
    if len(doubtful):
        sums.records[doubtful] = train.design.finite_sums(
            request._replace(exact=True), doubtful
        ).records
        results, _ = _solve(sums, cohorts)
    return results


def _solve(sums: Sums, cohorts: list[_Cohort]) -> tuple[list[Association], Indices]:
    masks = iter(range(sums.quadratic.shape[1]))
    target = sums.quadratic.shape[1]
    basis = target + sum(len(cohort.traits) for cohort in cohorts)
    results, doubtful = {}, np.zeros(len(sums.count), dtype=bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        for cohort in cohorts:
            rows, covariates = cohort.rows, cohort.basis.shape[1]
            raw = varies = spread = sums.squares.copy()
            if cohort.where is not None:
                raw = sums.quadratic[:, mask := next(masks)]
                varies = spread = raw - sums.linear[:, mask] ** 2 / rows
                varies = np.where(varies > REDUNDANT * raw, varies, 0.0)
            if covariates:
                along = sums.linear[:, basis : (basis := basis + covariates)]
                spread = spread - np.einsum("jk,jk->j", along, along) / rows
            if spread is not raw:
                doubtful |= spread < DOUBTFUL * raw
            spread = np.where(spread > (0 if spread is raw else REDUNDANT * raw), spread, np.nan)
            for trait, (_, scale) in zip(cohort.traits, cohort.targets, strict=True):
                t = _t(sums.linear[:, target], spread, rows, cohort.degrees_of_freedom)
                doubtful |= np.abs(t) > math.sqrt(cohort.degrees_of_freedom / DOUBTFUL)
                results[trait] = Association(
                    t,
                    spread,
                    scale,
                    rows,
                    cohort.degrees_of_freedom,
                    sums.centre,
                    sums.count,
                    varies,
                )
                target += 1
    return [results[trait] for trait in sorted(results)], np.flatnonzero(doubtful)


def _t(product: Floats, spread: Floats, rows: int, degrees_of_freedom: int) -> Floats:
    """Work t out in place where it can be: on a matrix of bytes, these passes rival the scan."""
    t = product * math.sqrt(1 / rows)
    left = t * t
    np.subtract(spread, left, out=left)
    np.maximum(left, 1e-16 * spread, out=left)
    t /= np.sqrt(left, out=left)
    t *= math.sqrt(degrees_of_freedom)
    return t
