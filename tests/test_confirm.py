"""All runs are seeded, and a level passes if it is within sampling error of 5%."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import thresholdout as th
from helpers import genotypes, noise_sets
from simulations import confirmation_power


def confirmed(data, top=100, holdout=0.5, seed=0):
    train, held = data.split(holdout, seed=seed)
    return th.Thresholdout(train, held).confirm(th.screen(train).top(top)).confirmed.sum()


def assert_level(false_runs):
    assert np.count_nonzero(false_runs) <= stats.binom.isf(0.05, len(false_runs), 0.05)


TRAITS = {
    "normal": lambda rng, rows: rng.standard_normal(rows),
    "skewed": lambda rng, rows: rng.lognormal(0, 1.5, rows),
    "rare": lambda rng, rows: rng.random(rows) < 0.02,
}


@pytest.mark.parametrize("trait", TRAITS.values(), ids=list(TRAITS))
@pytest.mark.parametrize("frequency", [0.005, 0.3])
def test_level(trait, frequency, rng):
    X = rng.binomial(2, frequency, (1600, 300)).astype(np.int8)
    assert_level([confirmed(th.Dataset(X, trait(rng, 1600)), 30) for _ in range(200)])


@pytest.mark.parametrize("trait", TRAITS.values(), ids=list(TRAITS))
@pytest.mark.parametrize("trained", [50, 200])
def test_level_with_a_small_training_set_and_many_covariates(trait, trained, rng):
    rows, runs = 5000, []
    covariates = rng.standard_normal((rows, 10))
    X = rng.standard_normal((rows, 40)) + covariates @ rng.standard_normal((10, 40))
    for seed in range(100):
        y = trait(rng, rows) + covariates.sum(1) + 0.01 * rng.standard_normal(rows)
        runs.append(
            confirmed(th.Dataset(X, y, covariates=covariates), 10, 1 - trained / rows, seed)
        )
    assert_level(runs)


def test_level_with_a_rare_trait_and_rare_variants_in_one_population(rng):
    population = rng.random(3000) < 0.2
    X = rng.binomial(2, np.where(population, 0.05, 0.002)[:, None], (3000, 200))
    chance = np.where(population, 0.15, 0.005)
    assert_level(
        [
            confirmed(th.Dataset(X, rng.random(3000) < chance, covariates=population), 30)
            for _ in range(200)
        ]
    )


def test_level_with_groups(rng):
    groups = np.repeat(np.arange(200), rng.integers(1, 15, 200))
    X = rng.standard_normal((200, 200))[groups] + 0.5 * rng.standard_normal((len(groups), 200))
    traits = [rng.standard_normal(200)[groups] for _ in range(150)]
    assert_level([confirmed(th.Dataset(X, y, groups=groups), 20) for y in traits])
    assert np.mean([confirmed(th.Dataset(X, y), 20) > 0 for y in traits[:10]]) > 0.8
    assert confirmed(th.Dataset(X, traits[0] + X[:, 0], groups=groups), 1) == 1


def test_level_when_the_file_is_sorted(rng):
    y = np.arange(2000) < 1000
    assert_level([confirmed(th.Dataset(genotypes(rng, 2000, 20), y), 20) for _ in range(100)])


def test_power_is_near_that_of_a_holdout_spent_once():
    ours, once = confirmation_power(3.5, first=True, runs=200, columns=1000)
    assert once - 0.15 < ours <= once + 0.03
    assert confirmation_power(5, first=False, runs=100, rows=700, frequency=0.05)[0] > 0.69


def test_mouse_cd8_is_confirmed(mouse_matrix):
    assert min(confirmed(th.Dataset(*mouse_matrix), seed=seed) for seed in range(5)) >= 90


def test_a_shuffled_mouse_trait_is_not(mouse_matrix, rng):
    X, y = mouse_matrix
    assert_level([confirmed(th.Dataset(X, rng.permutation(y))) for _ in range(200)])


def test_a_column_is_charged_once_and_costs_no_overfit(rng):
    X = rng.standard_normal((2000, 30))
    X[:, 9] = 1
    train, holdout = th.Dataset(X, X[:, 3] - X[:, 5] + rng.standard_normal(2000)).split()
    guard = th.Thresholdout(train, holdout)
    first = guard.confirm([5, 9, 0, 3, 5])
    assert list(first.confirmed) == [True, False, False, True, True]
    assert guard.budget.nats == pytest.approx(np.log(16))  # KT: 1/2 * 3/4 * 1/6
    assert_array_equal(guard.confirm(["x3", "x0"]).hits, [3])
    assert guard.budget.nats == pytest.approx(np.log(16))
    assert guard.budget.remaining == 100
    assert len(guard.confirm([])) == 0


def test_the_direction_must_agree(rng):
    X = rng.standard_normal((2000, 1))
    guard = th.Thresholdout(th.Dataset(X[:1000], X[:1000, 0]), th.Dataset(X[1000:], -X[1000:, 0]))
    assert not guard.confirm([0])


def test_each_trait_has_its_own_verdicts(rng):
    X = rng.standard_normal((2000, 20))
    Y = X[:, [4, 7]] + rng.standard_normal((2000, 2))
    Y[::3, 1] = np.nan
    train, holdout = th.Dataset(X, Y).split()
    found, guard = th.screen(train), th.Thresholdout(train, holdout)
    assert [list(guard.confirm(own.top(3)).hits) for own in found.values()] == [[4], [7]]
    assert guard.query(th.Correlations(), trait="y1").best == 7
    with pytest.raises(ValueError, match="trait="):
        guard.confirm([4])


@pytest.mark.parametrize("measure", [th.Accuracy, th.AUC, th.LogLoss, th.SquaredError, th.R2])
def test_one_model_beats_another(measure, rng):
    X = rng.standard_normal((4000, 3))
    guard = th.Thresholdout(
        *th.Dataset(X, np.sign(X[:, 0] + X[:, 1] + rng.standard_normal(4000))).split(), seed=0
    )
    good, poor = th.Linear([0.45, 0.45, 0]), th.Linear([0.45, 0, 0.3])
    assert guard.confirm(measure(good, baseline=poor))
    assert not guard.confirm(measure([poor, good], baseline=good)).confirmed.any()
    with pytest.raises(ValueError, match="what must be beaten"):
        guard.confirm(measure(good))


def test_level_of_claims(rng):
    models = th.Linear(np.eye(5))
    assert_level(
        [
            th.Thresholdout(*noise_sets(rng), seed=seed)
            .confirm(th.Accuracy(models), than=0.5)
            .confirmed.any()
            for seed in range(300)
        ]
    )


def test_level_with_covariates_that_fill_much_of_the_holdout(rng):
    X, covariates = rng.standard_normal((400, 200)), rng.standard_normal((400, 90))
    assert_level(
        [
            confirmed(th.Dataset(X, rng.standard_normal(400), covariates=covariates), 20)
            for _ in range(150)
        ]
    )


def test_level_with_uneven_groups_and_covariates(rng):
    groups, runs = np.repeat(np.arange(400), [200] * 16 + [1] * 384), []
    for _ in range(80):
        X, y, covariates = (rng.standard_normal((400, width))[groups] for width in (40, 1, 3))
        runs.append(confirmed(th.Dataset(X, y, covariates=covariates, groups=groups), 20))
    assert_level(runs)
    with pytest.raises(ValueError, match="nested in the groups"):
        confirmed(
            th.Dataset(
                X, y[:, 0] + rng.random(len(y)), covariates=groups.astype(str), groups=groups
            )
        )


def test_a_shortlist_that_saw_the_holdout_gains_nothing(rng):
    X, runs = rng.standard_normal((500, 5000)), []
    for _ in range(60):
        data = th.Dataset(X, rng.standard_normal(500))
        shortlist = th.screen(data).top(20)
        runs.append(th.Thresholdout(*data.split()).confirm(shortlist).confirmed.any())
    assert_level(runs)


def _calls_that_fail_in_cases(rng, rows):
    age = rng.standard_normal(rows)
    y = 1.5 * age + rng.standard_normal(rows)
    X = rng.binomial(2, 1 / (1 + np.exp(-0.8 * age[:, None])), (rows, 20)).astype(float)
    X[(y > 0.5)[:, None] & (rng.random(X.shape) < 0.4)] = np.nan
    return X, y, age


def _a_curved_confounder(rng, rows):
    age = rng.standard_normal(rows)
    X = np.abs(age)[:, None] + rng.standard_normal((rows, 20))
    return X, np.abs(age) + rng.standard_normal(rows), age


def _a_curved_confounder_of_cases(rng, rows):
    X, y, age = _a_curved_confounder(rng, rows)
    return X, y > 1.5, age


def _only_the_spread_changes(rng, rows):
    X = rng.binomial(1, 0.3, (rows, 20)).astype(float)
    return X, (rng.lognormal(0, 1, rows) - np.exp(0.5)) * (1 + 2 * X[:, 0]), None


@pytest.mark.parametrize(
    "null",
    [
        _calls_that_fail_in_cases,
        _a_curved_confounder,
        _a_curved_confounder_of_cases,
        _only_the_spread_changes,
    ],
)
def test_the_level_holds_and_a_strong_effect_is_found(null, rng):
    """Seeded. At the nominal 5%, more than 5 of 40 has a chance of 1.4%."""
    false, true = 0, 0
    for _ in range(40):
        X, y, covariates = null(rng, 3000)
        real = rng.standard_normal(3000) + 0.3 * (y - y.mean()) / y.std()
        sets = th.Dataset(np.column_stack([X, real]), y, covariates=covariates).split()
        confirmed = th.Thresholdout(*sets).confirm(np.arange(21)).confirmed
        false, true = false + confirmed[:20].any(), true + confirmed[20]
    assert (false <= 5, true >= 38) == (True, True), (false, true)
