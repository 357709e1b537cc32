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


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda own: own[2:], "2 ids of the holdout missing"),
        (lambda own: pd.concat([own, own[:1]]), "1 id repeated"),
        (lambda own: pd.concat([own, own[:1].assign(id="nobody")]), "1 extra id.*'nobody'"),
        (lambda own: own.assign(a=own["a"].mask(own.index == 7)), "1 holdout row with a missing"),
        (lambda own: own.assign(a=own["a"] * 5), "outside"),
        (lambda own: own[["a"]][1:], "599 rows with no ids"),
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
        assert "threshold it first" in run("select s a.csv", 1)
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
