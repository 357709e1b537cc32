"""Models that the engine evaluates itself, reading only the columns that they use."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._storage.sums import Request
from .._types import Floats, Indices
from .covariates import Adjustment
from .dataset import Dataset
from .identity import glance
from .table import Schema


class Model(ABC):
    names: list[str]
    """One name for each score."""
    cutoff = 0.0
    """As a classifier, the model gives the higher label to a score above this."""
    _single = True
    # Whether scores are in the target's own units, rather than log odds.
    _fits_target = False
    # What covariates add to each score.
    _covariates: tuple[Adjustment, Floats] | None = None
    # The fingerprint of the training rows, and out-of-fold scores for them.
    _unseen: tuple[str, Floats] | None = None

    @abstractmethod
    def _scores(self, data: Dataset, train: Dataset | None) -> Floats:
        """One column for each score. `train` supplies whatever the model was not fitted with."""

    def predict(self, X: Any) -> Floats:
        """Scores for a matrix, a data frame or a `Dataset`."""
        scores = self._scores(X if isinstance(X, Dataset) else Dataset(X), None)
        return scores[:, 0] if self._single else scores

    def _remember(self, train: Dataset, out_of_fold: Floats) -> None:
        self._unseen = self._key(train), out_of_fold

    def _guess(self, train: Dataset) -> Floats:
        """Scores of the training rows that are as like those of new rows as the model can give."""
        if self._unseen is not None and self._unseen[0] == self._key(train):
            return self._unseen[1]
        return self._scores(train, train)

    @staticmethod
    def _key(train: Dataset) -> str:
        return hashlib.sha256(glance(train).data).hexdigest()

    def _adjusted(self, scores: Floats, data: Dataset) -> Floats:
        if self._covariates is None:
            return scores
        adjustment, effects = self._covariates
        return scores + adjustment.apply(data._covariates, len(data)) @ effects


class Linear(Model):
    """Scores `X[:, columns] @ weights + intercept`.

    `weights` is a vector, or a dense or sparse matrix with one model a column. Without `columns`
    it has an entry for every column of the data. Through a guard, a missing cell takes its
    training mean.
    """

    def __init__(self, weights: Any, intercept: Any = 0.0, *, columns: Any = None) -> None:
        self._width: int | None = None
        if hasattr(weights, "tocsr"):
            stored = weights.tocsr()
            used = np.flatnonzero(np.diff(stored.indptr))
            count, dense = stored.shape[0], stored[used].toarray()
        else:
            dense = np.asarray(weights, dtype=np.float64)
            if dense.ndim not in (1, 2) or 0 in dense.shape[1:]:
                raise ValueError(f"weights must be a vector or a matrix, not shape {dense.shape}")
            count, used = (
                len(dense),
                np.flatnonzero(dense if dense.ndim == 1 else dense.any(axis=1)),
            )
            dense = dense[used]
        if columns is None:
            self._width = count
        else:
            columns = np.asarray(columns)
            if columns.shape != (count,) or (count and columns.dtype.kind not in "iu"):
                raise ValueError(f"columns must be {count:,} column numbers, one for each weight")
            used = columns[used]
        self._single = dense.ndim == 1
        dense = dense[:, None] if self._single else dense
        self.columns, place = np.unique(used.astype(np.int64), return_inverse=True)
        self.weights: Floats = np.zeros((len(self.columns), dense.shape[1]))
        np.add.at(self.weights, place, dense)
        self.intercept: Floats = np.zeros(dense.shape[1]) + np.ravel(intercept)
        if not (np.isfinite(self.weights).all() and np.isfinite(self.intercept).all()):
            raise ValueError("the weights and the intercept must be finite")
        self.names = [f"model {at}" for at in range(dense.shape[1])]
        self._fill: Floats | None = None
        self._schema: Schema | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.names)} over {len(self.columns):,} columns)"

    def _is_plain(self) -> bool:
        return self._fill is None and self._covariates is None and self._schema is None

    def _check(self, data: Dataset) -> None:
        if self._width not in (None, data.shape[1]):
            raise ValueError(
                f"the model is for {self._width:,} columns, and X has {data.shape[1]:,}"
            )

    def _scores(self, data: Dataset, train: Dataset | None) -> Floats:
        data = data._encoded(self._schema)
        self._check(data)
        columns = data._names.resolve(self.columns)

        def scores(fill: Floats) -> Floats:
            return data._matrix.scores(data._rows, columns, self.weights, fill)

        result = scores(np.full(len(columns), np.nan) if self._fill is None else self._fill)
        # Most data is complete, so the means are only fetched when they turn out to be needed.
        if self._fill is None and train is not None and not np.isfinite(result).all():
            result = scores(np.ascontiguousarray(train._sums(Request(), columns).centre))
        if self.intercept.any():
            result = result + self.intercept
        return self._adjusted(result, data)

    @staticmethod
    def _stack(models: "Sequence[Linear]", data: Dataset) -> "Linear":
        """Plain models as one, so that a column that several use is read once."""
        columns: Indices = np.unique(np.concatenate([model.columns for model in models]))
        weights = np.zeros((len(columns), sum(len(model.names) for model in models)))
        start = 0
        for model in models:
            model._check(data)
            place = np.searchsorted(columns, model.columns)
            weights[place, start : (start := start + len(model.names))] = model.weights
        stacked = Linear(
            np.zeros((0, start)), np.concatenate([m.intercept for m in models]), columns=[]
        )
        stacked.columns, stacked.weights = columns, weights
        return stacked
