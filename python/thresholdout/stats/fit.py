"""A least-squares fit that grows a term at a time, by Gram-Schmidt in f64."""

import math
from typing import NamedTuple

import numpy as np

from ..data.covariates import REDUNDANT
from ..data.preprocessor import Training
from ..support.arrays import Floats
from .association import standardised

# The columns that are multiplied.
Term = tuple[int, ...]


class Candidate(NamedTuple):
    """A term, worked out against the model as it stands."""

    term: Term
    mean: float
    unit: Floats  # what the model leaves of the term, at length 1
    parts: Floats  # the term's components along the basis, and last along `unit`
    along: float  # the residuals' component along `unit`


def multiply(cells: Floats, columns: list[int], terms: list[Term]) -> Floats:
    """Return the values of terms, from the cells of their columns."""
    if terms == [(column,) for column in columns]:
        return cells
    place = {column: at for at, column in enumerate(columns)}
    values = np.ones((len(cells), len(terms)), order="F")
    for value, term in zip(values.T, terms, strict=True):
        for column in term:
            value *= cells[:, place[column]]
    return values


class Fit:
    """The target is scaled so that its sum of squares after the covariates is 1."""

    def __init__(self, train: Training) -> None:
        self.train, self.shape = train, (len(train), train.design.width)
        response, covariates, root = train.response, train.basis, math.sqrt(len(train))
        self.residuals, scale = standardised(response.numbers, covariates, response.name)
        self.residuals /= root
        self.scale, self.unexplained = scale * root, 1.0
        self.basis: Floats = covariates.T / root  # orthonormal rows
        self._buffer = self.basis
        self.entered: list[Candidate] = []
        self.fill: dict[int, float] = {}

    @property
    def degrees_of_freedom(self) -> int:
        """Those of the residuals."""
        return len(self.train) - 1 - len(self.basis)

    def filled(self, columns: list[int]) -> Floats:
        """Return columns with their mean in place of missing cells."""
        cells = self.train.design.take(np.array(columns, np.int64))
        means = np.einsum("ij->j", cells) / len(cells)
        for at in np.flatnonzero(~np.isfinite(means)):
            means[at] = self.train.preprocessor.fills(np.array([columns[at]]))[0]
            np.copyto(cells[:, at], means[at], where=np.isnan(cells[:, at]))
        self.fill.update(zip(columns, means.tolist(), strict=True))
        return cells

    def values(self, terms: list[Term]) -> Floats:
        """Return the values of terms."""
        columns = sorted({column for term in terms for column in term})
        return multiply(self.filled(columns), columns, terms)

    def work_out(self, terms: list[Term]) -> list[Candidate | None]:
        """Regress terms on the model. Give None for one that is constant, or collinear with it."""
        left = self.values(terms).T
        means = left.mean(axis=1)
        left -= means[:, None]
        whole = sizes = np.vecdot(left, left)
        parts = np.zeros((len(terms), len(self.basis)))
        for _ in range(2 if len(self.basis) else 0):
            parts += (more := left @ self.basis.T)
            left -= more @ self.basis
            sizes = np.vecdot(left, left)
            # Rounding leaves a trace of the basis only where a digit of a term has cancelled.
            if (sizes > 1e-2 * whole).all():
                break
        # The second test finds a constant, whose centring leaves rounding of 1e-13 of its mean.
        usable = (sizes > REDUNDANT * whole) & (whole > 1e-26 * len(self.train) * means**2)
        lengths = np.sqrt(np.where(usable, sizes, 1))
        left *= 1 / lengths[:, None]
        parts = np.column_stack([parts, lengths])
        found = map(Candidate, terms, means.tolist(), left, parts, (left @ self.residuals).tolist())
        return [candidate if ok else None for candidate, ok in zip(found, usable, strict=True)]

    def add(self, candidate: Candidate) -> None:
        """Enter a candidate."""
        size = len(self.basis)
        if size == len(self._buffer):
            # Doubling keeps the copying linear, and most searches end within the first 16.
            self._buffer = np.empty((2 * size + 16, len(self.train)))
            self._buffer[:size] = self.basis
        self._buffer[size] = candidate.unit
        self.basis = self._buffer[: size + 1]
        self.entered.append(candidate._replace(unit=np.empty(0)))
        self.residuals -= candidate.along * candidate.unit
        self.unexplained = float(self.residuals @ self.residuals)

    def triangle(self) -> Floats:
        """Return R of the QR decomposition of the centred covariates, terms and target."""
        size, covariates = len(self.basis), len(self.basis) - len(self.entered)
        triangle = np.eye(size + 1) * math.sqrt(len(self.train))
        triangle[:covariates, -1] = self.basis[:covariates] @ self.train.y
        for at, candidate in enumerate(self.entered, covariates):
            triangle[: at + 1, at], triangle[at, -1] = candidate.parts, candidate.along * self.scale
        triangle[-1, -1] = math.sqrt(self.unexplained) * self.scale
        return triangle
