"""Polygenic scores: how they are built, reported and exported, and their recipes."""

import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score, roc_auc_score

import thresholdout as th
from helpers import plink2, write_bed
from thresholdout.queries.rules import Rule
from thresholdout.queries.score_report import liability_r2
from thresholdout.stats import recipes


def read(name="a", trait="height"):
    return th.read(f"{name}.bed", f"{name}.pheno", traits=trait, covariates=f"{name}.cov")


@pytest.fixture
def data(here):
    th.simulate_genotypes("a", 4000, 1500, causal=30, heritability=0.3)
    return read()


def test_each_threshold_takes_the_leads_that_reach_it(data):
    found = th.screen(data)
    scores = found.polygenic([1e-4, 0.3], r2=0.2, kb=100)
    for at, p in enumerate([1e-4, 0.3]):
        loci, one = found.clump(p, 0.2, 100), scores.one(at)
        assert_array_equal(one.columns, np.sort(loci.index))
        ratios = one.weights[:, 0] / loci.effect[np.argsort(loci.index)]
        assert_allclose(ratios, ratios[0])
        assert_allclose(one.predict(data), scores.predict(data)[:, at])


def test_many_sizes_are_the_running_sums(rng):
    X = rng.standard_normal((60, 150))
    scores = th.screen(th.Dataset(X, X[:, 0] + rng.random(60))).score(rng.permutation(151))
    assert_allclose(scores.predict(X), X[:, scores.columns] @ scores.weights + scores.intercept)
    assert [f"top_{count}" for count in (scores.weights != 0).sum(axis=0)] == scores.names


@pytest.mark.parametrize("form", ["ours", "ssf", "plink2"])
def test_scores_from_another_studys_statistics(form, data, here):
    th.simulate_genotypes("b", 4000, 1500, causal=30, heritability=0.3, cohort=1)
    other = th.screen(th.read("b.bed"))
    if form == "plink2":
        plink2(here, "--bfile b --glm allow-no-covars")
        Path("plink2.PHENO1.glm.linear").rename("b.tsv")
    else:
        (other.write if form == "ours" else other.write_ssf)("b.tsv")
    score = th.read_summary("b.tsv", data).polygenic(1e-3, r2=0.999)
    assert set(score.columns) <= set(np.flatnonzero(other.p < 1.3e-3))
    assert score.weights[:, 0] / other.effect[score.columns] == pytest.approx(
        score.weights[0, 0] / other.effect[score.columns[0]], rel=1e-4
    )
    thinned = th.read_summary("b.tsv", data).polygenic(1e-3)
    assert 15 < len(thinned.columns) < 45 < len(score.columns)
    assert r2_score(data.y, thinned.predict(data)) > 0.25


def test_each_persons_score_is_plink2s(data, here, rng):
    chosen, sites = rng.permutation(1500)[:200], data.variants.sites
    alleles = np.where(rng.random(1500) < 0.5, sites.allele, sites.other_allele)
    table = pd.DataFrame({"ID": data.columns, "A1": alleles, "w": rng.standard_normal(1500)}).iloc[
        chosen
    ]
    table.to_csv("w.tsv", sep="\t", index=False)
    table[:70].to_csv("chr1.tsv", sep="\t", index=False)
    table[70:].to_csv("chr2.tsv", sep="\t", index=False)
    th.read_score("chr*.tsv", data).write_scores("ours.tsv", data)
    theirs = plink2(here, "--bfile a --score w.tsv 1 2 3 header-read cols=+scoresums", "sscore")
    ours = pd.read_csv("ours.tsv", sep="\t")
    assert list(ours.IID) == list(theirs.IID)
    assert_allclose(ours.w, theirs.w_SUM, atol=2e-4)


@pytest.mark.parametrize(("trait", "measure"), [("height", r2_score), ("disease", roc_auc_score)])
def test_the_report_equals_scikit_learn(trait, measure, data):
    train, holdout = read("a", trait).split()
    score = th.screen(train).polygenic(0.01)
    report = th.Thresholdout(train, holdout).final(th.ScoreReport(score))
    fit = LinearRegression().fit(train.samples.covariates.numbers, train.y)
    cells = holdout.take(score.columns)
    alone = np.where(np.isnan(cells), score.fill, cells) @ score.weights[:, 0] + score.intercept
    parts = [fit.predict(holdout.samples.covariates.numbers), alone, score.predict(holdout)]
    expected = [measure(holdout.y, own) for own in parts]
    assert_allclose(report.value, [*expected, expected[2] - expected[0]])
    assert 0 < report.low[3] < report.value[3] < report.high[3]
    assert "best" not in repr(report)


def test_given_weights_are_scaled_for_a_report(data):
    train, holdout = data.split()
    found = th.screen(train).clump(1e-3)
    values = []
    for scale in (1, 1000):
        pd.DataFrame({"ID": found.names, "A1": found.allele, "w": scale * found.effect}).to_csv(
            "w.csv", index=False
        )
        guard = th.Thresholdout(train, holdout, restart=True)
        values.append(guard.final(th.ScoreReport(th.read_score("w.csv", train))).value)
    assert_allclose(*values)


@pytest.mark.parametrize(("prevalence", "cases"), [(0.1, 0.1), (0.02, 0.5)])
def test_the_scale_of_liability_recovers_a_simulated_share(prevalence, cases, rng):
    score = rng.normal(0, 0.1**0.5, 2_000_000)
    ill = score + rng.normal(0, 0.9**0.5, len(score)) > stats.norm.isf(prevalence)
    kept = ill | (rng.random(len(ill)) < prevalence * (1 - cases) / (cases * (1 - prevalence)))
    observed = np.corrcoef(score[kept], ill[kept])[0, 1] ** 2
    assert liability_r2(np.array(observed), prevalence, cases) == pytest.approx(0.1, abs=0.003)


def test_a_prevalence_adds_that_scale(data):
    train, holdout = read("a", "disease").split()
    score = th.screen(train).polygenic(0.01)
    report = th.Thresholdout(train, holdout).final(th.ScoreReport(score, prevalence=0.03))
    values = dict(zip(report.names, report.value, strict=True))
    assert values["share of cases"] == pytest.approx(holdout.y.mean())
    assert values["liability R2, score"] == liability_r2(
        np.array(values["R2, score"]), 0.03, values["share of cases"]
    )
    assert values["AUC, both"] == pytest.approx(roc_auc_score(holdout.y, score.predict(holdout)))
    assert ((report.low < report.value) & (report.value < report.high)).all()


class TestRecipes:
    @pytest.fixture
    def used(self, data):
        train, holdout = data.split()
        guard, found = th.Thresholdout(train, holdout, seed=0), th.screen(train)
        guard.replicate(found.top(200))
        return guard, found, holdout

    def test_own_scores_stay_narrow_after_200_replications(self, used):
        guard, found, holdout = used
        for scores in (
            found.polygenic(),
            found.score([10, 100, 1000]),
            found.score([10, 100], max_r2=0.5),
        ):
            choice = guard.select(th.R2(scores))
            errors, spread = (
                (choice.model.predict(holdout) - holdout.y) ** 2,
                (holdout.y - holdout.y.mean()) ** 2,
            )
            ordinary = (
                1.96
                * np.std(errors - (1 - choice.value) * spread)
                / spread.mean()
                / len(holdout) ** 0.5
            )
            assert (choice.high - choice.low) / 2 < 3.5 * ordinary
        assert guard.confirm(th.R2(choice.model), than=0.1)

    def test_anything_that_the_holdout_could_have_steered_pays_in_full(self, used):
        guard, found, _ = used
        own, moved = found.score(10), found.score(10)
        moved.intercept += 0.01
        filled, cut = found.score([10]), found.score(10)
        filled.fill[0] += 0.01
        cut.cutoff = 0.3
        own.write("w.tsv")
        fewer = guard.train.select(columns=np.arange(1000))
        for measure in (
            th.R2(found.select(found.top(10).index).score(10)),
            th.R2(moved),
            th.R2(filled.one(0)),
            th.R2(cut.alone(guard.train), baseline=own),
            th.R2(th.screen(guard.train.pack()).score(10)),
            th.R2(th.read_score("w.tsv", guard.train)),
            th.R2(th.screen(fewer).score(10)),
            th.R2(th.screen(guard.train.select(np.arange(1500))).score(10)),
            th.R2(own, where=lambda X: X[:, 0] != 1),
            th.R2(own, bounds=(0, 9)),
            th.R2(own, baseline=moved),
        ):
            answer = guard.query(measure)
            assert answer.high[0] - answer.low[0] > 0.9

    def test_a_recipe_gets_one_test_however_often_it_is_asked(self, used):
        guard, found, _ = used
        measure = th.R2(found.score(10))
        low, high = 0.0, 1.0
        for _ in range(12):
            mark = (low + high) / 2
            low, high = (mark, high) if guard.confirm(measure, than=mark) else (low, mark)
        assert [bool(guard.confirm(measure, than=mark)) for mark in [low, high] * 10] == [
            True,
            False,
        ] * 10

    def test_a_selection_cannot_be_edited(self, used):
        top = used[1].top(10)
        top.index[:] = np.asarray(top)[:] = 0
        assert_array_equal(top.index, used[1].top(10).index)

    def test_a_recipe_gets_one_test_in_any_order_of_the_holdout(self, rng):
        X, found = rng.standard_normal((2000, 20)), []
        y = X[:, 0] + rng.standard_normal(2000)
        for order in (np.arange(2000), np.append(np.arange(1000), 1000 + rng.permutation(1000))):
            train, holdout = th.Dataset(X[order], y[order], ids=order.astype(str)).split(
                order > 999
            )
            guard, top = th.Thresholdout(train, holdout, restart=True), th.screen(train).top(20)
            guard.replicate(top)
            answer = guard.final(th.R2(top.score(10)))
            found.append([answer.value, answer.low, answer.high])
        assert_allclose(*found, rtol=1e-5)

    def test_the_codes_are_probabilities(self):
        numbers = {
            float(f"{digits}e{power}") for digits in range(1, 1000) for power in range(-12, 6)
        }
        for name, (usual, _) in recipes.USUAL.items():
            lengths = [
                recipes.Step("score", {name: own}).nats for own in {None, 0, *numbers, *usual}
            ]
            assert (
                0.4
                < math.exp(special.logsumexp(-np.array(lengths))) / recipes.CHANCES["score"]
                <= 1
            )
        shares = (
            len(recipes.GRID) * math.exp(-recipes.ON_THE_GRID),
            math.exp(-recipes.COVARIATES_ALONE),
            math.exp(-recipes.CHAIN),
        )
        assert sum(shares) == pytest.approx(1) == sum(recipes.CHANCES.values())

        def descendants(rule):
            return {rule, *itertools.chain(*map(descendants, rule.__subclasses__()))}

        assert th.Accuracy  # Its rule loads with it.
        assert sum(rule.recipe_share for rule in descendants(Rule)) == 1

    def test_intervals_hold_for_the_luckiest_of_many_recipes(self, rng):
        """No column matters, so every score's AUC is a half."""
        missed = 0
        for seed in range(30):
            data = th.Dataset(rng.standard_normal((1200, 150)), rng.integers(0, 2, 1200))
            train, holdout = data.split()
            guard, found = th.Thresholdout(train, holdout, seed=seed), th.screen(train)
            guard.replicate(np.arange(150))
            choice = guard.select(th.AUC(found.score(np.arange(1, 151))))
            assert choice.high - choice.low < 0.55
            missed += not choice.low <= 0.5 <= choice.high
        assert missed <= 1


@pytest.mark.parametrize("header", [True, False])
def test_exported_scores_can_be_judged_as_predictions(header, data):
    train, holdout = read("a", "disease").split()
    (score := th.screen(train).score(10)).write_scores("s.tsv", data)
    Path("s.tsv").write_text(
        Path("s.tsv").read_text().partition("\n")[2] if not header else Path("s.tsv").read_text()
    )
    answer = th.Thresholdout(train, holdout).final(th.AUC(th.Predictions("s.tsv")))
    assert float(answer) == pytest.approx(
        roc_auc_score(holdout.y, score.alone(train).predict(holdout)), abs=1e-4
    )


@pytest.mark.parametrize(
    "text",
    [
        "variant minor_allele minor_AF beta se pval\n1:500:T:C T 0.4 0.5 0.1 1e-9",
        "rsid effect_allele beta odds_ratio p_value\nrs1 C NA 1.64872 1e-9",
        "#weight_type=OR\nrsID effect_allele effect_weight\nrs1 C 1.64872",
        "#weight_type=OR\nrsID effect_allele effect_weight\nrs1 C 0.5",
        "chr pos a0 a1 rsid beta beta_se beta_auto\n1 500 T C rs1 0.9 0.1 0.5",
        "CHR POS MarkerID Allele1 Allele2 BETA SE p.value\n1 500 rs1 T C 0.5 0.1 1e-9",
        "Predictor A1 A2 Centre Effect\nrs1 C T 0.6 0.5",
        "chr rs ps allele1 allele0 af beta se p_wald\n1 rs1 500 C T 0.3 0.5 0.1 1e-9",
    ],
)
def test_each_tools_own_weight_and_allele_are_found(text, here, rng):
    site = {"chromosome": ["1"], "bp_position": [500], "allele_1": ["C"], "allele_2": ["T"]}
    write_bed(here / "one.bed", rng.integers(0, 3, (50, 1)), sid=["rs1"], **site)
    (here / "w.txt").write_text(text.replace(" ", "\t") + "\n")
    score = th.read_score("w.txt", th.read("one.bed", rng.standard_normal(50)))
    assert_allclose(score.weights, [[0.5]], rtol=1e-4)
