"""Frames stay the user's, and labels beat positions."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

import thresholdout as th
from helpers import genotypes, ols_t, write_bed


@pytest.fixture
def frame(rng):
    at = rng.integers(3, size=400)
    columns = {
        "code": pd.Categorical(np.array([3, 7, 11])[at]),
        "digits": np.array(["01", "NA", "?"])[at],
        "when": pd.date_range("2024-05-01", periods=400, freq="h"),
        "count": pd.array(np.where(at == 0, None, at), "Int16"),
        "dtype": rng.random(400, np.float32),
        "y": at + rng.random(400),
    }
    return pd.DataFrame(columns, index=rng.permutation(400))


def test_the_frame_comes_back_as_it_was_given(frame):
    train, _ = th.Dataset(frame, "y").split()
    pd.testing.assert_frame_equal(train.frame, frame.iloc[train.rows].drop(columns="y"))
    assert {"digits=01", "digits=NA", "digits=?", "code=11"} <= set(train.columns)


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, lambda frame: pa.table(frame.reset_index(drop=True))]
)
def test_other_libraries_get_their_own_frames(convert, frame):
    given = convert(frame.drop(columns=["code", "y"]))
    train, holdout = th.Dataset(given, frame["y"].to_numpy()).split()
    assert (type(train.frame), train.frame.schema) == (type(given), given.schema)

    def is_first(X, y):
        assert X.schema == given.schema
        return np.asarray(X["digits"]) == "01"

    expected = (frame["digits"].iloc[holdout.rows] == "01").mean()
    assert float(th.Thresholdout(train, holdout).final(is_first, bounds=(0, 1))) == pytest.approx(
        expected
    )


def test_a_function_gets_slices_and_cannot_damage_the_frame(frame):
    before, (train, holdout) = frame.copy(), th.Dataset(frame, "y").split()

    def at_night(X, y):
        assert X.dtypes.equals(before.dtypes[:-1])
        X.iloc[:, 4] = 0
        return X["when"].dt.hour < 6

    answer = th.Thresholdout(train, holdout).final(at_night, bounds=(0, 1))
    assert float(answer) == pytest.approx((holdout.frame["when"].dt.hour < 6).mean())
    pd.testing.assert_frame_equal(frame, before)


def test_code_that_was_written_for_the_matrix_gets_the_matrix(frame):
    train, holdout = th.Dataset(frame[["digits", "dtype", "y"]], "y").split()
    fitted, guard = LinearRegression().fit(train.X, train.y), th.Thresholdout(train, holdout)
    expected = np.abs(fitted.predict(holdout.X) - holdout.y).mean()
    models = [fitted, lambda X: X[:, :4] @ fitted.coef_ + fitted.intercept_]
    assert_allclose(guard.final(th.AbsoluteError(models, bounds=(0, 9))).value, expected)


def test_a_model_may_use_a_covariate_but_not_the_target(frame):
    train, holdout = th.Dataset(frame[["code", "dtype", "y"]], "y", covariates="dtype").split()
    guard, rows = th.Thresholdout(train, holdout), frame.iloc[train.rows]
    assert guard.query(th.R2(LinearRegression().fit(rows[["dtype"]], train.y))).answered.all()
    with pytest.raises(ValueError, match="with the target 'y'"):
        guard.query(th.R2(LinearRegression().fit(rows[["dtype", "y"]], train.y)))


def test_a_frame_of_free_text_can_be_judged_but_not_screened(rng):
    notes = pd.DataFrame({"note": [f"{'good' if at % 2 else 'bad'} {at}" for at in range(200)]})
    train, holdout = th.Dataset(notes, np.arange(200) % 2).split()
    answer = th.Thresholdout(train, holdout).final(
        th.Accuracy(lambda X: X["note"].str.contains("good"))
    )
    assert float(answer) == 1
    with pytest.raises(ValueError, match="no value repeats"):
        th.screen(train)


@pytest.mark.parametrize(
    "index", [np.arange(300), np.arange(300)[::-1] * 2, [f"s{at}" for at in range(300)]]
)
def test_pandas_objects_are_joined_on_their_index(index, rng):
    X, age = pd.DataFrame({"a": rng.random(300)}, index), pd.Series(rng.random(300), index)
    y = X["a"] + age + rng.random(300)
    data = th.Dataset(X, y.sample(frac=1, random_state=0), covariates=age[::-1].iloc[10:])
    assert_allclose(th.screen(data).t, ols_t(X[:290], y.to_numpy()[:290], age[:290]))
    assert data.dropped == {"missing covariate": 10}


def test_a_series_is_joined_on_ids(rng):
    y = pd.Series(rng.random(50), pd.Index(np.arange(50) + 100, name="patient"))
    assert_array_equal(th.Dataset(np.eye(50), y[::-1], ids=y.index).y, y)


def test_an_index_that_cannot_be_joined(rng):
    X = pd.DataFrame({"a": rng.random(4)}, list("abcd"))
    assert_array_equal(th.Dataset(X, pd.Series([1, 2, 3, 4])).y, [1, 2, 3, 4])
    for index, message in (("wxyz", "no label in common"), ("abca", "repeats labels")):
        with pytest.raises(ValueError, match=message):
            th.Dataset(X, pd.Series([1, 2, 3, 4], list(index)))


def test_columns_are_matched_by_name():
    data = th.simulate()
    named, reversed_ = (
        th.Dataset(data.X[:, ::step], data.y, columns=list("abcdefghij")[::step])
        for step in (1, -1)
    )
    for model in (th.stepwise(named), th.screen(named).score(3)):
        for other in (reversed_, reversed_.frame):
            assert_allclose(model.predict(other), model.predict(data.X))
        with pytest.raises(ValueError, match=r"lacks columns.*'a'"):
            model.predict(named.select(columns=range(1, 10)))
    train, holdout = named.split()
    one, other = (
        th.Thresholdout(train, held, restart=True).final(th.Correlations())
        for held in (holdout, reversed_.split()[1])
    )
    assert_allclose(one.value, other.value)


def test_variants_are_matched_by_allele(rng, tmp_path):
    X = genotypes(rng, 1000, 6, missing=0.02)
    y, swapped = np.nan_to_num(X[:, 0] - X[:, 1]) + rng.standard_normal(1000), np.arange(6) % 2 == 0

    def cohort(name, rows, columns, swapped, other="G"):
        alleles = {
            "allele_1": np.where(swapped, other, "A")[columns],
            "allele_2": np.where(swapped, "A", other)[columns],
        }
        labels = {
            "iid": np.arange(1000).astype(str)[rows],
            "sid": np.array(list("uvwxyz"))[columns],
        }
        cells = np.where(swapped, 2 - X, X)[rows, columns]
        return th.read(write_bed(tmp_path / f"{name}.bed", cells, **alleles, **labels), y[rows])

    first, second, backwards = slice(500), slice(500, None), slice(None, None, -1)
    train, same = (
        cohort(name, rows, slice(None), swapped & False)
        for name, rows in (("a", first), ("b", second))
    )
    other, score = cohort("c", second, backwards, swapped), th.screen(train).score(4)
    assert_allclose(score.predict(other), score.predict(same))
    for query in (th.Correlations(), th.Means(bounds=(0.5, 2)), th.Means([1, 0]), th.R2(score)):
        assert_allclose(
            *(
                th.Thresholdout(train, held, restart=True).final(query).value
                for held in (same, other)
            ),
            atol=1e-5,
        )
    assert th.Thresholdout(train, other, restart=True).confirm([0, 1]).confirmed.all()
    with pytest.raises(ValueError, match="with other alleles"):
        score.predict(cohort("d", second, backwards, swapped, "T"))


def test_out_of_fold_predictions_and_packing_scales_go_by_label(rng):
    frame = pd.DataFrame(rng.standard_normal((600, 2)) * [1, 1000], columns=["a", "b"])
    train, holdout = th.Dataset(frame, frame.a.rename("y")).split()
    shuffled = train.frame.a.sample(frac=1, random_state=0)
    guard = th.Thresholdout(train, holdout)
    trial = guard.prepare(th.SquaredError(lambda X: X.a, out_of_fold=shuffled), None)
    assert trial.foreseen.guess.tolist() == [0]
    guard.release()
    packed = th.Dataset(frame[["b", "a"]]).pack(like=th.Dataset(frame))
    assert abs(packed.take(["a"])[:, 0] - frame.a).max() < 0.05


def test_a_mask_whose_index_holds_ids_as_floats():
    data = th.Dataset(np.eye(3), [0, 1, 2], ids=[17, 5, 9])
    mask = pd.Series([True, False, False], pd.Index([9.0, 17.0, 5.0], name="id"))
    assert data.select(rows=mask).ids.tolist() == [9]
