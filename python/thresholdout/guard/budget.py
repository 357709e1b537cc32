"""The `Budget`."""

import getpass
import os
from itertools import accumulate
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .. import _core
from .._core import UNLIMITED, Account
from ..io.write import write_table
from ..support.checks import fraction, number, whole_number
from ..support.display import Display
from ..support.text import SHOWN_ROWS, data_frame
from .errors import LedgerError
from .ledger import Entry, Ledger, Terms

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Value = TypeVar("Value")
# A number, None for no limit, or ... for the default or the stored one.
Limit = int | EllipsisType | None

# After this many overfits an interval on 10,000 rows is too wide to be of use: see `plan`.
DEFAULT_OVERFITS = 100
# The customary 95% confidence.
DEFAULT_BETA = 0.05
# The half-width of an ordinary 95% interval, in standard errors.
ORDINARY = 1.96


class Budget:
    """The limits of one holdout's account, and what has been spent.

    A copy of a budget is the same budget.

    Parameters
    ----------
    overfits : int or None
        How many answers may come from the holdout; 100 by default, None for no limit.
    queries : int or None
        How many answers there may be in all; no limit by default.
    ledger : path, optional
        A file in which the account survives restarts and is shared between processes. If it
        exists, its account continues; limits that are left out are read from it.
    beta : float, optional
        The chance that any interval fails; 0.05 by default. Confirming columns has its own.
    epsilon, delta : float, optional
        Make the guard differentially private for the holdout's rows.

    Examples
    --------
    >>> import thresholdout as th
    >>> th.Budget(overfits=20)
    Budget(0 of 20 overfits spent, 0 queries answered, 0.0 nats released)
    """

    def __init__(
        self,
        overfits: Limit = ...,
        queries: Limit = ...,
        *,
        ledger: str | os.PathLike[str] | None = None,
        beta: float | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
    ) -> None:
        opening = Account(
            overfit_limit=_limit(overfits, "overfits", DEFAULT_OVERFITS),
            query_limit=_limit(queries, "queries", UNLIMITED),
        )
        terms = _terms(beta, epsilon, delta)
        path = None if ledger is None else Path(ledger).expanduser().resolve()
        if path is None or not path.exists():
            _each_epsilon(terms, opening)  # Terms that cannot be met must not reach a file.
        self.files: set[Path] = set()  # that its guards have read, and no output may replace
        self.ledger = Ledger(path, terms, opening)
        with self.ledger.transaction() as stored:
            terms, account = stored.terms(), stored.account()
        self.beta, self.epsilon, self.delta = terms
        for name, is_given, given, kept in (
            ("overfits", overfits is not ..., opening.overfit_limit, account.overfit_limit),
            ("queries", queries is not ..., opening.query_limit, account.query_limit),
            ("beta", beta is not None, beta, self.beta),
            ("epsilon", epsilon is not None, epsilon, self.epsilon),
            ("delta", delta is not None, delta, self.delta),
        ):
            if is_given and given != kept:
                raise LedgerError(
                    f"{self.ledger.name} has {name}={_shown(kept)}, not {_shown(given)}; leave it "
                    "out to continue the account, and to allow more use raise_limits or the budget "
                    "command"
                )
        self.each_epsilon = _each_epsilon(terms, account)

    @property
    def overfits(self) -> int | None:
        """The limit on overfits."""
        return _shown(self.ledger.account().overfit_limit)

    @property
    def queries(self) -> int | None:
        """The limit on queries."""
        return _shown(self.ledger.account().query_limit)

    @property
    def remaining(self) -> int | float:
        """The overfits that are left: infinity, if there is no limit."""
        account = self.ledger.account()
        unlimited = account.overfit_limit == UNLIMITED and not account.closed
        return float("inf") if unlimited else account.overfits_left

    @property
    def spent(self) -> int:
        """The overfits so far."""
        return self.ledger.account().overfits_spent

    @property
    def answered(self) -> int:
        """The queries answered so far."""
        return self.ledger.account().queries_spent

    @property
    def nats(self) -> float:
        """The information released so far, which sets the width of the next interval."""
        return self.ledger.account().nats

    @property
    def widening(self) -> float:
        """About how many times as wide as an ordinary 95% interval the next on a model will be."""
        return self._widening(self.ledger.account())

    def _widening(self, account: Account) -> float:
        return _core.foreseen_errors(models=1, beta=self.beta, account=account) / ORDINARY

    def raise_limits(
        self, overfits: Limit = ..., queries: Limit = ..., *, reason: str = ""
    ) -> None:
        """Allow more, and log that. Intervals stay valid: they widen with what is released.

        Parameters
        ----------
        overfits, queries : int or None
            The new limits. One that is left out stays as it is.
        reason : str
            For the log.

        Examples
        --------
        >>> import thresholdout as th
        >>> budget = th.Budget(overfits=20)
        >>> budget.raise_limits(overfits=50, reason="a second paper")
        >>> budget.remaining
        50
        """
        if self.epsilon is not None:
            raise ValueError(
                "the limits of a private budget cannot be raised: epsilon rests on them"
            )
        with self.ledger.transaction() as ledger:
            account = ledger.account()
            overfit_limit = _limit(overfits, "overfits", account.overfit_limit)
            query_limit = _limit(queries, "queries", account.query_limit)
            try:
                raised = account.with_limits(overfit_limit=overfit_limit, query_limit=query_limit)
            except ValueError as error:
                raise ValueError(f"{error}, and they are {_limits(account)}") from None
            subject = f"to {_limits(raised)}. {reason}".strip(" .")
            ledger.append(raised, Entry("raise", subject, analyst=current_user()))

    def _log(self) -> dict[str, list[Any]]:
        with self.ledger.transaction() as ledger:
            return ledger.log()

    def history(self) -> "pd.DataFrame":
        """Return the audit log, with one row for each batch, confirmation or change of limits.

        Returns
        -------
        pandas.DataFrame
            `analyst` says who asked. `model` names what was asked about, with a digest of its
            predictions that tells models of one name apart.

        Examples
        --------
        >>> import thresholdout as th
        >>> guard = th.Thresholdout(*th.simulate().split(), analyst="lab 2")
        >>> _ = guard.query(th.Means())
        >>> guard.budget.history()[["event", "subject", "asked", "analyst"]]
           event subject  asked analyst
        0  query   Means     10   lab 2
        """
        import pandas as pd

        log = data_frame(self._log()).astype({"value": float, "half_width": float})
        return log.assign(time=pd.to_datetime(log["time"], unit="s", utc=True))

    def _written_log(self) -> dict[str, list[Any]]:
        history = self.history()
        history["time"] = history["time"].dt.strftime("%Y-%m-%d %H:%M:%S")
        return {str(name): history[name].tolist() for name in history}

    def summary(self) -> str:
        """Return the state of the account and its latest rounds, as text.

        Examples
        --------
        >>> import thresholdout as th
        >>> print(th.Budget().summary())
        Budget(0 of 100 overfits spent, 0 queries answered, 0.0 nats released)
        The next interval on a model will be about 1.5 times as wide as an ordinary one.
        """
        return self._display().text()

    def _display(self) -> Display:
        log = {name: cells[-SHOWN_ROWS:] for name, cells in self._written_log().items()}
        shown = {name: cells for name, cells in log.items() if not name.endswith("_spent")}
        title = repr(self)
        if self.epsilon is None and self.remaining:
            title += (
                f"\nThe next interval on a model will be about {self.widening:.1f} times as wide "
                "as an ordinary one."
            )
        return Display(title, shown if log["round"] else {})

    def _repr_html_(self) -> str:
        return self._display().html()

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the audit log as a table.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Budget().write("log.tsv")
        """
        write_table(path, self._written_log(), self.files)

    def plot(self) -> "Figure":
        """Draw the overfits, the nats and the width of the next interval, round by round.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Budget().plot().savefig("budget.png")
        """
        from .. import plot

        log = self._log()
        reports = accumulate((width is not None for width in log["half_width"]), initial=0)
        accounts = (
            Account(overfit_limit=0, query_limit=0, round=count, nats=nats)
            for count, nats in zip(reports, [0.0, *log["nats"]], strict=True)
        )
        return plot.budget(log, self.overfits, list(map(self._widening, accounts)))

    def __copy__(self) -> Self:
        """Return the same budget: a copy would spend it twice."""
        return self

    def __deepcopy__(self, _: object) -> Self:
        """Return the same budget: a copy would spend it twice."""
        return self

    def __repr__(self) -> str:
        """Tell what has been spent."""
        try:
            account = self.ledger.account()
        except LedgerError as error:
            return f"Budget(unusable: {error})"

        def share(spent: int, limit: int) -> str:
            return f"{spent:,}" + ("" if limit == UNLIMITED else f" of {limit:,}")

        facts = [
            f"{share(account.overfits_spent, account.overfit_limit)} overfits spent",
            f"{share(account.queries_spent, account.query_limit)} queries answered",
            f"{account.nats:.1f} nats released",
            *([] if self.epsilon is None else [f"private at ({self.epsilon:g}, {self.delta:g})"]),
            *(["closed"] if account.closed else []),
        ]
        return f"Budget({', '.join(facts)})"


def current_user() -> str:
    """Return the name that this process is logged in under, if it has one."""
    try:
        return getpass.getuser()
    except (KeyError, OSError, ImportError):
        return ""


def _terms(beta: float | None, epsilon: float | None, delta: float | None) -> Terms:
    beta = DEFAULT_BETA if beta is None else fraction(beta, "beta")
    if epsilon is None and delta is None:
        return Terms(beta, None, None)
    if epsilon is None or delta is None:
        raise ValueError("a private budget needs both epsilon and delta")
    return Terms(beta, number(epsilon, "epsilon", 0), fraction(delta, "delta"))


def _each_epsilon(terms: Terms, account: Account) -> float | None:
    if terms.epsilon is None or terms.delta is None:
        return None
    return _core.each_epsilon(
        epsilon=terms.epsilon, overfits=account.overfit_limit, delta=terms.delta
    )


def _limit(value: Limit, name: str, default: int) -> int:
    return default if value is ... else UNLIMITED if value is None else whole_number(value, name)


def _limits(account: Account) -> str:
    return f"overfits={_shown(account.overfit_limit)}, queries={_shown(account.query_limit)}"


def _shown(limit: Value) -> Value | None:
    return None if limit == UNLIMITED else limit
