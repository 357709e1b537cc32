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
from ..data.names import REPEATED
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
        self.cutoff, self.files = train.response.cutoff, train.data.files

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

    def drop_covariates(self, train: Dataset) -> None:
        """Leave the weighted columns alone in each score. `train` is what it was fitted on."""
        if self.covariates is not None and self.out_of_fold is not None:
            basis, effects = self.covariates
            added = basis.apply(train.samples.covariates, len(train)) @ effects
            self.out_of_fold = self.out_of_fold._replace(scores=self.out_of_fold.scores - added)
        self.covariates = None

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
        places = self.inputs.variants.places
        if shared := sorted({name for name in labels["ID"] if places[name] == REPEATED}):
            raise ValueError(
                f"a score file finds its columns by name, and {listed(shared, 3)} is the name of "
                "several; for a .bed, give each its own with plink2 --set-all-var-ids "
                "'@:#:$r:$a' --make-bed"
            )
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
            self.files,
            for_plink=bool(sites),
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


def read_score(path: str | os.PathLike[str], train: Dataset, *, rescale: bool = False) -> Score:
    """Read scores in the form of `plink2 --score`. The weights keep their sign and scale.

    Parameters
    ----------
    path : path
        Each line has a name, for genotypes an allele, and one or more weights. In a table of
        association results the weight is BETA, or else the logarithm of OR.
    train : Dataset
        The training rows, which set the intercept and the covariates' effects.
    rescale : bool
        Multiply each score by the positive factor that fits the target best. Its name shows that.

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
    rows, path = Training.fit(train, "read_score"), Path(path).expanduser().resolve()
    file = read_weights(path, rows.design.variants)
    score = Score(file.weights, file.columns, file.scores, rows)
    score.files += (path,)
    score.fill = rows.preprocessor.fills(score.columns) if len(score.columns) else np.empty(0)
    fitted, scale = score.scores(train, None), np.ones(len(file.scores))
    if rescale:
        slopes = _slopes(fitted, rows)
        scale = np.maximum(slopes, LEAST_SCALE * np.abs(slopes))
        score.names = [f"{name}*{by:.3g}" for name, by in zip(score.names, scale, strict=True)]
    score.calibrate(scale, fitted, fitted, rows)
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
