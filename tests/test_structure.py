"""Principal components and the mixed model, against dense algebra and GEMMA."""

import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize

import confounding
import thresholdout as th
from helpers import write_bed
from thresholdout.structure import krylov
from thresholdout.structure.markers import Markers
from thresholdout.structure.mixed import Ratios
from thresholdout.structure.structure import Structure


def standardised(X):
    share = np.nanmean(X, axis=0) / 2
    return np.nan_to_num((X - 2 * share) / np.sqrt(2 * share * (1 - share)))


@pytest.mark.usefixtures("_every_instruction_set")
@pytest.mark.parametrize(("people", "variants", "vectors"), [(33, 5, 1), (701, 1030, 27)])
def test_products_are_those_of_the_standardised_calls(people, variants, vectors, rng):
    X = rng.integers(0, 3, (people, variants)).astype(float)
    X[:: people // 2, ::3] = np.nan
    design = th.Dataset(X).design
    panel, Z = Markers.choose(design).read(design), standardised(X)
    V, B = rng.standard_normal((vectors, people)), rng.standard_normal((variants, vectors))
    assert_allclose(panel.transposed_products(V), Z.T @ V.T, atol=1e-3)
    assert_allclose(panel.products(B), (Z @ B).T, atol=1e-3)


def test_families_are_siblings_and_not_ancestries(rng):
    X, family = confounding.sibships(rng, 5, 200, 3000)
    for calls, expected in ((X, family), (confounding.mixtures(rng, family % 2), range(200))):
        design = th.Dataset(calls).design
        assert_array_equal(Markers.choose(design).spaced(2048).read(design).families(), expected)


class TestComponents:
    @pytest.mark.parametrize("people", [300, 1500])
    def test_they_are_the_singular_vectors(self, people, rng):
        X = confounding.mixtures(rng, rng.random(people).round(), 2000)
        found = th.pca(th.Dataset(X), 5)
        vectors, sizes, _ = linalg.svd(standardised(X), full_matrices=False)
        assert_allclose(found.variances, sizes[:5] ** 2 / 2000, rtol=1e-3)
        assert abs(np.corrcoef(found.scores[:, 0], vectors[:, 0])[0, 1]) > 0.9999

    @pytest.mark.parametrize("people", [120, 800])
    def test_new_people_are_not_shrunk_even_without_some_calls(self, people, rng, monkeypatch):
        monkeypatch.setattr(confounding, "FST", 2.5 / people)
        side = np.arange(2 * people) % 2
        X = confounding.mixtures(rng, side, 8000).astype(float)
        found, new = th.pca(th.Dataset(X[:people]), 2), X[people:]
        gap = found.scores[:, 0] @ (side[:people] - 0.5)
        loadings = standardised(X[:people]).T @ found.scores[:, 0] / found.variances[0] / 8000
        assert standardised(new) @ loadings @ (side[people:] - 0.5) / gap < 0.85
        for missing in (0, 0.3):
            new[rng.random(new.shape) < missing] = np.nan
            own = found.project(th.Dataset(new))[:, 0] @ (side[people:] - 0.5)
            assert own / gap == pytest.approx(1, abs=0.06)

    def test_projection_follows_alleles_and_knows_the_training_rows(self, here):
        th.simulate_genotypes("a", 600, 1500, ancestries=3)
        data = th.read("a.bed")
        train, holdout = data.split()
        found = pickle.loads(pickle.dumps(th.pca(train, 3)))
        chromosome, position, allele, other = (np.array(own)[::-1] for own in data.variants.sites)
        sites = {"chromosome": chromosome, "bp_position": position.astype(int)}
        write_bed("b.bed", 2 - data.X[:, ::-1], allele_1=other, allele_2=allele, **sites)
        assert_array_equal(found.project(data)[train.rows], found.scores)
        # The second file loses its A/T and C/G variants.
        one, other = (found.project(own)[holdout.rows, 0] for own in (data, th.read("b.bed")))
        assert np.polyfit(one, other, 1)[0] == pytest.approx(1, abs=0.05)

    @pytest.mark.parametrize(
        ("data", "count", "cause"),
        [
            (th.simulate(), 2, "not between 0 and 2"),
            (th.Dataset([[0, 1], [1, 2], [2, 0]]), 3, "no 3 components"),
            (th.Dataset(np.zeros((50, 9))), 1, "0 common autosomal"),
        ],
    )
    def test_refusals(self, data, count, cause):
        with pytest.raises(ValueError, match=cause):
            th.pca(data, count)

    def test_the_command(self, here, run):
        th.simulate_genotypes("a", 400, 1500, ancestries=2)
        run("pca a.bed --pcs 3 --out pcs.tsv --plot pcs.png")
        run("screen a.bed --pcs 3 --out own.tsv")
        run("screen a.bed --covariates pcs.tsv --out given.tsv")
        own, given = (pd.read_csv(name, sep="\t").t for name in ("own.tsv", "given.tsv"))
        assert_allclose(own, given, atol=1e-3)


@pytest.fixture
def siblings(here, rng):
    """Sibships of 10 with a heritable trait, a covariate, and some missing calls."""
    X, _ = confounding.sibships(rng, 10, 600, 2200)
    Z, age = standardised(X), rng.standard_normal(600)
    y = Z @ rng.standard_normal(2200) / 2200**0.5 + 0.3 * Z[:, 7] + age + rng.standard_normal(600)
    X = np.where(rng.random(X.shape) < 0.003, np.nan, X)
    return th.read(confounding.written(here / "a.bed", X), y, covariates=age)


def precision(Z, ratio, covariates, families=0):
    """The inverse covariance, with the covariates projected out."""
    inverse = np.linalg.inv(np.eye(len(Z)) + ratio * Z @ Z.T / Z.shape[1] + families)
    along = inverse @ covariates
    return inverse - along @ np.linalg.solve(covariates.T @ along, along.T)


class TestMixedScan:
    def test_it_is_the_exact_test_without_each_chromosome(self, siblings):
        found, Z, y = th.screen(siblings, mixed=True), standardised(siblings.X), siblings.y
        covariates = np.column_stack([np.ones(600), siblings.samples.covariates.numbers])
        free = linalg.null_space(covariates.T)
        roots, vectors = np.linalg.eigh(free.T @ Z @ Z.T @ free / 2200)
        squares = (vectors.T @ free.T @ y) ** 2
        ratio = optimize.minimize_scalar(
            lambda r: 598 * np.log(np.sum(squares / (1 + r * roots))) + np.log1p(r * roots).sum(),
            bounds=(0, 20),
        ).x
        assert found.heritability == pytest.approx(ratio / (1 + ratio), abs=0.05)
        exact = []
        for part in np.split(np.arange(2200), 22):
            P, x = precision(np.delete(Z, part, 1), ratio, covariates), Z[:, part]
            exact += [*(x.T @ P @ y / np.sqrt(np.sum(x * (P @ x), 0) * (y @ P @ y) / 598))]
        assert np.corrcoef(found.t, exact)[0, 1] > 0.995
        assert np.std(found.t) / np.std(exact) == pytest.approx(1, abs=0.03)
        assert th.screen(siblings).inflation > 1.4 * found.inflation

    @pytest.mark.skipif(not shutil.which("gemma"), reason="GEMMA is not installed")
    @pytest.mark.parametrize("binary", [False, True])
    def test_it_agrees_with_gemma(self, binary, siblings, here):
        y = 1.0 * (siblings.y > 0.5) if binary else siblings.y
        found = th.screen(th.read("a.bed", y), mixed=True)
        Z = standardised(siblings.X)[:, 100:]
        np.savetxt("k.txt", Z @ Z.T / Z.shape[1])
        np.savetxt("y.txt", y)
        write_bed("one.bed", siblings.X[:, :100], pheno=y.astype(str))
        line = "gemma -bfile one -p y.txt -k k.txt -lmm 1 -maf 0 -o out"
        subprocess.run(line.split(), check=True, capture_output=True)
        theirs = pd.read_csv("output/out.assoc.txt", sep="\t")
        assert np.corrcoef(found.t[:100], theirs.beta / theirs.se)[0, 1] > 0.99
        assert np.polyfit(theirs.beta, found.effect[:100], 1)[0] == pytest.approx(1, abs=0.05)

    def test_among_the_unrelated_it_is_nearly_the_plain_scan(self, here):
        th.simulate_genotypes("a", 1500, 3000, causal=2, heritability=0.05)
        data = th.read("a.bed", "a.pheno", covariates="a.cov")
        plain, mixed = (
            pickle.loads(pickle.dumps(th.screen(data, mixed=own))) for own in (False, True)
        )
        assert_array_equal(mixed.n, plain.n)
        assert np.nanmax(np.abs(mixed.t - plain.t)) < 0.6
        plain, mixed = plain["disease"], mixed["disease"]
        assert np.nanmax(np.abs(mixed.log_odds - plain.log_odds) / plain.log_odds_se) < 0.6

    def test_too_few_variants_are_refused(self, siblings):
        with pytest.raises(ValueError, match="too few variants"):
            th.screen(siblings.select(columns=np.arange(300)), mixed=True)


class TestConfirmation:
    def test_the_figures_are_the_exact_increments(self, siblings, monkeypatch):
        (train, holdout), (genetic, shared) = siblings.split(), (0.8, 0.3)
        monkeypatch.setattr(Structure, "ratios", lambda *_: Ratios(genetic, shared))
        table = th.Thresholdout(train, holdout).replicate(np.arange(20))
        rows, count = np.append(train.rows, holdout.rows), len(train)
        X, y, family = siblings.X[rows], siblings.y[rows], rows // 10
        share = np.nanmean(X[:count], axis=0) / 2
        Z = np.nan_to_num((X - 2 * share) / np.sqrt(2 * share * (1 - share)))[:, 100:]
        x = np.where(np.isnan(X), 2 * share, X)[:, :20]
        given = th.pca(train).adjust(siblings).samples.covariates.numbers[rows]
        fixed = np.column_stack([np.ones(600), given, np.arange(600) >= count])
        together = shared * np.equal.outer(family, family)
        everyone = precision(Z, genetic, fixed, together)
        added = everyone.copy()
        added[:count, :count] -= precision(
            Z[:count], genetic, fixed[:count, :-1], together[:count, :count]
        )
        gained = np.sum(x * (added @ x), axis=0)
        se = np.sqrt(y @ everyone @ y / (600 - fixed.shape[1]) / gained)
        assert_allclose(table.se, se, rtol=0.02)
        assert_allclose(table.effect / se, x.T @ added @ y / gained / se, atol=0.1)

    @pytest.mark.parametrize(
        "name", ["Two ancestries", "Sibships of 50", "Two ancestries, 5% cases"]
    )
    def test_confounding_is_not_confirmed(self, name, here):
        plain, mixed = confounding.false_hits(confounding.DESIGNS[name], 5, here).sum(axis=0)
        assert (plain >= 10, mixed <= 1) == (True, True)

    @pytest.mark.parametrize("declared", [False, True])
    def test_repeated_people_count_once(self, declared, rng, here):
        person, X = np.arange(1200) // 3, confounding.mixtures(rng, np.ones(400), 2200)
        bed, y = confounding.written(here / "a.bed", X[person]), rng.standard_normal(400)[person]
        train, holdout = th.read(bed, y, groups=person if declared else None).split(0.7)
        table = th.Thresholdout(train, holdout).replicate(th.screen(train).top(200))
        assert (table.confirmed.sum(), np.mean(table.p < 0.05) < 0.1) == (0, True)

    def test_many_missing_calls_do_not_switch_it_off(self, rng, here):
        X, family = confounding.sibships(rng, 20, 1000, 2200)
        bed = confounding.written(here / "a.bed", np.where(rng.random(X.shape) < 0.3, np.nan, X))
        y = rng.standard_normal(50)[family] + rng.standard_normal(1000)
        plain, mixed = map(len, confounding.confirmed(th.read(bed, y), 0))
        assert (plain > 10, mixed) == (True, 0)

    def test_power_is_kept_among_the_unrelated(self, here):
        plain, mixed = confounding.true_hits(8, here)
        assert mixed >= 0.95 * plain > 0.5

    @pytest.mark.filterwarnings("ignore:the holdout has only")
    @pytest.mark.parametrize("groups", [None, "family"])
    def test_the_mice_keep_their_locus_on_chromosome_17(self, groups, mouse):
        train, holdout = th.read(mouse, groups=groups).split()
        hits = th.Thresholdout(train, holdout).confirm(th.screen(train).top(100)).hits
        assert set(train.variants.chromosomes[hits]) == {"17"}

    def test_a_verdict_stands_whichever_test_gave_it(self, siblings):
        guard = th.Thresholdout(*siblings.split(), mixed=False)
        top = th.screen(guard.train).top(100)
        first, nats = guard.confirm(top), guard.budget.nats
        with pytest.warns(UserWarning, match="those verdicts stand"):
            assert_array_equal(guard.confirm(top, mixed=True).confirmed, first.confirmed)
        assert guard.budget.nats == nats
        fresh = th.Thresholdout(*siblings.split(), restart=True).confirm(top)
        assert fresh.confirmed.sum() < first.confirmed.sum()

    def test_with_few_variants_it_says_so_and_uses_the_plain_test(self, siblings):
        sides = siblings.select(columns=np.arange(300)).split()
        with pytest.warns(UserWarning, match="too few variants.*plain test"):
            table = th.Thresholdout(*sides).replicate([7, 8])
        plain = th.Thresholdout(*sides, restart=True).replicate([7, 8], mixed=False)
        assert_array_equal(table.effect, plain.effect)

    def test_a_solve_that_does_not_converge_spends_nothing(self, siblings, monkeypatch):
        guard = th.Thresholdout(*siblings.split())
        monkeypatch.setattr(krylov, "MOST_STEPS", 1)
        for call in (guard.confirm, guard.replicate):
            with pytest.raises(ValueError, match="did not converge"):
                call([7])
        assert (guard.budget.nats, len(guard.budget.history())) == (0, 0)

    def test_a_report_tells_of_relatives_in_training(self, siblings):
        for held, told in ((siblings.rows % 2 == 0, True), (siblings.rows >= 300, False)):
            train, holdout = siblings.split(held)
            report = th.ScoreReport(th.screen(train).score(10))
            answers = th.Thresholdout(train, holdout, restart=True).query(report)
            assert ("close relatives" in repr(answers)) == told


class TestStudy:
    @pytest.fixture(autouse=True)
    def _cohort(self, here):
        th.simulate_genotypes("a", 1000, 3000, causal=5, ancestries=2, siblings=0.5)

    def test_a_new_one_adjusts_every_command_and_keeps_its_work(self, run, monkeypatch):
        run("study work a.bed")
        commands = ("screen work --out s.tsv", "replicate work --top 5", "score work --report")
        for command in commands:
            run(command)
        study = th.Study("work")
        expected = th.screen(th.pca(study.train).adjust(study.train), mixed=True)
        assert_allclose(pd.read_csv("s.tsv", sep="\t").t, expected.t, atol=1e-3)
        assert study.train.samples.covariates is None
        monkeypatch.setattr("thresholdout.structure.markers.Panel.related", None)
        for command in commands:
            run(command)
        assert th.Study("work").budget.nats == study.budget.nats

    def test_damaged_or_stale_work_is_done_again(self, here):
        before = th.Study.create("work", "a.bed").screen().t
        for path in (here / "work" / "structure").iterdir():
            path.write_bytes(path.read_bytes()[:100])
        assert_allclose(th.Study("work").screen().t, before)
        options = {"chromosomes": "1-11", "covariates": "a.cov"}
        assert_allclose(
            *(th.Study.create(own, "a.bed", **options).screen().t for own in ("work", "new"))
        )

    def test_it_keeps_its_setting_until_it_is_told_another(self, run):
        run("study work a.bed --no-mixed")
        run("study work a.bed --maf 0.01")
        plain = th.screen(th.Study("work").train)
        assert_array_equal(th.Study("work").screen().t, plain.t)
        run("study work a.bed --pcs 2")
        found = th.Study("work").screen()
        assert (found.heritability, found.inflation < plain.inflation) == (None, True)
