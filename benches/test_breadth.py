"""Public calls on shapes and storages that the kernels were not tuned to."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import special
from sklearn import metrics
from sklearn.feature_selection import SelectKBest, f_regression
from threadpoolctl import threadpool_limits

import peers
import thresholdout as th
from peers import close, normal, rng
from thresholdout import _core
from thresholdout.sklearn import ScreenSelector

ODD = (3001, 7919)
CASES = {
    "100x50": ((100, 50), "float64", "C"),
    "200x500000 C": ((200, 500_000), "float32", "C"),
    "200x500000 F": ((200, 500_000), "float32", "F"),
    "2000000x20 C": ((2_000_000, 20), "float32", "C"),
    "2000000x20 F": ((2_000_000, 20), "float64", "F"),
    "odd f64 C": (ODD, "float64", "C"),
    "odd f64 F": (ODD, "float64", "F"),
    "odd f32 F": (ODD, "float32", "F"),
    "random split C": (ODD, "float32", "C"),
    "random split F": (ODD, "float32", "F"),
    "10% missing": (ODD, "float32", "C"),
    "pandas": (ODD, "float64", "F"),
    "int64": (ODD, "float64", "C"),
    "one thread": (ODD, "float32", "C"),
    "AVX2": (ODD, "float32", "C"),
}


class Case:
    """`data` is how we are given a matrix, and `array` how NumPy makes the same input usable."""

    def __init__(self, name):
        self.name, (shape, dtype, order) = name, CASES[name]
        self.X = [normal(*shape, dtype, order) for _ in range(2)]
        self.y = [X[:, :10] @ np.linspace(1, 0.5, 10) + rng.standard_normal(len(X)) for X in self.X]
        for at, X in enumerate(self.X):
            if "missing" in name:
                X[rng.random(shape) < 0.1] = np.nan
            self.X[at] = (
                pd.DataFrame(X).add_prefix("x")
                if name == "pandas"
                else (4 * X).astype(int)
                if name == "int64"
                else X
            )
        self.rows = (
            [part.rows for part in th.Dataset(self.X[0]).split()] if "split" in name else None
        )

    def data(self):
        if self.rows:
            return th.Dataset(self.X[0], self.y[0]).split()
        return (th.Dataset(X, y) for X, y in zip(self.X, self.y, strict=True))

    def array(self, at):
        if self.rows:
            return self.X[0][self.rows[at]], self.y[0][self.rows[at]]
        X = np.asarray(self.X[at], np.float32 if self.name == "int64" else None)
        if "missing" in self.name:
            present = ~np.isnan(X)
            X = np.where(present, X, np.sum(X, 0, where=present) / present.sum(0, np.float32))
        return X, self.y[at]


@pytest.fixture(scope="module", params=CASES)
def case(request):
    with (
        pytest.MonkeyPatch.context() as patch,
        threadpool_limits(1 if request.param == "one thread" else None),
    ):
        if request.param == "one thread":
            patch.setenv("OMP_NUM_THREADS", "1")
        if request.param == "AVX2":
            if "avx2" not in _core.instruction_sets():
                pytest.skip("this machine has no AVX2")
            patch.setenv("THRESHOLDOUT_SIMD", "avx2")
        yield Case(request.param)


def test_screen(race, case, request):
    is_gappy = "missing" in request.node.name
    race(
        lambda: th.screen(next(iter(case.data()))).t,
        {"NumPy": lambda: peers.numpy_t(*case.array(0))},
        # The peer fills missing cells with the mean, which is quicker and moves t by 2% or so.
        partial(assert_allclose, rtol=0.03, atol=0.03) if is_gappy else close,
        rounds=3,
    )


def test_correlations(race, case):
    rivals = {
        name: lambda sums=sums: peers.guarded_correlations(sums, *case.array(0), *case.array(1))
        for name, sums in (("plain NumPy", peers.numpy_sums), ("blocked NumPy", peers.blocked_sums))
    }
    race(
        lambda: th.Thresholdout(*case.data(), th.Budget(None)).query(th.Correlations()).value,
        rivals,
        peers.same_answers,
        rounds=3,
    )


def test_stepwise(race, case):
    def ours():
        return th.stepwise(next(iter(case.data())), test="classical", alpha=1e9, max_terms=10).terms

    race(
        ours,
        {"NumPy": lambda: peers.forward_columns(*case.array(0), 10)},
        assert_equal,
        rounds=3,
    )


@pytest.fixture(scope="module", params=[(200, 50), (20_011, 1009), (2_000_000, 20)], ids=str)
def study(request):
    X = normal(*request.param)
    weights = rng.standard_normal(X.shape[1]) / X.shape[1] ** 0.5
    y, half = np.sign(X @ weights + rng.standard_normal(len(X))), len(X) // 2
    sets = [(X[:half], y[:half]), (X[half:], y[half:])]
    return (
        sets,
        weights.astype(np.float32),
        th.Thresholdout(*(th.Dataset(*part) for part in sets), th.Budget(None)),
    )


@pytest.mark.parametrize(
    "name", ["Means", "Accuracy", "SquaredError", "R2", "LogLoss", "AUC", "function"]
)
def test_query(race, study, name):
    sets, weights, guard = study
    rows = {
        "Means": lambda X, y: X,
        "Accuracy": lambda X, y: (X @ weights > 0) == (y > 0),
        "function": lambda X, y: (X @ weights > 0) == (y > 0),
        "SquaredError": lambda X, y: (X @ weights - y) ** 2,
        "R2": lambda X, y: 1 - (X @ weights - y) ** 2 / y.var(),
        "LogLoss": lambda X, y: -special.log_expit(y * (X @ weights)),
    }.get(name)
    query = (
        rows
        if name == "function"
        else th.Means()
        if name == "Means"
        else getattr(th, name)(th.Linear(weights))
    )

    def rival():
        if name == "AUC":
            return [metrics.roc_auc_score(y, X @ weights) for X, y in sets]
        return peers.guarded_rows(*(rows(*part) for part in sets))

    # With an unreachable threshold the guard echoes its training value, and `final` is exact.
    bounds = (0, 1) if name == "function" else None
    checker = th.Thresholdout(*(th.Dataset(*part) for part in sets), threshold=1e9, restart=True)
    ours = checker.query(query, bounds=bounds).value, checker.final(query, bounds=bounds).value
    theirs = rival() if name == "AUC" else [rows(*part).mean(0, float) for part in sets]
    # On 100 rows, the clipping of `Means` to the training range shows.
    assert_allclose(np.ravel(ours), np.ravel(theirs), atol=1e-3 if len(sets[0][0]) > 100 else 0.1)
    race(
        lambda: guard.query(query, bounds=bounds),
        {"scikit-learn" if name == "AUC" else "NumPy": rival},
        rounds=3,
    )


def test_confirm(race, study):
    """The peer spends the holdout once."""
    sets, _, _ = study
    columns = np.arange(min(sets[0][0].shape[1], 1000))
    train, holdout = (th.Dataset(*part) for part in sets)

    def between_the_f_tests(verdicts, peer):
        assert (peer[1][verdicts.confirmed] < 0.05).all()
        assert verdicts.confirmed[peer[1] < 1e-12].all()

    race(
        lambda: th.Thresholdout(train, holdout, restart=True).confirm(columns),
        {
            "scikit-learn's F test": (
                lambda: f_regression(sets[1][0][:, : len(columns)], sets[1][1]),
                0.5,
            )
        },
        between_the_f_tests,
        rounds=3,
    )


def test_p_values_and_selector(race):
    X, y = normal(1000, 50_021), rng.standard_normal(1000)
    race(
        lambda: ScreenSelector(50).fit(X, y).get_support(),
        {"SelectKBest": lambda: SelectKBest(f_regression, k=50).fit(X, y).get_support()},
        close,
    )


def test_cost_at_every_cutoff(race):
    y, scores = rng.random(1_000_003) < 0.1, rng.random(1_000_003)
    race(
        lambda: th.costs(y, scores, false_positive=1, false_negative=9),
        {"scikit-learn's roc_curve": lambda: metrics.roc_curve(y, scores)},
        lambda ours, curve: assert_allclose(
            ours.sensitivity[ours.cutoff.searchsorted(curve[2])], curve[1]
        ),
    )


@pytest.mark.parametrize("shape", [(200, 100_000), (500_000, 20)], ids=str)
def test_read_csv(race, shape, tmp_path):
    import polars as pl

    np.savetxt(
        path := tmp_path / "x.csv",
        normal(*shape),
        "%.4f",
        ",",
        header=",".join(f"v{at}" for at in range(shape[1])),
        comments="",
    )
    rivals = {
        "pandas": lambda: pd.read_csv(path),
        "NumPy": lambda: np.loadtxt(path, delimiter=",", skiprows=1),
        "Polars": lambda: pl.read_csv(path),
    }
    race(
        lambda: th.read(path).X,
        rivals,
        lambda ours, theirs: close(ours[:9], np.asarray(theirs[:9])),
        rounds=2,
    )


def test_import(race):
    def python(code):
        return lambda: subprocess.run([sys.executable, "-c", code], check=True)

    everything = "import numpy, thresholdout as th; [getattr(th, name) for name in th.__all__]"
    race(
        python("import numpy, thresholdout"),
        {"NumPy alone": python("import numpy"), "with every name loaded": python(everything)},
        rounds=10,
    )
