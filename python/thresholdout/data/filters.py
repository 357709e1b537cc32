"""Quality control of variants: frequency, missing calls and Hardy-Weinberg proportions."""

import math
from collections.abc import Iterator

import numpy as np

from .. import _core
from ..matrix.block import DECODED_CELLS
from ..matrix.genotypes import Genotypes
from ..matrix.sums import Request, Sums
from ..support.arrays import Flags, Floats, Indices, slices
from ..support.checks import number
from .features import Design
from .samples import FEMALE, MALE

# A share that is exactly at its limit passes, whatever the rounding of its sums.
SLACK = 1e-9
EXACT = Request(exact=True, extremes=True)


def checks(
    design: Design, sexes: Floats | None, maf: float | None, geno: float | None, hwe: float | None
) -> Iterator[tuple[str, Flags]]:
    """Yield each rule that is given, in plink2's order, with the variants that pass it."""
    for name, limit, most in (("maf", maf, 0.5), ("geno", geno, 1), ("hwe", hwe, 1)):
        if limit is not None and number(limit, name, 0) > most:
            raise ValueError(f"{name} must lie between 0 and {most}, not {limit}")
    sums = design.finite_sums(EXACT)
    if not (maf is hwe is None):
        require_genotypes(design, sums, "maf and hwe are")
    if geno is not None:
        yield f"over {geno:g} of calls missing", _missing(design, sexes, sums) <= geno + SLACK
    if hwe is not None:
        least = math.log(hwe) if hwe else -math.inf
        yield f"Hardy-Weinberg p below {hwe:g}", hardy_weinberg(design, sexes, sums) >= least
    if maf is not None:
        share = frequencies(design, sexes, sums.centre)
        yield f"minor allele frequency below {maf:g}", np.fmin(share, 1 - share) >= maf - SLACK


def require_genotypes(design: Design, sums: Sums, subject: str) -> None:
    """Refuse a column that is not between 0 and 2, given sums with their extremes."""
    outside = (sums.centre + sums.least < -SLACK) | (sums.centre + sums.greatest > 2 + SLACK)
    if outside.any():
        name = design.variants[int(outside.argmax())]
        raise ValueError(f"{subject} for genotypes, and {name!r} is not between 0 and 2")


def frequencies(design: Design, sexes: Floats | None, mean: Floats) -> Floats:
    """Return the frequency of each counted allele, given the mean of its stored calls.

    On X a male's call is stored twice, and counts once.
    """
    frequency, columns = mean / 2, design.variants.on("X")
    if sexes is None or not len(columns) or not (sexes == MALE).any():
        return frequency
    everyone = design.sums(EXACT, columns)
    males = design.at(np.flatnonzero(sexes == MALE)).sums(EXACT, columns)
    copies = everyone.centre * everyone.count - males.centre * males.count / 2
    with np.errstate(invalid="ignore"):
        frequency[columns] = copies / (2 * everyone.count - males.count)
    return frequency


def _missing(design: Design, sexes: Floats | None, sums: Sums) -> Floats:
    """Return each share of missing calls. Only males have a Y to miss."""
    missing, columns = 1 - sums.count / len(design), design.variants.on("Y")
    if sexes is not None and len(columns) and len(rows := np.flatnonzero(sexes == MALE)):
        missing[columns] = 1 - design.at(rows).sums(EXACT, columns).count / len(rows)
    return missing


def hardy_weinberg(design: Design, sexes: Floats | None, sums: Sums) -> Floats:
    """Return the log p of each variant's diploid calls."""
    counts = _genotype_counts(design, np.arange(design.width), sums)
    counts[design.variants.on("X", "Y", "MT")] = 0
    females = np.flatnonzero([] if sexes is None else sexes == FEMALE)
    if len(females) and len(columns := design.variants.on("X")):
        design = design.at(females)
        counts[columns] = _genotype_counts(design, columns, design.sums(EXACT, columns))
    return _core.hardy_weinberg_log_p(counts)


def _genotype_counts(design: Design, columns: Indices, sums: Sums) -> Floats:
    """Count 0, 1 and 2. For hard calls, the moments tell that; dosages are rounded to calls."""
    counts = _from_moments(sums)
    # Dosages all but never leave three whole numbers.
    dosages = np.flatnonzero((np.abs(counts - counts.round()) > 1e-6).any(axis=1))
    for part in slices(len(dosages), 32 * DECODED_CELLS // len(design)):
        calls = Genotypes(design.calls(columns[dosages[part]]).codes, len(design))
        counts[dosages[part]] = _from_moments(calls.sums(None, EXACT))
    return np.abs(counts.round())


def _from_moments(sums: Sums) -> Floats:
    copies = sums.centre * sums.count
    two = (sums.squares + sums.centre * copies - copies) / 2
    return np.column_stack([sums.count - copies + two, copies - 2 * two, two])
