"""Measures as means of clipped rows, for the published Thresholdout of a private guard."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..data.response import Response
from ..support.arrays import Array, Floats
from .base import Prepared, Ratio
from .losses import Absolute, Explained, LossRule, Squared, Surprise
from .measure import Scoring, Trial
from .rows import Bounds, RowValues
from .rules import RatioRule, Truth

# Bounds from the training rows lie this many times as far from the mean as their extremes. The
# largest squared error of a normal holdout of the same size then passes them about one time in 100.
HEADROOM = 1.5
# Constant values get this share of their scale as room, which is too little to show in an answer.
LEAST_ROOM = 2.0**-40
# A model whose training loss is below this share of a constant's may have memorised its rows. A
# model that has not is only given wider bounds than it needs.
MEMORISED = 0.5
# For a pair, one model with ordinary errors gives the scale. So both must be all but perfect.
PAIR_MEMORISED = 1e-3
# The log loss of a probability of one in a million, as a model that memorises may give.
MEMORISED_LOG_LOSS = -math.log(1e-6)


class Tops(NamedTuple):
    """The value of each row for each question."""

    scoring: Scoring
    # R2 is no mean of rows, so it takes its linear part about these training values of 1 - R2.
    unexplained: Floats | None = None

    def of(self, predicted: Sequence[Any], rows: Encoded) -> Floats:
        """Return an array of rows by questions, given the predictions."""
        truth, baseline = Truth(rows.data.y, rows.response), None
        if self.scoring.rehearsal.paired:
            baseline = predicted[-1]
        tops = np.empty((len(rows), len(self.scoring.rehearsal.questions)), order="F")
        for top, (_, rule, model) in zip(tops.T, self.scoring.rehearsal.questions, strict=True):
            assert isinstance(rule, RatioRule)
            top[:] = rule.paired_ratios(predicted[model], baseline, truth)[0].top
        if self.unexplained is None:
            return tops
        spread = np.square(rows.y - rows.response.mean)[:, None]
        linear = (self.unexplained * spread - tops) / rows.response.variance - self.unexplained
        return np.asarray(linear + (baseline is None))

    def blocks(self, rows: Encoded) -> Iterable[Array]:
        """Yield the values of these rows."""
        return [self.of(self.scoring.predictors.predict(rows), rows)]


def is_mean_of_rows(trial: Trial) -> bool:
    """Tell whether a trial is of a plain mean, or of an R2, and has every training value."""
    rule, (_, _, predicted, truth) = trial.rehearsal.questions[0].rule, trial.rehearsal
    if any(trial.payload.coverage) or truth is None or any(own is None for own in predicted):
        return False
    if not isinstance(rule, RatioRule) or rule.root:
        return False
    first = predicted[0]
    assert first is not None
    return isinstance(rule, Explained) or next(iter(rule.ratios(first, truth))).bottom is None


def published(trial: Trial, train: Training) -> Prepared:
    """Prepare a trial, of which `is_mean_of_rows` holds, for the published Thresholdout."""
    rule, paired, source = (
        trial.rehearsal.questions[0].rule,
        trial.rehearsal.paired,
        Tops(trial.payload),
    )
    training, ratio = source.of(trial.rehearsal.predicted, train), None
    least = _least_bound(trial, train)
    if isinstance(rule, Explained):
        source = Tops(trial.payload, training.mean(axis=0) / train.response.variance)
        training, least = (
            source.of(trial.rehearsal.predicted, train),
            least / train.response.variance,
        )
        ratio = Ratio.of(train, training.mean(axis=0), trial.foreseen.limits)
    low, high = _with_headroom(training, rule.scale)
    natural = math.isfinite(np.ptp(trial.foreseen.limits))
    if natural:
        low, high = (np.full(len(low), limit) for limit in trial.foreseen.limits)
    elif isinstance(rule, Explained):
        low = np.minimum(low, training.mean(axis=0) - least)
        high = np.maximum(high, least) if paired else high
    elif isinstance(rule, LossRule):
        high = np.maximum(np.maximum(-low, high) if paired else high, least)
        low = -high if paired else np.zeros_like(high)
    subject = trial.subject._replace(clipped=trial.subject.clipped or not natural, ratio=ratio)
    return RowValues(subject, [training], source, (low, high)).prepare(train)


def _with_headroom(values: Floats, scale: float) -> Bounds:
    mean = values.mean(axis=0)
    low, high = (mean + HEADROOM * (end - mean) for end in (values.min(axis=0), values.max(axis=0)))
    return np.minimum(low, mean - LEAST_ROOM * scale), np.maximum(high, mean + LEAST_ROOM * scale)


def _least_bound(trial: Trial, train: Training) -> Floats:
    """Leave room for a model whose small training loss may say nothing of new rows."""
    rule, (_, paired, predicted, truth) = trial.rehearsal.questions[0].rule, trial.rehearsal
    if not isinstance(rule, LossRule) or trial.foreseen.fair_guesses or truth is None:
        return np.zeros(1)
    of_constant, of_memoriser = _blind_losses(rule, train.response)
    share = np.array([rule.losses(own, truth).mean() for own in predicted if own is not None])
    share /= of_constant
    suspect = np.maximum(share[:-1], share[-1]) < PAIR_MEMORISED if paired else share < MEMORISED
    return np.asarray(suspect * of_memoriser)


def _blind_losses(rule: LossRule, response: Response) -> tuple[float, float]:
    """Return the mean loss of a constant, and the greatest to expect of a model that memorises."""
    match rule:
        case Surprise():
            return response.entropy, MEMORISED_LOG_LOSS
        case Absolute():
            return response.mean_deviation, response.greatest_deviation
        case _:
            unit = rule.unit if isinstance(rule, Squared) else 1.0
            return response.variance / unit**2, (response.greatest_deviation / unit) ** 2
