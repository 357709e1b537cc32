"""Building polygenic scores: from a screen, from another study's statistics, or from weights."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..data import splitting
from ..data.dataset import Dataset
from ..data.preprocessor import Training
from ..data.provenance import Provenance
from ..io.formats import PathLike, find_files
from ..io.weights import Weights, read_weights
from ..models.base import OutOfFold
from ..structure.linkage import DEFAULT_KB, Clumping
from ..support.arrays import Floats, Indices
from ..support.checks import fraction, number, probability
from ..support.text import counted
from .ploidy import stored_per_copy
from .recipes import DEFAULT_P, DEFAULT_R2
from .scores import LEAST_SCALE, Chosen, NestedScores, Score, slopes


def fit_scores(
    train: Training,
    chosen: Chosen,
    choose: Callable[[Training], Chosen],
    names: list[str],
    folds: int,
) -> NestedScores:
    """Build scores from `chosen`, and scale them by what `choose` gives in each fold."""
    data, score = train.data, NestedScores(chosen, names, train)
    fitted, unseen = score.scores(data, None), np.empty((len(data), len(names)), order="F")
    for outside, inside in splitting.folds(data.samples, folds, seed=0):
        rows = Training.fit(data.at(outside), "score")
        fold = NestedScores(choose(rows), names, rows)
        unseen[inside] = fold.scores(data.at(inside), None) - fold.centres()
    scale = np.maximum(slopes(unseen, train), LEAST_SCALE * slopes(fitted, train))
    score.out_of_fold = OutOfFold(OutOfFold.digest_of(train), train.response.mean + unseen * scale)
    score.calibrate(scale, fitted, unseen, train)
    score.provenance = Provenance.of(data)
    return score


def as_thresholds(p: Any) -> dict[str, float]:
    """Check a user's thresholds, and name the score of each."""
    thresholds = [probability(own, "p") for own in np.atleast_1d(p).tolist()]
    if not thresholds:
        raise ValueError("the list of thresholds is empty")
    return {f"p_{own:g}": own for own in thresholds}


def sizes_at(log_p: Floats, thresholds: Sequence[float]) -> list[int]:
    """Count the p-values that each threshold takes."""
    return [int(np.count_nonzero(log_p <= math.log(own))) for own in thresholds]


def _read(path: Any, rows: Training, *, with_p: bool) -> tuple[Weights, tuple[Any, ...]]:
    """Return a file's weights for the cells as they are stored, and the paths that were read."""
    paths, variants = [own.resolve() for own in find_files(path)], rows.design.variants
    file = read_weights(paths, variants, with_p=with_p)
    weights = file.weights / stored_per_copy(variants)[file.columns, None]
    return file._replace(weights=weights), (*rows.data.files, *paths)


def _fills(rows: Training, columns: Indices) -> Floats:
    return rows.preprocessor.fills(columns) if len(columns) else np.empty(0)


def read_score(
    path: PathLike | Sequence[PathLike], train: Dataset, *, rescale: bool = False
) -> Score:
    """Read the weights of plink2, the PGS Catalog, PRS-CS or LDpred, with their sign and scale.

    Parameters
    ----------
    path : path
        Each line has a variant, its allele, and one or more weights. In a table of association
        results the weight is BETA, or else the logarithm of OR. A list or a pattern joins files,
        such as one a chromosome.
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
    rows = Training.fit(train, "read_score")
    file, paths = _read(path, rows, with_p=False)
    if lost := [f"{count:,} ({reason})" for reason, count in file.matching.counts.items()]:
        warnings.warn(f"of the lines of {paths[-1]}, left out {', '.join(lost)}", stacklevel=2)
    score = Score(file.weights, file.columns, file.scores, rows)
    score.files, score.matching, score.is_scaled = paths, file.matching, False
    score.fill, score.offset = _fills(rows, score.columns), -2 * file.weights[file.flipped].sum(0)
    fitted = score.scores(train, None)
    score.calibrate(np.ones(len(file.scores)), fitted, fitted, rows)
    return score.rescaled(rows) if rescale else score


def read_summary(path: PathLike | Sequence[PathLike], train: Dataset) -> "Summary":
    """Read the summary statistics of another study, to build scores from.

    That study must have had none of the holdout's people, which no guard can check.

    Parameters
    ----------
    path : path
        Each line has a variant, its allele, an effect or an odds ratio, and p: as in GWAS-SSF, and
        the tables of PLINK, METAL, REGENIE and SAIGE. A list or a pattern joins files.
    train : Dataset
        The training rows, which give the linkage and the scale.

    Returns
    -------
    Summary

    Examples
    --------
    >>> import thresholdout as th
    >>> th.screen(th.simulate(seed=1)).write("other study.tsv")
    >>> th.read_summary("other study.tsv", th.simulate())
    Summary statistics of 10 variants. Matched 10 of 10 variants
    """
    rows = Training.fit(train, "read_summary")
    return Summary(rows, *_read(path, rows, with_p=True))


class Summary:
    """The result of `read_summary`.

    Attributes
    ----------
    matching : Matching
        Which of the file's variants the training set has.
    """

    def __init__(self, train: Training, file: Weights, files: tuple[Any, ...]) -> None:
        if len(file.scores) != 1:
            raise ValueError(f"{files[-1]} has several effects, {file.scores}; keep one")
        self._train, self._file, self.files, self.matching = train, file, files, file.matching

    def polygenic(
        self, p: Any = DEFAULT_P, *, r2: float = DEFAULT_R2, kb: float = DEFAULT_KB
    ) -> Score:
        """Clump the variants on the training rows, and build a score for each threshold of p.

        Parameters
        ----------
        p, r2, kb
            As for `Screen.polygenic`.

        Returns
        -------
        Score

        Examples
        --------
        >>> import thresholdout as th
        >>> th.screen(th.simulate(seed=1)).write("other study.tsv")
        >>> th.read_summary("other study.tsv", th.simulate()).polygenic([1e-8, 1]).names
        ['p_1e-08', 'p_1']
        """
        (columns, weights, _, log_p, _), train = self._file, self._train
        assert log_p is not None
        thresholds, clumping = (
            as_thresholds(p),
            Clumping(fraction(r2, "r2"), number(kb, "kb", 0), True),
        )
        lines = np.lexsort((columns, log_p))
        lines = lines[
            (log_p[lines] <= math.log(max(thresholds.values()))) & (weights[lines, 0] != 0)
        ]
        lines = lines[clumping.are_leads(train.design, columns[lines])]
        sizes = sizes_at(log_p[lines], list(thresholds.values()))
        chosen = Chosen(columns[lines], weights[lines, 0], _fills(train, columns[lines]), sizes)
        score = NestedScores(chosen, list(thresholds), train).rescaled(train)
        score.names, score.single = list(thresholds), np.ndim(p) == 0
        score.files, score.matching = self.files, self.matching
        return score

    def __repr__(self) -> str:
        """Count the variants."""
        count = counted(len(self.matching.columns), "variant")
        return f"Summary statistics of {count}. {self.matching}"
