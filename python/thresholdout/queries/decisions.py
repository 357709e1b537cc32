"""Cost and calibration of one model, through the guard."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from typing_extensions import override

from ..data.response import Response
from ..mechanisms.reports import Limits
from ..models.adapters import Adapted, Context
from ..models.base import Model
from ..stats.decisions import Prices, as_cutoffs, is_lower_label, positives, quantile_bins
from ..support.arrays import Array
from ..support.checks import whole_number
from .measure import Measure, Question
from .rules import UNBOUNDED, RatioRule, RowRatio, Rule, Truth


class _OfOneModel(Measure):
    wants = "expected"
    positive: Any

    @override
    def _notes(self, response: Response) -> list[str]:
        return response.positive_note(self.positive)

    def _is_of_lower_label(self, response: Response) -> bool:
        """Tell whether to turn the model's probability of the higher label into the other's."""
        if not is_lower_label(response, self.positive):
            return False
        if not all(
            isinstance(own, Model) or hasattr(own, "classes_") for own in self.models.values()
        ):
            raise ValueError(
                f"bare numbers could be for either label; with positive={self.positive!r}, pass "
                f"the classifier itself, or else make the target y == {self.positive!r}"
            )
        return True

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
    positive: float | str | None
    of_lower_label: bool
    limits: Limits
    scale: float

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        predicted = 1 - predicted if self.of_lower_label else predicted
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
    positive : float or str, optional
        A row is truly positive if its target is this number or more, or is this word; by default,
        if it has the higher of two labels. For a word, the cutoffs are of its probability.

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
        positive: float | str | None = None,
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
        lower = isinstance(self.positive, str) and self._is_of_lower_label(context.response)
        return [
            (
                f"cutoff {cutoff:g}",
                Priced(cutoff, self.prices, self.positive, lower, (0.0, most), most / 2),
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
    of_lower_label: bool = False
    limits = UNBOUNDED

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        real = truth.numbers
        if self.of_lower_label:
            predicted, real = 1 - predicted, 1 - real
        inside = (predicted > self.window[0]) & (predicted <= self.window[1])
        weights = inside * (self.intercept + self.slope * predicted)
        yield RowRatio(self.start + weights * (real - predicted))


class Calibration(_OfOneModel):
    """The intercept and slope of the target on the prediction, then its mean in each bin.

    Each is taken about the training distribution of the predictions, which also sets the bins.

    Parameters
    ----------
    model, weights, where, columns, out_of_fold
        As for `Accuracy`, with one model.
    bins : int
        The number of bins, which have near equal sizes.
    positive : str, optional
        Of two words, the one whose probability is judged; by default the higher.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> answers = th.Thresholdout(train, holdout).query(th.Calibration(th.stepwise(train)))
    >>> answers.names[1], round(float(answers.value[1]))
    ('slope', 1)
    """

    def __init__(
        self, model: Any, bins: int = 5, *, positive: str | None = None, **options: Any
    ) -> None:
        super().__init__(model, **options)
        self.bins, self.positive = whole_number(bins, "bins"), positive

    @override
    def arguments(self) -> dict[str, Any]:
        return {"bins": self.bins, "positive": self.positive}

    @override
    def _rules(self, context: Context, training: Array | None) -> list[tuple[str, Rule]]:
        if training is None:
            raise ValueError("Calibration needs predictions of the training rows, to set its bins")
        if np.ptp(training) == 0:
            raise ValueError("the predictions are constant, so they have no calibration line")
        lower = self._is_of_lower_label(context.response)
        training, errors = (
            1 - training if lower else training,
            partial(WeightedErrors, of_lower_label=lower),
        )
        mean, variance, scale = training.mean(), training.var(), context.response.variance**0.5
        edges, shares, centres = quantile_bins(training, self.bins)
        windows = pairwise([-np.inf, *edges, np.inf])
        return [
            ("intercept", errors(0, 1 + mean**2 / variance, -mean / variance, scale)),
            ("slope", errors(1, -mean / variance, 1 / variance, scale)),
            *(
                (f"mean at {centre:.4g}", errors(centre, 1 / share, 0, scale, window))
                for centre, share, window in zip(centres, shares, windows, strict=True)
            ),
        ]
