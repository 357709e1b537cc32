"""The guard of a remote holdout, and its results as the library's own types."""

import math
import uuid
import warnings
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from typing_extensions import override

from ..guard.choice import Choice
from ..guard.results import Answers, Confirmation
from ..mechanisms.thresholdout import Releases
from ..models.adapters import Candidate
from ..models.predictions import Predictions
from ..queries.base import Query, Subject
from ..queries.measure import Measure
from ..stats.screen import Screen
from ..support.arrays import Floats
from ..support.display import Display, displayed
from ..support.text import counted, data_frame
from . import encoding, messages
from .link import Link

if TYPE_CHECKING:
    import pandas as pd

Trait = str | int | None


class RemoteGuard:
    """The result of `connect`. Its methods are those of `Thresholdout`, and give the same types.

    A model is `Predictions`, a `Linear`, a polygenic score, or a regression with no products.

    Attributes
    ----------
    budget : RemoteBudget
        The account that all analysts share, and your quota of it.
    holdout_rows : int
        The size of the holdout.
    traits : list of str
        The names of the targets.
    """

    def __init__(self, link: Link) -> None:
        self._link, self.budget = link, RemoteBudget(link)
        account = link.ask("account", messages.Account)
        self.holdout_rows, self.traits = account.holdout_rows, account.traits
        self._text_labels = account.text_labels

    def query(
        self,
        query: Any,
        *,
        bounds: Any = None,
        guess: Any = None,
        trait: Trait = None,
        replay: str | None = None,
    ) -> Answers:
        """Answer a measure, `Correlations` or `Means`."""
        message = messages.Query(
            query=encoding.query(query, text_labels=self._text_labels),
            guess=None if guess is None else np.ravel(guess).astype(float).tolist(),
            replay=replay,
            **_asking(trait, bounds),
        )
        return _RemoteAnswers(self._link.ask("query", messages.Answers, message), query)

    def select(self, measure: Measure, *, trait: Trait = None, replay: str | None = None) -> Choice:
        """Choose the model that does best on the holdout, and give its value with an interval."""
        if not isinstance(measure, Measure):
            raise TypeError(f"select takes a measure of models, not {measure!r:.60}")
        described = encoding.measure(measure, text_labels=self._text_labels)
        message = messages.Select(measure=described, replay=replay, **_asking(trait))
        reply = self._link.ask("select", messages.Choice, message)
        return _choice(reply, [*measure.models.values(), measure.baseline])

    def confirm(
        self,
        claim: Any,
        *,
        than: float | None = None,
        bounds: Any = None,
        trait: Trait = None,
        mixed: bool | None = None,
    ) -> Confirmation:
        """Test some columns, or that a measure is better than its baseline or than a value."""
        screen = claim if isinstance(claim, Screen) else None
        if screen is not None and trait is None and len(self.traits) > 1:
            trait = screen.trait
        described = (
            encoding.query(claim, text_labels=self._text_labels)
            if isinstance(claim, Query) or callable(claim)
            else encoding.columns(claim)
        )
        if isinstance(described, messages.ColumnQuery):
            raise TypeError(f"to confirm columns, pass the columns themselves and not {claim.kind}")
        mark = None if than is None else float(than)
        message = messages.Confirm(
            claim=described, than=mark, mixed=mixed, **_asking(trait, bounds)
        )
        reply = self._link.ask("confirm", messages.Confirmation, message)
        for note in reply.notes:
            warnings.warn(note, stacklevel=2)
        # The server's matrix may have other columns than the one that was screened.
        index = np.array(reply.index, np.int64) if screen is None else screen.index
        names, confirmed = np.array(reply.names, object), np.array(reply.confirmed, bool)
        return Confirmation(index, names, confirmed, screen, () if screen is None else screen.files)

    def submit(self, predictions: Any, *, name: str | None = None) -> Choice:
        """Enter predictions on the leaderboard, where they challenge your team's best.

        Parameters
        ----------
        predictions : Predictions, or anything that it takes
            One model's, for the rows of both the holdout and the reserved shard.
        name : str, optional
            To show beside your team's; by default that of the file or the column.
        """
        own = predictions if isinstance(predictions, Predictions) else Predictions(predictions)
        message = encoding.submission(own, name, text_labels=self._text_labels)
        return _choice(self._link.ask("submissions", messages.Choice, message), [own, None])

    def leaderboard(self) -> "pd.DataFrame":
        """Return each team's rank, best model, value and interval."""
        return data_frame(self._link.ask("leaderboard", messages.Leaderboard).columns())

    def final(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse: only the custodian can ask for exact values."""
        raise PermissionError("only the custodian can call final, on the study itself")

    def replicate(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse: its figures would use the holdout up for every other analyst."""
        raise PermissionError("only the custodian can call replicate; confirm gives the verdicts")

    def __repr__(self) -> str:
        """Tell the holdout's size and place, and what has been spent."""
        return f"{counted(self.holdout_rows, 'holdout row')} at {self._link.url}\n{self.budget!r}"


@displayed
class RemoteBudget:
    """The account on the server, with the fields of `Budget` except `epsilon` and `delta`.

    Attributes
    ----------
    quota, used
        Your own limits, and what you have spent of them: `.overfits`, `.nats` and `.requests`.
    """

    def __init__(self, link: Link) -> None:
        self._link = link

    def __getattr__(self, field: str) -> Any:
        """Fetch a field."""
        if field not in messages.Account.model_fields:
            raise AttributeError(f"a remote budget has no {field!r}")
        value = getattr(self._link.ask("account", messages.Account), field)
        return math.inf if value is None and field in ("remaining", "widening") else value

    def summary(self) -> str:
        """Return the state of the account and of your quota, as text."""
        own = self._link.ask("account", messages.Account)
        return (
            f"{own.description}\n{own.analyst} has used {own.used.overfits:,} of "
            f"{own.quota.overfits:,} overfits, {own.used.nats:.1f} of {own.quota.nats:g} nats, and "
            f"{own.used.requests:,} of {own.quota.requests:,} requests"
        )

    def raise_limits(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse: only the custodian can."""
        raise PermissionError("only the custodian can raise limits")

    def _display(self) -> Display:
        return Display(self.summary())


def _asking(trait: Trait, bounds: Any = None) -> dict[str, Any]:
    """Return the fields that every request has. Each call is a new request, as on a local guard."""
    if bounds is not None:
        raise TypeError("bounds= is for a function; give a loss or Means its own")
    return {"nonce": uuid.uuid4().hex, "trait": trait}


def _floats(numbers: list[float | None], null: Floats | float) -> Floats:
    own = np.array(numbers, np.float64)
    return np.where(np.isnan(own), null, own)


class _RemoteAnswers(Answers):
    def __init__(self, reply: messages.Answers, query: Query) -> None:
        value, self._best = _floats(reply.value, np.nan), reply.best
        releases = Releases(
            value,
            np.array(reply.overfit, bool),
            _floats(reply.low, value - np.inf),
            _floats(reply.high, value + np.inf),
            0 * value,
            _floats(reply.least, -np.inf),
            _floats(reply.greatest, np.inf),
            leads=(np.arange(len(value)) == reply.best) & reply.leads,
        )
        names = partial(np.array, reply.names, object)
        subject = Subject(
            reply.kind, names, greater_is_better=query.greater_is_better, clipped=reply.clipped
        )
        super().__init__(releases, subject, notes=reply.notes)

    @property
    @override
    def best(self) -> int:
        return super().best if self._best is None else self._best


def _choice(reply: messages.Choice, models: list[Any]) -> Choice:
    """Find the winner among some models, of which the last is the baseline."""
    winner = Candidate(reply.name, models[-1 if reply.model is None else reply.model], reply.output)
    value = math.nan if reply.value is None else reply.value
    low, high = _floats([reply.low, reply.high], value + np.array([-np.inf, np.inf])).tolist()
    return Choice(
        reply.kind, reply.count, reply.index, winner, (value, low, high), notes=reply.notes
    )
