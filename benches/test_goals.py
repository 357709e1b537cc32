"""The headline jobs, each through the public API."""

import tracemalloc
from itertools import starmap

import numpy as np
import opendp.prelude as dp
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import sparse
from sklearn.feature_selection import r_regression

import peers
import thresholdout as th
from peers import close, normal, rng
from thresholdout import noise

ROWS, COLUMNS = 5000, 100_000
y = rng.standard_normal(ROWS).astype(np.float32)


def time_only(function):
    """For a peer that does only part of the job, and so has no result to compare."""
    return lambda: (function(), None)[1]


@pytest.mark.parametrize("order", "CF")
def test_screen_f32(race, order):
    X = normal(ROWS, COLUMNS, order=order)
    rivals = {
        "bare y @ X": (time_only(lambda: y @ X), 1 / 1.1),
        "scikit-learn": (lambda: peers.t_of_r(r_regression(X, y), ROWS), 15),
    }
    race(lambda: th.screen(th.Dataset(X, y)).t, rivals, close, rounds=10)


def test_new_guard_and_correlations(race):
    sets = normal(ROWS, COLUMNS), y, normal(ROWS, COLUMNS), y[::-1].copy()
    goals = {
        "plain NumPy": (peers.numpy_sums, 10),
        "blocked NumPy": (peers.blocked_sums, 5),
        "Numba": (peers.numba_sums, 1),
    }
    race(
        lambda: (
            th.Thresholdout(th.Dataset(*sets[:2]), th.Dataset(*sets[2:]))
            .query(th.Correlations())
            .value
        ),
        {
            name: (lambda sums=sums: peers.guarded_correlations(sums, *sets), goal)
            for name, (sums, goal) in goals.items()
        },
        peers.same_answers,
        rounds=10,
    )


@pytest.mark.parametrize("order", "CF")
def test_screen_int8(race, order):
    X = rng.integers(0, 3, ROWS * COLUMNS, np.int8).reshape(ROWS, COLUMNS, order=order)
    close(th.screen(th.Dataset(X, y)).t[:500], peers.numpy_t(X[:, :500].astype(float), y))
    rival = time_only(lambda: peers.blocked_product(X, y))
    race(
        lambda: th.screen(th.Dataset(X, y)).t,
        {"blocked NumPy, product alone": (rival, 5)},
        rounds=10,
    )


def test_screen_packed(race, note):
    X = normal(ROWS, COLUMNS)
    packed = th.Dataset(X, y).pack()
    change = np.abs(th.screen(packed).t - peers.numpy_t(X, y)).max()
    note(f"largest change in t: {change:.3f}")
    assert change < 0.06
    race(lambda: th.screen(packed).t, {"bare y @ X on f32": (lambda: y @ X, 3.5)}, rounds=10)


def test_noise_draw(race):
    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    laplace, zeros = dp.m.make_laplace(*space, scale=2.0**20), [0] * 50_000
    race(
        lambda: noise.laplace(len(zeros)),
        {"OpenDP": (lambda: laplace(zeros), 50)},
        items=len(zeros),
    )


def test_noise_threshold_test(race):
    # How far null queries lie from the default threshold, in noise scales.
    margins = 10 * 2**0.5 * (4.4 - np.abs(rng.standard_normal(1_000_000)))
    rival = (lambda: rng.laplace(size=len(margins)), 2)
    race(lambda: noise.exceeds(margins), {"NumPy's unsafe draw": rival}, items=len(margins))


@pytest.mark.parametrize("test", ["robust", "classical"])
def test_stepwise_50_steps(race, test):
    X = normal(ROWS, COLUMNS)
    target = X[:, rng.choice(COLUMNS, 50, replace=False)] @ rng.uniform(0.15, 0.4, 50) + y
    rival = (lambda: peers.forward_columns(X, target, 50), 3)
    race(
        lambda: th.stepwise(th.Dataset(X, target), test=test, max_terms=50).terms,
        {"incremental NumPy": rival},
        assert_equal,
        rounds=3,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("columns", [1500, 208])
def test_stepwise_pairs_20_steps(race, note, columns, dtype):
    X = normal(1232, columns, dtype)
    target = (X[:, :20] * X[:, 100:120]) @ np.linspace(1, 0.4, 20) + y[:1232]

    def ours():
        return th.stepwise(th.Dataset(X, target), interactions=True, max_terms=20).terms

    race(
        ours,
        {
            "NumPy, one X'DX a step": (
                lambda: peers.forward_pairs(X, target, 20),
                2 if columns > 1000 else None,
            )
        },
        assert_equal,
        rounds=3,
    )
    tracemalloc.start()
    ours()
    note(f"peak memory of arrays: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("how", ["select", "query"])
def test_accuracy_of_50_models(race, order, how):
    sets = [normal(10_000, 10_000, order=order) for _ in range(2)]
    W = np.zeros((10_000, 50), np.float32)
    for weights in W.T:
        weights[rng.choice(10_000, 20, replace=False)] = rng.standard_normal(20)
    # Labels that the models predict unequally well, so that a wrong answer would show.
    sets = [(X, np.sign(X @ (W @ np.linspace(0, 1, 50, dtype=np.float32) ** 4))) for X in sets]
    used, models = np.flatnonzero(W.any(1)), [th.Linear(weights) for weights in W.T]
    guard = th.Thresholdout(*(th.Dataset(*part) for part in sets), th.Budget(None))

    def correct(X, labels):
        chosen = X.take(used, axis=1) if order == "C" else X[:, used]
        return (chosen @ W[used] > 0) == (labels > 0)[:, None]

    # Every round would widen the next, and its answers grow coarser, so a new guard is checked.
    fresh = th.Thresholdout(*(th.Dataset(*part) for part in sets), restart=True)
    assert_allclose(fresh.query(th.Accuracy(models)).value, correct(*sets[1]).mean(0), atol=0.008)
    race(
        lambda: getattr(guard, how)(th.Accuracy(models)),
        {"NumPy on the columns used": (lambda: peers.guarded_rows(*starmap(correct, sets)), 2)},
    )


def test_one_small_query(race, note):
    # The two sets nearly agree, so that neither guard calls an overfit by chance.
    matrices = [normal(10_000, 10, np.float64) for _ in range(2)]
    sets = [
        (X, np.sign(X[:, 0]) * np.where(np.arange(10_000) < 7000 + at, 1, -1))
        for at, X in enumerate(matrices)
    ]
    guard = th.Thresholdout(*(th.Dataset(*part) for part in sets), th.Budget(None))

    def query(X, y):
        return np.sign(X[:, 0]) == y

    # A function's first query also checks that it is row-wise, which would size the rounds wrongly.
    guard.query(query, bounds=(0, 1))
    own, best = race(
        lambda: float(guard.query(query, bounds=(0, 1))),
        {"the step in NumPy": lambda: peers.guarded_rows(*(query(*part) for part in sets))},
        peers.same_answers,
        rounds=10,
    )
    note(f"{1e6 * (own - min(best.values())):.0f} us more, where the goal is at most 100")


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_screen_sparse(race, form):
    X = sparse.random_array((20_000, COLUMNS), density=0.01, format=form, rng=rng)
    target = rng.standard_normal(20_000)

    def whole_job():
        squares = type(X)((X.data**2, X.indices, X.indptr), X.shape)
        return peers.t_of_sums(X.sum(0), squares.sum(0), peers.standard(target, float) @ X, 20_000)

    race(
        lambda: th.screen(th.Dataset(X, target)).t,
        {"SciPy, product alone": time_only(lambda: target @ X), "SciPy, the same t": whole_job},
        close,
    )


def test_durable_batch(race, tmp_path):
    sets = th.Dataset(normal(400, COLUMNS), y[:400]).split()
    durable, passing = (
        th.Thresholdout(*sets, th.Budget(None, ledger=path), restart=True)
        for path in (tmp_path / "a.db", None)
    )
    race(
        lambda: durable.query(th.Correlations()).value,
        {"the same in memory": lambda: passing.query(th.Correlations()).value},
        peers.same_answers,
        rounds=15,
    )


def test_one_commit(race, tmp_path):
    durable, passing = th.Budget(ledger=tmp_path / "a.db"), th.Budget()
    race(durable.raise_limits, {"the same in memory": passing.raise_limits})


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("order", "CF")
def test_first_release_on_a_ledger(race, order, dtype, tmp_path):
    X = normal(ROWS, COLUMNS, order=order).astype(dtype, copy=False)
    train, holdout = th.Dataset(X, y), th.Dataset(normal(100, COLUMNS), y[:100])
    budget = th.Budget(None, ledger=tmp_path / "a.db")
    race(
        lambda: th.Thresholdout(train, holdout, budget).query(th.Means([0])),
        {"one screen": (lambda: th.screen(th.Dataset(X, y)), 0.5)},
    )


@pytest.mark.parametrize("shape", [(50_000, 5003), (1000, 300_007), (400_000, 701)], ids=str)
def test_screen_of_other_large_shapes(race, shape):
    X, target = normal(*shape), normal(shape[0], 1)[:, 0]
    close(th.screen(th.Dataset(X, target)).t[:500], peers.numpy_t(X[:, :500], target))
    rival = time_only(lambda: target @ X), 1 / 1.1
    race(lambda: th.screen(th.Dataset(X, target)).t, {"bare y @ X": rival}, rounds=10)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "order"), [((100, 300_000), "C"), ((10**6, 30), "F")], ids=str)
def test_screen_short_or_narrow(race, shape, order, dtype):
    X, target = normal(*shape, dtype, order), rng.standard_normal(shape[0])
    rival = lambda: peers.numpy_t(X, target), 2
    race(lambda: th.screen(th.Dataset(X, target)).t, {"NumPy": rival}, close, rounds=10)
