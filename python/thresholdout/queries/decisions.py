"""Cost and calibration of one model, through the guard."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
from typing_extensions import override

from ..mechanisms.reports import Limits
from ..models.adapters import Adapted, Context
from ..stats.decisions import Prices, as_cutoffs, positives, quantile_bins
from ..support.arrays import Array
from ..support.checks import whole_number
from .measure import Measure, Question
from .rules import UNBOUNDED, RatioRule, RowRatio, Rule, Truth


class _OfOneModel(Measure):
    wants = "expected"

    @abstractmethod
    def _rules(self, context: Context, training: Array | None) -> list[tuple[str, Rule]]:
        """Name each answer that is wanted, given the model's predictions of the training rows."""

    @override
    def _questions(self, context: Context, adapted: Adapted, count: int) -> list[Question]:
        if len(adapted.candidates) > 1:
            raise ValueError(f"{self.kind} takes one model, and no baseline")
        return [Question(name, rule, 0) for name, rule in self._rules(context, adapted.training[0])]


@dataclass(frozen=True)
class Priced(RatioRule):
    """The price of a row's error at a cutoff."""

    cutoff: float
    prices: Prices
    positive: float | None
    limits: Limits
    scale: float

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        real, called = positives(truth.y, truth.response, self.positive), predicted >= self.cutoff
        false_positive, false_negative = self.prices
        yield RowRatio(false_positive * (called & ~real) + false_negative * (real & ~called))


class Cost(_OfOneModel):
    """The mean cost a row at each cutoff, where a prediction at or above it is a positive call.

    Parameters
    ----------
    model, weights, where, columns, out_of_fold
        As for `Accuracy`, with one model.
    cutoffs : float or sequence of float
        One answer is given for each.
    false_positive, false_negative : float
        The price of each kind of error.
    positive : float, optional
        A row is truly positive if its target is this or more; by default, if it has the higher of
        two labels.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> model = th.Linear([1, 1], columns=[0, 1])
    >>> guard.query(th.Cost(model, [-1, 1], false_positive=1, false_negative=5)).best
    0
    """

    greater_is_better = False

    def __init__(
        self,
        model: Any,
        cutoffs: Any,
        *,
        false_positive: float,
        false_negative: float,
        positive: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(model, **options)
        self.cutoffs, self.positive = as_cutoffs(cutoffs), positive
        self.prices = Prices.of(false_positive, false_negative)

    @override
    def arguments(self) -> dict[str, Any]:
        return {"cutoffs": self.cutoffs, "positive": self.positive, **self.prices._asdict()}

    @override
    def _rules(self, context: Context, training: Array | None) -> list[tuple[str, Rule]]:
        if self.positive is None:
            context.response.require_binary("without positive=, a cost")
        most = max(self.prices)
        return [
            (
                f"cutoff {cutoff:g}",
                Priced(cutoff, self.prices, self.positive, (0.0, most), most / 2),
            )
            for cutoff in self.cutoffs.tolist()
        ]


@dataclass(frozen=True)
class WeightedErrors(RatioRule):
    """A constant, plus the mean error under weights that are a line in the prediction.

    Rows whose prediction is outside `window` have no weight.
    """

    # All are fitted to the training rows, so their last digits may differ between machines.
    start: float = field(repr=False)
    intercept: float = field(repr=False)
    slope: float = field(repr=False)
    scale: float = field(repr=False)
    window: Limits = field(default=UNBOUNDED, repr=False)
    limits = UNBOUNDED

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        inside = (predicted > self.window[0]) & (predicted <= self.window[1])
        weights = inside * (self.intercept + self.slope * predicted)
        yield RowRatio(self.start + weights * (truth.numbers - predicted))


class Calibration(_OfOneModel):
    """The intercept and slope of the target on the prediction, then its mean in each bin.

    Each is taken about the training distribution of the predictions, which also sets the bins.

    Parameters
    ----------
    model, weights, where, columns, out_of_fold
        As for `Accuracy`, with one model.
    bins : int
        The number of bins, which have near equal sizes.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> answers = th.Thresholdout(train, holdout).query(th.Calibration(th.stepwise(train)))
    >>> answers.names[1], round(float(answers.value[1]))
    ('slope', 1)
    """

    def __init__(self, model: Any, bins: int = 5, **options: Any) -> None:
        super().__init__(model, **options)
        self.bins = whole_number(bins, "bins")

    @override
    def arguments(self) -> dict[str, Any]:
        return {"bins": self.bins}

    @override
    def _rules(self, context: Context, training: Array | None) -> list[tuple[str, Rule]]:
        if training is None:
            raise ValueError("Calibration needs predictions of the training rows, to set its bins")
        if np.ptp(training) == 0:
            raise ValueError("the predictions are constant, so they have no calibration line")
        mean, variance, scale = training.mean(), training.var(), context.response.variance**0.5
        edges, shares, centres = quantile_bins(training, self.bins)
        windows = pairwise([-np.inf, *edges, np.inf])
        return [
            ("intercept", WeightedErrors(0, 1 + mean**2 / variance, -mean / variance, scale)),
            ("slope", WeightedErrors(1, -mean / variance, 1 / variance, scale)),
            *(
                (f"mean at {centre:.4g}", WeightedErrors(centre, 1 / share, 0, scale, window))
                for centre, share, window in zip(centres, shares, windows, strict=True)
            ),
        ]
