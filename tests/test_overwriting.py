"""No output replaces an input, and storage that changes under a guard is noticed."""

import os
from pathlib import Path

import dask.array
import h5py
import numpy as np
import pytest
import zarr

import thresholdout as th
from helpers import genotypes, write_bed


@pytest.fixture
def cohort(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    X = genotypes(rng, 200, 8)
    y = X[:, 0] + rng.standard_normal(200)
    write_bed(Path("c.bed"), X, pheno=y.astype(str))
    return X, y


def test_no_command_writes_over_what_it_needs(run, cohort, rng):
    Path("age.txt").write_text("IID age\n" + "".join(f"iid{at + 1} {at}\n" for at in range(200)))
    Path("hits.txt").write_text("sid1\n")
    Path("w.txt").write_text("sid1 A1 1\n")
    os.link("age.txt", "alias.txt")
    run("study s c.bed --covariates age.txt")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    for command in [
        "screen c.bed --covariates age.txt --out age.txt",
        "screen c.bed --plot s/ledger.db",
        "screen c.bed --out s/ledger.db-journal",
        "screen s --out alias.txt",
        "stepwise s --out s/study.json",
        "confirm s --hits hits.txt --out hits.txt",
        "score s --weights w.txt --out w.txt",
        "score s --export c.fam",
        "score s --export new.tsv --out new.tsv",
        "budget s/ledger.db --out c.bed",
    ]:
        run(command, 2)
    with pytest.raises(ValueError, match="also an input"):
        th.screen(th.read("c.bed", covariates="age.txt")).write("age.txt")
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_replaced_output_keeps_its_mode(cohort):
    Path("hits.tsv").touch()
    Path("hits.tsv").chmod(0o640)
    th.screen(th.read("c.bed")).write("hits.tsv")
    assert Path("hits.tsv").stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.name == "nt", reason="Windows refuses to write to a mapped file")
@pytest.mark.parametrize("storage", ["bed", "npy", "zarr", "dask", "hdf5"])
def test_storage_that_changes_under_a_guard(storage, cohort):
    X, y = cohort
    np.save("x.npy", X)
    store = zarr.create_array("x.zarr", data=X, chunks=(100, 4))
    with h5py.File("x.h5", "w") as file:
        file["x"] = X
    with h5py.File("x.h5") as file:
        data = {
            "bed": lambda: th.read("c.bed"),
            "npy": lambda: th.read("x.npy", y),
            "zarr": lambda: th.Dataset(store, y),
            "dask": lambda: th.Dataset(dask.array.from_zarr("x.zarr"), y),
            "hdf5": lambda: th.Dataset(file["x"], y),
        }[storage]()
        train, holdout = data.split()
        guard = th.Thresholdout(train, holdout)
        store.attrs["units"] = "copies"
        hits = th.screen(train).top(1)

        write_bed(Path("new.bed"), X[::-1]).replace("c.bed")
        np.save("x.npy", X[:2])
        store[:] = X[::-1]
        with Path("x.h5").open("ab") as raw:
            raw.write(b"\0")
        with pytest.raises(ValueError, match="has changed"):
            guard.confirm(hits)
    assert "0 queries answered" in repr(guard.budget)
