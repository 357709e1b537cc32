"""What the guard hands back."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._queries.base import Ratio
from .._support import counted, frame, plots, text_table
from .._types import Array, Flags, Floats, Indices

if TYPE_CHECKING:
    import pandas as pd

SHOWN_ROWS = 12


class Answers:
    """Arrays with one entry a query. An entry that the budget did not cover is NaN."""

    def __init__(
        self,
        releases: Floats,
        bounds: tuple[Floats, Floats],
        names: Callable[[], Array],
        kind: str,
        clipped: bool,
        greater_is_better: bool,
        ratio: Ratio | None,
    ) -> None:
        self._releases = releases
        self._names = names
        self._kind = kind
        self._ratio = ratio
        self._greater_is_better = greater_is_better
        self.bounds = bounds
        """The range of each query's values."""
        self.clipped = clipped
        """Whether the answers are of values clipped to `bounds`, which they might have passed."""

    @property
    def value(self) -> Floats:
        values = self._releases[:, 0]
        return values if self._ratio is None else np.clip(values, *self._ratio.limits)

    @cached_property
    def _ends(self) -> Floats:
        ends = _core.intervals(self._releases, *self.bounds)
        return ends if self._ratio is None else self._ratio.widened(ends)

    @property
    def low(self) -> Floats:
        """With `high`, holds the population's value: for all answers at once, but for beta."""
        return np.asarray(self._ends[0])

    @property
    def high(self) -> Floats:
        return np.asarray(self._ends[1])

    @property
    def overfit(self) -> Flags:
        """Whether the value comes from the holdout. If not, it echoes the guess."""
        return np.asarray(self._releases[:, 1] == 1)

    @property
    def answered(self) -> Flags:
        return ~np.isnan(self.value)

    @property
    def source(self) -> Array:
        """Each answer's origin in words: "holdout", "guess" or "unanswered"."""
        words = np.array(["unanswered", "guess", "holdout"], object)
        return np.asarray(words[self.answered + self.overfit.astype(int)])

    @cached_property
    def names(self) -> Array:
        return self._names()

    @property
    def best(self) -> int:
        """The place of the best value: the greatest, or for a loss the least."""
        return int(np.nanargmax(self.value if self._greater_is_better else -self.value))

    def __len__(self) -> int:
        return len(self._releases)

    def __float__(self) -> float:
        if len(self) != 1:
            raise TypeError(f"there are {len(self):,} answers, so use .value")
        return float(self.value[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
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
        return frame({**self._columns(), "overfit": self.overfit, "answered": self.answered})

    def plot(self) -> Any:
        """Each answer with its interval."""
        return plots().answers(self, self._title())

    def _title(self) -> str:
        return self._kind + (" (clipped)" if self.clipped else "")

    def _summary(self) -> str:
        facts = [
            counted(int(self.answered.sum()), "answer"),
            f"{self.overfit.sum():,} from the holdout",
        ]
        if unanswered := int((~self.answered).sum()):
            facts.append(f"{unanswered:,} unanswered as the budget ran out")
        return f"{self._title()}: {', '.join(facts)}"

    def __repr__(self) -> str:
        table = text_table({k: v[:SHOWN_ROWS] for k, v in self._columns().items()}, len(self))
        return f"{self._summary()}\n{table}"


class Confirmation:
    """One verdict for each column or claim, from the holdout alone."""

    def __init__(self, index: Indices, names: Array, confirmed: Flags) -> None:
        self.index = index
        """The column numbers, or the places of the claims."""
        self.names = names
        self.confirmed = confirmed

    @property
    def hits(self) -> Indices:
        """The entries of `index` that are confirmed."""
        return self.index[self.confirmed]

    def __len__(self) -> int:
        return len(self.index)

    def __bool__(self) -> bool:
        if len(self) != 1:
            raise ValueError(f"there are {len(self):,} verdicts, so use .confirmed")
        return bool(self.confirmed[0])

    def _columns(self) -> dict[str, Array]:
        return {"index": self.index, "name": self.names, "confirmed": self.confirmed}

    def to_frame(self) -> "pd.DataFrame":
        return frame(self._columns())

    def __repr__(self) -> str:
        shown = np.argsort(~self.confirmed, kind="stable")[:SHOWN_ROWS]
        table = text_table({k: v[shown] for k, v in self._columns().items()}, len(self))
        return f"{self.confirmed.sum():,} of {len(self):,} confirmed\n{table}"
