"""Each call's time and peak memory at its usual size, and at ten times that."""

import ctypes
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import thresholdout as th
from peers import normal, rng

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def table(rows=1, columns=1, **options):
    X = normal(2000 * rows, 2000 * columns)
    return th.Dataset(X, X[:, :5].sum(1) + rng.standard_normal(len(X)), **options)


def guard(data):
    return th.Thresholdout(*data.split(), th.Budget(None), restart=True)


def cohort(people=1, variants=1):
    name = f"c{people}x{variants}"
    th.simulate_genotypes(name, 2000 * people, 5000 * variants, siblings=0.2, ancestries=2)
    return th.read(f"{name}.bed")


def long_cell(scale):
    notes = ["a" * 2000, *["note"] * (10_000 * scale)]
    pd.DataFrame({"note": notes, "y": range(len(notes))}).to_csv("t.csv", index=False)
    return "t.csv"


def drawn(result):
    result.plot().savefig("a.png")
    pyplot.close("all")


def models(rows, count):
    y = rng.integers(0, 2, rows)
    judge = th.Thresholdout(None, th.Dataset(None, y), restart=True)
    return judge, th.Predictions(y[:, None] + normal(rows, count))


def narrow(scale):
    X = normal(100_000 * scale, 10)
    return th.Dataset(X, X[:, 0] + rng.standard_normal(len(X)), ids=np.arange(len(X)))


def wide(scale):
    return guard(th.Dataset(normal(100, 100_000 * scale), rng.standard_normal(100)))


# By name: what to make at a scale, and the call to time on that.
CALLS = {
    "screen, rows": (table, lambda data: th.screen(data).p),
    "screen, columns": (lambda scale: table(1, scale), lambda data: th.screen(data).p),
    "stepwise": (table, th.stepwise),
    "cross_validate": (table, th.cross_validate),
    "pack": (table, th.Dataset.pack),
    "split and a guard": (narrow, guard),
    "confirm": (lambda scale: guard(table(scale)), lambda own: own.confirm(np.arange(500))),
    "replicate": (lambda scale: guard(table(scale)), lambda own: own.replicate(np.arange(500))),
    "Correlations": (wide, lambda own: own.query(th.Correlations()).low),
    "Answers.plot": (lambda scale: wide(scale).query(th.Correlations()), drawn),
    "Screen.plot": (lambda scale: th.screen(wide(scale).train), drawn),
    "select, rows": (
        lambda scale: models(20_000 * scale, 20),
        lambda own: own[0].select(th.AUC(own[1])),
    ),
    "select, models": (
        lambda scale: models(20_000, 20 * scale),
        lambda own: own[0].select(th.AUC(own[1])),
    ),
    "a function's outputs, with groups": (
        lambda scale: guard(table(2, scale, groups=np.arange(4000) // 8)),
        lambda own: own.query(lambda X, y: X > 0, bounds=(0, 1)),
    ),
    "a CSV with one long cell": (long_cell, lambda path: th.read(path, "y").shape),
    "filter": (lambda scale: cohort(1, scale), lambda data: data.filter(maf=0.05, hwe=1e-6)),
    "polygenic": (lambda scale: th.screen(cohort(1, scale)), th.Screen.polygenic),
    "pca, people": (cohort, th.pca),
    "mixed screen, people": (cohort, lambda data: th.screen(data, mixed=True).p),
    "mixed confirm, people": (
        lambda scale: guard(cohort(scale)),
        lambda own: own.confirm(np.arange(50)),
    ),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measured(call, given):
    """Return the seconds of a call, and the most memory that it adds."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, start = megabytes("VmRSS"), time.perf_counter()
    call(given)
    return time.perf_counter() - start, megabytes("VmHWM") - before


@pytest.mark.parametrize("name", CALLS)
def test_growth(name, note, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make, call = CALLS[name]
    _, usual, tenfold = (measured(call, make(scale)) for scale in (1, 1, 10))
    note(
        f"{usual[0]:.3f} s and {usual[1]:.0f} MB, then {tenfold[0]:.3f} s and {tenfold[1]:.0f} MB: "
        f"{tenfold[0] / usual[0]:.1f} times the time"
    )
