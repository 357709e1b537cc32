"""What all measures of models have in common."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..data.response import MOST_SHOWN, Response, case_label, ranks_backwards
from ..mechanisms.reports import Challenge, Estimand, Foreseen, Play
from ..models.adapters import Adapted, Candidate, Context, Predictors, adapt, as_models
from ..models.base import Model
from ..models.outputs import Want
from ..models.predictions import Predictions
from ..models.predictors import Column, Given, Predictor
from ..models.rowwise import HoldoutFailure
from ..support.arrays import Array, Floats, Indices
from ..support.text import counted
from .base import Query, Subject
from .rules import RatioRule, Rule, Truth

# The square of a larger value, squared again and summed over rows, could overflow.
LARGEST = 1e70
# A model is refused if more than this share of its predictions are no label of the target. A tie
# that gives 0 between -1 and 1 is far rarer, and labels in another coding far commoner.
MOST_STRANGE = 0.1
BASELINE = "the baseline"


class Question(NamedTuple):
    """One answer that is wanted."""

    name: str
    rule: Rule
    model: int  # its place among the predictions


class Rehearsal(NamedTuple):
    """The questions, and what the models predict of the training rows that the measure covers."""

    questions: list[Question]
    paired: bool  # whether each model is measured less the last
    predicted: list[Array | None]
    truth: Truth | None

    def on(self, rows: Indices) -> "Rehearsal":
        """Keep some of the rows."""
        return self._replace(
            predicted=[None if own is None else own[rows] for own in self.predicted],
            truth=self.truth.at(rows) if self.truth is not None and len(rows) else None,
        )

    def _inputs(self, at: int) -> tuple[Array, Array | None, Truth] | None:
        own, baseline = self.predicted[self.questions[at].model], self.predicted[-1]
        if own is None or self.truth is None or (self.paired and baseline is None):
            return None
        return own, baseline if self.paired else None, self.truth

    def values(self) -> Floats:
        """Return each training value, or NaN."""
        inputs = map(self._inputs, range(len(self.questions)))
        pairs = zip(self.questions, inputs, strict=True)
        return np.array(
            [np.nan if own is None else rule.value(*own) for (_, rule, _), own in pairs]
        )

    def with_baseline(self) -> "Rehearsal":
        """Ask the first question of the last model alone, which may be a baseline."""
        last = len(self.predicted) - 1
        return self._replace(questions=[self.questions[0]._replace(model=last)], paired=False)

    def with_extremes(self, estimand: Estimand, at: int) -> Estimand:
        """Let the bounds that follow the holdout start from what the training rows have shown."""
        rule, inputs = self.questions[at].rule, self._inputs(at)
        if not (inputs and estimand.terms[0].is_followed and (extremes := rule.extremes(*inputs))):
            return estimand
        pairs = zip(estimand.terms, extremes, strict=True)
        return estimand._replace(terms=[term.reaching(*own) for term, own in pairs])


class Scores:
    """Predictions beside the truth. On a holdout, they must go nowhere but into a mechanism."""

    def __init__(self, rehearsal: Rehearsal, predicted: Sequence[Array], truth: Truth) -> None:
        self._rehearsal, self._predicted, self._truth = rehearsal, predicted, truth
        self._questions = questions = rehearsal.questions
        self._baseline = predicted[-1] if rehearsal.paired else None
        self.units = truth.units
        self.values = np.array(
            [rule.value(predicted[at], self._baseline, truth) for _, rule, at in questions]
        )

    def estimand(self, at: int, play: Play) -> Estimand:
        """Return one answer's estimand, with the units in an order of play."""
        _, rule, model = self._questions[at]
        estimand = rule.estimand(self._predicted[model], self._baseline, self._truth, play)
        return self._rehearsal.with_extremes(estimand, at)

    def challenge(self, at: int, greater_is_better: bool) -> Challenge:
        """Return how far one model leads the last, which is the baseline."""
        (_, rule, model), truth = self._questions[at], self._truth
        own, baseline = self._predicted[model], self._predicted[-1]
        lead = self.values[at] - rule.value(baseline, None, truth)
        errors = rule.influence(own, truth) - rule.influence(baseline, truth)
        return Challenge(lead if greater_is_better else -lead, math.sqrt(np.vecdot(errors, errors)))


class Coverage(NamedTuple):
    """Which rows a measure covers, and with what weights."""

    weights: Predictor | None
    where: Predictor | None

    def on_training(self, train: Training) -> tuple[Truth, Indices | None] | None:
        """Return what `of` does, if that is known for the training rows."""
        found = [None if part is None else part.on_training(train) for part in self]
        if any(own is None and part is not None for own, part in zip(found, self, strict=True)):
            return None
        require_coverage(*found)
        return _covered(train, *found)

    def of(self, rows: Encoded) -> tuple[Truth, Indices | None] | None:
        """Return the truth of the rows that are covered, if there are any, and their numbers."""
        found = [None if part is None else part.predict(rows) for part in self]
        try:
            require_coverage(*found)
        except ValueError:
            return None
        return _covered(rows, *found)


def require_coverage(weights: Array | None, where: Array | None) -> None:
    """Refuse weights or a mask that make no sense."""
    if weights is not None and (
        weights.shape[1] > 1 or not 0 <= weights.min() <= weights.max() < LARGEST
    ):
        raise ValueError("weights must give each row one number, which is finite and not negative")
    if where is not None and (where.shape[1] > 1 or not np.isin(where, (0, 1)).all()):
        raise ValueError("where must give each row True or False")


def _covered(
    rows: Encoded, weights: Array | None, where: Array | None
) -> tuple[Truth, Indices | None] | None:
    groups = rows.samples.groups
    truth = Truth(
        rows.data.y,
        rows.response,
        None if weights is None else weights[:, 0],
        None if groups is None else groups.codes,
    )
    if weights is None and where is None:
        return truth, None
    kept = np.flatnonzero(math.prod(own[:, 0] > 0 for own in (weights, where) if own is not None))
    return (truth.at(kept), kept) if len(kept) else None


class Scoring(NamedTuple):
    """The payload of a measure."""

    predictors: Predictors
    coverage: Coverage
    rehearsal: Rehearsal

    def evaluate(self, rows: Encoded) -> Scores:
        """Score the models on these rows."""
        predicted, covered = self.predictors.predict(rows), self.coverage.of(rows)
        if covered is None or not all(map(_is_tame, [*predicted, rows.data.y])):
            raise HoldoutFailure
        truth, kept = covered
        predicted = predicted if kept is None else [own[kept] for own in predicted]
        scores = Scores(self.rehearsal, predicted, truth)
        if not np.isfinite(scores.values).all():
            raise HoldoutFailure
        return scores


def _is_tame(array: Array) -> bool:
    return array.dtype.kind != "f" or -LARGEST < float(array.min()) <= float(array.max()) < LARGEST


class Trial(NamedTuple):
    """A measure of some models, ready for a custodian."""

    subject: Subject
    foreseen: Foreseen
    payload: Scoring
    candidates: list[Candidate]

    @property
    def rehearsal(self) -> Rehearsal:
        """What the training rows say."""
        return self.payload.rehearsal


class Measure(Query):
    """A measure of one model, or of each in a list or dict. `Accuracy` describes the arguments."""

    wants: ClassVar[Want] = "value"

    def __init__(
        self,
        model: Any,
        *,
        baseline: Any = None,
        weights: Any = None,
        where: Any = None,
        columns: Any = None,
        out_of_fold: Any = None,
    ) -> None:
        self.models = as_models(model)
        self.baseline, self.weights, self.where = baseline, _as_source(weights), _as_source(where)
        self.columns, self.out_of_fold = columns, out_of_fold
        self.neutral = None if baseline is None else 0.0

    @property
    def is_of_labels(self) -> bool:
        """Whether it needs a target of labels, and not a quantity."""
        return self.wants in ("label", "probability", "score")

    def arguments(self) -> dict[str, Any]:
        """Return those that only this kind of measure takes. For the library."""
        return {}

    def require_suitable(self, response: Response) -> None:
        """Refuse a target that is plainly not for this measure. For the library."""
        if self.is_of_labels:
            response.require_labels(self.kind)
        else:
            response.encode(response.y[:1])

    def _notes(self, response: Response) -> list[str]:
        """Return what to know in reading the answers."""
        return []

    def _rule(self, context: Context) -> Rule:
        """Return the measure as plain data, or refuse a target that it does not suit."""
        raise NotImplementedError

    def _questions(self, context: Context, adapted: Adapted, count: int) -> list[Question]:
        """Return the answers that are wanted of the first `count` candidates."""
        rule = self._rule(context)
        return [Question(own.name, rule, at) for at, own in enumerate(adapted.candidates[:count])]

    def prepare(self, context: Context, *, paired: bool = True) -> Trial:
        """Check the models, and make them ready for the holdout. For the library.

        Unless it is `paired`, a baseline is predicted, and is not taken from the others.
        """
        self.require_suitable(context.response)
        adapted, paired = self._adapt(context), paired and self.baseline is not None
        count = len(adapted.candidates) - (self.baseline is not None)
        return self.trial(context, adapted, self._questions(context, adapted, count), paired=paired)

    def trial(
        self, context: Context, adapted: Adapted, questions: list[Question], *, paired: bool
    ) -> Trial:
        """Rehearse some questions about adapted models on the training rows. For the library."""
        if not all(own is None or _is_tame(own) for own in (*adapted.given, *adapted.training)):
            raise ValueError(
                f"a prediction is too large to square and sum: keep them below {LARGEST:g}"
            )
        coverage = Coverage(
            _for_each_row(self.weights, context, "weights"),
            _for_each_row(self.where, context, "where"),
        )
        given = [part.holdout if isinstance(part, Given) else None for part in coverage]
        require_coverage(*given)
        if any(own is not None and not own.any() for own in given):
            raise ValueError("weights or where leaves out every row of the holdout")
        covered = None if context.train is None else coverage.on_training(context.train)
        truth, kept = covered or (None, None)
        predicted = [own if own is None or kept is None else own[kept] for own in adapted.training]
        rehearsal = Rehearsal(questions, paired, predicted, truth)
        if self.wants in ("probability", "score"):
            _require_cases_higher(rehearsal, adapted)
        rule, names = questions[0].rule, [name + " - baseline" * paired for name, _, _ in questions]
        foreseen = Foreseen(
            kind=f"paired {self.kind}" if paired else self.kind,
            guess=rehearsal.values(),
            limits=rule.range(paired=paired),
            # Of a fair coin, for an ordinary measure. Two models' errors mostly cancel.
            error=rule.scale * (0.2 if paired else 0.5) / math.sqrt(len(context.roll)),
            greater_is_better=self.greater_is_better,
            fair_guesses=self.out_of_fold is not None,
        )
        subject = Subject(
            self.kind,
            partial(np.array, names, object),
            adapted.description,
            (*self.models.values(), self.baseline, self.weights, self.where),
            self.greater_is_better,
            clipped=isinstance(rule, RatioRule) and rule.clip is not None,
            recipe_nats=None if any(coverage) else self._recipe_nats(context, adapted, rehearsal),
            notes=(*self._notes(context.response), *self._stray_notes(adapted, context.response)),
        )
        payload = Scoring(adapted.predictors, coverage, rehearsal)
        return Trial(subject, foreseen, payload, adapted.candidates)

    def _stray_notes(self, adapted: Adapted, response: Response) -> list[str]:
        """Count misspelt predictions, unless that could tell which of many labels exist."""
        if self.wants != "label" or len(response.labels) > MOST_SHOWN:
            return []
        if not (
            count := sum(int(np.count_nonzero(own < 0)) for own in adapted.given if own is not None)
        ):
            return []
        return [f"Judged wrong, as none of {response.shown_labels}: {counted(count, 'prediction')}"]

    def _recipe_nats(
        self, context: Context, adapted: Adapted, rehearsal: Rehearsal
    ) -> Floats | None:
        """Return the length of each question in the code of recipes, if any is in that code."""
        if context.train is None or self.out_of_fold is not None:
            return None
        lengths: list[float] = []
        for _, model, output in adapted.candidates:
            if not output:  # The first of a model's outputs.
                own = model.recipe_nats(context.train) if isinstance(model, Model) else None
            lengths.append(math.inf if own is None else own[output or 0])
        if min(lengths) == math.inf:
            return None
        baseline = lengths[-1] if rehearsal.paired else None
        return np.array(
            [rule.recipe_nats(lengths[at], baseline) for _, rule, at in rehearsal.questions]
        )

    def _adapt(self, context: Context) -> Adapted:
        """Make the models ready. The baseline comes last."""
        models = self.models
        if self.baseline is not None:
            if isinstance(self.baseline, list | tuple | dict):
                raise ValueError("baseline must be one model")
            models = {**models, BASELINE: as_models(self.baseline).popitem()[1]}
        adapted = adapt(models, context, self.wants, self.columns, self.out_of_fold)
        if self.baseline is not None and adapted.candidates[-1].output is not None:
            raise ValueError("baseline must give one prediction a row")
        if self.wants == "label":
            _require_labels(adapted, context.response, self.kind)
        return adapted


def _require_labels(adapted: Adapted, response: Response, kind: str) -> None:
    known = zip(adapted.candidates, adapted.training, adapted.given, strict=True)
    for candidate, *places in known:
        if any(own is not None and (own < 0).mean() > MOST_STRANGE for own in places):
            raise ValueError(
                f"{candidate.name!r} predicts much that is none of "
                f"{response.shown_labels}; {kind} needs exactly those, so recode or threshold it, "
                "or leave it out if it is no model"
            )


def _require_cases_higher(rehearsal: Rehearsal, adapted: Adapted) -> None:
    """Refuse a score for controls, which is what `predict_proba(X)[:, 1]` gives of such labels."""
    if (truth := rehearsal.truth) is None or case_label(truth.response.labels) is None:
        return
    for (name, _, _), scores in zip(adapted.candidates, rehearsal.predicted, strict=True):
        if scores is not None and ranks_backwards(scores, truth.positive):
            raise ValueError(
                f"{name} gives controls the higher scores, where cases should have them; pass "
                "the model itself, or both columns of its predict_proba"
            )


def _as_source(given: Any) -> Any:
    """Take values for each row as `Predictions`, which know how to find their rows."""
    is_ready = given is None or callable(given) or isinstance(given, str | Predictions)
    return given if is_ready else Predictions(given)


def _for_each_row(given: Any, context: Context, name: str) -> Predictor | None:
    """Read `weights` or `where`: a column's name, a function of `X`, or values by id or place."""
    if given is None:
        return None
    if isinstance(given, str):
        return Column(given)
    try:
        return adapt({name: given}, context, "value", None).predictors.parts[0]
    except ValueError as error:
        raise ValueError(str(error).replace("the predictions", name, 1)) from None
