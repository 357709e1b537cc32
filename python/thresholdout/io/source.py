"""What every reader is told, and what it gives."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..data.table import Table
from ..data.variants import Variants


class Layout(NamedTuple):
    """What the user has said of a file. None leaves a choice to the file's own evidence."""

    ids: str | None = None  # the column that names the rows
    text: Sequence[str] = ()  # columns that are not read as numbers
    named: Sequence[str] = ()  # other columns that the user has named
    transposed: bool = False  # whether each column is a sample
    sep: str | None = None  # " " is any run of white space
    header: bool | int | None = None  # whether there is one, or its row
    decimal: str | None = None
    na_values: Sequence[str] = ()
    sheet: str | None = None
    joined: bool = False  # whether this is a file of targets, covariates or groups
    presumed_header: bool | None = None  # for a file that leaves it in doubt
    people: Collection[str] = ()  # the ids of the data that it is joined to
    plink: bool = False  # whether that is a file of genotypes
    sample_file: Path | None = None  # the people of genotypes, if they are not beside them
    cache: Path | None = None  # the folder for converted genotypes, if not their own


class Source(NamedTuple):
    """The contents of a file."""

    values: Any  # a `Table`, an array or a `Matrix`
    ids: Table | None = None
    variants: Variants | None = None
    pedigree: Table | None = None  # what a file of genotypes says of each person
    notes: Sequence[str] = ()  # what was skipped, renamed or recoded
    repeated: Collection[str] = ()  # the names that several columns had
