"""Estimators, a search and a scorer for scikit-learn."""

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np

from .data.dataset import Dataset
from .data.encoding import Encoding
from .data.features import Tabular
from .data.frames import UserFrame, is_frame
from .data.names import Names
from .data.provenance import Provenance
from .data.register import OPEN_GUARDS
from .data.vectors import as_vector
from .guard.errors import BudgetExhausted, LedgerError
from .guard.results import Answers
from .guard.thresholdout import Thresholdout
from .queries.base import Query
from .queries.classes import Accuracy
from .queries.losses import R2
from .queries.measure import Measure
from .stats.classes import codes_as_labels
from .stats.screen import Screen, screen_one
from .stats.stepwise import stepwise
from .support.arrays import Array, Flags, Floats
from .support.checks import extra
from .support.progress import showing

with extra("sklearn"):
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        MetaEstimatorMixin,
        RegressorMixin,
        clone,
        is_classifier,
    )
    from sklearn.feature_selection import SelectorMixin
    from sklearn.model_selection import ParameterGrid, ParameterSampler
    from sklearn.utils import Tags
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.parallel import Parallel, delayed
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

__all__ = [
    "GuardScorer",
    "GuardSearch",
    "ScreenSelector",
    "SearchStopped",
    "StepwiseClassifier",
    "StepwiseRegressor",
]

# A linear probability is trusted down to this, and bent below it so as never to reach 0.
LEAST_LINEAR = 0.01
# What a search takes from its winner.
DELEGATED = (
    "predict",
    "predict_proba",
    "decision_function",
    "classes_",
    "feature_names_in_",
    "n_features_in_",
)
_ACCEPTED = {"accept_sparse": ("csr", "csc"), "ensure_all_finite": "allow-nan"}


class _Estimator(BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _validated(self, X: Any, y: Any) -> tuple[Any, Array]:
        if is_frame(X):  # It may hold text.
            X, y = validate_data(self, X, y, skip_check_array=True)
            return X, column_or_1d(y, warn=True)
        X, y = validate_data(self, X, y, ensure_min_samples=2, **_ACCEPTED)
        return X, y


class _Stepwise(_Estimator):
    """What the regressor and the classifier share."""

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

    def _search(self, X: Any, y: Array) -> Self:
        self.model_ = stepwise(Dataset(X, y), **self.get_params())
        return self

    def _fitted(self, X: Any) -> Floats:
        check_is_fitted(self)
        options = {"skip_check_array": True} if is_frame(X) else _ACCEPTED
        return self.model_.predict(validate_data(self, X, reset=False, **options))


class StepwiseRegressor(RegressorMixin, _Stepwise):  # type: ignore[misc]
    """Forward selection and least squares.

    Parameters
    ----------
    interactions, test, alpha, max_terms, force
        As for `thresholdout.stepwise`.

    Attributes
    ----------
    coef_ : ndarray
        The slope of each column of `X`, which is 0 if it was not chosen or is text. Those of any
        other terms follow: levels of text, indicators of missing cells, and products.
    intercept_ : float
        The intercept.
    terms_ : list of str
        The name of each entry of `coef_`.
    model_ : Regression
        The fitted model.

    Examples
    --------
    >>> import thresholdout as th
    >>> from thresholdout.sklearn import StepwiseRegressor
    >>> data = th.simulate()
    >>> StepwiseRegressor().fit(data.X, data.y).coef_[:4].round().tolist()
    [1.0, 1.0, 0.0, 0.0]
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Search for terms, and fit them."""
        X, y = self._validated(X, y)
        model = self._search(X, y.astype(np.float64)).model_
        names = UserFrame(X).names if is_frame(X) else Names(X.shape[1]).of().tolist()
        slopes = dict.fromkeys(names, 0.0) | dict(zip(model.terms, model.coef, strict=True))
        self.terms_, self.coef_ = list(slopes), np.array(list(slopes.values()))
        self.intercept_ = model.intercept
        return self

    def predict(self, X: Any) -> Floats:
        """Return the fitted value of each row."""
        return self._fitted(X)


class StepwiseClassifier(ClassifierMixin, _Stepwise):  # type: ignore[misc]
    """Forward selection and least squares on two labels: a linear probability model.

    Parameters
    ----------
    interactions, test, alpha, max_terms, force
        As for `thresholdout.stepwise`.

    Attributes
    ----------
    model_ : Regression
        The fitted model.

    Examples
    --------
    >>> import thresholdout as th
    >>> from thresholdout.sklearn import StepwiseClassifier
    >>> data = th.simulate(binary=True)
    >>> round(StepwiseClassifier().fit(data.X, data.y).score(data.X, data.y), 1)
    0.8
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Search for terms, and fit them."""
        X, y = self._validated(X, y)
        check_classification_targets(y)
        self.classes_, coded = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} class(es)"
            )
        return self._search(X, coded)

    def decision_function(self, X: Any) -> Floats:
        """Return a score that is positive for the higher label."""
        return self._fitted(X) - 0.5

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each label."""
        # Bending the line near 0 and 1, rather than cutting it, keeps the order of rows.
        fitted, edge = self._fitted(X), LEAST_LINEAR
        tail = edge**2 / (2 * edge - np.minimum(np.minimum(fitted, 1 - fitted), edge))
        higher = np.where(fitted < edge, tail, np.where(fitted > 1 - edge, 1 - tail, fitted))
        return np.column_stack([1 - higher, higher])

    def predict(self, X: Any) -> Array:
        """Return the likelier label."""
        higher = self.decision_function(X) > 0
        return np.asarray(self.classes_[higher.astype(int)])

    def __sklearn_tags__(self) -> Tags:
        """Say that it takes two labels only."""
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class ScreenSelector(SelectorMixin, _Estimator):  # type: ignore[misc]
    """Keeps the top columns of a screen.

    As elsewhere in scikit-learn, a target of a few whole numbers (up to 32) is taken for classes.
    A frame's column of text is as strong as its strongest level, with p times its count of levels.

    Parameters
    ----------
    k : int or None
        How many; with None, those that pass `rule`.
    rule : {"bonferroni", "benjamini_hochberg"}
        The correction for testing many columns.
    alpha : float
        Its level.

    Examples
    --------
    >>> import thresholdout as th
    >>> from thresholdout.sklearn import ScreenSelector
    >>> data = th.simulate()
    >>> ScreenSelector(2).fit(data.X, data.y).get_support(indices=True).tolist()
    [0, 1]
    """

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
        """Screen the columns."""
        if self.rule not in ("bonferroni", "benjamini_hochberg"):
            raise ValueError(
                f"rule must be 'bonferroni' or 'benjamini_hochberg', not {self.rule!r}"
            )
        if has_text := _has_text(X):
            X, y = self._validated(X, y)
        else:  # The scan finds infinity itself, without a pass of its own.
            options = {**_ACCEPTED, "ensure_all_finite": False}
            X, y = validate_data(self, X, y, ensure_min_samples=3, **options)
        data = Dataset(X, codes_as_labels(as_vector(y)))
        found, self.provenance_ = screen_one(data), Provenance.of(data)
        chosen = getattr(found, self.rule)(self.alpha) if self.k is None else found.top(self.k)
        self.scores_, self.selected_ = np.sqrt(found.f), chosen.index
        if has_text:
            self._join_levels(data, found)
        return self

    def _join_levels(self, data: Dataset, found: Screen) -> None:
        """Turn the results of the matrix's columns into those of the frame's."""
        assert isinstance(data.features, Tabular)
        table = data.features.table
        places = {name: at for at, name in enumerate(table.names)}
        sources = np.array(
            [places[name] for name in Encoding.fit(table, data.features.rows).sources()]
        )
        scores, log_p = np.full((2, len(places)), np.nan)
        np.fmax.at(scores, sources, self.scores_)
        np.fmin.at(log_p, sources, found.log10_p + np.log10(np.bincount(sources)[sources]))
        ranked = np.argsort(log_p, kind="stable")[: np.count_nonzero(~np.isnan(log_p))]
        passed = ranked[np.isin(ranked, sources[self.selected_])]
        self.scores_, self.selected_ = scores, passed if self.k is None else ranked[: self.k]

    def transform(self, X: Any) -> Any:
        """Keep the selected columns. A frame with text stays a frame, with its dtypes."""
        if not _has_text(X):
            return super().transform(X)
        kept, frame = self.get_support(indices=True), UserFrame(X)
        validate_data(self, X, reset=False, skip_check_array=True)
        return frame.part(None, [frame.names[at] for at in kept])

    @property
    def provenance(self) -> Provenance | None:
        """The rows of the fit, by which a guard refuses a pipeline that has seen its holdout."""
        return getattr(self, "provenance_", None)

    def _get_support_mask(self) -> Flags:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)


def _has_text(X: Any) -> bool:
    return is_frame(X) and (frame := UserFrame(X)).numbers(frame.names) is None


class SearchStopped(BaseException):
    """The guard cannot score. Were this an `Exception`, `error_score` would swallow it.

    Examples
    --------
    >>> import thresholdout as th
    >>> from thresholdout.sklearn import GuardScorer, SearchStopped, StepwiseRegressor
    >>> train, holdout = th.simulate().split()
    >>> scorer = GuardScorer(th.Thresholdout(train, holdout, th.Budget(queries=0)))
    >>> try:
    ...     scorer(StepwiseRegressor().fit(train.X, train.y))
    ... except SearchStopped as error:
    ...     print(error)
    all 0 queries of the budget are spent
    """


class _AllTrainingRows:
    """One split, which refuses any data but the guard's training set."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def get_n_splits(self, *_: Any, **__: Any) -> int:
        return 1

    def split(self, X: Any, y: Any = None, *_: Any, **__: Any) -> list[tuple[Array, Array]]:
        if np.shape(X)[0] != self.rows:
            raise ValueError(
                f"the guard has {self.rows:,} training rows, and the search was given "
                f"{np.shape(X)[0]:,}; fit it on train.X and train.y, or it will see the holdout"
            )
        if is_frame(X) or (
            np.ndim(X) == 2 and np.dtype(getattr(X, "dtype", object)).kind in "biuf"
        ):
            OPEN_GUARDS.require_free(Dataset(X, y), "the search")
        return [(np.arange(self.rows),) * 2]


class GuardScorer:
    """Scores an estimator on a guard's holdout, whatever rows the search passes to it.

    Each candidate costs a query, so to choose among many, `GuardSearch` is far cheaper.

    Give the search `cv=scorer.cv`, and fit it on `train.X` or `train.frame`, and `train.y`.

    Parameters
    ----------
    guard : Thresholdout
        The guard to ask.
    measure : measure class, optional
        Such as `th.AUC`; by default accuracy for a classifier and R2 for a regressor. A loss is
        negated, as scikit-learn expects.
    **options
        For the measure, such as `out_of_fold=5`.

    Attributes
    ----------
    answers : list of Answers
        Every answer so far, with its interval.
    cv : splitter
        One split, of all the training rows.

    Examples
    --------
    >>> import thresholdout as th
    >>> from thresholdout.sklearn import GuardScorer, StepwiseRegressor
    >>> from sklearn.model_selection import GridSearchCV
    >>> train, holdout = th.simulate().split()
    >>> scorer = GuardScorer(th.Thresholdout(train, holdout))
    >>> grid = {"max_terms": [1, 2]}
    >>> search = GridSearchCV(StepwiseRegressor(), grid, scoring=scorer, cv=scorer.cv)
    >>> search.fit(train.X, train.y).best_params_
    {'max_terms': 2}
    """

    def __init__(
        self, guard: Thresholdout, measure: Callable[..., Query] | None = None, **options: Any
    ) -> None:
        _require_measure(measure)
        self.guard, self.measure, self.options = guard, measure, options
        self.answers: list[Answers] = []
        self.cv = _AllTrainingRows(len(guard.train))

    def __call__(self, estimator: Any, X: Any = None, y: Any = None) -> float:
        """Return the guard's answer for a fitted estimator."""
        if not self.guard.is_open:
            raise SearchStopped(
                "the guard holds no data here: it was released, or sent to a worker process; "
                "for n_jobs, use threads: with joblib.parallel_config(backend='threading')"
            )
        query = (self.measure or _usual_measure(estimator))(estimator, **self.options)
        try:
            answer = self.guard.query(query)
        except (BudgetExhausted, LedgerError) as error:
            raise SearchStopped(str(error)) from error
        self.answers.append(answer)
        return float(answer) if query.greater_is_better else -float(answer)

    def __deepcopy__(self, _: object) -> Self:
        """Return the same scorer, so that a clone of the search charges the same guard."""
        return self


class GuardSearch(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits an estimator at each of some settings, and chooses among them on a guard's holdout.

    It calls `Thresholdout.select` once, so it picks as a plain holdout would.

    Parameters
    ----------
    estimator : estimator
        To clone and fit.
    param_grid : dict, or list of dicts
        As for `GridSearchCV`. With `n_iter`, as for `RandomizedSearchCV`.
    guard : Thresholdout
        The guard to ask.
    measure : measure class, optional
        Such as `th.AUC`; by default accuracy for a classifier and R2 for a regressor.
    n_iter : int, optional
        Try this many settings at random, and not all.
    random_state : int
        Fixes those settings.
    n_jobs : int, optional
        The fits to run at once. The guard stays in this process.

    Attributes
    ----------
    choice_ : Choice
        With the winner's value and interval.
    best_estimator_, best_params_, best_index_
        As for `GridSearchCV`. The estimator is fitted on the training rows.
    best_score_ : float
        The winner's value. A loss is negated, as scikit-learn expects.

    Examples
    --------
    >>> import thresholdout as th
    >>> from thresholdout.sklearn import GuardSearch, StepwiseRegressor
    >>> guard = th.Thresholdout(*th.simulate().split())
    >>> GuardSearch(StepwiseRegressor(), {"max_terms": [1, 2]}, guard).fit().best_params_
    {'max_terms': 2}
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        guard: Thresholdout,
        measure: Callable[..., Measure] | None = None,
        *,
        n_iter: int | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator, self.param_grid, self.guard = estimator, param_grid, guard
        self.measure, self.n_iter, self.random_state = measure, n_iter, random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any = None, y: Any = None, **fit_params: Any) -> Self:
        """Fit every setting, and choose.

        Parameters
        ----------
        X, y : optional
            The training rows, in the form that the estimator takes. By default they are the guard's
            `train.frame`, or `train.X` for a matrix, and `train.y`.
        **fit_params
            For the estimator's `fit`.

        Examples
        --------
        >>> import thresholdout as th
        >>> from sklearn.linear_model import Ridge
        >>> from thresholdout.sklearn import GuardSearch
        >>> train, holdout = th.simulate().split()
        >>> search = GuardSearch(Ridge(), {"alpha": [1, 1e4]}, th.Thresholdout(train, holdout))
        >>> search.fit(train.X, train.y).best_index_
        0
        """
        _require_measure(self.measure)
        train = self.guard.train
        y = train.y if y is None else y
        if X is None:
            X = train.frame if isinstance(train.features, Tabular) else train.X
        else:
            _AllTrainingRows(len(train)).split(X, y)
        settings = list(
            ParameterGrid(self.param_grid)
            if self.n_iter is None
            else ParameterSampler(self.param_grid, self.n_iter, random_state=self.random_state)
        )
        unfitted = (clone(self.estimator).set_params(**clone(own, safe=False)) for own in settings)
        models, fits = [], (delayed(own.fit)(X, y, **fit_params) for own in unfitted)
        with showing("Fitting", steps=len(settings)) as advance:
            for model in Parallel(self.n_jobs, return_as="generator")(fits):
                models.append(model)
                advance()
        measure = (self.measure or _usual_measure(self.estimator))(models)
        self.choice_ = choice = self.guard.select(measure)
        assert choice.index is not None
        self.best_estimator_, self.best_index_ = choice.model, choice.index
        self.best_params_ = settings[choice.index]
        self.best_score_ = choice.value if measure.greater_is_better else -choice.value
        return self

    def __getattr__(self, name: str) -> Any:
        """Predict as the winner does."""
        if name in DELEGATED and "best_estimator_" in vars(self):
            return getattr(self.best_estimator_, name)
        raise AttributeError(
            f"GuardSearch has no {name!r}" + "; fit it first" * (name in DELEGATED)
        )


def _require_measure(measure: Any) -> None:
    if measure is not None and not callable(measure):
        raise TypeError(f"measure must be one like th.R2 or th.AUC, not {measure!r}")


def _usual_measure(estimator: Any) -> type[Measure]:
    return Accuracy if is_classifier(estimator) else R2
