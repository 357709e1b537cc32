"""Queries with one answer a column."""

from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from .._data.association import standardised
from .._data.dataset import Dataset
from .._storage.sums import DOUBLE_ROUNDING, SINGLE_ROUNDING, Request, Sums
from .._types import Floats, Indices
from .base import Batch, Measured, Query, Quiet, Ratio, Study, as_bounds, unit_weights

# In f32, less than this share of a column's variance is lost in the rounding.
COLLINEAR = 1e-6
# The first six fields of a `Batch`.
Moments = tuple[Floats, Floats, Floats, Floats, Floats, Floats]


class ColumnQuery(Query):
    def __init__(self, columns: Any = None) -> None:
        self.columns = columns

    def _measure(self, study: Study) -> Measured:
        train, holdout, exact = study
        columns = None if self.columns is None else train._names.resolve(self.columns)
        if columns is not None and not len(columns):
            raise ValueError("the list of columns is empty")
        moments = self._moments(study, columns)
        rounding = DOUBLE_ROUNDING if exact else SINGLE_ROUNDING
        batch = Batch(*moments, train._unit_count, holdout._unit_count, rounding)
        return Measured(batch, partial(train._names.of, columns), clipped=True)

    @abstractmethod
    def _moments(self, study: Study, columns: Indices | None) -> Moments: ...


class Means(ColumnQuery):
    """The mean of each column, or of `columns`, clipped to `bounds` or else its training range."""

    def __init__(self, columns: Any = None, *, bounds: Any = None) -> None:
        super().__init__(columns)
        self.bounds = bounds

    def _moments(self, study: Study, columns: Indices | None) -> Moments:
        train, holdout, exact = study
        sums = train._sums(self._request(train)._replace(extremes=True), columns)
        if self.bounds is None:
            # A column that is constant on the training rows need not be so elsewhere.
            room = np.where(sums.squares > 0, 0.0, np.maximum(np.abs(sums.centre), 1.0))
            low, high = sums.centre + sums.least - room, sums.centre + sums.greatest + room
        else:
            low, high = as_bounds(self.bounds, len(sums.centre))
            sums = train._sums(self._request(train)._replace(clip=(low, high)), columns)
        centre = np.ascontiguousarray(sums.centre)
        offset, square = self._averages(sums, len(train))
        with Quiet():
            request = self._request(holdout)._replace(centre=centre, clip=(low, high), exact=exact)
            held, held_square = self._averages(
                holdout._matrix.sums(holdout._rows, request, columns), len(holdout)
            )
            held_square += offset * (offset - 2 * held)
        return centre + offset, square - offset**2, low, high, centre + held, held_square

    @staticmethod
    def _request(data: Dataset) -> Request:
        return Request() if data._units is None else Request(np.atleast_2d(unit_weights(data)), 1)

    @staticmethod
    def _averages(sums: Sums, rows: int) -> tuple[Floats, Floats]:
        if sums.vectors:
            return sums.linear[:, 0] / rows, sums.quadratic[:, 0] / rows
        return sums.total / rows, sums.squares / rows


class Correlations(ColumnQuery):
    """The correlation of each column, or of `columns`, with the target, given any covariates.

    Both are clipped to their training range and standardised as on the training rows, so the
    guess is the training correlation. A constant column answers 0.
    """

    def _measure(self, study: Study) -> Measured:
        error = Ratio.error_of(study.train)
        return super()._measure(study)._replace(ratio=Ratio(0.0, error, (-1, 1)))

    def _moments(self, study: Study, columns: Indices | None) -> Moments:
        train, holdout, exact = study
        response, basis = train._response, train._adjustment.basis
        y, y_scale = standardised(response.numbers, basis, response.name)
        products = _Products(train, y, basis)
        request = Request(
            np.vstack([products.vectors, basis.T]), 1, extremes=True, rough=basis.shape[1]
        )
        sums = train._sums(request, columns)
        centre, below, above = sums.centre.copy(), sums.least.copy(), sums.greatest.copy()
        clip = (centre + below, centre + above)

        slopes = sums.linear[:, len(products.vectors) :] / len(train)
        variance = raw = sums.squares / len(train)
        longest = 1.25 * np.sqrt(np.einsum("ik,ik->i", basis, basis).max())
        if basis.shape[1]:
            explained = np.einsum("jk,jk->j", slopes, slopes)
            reach = longest * np.sqrt(explained)
            variance, below, above = raw - explained, below - reach, above + reach
        scale = 1 / np.sqrt(np.where(variance > COLLINEAR * raw, variance, np.inf))
        least, most = y.min(), y.max()
        low = np.minimum(below * most, above * least) * scale
        high = np.maximum(below * least, above * most) * scale
        mean, square = products.moments(sums, slopes, scale)

        with Quiet():
            held_basis = train._adjustment.apply(holdout._covariates, len(holdout))
            held_y = response.encode(holdout.y) - response.numbers.mean()
            if basis.shape[1]:
                held_y -= held_basis @ (response.numbers @ basis / len(train))
                held_basis *= np.minimum(longest / np.linalg.norm(held_basis, axis=1), 1)[:, None]
            held_y = np.nan_to_num(np.clip(held_y / y_scale, least, most))
            products = _Products(holdout, held_y, held_basis)
            request = Request(products.vectors, 1, centre, clip, exact=exact)
            held, held_square = products.moments(
                holdout._matrix.sums(holdout._rows, request, columns), slopes, scale
            )
            held_square += mean * (mean - 2 * held)
        # A rare product may never occur in training; its variance is still that of its factors.
        return mean, np.maximum(square - mean * mean, 1.0), low, high, held, held_square


class _Products:
    """The mean and mean square of `(u - basis @ slopes) y`, from sums of `u` alone.

    With groups the mean square is over rows, which bounds the one over group means.
    """

    def __init__(self, data: Dataset, y: Floats, basis: Floats) -> None:
        self.basis = basis
        once = unit_weights(data) * y
        self.vectors: Floats = np.vstack([once * y, once, once * y * basis.T])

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
