"""One target as numbers, coded and checked by the training rows alone."""

import re

import numpy as np

from ..support.arrays import Array, Floats
from ..support.caching import cached_property
from ..support.text import listed
from .vectors import as_numbers, is_text, positions

# The higher label, then the lower. In sorted order every effect would be reversed.
STATUSES = re.compile(r"cases? (controls?|ctrls?)|affected unaffected", re.IGNORECASE)
HIGHER_WORDS = ("case", "cases", "affected", "true")
LOWER_WORDS = ("control", "controls", "ctrl", "ctrls", "unaffected", "false")
# A count or a price has more distinct values than this, and ordinary classes fewer.
MOST_SHOWN = 20
# A useless model ranks the training rows backwards by this many standard errors once in 30,000.
REVERSED = 4


def case_label(labels: Array) -> str | None:
    """Return the label of the cases, if these distinct labels are those of cases and controls."""
    words = sorted(labels.tolist(), key=str.lower) if is_text(labels) and len(labels) == 2 else []
    return words[0] if STATUSES.fullmatch(" ".join(words)) else None


def ranks_backwards(scores: Floats, positive: Array) -> bool:
    """Tell whether scores are plainly lower for the rows that are positive."""
    if not scores.std() * positive.std() > 0:
        return False
    return bool(np.corrcoef(scores, positive)[0, 1] * len(scores) ** 0.5 < -REVERSED)


class Response:
    """The coding of a target, and its moments on the training rows."""

    def __init__(self, y: Array, name: str) -> None:
        if y.ndim != 1:
            raise ValueError(f"the data has {y.shape[1]} traits; choose one with trait=")
        self.y = y
        self.name = name
        if is_text(y):
            constant = len(self.labels) < 2
            self.binary = len(self.labels) == 2
        else:
            low, high = y.min(), y.max()
            if not np.isfinite([low, high]).all():
                raise ValueError(f"the target {name!r} holds infinity")
            constant = low == high
            # A quantity shows itself in its first few rows, which spares it a pass.
            self.binary = all(((part == low) | (part == high)).all() for part in (y[:64], y))
        if constant:
            raise ValueError(
                f"the target {name!r} is constant: every training row has {y[0].item()!r}"
            )

    @cached_property
    def labels(self) -> Array:
        """The distinct values, in order. Cases come after controls."""
        if not is_text(self.y) and self.binary:
            return np.array([self.y.min(), self.y.max()])
        labels = np.unique(self.y)
        return labels[::-1] if labels[0] == case_label(labels) else labels

    @cached_property
    def numbers(self) -> Floats:
        """The training rows' target, encoded."""
        return self.encode(self.y)

    @cached_property
    def range(self) -> tuple[float, float]:
        """The least and the greatest of `numbers`."""
        return float(self.numbers.min()), float(self.numbers.max())

    @cached_property
    def mean(self) -> float:
        """The mean of `numbers`."""
        return float(self.numbers.mean())

    @cached_property
    def variance(self) -> float:
        """The variance of `numbers`."""
        return float(self.numbers.var())

    @cached_property
    def kurtosis(self) -> float:
        """The fourth moment of `numbers` in standard units, which is 3 for a normal target."""
        return float(np.square(np.square(self.numbers - self.mean) / self.variance).mean())

    @cached_property
    def mean_deviation(self) -> float:
        """The mean distance of `numbers` from their mean."""
        return float(np.abs(self.numbers - self.mean).mean())

    @property
    def greatest_deviation(self) -> float:
        """The greatest distance of `numbers` from their mean."""
        return max(self.mean - self.range[0], self.range[1] - self.mean)

    @cached_property
    def entropy(self) -> float:
        """The entropy of the labels, in nats."""
        shares = np.bincount(self.places(self.y)) / len(self.y)
        return float(-shares @ np.log(shares))

    @property
    def cutoff(self) -> float:
        """The fitted value above which the higher of two labels is the likelier."""
        return sum(self.range) / 2

    def encode(self, y: Array) -> Floats:
        """Leave numbers as they are. Make two words 0 and 1 in their order, and others NaN."""
        if not is_text(self.y):
            return as_numbers(y)
        if not self.binary:
            raise ValueError(
                f"the target {self.name!r} must be numbers or two labels, "
                f"but it has {len(self.labels):,}: {listed(self.labels)}"
            )
        at = positions(self.labels, y)
        return np.where(at < 0, np.nan, at)

    def places(self, y: Array) -> Array:
        """Return each label's place among the training labels; or -2, which no prediction has."""
        if self.binary and not (is_text(self.y) or is_text(y)):
            low, high = ((y == label).view(np.int8) for label in self.labels)
            return np.asarray(2 * low + 3 * high - 2)
        at = positions(self.labels, y)
        return np.where(at < 0, -2, at)

    def recoded(self, labels: Array) -> Array:
        """Make words for cases, controls and truth 1 and 0, if that is how the target has them."""
        if is_text(self.y) or not is_text(labels) or not self.binary:
            return labels
        lower = np.char.lower(labels)
        higher, known = np.isin(lower, HIGHER_WORDS), np.isin(lower, HIGHER_WORDS + LOWER_WORDS)
        return higher if known.all() and self.range == (0, 1) else labels

    @property
    def shown_labels(self) -> str:
        """The labels, for a message. Many may be a holdout's own values, so they are not listed."""
        few = len(self.labels) <= MOST_SHOWN
        return f"the target's labels, {listed(self.labels, 4)}" if few else "the target's labels"

    def positive_note(self, positive: object) -> list[str]:
        """Say which of two words is positive, unless the user has."""
        is_open = positive is None and is_text(self.y) and self.binary
        return [f"The positive label is {self.labels[1].item()!r}."] if is_open else []

    def require_labels(self, what: str) -> None:
        """Refuse a target that is a quantity."""
        if self._is_quantity:
            raise ValueError(f"{what} needs a target of labels, and {self.name!r} is a quantity")

    @cached_property
    def _is_quantity(self) -> bool:
        return not self.binary and self.y.dtype.kind == "f" and bool((self.y % 1).any())

    def require_binary(self, what: str) -> None:
        """Refuse a target that has more than two labels."""
        if not self.binary:
            raise ValueError(f"{what} needs a target with two labels, and {self.name!r} has more")

    def is_positive(self, y: Array) -> Array:
        """Tell which rows have the higher of two labels."""
        return np.asarray(self.encode(y) == self.range[1])
