"""Predictions that were made elsewhere, from Python and from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics

import thresholdout as th

ROWS = 600


@pytest.fixture
def table(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    y = rng.integers(0, 2, ROWS)
    chances = {
        name: 0.2 * y + 0.8 * rng.random(ROWS) ** power
        for name, power in zip("ab", (1, 9), strict=True)
    }
    return pd.DataFrame({"id": [f"{at:04}" for at in rng.permutation(ROWS)], "y": y, **chances})


def saved(frame, name="p.csv", **options):
    frame.to_csv(name, index=False, **options)
    return name


FORMS = {
    "array of the holdout": lambda all_, held: held["a"].to_numpy(),
    "array of everyone": lambda all_, held: all_["a"].tolist(),
    "probabilities of both": lambda all_, held: np.column_stack([1 - held["a"], held["a"]]),
    "series": lambda all_, held: held.set_index("id")["a"][::-1],
    "frame": lambda all_, held: all_[["id", "a"]][::-1],
    "polars": lambda all_, held: pl.from_pandas(held[["a", "id"]][::-1]),
    "columns named by label": lambda all_, held: held.assign(
        **{"1": held["a"], "0": 1 - held["a"]}
    )[["id", "1", "0"]],
    "file": lambda all_, held: saved(held[["id", "a"]][::-1]),
    "file with another title": lambda all_, held: saved(
        all_[["id", "a"]][::-1], header=["Patient No", "P"]
    ),
    "frame with another title": lambda all_, held: (
        held[["a", "id"]].set_axis(["a", "Key"], axis=1)[::-1].reset_index(drop=True)
    ),
    "file with row numbers": lambda all_, held: saved(
        held[["id", "a"]][::-1].reset_index(drop=True).reset_index(), header=["", "Key", "a"]
    ),
    "columns titled by label": lambda all_, held: saved(
        held.assign(b=1 - held["a"])[["id", "a", "b"]], header=["id", "prob_1", "prob_0"]
    ),
    "dict": lambda all_, held: dict(zip(held["id"][::-1], held["a"][::-1], strict=True)),
    "the lower label's column": lambda all_, held: (1 - held.set_index("id")["a"]).rename("prob_0"),
    "a numbered model": lambda all_, held: held.set_index("id")["a"].rename("run_0"),
    "classes as floats": lambda all_, held: pd.DataFrame(
        {1.0: held["a"], 0.0: 1 - held["a"]}
    ).set_index(held["id"]),
    "plink2's scores": lambda all_, held: saved(
        held.assign(count=9)[["id", "y", "count", "a"]],
        "p.sscore",
        sep="\t",
        header=["#IID", "PHENO1", "ALLELE_CT", "SCORE1_AVG"],
    ),
    "file with no header": lambda all_, held: saved(held[["id", "a"]][::-1], header=False),
    "European file": lambda all_, held: saved(held[["id", "a"]][::-1], sep=";", decimal=","),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_each_form_finds_its_rows(form, table):
    train, holdout = th.Dataset(None, table["y"], ids=table["id"]).split()
    held = table.iloc[holdout.rows]
    answer = th.Thresholdout(train, holdout).final(th.LogLoss(th.Predictions(form(table, held))))
    assert float(answer) == pytest.approx(metrics.log_loss(held["y"], held["a"]))


def test_without_ids_a_pandas_index_labels_the_rows(table):
    frame = table.drop(columns="id").set_index(np.arange(ROWS)[::-1] * 3)
    train, holdout = th.Dataset(frame, "y").split()
    shuffled = holdout.frame["a"].sample(frac=1, random_state=0)
    answer = th.Thresholdout(train, holdout).final(th.AUC(th.Predictions(shuffled)))
    assert float(answer) == pytest.approx(metrics.roc_auc_score(holdout.y, holdout.frame["a"]))


def test_an_index_that_counts_the_rows_is_a_label_where_it_fits(table):
    train, holdout = th.Dataset(table[["a", "y"]].sample(frac=1, random_state=0), "y").split()
    expected = metrics.roc_auc_score(holdout.y, holdout.frame["a"])
    for series in (table["a"], pd.Series(holdout.frame["a"].to_numpy())):
        guard = th.Thresholdout(train, holdout, restart=True)
        assert float(guard.final(th.AUC(th.Predictions(series)))) == pytest.approx(expected)


def test_titles_tell_which_label_a_probability_is_for(table):
    words = np.where(table["y"], "yes", "no")
    data, chances = th.Dataset(None, words, ids=table["id"]), table.set_index("id")["a"]

    def final(source):
        return float(
            th.Thresholdout(None, data, restart=True).final(th.Brier(th.Predictions(source)))
        )

    expected = pytest.approx(metrics.brier_score_loss(table["y"], chances))
    assert final(pd.DataFrame({"P(Yes)": chances, "P(No)": 1 - chances})) == expected
    assert final((1 - chances).rename("prob_no")) == expected
    with pytest.raises(ValueError, match="title each by its label"):
        final(pd.DataFrame({"this": chances, "that": 1 - chances}))


def test_the_columns_of_a_frame_are_models_or_else_the_doubt_is_named(table):
    guard = th.Thresholdout(None, th.Dataset(None, table["y"].to_numpy()))
    with pytest.raises(ValueError, match="could name the rows or be a model"):
        guard.query(
            th.AUC(th.Predictions(table[["a"]].assign(rank=table["b"].rank(method="first"))))
        )
    with pytest.raises(ValueError, match="leaves out every row"):
        guard.query(th.AUC(th.Predictions(table["a"]), where=table["a"] > 9))
    assert guard.budget.nats == 0
    answers = guard.final(th.AUC(th.Predictions(pd.DataFrame(table[["a", "b"]].to_numpy()))))
    assert answers.value == pytest.approx(
        [metrics.roc_auc_score(table["y"], table[own]) for own in "ab"]
    )


def test_probabilities_must_sum_to_one():
    guard = th.Thresholdout(None, th.Dataset(None, list("abc") * 50))
    with pytest.raises(ValueError, match="do not sum to 1"):
        guard.select(th.LogLoss(th.Predictions(np.ones((150, 3)))))
    rounded = th.Predictions(np.full((150, 3), 0.337))
    assert float(guard.final(th.LogLoss(rounded))) == pytest.approx(np.log(3))


@pytest.mark.parametrize("labels", [("01", "02"), ("True", "False"), ("5%", "10%")])
def test_labels_in_a_file_may_look_like_numbers(labels, table):
    table = table.assign(y=np.take(labels, table["y"]))
    guard = th.Thresholdout(None, th.Dataset(None, table["y"], ids=table["id"]))
    assert float(guard.final(th.Accuracy(th.Predictions(saved(table[["id", "y"]][::-1]))))) == 1


def test_ids_that_were_saved_as_floats(table):
    guard = th.Thresholdout(None, th.Dataset(None, table["y"], ids=np.arange(ROWS) * 1000))
    ids = [f"{at * 1000}.0" if at != 100 else "1e+05" for at in range(ROWS)]
    path = saved(table.assign(id=ids)[["id", "y"]][::-1])
    assert float(guard.final(th.Accuracy(th.Predictions(path)))) == 1


def test_row_numbers_beside_real_ids_join_no_side_file_wrongly(table):
    table = table.assign(id=np.arange(ROWS) + 1)
    saved(table[["id", "a"]], "x.csv")
    side = table[["id", "y"]][::-1].set_axis(["Key", "y"], axis=1).set_index(np.arange(ROWS) + 1)
    side.to_csv("y.csv")
    assert (th.read("x.csv", "y.csv").y == table["y"]).all()
    table[["id", "a"]].set_axis(["Key", "a"], axis=1).set_index(side.index).to_csv("x.csv")
    with pytest.raises(ValueError, match="pass ids='Key'"):
        th.read("x.csv", "y.csv", traits="y")


def test_a_score_for_controls_is_refused(table):
    data = th.Dataset(table[["b"]], np.where(table["y"], "case", "control"))
    with pytest.raises(ValueError, match="gives controls the higher scores"):
        th.Thresholdout(*data.split()).query(th.AUC(lambda X: 1 - X["b"]))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda own: own[2:], "2 ids of the holdout missing"),
        (lambda own: pd.concat([own, own[:1]]), "1 id repeated"),
        (lambda own: pd.concat([own, own[:1].assign(id="nobody")]), "1 extra id.*'nobody'"),
        (lambda own: own.assign(a=own["a"].mask(own.index == 7)), "1 holdout row with a missing"),
        (lambda own: own.assign(a=own["a"] * 5), "outside"),
        (lambda own: own[["a"]][1:], "no column of ids"),
    ],
)
def test_bad_predictions_spend_nothing(spoil, message, table):
    guard = th.Thresholdout(None, th.Dataset(None, table["y"], ids=table["id"]))
    for ask in (guard.query, guard.select, guard.final):
        with pytest.raises(ValueError, match=message):
            ask(th.LogLoss(th.Predictions(saved(spoil(table[["id", "a"]])))))
    assert len(guard.budget.history()) == 0


class TestCommands:
    @pytest.fixture(autouse=True)
    def _files(self, table, run):
        saved(table[["id", "y"]], "labels.csv")
        for name in "ab":
            saved(table[["id", name]][::-1], f"{name}.csv")
        run("study s --labels labels.csv --reserve 0.3 --sides sides.csv")

    def test_a_contest(self, table, run):
        assert "Chose 'b' of 2 models" in run("select s a.csv b.csv --measure auc")
        assert "baseline stands" in run("select s a.csv --baseline b.csv --measure AUC")
        run("query s a.csv b.csv --measure log_loss --out answers.csv")
        assert list(pd.read_csv("answers.csv")["query"]) == ["a", "b"]
        run("final s b.csv --measure auc --out final.csv")
        sides = pd.read_csv("sides.csv", dtype=str)
        reserved = table[table["id"].isin(sides.query("side == 'reserved'")["id"])]
        assert len(reserved) == pytest.approx(0.3 * ROWS, abs=35)
        expected = metrics.roc_auc_score(reserved["y"], reserved["b"])
        assert pd.read_csv("final.csv")["value"][0] == pytest.approx(expected)
        assert "closed" in run("final s a.csv --measure auc", 3)
        run("query s a.csv --measure brier")

    def test_the_same_command_replays_until_its_file_changes(self, table, run):
        commands = [f"{how} s a.csv b.csv --measure auc" for how in ("select", "query", "final")]
        assert list(map(run, commands))[1:] == list(map(run, commands))[1:]
        assert th.Study("s").budget.answered == 3
        saved(table[["id", "b"]], "a.csv")
        run(commands[0])
        assert th.Study("s").budget.answered == 4

    def test_new_titles_are_new_predictions(self, table, run):
        both = table.assign(b=1 - table["a"])[["id", "a", "b"]]
        for titles in (["id", "0", "1"], ["id", "1", "0"]):
            run(f"query s {saved(both, header=titles)} --measure auc --out answers.csv")
            assert (pd.read_csv("answers.csv")["value"][0] > 0.5) == (titles[1] == "1")

    def test_the_reserve_keeps_its_people_and_its_account(self, table, run):
        before = Path("sides.csv").read_text().splitlines()
        saved(pd.concat([table, table.assign(id=table["id"] + "b")])[["id", "y"]], "labels.csv")
        run("study s --labels labels.csv --sides sides.csv --ledger moved.db")
        assert Path("sides.csv").read_text().splitlines()[: ROWS + 1] == before
        assert "fixed" in run("study s --labels labels.csv --reserve 0.1", 1)
        Path("moved.reserved.db").unlink()
        assert "would restart" in run("final s a.csv --measure auc", 4)

    def test_what_is_refused(self, run):
        assert "needs training rows" in run("screen s", 1)
        assert "a.csv: this measure needs labels" in run("select s a.csv", 1)
        assert "--k is for" in run("select s a.csv --measure auc --k 3", 2)
        for victim in ("a.csv", "labels.csv", "s/ledger.reserved.db"):
            run(f"select s a.csv --measure auc --out {victim}", 2)
        assert th.Study("s").budget.nats == 0


def test_a_study_of_data_selects_scores_and_reserves_rows(run):
    th.simulate().frame.assign(y=th.simulate().y).to_csv("t.csv", index=False)
    assert "Reserved: 400 rows" in run("study s t.csv --target y --holdout 0.4 --reserve 0.2")
    for _ in range(2):
        assert "Chose 'top_2'" in run("score s --sizes 1,2,10 --select")
        assert "Chose '2 terms'" in run("stepwise s --select")
    study = th.Study("s")
    assert (len(study.train), study.budget.answered) == (800, 2)
    assert study.final(th.R2(th.stepwise(study.train))).low[0] > 0.5
    assert study.budget.remaining > 0
