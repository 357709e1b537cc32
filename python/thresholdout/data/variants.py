"""What the columns of a matrix are: their names, and for genotypes their sites and alleles."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from ..support.arrays import Array, Indices, within
from ..support.caching import cached_property
from .matching import match
from .names import REPEATED, Names

# PLINK's numbers for the human chromosomes that have letters, and other spellings of those.
CHROMOSOME_NAMES = {"23": "X", "24": "Y", "25": "XY", "26": "MT", "M": "MT"}
CHROMOSOME_NAMES |= {"PAR1": "XY", "PAR2": "XY"}


def chromosome_name(spelled: str) -> str:
    """Return one spelling for "chr1", "01" and "1", or for "23" and "X"."""
    name = re.sub(r"^(CHR(OM)?_?)?0*(?=.)|\.0$", "", spelled.strip().upper())
    return CHROMOSOME_NAMES.get(name, name)


class Sites(NamedTuple):
    """One entry a variant, as its file spells it. A cell counts the copies of `allele`."""

    chromosome: Sequence[str]
    position: Sequence[str]
    allele: Sequence[str]
    other_allele: Sequence[str]

    def alleles(self, variant: int) -> tuple[str, str]:
        """Return the counted allele and the other, in capitals."""
        return self.allele[variant].upper(), self.other_allele[variant].upper()

    def label(self, variant: int) -> str:
        """Return the name that plink2 makes from the template `@:#:$r:$a`."""
        chromosome, position, allele, other = (field[variant] for field in self)
        return f"{re.sub('(?i)^chr', '', chromosome)}:{position}:{other}:{allele}"


class Variants(Names):
    """The columns of a matrix. A selection knows its `numbers` among those of its `root`."""

    def __init__(
        self,
        count: int,
        given: Sequence[str] | None = None,
        sites: Sites | None = None,
        numbers: Indices | None = None,
        root: "Variants | None" = None,
    ) -> None:
        super().__init__(count, given)
        self.sites, self.numbers, self._root = sites, numbers, root

    @property
    def root(self) -> "Variants":
        """The columns that were first given."""
        return self._root or self

    @override
    def __getitem__(self, column: int) -> str:
        if self.given is None and self.numbers is not None:
            column = int(self.numbers[column])
        return super().__getitem__(column)

    @override
    def resolve(self, columns: Any) -> Indices:
        # A screen of other columns, or of the same in another order, means its variants.
        screened = getattr(columns, "variants", None)
        if isinstance(screened, Variants):
            if self.is_comparable(screened):
                return match(screened, self, np.asarray(columns)).require_all()
            if screened.count != self.count:
                raise ValueError("these hits come from a screen of other columns")
        return super().resolve(columns)

    def select(self, columns: Indices) -> "Variants":
        """Return some of the variants."""
        chosen = columns.tolist()
        given = None if self.given is None else [self.given[at] for at in chosen]
        sites = self.sites and Sites(*([field[at] for at in chosen] for field in self.sites))
        return Variants(len(chosen), given, sites, within(self.numbers, columns), self.root)

    def is_comparable(self, other: "Variants") -> bool:
        """Tell whether the two have labels to match on, and not only positions."""
        if self.given is not None or other.given is not None:
            return self.given is not None and other.given is not None
        if self.root is other.root or (self.numbers is not None and other.numbers is not None):
            return True
        # A bare matrix as wide as a selection is that selection's `X`.
        return (self.numbers is not None or other.numbers is not None) and self.count != other.count

    @cached_property
    def chromosomes(self) -> Array:
        """Each variant's chromosome, as `chromosome_name` spells it. Without sites it is "0"."""
        if self.sites is None:
            return np.full(self.count, "0")
        numbers = {spelled: at for at, spelled in enumerate(dict.fromkeys(self.sites.chromosome))}
        names = np.array([chromosome_name(spelled) for spelled in numbers], str)
        return names[np.fromiter(map(numbers.get, self.sites.chromosome), np.int64, self.count)]

    @cached_property
    def positions(self) -> Indices:
        """Each variant's position. One that has none has 0 or less."""
        if self.sites is None:
            return np.zeros(self.count, np.int64)
        return np.fromiter(map(int, self.sites.position), np.int64, self.count)

    def ambiguous_names(self) -> list[str]:
        """Return the names that other columns have too, but for other alleles of one site."""
        root = self.root
        shared = {name for name in self.of().tolist() if root.places[name] == REPEATED}
        sites, alleles = defaultdict(set), Counter[tuple[str, str]]()
        for at, name in enumerate(root.given or () if shared else ()):
            if name in shared and root.sites is not None:
                sites[name].add((root.sites.chromosome[at], root.sites.position[at]))
                alleles[name, root.sites.allele[at]] += 1
        repeated = {name for (name, _), count in alleles.items() if count > 1}
        return sorted(name for name in shared if len(sites[name]) != 1 or name in repeated)

    def on(self, *chromosomes: str) -> Indices:
        """Return the variants on some chromosomes."""
        return np.flatnonzero(np.isin(self.chromosomes, chromosomes) if self.sites else [])
