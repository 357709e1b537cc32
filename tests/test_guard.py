import re
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import thresholdout as th
from helpers import first_is_positive, noise_sets, spend
from thresholdout.demo import SIZES, experiment


def coins(rng, means, rows=10_000):
    return th.Dataset(
        rng.permuted(np.arange(rows)[:, None] < np.round(np.multiply(means, rows)), axis=0)
    )


def test_the_reference_values(rng):
    train, holdout = (
        coins(rng, [0.5, 0.5, 0.6, 0.02, 0.7]),
        coins(rng, [0.51, 0.533, 0.503, 0.021, 0.656]),
    )
    guard = th.Thresholdout(train, holdout, threshold=0.02, step=0.01, noise=0)
    first = guard.query(lambda X, y: X[:, :4], bounds=(0, 1))
    assert guard.budget.nats == pytest.approx(12.817576, abs=1e-6)
    second = guard.query(lambda X, y: X[:, 4], bounds=(0, 1))
    assert guard.budget.nats == pytest.approx(17.381924, abs=1e-6)
    assert_allclose([*first.value, float(second)], [0.5, 0.53, 0.5, 0.02, 0.66])
    assert_allclose(
        [*first.low, *second.low], [0.462897, 0.507870, 0.477873, 0, 0.625805], atol=1e-6
    )
    assert_allclose(
        [*first.high, *second.high], [0.537103, 0.552063, 0.522127, 0.047079, 0.693206], atol=1e-6
    )
    assert list(first.source) == ["guess", "holdout", "holdout", "guess"]
    assert guard.budget.remaining == 97


@pytest.mark.parametrize("spread", [1, 3])
def test_the_variance_aware_interval_follows_its_formula(spread, rng):
    rows = 10_000
    trained, held = rng.standard_normal((rows, 1)), spread * rng.standard_normal((rows, 1))
    guard = th.Thresholdout(th.Dataset(trained), th.Dataset(held), threshold=0.2, noise=0)
    answer = guard.query(lambda X, y: X, bounds=(-30, 50))
    guess, level = trained.mean(), np.log(4 / 0.045)
    planned = 2 * trained.var() + (50 - guess) ** 2 / rows
    doublings = max(np.ceil(np.log2(np.mean((held - guess) ** 2) / planned)), 0)
    margin = 0.2 + np.sqrt(level * planned / (2 * rows)) * (1 + 2**doublings)
    assert doublings == spread - 1
    assert answer.low[0] == pytest.approx(guess - margin - (guess + 30) * level / rows)
    assert answer.high[0] == pytest.approx(guess + margin + (50 - guess) * level / rows)


def test_the_experiment():
    null, signal = experiment(runs=12)
    assert null.plain[:, 1, -1].mean() == pytest.approx(0.63, abs=0.01)
    assert null.plain[:, 2, -1].mean() == pytest.approx(0.5, abs=0.01)
    assert (null.guarded[:, 1] - null.guarded[:, 2]).max(axis=1).mean() <= 0.012
    assert null.overfits.mean() <= 22
    run, best = np.arange(12), signal.guarded[:, 1].argmax(axis=1)
    assert np.median(np.take(SIZES, best)) == 20
    assert signal.guarded[run, 2, best].mean() == pytest.approx(0.6, abs=0.01)
    low, high = signal.band[run, :, best].T
    assert low.min() > 0.5
    assert (high - low).mean() / 2 <= 0.06
    assert signal.confirmed[:, 0].mean() >= 18


def test_a_batch_that_exhausts_the_budget_returns_what_was_paid_for(rng):
    guard = th.Thresholdout(*noise_sets(rng), th.Budget(overfits=3))
    answers = spend(guard, 5)
    assert list(answers.answered) == [True] * 3 + [False] * 2
    assert np.isnan([answers.value[3:], answers.low[3:], answers.high[3:]]).all()
    assert "2 unanswered" in repr(answers)
    assert answers.to_frame()["overfit"].sum() == 3
    with pytest.raises(th.BudgetExhausted, match="3 overfits"):
        spend(guard)


def test_the_limit_on_queries(rng):
    guard = th.Thresholdout(*noise_sets(rng), th.Budget(queries=2))
    assert guard.query(th.Means()).answered.sum() == 2
    with pytest.raises(th.BudgetExhausted, match="2 queries"):
        guard.query(th.Means())


def test_noise_is_fresh_unless_seeded(rng):
    sets = noise_sets(rng)

    def answers(seed):
        guard = th.Thresholdout(*sets, noise=0.01, step=1e-9, seed=seed, restart=True)
        return [spend(guard, 40).value for _ in range(2)]

    assert_array_equal(answers(1), answers(1))
    assert len(np.unique([answers(None), answers(None), answers(1)])) > 230
    errors = (
        np.concatenate([answers(seed) for seed in range(20)], axis=None)
        - (sets[1].X[:, 0] > 0).mean()
    )
    assert stats.kstest(errors, stats.laplace(scale=0.01).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        (first_is_positive, {"bounds": (1, 0)}, "lower first"),
        (first_is_positive, {"bounds": (0, np.inf)}, "finite"),
        (first_is_positive, {}, "needs bounds"),
        (first_is_positive, {"bounds": (0, 1), "guess": [0.1, 0.2]}, "guess must"),
        (first_is_positive, {"bounds": (0, 1), "guess": np.nan}, "not a finite"),
        (lambda X, y: X.mean(), {"bounds": (0, 1)}, "shape"),
        (lambda X, y: X.T, {"bounds": (0, 1)}, "shape"),
        (lambda X, y: X[:, 0] == y[:, None], {"bounds": (0, 1)}, "shape"),
        (lambda X, y: y * np.nan, {"bounds": (0, 1)}, "NaN on every"),
        (lambda X, y: X.__imul__(2), {"bounds": (0, 1)}, "read-only"),
        (lambda X, y: (X - X.mean(0)) / X.std(0), {"bounds": (-4, 4)}, "not row-wise"),
        (
            lambda X, y: np.sign(X[:, 0] - np.median(X[:, 0])) == y,
            {"bounds": (0, 1)},
            "not row-wise",
        ),
        (lambda X, y: stats.zscore(X[:, 0]) > 2.5, {"bounds": (0, 1)}, "not row-wise"),
        (lambda X, y: stats.rankdata(X[:, 0]) / len(X), {"bounds": (0, 1)}, "not row-wise"),
        (th.Correlations([7]), {}, "no column 7"),
        (th.Correlations, {}, "instance"),
        (th.Accuracy(th.Linear(np.ones(4))), {}, "for 4 columns"),
        (th.Accuracy(lambda X: X[:, 0]), {}, "needs labels"),
        ("accuracy", {}, "a query is"),
    ],
)
def test_a_bad_query_spends_nothing(query, options, message, rng):
    guard = th.Thresholdout(*noise_sets(rng))
    with pytest.raises((ValueError, TypeError), match=message):
        guard.query(query, **options)
    assert (guard.budget.answered, guard.budget.nats) == (0, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("poison", [np.inf, -np.inf, np.nan, 3e38])
@pytest.mark.parametrize("grouped", [False, True])
def test_no_holdout_value_causes_a_warning_or_an_uncharged_error(
    poison, dtype, grouped, rng, capfd
):
    from sklearn.linear_model import LogisticRegression

    X, y, covariates = (
        rng.standard_normal((800, 4)).astype(dtype),
        rng.integers(0, 2, 800) * 1.0,
        rng.standard_normal(800),
    )
    X[400:420], X[400:, 3], y[430:435], covariates[440:445] = poison, poison, poison, poison
    groups = np.arange(800) // 2 if grouped else np.full(800, None)
    train, holdout = (
        th.Dataset(X[at], y[at], covariates=covariates[at], groups=groups[at] if grouped else None)
        for at in np.split(np.arange(800), 2)
    )
    fitted, own = LogisticRegression().fit(train.X, train.y), th.stepwise(train, force=[0, 3])
    guard = th.Thresholdout(train, holdout, th.Budget(None))

    def fussy(X, y):
        if not (abs(X) < 10).all():
            warnings.warn("a strange row", stacklevel=1)
            raise ValueError(X)
        return X[:, 0]

    measures = [
        th.Accuracy,
        th.LogLoss,
        th.SquaredError,
        th.R2,
        th.Calibration,
        *([] if grouped else [th.AUC]),
    ]
    asks = [partial(guard.query, measure(model)) for measure in measures for model in (fitted, own)]
    asks += [partial(guard.query, query) for query in (th.Correlations(), th.Means())]
    asks += [partial(guard.query, fussy, bounds=(-3, 3)), partial(guard.confirm, [0, 1, 2, 3])]
    with warnings.catch_warnings(record=True, action="always") as seen:
        for ask in [*asks, partial(guard.confirm, th.R2(own, baseline=fitted))]:
            before, said = guard.budget.nats, ""
            try:
                answer = ask()
                if isinstance(answer, th.Answers):
                    assert not np.isnan([answer.value, answer.low, answer.high]).any()
            except ValueError as error:
                said = str(error) + repr(error.__context__)
            assert guard.budget.nats > before
            assert not said or re.fullmatch(r".* failed on rows of the holdout\D*None", said)
    assert not seen
    assert capfd.readouterr() == ("", "")


class TestRowsThatAFunctionCannotHandle:
    @pytest.fixture
    def sets(self, rng):
        trained, held = rng.random((2, 500, 1))
        held[::7] = -1
        return th.Dataset(trained), th.Dataset(held)

    @staticmethod
    def picky(X, y):
        assert (X >= 0).all()
        return X[:, 0]

    def test_a_failure_is_a_charged_error(self, sets):
        guard = th.Thresholdout(*sets)
        with pytest.raises(ValueError, match="picky failed on rows of the holdout"):
            guard.query(self.picky, bounds=(0, 1))
        assert list(guard.budget.history()["event"]) == ["failure"]
        assert guard.budget.nats > np.log(2)

    def test_a_private_guard_gives_them_the_worst_value(self, sets):
        """False alarm: below 1e-9."""
        guard = th.Thresholdout(*sets, th.Budget(1, epsilon=30, delta=1e-6))
        answer = guard.query(self.picky, bounds=(0, 1), guess=0.99)
        assert float(answer) == pytest.approx(sets[1].X.clip(0).mean(), abs=0.06)

    def test_nan_leaves_a_row_out(self, sets):
        guard, held = th.Thresholdout(*sets), sets[1].X
        answer = guard.final(lambda X, y: np.where(X < 0, np.nan, X), bounds=(0, 1))
        assert float(answer) == pytest.approx(held[held >= 0].mean())


class TestNullDataDoesNotDrainTheBudget:
    @pytest.mark.parametrize(
        ("carriers", "cases"), [(0.3, 0.5), (0.001, 0.01), (0.005, 0.01), (0.02, 0.03)]
    )
    def test_columns(self, carriers, cases, rng):
        X = rng.integers(0, 2**16, (4000, 100_000), np.uint16) < carriers * 2**16
        guard = th.Thresholdout(*th.Dataset(X, rng.random(4000) < cases).split(), seed=0)
        answers = guard.query(th.Correlations())
        assert answers.answered.all()
        assert guard.budget.spent <= 10
        assert guard.budget.nats < 150

    def test_single_queries(self, rng):
        X = np.asfortranarray(rng.integers(0, 2, (4000, 10_000), np.uint8))
        guard = th.Thresholdout(th.Dataset(X[:2000]), th.Dataset(X[2000:]), seed=0)
        for column in range(10_000):
            guard.query(lambda X, y, column=column: X[:, column], bounds=(0, 1))
        assert guard.budget.spent <= 15


class TestAccidents:
    def test_shared_rows(self, rng):
        X, y = rng.standard_normal((400, 100)), rng.standard_normal(400)
        data = th.Dataset(X, y)
        pairs = [
            (data, data),
            th.Dataset(np.vstack([X] * 3), np.tile(y, 3)).split(),
            (data.split(seed=1)[0], data.split(seed=2)[1]),
            (th.Dataset(X[:201], y[:201]), th.Dataset(np.asfortranarray(X[200:]), y[200:])),
            (th.Dataset(X[:300] > 2, y[:300] > 0), th.Dataset(X[200:] > 2, y[200:] > 0)),
        ]
        for pair in pairs:
            with pytest.raises(ValueError, match=r"share \d+ row"):
                th.Thresholdout(*pair)

    @pytest.mark.parametrize("columns", [1, 4, 12, 20])
    def test_rows_that_are_equal_by_chance_pass(self, columns, rng):
        for _ in range(20):
            sets = [th.Dataset(rng.integers(0, 2, (rows, columns))) for rows in (900, 300)]
            assert th.Thresholdout(*sets).budget.remaining == 100

    @pytest.mark.parametrize("label", ["ids", "groups"])
    def test_shared_labels(self, label, rng):
        sets = [
            th.Dataset(rng.random((100, 2)), **{label: np.arange(100) + start}) for start in (0, 99)
        ]
        with pytest.raises(ValueError, match=f"share {label}: '99'"):
            th.Thresholdout(*sets)

    def test_searching_a_held_dataset(self, rng):
        data = th.Dataset(rng.standard_normal((400, 3)), rng.standard_normal(400))
        train, holdout = data.split()
        guard = th.Thresholdout(train, holdout)
        for search in (th.screen, th.stepwise, th.cross_validate):
            for held in (
                holdout,
                data,
                data.split(seed=1)[0],
                holdout.split()[0],
                th.Dataset(holdout.X, holdout.y),
            ):
                with pytest.raises(ValueError, match="a guard holds"):
                    search(held)
            search(train)
        guard.release()
        assert len(th.screen(data)) == 3
        with pytest.raises(RuntimeError, match="released"):
            spend(guard)

    def test_a_second_guard(self, rng):
        train, holdout = noise_sets(rng)
        guard = th.Thresholdout(train, holdout)
        spend(guard)
        with pytest.raises(ValueError, match="restart its account"):
            th.Thresholdout(train, th.Dataset(holdout.X, holdout.y), th.Budget())
        budget = th.Thresholdout(train, holdout, guard.budget).budget
        del guard
        with pytest.raises(ValueError, match="restart its account"):
            th.Thresholdout(train, holdout)
        assert th.Thresholdout(train, holdout, budget).budget.remaining == 99

    def test_sets_that_do_not_match(self, rng):
        def table(*names):
            return th.Dataset(pd.DataFrame({name: rng.random(60) for name in names}))

        with pytest.raises(ValueError, match="only one has 'b', 'c'"):
            th.Thresholdout(table("a", "b"), table("a", "c"))
        with pytest.raises(ValueError, match="2 columns, and the holdout 3"):
            th.Thresholdout(th.Dataset(rng.random((60, 2))), th.Dataset(rng.random((60, 3))))
        train, holdout = table("a", "b"), table("b", "a")
        assert_allclose(
            th.Thresholdout(train, holdout).final(th.Means(bounds=(0, 1))).value,
            holdout.X.mean(0)[::-1],
        )


class TestGroups:
    def test_splits_keep_groups_whole(self, rng):
        groups = rng.integers(0, 90, 1000)
        parts = th.Dataset(rng.random((1000, 2)), groups=groups).split(0.3, reserve=0.2)
        assert sorted(group for part in parts for group in set(part.groups)) == list(range(90))

    def test_the_group_is_the_unit(self, rng):
        groups = np.repeat(np.arange(400), rng.integers(1, 30, 400))
        X = rng.random((400, 1))[groups]
        train, holdout = th.Dataset(X, groups=groups).split()
        alone = [th.Dataset(np.unique(part.X)[:, None]) for part in (train, holdout)]
        for query, options in ((th.Means(bounds=(0, 1)), {}), (lambda X, y: X, {"bounds": (0, 1)})):
            one, other = (
                th.Thresholdout(*sets, noise=0, restart=True).query(query, **options)
                for sets in ((train, holdout), alone)
            )
            assert_allclose([one.value, one.low, one.high], [other.value, other.low, other.high])

    def test_too_few_are_reported_at_once(self, rng):
        X = rng.random((1200, 2))
        with pytest.raises(ValueError, match="too few groups"):
            th.Thresholdout(*th.Dataset(X, groups=np.arange(1200) % 8).split())
        with pytest.warns(UserWarning, match=r"only 3\d groups"):
            th.Thresholdout(*th.Dataset(X, groups=np.arange(1200) % 72).split())


class TestPrivacy:
    @pytest.mark.parametrize(("overfits", "epsilon"), [(10, 0.3116), (100, 0.8539), (1000, 2.7669)])
    def test_the_check_values(self, overfits, epsilon):
        budget = th.Budget(overfits, epsilon=epsilon, delta=1e-6)
        assert budget.each_epsilon == pytest.approx(0.01, rel=1e-3)

    def test_noise_is_raised_to_the_sensitivity(self, rng):
        """False alarm: below 1e-9."""
        sets = noise_sets(rng, rows=20_000, columns=1)
        guard = th.Thresholdout(
            *sets, th.Budget(1000, epsilon=2.7669, delta=1e-6), noise=1e-9, step=1e-6
        )
        errors = spend(guard, 1000).value - (sets[1].X > 0).mean()
        assert np.abs(errors).mean() == pytest.approx(1 / 20_000 / 0.01, rel=0.22)

    def test_what_it_refuses(self, rng):
        sets, budget = noise_sets(rng), th.Budget(10, epsilon=1, delta=1e-6)
        guard, model = th.Thresholdout(*sets, budget), th.Linear(np.ones(5))
        for refused in (
            lambda: th.Thresholdout(*sets, budget, seed=1),
            lambda: th.Thresholdout(*sets, budget, noise=0),
            lambda: guard.confirm([0]),
            lambda: guard.final(th.Means()),
            lambda: guard.query(th.AUC(model)),
            lambda: budget.raise_limits(20),
            lambda: th.Budget(epsilon=1),
        ):
            with pytest.raises(ValueError, match="private"):
                refused()
        assert guard.query(th.Correlations()).answered.all()


def test_a_reserved_shard_gives_an_exact_final_figure(rng):
    train, holdout, reserved = th.Dataset(rng.standard_normal((5000, 2))).split(0.4, reserve=0.2)
    working = th.Thresholdout(train, holdout)
    spend(working, 50)
    guard = th.Thresholdout(train, reserved)
    answer = guard.final(first_is_positive, bounds=(0, 1))
    assert float(answer) == pytest.approx((reserved.X[:, 0] > 0).mean(), abs=1e-12)
    assert answer.high[0] - answer.low[0] == pytest.approx(
        2 * np.sqrt(np.log(4 / 0.045) / 2000), rel=0.01
    )
    with pytest.raises(th.BudgetExhausted, match="closed"):
        spend(guard)


def test_plan_foresees_the_width(rng):
    guard = th.Thresholdout(*noise_sets(rng, rows=10_000), seed=0)
    answer = guard.query(first_is_positive, bounds=(0, 1))
    assert th.plan(10_000).half_width == pytest.approx(
        (answer.high[0] - answer.low[0]) / 2, rel=0.01
    )
    later = th.plan(10_000, queries=100_000, overfits=30)
    assert 0.13 < later.half_width < 0.18
    assert th.plan(half_width=later.half_width, queries=100_000, overfits=30).rows == 10_000
