"""The model that `stepwise` returns."""

import math
import os
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from typing_extensions import override

from .. import _core
from ..data.covariates import CovariateBasis
from ..data.features import Design
from ..data.names import Names
from ..data.preprocessor import Preprocessor
from ..data.provenance import Provenance
from ..io.write import write_table
from ..models.base import CovariateEffects, Inputs, LinearTerms, Model
from ..support.arrays import Floats, Indices
from ..support.display import Display, displayed
from ..support.text import counted, data_frame
from .fit import Fit, Term, multiply

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Step(NamedTuple):
    """One line of the history of a search."""

    term: str
    outcome: str  # forced, entered or refused
    p: float
    F: float
    sum_of_squares: float
    rss: float


def term_name(term: Term, names: Names) -> str:
    """Name a column, or a product of columns."""
    return " * ".join(names[column] for column in term)


class Path(NamedTuple):
    """All nested fits of one search. It holds no rows."""

    terms: list[Term]
    inputs: Inputs
    fill: Floats  # for each input column
    basis: CovariateBasis
    centre: Floats  # of each covariate and term
    # R of the QR decomposition. With the target as its last column, it holds every nested fit.
    triangle: Floats
    mean: float
    cutoff: float
    provenance: Provenance

    @staticmethod
    def of(fit: Fit) -> "Path":
        """Keep what a finished search has found."""
        train, terms = fit.train, [candidate.term for candidate in fit.entered]
        columns = sorted({column for term in terms for column in term})
        return Path(
            terms=terms,
            inputs=Inputs.of(train, np.array(columns, np.int64)),
            fill=np.array([fit.fill[column] for column in columns]),
            basis=train.preprocessor.covariates,
            centre=np.array([0.0] * train.basis.shape[1] + [c.mean for c in fit.entered]),
            triangle=fit.triangle(),
            mean=train.response.mean,
            cutoff=train.response.cutoff,
            provenance=Provenance.of(train.data),
        )

    @property
    def covariates(self) -> int:
        """The number of columns that the covariates make."""
        return len(self.centre) - len(self.terms)


class NestedFits(Model):
    """Least-squares fits to the first terms of a path, with one score for each of `sizes`."""

    fits_target = True

    def __init__(self, path: Path, sizes: list[int], *, single: bool) -> None:
        self._path, self.single = path, single
        self.inputs, self.cutoff, self.provenance = path.inputs, path.cutoff, path.provenance
        self.names = [counted(size, "term") for size in sizes]
        slopes = np.zeros((len(path.centre), len(sizes)))
        for at, size in enumerate(sizes):
            used = path.covariates + size
            slopes[:used, at] = np.linalg.solve(
                path.triangle[:used, :used], path.triangle[:used, -1]
            )
        self._intercepts, self._slopes = path.mean - path.centre @ slopes, slopes[path.covariates :]
        if path.covariates:
            self.covariates = CovariateEffects(path.basis, slopes[: path.covariates])

    @override
    def linear_terms(self) -> LinearTerms | None:
        terms = self._path.terms
        if any(
            len(term) > 1 and slopes.any() for term, slopes in zip(terms, self._slopes, strict=True)
        ):
            return None
        weights = np.zeros((len(self.inputs.columns), len(self.names)))
        np.add.at(
            weights, np.searchsorted(self.inputs.columns, [term[0] for term in terms]), self._slopes
        )
        return LinearTerms(weights, self._intercepts, self._path.fill)

    @override
    def _keep(self, at: int) -> None:
        self._intercepts, self._slopes = self._intercepts[[at]], self._slopes[:, [at]]

    @override
    def _column_scores(
        self, design: Design, columns: Indices, preprocessor: Preprocessor | None
    ) -> Floats:
        cells, path = design.take(columns), self._path
        filled = np.where(np.isnan(cells), path.fill, cells)
        return (
            multiply(filled, self.inputs.columns.tolist(), path.terms) @ self._slopes
            + self._intercepts
        )


@displayed
class Regression(NestedFits):
    """The result of `stepwise`: a least-squares fit to the terms of a forward search.

    The p-values of `coefficients` and `anova` ignore the search, so they flatter the model.

    Attributes
    ----------
    terms : list of str
        In order of entry.
    added : list of str
        The terms that the search added to the forced ones.
    coef : ndarray
        One for each term.
    intercept, r2, rmse : float
        Of the fit to the training rows.

    Examples
    --------
    >>> import thresholdout as th
    >>> model = th.stepwise(th.simulate())
    >>> model.coef.round(1).tolist(), round(model.r2, 1)
    ([1.0, 1.0], 0.7)
    """

    def __init__(self, fit: Fit, steps: list[Step], candidates: int) -> None:
        path, train = Path.of(fit), fit.train
        super().__init__(path, [len(path.terms)], single=True)
        self.files = train.data.files
        self.terms = [term_name(term, train.design.variants) for term in path.terms]
        self.added = [step.term for step in steps if step.outcome == "entered"]
        self.candidates, self.rows, self.target = candidates, len(train), train.response.name
        self.intercept, self.coef = float(self._intercepts[0]), self._slopes[:, 0]
        self._steps, self._has_groups = steps, train.samples.groups is not None
        self._total = float(np.square(self._path.triangle[:, -1]).sum())
        self._rss = float(np.square(self._path.triangle[len(self._path.centre) :, -1]).sum())
        self._error_degrees = self.rows - 1 - len(self._path.centre)
        self._variance = max(self._rss / self._error_degrees, 1e-32 * self._total)
        self.r2 = 1 - self._rss / self._total
        self.rmse = math.sqrt(self._variance)

    def nested(self) -> Model:
        """Return the fits to the first 0, 1, 2, ... terms, as one model with a score for each.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.stepwise(th.simulate()).nested().names
        ['0 terms', '1 term', '2 terms']
        """
        return NestedFits(self._path, list(range(len(self.terms) + 1)), single=False)

    def first(self, size: int) -> Model:
        """Return the fit to the first terms.

        Parameters
        ----------
        size : int
            How many.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.stepwise(th.simulate()).first(1).names
        ['1 term']
        """
        if size not in range(len(self.terms) + 1):
            raise ValueError(
                f"the model has {counted(len(self.terms), 'term')}, so size cannot be {size!r}"
            )
        return NestedFits(self._path, [size], single=True)

    def _history(self) -> dict[str, Any]:
        columns: dict[str, Any] = {
            field: [getattr(step, field) for step in self._steps] for field in Step._fields
        }
        number, rss = np.arange(1, len(self._steps) + 1), np.array(columns["rss"])
        fitted = 1 + self._path.covariates + number
        return {
            "step": number,
            **columns,
            "r2": 1 - rss / self._total,
            "cp": rss / self._variance - self.rows + 2 * fitted,
        }

    @property
    def history(self) -> "pd.DataFrame":
        """Each step, and last the best term that was refused. Cp uses the final fit's variance."""
        return data_frame(self._history())

    def _coefficients(self) -> dict[str, Any]:
        inverse = np.linalg.inv(self._path.triangle[: len(self._path.centre), :-1])
        spreads = np.square(inverse).sum(axis=1)[self._path.covariates :]
        se = np.sqrt(
            self._variance
            * np.append(1 / self.rows + np.square(self._path.centre @ inverse).sum(), spreads)
        )
        coef = np.append(self.intercept, self.coef)
        p = np.exp(_core.student_log_p(coef / se, self._error_degrees))
        return {
            "term": ["(Intercept)", *self.terms],
            "coef": coef,
            "se": se,
            "t": coef / se,
            "p": p,
        }

    @property
    def coefficients(self) -> "pd.DataFrame":
        """Each coefficient with its standard error.

        With covariates, the intercept is at their means.
        """
        return data_frame(self._coefficients())

    @property
    def anova(self) -> "pd.DataFrame":
        """The analysis of variance: model, error and total."""
        from scipy.special import fdtrc

        degrees_of_freedom = np.array([len(self._path.centre), self._error_degrees, self.rows - 1])
        squares = np.array([self._total - self._rss, self._rss, self._total])
        means = squares / np.where(degrees_of_freedom > 0, degrees_of_freedom, np.nan)
        ratio = np.array([means[0] / self._variance, np.nan, np.nan])
        table = {
            "df": degrees_of_freedom,
            "sum_of_squares": squares,
            "mean_square": means,
            "F": ratio,
        }
        return data_frame(
            {
                "source": ["model", "error", "total"],
                **table,
                "p": fdtrc(degrees_of_freedom[0], self._error_degrees, ratio),
            }
        )

    @property
    def summary(self) -> dict[str, float]:
        """The sizes of the search, and the measures of its fit."""
        adjusted = 1 - self._variance * (self.rows - 1) / self._total
        sizes = {"rows": self.rows, "candidates": self.candidates, "terms": len(self.terms)}
        return {
            **sizes,
            "r2": self.r2,
            "adjusted_r2": adjusted,
            "rmse": self.rmse,
            "mean": self._path.mean,
        }

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the coefficients as a table.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.stepwise(th.simulate()).write("fit.tsv")
        """
        write_table(path, self._coefficients(), self.files)

    def plot(self) -> "Figure":
        """Draw the training R2, step by step.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.stepwise(th.simulate()).plot().savefig("steps.png")
        """
        from .. import plot

        return plot.steps(self._history())

    def _display(self) -> Display:
        title = (
            f"{self.target!r} on {counted(len(self.terms), 'term')} of "
            f"{counted(self.candidates, 'candidate')}, "
            f"{counted(self.rows, 'row')}: R2 {self.r2:.4f}, RMSE {self.rmse:.4g}"
        )
        if forced := len(self.terms) - len(self.added):
            title += (
                f"\nThe search added {counted(len(self.added), 'term')} to the {forced} forced."
            )
        refused = [step for step in self._steps[-1:] if step.outcome == "refused"]
        notes = [f"Next best, refused: {step.term} (p = {step.p:.2g})" for step in refused]
        notes += [
            "These se and p take the rows as independent, in spite of their groups."
        ] * self._has_groups
        return Display(title, self._coefficients(), notes=notes)
