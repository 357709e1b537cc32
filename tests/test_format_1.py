"""What 0.1.0 stored opens whole. The expected values are what 0.1.0 itself printed or wrote."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import thresholdout as th
from helpers import spend

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def array_sets():
    """Made by arithmetic, so that no change of a random generator can alter them."""
    cells = (np.arange(400 * 61, dtype=np.int64).reshape(400, 61) ** 3 % 1009) / 1009 - 0.5
    y = cells[:, 0] + cells[:, 60]
    return th.Dataset(cells[:200, :60], y[:200]), th.Dataset(cells[200:, :60], y[200:])


def old_split(data):
    """Runs the lines that the changelog gives."""
    changelog = (Path(__file__).parents[1] / "CHANGELOG.md").read_text()
    names = {"data": data, "np": np}
    exec(re.search(r"```py\n(.*?)```", changelog, re.DOTALL)[1], names)
    return names["train"], names["holdout"]


def format_of(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def table(path):
    return pd.read_csv(path, sep="\t")


def test_a_ledger_keeps_its_spending_log_verdicts_and_replays():
    before = th.Budget(ledger="arrays.db").history()
    assert list(before["event"]) == ["confirm", "query", "raise", "query"]
    for _ in range(2):
        guard = th.Thresholdout(*array_sets(), th.Budget(12, ledger="arrays.db"))
        assert_array_equal(guard.confirm([0, 1]).confirmed, [True, False])
        assert guard.query(th.Means([2]), replay="mean").overfit[0]
        assert guard.budget.history().equals(before)
        assert (guard.budget.remaining, format_of("arrays.db")) == (8, 2)
    assert spend(guard).answered.all()


def test_reading_a_ledger_or_being_refused_leaves_it_as_it_was():
    before = Path("arrays.db").read_bytes()
    train, holdout = array_sets()
    assert th.Budget(ledger="arrays.db").spent == 4
    with pytest.raises(th.LedgerError, match="another holdout"):
        th.Thresholdout(train, th.Dataset(holdout.X + 1, holdout.y), th.Budget(ledger="arrays.db"))
    assert Path("arrays.db").read_bytes() == before


def test_limits_can_be_raised_before_a_guard_has_opened_it():
    th.Budget(ledger="arrays.db").raise_limits(50, reason="more")
    guard = th.Thresholdout(*array_sets(), th.Budget(50, ledger="arrays.db"))
    assert "more" in guard.budget.history()["subject"].iloc[-1]


def test_verdicts_wait_for_their_training_set():
    train, holdout = array_sets()
    budget = th.Budget(ledger="arrays.db")
    nats = budget.nats
    th.Thresholdout(train.select(rows=np.arange(150)), holdout, budget)
    assert_array_equal(
        th.Thresholdout(train, holdout, budget).confirm([0, 1]).confirmed, [True, False]
    )
    assert budget.nats == nats


def test_a_ledger_that_meets_the_new_split_says_so():
    data = th.read("cohort.bed", "traits.tsv", traits="height")
    for _ in ("before the migration", "after it"):
        with pytest.raises(th.LedgerError, match=r"default split has changed.*changelog"):
            th.Thresholdout(*data.split(), th.Budget(ledger="ids.db"), restart=True)
        guard = th.Thresholdout(*old_split(data), th.Budget(ledger="ids.db"))
        assert_array_equal(guard.confirm(["rs3", "rs4"]).confirmed, [True, False])
        answers = guard.query(th.Means([0, 1]), guess=0.01, replay="means")
        assert_allclose(
            [answers.value, answers.low, answers.high],
            [[1.021, 1.476], [0.6242, 1.08], [1.414, 1.779]],
            atol=6e-4,
        )
        assert (guard.budget.spent, guard.budget.nats) == (2, 18.06670295940889)


def test_the_changelog_restores_a_split_by_groups():
    data = th.read("cohort.bed", "traits.tsv", traits="height", groups="family")
    assert (
        old_split(data)[1].rows.tolist()
        == json.loads(Path("families/study.json").read_text())["holdout_rows"]
    )


def test_a_frame_whose_text_was_taken_for_numbers():
    frame = pd.read_csv("table.csv").dropna(subset="y").astype({"site": str})
    guard = th.Thresholdout(*th.Dataset(frame, "y").split(), th.Budget(ledger="frame.db"))
    nats = guard.budget.nats
    assert_array_equal(guard.confirm(["size", "kind=b", "noise"]).confirmed, [True, True, False])
    assert (guard.budget.spent, guard.budget.nats) == (1, nats)


def test_a_private_ledger_that_never_had_a_guard():
    guard = th.Thresholdout(*th.simulate().split(), th.Budget(ledger="unused.db"))
    assert guard.query(th.Means([0])).answered.all()
    assert (guard.budget.epsilon, guard.budget.overfits) == (1, 5)


COMMANDS = {
    "genotypes": {
        "confirm genotypes --trait height --top 5": "confirmed.tsv",
        "score genotypes --trait height --sizes 0,2,60": "scores.tsv",
        "score genotypes --trait height --weights weights.tsv --rescale": "given.tsv",
        "confirm genotypes --trait weight --top 3": None,
    },
    "families": {"confirm families --top 3": None, "score families --sizes 2": "family_scores.tsv"},
    "table": {"stepwise table --validate": None, "confirm table --top 2": None},
}


@pytest.mark.parametrize("folder", COMMANDS)
def test_the_commands_of_a_study_return_their_old_results_for_nothing(folder, run):
    held = json.loads(Path(folder, "study.json").read_text())["holdout_rows"]
    before = th.Study(folder).budget.history()
    for command, written in 2 * list(COMMANDS[folder].items()):
        run(f"{command} --out new.tsv")
        if written:
            fields = (
                ["name", "confirmed"]
                if "confirm" in command
                else ["query", "value", "low", "high", "source"]
            )
            new = table("new.tsv").replace(r"[ *].*", "", regex=True)
            pd.testing.assert_frame_equal(new[fields], table(written)[fields], rtol=1e-3)
    study = th.Study(folder)
    assert study.budget.history().equals(before)
    assert len(study.train.rows) == len(set(study.train.rows) - set(held))
    assert study.guard.holdout_rows == len(held)
    assert json.loads(Path(folder, "study.json").read_text())["format"] == 2


def test_the_log_is_the_one_that_was_written(run):
    run("screen genotypes")
    run("budget genotypes --out new.tsv")
    pd.testing.assert_frame_equal(table("new.tsv")[table("log.tsv").columns], table("log.tsv"))


def test_an_old_study_takes_new_options(run):
    held = json.loads(Path("genotypes/study.json").read_text())["holdout_rows"]
    run("study genotypes cohort.bed --target traits.tsv")
    study = th.Study("genotypes")
    assert not set(study.train.rows) & set(held)
    assert len(study.train) + study.guard.holdout_rows == 298
    assert (study.budget.answered, study.budget.overfits) == (4, 30)


def test_an_old_study_whose_files_have_changed_is_refused(run):
    pd.read_csv("table.csv")[::-1].to_csv("table.csv", index=False)
    assert "have changed" in run("screen table", 4)
    assert format_of("table/ledger.db") == 1


def test_an_old_study_finds_a_ledger_that_was_moved(run):
    Path("table/ledger.db").rename("moved.db")
    spent = th.Budget(ledger="moved.db").answered
    run("study table table.csv --target y --ledger moved.db")
    assert th.Study("table").budget.answered == spent > 0
