"""Scores: weighted sums of columns that predict the target, beside the covariates."""

import copy
import math
import os
import warnings
from typing import NamedTuple, Self

import numpy as np
from typing_extensions import override

from ..data.covariates import count_components, residual
from ..data.dataset import Dataset
from ..data.features import Design
from ..data.matching import Matching
from ..data.preprocessor import Preprocessor, Training
from ..data.provenance import view_of
from ..io.write import id_columns, write_table
from ..models.base import CovariateEffects, Inputs
from ..models.linear import Linear
from ..support.arrays import Array, Floats, Indices, slices
from ..support.hashing import digest
from .ploidy import stored_per_copy
from .recipes import COVARIATES_ALONE, scan_nats

# A score that predicts nothing out of fold keeps this share of its fitted scale. That keeps its
# direction, and adds a ten-thousandth of its variance to the error.
LEAST_SCALE = 0.01
# Steps of nested scores that are summed in one pass. Their weights are a matrix this wide.
STEPS_TOGETHER = 64


class Score(Linear):
    """Sums of weighted columns. Each predicts the target, with the covariates if there are any.

    Attributes
    ----------
    matching : Matching or None
        For weights from a file, which of its variants the data has.
    """

    fits_target = True
    matching: Matching | None = None
    is_scaled = True  # whether the weights are in the target's units

    def __init__(
        self, weights: Floats, columns: Indices, names: list[str], train: Training
    ) -> None:
        super().__init__(weights, columns=columns)
        self._describe(self.columns, names, train)

    def _describe(self, columns: Indices, names: list[str], train: Training) -> None:
        self.inputs, self.names, self.single = Inputs.of(train, columns), names, False
        self.cutoff, self.files = train.response.cutoff, train.data.files
        # What a file's weights add for the alleles that the data does not count.
        self.offset = np.zeros(len(names))

    def _rescale(self, scale: Floats) -> None:
        self.weights, self.offset = self.weights * scale, self.offset * scale

    @override
    def _keep(self, at: int) -> None:
        super()._keep(at)
        self.offset = self.offset[[at]]

    def calibrate(self, scale: Floats, fitted: Floats, honest: Floats, train: Training) -> None:
        """Scale the scores, and fit the intercept and covariates beside their `honest` values."""
        self._rescale(scale)
        self.intercept = train.response.mean - fitted.mean(axis=0) * scale
        self._adjust(honest * scale, train)

    def _adjust(self, honest: Floats, train: Training) -> None:
        if not train.basis.shape[1]:
            return
        effects = train.basis.T @ (train.y[:, None] - honest) / len(train)
        self.covariates = CovariateEffects(train.preprocessor.covariates, effects)
        if self.out_of_fold is not None:
            adjusted = self.out_of_fold.scores + train.basis @ effects
            self.out_of_fold = self.out_of_fold._replace(scores=adjusted)

    def rescaled(self, train: Training) -> Self:
        """Return given weights, times the positive factor that fits the target best."""
        own = self.alone(train.data)
        fitted = own.scores(train.data, None) - own.intercept
        found = slopes(fitted, train)
        scale = np.maximum(found, LEAST_SCALE * np.abs(found))
        own.calibrate(scale, fitted, fitted, train)
        own.names = [f"{name}*{by:.3g}" for name, by in zip(self.names, scale, strict=True)]
        own.is_scaled = True
        return own

    def alone(self, train: Dataset) -> Self:
        """Return the weighted columns without the covariates. `train` is what it was fitted on."""
        own = copy.copy(self)
        if self.covariates is not None and self.out_of_fold is not None:
            basis, effects = self.covariates
            added = basis.apply(train.samples.covariates, len(train)) @ effects
            own.out_of_fold = self.out_of_fold._replace(scores=self.out_of_fold.scores - added)
        own.covariates = None
        return own

    def adjusted(self, train: Training) -> Self:
        """Return the scores with the covariates, whether or not they were left out."""
        if self.covariates is not None:
            return self
        own = copy.copy(self)
        own._adjust(own.training_scores(train), train)  # noqa: SLF001 (it is of this very class)
        return own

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
        if shared := variants.ambiguous_names():
            if variants.sites is None:
                raise ValueError(
                    f"a score file finds its columns by name, and several are {shared[0]!r}"
                )
            labels["ID"] = np.array(list(map(variants.sites.label, range(variants.count))), object)
            warnings.warn(
                f"several variants are named {shared[0]!r}, so {path} names each by its site; give "
                "plink2 --set-all-var-ids '@:#:$r:$a'",
                stacklevel=2,
            )
        if sites := variants.sites:
            labels["A1"] = np.array(sites.allele, object)
            if unplaced := np.count_nonzero(variants.positions < 0):
                warnings.warn(
                    f"plink2 will skip the {unplaced:,} variants with a negative position",
                    stacklevel=2,
                )
        weights = self.weights * stored_per_copy(variants)[:, None]
        # plink2 must find the names exactly as they are in the .bim.
        columns = {**labels, **dict(zip(self.names, weights.T, strict=True))}
        write_table(path, columns, self.files, for_plink=bool(sites))

    def write_scores(self, path: str | os.PathLike[str], data: Dataset) -> None:
        """Write each person's scores: the weighted sums alone, with a mean for a missing call.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs.
        data : Dataset
            Any people who have the variants. No target is read.

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.simulate()
        >>> th.screen(data).score([2, 5]).write_scores("scores.tsv", data)
        """
        write_table(path, self.table_of(data), (*self.files, *data.files))

    def table_of(self, data: Dataset) -> dict[str, Array]:
        """Return the columns of the table that `write_scores` writes."""
        sums = self._column_scores(*self.inputs.locate(data, None), None) - self.intercept
        return id_columns(data) | dict(zip(self.names, (sums + self.offset).T, strict=True))


class Chosen(NamedTuple):
    """Columns from the strongest on, and how many of them each score takes."""

    columns: Indices
    effects: Floats
    means: Floats
    sizes: list[int]


class Recipes(NamedTuple):
    """How the library built some scores, for which `recipes.py` has a code."""

    rows: str  # a digest of the training set
    nats: Floats
    state: str  # a digest of all that a user could change in the scores, as they were built


class NestedScores(Score):
    """Scores that each add columns to a smaller one, and so cost no more than the largest."""

    recipes: Recipes | None = None

    def __init__(self, chosen: Chosen, names: list[str], train: Training) -> None:
        order = np.argsort(chosen.columns)
        self._describe(chosen.columns[order], names, train)
        self.fill, self.intercept = chosen.means[order], np.zeros(len(names))
        sizes, self._last_steps = np.unique(chosen.sizes, return_inverse=True)
        self._steps = np.searchsorted(sizes, order, side="right")  # at which each column enters
        self._effects, self._scale = chosen.effects[order], np.ones(len(names))

    @staticmethod
    def of_covariates(train: Training) -> "NestedScores":
        """Return the fit of the target to the covariates alone."""
        nothing = Chosen(np.empty(0, np.int64), np.empty(0), np.empty(0), [0])
        score, zeros = NestedScores(nothing, ["covariates"], train), np.zeros((len(train), 1))
        score.calibrate(np.ones(1), zeros, zeros, train)
        score.set_recipes([COVARIATES_ALONE], train, mixed=bool(count_components(train.samples)))
        return score

    def set_recipes(self, nats: list[float], train: Training, *, mixed: bool) -> None:
        """Record that the training rows and recipes of these lengths fix the scores."""
        scan = scan_nats(mixed=mixed, components=count_components(train.samples))
        self.recipes = Recipes(view_of(train.data), np.array(nats) + scan, self._state())

    def _state(self) -> str:
        effects = "" if self.covariates is None else self.covariates.effects
        parts = (self.cutoff, self.intercept, self.fill, self.columns)
        return digest(*map(np.asarray, parts), effects)

    def _with_recipes(self, form: Self, places: slice | list[int] = slice(None)) -> Self:
        """Pass the recipes on to a form of these scores, unless these have been changed."""
        if (own := self.recipes) is None or own.state != self._state():
            form.recipes = None
        else:
            form.recipes = Recipes(own.rows, own.nats[places], NestedScores._state(form))
        return form

    @override
    def one(self, at: int) -> Self:
        return self._with_recipes(super().one(at), [at])

    @override
    def alone(self, train: Dataset) -> Self:
        return self._with_recipes(super().alone(train))

    @override
    def adjusted(self, train: Training) -> Self:
        return self._with_recipes(super().adjusted(train))

    @override
    def recipe_nats(self, train: Training) -> Floats | None:
        if self.recipes is None or self.recipes.state != self._state():
            return None
        # With covariates, a recipe gives two models: the score with them, and alone.
        forms = math.log(2 if train.basis.shape[1] or self.covariates else 1)
        return self.recipes.nats + forms if self.recipes.rows == view_of(train.data) else None

    @property
    def weights(self) -> Floats:  # type: ignore[override]
        """A line for each of `columns`, with its weight in each score."""
        weights = self._effects[:, None] * (self._steps[:, None] <= self._last_steps) * self._scale
        weights.flags.writeable = False
        return np.asarray(weights)

    @override
    def _rescale(self, scale: Floats) -> None:
        self._scale = self._scale * scale

    @override
    def _keep(self, at: int) -> None:
        assert self.fill is not None
        used = self._steps <= self._last_steps[at]
        self.inputs = self.inputs._replace(columns=self.columns[used])
        self._effects, self.fill = self._effects[used], self.fill[used]
        self._steps, self._last_steps = 0 * self._steps[used], np.zeros(1, np.int64)
        self._scale, self.intercept, self.offset = (
            self._scale[[at]],
            self.intercept[[at]],
            np.zeros(1),
        )

    def centres(self) -> Floats:
        """Return each score's sum for a row in which every cell is missing."""
        assert self.fill is not None
        steps = np.bincount(self._steps, self.fill * self._effects, self._last_steps.max() + 1)
        return np.asarray(steps.cumsum()[self._last_steps] * self._scale)

    @override
    def _column_scores(
        self, design: Design, columns: Indices, preprocessor: Preprocessor | None
    ) -> Floats:
        assert self.fill is not None
        steps = np.empty((self._last_steps.max() + 1, len(design)))
        for part in slices(len(steps), STEPS_TOGETHER):
            own = np.flatnonzero((self._steps >= part.start) & (self._steps < part.stop))
            weights = self._effects[own, None] * (
                self._steps[own, None] == range(part.start, part.stop)
            )
            steps[part] = design.scores(columns[own], weights, self.fill[own]).T
        return np.asarray(
            steps.cumsum(axis=0, out=steps)[self._last_steps].T * self._scale + self.intercept
        )


def slopes(scores: Floats, train: Training) -> Floats:
    """Return the slope of the target on each score, given the covariates."""
    left = residual(scores, train.basis)
    return np.asarray(train.y @ left / np.maximum((left * left).sum(axis=0), np.finfo(float).tiny))
