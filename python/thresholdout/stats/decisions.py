"""Exact cost and calibration, for rows that are free to look at. A holdout has `th.Cost`."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data.response import Response, ranks_backwards
from ..data.vectors import as_vector, is_present, is_text
from ..support.arrays import Array, Flags, Floats, Indices
from ..support.checks import number, whole_number
from ..support.display import Display, displayed
from ..support.text import SHOWN_ROWS, data_frame

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Prices(NamedTuple):
    """What each kind of error costs."""

    false_positive: float
    false_negative: float

    @staticmethod
    def of(false_positive: float, false_negative: float) -> "Prices":
        """Check a user's prices."""
        prices = Prices(
            number(false_positive, "false_positive", 0), number(false_negative, "false_negative", 0)
        )
        if not any(prices):
            raise ValueError("a false positive or a false negative must cost something")
        return prices


@displayed
class Costs(NamedTuple):
    """The result of `costs`, with one entry a cutoff.

    A prediction at or above it is a positive call.
    """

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
        """Return the two by two table at one of the cutoffs.

        Parameters
        ----------
        cutoff : float, optional
            By default the cheapest.

        Examples
        --------
        >>> import thresholdout as th
        >>> table = th.costs([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], false_positive=1, false_negative=5)
        >>> table.confusion().to_numpy().tolist()
        [[2, 0], [1, 1]]
        """
        (places,) = np.nonzero(self.cutoff == (self.cheapest if cutoff is None else cutoff))
        if not len(places):
            raise ValueError(f"{cutoff} is not one of the cutoffs")
        at = places[0]
        calls = {
            "called positive": [self.tp[at], self.fp[at]],
            "called negative": [self.fn[at], self.tn[at]],
        }
        return data_frame({"truth": ["positive", "negative"], **calls}).set_index("truth")

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each cutoff.

        Examples
        --------
        >>> import thresholdout as th
        >>> table = th.costs([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], false_positive=1, false_negative=5)
        >>> table.to_frame()["cost"].tolist()
        [2.0, 1.0, 6.0, 5.0, 10.0]
        """
        return data_frame(self._asdict())

    def plot(self) -> "Figure":
        """Draw the total cost by cutoff.

        Examples
        --------
        >>> import thresholdout as th
        >>> table = th.costs([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], false_positive=1, false_negative=5)
        >>> table.plot().savefig("costs.png")
        """
        from .. import plot

        return plot.costs(self.cutoff, self.cost, self.cheapest)

    def _display(self) -> Display:
        shown = np.sort(np.argsort(self.cost, kind="stable")[:SHOWN_ROWS])
        return Display(
            f"Cheapest cutoff {self.cheapest:.6g}, at a total cost of {self.cost.min():,.10g}",
            {name: values[shown] for name, values in self._asdict().items()},
            len(self.cost),
        )


def costs(
    y: Any,
    predicted: Any,
    *,
    false_positive: float,
    false_negative: float,
    cutoffs: Any = None,
    positive: float | str | None = None,
) -> Costs:
    """Count the errors and their total cost at each cutoff. On a holdout, use `Cost`.

    Parameters
    ----------
    y, predicted : vector
        The truth, and a prediction or score for each row.
    false_positive, false_negative : float
        The price of each kind of error.
    cutoffs : sequence of float, optional
        By default every cutoff that gives other calls.
    positive : float or str, optional
        A row is truly positive if its target is this number or more, or is this word; by default,
        if it has the higher of two labels. A higher prediction must favour it.

    Returns
    -------
    Costs
        With `cutoff`, `tp`, `fp`, `fn`, `tn`, `sensitivity`, `specificity`, `cost` and `cheapest`.

    Examples
    --------
    >>> import thresholdout as th
    >>> table = th.costs([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9], false_positive=1, false_negative=5)
    >>> table.cheapest
    0.4
    """
    response, scores = _paired(y, predicted, positive)
    prices, truth = (
        Prices.of(false_positive, false_negative),
        positives(response.y, response, positive),
    )
    if truth.all() or not truth.any():
        raise ValueError(f"with positive={positive}, every row has the same truth")
    levels = np.append(np.unique(scores), np.inf) if cutoffs is None else as_cutoffs(cutoffs)
    fn, tn = (np.searchsorted(np.sort(scores[rows]), levels) for rows in (truth, ~truth))
    tp, fp = truth.sum() - fn, (~truth).sum() - tn
    cost = fp * prices.false_positive + fn * prices.false_negative
    return Costs(levels, tp, fp, fn, tn, tp / (tp + fn), tn / (tn + fp), cost)


@displayed
class CalibrationCurve(NamedTuple):
    """The result of `calibration`: the line of the target on the prediction, and means in bins."""

    intercept: float
    slope: float
    predicted: Floats
    observed: Floats
    se: Floats
    rows: Indices

    def _bins(self) -> dict[str, Any]:
        return {field: getattr(self, field) for field in self._fields[2:]}

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each bin.

        Examples
        --------
        >>> import thresholdout as th
        >>> curve = th.calibration([0, 2, 4, 6], [0, 1, 2, 3], bins=2)
        >>> curve.to_frame()["observed"].tolist()
        [1.0, 5.0]
        """
        return data_frame(self._bins())

    def plot(self) -> "Figure":
        """Draw observed against predicted.

        Examples
        --------
        >>> import thresholdout as th
        >>> curve = th.calibration([0, 2, 4, 6], [0, 1, 2, 3], bins=2)
        >>> curve.plot().savefig("calibration.png")
        """
        from .. import plot

        return plot.calibration(*self[:5])

    def _display(self) -> Display:
        title = f"Calibration: intercept {self.intercept:.4g}, slope {self.slope:.4g}"
        return Display(title, self._bins())


def calibration(
    y: Any, predicted: Any, bins: int = 10, *, positive: str | None = None
) -> CalibrationCurve:
    """Compare predictions with the truth. On a holdout, use `Calibration`.

    Parameters
    ----------
    y, predicted : vector
        The truth, and a prediction for each row.
    bins : int
        The number of bins, which have near equal sizes.
    positive : str, optional
        Of two words, the one whose probability is predicted; by default the higher.

    Returns
    -------
    CalibrationCurve
        With `intercept` and `slope`, which are 0 and 1 for a calibrated model, and for each bin
        `predicted`, `observed`, `se` and `rows`.

    Examples
    --------
    >>> import thresholdout as th
    >>> curve = th.calibration([0, 2, 4, 6], [0, 1, 2, 3], bins=2)
    >>> curve.slope
    2.0
    """
    response, scores = _paired(y, predicted, positive)
    if np.ptp(scores) == 0:
        raise ValueError("the predictions are constant, so they have no calibration line")
    truth = 1 - response.numbers if is_lower_label(response, positive) else response.numbers
    slope = (scores - scores.mean()) @ truth / (scores.var() * len(scores))
    edges, _, centres = quantile_bins(scores, whole_number(bins, "bins", 1))
    at = np.searchsorted(edges, scores)
    rows = np.bincount(at)
    observed = np.bincount(at, truth) / rows
    se = np.sqrt(np.bincount(at, np.square(truth - observed[at])) / np.maximum(rows - 1, 1) / rows)
    return CalibrationCurve(
        float(truth.mean() - slope * scores.mean()), float(slope), centres, observed, se, rows
    )


def _paired(y: Any, predicted: Any, positive: float | str | None) -> tuple[Response, Floats]:
    truth, scores = as_vector(y), np.asarray(predicted, dtype=np.float64)
    if truth.ndim != 1 or truth.shape != scores.shape:
        raise ValueError(
            f"y and the predictions must be vectors of one length, not {truth.shape} "
            f"and {scores.shape}"
        )
    known = is_present(truth)
    if not known.any() or not np.isfinite(scores[known]).all():
        raise ValueError("there must be rows with a target, each with a finite prediction")
    response, scores = Response(truth[known], "y"), scores[known]
    # Nothing but their spelling orders two words.
    if is_text(truth) and response.binary and positive is None:
        lower, higher = response.labels.tolist()
        if ranks_backwards(scores, response.numbers):
            raise ValueError(
                f"the predictions are higher for {lower!r}, and the positive label is {higher!r}; "
                f"pass positive={lower!r}"
            )
    return response, scores


def as_cutoffs(cutoffs: Any) -> Floats:
    """Check a user's cutoffs."""
    values = np.atleast_1d(np.asarray(cutoffs, dtype=np.float64))
    if values.ndim != 1 or not len(values) or np.isnan(values).any():
        raise ValueError("cutoffs must be one or more numbers")
    return values


def is_lower_label(response: Response, positive: Any) -> bool:
    """Tell whether `positive` is the lower of a target's two words. Refuse any other label."""
    if positive is None:
        return False
    if not (is_text(response.y) and response.binary and positive in response.labels.tolist()):
        raise ValueError(
            f"positive={positive!r} must be one of two words that are {response.shown_labels}"
        )
    return bool(positive == response.labels[0])


def positives(y: Array, response: Response, positive: float | str | None) -> Flags:
    """Tell which rows have the word `positive`, or that number or more, or the higher label."""
    if isinstance(positive, str):
        return np.asarray(response.encode(y) == (not is_lower_label(response, positive)))
    if positive is not None:
        return response.encode(y) >= number(positive, "positive")
    response.require_binary("without positive=, a cost")
    return response.is_positive(y)


def quantile_bins(predicted: Floats, bins: int) -> tuple[Floats, Floats, Floats]:
    """Return the inner edges of bins of near equal size, the share of each, and its mean."""
    cuts = np.linspace(0, 1, min(bins, len(predicted)) + 1)[1:-1]
    edges = np.unique(np.quantile(predicted, cuts, method="lower"))
    edges = edges[edges < predicted.max()]
    at = np.searchsorted(edges, predicted)
    counts = np.bincount(at)
    return edges, (counts / len(at))[:bins], (np.bincount(at, predicted) / counts)[:bins]
