"""The `Thresholdout` guard."""

import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from .._data import custody
from .._data.dataset import Dataset
from .._data.identity import fingerprint, require_disjoint
from .._queries.base import Measured, Query, Study
from .._queries.rows import as_query
from .._support import counted, listed, number, whole_number
from .._types import Floats
from . import evidence, rounds
from .budget import Budget
from .ledger import Entry, Ledger, LedgerError, State
from .results import Answers, Confirmation

Released = TypeVar("Released")

# With fewer independent units than these, a guard is refused, or warned of.
TOO_FEW, FEW = 10, 50


class Thresholdout:
    """Answers questions about a holdout, in a way that lets it be asked again and again.

    budget: the account to charge; by default a new one in memory, of 100 overfits.
    threshold, noise, step: in the query's own units. Left out, each follows from the query's
        training standard error. They change the width of intervals, never their validity.
        `noise=0` makes the guard deterministic.
    seed: fixes the noise, for tests and demos.
    restart: open a new account for a holdout that has one in this process. For simulations.

    A copy of a guard is the same guard, and a pickle of one holds no data.
    """

    def __init__(
        self,
        train: Dataset,
        holdout: Dataset,
        budget: Budget | None = None,
        *,
        threshold: float | None = None,
        noise: float | None = None,
        step: float | None = None,
        seed: int | None = None,
        restart: bool = False,
    ) -> None:
        if not (isinstance(train, Dataset) and isinstance(holdout, Dataset)):
            raise TypeError("the training set and the holdout must each be a th.Dataset")
        if not isinstance(budget, Budget | None):
            raise TypeError(f"budget must be a th.Budget, not {budget!r}")
        self.budget = Budget() if budget is None else budget
        self._settings = _settings(self.budget, threshold, noise, step, seed)
        holdout = _matched(train, holdout)
        require_disjoint(train, holdout)
        if not restart:
            custody.require_one_account(holdout, self.budget)
            custody.require_free(train, "training")
        private = self.budget.epsilon is not None
        self._studies: dict[Any, Study] = {None: Study(train, holdout, private)}
        _require_enough(train, holdout)
        self.budget._bind(fingerprint(holdout, every_cell=self.budget._ledger.path is not None))
        self._hold: custody.Hold | None = custody.hold(holdout, self.budget)

    def query(
        self,
        query: Any,
        *,
        bounds: Any = None,
        guess: Any = None,
        trait: str | int | None = None,
        replay: str | None = None,
    ) -> Answers:
        """Answer a query such as `Correlations()` or `Accuracy(model)`, or a function of rows.

        A function takes `(X, y)` and returns shape `(rows,)` or `(rows, k)`, within `bounds`.

        guess: what to expect in place of the training mean. It must not come from the holdout,
            other than through this guard.
        trait: which target is meant, if there are several.
        replay: a key for exactly this query. Asked again, its stored answers return for nothing.
        """
        query = as_query(query, bounds)
        measured = query._measure(self._study(trait))
        guesses = None if guess is None else _guesses(guess, len(measured.batch.mean))

        def decide(state: State, ledger: Ledger) -> tuple[State, Entry | None, Floats]:
            if replay is not None and (stored := _replayed(ledger, replay, measured)) is not None:
                return state, None, stored
            state, entry, releases = rounds.answer(
                state, measured, guesses, self._settings, query._kind
            )
            if replay is not None:
                ledger.execute(
                    "INSERT INTO replies VALUES (?, ?)",
                    replay,
                    np.column_stack([releases, measured.batch.mean]).astype("<f8").tobytes(),
                )
            return state, entry, releases

        return _answers(self._release(decide), query, measured)

    def final(self, query: Any, *, bounds: Any = None, trait: str | int | None = None) -> Answers:
        """Exact holdout values, for the last figure of a study. This closes the account."""
        self._require_public("an exact answer")
        query = as_query(query, bounds)
        measured = query._measure(self._study(trait))
        releases = self._release(
            lambda state, _: rounds.final(state, measured, self._settings, query._kind)
        )
        return _answers(releases, query, measured)

    def confirm(
        self,
        claim: Any,
        *,
        than: float | None = None,
        bounds: Any = None,
        trait: str | int | None = None,
    ) -> Confirmation:
        """Test claims on the holdout alone. This costs information, and no overfits.

        claim: columns (`found.top(200)`, names or numbers), each said to go with the target as
            it does in training; or a measure, said to be better than its `baseline=` or than the
            value `than`; or a function with `bounds`, whose mean is said to be above `than`.
        """
        self._require_public("confirm")
        if not (isinstance(claim, Query) or callable(claim)):
            several = len(self._study(None).train.traits) > 1
            return self._confirm_columns(
                claim, getattr(claim, "trait", None) if trait is None and several else trait
            )
        query = as_query(claim, bounds)
        claims = query._claims(self._study(trait))
        if than is None and query._neutral is None:
            raise ValueError(
                "say what must be beaten: a baseline= in the measure, or than= a value"
            )
        mark = number(query._neutral if than is None else than, "than")
        verdicts = self._release(
            lambda state, _: rounds.confirm_claims(
                state, claims, mark, query.greater_is_better, self.budget.beta, query._kind
            )
        )
        return Confirmation(np.arange(len(verdicts)), claims.names, verdicts)

    def _confirm_columns(self, chosen: Any, trait: str | int | None) -> Confirmation:
        study = self._study(trait)
        train = study.train
        columns = train._names.resolve(chosen)
        names = train._names.of(columns)
        if hasattr(chosen, "log10_p") and not np.array_equal(chosen.names, names):
            raise ValueError("these hits come from a screen of other columns than the guard's")
        _ = train._response, evidence.training_t(train)
        evidence.require_room_for_covariates(study)
        every_cell = self.budget._ledger.path is not None
        if (key := f"fingerprint {every_cell}") not in train._memory:
            train._memory[key] = fingerprint(train, every_cell=every_cell, covariates=True)
        beta = self.budget.beta / len(self._study(None).train.traits)
        own = hasattr(chosen, "_is_of") and chosen._is_of(train)
        verdicts = self._release(
            lambda state, ledger: rounds.confirm_columns(
                state, ledger, study, columns, own, train._memory[key], beta
            )
        )
        return Confirmation(columns, names, verdicts)

    def _release(
        self, decide: Callable[[State, Ledger], tuple[State, Entry | None, Released]]
    ) -> Released:
        """The one exit for anything derived from the holdout: lock, decide, commit, release."""
        with self.budget._ledger as ledger:
            state, entry, released = decide(ledger.state(), ledger)
            if entry is not None:
                ledger.append(state, entry)
        return released

    def release(self) -> None:
        """End the study. The guard answers no more, and its holdout is free for a last fit."""
        self._studies, self._hold = {}, None

    def _study(self, trait: str | int | None) -> Study:
        if not self._studies:
            raise RuntimeError(
                "this guard holds no data: it was released, or came from a pickle, which never "
                "carries a holdout; in another process, make a guard on the same ledger"
            )
        if trait not in self._studies:
            assert trait is not None
            train, holdout, private = self._studies[None]
            study = Study(train.trait(trait)._encoded(train._schema), holdout.trait(trait), private)
            self._studies[trait] = study
        return self._studies[trait]

    def _require_public(self, what: str) -> None:
        if self.budget.epsilon is not None:
            raise ValueError(f"a private guard refuses {what}, which its noise does not cover")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_studies": {}, "_hold": None}

    def __repr__(self) -> str:
        rows = (
            counted(len(self._study(None).holdout), "holdout row") if self._studies else "no data"
        )
        return f"Thresholdout({rows}, {self.budget!r})"


def _settings(budget: Budget, threshold: Any, noise: Any, step: Any, seed: Any) -> rounds.Settings:
    threshold, noise, step = (
        None if value is None else number(value, name, 0)
        for name, value in (("threshold", threshold), ("noise", noise), ("step", step))
    )
    if step == 0:
        raise ValueError("step must be above 0")
    if budget.epsilon is not None and (seed is not None or noise == 0):
        raise ValueError("a private guard refuses seed= and noise=0: its noise must be unknown")
    seed = None if seed is None else whole_number(seed, "seed")
    return rounds.Settings(threshold, noise, step, budget.beta, budget._each_epsilon, seed)


def _matched(train: Dataset, holdout: Dataset) -> Dataset:
    """The holdout in the training set's columns, after the checks that the two agree."""
    if (train._table is None) != (holdout._table is None):
        raise ValueError("training and holdout must both be tables, or both be matrices")
    if train._table is not None and holdout._table is not None:
        _require_same("columns", train._table.names, holdout._table.names)
    elif train.shape[1] != holdout.shape[1]:
        raise ValueError(
            f"training has {train.shape[1]:,} columns, and the holdout {holdout.shape[1]:,}"
        )
    elif (one := train._given_names) and (other := holdout._given_names) and one != other:
        _require_same("columns", one, other)
        raise ValueError("training and holdout have their columns in different orders")
    covariates: list[list[str]] = [
        [] if part._covariates is None else part._covariates.names for part in (train, holdout)
    ]
    _require_same("covariates", *covariates)
    if len(train.traits) != len(holdout.traits) or (
        len(train.traits) > 1 and train.traits != holdout.traits
    ):
        raise ValueError(
            f"training has the targets {train.traits}, and the holdout {holdout.traits}"
        )
    if (train.groups is None) != (holdout.groups is None):
        raise ValueError("training and holdout must both have groups, or neither")
    if holdout.packing is not None and holdout.packing.own_scales:
        raise ValueError(
            "the holdout was packed with scales from its own rows; split first and then pack, "
            "or use holdout.pack(like=train)"
        )
    for trait in range(len(train.traits)):
        _ = train.trait(trait)._response, holdout.trait(trait)
    return holdout._encoded(train._schema)


def _require_same(what: str, one: list[str], other: list[str]) -> None:
    if odd := sorted(set(one) ^ set(other)):
        raise ValueError(f"training and holdout have different {what}: only one has {listed(odd)}")


def _require_enough(train: Dataset, holdout: Dataset) -> None:
    unit = "row" if train.groups is None else "group"
    if min(train._unit_count, holdout._unit_count) < TOO_FEW:
        raise ValueError(
            f"too few {unit}s to say anything: training has {train._unit_count} and the holdout "
            f"{holdout._unit_count}, and each needs {TOO_FEW} or more"
        )
    if holdout._unit_count < FEW:
        warnings.warn(
            f"the holdout has only {counted(holdout._unit_count, unit)}, too few for a useful "
            "interval or a likely confirmation; th.plan tells how many a width needs",
            stacklevel=3,
        )


def _guesses(guess: Any, count: int) -> Floats:
    values = np.asarray(guess, dtype=np.float64)
    if values.ndim > 1 or values.size not in (1, count):
        raise ValueError(
            f"guess must be a number, or one for each of {count:,} queries, not "
            f"shape {values.shape}"
        )
    return np.full(count, values)


def _replayed(ledger: Ledger, key: str, measured: Measured) -> Floats | None:
    stored = ledger.execute("SELECT releases FROM replies WHERE key = ?", key).fetchone()
    if stored is None:
        return None
    batch = measured.batch
    if len(stored[0]) == 48 * len(batch.mean):
        table = np.frombuffer(stored[0], "<f8").reshape(-1, 6)
        if (np.abs(table[:, 5] - batch.mean) <= 1e-5 * (batch.high - batch.low)).all():
            return table[:, :5].astype(np.float64, order="C")
    raise LedgerError(f"the replay key {key!r} belongs to another query")


def _answers(releases: Floats, query: Query, measured: Measured) -> Answers:
    bounds = measured.batch.low, measured.batch.high
    return Answers(
        releases,
        bounds,
        measured.names,
        query._kind,
        measured.clipped,
        query.greater_is_better,
        measured.ratio,
    )
