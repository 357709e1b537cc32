"""Each measure's exact holdout value, against scikit-learn's or NumPy's."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import metrics
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

import thresholdout as th


def exact(sets, query):
    return th.Thresholdout(*sets, restart=True).final(query)


@pytest.fixture
def labelled(rng):
    X = rng.standard_normal((6000, 4))
    return th.Dataset(
        X, np.where(X[:, 0] + X[:, 1] + rng.logistic(size=6000) > 0.5, "yes", "no")
    ).split()


@pytest.fixture
def numeric(rng):
    X = rng.standard_normal((6000, 4))
    return th.Dataset(X, 100 + X @ [1, 0.5, 0.3, 0] + 1.5 * rng.standard_normal(6000)).split()


@pytest.mark.parametrize("estimator", [LogisticRegression(), GaussianNB()])
def test_classifiers(estimator, labelled):
    train, holdout = labelled
    model, X, y = estimator.fit(train.X, train.y), holdout.X, holdout.y
    chance = model.predict_proba(X)[:, 1]
    assert float(exact(labelled, th.Accuracy(model))) == pytest.approx(model.score(X, y))
    assert float(exact(labelled, th.AUC(model))) == pytest.approx(metrics.roc_auc_score(y, chance))
    assert float(exact(labelled, th.LogLoss(model))) == pytest.approx(metrics.log_loss(y, chance))
    cost = exact(labelled, th.Cost(model, [0.2, 0.5], false_positive=1, false_negative=5))
    assert_allclose(
        cost.value * len(y),
        th.costs(y, chance, cutoffs=[0.2, 0.5], false_positive=1, false_negative=5).cost,
    )


def test_three_labels(rng):
    X = rng.standard_normal((2000, 3))
    sets = train, holdout = th.Dataset(
        X, np.array(list("abc"))[(X + rng.random(X.shape)).argmax(1)]
    ).split()
    model = LogisticRegression().fit(train.X, train.y)
    assert float(exact(sets, th.Accuracy(model))) == pytest.approx(
        model.score(holdout.X, holdout.y)
    )
    assert float(exact(sets, th.LogLoss(model))) == pytest.approx(
        metrics.log_loss(holdout.y, model.predict_proba(holdout.X))
    )


@pytest.mark.parametrize("estimator", [LinearRegression(), DecisionTreeRegressor(max_depth=3)])
def test_regressors(estimator, numeric):
    train, holdout = numeric
    model = estimator.fit(train.X[:, :2], train.y)
    predicted = model.predict(holdout.X[:, :2])
    for measure, oracle in (
        (th.SquaredError, metrics.mean_squared_error),
        (th.AbsoluteError, metrics.mean_absolute_error),
        (th.R2, metrics.r2_score),
    ):
        answer = exact(numeric, measure(model, columns=[0, 1]))
        assert float(answer) == pytest.approx(oracle(holdout.y, predicted), rel=1e-12)
        assert not answer.clipped
    assert "clipped" in repr(exact(numeric, th.SquaredError(model, columns=[0, 1], bounds=(0, 1))))
    line = exact(numeric, th.Calibration(model, columns=[0, 1])).value[:2]
    assert_allclose(line, np.polyfit(predicted, holdout.y, 1)[::-1], rtol=0.15)


def test_a_batch_of_linear_models(labelled, rng):
    W = sparse.random_array((4, 6), density=0.6, rng=rng).toarray() - 0.1
    expected = ((labelled[1].X @ W > 0) == (labelled[1].y == "yes")[:, None]).mean(0)
    for models in ([th.Linear(w) for w in W.T], th.Linear(W), th.Linear(sparse.csc_array(W))):
        assert_allclose(exact(labelled, th.Accuracy(models)).value, expected)
    assert list(
        exact(labelled, th.AUC({"one": th.Linear(W[:, 0]), "two": lambda X: X[:, 0]})).names
    ) == ["one", "two"]


def test_correlations_and_means(rng):
    X, covariates = rng.standard_normal((2000, 5)), rng.uniform(-1, 1, (2000, 2))
    X[:, 1] += covariates[:, 0]
    X[:, 4] = 7
    y = X[:, 0] + 2 * covariates[:, 0] + rng.standard_normal(2000)
    sets = train, holdout = th.Dataset(X, y, covariates=covariates).split()
    design = np.column_stack([np.ones(2000), covariates])
    clipped = np.clip(X, train.X.min(0), train.X.max(0))[:, :4]
    u, r = (
        v - design @ np.linalg.lstsq(design[train.rows], v[train.rows])[0]
        for v in (clipped, y[:, None])
    )
    products = (
        u
        / u[train.rows].std(0)
        * np.clip(r, r[train.rows].min(), r[train.rows].max())
        / r[train.rows].std()
    )
    assert_allclose(
        exact(sets, th.Correlations()).value, [*products[holdout.rows].mean(0), 0], atol=1e-9
    )
    echo = th.Thresholdout(*sets, threshold=9, restart=True).query(th.Correlations([1, 0]))
    assert_allclose(echo.value, th.screen(train).r[[1, 0]])
    assert_allclose(exact(sets, th.Means()).value, [*clipped[holdout.rows].mean(0), 7])


def test_a_paired_difference_is_far_narrower(numeric):
    one, other = th.Linear([1, 0.5, 0.3, 0], 100), th.Linear([1, 0.5, 0.2, 0], 100)
    alone, paired = (
        exact(numeric, th.SquaredError([one, other])),
        exact(numeric, th.SquaredError(one, baseline=other)),
    )
    assert float(paired) == pytest.approx(alone.value[0] - alone.value[1], abs=1e-4)
    assert paired.high[0] - paired.low[0] < (alone.high[0] - alone.low[0]) / 5


def test_an_out_of_fold_guess_can_save_the_overfit(labelled):
    train, _ = labelled
    model = ExtraTreesClassifier(20, random_state=0).fit(train.X, train.y)
    guard = th.Thresholdout(*labelled, seed=0, threshold=0.03)
    assert guard.query(th.Accuracy(model)).overfit[0]
    unseen = cross_val_predict(model, train.X, train.y)
    assert not guard.query(th.Accuracy(model, out_of_fold=5)).overfit[0]
    assert float(guard.query(th.Accuracy(model, out_of_fold=unseen))) == (unseen == train.y).mean()


def test_a_memorised_loss_is_not_clipped_to_nothing(numeric):
    train, holdout = numeric
    model = DecisionTreeRegressor(random_state=0).fit(train.X, train.y)
    truth = metrics.mean_squared_error(holdout.y, model.predict(holdout.X))
    assert float(exact(numeric, th.SquaredError(model))) == pytest.approx(truth, rel=0.03)
    assert float(exact(numeric, th.R2(model))) == pytest.approx(
        1 - truth / holdout.y.var(), abs=0.08
    )


def test_auc_of_a_holdout_with_one_label_is_a_charged_error(labelled, rng):
    guard = th.Thresholdout(labelled[0], th.Dataset(rng.standard_normal((99, 4)), ["no"] * 99))
    with pytest.raises(ValueError, match="leave the measure undefined"):
        guard.query(th.AUC(th.Linear([1, 1, 0, 0])))
    assert guard.budget.nats > 0


def test_a_model_that_was_fitted_on_a_frame_gets_one(rng):
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    frame = pd.DataFrame({"kind": rng.choice(list("abc"), 900), "size": rng.random(900)})
    y = (frame["kind"] == "a") + frame["size"] + rng.random(900)
    sets = train, holdout = th.Dataset(frame, y).split()
    columns = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(columns, LinearRegression()).fit(frame.iloc[train.rows], train.y)
    truth = metrics.mean_absolute_error(holdout.y, model.predict(frame.iloc[holdout.rows]))
    assert float(exact(sets, th.AbsoluteError(model))) == pytest.approx(truth)


def test_a_model_that_fails_on_new_rows_gets_no_credit(rng):
    sets = train, _ = th.Dataset(rng.random((2000, 1)), rng.standard_normal(2000)).split()
    known = dict(zip(train.X[:, 0], train.y, strict=True))
    with pytest.raises(ValueError, match="failed on rows of the holdout"):
        exact(sets, th.R2(lambda X: [known[x] for x in X[:, 0]]))


def test_a_small_training_set_does_not_skew_a_ratio(rng):
    for _ in range(30):
        x = rng.standard_normal((10_200, 1))
        y = 0.9 * x[:, 0] + 0.19**0.5 * rng.standard_normal(10_200)
        answer = exact(th.Dataset(x, y).split(0.98), th.Correlations())
        assert answer.low[0] <= 0.9 <= answer.high[0] <= 1


def test_log_loss_needs_probabilities(labelled):
    model = LogisticRegression().fit(labelled[0].X, labelled[0].y)
    assert_allclose(
        exact(labelled, th.LogLoss(model.predict_proba)), exact(labelled, th.LogLoss(model))
    )
    with pytest.raises(ValueError, match="needs probabilities"):
        exact(labelled, th.LogLoss(model.decision_function))


def test_the_lower_word_as_positive_equals_a_target_that_is_recoded(labelled):
    train, holdout = labelled
    recoded = [th.Dataset(side.X, side.y == "no") for side in labelled]
    model, other = (LogisticRegression(tol=1e-9).fit(own.X, own.y) for own in (train, recoded[0]))
    prices = {"false_positive": 1, "false_negative": 7}
    chances = model.predict_proba(holdout.X)[:, 0]
    _, fp, fn, _ = metrics.confusion_matrix(holdout.y == "no", chances >= 0.2).ravel()
    cost = exact(labelled, th.Cost(model, 0.2, positive="no", **prices))
    assert float(cost) == pytest.approx((fp + 7 * fn) / len(holdout))
    assert_allclose(
        exact(labelled, th.Calibration(model, positive="no")).value,
        exact(recoded, th.Calibration(other)).value,
        atol=1e-5,
    )
    assert th.costs(holdout.y, chances, cutoffs=0.2, positive="no", **prices).cost == fp + 7 * fn
    slope = th.calibration(holdout.y, chances, positive="no").slope
    assert slope == pytest.approx(np.polyfit(chances, holdout.y == "no", 1)[0])
    with pytest.raises(ValueError, match="pass positive='no'"):
        th.costs(holdout.y, chances, **prices)
    with pytest.raises(ValueError, match="pass positive='no'"):
        th.calibration(holdout.y, chances)
    with pytest.raises(ValueError, match="either label"):
        exact(labelled, th.Cost(th.Predictions(chances), 0.2, positive="no", **prices))
    with pytest.raises(ValueError, match="one of two words"):
        exact(labelled, th.Calibration(model, positive="No"))


def test_an_answer_names_the_positive_label_and_counts_misspelt_ones(labelled):
    calls = th.Predictions(["yse", "yse", *labelled[1].y[2:]])
    named, counted = exact(labelled, th.F1(calls)).notes
    assert "'yes'" in named
    assert counted.endswith(": 2 predictions")
