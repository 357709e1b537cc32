"""Genotypes of 20,000 people by 100,000 variants, beside plink2."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import open_bed
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

import peers
import thresholdout as th
from peers import close, rng

# Any build will do, and the newest is the one to beat.
PLINK = os.environ.get("PLINK2", "plink2")
pytestmark = [
    pytest.mark.skipif(not shutil.which(PLINK), reason="plink2 is not installed"),
    pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning"),
]
COMMAND = Path(sys.executable).with_name("thresholdout")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bed")
    for name, missing in (("complete", 0), ("missing", 0.01), ("typical", 0.005)):
        run(folder, f"{PLINK} --dummy 20000 100000 {missing} scalar-pheno --make-bed --out {name}")
    ids = {"FID": 0, "IID": [f"per{at}" for at in range(20_000)]}
    components = {f"PC{at}": rng.standard_normal(20_000).round(6) for at in range(10)}
    pd.DataFrame(ids | components).to_csv(folder / "pcs.tsv", sep="\t", index=False)
    # As in an installed package, which is compiled when it is installed.
    run(folder, f"{sys.executable} -m compileall -q {Path(th.__file__).parent}")
    yield folder
    shutil.rmtree(folder)


def run(folder, line):
    subprocess.run(line.split(), cwd=folder, check=True, capture_output=True)


def test_the_version_of_plink2(note):
    note(subprocess.check_output([PLINK, "--version"], text=True).strip())


@pytest.mark.parametrize(
    ("name", "adjusted"), [("complete", False), ("complete", True), ("missing", False)]
)
def test_command_line_screen(race, folder, name, adjusted):
    ours = f"{COMMAND} screen {name}.bed --out hits.tsv" + adjusted * " --covariates pcs.tsv"
    theirs = f"{PLINK} --bfile {name} --glm omit-ref " + (
        "hide-covar --covar pcs.tsv" if adjusted else "allow-no-covars"
    )
    race(lambda: run(folder, ours), {"plink2 --glm": (lambda: run(folder, theirs), 4)})
    t = pd.read_csv(folder / "hits.tsv", sep="\t", usecols=["t"])["t"]
    reference = pd.read_csv(folder / "plink2.PHENO1.glm.linear", sep="\t")["T_STAT"]
    assert (t - reference).abs().max() < 1e-4


def test_exact_scan_with_missing_calls(race, folder):
    """plink2's exact scan takes over a minute, so it checks the first 2,000 variants alone."""
    ours = f"{COMMAND} screen typical.bed --covariates pcs.tsv --out hits.tsv"
    glm = f"{PLINK} --bfile typical --covar pcs.tsv --glm omit-ref hide-covar"
    usage = subprocess.run([PLINK, "--help", "glm"], capture_output=True, text=True, check=False)
    if "qt-residualize" not in usage.stdout:
        pytest.skip("this plink2 lacks qt-residualize; name a newer one in PLINK2")
    race(
        lambda: run(folder, ours),
        {"plink2 qt-residualize": (lambda: run(folder, f"{glm} qt-residualize"), 3)},
    )
    run(folder, f"{glm} --from snp0 --to snp1999 --out exact")
    exact = pd.read_csv(folder / "exact.PHENO1.glm.linear", sep="\t")
    hits = pd.read_csv(folder / "hits.tsv", sep="\t", nrows=2000)
    for field, name in {"effect": "BETA", "se": "SE", "t": "T_STAT"}.items():
        # Each side rounds to six digits. Mean filling would be off in the third.
        assert_allclose(hits[field], exact[name], rtol=1.1e-5, atol=1e-6 * exact[name].std())


def test_bed_scan(race, folder):
    data = th.read(folder / "missing.bed")

    def rival():
        parts = []
        with open_bed(folder / "missing.bed") as bed:
            for start in range(0, bed.sid_count, 200):
                X = bed.read(np.s_[:, start : start + 200])
                missing = np.isnan(X)
                np.copyto(X, 0, where=missing)
                X -= X.sum(0) / (len(X) - missing.sum(0)).astype(np.float32)
                np.copyto(X, 0, where=missing)
                parts.append(peers.numpy_t(X, data.y))
        return np.concatenate(parts)

    race(lambda: th.screen(data).t, {"bed-reader and NumPy": (rival, 50)}, close)


def test_bed_first_release_on_a_ledger(race, folder):
    data = th.read(folder / "missing.bed")
    train, holdout = data.split()
    budget = th.Budget(None, ledger=folder / "a.db")
    race(
        lambda: th.Thresholdout(train, holdout, budget).query(th.Means([0])),
        {"one screen": (lambda: th.screen(data), 0.5)},
    )


def test_bed_scores(race, folder):
    data = th.read(folder / "complete.bed")
    model = th.screen(data).score([1000, 10_000, 100_000], folds=2)
    model.write(folder / "weights.tsv")
    theirs = f"{PLINK} --bfile complete --score weights.tsv 1 2 header-read --score-col-nums 3-5"
    race(
        lambda: model.predict(th.read(folder / "complete.bed")),
        {"plink2 --score": lambda: run(folder, theirs)},
        rounds=2,
    )
    # plink2 divides by the number of alleles.
    means = pd.read_csv(folder / "plink2.sscore", sep="\t").iloc[:, -3:]
    sums = model.predict(data) - model.intercept
    assert_allclose(means * 2 * len(model.columns), sums, atol=1e-5 * np.abs(sums).max())


@pytest.fixture(scope="module")
def cohort(folder):
    """With linkage, three ancestries, sibling pairs and 0.5% missing calls."""
    options = {"causal": 200, "heritability": 0.4, "ancestries": 3, "siblings": 0.2}
    th.simulate_genotypes(folder / "cohort", 20_000, 100_000, **options)
    return folder


def table(path):
    return pd.read_csv(path, sep="\t")


def test_odds_ratios(race, cohort):
    """plink2 takes one chromosome of the 22, and its exact fit of 1,000 variants checks ours."""
    ours = f"{COMMAND} screen cohort.bed --target cohort.pheno --traits disease --out hits.tsv"
    ours += " --covariates cohort.cov"
    glm = f"{PLINK} --bfile cohort --pheno cohort.pheno --pheno-name disease --covar cohort.cov"
    glm += " --glm omit-ref hide-covar cols=+beta"
    peer = {
        "plink2 cc-residualize, 1/22": (
            lambda: run(cohort, f"{glm} cc-residualize --chr 1"),
            50 / 22,
        )
    }
    race(lambda: run(cohort, ours), peer, rounds=3)
    run(cohort, f"{glm} --from rs1 --to rs1000")
    exact, hits = (
        table(cohort / "plink2.disease.glm.logistic.hybrid"),
        table(cohort / "hits.tsv")[:1000],
    )
    assert ((hits.log_odds - exact.BETA).abs() / exact.SE)[exact.P < 0.01].max() < 0.01


def test_clumping_every_variant(race, cohort):
    """Ours reads the fileset too, and has its p-values in memory."""
    found = th.screen(th.read(cohort / "cohort.bed"))
    found.to_frame()[["name", "p"]].to_csv(
        cohort / "p.tsv", sep="\t", index=False, header=["ID", "P"]
    )
    theirs = f"{PLINK} --bfile cohort --clump p.tsv --clump-p1 1 --clump-p2 1 --clump-r2 0.1"
    race(
        lambda: (th.read(cohort / "cohort.bed"), found.clump(1).write(cohort / "loci.tsv")),
        {"plink2 --clump": (lambda: run(cohort, theirs), 2)},
    )
    ours, theirs = table(cohort / "loci.tsv"), table(cohort / "plink2.clumps")
    assert list(ours.name) == list(theirs.ID)
    assert list(ours.members.fillna(".")) == list(theirs.SP2)


def test_filters(race, cohort):
    theirs = f"{PLINK} --bfile cohort --maf 0.05 --geno 0.006 --hwe 1e-6 0 --write-snplist"
    race(
        lambda: th.read(cohort / "cohort.bed").filter(maf=0.05, geno=0.006, hwe=1e-6).columns,
        {"plink2": (lambda: run(cohort, theirs) or (cohort / "plink2.snplist").read_text(), 1)},
        lambda ours, theirs: np.testing.assert_array_equal(ours, theirs.split()),
    )


FORMATS = {
    "pgen": ("--make-pgen", "--pfile other"),
    "bgen": (
        "--chr 1,2 --export bgen-1.2 bits=8 ref-first",
        "--bgen other.bgen ref-first --sample other.sample",
    ),
    "vcf.gz": ("--chr 1,2 --export vcf bgz id-paste=iid", "--vcf other.vcf.gz"),
    "bcf": ("--chr 1,2 --export bcf id-paste=iid", "--bcf other.bcf"),
}


@pytest.mark.parametrize(
    ("suffix", "cached"),
    [("pgen", True), *((own, cached) for own in list(FORMATS)[1:] for cached in (False, True))],
)
def test_scan_of_another_format(race, cohort, suffix, cached):
    export, opened = FORMATS[suffix]
    run(cohort, f"{PLINK} --bfile cohort {export} --out other")
    line = f"{COMMAND} screen other.{suffix} --target cohort.pheno --traits height --out hits.tsv"
    theirs = f"{PLINK} {opened} --pheno cohort.pheno --pheno-name height"
    theirs += " --glm omit-ref allow-no-covars"

    def ours():
        if not cached:
            (cohort / f"other.{suffix}.thresholdout-cache").unlink(missing_ok=True)
        run(cohort, line)

    race(ours, {"plink2 --glm": (lambda: run(cohort, theirs), 1 + cached)}, rounds=3)
    reference = table(cohort / "plink2.height.glm.linear").T_STAT
    assert (table(cohort / "hits.tsv").t - reference).abs().max() < 1e-4


def test_scores_grow_with_the_job(race, cohort):
    """The peer is the same job at a tenth of the size, so a ratio of 0.1 is linear."""
    data = th.read(cohort / "cohort.bed")
    found, tenth = th.screen(data), th.screen(data.select(columns=np.arange(10_000)))
    race(
        lambda: found.score(9000, max_r2=0.1),
        {"a tenth of the variants": (lambda: tenth.score(900, max_r2=0.1), 0.1)},
        rounds=1,
    )


def test_many_sizes_grow_with_the_job(race, cohort):
    found = th.screen(th.read(cohort / "cohort.bed").select(np.arange(4000), np.arange(5000)))
    race(
        lambda: found.score(range(1, 3001)),
        {"300 sizes": (lambda: found.score(range(1, 301)), 0.1)},
        rounds=2,
    )


@pytest.fixture(scope="module")
def thinned(cohort):
    (cohort / "fifth.txt").write_text("\n".join(f"rs{at}" for at in range(1, 100_000, 5)))
    run(cohort, f"{PLINK} --bfile cohort --extract fifth.txt --make-bed --out fifth")
    return cohort


def test_principal_components(race, thinned):
    """Ours thins the variants further. The two axes of ancestry must agree."""
    race(
        lambda: run(thinned, f"{COMMAND} pca fifth.bed --out pcs.out"),
        {"plink2 --pca approx": (lambda: run(thinned, f"{PLINK} --bfile fifth --pca approx"), 5)},
        rounds=3,
    )
    ours, theirs = (table(thinned / own)[["PC1", "PC2"]] for own in ("pcs.out", "plink2.eigenvec"))
    assert np.cos(subspace_angles(ours, theirs)).min() > 0.99


@pytest.mark.skipif(not shutil.which("bolt"), reason="BOLT-LMM is not installed")
def test_mixed_model_scan(race, thinned):
    lines = (thinned / "fifth.fam").read_text().splitlines(keepends=True)
    (thinned / "half.txt").write_text("".join(lines[:10_000]))
    run(thinned, f"{PLINK} --bfile fifth --keep half.txt --make-bed --out half")
    theirs = "env OPENBLAS_CORETYPE=SkylakeX bolt --bfile half --phenoUseFam --lmmInfOnly"
    theirs += f" --numThreads {os.cpu_count()} --statsFile bolt.tsv"
    race(
        lambda: run(thinned, f"{COMMAND} screen half.bed --mixed --out hits.tsv"),
        {"bolt --lmmInfOnly": (lambda: run(thinned, theirs), 10)},
        rounds=3,
    )
    ours, theirs = table(thinned / "hits.tsv"), table(thinned / "bolt.tsv")
    assert ours.t.corr(theirs.BETA / theirs.SE) > 0.99


def test_default_confirm(race, note, thinned):
    """The study is new each time, so this includes its components and its mixed scan."""

    def confirm():
        shutil.rmtree(thinned / "work", ignore_errors=True)
        run(thinned, f"{COMMAND} study work cohort.bed --covariates cohort.cov")
        run(thinned, f"{COMMAND} confirm work")

    pca = f"{PLINK} --bfile fifth --pca approx"
    race(confirm, {"plink2 --pca approx": (lambda: run(thinned, pca), 0.5)}, rounds=1)
    for command in ("confirm work", "screen work", "replicate work", "score work --clump --report"):
        start = time.perf_counter()
        run(thinned, f"{COMMAND} {command}")
        note(f"then {command}: {time.perf_counter() - start:.1f} s")
