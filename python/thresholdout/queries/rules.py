"""How predictions and the truth give a measure's value, and the ratios that its interval needs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..data.response import Response
from ..mechanisms.reports import Estimand, Limits, Play, Term
from ..support.arrays import Array, Flags, Floats, Indices
from ..support.caching import cached_property

UNBOUNDED: Limits = (-math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Truth:
    """The rows that a measure covers."""

    y: Array
    response: Response
    weights: Floats | None = None
    groups: Indices | None = None  # numbered from 0, with no gap

    @cached_property
    def places(self) -> Array:
        """The place of each label among those known, or -2."""
        return self.response.places(self.y)

    @cached_property
    def numbers(self) -> Floats:
        """The target as numbers."""
        return self.response.encode(self.y)

    @cached_property
    def positive(self) -> Flags:
        """Whether each row has the higher of two labels."""
        return np.asarray(self.places == 1)

    @cached_property
    def unknown(self) -> Indices:
        """The rows whose label is not among those known."""
        return np.flatnonzero(self.places < 0)

    @cached_property
    def squared_deviations(self) -> Floats:
        """Of the target from its mean."""
        return np.asarray(np.square(self.numbers - self.total(self.numbers) / self.total(None)))

    @cached_property
    def units(self) -> int:
        """The number of independent rows or groups."""
        return len(self.y) if self.groups is None else int(self.groups.max()) + 1

    @property
    def is_plain(self) -> bool:
        """Whether each row is a unit of weight 1."""
        return self.weights is None and self.groups is None

    def at(self, rows: Indices) -> "Truth":
        """Return some rows."""
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)
        return Truth(self.y[rows], self.response, weights, groups and groups[1])

    def total(self, values: Array | None) -> float:
        """Return the weighted sum of a value for each row. None stands for ones."""
        if self.weights is not None:
            return float(self.weights.sum() if values is None else np.vecdot(self.weights, values))
        if values is None:
            return len(self.y)
        return float(np.count_nonzero(values) if values.dtype == bool else values.sum())

    def by_unit(self, values: Array | None) -> Floats:
        """Return that sum for each unit."""
        floats = np.ones(len(self.y)) if values is None else np.asarray(values, np.float64)
        floats = floats if self.weights is None else floats * self.weights
        return floats if self.groups is None else np.asarray(np.bincount(self.groups, floats))


class RowRatio(NamedTuple):
    """A multiple of `sum(top) / sum(bottom)` over rows. With no bottom, that is a mean."""

    top: Array
    bottom: Array | None = None
    coefficient: float = 1.0


class Rule(ABC):
    """A measure as plain data. Where there is a `baseline`, a model is measured less that one."""

    limits: Limits = (0.0, 1.0)
    # What a typical row's value may be. It only sets the first code for widths.
    scale = 1.0
    # Rules that have no argument to tune share the code of recipes. These shares sum to 1.
    recipe_share = 0.0

    @abstractmethod
    def value(self, predicted: Array, baseline: Array | None, truth: Truth) -> float:
        """Return the usual statistic, or NaN if these rows do not define it."""

    @abstractmethod
    def influence(self, predicted: Array, truth: Truth) -> Floats:
        """Return each unit's part in the error of the value, to first order."""

    @abstractmethod
    def estimand(
        self, predicted: Array, baseline: Array | None, truth: Truth, play: Play
    ) -> Estimand:
        """Return the population's value as ratios over units, which are in an order of play."""

    def range(self, *, paired: bool) -> Limits:
        """Return the least and the greatest value."""
        return difference(self.limits) if paired else self.limits

    def extremes(self, predicted: Array, baseline: Array | None, truth: Truth) -> list[Limits]:
        """Return, for each ratio that has them, the least and the greatest gain of any unit."""
        return []

    def recipe_nats(self, own: float, baseline: float | None) -> float:
        """Return the length of this question in the code of recipes, from those of its models.

        A third of the code is for questions with a baseline.
        """
        models = own + math.log(3 / 2) if baseline is None else own + baseline + math.log(3)
        return models - math.log(self.recipe_share) if self.recipe_share else math.inf


def difference(limits: Limits) -> Limits:
    """Return the limits of the difference of two numbers that have these."""
    return limits[0] - limits[1], limits[1] - limits[0]


class RatioRule(Rule):
    """A constant, plus ratios of sums over rows."""

    constant = 0.0
    root = False  # whether each ratio's square root is taken
    greatest_bottom = 1.0
    # Whether any two models have the same bottoms, so that their errors can cancel row by row.
    shares_bottoms = True
    least_reach = 0.0
    clip: Limits | None = None  # of each row's top; or for a pair, of their difference

    @abstractmethod
    def ratios(self, predicted: Array, truth: Truth) -> Iterable[RowRatio]:
        """Yield the ratios of one model."""

    @property
    def row_limits(self) -> Limits:
        """A row's top lies between these multiples of its bottom."""
        return self.limits

    def range(self, *, paired: bool) -> Limits:
        """Return the least and the greatest value."""
        is_mean = not (self.root or self.constant)
        return self.clip if self.clip and is_mean else super().range(paired=paired)

    def recipe_nats(self, own: float, baseline: float | None) -> float:
        """Return that length, unless the user has chosen bounds."""
        return super().recipe_nats(own, baseline) if self.clip is None else math.inf

    def paired_ratios(
        self, predicted: Array, baseline: Array | None, truth: Truth
    ) -> list[RowRatio]:
        """Return the ratios of a model less those of its baseline, clipped."""
        own = list(self.ratios(predicted, truth))
        others = [] if baseline is None else list(self.ratios(baseline, truth))
        if others and self.shares_bottoms:
            own = [
                one._replace(top=np.subtract(one.top, other.top, dtype=np.float64))
                for one, other in zip(own, others, strict=True)
            ]
        else:
            own += [other._replace(coefficient=-other.coefficient) for other in others]
        clip = self.clip
        return own if clip is None else [one._replace(top=one.top.clip(*clip)) for one in own]

    def value(self, predicted: Array, baseline: Array | None, truth: Truth) -> float:
        """Return the usual statistic. A ratio with no bottom counts as 0, as in scikit-learn."""
        ratios = self.paired_ratios(predicted, baseline, truth)
        total = sum(own.coefficient * self._ratio(own, truth) ** self._power for own in ratios)
        return float(total + self.constant * (baseline is None))

    @property
    def _power(self) -> float:
        return 0.5 if self.root else 1

    def _ratio(self, ratio: RowRatio, truth: Truth) -> float:
        bottom = truth.total(ratio.bottom)
        return truth.total(ratio.top) / bottom if bottom else 0.0

    def influence(self, predicted: Array, truth: Truth) -> Floats:
        """Return each unit's part in the error of the value, by the delta method."""
        parts = np.zeros(truth.units)
        for own in self.paired_ratios(predicted, None, truth):
            ratio, bottom = self._ratio(own, truth), truth.by_unit(own.bottom)
            if ratio:
                slope = own.coefficient * self._power * ratio ** (self._power - 1)
                parts += slope * (truth.by_unit(own.top) - ratio * bottom) / bottom.sum()
        return parts

    def extremes(self, predicted: Array, baseline: Array | None, truth: Truth) -> list[Limits]:
        """Return, for each ratio, the least and the greatest gain of any unit."""
        found = []
        for own in self.paired_ratios(predicted, baseline, truth):
            bottom = truth.by_unit(own.bottom)
            gains = truth.by_unit(own.top) - self._ratio(own, truth) * bottom
            found.append((float(gains.min()), float(gains.max())))
        return found

    def estimand(
        self, predicted: Array, baseline: Array | None, truth: Truth, play: Play
    ) -> Estimand:
        """Return the sums of each row or group as the units."""
        cancels = baseline is not None and self.shares_bottoms
        terms = [
            Term(
                top=truth.by_unit(own.top)[play.order],
                bottom=truth.by_unit(own.bottom)[play.order],
                limits=self.clip or (difference(self.row_limits) if cancels else self.row_limits),
                greatest_bottom=self.greatest_bottom if truth.is_plain else None,
                coefficient=own.coefficient,
                least_reach=self.least_reach * (not cancels) or self._reach_if_constant(own.top),
                root=self.root,
            )
            for own in self.paired_ratios(predicted, baseline, truth)
        ]
        return Estimand(terms, self.constant * (baseline is None))

    def _reach_if_constant(self, top: Array) -> float:
        """Rows that are all alike show no scale, and are no proof that every row is."""
        least, greatest = float(top.min()), float(top.max())
        return max(self.scale, abs(least)) if math.isclose(least, greatest, rel_tol=1e-6) else 0.0
