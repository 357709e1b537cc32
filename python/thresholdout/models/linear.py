"""Linear scores, which the engine evaluates by reading only the columns in use."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from typing_extensions import override

from ..data.features import Design
from ..data.preprocessor import Preprocessor
from ..data.variants import Variants
from ..support.arrays import Floats, Indices
from .base import Inputs, LinearTerms, Model


class Linear(Model):
    """The scores `X[:, columns] @ weights + intercept`.

    As a classifier it gives the higher label to a score above 0, and `LogLoss` reads its score as
    log odds. Through a guard, a missing cell takes its training mean.

    Parameters
    ----------
    weights : vector or matrix
        A dense or sparse matrix has one model a column.
    intercept : float or vector
        One for all models, or one for each.
    columns : sequence of int, optional
        The column of each weight. By default there is a weight for every column of the data.

    Examples
    --------
    >>> import thresholdout as th
    >>> th.Linear([1.0, -1.0], columns=[0, 2]).predict([[5, 9, 2]]).tolist()
    [3.0]
    """

    def __init__(self, weights: Any, intercept: Any = 0.0, *, columns: Any = None) -> None:
        count, used, dense = _nonzero_rows(weights)
        if columns is not None:
            columns = np.asarray(columns)
            if columns.shape != (count,) or (count and columns.dtype.kind not in "iu"):
                raise ValueError(f"columns must be {count:,} column numbers, one for each weight")
            used = columns[used]
        self.single = dense.ndim == 1
        dense = dense[:, None] if self.single else dense
        distinct, place = np.unique(used.astype(np.int64), return_inverse=True)
        self.inputs = Inputs(distinct, Variants(count) if columns is None else None)
        self.weights: Floats = np.zeros((len(distinct), dense.shape[1]))
        np.add.at(self.weights, place, dense)
        self.intercept: Floats = np.zeros(dense.shape[1]) + np.ravel(intercept)
        if not (np.isfinite(self.weights).all() and np.isfinite(self.intercept).all()):
            raise ValueError("the weights and the intercept must be finite")
        self.names = [f"model {at}" for at in range(dense.shape[1])]
        self.fill: Floats | None = None

    @property
    def columns(self) -> Indices:
        """The columns that have a weight, in the order of `weights`."""
        return self.inputs.columns

    def __repr__(self) -> str:
        """Count the scores and their columns."""
        return f"{type(self).__name__}({len(self.names)} over {len(self.columns):,} columns)"

    @override
    def linear_terms(self) -> LinearTerms:
        return LinearTerms(self.weights, self.intercept, self.fill)

    @override
    def _keep(self, at: int) -> None:
        used = np.flatnonzero(self.weights[:, at])
        self.inputs = self.inputs._replace(columns=self.columns[used])
        self.weights, self.intercept = self.weights[used][:, [at]], self.intercept[[at]]
        self.fill = None if self.fill is None else self.fill[used]

    @override
    def _column_scores(
        self, design: Design, columns: Indices, preprocessor: Preprocessor | None
    ) -> Floats:
        fill = np.full(len(columns), np.nan) if self.fill is None else self.fill
        scores = design.scores(columns, self.weights, fill)
        # Most data is complete, so the means are only fetched when they turn out to be needed.
        if self.fill is None and preprocessor is not None and not np.isfinite(scores).all():
            scores = design.scores(columns, self.weights, preprocessor.fills(columns))
        return scores + self.intercept if self.intercept.any() else scores


def _nonzero_rows(weights: Any) -> tuple[int, Indices, Floats]:
    """Return the number of rows of `weights`, those that are not all zero, and their entries."""
    if hasattr(weights, "tocsr"):
        stored = weights.tocsr()
        used = np.flatnonzero(np.diff(stored.indptr))
        return stored.shape[0], used, stored[used].toarray()
    dense = np.asarray(weights, dtype=np.float64)
    if dense.ndim not in (1, 2) or 0 in dense.shape[1:]:
        raise ValueError(f"weights must be a vector or a matrix, not shape {dense.shape}")
    used = np.flatnonzero(dense if dense.ndim == 1 else dense.any(axis=1))
    return len(dense), used, dense[used]


def can_stack(models: Sequence[Any], width: int) -> bool:
    """Tell whether these are bare `Linear` models for a matrix of this width."""
    return all(
        type(model) is Linear
        and model.cutoff == 0
        and (model.inputs.variants is None or model.inputs.variants.count == width)
        for model in models
    )


def stack(models: Sequence[Linear]) -> Linear:
    """Join bare models into one, so that a column that several use is read once."""
    columns = np.unique(np.concatenate([model.columns for model in models]))
    weights = np.zeros((len(columns), sum(len(model.names) for model in models)))
    start = 0
    for model in models:
        place = np.searchsorted(columns, model.columns)
        weights[place, start : (start := start + len(model.names))] = model.weights
    stacked = Linear(
        np.zeros((0, start)), np.concatenate([model.intercept for model in models]), columns=[]
    )
    stacked.inputs, stacked.weights = Inputs(columns), weights
    return stacked
