"""Measures of predicted labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
from typing_extensions import override

from ..data.response import Response
from ..data.vectors import as_vector
from ..mechanisms.reports import Estimand, Play, Term
from ..models.adapters import Context
from ..support.arrays import Array, Floats
from ..support.checks import whole_number
from .measure import Measure
from .rules import RatioRule, RowRatio, Rule, Truth

Average = Literal["binary", "macro", "micro"]
# With fewer blocks, their variance is forecast so badly that separate intervals are as good.
FEWEST_BLOCKS = 50


@dataclass(frozen=True)
class Correct(RatioRule):
    """The share of labels that are right."""

    recipe_share = 1 / 16

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        yield RowRatio(predicted == truth.places)


class Accuracy(Measure):
    """The share of rows whose label is predicted.

    Parameters
    ----------
    model : model, or list or dict of models
        Anything with `predict`, a function of `X`, or `Predictions`.
    baseline : model, optional
        Measure each model less this one, row by row. Their errors mostly cancel, so the interval
        is far narrower than those of two separate queries. For `select`, the model to beat.
    weights : name, function of X, or vector, optional
        A weight for each row, as scikit-learn's `sample_weight`. A vector is matched to the rows
        as `Predictions` are.
    where : name, function of X, or mask, optional
        Measure only this slice of the rows.
    columns : names, numbers, mask or Screen, optional
        The columns that the models were fitted on, if not all.
    out_of_fold : int or array, optional
        A number of folds in which to refit the model, or its out-of-fold predictions. They give a
        fair guess, which may save an overfit.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.query(th.Accuracy(th.Linear([1, 1], columns=[0, 1])))), 1)
    0.8
    """

    wants = "label"

    @override
    def _rule(self, context: Context) -> Rule:
        return Correct()


@dataclass(frozen=True)
class Hits(RatioRule):
    """The mean, over some labels, of the hits among a label's calls, its rows, or both."""

    labels: tuple[int, ...]
    of_calls: bool
    of_rows: bool
    # As in scikit-learn, a label counts in a mean if a row has it; and unless this is off, a call.
    counts_calls: bool = True

    @property
    def greatest_bottom(self) -> float:  # type: ignore[override]
        """A hit counts once among the calls, and once among the rows."""
        return self.of_calls + self.of_rows

    @property
    def shares_bottoms(self) -> bool:  # type: ignore[override]
        """The calls are each model's own."""
        return not self.of_calls and not (self.counts_calls and len(self.labels) > 1)

    def _shares(self, predicted: Array, truth: Truth) -> Floats:
        """Return each label's weight in the mean. One that training lacks counts, with no hit."""
        if len(self.labels) == 1:
            return np.ones(1)
        met = np.isin(self.labels, truth.places) | (
            np.isin(self.labels, predicted) & self.counts_calls
        )
        strays = self.counts_calls and predicted.min() < 0
        return np.asarray(met / (met.sum() + max(len(np.unique(truth.y[truth.unknown])), strays)))

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        for label, share in zip(self.labels, self._shares(predicted, truth), strict=True):
            calls, rows = predicted == label, truth.places == label
            hits = calls & rows
            if self.of_calls and self.of_rows:
                yield RowRatio(2 * hits.view(np.int8), calls.view(np.int8) + rows, share)
            else:
                yield RowRatio(hits, calls if self.of_calls else rows, share)

    @override
    def estimand(
        self, predicted: Array, baseline: Array | None, truth: Truth, play: Play
    ) -> Estimand:
        """Recall over several labels has tighter units: blocks that have rows of each label."""
        if not self.shares_bottoms or len(self.labels) == 1 or not truth.is_plain:
            return super().estimand(predicted, baseline, truth, play)
        classes = [play.order[truth.places[play.order] == label] for label in self.labels]
        if (blocks := min(map(len, classes))) < FEWEST_BLOCKS:
            return super().estimand(predicted, baseline, truth, play)
        correct, top = Correct().paired_ratios(predicted, baseline, truth)[0].top, np.zeros(blocks)
        for rows in classes:
            block = np.arange(len(rows)) % blocks
            top += np.bincount(block, correct[rows]) / np.bincount(block) / len(classes)
        limits, share = (
            self.range(paired=baseline is not None),
            self._shares(predicted, truth).sum(),
        )
        return Estimand([Term(top, np.ones(blocks), limits, 1.0, share)])


class _OfHits(Measure):
    wants = "label"
    of_calls: ClassVar[bool]
    of_rows: ClassVar[bool]

    def __init__(
        self, model: Any, *, average: Average | None = None, positive: Any = None, **options: Any
    ) -> None:
        super().__init__(model, **options)
        if average not in (None, "binary", "macro", "micro"):
            raise ValueError(f"average must be 'binary', 'macro' or 'micro', not {average!r}")
        if positive is not None and average not in (None, "binary"):
            raise ValueError("positive= chooses one label, so leave out average=")
        self.average, self.positive = average, positive

    @override
    def arguments(self) -> dict[str, Any]:
        return {"average": self.average, "positive": self.positive}

    @override
    def _notes(self, response: Response) -> list[str]:
        return response.positive_note(self.positive) if self.average in (None, "binary") else []

    @override
    def _rule(self, context: Context) -> Rule:
        response, labels = context.response, tuple(range(len(context.response.labels)))
        if self.average == "micro":
            return Correct()
        if self.positive is not None:
            labels = (int(response.places(response.recoded(as_vector([self.positive])))[0]),)
            if labels[0] < 0:
                raise ValueError(f"positive={self.positive!r} is none of {response.shown_labels}")
        elif self.average == "binary" or (self.average is None and response.binary):
            response.require_binary("without positive=, average='binary'")
            labels = (1,)
        return Hits(labels, self.of_calls, self.of_rows)


class F1(_OfHits):
    """The harmonic mean of precision and recall.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold
        As for `Accuracy`.
    average : {"binary", "macro", "micro"}, optional
        As in scikit-learn. By default "binary" for two labels, and "macro" for more.
    positive : label, optional
        The one label to measure; by default the higher of two.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.final(th.F1(th.Linear([1, 1], columns=[0, 1])))), 1)
    0.8
    """

    of_calls, of_rows = True, True


class Precision(_OfHits):
    """The share of a label's calls that are right. With no calls, it is 0.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold, average, positive
        As for `F1`.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.final(th.Precision(th.Linear([1, 1], -1, columns=[0, 1])))), 1)
    0.9
    """

    of_calls, of_rows = True, False


class Recall(_OfHits):
    """The share of a label's rows that are called.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold, average, positive
        As for `F1`.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> round(float(guard.final(th.Recall(th.Linear([1, 1], 9, columns=[0, 1])))), 1)
    1.0
    """

    of_calls, of_rows = False, True


class BalancedAccuracy(Measure):
    """The mean of each label's recall.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold
        As for `Accuracy`.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
    >>> float(guard.final(th.BalancedAccuracy(th.Linear([0], 1, columns=[0]))))
    0.5
    """

    wants = "label"

    @override
    def _rule(self, context: Context) -> Rule:
        return Hits(tuple(range(len(context.response.labels))), False, True, counts_calls=False)


@dataclass(frozen=True)
class AmongTop(RatioRule):
    """The share of rows whose label has one of the `k` highest scores."""

    k: int

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        places = truth.places[:, None]
        own = np.take_along_axis(predicted, np.maximum(places, 0), axis=1)
        # As in scikit-learn, a tie goes to the later label.
        later = np.arange(predicted.shape[1]) > places
        ahead = np.count_nonzero((predicted > own) | ((predicted == own) & later), axis=1)
        yield RowRatio((ahead < self.k) & (truth.places >= 0))


class TopK(Measure):
    """The share of rows whose label is among a model's `k` likeliest, of three labels or more.

    Parameters
    ----------
    model, baseline, weights, where, columns, out_of_fold
        As for `Accuracy`. A model gives a probability or a score for each label, in sorted order.
    k : int
        How many labels count.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.Thresholdout(None, th.Dataset(None, ["a", "b", "c", "c"] * 25))
    >>> float(guard.final(th.TopK(th.Predictions([[0.2, 0.3, 0.5]] * 100), k=2)))
    0.75
    """

    wants = "score"

    def __init__(self, model: Any, k: int = 2, **options: Any) -> None:
        super().__init__(model, **options)
        self.k = whole_number(k, "k", 1)

    @override
    def arguments(self) -> dict[str, Any]:
        return {"k": self.k}

    @override
    def _rule(self, context: Context) -> Rule:
        if context.response.binary:
            raise ValueError("TopK needs three labels or more; with two, use Accuracy")
        return AmongTop(self.k)
