"""Choosing among models, and what that costs. All runs are seeded."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn import metrics
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ParameterGrid
from sklearn.tree import DecisionTreeClassifier

import thresholdout as th
from simulations import boosting, hill_climber
from thresholdout.sklearn import GuardSearch

ROWS = 5000
PLAIN = 1.96 * np.sqrt(0.75 * 0.25 / ROWS)


def labels_only(y, seed=0, **options):
    return th.Thresholdout(None, th.Dataset(None, y), th.Budget(**options), seed=seed, restart=True)


def classifiers(rng, accuracies):
    """Labels, and models that share most of their errors."""
    y, shared = rng.integers(0, 2, ROWS), rng.standard_normal((ROWS, 1))
    hardness = 0.97 * shared + 0.243 * rng.standard_normal((ROWS, len(accuracies)))
    return y, y[:, None] ^ (hardness > stats.norm.ppf(accuracies))


def half_width(answer):
    return float(np.squeeze(answer.high - answer.low)) / 2


@pytest.mark.parametrize(
    ("measure", "score"),
    [
        (th.AUC, metrics.roc_auc_score),
        (th.LogLoss, lambda y, p: -metrics.log_loss(y, p)),
        (th.R2, metrics.r2_score),
    ],
)
def test_the_pick_is_that_of_a_plain_holdout(measure, score, rng):
    z = rng.standard_normal(ROWS)
    y = rng.random(ROWS) < special.expit(z)
    chances = special.expit(z[:, None] + 0.5 * rng.standard_normal((ROWS, 30)))
    choice = labels_only(y).select(measure(th.Predictions(chances)))
    scores = [score(y, own) for own in chances.T]
    assert (choice.index, choice.name) == (np.argmax(scores), f"model {np.argmax(scores)}")
    assert abs(choice.value) == pytest.approx(abs(max(scores)), abs=half_width(choice) / 4)
    assert float(labels_only(y).final(measure(choice.model))) == pytest.approx(abs(max(scores)))
    assert labels_only(y).query(measure(th.Predictions(chances))).best == choice.index


def test_a_choice_among_200_is_cheap_and_narrow(rng):
    found = []
    for seed in range(10):
        truth = np.linspace(0.7, 0.75, 200)
        y, predicted = classifiers(rng, truth)
        guard = labels_only(y, seed)
        choice = guard.select(th.Accuracy(th.Predictions(predicted)))
        assert choice.low <= truth[choice.index] <= choice.high
        found.append([half_width(choice) / PLAIN, guard.budget.nats])
    width, nats = np.mean(found, axis=0)
    assert (2 < width < 2.6, np.log(200) < nats < 11.5) == (True, True)
    assert th.plan(ROWS, select=200).half_width * np.sqrt(0.75) == pytest.approx(
        width * PLAIN, 0.08
    )


def test_challengers_one_at_a_time(rng):
    found = []
    for seed in range(6):
        truth = rng.uniform(0.7, 0.75, 200)
        y, predicted = classifiers(rng, truth)
        guard, standing, at = labels_only(y, seed), None, None
        for new, own in enumerate(predicted.T):
            baseline = None if standing is None else standing.model
            if choice := guard.select(th.Accuracy(th.Predictions(own), baseline=baseline)):
                standing, at = choice, new
        assert standing.low <= truth[at] <= standing.high
        plain = truth[(predicted == y[:, None]).mean(0).argmax()]
        found.append([(plain - truth[at]) / PLAIN * 1.96, half_width(standing) / PLAIN])
    lost, width = np.mean(found, axis=0)
    assert (lost < 0.3, width < 5) == (True, True)


def test_a_lost_challenge_tells_nothing_else(rng):
    y, predicted = classifiers(rng, [0.75, 0.7, 0.8])
    standing, worse, better = map(th.Predictions, predicted.T)
    guard = labels_only(y)
    choice = guard.select(th.Accuracy([worse, standing], baseline=standing))
    assert (choice.improved, choice.index, choice.model) == (False, None, standing)
    assert np.isnan([choice.value, choice.low, choice.high]).all()
    assert (guard.budget.spent, guard.budget.nats) == (0, pytest.approx(np.log(2)))
    assert guard.budget.history()[["value", "half_width"]].isna().all(axis=None)
    choice = guard.select(th.Accuracy({"worse": worse, "better": better}, baseline=standing))
    assert (choice.name, choice.model) == ("better", better)
    assert choice.value == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(("gains", "losses", "improved"), [(55, 44, True), (54, 45, False)])
def test_the_lead_must_be_one_standard_error_of_the_difference(gains, losses, improved):
    y = np.arange(1000) % 2
    old, new = y ^ (np.arange(1000) < gains), y ^ (np.arange(1000) >= 1000 - losses)
    difference = (new == y) * 1 - (old == y)
    assert (difference.mean() > stats.sem(difference)) == improved
    measure = th.Accuracy(th.Predictions(new), baseline=th.Predictions(old))
    assert labels_only(y).select(measure).improved == improved


def test_the_lead_in_auc_is_judged_by_its_own_standard_error(rng):
    """With no true lead, a z of 1 is passed 16% of the time."""
    wins = 0
    for seed in range(200):
        y = rng.random(300) < 0.3
        old, new = map(th.Predictions, y + rng.standard_normal(300) + rng.standard_normal((2, 300)))
        wins += labels_only(y, seed).select(th.AUC(new, baseline=old)).improved
    assert 20 <= wins <= 45


def test_full_queries_cost_no_more_than_cutting_the_holdout(rng):
    """The guesses are those of models that memorise. The parts' intervals hold at once."""
    y, predicted = classifiers(rng, rng.uniform(0.72, 0.78, 100))
    sets = th.Dataset(None, np.tile(y, 2)).split(np.arange(2 * ROWS) >= ROWS)
    guard = th.Thresholdout(*sets, th.Budget(None), seed=0)
    widths = [
        half_width(guard.query(th.Accuracy(th.Predictions(np.append(y, own)))))
        for own in predicted.T
    ]
    for count, most in ((10, 1.15), (100, 1)):
        cut = PLAIN / 1.96 * np.sqrt(count) * stats.norm.isf(0.025 / count)
        assert widths[count - 1] < most * cut
    assert guard.budget.nats < 4.2 * 100


def test_an_answer_does_not_favour_a_training_score(rng):
    errors = []
    for seed in range(150):
        y, flips = rng.integers(0, 2, 2000), rng.random(2000) < np.repeat([0.22, 0.25], 1000)
        sets = th.Dataset(None, y).split(np.arange(2000) >= 1000)
        answer = th.Thresholdout(*sets, seed=seed).query(th.Accuracy(th.Predictions(y ^ flips)))
        errors.append(float(answer) - (1 - flips[1000:].mean()))
    assert abs(np.mean(errors)) < 0.1 * np.sqrt(0.75 * 0.25 / 1000)


def test_the_best_of_mixed_answers_is_no_flattering_echo():
    rows = np.arange(10_000)[:, None]
    sets = th.Dataset(rows < [7000, 5000]), th.Dataset(rows[::-1] < [6600, 6800])
    guard = th.Thresholdout(*sets, threshold=0.05, step=0.001, noise=0)
    answers = guard.query(lambda X, y: X, bounds=(0, 1))
    assert (list(answers.source), answers.value.argmax()) == (["guess", "holdout"], 0)
    assert answers.best == 1


@pytest.mark.parametrize("analyst", [boosting, hill_climber])
def test_an_analyst_fools_a_plain_holdout_and_not_the_intervals(analyst):
    gain, _, held = analyst(0, plain=True)
    assert (gain > 0.05, held) == (True, False)
    for seed in range(2):
        gain, half, held = analyst(seed)
        # The analyst has gained enough that an interval which ignored the past would fail.
        assert (held, gain > 0.04, half < 0.35) == (True, True, True)


def test_the_chosen_output_is_a_model_of_its_own():
    train, holdout = th.Dataset(th.simulate().frame, th.simulate().y, covariates=["x9"]).split()
    guard = th.Thresholdout(train, holdout)
    for several in (th.stepwise(train).nested(), th.screen(train).score([1, 2, 8])):
        choice = guard.select(th.SquaredError(several))
        np.testing.assert_allclose(
            choice.model.predict(train), several.predict(train)[:, choice.index]
        )
    choice = guard.select(th.R2(lambda X: X[["x5", "x0"]].to_numpy()))
    assert (choice.model(train.frame) == train.frame["x0"]).all()


def test_what_is_learnt_outlasts_the_process(rng, tmp_path):
    y, predicted = classifiers(rng, [0.75] * 4)
    one = labels_only(y)
    for own in map(th.Predictions, predicted.T):
        other = labels_only(y, ledger=tmp_path / "a.db")
        assert one.select(th.Accuracy(own)).low == other.select(th.Accuracy(own)).low
    assert one.budget.nats == other.budget.nats
    foreseen = one.budget.widening
    assert f"about {foreseen:.1f} times" in one.budget.summary()
    assert half_width(one.query(th.Accuracy(own))) / PLAIN == pytest.approx(foreseen, rel=0.2)


def test_a_search_picks_as_a_plain_holdout_would():
    train, holdout = th.simulate(binary=True).split()
    guard, grid = th.Thresholdout(train, holdout), {"max_depth": [1, 3, 5, None]}
    tree = DecisionTreeClassifier(random_state=0)
    search = GuardSearch(tree, grid, guard, th.AUC).fit()
    fitted = (DecisionTreeClassifier(random_state=0, **own) for own in ParameterGrid(grid))
    scorer = metrics.get_scorer("roc_auc")
    scores = [scorer(own.fit(train.X, train.y), holdout.X, holdout.y) for own in fitted]
    assert (search.best_index_, guard.budget.answered) == (np.argmax(scores), 1)
    assert scorer(search.best_estimator_, holdout.X, holdout.y) == max(scores)
    assert (search.predict(train.X) == search.best_estimator_.predict(train.X)).all()
    with pytest.raises(ValueError, match="will see the holdout"):
        search.fit(np.vstack([train.X, holdout.X]), np.append(train.y, holdout.y))


def test_models_can_be_judged_with_no_training_set():
    train, holdout = th.Dataset(pd.DataFrame(th.simulate().X), th.simulate().y > 0).split()
    models = [
        kind().fit(train.frame, train.y) for kind in (ExtraTreesClassifier, LogisticRegression)
    ]
    guard = th.Thresholdout(None, holdout)
    assert guard.select(th.LogLoss(models)).model is models[1]
    with pytest.raises(ValueError, match="needs training rows"):
        guard.query(th.Means())
    with pytest.raises(ValueError, match="failed on rows of the holdout"):
        guard.query(th.AUC(lambda X: stats.rankdata(X[0])))


def test_a_private_guard_refuses_what_its_noise_does_not_cover():
    guard = th.Thresholdout(*th.simulate(binary=True).split(), th.Budget(9, epsilon=9, delta=1e-6))
    model = th.Linear([1], columns=[0])
    for refused in (th.F1(model), th.RMSE(model), th.Accuracy(model, where=lambda X: X[:, 1] > 0)):
        with pytest.raises(ValueError, match="private"):
            guard.query(refused)
    with pytest.raises(ValueError, match="private"):
        guard.select(th.Accuracy(model))
    assert guard.budget.nats == 0
    for measure in (th.Accuracy, th.Brier, th.R2, th.LogLoss, th.Calibration):
        assert guard.query(measure(model)).answered.all()


def test_a_replay_knows_its_baseline():
    guard = th.Thresholdout(*th.simulate(binary=True).split())
    junk, one, both = (th.Linear(np.ones(len(at)), columns=at) for at in ([5], [0], [0, 1]))
    assert guard.select(th.AUC(one, baseline=junk), replay="key")
    with pytest.raises(th.LedgerError, match="another query"):
        guard.select(th.AUC(one, baseline=both), replay="key")
