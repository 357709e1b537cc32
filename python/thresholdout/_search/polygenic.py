"""Polygenic scores: sums of the top columns, each weighted by its own effect."""

import os
import warnings
from collections.abc import Callable

import numpy as np

from .._data.covariates import residual
from .._data.dataset import Dataset
from .._data.models import Linear
from .._data.names import require_distinct
from .._files.write import write_table
from .._support import slices
from .._types import Floats, Indices

# The top columns in order, with their effects and means.
Chosen = tuple[Indices, Floats, Floats]


class Score(Linear):
    """One score for each size. It predicts the target, with the covariates if there are any."""

    _fits_target = True

    def __init__(self, chosen: Chosen, sizes: list[int], data: Dataset) -> None:
        columns, effects, means = chosen
        super().__init__(
            effects[:, None] * (np.arange(len(columns))[:, None] < sizes), columns=columns
        )
        order = np.argsort(columns)
        self._fill = means[order][np.searchsorted(columns[order], self.columns)]
        self._width, self._schema, self.cutoff = data.shape[1], data._schema, data._response.cutoff
        self.names = [f"top_{size}" for size in sizes]
        self._labels = {"ID": data._names.of(self.columns)}
        self._unplaced = 0
        if data._variants:
            self._unplaced = sum(int(data._variants["position"][at]) < 0 for at in self.columns)
            self._labels["A1"] = np.array(
                [data._variants["allele"][at] for at in self.columns], object
            )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, in the form that `plink2 --score FILE 1 2 header-read` reads."""
        require_distinct(self._labels["ID"].tolist(), "the names of the columns in a score file")
        if self._unplaced:
            warnings.warn(
                f"plink2 will skip the {self._unplaced:,} variants with a negative "
                "position in the .bim",
                stacklevel=2,
            )
        # plink2 must find the names exactly as they are in the .bim.
        weights = dict(zip(self.names, self.weights.T, strict=True))
        write_table(path, {**self._labels, **weights}, verbatim="A1" in self._labels)


def fit_score(
    data: Dataset,
    chosen: Chosen,
    choose: Callable[[Dataset], Chosen],
    sizes: list[int],
    folds: int,
    *,
    single: bool,
) -> Score:
    sizes = list(dict.fromkeys(sizes))
    score, y, basis = Score(chosen, sizes, data), data._response.numbers, data._adjustment.basis
    fitted, unseen = score._scores(data, None), np.empty((len(data), len(sizes)))
    for outside, inside in data._folds(folds, seed=0):
        rows = data._view(outside)
        fold = Score(choose(rows), sizes, rows)
        assert fold._fill is not None
        unseen[inside] = fold._scores(data._view(inside), None) - fold._fill @ fold.weights

    def slopes(scores: Floats) -> Floats:
        left = residual(scores, basis)
        return np.asarray(y @ left / np.maximum((left * left).sum(axis=0), 1e-300))

    # A score with no value keeps its direction, at a scale that does no harm.
    scale = np.maximum(slopes(unseen), 0.01 * slopes(fitted))
    score.weights *= scale
    score.intercept = y.mean() - fitted.mean(axis=0) * scale
    effects = basis.T @ (y[:, None] - unseen * scale) / len(y)
    if basis.shape[1]:
        score._covariates = data._adjustment, effects
    score._single = single
    score._remember(data, y.mean() + unseen * scale + basis @ effects)
    return score


def thinned(data: Dataset, ranked: Indices, count: int, max_r2: float) -> Indices:
    """The first `count` columns that are not too correlated with an earlier one that was kept."""
    kept: list[int] = []
    earlier: list[Floats] = []
    for part in slices(len(ranked), 256):
        if len(kept) >= count:
            break
        cells = data.take(ranked[part])
        cells = np.nan_to_num(cells - np.nanmean(cells, axis=0))
        cells = (cells / np.linalg.norm(cells, axis=0)).astype(np.float32)
        free = np.ones(cells.shape[1], bool)
        for block in earlier:
            free &= (np.square(block.T @ cells) <= max_r2).all(axis=0)
        for at, apart in enumerate(np.square(cells.T @ cells) <= max_r2):
            if free[at]:
                free[at + 1 :] &= apart[at + 1 :]
        kept += ranked[part][free].tolist()
        earlier.append(cells[:, free])
    return np.array(kept[:count], np.int64)
