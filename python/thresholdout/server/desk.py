"""Where requests meet the guard. Each is one transaction, with its charge, receipt and standing."""

import math
import warnings
import zlib
from collections.abc import Callable
from typing import NamedTuple

from .. import _core
from ..data.vectors import is_text
from ..guard.choice import Choice
from ..guard.errors import BudgetExhausted, LedgerError
from ..guard.ledger import Entry, Transaction
from ..guard.study import Study
from ..guard.thresholdout import Unseen
from ..queries.measure import Measure
from ..remote import messages
from ..remote.encoding import cells
from ..support.hashing import digest
from .analysts import Allowance, Analyst
from .decoding import Decoder

RECEIPTS = """CREATE TABLE IF NOT EXISTS receipts (
    analyst TEXT NOT NULL, request TEXT NOT NULL, limits TEXT, status INTEGER NOT NULL,
    body BLOB NOT NULL, UNIQUE (analyst, request)
)"""
# For each analyst. A retry comes within seconds, and a receipt can be a megabyte.
KEPT_RECEIPTS = 100
STATUSES = {
    BudgetExhausted: 403,
    PermissionError: 403,
    LedgerError: 409,
    TypeError: 400,
    ValueError: 400,
}
# Withholding an answer is a surprise, and this many times rarer: see docs/server.md.
RARER = 8


class Reply(NamedTuple):
    """A status, and a message as JSON."""

    status: int
    body: bytes
    is_whole: bool = True  # whether no limit cut it short
    is_repeat: bool = False

    @staticmethod
    def of(message: messages.Message, status: int = 200, *, is_whole: bool = True) -> "Reply":
        """Spell a message."""
        return Reply(status, message.model_dump_json().encode(), is_whole)

    @staticmethod
    def refusing(error: Exception, status: int | None = None) -> "Reply":
        """Spell an error, as one of the kinds that a client can raise again."""
        kind = next(own for own in STATUSES if isinstance(error, own))
        refusal = messages.Refusal.model_validate({"error": kind.__name__, "detail": str(error)})
        return Reply.of(refusal, status or STATUSES[kind], is_whole=kind is not BudgetExhausted)


class _PastQuota(Exception):
    """Undoes a round that cost more than its analyst has left."""


class Desk:
    """Answers analysts through a study's guard, within their quotas."""

    def __init__(self, study: Study, *, has_labels: bool = False) -> None:
        self._has_labels = has_labels
        self.guard, self._budget = study.guard, study.budget
        self._ledger, self._custodian = study.budget.ledger, self.guard.custodian
        self._holdout = self._custodian.holdout_digest
        contexts = map(self._custodian.context, range(len(self.guard.traits)))
        self.text_labels = any(is_text(own.response.y) for own in contexts)

    def _decoder(self, request: messages.Request) -> Decoder:
        return Decoder(self._custodian.context(request.trait), has_labels=self._has_labels)

    def serve(
        self,
        analyst: Analyst,
        request: messages.Message,
        work: Callable[[Transaction], Reply],
        *,
        needs_overfit: bool = True,
    ) -> Reply:
        """Do the work of a request once. Its reply leaves only when its charge is on disk."""
        try:
            key = digest(type(request).__name__, request.model_dump_json(), self._holdout)
        except ValueError:
            return Reply.refusing(ValueError("the request has text that is not Unicode"))
        with self._ledger.transaction() as ledger:
            before = ledger.account()
            limits = repr((analyst.quota, before.overfit_limit, before.query_limit))
            if receipt := _receipt(ledger, analyst, key, limits):
                return receipt
            pairs = zip(analyst.quota, analyst.used(ledger), strict=True)
            left = Allowance._make(limit - used for limit, used in pairs)
            for field, own in left._asdict().items():
                if own <= 0 and (needs_overfit or field != "overfits"):
                    return Reply.refusing(_spent(analyst, f"has no {field} left"))
            self._custodian.analyst = analyst.name
            reply, after = self._within(ledger, analyst, left, work), ledger.account()
            spent = after.overfits_spent - before.overfits_spent
            analyst.charge(ledger, Allowance(spent, after.nats - before.nats, 1))
            if after.round != before.round:
                _keep_receipt(ledger, analyst, key, None if reply.is_whole else limits, reply)
        return reply

    def _within(
        self,
        ledger: Transaction,
        analyst: Analyst,
        left: Allowance,
        work: Callable[[Transaction], Reply],
    ) -> Reply:
        """Do the work. If it turns out to cost too much, tell and charge only that."""
        before = ledger.account()
        try:
            with self._ledger.transaction():
                reply, after = self._attempt(ledger, work), ledger.account()
                if after.round == before.round:
                    return reply
                refused = _core.charge_failure(queries=0, overfit=False, account=before)
                refused = _core.charge_choice(count=RARER, account=refused)
                if (
                    after.overfits_spent - before.overfits_spent > left.overfits
                    or after.nats > refused.nats + left.nats
                ):
                    raise _PastQuota
                return reply
        except _PastQuota:
            ledger.append(refused, Entry("past quota", analyst=analyst.name))
        problem = f"has {left.overfits:,} overfits and {left.nats:.0f} nats left, and that was more"
        return Reply.refusing(_spent(analyst, f"{problem}. Ask less at once, as with select"))

    def _attempt(self, ledger: Transaction, work: Callable[[Transaction], Reply]) -> Reply:
        try:
            return work(ledger)
        except LedgerError as error:
            return Reply.refusing(LedgerError(str(error).replace(ledger.name, "the ledger")))
        except tuple(STATUSES) as error:  # A failure on the holdout keeps its charge.
            return Reply.refusing(error)

    def query(self, analyst: Analyst, request: messages.Query) -> Reply:
        """Answer a query."""

        def work(_: Transaction) -> Reply:
            decoder = self._decoder(request)
            answers = self.guard.query(
                decoder.query(request.query),
                guess=request.guess,
                trait=request.trait,
                replay=_own_key(analyst, request.replay),
            )
            reply = messages.Answers(
                kind=request.query.kind,
                names=cells(answers.names),
                **{field: cells(getattr(answers, field)) for field in ("value", "low", "high")},
                overfit=cells(answers.overfit),
                least=cells(answers.bounds[0]),
                greatest=cells(answers.bounds[1]),
                best=answers.best if answers.answered.any() else None,
                leads=answers.has_leader,
                clipped=answers.clipped,
                notes=[*decoder.notes, *answers.notes],
            )
            return Reply.of(reply, is_whole=bool(answers.answered.all()))

        return self.serve(analyst, request, work)

    def select(self, analyst: Analyst, request: messages.Select) -> Reply:
        """Choose among models."""

        def work(_: Transaction) -> Reply:
            decoder = self._decoder(request)
            measure, replay = decoder.measure(request.measure), _own_key(analyst, request.replay)
            choice = self.guard.select(measure, trait=request.trait, replay=replay)
            return Reply.of(described(choice, measure, decoder.notes))

        return self.serve(analyst, request, work)

    def confirm(self, analyst: Analyst, request: messages.Confirm) -> Reply:
        """Test claims."""

        def work(_: Transaction) -> Reply:
            decoder, claim = self._decoder(request), request.claim
            own = (
                decoder.measure(claim)
                if isinstance(claim, messages.Measure)
                else Unseen(decoder.columns(claim))
            )
            # The ledger's lock keeps other requests from warning meanwhile.
            with warnings.catch_warnings(
                record=True, action="always", category=UserWarning
            ) as said:
                found = self.guard.confirm(
                    own, than=request.than, trait=request.trait, mixed=request.mixed
                )
            reply = messages.Confirmation(
                **{
                    field: cells(getattr(found, field)) for field in ("index", "names", "confirmed")
                },
                notes=[*decoder.notes, *(str(warning.message) for warning in said)],
            )
            return Reply.of(reply)

        return self.serve(analyst, request, work, needs_overfit=False)

    def account(self, analyst: Analyst | None) -> messages.Account:
        """Tell how the account stands, and an analyst's quota. A visitor has none."""
        analyst = analyst or Analyst("", Allowance())
        budget, fields = self._budget, ("overfits", "queries", "spent", "answered", "nats", "beta")
        with self._ledger.transaction() as ledger:
            return messages.Account(
                analyst=analyst.name,
                holdout_rows=self.guard.holdout_rows,
                traits=self.guard.traits,
                text_labels=self.text_labels,
                description=repr(budget),
                **{field: getattr(budget, field) for field in fields},
                remaining=int(budget.remaining) if math.isfinite(budget.remaining) else None,
                widening=finite(budget.widening),
                quota=messages.Allowance(**analyst.quota._asdict()),
                used=messages.Allowance(**analyst.used(ledger)._asdict()),
            )


def finite(number: float) -> float | None:
    """Return a number as JSON has it."""
    return number if math.isfinite(number) else None


def described(choice: Choice, measure: Measure, notes: list[str]) -> messages.Choice:
    """Return the message of a choice among a measure's models."""
    places = [at for at, own in enumerate(measure.models.values()) if own is choice.winner.model]
    return messages.Choice(
        kind=measure.kind,
        count=choice.count,
        index=choice.index,
        name=choice.name,
        model=places[0] if choice.improved else None,
        output=choice.winner.output,
        **{field: finite(getattr(choice, field)) for field in ("value", "low", "high")},
        notes=[*notes, *choice.notes],
    )


def _own_key(analyst: Analyst, replay: str | None) -> str | None:
    return None if replay is None else f"{analyst.name}\n{replay}"


def _spent(analyst: Analyst, problem: str) -> BudgetExhausted:
    return BudgetExhausted(f"the quota of {analyst.name!r} {problem}; the custodian can raise it")


def _receipt(ledger: Transaction, analyst: Analyst, key: str, limits: str) -> Reply | None:
    """Return the reply that a request had. One that was cut short lasts while the limits do."""
    ledger.execute(RECEIPTS)
    row = ledger.execute(
        "SELECT status, body FROM receipts WHERE analyst = ? AND request = ? "
        "AND coalesce(limits = ?, 1)",
        analyst.name,
        key,
        limits,
    ).fetchone()
    return None if row is None else Reply(row[0], zlib.decompress(row[1]), is_repeat=True)


def _keep_receipt(
    ledger: Transaction, analyst: Analyst, key: str, limits: str | None, reply: Reply
) -> None:
    values = analyst.name, key, limits, reply.status, zlib.compress(reply.body)
    ledger.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", *values)
    ledger.execute(
        "DELETE FROM receipts WHERE rowid IN "
        "(SELECT rowid FROM receipts WHERE analyst = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
        analyst.name,
        KEPT_RECEIPTS,
    )
