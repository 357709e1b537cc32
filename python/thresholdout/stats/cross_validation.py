"""Cross-validation of a whole search."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data import splitting
from ..data.dataset import Dataset
from ..data.preprocessor import Training
from ..support.arrays import Floats
from ..support.checks import whole_number
from ..support.display import Display, displayed
from ..support.progress import showing
from ..support.text import SHOWN_ROWS, counted, data_frame
from .regression import Regression
from .stepwise import stepwise

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@displayed
class CrossValidation(NamedTuple):
    """The result of `cross_validate`: one model and one score for each fold of each repeat."""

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
        """Return a pandas frame with a row for each fit.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.cross_validate(th.simulate(), 2).to_frame()["rows"].tolist()
        [1000, 1000]
        """
        return data_frame(self._columns())

    def plot(self) -> "Figure":
        """Draw each fit's R2 on the rows that it saw, and on those that it did not.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.cross_validate(th.simulate(), 3).plot().savefig("folds.png")
        """
        from .. import plot

        return plot.folds([model.r2 for model in self.models], self.r2)

    def _display(self) -> Display:
        return Display(
            f"{counted(len(self.models), 'fit')}: mean R2 {self.r2.mean():.4f}, mean MSE "
            f"{self.mse.mean():.5g}",
            {name: values[:SHOWN_ROWS] for name, values in self._columns().items()},
            len(self.models),
        )


@showing("Cross-validating")
def cross_validate(
    data: Dataset,
    folds: int = 5,
    *,
    repeats: int = 1,
    reverse: bool = False,
    seed: int = 0,
    **options: Any,
) -> CrossValidation:
    """Redo a whole stepwise search in each fold, with its own levels and fill values.

    Parameters
    ----------
    data : Dataset
        The training rows. Groups stay whole.
    folds, repeats : int
        The number of folds, and how often they are dealt.
    reverse : bool
        Fit on one fold, and validate on the rest.
    seed : int
        Fixes the folds.
    **options
        For `stepwise`.

    Returns
    -------
    CrossValidation
        With `models`, `r2`, `mse`, and out-of-fold `predictions`.

    Examples
    --------
    >>> import thresholdout as th
    >>> round(float(th.cross_validate(th.simulate(), folds=5).r2.mean()), 1)
    0.7
    """
    y, predictions = Training.fit(data, "cross_validate").y, np.full(len(data), np.nan)
    models, errors, blind = [], [], []
    for repeat in range(whole_number(repeats, "repeats", 1)):
        for fold in splitting.folds(data.samples, folds, seed + repeat):
            seen, unseen = fold[::-1] if reverse else fold
            models.append(stepwise(data.at(seen), **options))
            predicted = models[-1].predict(data.at(unseen))
            errors.append(np.square(y[unseen] - predicted).mean())
            blind.append(np.square(y[unseen] - y[seen].mean()).mean())
            predictions[unseen] = np.where(
                np.isnan(predictions[unseen]), predicted, predictions[unseen]
            )
    return CrossValidation(models, np.array(errors), 1 - np.array(errors) / blind, predictions)
