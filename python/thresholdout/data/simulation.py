"""Simulated data, for examples and for trying the library out."""

import numpy as np

from ..support.checks import whole_number
from .dataset import Dataset


def simulate(
    rows: int = 2000, columns: int = 10, *, binary: bool = False, seed: int = 0
) -> Dataset:
    """Simulate standard normal columns, and the target `x0 + x1 + noise`.

    Parameters
    ----------
    rows, columns : int
        The shape.
    binary : bool
        Give 1 where the target is positive, and else 0.
    seed : int
        Fixes the data.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> import thresholdout as th
    >>> th.simulate(rows=500)
    Dataset(500 rows x 10 columns, target 'y')
    """
    generator = np.random.default_rng(seed)
    X = generator.standard_normal(
        (whole_number(rows, "rows", 1), whole_number(columns, "columns", 2))
    )
    y = X[:, 0] + X[:, 1] + generator.standard_normal(rows)
    return Dataset(X, (y > 0).astype(np.int64) if binary else y)
