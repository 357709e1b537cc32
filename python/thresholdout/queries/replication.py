"""The payload of `replicate`: a screen of some columns, on rows that fit their own covariates."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..data.preprocessor import Encoded, Preprocessor, Training
from ..data.targets import Targets
from ..matrix.sums import Request
from ..stats.mixed_scan import MixedScan
from ..stats.screen import Screen, screens_of
from ..structure.structure import Structure
from ..support.arrays import Floats, Indices

# What is released of each column. The count of rows that lack it has fewer digits than `n`.
FIGURES = ("effect", "log_odds", "se", "log_odds_se", "p_digits", "p_exponent", "lacking")
SIGNED = slice(0, 2)


def screen_columns(rows: Encoded, columns: Indices, structure: Structure | None = None) -> Screen:
    """Screen distinct columns, with the target as the training rows code it.

    Given the `structure` of these rows, it is by the mixed model.
    """
    targets = Targets([rows.response.name], rows.y)
    data = rows.data.replace(features=rows.design.select(columns), targets=targets)
    data = data.keep(targets.present(), "a label that training lacks")
    own = Training(data, Preprocessor(data, None))
    if structure is None:
        return screens_of(own)[0]
    assert isinstance(rows, Training)
    return Screen(MixedScan(own, structure, structure.residuals(rows), columns))


class Figures(NamedTuple):
    """What some rows say of some columns, with NaN for what they cannot tell."""

    effect: Floats
    se: Floats
    log_p: Floats
    log_odds: Floats
    log_odds_se: Floats
    lacking: Floats

    @staticmethod
    def of(rows: Encoded, columns: Indices) -> "Figures":
        """Take them from a screen of distinct columns."""
        own = Figures._make(np.full((len(Figures._fields), len(columns)), np.nan))
        finite = np.isfinite(rows.design.select(columns).sums(Request()).squares)
        with suppress(ValueError):  # Its words would tell of the rows, and NaN is charged.
            found = screen_columns(rows, columns[finite])
            own.effect[finite], own.se[finite] = found.effect, found.se
            own.log_p[finite], own.lacking[finite] = (
                found.log10_p * math.log(10),
                len(rows) - found.n,
            )
            if found.is_binary:
                own.log_odds[finite], own.log_odds_se[finite] = found.log_odds, found.log_odds_se
        return own

    def lines(self) -> Floats:
        """Return the `FIGURES` of each column."""
        exponent, fraction = np.divmod(self.log_p / math.log(10), 1)
        fields = self._asdict() | {"p_digits": 10**fraction, "p_exponent": exponent}
        return np.column_stack([fields[name] for name in FIGURES])


class ColumnFigures(NamedTuple):
    """The `FIGURES` of some distinct columns."""

    columns: Indices

    def evaluate(self, rows: Encoded) -> Floats:
        """Return a line for each column."""
        return Figures.of(rows, self.columns).lines()
