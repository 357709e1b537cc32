"""What a paper reports of a polygenic score."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from typing_extensions import override

from ..data.response import Response
from ..mechanisms.reports import Estimand, Limits, Play
from ..mechanisms.thresholdout import Releases
from ..models.adapters import Context, adapt
from ..stats.scores import NestedScores, Score
from ..support.arrays import Array, Floats
from ..support.checks import fraction
from .auc import Ranking
from .losses import Explained
from .measure import Measure, Question, Trial
from .rules import RatioRule, RowRatio, Rule, Truth

# The places of the models. The covariates come last, as the baseline of the increment.
ALONE, BOTH, COVARIATES = range(3)
CASES = "share of cases"


@dataclass(frozen=True)
class Unpaired(Rule):
    """A measure of one model alone, in a batch whose other measures have a baseline."""

    rule: Rule

    @override
    def value(self, predicted: Array, baseline: Array | None, truth: Truth) -> float:
        return self.rule.value(predicted, None, truth)

    @override
    def influence(self, predicted: Array, truth: Truth) -> Floats:
        return self.rule.influence(predicted, truth)

    @override
    def estimand(
        self, predicted: Array, baseline: Array | None, truth: Truth, play: Play
    ) -> Estimand:
        return self.rule.estimand(predicted, None, truth, play)

    @override
    def extremes(self, predicted: Array, baseline: Array | None, truth: Truth) -> list[Limits]:
        return self.rule.extremes(predicted, None, truth)

    @override
    def range(self, *, paired: bool) -> Limits:
        return self.rule.range(paired=paired)

    @override
    def recipe_nats(self, own: float, baseline: float | None) -> float:
        return self.rule.recipe_nats(own, None)


@dataclass(frozen=True)
class CaseShare(RatioRule):
    """The share of rows that have the higher label, whatever the model."""

    recipe_share = 1 / 16

    @override
    def ratios(self, predicted: Array, truth: Truth) -> Iterator[RowRatio]:
        yield RowRatio(truth.positive)


class ScoreReport(Measure):
    """The covariates alone, a score alone, both, and the increment that the score adds.

    Ask it through `query`, or on a reserved shard through `final`. With no covariates it is of the
    score alone. Given weights are first scaled to the target, on the training rows.

    Parameters
    ----------
    score : Score
        One score, such as the `model` that `select` has chosen.
    measure : {"r2", "auc"}, optional
        By default "auc" for a binary trait, and else "r2".
    prevalence : float, optional
        The share of cases in the population. It adds each R2 on the scale of liability (Lee,
        Goddard, Wray and Visscher, 2012).

    Examples
    --------
    >>> import thresholdout as th
    >>> data = th.simulate()
    >>> train, holdout = th.Dataset(data.X[:, 1:], data.y, covariates=data.X[:, 0]).split()
    >>> report = th.Thresholdout(train, holdout).final(th.ScoreReport(th.screen(train).score(1)))
    >>> report.names.tolist()
    ['R2, covariates', 'R2, score', 'R2, both', 'R2, increment']
    >>> report.value.round(1).tolist()
    [0.3, 0.3, 0.7, 0.3]
    """

    def __init__(
        self,
        score: Score,
        measure: Literal["r2", "auc"] | None = None,
        *,
        prevalence: float | None = None,
    ) -> None:
        if not isinstance(score, Score) or len(score.names) != 1:
            raise TypeError("a report is of one score; choose it with select, or with .one(at)")
        if measure not in (None, "r2", "auc"):
            raise ValueError(f"a report's measure is 'r2' or 'auc', not {measure!r}")
        super().__init__(score)
        self.score, self.measure = score, measure
        self.prevalence = None if prevalence is None else fraction(prevalence, "prevalence")

    @override
    def arguments(self) -> dict[str, Any]:
        return {"measure": self.measure, "prevalence": self.prevalence}

    @override
    def require_suitable(self, response: Response) -> None:
        if self.measure == "auc" or self.prevalence is not None:
            response.require_binary("a report with an AUC or a prevalence")

    @override
    def prepare(self, context: Context, *, paired: bool = True) -> Trial:
        if not paired or (train := context.train) is None:
            raise ValueError("a report is for query or final, of a guard that has training rows")
        self.require_suitable(context.response)
        score = self.score if self.score.is_scaled else self.score.rescaled(train)
        alone, own = score.alone(train.data), score.covariates
        is_alike = own is not None and own.basis.names == train.preprocessor.covariates.names
        models = {"score": alone, "both": score if is_alike else alone.adjusted(train)}
        adapted = adapt(
            {**models, "covariates": NestedScores.of_covariates(train)}, context, "value", None
        )
        questions = list(self._parts(context, adjusted=bool(train.basis.shape[1])))
        trial = self.trial(context, adapted, questions, paired=True)
        names = [question.name for question in questions]
        finish = partial(_finished, names, self.prevalence)
        shown = names + [f"liability {name}" for name in names if self.prevalence and "R2" in name]
        subject = trial.subject._replace(names=partial(np.array, shown, object), finish=finish)
        return trial._replace(subject=subject)

    def _parts(self, context: Context, *, adjusted: bool) -> Iterator[Question]:
        measure = self.measure or ("auc" if context.response.binary else "r2")
        rules: dict[str, Rule] = {}
        if measure == "r2" or self.prevalence is not None:
            rules["R2"] = Explained(None)
        if measure == "auc":
            rules["AUC"] = Ranking((1,))
        parts = {"covariates": COVARIATES, "score": ALONE, "both": BOTH}
        for name, rule in rules.items():
            for part in parts if adjusted else ["score"]:
                yield Question(f"{name}, {part}", Unpaired(rule), parts[part])
            if adjusted:
                yield Question(f"{name}, increment", rule, BOTH)
        if self.prevalence is not None:
            yield Question(CASES, Unpaired(CaseShare()), COVARIATES)


def _finished(names: list[str], prevalence: float | None, releases: Releases) -> Releases:
    """Add the scale of liability. The parts are no rivals, so none leads."""
    releases = releases._replace(leads=np.zeros(len(names), bool))
    if prevalence is None:
        return releases
    places = [*range(len(names)), *(at for at, name in enumerate(names) if "R2" in name)]
    cases, releases = (
        releases.value[names.index(CASES)],
        Releases._make(own[places] for own in releases),
    )
    for field in (releases.value, releases.cell_low, releases.cell_high):
        field[len(names) :] = liability_r2(field[len(names) :], prevalence, cases)
    return releases


def liability_r2(r2: Floats, prevalence: float, cases: float) -> Floats:
    """Move R2 from the observed scale, in a sample with this share of cases: Lee's equation 15."""
    threshold = NormalDist().inv_cdf(1 - prevalence)
    density = NormalDist().pdf(threshold)
    excess = density / prevalence * (cases - prevalence) / (1 - prevalence)
    with np.errstate(all="ignore"):
        scaled = r2 * (prevalence * (1 - prevalence) / density) ** 2 / (cases * (1 - cases))
        bottom = 1 + scaled * excess * (excess - threshold)
        # The formula has a pole, which only the far end of a useless interval can pass.
        moved = np.where(np.isfinite(r2) & (bottom > 0), scaled / bottom, scaled * math.inf)
    return np.asarray(np.minimum(moved, 1))
