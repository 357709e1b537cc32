"""What the columns of a matrix are: their names, and for genotypes their sites and alleles."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from ..support.arrays import Flags, Indices, within
from ..support.caching import cached_property
from ..support.text import listed
from .names import REPEATED, Names

# What PLINK writes for an allele that nobody in the file carries.
UNSEEN_ALLELES = ("0", ".")


class Sites(NamedTuple):
    """One entry a variant, as its file spells it. A cell counts the copies of `allele`."""

    chromosome: Sequence[str]
    position: Sequence[str]
    allele: Sequence[str]
    other_allele: Sequence[str]

    def alleles(self, variant: int) -> tuple[str, str]:
        """Return the counted allele and the other, in capitals."""
        return self.allele[variant].upper(), self.other_allele[variant].upper()

    def key(self, variant: int) -> tuple[str, ...]:
        """Return what tells a variant from others of its name, whichever allele is counted."""
        return self.chromosome[variant], self.position[variant], *sorted(self.alleles(variant))


class Match(NamedTuple):
    """Where some variants stand among others."""

    columns: Indices
    flipped: Flags  # whether the column counts the other allele


class Variants(Names):
    """The columns of a matrix. Unnamed ones keep their first `numbers` through a selection."""

    def __init__(
        self,
        count: int,
        given: Sequence[str] | None = None,
        sites: Sites | None = None,
        numbers: Indices | None = None,
    ) -> None:
        super().__init__(count, given)
        self.sites = sites
        self.numbers = numbers

    @override
    def __getitem__(self, column: int) -> str:
        return super().__getitem__(column if self.numbers is None else int(self.numbers[column]))

    @override
    def resolve(self, columns: Any) -> Indices:
        # A screen of other columns, or of the same in another order, means its variants.
        screened = getattr(columns, "variants", None)
        if isinstance(screened, Variants):
            if self.is_comparable(screened):
                return self.match(screened, np.asarray(columns)).columns
            if screened.count != self.count:
                raise ValueError("these hits come from a screen of other columns")
        return super().resolve(columns)

    def select(self, columns: Indices) -> "Variants":
        """Return some of the variants."""
        chosen = columns.tolist()
        if self.given is None:
            return Variants(len(chosen), numbers=within(self.numbers, columns))
        sites = self.sites and Sites(*([field[at] for at in chosen] for field in self.sites))
        return Variants(len(chosen), [self.given[at] for at in chosen], sites)

    def is_comparable(self, other: "Variants") -> bool:
        """Tell whether the two have labels to match on, and not only positions."""
        if self.given is not None or other.given is not None:
            return self.given is not None and other.given is not None
        if self.numbers is not None and other.numbers is not None:
            return True
        # A bare matrix as wide as a selection is that selection's `X`.
        return (self.numbers is not None or other.numbers is not None) and self.count != other.count

    def match(self, other: "Variants", wanted: Indices) -> Match:
        """Find the variants `wanted` of `other` among these, by name and alleles."""
        if other is self or (self.given and (self.given, self.sites) == (other.given, other.sites)):
            return Match(wanted, np.zeros(len(wanted), bool))
        columns = [self._column_of(other, at) for at in wanted.tolist()]
        if absent := [
            other[at] for at, found in zip(wanted, columns, strict=True) if found is None
        ]:
            raise ValueError(f"the data lacks columns of the training data: {listed(absent)}")
        found = np.array(columns, np.int64)
        flipped = np.zeros(len(found), bool)
        if self.sites and other.sites:
            for place, (column, at) in enumerate(zip(found.tolist(), wanted.tolist(), strict=True)):
                flipped[place] = _is_flipped(
                    self.sites.alleles(column), other.sites.alleles(at), other[at]
                )
        return Match(found, flipped)

    def _column_of(self, other: "Variants", at: int) -> int | None:
        name = other[at]
        if at < self.count and self[at] == name and self._is_same_site(other, at):
            return at
        column = self.places.get(name)
        if column != REPEATED:
            return column
        if self.sites is None or other.sites is None:
            raise ValueError(f"more than one column is named {name!r}")
        return self._sited.get((name, *other.sites.key(at)))

    def _is_same_site(self, other: "Variants", at: int) -> bool:
        return (
            not (self.sites and other.sites) or self.sites.position[at] == other.sites.position[at]
        )

    @cached_property
    def _sited(self) -> dict[tuple[str, ...], int]:
        assert self.sites is not None
        return {(self[at], *self.sites.key(at)): at for at in range(self.count)}


def _is_flipped(own: tuple[str, str], wanted: tuple[str, str], name: str) -> bool:
    if own == wanted:
        return False
    for flipped, alleles in ((False, own), (True, own[::-1])):
        pairs = zip(alleles, wanted, strict=True)
        if all(
            one == other or one in UNSEEN_ALLELES or other in UNSEEN_ALLELES for one, other in pairs
        ):
            return flipped
    raise ValueError(f"{name} has the alleles {listed(own)} here, and {listed(wanted)} in training")
