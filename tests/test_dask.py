"""On a cluster of worker processes, on loopback."""

import os
import signal
import time

import dask.array
import h5py
import numpy as np
import pytest
import zarr
from bed_reader import open_bed
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import thresholdout as th
from helpers import filled, genotypes, plink2, write_bed
from thresholdout.matrix import sources


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def cohort(rng):
    X = genotypes(rng, 600, 300, missing=0.02)
    return X, filled(X)[:, [5, 290]].sum(1) + rng.standard_normal(600)


def study(data):
    train, holdout = data.split(holdout=data.rows % 2 == 0)
    found, model = th.screen(train), th.stepwise(train)
    guard = th.Thresholdout(train, holdout, threshold=0.1, seed=0)
    answers = [
        guard.query(th.Correlations()),
        guard.query(th.R2(model)),
        guard.query(th.R2(found.score(2))),
    ]
    confirmed = guard.confirm(found.top(9)).confirmed
    return np.concatenate(
        [found.t, model.coef, confirmed, *(a.value for a in answers), [guard.budget.spent]]
    )


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("storage", ["dask", "zarr", "hdf5", "bed"])
def test_results_equal_those_of_one_process(storage, cluster, cohort, tmp_path, monkeypatch):
    X, y = cohort
    monkeypatch.setattr(sources, "LOADED_BYTES", 8000 if storage == "bed" else 300_000)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        data = {
            "dask": lambda: th.Dataset(dask.array.from_array(X, chunks=(250, 160)), y),
            "zarr": lambda: th.Dataset(
                zarr.create_array(tmp_path / "z", data=X, chunks=(128, 160)), y
            ),
            "hdf5": lambda: th.Dataset(file.create_dataset("x", data=X, chunks=(128, 160)), y),
            "bed": lambda: th.read(write_bed(tmp_path / "x.bed", X), y),
        }[storage]()
        before = tasks_run(cluster)
        assert_allclose(study(data), study(th.Dataset(X, y)), atol=1e-9)
    assert (tasks_run(cluster) > before) == (storage != "hdf5")


def test_a_zarr_store_at_a_relative_path(cluster, cohort, tmp_path, monkeypatch):
    X, y = cohort
    monkeypatch.chdir(tmp_path)  # The workers stay where they started.
    store = zarr.create_array("x.zarr", data=X, chunks=(300, 150))
    expected = th.screen(th.Dataset(X, y)).t
    assert_allclose(th.screen(th.Dataset(store, y)).t, expected)
    with pytest.raises(FileNotFoundError, match="every Dask worker must see it"):
        th.screen(th.Dataset(dask.array.from_zarr(store), y))


def sabotaged(X, y, trigger, act):
    """A guard whose first holdout task, once `trigger` exists, does `act`."""

    def load(block):
        try:
            os.remove(trigger)
        except FileNotFoundError:
            return block
        act()
        return block

    train, holdout = (dask.array.from_array(part, chunks=100) for part in (X[:300], X[300:]))
    guard = th.Thresholdout(
        th.Dataset(train, y[:300]),
        th.Dataset(holdout.map_blocks(load, dtype=float), y[300:]),
        threshold=0.1,
        seed=0,
    )
    trigger.touch()
    return guard


def test_a_killed_worker_changes_nothing(cluster, cohort, tmp_path):
    guard = sabotaged(*cohort, tmp_path / "trigger", lambda: os.kill(os.getpid(), signal.SIGKILL))
    answers = guard.query(th.Correlations())
    assert not (tmp_path / "trigger").exists()
    X, y = cohort
    alone = th.Thresholdout(
        th.Dataset(X[:300], y[:300]),
        th.Dataset(X[300:], y[300:]),
        threshold=0.1,
        seed=0,
        restart=True,
    )
    assert_allclose(answers.value, alone.query(th.Correlations()).value, atol=1e-9)
    assert (guard.budget.spent, guard.budget.answered) == (alone.budget.spent, 300)


def test_ctrl_c_spends_nothing(cluster, cohort, tmp_path):
    driver = os.getpid()
    # A test run in the background of a shell starts with interrupts ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    guard = sabotaged(
        *cohort, tmp_path / "trigger", lambda: (os.kill(driver, signal.SIGINT), time.sleep(1))
    )
    with pytest.raises(KeyboardInterrupt):
        guard.query(th.Correlations())
    signal.signal(signal.SIGINT, earlier)
    assert (guard.budget.answered, guard.budget.nats) == (0, 0)
    assert guard.query(th.Correlations()).answered.all()


@pytest.mark.parametrize("form", ["make-pgen", "export vcf bgz", "export bgen-1.2 ref-first"])
def test_workers_open_any_format_of_genotypes(form, cluster, here, monkeypatch):
    th.simulate_genotypes("c", 203, 150)
    plink2(here, f"--bfile c --{form} --out a")
    monkeypatch.setattr("thresholdout.matrix.genotypes.MAPPED_BYTES", 0)
    monkeypatch.setattr("thresholdout.matrix.pgen.DECODED_BYTES", 0)
    path = next(own for own in ("a.pgen", "a.vcf.gz", "a.bgen") if (here / own).exists())
    data, X = th.read(path, "c.pheno", traits="height"), open_bed("c.bed").read(dtype=float)
    found, expected = th.screen(data), th.screen(th.Dataset(X, data.y, columns=data.variants))
    assert len(data.design.matrix.pieces) == 3
    assert_allclose(found.t, expected.t, atol=1e-5)
    assert list(found.clump(1)) == list(expected.clump(1))
