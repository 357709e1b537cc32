"""VCF, BCF, BGEN and .pgen give the cells that their specifications, and plink2, say they hold."""

import gzip
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import thresholdout as th
from helpers import plink2
from writers import CELLS, HEADER, PEOPLE, VCF, as_bcf, bgzf, write_bgen

EXPORTS = {
    "pgen": "--make-pgen vzs",
    "vcf.gz": "--export vcf bgz vcf-dosage=DS",
    "bcf": "--export bcf vcf-dosage=DS",
    "bgen": "--export bgen-1.3 bits=16 ref-first",
}
FORMS = {
    "plain": str.encode,
    "windows": lambda text: ("\ufeff" + text + "\n").replace("\n", "\r\n").encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "blocks": lambda text: b"".join(bgzf(text.encode())),
}


def saved(raw, name="a.vcf"):
    Path(name).write_bytes(raw.encode() if isinstance(raw, str) else raw)
    return name


@pytest.mark.usefixtures("here", "_every_instruction_set")
@pytest.mark.parametrize("form", [*FORMS.values(), as_bcf], ids=[*FORMS, "bcf"])
def test_every_kind_of_record(form):
    data = th.read(saved(form(VCF)))
    assert_array_equal(data.X, CELLS)
    assert data.ids.tolist() == PEOPLE
    assert " ".join(data.columns) == "rs1 1:20:C:T rs3 rs3 rs1 rs5 rs6 rs6 rs7 rs8"
    assert " ".join(data.variants.sites.allele) == "G T C GT . A A C A A"
    assert data.samples.sexes.tolist() == [2, 1, 2, 1, 2]


def test_phased_multiallelic_and_haploid_probabilities(here):
    two, missing = [2] * 5, 130
    variants = [
        ("1 10 a A G", [2, 2, 2, 2, missing], 0, [1, 0, 0, 1, 0, 0, 0.5, 0.25, 0, 0]),
        ("1 20 b A G", two, 1, [1, 1, 1, 0, 0, 0, 0.5, 0.25, 0, 1]),
        ("1 30 c A G T", two, 0, np.eye(6)[[1, 2, 3, 4, 5], :5].ravel()),
        ("X 10 d A G", [1, 2, 1, 2, 1], 0, [1, 0, 1, 0, 0, 0, 0.75]),
    ]
    data = th.read(write_bgen(here / "a.bgen", variants))
    expected = [
        [0, 1, 2, 0.75, np.nan],
        [0, 1, 2, 1.25, 1],
        [1, 2, 0, 1, 0],
        [0, 0, 1, 1, 2],
        [0, 1, 2, 2, 0.5],
    ]
    assert_allclose(data.X.T, expected, atol=1e-4)
    assert data.samples.sexes.tolist() == [1, 2, 1, 2, 1]


@pytest.fixture(params=["hard calls", "dosages"])
def source(request, here):
    options = "--dummy 301 120 0.02 acgt scalar-pheno --seed 1 --make-pgen --out source"
    plink2(
        here,
        options.replace("acgt", "acgt dosage-freq=0.3") if request.param == "dosages" else options,
    )
    return here


@pytest.mark.parametrize("suffix", EXPORTS)
def test_a_scan_matches_plink2(suffix, source):
    plink2(source, f"--pfile source {EXPORTS[suffix]} --out a")
    theirs = plink2(source, "--pfile source --glm omit-ref allow-no-covars", "PHENO1.glm.linear")
    found = th.screen(th.read(f"a.{suffix}", "source.psam", traits="PHENO1"))
    assert (found.names.tolist(), found.allele.tolist()) == (list(theirs.ID), list(theirs.A1))
    assert_array_equal(found.n, theirs.OBS_CT)
    # plink2 writes a VCF's dosages to three decimals.
    assert_allclose(found.t, theirs.T_STAT, atol=2e-3 if suffix == "vcf.gz" else 1e-4)


def test_a_pgen_with_multiallelic_sites(here):
    lines = VCF.splitlines(keepends=True)
    saved("".join(lines[: HEADER.count("\n") + 3]))
    plink2(here, "--vcf a.vcf --vcf-half-call m --make-pgen --out a")
    data = th.read("a")
    assert_array_equal(data.X, CELLS[:, :4])
    assert_array_equal(data.take([3, 0]), CELLS[:, [3, 0]])
    assert data.columns.tolist() == ["rs1", "1:20:C:T", "rs3", "rs3"]


@pytest.mark.parametrize("suffix", EXPORTS)
def test_one_file_a_chromosome(suffix, here):
    th.simulate_genotypes("c", 203, 150)
    for chromosome in (1, 8, 15):
        plink2(here, f"--bfile c --chr {chromosome} {EXPORTS[suffix]} --out chr{chromosome}")
    data = th.read(f"chr*.{suffix}", "c.pheno", traits="height", covariates="c.cov")
    expected = th.screen(th.read("c.bed", "c.pheno", traits="height", covariates="c.cov"))
    assert_allclose(th.screen(data).t, expected.t, atol=1e-5)
    assert len(pickle.dumps(data.design.matrix)) < 5000


@pytest.mark.usefixtures("here")
class TestTheCache:
    cache = Path("a.vcf.thresholdout-cache")

    def test_it_is_shown_and_used_again(self):
        os.chmod(saved(VCF), 0o600)
        assert str(self.cache) in repr(th.read("a.vcf"))
        before = self.cache.stat()
        th.read("a.vcf*")
        assert (self.cache.stat().st_ino, before.st_mode & 0o777) == (before.st_ino, 0o600)

    @pytest.mark.parametrize("change", [Path.unlink, lambda path: os.truncate(path, 99)])
    def test_it_is_made_again(self, change):
        th.read(saved(VCF))
        change(self.cache)
        assert_array_equal(th.read("a.vcf").X, CELLS)

    def test_it_follows_a_source_that_keeps_its_size_and_time(self):
        th.read(saved(VCF))
        time = os.stat("a.vcf").st_mtime_ns
        os.utime(saved(VCF.replace("0/0\t0|1", "1/1\t0|1")), ns=(time, time))
        assert th.read("a.vcf").X[0, 0] == 2

    def test_it_may_lie_elsewhere(self):
        th.read(saved(VCF), cache="kept")
        assert (self.cache.exists(), len(os.listdir("kept"))) == (False, 1)


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (VCF[:-1], "last line has no end"),
        (b"".join(bgzf(VCF.encode())[:-1]), "marks its end is missing"),
        (b"".join(bgzf(VCF.encode(), 50))[:900] + bytes(30) + bgzf(b"")[0], "damaged"),
        (gzip.compress(VCF.encode())[:-12], "truncated"),
        (HEADER, "no variants"),
        (VCF.replace("\t", " "), "no #CHROM line"),
        (VCF.replace("\t1/.", ""), "record 1, there are calls of 4 people"),
        (VCF.replace("1/2", "1/3"), "record 3, a call has an allele that ALT lacks"),
        (VCF.replace("1/2", "1/2/2"), "more than two alleles"),
        (VCF.replace("0.25", "2.5"), "dosage 2.5 is not between 0 and 2"),
        (VCF.replace("1:0.75", "1:1.5"), "dosage 1.5 is not between 0 and 1"),
        (VCF.replace("\tDS\t", "\tGP\t"), "neither GT nor DS"),
    ],
    ids=lambda own: own if len(own) < 60 else "",
)
def test_a_damaged_vcf_is_named_and_leaves_no_cache(raw, message):
    with pytest.raises(ValueError, match=f"a.vcf: .*{message}"):
        th.read(saved(raw))
    assert os.listdir() == ["a.vcf"]


@pytest.mark.parametrize("suffix", ["pgen", "bcf", "bgen"])
@pytest.mark.parametrize("kept", [0, 10, 0.5, -1])
def test_a_truncated_file_is_named(suffix, kept, source):
    plink2(source, f"--pfile source {EXPORTS[suffix]} --out a")
    raw = Path(name := f"a.{suffix}").read_bytes()
    with pytest.raises(ValueError, match=name):
        th.read(saved(raw[: int(kept * len(raw)) if 0 < kept < 1 else kept], name))


@pytest.mark.parametrize(
    ("suffix", "part"), [("pgen", "psam"), ("pgen", "pvar"), ("bgen", "sample")]
)
def test_a_companion_that_disagrees_is_named(suffix, part, source):
    plink2(source, f"--pfile source {EXPORTS[suffix].removesuffix(' vzs')} --out a")
    saved("".join(Path(f"a.{part}").read_text().splitlines(keepends=True)[:-1]), f"a.{part}")
    with pytest.raises(ValueError, match=f"{part} (lists )?(300|119)"):
        th.read(f"a.{suffix}")


def test_the_columns_of_a_psam(here):
    th.simulate_genotypes("c", 50, 100)
    plink2(here, "--bfile c --no-psam-pheno --pheno c.cov --make-pgen --out a")
    data = th.read("a.pgen", "PC10", covariates=["sex", "PC2-PC4"])
    assert data.samples.covariates.names == ["sex", "PC2", "PC3", "PC4"]
    assert_allclose(data.y, th.read("c.bed", "c.cov", traits="PC10").y, rtol=1e-5)
    assert th.read("a.pgen").traits == ["PC1"]
