"""The payload of `confirm` on columns. `docs/guarantees.md` shows why the bets hold their level."""

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.covariates import ANCESTRY, clip_wide, residual, wide_range
from ..data.preprocessor import Encoded, Training
from ..data.vectors import as_numbers
from ..matrix.block import DECODED_CELLS
from ..matrix.sums import Request
from ..mechanisms.confirmation import Cohort, order_of_play
from ..support.arrays import Flags, Floats, Indices, slices

# A direction of the covariates below this share of the largest is rounding error, as when a level
# does not occur in the holdout.
NEGLIGIBLE = 1e-9


# Each continuous covariate gets hinges at up to this many quantiles. In simulation, seven took the
# share of runs with a false hit under curved confounding from 39 to 97% down to 2 to 6%.
HINGES = 7
# Hinges stop when all covariates would take this share of the holdout's units, which is about the
# share of its level that they then cost.
MOST_SHARE = 0.05
# A column is hopeless if its z is below this share of what a z-test would need, which the bets all
# but never beat. The quick z is not trusted past this share of missing cells, or of rounding.
HOPELESS, FEW_MISSING = 0.4, 0.02


class ColumnBets(NamedTuple):
    """Bets that each column goes with the target, in the direction of its sign."""

    train: Training
    columns: Indices
    signs: Floats
    levels: Floats

    def evaluate(self, rows: Encoded) -> Flags:
        """Return the verdict on each column."""
        train, response = self.train, self.train.response
        target = train.clipped_target(rows)
        hinges = Hinges.fit(train, rows.samples.units)
        training, holdout = _cohort(train, train.y, hinges), _cohort(rows, target, hinges)
        skewed, verdicts = (
            not response.binary and _is_skewed(train),
            np.zeros(len(self.columns), bool),
        )
        hopeful = np.flatnonzero(~self._are_hopeless(rows, holdout))
        for part in slices(len(hopeful), DECODED_CELLS // max(len(train), len(rows))):
            own = hopeful[part]
            verdicts[own] = _core.confirm_columns(
                training=training._replace(cells=_cells(train, self.columns[own])),
                holdout=holdout._replace(cells=_cells(rows, self.columns[own])),
                signs=self.signs[own],
                levels=self.levels[own],
                binary=response.binary,
                skewed=skewed,
                covariates=train.basis.shape[1] + sum(len(hinge.knots) for hinge in hinges),
            )
        return verdicts

    def _are_hopeless(self, rows: Encoded, holdout: Cohort) -> Flags:
        """Find, in one quick pass, columns too weak to bet on. Leaving any out keeps the level."""
        if rows.samples.groups is not None:
            return np.zeros(len(self.columns), bool)

        def left(target: Floats) -> Floats:
            own = target - np.einsum(
                "b,bi", np.einsum("bi,i", holdout.basis, target), holdout.basis
            )
            return np.asarray(own / (own.std() or 1))

        # The bets clip the target to between a half and three standard deviations.
        targets = [left(np.clip(left(holdout.target), -limit, limit)) for limit in (0.5, 3)]
        trained = self.train.design.select(self.columns).sums(Request(extremes=True))
        low, high = trained.centre + trained.least, trained.centre + trained.greatest
        request = Request(np.vstack([*targets, holdout.basis]), clip=wide_range(low, high))
        sums = rows.design.select(self.columns).sums(request)
        spread = sums.squares - np.square(sums.linear[:, 2:]).sum(axis=1)
        z = (self.signs[:, None] * sums.linear[:, :2]).max(axis=1) / np.sqrt(spread)
        is_sure = (sums.count >= (1 - FEW_MISSING) * len(rows)) & (
            spread > FEW_MISSING * sums.squares
        )
        return np.asarray(is_sure & (z < HOPELESS * np.sqrt(2 * self.levels)))


def _cells(rows: Encoded, columns: Indices) -> Floats:
    return np.ascontiguousarray(rows.design.take(columns).T)


def _is_skewed(train: Training) -> bool:
    """Tell whether what the covariates leave of the target is skewed, by three standard errors."""
    left = residual(train.y, train.basis)
    return bool(abs(np.mean(left**3)) > 3 * math.sqrt(6 / len(left)) * left.std() ** 3)


class Hinges(NamedTuple):
    """Where a continuous covariate's effect may bend: at its training quantiles."""

    name: str
    knots: Floats
    low: float
    high: float

    @staticmethod
    def fit(train: Training, units: int) -> "list[Hinges]":
        """Give each continuous covariate as many as a holdout of this many units can afford."""
        if (table := train.samples.covariates) is None:
            return []
        columns = {
            name: as_numbers(table[name])
            for name in table.numeric
            # Where ancestry has a curved effect, the mixed model follows it.
            if ANCESTRY not in name and len(np.unique(table[name])) > 2
        }
        spare = MOST_SHARE * units - train.basis.shape[1]
        count = int(np.clip(spare // max(len(columns), 1), 0, HINGES))
        cuts = np.arange(1, count + 1) / (count + 1)
        return [
            Hinges(
                name,
                np.unique(np.quantile(values, cuts, method="lower")),
                values.min(),
                values.max(),
            )
            for name, values in columns.items()
        ]

    def apply(self, rows: Encoded) -> Floats:
        """Return how far each row's covariate lies past each knot."""
        assert rows.samples.covariates is not None
        values = clip_wide(as_numbers(rows.samples.covariates[self.name]), self.low, self.high)
        return np.nan_to_num(np.maximum(values[:, None] - self.knots, 0) / (self.high - self.low))


def _cohort(rows: Encoded, target: Floats, hinges: list[Hinges]) -> Cohort:
    groups, units = rows.samples.groups, rows.samples.units
    turns = np.empty(units, np.int64)
    turns[order_of_play(units)] = np.arange(units)
    weights = np.ones(len(rows)) if groups is None else 1 / groups.sizes[groups.codes]
    root = np.sqrt(weights)[:, None]
    vectors, sizes, _ = np.linalg.svd(
        root
        * np.column_stack(
            [np.ones(len(rows)), rows.basis, *(hinge.apply(rows) for hinge in hinges)]
        ),
        full_matrices=False,
    )
    return Cohort(
        cells=np.empty(0),
        target=np.ascontiguousarray(target),
        basis=np.ascontiguousarray((vectors[:, sizes > NEGLIGIBLE * sizes[0]] / root).T),
        weights=weights,
        turns=turns if groups is None else turns[groups.codes],
        units=units,
    )
