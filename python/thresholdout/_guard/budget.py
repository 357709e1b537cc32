"""The `Budget`."""

import os
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .._support import fraction, frame, number, plots, whole_number
from .ledger import UNLIMITED, Entry, Ledger, LedgerError, State, Terms
from .privacy import each_epsilon

if TYPE_CHECKING:
    import pandas as pd

Limit = TypeVar("Limit")

DEFAULT_OVERFITS = 100
DEFAULT_BETA = 0.05


class BudgetExhausted(RuntimeError):
    """The guard may answer no more queries."""


class Budget:
    """The limits of one holdout's account, and what has been spent.

    overfits: how many answers may come from the holdout; 100 by default, None for no limit.
    queries: how many answers there may be in all; no limit by default.
    ledger: a file in which the account survives restarts and is shared between processes. If it
        exists, its account continues; limits that are left out are read from it.
    beta: the chance that any interval fails; 0.05 by default. Confirming columns has its own.
    epsilon, delta: make the guard differentially private for the holdout's rows.

    A copy of a budget is the same budget.
    """

    def __init__(
        self,
        overfits: int | EllipsisType | None = ...,
        queries: int | EllipsisType | None = ...,
        *,
        ledger: str | os.PathLike[str] | None = None,
        beta: float | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> None:
        limits = (
            _limit(overfits, "overfits", DEFAULT_OVERFITS),
            _limit(queries, "queries", UNLIMITED),
        )
        if (epsilon is None) != (delta is None):
            raise ValueError("a private budget needs both epsilon and delta")
        if epsilon is not None and delta is not None:
            epsilon, delta = number(epsilon, "epsilon", 0), fraction(delta, "delta")
            each_epsilon(epsilon, limits[0], delta)
        terms = Terms(
            DEFAULT_BETA if beta is None else fraction(beta, "beta"), epsilon, delta, None
        )
        path = None if ledger is None else Path(ledger).expanduser().resolve()
        self._ledger = Ledger(path, terms, State(0, 0.0, *limits, 0, 0, False, {}))
        with self._ledger as account:
            self.beta, self.epsilon, self.delta, _ = account.terms()
            state = account.state()
        for name, asked, given, stored in (
            ("overfits", overfits is not ..., limits[0], state.overfit_limit),
            ("queries", queries is not ..., limits[1], state.query_limit),
            ("beta", beta is not None, beta, self.beta),
            ("epsilon", epsilon is not None, epsilon, self.epsilon),
            ("delta", delta is not None, delta, self.delta),
        ):
            if asked and given != stored:
                raise LedgerError(
                    f"the ledger {path} has {name}={_shown(stored)}, not {_shown(given)}; leave it "
                    "out to continue the account, and use raise_limits to allow more"
                )
        self._each_epsilon = None
        if self.epsilon is not None and self.delta is not None:
            self._each_epsilon = each_epsilon(self.epsilon, state.overfit_limit, self.delta)

    def _state(self) -> State:
        with self._ledger as account:
            return account.state()

    @property
    def overfits(self) -> int | None:
        """The limit on overfits."""
        return _shown(self._state().overfit_limit)

    @property
    def queries(self) -> int | None:
        """The limit on queries."""
        return _shown(self._state().query_limit)

    @property
    def remaining(self) -> int:
        """The overfits that are left."""
        state = self._state()
        return 0 if state.closed else state.overfit_limit - state.overfits_spent

    @property
    def spent(self) -> int:
        """The overfits so far."""
        return self._state().overfits_spent

    @property
    def answered(self) -> int:
        """The queries answered so far."""
        return self._state().queries_spent

    @property
    def nats(self) -> float:
        """The information released so far, which sets the width of the next interval."""
        return self._state().nats

    def raise_limits(
        self,
        overfits: int | EllipsisType | None = ...,
        queries: int | EllipsisType | None = ...,
        *,
        reason: str = "",
    ) -> None:
        """Allow more, and log that. Intervals stay valid: they widen with what is released."""
        if self.epsilon is not None:
            raise ValueError(
                "the limits of a private budget cannot be raised: epsilon rests on them"
            )
        with self._ledger as account:
            state = account.state()
            require_open(state)
            more = (
                _limit(overfits, "overfits", state.overfit_limit),
                _limit(queries, "queries", state.query_limit),
            )
            if more[0] < state.overfit_limit or more[1] < state.query_limit:
                raise ValueError(f"limits can only be raised, and they are {self._limits(state)}")
            raised = state._replace(
                round=state.round + 1, overfit_limit=more[0], query_limit=more[1]
            )
            account.append(
                raised, Entry("raise", f"to {self._limits(raised)}. {reason}".strip(" ."))
            )

    @staticmethod
    def _limits(state: State) -> str:
        return f"overfits={_shown(state.overfit_limit)}, queries={_shown(state.query_limit)}"

    def _log(self) -> dict[str, list[Any]]:
        fields = ["round", "time", *Entry._fields, "overfits_spent", "queries_spent", "nats"]
        with self._ledger as account:
            rows = account.execute(
                f"SELECT {', '.join(fields)} FROM log WHERE round > 0"
            ).fetchall()
        return {field: [row[at] for row in rows] for at, field in enumerate(fields)}

    def history(self) -> "pd.DataFrame":
        """The audit log, with one row for each batch, confirmation or change of limits."""
        import pandas as pd

        log = frame(self._log()).astype({"value": float, "half_width": float})
        return log.assign(time=pd.to_datetime(log["time"], unit="s", utc=True))

    def plot(self) -> Any:
        """Spending and interval width, round by round."""
        return plots().budget(self._log(), self.overfits)

    def _bind(self, holdout: str) -> None:
        with self._ledger as account:
            stored = account.terms().holdout
            if stored is None:
                account.execute("UPDATE terms SET holdout = ?", holdout)
            elif stored != holdout:
                raise LedgerError(
                    f"{self._ledger.path or 'this budget'} is the account of another holdout: "
                    "its rows, values, target or groups differ"
                )

    def _is_same(self, other: Any) -> bool:
        return self is other or (
            self._ledger.path is not None and self._ledger.path == other._ledger.path
        )

    def _is_used(self) -> bool:
        try:
            return self.nats > 0
        except LedgerError:
            return True

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __repr__(self) -> str:
        try:
            state = self._state()
        except LedgerError as error:
            return f"Budget(unusable: {error})"

        def share(spent: int, limit: int) -> str:
            return f"{spent:,}" + ("" if limit == UNLIMITED else f" of {limit:,}")

        facts = [
            f"{share(state.overfits_spent, state.overfit_limit)} overfits spent",
            f"{share(state.queries_spent, state.query_limit)} queries answered",
            f"{state.nats:.1f} nats released",
            *([] if self.epsilon is None else [f"private at ({self.epsilon:g}, {self.delta:g})"]),
            *(["closed"] if state.closed else []),
        ]
        return f"Budget({', '.join(facts)})"


def require_open(state: State) -> None:
    if state.closed:
        raise BudgetExhausted("the account is closed: its final figure has been released")


def require_funds(state: State) -> None:
    require_open(state)
    if state.overfits_spent >= state.overfit_limit:
        raise BudgetExhausted(f"all {state.overfit_limit:,} overfits of the budget are spent")
    if state.queries_spent >= state.query_limit:
        raise BudgetExhausted(f"all {state.query_limit:,} queries of the budget are spent")


def _limit(value: int | EllipsisType | None, name: str, default: int) -> int:
    return default if value is ... else UNLIMITED if value is None else whole_number(value, name)


def _shown(limit: Limit) -> Limit | None:
    return None if limit == UNLIMITED else limit
