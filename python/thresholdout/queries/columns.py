"""Queries with one answer a column."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from ..data.preprocessor import Encoded, Training
from ..matrix.sums import DOUBLE_ROUNDING, SINGLE_ROUNDING, Request, Sums
from ..mechanisms.thresholdout import Expected, Observed
from ..stats.association import standardised
from ..support.arrays import Floats, Indices
from .base import MeanQuery, Prepared, Ratio, Subject, as_bounds

# In f32, less than this share of a column's variance is lost in the rounding.
COLLINEAR = 1e-6
# A holdout row's covariates are shrunk to this many times the longest training row's. A quarter
# more leaves almost every ordinary row alone, and widens the bounds by no more than that.
COVARIATE_HEADROOM = 1.25


class ColumnQuery(MeanQuery):
    """A query of every column, or of `columns`."""

    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _resolve(self, train: Training) -> tuple[Indices | None, Subject]:
        variants = train.design.variants
        columns = None if self.columns is None else variants.resolve(self.columns)
        if columns is not None and not len(columns):
            raise ValueError("the list of columns is empty")
        return columns, Subject(self.kind, partial(variants.of, columns), clipped=True)


def _observed(rows: Encoded, mean: Floats, square: Floats) -> Observed:
    return Observed(
        mean, square, rows.samples.units, DOUBLE_ROUNDING if rows.private else SINGLE_ROUNDING
    )


class Means(ColumnQuery):
    """The mean of each column.

    Parameters
    ----------
    columns : names, numbers, mask or Screen, optional
        By default every column.
    bounds : (low, high), optional
        What cells are clipped to; by default each column's training range.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate().split())
    >>> answers = guard.query(th.Means([0, 1]))
    >>> bool((answers.low < 0).all() and (answers.high > 0).all())
    True
    """

    def __init__(self, columns: Any = None, *, bounds: Any = None) -> None:
        super().__init__(columns)
        self.bounds = bounds

    @override
    def prepare(self, train: Training) -> Prepared:
        columns, subject = self._resolve(train)
        request = _unit_request(train)
        sums = train.design.finite_sums(request._replace(extremes=True), columns)
        if self.bounds is None:
            # A column that is constant on the training rows need not be so elsewhere.
            margin = np.where(sums.squares > 0, 0.0, np.maximum(np.abs(sums.centre), 1.0))
            low, high = sums.centre + sums.least - margin, sums.centre + sums.greatest + margin
        else:
            low, high = as_bounds(self.bounds, len(sums.centre))
            sums = train.design.finite_sums(request._replace(clip=(low, high)), columns)
        centre = np.ascontiguousarray(sums.centre)
        offset, square = _averages(sums, len(train))
        expected = Expected(centre + offset, square - offset**2, low, high, train.samples.units)
        return Prepared(subject, expected, ClippedMeans(columns, centre, offset, low, high))


class ClippedMeans(NamedTuple):
    """The payload of `Means`."""

    columns: Indices | None
    centre: Floats  # the training mean over rows, which a missing cell takes
    offset: Floats  # from that to the training mean over units
    low: Floats
    high: Floats

    def evaluate(self, rows: Encoded) -> Observed:
        """Return the moments of each clipped column."""
        request = _unit_request(rows)._replace(
            centre=self.centre, clip=(self.low, self.high), exact=rows.private
        )
        offset, square = _averages(rows.design.sums(request, self.columns), len(rows))
        return _observed(
            rows, self.centre + offset, square + self.offset * (self.offset - 2 * offset)
        )


def _unit_request(rows: Encoded) -> Request:
    if rows.samples.groups is None:
        return Request()
    return Request(np.atleast_2d(rows.samples.unit_weights()), squared=1)


def _averages(sums: Sums, rows: int) -> tuple[Floats, Floats]:
    if sums.vectors:
        return sums.linear[:, 0] / rows, sums.quadratic[:, 0] / rows
    return sums.total / rows, sums.squares / rows


class Correlations(ColumnQuery):
    """The correlation of each column with the target, given any covariates.

    Both are clipped to their training range and standardised as on the training rows, so the
    guess is the training correlation. A constant column answers 0.

    Parameters
    ----------
    columns : names, numbers, mask or Screen, optional
        By default every column.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate().split())
    >>> (guard.query(th.Correlations()).value > 0.3).nonzero()[0].tolist()
    [0, 1]
    """

    @override
    def prepare(self, train: Training) -> Prepared:
        columns, subject = self._resolve(train)
        basis = train.basis
        y, y_scale = standardised(train.y, basis, train.response.name)
        products = _Products(train, y, basis)
        request = Request(
            np.vstack([products.vectors, basis.T]), 1, extremes=True, rough=basis.shape[1]
        )
        sums = train.design.finite_sums(request, columns)
        centre, below, above = sums.centre.copy(), sums.least.copy(), sums.greatest.copy()
        clip = (centre + below, centre + above)

        slopes = sums.linear[:, len(products.vectors) :] / len(train)
        variance = raw = sums.squares / len(train)
        longest = 0.0
        if basis.shape[1]:
            longest = COVARIATE_HEADROOM * np.sqrt(np.einsum("ik,ik->i", basis, basis).max())
            explained = np.einsum("jk,jk->j", slopes, slopes)
            reach = longest * np.sqrt(explained)
            variance, below, above = raw - explained, below - reach, above + reach
        scale = 1 / np.sqrt(np.where(variance > COLLINEAR * raw, variance, np.inf))
        least, most = y.min(), y.max()
        low = np.minimum(below * most, above * least) * scale
        high = np.maximum(below * least, above * most) * scale
        mean, square = products.moments(sums, slopes, scale)

        # A rare product may never occur in training; its variance is still that of its factors.
        expected = Expected(
            mean, np.maximum(square - mean * mean, 1.0), low, high, train.samples.units
        )
        target = StandardTarget(train.y @ basis / len(train), y_scale, least, most, longest)
        payload = ClippedProducts(columns, centre, clip, slopes, scale, target, mean)
        return Prepared(
            subject._replace(ratio=Ratio.of(train, 0.0, (-1, 1)).adjusted(train)),
            expected,
            payload,
        )


class StandardTarget(NamedTuple):
    """How the training rows adjust, scale and clip the target."""

    slopes: Floats  # on the covariates' basis
    scale: float
    least: float
    most: float
    longest_covariates: float

    def apply(self, rows: Encoded) -> tuple[Floats, Floats]:
        """Return the standard target, and the covariates with wild rows shrunk."""
        y, basis = rows.y - rows.response.mean, rows.basis
        if basis.shape[1]:
            y -= basis @ self.slopes
            basis = (
                basis
                * np.minimum(self.longest_covariates / np.linalg.norm(basis, axis=1), 1)[:, None]
            )
        return np.nan_to_num(np.clip(y / self.scale, self.least, self.most)), basis


class ClippedProducts(NamedTuple):
    """The payload of `Correlations`."""

    columns: Indices | None
    centre: Floats
    clip: tuple[Floats, Floats]
    slopes: Floats  # of each column on the covariates' basis
    scale: Floats
    target: StandardTarget
    training_mean: Floats

    def evaluate(self, rows: Encoded) -> Observed:
        """Return the moments of each standard column times the standard target."""
        products = _Products(rows, *self.target.apply(rows))
        request = Request(products.vectors, 1, self.centre, self.clip, exact=rows.private)
        mean, square = products.moments(
            rows.design.sums(request, self.columns), self.slopes, self.scale
        )
        return _observed(rows, mean, square + self.training_mean * (self.training_mean - 2 * mean))


class _Products:
    """The mean and mean square of `(u - basis @ slopes) y`, from sums of `u` alone.

    With groups the mean square is over rows, which bounds the one over group means.
    """

    def __init__(self, rows: Encoded, y: Floats, basis: Floats) -> None:
        self.basis = basis
        once = rows.samples.unit_weights() * y
        twice = once * y
        self.vectors: Floats = np.vstack([twice, once, twice * basis.T])

    def moments(self, sums: Sums, slopes: Floats, scale: Floats) -> tuple[Floats, Floats]:
        first, second = sums.linear[:, 1], sums.quadratic[:, 0]
        if self.basis.shape[1]:
            first = first - slopes @ (self.vectors[1] @ self.basis)
            crossed = (
                slopes @ (self.vectors[2:] @ self.basis) - 2 * sums.linear[:, 2 : len(self.vectors)]
            )
            second = second + np.einsum("jk,jk->j", slopes, crossed)
        factor = scale / len(self.basis)
        return first * factor, second * factor * scale
