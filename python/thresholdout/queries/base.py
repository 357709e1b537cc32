"""What every query gives a custodian."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..mechanisms.thresholdout import Expected, Observed, Releases
from ..support.arrays import Array, Floats

Result_co = TypeVar("Result_co", covariant=True)


class Payload(Protocol[Result_co]):
    """What to work out on the holdout. The training rows have fixed all of its constants."""

    def evaluate(self, rows: Encoded) -> Result_co:
        """Work it out. On a holdout only a custodian calls this.

        The one error that the rows' values may cause is `HoldoutFailure`.
        """


class Ratio(NamedTuple):
    """For a query that divides by a training variance, where the population's is meant."""

    anchor: Floats | float  # the value that an error in the variance leaves unmoved
    error: float  # how far off the variance may be, as a factor
    limits: tuple[float, float]
    slack: float = 0.0  # what an error in the covariates' fit may add

    @staticmethod
    def of(train: Training, anchor: Floats | float, limits: tuple[float, float]) -> "Ratio":
        """Allow three standard errors of the variance's logarithm, and no less than a normal's."""
        spread = max(train.response.kurtosis - 1, 2)
        return Ratio(anchor, math.exp(3 * math.sqrt(spread / train.samples.units)), limits)

    def adjusted(self, train: Training) -> "Ratio":
        """Allow also for covariates that were fitted on the training rows.

        With k of them on n rows, residuals are too small there by (n - k) / n, and too large on new
        rows by (n + k) / n. The errors of two fits add a product with a variance of 2 k / n^2 at
        most.
        """
        covariates = train.basis.shape[1]
        left = max(train.samples.units - covariates - 1, 1)
        error = self.error * (1 + 2 * covariates / left)
        return self._replace(error=error, slack=3 * math.sqrt(2 * covariates) / left)

    def widened(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """Return the ends of intervals that allow for that error."""
        factors = np.array([[self.error], [1 / self.error]])
        lows, highs = (
            self.anchor + factors * (end - self.anchor)
            for end in (low - self.slack, high + self.slack)
        )
        return np.clip(lows.min(axis=0), *self.limits), np.clip(highs.max(axis=0), *self.limits)


class Subject(NamedTuple):
    """What a batch is about."""

    kind: str  # queries of one kind share the counts that set thresholds and charges
    names: Callable[[], Array]  # made only if they are read: there may be a million
    description: str = ""  # of the models or the function, for the log
    models: tuple[Any, ...] = ()  # the user's own objects
    greater_is_better: bool = True
    clipped: bool = False  # whether values may have been cut off at the bounds
    ratio: Ratio | None = None
    recipe_nats: Floats | None = None  # of each answer, where `stats/recipes.py` has a code for it
    finish: Callable[[Releases], Releases] | None = None  # what the user sees of the releases
    notes: tuple[str, ...] = ()


class Prepared(NamedTuple):
    """A batch of means, ready for a custodian."""

    subject: Subject
    expected: Expected
    payload: Payload[Observed]


class Query:
    """A question for a guard: a `MeanQuery`, or a `Measure` of models."""

    greater_is_better = True
    # The value that means "no difference", if there is one.
    neutral: float | None = None

    @property
    def kind(self) -> str:
        """The name of this kind of query."""
        return type(self).__name__


class MeanQuery(Query, ABC):
    """One or more means of a bounded value for each row, for the published Thresholdout."""

    @abstractmethod
    def prepare(self, train: Training) -> Prepared:
        """Give bounds, guesses and a payload, from the training rows alone."""


def as_bounds(bounds: Any, count: int) -> tuple[Floats, Floats]:
    """Return the lower and the upper bound of each of `count` queries."""
    ends = np.empty((2, count))
    try:
        ends[0], ends[1] = bounds
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (low, high), each a number or one for each of {count:,} queries"
        ) from None
    # Beyond 1e150 a square would overflow.
    if not all(-1e150 < low < high < 1e150 for low, high in ends.T.tolist()):
        raise ValueError(f"bounds must be finite, with the lower first, not {bounds!r}")
    return ends[0], ends[1]
