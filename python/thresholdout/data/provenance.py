"""Which rows a model was fitted on, so that a guard can refuse one that has seen its holdout."""

from typing import NamedTuple

import numpy as np

from ..support.arrays import Array, Hashes
from ..support.hashing import digest
from .dataset import Dataset
from .features import Tabular
from .overlap import REPEATED_SHARE, Sketch, is_rich

# Hashes of this many rows are kept. A holdout of a hundredth of the rows still has twenty of them.
SAMPLED_ROWS = 2048


class Provenance(NamedTuple):
    """A few thousand hashes. It holds no cell, and means the same after a pickle."""

    origin: bytes
    rows: Array  # a packed mask of the origin's rows
    cells: Hashes  # of evenly spaced rows

    @staticmethod
    def of(data: Dataset) -> "Provenance":
        """Describe the rows of a fit."""
        sampled = data.at(np.arange(0, len(data), -(-len(data) // SAMPLED_ROWS)))
        return Provenance(
            data.samples.origin.token, np.packbits(data.samples.mask()), Sketch(sampled).cells
        )

    def includes(self, holdout: Sketch, train: Sketch | None) -> bool:
        """Tell whether the fit had rows of a holdout that the training set has no copies of."""
        samples = holdout.data.samples
        if self.origin == samples.origin.token:
            return bool((self.rows & np.packbits(samples.mask())).any())
        if holdout.data.features is None or (train is not None and self._is_within(train.data)):
            return False
        seen = np.unique(holdout.cells[np.isin(holdout.cells, self.cells)])
        if train is not None and len(seen):
            seen = seen[~np.isin(seen, train.cells)]
        is_many = len(seen) > REPEATED_SHARE * min(len(self.cells), samples.count)
        return is_many and is_rich((train or holdout).data)

    def _is_within(self, data: Dataset) -> bool:
        is_related = self.origin == data.samples.origin.token
        return is_related and not (self.rows & ~np.packbits(data.samples.mask())).any()


def view_of(data: Dataset) -> str:
    """Return a digest of this very view of a dataset, in this process. It reads no cell."""
    features, samples = data.features, data.samples
    if isinstance(features, Tabular):
        columns: str | Array = "\0".join(features.table.names)
    else:
        columns = "" if features is None or (own := features.variants.numbers) is None else own
    rows, packed = np.packbits(samples.mask()), str(data.packing is not None)
    return digest(samples.origin.token, rows, columns, packed, *data.traits)
