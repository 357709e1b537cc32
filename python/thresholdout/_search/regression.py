"""The model that `stepwise` returns."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _core
from .._data.dataset import Dataset
from .._data.models import Model
from .._data.names import Names
from .._data.table import Table
from .._support import counted, frame, plots, text_table
from .._types import Floats
from .fit import Fit, Term, multiply

if TYPE_CHECKING:
    import pandas as pd


class Step(NamedTuple):
    term: str
    outcome: str  # forced, entered or refused
    p: float
    F: float
    sum_of_squares: float
    rss: float


def term_name(term: Term, names: Names) -> str:
    return " * ".join(names[column] for column in term)


class Terms(Model):
    """Least-squares fits to the first terms of one search. It holds no rows."""

    _fits_target = True

    def __init__(self, fit: Fit) -> None:
        data = fit.data
        self._terms = [candidate.term for candidate in fit.entered]
        self._schema, self._known, self._adjustment = data._schema, data._names, data._adjustment
        self._columns = sorted({column for term in self._terms for column in term})
        self._fill = np.array([fit.fill[column] for column in self._columns])
        self.cutoff, self._mean = data._response.cutoff, data._response.numbers.mean()
        self._centre = np.array([0.0] * len(self._adjustment.names) + [c.mean for c in fit.entered])
        # With the target as its last column, the triangle holds every nested fit.
        self._triangle = fit.triangle()
        self._fit([len(self._terms)])

    def _fit(self, sizes: list[int]) -> None:
        covariates = len(self._adjustment.names)
        slopes = np.zeros((len(self._centre), len(sizes)))
        for at, size in enumerate(sizes):
            used = covariates + size
            slopes[:used, at] = np.linalg.solve(
                self._triangle[:used, :used], self._triangle[:used, -1]
            )
        self._intercepts, self._slopes = self._mean - self._centre @ slopes, slopes[covariates:]
        self._covariates = (self._adjustment, slopes[:covariates]) if covariates else None
        self.names = [counted(size, "term") for size in sizes]

    def _values(self, data: Dataset) -> Floats:
        columns: Any = self._columns
        if (
            self._schema is not None
            and data._table is None
            and data.shape[1] == len(self._schema.numeric)
            and not self._schema.levels
        ):
            data = Dataset(Table(self._schema.numeric, data.take(np.arange(data.shape[1])), {}))
        if self._schema is None and self._known.given is not None and data._table is not None:
            columns = [self._known[column] for column in columns]
        elif (data := data._encoded(self._schema)).shape[1] != self._known.count:
            wanted = "a data frame" if self._schema else f"{self._known.count:,} columns"
            raise ValueError(
                f"the model was fitted on {wanted}, and X has {data.shape[1]:,} columns"
            )
        cells = data.take(columns)
        return multiply(np.where(np.isnan(cells), self._fill, cells), self._columns, self._terms)

    def _scores(self, data: Dataset, train: Dataset | None) -> Floats:
        return self._adjusted(self._values(data) @ self._slopes + self._intercepts, data)


class Regression(Terms):
    """A least-squares fit to the terms of a forward search.

    The p-values of `coefficients` and `anova` ignore the search, so they flatter the model.
    """

    def __init__(self, fit: Fit, steps: list[Step], candidates: int) -> None:
        super().__init__(fit)
        data = fit.data
        self.terms = [term_name(term, data._names) for term in self._terms]
        """In order of entry."""
        self.added = [step.term for step in steps if step.outcome == "entered"]
        """The terms that the search added to the forced ones."""
        self.candidates, self.rows, self.target = candidates, len(data), data.traits[0]
        self.intercept, self.coef = float(self._intercepts[0]), self._slopes[:, 0]
        self._steps = steps
        self._total = float(np.square(self._triangle[:, -1]).sum())
        self._rss = float(np.square(self._triangle[len(self._centre) :, -1]).sum())
        self._freedom = self.rows - 1 - len(self._centre)
        self._variance = max(self._rss / self._freedom, 1e-32 * self._total)
        self.r2 = 1 - self._rss / self._total
        self.rmse = math.sqrt(self._variance)

    def nested(self) -> Model:
        """The fits to the first 0, 1, 2, ... terms, as one model with a score for each."""
        return self._sized(list(range(len(self.terms) + 1)), single=False)

    def first(self, size: int) -> Model:
        """The fit to the first `size` terms."""
        if size not in range(len(self.terms) + 1):
            raise ValueError(
                f"the model has {counted(len(self.terms), 'term')}, so size cannot be {size!r}"
            )
        return self._sized([size], single=True)

    def _sized(self, sizes: list[int], *, single: bool) -> Model:
        model = object.__new__(Terms)
        vars(model).update(vars(self), _single=single)
        model._fit(sizes)
        return model

    def _history(self) -> dict[str, Any]:
        columns: dict[str, Any] = {
            field: [getattr(step, field) for step in self._steps] for field in Step._fields
        }
        number, rss = np.arange(1, len(self._steps) + 1), np.array(columns["rss"])
        fitted = 1 + len(self._adjustment.names) + number
        return {
            "step": number,
            **columns,
            "r2": 1 - rss / self._total,
            "cp": rss / self._variance - self.rows + 2 * fitted,
        }

    @property
    def history(self) -> "pd.DataFrame":
        """Each step, and last the best term that was refused. Cp uses the final fit's variance."""
        return frame(self._history())

    def _coefficients(self) -> dict[str, Any]:
        inverse = np.linalg.inv(self._triangle[: len(self._centre), :-1])
        spreads = np.square(inverse).sum(axis=1)[len(self._adjustment.names) :]
        se = np.sqrt(
            self._variance
            * np.append(1 / self.rows + np.square(self._centre @ inverse).sum(), spreads)
        )
        coef = np.append(self.intercept, self.coef)
        p = np.exp(_core.student_log_p(coef / se, self._freedom))
        return {
            "term": ["(Intercept)", *self.terms],
            "coef": coef,
            "se": se,
            "t": coef / se,
            "p": p,
        }

    @property
    def coefficients(self) -> "pd.DataFrame":
        """With covariates, the intercept is at their means."""
        return frame(self._coefficients())

    @property
    def anova(self) -> "pd.DataFrame":
        from scipy.special import fdtrc

        freedom = np.array([len(self._centre), self._freedom, self.rows - 1])
        squares = np.array([self._total - self._rss, self._rss, self._total])
        means = squares / np.where(freedom > 0, freedom, np.nan)
        ratio = np.array([means[0] / self._variance, np.nan, np.nan])
        table = {"df": freedom, "sum_of_squares": squares, "mean_square": means, "F": ratio}
        return frame(
            {
                "source": ["model", "error", "total"],
                **table,
                "p": fdtrc(freedom[0], self._freedom, ratio),
            }
        )

    @property
    def summary(self) -> dict[str, float]:
        adjusted = 1 - self._variance * (self.rows - 1) / self._total
        sizes = {"rows": self.rows, "candidates": self.candidates, "terms": len(self.terms)}
        return {
            **sizes,
            "r2": self.r2,
            "adjusted_r2": adjusted,
            "rmse": self.rmse,
            "mean": float(self._mean),
        }

    def plot(self) -> Any:
        """The training R2, step by step."""
        return plots().steps(self._history())

    def __repr__(self) -> str:
        forced = len(self.terms) - len(self.added)
        lines = [
            f"{self.target!r} on {counted(len(self.terms), 'term')} of "
            f"{counted(self.candidates, 'candidate')}, "
            f"{counted(self.rows, 'row')}: R2 {self.r2:.4f}, RMSE {self.rmse:.4g}"
        ]
        if forced:
            lines.append(
                f"The search added {counted(len(self.added), 'term')} to the {forced} forced."
            )
        lines.append(text_table(self._coefficients()))
        if self._steps and self._steps[-1].outcome == "refused":
            lines.append(
                f"Next best, refused: {self._steps[-1].term} (p = {self._steps[-1].p:.2g})"
            )
        return "\n".join(lines)
