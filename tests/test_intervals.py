"""Each measure equals scikit-learn's, and its interval is narrow and holds. All runs are seeded."""

from functools import partial

import numpy as np
import pytest
from scipy import special
from sklearn import metrics

import thresholdout as th


def two_labels(rng, rows, z):
    y = rng.random(rows) < special.expit(1.3 * z - 0.5)
    return y * 1, *special.expit(1.3 * z - 0.5 + [[0.3], [0.6]] * rng.standard_normal((2, rows)))


def four_labels(rng, rows, z):
    scores = rng.standard_normal((rows, 4)) + np.outer(z, [1, 0, 0, -1]) + [0, 1, 0.5, 0]
    y = (scores + rng.gumbel(size=scores.shape)).argmax(1)
    return y, *special.softmax(scores + 0.5 * rng.standard_normal((2, rows, 4)), axis=2)


def quantity(rng, rows, z):
    return 1e6 + z + rng.standard_normal(rows), *(1e6 + z + 0.3 * rng.standard_normal((2, rows)))


def called(chances):
    return (chances > 0.5) * 1 if chances.ndim == 1 else chances.argmax(1)


MACRO = {"average": "macro"}
# The data, our measure, scikit-learn's, and what turns probabilities into what both want.
MEASURES = {
    "accuracy": (two_labels, th.Accuracy, metrics.accuracy_score, called),
    "F1": (two_labels, th.F1, metrics.f1_score, called),
    "precision": (two_labels, th.Precision, metrics.precision_score, called),
    "recall of 0": (
        two_labels,
        partial(th.Recall, positive=0),
        partial(metrics.recall_score, pos_label=0),
        called,
    ),
    "balanced": (two_labels, th.BalancedAccuracy, metrics.balanced_accuracy_score, called),
    "AUC": (two_labels, th.AUC, metrics.roc_auc_score, np.asarray),
    "log loss": (two_labels, th.LogLoss, metrics.log_loss, np.asarray),
    "Brier": (two_labels, th.Brier, metrics.brier_score_loss, np.asarray),
    "macro F1": (four_labels, th.F1, partial(metrics.f1_score, **MACRO), called),
    "macro precision": (
        four_labels,
        th.Precision,
        partial(metrics.precision_score, **MACRO),
        called,
    ),
    "micro F1": (
        four_labels,
        partial(th.F1, average="micro"),
        partial(metrics.f1_score, average="micro"),
        called,
    ),
    "balanced of 4": (four_labels, th.BalancedAccuracy, metrics.balanced_accuracy_score, called),
    "top 2": (four_labels, th.TopK, metrics.top_k_accuracy_score, np.asarray),
    "AUC of 4": (
        four_labels,
        th.AUC,
        partial(metrics.roc_auc_score, multi_class="ovr"),
        np.asarray,
    ),
    "log loss of 4": (four_labels, th.LogLoss, metrics.log_loss, np.asarray),
    "Brier of 4": (four_labels, th.Brier, metrics.brier_score_loss, np.asarray),
    "R2": (quantity, th.R2, metrics.r2_score, np.asarray),
    "RMSE": (quantity, th.RMSE, metrics.root_mean_squared_error, np.asarray),
    "MAE": (quantity, th.AbsoluteError, metrics.mean_absolute_error, np.asarray),
}
DESIGNS = ["plain", "paired", "weights and a slice", "groups"]


def sample(name, design, rng, rows):
    """A guard's final answer, and scikit-learn's value on the same rows."""
    draw, measure, oracle, convert = MEASURES[name]
    z, groups, options, weights = rng.standard_normal(rows), None, {}, np.ones(rows)
    if design == "groups":
        groups = np.repeat(np.arange(rows), rng.integers(1, 8, rows))[:rows]
        # The size of a group goes with its values, so a mean of groups' means would be wrong.
        z = z[groups] * np.bincount(groups)[groups] / 5
    y, *predicted = draw(rng, rows, z)
    own, other = map(convert, predicted)
    if design == "weights and a slice":
        options = {"weights": np.exp(z / 3), "where": z > -0.5}
        weights = options["weights"] * options["where"]
    if design == "paired":
        options = {"baseline": th.Predictions(other)}
    guard = th.Thresholdout(None, th.Dataset(None, y, groups=groups), seed=int(rng.integers(2**31)))

    def expected():
        value = partial(oracle, y, sample_weight=weights)
        return value(own) - (value(other) if design == "paired" else 0)

    return guard.final(measure(th.Predictions(own), **options)), expected


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("name", MEASURES)
def test_the_value_is_scikit_learns_and_the_interval_holds(name, design, rng):
    """At the nominal 5%, more than 8 misses of 60 has a chance of 0.3%."""
    answers, expected = zip(*(sample(name, design, rng, 1500) for _ in range(60)), strict=True)
    value, low, high = np.array([[a.value[0], a.low[0], a.high[0]] for a in answers]).T
    assert value[0] == pytest.approx(expected[0](), rel=1e-8)
    assert np.count_nonzero((low > value.mean()) | (high < value.mean())) <= 8
    # Parts at a divided level are the widest: up to eight of them, with no errors cancelling.
    in_parts = MEASURES[name][0] is four_labels or design != "plain"
    assert np.median(high - low) / 3.92 < (9 if in_parts else 2) * value.std()


@pytest.mark.parametrize(
    ("name", "design", "most"),
    [
        *((name, "plain", 1.3) for name in ("accuracy", "log loss", "F1", "AUC", "R2")),
        ("AUC", "paired", 1.7),
    ],
)
def test_a_final_interval_is_nearly_an_ordinary_one(name, design, most, rng):
    answers = [sample(name, design, rng, 5000)[0] for _ in range(400)]
    value, low, high = np.array([[a.value[0], a.low[0], a.high[0]] for a in answers]).T
    assert 0.95 < np.mean(high - low) / 3.92 / value.std() < most
    assert np.mean((low > value.mean()) | (high < value.mean())) < 0.07


def test_a_perfect_score_on_few_rows_is_not_certain():
    y = np.arange(100) % 2
    for weights in (None, 1 + y):
        guard = th.Thresholdout(None, th.Dataset(None, y), restart=True, seed=0)
        answer = guard.final(th.Accuracy(th.Predictions(y), weights=weights))
        # An accuracy of 0.964 gives 100 of 100 one time in forty.
        assert 0.8 < answer.low[0] <= 0.025 ** (1 / 100)


def test_labels_that_training_lacks_count_as_in_scikit_learn(rng):
    y, predicted = rng.choice(list("abc"), (2, 600))
    y[-40:], y[-10:] = "d", "e"
    sets = th.Dataset(None, y).split(np.arange(600) >= 300)
    answer = th.Thresholdout(*sets).final(th.F1(th.Predictions(predicted)))
    assert float(answer) == pytest.approx(metrics.f1_score(y[300:], predicted[300:], **MACRO))


def test_weights_and_slices_by_name_and_by_function():
    frame = th.simulate().frame.assign(y=th.simulate().y, w=lambda own: own["x3"].abs())
    train, holdout = th.Dataset(frame, "y").split()
    measure = th.RMSE(lambda X: X["x0"], weights="w", where=lambda X: X["x1"] > 0)
    kept = frame.iloc[holdout.rows].query("x1 > 0")
    expected = metrics.root_mean_squared_error(kept["y"], kept["x0"], sample_weight=kept["w"])
    guard = th.Thresholdout(train, holdout)
    with pytest.raises(ValueError, match="not negative"):
        guard.query(th.RMSE(lambda X: X["x0"], weights="x3"))
    assert guard.budget.nats == 0
    assert float(guard.final(measure)) == pytest.approx(expected)


def test_a_stray_label_lowers_a_macro_interval_with_its_value(rng):
    y = rng.integers(0, 3, 3000)
    predicted = np.where(rng.random(3000) < 0.02, 7, y)
    guard, measure = th.Thresholdout(None, th.Dataset(None, y)), th.F1(th.Predictions(predicted))
    assert not guard.confirm(measure, than=0.8)
    answer = guard.final(measure)
    assert float(answer) == pytest.approx(metrics.f1_score(y, predicted, **MACRO))
    assert answer.low[0] < float(answer) < answer.high[0] <= 0.75


def test_heavy_rows_that_only_training_has_shown_widen_the_interval(rng):
    y, heavy = rng.integers(0, 2, 5100), (np.arange(5100) % 100 == 0) & (np.arange(5100) < 5000)
    guard = th.Thresholdout(*th.Dataset(None, y).split(np.arange(5100) >= 5000))
    answer = guard.final(th.Accuracy(th.Predictions(y ^ heavy), weights=1 + 99 * heavy))
    assert answer.low[0] < 0.5 < float(answer)


def test_a_rare_confident_miss_is_not_taken_for_an_improvement(rng):
    """The sharp model is truly the worse, by misses that a holdout often lacks."""
    wins = 0
    for seed in range(40):
        y, missed = rng.integers(0, 2, 2000), rng.random(2000) < 0.001
        sharp, mild = (th.Predictions(abs((y ^ missed) - doubt)) for doubt in (1e-6, 0.004))
        guard = th.Thresholdout(None, th.Dataset(None, y), seed=seed)
        wins += bool(guard.confirm(th.LogLoss(sharp, baseline=mild)))
    assert wins == 0


@pytest.mark.parametrize("measure", [th.RMSE, th.AbsoluteError, th.R2])
def test_a_small_holdout_keeps_finite_intervals_and_the_scale_of_its_values(measure, rng):
    y, own, _ = (0.01 * (part - 1e6) for part in quantity(rng, 300, rng.standard_normal(300)))
    exact = float(th.Thresholdout(None, th.Dataset(None, y)).final(measure(th.Predictions(own))))
    guard = th.Thresholdout(None, th.Dataset(None, y), seed=0)
    answers = [guard.query(measure(th.Predictions(own))) for _ in range(12)]
    assert np.isfinite([answers[0].low, answers[0].high]).all()
    last = answers[-1]
    assert abs(float(last) - exact) < (last.high[0] - last.low[0]) / 8 < 20 * exact


def test_values_that_hardly_vary_keep_a_narrow_interval(rng):
    """Two labels have one squared distance from their midpoint, up to rounding."""
    y = rng.choice([-1.0, 1.0], 2000)
    own = th.Predictions(0.5 * y + 0.5 * rng.standard_normal(2000))
    for seed in range(40):
        guard = th.Thresholdout(None, th.Dataset(None, y), seed=seed, restart=True)
        assert guard.final(th.R2(own)).low[0] > 0.4
    biased = th.AbsoluteError(th.Predictions(y + 100 + 1e-9 * rng.random(2000)))
    assert th.Thresholdout(None, th.Dataset(None, y), restart=True).final(biased).low[0] > 99


def test_models_that_mostly_differ_by_rounding_keep_a_finite_interval(rng):
    y, own = rng.standard_normal((2, 3000))
    other = own + np.where(np.arange(3000) % 300, 1e-15, 1.0)
    measure = th.AbsoluteError(th.Predictions(own), baseline=th.Predictions(other))
    for seed in range(10):
        answer = th.Thresholdout(None, th.Dataset(None, y), seed=seed, restart=True).final(measure)
        assert -0.03 < answer.low[0] < 0 < answer.high[0] < 0.03
