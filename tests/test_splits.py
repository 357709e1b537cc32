"""Which side a row falls on, and views of rows and columns."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import thresholdout as th

ROWS = 2000


@pytest.fixture
def X(rng):
    return rng.standard_normal((ROWS, 3))


def held(data, label="ids", **options):
    return set(getattr(data.split(**options)[1], label).tolist())


@pytest.mark.parametrize("label", ["ids", "groups"])
def test_a_side_depends_on_the_label_alone(label, X, rng):
    labels = np.arange(ROWS) // (1 if label == "ids" else 4)
    everyone = held(th.Dataset(X, **{label: labels}), label)
    some = rng.permutation(ROWS)[:700]
    assert held(th.Dataset(X[some], **{label: labels[some]}), label) == everyone & set(labels[some])
    assert held(th.Dataset(X, **{label: labels}), label, reserve=0.2) == everyone
    assert held(th.Dataset(X, **{label: labels}), label, seed=1) != everyone
    for spelled in (labels.astype(str), labels.astype(float)):
        assert {int(one) for one in held(th.Dataset(X, **{label: spelled}), label)} == everyone


def test_the_hash_never_changes():
    data = th.Dataset(np.eye(12), ids=list("abcdefghijkl"))
    assert "".join(data.split()[1].ids) == "abfhjk"


def test_hashed_shares_are_binomial():
    data = th.Dataset(None, np.arange(500), ids=np.arange(500))
    sizes = np.array(
        [[len(part) for part in data.split(0.3, reserve=0.1, seed=seed)] for seed in range(200)]
    )
    assert_allclose(sizes.mean(0), [300, 150, 50], atol=2.5)
    assert_allclose(sizes[:, 1].std(), stats.binom.std(500, 0.3), rtol=0.15)


def test_without_labels_the_deal_is_over_the_rows_first_given(X, rng):
    y, age = rng.random((2, ROWS))
    expected = np.random.default_rng(0).permutation(ROWS) >= ROWS / 2
    assert_array_equal(th.Dataset(X, y).split()[1].rows, np.flatnonzero(expected))
    inner = set(th.Dataset(X, y).split()[0].split()[1].rows)
    y[:30], age[40:70] = np.nan, np.nan
    data = th.Dataset(X, y, covariates=age).select(rows=np.arange(1500))
    assert_array_equal(data.split()[1].rows, data.rows[expected[data.rows]])
    assert set(data.split()[0].split()[1].rows) == inner & set(data.rows)


@pytest.mark.parametrize(
    "options", [{}, {"ids": np.arange(ROWS)}, {"groups": np.arange(ROWS) // 2}]
)
def test_a_side_can_be_split_again(options, X):
    for part in th.Dataset(X, **options).split():
        assert len(part.split()[1]) == pytest.approx(len(part) / 2, rel=0.15)


def test_chosen_rows(X):
    ids, y = np.arange(ROWS) + 100, np.where(np.arange(ROWS) == 1999, np.nan, X[:, 0])
    data = th.Dataset(X, y, ids=ids)
    for chosen in (
        data.ids >= 2000,
        ids[1900:],
        ids[1900:].astype(str)[::-1],
        set(ids[1900:].tolist()),
    ):
        train, holdout = data.split(holdout=chosen)
        assert (len(train), holdout.rows.tolist()) == (1900, list(range(1900, 1999)))
    assert th.Dataset(X).split(holdout=[5, 3])[1].rows.tolist() == [3, 5]
    parts = data.split(data.ids < 200, reserve=data.ids >= 2000)
    assert [len(part) for part in parts] == [1800, 100, 99]
    train, _, reserved = data.split(data.ids >= 1100, reserve=0.25)
    assert (len(train), len(reserved)) == (1000, pytest.approx(250, abs=45))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": ["nobody", "7"]}, "lacks 1 of these ids: 'nobody'"),
        ({"holdout": np.ones(5, bool)}, "each of 2,000 rows"),
        ({"holdout": np.ones(ROWS, bool)}, "training set would be empty"),
        ({"holdout": []}, "holdout would be empty"),
        ({"holdout": np.arange(ROWS) < 6}, "1 group would lie on both sides"),
        ({"holdout": np.arange(ROWS) < 8, "reserve": np.arange(ROWS) < 4}, "share 4 rows"),
        ({"holdout": np.arange(ROWS) < 8, "stratify": True}, "needs shares"),
        ({"holdout": 1.5}, "between 0 and 1"),
        ({"holdout": 0.6, "reserve": 0.4}, "no rows for training"),
        ({"stratify": [1, 2]}, "an entry for each"),
    ],
)
def test_a_bad_split(options, message, X):
    with pytest.raises(ValueError, match=message):
        th.Dataset(X, X[:, 0], ids=np.arange(ROWS), groups=np.arange(ROWS) // 4).split(**options)


@pytest.mark.parametrize("options", [{}, {"ids": np.arange(ROWS)}])
def test_each_stratum_gets_its_share(options, X, rng):
    y = rng.permutation(np.repeat(["rare", "some", "most"], [20, 180, 1800]))
    for seed in range(5):
        parts = th.Dataset(X, y, **options).split(0.3, reserve=0.2, stratify=True, seed=seed)
        counts = [
            [np.count_nonzero(part.y == label) for label in ("rare", "some")] for part in parts
        ]
        assert counts == [[10, 90], [6, 54], [4, 36]]
    _, holdout = th.Dataset(X, X[:, 0], **options).split(stratify=True)
    assert np.count_nonzero(holdout.y > np.quantile(X[:, 0], 0.9)) == 100
    assert np.count_nonzero(y[th.Dataset(X, **options).split(stratify=y)[1].rows] == "rare") == 10


def test_strata_keep_groups_whole(X):
    groups = np.arange(ROWS) // 4
    train, holdout = th.Dataset(X, np.arange(ROWS) % 100 == 0, groups=groups).split(stratify=True)
    assert (holdout.y.sum(), len(holdout), set(train.groups) & set(holdout.groups)) == (
        10,
        1000,
        set(),
    )


def test_select_by_mask_number_or_id(X):
    data = th.Dataset(X, X[:, 0], columns=list("abc"), ids=np.arange(ROWS) + 5000)
    for rows in (np.isin(data.rows, [3, 9]), [9, 3], [5003, 5009], ["5003", "5009"]):
        part = data.select(rows=rows, columns=["c", "a"])
        assert_array_equal(part.X, X[[3, 9]][:, [2, 0]])
        assert (part.ids.tolist(), part.columns.tolist()) == ([5003, 5009], ["c", "a"])
    assert part.select(rows=[1]).rows.tolist() == [9]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": [1, 2]}, "ids or row numbers"),
        ({"rows": ["1", "1"]}, "more than once"),
        ({"rows": []}, "no row"),
        ({"rows": [-1]}, "lacks 1"),
        ({"columns": [0, 0]}, "more than once"),
        ({"columns": []}, "no column"),
        ({"columns": ["z"]}, "no column 'z'"),
    ],
)
def test_a_bad_selection(options, message, X):
    with pytest.raises(ValueError, match=message):
        th.Dataset(X, ids=np.arange(ROWS) + 1).select(**options)


def test_a_model_of_selected_columns_finds_them_in_the_whole():
    train, holdout = th.simulate().split()
    part = train.select(columns=[7, 1, 0])
    model, found = th.stepwise(part), th.screen(part)
    assert_allclose(model.predict(holdout), th.stepwise(train).predict(holdout))
    assert_allclose(model.predict(part.X), model.predict(train))
    assert sorted(th.Thresholdout(train, holdout).confirm(found.top(2)).hits) == [0, 1]


def test_a_level_selects_its_column():
    data = th.Dataset(
        pd.DataFrame({"size": [1, 2, 3, 4], "kind": list("abab"), "age": [5, 6, 7, 8]})
    )
    assert list(data.select(columns=["kind=a", "size"]).frame) == ["kind", "size"]
    assert list(data.select(columns=["kind"]).columns) == ["kind=a", "kind=b"]


def test_a_dataset_cannot_be_changed():
    with pytest.raises(dataclasses.FrozenInstanceError):
        th.simulate().dropped = {}


def test_labels_alone():
    train, holdout = th.Dataset(None, np.arange(200) % 2, ids=np.arange(200)).split()
    assert train.shape[1] == 0
    assert float(
        th.Thresholdout(train, holdout).final(lambda X, y: y, bounds=(0, 1))
    ) == pytest.approx(holdout.y.mean())
    with pytest.raises(ValueError, match="labels alone"):
        th.screen(train)


def test_a_pandas_mask_is_joined_on_its_index(rng):
    frame = pd.DataFrame({"x": rng.random(100), "late": rng.random(100) < 0.3})
    shuffled = frame["late"].sample(frac=1, random_state=0)
    _, holdout = th.Dataset(frame).split(holdout=shuffled)
    assert holdout.rows.tolist() == np.flatnonzero(frame["late"]).tolist()


def test_the_rows_of_a_holdout_give_it_again(rng):
    data = th.Dataset(rng.random((100, 1)), np.where(np.arange(100) % 7, 1.5, np.nan))
    held = data.split()[1].rows
    assert data.split(holdout=held)[1].rows.tolist() == held.tolist()
