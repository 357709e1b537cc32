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
from ..data.variants import UNSEEN_ALLELES, Variants
from ..support.arrays import Floats, Indices
from ..support.text import counted, listed
from .dialect import has_words_over_numbers
from .join import plain_title
from .source import Layout
from .tables import WORKBOOKS, naming, sheet_as_text
from .text import ROW_NAMES, parse, read_text
from .words import figure, is_numeric
from .write import unescaped

# The headers of our own tables, PLINK, the PGS and GWAS Catalogs, METAL, REGENIE and SAIGE; best
# first. A table that has only REF and ALT gives the effect of ALT.
HEADERS = {
    "name": "name id snp rsid variant variant_id markername markerid snpid marker snps hits",
    "allele": "effect_allele a1 ea allele allele1 tested_allele risk_allele alt",
    "other_allele": "other_allele a2 omitted nea allele2 allele0 non_effect_allele ref",
    "chromosome": "chromosome chrom chr chr_name",
    "position": "position pos bp chr_position base_pair_location genpos",
}
EFFECTS = ("effect_weight", "beta", "effect", "b", "log_odds", "logor", "log(or)", "weight")
ODDS_RATIOS = ("or", "odds_ratio", "hr", "hazard_ratio")
STATISTIC = re.compile(
    r"(.*[_.])?(se|p|n|t|z|f|af|eaf|maf|freq|frequency|ct|stat)|stderr|standard_error|p.?val.*"
    r"|log10.?p|info|r2|[lu]95|ci_.*|nmiss|chisq|cm|index|mean|missing|confirmed"
    r"|a[cf]_allele2"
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

    def sign(self, line: int, alleles: tuple[str, str]) -> int:
        """Return 1 if a line's allele is the first of a variant's, and -1 if it is the second."""
        given = [
            self.sites[field][line].upper()
            for field in ("allele", "other_allele")
            if field in self.sites
        ]
        # An allele that nobody in the data carries is unnamed there, and may be any.
        new = ({given[0]} | {*filter(ALLELE.fullmatch, given)}) - {*alleles}
        if len(new) > sum(allele in UNSEEN_ALLELES for allele in alleles):
            raise ValueError(
                f"{self.path}: {self.names[line]} has the alleles {listed(alleles)}, not "
                f"{listed(given)}"
            )
        if given[0] in alleles:
            return 1 if given[0] == alleles[0] else -1
        return 1 if alleles[0] in UNSEEN_ALLELES else -1

    def _fits(self, line: int, variants: Variants, column: int) -> bool:
        if (sites := variants.sites) is None:
            return True
        given = {field: cells[line].upper() for field, cells in self.sites.items()}
        own = sites.chromosome[column].upper()
        alleles = {given.get(field) for field in ("allele", "other_allele")} - {None}
        same = given.get("chromosome", own).removeprefix("CHR") == own.removeprefix("CHR")
        return same and alleles <= set(sites.alleles(column))


def _fields(header: Sequence[str]) -> dict[str, int]:
    """Find the columns that say which variant a line is about."""
    plain, found = list(map(plain_title, header)), {}
    for field, titles in HEADERS.items():
        if title := next((title for title in titles.split() if title in plain), None):
            found[field] = plain.index(title)
    if {"af_allele2", "allele1", "allele2"} <= set(plain):  # SAIGE counts the second.
        found |= {"allele": plain.index("allele2"), "other_allele": plain.index("allele1")}
    return found


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    # R and pandas leave the cell above their row names empty.
    has_title = "name" in _fields(first) or not first[0]
    return not has_title and not has_words_over_numbers(first, below)


def _read(path: Path, labels: Callable[[list[str]], list[int]]) -> tuple[Table, bool]:
    """Return a file's table, and whether it has a header."""
    layout, notes = Layout(text=HEADERS["name"].split()), list[str]()
    text = "" if path.suffix.lower() in WORKBOOKS else read_text(path)
    with naming(path):
        if path.suffix.lower() in WORKBOOKS:
            text, layout, notes = sheet_as_text(path, layout)
        # The PGS Catalog starts with many lines of comments, some of which look like a header.
        text = re.sub(r"(?m)^#(?:[ #].*|[^\t,;]*=.*)$", "", text)
        if text.startswith('"x"\n'):  # R heads a vector so.
            layout = layout._replace(header=True)
        grid = parse(text, layout, labels, _is_data)
        table = grid.table()
    for note in (*notes, *grid.notes):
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
    text = "" if path.suffix.lower() in WORKBOOKS else read_text(path)
    # Whole lines come first, since a name may have spaces or commas in it.
    for gap in (r"\n", r"[\s,;]"):
        names = list(filter(None, map(str.strip, re.split(gap, text))))
        if names and all(name in variants.places for name in names):
            listing = Listing(path, names, {})
            break
    else:
        listing = _shortlist(path)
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
        found = {"name": int(header[0] == ROW_NAMES and len(header) > 2), **_fields(header)}
        if variants.sites and found["name"] + 2 < len(header):
            found.setdefault("allele", found["name"] + 1)
        return found

    table, _ = _read(path, lambda header: list(fields(header).values()))
    if "TEST" in table.text and "ADD" in table["TEST"]:  # plink2 has a line for each covariate too.
        table = table.at(np.flatnonzero(table["TEST"] == "ADD"))
    listing = _listing(path, table, own := fields(table.names))
    scores, weights = _weights(
        table.without([ROW_NAMES, *(table.names[at] for at in own.values())]), path
    )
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
    if sites := variants.sites:
        signs = [listing.sign(line, sites.alleles(columns[line])) for line in found.tolist()]
        weights[found] *= np.array(signs)[:, None]
    return Weights(columns[found], np.where(np.isnan(weights), 0, weights)[found], scores)


def _weights(table: Table, path: Path) -> tuple[list[str], Floats]:
    """Pick the weights. A table of association results has them among its other statistics."""
    plain = {plain_title(name): name for name in table.numeric}
    others = [name for title, name in plain.items() if not STATISTIC.fullmatch(title)]
    has_statistics = len(others) < len(plain) or bool(table.text)
    effects = [plain[title] for title in (*EFFECTS, *ODDS_RATIOS) if title in plain][:1]
    # Several traits side by side have headers like BETA_LDL and SE_LDL.
    effects = effects or [name for name in others if plain_title(name).startswith("beta_")]
    effects = effects or [name for name in others if _is_ratio(name)]
    has_errors = any(title.startswith(("se_", "p_")) for title in plain)
    if effects and (has_statistics or has_errors or any(map(_is_ratio, plain))):
        chosen = effects
    elif others and (not has_statistics or (len(others) == 1 and not table.text)):
        chosen = others
        if left := table.without(chosen).names:
            warnings.warn(f"{path}: took {listed(left)} for statistics, not weights", stacklevel=4)
    else:
        raise ValueError(
            f"{path} must have a name, for genotypes an allele, and then only weights on each "
            f"line, or a column headed BETA or OR; its other columns are {listed(table.names)}"
        )
    weights = np.array(table.select(chosen).numbers, np.float64)
    if np.isinf(weights).any():
        raise ValueError(f"{path} has an infinite weight")
    if not _is_ratio(chosen[0]):
        return chosen, weights
    if (weights <= 0).any():
        raise ValueError(
            f"{path}: {chosen[0]} must be positive; if it is a logarithm, head it BETA"
        )
    return [f"ln({name})" for name in chosen], np.log(weights)


def _is_ratio(name: str) -> bool:
    return plain_title(name) in ODDS_RATIOS or bool(re.match(r"or_[a-z]", plain_title(name)))
