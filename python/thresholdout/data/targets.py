"""The targets of a dataset, as they were given."""

from typing import NamedTuple

import numpy as np

from ..support.arrays import Array, Flags, Indices
from .vectors import is_present


class Targets(NamedTuple):
    """Numbers or labels: none, a vector, or with several traits one column for each."""

    names: list[str]
    values: Array | None

    def at(self, rows: Indices) -> "Targets":
        """Return the targets of some rows."""
        return self if self.values is None else Targets(self.names, self.values[rows])

    def vectors(self) -> list[Array]:
        """Return one vector for each trait."""
        return [] if self.values is None else list(self.values.reshape(len(self.values), -1).T)

    def one(self, trait: int) -> "Targets":
        """Return one trait."""
        return Targets([self.names[trait]], np.ascontiguousarray(self.vectors()[trait]))

    def present(self) -> Flags | None:
        """Tell which rows have any trait. None means that no row can lack one."""
        if self.values is None or self.values.dtype.kind not in "fU":
            return None
        present = is_present(self.values)
        return present if present.ndim == 1 else np.asarray(present.any(axis=1))
