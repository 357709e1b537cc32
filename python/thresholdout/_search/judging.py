"""Exact cost and calibration, for rows that are free to look at. A holdout has `th.Cost`."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._data.response import Response
from .._data.vectors import as_vector, is_present
from .._queries.decisions import as_cutoffs, as_prices, positives, quantile_bins
from .._support import frame, plots, text_table, whole_number
from .._types import Floats, Indices

if TYPE_CHECKING:
    import pandas as pd


class Costs(NamedTuple):
    """One entry a cutoff. A prediction at or above the cutoff is a positive call."""

    cutoff: Floats
    tp: Indices
    fp: Indices
    fn: Indices
    tn: Indices
    sensitivity: Floats
    specificity: Floats
    cost: Floats

    @property
    def cheapest(self) -> float:
        """The cutoff with the least total cost."""
        return float(self.cutoff[self.cost.argmin()])

    def confusion(self, cutoff: float | None = None) -> "pd.DataFrame":
        """The two by two table at one of the cutoffs, by default the cheapest."""
        (places,) = np.nonzero(self.cutoff == (self.cheapest if cutoff is None else cutoff))
        if not len(places):
            raise ValueError(f"{cutoff} is not one of the cutoffs")
        at = places[0]
        calls = {
            "called positive": [self.tp[at], self.fp[at]],
            "called negative": [self.fn[at], self.tn[at]],
        }
        return frame({"truth": ["positive", "negative"], **calls}).set_index("truth")

    def to_frame(self) -> "pd.DataFrame":
        return frame(self._asdict())

    def plot(self) -> Any:
        return plots().costs(self.cutoff, self.cost, self.cheapest)

    def __repr__(self) -> str:
        shown = np.sort(np.argsort(self.cost, kind="stable")[:12])
        table = text_table(
            {name: values[shown] for name, values in self._asdict().items()}, len(self.cost)
        )
        return (
            f"Cheapest cutoff {self.cheapest:.6g}, at a total cost of "
            f"{self.cost.min():,.10g}\n{table}"
        )


def costs(
    y: Any,
    predicted: Any,
    *,
    false_positive: float,
    false_negative: float,
    cutoffs: Any = None,
    positive: float | None = None,
) -> Costs:
    """Errors and their total cost at each of `cutoffs`, or else at every one that differs.

    A row is truly positive if it has the higher of two labels, or a target of `positive` or more.
    """
    response, scores = _paired(y, predicted)
    prices, truth = (
        as_prices(false_positive, false_negative),
        positives(response.y, response, positive),
    )
    if truth.all() or not truth.any():
        raise ValueError(f"with positive={positive}, every row has the same truth")
    levels = np.append(np.unique(scores), np.inf) if cutoffs is None else as_cutoffs(cutoffs)
    fn, tn = (np.searchsorted(np.sort(scores[rows]), levels) for rows in (truth, ~truth))
    tp, fp = truth.sum() - fn, (~truth).sum() - tn
    cost = fp * prices[0] + fn * prices[1]
    return Costs(levels, tp, fp, fn, tn, tp / (tp + fn), tn / (tn + fp), cost)


class CalibrationCurve(NamedTuple):
    """The line of the target on the prediction, and the means of both in bins of the prediction."""

    intercept: float
    slope: float
    predicted: Floats
    observed: Floats
    se: Floats
    rows: Indices

    def _bins(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in self._fields[2:]}

    def to_frame(self) -> "pd.DataFrame":
        return frame(self._bins())

    def plot(self) -> Any:
        return plots().calibration(*self[:5])

    def __repr__(self) -> str:
        return (
            f"Calibration: intercept {self.intercept:.4g}, slope "
            f"{self.slope:.4g}\n{text_table(self._bins())}"
        )


def calibration(y: Any, predicted: Any, bins: int = 10) -> CalibrationCurve:
    """A calibrated model has intercept 0 and slope 1. The bins have near equal sizes."""
    response, scores = _paired(y, predicted)
    if np.ptp(scores) == 0:
        raise ValueError("the predictions are constant, so they have no calibration line")
    truth = response.numbers
    slope = (scores - scores.mean()) @ truth / (scores.var() * len(scores))
    edges, _, centres = quantile_bins(scores, whole_number(bins, "bins", 1))
    at = np.searchsorted(edges, scores)
    rows = np.bincount(at)
    observed = np.bincount(at, truth) / rows
    se = np.sqrt(np.bincount(at, np.square(truth - observed[at])) / np.maximum(rows - 1, 1) / rows)
    return CalibrationCurve(
        float(truth.mean() - slope * scores.mean()), float(slope), centres, observed, se, rows
    )


def _paired(y: Any, predicted: Any) -> tuple[Response, Floats]:
    truth, scores = as_vector(y), np.asarray(predicted, dtype=np.float64)
    if truth.ndim != 1 or truth.shape != scores.shape:
        raise ValueError(
            f"y and the predictions must be vectors of one length, not {truth.shape} "
            f"and {scores.shape}"
        )
    known = is_present(truth)
    if not known.any() or not np.isfinite(scores[known]).all():
        raise ValueError("there must be rows with a target, each with a finite prediction")
    return Response(truth[known], "y"), scores[known]
