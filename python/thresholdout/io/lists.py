"""Files that list columns of the data: shortlists, and the weights of scores."""

import os
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.names import REPEATED
from ..data.table import Table
from ..data.variants import Variants
from ..support.arrays import Floats, Indices
from ..support.text import counted, listed
from .dialect import has_words_over_numbers
from .source import Layout
from .tables import naming
from .text import parse, read_text
from .words import figure, is_numeric
from .write import unescaped

# The headers of our own tables, PLINK, the PGS and GWAS Catalogs, METAL and REGENIE; best first.
HEADERS = {
    "name": ("name", "id", "snp", "rsid", "variant", "variant_id", "markername", "snpid"),
    "allele": ("effect_allele", "a1", "ea", "allele", "allele1"),
    "other_allele": ("other_allele", "a2", "omitted", "nea", "allele2", "allele0"),
    "chromosome": ("chromosome", "chrom", "chr", "chr_name"),
    "position": ("position", "pos", "bp", "chr_position", "base_pair_location", "genpos"),
}
EFFECTS = ("effect_weight", "beta", "effect", "b", "log_odds", "logor", "log(or)", "weight")
ODDS_RATIOS = ("or", "odds_ratio", "hr", "hazard_ratio")
STATISTIC = re.compile(
    r"(.*[_.])?(se|p|n|t|z|f|af|eaf|maf|freq|frequency|ct|stat)|stderr|standard_error|p.?val(ue)?"
    r"|log10.?p|info|r2|[lu]95|ci_.*|nmiss|chisq|cm|index|mean|missing|confirmed|unnamed:_0"
)
ALLELE = re.compile(r"[ACGT]+", re.IGNORECASE)


class Listing(NamedTuple):
    """The lines of a file, each of which names a column of the data."""

    path: Path
    names: list[str]
    sites: dict[str, list[str]]  # whichever fields of `Sites` the file has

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
        own = sites.chromosome[column].upper()
        alleles = {given.get(field) for field in ("allele", "other_allele")} - {None}
        same = given.get("chromosome", own).removeprefix("CHR") == own.removeprefix("CHR")
        return same and alleles <= set(sites.alleles(column))


def _plain(name: str) -> str:
    return name.lower().lstrip("#").replace(" ", "_")


def _fields(header: Sequence[str]) -> dict[str, int]:
    """Find the columns that say which variant a line is about."""
    plain = [_plain(name) for name in header]
    found = {
        field: next((plain.index(title) for title in titles if title in plain), None)
        for field, titles in HEADERS.items()
    }
    return {field: at for field, at in found.items() if at is not None}


def _read(path: Path, labels: Callable[[list[str]], list[int]]) -> tuple[Table, bool]:
    """Return a file's table, and whether it has a header."""

    def is_data(first: list[str], below: list[list[str]]) -> bool:
        return "name" not in _fields(first) and not has_words_over_numbers(first, below)

    # The PGS Catalog starts with many lines of comments, some of which look like a header.
    text = re.sub(r"(?m)^#(?:[ #].*|[^\t,;]*=.*)$", "", read_text(path))
    with naming(path):
        grid = parse(text, Layout(text=HEADERS["name"]), labels, is_data)
        table = grid.table()
    for note in grid.notes:
        warnings.warn(f"{path}: {note}", stacklevel=4)
    return table, grid.has_header


def _listing(path: Path, table: Table, fields: dict[str, int]) -> Listing:
    cells = {field: table[table.names[at]].tolist() for field, at in fields.items()}
    return Listing(path, [unescaped(name) for name in cells.pop("name")], cells)


def _shortlist(path: Path) -> Listing:
    table, has_header = _read(path, lambda header: list(range(len(header))))
    fields = _fields(table.names)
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
    return _listing(path, table, fields)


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


def read_hits(path: Path, variants: Variants) -> Indices:
    """Return the columns that a file lists, each once."""
    lines = list(filter(None, map(str.strip, read_text(path).split("\n"))))
    # Whole lines come first, since a name may have spaces or commas in it.
    is_plain = lines and all(line in variants.places for line in lines)
    listing = Listing(path, lines, {}) if is_plain else _shortlist(path)
    columns = listing.locate(variants)
    for line in np.flatnonzero(columns < 0).tolist():
        columns[line] = variants.find(listing.names[line])
    return np.array(list(dict.fromkeys(columns.tolist())), np.int64)


class Weights(NamedTuple):
    """Scores over the columns of some data."""

    columns: Indices
    weights: Floats  # one column a score
    scores: list[str]


def read_weights(path: Path, variants: Variants) -> Weights:
    """Read a name, for genotypes an allele, and weights on each line. Count the data's allele."""

    def fields(header: list[str]) -> dict[str, int]:
        found = {"name": 0, **_fields(header)}
        if variants.sites and found["name"] + 1 < len(header):
            found.setdefault("allele", found["name"] + 1)
        return found

    table, _ = _read(path, lambda header: list(fields(header).values()))
    if "TEST" in table.text and "ADD" in table["TEST"]:  # plink2 has a line for each covariate too.
        table = table.at(np.flatnonzero(table["TEST"] == "ADD"))
    listing = _listing(path, table, own := fields(table.names))
    scores, weights = _weights(table.without([table.names[at] for at in own.values()]), path)
    if ("allele" in own) != bool(variants.sites):
        raise ValueError(
            f"{path} must have a name, {'an allele, ' * bool(variants.sites)}and then weights on "
            f"each line, since the data has {'' if variants.sites else 'no '}alleles"
        )
    columns = listing.locate(variants)
    found = np.flatnonzero(columns >= 0)
    if not len(found):
        raise ValueError(f"none of the names in {path} is in the data: {listed(listing.names, 3)}")
    if twice := [
        variants[at] for at, count in Counter(columns[found].tolist()).items() if count > 1
    ]:
        raise ValueError(f"{path} lists {listed(twice, 3)} more than once; remove the duplicates")
    if absent := len(columns) - len(found):
        warnings.warn(
            f"left out {absent:,} of the names in {path}, which are not in the data", stacklevel=3
        )
    if blank := int(np.isnan(weights[found]).sum()):
        warnings.warn(f"took {counted(blank, 'missing weight')} in {path} for 0", stacklevel=3)
    for line in found.tolist() if variants.sites else ():
        assert variants.sites is not None
        alleles, allele = variants.sites.alleles(columns[line]), listing.sites["allele"][line]
        if allele.upper() not in alleles:
            raise ValueError(
                f"{path}: {listing.names[line]} has the alleles {listed(alleles)}, not {allele!r}"
            )
        weights[line] *= 1 if allele.upper() == alleles[0] else -1
    return Weights(columns[found], np.where(np.isnan(weights), 0, weights)[found], scores)


def _weights(table: Table, path: Path) -> tuple[list[str], Floats]:
    """Pick the weights. A table of association results has one, among its other statistics."""
    plain = {_plain(name): name for name in table.numeric}
    effects = [plain[name] for name in (*EFFECTS, *ODDS_RATIOS) if name in plain]
    others = [name for key, name in plain.items() if not STATISTIC.fullmatch(key)]
    is_results = len(others) < len(plain) or bool(table.text) or plain.keys() & ODDS_RATIOS
    chosen = effects[:1] if effects and is_results else others
    if not chosen or (not effects and is_results and (len(chosen) > 1 or table.text)):
        raise ValueError(
            f"{path} must have a name, for genotypes an allele, and then only weights on each "
            f"line, or a column headed BETA or OR; its other columns are {listed(table.names)}"
        )
    weights = np.array(table.select(chosen).numbers)
    if _plain(chosen[0]) not in ODDS_RATIOS:
        return chosen, weights
    if (weights <= 0).any():
        raise ValueError(
            f"{path}: {chosen[0]} must be positive; if it is a logarithm, head it BETA"
        )
    return [f"ln({chosen[0]})"], np.log(weights)
