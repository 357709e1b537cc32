"""A simulated cohort in PLINK's files, for examples, tests and benchmarks."""

from pathlib import Path
from typing import Any

import numpy as np

from ..support.arrays import Array, Indices, slices
from ..support.checks import number, whole_number
from .formats import PathLike
from .plink import MAGIC
from .write import replacing, table_body, write_table

# Variants come in blocks, this many base pairs apart. Each block descends from a few founders.
BLOCK, SPACING, FOUNDERS = 50, 2500, 8
# A haplotype changes from one founder to another at one of this many points of a block.
CROSSOVERS = 5
ALLELES = np.array([list(pair) for pair in ("AG", "CT", "GA", "TC", "AC", "GT", "AT")])
CHROMOSOMES, COVARIATES, PREVALENCE = 22, 10, 0.1


def simulate_genotypes(
    prefix: PathLike,
    people: int = 2000,
    variants: int = 2200,
    *,
    causal: int = 2,
    heritability: float = 0.1,
    ancestries: int = 1,
    siblings: float = 0.0,
    missing: float = 0.005,
    cohort: int = 0,
    seed: int = 0,
) -> None:
    """Write a .bed, .bim and .fam with linkage, and a .pheno and a .cov beside them.

    The .pheno has `height`, which the .fam has too, and `disease`, for the tenth who are tallest.
    The .cov has PC1 to PC10, of which the first tell the ancestry, and PC3 adds to height.

    Parameters
    ----------
    prefix : path
        The name of the files, without a suffix.
    people, variants : int
        The shape. The variants lie on 22 chromosomes, in blocks of 50.
    causal, heritability : int, float
        So many variants, each in a block of its own, explain this share of height in equal parts.
    ancestries : int
        The number of populations. They differ in height too.
    siblings, missing : float
        The share of people who have a sibling, and of calls that are missing.
    cohort : int
        Another number gives other people, with the same variants and effects.
    seed : int
        Fixes everything.

    Examples
    --------
    >>> import thresholdout as th
    >>> th.simulate_genotypes("cohort")
    >>> th.read("cohort.bed")
    Dataset(2,000 rows x 2,200 columns, target 'phenotype')
    """
    people, variants = whole_number(people, "people", 4), whole_number(variants, "variants", 1)
    for name, share in {
        "heritability": heritability,
        "siblings": siblings,
        "missing": missing,
    }.items():
        if number(share, name, 0) > 1:
            raise ValueError(f"{name} must lie between 0 and 1, not {share}")
    blocks = list(slices(variants, BLOCK))
    if whole_number(causal, "causal") > len(blocks):
        raise ValueError(f"{variants:,} variants have room for {len(blocks):,} causal ones at most")
    species, rng = np.random.default_rng(seed), np.random.default_rng([seed, 1 + cohort])
    ancestry = np.arange(people) // 2 % whole_number(ancestries, "ancestries", 1)
    younger = np.arange(1, int(people * siblings), 2)
    effects = np.zeros(len(blocks))
    effects[species.permutation(len(blocks))[:causal]] = species.choice([-1, 1], causal)
    height = np.zeros(people)
    with replacing(f"{prefix}.bed") as draft, draft.open("wb") as bed:
        bed.write(MAGIC)
        for block, effect in zip(
            blocks, effects * np.sqrt(heritability / max(causal, 1)), strict=True
        ):
            calls = _block(species, rng, ancestry, younger)[: block.stop - block.start]
            own = calls[len(calls) // 2]
            height += effect * (own - own.mean()) / (own.std() or 1)
            codes = 3 - calls - (calls >> 1)
            codes.flat[rng.integers(0, codes.size, round(missing * codes.size))] = 1
            codes = np.pad(codes, ((0, 0), (0, -people % 4)))
            bed.write(
                codes[:, ::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
            )
    _write_variants(Path(f"{prefix}.bim"), variants, species)
    covariates = rng.standard_normal((COVARIATES, people))
    for at in range(min(ancestries - 1, COVARIATES)):
        covariates[at] = (ancestry == at) + 0.02 * covariates[at]
    height += 0.3 * (ancestry % 2 + covariates[2]) + np.sqrt(
        1 - heritability
    ) * rng.standard_normal(people)
    nobody = np.zeros(people)
    ids = {"FID": nobody, "IID": [f"c{cohort}p{at}" for at in range(people)]}
    pedigree = {"father": nobody, "mother": nobody, "sex": rng.integers(1, 3, people)}
    _write_part(Path(f"{prefix}.fam"), {**ids, **pedigree, "height": height})
    disease = 1 + (height > np.quantile(height, 1 - PREVALENCE))
    write_table(f"{prefix}.pheno", {**ids, "height": height, "disease": disease})
    write_table(f"{prefix}.cov", ids | {f"PC{at}": own for at, own in enumerate(covariates, 1)})


def _block(
    species: np.random.Generator, rng: np.random.Generator, ancestry: Indices, younger: Indices
) -> Array:
    """Return a line of calls for each variant. Each of the `younger` follows a sibling."""
    founders = species.random((BLOCK, FOUNDERS)) < species.uniform(0.1, 0.6, (BLOCK, 1))
    founders[:, 0] = ~founders[:, 1]
    # This spread between ancestries gives an Fst of about 0.02.
    shares = species.dirichlet(60 * species.dirichlet(np.full(FOUNDERS, 3)), ancestry.max() + 1)
    picks = (rng.random((2, 2, len(ancestry), 1)) > shares.cumsum(axis=1)[ancestry, :-1]).sum(
        axis=-1
    )
    paths = (picks[0] * FOUNDERS + picks[1]) * CROSSOVERS + rng.integers(
        0, CROSSOVERS, picks[0].shape
    )
    for haplotype in paths:
        inherited = younger[rng.random(len(younger)) < 0.5]
        haplotype[inherited] = haplotype[inherited - 1]
    before = np.arange(BLOCK)[:, None, None, None] < np.linspace(0, BLOCK, CROSSOVERS)
    table = np.where(before, founders[:, :, None, None], founders[:, None, :, None])
    table = table.reshape(BLOCK, -1).astype(np.uint8)
    return np.asarray(table.take(paths[0], axis=1) + table.take(paths[1], axis=1))


def _write_variants(path: Path, count: int, species: np.random.Generator) -> None:
    at = np.arange(count)
    chromosome = at // BLOCK * CHROMOSOMES // -(-count // BLOCK) + 1
    position = (at - np.searchsorted(chromosome, chromosome) + 1) * SPACING
    allele, other = ALLELES[species.integers(len(ALLELES), size=count)].T
    names = [f"rs{number}" for number in range(1, count + 1)]
    _write_part(
        path,
        {"chr": chromosome, "id": names, "cm": 0 * at, "bp": position, "a1": allele, "a2": other},
    )


def _write_part(path: Path, columns: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_bytes(b"".join(table_body(columns, "\t", verbatim=True)))
