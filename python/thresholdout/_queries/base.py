"""What every query is given, and what it returns."""

import math
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._data.dataset import Dataset
from .._types import Array, Floats, Indices


class Study(NamedTuple):
    train: Dataset
    holdout: Dataset
    private: bool  # then sums are in f64, since rounding adds to the sensitivity


class Batch(NamedTuple):
    """One entry a query. Only the `holdout_` fields may depend on the holdout."""

    mean: Floats
    variance: Floats
    low: Floats
    high: Floats
    holdout_mean: Floats
    holdout_square: Floats | None  # the mean square about the training mean
    training_units: float
    holdout_units: float
    rounding: float


class Ratio(NamedTuple):
    """For a query that divides by a training variance, where the population's is meant."""

    anchor: Floats | float  # the value that an error in the variance leaves unmoved
    error: float  # how far off the variance may be, as a factor
    limits: tuple[float, float]

    @staticmethod
    def error_of(train: Dataset) -> float:
        """Three standard errors of the variance's logarithm, and no less than a normal's."""
        if "variance error" not in train._memory:
            y = train._response.numbers
            squares = np.square(y - y.mean())
            spread = max(squares.var() / squares.mean() ** 2, 2)
            train._memory["variance error"] = math.exp(3 * math.sqrt(spread / train._unit_count))
        return float(train._memory["variance error"])

    def widened(self, ends: Floats) -> Floats:
        options = self.anchor + np.multiply.outer([self.error, 1 / self.error], ends - self.anchor)
        return np.asarray(
            np.clip([options[:, 0].min(axis=0), options[:, 1].max(axis=0)], *self.limits)
        )


class Measured(NamedTuple):
    batch: Batch
    names: Callable[[], Array]
    clipped: bool = False  # whether the training data chose bounds that the values can pass
    # Something more that the batch discloses: a name, so that it is charged once, and its nats.
    disclosure: tuple[str, float] | None = None
    ratio: Ratio | None = None


class Claims(NamedTuple):
    """Values with one row for each independent unit, and one column for each claim."""

    training: Floats
    holdout: Floats
    low: Floats
    high: Floats
    names: Array
    disclosure: tuple[str, float] | None = None


class Query(ABC):
    greater_is_better = True
    # The value that means "no difference", if there is one.
    _neutral: float | None = None

    @property
    def _kind(self) -> str:
        """Queries of one kind share the counts that set thresholds and charges."""
        return type(self).__name__

    @abstractmethod
    def _measure(self, study: Study) -> Measured:
        """Contract: no holdout value causes an error or a warning."""

    def _claims(self, study: Study) -> Claims:
        raise TypeError(f"to confirm columns, pass the columns themselves and not {self._kind}")


def as_bounds(bounds: Any, count: int) -> tuple[Floats, Floats]:
    ends = np.empty((2, count))
    try:
        ends[0], ends[1] = bounds
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (low, high), each a number or one for each of {count:,} queries"
        ) from None
    if not all(-1e150 < low < high < 1e150 for low, high in ends.T.tolist()):
        raise ValueError(f"bounds must be finite, with the lower first, not {bounds!r}")
    return ends[0], ends[1]


def unit_means(values: Floats, data: Dataset) -> Floats:
    """The mean of each group's rows."""
    if data._units is None:
        return values
    if "grouping" not in data._memory:
        data._memory["grouping"] = np.argsort(data._units, kind="stable"), np.bincount(data._units)
    order, sizes = data._memory["grouping"]
    return np.asarray(np.add.reduceat(values[order], np.cumsum(sizes) - sizes) / sizes[:, None])


def unit_weights(data: Dataset) -> Floats | float:
    """Row weights with mean 1, under which every group counts the same."""
    if data._units is None:
        return 1.0
    return np.asarray(len(data) / data._unit_count / np.bincount(data._units)[data._units])


def playing_order(count: int) -> Indices:
    """A fixed shuffle, so that the order of a sorted file cannot help or hurt a bet."""
    return np.random.default_rng(0x5EED0FBE75).permutation(count)


class Quiet:
    """Silences what holdout values could provoke, since a warning would leak them.

    Warning filters belong to the process, so the first thread in sets them and the last restores.
    """

    _lock = threading.Lock()
    _inside = 0
    _filters: Any = None

    def __enter__(self) -> None:
        self._numpy = np.errstate(all="ignore")
        self._numpy.__enter__()
        with Quiet._lock:
            if not Quiet._inside:
                Quiet._filters = warnings.catch_warnings(action="ignore")
                Quiet._filters.__enter__()
            Quiet._inside += 1

    def __exit__(self, *_: object) -> None:
        with Quiet._lock:
            Quiet._inside -= 1
            if not Quiet._inside:
                Quiet._filters.__exit__(None, None, None)
        self._numpy.__exit__(None, None, None)
