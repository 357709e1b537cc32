"""A holdout set that is safe to reuse, with the screening and regression that lead up to it."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from . import _core

__version__ = _core.VERSION

# Names load on first use, so that a command or a script pays only for what it calls.
if TYPE_CHECKING:
    from ._data.dataset import Dataset as Dataset
    from ._data.models import Linear as Linear
    from ._files.read import read as read
    from ._guard.budget import Budget as Budget
    from ._guard.budget import BudgetExhausted as BudgetExhausted
    from ._guard.guard import Thresholdout as Thresholdout
    from ._guard.ledger import LedgerError as LedgerError
    from ._guard.plan import plan as plan
    from ._guard.results import Answers as Answers
    from ._guard.results import Confirmation as Confirmation
    from ._queries.auc import AUC as AUC
    from ._queries.columns import Correlations as Correlations
    from ._queries.columns import Means as Means
    from ._queries.decisions import Calibration as Calibration
    from ._queries.decisions import Cost as Cost
    from ._queries.measures import R2 as R2
    from ._queries.measures import AbsoluteError as AbsoluteError
    from ._queries.measures import Accuracy as Accuracy
    from ._queries.measures import LogLoss as LogLoss
    from ._queries.measures import SquaredError as SquaredError
    from ._search.folds import cross_validate as cross_validate
    from ._search.judging import calibration as calibration
    from ._search.judging import costs as costs
    from ._search.regression import Regression as Regression
    from ._search.screen import Screen as Screen
    from ._search.screen import screen as screen
    from ._search.stepwise import stepwise as stepwise
else:
    _MODULES = {
        "_data.dataset": ["Dataset"],
        "_data.models": ["Linear"],
        "_files.read": ["read"],
        "_guard.budget": ["Budget", "BudgetExhausted"],
        "_guard.guard": ["Thresholdout"],
        "_guard.ledger": ["LedgerError"],
        "_guard.plan": ["plan"],
        "_guard.results": ["Answers", "Confirmation"],
        "_queries.auc": ["AUC"],
        "_queries.columns": ["Correlations", "Means"],
        "_queries.decisions": ["Calibration", "Cost"],
        "_queries.measures": ["R2", "AbsoluteError", "Accuracy", "LogLoss", "SquaredError"],
        "_search.folds": ["cross_validate"],
        "_search.judging": ["calibration", "costs"],
        "_search.regression": ["Regression"],
        "_search.screen": ["Screen", "screen"],
        "_search.stepwise": ["stepwise"],
    }
    _HOMES = {name: module for module, names in _MODULES.items() for name in names}
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'thresholdout' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
