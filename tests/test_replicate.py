"""Replication tables, and a second cohort as the holdout."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import thresholdout as th
from helpers import write_bed

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def read(name, trait="height", **options):
    return th.read(
        f"{name}.bed", f"{name}.pheno", traits=trait, covariates=f"{name}.cov", **options
    )


@pytest.fixture
def _cohorts(here):
    for cohort, name in enumerate("ab"):
        th.simulate_genotypes(name, 1500, 600, causal=6, heritability=0.4, cohort=cohort)


def recode(rng, shift=0):
    """Write b again: shuffled, renamed, in part swapped and on the other strand, and less 50."""
    data, order = th.read("b.bed"), rng.permutation(600)[50:]
    chromosome, position, *alleles = np.array(data.variants.sites)
    swapped, turned = rng.random((2, 600)) < 0.4
    alleles = np.where(swapped, alleles[::-1], alleles)
    alleles = np.where(turned, np.char.translate(alleles, COMPLEMENT), alleles)
    write_bed(
        Path("b.bed"),
        np.where(swapped, 2 - data.X, data.X)[:, order],
        iid=data.samples.ids.individuals,
        chromosome=np.char.add("chr", chromosome[order]),
        bp_position=position[order].astype(int) + shift,
        allele_1=alleles[0][order],
        allele_2=alleles[1][order],
    )
    ambiguous = np.array([{a, b} == {"A", "T"} for a, b in alleles.T])
    return np.isin(np.arange(600), order), ambiguous


pytestmark = [
    pytest.mark.usefixtures("_cohorts"),
    # The simulated cohorts' PCs lie on the same axes.
    pytest.mark.filterwarnings("ignore:this applies training's coefficients"),
]


@pytest.mark.parametrize("trait", ["height", "disease"])
def test_the_figures_are_those_of_a_fit_on_the_holdout(trait):
    train, holdout = read("a", trait), read("b", trait)
    loci = th.screen(train).clump(1e-3)
    table = th.Thresholdout(train, holdout).replicate(loci)
    assert_array_equal(table.names, loci.names)
    assert_allclose(table.training.effect, loci.effect, rtol=1e-5)
    assert_array_equal(
        table.confirmed, th.Thresholdout(train, holdout, restart=True).confirm(loci).confirmed
    )
    assert table.confirmed.any()
    for at, x in enumerate(holdout.take(loci).T):
        design = sm.add_constant(np.column_stack([x, holdout.samples.covariates.numbers]))
        fit = sm.OLS(holdout.y, design, missing="drop").fit()
        assert_allclose([table.effect[at], table.se[at]], [fit.params[1], fit.bse[1]], rtol=6e-4)
        assert table.n[at] == fit.nobs
        if trait == "height":
            assert table.p[at] == pytest.approx(fit.pvalues[1], rel=1e-3, abs=0)
        else:
            fit = sm.Logit(holdout.y, design, missing="drop").fit(disp=0)
            assert abs(table.log_odds[at] - fit.params[1]) < 0.1 * table.log_odds_se[at]


def test_figures_are_charged_once_whichever_allele_is_counted():
    train, holdout = read("a").split()
    budget = th.Budget(ledger="a.db")
    first = th.Thresholdout(train, holdout, budget).replicate([3, 1, 3])
    assert (budget.spent, 2 * 50 < budget.nats < 2 * 75) == (0, True)
    nats, data = budget.nats, th.read("a.bed")
    _, _, allele, other = data.variants.sites
    fields = {
        "iid": data.samples.ids.individuals,
        "sid": data.columns,
        "allele_1": other,
        "allele_2": allele,
    }
    write_bed(Path("a.bed"), 2 - data.X, **fields)
    again = th.Thresholdout(*read("a").split(), budget).replicate([1, 3], mixed=False)
    assert_array_equal([again.effect, again.se], [-first.effect[1:], first.se[1:]])
    assert budget.nats == nats


def test_what_replicate_refuses_costs_nothing():
    train, holdout = read("a").split()
    guard = th.Thresholdout(train, holdout)
    assert len(guard.replicate([])) == 0
    with pytest.raises(TypeError, match="takes columns"):
        guard.replicate(th.Means())
    with pytest.raises(ValueError, match="no column 'rs0'"):
        guard.replicate(["rs1", "rs0"])
    assert guard.budget.nats == 0
    private = th.Thresholdout(train, holdout, th.Budget(epsilon=1, delta=1e-6), restart=True)
    with pytest.raises(ValueError, match="private guard refuses"):
        private.replicate([0])


def test_a_second_cohort_in_any_order_coding_and_strand(rng):
    train, clean = read("a"), read("b")
    guard, every = th.Thresholdout(train, clean), np.arange(600)
    assert guard.matching.counts == {}
    expected, cells = guard.replicate(every), clean.X
    guard.release()
    present, ambiguous = recode(rng)
    guard, kept = th.Thresholdout(train, read("b"), restart=True), present & ~ambiguous
    assert guard.matching.counts == {
        "absent": 50,
        "of ambiguous strand": (present & ambiguous).sum(),
    }
    table = guard.replicate(every)
    assert_allclose(table.effect, np.where(kept, expected.effect, np.nan), rtol=2e-3)
    assert_array_equal(table.confirmed, expected.confirmed & kept)
    assert set(table.skipped[~kept]) == {"absent", "of ambiguous strand"}
    score = th.screen(train).score(100)
    filled = np.where(kept, cells, np.nan)[:, score.columns]
    expected = np.where(np.isnan(filled), score.fill, filled) @ score.weights[:, 0]
    with pytest.warns(UserWarning, match="take their mean"):
        assert_allclose(
            score.alone(train).predict(read("b")) - score.intercept, expected, atol=1e-9
        )
    with pytest.warns(UserWarning, match="take their mean"):
        errors = score.predict(read("b")) - clean.y
    assert float(guard.final(th.SquaredError(score))) == pytest.approx(np.mean(errors**2))


def test_column_queries_pass_over_variants_that_the_cohort_lacks(rng):
    train, cells = read("a"), read("b").X
    present, ambiguous = recode(rng)
    means = th.Thresholdout(train, read("b")).final(th.Means(bounds=(0, 2))).value
    kept = present & ~ambiguous
    assert_allclose(means[kept], np.nanmean(cells, axis=0)[kept], atol=2e-3)
    assert_allclose(means[~kept], np.nanmean(train.X, axis=0)[~kept], atol=1e-5)


def test_another_build_is_refused_before_anything_is_spent(rng, run):
    recode(rng, shift=17)
    budget = th.Budget(ledger="a.db")
    with pytest.raises(ValueError, match="different builds"):
        th.Thresholdout(read("a"), read("b"), budget)
    assert budget.nats == 0
    assert "different builds" in run(
        "study s a.bed --holdout-files b.bed --holdout-target b.pheno", 1
    )
    assert not Path("s").exists()


def test_the_commands_from_two_cohorts_to_a_paper(rng, run):
    present, ambiguous = recode(rng)
    line = (
        "study s a.bed --target a.pheno --traits height --covariates a.cov --maf 0.2 --reserve 0.3 "
        "--covariate-names PC1-PC4 --holdout-files b.bed --holdout-target b.pheno "
        "--holdout-covariates b.cov"
    )
    printed = run(f"{line} --training-ids ids.txt")
    assert "50 columns left out: absent in the second cohort" in printed
    assert "4 covariates" in printed
    assert Path("ids.txt").read_text().splitlines()[:2] == ["0\tc0p0", "0\tc0p1"]
    run("screen s --ssf a.tsv --loci loci.tsv")
    commands = [
        "replicate s --out table.tsv --plot effects.png --manhattan scan.png",
        "score s --clump --report --out report.tsv --export weights.tsv --scores scores.tsv",
        "score s --clump --final --out final.tsv",
    ]
    printed = [run(command) for command in commands]
    table, loci = (pd.read_csv(f"{name}.tsv", sep="\t") for name in ("table", "loci"))
    assert list(table.name) == list(loci.name)
    assert table.confirmed.sum() >= 4
    assert (present & ~ambiguous)[table.name.str[2:].astype(int) - 1].all()
    report, final = (pd.read_csv(f"{name}.tsv", sep="\t") for name in ("report", "final"))
    assert ((report.low < final.value) & (final.value < report.high)).all()
    assert report.low[3] > 0.1
    assert pd.read_csv("scores.tsv", sep="\t").IID.nunique() == 3000
    nats = th.Study("s").budget.nats
    run(line)
    assert [run(command).split("Budget")[0] for command in commands] == [
        own.split("Budget")[0] for own in printed
    ]
    assert th.Study("s").budget.nats == nats
    assert "that is fixed" in run("study s a.bed --target a.pheno", 1)


def rewritten(name, X=None, **fields):
    """Write a fileset again, with some of its fields changed."""
    data = th.read(f"{name}.bed")
    chromosome, position, allele, other = map(np.array, data.variants.sites)
    own = {"iid": data.samples.ids.individuals, "sid": data.columns, "chromosome": chromosome}
    own |= {"bp_position": position.astype(int), "allele_1": allele, "allele_2": other}
    write_bed(Path(f"{name}.bed"), data.X.copy() if X is None else X, **(own | fields))
    return own


def test_alleles_that_are_edited_after_an_answer_start_a_new_family():
    train, budget = read("a"), th.Budget(ledger="a.db")
    found, guard = th.screen(train), th.Thresholdout(train, read("b"), budget)
    guard.replicate(found.top(20))
    with pytest.warns(UserWarning, match="second cohort's PCs"):
        assert guard.confirm(th.R2(found.score(10)), than=0.05)
    own = rewritten("b")
    own["allele_1"][-1], own["allele_2"][-1] = own["allele_2"][-1], own["allele_1"][-1]
    rewritten("b", **own)
    guard = th.Thresholdout(train, read("b"), budget)
    assert not guard.confirm(th.R2(found.score(10)), than=0.05)


def test_figures_follow_a_corrected_chromosome():
    budget = th.Budget(ledger="a.db")
    before = th.Thresholdout(*read("a").split(), budget).replicate([0])
    rewritten("a", chromosome=["MT", *rewritten("a")["chromosome"][1:]])
    after = th.Thresholdout(*read("a").split(), budget).replicate([0])
    assert_allclose(after.effect, 2 * before.effect, rtol=1e-3)


def test_an_infinite_cell_costs_only_its_own_column():
    data = th.simulate()
    X, held = data.X.copy(), data.rows >= 1000
    X[1500, 3] = np.inf
    table = th.Thresholdout(*th.Dataset(X, data.y).split(held)).replicate([0, 3])
    assert table.skipped.tolist() == ["", "no test in the holdout"]


@pytest.mark.parametrize("names", [None, list("abcdefghij")])
def test_whether_a_twin_is_one_in_the_holdout_too_is_charged(names):
    data = th.simulate()
    X = data.X.copy()
    X[:, 5] = X[:, 0]
    guard = th.Thresholdout(*th.Dataset(X, data.y, columns=names).split())
    spent = [(guard.confirm([at]).confirmed[0], guard.budget.nats) for at in (0, 5, 5, 0)]
    assert_allclose(np.diff(spent, axis=0), [[0, np.log(2)], [0, 0], [0, 0]], atol=1e-9)


def test_the_exact_match_gets_a_column_that_two_variants_fit(rng):
    sites = {"chromosome": ["1"] * 3, "bp_position": [5, 5, 5], "sid": ["del", "mono", "ins"]}
    alleles = {"allele_1": ["A", "0", "AT"], "allele_2": ["AT", "A", "A"]}
    sides = []
    for name, kept in (("a", slice(3)), ("b", slice(2, 3))):
        fields = {field: cells[kept] for field, cells in (sites | alleles).items()}
        people = [f"{name}{at}" for at in range(200)]
        write_bed(Path(f"{name}.bed"), rng.integers(0, 3, (200, 3))[:, kept], iid=people, **fields)
        sides.append(th.read(f"{name}.bed", rng.standard_normal(200)))
    matching = th.Thresholdout(*sides).matching
    assert (matching.columns.tolist(), matching.flipped.any()) == ([-1, -1, 0], False)


@pytest.mark.parametrize(
    ("trait", "change", "cause"),
    [
        ("height", lambda y: y / 2.54, "another scale"),
        ("height", lambda y: y + 170, "another scale"),
        ("disease", lambda y: np.where(y == 1, "yes", "no"), "same labels"),
        ("disease", lambda y: y + 1, "same labels"),
    ],
)
def test_a_cohort_with_other_units_or_labels_is_refused(trait, change, cause):
    second = th.read("b.bed", change(read("b", trait).y), covariates="b.cov")
    with pytest.raises(ValueError, match=cause):
        th.Thresholdout(read("a", trait), second)


def test_rs_numbers_beat_positions_that_only_count_the_lines():
    own = rewritten("a", chromosome=["1"] * 600, bp_position=np.arange(1, 601))
    score = th.screen(data := read("a")).score(5)
    expected = score.predict(data)
    fields = {field: own[field][::-1] for field in ("sid", "allele_1", "allele_2")}
    rewritten("a", data.X[:, ::-1], **fields)
    assert_allclose(score.predict(read("a")), expected, atol=1e-5)


@pytest.mark.filterwarnings("always:skipped 1 hit")
def test_a_hit_that_a_filter_left_out_is_skipped_and_named(run):
    th.simulate_genotypes("c", 600, 440)
    found = th.screen(th.read("c.bed"))
    rare, common = found.names[np.argsort(-abs(found.frequency - 0.5))[[0, -1]]]
    Path("hits.txt").write_text(f"{rare}\n{common}\n")
    run("study s c.bed --maf 0.2 --no-mixed")
    assert f"left out: {rare!r}" in run("replicate s --hits hits.txt --out t.tsv")
    assert pd.read_csv("t.tsv", sep="\t").name.tolist() == [common]
    run("score s --report --plot report.png")
    assert Path("report.png").read_bytes().startswith(b"\x89PNG")
