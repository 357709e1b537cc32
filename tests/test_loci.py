"""Clumping, against plink2 and against a plain greedy loop."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_array_equal

import thresholdout as th
from helpers import genotypes, plink2, write_bed
from thresholdout.structure import linkage


def genotype_r2(a, b):
    return np.corrcoef(a, b)[0, 1] ** 2


def haplotype_r2(a, b):
    """Search a fine grid of frequencies of one haplotype for the likeliest."""
    p, q = a.mean() / 2, b.mean() / 2
    both = np.linspace(max(p + q - 1, 0), min(p, q), 4001)
    shares = np.array([[1 - p - q + both, q - both], [p - both, both]]).clip(1e-300)
    chances = np.zeros((3, 3, len(both)))
    for i, j, k, m in np.ndindex(2, 2, 2, 2):
        chances[i + k, j + m] += shares[i, j] * shares[k, m]
    counts = np.bincount((3 * a + b).astype(int), minlength=9)
    best = both[(counts @ np.log(chances.reshape(9, -1).clip(1e-300))).argmax()]
    return (best - p * q) ** 2 / (p * (1 - p) * q * (1 - q))


def greedy(data, found, p, r2, kb, measure):
    X, sites, loci, taken = data.X, data.variants.sites, {}, set()
    position, chromosome = np.array(sites.position, int), np.array(sites.chromosome)
    for lead in found.top(int((found.p <= p).sum())):
        if lead in taken:
            continue
        near = (chromosome == chromosome[lead]) & (np.abs(position - position[lead]) < 1000 * kb)
        taken.add(lead)
        pairs = (
            (at, X[:, [lead, at]])
            for at in np.flatnonzero(near & ~np.isnan(found.t))
            if at not in taken
        )
        loci[lead] = [
            at for at, pair in pairs if measure(*pair[~np.isnan(pair).any(axis=1)].T) > r2
        ]
        taken.update(loci[lead])
    return loci


def as_dict(loci):
    return {lead: list(own) for lead, own in zip(loci, loci.members, strict=True)}


@pytest.fixture
def cohort(here):
    th.simulate_genotypes("c", 333, 2200, causal=10, heritability=0.5, missing=0.03)
    return th.read("c.bed")


@pytest.mark.usefixtures("_every_instruction_set")
@pytest.mark.parametrize("phased", [False, True])
def test_clumps_match_a_greedy_loop(phased, cohort, monkeypatch):
    monkeypatch.setattr(linkage, "STRETCH_CELLS", 0)
    monkeypatch.setattr(linkage, "SHORTEST_STRETCH", 7)
    train = cohort.select(columns=np.arange(250)).split(0.3)[0]
    found, measure = th.screen(train), haplotype_r2 if phased else genotype_r2
    for p, r2, kb in ((1, 0.1, 50), (0.05, 0.3, 250)):
        loci, expected = (
            found.clump(p, r2, kb, phased=phased),
            greedy(train, found, p, r2, kb, measure),
        )
        assert list(as_dict(loci).items()) == list(expected.items())


@pytest.mark.parametrize("phased", [False, True])
@pytest.mark.parametrize("dosages", [False, True])
def test_clumps_match_plink2(phased, dosages, cohort, here, rng):
    # For a few rare variants, plink2's --clump disagrees with its own --ld.
    cohort = cohort.filter(maf=0.05)
    cells = (
        np.clip(cohort.X + dosages * rng.normal(0, 0.2, cohort.shape), 0, 2).round(2).astype(str)
    )
    header = '##fileformat=VCFv4.2\n##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    header += "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT"
    lines = [" ".join([header, *cohort.samples.ids.individuals])]
    for name, chromosome, position, own in zip(
        cohort.columns, *cohort.variants.sites[:2], cells.T, strict=True
    ):
        lines.append(
            f"{chromosome} {position} {name} A G . . . DS {' '.join(own)}".replace("nan", ".")
        )
    (here / "a.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    found = th.screen(th.read("a.vcf", "c.pheno", traits="height"))
    found.to_frame()[["name", "p"]].to_csv("p.tsv", sep="\t", index=False, header=["ID", "P"])
    options = "--vcf a.vcf dosage=DS --clump p.tsv --clump-p1 0.3 --clump-p2 1 --clump-r2 0.1"
    theirs = plink2(here, options + " --clump-unphased" * (not phased), "clumps")
    ours = found.clump(0.3, phased=phased).to_frame()
    assert list(ours.name) == list(theirs.ID)
    assert list(ours.members) == list(theirs.SP2.replace(".", ""))


def test_a_shortlist_is_thinned_within_a_window(cohort):
    found = th.screen(cohort)
    assert_array_equal(found.top(60, max_r2=0.2), found.clump(1, 0.2, phased=False).top(60))
    assert_array_equal(found.clump(0.01).top(2).members[1], found.clump(0.01).members[1])


def test_without_a_window_all_pairs_are_compared(rng, here):
    X = genotypes(rng, 200, 2)[:, [0, 0, 1]]
    path = write_bed(here / "a.bed", X, chromosome=["1", "2", "2"], bp_position=[5, 5, 9])
    found = th.screen(th.read(path, X[:, 0] + rng.random(200)))
    assert [len(found.top(3, max_r2=0.5, kb=kb)) for kb in (250, None)] == [3, 2]


def test_variants_with_no_position_make_no_locus_and_no_peak(rng, here):
    X = genotypes(rng, 500, 6)
    path = write_bed(here / "a.bed", X, chromosome=["1"] * 6, bp_position=[-9, 10, 20, 30, 40, 50])
    train, holdout = th.read(path, 3 * X[:, 0] + 2 * X[:, 3] + rng.random(500)).split()
    found = th.screen(train)
    assert list(found.clump()) == [3]
    manhattan, qq = found.plot(th.Thresholdout(train, holdout).confirm(found.clump())).axes
    drawn = {line.get_label(): line.get_xydata() for line in manhattan.lines}
    heights = [y for points in drawn.values() for x, y in points if not np.isnan(x)]
    assert max(heights) == -found.log10_p[3] == drawn["confirmed"][0, 1] < -found.log10_p[0]
    assert "genome-wide, 5e-8" in drawn
    assert f"{found.inflation:.2f}" in qq.get_title()
    pyplot.close("all")


def test_the_inflation_factor(cohort):
    found = th.screen(cohort)
    assert found.inflation == pytest.approx(np.nanmedian(found.t**2) / 0.45494, rel=0.01)
    assert found.top(3).inflation == found.inflation
