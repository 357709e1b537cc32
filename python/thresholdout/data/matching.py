"""Finding one list of columns in another: by name, or for variants by position and alleles."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..support.arrays import Array, Flags, Indices, within
from ..support.text import counted, listed
from .names import REPEATED

if TYPE_CHECKING:
    from .variants import Variants

ABSENT, OTHER_ALLELES, AMBIGUOUS, TWICE = (
    "absent",
    "with other alleles",
    "of ambiguous strand",
    "listed more than once",
)
# What PLINK writes for an allele that nobody in the file carries, and a list for one that it omits.
UNKNOWN_ALLELES = ("0", ".", "")
COMPLEMENTS = dict(zip("ACGT", "TGCA", strict=True))
RS_NUMBER = re.compile(r"rs\d+")
PALINDROMES = ({"A", "T"}, {"C", "G"})
# Of the shorter list, at least this share must be found: the default of bigsnpr's `snp_match`.
# Between two builds of the human genome, a few positions in a hundred agree at most.
LEAST_OVERLAP = 0.2

Alleles = tuple[str, str]


class Fit(NamedTuple):
    """How one variant falls short of being another, from the worst way to the least."""

    other_strand: bool = False
    unknown_allele: bool = False
    renamed: bool = False
    flipped: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Matching:
    """Where some variants stand in other data, such as a second cohort.

    Attributes
    ----------
    columns : ndarray of int
        The column of each variant in the other data, or -1.
    flipped, other_strand : ndarray of bool
        Whether that counts the other allele, and whether it is read from the other strand.
    skipped : ndarray of str
        Why a variant was left out, or "" if it was not.
    """

    sought: "Variants"
    wanted: Indices
    columns: Indices
    flipped: Flags
    other_strand: Flags
    skipped: Array
    overlap: float = 1.0  # the share of the shorter whole list that is found; NaN if by name

    @property
    def names(self) -> Array:
        """The variants that were looked for."""
        return self.sought.of(self.wanted)

    @property
    def matched(self) -> Flags:
        """Whether each variant was found."""
        return self.columns >= 0

    @property
    def counts(self) -> dict[str, int]:
        """The number of variants that were left out, by reason."""
        return dict(Counter(self.skipped[~self.matched].tolist()))

    def at(self, places: Indices) -> "Matching":
        """Return the matches of some of these variants."""
        fields = ("wanted", "columns", "flipped", "other_strand", "skipped")
        return replace(self, **{name: getattr(self, name)[places] for name in fields})

    def require_all(self) -> Indices:
        """Return the columns, if none is lacking."""
        if not self.matched.all():
            absent = listed(self.names[~self.matched])
            raise ValueError(f"the data lacks columns of the training data: {absent}")
        return self.columns

    def require_enough(self, where: str) -> None:
        """Refuse too small an overlap. Only of variants may any be lacking."""
        if np.isnan(self.overlap):
            self.require_all()
        elif self.overlap < LEAST_OVERLAP or (len(self.columns) and not self.matched.any()):
            raise ValueError(
                f"too few variants are in {where} by position and alleles. {self}. Are the two on "
                "different builds of the genome? If so, lift one over"
            )

    def __repr__(self) -> str:
        """Count the variants that were found, recoded and left out."""
        facts = {"count the other allele": self.flipped, "on the other strand": self.other_strand}
        changes = [f"{own.sum():,} {fact}" for fact, own in facts.items() if own.any()]
        lost = [f"{count:,} ({reason})" for reason, count in self.counts.items()]
        return (
            f"Matched {self.matched.sum():,} of {counted(len(self.columns), 'variant')}"
            + (f" ({', '.join(changes)})" if changes else "")
            + (f"; left out {', '.join(lost)}" if lost else "")
        )


def match(
    sought: "Variants", data: "Variants", wanted: Indices | None = None, *, is_list: bool = False
) -> Matching:
    """Find all variants that are `sought` in `data`, or those `wanted`.

    A list, such as a file of weights, is matched by name first, and names either allele first.
    """
    wanted = np.arange(sought.count) if wanted is None else wanted
    has_sites = sought.sites is not None and data.sites is not None
    if sought.root is data.root:
        places = np.full(data.root.count, -1)
        places[slice(None) if data.numbers is None else data.numbers] = np.arange(data.count)
        columns = places[within(sought.numbers, wanted)]
    elif data.given and (data.given, data.sites) == (sought.given, sought.sites):
        columns = wanted
    elif has_sites:
        return _by_site(sought, data, is_list=is_list).at(wanted)
    else:
        columns = np.array([_by_name(sought[at], at, data) for at in wanted.tolist()], np.int64)
    same, skipped = np.zeros(len(wanted), bool), np.array(["", ABSENT], object)[1 * (columns < 0)]
    found = Matching(sought, wanted, columns, same, same, skipped, 1.0 if has_sites else np.nan)
    return _settled(found, np.arange(len(wanted))) if is_list else found


def _by_name(name: str, at: int, data: "Variants") -> int:
    if at < data.count and data[at] == name:
        return at
    if data.places.get(name) == REPEATED:
        raise ValueError(f"more than one column is named {name!r}")
    return data.places.get(name, -1)


def _sites(variants: "Variants") -> list[tuple[str, int] | None]:
    """Return each variant's site, if it has one. Tools differ on whether X has a part called XY."""
    chromosomes = np.where(variants.chromosomes == "XY", "X", variants.chromosomes).tolist()
    pairs = zip(chromosomes, variants.positions.tolist(), strict=True)
    return [site if site[1] > 0 and site[0] != "0" else None for site in pairs]


def _by_site(sought: "Variants", data: "Variants", *, is_list: bool) -> Matching:
    assert sought.sites is not None
    assert data.sites is not None
    sites, names = _sites(data), data.of().tolist()
    at_site, with_name = defaultdict(list), defaultdict(list)
    for column, (site, name) in enumerate(zip(sites, names, strict=True)):
        at_site[site].append(column)
        with_name[name].append(column)
    with_name.pop(".", None)

    columns, skipped = np.full(sought.count, -1), np.full(sought.count, "", object)
    flaws, palindromic = np.zeros((sought.count, 4), bool), np.zeros(sought.count, bool)
    for at, (site, name) in enumerate(zip(_sites(sought), sought.of().tolist(), strict=True)):
        near, named = at_site.get(site, []) if site else [], with_name.get(name, [])
        # A name holds across builds, but not across chromosomes. Between cohorts, an rs number
        # settles which of two variants is meant; other names may be only a count of the lines.
        is_label = is_list or (near and RS_NUMBER.fullmatch(name))
        if is_label and len(named) == 1 and (not site or (sites[named[0]] or site)[0] == site[0]):
            near = list({*named, *near})
        if not near:
            near = [column for column in named if not (site and sites[column])]
        alleles = sought.sites.alleles(at)
        fits = sorted(
            (fit._replace(renamed=names[column] != name), column)
            for column in near
            if (fit := _orientation(alleles, data.sites.alleles(column)))
        )
        if not fits:
            skipped[at] = OTHER_ALLELES if near else ABSENT
        elif len(fits) > 1 and fits[0][0] == fits[1][0]:
            skipped[at] = TWICE
        else:
            flaws[at], columns[at] = fits[0]
            palindromic[at] = set(data.sites.alleles(fits[0][1])) in PALINDROMES

    other_strand, _, _, flipped = flaws.T
    overlap = np.count_nonzero(columns >= 0) / min(sought.count, data.count)
    # A/T and C/G look the same from either strand, so only the other variants can vouch for them.
    if other_strand.any() or (flipped.any() and not is_list):
        skipped[palindromic] = AMBIGUOUS
    found = Matching(
        sought, np.arange(sought.count), columns, flipped, other_strand, skipped, overlap
    )
    return _settled(found, np.lexsort(flaws.T[::-1]))


def _settled(found: Matching, order: Indices) -> Matching:
    """Leave out what was skipped, and any variant whose column one that is earlier in order has."""
    skipped, places = found.skipped.copy(), order[found.skipped[order] == ""]
    skipped[np.delete(places, np.unique(found.columns[places], return_index=True)[1])] = TWICE
    kept = skipped == ""
    return replace(
        found,
        columns=np.where(kept, found.columns, -1),
        flipped=found.flipped & kept,
        other_strand=found.other_strand & kept,
        skipped=skipped,
    )


def _orientation(sought: Alleles, own: Alleles) -> Fit | None:
    """Tell how two pairs of alleles fit, if they do."""
    if sought == own:
        return Fit()
    strands = [sought]
    # With one allele alone, the other strand cannot be told from another variant.
    if COMPLEMENTS.keys() >= {*sought, *own}:
        strands.append((COMPLEMENTS[sought[0]], COMPLEMENTS[sought[1]]))
    for strand, alleles in enumerate(strands):
        agreements = [_agreement(alleles, order) for order in (own, own[::-1])]
        if max(agreements) >= 0:
            return Fit(bool(strand), max(agreements) < 2, flipped=agreements[1] > agreements[0])
    return None


def _agreement(one: Alleles, other: Alleles) -> int:
    """Count the equal alleles, or give -1 if two known ones differ."""
    known = [a == b for a, b in zip(one, other, strict=True) if not {a, b} & {*UNKNOWN_ALLELES}]
    return len(known) if all(known) else -1
