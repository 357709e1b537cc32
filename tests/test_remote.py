"""One suite for a guard in this process, and one behind a server."""

import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.linear_model import LinearRegression

import thresholdout as th
from helpers import write_bed
from serving import UNLIMITED, Server


class Setting:
    """A study, with what only its custodian knows."""

    def __init__(self, folder, where, data):
        self.train, self.holdout = data.split()
        self.server = Server(folder) if where == "remote" else None
        self.folder = folder

    def __iter__(self):
        if self.server is None:
            self.guard = th.Study(self.folder).guard
            yield self
            self.guard.release()
            return
        with self.server:
            self.guard = self.server.connect(**UNLIMITED)
            yield self


@pytest.fixture(scope="class", params=["local", "remote"])
def table(request, tmp_path_factory):
    home, rng = tmp_path_factory.mktemp("table"), np.random.default_rng(1)
    frame = pd.DataFrame(rng.standard_normal((6000, 4)).round(4), columns=[*"abc", "age"])
    frame = frame.assign(id=[f"p{at}" for at in range(6000)], site=rng.choice([*"uvw"], 6000))
    signal = frame.a + frame.b + frame.age + (frame.site == "v")
    frame = frame.assign(y=signal + rng.standard_normal(6000), c=frame.c.mask(frame.c > 2))
    frame.assign(sick=1 * (frame.y > 0)).to_csv(home / "t.csv", index=False)
    options = {"target": ["y", "sick"], "covariates": ["age", "site"]}
    th.Study.create(home / "work", home / "t.csv", overfits=10**6, **options)
    setting = Setting(home / "work", request.param, th.read(home / "t.csv", **options))
    setting.signal = signal.set_axis(frame.id)
    yield from setting


def assert_near(answer, exact):
    """An answer is within a step of the holdout's value, and a step is a fifth of its interval."""
    assert (np.abs(answer.value - exact) < 0.5 * (answer.high - answer.low) / 2).all()


class TestTables:
    def test_predictions_are_matched_by_id(self, table, tmp_path):
        shuffled = table.signal.sample(frac=1, random_state=0)
        shuffled.to_csv(tmp_path / "run7.csv")
        own, y = table.signal[table.holdout.ids], table.holdout.trait("sick").y
        for source in (shuffled, tmp_path / "run7.csv", own.to_numpy(np.float32)):
            answer = table.guard.query(th.AUC(th.Predictions(source)), trait="sick")
            assert_near(answer, metrics.roc_auc_score(y, own))
        assert repr(
            table.guard.select(th.R2(th.Predictions(tmp_path / "run7.csv")), trait="y")
        ).startswith("Chose 'run7' of 1 model")

    @pytest.mark.parametrize(
        ("kind", "options", "oracle"),
        [
            (th.Accuracy, {}, metrics.accuracy_score),
            (th.F1, {"positive": 0}, lambda y, own: metrics.f1_score(y, own, pos_label=0)),
            (th.Recall, {"average": "macro"}, metrics.balanced_accuracy_score),
            (th.AbsoluteError, {"bounds": (0, 0.5)}, lambda y, own: np.mean(y != own) / 2),
            (
                th.Cost,
                {"cutoffs": 0.5, "false_positive": 1, "false_negative": 9},
                lambda y, own: np.mean((own > y) + 9 * (own < y)),
            ),
        ],
    )
    def test_each_measure_keeps_its_arguments(self, kind, options, oracle, table):
        calls = 1 * (table.signal > 1)
        answer = table.guard.query(kind(th.Predictions(calls), **options), trait="sick")
        assert_near(
            answer, oracle(table.holdout.trait("sick").y, calls[table.holdout.ids].to_numpy())
        )

    def test_a_slice_and_weights(self, table):
        own, y = table.signal[table.holdout.ids].to_numpy(), table.holdout.trait("y").y
        measure = th.SquaredError(th.Predictions(0 * own), where=own > 1, weights=np.abs(own))
        exact = np.average(y**2, weights=(own > 1) * np.abs(own))
        assert_near(table.guard.query(measure, trait="y"), exact)

    def test_select_gives_back_the_users_own_model(self, table):
        frame = pd.DataFrame({"flat": 0 * table.signal, "half": table.signal / 2})
        models = {"runs": th.Predictions(frame), "weak": th.Linear([1.0], columns=[0])}
        choice = table.guard.select(th.R2(models), trait="y")
        assert (choice.index, choice.name, choice.model.names) == (1, "half", ["half"])
        lost = table.guard.select(th.R2(models["weak"], baseline=choice.model), trait="y")
        assert (lost.improved, lost.model is choice.model, np.isnan(lost.value)) == (
            False,
            True,
            True,
        )

    def test_the_librarys_linear_models(self, table):
        train, holdout = table.train.trait("y"), table.holdout.trait("y")
        for model in (th.stepwise(train).nested(), th.screen(train).score([1, 3])):
            answers = table.guard.query(th.R2(model), trait="y")
            assert list(answers.names) == model.names
            exact = [metrics.r2_score(holdout.y, own) for own in model.predict(holdout).T]
            assert_near(answers, exact)
            assert answers.best == np.argmax(exact)

    def test_columns(self, table):
        found = th.screen(table.train)["y"].top(3)
        verdicts = table.guard.confirm(found)
        assert sorted(verdicts.names[verdicts.confirmed]) == ["a", "b"]
        assert_array_equal(verdicts.index, found.index)
        assert table.guard.confirm(["c", "a"], trait="y").hits.tolist() == [0]
        means = table.guard.query(th.Means([0, 1], bounds=(-1, 1)), trait="y")
        assert (means.clipped, list(means.names), list(means.bounds[1])) == (
            True,
            ["a", "b"],
            [1, 1],
        )
        assert table.guard.query(th.Correlations(), trait="y").names[:3].tolist() == [*"abc"]

    def test_claims(self, table):
        good, weak = th.Predictions(table.signal), th.Predictions(0 * table.signal)
        assert table.guard.confirm(th.R2(good, baseline=weak), trait="y")
        assert not table.guard.confirm(th.R2(good), than=0.9, trait="y")

    def test_the_budget_and_a_replay(self, table):
        budget, measure = table.guard.budget, th.R2(th.Predictions(table.signal))
        spent, first = budget.spent, table.guard.query(measure, trait="y", replay="r", guess=0)
        nats, again = budget.nats, table.guard.query(measure, trait="y", replay="r", guess=0)
        assert (budget.spent, budget.nats, repr(again)) == (spent + 1, nats, repr(first))
        assert (budget.remaining, budget.queries) == (10**6 - budget.spent, None)
        with pytest.raises(th.LedgerError, match="another query"):
            table.guard.query(th.RMSE(th.Predictions(table.signal)), trait="y", replay="r")

    def test_bad_input_is_named_and_free(self, table):
        nats = table.guard.budget.nats
        for measure, cause in (
            (th.R2(th.Predictions(table.signal[100:])), "ids of the holdout missing"),
            (th.Accuracy(th.Predictions(table.signal)), "is a quantity"),
            (th.R2(th.Linear([1.0], columns=[99])), "no column 99"),
            (th.R2(th.Linear([1.0])), "1 column|not 1"),
        ):
            with pytest.raises(ValueError, match=cause):
                table.guard.query(measure, trait="y")
        assert table.guard.budget.nats == nats


@pytest.fixture(scope="class", params=["local", "remote"])
def cohort(request, tmp_path_factory):
    """The analyst has a file of the training people alone, with other alleles counted."""
    home = tmp_path_factory.mktemp("cohort")
    th.simulate_genotypes(home / "a", 3000, 3000, causal=4, heritability=0.3)
    th.Study.create(home / "work", home / "a.bed", covariates=home / "a.cov")
    setting = Setting(home / "work", request.param, th.read(home / "a.bed"))
    train = setting.train
    chromosome, position, allele, other = map(np.array, train.variants.sites)
    kept = np.flatnonzero(
        [{a, b} not in ({"A", "T"}, {"C", "G"}) for a, b in zip(allele, other, strict=True)]
    )[::-1]
    sites = {"sid": train.columns, "chromosome": chromosome, "bp_position": position.astype(int)}
    sites = {
        field: own[kept] for field, own in (sites | {"allele_1": other, "allele_2": allele}).items()
    }
    write_bed(home / "own.bed", 2 - train.X[:, kept], iid=train.samples.ids.individuals, **sites)
    setting.own = th.read(home / "own.bed", train.y, covariates=home / "a.cov")
    setting.everyone = th.read(home / "a.bed", covariates=home / "a.cov")
    yield from setting


class TestGenotypes:
    def test_loci_are_confirmed_from_the_analysts_own_file(self, cohort):
        found = th.screen(cohort.own)
        assert cohort.guard.confirm(found.clump(1e-12)).confirmed.all()
        assert not cohort.guard.confirm(found.select(np.argsort(found.p)[-20:])).confirmed.any()

    def test_a_score_follows_its_alleles(self, cohort):
        score, holdout = th.screen(cohort.own).polygenic(1e-6), cohort.everyone.split()[1]
        exact = metrics.r2_score(holdout.y, score.predict(holdout))
        assert_near(cohort.guard.query(th.R2(score)), exact)
        report = cohort.guard.query(th.ScoreReport(score))
        assert report.names[-1] == "R2, increment"
        assert report.value[-1] > 0.15


def test_both_charge_the_same_for_the_same_verdicts(here):
    data = th.simulate()
    data.frame.assign(y=data.y).to_csv("t.csv", index=False)
    top = th.screen(th.Study.create("work", "t.csv", target="y").train).top(6)
    shutil.copytree("work", "copy")
    local = th.Study("copy").guard
    with Server("work") as server:
        remote = server.connect()
        assert repr(remote.confirm(top)) == repr(local.confirm(top))
        assert_allclose(remote.budget.nats, local.budget.nats)
        model = LinearRegression().fit(data.X[:9], data.y[:9])
        pairs = th.stepwise(local.train, force=["x0 * x1"])
        for query in (th.R2(model), th.R2(pairs), lambda X, y: y):
            with pytest.raises(TypeError, match="runs no code"):
                remote.query(query)
        for call in (remote.final, remote.budget.raise_limits):
            with pytest.raises(PermissionError, match="only the custodian"):
                call()
