"""Summary statistics in the GWAS Catalog's standard form, GWAS-SSF (Hayhurst et al., 2023)."""

import re
from collections.abc import Mapping

import numpy as np

from ..data.variants import Variants
from ..support.arrays import Array, Floats, Indices

# The standard numbers the chromosomes from 1 to 25.
NUMBERS = {"X": "23", "XY": "23", "Y": "24", "MT": "25"}
MISSING = "#NA"


def ssf_table(
    variants: Variants, columns: Indices, fields: Mapping[str, Array]
) -> dict[str, Array]:
    """Return the standard's columns in its order, for the variants that have a place and a test.

    `fields` has the beta, se, frequency, log10_p and n of `columns`.
    """
    if variants.sites is None:
        raise ValueError("GWAS-SSF needs positions and alleles, which only files of genotypes have")
    chromosomes, positions = variants.chromosomes[columns], variants.positions[columns]
    kept = (chromosomes != "0") & (positions > 0) & np.isfinite(fields["beta"] + fields["log10_p"])
    own = variants.select(columns[kept])
    assert own.sites is not None
    numbers = [NUMBERS.get(name, name) for name in chromosomes[kept].tolist()]
    alleles = [[allele.upper() for allele in field] for field in own.sites[2:]]
    sites = zip(numbers, own.sites.position, alleles[1], alleles[0], strict=True)
    return {
        "chromosome": np.array(numbers, object),
        "base_pair_location": positions[kept],
        "effect_allele": np.array(alleles[0], object),
        "other_allele": np.array(alleles[1], object),
        "beta": fields["beta"][kept],
        "standard_error": fields["se"][kept],
        "effect_allele_frequency": fields["frequency"][kept],
        "p_value": _spelled(fields["log10_p"][kept]),
        "variant_id": np.array(["_".join(site) for site in sites], object),
        "rsid": np.array([n if re.fullmatch(r"rs\d+", n) else MISSING for n in own.of()], object),
        "n": fields["n"][kept],
    }


def _spelled(log10_p: Floats) -> Array:
    """Spell each p from its logarithm, since the standard allows no 0."""
    exponents = np.floor(log10_p)
    pairs = zip((10 ** (log10_p - exponents)).tolist(), exponents.tolist(), strict=True)
    return np.array([f"{digits:.6g}e{exponent:+03.0f}" for digits, exponent in pairs], object)
