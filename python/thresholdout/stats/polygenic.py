"""Polygenic scores: sums of the top columns, each weighted by its own effect."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data import splitting
from ..data.covariates import residual
from ..data.dataset import Dataset
from ..data.features import Design
from ..data.names import require_distinct
from ..data.preprocessor import Training
from ..data.provenance import Provenance
from ..io.lists import read_weights
from ..io.write import write_table
from ..models.base import CovariateEffects, Inputs, OutOfFold
from ..models.linear import Linear
from ..support.arrays import Floats, Indices, slices
from ..support.text import listed

# A score that predicts nothing out of fold keeps this share of its fitted scale. That keeps its
# direction, and adds a ten-thousandth of its variance to the error.
LEAST_SCALE = 0.01
# Columns that are thinned at a time. Their correlations are one product that stays in cache.
THINNED_TOGETHER = 256


class Chosen(NamedTuple):
    """The top columns of a screen, in order."""

    columns: Indices
    effects: Floats
    means: Floats


class Score(Linear):
    """Sums of weighted columns. Each predicts the target, with the covariates if there are any."""

    fits_target = True

    def __init__(
        self, weights: Floats, columns: Indices, names: list[str], train: Training
    ) -> None:
        super().__init__(weights, columns=columns)
        self.inputs, self.names = Inputs.of(train, self.columns), names
        self.cutoff = train.response.cutoff

    @staticmethod
    def of_top(chosen: Chosen, sizes: list[int], train: Training) -> "Score":
        """Sum the first columns, for each size, weighted by their effects."""
        weights = chosen.effects[:, None] * (np.arange(len(chosen.columns))[:, None] < sizes)
        score = Score(weights, chosen.columns, [f"top_{size}" for size in sizes], train)
        order = np.argsort(chosen.columns)
        score.fill = chosen.means[order][np.searchsorted(chosen.columns[order], score.columns)]
        return score

    def calibrate(self, scale: Floats, fitted: Floats, honest: Floats, train: Training) -> None:
        """Scale the scores, and fit the intercept and covariates beside their `honest` values."""
        self.weights *= scale
        self.intercept = train.response.mean - fitted.mean(axis=0) * scale
        if train.basis.shape[1]:
            effects = train.basis.T @ (train.y[:, None] - honest * scale) / len(train)
            self.covariates = CovariateEffects(train.preprocessor.covariates, effects)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the weights, in the form that `plink2 --score FILE 1 2 header-read` reads.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.screen(th.simulate()).score([2, 5]).write("weights.tsv")
        """
        assert self.inputs.variants is not None
        variants = self.inputs.variants.select(self.columns)
        labels = {"ID": variants.of()}
        require_distinct(labels["ID"].tolist(), "the names of the columns in a score file")
        if sites := variants.sites:
            labels["A1"] = np.array(sites.allele, object)
            if unplaced := sum(int(position) < 0 for position in sites.position):
                warnings.warn(
                    f"plink2 will skip the {unplaced:,} variants with a negative position in the "
                    ".bim",
                    stacklevel=2,
                )
        # plink2 must find the names exactly as they are in the .bim.
        write_table(
            path,
            {**labels, **dict(zip(self.names, self.weights.T, strict=True))},
            verbatim=bool(sites),
        )


def _slopes(scores: Floats, train: Training) -> Floats:
    """Return the slope of the target on each score, given the covariates."""
    left = residual(scores, train.basis)
    return np.asarray(train.y @ left / np.maximum((left * left).sum(axis=0), np.finfo(float).tiny))


def fit_score(
    train: Training,
    chosen: Chosen,
    choose: Callable[[Training], Chosen],
    sizes: list[int],
    folds: int,
    *,
    single: bool,
) -> Score:
    """Build scores from `chosen`, and scale them by what `choose` gives in each fold."""
    data, sizes = train.data, list(dict.fromkeys(sizes))
    score = Score.of_top(chosen, sizes, train)
    fitted, unseen = score.scores(data, None), np.empty((len(data), len(sizes)))
    for outside, inside in splitting.folds(data.samples, folds, seed=0):
        rows = Training.fit(data.at(outside), "score")
        fold = Score.of_top(choose(rows), sizes, rows)
        assert fold.fill is not None
        unseen[inside] = fold.scores(data.at(inside), None) - fold.fill @ fold.weights
    scale = np.maximum(_slopes(unseen, train), LEAST_SCALE * _slopes(fitted, train))
    score.calibrate(scale, fitted, unseen, train)
    adjustment = 0.0 if score.covariates is None else train.basis @ score.covariates.effects
    score.out_of_fold = OutOfFold(
        OutOfFold.digest_of(train), train.response.mean + unseen * scale + adjustment
    )
    score.single, score.provenance = single, Provenance.of(data)
    return score


def read_score(path: str | os.PathLike[str], train: Dataset) -> Score:
    """Read scores in the form of `plink2 --score`, and put them on the target's scale.

    Parameters
    ----------
    path : path
        Each line has a name, for genotypes an allele, and one or more weights.
    train : Dataset
        The training rows, which set the scale, the intercept and the covariates' effects.

    Returns
    -------
    Score
        A `Linear` with one score for each column of weights.

    Examples
    --------
    >>> import thresholdout as th
    >>> data = th.simulate()
    >>> th.screen(data).score([2, 5]).write("weights.tsv")
    >>> th.read_score("weights.tsv", data).names
    ['top_2', 'top_5']
    """
    rows = Training.fit(train, "read_score")
    variants = rows.design.variants
    file = read_weights(Path(path), with_alleles=variants.sites is not None)
    found = np.flatnonzero([name in variants.places for name in file.names])
    if not len(found):
        raise ValueError(f"none of the names in {path} is in the data: {listed(file.names, 3)}")
    if absent := len(file.names) - len(found):
        warnings.warn(
            f"left out {absent:,} of the names in {path}, which are not in the data", stacklevel=2
        )
    columns, weights = variants.resolve([file.names[at] for at in found]), file.weights[found]
    if variants.sites and file.alleles:
        for row, (column, at) in enumerate(zip(columns.tolist(), found.tolist(), strict=True)):
            alleles, allele = variants.sites.alleles(column), file.alleles[at]
            if allele.upper() not in alleles:
                raise ValueError(
                    f"{path}: {variants[column]} has the alleles {listed(alleles)}, not {allele!r}"
                )
            weights[row] *= 1 if allele.upper() == alleles[0] else -1
    score = Score(weights, columns, file.scores, rows)
    score.fill = rows.preprocessor.fills(score.columns) if len(score.columns) else np.empty(0)
    fitted = score.scores(train, None)
    score.calibrate(_slopes(fitted, rows), fitted, fitted, rows)
    return score


def thinned(design: Design, ranked: Indices, count: int, max_r2: float) -> Indices:
    """Return the first `count` columns that are not too correlated with one kept before."""
    kept: list[int] = []
    earlier: list[Floats] = []
    for part in slices(len(ranked), THINNED_TOGETHER):
        if len(kept) >= count:
            break
        cells = design.take(ranked[part])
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
