"""Every storage and instruction set, against NumPy in f64."""

import multiprocessing
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import thresholdout as th
from helpers import STORAGES, filled, genotypes, ols_t
from thresholdout.guard.digests import Digests
from thresholdout.matrix import sources
from thresholdout.matrix.sums import Request

every_storage = pytest.mark.parametrize("make", STORAGES.values(), ids=list(STORAGES))


@every_storage
@pytest.mark.usefixtures("_every_instruction_set")
def test_sums_and_scores(make, rng, tmp_path):
    for at, (rows, columns) in enumerate([(1, 1), (3, 70), (17, 1), (131, 33), (600, 17)]):
        X = genotypes(rng, rows, columns, missing=0.02 * (rows > 100))
        (tmp_path / str(at)).mkdir()
        matrix = make(X, np.ones(rows), tmp_path / str(at)).design.matrix
        for chosen in (
            None,
            np.flatnonzero((rng.random(rows) < 0.4) | (np.arange(rows) == rows - 1)),
        ):
            part = X if chosen is None else X[chosen]
            weights = rng.standard_normal((3, len(part)))
            centred = filled(part) - filled(part).mean(0)
            close = {"rtol": 1e-5, "atol": 1e-4}

            assert_allclose(
                matrix.sums(chosen, Request(weights[:1])).linear.T, weights[:1] @ centred, **close
            )
            sums = matrix.sums(chosen, Request(weights, 2, extremes=True, rough=1))
            assert_array_equal(sums.count, (~np.isnan(part)).sum(0))
            assert_allclose(sums.centre, filled(part).mean(0), **close)
            assert_allclose(sums.squares, (centred**2).sum(0), **close)
            assert_allclose([sums.least, sums.greatest], [centred.min(0), centred.max(0)], **close)
            assert_allclose(sums.linear.T, weights @ centred, **close)
            assert_allclose(sums.quadratic.T, weights[:2] @ centred**2, **close)

            some = rng.permutation(columns)[:9]
            centre, low, high = (np.full(len(some), value) for value in (0.7, 0.25, 1.5))
            clipped = np.nan_to_num(np.clip(part[:, some], low, high) - centre)
            sums = matrix.sums(chosen, Request(weights, 1, centre, (low, high)), some)
            assert_allclose(sums.linear.T, weights @ clipped, **close)
            assert_allclose(matrix.take(chosen, some), part[:, some], atol=1e-12)

            B = rng.standard_normal((columns, 2))
            scores = matrix.scores(chosen, np.arange(columns), B, np.full(columns, 0.5))
            assert_allclose(scores, np.nan_to_num(part, nan=0.5) @ B, atol=1e-10)


@every_storage
def test_every_query_and_search_gives_the_same_on_every_storage(make, rng, tmp_path):
    X, covariates = genotypes(rng, 600, 40, missing=0.02), rng.standard_normal((600, 2))
    y = np.nan_to_num(X[:, 3] - X[:, 30]) + covariates[:, 0] + 0.7 * rng.standard_normal(600)

    def study(data):
        train, holdout = data.split(holdout=data.rows % 2 == 0)
        found, model = th.screen(train), th.stepwise(train, interactions=True, max_terms=2)
        guard = th.Thresholdout(
            train, holdout, th.Budget(None), threshold=0, noise=0, step=1e-9, restart=True
        )
        answers = [
            guard.query(th.Correlations()),
            guard.query(th.Correlations([30, 2])),
            guard.query(th.Means()),
            guard.query(th.SquaredError(th.Linear(np.arange(40) / 400))),
            guard.query(th.R2(found.score([1, 5]))),
            guard.query(th.R2(model)),
            guard.query(lambda X, y: X @ np.ones(40) > 40, bounds=(0, 1)),
        ]
        hits = guard.confirm(found.top(2)).hits
        guard.release()
        return np.concatenate([found.t, model.coef, hits, *(a.value for a in answers)])

    expected = study(th.Dataset(X, y, covariates=covariates))
    assert_allclose(study(make(X, y, tmp_path, covariates=covariates)), expected, atol=2e-5)


@every_storage
@pytest.mark.usefixtures("_every_instruction_set")
def test_column_hashes_follow_their_definition_on_every_storage(make, rng, tmp_path):
    X, keys = genotypes(rng, 301, 37, missing=0.02), rng.integers(0, 2**32, 150, np.uint32)
    rows = np.sort(rng.choice(301, 150, replace=False))
    bits = np.where(np.isnan(X), 2**32 - 1, X.astype(np.float32).view(np.uint32)).astype(np.uint32)
    mixed = (bits ^ (bits >> 16)) * np.uint32(0x7FEB352D)
    matrix = make(X, np.ones(301), tmp_path).design.matrix
    assert_array_equal(matrix.column_hashes(rows, keys), keys @ (mixed ^ (mixed >> 15))[rows])


def test_digests_never_change():
    """Ledgers hold them."""
    X = np.arange(60.0).reshape(20, 3) % 7
    data = th.Dataset(X, ["a", "b"] * 10, ids=np.arange(20), covariates=X[:, 0] / 3)
    assert Digests(data).everything == "a71d309612c5440a030072991c77b7a3"


@every_storage
@pytest.mark.parametrize("count", [3, 30])
def test_a_selection_of_columns_equals_a_copy(make, count, rng, tmp_path):
    X, chosen = genotypes(rng, 400, 40, missing=0.02), rng.permutation(40)[:count]
    y = np.nan_to_num(X[:, chosen[0]]) + rng.standard_normal(400)

    def results(data):
        train, holdout = data.split(holdout=data.rows % 2 == 0)
        guard = th.Thresholdout(
            train, holdout, th.Budget(None), threshold=0, noise=0, step=1e-9, restart=True
        )
        queries = (
            th.Correlations(),
            th.Means([2, 0]),
            th.SquaredError(th.Linear(np.arange(count) / 99)),
        )
        X = train.X.toarray() if sparse.issparse(train.X) else train.X
        values = [guard.query(query).value for query in queries]
        return np.concatenate([th.screen(train).t, th.stepwise(train).coef, X[:9].ravel(), *values])

    expected = results(th.Dataset(X[:, chosen], y))
    assert_allclose(results(make(X, y, tmp_path).select(columns=chosen)), expected, atol=2e-5)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, bool])
@pytest.mark.usefixtures("_every_instruction_set")
def test_bytes_over_their_whole_range(dtype, order, rng):
    X = rng.integers(-128, 128, (9000, 40)).astype(dtype, order=order)
    X[:, 0], X[:, 1] = np.array(255).astype(dtype), np.array(128).astype(dtype)
    X[0, 1] = 0
    y = rng.standard_normal(9000)
    assert_allclose(th.screen(th.Dataset(X, y, missing=None)).t, ols_t(X, y), atol=1e-5)


@pytest.mark.parametrize(
    "convert", [np.float32, np.float64, np.asfortranarray, sparse.csr_array, sparse.csc_array]
)
def test_variances_survive_a_large_mean(convert, rng):
    X = convert((1e6 + rng.standard_normal((5000, 20))).astype(np.float32))
    y = 1e9 + rng.standard_normal(5000)
    expected = ols_t(X.toarray() if sparse.issparse(X) else X, y - y.mean())
    assert_allclose(th.screen(th.Dataset(X, y)).t, expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_f32_squares_that_leave_its_range(scale, rng):
    X, y = rng.standard_normal((300, 4)), rng.standard_normal(300)
    assert_allclose(
        th.screen(th.Dataset((X * scale).astype(np.float32), y)).t, ols_t(X, y), atol=1e-5
    )


@pytest.mark.parametrize("shape", [(40_000, 30), (300, 9000)])
@pytest.mark.parametrize("order", "CF")
def test_same_bits_at_any_thread_count(shape, order, rng, monkeypatch):
    data = th.Dataset(
        np.asarray(rng.standard_normal(shape), np.float32, order), rng.standard_normal(shape[0])
    )
    threaded = th.screen(data).t
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert_array_equal(th.screen(data).t, threaded)


def test_many_blocks(rng, monkeypatch):
    X, y = genotypes(rng, 900, 1300, missing=0.3), rng.standard_normal(900)
    X[:600, 5] = np.nan
    expected = th.screen(th.Dataset(X, y)).t
    monkeypatch.setattr(sources, "CONVERTED_CELLS", 100_000)
    monkeypatch.setattr(sources, "BORROWED_BYTES", 1)
    for same in (X, X.astype(np.float16)):
        assert_allclose(th.screen(th.Dataset(same, y)).t, expected, atol=1e-5)


def test_wide_dense_scores(rng):
    X, B = rng.standard_normal((300, 500)).astype(np.float32), rng.standard_normal((500, 3))
    for same in (X, np.asfortranarray(X)):
        assert_allclose(th.Linear(B, 2.0).predict(same), X.astype(float) @ B + 2, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_no_whole_copy(dtype, rng):
    X = rng.integers(0, 100, (8000, 4000), np.int8).astype(dtype)
    tracemalloc.start()
    train, holdout = th.Dataset(X, rng.standard_normal(8000)).split()
    th.screen(train)
    th.Thresholdout(train, holdout).query(th.Correlations())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_a_forked_child_can_scan(rng):
    data = th.Dataset(rng.standard_normal((2000, 1000)), rng.standard_normal(2000))
    expected = th.screen(data).t
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(th.screen(data).t), daemon=True)
    child.start()
    assert_array_equal(results.get(timeout=60), expected)
    child.join()


def test_an_unknown_instruction_set_is_named(monkeypatch):
    monkeypatch.setenv("THRESHOLDOUT_SIMD", "mmx")
    with pytest.raises(ValueError, match="mmx"):
        th.screen(th.Dataset(np.eye(4), np.arange(4)))


def test_int8_missing_marker(rng):
    X, y = genotypes(rng, 2000, 70), rng.standard_normal(2000)
    X[1999, 69] = np.nan
    coded = np.nan_to_num(X, nan=-127).astype(np.int8)
    assert_allclose(th.screen(th.Dataset(coded, y)).t, ols_t(X, y), atol=1e-5)
    coded[0, 0] = -100
    with pytest.warns(UserWarning, match="missing=-127"):
        th.Dataset(coded, y)


class TestPack:
    def test_gaussian_t_statistics_stay_close(self, rng):
        data = th.Dataset(rng.standard_normal((2000, 5000), np.float32), rng.standard_normal(2000))
        assert np.abs(th.screen(data.pack()).t - th.screen(data).t).max() < 0.06

    def test_outliers_are_exact_and_the_error_is_reported(self, rng):
        X, y = rng.standard_normal((3000, 6)), rng.standard_normal(3000)
        X[7, 1], X[9, 2], X[11, 3], X[:, 4] = 1e4, -50, np.nan, 3.3
        packed = th.Dataset(X, y).pack()
        assert (packed.X[7, 1], packed.X[9, 2], packed.packing.outliers) == (1e4, -50, 2)
        assert (np.nanmax(np.abs(packed.X - X), axis=0) <= packed.packing.error + 1e-12).all()
        assert_allclose(th.screen(packed).t, ols_t(packed.X, y), atol=1e-5)
        assert_allclose(
            th.Linear([1, 2, 3, 0, 1, 0]).predict(packed),
            np.nan_to_num(packed.X) @ [1, 2, 3, 0, 1, 0],
            atol=1e-9,
        )

    def test_a_holdout_never_has_its_own_scales(self, rng):
        X, y = rng.standard_normal((400, 5)), rng.standard_normal(400)
        for bad in (
            th.Dataset(X, y).pack().split(),
            (th.Dataset(X[:200], y[:200]), th.Dataset(X[200:], y[200:]).pack()),
        ):
            with pytest.raises(ValueError, match="scales from its own rows"):
                th.Thresholdout(*bad)
        train, holdout = th.Dataset(X, y).split()
        X[holdout.rows[0], 0] = np.inf
        assert_array_equal(holdout.pack().packing.error, train.pack().packing.error)
        assert th.Thresholdout(train.pack(), holdout.pack()).query(th.Correlations()).answered.all()
