import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import thresholdout as th
from thresholdout.sklearn import (
    GuardScorer,
    ScreenSelector,
    SearchStopped,
    StepwiseClassifier,
    StepwiseRegressor,
)


@parametrize_with_checks([StepwiseRegressor(), StepwiseClassifier(), ScreenSelector()])
def test_the_estimators_follow_the_conventions(estimator, check):
    check(estimator)


def search(rng, budget=None, **options):
    X = rng.standard_normal((1200, 400))
    train, holdout = th.Dataset(X, X[:, :5].sum(1) + rng.standard_normal(1200)).split()
    scorer = GuardScorer(th.Thresholdout(train, holdout, budget, seed=0))
    grid = GridSearchCV(
        make_pipeline(ScreenSelector(), Ridge()),
        {"screenselector__k": [1, 5, 200, 400]},
        scoring=scorer,
        cv=scorer.cv,
        **options,
    )
    return scorer, lambda: grid.fit(train.X, train.y)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_grid_search_is_charged_in_full(jobs, rng):
    scorer, fit = search(rng, n_jobs=jobs)
    with joblib.parallel_config(backend="threading"):
        fitted = fit()
    assert fitted.best_params_ == {"screenselector__k": 5}
    assert scorer.guard.budget.answered == len(scorer.answers) == 4
    assert len(pickle.dumps(fitted)) < 100_000


def test_an_exhausted_budget_stops_the_search(rng):
    with pytest.raises(SearchStopped, match="spent"):
        search(rng, th.Budget(queries=2))[1]()


def test_worker_processes_are_refused(rng):
    with pytest.raises(SearchStopped, match="threads"):
        search(rng, n_jobs=2)[1]()


def test_a_search_on_all_rows_is_refused(rng):
    with pytest.raises(ValueError, match="see the holdout"):
        search(rng)[0].cv.split(np.ones((1200, 400)))


def test_a_frame_with_text(rng):
    frame = pd.DataFrame({"kind": rng.choice(list("abc"), 300), "size": rng.random(300)})
    y = np.where(frame["kind"] == "b", "yes", "no")
    assert StepwiseClassifier().fit(frame, y).score(frame, y) == 1


@pytest.mark.parametrize("labels", [[0, 1, 2], ["a", "b", "c"], [10.0, 20.0, 30.0]])
def test_the_selector_finds_a_class_in_the_middle(labels, rng):
    X, codes = rng.standard_normal((300, 40)), rng.integers(0, 3, 300)
    X[:, 7] += codes == 1
    selector = ScreenSelector(1).fit(X, np.array(labels)[codes])
    assert selector.get_support(indices=True).tolist() == [7]
    np.testing.assert_allclose(selector.scores_**2, f_classif(X, codes)[0])


def test_a_selector_that_saw_the_holdout_is_refused(rng):
    X, y = rng.standard_normal((600, 100)), rng.standard_normal(600)
    early = ScreenSelector(5).fit(X, y)
    train, holdout = th.Dataset(X, y).split()
    guard = th.Thresholdout(train, holdout)
    leaky = make_pipeline(early, Ridge().fit(early.transform(train.X), train.y))
    with pytest.raises(ValueError, match="fitted on rows of the holdout"):
        guard.query(th.R2(pickle.loads(pickle.dumps(leaky))))
    guard.query(th.R2(make_pipeline(ScreenSelector(5), Ridge()).fit(train.X, train.y)))


def test_the_regressors_coefficients_are_in_the_order_of_its_columns(rng):
    X = rng.standard_normal((500, 6))
    fitted = StepwiseRegressor().fit(X, X[:, 4] - 2 * X[:, 1] + rng.standard_normal(500))
    assert np.flatnonzero(fitted.coef_).tolist() == [1, 4]
    np.testing.assert_allclose(X @ fitted.coef_ + fitted.intercept_, fitted.predict(X))
    frame = pd.DataFrame({"site": rng.choice([*"abc"], 500), "dose": X[:, 0]})
    fitted = StepwiseRegressor().fit(frame, 3 * (frame.site == "b") + frame.dose + X[:, 1] / 9)
    assert fitted.terms_ == ["site", "dose", "site=b"]
    np.testing.assert_allclose(fitted.coef_, [0, 1, 3], atol=0.05)


@pytest.mark.parametrize("k", [2, None])
def test_the_selector_keeps_whole_columns_of_text(k, rng):
    frame = pd.DataFrame(
        {
            "code": rng.integers(0, 100, 900).astype(str),
            "site": pd.Categorical(rng.choice([*"abc"], 900)),
            "noise": rng.standard_normal(900),
            "dose": rng.standard_normal(900),
            "name": np.arange(900).astype(str),
        }
    )
    y = (frame.site == "b") + frame.dose + rng.standard_normal(900)
    kept = ScreenSelector(k).set_output(transform="pandas").fit_transform(frame, y)
    pd.testing.assert_frame_equal(kept, frame[["site", "dose"]])


def test_a_pipeline_keeps_the_text_of_a_frame(rng):
    frame = pd.DataFrame(rng.standard_normal((500, 5))).add_prefix("x")
    frame["plan"] = rng.choice(["basic", "full"], 500)
    y = frame.x3 + 2 * (frame.plan == "full") + 0.1 * rng.standard_normal(500)
    pipeline = make_pipeline(ScreenSelector(2), StepwiseRegressor()).fit(frame, y)
    pd.testing.assert_frame_equal(pipeline[0].transform(frame), frame[["x3", "plan"]])
    assert pipeline.score(frame, y) > 0.99
