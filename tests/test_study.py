"""A study keeps its people and its account."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import thresholdout as th


@pytest.fixture(autouse=True)
def people(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(rng.standard_normal((1000, 4)), columns=list("abcd"))
    frame = frame.assign(y=frame["a"] + rng.standard_normal(1000), family=np.arange(1000) // 2)
    frame.insert(0, "ID", [f"p{at}" for at in range(1000)])
    frame[:800].to_csv("t.csv", index=False)
    return frame


def trained(folder="s"):
    return set(th.Study(folder).train.ids)


def test_running_it_again_keeps_people_and_account(run, people):
    run("study s t.csv --target y --holdout 0.3 --seed 5")
    run("score s --sizes 1")
    before = trained()
    people.assign(e=1.5, b=people["b"].mask(people.index % 9 == 0))[::-1].to_csv(
        "more.csv", index=False
    )
    run("study s more.csv --target y --covariates b")
    after = trained()
    assert {one for one in after if int(one[1:]) < 800} == {
        one for one in before if int(one[1:]) % 9
    }
    assert len(after) == pytest.approx(0.7 * 888, abs=45)
    assert th.Study("s").budget.answered == 1
    assert "1 of 1 confirmed" in run("confirm s --top 1")


def test_without_ids_rows_may_be_added_but_not_reordered(run, people):
    people[:800].drop(columns="ID").to_csv("t.csv", index=False)
    run("study s t.csv --target y")
    before = th.Study("s").train.rows
    people.drop(columns="ID").to_csv("t.csv", index=False)
    after = th.Study("s").train.rows
    assert after[after < 800].tolist() == before.tolist()
    assert len(after) > len(before)
    people.drop(columns="ID")[::-1].to_csv("t.csv", index=False)
    run("screen s", 4)
    assert "row numbers" in run("study s t.csv --target y", 4)


def test_groups_that_would_move_people_are_refused(run):
    run("study s t.csv --target y")
    settings = Path("s/study.json").read_bytes()
    assert "would change sides" in run("study s t.csv --target y --groups family", 4)
    assert Path("s/study.json").read_bytes() == settings


def test_a_new_member_joins_its_group(run, people):
    people[::2].to_csv("t.csv", index=False)
    run("study s t.csv --target y")
    before = trained()
    people.to_csv("t.csv", index=False)
    run("study s t.csv --target y --groups family")
    assert trained() == before | {f"p{int(one[1:]) + 1}" for one in before}


def test_a_ledger_outside_outlasts_the_folder(run):
    run("study s t.csv --target y --seed 3 --ledger account.db")
    run("score s --sizes 1")
    before = trained()
    assert not Path("s/ledger.db").exists()
    shutil.rmtree("s")
    assert "would change sides" in run("study s t.csv --target y --seed 4 --ledger account.db", 4)
    for options in ("", "--seed 3"):
        shutil.rmtree("s")
        assert "1 queries answered" in run(
            f"study s t.csv --target y --ledger account.db {options}"
        )
        assert trained() == before
    assert "1 queries answered" in run("study s t.csv --target y")


def test_an_account_can_move_but_not_be_swapped(run):
    run("study s t.csv --target y")
    run("score s --sizes 1")
    th.Budget(ledger="fresh.db")
    assert "cannot change" in run("study s t.csv --target y --ledger fresh.db", 4)
    assert "1 queries answered" in run("study s t.csv --target y --ledger moved.db")
    Path("moved.db").rename("by_hand.db")
    assert "--ledger" in run("budget s", 4)
    assert "another account" in run("study s t.csv --target y --ledger fresh.db", 4)
    assert "1 queries answered" in run("study s t.csv --target y --ledger by_hand.db")


def test_new_values_must_be_accepted(run, people):
    run("study s t.csv --target y")
    people[:800].assign(a=people["a"] * 2).to_csv("t.csv", index=False)
    assert "run thresholdout study on it again" in run("screen s", 4)
    run("study s t.csv --target y")
    run("screen s")


def test_python_and_the_commands_share_answers(run):
    study = th.Study.create("s", "t.csv", target="y", overfits=7)
    answers = study.judge(study.build_scores(sizes=[1, 2]))
    study.guard.confirm(th.screen(study.train).top(2))
    study.validate(th.stepwise(study.train))
    run("score s --sizes 1,2 --out scores.tsv")
    run("confirm s --top 2")
    run("stepwise s --validate")
    assert pd.read_csv("scores.tsv", sep="\t")["value"].tolist() == pytest.approx(answers.value)
    assert (len(study.budget.history()), study.budget.overfits) == (3, 7)


def test_a_study_cannot_keep_an_array():
    with pytest.raises(TypeError, match="must name columns or files"):
        th.Study.create("s", "t.csv", target=np.arange(800))


def test_a_ledger_outside_remembers_how_new_people_are_dealt(run, people):
    run("study s t.csv --target y --holdout 0.2 --seed 3 --ledger account.db")
    shutil.rmtree("s")
    people.to_csv("t.csv", index=False)
    run("study s t.csv --target y --ledger account.db")
    assert trained() == set(th.read("t.csv", "y").split(0.2, seed=3)[0].ids)


def test_running_it_again_cannot_forget_the_groups_or_the_target(run):
    run("study s t.csv --target y --groups family")
    assert "--groups" in run("study s t.csv --target y", 1)
    assert "--target" in run("study s t.csv --groups family", 1)


def test_changed_cells_are_noticed_though_a_column_has_gone(run, people):
    run("study s t.csv --target y")
    people[:800].drop(columns="d").to_csv("t.csv", index=False)
    run("screen s")
    people[:800].drop(columns="d").assign(b=people["c"]).to_csv("t.csv", index=False)
    assert "have changed" in run("screen s", 4)


def test_a_command_asks_anew_once_the_data_has_changed(run, people):
    run("study s t.csv --target y")
    run("score s --sizes 1")
    people.to_csv("t.csv", index=False)
    for _ in range(2):
        run("score s --sizes 1")
        assert th.Study("s").budget.answered == 2
