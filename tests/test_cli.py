import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import thresholdout as th
from helpers import filled, genotypes, ols_t, write_bed
from thresholdout.support.checks import extra


@pytest.fixture
def cohort(tmp_path, rng):
    X, age = genotypes(rng, 1200, 400, missing=0.01), rng.standard_normal(1200)
    y = filled(X)[:, :3].sum(1) + age + rng.standard_normal(1200)
    ids = {"fid": np.arange(1200).astype(str), "iid": np.arange(1, 1201).astype(str)}
    write_bed(
        tmp_path / "c.bed",
        X,
        pheno=y.astype(str),
        chromosome=["1"] * 400,
        bp_position=np.arange(400) + 1,
        allele_1=["A"] * 400,
        allele_2=["C"] * 400,
        **ids,
    )
    pd.DataFrame({**ids, "age": age}).to_csv(tmp_path / "age.tsv", sep="\t", index=False)
    return X, y, age


def table(path):
    return pd.read_csv(path, sep="\t")


def test_screen_scans_all_rows(run, cohort, tmp_path):
    X, y, age = cohort
    run("screen c.bed --covariates age.tsv --out hits.tsv --plot hits.png")
    assert_allclose(table("hits.tsv")["t"], ols_t(X, y, age), atol=1e-6)
    assert (tmp_path / "hits.png").read_bytes().startswith(b"\x89PNG")


def test_a_study_from_files_to_a_score(run, cohort, tmp_path):
    X, y, age = cohort
    run("study s c.bed --covariates age.tsv")
    run("screen s --out hits.tsv")
    rows = th.Study("s").train.rows
    assert_allclose(table("hits.tsv")["t"], ols_t(X[rows], y[rows], age[rows]), atol=1e-6)
    commands = [
        "confirm s --top 20 --out confirmed.tsv",
        "score s --sizes 0,3,300 --out scores.tsv --export weights.tsv",
        "stepwise s --validate",
    ]
    first = [run(command) for command in commands]
    assert set(table("confirmed.tsv").query("confirmed == 1")["name"]) == {"sid1", "sid2", "sid3"}
    assert table("scores.tsv")["value"].argmax() == 1

    spent, scores = run("budget s --plot budget.png --out log.tsv"), table("scores.tsv")
    (tmp_path / "moved").mkdir()
    for name in ("s", "c.bed", "c.bim", "c.fam", "age.tsv"):
        shutil.copytree(name, f"moved/{name}") if name == "s" else shutil.copy(name, "moved")
    run("study s c.bed --covariates age.tsv")
    assert [run(command).split("Budget")[0] for command in commands] == [
        text.split("Budget")[0] for text in first
    ]
    assert table("scores.tsv").equals(scores)
    assert run("budget s --plot budget.png --out log.tsv") == spent

    assert "3 of 3 confirmed" in run("confirm moved/s --hits hits.tsv --top 3")
    assert "top_300" in run("score moved/s --weights weights.tsv")


@pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")
def test_plink2_reads_an_exported_score(run, cohort):
    data = th.read("c.bed")
    model = th.screen(data).score([3, 50])
    model.write("weights.tsv")
    command = (
        "plink2 --bfile c --score weights.tsv 1 2 header-read cols=+scoresums --score-col-nums 3-4"
    )
    subprocess.run(command.split(), check=True, capture_output=True)
    sums = table("plink2.sscore")[["top_3_SUM", "top_50_SUM"]]
    assert_allclose(sums, model.predict(data) - model.intercept, atol=1e-4)


def test_exit_codes(run, cohort, tmp_path):
    assert "no file none.bed" in run("screen none.bed", 1)
    assert "no folder" in run("screen c.bed --out none/hits.tsv", 1)
    run("screen", 2)
    assert "also an input" in run("screen c.bed --covariates age.tsv --out age.tsv", 2)
    run("stepwise c.bed --validate", 2)
    run("study s c.bed --queries 1")
    assert "split is fixed" in run("study s c.bed --seed 1", 1)
    assert "unanswered" in run("score s --sizes 1,2", 3)
    run("score s --sizes 5", 3)
    run("budget s --raise-queries 2")
    run("score s --sizes 5")
    fam = tmp_path / "c.fam"
    fam.write_text("".join(fam.read_text().splitlines(keepends=True)[::-1]))
    assert "have changed" in run("screen s", 4)
    (tmp_path / "s" / "ledger.db").unlink()
    assert "restart the account" in run("confirm s", 4)


def test_stepwise_on_a_table(run, rng):
    frame = pd.DataFrame(rng.standard_normal((300, 4)), columns=list("abcd"))
    frame.assign(y=frame["a"] * frame["b"] + 0.3 * frame["d"]).to_csv("t.csv", index=False)
    assert "5 fits" in run(
        "stepwise t.csv --target Y --drop d --interactions --folds 5 --out fit.tsv --plot fit.png"
    )
    assert list(table("fit.tsv")["term"]) == ["(Intercept)", "a * b"]
    assert "--target" in run("stepwise t.csv", 1)


def test_the_demo_as_a_process(tmp_path):
    command = [
        sys.executable,
        "-m",
        "thresholdout",
        "demo",
        "--runs=1",
        "--rows=500",
        "--columns=500",
    ]
    assert (
        "Largest overclaim"
        in subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    )
    assert (tmp_path / "demo.png").exists()


def test_a_missing_extra_names_both_commands_that_install_it():
    with (
        pytest.raises(ImportError, match=r'install "matplotlib>=[\d.]+"; .*install ".\[plot\]"'),
        extra("plot"),
    ):
        __import__("no_such_package")
