import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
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
