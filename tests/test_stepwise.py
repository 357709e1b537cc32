import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import thresholdout as th
from helpers import filled


def by_brute_force(X, y, steps, pairs=False):
    """Forward selection that refits the whole model for every candidate."""
    X = filled(X)
    candidates = {f"x{at}": x for at, x in enumerate(X.T)}
    if pairs:
        candidates |= {
            f"x{a} * x{b}": X[:, a] * X[:, b] for a, b in combinations(range(X.shape[1]), 2)
        }
    design, chosen = np.ones((len(y), 1)), []
    for _ in range(steps):
        errors = {
            name: np.linalg.lstsq(np.column_stack([design, z]), y)[1]
            for name, z in candidates.items()
        }
        chosen.append(
            min((name for name in errors if errors[name].size), key=lambda name: errors[name][0])
        )
        design = np.column_stack([design, candidates.pop(chosen[-1])])
    return chosen


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("columns", "pairs"), [(150, False), (14, True), (40, True)])
def test_the_path_is_exact(dtype, columns, pairs, rng):
    X = (rng.standard_normal((200, columns)) + rng.standard_normal((200, 1)) + 1).astype(dtype)
    y = X[:, :8] @ rng.standard_normal(8) + X[:, 2] * X[:, 11] + rng.standard_normal(200)
    steps = 10 if pairs else 40
    model = th.stepwise(
        th.Dataset(X, y), interactions=pairs, test="classical", alpha=1e9, max_terms=steps
    )
    assert model.terms == by_brute_force(X, y, steps, pairs)


def test_the_tables_match_statsmodels(rng):
    X = rng.standard_normal((300, 8))
    y = 5 + X[:, 1] + 0.5 * X[:, 4] * X[:, 6] + rng.standard_normal(300)
    model = th.stepwise(th.Dataset(X, y), interactions=True)
    assert model.terms == ["x1", "x4 * x6"]
    design = sm.add_constant(np.column_stack([X[:, 1], X[:, 4] * X[:, 6]]))
    fit, smaller = sm.OLS(y, design).fit(), sm.OLS(y, design[:, :2]).fit()
    assert_allclose(
        model.coefficients[["coef", "se", "t", "p"]].T,
        [fit.params, fit.bse, fit.tvalues, fit.pvalues],
    )
    assert_allclose(
        model.anova.loc[0, ["sum_of_squares", "F", "p"]].astype(float),
        [fit.ess, fit.fvalue, fit.f_pvalue],
    )
    assert_allclose([model.summary["adjusted_r2"], model.rmse], [fit.rsquared_adj, fit.scale**0.5])
    assert_allclose(model.history["cp"][:2], [smaller.ssr / fit.scale - 300 + 4, 3])
    assert list(model.history["outcome"]) == ["entered", "entered", "refused"]
    assert_allclose(
        model.nested().predict(X).T,
        [np.full(300, y.mean()), smaller.fittedvalues, fit.fittedvalues],
    )
    assert_allclose(model.first(1).predict(X[:1]), smaller.fittedvalues[:1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ties_constants_and_collinear_columns(dtype, rng):
    a, b = rng.integers(0, 9, (2, 500))
    X = np.column_stack([np.full(500, 0.1), -2 * a, a, b, a + b, b]).astype(dtype)
    model = th.stepwise(
        th.Dataset(X, 5 * a - b + rng.standard_normal(500)), test="classical", alpha=1e9
    )
    assert model.terms == ["x1", "x3"]


def test_a_perfect_fit_and_no_fit_both_end(rng):
    X = rng.standard_normal((100, 20))
    assert th.stepwise(th.Dataset(X, 2 * X[:, 3] + X[:, 7])).terms == ["x3", "x7"]
    empty = th.stepwise(th.Dataset(X, y := rng.standard_normal(100)))
    assert empty.terms == []
    assert_allclose(empty.predict(X[:2]), y.mean())
    assert "refused" in repr(empty)
    assert empty.anova["df"].tolist() == [0, 99, 99]
    assert len(th.stepwise(th.Dataset(X[:8], y[:8]), alpha=1e9).terms) == 6


def test_force_and_covariates(rng):
    X, age = rng.standard_normal((400, 6)), rng.standard_normal(400)
    X[:, 5] += 3 * age
    data = th.Dataset(
        X, X[:, 0] * X[:, 1] + X[:, 2] + 4 * age + rng.standard_normal(400), covariates=age
    )
    model = th.stepwise(data, force=["x4", "x1 * x0"])
    assert (model.terms, model.added) == (["x4", "x0 * x1", "x2"], ["x2"])
    design = sm.add_constant(np.column_stack([age, X[:, 4], X[:, 0] * X[:, 1], X[:, 2]]))
    assert_allclose(model.predict(data), sm.OLS(data.y, design).fit().fittedvalues)
    assert "added 0 terms" in repr(th.stepwise(data, force=model))
    with pytest.raises(ValueError, match="covariates"):
        model.predict(X)


def test_too_many_pairs_are_refused_and_chosen_pairs_work(rng):
    X = rng.standard_normal((300, 20_000), np.float32) + 1
    data = th.Dataset(X, 3 * X[:, 70] + X[:, 70] * X[:, 900] - X[:, 900] + rng.standard_normal(300))
    with pytest.raises(ValueError, match="interactions='chosen'"):
        th.stepwise(data, interactions=True)
    assert set(th.stepwise(data, interactions="chosen").terms) == {"x70", "x70 * x900", "x900"}


@pytest.mark.parametrize("library", ["pandas", "polars", "csv"])
def test_a_messy_table_needs_no_preparation(library, rng, tmp_path):
    frame = pd.DataFrame(
        {
            "kind": rng.choice(["a", "b", "c", None], 900),
            "size": rng.random(900),
            "note": np.arange(900).astype(str) + "x",
        }
    )
    frame.loc[::4, "size"] = np.nan
    frame["y"] = (
        3 * (frame["kind"] == "b")
        + 2 * frame["kind"].isna()
        + 5 * frame["size"].fillna(2)
        + 0.1 * rng.standard_normal(900)
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    convert = pl.from_pandas if library == "polars" else lambda frame: frame
    data = th.read(tmp_path / "t.csv", "y") if library == "csv" else th.Dataset(convert(frame), "y")
    model = pickle.loads(pickle.dumps(th.stepwise(data)))
    assert set(model.terms) == {"size", "size_missing", "kind=b", "kind=missing"}
    new = pd.DataFrame(
        {"size": [0.2, np.nan, 1], "kind": ["unseen", "b", None], "note": "new", "extra": 1}
    )
    assert_allclose(model.predict(convert(new)), [1, 13, 7], atol=0.05)
    with pytest.raises(ValueError, match=r"lacks columns.*'size'"):
        model.predict(new.drop(columns="size"))


def test_the_schema_comes_from_training_rows_alone(rng):
    frame = pd.DataFrame({"kind": rng.choice(["a", "b"], 400), "size": rng.random(400)})
    held = th.Dataset(frame).split()[1].rows
    frame.loc[held[:50], "kind"], frame.loc[held[50:99], "size"] = "secret", np.nan
    train, holdout = th.Dataset(frame, rng.random(400)).split()
    model = th.stepwise(train, force=["size", "kind"])
    assert (model.candidates, model.terms) == (3, ["size", "kind=a"])
    assert np.isfinite(model.predict(holdout)).all()
    assert list(th.Thresholdout(train, holdout).query(th.Means()).names) == [
        "size",
        "kind=a",
        "kind=b",
    ]


RESPONSES = {
    "normal": lambda rng: rng.standard_normal(616),
    "skewed": lambda rng: rng.lognormal(0, 1.2, 616),
    "rare": lambda rng: np.arange(616) < 18,
}


@pytest.mark.parametrize("response", RESPONSES)
def test_the_default_test_holds_its_level(response, rng):
    X = np.hstack(
        [rng.random((616, 50)) < rng.uniform(0.01, 0.3, 50), rng.lognormal(size=(616, 10))]
    )
    y, runs = RESPONSES[response](rng), 200

    def entered(test, runs):
        return sum(
            len(
                th.stepwise(
                    th.Dataset(X, rng.permutation(y)), interactions=True, test=test, max_terms=1
                ).terms
            )
            for _ in range(runs)
        )

    assert entered("robust", runs) <= stats.binom.isf(0.05, runs, 0.05)
    assert response == "normal" or entered("classical", 20) > 10


def test_a_real_term_is_found_behind_spurious_ones(rng):
    X = np.column_stack([rng.standard_normal(2000), np.eye(2000)[:, :500]])
    y = 0.3 * X[:, 0] + rng.standard_normal(2000)
    y[:20] += 15
    assert th.stepwise(th.Dataset(X, y)).terms == ["x0"]


class TestNhanes:
    @pytest.fixture
    def sets(self, nhanes):
        design = pd.read_csv(nhanes / "design.csv.gz")
        return [
            th.Dataset(design[design["train"] == part].drop(columns=["ID", "train"]), "y")
            for part in (1, 0)
        ]

    @pytest.mark.parametrize("name", ["main", "pairs"])
    def test_the_reference_fits(self, name, sets, nhanes):
        train, holdout = sets
        model = th.stepwise(train, interactions=name == "pairs", test="classical")
        path, coefficients = (
            pd.read_csv(nhanes / f"{name}_{part}.csv") for part in ("path", "coef")
        )
        assert list(model.history["term"]) == list(path["term"])
        assert model.candidates == path["n_candidates"][0]
        for table, expected, fields in (
            (model.history, path, ["F", "p", "rss", "r2"]),
            (model.coefficients, coefficients, ["coef", "se", "t", "p"]),
        ):
            assert_allclose(table[fields], expected[fields], rtol=1e-8)
        expected = pd.read_csv(nhanes / "holdout_calibration.csv").iloc[int(name == "pairs")]
        assert_allclose(
            th.calibration(holdout.y, model.predict(holdout))[:2],
            [expected["calib_intercept"], expected["calib_slope"]],
        )
        robust = th.stepwise(train, interactions=name == "pairs")
        assert (
            1 - np.mean((holdout.y - robust.predict(holdout)) ** 2) / holdout.y.var()
            >= 0.95 * expected["r2"]
        )

    def test_the_reference_costs(self, sets, nhanes):
        expected = pd.read_csv(nhanes / "holdout_costs.csv")
        predicted = th.stepwise(sets[0], test="classical").predict(sets[1])
        table = th.costs(
            sets[1].y,
            predicted,
            positive=140,
            cutoffs=expected["cutoff"],
            false_positive=200,
            false_negative=2000,
        )
        assert_allclose(table.to_frame()[expected.columns], expected)
        assert table.cheapest == 120

    def test_the_raw_file(self, nhanes):
        readings = [f"BP{kind}{at}" for kind in ("Sys", "Dia") for at in (1, 2, 3)]
        train, holdout = th.read(
            nhanes / "raw.csv.gz", "BPSysAve", drop=[*readings, "BPDiaAve"]
        ).split()
        model = th.stepwise(train)
        assert model.terms[0] == "Age"
        assert th.Thresholdout(train, holdout, seed=0).query(th.R2(model)).low[0] > 0.2


@pytest.mark.parametrize(
    ("false_positives", "false_negatives", "cost"), [(83, 95, 206_600), (171, 23, 80_200)]
)
def test_the_cost_of_errors(false_positives, false_negatives, cost):
    counts = [10, false_positives, false_negatives, 300]
    table = th.costs(
        np.repeat([1, 0, 1, 0], counts),
        np.repeat([1, 1, 0, 0], counts),
        cutoffs=0.5,
        false_positive=200,
        false_negative=2000,
    )
    assert table.cost[0] == cost
    assert table.confusion().to_numpy().tolist() == [[10, false_negatives], [false_positives, 300]]
    assert (table.sensitivity[0], table.specificity[0]) == (
        10 / (10 + false_negatives),
        300 / (300 + false_positives),
    )


def test_the_calibration_curve(rng):
    predicted = rng.random(1000)
    y = 1 + 2 * predicted + rng.standard_normal(1000)
    curve = th.calibration(y, predicted, bins=4)
    assert_allclose([curve.slope, curve.intercept], np.polyfit(predicted, y, 1))
    assert_allclose(curve.observed, y[np.argsort(predicted)].reshape(4, -1).mean(1))


@pytest.mark.parametrize("reverse", [False, True])
def test_cross_validation_redoes_the_search(reverse, rng):
    data = th.Dataset(rng.standard_normal((200, 2000)), rng.standard_normal(200))
    result = th.cross_validate(data, 4, repeats=2, reverse=reverse, alpha=1e9, max_terms=5)
    assert [model.rows for model in result.models] == [50 if reverse else 150] * 8
    assert len({tuple(model.terms) for model in result.models}) == 8
    assert result.r2.mean() < 0 < min(model.r2 for model in result.models)
    assert np.isfinite(result.predictions).all()
