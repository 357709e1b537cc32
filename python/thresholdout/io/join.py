"""Matching the rows of a phenotype or covariate file to those of the data."""

import re
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..data.names import repeated_names
from ..data.table import Table
from ..data.vectors import as_text
from ..support.arrays import Array, Indices
from ..support.text import listed
from .words import is_numeric

FAMILY = ("fid", "family_id", "familyid")
PERSON = ("iid", "id", "individual_id", "sample", "sample_id", "sampleid", "eid")
# Row numbers, as R and pandas write them.
UNNAMED = ("", "unnamed:_0")


def plain_title(name: str) -> str:
    """Spell a header as it is compared, whatever its letter case and spacing."""
    return name.lower().lstrip("#").replace(" ", "_")


def id_columns(header: list[str], ids: str | None = None, *, plink: bool = False) -> list[int]:
    """Find the columns that name a row: `ids` if there is one of that name, or the usual ones.

    Beside a PLINK file with no header, they are FID and IID.
    """
    plain = [plain_title(name) for name in header]
    family = [at for at, name in enumerate(plain) if name in FAMILY][:1]
    person = [plain.index(name) for name in PERSON if name in plain][:1]
    if ids is not None and plain_title(ids) in plain and [plain.index(plain_title(ids))] != person:
        return [plain.index(plain_title(ids))]
    if person or plain[0] in UNNAMED:
        return family + person if person else [0]
    if not plink or len(header) == 1:
        return []
    return [0, 1] if plain[0] == "x0" and len(header) > 2 else [0]


def pedigree_columns(table: Table) -> list[str]:
    """Find the columns of a .psam that are no traits: SID after IID, and PAT beside MAT."""
    found: list[str] = []
    for pair in pairwise(table.names):
        plain = tuple(map(plain_title, pair))
        found += pair if plain == ("pat", "mat") else pair[1:] if plain == ("iid", "sid") else ()
    # No id has a fraction.
    return [name for name in found if name in table.text or not (table[name] % 1 > 0).any()]


def column_holding(table: Table, labels: Array) -> str | None:
    """Find a column that has some labels under any title: one of text, or the first."""
    known = set(as_text(labels).tolist()) - {""}
    for name in dict.fromkeys([*table.text, table.names[0]]):
        cells = set(as_text(table[name]).tolist())
        if len(cells) == len(table) and 2 * len(cells & known) > min(len(cells), len(known)) > 1:
            return name
    return None


def distinct_column(table: Table) -> str | None:
    """Find, beside other columns, one of text or whole numbers that are all different."""
    for name in table.names if len(table.names) > 1 else ():
        cells = table[name]
        if (name in table.text or not (cells % 1).any()) and len(np.unique(cells)) == len(table):
            return name
    return None


def require_same_order(own: Table, other: Table, path: str) -> None:
    """Refuse to join by position if a column that both tables have shows another order."""
    for title in other.names:
        if title not in own and title not in other.text:
            continue
        theirs = as_text(other[title])
        is_shared = title in own and np.array_equal(np.sort(as_text(own[title])), np.sort(theirs))
        name = title if is_shared else column_holding(own, theirs)
        if name is not None and not np.array_equal(as_text(own[name]), theirs):
            raise ValueError(
                f"{path} has the data's column {name!r} in another order; to join on it, pass "
                f"ids={name!r}"
            )


def is_plink_data(first: list[str], people: Collection[str]) -> bool:
    """Tell whether a first row is data: PLINK's phenotype and covariate files need no header."""
    if any(plain_title(cell) in FAMILY + PERSON for cell in first):
        return False
    values = first[2:] or first[-1:]
    return any(cell in people for cell in first[:2]) or any(map(is_numeric, filter(None, values)))


def family_first(ids: Table) -> Table:
    """Put id columns in PLINK's order."""
    return ids.select(sorted(ids.names, key=lambda name: plain_title(name) not in FAMILY))


def match(own: Table, other: Table, path: Path | str) -> Indices:
    """Return, for each of the data's rows, its row in the other file, or -1."""
    if (len(own.names), len(other.names)) == (1, 2):
        # plink2 names the people of a VCF or a BGEN so.
        family, person = (as_text(other[name]) for name in other.names)
        pasted = family + "_" + person
        if np.isin(pasted, own.joined()).any():
            other = Table.of_columns({"id": pasted})
    if len(own.names) != len(other.names):
        own, other = (
            ids.select([n for n in ids.names if plain_title(n) not in FAMILY][-1:])
            for ids in (own, other)
        )
        _require_unique(
            own.joined().tolist(), f"{path} has one id column, which is ambiguous: the data"
        )
    ours, theirs = _keys(own), _keys(other)
    _require_unique(theirs, str(path))
    place = {key: at for at, key in enumerate(theirs)}
    found = np.array([place.get(key, -1) for key in ours])
    if (found < 0).all():
        raise ValueError(
            f"no id of {path} is in the data: it has {listed(theirs, 2)}, and the data "
            f"has {listed(ours, 2)}; if only the FIDs differ, leave that column out"
        )
    return found


def _keys(ids: Table) -> list[str]:
    keys: list[str] = ids.joined().tolist()
    # pandas writes 17 as 17.0 once a column has held a null.
    is_float = all(re.search(r"\d\.0\b", key) for key in keys)
    return [re.sub(r"(?<=\d)\.0\b", "", key) for key in keys] if is_float else keys


def _require_unique(ids: list[str], where: str) -> None:
    if twice := repeated_names(ids):
        raise ValueError(f"{where} lists {listed(twice, 3)} more than once")
