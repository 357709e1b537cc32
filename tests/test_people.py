"""An account is keyed on people, and its verdicts and replays on the cells."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge

import thresholdout as th
from helpers import genotypes, spend, write_bed

ROWS = 1200
IDS = np.array([f"person{at}" for at in range(ROWS)])
NAMES = [f"v{at}" for at in range(30)]


@pytest.fixture
def cohort(rng):
    X = genotypes(rng, ROWS, 30)
    return X, X[:, 3] - X[:, 8] + rng.standard_normal(ROWS)


@pytest.fixture
def guard(tmp_path):
    def guard(data, **options):
        return th.Thresholdout(
            *data.split(**options), th.Budget(ledger=tmp_path / "a.db"), restart=True
        )

    return guard


def with_gaps(values):
    return np.where(np.arange(ROWS) % 50 == 0, np.nan, values)


CHANGES = {
    "a new column": lambda X, y, **ids: th.Dataset(np.column_stack([X, y > 0]), y, **ids),
    "reordered columns": lambda X, y, **ids: th.Dataset(X[:, ::-1], y, **ids),
    "a covariate with gaps": lambda X, y, **ids: th.Dataset(
        X, y, covariates=with_gaps(X[:, 0]), **ids
    ),
    "lost targets": lambda X, y, **ids: th.Dataset(X, with_gaps(y), **ids),
    "a further trait": lambda X, y, **ids: th.Dataset(X, {"new": X[:, 0], "old": y}, **ids),
    "filters": lambda X, y, **ids: th.Dataset(X, y, **ids).select(X[:, 1] > 0, [4, 2]),
    "sparse": lambda X, y, **ids: th.Dataset(sparse.csr_array(X), y.astype(np.float32), **ids),
    "a frame": lambda X, y, **ids: th.Dataset(pd.DataFrame(X), y, **ids),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
@pytest.mark.parametrize(
    "labels", [{}, {"ids": IDS}, {"groups": np.arange(ROWS) // 2}], ids=["rows", "ids", "groups"]
)
def test_an_account_survives(change, labels, cohort, guard):
    spend(guard(th.Dataset(*cohort, **labels)), 3)
    assert guard(change(*cohort, **labels)).budget.spent == 3


def test_with_ids_it_survives_any_order_new_rows_and_another_trait(cohort, guard, rng, tmp_path):
    X, y = cohort
    spend(guard(th.Dataset(X[:900], y[:900], ids=IDS[:900])), 3)
    some = rng.permutation(ROWS)[:1000]
    assert guard(th.Dataset(X[some], X[some, 0], ids=IDS[some])).budget.spent == 3
    assert guard(th.read(write_bed(tmp_path / "a.bed", X, fid=IDS, iid=IDS), y)).budget.spent == 3
    assert b"person" not in (tmp_path / "a.db").read_bytes()


@pytest.mark.parametrize("labels", [{}, {"ids": IDS}], ids=["rows", "ids"])
def test_a_person_who_changes_sides_is_refused_by_count(labels, cohort, guard, tmp_path):
    data = th.Dataset(*cohort, **labels)
    held = data.rows < 600
    guard(data.select(rows=data.rows % 2 == 0), holdout=held[::2])
    guard(data, holdout=held)  # Those who are new are remembered too.
    before = (tmp_path / "a.db").read_bytes()
    moved = held ^ np.isin(data.rows, [1, 2, 3, 701, 703])
    with pytest.raises(
        th.LedgerError, match=r"^5 of the people.* 3 from the holdout.* 2 from training"
    ):
        guard(data, holdout=moved)
    with pytest.raises(th.LedgerError, match=r"^1,200 of the people"):
        guard(data, holdout=~held)
    assert (tmp_path / "a.db").read_bytes() == before


def test_other_people_are_refused(cohort, guard, rng):
    X, y = cohort
    guard(th.Dataset(X, y, ids=IDS))
    with pytest.raises(th.LedgerError, match="another holdout"):
        guard(th.Dataset(rng.permuted(X, axis=0), y, ids=np.arange(ROWS)))
    with pytest.raises(th.LedgerError, match="by their ids"):
        guard(th.Dataset(X, y))


def test_without_ids_the_target_stands_in(cohort, guard):
    X, y = cohort
    first = guard(th.Dataset(X, y))
    for other in (th.Dataset(X, -y), th.Dataset(X[::-1], y[::-1]), th.Dataset(X)):
        with pytest.raises(th.LedgerError, match="another holdout"):
            guard(other)
    copies = (th.Dataset(part.X, part.y) for part in th.Dataset(X, y).split())
    assert th.Thresholdout(*copies, first.budget).is_open


@pytest.mark.parametrize("labels", [{}, {"ids": IDS}], ids=["rows", "ids"])
def test_the_same_people_get_no_second_account_and_cannot_be_searched(labels, cohort, rng):
    X, y = cohort
    guard = th.Thresholdout(*th.Dataset(X, y, **labels).split())
    wider = th.Dataset(np.column_stack([X, rng.random(ROWS)]), y, **labels)
    with pytest.raises(ValueError, match="restart its account"):
        th.Thresholdout(*wider.split())
    with pytest.raises(ValueError, match="a guard holds"):
        th.screen(wider)
    th.screen(wider.split()[0])
    th.Thresholdout(*wider.split(), guard.budget)
    # Another cohort may number its people alike.
    th.screen(th.Dataset(rng.random((ROWS, 30)), rng.random(ROWS), **labels))


def test_repeated_ids_are_not_independent(cohort):
    with pytest.raises(ValueError, match="repeats ids"):
        th.Thresholdout(*th.Dataset(*cohort, ids=np.arange(ROWS) // 2).split())


@pytest.mark.parametrize("names", [NAMES, None], ids=["named", "unnamed"])
def test_verdicts_follow_their_variants(names, cohort, guard, rng):
    X, y = cohort
    first = guard(th.Dataset(X, y, ids=IDS, columns=names))
    assert_array_equal(first.confirm([3, 4, 8]).confirmed, [True, False, True])
    nats, rows = first.budget.nats, rng.permutation(ROWS)
    wider = np.column_stack([y, X[:, ::-1]]).astype(np.float32)[rows]
    later = guard(th.Dataset(wider, y[rows], ids=IDS[rows], columns=names and ["y", *names[::-1]]))
    assert_array_equal(later.confirm([27, 26, 22]).confirmed, [True, False, True])
    assert later.budget.nats == nats


def test_verdicts_stand_when_the_other_allele_is_counted(cohort, guard, tmp_path):
    X, y = cohort
    for name, cells, alleles in (("a", X, "AG"), ("b", 2 - X, "GA")):
        bed = write_bed(
            tmp_path / f"{name}.bed", cells, allele_1=[alleles[0]] * 30, allele_2=[alleles[1]] * 30
        )
        opened = guard(th.read(bed, y))
        assert opened.confirm([3, 4]).confirmed.tolist() == [True, False]
    assert len(opened.budget.history()) == 1


def test_changed_cells_get_neither_a_stored_verdict_nor_a_replay(cohort, guard):
    X, y = cohort
    data = th.Dataset(X.copy(), y, ids=IDS, columns=NAMES)
    first = guard(data)
    first.confirm(["v3"])
    first.query(th.Means(), replay="means")
    X[data.split()[1].rows[5], 3] = np.nan
    later = guard(th.Dataset(X, y, ids=IDS, columns=NAMES))
    with pytest.raises(th.LedgerError, match=r"cells have changed since: 'v3'"):
        later.confirm(["v8"])
    with pytest.raises(th.LedgerError, match="have changed since"):
        later.query(th.Means(), replay="means")
    assert later.query(th.Means()).answered.all()


def test_what_is_chosen_after_a_release_pays_for_it(cohort, guard, rng):
    X, y = cohort

    def confirmed(X=X, rows=None, **options):
        return bool(guard(th.Dataset(X, y, ids=IDS, **options).select(rows)).confirm([3]))

    first = guard(th.Dataset(X, y, ids=IDS))
    spend(first, 90)
    assert first.budget.nats > 400
    assert confirmed(covariates=rng.random(ROWS))
    assert not confirmed(covariates=X[:, 20])
    assert not confirmed(rows=np.arange(ROWS - 10))
    assert not confirmed(np.column_stack([X[:, :3], X[:, 3] + 1]))
    assert confirmed()


def test_columns_that_are_built_from_answers_confirm_nothing(rng):
    runs = []
    for _ in range(20):
        X, y = rng.standard_normal((1000, 90)), rng.standard_normal(1000)
        guard = th.Thresholdout(*th.Dataset(X, y).split())
        leaked = guard.query(lambda X, y: X * y[:, None], bounds=(-4, 4), guess=1).value
        train, holdout = th.Dataset(X, y).split()
        built = X @ (leaked + 0.3 * th.screen(train).r)
        assert np.corrcoef(built[holdout.rows], holdout.y)[0, 1] > 0.2
        later = th.Thresholdout(
            *th.Dataset(np.column_stack([built, X[:, 1:]]), y).split(), guard.budget
        )
        runs.append(bool(later.confirm([0])))
    assert sum(runs) <= 2


def test_the_log_says_who_asked_and_about_which_model(cohort, monkeypatch):
    monkeypatch.setenv("LOGNAME", "first")
    train, holdout = th.Dataset(*cohort).split()
    guard = th.Thresholdout(train, holdout)
    weak, strong = (Ridge(alpha).fit(train.X, train.y) for alpha in (1, 1000))
    for model in (weak, strong, weak):
        guard.query(th.R2(model))
    th.Thresholdout(train, holdout, guard.budget, analyst="second").confirm(
        th.R2({"mine": weak}), than=0
    )
    log = guard.budget.history()
    assert list(log["analyst"]) == ["first"] * 3 + ["second"]
    assert log["model"][0] == log["model"][2] != log["model"][1]
    assert all(log["model"].str.startswith("Ridge"))
    assert "mine" in log["model"][3]


@pytest.mark.parametrize(
    "respelled", [np.strings.upper(IDS), np.arange(ROWS)], ids=["capitals", "numbered"]
)
def test_new_spellings_of_ids_do_not_move_people(respelled, cohort, guard):
    held = np.arange(ROWS) % 3 == 0
    spend(guard(th.Dataset(*cohort, ids=IDS), holdout=held), 3)
    with pytest.raises(th.LedgerError, match="would change sides"):
        guard(th.Dataset(*cohort, ids=respelled))
    assert guard(th.Dataset(*cohort, ids=respelled), holdout=held).budget.spent == 3


def test_rows_that_shift_under_a_sorted_target_are_noticed(cohort, guard):
    X, y = cohort[0], np.arange(ROWS) >= ROWS // 2
    guard(th.Dataset(X, y))
    with pytest.raises(th.LedgerError, match="would change sides"):
        guard(th.Dataset(np.roll(X, 1, axis=0), y))


def test_a_renamed_column_gets_no_second_test(cohort, guard):
    first = guard(th.Dataset(*cohort, columns=NAMES))
    assert not first.confirm(["v4"])
    guard(th.Dataset(*cohort, columns=[name.upper() + "b" for name in NAMES])).confirm(["V4b"])
    assert len(first.budget.history()) == 1


def test_a_replay_is_completed_once_the_limit_is_raised(cohort):
    guard = th.Thresholdout(*th.Dataset(*cohort).split(), th.Budget(queries=10))
    first = guard.query(th.Means(), replay="means")
    guard.budget.raise_limits(queries=100)
    whole = guard.query(th.Means(), replay="means")
    assert_array_equal(whole.value[:10], first.value[:10])
    assert (whole.answered.all(), guard.budget.answered) == (True, 30)


def test_a_replay_refuses_another_model_of_the_same_training_score(rng):
    X = rng.integers(0, 2, (ROWS, 2))
    X[:600, 1] = X[599::-1, 0]
    guard = th.Thresholdout(*th.Dataset(X).split(np.arange(ROWS) >= 600))
    guard.query(lambda X, y: X[:, 0], bounds=(0, 1), replay="key")
    with pytest.raises(th.LedgerError, match="another query"):
        guard.query(lambda X, y: X[:, 1], bounds=(0, 1), replay="key")
