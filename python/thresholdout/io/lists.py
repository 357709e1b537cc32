"""Files that list columns of the data, or people."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.names import REPEATED
from ..data.table import Table
from ..data.variants import Sites, Variants, chromosome_name
from ..support.arrays import Array, Indices
from ..support.text import counted, listed
from .dialect import IsData, has_words_over_numbers
from .join import plain_title
from .source import Layout
from .tables import WORKBOOKS, having_no_options, naming, sheet_as_text
from .text import parse, read_text
from .words import figure, is_numeric
from .write import unescaped

# The headers of our own tables, PLINK, the PGS and GWAS Catalogs, METAL, REGENIE, SAIGE, GEMMA and
# LDpred; best first. A table that has only REF and ALT gives the effect of ALT.
HEADERS = {
    "name": "name id snp rsid variant variant_id markername markerid snpid marker snps hits sid "
    "hm_rsid rs predictor",
    "allele": "effect_allele a1 ea allele allele1 tested_allele risk_allele nt1 alt",
    "other_allele": "other_allele a2 omitted nea allele2 allele0 non_effect_allele nt2 a0 ref",
    "chromosome": "hm_chr chromosome chrom chr chr_name",
    "position": "hm_pos position pos bp chr_position base_pair_location genpos ps",
}
ALLELE = re.compile(r"[ACGT]+", re.IGNORECASE)
# A name that spells a site, such as 1:1234:A:G.
SITE = re.compile(r"(\w+?)[:_](\d+)(?:[:_]([ACGT]+)[:_]([ACGT]+))?(?:_b\d+)?", re.IGNORECASE)
Fields = dict[str, int]


class Listing(NamedTuple):
    """The lines of a file, each of which names a column of the data."""

    path: Path
    names: list[str]
    sites: dict[str, list[str]]  # whichever fields of `Sites` the file has

    @staticmethod
    def of(path: Path, table: Table, fields: Fields) -> "Listing":
        """Take some text columns of a table. A line that has no name is named by its site."""
        cells = {field: table[table.names[at]].tolist() for field, at in fields.items()}
        names = [unescaped(name) for name in cells.pop("name", [""] * len(table))]
        if {"chromosome", "position"} <= cells.keys():
            lines = zip(names, cells["chromosome"], cells["position"], strict=True)
            names = [name or f"{chromosome}:{position}" for name, chromosome, position in lines]
        return Listing(path, names, cells)

    @staticmethod
    def joined(parts: "Sequence[Listing]") -> "Listing":
        """Put the lines of files with the same fields one after another."""
        sites = {
            field: [own for part in parts for own in part.sites[field]] for field in parts[0].sites
        }
        return Listing(parts[0].path, [name for part in parts for name in part.names], sites)

    def variants(self) -> Variants:
        """Return the lines as variants, with what their fields and names tell of their sites."""
        if "allele" not in self.sites:
            return Variants(len(self.names), self.names)
        fields = (self.sites.get(field, [""] * len(self.names)) for field in Sites._fields)
        sites = zip(*map(_site, self.names, *fields), strict=True)
        return Variants(len(self.names), self.names, Sites(*sites))

    def locate(self, variants: Variants) -> Indices:
        """Return each line's column, or -1. Its site tells apart variants that share a name."""
        columns = np.array(
            [variants.places.get(name, variants.count) for name in self.names], np.int64
        )
        shared = np.flatnonzero(columns == REPEATED).tolist()
        columns[columns >= variants.count] = -1
        candidates = defaultdict(list)
        for column, name in enumerate(variants.of().tolist() if shared else ()):
            if variants.places[name] == REPEATED:
                candidates[name].append(column)
                if variants.sites:
                    candidates[f"{name} {variants.sites.position[column]}"].append(column)
        for line in shared:
            name = key = self.names[line]
            if variants.sites and "position" in self.sites:
                key = f"{name} {figure(self.sites['position'][line]):.0f}"
            fitting = [at for at in candidates[key] if self._fits(line, variants, at)]
            if len(fitting) > 1:
                raise ValueError(
                    f"{self.path}: more than one column is named {name!r}; to tell variants "
                    "apart, give columns headed chromosome, position, allele and other_allele"
                )
            columns[line] = fitting[0] if fitting else -1
        return columns

    def _fits(self, line: int, variants: Variants, column: int) -> bool:
        if (sites := variants.sites) is None:
            return True
        given = {field: cells[line].upper() for field, cells in self.sites.items()}
        own = sites.chromosome[column]
        alleles = {given.get(field) for field in ("allele", "other_allele")} - {None}
        same = chromosome_name(given.get("chromosome", own)) == chromosome_name(own)
        return same and alleles <= set(sites.alleles(column))


def _site(name: str, chromosome: str, position: str, allele: str, other: str) -> tuple[str, ...]:
    other = "" if other == allele or "," in other else other  # plink2's A1 may be its REF.
    if not position and (spelled := SITE.fullmatch(name)):
        chromosome, position, *alleles = spelled.groups()
        other = other or (alleles[alleles[0] == allele] if allele in alleles else "")
    number = figure(position)
    return chromosome or "0", f"{number:.0f}" if abs(number) < 1e18 else "0", allele, other


def find_fields(header: Sequence[str], wanted: Iterable[str] = HEADERS) -> Fields:
    """Find the columns that say which variant a line is about."""
    plain, found = list(map(plain_title, header)), {}
    for field in wanted:
        if title := next((title for title in HEADERS[field].split() if title in plain), None):
            found[field] = plain.index(title)
    is_saige = {"allele1", "allele2"} <= {*plain} and {"af_allele2", "markerid", "p.value"} & {
        *plain
    }
    if "allele" in found and is_saige:  # It counts the second.
        found |= {"allele": plain.index("allele2"), "other_allele": plain.index("allele1")}
    return found


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    # R and pandas leave the cell above their row names empty.
    has_title = {"name", "position"} & find_fields(first).keys() or not first[0]
    return not has_title and not has_words_over_numbers(first, below)


def read_table(
    path: Path, fields: Callable[[list[str], list[str]], Fields]
) -> tuple[Table, Fields]:
    """Read a list. From its header and first line, `fields` picks the columns that stay text."""
    first: list[str] = []

    def is_data(line: list[str], below: list[list[str]]) -> bool:
        first[:] = line
        return _is_data(line, below)

    table, _ = _read(path, lambda header: list(fields(header, first).values()), is_data)
    return table, fields(table.names, first)


def has_cells(path: Path) -> bool:
    """Tell whether a file is more than blank text."""
    return path.suffix.lower() in WORKBOOKS or bool(read_text(path).strip())


def read_cells(path: Path) -> list[Array]:
    """Return the columns of a file as text. Any header is a line like the others."""
    if not has_cells(path):
        return []
    table, _ = _read(path, _every_column, lambda *_: True)
    return [table[name] for name in table.names]


def _every_column(header: list[str]) -> list[int]:
    return list(range(len(header)))


def _read(
    path: Path, labels: Callable[[list[str]], list[int]], is_data: IsData
) -> tuple[Table, bool]:
    """Return a file's table, and whether it has a header."""
    layout, notes = Layout(text=HEADERS["name"].split()), list[str]()
    text = "" if path.suffix.lower() in WORKBOOKS else read_text(path)
    with naming(path), having_no_options():
        if path.suffix.lower() in WORKBOOKS:
            text, layout, notes = sheet_as_text(path, layout)
        # The PGS Catalog starts with many lines of comments, some of which look like a header.
        text = re.sub(r"(?m)^#(?:[ #].*|[^\t,;]*=.*)$", "", text)
        if text.startswith('"x"\n'):  # R heads a vector so.
            layout = layout._replace(header=True)
        grid = parse(text, layout, labels, is_data)
        table = grid.table()
    for note in (*notes, *grid.notes):
        warnings.warn(f"{path}: {note}", stacklevel=4)
    return table, grid.has_header


def _shortlist(path: Path) -> Listing:
    table, has_header = _read(path, _every_column, _is_data)
    fields = find_fields(table.names)
    if "name" not in fields:
        first = [str(table[name][0]) for name in table.names]
        wordy = [at for at, cell in enumerate(first) if not is_numeric(cell)]
        if not has_header and len(table) == 1 and len(wordy) in (0, len(first)):
            return Listing(path, list(map(unescaped, first)), {})
        wordy = [at for at in wordy if at == wordy[0] or not ALLELE.fullmatch(first[at])]
        if not has_header and len(wordy) == len(first) > 1:
            raise ValueError(
                f"{path} has several words on a line; give one name a line, or head the column "
                "of names with 'name'"
            )
        fields["name"] = wordy[0] if wordy else 0
    return Listing.of(path, table, fields)


def read_names(path: str | os.PathLike[str]) -> list[str]:
    """Read a list of columns: one name a line, or the names in a table such as a screen writes.

    Parameters
    ----------
    path : path
        A text file.

    Returns
    -------
    list of str

    Examples
    --------
    >>> import thresholdout as th
    >>> th.screen(th.simulate()).top(2).write("hits.tsv")
    >>> sorted(th.read_names("hits.tsv"))
    ['x0', 'x1']
    """
    return _shortlist(Path(path).expanduser()).names


def read_listing(path: Path, variants: Variants) -> Listing:
    """Read a list of columns in any layout."""
    text = "" if path.suffix.lower() in WORKBOOKS else read_text(path)
    # Whole lines come first, since a name may have spaces or commas in it.
    for gap in (r"\n", r"[\s,;]"):
        names = list(filter(None, map(str.strip, re.split(gap, text))))
        if names and all(name in variants.places for name in names):
            return Listing(path, names, {})
    return _shortlist(path)


def read_hits(path: Path, variants: Variants, *, filtered: bool = False) -> Indices:
    """Return the columns that a file lists, each once. `filtered` data may lack some of them."""
    listing = read_listing(path, variants)
    columns, absent = listing.locate(variants), []
    for line in np.flatnonzero(columns < 0).tolist():
        if filtered and listing.names[line] not in variants.places and columns.max() >= 0:
            absent.append(listing.names[line])
        else:
            columns[line] = variants.find(listing.names[line])
    if absent:
        warnings.warn(
            f"skipped {counted(len(absent), 'hit')} that the study lacks or has left out: "
            f"{listed(absent)}",
            stacklevel=2,
        )
    return np.array(list(dict.fromkeys(columns[columns >= 0].tolist())), np.int64)
