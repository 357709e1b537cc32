"""The result of `Thresholdout.select`."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.write import write_table
from ..mechanisms.thresholdout import Releases
from ..models.adapters import Candidate
from ..queries.measure import Trial
from ..support.display import Display, displayed
from ..support.text import counted, data_frame

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@displayed
class Choice:
    """The model that did best on the holdout. `bool(choice)` is `improved`.

    Attributes
    ----------
    improved : bool
        Whether the winner led the baseline by a standard error; True if there was no baseline. That
        is no proof that it is better, which `confirm` gives.
    model : model
        The winner; or the baseline, if that was not beaten.
    index : int or None
        The winner's place among the models. None for the baseline.
    name : str
        Its name.
    value, low, high : float
        The winner's own measure, with an interval for the population's. NaN for the baseline, of
        which nothing new is released.
    notes : list of str
        As for `Answers`.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> choice = th.Thresholdout(train, holdout).select(th.R2(th.stepwise(train).nested()))
    >>> choice.name, choice.improved, choice.low < choice.value < choice.high
    ('2 terms', True, True)
    """

    def __init__(
        self,
        kind: str,
        count: int,
        index: int | None,
        winner: Candidate,
        interval: Sequence[float],
        files: Collection[Path] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.kind, self.count, self.files, self.notes = kind, count, files, list(notes)
        self.index, self.improved, self.winner = index, index is not None, winner
        self.name, self.model = winner.name, winner.alone()
        self.value, self.low, self.high = map(float, interval)

    @staticmethod
    def of(
        releases: Releases, trial: Trial, files: Collection[Path], notes: Sequence[str]
    ) -> "Choice":
        """Read what a custodian has released. For the library."""
        improved, at = bool(releases.leads.any()), int(releases.leads.argmax())
        name, _, model = trial.rehearsal.questions[at]
        winner = trial.candidates[model if improved else -1]
        return Choice(
            trial.subject.kind,
            len(releases.value),
            at if improved else None,
            winner._replace(name=name if improved else "baseline"),
            [field[at] for field in (releases.value, releases.cell_low, releases.cell_high)],
            files,
            notes,
        )

    def __bool__(self) -> bool:
        """Return `improved`."""
        return self.improved

    def __float__(self) -> float:
        """Return `value`."""
        return self.value

    def _columns(self) -> dict[str, Any]:
        fields = ("name", "improved", "value", "low", "high")
        return {field: np.array([getattr(self, field)]) for field in fields}

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of one row.

        Examples
        --------
        >>> import thresholdout as th
        >>> guard = th.Thresholdout(*th.simulate().split())
        >>> list(guard.select(th.R2(th.stepwise(guard.train).nested())).to_frame())
        ['name', 'improved', 'value', 'low', 'high']
        """
        return data_frame(self._columns())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the choice as a table of one row.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs.

        Examples
        --------
        >>> import thresholdout as th
        >>> guard = th.Thresholdout(*th.simulate().split())
        >>> guard.select(th.R2(th.stepwise(guard.train).nested())).write("choice.tsv")
        """
        write_table(path, self._columns(), self.files)

    def plot(self) -> "Figure":
        """Draw the winner's value, with its interval.

        Examples
        --------
        >>> import thresholdout as th
        >>> guard = th.Thresholdout(*th.simulate().split())
        >>> guard.select(th.R2(th.stepwise(guard.train).nested())).plot().savefig("choice.png")
        """
        from .. import plot

        return plot.choice(self.name, self.value, self.low, self.high, self.kind, self.count)

    def _display(self) -> Display:
        models = counted(self.count, "model")
        title = (
            f"Chose {self.name!r} of {models}: {self.kind} {self.value:.4g}, "
            f"in [{self.low:.4g}, {self.high:.4g}]"
            if self.improved
            else f"The baseline stands: of {models}, none led its {self.kind} by a standard error"
        )
        return Display(title, notes=self.notes)
