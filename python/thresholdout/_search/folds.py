"""Cross-validation of a whole search."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.custody import require_free
from .._data.dataset import Dataset
from .._support import counted, frame, text_table, whole_number
from .._types import Floats
from .regression import Regression
from .stepwise import stepwise

if TYPE_CHECKING:
    import pandas as pd


class CrossValidation(NamedTuple):
    """One model and one score for each fold of each repeat."""

    models: list[Regression]
    mse: Floats
    r2: Floats
    """Against the mean of the rows that the model was fitted on."""
    predictions: Floats
    """For each row, from the first model that did not see it. Suits `out_of_fold=`."""

    def _columns(self) -> dict[str, Any]:
        sizes = {
            "rows": [m.rows for m in self.models],
            "terms": [len(m.terms) for m in self.models],
        }
        return {**sizes, "training_r2": [m.r2 for m in self.models], "r2": self.r2, "mse": self.mse}

    def to_frame(self) -> "pd.DataFrame":
        return frame(self._columns())

    def __repr__(self) -> str:
        table = text_table(
            {name: values[:12] for name, values in self._columns().items()}, len(self.models)
        )
        return (
            f"{counted(len(self.models), 'fit')}: mean R2 {self.r2.mean():.4f}, mean MSE "
            f"{self.mse.mean():.5g}\n{table}"
        )


def cross_validate(
    data: Dataset,
    folds: int = 5,
    *,
    repeats: int = 1,
    reverse: bool = False,
    seed: int = 0,
    **options: Any,
) -> CrossValidation:
    """Redo `stepwise(..., **options)` in each fold, with its own levels and fill values.

    With `reverse`, fit on one fold and validate on the rest. Groups stay whole.
    """
    require_free(data, "cross_validate")
    y, predictions = data._response.numbers, np.full(len(data), np.nan)
    models, errors, blind = [], [], []
    for repeat in range(whole_number(repeats, "repeats", 1)):
        for fold in data._folds(folds, seed + repeat):
            seen, unseen = fold[::-1] if reverse else fold
            models.append(stepwise(data._view(seen), **options))
            predicted = models[-1].predict(data._view(unseen))
            errors.append(np.square(y[unseen] - predicted).mean())
            blind.append(np.square(y[unseen] - y[seen].mean()).mean())
            predictions[unseen] = np.where(
                np.isnan(predictions[unseen]), predicted, predictions[unseen]
            )
    return CrossValidation(models, np.array(errors), 1 - np.array(errors) / blind, predictions)
