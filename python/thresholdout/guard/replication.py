"""The result of `Thresholdout.replicate`."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import override

from ..io.write import write_table
from ..queries.replication import FIGURES
from ..stats.screen import Screen
from ..support.arrays import Array, Flags, Floats, Indices
from ..support.display import Display
from ..support.text import SHOWN_ROWS
from .results import Confirmation

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Replication(Confirmation):
    """A table for a paper: each column's effect in training and in the holdout, and its verdict.

    The holdout's figures are those of `screen`, to four digits, for training's counted allele.

    Attributes
    ----------
    index, names, confirmed
        As for `Confirmation`.
    effect, se, p, log10_p, n : ndarray
        From the holdout. `p` is two-sided, and is not corrected for the number of columns.
    log_odds, log_odds_se : ndarray
        From the holdout, for a binary trait; else NaN.
    training : Screen
        The same columns on the training rows.
    skipped : ndarray of str
        Why a column has no figures, or "".

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> table = th.Thresholdout(train, holdout).replicate(["x0", "x7"])
    >>> table.training.effect.round().tolist(), table.confirmed.tolist()
    ([1.0, 0.0], [True, False])
    """

    def __init__(
        self,
        index: Indices,
        training: Screen,
        confirmed: Flags,
        figures: Floats,
        holdout_rows: int,
        unmatched: Array,
        files: Collection[Path] = (),
    ) -> None:
        super().__init__(index, training.names, confirmed, training, files)
        self.training = training
        own = dict(zip(FIGURES, figures.T, strict=True))
        self.effect, self.se = own["effect"], own["se"]
        self.log10_p = own["p_exponent"] + np.log10(own["p_digits"])
        self.log_odds, self.log_odds_se = own["log_odds"], own["log_odds_se"]
        self.p = 10**self.log10_p
        self.n = np.maximum(np.nan_to_num(holdout_rows - own["lacking"]), 0).astype(np.int64)
        untested = np.where(np.isnan(self.effect), "no test in the holdout", "")
        self.skipped = np.where(unmatched != "", unmatched, untested)
        self.skipped = np.where(training.skipped != "", training.skipped, self.skipped)

    @property
    def _estimate(self) -> tuple[str, str]:
        """The fields that a paper would give."""
        return ("log_odds", "log_odds_se") if self.training.is_binary else ("effect", "se")

    @override
    def _columns(self) -> dict[str, Array]:
        fields = [*dict.fromkeys(("n", "effect", "se", *self._estimate, "p", "log10_p"))]
        about = self.training.table()
        training = {f"training_{field}": about[field] for field in fields}
        return {
            "index": self.index,
            "name": self.names,
            **self.training.sites(),
            **({"training_frequency": about["frequency"]} if "frequency" in about else {}),
            **training,
            **{field: getattr(self, field) for field in (*fields, "confirmed", "skipped")},
        }

    @override
    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the table.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Thresholdout(*th.simulate().split()).replicate([0, 1]).write("replication.tsv")
        """
        write_table(path, self._columns(), self.files)

    @override
    def plot(self) -> "Figure":
        """Draw the holdout's effects against those in training.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Thresholdout(*th.simulate().split()).replicate([0, 1]).plot().savefig("effects.png")
        """
        from .. import plot

        training, holdout = (
            [getattr(side, field) for field in self._estimate] for side in (self.training, self)
        )
        label = "log odds ratio" if self.training.is_binary else "effect"
        return plot.replication(training, holdout, self.confirmed, label, self.training.trait)

    @override
    def _display(self) -> Display:
        (effect, se), shown = self._estimate, slice(SHOWN_ROWS)
        columns = {"name": self.names, f"training_{effect}": getattr(self.training, effect)}
        columns |= {field: getattr(self, field) for field in (effect, se, "p", "confirmed")}
        title = f"{self.confirmed.sum():,} of {len(self):,} confirmed"
        if skipped := np.count_nonzero(self.skipped != ""):
            title, columns["skipped"] = f"{title}; {skipped:,} skipped", self.skipped
        note = (
            "These figures widen later intervals, except on the library's own scores. Judge other "
            "models first, or on a reserved shard."
        )
        return Display(
            title, {name: own[shown] for name, own in columns.items()}, len(self), [note]
        )
