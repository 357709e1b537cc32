"""Files that give variants weights: scores, and the summary statistics of another study."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.matching import OTHER_ALLELES, TWICE, Matching, match
from ..data.table import Table
from ..data.variants import Variants
from ..support.arrays import Floats, Indices
from ..support.text import counted, listed
from .join import plain_title
from .lists import ALLELE, Listing, find_fields, read_table
from .tables import WORKBOOKS
from .text import ROW_NAMES, read_text

# The weight of the PGS Catalog, LDpred and SBayesR. Their files have other numbers beside it.
LDPRED2_WEIGHTS = ("beta_auto", "beta_grid", "beta_inf")
SOLE_WEIGHTS = (
    "effect_weight",
    "ldpred_beta",
    "ldpred_inf_beta",
    "upd_beta",
    "a1effect",
    *LDPRED2_WEIGHTS,
)
EFFECTS = ("beta", "log_odds", "effect", "b", "logor", "log(or)", "weight")
ODDS_RATIOS = ("or", "odds_ratio", "hr", "hazard_ratio")
STATISTIC = re.compile(
    r"(.*[_.])?(se|p|n|t|z|f|af|eaf|maf|freq|frequency|ct|stat)|stderr|standard_error|p.?val.*"
    r"|log10.?p|info|r2|[lu]95|ci_.*|nmiss|chisq|cm|index|mean|missing|confirmed"
    r"|a[cf]_allele2|centre"
)
LOG_P = re.compile(r"(neg_|m|-)?log_?10.?p(.?val(ue)?)?|lp")
PLAIN_P = re.compile(r"p(.?val(ue)?)?|p_bolt_lmm(_inf)?|p_wald|p_lrt")
# What the PGS Catalog marks on a line that is not a weight for each copy of one allele.
NOT_ADDITIVE = ("is_dominant", "is_recessive", "is_interaction", "is_haplotype", "is_diplotype")
# A column of alleles under such a title is not the one that has the effect.
NOT_COUNTED = re.compile(r"minor|major|ref|other|non|base")
# Real lists have the odd variant whose alleles differ from the data's. Past this share, the list
# is of other variants, or its columns were misread.
MOST_MISMATCHED = 0.1


class Weights(NamedTuple):
    """Scores over the columns of some data, for the alleles that the data counts."""

    columns: Indices
    weights: Floats  # one column a score
    scores: list[str]
    log_p: Floats | None
    matching: Matching

    @property
    def flipped(self) -> Indices:
        """The places of the weights whose sign was changed."""
        return np.flatnonzero(self.matching.flipped[self.matching.matched])


class _Lines(NamedTuple):
    listing: Listing
    scores: list[str]
    weights: Floats
    log_p: Floats | None


def read_weights(paths: Sequence[Path], variants: Variants, *, with_p: bool = False) -> Weights:
    """Read a variant and its weights on each line of some files, such as one a chromosome."""
    first, *rest = parts = [_read_lines(path, variants, with_p=with_p) for path in paths]
    for path, part in zip(paths[1:], rest, strict=True):
        if (part.scores, part.listing.sites.keys()) != (first.scores, first.listing.sites.keys()):
            raise ValueError(f"{path} has other columns than {paths[0]}")
    listing, path = Listing.joined([part.listing for part in parts]), paths[0]
    matching = match(listing.variants(), variants, is_list=True)
    _require_fit(matching, listing, allow_repeats=with_p)
    found, weights = matching.matched, np.concatenate([part.weights for part in parts])
    weights[matching.flipped] *= -1
    log_p = np.concatenate([part.log_p for part in parts])[found] if with_p else None
    if not with_p and (blank := int(np.isnan(weights[found]).sum())):
        warnings.warn(f"took {counted(blank, 'missing weight')} in {path} for 0", stacklevel=3)
    weights = np.where(np.isnan(weights), 0, weights)[found]
    return Weights(matching.columns[found], weights, first.scores, log_p, matching)


def _require_fit(matching: Matching, listing: Listing, *, allow_repeats: bool) -> None:
    path, names, found = listing.path, matching.names, np.count_nonzero(matching.matched)
    odd = names[matching.skipped == OTHER_ALLELES]
    if len(odd) > MOST_MISMATCHED * (found + len(odd)):
        raise ValueError(f"{path} has other alleles than the data for {listed(odd, 3)}")
    if not found and "position" not in listing.sites and TWICE not in matching.counts:
        raise ValueError(f"none of the names in {path} is in the data: {listed(names, 3)}")
    if not allow_repeats and TWICE in matching.counts:
        repeats = Counter(names.tolist())
        if twice := [name for name in names[matching.skipped == TWICE] if repeats[name] > 1]:
            raise ValueError(f"{path} lists {listed(twice, 3)} more than once; remove the repeats")
    if "position" in listing.sites or not found:
        matching.require_enough(f"both {path} and the data")


def _read_lines(path: Path, variants: Variants, *, with_p: bool) -> _Lines:
    def fields(header: list[str], first: list[str]) -> dict[str, int]:
        found = find_fields(header) if variants.sites else find_fields(header, ["name"])
        if header[0] == "x0" and variants.sites:
            return _fields_by_place(first)
        if "name" not in found and not {"chromosome", "position"} <= found.keys():
            found["name"] = int(header[0] == ROW_NAMES and len(header) > 2)
        after = header[found.get("name", len(header)) + 1 :]
        if variants.sites and len(after) > 1 and not NOT_COUNTED.match(plain_title(after[0])):
            found.setdefault("allele", found["name"] + 1)
        return found

    table, own = read_table(path, fields)
    if "TEST" in table.text and "ADD" in table["TEST"]:  # plink2 has a line for each covariate too.
        table = table.at(np.flatnonzero(table["TEST"] == "ADD"))
    for name in table.numeric:
        if plain_title(name) in NOT_ADDITIVE and (table[name] == 1).any():
            raise ValueError(
                f"{path} has lines marked {name}, and only additive scores can be read"
            )
    values = table.without([ROW_NAMES, *(table.names[at] for at in own.values())])
    scores, weights = _weights(values.without(values.empty()), path)
    listing = Listing.of(path, table, own)
    if variants.sites and "minor_allele" in table and "allele" not in own:
        # The Neale lab's tables give the effect of the allele that ends the variant's name.
        listing.sites["allele"] = [name.rpartition(":")[2] for name in listing.names]
    if ("allele" in listing.sites) != bool(variants.sites):
        raise ValueError(
            f"{path} must have a name, an allele, and then weights on each line; head the allele "
            "that has the effect A1"
        )
    return _Lines(listing, scores, weights, _log_p(values, path) if with_p else None)


def _fields_by_place(first: list[str]) -> dict[str, int]:
    """Without a header, a line is PRS-CS's, or has a name and one or two alleles."""
    is_allele = [bool(ALLELE.fullmatch(cell)) for cell in first]
    if len(first) > 5 and first[2].isdecimal() and all(is_allele[3:5]):
        return {"chromosome": 0, "name": 1, "position": 2, "allele": 3, "other_allele": 4}
    count = 3 if len(first) > 3 and is_allele[2] else 2 if len(first) > 2 else 1
    return dict(zip(("name", "allele", "other_allele"), range(count), strict=False))


def _log_p(table: Table, path: Path) -> Floats:
    """Return each line's log p. Its logarithm is preferred, which does not underflow."""
    titles = {plain_title(name): name for name in table.numeric}
    if name := next((titles[title] for title in titles if LOG_P.fullmatch(title)), None):
        return np.asarray(-np.abs(table[name]) * math.log(10))
    if not (name := next((titles[title] for title in titles if PLAIN_P.fullmatch(title)), None)):
        raise ValueError(f"{path} has no column of p-values; its others are {listed(table.names)}")
    if ((table[name] < 0) | (table[name] > 1)).any():
        raise ValueError(f"{path}: {name} must lie between 0 and 1")
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(table[name]))


def _weights(table: Table, path: Path) -> tuple[list[str], Floats]:
    """Pick the weights. A table of association results has them among its other statistics."""
    plain = {plain_title(name): name for name in table.numeric}
    if sole := [plain[title] for title in SOLE_WEIGHTS if title in plain][:1]:
        plain, table = {"beta": sole[0]}, table.select(sole)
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
    if not (_is_ratio(chosen[0]) or _holds_ratios(path, weights)):
        return chosen, weights
    if (weights <= 0).any():
        raise ValueError(
            f"{path}: {chosen[0]} must be positive; if it is a logarithm, head it BETA"
        )
    return [f"ln({name})" for name in chosen], np.log(weights)


def _holds_ratios(path: Path, weights: Floats) -> bool:
    """Tell whether the PGS Catalog gives ratios. It says so of their logarithms too."""
    is_near_one = (
        path.suffix.lower() not in WORKBOOKS and (weights > 0).all() and np.median(weights) > 0.7
    )
    return bool(is_near_one and re.search(r"(?m)^#weight_type=(OR|HR)\b", read_text(path)))


def _is_ratio(name: str) -> bool:
    return plain_title(name) in ODDS_RATIOS or bool(re.match(r"or_[a-z]", plain_title(name)))
