"""Stored verdicts on columns, and their figures.

Each column is tested once, and what was released then returns for nothing.
"""

import re
from operator import gt
from typing import NamedTuple

import numpy as np

from ..data.names import REPEATED
from ..data.preprocessor import Encoded
from ..queries.replication import FIGURES
from ..support.arrays import Flags, Floats, Indices
from ..support.caching import cached_property
from ..support.hashing import digest
from ..support.text import counted, listed
from .digests import Digests
from .errors import LedgerError
from .ledger import Transaction

UNNAMED, TRAINED = re.compile(r"cells \w{16} at (\d+)"), slice(8)


class Key(NamedTuple):
    """How the ledger knows a column."""

    variant: str  # its name; or its place and cells, if it has no name of its own
    cells: str  # a hash of those in training, and then of those in the holdout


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
            keys.append(Key(name if is_named else f"cells {cells} at {column}", cells))
        return keys

    def twins(self, ledger: Transaction, keys: list[Key]) -> list[Key]:
        """Return the new columns that equal another in training, which is or was asked too."""
        rows = ledger.execute(
            "SELECT variant, cells FROM verdicts WHERE analysis = ?", self.analysis
        )
        stored, asked, twins = dict(rows), {key.cells[TRAINED] for key in keys}, []
        # A column that has only been renamed or moved is no twin of itself.
        places = {self._place(name) for name, cells in stored.items() if cells[TRAINED] in asked}
        others = self.keys(
            np.array([at for at in places if 0 <= at < self._variants.count], np.int64)
        )
        seen = {key.cells[TRAINED] for key in others if key.variant in stored}
        for key in keys:
            if key.variant not in stored and key.cells[TRAINED] in seen:
                twins.append(key)
            seen.add(key.cells[TRAINED])
        return twins

    def _place(self, variant: str) -> int:
        unnamed = UNNAMED.fullmatch(variant)
        return int(unnamed[1]) if unnamed else self._variants.places.get(variant, -1)

    def figure_keys(self, columns: Indices, test: str) -> list[str]:
        """Return what each column's figures rest on: the test, and off the autosomes the sexes."""
        sexes = self._sides[1][1].sexes
        ploidy = {chromosome: f" on {chromosome} {sexes}" for chromosome in ("X", "Y", "MT")}
        pairs = zip(self.keys(columns), self._variants.chromosomes[columns].tolist(), strict=True)
        return [f"{key.cells} {test}{ploidy.get(chromosome, '')}" for key, chromosome in pairs]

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

    def add(
        self, ledger: Transaction, keys: list[Key], confirmed: Flags, *, mixed: bool = False
    ) -> dict[str, bool]:
        """Store verdicts, and return them as `load` does. Exact copies of a column share theirs."""
        hits = {key.cells for key, verdict in zip(keys, confirmed.tolist(), strict=True) if verdict}
        rows = [
            (self.analysis, key.variant, key.cells, key.cells in hits, mixed) for key in set(keys)
        ]
        ledger.execute_many("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?, ?)", rows)
        return {key.cells: key.cells in hits for key in keys}

    def plain_hits(self, ledger: Transaction) -> set[str]:
        """Return the cells of the columns that were confirmed without the mixed model."""
        rows = ledger.execute(
            "SELECT cells FROM verdicts WHERE analysis = ? AND confirmed AND NOT mixed",
            self.analysis,
        )
        return {cells for (cells,) in rows}

    def load_figures(self, ledger: Transaction) -> dict[str, Floats]:
        """Return the figures of each replicated column, by its key."""
        rows = ledger.execute(
            "SELECT cells, figures FROM figures WHERE analysis = ?", self.analysis
        )
        blobs = dict(rows)
        if not all(
            isinstance(blob, bytes) and len(blob) == 8 * len(FIGURES) for blob in blobs.values()
        ):
            raise ledger.damaged()
        return {cells: np.frombuffer(blob, "<f8") for cells, blob in blobs.items()}

    def add_figures(self, ledger: Transaction, keys: list[str], lines: Floats) -> dict[str, Floats]:
        """Store a line of figures for each column, and return them as `load_figures` does."""
        known = dict(zip(keys, lines.astype("<f8"), strict=True))
        rows = [(self.analysis, cells, line.tobytes()) for cells, line in known.items()]
        ledger.execute_many("INSERT INTO figures VALUES (?, ?, ?)", rows)
        return known
