"""Least squares of each trait on each column in turn, given the covariates.

A column is fitted on the rows where it is observed. One pass gives its sums over those. If it has
missing cells, a second takes their rows out of the Gram matrix of the covariates and the traits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.covariates import REDUNDANT, residual
from ..data.features import Design
from ..data.preprocessor import Training
from ..data.vectors import is_present
from ..matrix.block import DECODED_CELLS
from ..matrix.sums import Request, Variables
from ..support.arrays import Array, Flags, Floats, Indices, slices, within
from ..support.caching import cached_property
from .tails import EPSILON

# Below this share of a sum of squares, what is left has too few digits in f32: four of seven.
DOUBTFUL = 1e-3
# If a column's rows keep less than this share of a covariate or a trait, f32 loses its sixth digit.
THIN = 0.1
# Columns whose missing rows are summed at a time. With ten
# covariates they take 5 MB, which the allocator reuses; 32 MB at a time took twice as long.
DOWNDATED = 8192


class Association(NamedTuple):
    """One trait against every column. The statistics are NaN for a column that cannot be tested."""

    t: Floats
    spread: Floats  # the column's sum of squares, after the covariates
    trait_spread: Floats  # the trait's, on the column's rows
    degrees_of_freedom: Floats
    n: Floats  # the number of rows that have both the column and the trait
    mean: Floats  # of the column, on those
    varies: Floats  # the column's sum of squares, before the covariates

    @property
    def collinear(self) -> Flags:
        """Whether a column varies, on rows enough, and yet the covariates leave nothing of it."""
        return np.isnan(self.spread) & (self.varies > 0) & (self.degrees_of_freedom >= 1)

    def at(self, columns: Indices) -> "Association":
        """Return the results of some columns."""
        return Association(*(field[columns] for field in self))

    @property
    def se(self) -> Floats:
        """The standard error of each slope."""
        return np.sqrt(self.trait_spread / self.spread / (self.degrees_of_freedom + self.t**2))

    def patched(self, columns: Indices, other: "Association") -> "Association":
        """Return these results with `other` in place of those of some columns."""
        fields = [np.array(field) for field in self]
        for field, values in zip(fields, other, strict=True):
            field[columns] = values
        return Association(*fields)


class Partialled(NamedTuple):
    """What the covariates leave of each column and of some targets, on the column's own rows."""

    spread: Floats  # the column's sum of squares
    products: Floats  # its product with each target
    squares: Floats  # the sum of squares of each target
    degrees_of_freedom: Floats  # of the residuals, once the column is fitted too
    n: Floats
    mean: Floats
    varies: Floats
    doubtful: Flags  # whether sums in f32 are too rough for it
    rows: int  # that have the targets


class _Cohort:
    """Targets that are known for the same rows, and so share their covariate vectors."""

    def __init__(self, basis: Floats, targets: list[Floats], where: Flags | None = None) -> None:
        self.basis, self.targets, self.where = basis, targets, where
        self.rows, self.covariates = basis.shape

    def spread_out(self, values: Floats) -> Floats:
        """Give zeros to the rows of other cohorts."""
        if self.where is None:
            return values
        full = np.zeros((len(self.where), *values.shape[1:]))
        full[self.where] = values
        return full

    @cached_property
    def variables(self) -> Variables:
        values = np.column_stack([np.ones(self.rows), self.basis, *self.targets])
        return Variables(np.ascontiguousarray(self.spread_out(values)), self.covariates + 1)

    @cached_property
    def gram(self) -> Floats:
        """The Gram record of all rows, in which the variables are orthogonal and standard."""
        places = np.arange(1 + self.covariates + len(self.targets))
        sizes = np.minimum(places, self.covariates + 1) + 1
        record = np.zeros(sizes.sum())
        record[np.cumsum(sizes) - 1] = self.rows
        return record

    def partial_out(self, design: Design, columns: Indices | None, own: "_Sums") -> Partialled:
        """Take the covariates out of all columns, or of some that rise."""
        rows, raw = self.rows, own.squares
        spread = raw if own.total is None else raw - own.total**2 / rows
        if self.covariates:
            spread = spread - np.einsum("jk,jk->j", own.along, own.along) / rows
        n = np.broadcast_to(float(rows), raw.shape)
        degrees = np.broadcast_to(rows - self.covariates - 2.0, raw.shape)
        products, squares = own.products, np.broadcast_to(float(rows), own.products.shape)
        doubtful = np.zeros(len(raw), bool)
        if len(own.incomplete):
            spread, products, squares, n, degrees = (
                np.array(field) for field in (spread, products, squares, n, degrees)
            )
        for part in slices(len(own.incomplete), min(DOWNDATED, DECODED_CELLS // len(self.gram))):
            at = own.incomplete[part]
            missing = design.missing_grams(within(columns, at), self.variables)
            total = np.zeros(len(at)) if own.total is None else own.total[at]
            left = _core.partial_out(
                covariates=self.covariates + 1,
                whole=self.gram,
                missing=missing,
                products=np.column_stack([total, own.along[at], products[at], raw[at]]),
            )
            n[at] = rows - missing[:, 0]
            spread[at], degrees[at] = left["spread"], n[at] - left["rank"] - 1
            products[at] = left["products"].reshape(len(at), len(self.targets))
            squares[at] = left["squares"].reshape(len(at), len(self.targets))
            doubtful[at] = (left["least_pivot"] < THIN) | (squares[at] < THIN * rows).any(axis=1)
        mean, varies = own.centre, raw
        if own.total is not None:
            shift = own.total / np.maximum(n, 1)
            mean, varies = mean + shift, raw - own.total * shift
            varies[varies <= REDUNDANT * raw] = 0
        floor: float | Floats = 0.0
        if spread is not raw:
            doubtful |= spread < DOUBTFUL * raw
            floor = REDUNDANT * raw
        spread = np.where(spread > floor, spread, np.nan)
        return Partialled(spread, products, squares, degrees, n, mean, varies, doubtful, rows)


class _Sums(NamedTuple):
    """One cohort's share of a pass: for each column, sums of its cells less `centre`."""

    centre: Floats
    total: Floats | None  # None if it is 0, as for a cohort of all rows
    squares: Floats
    along: Floats  # the products with the covariates
    products: Floats  # with the targets
    incomplete: Indices  # the columns that have missing cells


def _partial_out(
    train: Training, cohorts: list[_Cohort], columns: Indices | None = None, *, exact: bool = False
) -> list[Partialled]:
    """Scan the columns once for all cohorts."""
    masks = [cohort.where for cohort in cohorts if cohort.where is not None]
    targets = [cohort.spread_out(y) for cohort in cohorts for y in cohort.targets]
    bases = [vector for cohort in cohorts for vector in cohort.spread_out(cohort.basis).T]
    vectors: list[Array] = [*masks, *targets, *bases]
    weights = np.array(vectors, np.float64) if len(vectors) != 1 else vectors[0][None]
    request = Request(
        np.ascontiguousarray(weights) if vectors else None,
        squared=len(masks),
        exact=exact,
        rough=len(bases),
    )
    sums = train.design.finite_sums(request, columns)
    incomplete = np.flatnonzero(sums.count < len(train))
    mask, target, basis, results = 0, len(masks), len(masks) + len(targets), []
    for cohort in cohorts:
        whole = cohort.where is None
        own = _Sums(
            sums.centre,
            total=None if whole else sums.linear[:, mask],
            squares=(sums.squares if whole else sums.quadratic[:, mask]).copy(),
            along=sums.linear[:, basis : (basis := basis + cohort.covariates)],
            products=sums.linear[:, target : (target := target + len(cohort.targets))],
            incomplete=incomplete,
        )
        results.append(cohort.partial_out(train.design, columns, own))
        mask += not whole
    return results


def partial_out(train: Training, basis: Floats) -> Partialled:
    """Return what an orthonormal basis leaves of every column, from sums in f64."""
    return _partial_out(train, [_Cohort(basis, [])], exact=True)[0]


def standardised(y: Floats, basis: Floats, name: str) -> tuple[Floats, float]:
    """Return the target after the covariates at unit variance, and the scale that was taken out."""
    left = residual(y, basis)
    # Not a matrix product: that would wake BLAS's threads just before the scan needs the cores.
    variance = float(np.einsum("i,i", left, left)) / len(y)
    if not 0 < variance < np.inf or (basis.shape[1] and variance <= REDUNDANT * y.var()):
        raise ValueError(f"the target {name!r} has no variation left: is it one of the covariates?")
    left /= np.sqrt(variance)
    return left, float(np.sqrt(variance))


def associate(train: Training, traits: Sequence[int] | None = None) -> list[Association]:
    """Return one result for each trait, or for each of `traits`."""
    data = train.data
    alike: dict[bytes, list[int]] = {}
    for trait in range(data.y[0].size) if traits is None else traits:
        pattern = b"" if data.y.ndim == 1 else is_present(data.y[:, trait]).tobytes()
        alike.setdefault(pattern, []).append(trait)
    cohorts, scales = [], {}
    for members in alike.values():
        views = [train.trait(trait) for trait in members]
        rows, covariates = (basis := views[0].basis).shape
        if rows < covariates + 3:
            raise ValueError(
                f"the {rows} rows of {views[0].response.name!r} are too few to test a column with "
                f"{covariates} covariates"
            )
        targets = []
        for trait, view in zip(members, views, strict=True):
            target, scales[trait] = standardised(view.y, basis, view.response.name)
            targets.append(target)
        where = None if rows == len(data) else is_present(data.y[:, members[0]])
        cohorts.append(_Cohort(basis, targets, where))

    results = _refined(train, cohorts, list(scales.values()))
    return [fit for _, fit in sorted(zip(scales, results, strict=True))]


def associate_given(train: Training, basis: Floats) -> Association:
    """Return the result of one trait, given an orthonormal basis in place of its covariates."""
    target, scale = standardised(train.y, basis, train.response.name)
    return _refined(train, [_Cohort(basis, [target])], [scale])[0]


def _refined(train: Training, cohorts: list[_Cohort], scales: list[float]) -> list[Association]:
    """Scan all columns, and then in f64 those that need it."""
    results, doubtful = _fit(_partial_out(train, cohorts), scales)
    if not len(doubtful):
        return results
    again, _ = _fit(_partial_out(train, cohorts, doubtful, exact=True), scales)
    return [fit.patched(doubtful, own) for fit, own in zip(results, again, strict=True)]


def _fit(cohorts: list[Partialled], scales: list[float]) -> tuple[list[Association], Indices]:
    """Return the result of each target, and the columns that need sums in f64."""
    results: list[Association] = []
    doubtful = np.logical_or.reduce([left.doubtful for left in cohorts])
    for left in cohorts:
        for product, squares in zip(left.products.T, left.squares.T, strict=True):
            degrees, scale = left.degrees_of_freedom, scales[len(results)]
            if squares.strides == (0,):  # No cell is missing, and one number serves all columns.
                t = _t(product, left.spread, squares[0], degrees[0])
                doubtful |= np.abs(t) > math.sqrt(degrees[0] / DOUBTFUL)
                squares = np.broadcast_to(squares[0] * scale**2, t.shape)
            else:
                testable = (degrees >= 1) & (squares > REDUNDANT * left.rows)
                t = _t(product, left.spread, np.where(testable, squares, np.nan), degrees)
                doubtful |= t * t > degrees / DOUBTFUL
                squares = squares * scale**2
            results.append(
                Association(t, left.spread, squares, degrees, left.n, left.mean, left.varies)
            )
    return results, np.flatnonzero(doubtful)


def _t(product: Floats, spread: Floats, squares: Floats, degrees_of_freedom: Floats) -> Floats:
    """Work t out in place where it can be: on a matrix of bytes, these passes rival the scan."""
    with np.errstate(divide="ignore", invalid="ignore"):
        t = product * (1 / np.sqrt(squares))
        left = t * t
        np.subtract(spread, left, out=left)
        np.maximum(left, EPSILON * spread, out=left)
        t /= np.sqrt(left, out=left)
        t *= np.sqrt(degrees_of_freedom)
    return t
