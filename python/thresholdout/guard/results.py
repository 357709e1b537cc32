"""What the guard hands back."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..io.write import write_table
from ..mechanisms.thresholdout import Releases
from ..queries.base import Subject
from ..stats.screen import STATISTICS, Screen
from ..support.arrays import Array, Flags, Floats, Indices
from ..support.caching import cached_property
from ..support.display import Display, displayed
from ..support.text import SHOWN_ROWS, counted, data_frame

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@displayed
class Answers:
    """The result of `Thresholdout.query`: arrays with one entry a query.

    An entry that the budget did not cover is NaN. `float(answers)` gives a lone value.

    Attributes
    ----------
    bounds : (ndarray, ndarray)
        The range of each query's values.
    clipped : bool
        Whether the answers are of values clipped to `bounds`, which they might have passed.
    notes : list of str
        What to know in reading this, such as that the holdout has relatives in training.

    Examples
    --------
    >>> import thresholdout as th
    >>> answers = th.Thresholdout(*th.simulate().split()).query(th.Correlations([0, 5]))
    >>> (answers.low > 0).tolist(), answers.names[answers.best]
    ([True, False], 'x0')
    """

    def __init__(
        self,
        releases: Releases,
        subject: Subject,
        files: Collection[Path] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.files, self.notes = files, list(notes)
        self._releases = releases = subject.finish(releases) if subject.finish else releases
        self._subject = subject
        self._ratio = subject.ratio
        self.bounds = releases.low, releases.high
        self.clipped = subject.clipped

    @property
    def value(self) -> Floats:
        """The guess if the holdout was near it, and else the holdout's mean with noise."""
        values = self._releases.value
        return values if self._ratio is None else np.clip(values, *self._ratio.limits)

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        ends = self._releases.intervals()
        return ends if self._ratio is None else self._ratio.widened(*ends)

    @property
    def low(self) -> Floats:
        """The lower ends of intervals that all hold the population's value, at level 1 - beta."""
        return self._ends[0]

    @property
    def high(self) -> Floats:
        """The upper ends of the intervals."""
        return self._ends[1]

    @property
    def overfit(self) -> Flags:
        """Whether the value comes from the holdout. If not, it echoes the guess."""
        return self._releases.overfit

    @property
    def answered(self) -> Flags:
        """Whether the budget covered the query."""
        return ~np.isnan(self.value)

    @property
    def source(self) -> Array:
        """Each answer's origin in words: "holdout", "guess" or "unanswered"."""
        words = np.array(["unanswered", "guess", "holdout"], object)
        return np.asarray(words[self.answered + self.overfit.astype(int)])

    @cached_property
    def names(self) -> Array:
        """The name of each column, model or cutoff."""
        return self._subject.names()

    @property
    def has_leader(self) -> bool:
        """Whether `best` goes by exact values on the holdout."""
        return bool(self._releases.leads.any())

    @property
    def best(self) -> int:
        """The place of the best: for models, the one with the best exact value on the holdout.

        Other answers may mix echoes with holdout values, which are not comparable. Those are ranked
        by the worst value that each may have on the holdout.
        """
        releases, greater = self._releases, self._subject.greater_is_better
        if self.has_leader:
            return int(releases.leads.argmax())
        is_mixed = 0 < self.overfit.sum() < self.answered.sum()
        worst = releases.cell_low if greater else releases.cell_high
        return int(np.nanargmax((worst if is_mixed else self.value) * (1 if greater else -1)))

    def __len__(self) -> int:
        """Return the number of queries."""
        return len(self._releases.value)

    def __float__(self) -> float:
        """Return the value of a lone query."""
        if len(self) != 1:
            raise TypeError(f"there are {len(self):,} answers, so use .value")
        return float(self.value[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        """Return the values."""
        return np.array(self.value, dtype=dtype, copy=copy)

    def _columns(self) -> dict[str, Array]:
        return {
            "query": self.names,
            "value": self.value,
            "low": self.low,
            "high": self.high,
            "source": self.source,
        }

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each query.

        Examples
        --------
        >>> import thresholdout as th
        >>> list(th.Thresholdout(*th.simulate().split()).query(th.Means()).to_frame())
        ['query', 'value', 'low', 'high', 'source', 'overfit', 'answered']
        """
        return data_frame({**self._columns(), "overfit": self.overfit, "answered": self.answered})

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the answers as a table.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Thresholdout(*th.simulate().split()).query(th.Means()).write("means.tsv")
        """
        write_table(path, self._columns(), self.files)

    def plot(self) -> "Figure":
        """Draw each answer with its interval, in a layout that suits the query.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Thresholdout(*th.simulate().split()).query(th.Means()).plot().savefig("means.png")
        """
        from .. import plot

        kinds = {
            "Calibration": plot.guarded_calibration,
            "Cost": plot.guarded_costs,
            "ScoreReport": plot.score_report,
        }
        return kinds.get(self._subject.kind, plot.answers)(self, self._title())

    def _title(self) -> str:
        return self._subject.kind + (" (clipped)" if self.clipped else "")

    def summary(self, rows: int | None = None) -> str:
        """Return the answers as text.

        Parameters
        ----------
        rows : int, optional
            How many to show; by default all.

        Examples
        --------
        >>> import thresholdout as th
        >>> guard = th.Thresholdout(*th.simulate().split(), threshold=1)
        >>> guard.query(th.Means()).summary().splitlines()[0]
        'Means (clipped): 10 answers, 0 from the holdout'
        """
        return self._first(rows).text()

    def _first(self, rows: int | None) -> Display:
        facts = [
            counted(int(self.answered.sum()), "answer"),
            f"{self.overfit.sum():,} from the holdout",
        ]
        if unanswered := int((~self.answered).sum()):
            facts.append(f"{unanswered:,} unanswered as the budget ran out")
        if len(self) > 1 and self.has_leader and self._subject.kind != "Calibration":
            facts.append(f"and the best there is {self.names[self.best]!r}")
        columns = {name: cells[:rows] for name, cells in self._columns().items()}
        return Display(f"{self._title()}: {', '.join(facts)}", columns, len(self), self.notes)

    def _display(self) -> Display:
        return self._first(None if self._subject.kind == "ScoreReport" else SHOWN_ROWS)


@displayed
class Confirmation:
    """The result of `Thresholdout.confirm`: one verdict for each column or claim.

    `bool(confirmation)` gives a lone verdict.

    Attributes
    ----------
    index : ndarray of int
        The column numbers, or the places of the claims.
    names : ndarray of str
        Their names.
    confirmed : ndarray of bool
        The verdicts, from the holdout alone.

    Examples
    --------
    >>> import thresholdout as th
    >>> th.Thresholdout(*th.simulate().split()).confirm(["x7", "x1"])
    1 of 2 confirmed
    index  name  confirmed
        1  x1         True
        7  x7        False
    """

    def __init__(
        self,
        index: Indices,
        names: Array,
        confirmed: Flags,
        screen: Screen | None = None,
        files: Collection[Path] = (),
    ) -> None:
        self.files = files
        self.index = index
        self.names = names
        self.confirmed = confirmed
        self._screen = screen

    @property
    def hits(self) -> Indices:
        """The entries of `index` that are confirmed."""
        return self.index[self.confirmed]

    def confirmed_columns(self) -> Screen | Indices:
        """Return the hits in a form that means the same variants in other data. For the library."""
        if self._screen is None:
            return self.hits
        return self._screen.select(self._screen.index[self.confirmed])

    def __len__(self) -> int:
        """Return the number of verdicts."""
        return len(self.index)

    def __bool__(self) -> bool:
        """Return a lone verdict."""
        if len(self) != 1:
            raise ValueError(f"there are {len(self):,} verdicts, so use .confirmed")
        return bool(self.confirmed[0])

    def _columns(self) -> dict[str, Array]:
        return {"index": self.index, "name": self.names, "confirmed": self.confirmed}

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each verdict.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Thresholdout(*th.simulate().split()).confirm([0]).to_frame()
           index name  confirmed
        0      0   x0       True
        """
        return data_frame(self._columns())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the verdicts as a table, beside a screen's statistics if it chose the columns.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs.

        Examples
        --------
        >>> import thresholdout as th
        >>> train, holdout = th.simulate().split()
        >>> th.Thresholdout(train, holdout).confirm(th.screen(train).top(3)).write("confirmed.tsv")
        """
        if self._screen is None:
            write_table(path, self._columns(), self.files)
            return
        table = self._screen.table()
        training = {
            "training_" * (name in STATISTICS) + name: cells for name, cells in table.items()
        }
        write_table(path, {**training, "confirmed": self.confirmed}, self.files)

    def plot(self) -> "Figure":
        """Draw each verdict; for a screen's columns, at their strength in training.

        Examples
        --------
        >>> import thresholdout as th
        >>> train, holdout = th.simulate().split()
        >>> th.Thresholdout(train, holdout).confirm(th.screen(train).top(5)).plot().savefig("v.png")
        """
        from .. import plot

        strength = None if self._screen is None else -self._screen.log10_p
        return plot.verdicts(self.names, self.confirmed, strength)

    def _display(self) -> Display:
        shown = np.argsort(~self.confirmed, kind="stable")[:SHOWN_ROWS]
        columns = {name: cells[shown] for name, cells in self._columns().items()}
        return Display(f"{self.confirmed.sum():,} of {len(self):,} confirmed", columns, len(self))
