"""Matching the rows of a phenotype or covariate file to those of the data."""

from collections import Counter
from pathlib import Path

import numpy as np

from .._data.table import Table
from .._data.vectors import as_text, is_text
from .._support import listed
from .._types import Array, Indices
from .text import is_numeric

FAMILY = ("fid", "family_id", "familyid")
PERSON = ("iid", "id", "individual_id", "sample", "sample_id", "sampleid", "eid")


def _plain(name: str) -> str:
    return name.lower().lstrip("#").replace(" ", "_")


def id_columns(header: list[str], plink: bool = False) -> list[int]:
    """The leading columns that name a row. Beside a PLINK file, unnamed ones are FID and IID."""
    first, second = (_plain(name) for name in [*header, "", ""][:2])
    if first in FAMILY and second in PERSON:
        return [0, 1]
    if first in PERSON or first in ("", "column_1", "unnamed:_0"):
        return [0, 1] if first in PERSON and second in FAMILY else [0]
    return list(range(min(2, len(header) - 1))) if plink else []


def is_plink_data(first: list[str]) -> bool:
    """PLINK's phenotype and covariate files need no header."""
    values = first[2:] or first[1:]
    return _plain(first[0]) not in FAMILY + PERSON and any(
        is_numeric(cell) for cell in values if cell
    )


def keys(ids: Table) -> list[str]:
    """The family comes first."""
    names = sorted(ids.names, key=lambda name: _plain(name) not in FAMILY)
    return list(map(" ".join, zip(*(as_text(ids[name]).tolist() for name in names), strict=True)))


def match(own: Table, other: Table, path: Path) -> Indices:
    """For each of the data's rows, its row in the other file, or -1."""
    if len(own.names) != len(other.names):
        own, other = (
            ids.select([n for n in ids.names if _plain(n) not in FAMILY][-1:])
            for ids in (own, other)
        )
        _require_unique(keys(own), f"{path} has one id column, which is ambiguous: the data")
    theirs = keys(other)
    _require_unique(theirs, str(path))
    place = {key: at for at, key in enumerate(theirs)}
    found = np.array([place.get(key, -1) for key in keys(own)])
    if (found < 0).all():
        raise ValueError(
            f"no id of {path} is in the data: it has {listed(theirs, 2)}, and the data has {listed(keys(own), 2)}"
        )
    return found


def _require_unique(ids: list[str], where: str) -> None:
    if len(set(ids)) < len(ids):
        raise ValueError(
            f"{where} lists {listed([key for key, count in Counter(ids).items() if count > 1], 3)} more than once"
        )


def gather(values: Array, rows: Indices) -> Array:
    return np.where(rows >= 0, values[rows], "" if is_text(values) else np.nan)
