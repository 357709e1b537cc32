"""Stored verdicts on columns, and their figures.

Each column is tested once, and what was released then returns for nothing.
"""

from operator import gt
from typing import NamedTuple

import numpy as np

from ..data.names import REPEATED
from ..data.preprocessor import Encoded
from ..support.arrays import Flags, Floats, Indices
from ..support.caching import cached_property
from ..support.hashing import digest
from ..support.text import counted, listed
from .digests import Digests
from .errors import LedgerError
from .ledger import Transaction


class Key(NamedTuple):
    """How the ledger knows a column."""

    variant: str  # its name; or its cells, if it has no name of its own
    cells: str


class Verdicts:
    """The verdicts of one analysis: one trait, with its people and covariates."""

    def __init__(self, train: Encoded, holdout: Encoded) -> None:
        self._sides = [(rows, Digests(rows.data)) for rows in (train, holdout)]
        self._variants = train.design.variants

    @cached_property
    def analysis(self) -> str:
        """The digest that these verdicts are stored under."""
        return digest(*(digests.analysis for _, digests in self._sides))

    def flipped(self, columns: Indices) -> Flags:
        """Tell where the ledger counts the other allele. Tools swap them, so it goes by order."""
        sites = self._variants.sites
        return np.array([bool(sites and gt(*sites.alleles(at))) for at in columns], bool)

    def keys(self, columns: Indices) -> list[Key]:
        """Return the keys of distinct columns."""
        if not len(columns):
            return []
        variants, flipped = self._variants, self.flipped(columns)
        trained, held = (
            digests.hash_columns(rows.design.select(columns).flipped(flipped)).tolist()
            for rows, digests in self._sides
        )
        keys = []
        for column, one, other in zip(columns.tolist(), trained, held, strict=True):
            name, cells = variants[column], f"{one:08x}{other:08x}"
            is_named = variants.given is not None and variants.places[name] != REPEATED
            keys.append(Key(name if is_named else f"cells {cells}", cells))
        return keys

    def load(self, ledger: Transaction) -> dict[str, bool]:
        """Return the verdicts by the hash of their cells, so that a new name is no second chance.

        Refuses if a variant with a verdict now has other cells.
        """
        rows = ledger.execute(
            "SELECT variant, cells, confirmed FROM verdicts WHERE analysis = ?", self.analysis
        ).fetchall()
        if rows and self._variants.given is not None:
            places = self._variants.places
            present = {
                name: cells for name, cells, _ in rows if places.get(name, REPEATED) != REPEATED
            }
            keys = self.keys(np.array([places[name] for name in present], np.int64))
            if changed := [key.variant for key in keys if key.cells != present[key.variant]]:
                raise LedgerError(
                    f"{ledger.name} has verdicts on {counted(len(changed), 'column')} whose cells "
                    f"have changed since: {listed(changed, 3)}; restore the data, or if these are "
                    "new measurements, leave those columns out or give them new names"
                )
        return {cells: bool(confirmed) for _, cells, confirmed in rows}

    def add(self, ledger: Transaction, keys: list[Key], confirmed: Flags) -> dict[str, bool]:
        """Store verdicts, and return them as `load` does. Exact copies of a column share theirs."""
        hits = {key.cells for key, verdict in zip(keys, confirmed.tolist(), strict=True) if verdict}
        rows = [(self.analysis, key.variant, key.cells, key.cells in hits) for key in set(keys)]
        ledger.execute_many("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?)", rows)
        return {key.cells: key.cells in hits for key in keys}

    def load_figures(self, ledger: Transaction, count: int) -> dict[str, Floats]:
        """Return the `count` figures of each replicated column, by the hash of its cells."""
        rows = ledger.execute(
            "SELECT cells, figures FROM figures WHERE analysis = ?", self.analysis
        )
        blobs = dict(rows)
        if not all(isinstance(blob, bytes) and len(blob) == 8 * count for blob in blobs.values()):
            raise ledger.damaged()
        return {cells: np.frombuffer(blob, "<f8") for cells, blob in blobs.items()}

    def add_figures(self, ledger: Transaction, keys: list[Key], lines: Floats) -> dict[str, Floats]:
        """Store a line of figures for each column, and return them as `load_figures` does."""
        known = {key.cells: line for key, line in zip(keys, lines.astype("<f8"), strict=True)}
        rows = [(self.analysis, cells, line.tobytes()) for cells, line in known.items()]
        ledger.execute_many("INSERT INTO figures VALUES (?, ?, ?)", rows)
        return known
