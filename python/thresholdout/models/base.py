"""What the library's own models have in common."""

import copy
import warnings
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from ..data.covariates import CovariateBasis
from ..data.dataset import Dataset
from ..data.encoding import Encoding
from ..data.features import Design, Tabular
from ..data.matching import match
from ..data.overlap import Sketch
from ..data.preprocessor import Preprocessor, Training, encode
from ..data.provenance import Provenance
from ..data.table import Table
from ..data.variants import Variants
from ..support.arrays import Floats, Indices
from ..support.hashing import digest


class Inputs(NamedTuple):
    """The columns that a model reads, and how it knows them again in other data."""

    columns: Indices  # rising, in the matrix that the model was made for
    variants: Variants | None = None  # of that matrix, if anything is known of it
    encoding: Encoding | None = None

    @staticmethod
    def of(train: Training, columns: Indices) -> "Inputs":
        """Describe some columns of the training rows."""
        return Inputs(columns, train.design.variants, train.preprocessor.encoding)

    def locate(self, data: Dataset, preprocessor: Preprocessor | None) -> tuple[Design, Indices]:
        """Return a design matrix for `data`, and where the model's columns stand in it."""
        if self.encoding is not None and (table := _as_table(data, self.encoding)):
            return table.encode(self.encoding), self.columns
        design = encode(data, None if preprocessor is None else preprocessor.encoding)
        if self.variants is None:
            return design, design.variants.resolve(self.columns)
        if design.variants is self.variants:
            return design, self.columns
        if design.variants.is_comparable(self.variants):
            matching = match(self.variants, design.variants, self.columns)
            matching.require_enough("the data")
            if not matching.matched.all():
                warnings.warn(f"{matching}. Those left out take their mean", stacklevel=4)
            design = design.aligned(matching, self.variants.select(self.columns))
            return design, np.arange(len(self.columns))
        if design.width != self.variants.count:
            wanted = f"{self.variants.count:,} columns"
            raise ValueError(
                f"the model is for {'a data frame' if self.encoding else wanted}, "
                f"and X has {design.width:,} columns"
            )
        return design, self.columns


def _as_table(data: Dataset, encoding: Encoding) -> Tabular | None:
    """Return the data's table.

    A matrix of a table's numbers will do, if it only lacks indicators.
    """
    if isinstance(data.features, Tabular):
        return data.features
    design = data.design
    if encoding.levels or not encoding.indicated or design.width != len(encoding.numeric):
        return None
    names = list(design.variants.given or encoding.numeric)
    return Tabular(Table(names, design.take(np.arange(design.width)), {}), None)


class CovariateEffects(NamedTuple):
    """What covariates add to each score."""

    basis: CovariateBasis
    effects: Floats


class OutOfFold(NamedTuple):
    """Scores of the training rows, each from a fit that did not see the row."""

    rows: str  # a digest of them
    scores: Floats

    @staticmethod
    def digest_of(train: Training) -> str:
        """Return what tells the rows that such scores belong to."""
        return digest(Sketch(train.data).hashes)


class LinearTerms(NamedTuple):
    """Scores that are sums of a model's inputs, without what its covariates add."""

    weights: Floats
    intercepts: Floats
    fills: Floats | None


class Model(ABC):
    """One or more scores for each row.

    Attributes
    ----------
    names : list of str
        One name for each score.
    cutoff : float
        As a classifier, the model gives the higher label to a score above this.
    """

    names: list[str]
    inputs: Inputs
    cutoff = 0.0
    single = True  # whether `predict` gives a vector
    fits_target = False  # whether scores are in the target's own units, rather than log odds
    covariates: CovariateEffects | None = None
    out_of_fold: OutOfFold | None = None
    provenance: Provenance | None = None  # of a model that the library fitted

    def predict(self, X: Any) -> Floats:
        """Return the scores of some rows. Named columns are matched by name and allele.

        Parameters
        ----------
        X : matrix, data frame or Dataset
            A `Dataset` if the model has covariates.

        Returns
        -------
        ndarray of shape (rows,) or (rows, scores)

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Linear([2, -1], intercept=10).predict([[1, 1], [3, 0]]).tolist()
        [11.0, 16.0]
        """
        scores = self.scores(X if isinstance(X, Dataset) else Dataset(X), None)
        return scores[:, 0] if self.single else scores

    def one(self, at: int) -> Self:
        """Return one of several scores, as a model of its own.

        Parameters
        ----------
        at : int
            Its place in `names`.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Linear([[1, 2], [0, 1]]).one(1).predict([[1, 1]]).tolist()
        [3.0]
        """
        own = copy.copy(self)
        own.names, own.single = [self.names[at]], True
        if self.covariates is not None:
            own.covariates = self.covariates._replace(effects=self.covariates.effects[:, [at]])
        if self.out_of_fold is not None:
            own.out_of_fold = self.out_of_fold._replace(scores=self.out_of_fold.scores[:, [at]])
        own._keep(at)  # noqa: SLF001 (it is of this very class)
        return own

    def scores(self, data: Dataset, preprocessor: Preprocessor | None) -> Floats:
        """Return one column for each score. The preprocessor supplies what the model lacks."""
        scores = self._column_scores(*self.inputs.locate(data, preprocessor), preprocessor)
        if self.covariates is None:
            return scores
        basis, effects = self.covariates
        return scores + basis.apply(data.samples.covariates, len(data)) @ effects

    def recipe_nats(self, train: Training) -> Floats | None:
        """Return the length of each score's recipe, if that and the training rows fix it."""
        return None

    def training_scores(self, train: Training) -> Floats:
        """Return scores of the training rows that are as like those of new rows as can be."""
        if self.out_of_fold is not None and self.out_of_fold.rows == OutOfFold.digest_of(train):
            return self.out_of_fold.scores
        return self.scores(train.data, train.preprocessor)

    @abstractmethod
    def linear_terms(self) -> LinearTerms | None:
        """Return the model as weights, if it is linear in its columns. For the library."""

    @abstractmethod
    def _keep(self, at: int) -> None:
        """Drop the coefficients of all scores but one."""

    @abstractmethod
    def _column_scores(
        self, design: Design, columns: Indices, preprocessor: Preprocessor | None
    ) -> Floats:
        """Return the scores without the covariates' part."""
