"""What a pass over the columns is asked for, and what it returns."""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..support.arrays import Floats, Indices

# The slots of a record, as rust/core/src/kernels/columns/record.rs lays them out.
CENTRE, COUNT, SUM, SQUARES, LEAST, GREATEST, LINEAR = range(7)
# Bounds on the rounding error of a mean, as a share of the range of its terms. The first is the
# bound of `Precision::Single` in the kernels, with room for the cast of the weights. The second is
# some thousands of units in the last place of an f64.
SINGLE_ROUNDING = 5e-6
DOUBLE_ROUNDING = 1e-12


class Request(NamedTuple):
    """Cells are clipped, then centred, and a missing cell counts as the centre."""

    weights: Floats | None = None  # one row vector a row
    squared: int = 0  # this many leading vectors also weigh the squared cells
    centre: Floats | None = None  # left out, each column's own mean
    clip: tuple[Floats, Floats] | None = None
    extremes: bool = False
    exact: bool = False  # sum in f64 throughout
    rough: int = 0  # this many trailing vectors may be summed in f32 on any storage

    @property
    def vectors(self) -> int:
        """The number of row vectors."""
        return 0 if self.weights is None else len(self.weights)

    def for_rows(self, part: slice) -> "Request":
        """Return the request for some of the rows."""
        if self.weights is None:
            return self
        return self._replace(weights=np.ascontiguousarray(self.weights[:, part]))

    def for_columns(self, part: slice | Indices) -> "Request":
        """Return the request for some of the columns."""
        return self._replace(
            centre=None if self.centre is None else self.centre[part],
            clip=self.clip and (self.clip[0][part], self.clip[1][part]),
        )

    def before_recoding(self, offset: Floats, factor: Floats) -> "Request":
        """Return the same request in terms of `cell`, given one about `offset + factor * cell`."""
        centre = None if self.centre is None else (self.centre - offset) / factor
        if self.clip is None:
            return self._replace(centre=centre)
        one, other = ((end - offset) / factor for end in self.clip)
        return self._replace(centre=centre, clip=(np.minimum(one, other), np.maximum(one, other)))


class Variables(NamedTuple):
    """The covariates and then the targets of a regression, with a line for each row.

    Their Gram record has a line for each variable: its products with the covariates before it, and
    then with itself. rust/core/src/stats/least_squares.rs lays it out.
    """

    values: Floats
    covariates: int  # with the intercept, which comes first

    def for_rows(self, part: slice) -> "Variables":
        """Return the variables of some of the rows."""
        return self._replace(values=self.values[part])


class Sums:
    """For each column, sums of `u`, a cell less the centre, over the cells that are present."""

    __slots__ = ("records", "vectors")

    def __init__(self, records: Floats, vectors: int) -> None:
        self.records = records
        self.vectors = vectors

    @property
    def centre(self) -> Floats:
        """What was taken from each cell."""
        return self.records[:, CENTRE]

    @property
    def count(self) -> Floats:
        """The number of cells that are present."""
        return self.records[:, COUNT]

    @property
    def total(self) -> Floats:
        """The sum of `u`."""
        return self.records[:, SUM]

    @property
    def squares(self) -> Floats:
        """The sum of `u u`."""
        return self.records[:, SQUARES]

    @property
    def least(self) -> Floats:
        """The least `u`, if extremes were asked for."""
        return self.records[:, LEAST]

    @property
    def greatest(self) -> Floats:
        """The greatest `u`, if extremes were asked for."""
        return self.records[:, GREATEST]

    @property
    def linear(self) -> Floats:
        """The sum of `u w`, for each row vector `w`."""
        return self.records[:, LINEAR : LINEAR + self.vectors]

    @property
    def weight(self) -> Floats:
        """The sum of each row vector."""
        return self.records[:, LINEAR + self.vectors : LINEAR + 2 * self.vectors]

    @property
    def quadratic(self) -> Floats:
        """The sum of `u u w`, for the vectors that were asked for."""
        return self.records[:, LINEAR + 2 * self.vectors :]

    def merge(self, other: "Sums", centre: Floats | None) -> None:
        """Take in the sums of further rows, and move to `centre` or else to the mean."""
        _core.merge_sums(self.records, other.records, self.vectors, self.quadratic.shape[1], centre)

    def recode(self, offset: Floats, factor: Floats) -> None:
        """Become the sums of `offset + factor * cell`."""
        if (negative := factor < 0).any():
            part = self.records[negative]
            part[:, [LEAST, GREATEST]] = part[:, [GREATEST, LEAST]]
            part[:, [CENTRE, SUM, LEAST, GREATEST, *range(LINEAR, LINEAR + self.vectors)]] *= -1
            self.records[negative] = part
        squared = self.quadratic.shape[1]
        _core.rescale_sums(self.records, self.vectors, squared, offset, np.abs(factor))

    @staticmethod
    def join(parts: "list[Sums]") -> "Sums":
        """Return the sums of blocks that lie side by side."""
        if len(parts) == 1:
            return parts[0]
        return Sums(np.concatenate([part.records for part in parts]), parts[0].vectors)
