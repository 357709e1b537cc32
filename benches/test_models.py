"""Choosing among predictions, and one interval."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

import thresholdout as th

rng = np.random.default_rng(0)
MEASURES = {
    "AUC": (th.AUC, metrics.roc_auc_score),
    "LogLoss": (th.LogLoss, metrics.log_loss),
    "F1": (th.F1, metrics.f1_score),
}


def predictions(name, rows, models):
    z = rng.standard_normal(rows)
    y = (rng.random(rows) < special.expit(z)) * 1
    chances = special.expit(z[:, None] + 0.5 * rng.standard_normal((rows, models)))
    return y, (chances > 0.5) * 1 if name == "F1" else chances


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize(("rows", "models"), [(100_000, 200), (3001, 37)])
def test_select(race, name, rows, models):
    (measure, score), (y, predicted) = MEASURES[name], predictions(name, rows, models)
    guard = th.Thresholdout(None, th.Dataset(None, y), th.Budget(None))
    pick = np.argmin if name == "LogLoss" else np.argmax
    columns = np.ascontiguousarray(predicted.T)
    race(
        lambda: guard.select(measure(th.Predictions(predicted))).index,
        {"scikit-learn in a loop": (lambda: pick([score(y, own) for own in columns]), 5)},
        np.testing.assert_equal,
        rounds=3,
    )


# The bootstrap's fastest form: each takes all resamples at once.
STATISTICS = {
    "Accuracy": lambda y, p, axis: (y == p).mean(axis),
    "LogLoss": lambda y, p, axis: -np.log(np.abs(p - (y == 0))).mean(axis),
    "F1": lambda y, p, axis: 2 * (y * p).sum(axis) / (y.sum(axis) + p.sum(axis)),
    "R2": lambda y, p, axis: 1 - np.square(y - p).mean(axis) / y.var(axis),
    "AUC": lambda y, p, axis: (
        ((stats.rankdata(p, axis=axis) * y).sum(axis) / (ones := y.sum(axis)) - (ones + 1) / 2)
        / (y.shape[axis] - ones)
    ),
}


@pytest.mark.parametrize("name", STATISTICS)
def test_value_and_interval(race, name):
    y, predicted = predictions("F1" if name == "Accuracy" else name, 10_000, 1)
    data = th.Dataset(None, y)

    def ours():
        guard = th.Thresholdout(None, data, restart=True)
        answer = guard.final(getattr(th, name)(th.Predictions(predicted)))
        return answer.low[0], answer.high[0]

    def bootstrap():
        options = {"n_resamples": 1000, "paired": True, "method": "percentile", "batch": 20}
        return stats.bootstrap(
            (y, predicted[:, 0]), STATISTICS[name], **options
        ).confidence_interval

    def nearly_the_same(ours, theirs):
        np.testing.assert_allclose(ours, theirs, atol=(theirs[1] - theirs[0]) / 2)

    race(ours, {"scipy.stats.bootstrap": (bootstrap, 20)}, nearly_the_same, rounds=3)
