"""The register of open guards, which the whole process shares.

It knows which holdouts are held, so that accidents with them are refused. It also keeps count of
the guards at work, for two things that belong to the whole process: warning filters, and forking.
"""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from ..support.arrays import Flags
from .dataset import Dataset
from .overlap import Sketch, overlaps, share_people, shared_rows
from .samples import Origin

# A holdout is a past one again if this share of the smaller is in both. Filters leave more than
# that in common, and a simulation's splits with other seeds about half.
MOSTLY = 0.9


class Payer(Protocol):
    """What the register needs to know of a budget's ledger."""

    def is_same(self, other: "Payer") -> bool:
        """Tell whether both keep one account."""

    def is_used(self) -> bool:
        """Tell whether anything has been released."""


class Hold:
    """A guard's claim on its holdout. It lasts as long as the guard."""

    def __init__(self, train: Sketch | None, holdout: Sketch, payer: Payer) -> None:
        self.train, self.holdout, self.payer = train, holdout, payer

    def covers(self, other: Sketch) -> bool:
        """Tell whether another dataset has some of the held people."""
        if other.data.samples.origin is self.holdout.data.samples.origin:
            return overlaps(self.holdout, other)
        if self.train is not None and shared_rows(self.train.data, other.data) == len(other.data):
            return False
        # A fixed design gives training and holdout the same target, which then names nobody.
        return overlaps(self.holdout, other) or (
            share_people(self.holdout, other)
            and not (self.train is not None and share_people(self.holdout, self.train))
        )


class _Past(NamedTuple):
    """Rows of an origin that a guard has held."""

    rows: Flags
    payer: Payer


class Register:
    """See the module's description. `OPEN_GUARDS` is the one instance."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holds: WeakSet[Hold] = WeakSet()
        # An account that was used outlives its guard, for as long as the dataset is in memory.
        self._past: WeakKeyDictionary[Origin, list[_Past]] = WeakKeyDictionary()
        self._evaluating, self._filters = 0, ExitStack()
        self._in_ledgers: list[int] = []
        self._forking = False

    def holds(self) -> list[Hold]:
        """Return the holds of the guards that are alive."""
        with self._changed:
            return list(self._holds)

    def require_free(self, data: Dataset, purpose: str) -> None:
        """Refuse rows that a guard holds."""
        sketch = Sketch(data)
        if any(hold.covers(sketch) for hold in self.holds()):
            raise ValueError(
                f"{purpose} would read rows that a guard holds as its holdout; give it the "
                "training set, or call guard.release() if the study is over"
            )

    def require_one_account(self, holdout: Sketch, payer: Payer) -> None:
        """Refuse a holdout that has another account."""
        rivals = [hold.payer for hold in self.holds() if hold.covers(holdout)]
        rows = holdout.data.samples.mask()
        for past in self._past.get(holdout.data.samples.origin, []):
            shared = np.count_nonzero(past.rows & rows)
            if shared >= MOSTLY * min(past.rows.sum(), rows.sum()) and past.payer.is_used():
                rivals.append(past.payer)
        if rivals and not any(payer.is_same(rival) for rival in rivals):
            raise ValueError(
                "this holdout already has a guard, and a second would restart its account; keep "
                "using the first, or pass budget=guard.budget (in a simulation, pass restart=True)"
            )

    def add(self, hold: Hold) -> None:
        """Enter a new guard's hold."""
        samples = hold.holdout.data.samples
        rows = samples.mask()
        with self._changed:
            self._holds.add(hold)
            others = [
                p for p in self._past.get(samples.origin, []) if not np.array_equal(p.rows, rows)
            ]
            self._past[samples.origin] = [*others, _Past(rows, hold.payer)]

    @contextmanager
    def silence(self) -> Iterator[None]:
        """Silence the warnings that holdout values could provoke, since one would leak them."""
        with self._changed:
            # The first thread in sets the filters, and the last one out restores them.
            if not self._evaluating:
                self._filters.enter_context(warnings.catch_warnings(action="ignore"))
            self._evaluating += 1
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            with self._changed:
                self._evaluating -= 1
                if not self._evaluating:
                    self._filters.close()

    def enter_ledger(self) -> None:
        """Hold forks off until `leave_ledger`: a child would inherit SQLite's locks half taken."""
        with self._changed:
            while self._forking and threading.get_ident() not in self._in_ledgers:
                self._changed.wait()
            self._in_ledgers.append(threading.get_ident())

    def leave_ledger(self) -> None:
        """End what `enter_ledger` began."""
        with self._changed:
            self._in_ledgers.remove(threading.get_ident())
            if self._forking:
                self._changed.notify_all()

    def before_fork(self) -> None:
        """Wait for the transactions of other threads to end, and let no more begin."""
        self._changed.acquire()
        # A fork from within a transaction cannot wait for others, which may be waiting for it.
        while self._in_ledgers and threading.get_ident() not in self._in_ledgers:
            self._forking = True
            self._changed.wait()

    def after_fork(self) -> None:
        """Let transactions begin again, in the parent and in the child."""
        self._forking = False
        self._changed.notify_all()
        self._changed.release()


OPEN_GUARDS = Register()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=OPEN_GUARDS.before_fork,
        after_in_parent=OPEN_GUARDS.after_fork,
        after_in_child=OPEN_GUARDS.after_fork,
    )
