"""Oracles and data that several test files use."""

import os
import shutil
import subprocess

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from bed_reader import to_bed
from scipy import sparse

import thresholdout as th


def filled(X):
    X = np.array(X, dtype=float)
    present = ~np.isnan(X)
    means = np.where(present, X, 0).sum(0) / np.maximum(present.sum(0), 1)
    return np.where(present, X, means)


def ols_t(X, y, covariates=None):
    """The t statistic of each column, by a separate least-squares fit on the rows that it has."""
    base = np.column_stack([np.ones(len(y)), *([] if covariates is None else [covariates])])
    statistics, target = [], np.asarray(y)
    for cells in np.array(X, dtype=float).T:
        rows = ~np.isnan(cells)
        x, y = cells[rows], target[rows]
        if not len(x) or np.ptp(x) == 0:
            statistics.append(np.nan)
            continue
        design = np.column_stack([base[rows], x - x.mean()])
        inverse = np.linalg.pinv(design)
        errors = y - design @ (inverse @ y)
        variance = (
            errors @ errors / (len(y) - np.linalg.matrix_rank(design)) * (inverse[-1] @ inverse[-1])
        )
        statistics.append(inverse[-1] @ y / np.sqrt(variance))
    return np.array(statistics)


def genotypes(rng, rows, columns, missing=0.0):
    X = rng.binomial(2, rng.uniform(0.1, 0.9, columns), (rows, columns)).astype(float)
    X[rng.random(X.shape) < missing] = np.nan
    return X


def write_bed(path, X, **properties):
    to_bed(path, np.ascontiguousarray(X), properties=properties)
    return path


def plink2(folder, options, output=None):
    """Runs plink2, and reads the table that has this suffix."""
    program = os.environ.get("PLINK2", "plink2")
    if not shutil.which(program):
        pytest.skip("plink2 is not installed")
    line = [program, "--threads", "1", "--memory", "640", *options.split()]
    done = subprocess.run(line, cwd=folder, check=False, capture_output=True, text=True)
    if "Unrecognized flag" in done.stderr or "not implemented" in done.stderr:
        pytest.skip("this plink2 is too old; name a newer one in PLINK2")
    assert done.returncode == 0, done.stderr
    return output and pd.read_csv(folder / f"plink2.{output}", sep="\t")


def _int8(X):
    return np.nan_to_num(X, nan=-127).astype(np.int8)


def _mapped(X, folder):
    np.save(folder / "x.npy", X.astype(np.float32))
    return np.load(folder / "x.npy", mmap_mode="r")


def _unaligned(X):
    array = np.frombuffer(bytearray(X.size * 8 + 1), float, offset=1).reshape(X.shape)
    array[:] = X
    return array


def _zarr(X, folder):
    return zarr.create_array(folder / "x.zarr", data=X, chunks=(64, 16))


# Each makes a Dataset from genotypes with NaN, a target, a folder and further options.
def _storage(convert, **fixed):
    return lambda X, y, folder, **options: th.Dataset(convert(X, folder), y, **fixed, **options)


STORAGES = {
    "f64 C": _storage(lambda X, _: np.ascontiguousarray(X)),
    "f64 F": _storage(lambda X, _: np.asfortranarray(X)),
    "f32 C": _storage(lambda X, _: X.astype(np.float32, order="C")),
    "f32 F": _storage(lambda X, _: X.astype(np.float32, order="F")),
    "int8 C": _storage(lambda X, _: np.ascontiguousarray(_int8(X))),
    "int8 F": _storage(lambda X, _: np.asfortranarray(_int8(X))),
    "uint8": _storage(lambda X, _: np.nan_to_num(X, nan=9).astype(np.uint8), missing=9),
    "int64": _storage(lambda X, _: np.nan_to_num(X, nan=-1).astype(np.int64), missing=-1),
    "f16": _storage(lambda X, _: X.astype(np.float16)),
    "big-endian": _storage(lambda X, _: X.astype(">f4")),
    "slice": _storage(lambda X, _: np.pad(X, 3, constant_values=np.inf)[3:-3, 3:-3]),
    "strided": _storage(lambda X, _: np.repeat(X, 2, axis=1)[:, ::2]),
    "reversed": _storage(lambda X, _: X[::-1].copy()[::-1]),
    "unaligned": _storage(lambda X, _: _unaligned(X)),
    "masked": _storage(lambda X, _: np.ma.masked_equal(np.nan_to_num(X, nan=7), 7)),
    "mapped": _storage(_mapped),
    "csr": _storage(lambda X, _: sparse.csr_array(X)),
    "csc": _storage(lambda X, _: sparse.csc_matrix(X.astype(np.float32))),
    "pandas": _storage(lambda X, _: pd.DataFrame(X).add_prefix("x")),
    "polars": _storage(
        lambda X, _: pl.from_numpy(
            X, [f"x{at}" for at in range(X.shape[1])], orient="row"
        ).fill_nan(None)
    ),
    "dask": _storage(lambda X, _: dask.array.from_array(X, chunks=(max(len(X) // 3, 1), 24))),
    "zarr": _storage(_zarr),
    "bed": lambda X, y, folder, **options: th.read(write_bed(folder / "x.bed", X), y, **options),
    "packed": lambda X, y, folder, **options: th.Dataset(X, y, **options).pack(
        like=th.Dataset(np.tile([[0.0], [2.0]], X.shape[1]))
    ),
}


def noise_sets(rng, rows=1000, columns=5, **options):
    """A training set and a holdout in which nothing goes with the labels."""
    X, y = rng.standard_normal((2 * rows, columns)), rng.choice([-1, 1], 2 * rows)
    return th.Dataset(X, y, **options).split()


def first_is_positive(X, y):
    return X[:, 0] > 0


def spend(guard, count=1):
    """Queries that are sure to be overfits."""
    return guard.query(lambda X, y: X[:, [0] * count] > 0, bounds=(0, 1), guess=0.99)
