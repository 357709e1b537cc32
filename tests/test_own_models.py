"""The guard scores the user's own model on the user's own data, as scikit-learn would."""

import pickle

import dask.array
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import thresholdout as th

NUMBERS = ["float64", "float32", "int64", "int16", "uint8", "Float64", "Int32"]
LEVELS = {
    "integer categories": lambda codes: pd.Categorical(codes * 10),
    "text categories": lambda codes: pd.Categorical(np.array(["z", "b", "NA", "1.5"])[codes]),
    "text": lambda codes: np.array(["007", "7", "a b", "?"])[codes],
}
LABELS = [(0, 1), (-1, 1), ("no", "yes"), ("control", "case"), (False, True)]


def final(sets, query):
    return float(th.Thresholdout(*sets, restart=True).final(query))


def pipeline(last):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["home site"]), (SimpleImputer(), ["dose", "age"])
    )
    return make_pipeline(columns, last)


MODELS = {
    "pipeline": lambda: (pipeline(LinearRegression()), pipeline(LogisticRegression(max_iter=500))),
    "lightgbm": lambda: (
        kind(n_estimators=5, verbose=-1, n_jobs=1)
        for kind in (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier)
    ),
    "xgboost": lambda: (
        kind(n_estimators=5, enable_categorical=True, n_jobs=1)
        for kind in (xgboost.XGBRegressor, xgboost.XGBClassifier)
    ),
}


@pytest.mark.parametrize("library", MODELS)
@settings(max_examples=12)
@given(choose=st.data(), seed=st.integers(0, 99), dtype=st.sampled_from(NUMBERS))
def test_final_equals_scikit_learn(library, choose, seed, dtype):
    rng, is_pipeline = np.random.default_rng(seed), library == "pipeline"
    codes, dose = rng.integers(0, 4, 600), rng.integers(0, 9, 600)
    levels = choose.draw(st.sampled_from(list(LEVELS)[: 3 if is_pipeline else 2]))
    age = np.where(rng.random(600) < 0.1, np.nan, rng.standard_normal(600))
    frame = pd.DataFrame({"home site": LEVELS[levels](codes), "dose": dose, "age": age})
    frame = frame.astype({"dose": dtype}).set_index(rng.permutation(600))
    if is_pipeline and levels != "integer categories" and choose.draw(st.booleans()):
        frame = pl.from_pandas(frame)
    quantity = 3 * (codes % 2) + dose / 3 + rng.standard_t(2, 600)
    pair = np.array(choose.draw(st.sampled_from(LABELS[:1] if library == "xgboost" else LABELS)))
    regressor, classifier = MODELS[library]()

    sets = train, holdout = th.Dataset(frame, quantity).split()
    predicted = regressor.fit(train.frame, train.y).predict(holdout.frame).astype(float)
    for measure, oracle in (
        (th.R2, metrics.r2_score),
        (th.SquaredError, metrics.mean_squared_error),
        (th.AbsoluteError, metrics.mean_absolute_error),
    ):
        assert final(sets, measure(regressor)) == pytest.approx(oracle(holdout.y, predicted))

    sets = train, holdout = th.Dataset(frame, pair[(quantity > 3) * 1]).split()
    classifier.fit(train.frame, train.y)
    chance = classifier.predict_proba(holdout.frame)[:, 1]
    last = holdout.y == classifier.classes_[1]
    for measure, expected in (
        (th.Accuracy, classifier.score(holdout.frame, holdout.y)),
        (th.AUC, metrics.get_scorer("roc_auc")(classifier, holdout.frame, holdout.y)),
        (th.LogLoss, metrics.log_loss(last, chance)),
        (th.SquaredError, metrics.brier_score_loss(last, chance)),
    ):
        assert final(sets, measure(classifier)) == pytest.approx(expected, rel=1e-5)


def test_a_wild_holdout_row_is_not_clipped(rng):
    X, y = rng.standard_normal((2000, 1)), rng.standard_normal(2000)
    sets = _, holdout = th.Dataset(X, y).split()
    X[holdout.rows[:5]] = 1e4
    wild, tame = th.Linear([0.01]), th.Linear([0.0], 0.3)
    truth = metrics.mean_squared_error(holdout.y, wild.predict(holdout.X))
    assert final(sets, th.SquaredError(wild)) == pytest.approx(truth)
    assert not th.Thresholdout(*sets, restart=True).confirm(th.SquaredError(wild, baseline=tame))


def test_with_groups_a_measure_is_still_over_all_rows(rng):
    groups = np.repeat(np.arange(400), rng.integers(1, 20, 400))
    X = rng.standard_normal((len(groups), 1))
    y = X[:, 0] + rng.standard_normal(len(groups)) * np.bincount(groups)[groups] / 10
    sets = _, holdout = th.Dataset(X, y, groups=groups).split()
    truth = metrics.mean_absolute_error(holdout.y, holdout.X[:, 0])
    assert final(sets, th.AbsoluteError(th.Linear([1]))) == pytest.approx(truth)


def test_a_model_that_was_fitted_on_the_holdout_is_refused():
    data = th.simulate()
    model = th.stepwise(data)
    guard = th.Thresholdout(*th.Dataset(data.X, data.y).split())
    for seen in (model, pickle.loads(pickle.dumps(model))):
        with pytest.raises(ValueError, match="fitted on rows of the holdout"):
            guard.query(th.R2(seen))
    assert guard.budget.nats == 0


def test_a_packed_holdout_is_judged_on_its_own_cells(rng):
    X = rng.standard_normal((4000, 1))
    X[::3] = 0
    train, holdout = th.Dataset(X).split()
    guard = th.Thresholdout(train.pack(), holdout.pack())
    assert float(guard.final(lambda X, y: X == 0, bounds=(0, 1))) == (holdout.X == 0).mean()


@pytest.mark.parametrize(
    "storage",
    [np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array, dask.array.from_array],
)
def test_a_pickled_training_set_holds_no_holdout_cell(storage, rng):
    X, y = rng.standard_normal((200, 3)), rng.standard_normal(200)
    train, holdout = th.Dataset(storage(X), y, covariates=y**3).split()
    th.screen(train)
    pickled = pickle.dumps(train)
    held = [*X[holdout.rows].ravel(), *holdout.y, *holdout.y**3]
    assert not any(cell.tobytes() in pickled for cell in held)
    np.testing.assert_allclose(th.screen(pickle.loads(pickled)).t, th.screen(train).t)
    assert th.Thresholdout(pickle.loads(pickled), holdout).is_open


def test_correlations_cover_with_few_rows_and_many_covariates(rng):
    """False alarm: seeded."""
    missed = 0
    for _ in range(40):
        x, covariates = rng.standard_normal((5100, 1)), rng.standard_normal((5100, 10))
        y = 0.8 * x[:, 0] + 0.6 * rng.standard_normal(5100)
        sets = th.Dataset(x, y, covariates=covariates).split(np.arange(5100) >= 100)
        answer = th.Thresholdout(*sets, restart=True).final(th.Correlations())
        missed += not answer.low[0] <= 0.8 <= answer.high[0]
    assert missed <= 2
