"""The payload of `replicate`: a screen of some columns, on rows that fit their own covariates."""

from typing import NamedTuple

import numpy as np

from ..data.preprocessor import Encoded, Preprocessor, Training
from ..data.targets import Targets
from ..stats.screen import Screen, screens_of
from ..support.arrays import Floats, Indices

# What is released of each column. The count of rows that lack it has fewer digits than `n`.
FIGURES = ("effect", "log_odds", "se", "log_odds_se", "log10_p", "lacking")
SIGNED = slice(0, 2)


def screen_columns(rows: Encoded, columns: Indices) -> Screen:
    """Screen distinct columns, with the target as the training rows code it."""
    targets = Targets([rows.response.name], rows.y)
    data = rows.data.replace(features=rows.design.select(columns), targets=targets)
    data = data.keep(targets.present(), "a label that training lacks")
    return screens_of(Training(data, Preprocessor(data, None)))[0]


class ColumnFigures(NamedTuple):
    """The `FIGURES` of some distinct columns."""

    columns: Indices

    def evaluate(self, rows: Encoded) -> Floats:
        """Return a line for each column, with NaN for what these rows cannot tell."""
        figures = np.full((len(self.columns), len(FIGURES)), np.nan)
        try:
            found = screen_columns(rows, self.columns)
            for at, field in enumerate(FIGURES[:-1]):
                if rows.response.binary or not field.startswith("log_odds"):
                    figures[:, at] = getattr(found, field, np.nan)
            figures[:, -1] = len(rows) - found.n
        except ValueError:  # Its words would tell of the rows, and NaN is charged.
            pass
        return figures
