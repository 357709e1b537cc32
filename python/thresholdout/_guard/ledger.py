"""The account, in SQLite: in a file or in memory. `docs/budget.md` describes the format."""

import json
import os
import sqlite3
import threading
import time
import weakref
from pathlib import Path
from typing import Any, NamedTuple

APPLICATION_ID = 0x54484F4C
FORMAT = 1
# Another process may hold the lock for a whole confirmation.
PATIENCE_SECONDS = 600
UNLIMITED = 2**62

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE terms (beta REAL NOT NULL, epsilon REAL, delta REAL, holdout TEXT);
CREATE TABLE log (
    round INTEGER PRIMARY KEY, nats REAL NOT NULL,
    overfit_limit INTEGER NOT NULL, query_limit INTEGER NOT NULL,
    overfits_spent INTEGER NOT NULL, queries_spent INTEGER NOT NULL,
    closed INTEGER NOT NULL, tallies TEXT NOT NULL,
    time REAL NOT NULL, event TEXT NOT NULL, subject TEXT NOT NULL,
    asked INTEGER NOT NULL, answered INTEGER NOT NULL, hits INTEGER NOT NULL,
    value REAL, half_width REAL
);
CREATE TABLE studies (trait TEXT PRIMARY KEY, training TEXT NOT NULL, share REAL NOT NULL);
CREATE TABLE verdicts (
    trait TEXT, position INTEGER, confirmed INTEGER NOT NULL, PRIMARY KEY (trait, position)
) WITHOUT ROWID;
CREATE TABLE replies (key TEXT PRIMARY KEY, releases BLOB NOT NULL);
"""


class LedgerError(RuntimeError):
    """The account cannot be opened, read or charged. Nothing was released."""


class Terms(NamedTuple):
    """What is fixed for the life of an account."""

    beta: float
    epsilon: float | None
    delta: float | None
    holdout: str | None


class State(NamedTuple):
    """The account after a round. Each row of the log holds one, so opening reads only the last."""

    round: int
    nats: float
    overfit_limit: int
    query_limit: int
    overfits_spent: int
    queries_spent: int
    closed: bool
    tallies: dict[str, Any]  # by kind of released bit: the ones, and all


class Entry(NamedTuple):
    """What happened in a round."""

    event: str
    subject: str = ""
    asked: int = 0
    answered: int = 0
    hits: int = 0  # overfits, or confirmations
    value: float | None = None  # the first answer
    half_width: float | None = None


_LATEST = f"SELECT {', '.join(State._fields)} FROM log ORDER BY round DESC LIMIT 1"
_APPEND = (
    f"INSERT INTO log VALUES ({', '.join('?' * (len(State._fields) + len(Entry._fields) + 1))})"
)

# A child that forked during another thread's transaction would inherit SQLite's locks half taken.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class Ledger:
    """`with ledger:` is one exclusive transaction, and is durable once the block has ended."""

    _latest: tuple[tuple[Any, ...], dict[str, Any]] = ((), {})

    def __init__(self, path: Path | None, terms: Terms, opening: State) -> None:
        self.path = path
        self._process: int | None = os.getpid()
        if path is None:
            self._db = _connect(":memory:")
            weakref.finalize(self, self._db.close)
            self._start(terms, opening)
        elif not path.exists():
            self._create(path, terms, opening)

    def _start(self, terms: Terms, opening: State) -> None:
        self._db.executescript("BEGIN;" + SCHEMA)
        self._db.execute("INSERT INTO terms VALUES (?, ?, ?, ?)", terms)
        self.append(opening, Entry("open"))
        self._db.execute("COMMIT")

    def _create(self, path: Path, terms: Terms, opening: State) -> None:
        """A ledger appears whole or not at all, so an empty file can only be a damaged one."""
        draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
        try:
            self._db = _connect(str(draft))
            try:
                self._start(terms, opening)
            finally:
                self._db.close()
            os.link(draft, path)
        except FileExistsError:
            pass  # Another process made it first.
        except (OSError, sqlite3.Error) as error:
            raise LedgerError(f"cannot create the ledger {path}: {error}") from error
        finally:
            draft.unlink(missing_ok=True)

    def __reduce__(self) -> tuple[Any, ...]:
        # An account in memory stays behind, and its copy says so when it is used.
        return object.__new__, (Ledger,), {"path": self.path, "_process": None}

    def __enter__(self) -> "Ledger":
        if self.path is None and self._process != os.getpid():
            raise LedgerError(
                "this budget lives in the memory of the process that made it, and a copy would "
                "spend it twice; to share one between processes, use th.Budget(ledger=...)"
            )
        _lock.acquire()
        try:
            if self.path is None:
                self._db.execute("BEGIN IMMEDIATE")
            else:
                self._open(self.path)
        except BaseException as error:
            self._end(error)
            raise
        return self

    def _open(self, path: Path) -> None:
        """Each transaction has its own connection, so none outlives a fork or a replaced file."""
        self._db = _connect(f"{path.as_uri()}?mode=rw")
        self._db.execute("BEGIN IMMEDIATE")
        application, version, pages, page_size = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "page_count", "page_size")
        )
        if application != APPLICATION_ID:
            raise LedgerError(f"{path} is empty, or is not a thresholdout ledger")
        if version != FORMAT:
            raise LedgerError(
                f"{path} has ledger format {version}, from a newer thresholdout; this "
                f"one reads {FORMAT}"
            )
        if path.stat().st_size < pages * page_size:
            raise LedgerError(f"the ledger {path} is truncated")

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error is None:
            try:
                self._db.execute("COMMIT")
            except BaseException as failure:
                self._end(failure)
                raise
        self._end(error)

    def _end(self, error: BaseException | None) -> None:
        try:
            if self.path is None:
                self._db.rollback()
            elif "_db" in vars(self):
                vars(self).pop("_db").close()
        finally:
            _lock.release()
        if isinstance(error, sqlite3.Error | UnicodeError):
            raise LedgerError(f"cannot use the ledger {self.path}: {error}") from error

    def execute(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    def terms(self) -> Terms:
        match self.execute("SELECT * FROM terms").fetchall():
            case [(float() as beta, None | float(), None | float(), None | str()) as row] if (
                0 < beta < 1
            ):
                return Terms(*row)
        raise LedgerError(f"the ledger {self.path} is damaged")

    def state(self) -> State:
        row = self._db.execute(_LATEST).fetchone()
        # Mostly it is the row that was last appended here, which needs no parsing or checking.
        if row == self._latest[0]:
            return State._make([*row[:-1], dict(self._latest[1])])
        try:
            tallies = {kind: (ones, bits) for kind, (ones, bits) in json.loads(row[-1]).items()}
            state = State._make([*row[:-1], tallies])
            spent = [
                (state.overfits_spent, state.overfit_limit),
                (state.queries_spent, state.query_limit),
            ]
            counts = [*spent, *tallies.values()]
            if min(row[:-1]) >= 0 and all(
                0 <= part <= whole <= UNLIMITED for part, whole in counts
            ):
                return state
        except (TypeError, ValueError, AttributeError):
            pass
        raise LedgerError(f"the ledger {self.path} is damaged")

    def append(self, state: State, entry: Entry) -> None:
        row = (*state[:-1], json.dumps(state.tallies))
        self._db.execute(_APPEND, (*row, time.time(), *entry))
        self._latest = row, state.tallies

    def verdicts(self, trait: str) -> dict[int, int]:
        return dict(self.execute("SELECT position, confirmed FROM verdicts WHERE trait = ?", trait))

    def add_verdicts(self, trait: str, verdicts: dict[int, int]) -> None:
        self._db.executemany(
            "INSERT INTO verdicts VALUES (?, ?, ?)", ((trait, *pair) for pair in verdicts.items())
        )


def _connect(address: str) -> sqlite3.Connection:
    db = sqlite3.connect(
        address,
        timeout=PATIENCE_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=address.startswith("file:"),
    )
    try:
        # The default rollback journal stays: a write-ahead log breaks on network file systems.
        db.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON")
    except BaseException:
        db.close()
        raise
    return db
