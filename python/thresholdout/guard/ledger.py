"""The account, in SQLite: in a file or in memory. `docs/budget.md` describes the format."""

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from .._core import Account, Exhausted
from ..data.register import OPEN_GUARDS, Payer
from ..io.write import APPLICATION_ID
from .errors import BudgetExhausted, LedgerError

FORMAT = 2
# Another process may hold the lock for a whole confirmation, which on a large cohort takes minutes.
PATIENCE_SECONDS = 600
# SQLite waits this long at a time. Python sees Ctrl-C only between waits.
WAIT_SECONDS = 0.1

LOG = """CREATE TABLE log (
    round INTEGER PRIMARY KEY, nats REAL NOT NULL,
    overfit_limit INTEGER NOT NULL, query_limit INTEGER NOT NULL,
    overfits_spent INTEGER NOT NULL, queries_spent INTEGER NOT NULL,
    closed INTEGER NOT NULL, tallies TEXT NOT NULL,
    time REAL NOT NULL, event TEXT NOT NULL, subject TEXT NOT NULL,
    asked INTEGER NOT NULL, answered INTEGER NOT NULL, hits INTEGER NOT NULL,
    value REAL, half_width REAL, analyst TEXT NOT NULL, model TEXT NOT NULL,
    forecasts TEXT NOT NULL
)"""
OTHER_TABLES = (
    "CREATE TABLE terms (beta REAL NOT NULL, epsilon REAL, delta REAL)",
    "CREATE TABLE people (name TEXT PRIMARY KEY, data BLOB NOT NULL)",
    """CREATE TABLE families (
        number INTEGER PRIMARY KEY, digest TEXT NOT NULL, data TEXT NOT NULL, nats REAL NOT NULL,
        shortlisted TEXT
    )""",
    """CREATE TABLE verdicts (
        analysis TEXT, variant TEXT, cells TEXT NOT NULL, confirmed INTEGER NOT NULL,
        mixed INTEGER NOT NULL, PRIMARY KEY (analysis, variant)
    ) WITHOUT ROWID""",
    """CREATE TABLE figures (
        analysis TEXT, cells TEXT, figures BLOB NOT NULL, PRIMARY KEY (analysis, cells)
    ) WITHOUT ROWID""",
    """CREATE TABLE replays (
        key TEXT PRIMARY KEY, holdout TEXT NOT NULL, query TEXT NOT NULL, releases BLOB NOT NULL
    )""",
)


class Terms(NamedTuple):
    """What is fixed for the life of an account."""

    beta: float
    epsilon: float | None
    delta: float | None


class Entry(NamedTuple):
    """What happened in a round."""

    event: str
    subject: str = ""
    asked: int = 0
    answered: int = 0
    hits: int = 0  # overfits, or confirmations
    value: float | None = None  # the first answer
    half_width: float | None = None
    analyst: str = ""
    model: str = ""


class Transaction:
    """A ledger while it is locked. All that is written takes effect together, or not at all."""

    def __init__(self, db: sqlite3.Connection, name: str, version: int) -> None:
        self._db = db
        self.name = name
        self.version = version

    def execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        """Run one statement."""
        return self._db.execute(statement, values)

    def execute_many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> None:
        """Run one statement for each row of values."""
        self._db.executemany(statement, rows)

    @contextmanager
    def savepoint(self) -> Iterator["Transaction"]:
        """Undo what the block wrote, if it raises."""
        self.execute("SAVEPOINT inner")
        try:
            yield self
        except BaseException:
            self.execute("ROLLBACK TO inner")
            raise
        finally:
            self.execute("RELEASE inner")

    def damaged(self) -> LedgerError:
        """Return the error for contents that make no sense."""
        return LedgerError(f"{self.name} is damaged")

    def start(self, terms: Terms) -> None:
        """Make this format's tables beside the log."""
        for table in OTHER_TABLES:
            self.execute(table)
        self.execute("INSERT INTO terms VALUES (?, ?, ?)", *terms)
        self.execute(f"PRAGMA user_version = {FORMAT}")
        self.version = FORMAT

    def terms(self) -> Terms:
        """Return what is fixed for the life of the account."""
        match self.execute("SELECT beta, epsilon, delta FROM terms").fetchall():
            case [(float() as beta, None, None) | (float() as beta, float(), float()) as row] if (
                0 < beta < 1
            ):
                return Terms(*row)
        raise self.damaged()

    def account(self) -> Account:
        """Return the account as it stands.

        Each row of the log holds one, so this reads the last.
        """
        last = "forecasts" if self.version == FORMAT else "''"
        row = self._db.execute(
            "SELECT round, nats, overfit_limit, query_limit, overfits_spent, queries_spent, "
            f"closed, tallies, {last} FROM log ORDER BY round DESC LIMIT 1"
        ).fetchone()
        try:
            round_, nats, overfit_limit, query_limit, overfits, queries, closed, *learnt = row
            return Account(
                round=round_,
                nats=nats,
                overfit_limit=overfit_limit,
                query_limit=query_limit,
                overfits_spent=overfits,
                queries_spent=queries,
                closed=bool(closed),
                tallies=json.loads(learnt[0]),
                forecasts=json.loads(learnt[1] or "{}"),
            )
        except (TypeError, ValueError, OverflowError):
            raise self.damaged() from None

    def append(self, account: Account, entry: Entry) -> None:
        """Log a round, with the account after it."""
        row = (
            account.round,
            account.nats,
            account.overfit_limit,
            account.query_limit,
            account.overfits_spent,
            account.queries_spent,
            account.closed,
            json.dumps(account.tallies),
            time.time(),
            # A ledger that no guard has opened since format 1 lacks the last three columns.
            *((*entry, json.dumps(account.forecasts)) if self.version == FORMAT else entry[:-2]),
        )
        self._db.execute(f"INSERT INTO log VALUES (?{', ?' * (len(row) - 1)})", row)

    def has_open_leaderboard(self) -> bool:
        """Tell whether a server's leaderboard has entries that await their final standings."""
        if not self.execute("SELECT 1 FROM sqlite_master WHERE name = 'bests'").fetchone():
            return False
        return bool(self.execute("SELECT 1 FROM board, bests WHERE NOT closed").fetchone())

    def log(self) -> dict[str, list[Any]]:
        """Return the log by columns, without the round that opened the account."""
        cursor = self.execute("SELECT * FROM log WHERE round > 0")
        stored = [column[0] for column in cursor.description]
        rows = [dict(zip(stored, row, strict=True)) for row in cursor]
        fields = ["round", "time", *Entry._fields, "overfits_spent", "queries_spent", "nats"]
        return {field: [row.get(field, "") for row in rows] for field in fields}


class Ledger:
    """Where an account is kept. A file that exists is left as it is, whatever `terms` say."""

    def __init__(self, path: Path | None, terms: Terms, opening: Account) -> None:
        self.path = path
        self._process = os.getpid()
        self._memory: sqlite3.Connection | None = None
        self._turn, self._open = threading.Lock(), threading.local()
        if path is None:
            self._memory = _connect(":memory:")
            weakref.finalize(self, self._memory.close)
            _fill(self._memory, terms, opening)
        elif not path.exists():
            _create(path, terms, opening)

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return "this budget" if self.path is None else f"the ledger {self.path}"

    def __getstate__(self) -> dict[str, Any]:
        """Leave an account in memory behind. Its copy says so when it is used."""
        return {"path": self.path}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Find a file's account again."""
        self.path, self._process, self._memory = state["path"], 0, None
        self._turn, self._open = threading.Lock(), threading.local()

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Lock the ledger. What the block wrote is durable once it ends, unless it raises.

        A block within another can be undone alone, and is durable only with the outer one.
        """
        outer: Transaction | None = getattr(self._open, "transaction", None)
        try:
            with self._locked() if outer is None else outer.savepoint() as own:
                self._open.transaction = own
                yield own
        except (sqlite3.Error, UnicodeError) as error:
            raise LedgerError(f"cannot use {self.name}: {error}") from error
        except Exhausted as error:
            raise BudgetExhausted(str(error)) from None
        finally:
            self._open.transaction = outer

    @contextmanager
    def _locked(self) -> Iterator[Transaction]:
        if self.path is None and self._process != os.getpid():
            raise LedgerError(
                "this budget lives in the memory of the process that made it, and a copy would "
                "spend it twice; to share one between processes, use th.Budget(ledger=...)"
            )
        OPEN_GUARDS.enter_ledger()
        try:
            with self._turn:
                # A file gets a connection each time, so none outlives a fork or a replaced file.
                db = self._memory or _connect(_address(self.path))
                try:
                    _patiently(db, "BEGIN IMMEDIATE")
                    yield Transaction(
                        db, self.name, FORMAT if self.path is None else _version(db, self.path)
                    )
                    _patiently(db, "COMMIT")
                finally:
                    if db is self._memory:
                        db.rollback()
                    else:
                        db.close()
        finally:
            OPEN_GUARDS.leave_ledger()

    def account(self) -> Account:
        """Return the account as it stands."""
        with self.transaction() as ledger:
            return ledger.account()

    def is_same(self, other: Payer) -> bool:
        """Tell whether both keep one account."""
        return self is other or (
            isinstance(other, Ledger) and self.path is not None and self.path == other.path
        )

    def is_used(self) -> bool:
        """Tell whether anything has been released, or may have been."""
        try:
            return self.account().nats > 0
        except LedgerError:
            return True


def _address(path: Path | None) -> str:
    """Return a URI that never creates the file. Its authority is empty even for a network share."""
    assert path is not None
    uri = path.as_uri()
    return (
        f"{uri if uri.startswith('file:///') else uri.replace('file://', 'file:////', 1)}?mode=rw"
    )


def _connect(address: str) -> sqlite3.Connection:
    db = sqlite3.connect(
        address,
        timeout=WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=address.startswith("file:"),
    )
    try:
        # The default rollback journal stays: a write-ahead log breaks on network file systems.
        for setting in ("synchronous = EXTRA", "fullfsync = ON"):
            _patiently(db, f"PRAGMA {setting}")
    except BaseException:
        db.close()
        raise
    return db


def _patiently(db: sqlite3.Connection, statement: str) -> None:
    """Run a statement that may have to wait for another process."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            db.execute(statement)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise


def _version(db: sqlite3.Connection, path: Path) -> int:
    """Check that the file is a whole ledger, and return its format."""
    application, version, pages, page_size = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "page_count", "page_size")
    )
    if application != APPLICATION_ID:
        raise LedgerError(f"{path} is empty, or is not a thresholdout ledger")
    if not 1 <= version <= FORMAT:
        raise LedgerError(
            f"{path} has ledger format {version}, from a newer thresholdout; this one reads up to "
            f"{FORMAT}"
        )
    if path.stat().st_size < pages * page_size:
        raise LedgerError(f"the ledger {path} is truncated")
    return int(version)


def _fill(db: sqlite3.Connection, terms: Terms, opening: Account) -> None:
    ledger = Transaction(db, "a new ledger", FORMAT)
    for statement in ("BEGIN", f"PRAGMA application_id = {APPLICATION_ID}", LOG):
        ledger.execute(statement)
    ledger.start(terms)
    ledger.append(opening, Entry("open"))
    ledger.execute("COMMIT")


def _create(path: Path, terms: Terms, opening: Account) -> None:
    """Make a ledger appear whole or not at all, so that an empty file can only be a damaged one."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with closing(_connect(str(draft))) as db:
            _fill(db, terms, opening)
        os.link(draft, path)
    except FileExistsError:
        pass  # Another process made it first.
    except (OSError, sqlite3.Error) as error:
        raise LedgerError(f"cannot create the ledger {path}: {error}") from error
    finally:
        draft.unlink(missing_ok=True)
