"""The payload of `confirm` on columns. `docs/guarantees.md` shows why the bets hold their level."""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.covariates import clip_wide
from ..data.preprocessor import Encoded, Training
from ..matrix.block import DECODED_CELLS
from ..mechanisms.confirmation import Cohort, order_of_play
from ..support.arrays import Flags, Floats, Indices, slices

# A direction of the covariates below this share of the largest is rounding error, as when a level
# does not occur in the holdout.
NEGLIGIBLE = 1e-9


class ColumnBets(NamedTuple):
    """Bets that each column goes with the target, in the direction of its sign."""

    train: Training
    columns: Indices
    signs: Floats
    levels: Floats

    def evaluate(self, rows: Encoded) -> Flags:
        """Return the verdict on each column."""
        train, response = self.train, self.train.response
        target = np.nan_to_num(clip_wide(rows.y, *response.range), nan=response.mean)
        training, holdout = _cohort(train, train.y), _cohort(rows, target)
        verdicts = []
        for part in slices(len(self.columns), DECODED_CELLS // max(len(train), len(rows))):
            verdicts.append(
                _core.confirm_columns(
                    training=training._replace(cells=_cells(train, self.columns[part])),
                    holdout=holdout._replace(cells=_cells(rows, self.columns[part])),
                    signs=self.signs[part],
                    levels=self.levels[part],
                    binary=response.binary,
                    covariates=train.basis.shape[1],
                )
            )
        return np.concatenate(verdicts)


def _cells(rows: Encoded, columns: Indices) -> Floats:
    return np.ascontiguousarray(rows.design.take(columns).T)


def _cohort(rows: Encoded, target: Floats) -> Cohort:
    groups, units = rows.samples.groups, rows.samples.units
    turns = np.empty(units, np.int64)
    turns[order_of_play(units)] = np.arange(units)
    weights = np.ones(len(rows)) if groups is None else 1 / groups.sizes[groups.codes]
    root = np.sqrt(weights)[:, None]
    vectors, sizes, _ = np.linalg.svd(
        root * np.column_stack([np.ones(len(rows)), rows.basis]), full_matrices=False
    )
    return Cohort(
        cells=np.empty(0),
        target=np.ascontiguousarray(target),
        basis=np.ascontiguousarray((vectors[:, sizes > NEGLIGIBLE * sizes[0]] / root).T),
        weights=weights,
        turns=turns if groups is None else turns[groups.codes],
        units=units,
    )
