"""Quality control, and lists of people, variants and regions."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import thresholdout as th
from helpers import STORAGES, genotypes, plink2, write_bed
from thresholdout import _core


def exact_p(one, mixed, other):
    """Levene's distribution, in whole numbers."""
    people, rare = one + mixed + other, 2 * min(one, other) + mixed

    def ways(count):
        few = (rare - count) // 2
        return 2**count * math.comb(people, count) * math.comb(people - count, few)

    counts = [ways(count) for count in range(rare % 2, rare + 1, 2)]
    return Fraction(sum(own for own in counts if own <= ways(mixed)), sum(counts))


def test_the_hardy_weinberg_test_is_exact(rng):
    counts = [*np.ndindex(7, 7, 7), *rng.integers(0, 300, (60, 3)).tolist(), (900, 0, 900)]
    expected = [
        math.log(p.numerator) - math.log(p.denominator)
        for p in map(exact_p, *zip(*counts, strict=True))
    ]
    assert_allclose(_core.hardy_weinberg_log_p(np.array(counts, float)), expected, atol=1e-8)


@pytest.mark.parametrize("storage", STORAGES)
def test_filters_in_every_storage(storage, rng, tmp_path):
    X = genotypes(rng, 203, 40, missing=0.05)
    X[:, :5][X[:, :5] == 1] = 0
    train, _ = STORAGES[storage](X, rng.random(203), tmp_path).split(np.arange(203) % 3 == 0)
    X = X[train.rows]
    counts = [(call == X).sum(axis=0).tolist() for call in range(3)]
    called = np.isnan(X).mean(axis=0) <= 0.06
    balanced = np.array(list(map(exact_p, *counts))) >= 0.01
    common = np.abs(np.nanmean(X, axis=0) / 2 - 0.5) <= 0.3 + 1e-9
    filtered = train.filter(maf=0.2, geno=0.06, hwe=0.01)
    assert_array_equal(filtered.columns, train.columns[called & balanced & common])
    lost = [~called, called & ~balanced, called & balanced & ~common]
    assert list(filtered.filtered.values()) == [own.sum() for own in lost]
    assert min(filtered.filtered.values()) > 0


@pytest.mark.parametrize("dosages", ["", "dosage-freq=0.3"])
def test_filters_match_plink2(dosages, here):
    plink2(here, f"--dummy 500 2000 0.05 acgt {dosages} --seed 1 --make-pgen --out a")
    options = f"--maf 0.3 --geno 0.06 {'dosage' * bool(dosages)} --hwe 0.05"
    plink2(here, f"--pfile a {options} --write-snplist")
    kept = th.read("a.pgen").filter(maf=0.3, geno=0.06, hwe=0.05).columns
    assert kept.tolist() == Path("plink2.snplist").read_text().split()


def test_sex_chromosomes_are_not_held_to_diploid_rules(rng, here):
    X, male = genotypes(rng, 400, 2), np.arange(400) < 200
    X[male] = 2 * rng.integers(0, 2, (200, 2))
    X[~male, 1] = np.nan
    data = th.read(write_bed(here / "a.bed", X, chromosome=["X", "Y"], sex=2 - male))
    assert data.filter(geno=0.01, hwe=1e-3).shape[1] == 2


def test_training_rows_decide(rng):
    data = th.Dataset(genotypes(rng, 200, 50), rng.random(200))
    with pytest.raises(ValueError, match="split first"):
        th.Thresholdout(*data.filter(maf=0.2).split())
    train, holdout = data.split()
    train = train.filter(maf=0.2)
    means = th.Thresholdout(train, holdout).final(th.Means(bounds=(0, 2)))
    assert_allclose(means.value, holdout.take(train.columns).mean(axis=0), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maf": 0.6}, "between 0 and 0.5"),
        ({"hwe": 0.1}, "for genotypes"),
        ({"geno": -1}, "at least"),
    ],
)
def test_filters_that_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        th.simulate().filter(**options)


@pytest.fixture
def fileset(rng, here):
    people = {"fid": list("AABBC"), "iid": list("12123")}
    sites = {"chromosome": ["1", "chr2", "6", "6", "23"], "bp_position": [5, 5, 25e6, 35e6 + 1, 5]}
    return write_bed(here / "a.bed", genotypes(rng, 5, 5), sid=list("vwxyz"), **people, **sites)


@pytest.mark.parametrize(
    "text",
    [
        "A 2\nC 3\nZ 1\n",
        "#FID\tIID\nC\t3\nA\t2\n",
        "FID,IID,note\r\nA,2,x\r\nC,3,y\r\n",
        "A 2 0 0 1 -9\nC 3 0 0 1 -9",
    ],
)
def test_lists_of_people(text, fileset):
    Path("people").write_text(text)
    assert th.read(fileset, keep="people").rows.tolist() == [1, 4]
    data = th.read(fileset, remove="people")
    assert (data.rows.tolist(), data.dropped) == ([0, 2, 3], {"in remove": 2})


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"chromosomes": "1-5"}, "vw"),
        ({"chromosomes": [2, "X"]}, "wz"),
        ({"chromosomes": "chr1,6"}, "vxy"),
        ({"regions": "6:25,000,000-35,000,000,1:1-9"}, "vx"),
        ({"exclude_regions": "chr6:25-35Mb"}, "vwyz"),
        ({"regions": "regions.txt"}, "x"),
        ({"regions": "regions.bed"}, "y"),
        ({"extract": "names.txt", "exclude": ["z"]}, "v"),
        ({"exclude": "empty.txt"}, "vwxyz"),
    ],
)
def test_lists_of_variants(options, kept, fileset):
    Path("regions.txt").write_text("chr start end\n6 25000000 35000000\n")
    Path("regions.bed").write_text("chr6\t25000000\t35000001\n")
    Path("names.txt").write_text("z\nv\nunknown\n")
    Path("empty.txt").touch()
    data = th.read(fileset, **options)
    assert ("".join(data.columns), sum(data.filtered.values())) == (kept, 5 - len(kept))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["nobody"]}, "no id of the list"),
        ({"chromosomes": "9"}, "every column is left out"),
        ({"regions": "6:9-1"}, "is not a chromosome, or a region"),
        ({"exclude": "lost.txt"}, "lost.txt"),
    ],
)
def test_lists_that_are_refused(options, message, fileset):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        th.read(fileset, **options)
