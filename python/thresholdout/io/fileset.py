"""What every reader of genotypes gives, and how several files become one source."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.table import Table
from ..data.variants import Sites, Variants
from ..matrix.genotypes import GenotypeFiles, Piece
from ..matrix.pgen import keep_first
from .source import Source

# The files that describe the variants and the people of another, by suffix.
COMPANIONS = {
    ".bed": (".bim", ".fam"),
    ".pgen": (".pvar", ".pvar.zst", ".psam"),
    ".bgen": (".sample",),
}
IDS = ("FID", "IID")


class Fileset(NamedTuple):
    """One file of genotypes, with its companions."""

    people: Table  # of text: IID; FID and sex if the file has them; and any phenotypes
    names: Sequence[str]
    sites: Sites
    pieces: list[Piece]
    notes: Sequence[str] = ()


def with_labels(names: Sequence[str], sites: Sites) -> list[str]:
    """Name each variant that has no name by its site."""
    if not names:
        raise ValueError("it has no variants")
    return [sites.label(at) if name in (".", "") else name for at, name in enumerate(names)]


def sibling(path: Path, suffix: str) -> Path:
    """Return the path of a file's companion."""
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def phenotypes(people: Table) -> list[str]:
    """Return the columns that are neither ids nor sex."""
    return [name for name in people.names if name not in (*IDS, "sex")]


def people_table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    """Make the table of a file that has a title for each column."""
    if not rows:
        raise ValueError("it lists no people")
    for number, row in enumerate(rows, 1):
        if len(row) != len(titles):
            raise ValueError(f"person {number} has {len(row)} fields, and the header {len(titles)}")
    return Table(
        list(titles), np.empty((len(rows), 0)), dict(zip(titles, np.array(rows).T, strict=True))
    )


def joined(filesets: Mapping[Path, Fileset]) -> Source:
    """Put files side by side, such as one a chromosome. They must list the same people in order."""
    (first, own), *rest = filesets.items()
    people = own.people
    ids = [name for name in IDS if name in people]
    for path, other in rest:
        if not all(np.array_equal(people[n], other.people[n]) for n in ids if n in other.people):
            raise ValueError(f"{path} does not list the same people, in the same order, as {first}")
        if "sex" in other.people and "sex" not in people:  # Only the file of X may show it.
            people = Table.of_columns({**people.text, "sex": other.people["sex"]})
    parts = filesets.values()
    names = [name for part in parts for name in part.names]
    sites = Sites(*([own for part in parts for own in part.sites[at]] for at in range(4)))
    pieces = [piece for part in parts for piece in part.pieces]
    keep_first(pieces)
    notes = [note for part in parts for note in part.notes]
    return Source(
        GenotypeFiles(pieces),
        people.select(ids),
        Variants(len(names), names, sites),
        people,
        notes[:2] + [f"and likewise for {len(notes) - 2:,} more"] * (len(notes) > 2),
    )
