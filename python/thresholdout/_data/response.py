"""The target as numbers, coded and checked by the training rows alone."""

from functools import cached_property

import numpy as np

from .._support import listed
from .._types import Array, Floats
from .vectors import as_numbers, is_text, positions


class Response:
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
            early = y[:64]
            self.binary = all(((part == low) | (part == high)).all() for part in (early, y))
        if constant:
            raise ValueError(
                f"the target {name!r} is constant: every training row has {y[0].item()!r}"
            )

    @cached_property
    def labels(self) -> Array:
        if not is_text(self.y) and self.binary:
            return np.array([self.y.min(), self.y.max()])
        return np.unique(self.y)

    @cached_property
    def numbers(self) -> Floats:
        return self.encode(self.y)

    @cached_property
    def range(self) -> tuple[float, float]:
        return float(self.numbers.min()), float(self.numbers.max())

    @property
    def cutoff(self) -> float:
        """The fitted value above which the higher of two labels is the likelier."""
        return sum(self.range) / 2

    def encode(self, y: Array) -> Floats:
        """Numbers stay as they are. Two words become 0 and 1 in sorted order, and others NaN."""
        if not is_text(self.y):
            return as_numbers(y)
        if not self.binary:
            raise ValueError(
                f"the target {self.name!r} must be numbers or two labels, "
                f"but it has {len(self.labels):,}: {listed(self.labels.tolist())}"
            )
        at = positions(self.labels, y)
        return np.where(at < 0, np.nan, at)

    def places(self, y: Array) -> Array:
        """Each label's place among the training labels; or -2, which no prediction has."""
        if self.binary and not (is_text(self.y) or is_text(y)):
            low, high = ((y == label).view(np.int8) for label in self.labels)
            return np.asarray(2 * low + 3 * high - 2)
        at = positions(self.labels, y)
        return np.where(at < 0, -2, at)

    def is_positive(self, y: Array, what: str) -> Floats:
        """1 for the higher label, and 0 for anything else."""
        if not self.binary:
            raise ValueError(f"{what} needs a target with two labels, and {self.name!r} has more")
        return np.asarray(self.encode(y) == self.range[1], dtype=np.float64)
