"""A leaderboard that cannot be climbed by chance: a submission challenges its team's own best."""

import os
import re
import time
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

from ..guard.errors import BudgetExhausted
from ..guard.ledger import Transaction
from ..guard.study import Study
from ..io.write import write_table
from ..models.predictions import Predictions
from ..queries.measure import Measure
from ..remote import messages
from ..support.display import Display, displayed
from . import decoding
from .analysts import Analyst
from .desk import Desk, Reply, described, finite

TABLES = (
    "board (rule TEXT NOT NULL, trait TEXT, closed INTEGER NOT NULL)",
    """submissions (
        time REAL NOT NULL, team TEXT NOT NULL, model TEXT NOT NULL, value REAL, low REAL, high REAL
    )""",
    "bests (team TEXT PRIMARY KEY, predictions BLOB NOT NULL)",
    "finals (team TEXT PRIMARY KEY, value REAL, low REAL, high REAL)",
)


class Submission(NamedTuple):
    """One that did not beat its team's best has no value."""

    time: float
    team: str
    model: str
    value: float | None
    low: float | None
    high: float | None


@displayed
class Leaderboard:
    """A study's leaderboard. All of it is in the ledger, and changes with the charge.

    Parameters
    ----------
    study : Study
        One whose leaderboard has been opened, by `Leaderboard.open` or `serve --measure`.
    """

    def __init__(self, study: Study) -> None:
        self._study, self._ledger = study, study.budget.ledger
        if (terms := self._terms(study)) is None:
            raise ValueError(f"{study.folder} has no leaderboard; serve it with --measure")
        self._rule, self._trait = messages.Rule.model_validate_json(terms[0]), terms[1]
        self.measure = self._measure(Predictions([0]))

    @staticmethod
    def _terms(study: Study) -> tuple[str, str | None] | None:
        with study.budget.ledger.transaction() as ledger:
            for table in TABLES:
                ledger.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            rows: list[tuple[str, str | None]] = list(
                ledger.execute("SELECT rule, trait FROM board")
            )
        return rows[0] if rows else None

    @classmethod
    def of(cls, study: Study) -> "Leaderboard | None":
        """Return a study's leaderboard, if it has one."""
        return None if cls._terms(study) is None else cls(study)

    @classmethod
    def open(
        cls, study: Study, measure: str, trait: str | None = None, **options: Any
    ) -> "Leaderboard":
        """Set the measure, such as "AUC" with its `options`. The first submission fixes it."""
        rule = messages.Rule.model_validate({"kind": measure, **options})
        decoding.measure_of(rule, Predictions([0])).require_suitable(
            study.guard.custodian.context(trait).response
        )
        terms = rule.model_dump_json(exclude_none=True), trait
        with study.budget.ledger.transaction() as ledger:
            if (earlier := cls._terms(study)) != terms:
                if earlier and ledger.execute("SELECT 1 FROM submissions").fetchone():
                    kind = cls(study).measure.kind
                    raise ValueError(
                        f"the leaderboard has submissions, so its measure stays {kind}"
                    )
                ledger.execute("DELETE FROM board")
                ledger.execute("INSERT INTO board VALUES (?, ?, 0)", *terms)
        return cls(study)

    def _measure(self, models: Any, baseline: Predictions | None = None) -> Measure:
        return decoding.measure_of(self._rule, models, baseline=baseline)

    def submit(self, desk: Desk, analyst: Analyst, request: messages.Predictions) -> Reply:
        """Judge a submission, and make it the team's best if it leads that by a standard error."""

        def work(ledger: Transaction) -> Reply:
            if _is_closed(ledger):
                raise PermissionError("the leaderboard is closed")
            own = decoding.predictions(
                request, desk.guard.custodian.context(self._trait).roll.known
            )
            named = {request.name or type(own).__name__: own}
            name, *others = self._names(named)
            if others:
                raise ValueError(f"a submission is one model, and this has {1 + len(others):,}")
            best = _best(ledger, analyst)
            measure = self._measure(named, None if best is None else _stored(best))
            reply = described(desk.guard.select(measure, trait=self._trait), measure, [])
            row = Submission(time.time(), analyst.name, name, reply.value, reply.low, reply.high)
            ledger.execute("INSERT INTO submissions VALUES (?, ?, ?, ?, ?, ?)", *row)
            if reply.index is not None:
                kept = request.model_dump_json().encode()
                ledger.execute("INSERT OR REPLACE INTO bests VALUES (?, ?)", analyst.name, kept)
            return Reply.of(reply)

        reply = desk.serve(analyst, request, work)
        return self._as_it_stands(reply, analyst, request) if reply.is_repeat else reply

    def _names(self, named: dict[str, Predictions]) -> list[str]:
        """Check a submission as the final standings will, and return the names of its models."""
        study, measure = self._study, self._measure(named)
        try:
            return list(
                (study.reserved or study.guard).prepare(measure, self._trait).subject.names()
            )
        except ValueError as error:
            if study.reserved is None:
                raise
            faults = [re.sub(r" holdout(?= missing| row)", " reserve", str(error))]
        # The team must hear of its bad rows in the holdout too.
        try:
            study.guard.prepare(measure, self._trait)
        except ValueError as error:
            faults.insert(0, str(error))
        raise ValueError("; and ".join(dict.fromkeys(faults)))

    def _as_it_stands(self, reply: Reply, analyst: Analyst, request: messages.Predictions) -> Reply:
        """Do not call an entry the best again, if another has beaten it since."""
        with self._ledger.transaction() as ledger:
            if reply.status != 200 or _best(ledger, analyst) == request.model_dump_json().encode():
                return reply
        nothing = dict.fromkeys(("index", "model", "output", "value", "low", "high"))
        earlier = messages.Choice.model_validate_json(reply.body)
        return Reply.of(earlier.model_copy(update=nothing | {"name": "baseline"}))

    def close(self) -> None:
        """Take no more, and rank each team's best exactly, as `Study.final` does."""
        with self._ledger.transaction() as ledger:
            bests = dict(ledger.execute("SELECT team, predictions FROM bests ORDER BY team"))
            if not bests:
                raise ValueError("the leaderboard has no submission yet")
            # This comes first, so that a close that is cut short is repeated on the same entries.
            ledger.execute("UPDATE board SET closed = 1")
        models = [_stored(own) for own in bests.values()]
        try:
            answers = self._study.final(self._measure(models), trait=self._trait)
        except BudgetExhausted:  # Nothing was released, so the contest can go on.
            with self._ledger.transaction() as ledger:
                ledger.execute("UPDATE board SET closed = EXISTS (SELECT 1 FROM finals)")
            raise
        fields = (map(finite, own.tolist()) for own in (answers.value, answers.low, answers.high))
        with self._ledger.transaction() as ledger:
            rows = zip(bests, *fields, strict=True)
            ledger.execute_many("INSERT OR REPLACE INTO finals VALUES (?, ?, ?, ?)", rows)

    def submissions(self) -> list[Submission]:
        """Return them all, in order."""
        with self._ledger.transaction() as ledger:
            return list(map(Submission._make, ledger.execute("SELECT * FROM submissions")))

    def standings(self, *, final: bool = True) -> messages.Leaderboard:
        """Rank the teams by what was released; or if `final` and closed, by the exact values."""
        with self._ledger.transaction() as ledger:
            history = self.submissions()
            exact = {team: own for team, *own in ledger.execute("SELECT * FROM finals") if final}
        counts = Counter(own.team for own in history)
        bests = {own.team: own for own in history if own.value is not None}
        rows = [Submission(*own[:3], *exact.get(team, own[3:])) for team, own in bests.items()]
        sign = -1 if self.measure.greater_is_better else 1
        keys = [sign * (own.value or 0.0) for own in rows]
        standings = [
            messages.Standing(
                rank=1 + sum(other < key for other in keys),
                submissions=counts[own.team],
                **{field: getattr(own, field) for field in Submission._fields[1:]},
            )
            for key, own in sorted(zip(keys, rows, strict=True))
        ]
        return messages.Leaderboard(
            measure=self._rule.kind, closed=bool(exact), standings=standings
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the standings as a table: with commas for .csv, and else tabs."""
        write_table(path, self.standings().columns(), self._study.budget.files)

    def _display(self) -> Display:
        board = self.standings()
        state = "final standings" if board.closed else "standings so far"
        return Display(f"{self._rule.kind}: {state}", board.columns())


def _best(ledger: Transaction, analyst: Analyst) -> bytes | None:
    row = ledger.execute("SELECT predictions FROM bests WHERE team = ?", analyst.name).fetchone()
    return None if row is None else bytes(row[0])


def _is_closed(ledger: Transaction) -> bool:
    return bool(ledger.execute("SELECT closed FROM board").fetchone()[0])


@lru_cache(maxsize=32)
def _stored(message: bytes) -> Predictions:
    return decoding.predictions(messages.Predictions.model_validate_json(message))
