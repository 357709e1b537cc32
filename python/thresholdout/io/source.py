"""What every reader is told, and what it gives."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ..data.table import Table
from ..data.variants import Variants


class Layout(NamedTuple):
    """What the user has said of a file."""

    ids: str | None = None  # the column that names the rows
    text: Sequence[str] = ()  # columns that are categories
    transposed: bool = False  # whether each column is a sample
    people: Collection[str] | None = None  # beside a PLINK file, its individual ids


class Source(NamedTuple):
    """The contents of a file."""

    values: Any  # a `Table`, an array or a `Matrix`
    ids: Table | None = None
    variants: Variants | None = None
    pedigree: Table | None = None  # what a .fam says of each person
