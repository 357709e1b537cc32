"""Which holdouts the guards of this process hold, so that accidents with them are refused."""

import threading
import weakref
from typing import NamedTuple, Protocol

from .._types import Indices
from .dataset import Dataset
from .identity import overlaps, rows_nest


class Account(Protocol):
    def _is_same(self, other: "Account") -> bool: ...
    def _is_used(self) -> bool: ...


class Hold:
    """A guard's claim on its holdout. It lasts as long as the guard."""

    def __init__(self, holdout: Dataset, account: Account) -> None:
        self.holdout = holdout
        self.account = account


class _Opened(NamedTuple):
    rows: Indices
    account: Account


_holds: "weakref.WeakSet[Hold]" = weakref.WeakSet()
_lock = threading.Lock()


def _live() -> list[Hold]:
    with _lock:
        return list(_holds)


def require_free(data: Dataset, what: str) -> None:
    if not isinstance(data, Dataset):
        raise TypeError(f"{what} takes a th.Dataset, not {type(data).__name__}")
    if any(overlaps(hold.holdout, data) for hold in _live()):
        raise ValueError(
            f"{what} would read rows that a guard holds as its holdout; give it the training set, "
            "or call guard.release() if the study is over"
        )


def require_one_account(holdout: Dataset, account: Account) -> None:
    """An account that was used outlives its guard, for as long as the dataset is in memory."""
    rivals = [hold.account for hold in _live() if overlaps(hold.holdout, holdout)]
    rivals += [
        opened.account
        for opened in holdout._origin.accounts
        if rows_nest(opened.rows, holdout.rows) and opened.account._is_used()
    ]
    if rivals and not any(account._is_same(rival) for rival in rivals):
        raise ValueError(
            "this holdout already has a guard, and a second would restart its account; keep using "
            "the first, or pass budget=guard.budget (in a simulation, pass restart=True)"
        )


def hold(holdout: Dataset, account: Account) -> Hold:
    claim = Hold(holdout, account)
    opened = holdout._origin.accounts
    opened[:] = [
        old
        for old in opened
        if not rows_nest(old.rows, holdout.rows) or len(old.rows) != len(holdout)
    ]
    opened.append(_Opened(holdout.rows, account))
    with _lock:
        _holds.add(claim)
    return claim
