"""Estimators and a scorer for scikit-learn's pipelines and searches."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from ._data.dataset import Dataset
from ._data.table import is_frame
from ._guard.budget import BudgetExhausted
from ._guard.guard import Thresholdout
from ._guard.ledger import LedgerError
from ._guard.results import Answers
from ._queries.base import Query
from ._queries.measures import R2, Accuracy
from ._search.screen import screen
from ._search.stepwise import stepwise
from ._support import need
from ._types import Array, Flags, Floats

if not TYPE_CHECKING:
    need("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

__all__ = [
    "GuardScorer",
    "ScreenSelector",
    "SearchStopped",
    "StepwiseClassifier",
    "StepwiseRegressor",
]

_ACCEPTED = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": "allow-nan"}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


class _Stepwise(_Estimator):
    """The options are those of `thresholdout.stepwise`. The fitted model is `model_`."""

    def __init__(
        self,
        *,
        interactions: bool | Literal["chosen"] = False,
        test: Literal["robust", "classical"] = "robust",
        alpha: float = 0.05,
        max_terms: int | None = None,
        force: Any = (),
    ) -> None:
        self.interactions = interactions
        self.test = test
        self.alpha = alpha
        self.max_terms = max_terms
        self.force = force

    def _validated(self, X: Any, y: Any) -> tuple[Any, Array]:
        if is_frame(X):  # It may hold text.
            X, y = validate_data(self, X, y, skip_check_array=True)
            return X, column_or_1d(y, warn=True)
        X, y = validate_data(self, X, y, ensure_min_samples=2, **_ACCEPTED)
        return X, y

    def _search(self, X: Any, y: Array) -> Self:
        self.model_ = stepwise(Dataset(X, y), **self.get_params())
        return self

    def _fitted(self, X: Any) -> Floats:
        check_is_fitted(self)
        options = {"skip_check_array": True} if is_frame(X) else _ACCEPTED
        return self.model_.predict(validate_data(self, X, reset=False, **options))


class StepwiseRegressor(RegressorMixin, _Stepwise):  # type: ignore[misc]
    """Forward selection and least squares."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validated(X, y)
        return self._search(X, y.astype(np.float64))

    def predict(self, X: Any) -> Floats:
        return self._fitted(X)


class StepwiseClassifier(ClassifierMixin, _Stepwise):  # type: ignore[misc]
    """Forward selection and least squares on two labels: a linear probability model."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = self._validated(X, y)
        check_classification_targets(y)
        self.classes_, coded = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} class(es)"
            )
        return self._search(X, coded)

    def decision_function(self, X: Any) -> Floats:
        return self._fitted(X) - 0.5

    def predict_proba(self, X: Any) -> Floats:
        # Bending the line outside [0.01, 0.99], rather than cutting it, keeps the order of rows.
        fitted = self._fitted(X)
        tail = 1e-4 / (0.02 - np.minimum(np.minimum(fitted, 1 - fitted), 0.01))
        chance = np.where(fitted < 0.01, tail, np.where(fitted > 0.99, 1 - tail, fitted))
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> Array:
        higher = self.decision_function(X) > 0
        return np.asarray(self.classes_[higher.astype(int)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class ScreenSelector(SelectorMixin, _Estimator):  # type: ignore[misc]
    """Keeps the top `k` columns of a screen; with `k=None`, those that pass `rule` at `alpha`."""

    def __init__(
        self,
        k: int | None = 10,
        *,
        rule: Literal["bonferroni", "benjamini_hochberg"] = "bonferroni",
        alpha: float = 0.05,
    ) -> None:
        self.k = k
        self.rule = rule
        self.alpha = alpha

    def fit(self, X: Any, y: Any) -> Self:
        if self.rule not in ("bonferroni", "benjamini_hochberg"):
            raise ValueError(
                f"rule must be 'bonferroni' or 'benjamini_hochberg', not {self.rule!r}"
            )
        # The scan finds infinity itself, without a pass of its own.
        X, y = validate_data(
            self, X, y, ensure_min_samples=3, **{**_ACCEPTED, "ensure_all_finite": False}
        )
        found = screen(Dataset(X, y))
        self.scores_ = np.abs(found.t)
        self.selected_ = (
            getattr(found, self.rule)(self.alpha) if self.k is None else found.top(self.k)
        ).index
        return self

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)


class SearchStopped(BaseException):
    """The guard cannot score. Were this an `Exception`, `error_score` would swallow it."""


class _AllTrainingRows:
    """One split, which refuses any data but the guard's training set."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def get_n_splits(self, *_: Any, **__: Any) -> int:
        return 1

    def split(self, X: Any, *_: Any, **__: Any) -> list[tuple[Array, Array]]:
        if np.shape(X)[0] != self.rows:
            raise ValueError(
                f"the guard has {self.rows:,} training rows, and the search was given "
                f"{np.shape(X)[0]:,}; fit it on train.X and train.y, or it will see the holdout"
            )
        return [(np.arange(self.rows),) * 2]


class GuardScorer:
    """Scores an estimator on a guard's holdout, whatever rows the search passes to it.

    Give the search `cv=scorer.cv`, and fit it on `train.X` and `train.y`.

    measure: such as `th.AUC`; by default accuracy for a classifier and R2 for a regressor. A
        loss is negated, as scikit-learn expects.
    options: for the measure, such as `out_of_fold=5`.
    """

    def __init__(
        self, guard: Thresholdout, measure: Callable[..., Query] | None = None, **options: Any
    ) -> None:
        if measure is not None and not callable(measure):
            raise TypeError(f"measure must be one like th.R2 or th.AUC, not {measure!r}")
        self.guard, self.measure, self.options = guard, measure, options
        self.answers: list[Answers] = []
        """Every answer so far, with its interval."""
        self.cv = _AllTrainingRows(len(guard._study(None).train))

    def __call__(self, estimator: Any, X: Any = None, y: Any = None) -> float:
        if not self.guard._studies:
            raise SearchStopped(
                "the guard holds no data here: it was released, or sent to a worker process; "
                "for n_jobs, use threads: with joblib.parallel_config(backend='threading')"
            )
        query = (self.measure or (Accuracy if is_classifier(estimator) else R2))(
            estimator, **self.options
        )
        try:
            answer = self.guard.query(query)
        except (BudgetExhausted, LedgerError) as error:
            raise SearchStopped(str(error)) from error
        self.answers.append(answer)
        return float(answer) if query.greater_is_better else -float(answer)

    def __deepcopy__(self, _: object) -> Self:
        return self
