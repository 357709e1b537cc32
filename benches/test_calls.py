"""The remaining public calls and commands, each small and large, beside its fastest peer."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import calibration, metrics

import peers
import thresholdout as th
from peers import close, normal, rng

COMMAND = Path(sys.executable).with_name("thresholdout")
sizes = pytest.mark.parametrize("rows", [1009, 500_009])


@pytest.mark.parametrize("shape", [(301, 1009), (5000, 100_000)], ids=str)
def test_pack(race, shape):
    """The peer keeps no outlier, so it does less."""
    X = normal(*shape)

    def rival():
        codes = np.empty(shape, np.uint8)
        low, step = (low := X.min(0)), (X.max(0) - low) / 255
        for block, rows, _ in peers.by_blocks(X, 8, shape[1]):
            codes[rows] = (block - low) / step + 0.5
        return low[:9] + codes[:, :9] * step[:9]

    def same(ours, theirs):
        assert_allclose(ours.take(np.arange(9)), theirs, atol=0.05)

    race(lambda: th.Dataset(X).pack(), {"blocked NumPy": rival}, same, rounds=3)


@pytest.mark.parametrize("shape", [(301, 53), (3001, 7919)], ids=str)
def test_cross_validate(race, shape):
    X = normal(*shape)
    y = X[:, :10] @ np.linspace(2, 1, 10) + rng.standard_normal(len(X))

    def rival():
        seen = [np.arange(len(X)) % 5 != fold for fold in range(5)]
        return [peers.forward_columns(X[rows], y[rows], 10) for rows in seen]

    race(
        lambda: th.cross_validate(th.Dataset(X, y), max_terms=10),
        {"NumPy, the searches alone": rival},
        lambda ours, theirs: assert_array_equal(sorted(ours.models[0].terms), sorted(theirs[0])),
        rounds=3,
    )


@pytest.mark.parametrize("shape", [(1009, 20), (500_009, 20), (200, 10_007)], ids=str)
def test_read_parquet(race, shape, tmp_path):
    pd.DataFrame(normal(*shape, np.float64)).add_prefix("v").to_parquet(
        path := tmp_path / "x.parquet"
    )
    rivals = {
        "pandas": lambda: pd.read_parquet(path).to_numpy(),
        "Polars": lambda: pl.read_parquet(path).to_numpy(),
    }
    race(
        lambda: th.read(path).X, rivals, lambda ours, theirs: close(ours[:9], theirs[:9]), rounds=3
    )


@sizes
def test_read_csv_with_ids_and_text(race, rows, tmp_path):
    frame = pd.DataFrame(normal(rows, 8).round(3)).add_prefix("v")
    frame = frame.assign(id=[f"p{at}" for at in range(rows)], site=rng.choice([*"abcdefg"], rows))
    frame.to_csv(path := tmp_path / "x.csv", index=False)
    race(
        lambda: th.read(path, "v0"),
        {"pandas": lambda: pd.read_csv(path), "Polars": lambda: pl.read_csv(path)},
        lambda ours, theirs: close(ours.y, theirs["v0"]),
        rounds=3,
    )


@sizes
def test_write_a_screen(race, rows, tmp_path):
    found = th.screen(th.Dataset(normal(30, rows), rng.standard_normal(30)))
    frame = found.to_frame().drop(columns="index")
    polars = pl.from_pandas(frame)
    rivals = {
        "pandas": lambda: frame.to_csv(tmp_path / "b.csv", index=False),
        "Polars": lambda: polars.write_csv(tmp_path / "b.csv"),
    }
    race(lambda: found.write(tmp_path / "a.csv"), rivals, rounds=3)
    close(*(pd.read_csv(tmp_path / name).t for name in ("a.csv", "b.csv")))


@sizes
def test_calibration(race, rows):
    chances = rng.random(rows)
    y = rng.random(rows) < chances
    race(
        lambda: th.calibration(y, chances).observed,
        {
            "scikit-learn": lambda: calibration.calibration_curve(
                y, chances, n_bins=10, strategy="quantile"
            )[0]
        },
        lambda ours, theirs: assert_allclose(ours, theirs, atol=0.02),
    )


def labels_and_scores(rows):
    labels = pd.Series(rng.integers(0, 2, rows), [f"p{at}" for at in range(rows)], name="y")
    scores = (labels + rng.standard_normal(rows)).rename("score").sample(frac=1, random_state=0)
    return labels.rename_axis("id"), scores.rename_axis("id")


@sizes
def test_predictions_by_id(race, rows):
    """The peer gives no interval."""
    labels, scores = labels_and_scores(rows)

    def ours():
        guard = th.Thresholdout(None, th.Dataset(None, labels), restart=True)
        return float(guard.final(th.AUC(th.Predictions(scores))))

    def rival():
        return metrics.roc_auc_score(labels, scores.copy(deep=True).reindex(labels.index))

    race(ours, {"pandas and scikit-learn": rival}, close, rounds=3)


@sizes
def test_study_and_select_commands(race, rows, tmp_path):
    """Two commands, and a durable ledger, beside one script that keeps no account."""
    for name, series in zip(("y.csv", "run.csv"), labels_and_scores(rows), strict=True):
        series.to_csv(tmp_path / name)
    script = "import pandas as pd; from sklearn.metrics import roc_auc_score as auc; "
    script += "t = pd.read_csv('y.csv').merge(pd.read_csv('run.csv')); print(auc(t.y, t.score))"
    folders = map(str, range(99))

    def run(*line):
        return subprocess.check_output(line, cwd=tmp_path, text=True, stderr=subprocess.DEVNULL)

    def ours():
        run(COMMAND, "study", folder := next(folders), "--labels", "y.csv")
        return run(COMMAND, "select", folder, "run.csv", "--measure", "auc")

    def same(ours, theirs):
        assert_allclose(float(ours.split("AUC ")[1].split(",")[0]), float(theirs), atol=0.03)

    race(
        ours, {"pandas and scikit-learn": lambda: run(sys.executable, "-c", script)}, same, rounds=2
    )
