"""Digests of what a dataset holds. They protect stored verdicts and replays, and are no identity.

With ids, each is the same in any order of rows. All are the same in any storage.

=========== ======================================== ==============================
Digest      Covers                                   Used for
=========== ======================================== ==============================
people      ids or the count of rows; groups         a family's data, with `columns`
outcomes    those, and the targets                   `analysis`
analysis    those, and the covariates                a family; finding its verdicts
everything  those, `columns` in order, `components`  replays
sexes       each person's sex, if a file gives it    figures on X, Y and MT
=========== ======================================== ==============================
"""

import numpy as np

from ..data.covariates import ANCESTRY, count_components
from ..data.dataset import Dataset
from ..data.features import Design, Tabular
from ..data.matching import Matching
from ..data.table import Table
from ..data.vectors import as_text, canonical
from ..matrix.block import Dense
from ..support.arrays import Array
from ..support.caching import cached_property
from ..support.hashing import digest, hash_labels, hash_numbers


class Digests:
    """Each is worked out when it is first wanted, since some take a pass over the matrix."""

    def __init__(self, data: Dataset) -> None:
        self.data = data

    @cached_property
    def row_keys(self) -> Array:
        """An odd number for each row, from its id or else its place."""
        ids = self.data.samples.ids
        hashes = hash_labels(ids.keys, 0) if ids else hash_numbers(np.arange(len(self.data)))
        # An odd key loses no bit of the cell that it multiplies.
        return np.asarray(hashes.astype(np.uint32) | np.uint32(1))

    def hash_columns(self, design: Design) -> Array:
        """Return a hash of each column of a matrix of these rows."""
        return design.matrix.column_hashes(design.rows, self.row_keys)

    def _hash_vectors(self, vectors: list[Array]) -> Array:
        blocks = (Dense(canonical(vector)[:, None]) for vector in vectors)
        return np.array(
            [block.column_hashes(None, self.row_keys)[0] for block in blocks], np.uint32
        )

    @cached_property
    def people(self) -> str:
        """Who is present, and how they are grouped."""
        groups = [] if self.data.groups is None else [as_text(self.data.groups)]
        return digest(
            str(len(self.data)),
            str(self.row_keys.sum(dtype=np.uint64)),
            self._hash_vectors(groups),
        )

    @cached_property
    def sexes(self) -> str:
        """Who is male or female, if a file of genotypes says."""
        sexes = self.data.samples.sexes
        return digest(self._hash_vectors([] if sexes is None else [sexes]))

    @cached_property
    def outcomes(self) -> str:
        """The people and their targets."""
        return digest(self.people, np.sort(self._hash_vectors(self.data.targets.vectors())))

    @cached_property
    def analysis(self) -> str:
        """The people, their targets and their covariates, but for components of the columns."""
        table: Table | None = self.data.samples.covariates
        covariates = [table[name] for name in table.names if ANCESTRY not in name] if table else []
        return digest(self.outcomes, np.sort(self._hash_vectors(covariates)))

    @cached_property
    def columns(self) -> Array:
        """A hash of each column as it was given: a text column is one."""
        features = self.data.features
        if not isinstance(features, Tabular):
            return np.empty(0, np.uint32) if features is None else self.hash_columns(features)
        table, numbers = features.table, features.numbers()
        rows = slice(None) if features.rows is None else features.rows
        text = self._hash_vectors([cells[rows] for cells in table.text.values()])
        return text if numbers is None else np.concatenate([self.hash_columns(numbers), text])

    @property
    def components(self) -> list[str]:
        """How many principal components are among the covariates, if any are."""
        return [str(count)] if (count := count_components(self.data.samples)) else []

    @cached_property
    def everything(self) -> str:
        """The analysis, and every cell with the columns in order."""
        return digest(self.analysis, self.columns, *self.components)


class CohortDigests(Digests):
    """Of a second cohort, in training's order of columns. Recoding it would take many scans."""

    def __init__(self, given: Dataset, matching: Matching) -> None:
        super().__init__(given)
        self._matching = matching

    @cached_property
    def columns(self) -> Array:
        """A hash of each column as it lies, inverted if it is recoded, and 0 if it is absent."""
        hashes = self.hash_columns(self.data.design)[self._matching.columns]
        return np.asarray(
            np.where(self._matching.flipped, ~hashes, hashes) * self._matching.matched
        )
