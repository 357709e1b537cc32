"""The `Thresholdout` guard: the face that a custodian shows to users."""

from typing import Any, Self

import numpy as np

from ..data.dataset import Dataset
from ..data.matching import Matching
from ..mechanisms.reports import Measured
from ..mechanisms.thresholdout import Settings
from ..models.predictions import Predictions
from ..queries import private
from ..queries.base import MeanQuery, Payload, Query
from ..queries.measure import Measure, Trial
from ..queries.replication import screen_columns
from ..queries.rows import Function, as_query
from ..stats.classes import has_classes
from ..stats.scores import Score
from ..stats.screen import Screen
from ..structure.structure import Structure
from ..support.arrays import Floats
from ..support.checks import number, whole_number
from ..support.progress import showing
from ..support.text import counted
from .budget import Budget, current_user
from .choice import Choice
from .custodian import Custodian, Trait
from .replication import Replication
from .results import Answers, Confirmation

RELATIVES = (
    "Some of these people have close relatives in training, so this speaks of those families. "
    "Among unrelated people a score may do worse."
)


class Unseen(list[int]):
    """Columns that were listed by someone who cannot read the holdout, as a screen's are."""


class Thresholdout:
    """Answers questions about a holdout, in a way that lets it be asked again and again.

    A copy of a guard is the same guard, and a pickle of one holds no data.

    Parameters
    ----------
    train, holdout : Dataset
        As from `Dataset.split`; or two cohorts, whose variants are matched by position and alleles.
        To judge models or `Predictions` alone, `train` may be None.
    budget : Budget, optional
        The account to charge; by default a new one in memory, of 100 overfits.
    threshold, noise, step : float, optional
        In the query's own units. Left out, each follows from the query's training standard error.
        They change the width of intervals, never their validity. `noise=0` is deterministic.
    seed : int, optional
        Fixes the noise, for tests and demos.
    restart : bool
        Open a new account for a holdout that has one in this process. For simulations.
    analyst : str, optional
        Who is asking, for the log; by default the name that you are logged in under.
    mixed : bool, optional
        The default of `confirm` and `replicate`: True for data from files of genotypes.

    Attributes
    ----------
    budget : Budget
        The account.

    Examples
    --------
    >>> import thresholdout as th
    >>> train, holdout = th.simulate().split()
    >>> guard = th.Thresholdout(train, holdout)
    >>> sorted(guard.confirm(th.screen(train).top(5)).hits.tolist())
    [0, 1]
    """

    def __init__(
        self,
        train: Dataset | None,
        holdout: Dataset,
        budget: Budget | None = None,
        *,
        threshold: float | None = None,
        noise: float | None = None,
        step: float | None = None,
        seed: int | None = None,
        restart: bool = False,
        analyst: str | None = None,
        mixed: bool | None = None,
        _structure: Structure | None = None,
    ) -> None:
        if not (isinstance(train, Dataset | None) and isinstance(holdout, Dataset)):
            raise TypeError("the training set and the holdout must each be a th.Dataset")
        if not isinstance(budget, Budget | None):
            raise TypeError(f"budget must be a th.Budget, not {budget!r}")
        self.budget = Budget() if budget is None else budget
        self.budget.files.update(() if train is None else train.files, holdout.files)
        self._held: Custodian | None = Custodian(
            train,
            holdout,
            self.budget.ledger,
            _settings(self.budget, threshold, noise, step, seed),
            analyst=current_user() if analyst is None else str(analyst),
            restart=restart,
            structure=_structure,
        )
        self._mixed = mixed

    @property
    def is_open(self) -> bool:
        """Whether the guard holds its data. It does not after `release`, or in a pickle."""
        return self._held is not None

    @property
    def train(self) -> Dataset:
        """The training set. It is an error if there is none."""
        return self.custodian.training().data

    @property
    def traits(self) -> list[str]:
        """The names of the targets."""
        return self.custodian.traits

    @property
    def matching(self) -> Matching | None:
        """For a holdout from another file of genotypes, which training variants it has."""
        return self.custodian.matching

    @property
    def holdout_rows(self) -> int:
        """The size of the holdout."""
        return self.custodian.holdout_rows

    @property
    def custodian(self) -> Custodian:
        """The owner of the holdout. For the library."""
        if self._held is None:
            raise RuntimeError(
                "this guard holds no data: it was released, or came from a pickle, which never "
                "carries a holdout; in another process, make a guard on the same ledger"
            )
        return self._held

    def query(
        self,
        query: Any,
        *,
        bounds: Any = None,
        guess: Any = None,
        trait: Trait = None,
        replay: str | None = None,
    ) -> Answers:
        """Answer a query, with its guess if the holdout agrees and else with a noisy holdout value.

        To choose among models, `select` costs far less.

        Parameters
        ----------
        query : query or function
            Such as `Correlations()` or `Accuracy(model)`. A function takes `(X, y)` and returns
            shape `(rows,)` or `(rows, k)`. If the data is a frame, `X` is a slice of it. NaN leaves
            a row out.
        bounds : (low, high)
            The range of a function's values.
        guess : float or array, optional
            What to expect in place of the training mean. It must not come from the holdout, other
            than through this guard.
        trait : str or int, optional
            Which target is meant, if there are several.
        replay : str, optional
            A key for exactly this query. Asked again, its stored answers return for nothing.

        Returns
        -------
        Answers

        Raises
        ------
        BudgetExhausted
            If no overfit or no query is left.
        ValueError
            If a model or function fails on holdout rows. That fact is charged.

        Examples
        --------
        >>> import thresholdout as th
        >>> guard = th.Thresholdout(*th.simulate().split())
        >>> answer = guard.query(lambda X, y: X[:, 0] * y > 0, bounds=(0, 1))
        >>> round(float(answer), 1)
        0.7
        """
        return self._answer(as_query(query, bounds), trait, guess=guess, key=replay)

    @showing("Asking")
    def _answer(
        self,
        query: Query,
        trait: Trait,
        *,
        guess: Any = None,
        key: str | None = None,
        exactly: bool = False,
    ) -> Answers:
        custodian = self.custodian
        if isinstance(query, Measure):
            trial = self.prepare(query, trait)
            if not (custodian.is_private and private.is_mean_of_rows(trial)):
                if guess is not None:
                    guesses = _guesses(guess, len(trial.foreseen.guess))
                    foreseen = trial.foreseen._replace(guess=guesses, fair_guesses=True)
                    trial = trial._replace(foreseen=foreseen)
                notes = self._notes(trial)
                releases = custodian.answer_models(trial, trait, exactly=exactly, key=key)
                return Answers(releases, trial.subject, self.budget.files, notes)
            prepared = private.published(trial, custodian.training(trait))
        else:
            assert isinstance(query, MeanQuery)
            prepared = query.prepare(custodian.training(trait))
        if guess is not None:
            guesses = _guesses(guess, len(prepared.expected.mean))
            prepared = prepared._replace(expected=prepared.expected._replace(guess=guesses))
        releases = custodian.answer_means(prepared, trait, exactly=exactly, key=key)
        return Answers(releases, prepared.subject, self.budget.files)

    def prepare(self, measure: Measure, trait: Trait, *, paired: bool = True) -> Trial:
        """Check a measure and its models, without reading the holdout. For the library."""
        trial = measure.prepare(self.custodian.context(trait), paired=paired)
        for model in trial.subject.models:
            self.budget.files.update(model.files if isinstance(model, Predictions) else ())
        return trial

    def _notes(self, trial: Trial) -> list[str]:
        is_polygenic = any(isinstance(model, Score) for model in trial.subject.models)
        return [
            *trial.subject.notes,
            *[RELATIVES] * (is_polygenic and self.custodian.has_relatives),
        ]

    @showing("Selecting")
    def select(self, measure: Measure, *, trait: Trait = None, replay: str | None = None) -> Choice:
        """Choose the model that does best on the holdout, and give its value with an interval.

        The pick is the one that a plain holdout would make. Nothing is told of the other models, so
        choosing among hundreds costs about as much as three queries.

        Parameters
        ----------
        measure : measure
            Such as `AUC(models)`. With `baseline=`, the best must lead that model by one standard
            error of their difference. If it does not, only that is told, and no overfit is spent.
        trait, replay
            As for `query`.

        Returns
        -------
        Choice

        Examples
        --------
        >>> import thresholdout as th
        >>> guard = th.Thresholdout(*th.simulate(binary=True).split())
        >>> one, both = th.Linear([1], columns=[0]), th.Linear([1, 1], columns=[0, 1])
        >>> guard.select(th.AUC({"one": one, "both": both})).name
        'both'
        >>> choice = guard.select(th.AUC(one, baseline=both))
        >>> choice.improved, choice.model is both
        (False, True)
        """
        if not isinstance(measure, Measure):
            raise TypeError(
                f"select takes a measure of models, such as th.AUC(models), not {measure!r:.60}"
            )
        trial, challenged = self.prepare(measure, trait, paired=False), measure.baseline is not None
        notes = self._notes(trial)
        releases = self.custodian.select(trial, trait, challenged=challenged, key=replay)
        return Choice.of(releases, trial, self.budget.files, notes)

    def final(
        self, query: Any, *, bounds: Any = None, trait: Trait = None, replay: str | None = None
    ) -> Answers:
        """Give exact holdout values, for the last figure of a study. This closes the account.

        It takes one measure. For others, `release` the rows afterwards, and read them yourself.

        Parameters
        ----------
        query, bounds, trait, replay
            As for `query`.

        Returns
        -------
        Answers

        Examples
        --------
        >>> import thresholdout as th
        >>> train, holdout, reserved = th.simulate().split(0.3, reserve=0.2)
        >>> guard = th.Thresholdout(train, reserved)
        >>> guard.final(th.R2(th.stepwise(train))).source.tolist(), guard.budget.remaining
        (['holdout'], 0)
        """
        return self._answer(as_query(query, bounds), trait, key=replay, exactly=True)

    @showing("Confirming")
    def confirm(
        self,
        claim: Any,
        *,
        than: float | None = None,
        bounds: Any = None,
        trait: Trait = None,
        mixed: bool | None = None,
    ) -> Confirmation:
        """Test claims on the holdout alone. This costs information, and no overfits.

        Parameters
        ----------
        claim : columns, measure or function
            Columns (`found.top(200)`, names or numbers) are each said to go with the target as they
            do in training. A measure is said to be better than its `baseline=`, or than `than`. A
            function's mean is said to be above `than`.
        than : float, optional
            The value to beat.
        bounds, trait
            As for `query`.
        mixed : bool, optional
            For columns, whether to allow for ancestry and relatives, by ten principal components
            and a mixed model. By default as the guard was told, which for genotypes is True.

        Returns
        -------
        Confirmation

        Examples
        --------
        >>> import thresholdout as th
        >>> train, holdout = th.simulate().split()
        >>> model = th.stepwise(train)
        >>> bool(th.Thresholdout(train, holdout).confirm(th.R2(model, baseline=model.first(1))))
        True
        """
        if not (isinstance(claim, Query) or callable(claim)):
            if than is not None or bounds is not None:
                raise TypeError(
                    "than= and bounds= are for a measure or a function, and not for columns"
                )
            return self._confirm_columns(claim, trait, mixed=self._is_mixed(mixed))
        if mixed:
            raise TypeError("mixed= is for columns, and not for a measure or a function")
        query = as_query(claim, bounds)
        payload: Payload[Measured]
        if isinstance(query, Measure):
            subject, foreseen, payload, _ = self.prepare(query, trait)
            low, high = foreseen.limits
            if than is not None and not low <= number(than, "than") <= high:
                raise ValueError(
                    f"than={than} is outside this measure's range, {low:g} to {high:g}"
                )
        elif isinstance(query, Function):
            subject, payload = query.prepare_claims(self.custodian.training(trait))
        else:
            raise TypeError(f"to confirm columns, pass the columns themselves and not {query.kind}")
        if than is None and query.neutral is None:
            raise ValueError(
                "say what must be beaten: a baseline= in the measure, or than= a value"
            )
        mark = number(query.neutral if than is None else than, "than")
        verdicts = self.custodian.confirm_claims(subject, payload, mark, trait)
        return Confirmation(
            np.arange(len(verdicts)), subject.names(), verdicts, None, self.budget.files
        )

    @showing("Replicating")
    def replicate(
        self, columns: Any, *, trait: Trait = None, mixed: bool | None = None
    ) -> Replication:
        """Confirm columns, and give the holdout's effect, standard error and p for each.

        The figures cost about 65 nats a column, and 90 for a binary trait, and no overfits. That
        leaves later intervals too wide to use, except on the library's own scores. It does not
        touch later confirmations of columns. Judge other models first, or on a reserved shard.

        Parameters
        ----------
        columns : Screen, names or numbers
            Such as `found.clump()`. A column's figures return for nothing if it is asked again.
        trait : str or int, optional
            As for `query`.
        mixed : bool, optional
            As for `confirm`. The figures of both sides are then those of the mixed model.

        Returns
        -------
        Replication

        Examples
        --------
        >>> import thresholdout as th
        >>> train, holdout = th.simulate().split()
        >>> table = th.Thresholdout(train, holdout).replicate(th.screen(train).bonferroni())
        >>> table.effect.round().tolist(), table.confirmed.tolist()
        ([1.0, 1.0], [True, True])
        """
        if isinstance(columns, Query) or callable(columns):
            raise TypeError(
                "replicate takes columns, such as found.clump(); for a model, use query"
            )
        trait, custodian = self._trait_of(columns, trait), self.custodian
        train = custodian.training(trait)
        if has_classes(train):
            raise ValueError("replicate needs a target of numbers, or of two labels")
        index, mixed = train.design.variants.resolve(columns), self._is_mixed(mixed)
        # A screen needs a column, so an empty list selects none of a screen of the first.
        distinct, places = np.unique(index, return_inverse=True)
        training = screen_columns(
            custodian.training_for_tests(trait, mixed=mixed),
            distinct if len(index) else np.arange(1),
            custodian.structure if mixed else None,
        ).select(places)
        confirmed = self._confirm_columns(columns, trait, mixed=mixed).confirmed
        unmatched = (
            np.full(len(index), "") if self.matching is None else self.matching.skipped[index]
        )
        figures = custodian.replicate(index, trait, mixed=mixed)
        rows = len(custodian.context(trait).roll)
        return Replication(index, training, confirmed, figures, rows, unmatched, self.budget.files)

    def _trait_of(self, chosen: Any, trait: Trait) -> Trait:
        is_implied = isinstance(chosen, Screen) and trait is None and len(self.train.traits) > 1
        return chosen.trait if is_implied else trait

    def _is_mixed(self, mixed: bool | None) -> bool:
        custodian, mixed = self.custodian, self._mixed if mixed is None else mixed
        if mixed is None:
            mixed = custodian.training().design.variants.sites is not None
        return bool(mixed) and not custodian.is_private and custodian.structure.can_adjust()

    def _confirm_columns(self, chosen: Any, trait: Trait, *, mixed: bool) -> Confirmation:
        screen, trait = (
            chosen if isinstance(chosen, Screen) else None,
            self._trait_of(chosen, trait),
        )
        train = self.custodian.training(trait)
        variants = train.design.variants
        columns = variants.resolve(chosen)
        screened = isinstance(chosen, Unseen) or (
            screen is not None and screen.is_ranking_of(train.data)
        )
        verdicts = self.custodian.confirm_columns(columns, trait, screened=screened, mixed=mixed)
        return Confirmation(columns, variants.of(columns), verdicts, screen, self.budget.files)

    def release(self) -> None:
        """End the study. The guard answers no more, and its holdout is free for a last fit.

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.simulate()
        >>> guard = th.Thresholdout(*data.split())
        >>> guard.release()
        >>> th.stepwise(data).rows
        2000
        """
        self._held = None

    def __copy__(self) -> Self:
        """Return the same guard."""
        return self

    def __deepcopy__(self, _: object) -> Self:
        """Return the same guard."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leave the data out of a pickle."""
        return {**vars(self), "_held": None}

    def __repr__(self) -> str:
        """Tell the holdout's size, and what has been spent."""
        rows = counted(self.holdout_rows, "holdout row") if self.is_open else "no data"
        matching = f"\n  {self.matching}" if self.is_open and self.matching else ""
        return f"Thresholdout({rows}, {self.budget!r}){matching}"


def _settings(budget: Budget, threshold: Any, noise: Any, step: Any, seed: Any) -> Settings:
    threshold, noise, step = (
        None if value is None else number(value, name, 0)
        for name, value in (("threshold", threshold), ("noise", noise), ("step", step))
    )
    if step == 0:
        raise ValueError("step must be above 0")
    if budget.epsilon is not None and (seed is not None or noise == 0):
        raise ValueError("a private guard refuses seed= and noise=0: its noise must be unknown")
    seed = None if seed is None else whole_number(seed, "seed")
    return Settings(budget.beta, threshold, noise, step, budget.each_epsilon, seed)


def _guesses(guess: Any, count: int) -> Floats:
    values = np.asarray(guess, dtype=np.float64)
    if values.ndim > 1 or values.size not in (1, count):
        raise ValueError(
            f"guess must be a number, or one for each of {count:,} queries, not shape "
            f"{values.shape}"
        )
    if not np.isfinite(values).all():
        raise ValueError("a guess is not a finite number")
    return np.full(count, values)
