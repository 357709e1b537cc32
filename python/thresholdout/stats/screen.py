"""Screening: every column against the target, one at a time."""

import math
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.dataset import Dataset
from ..data.names import Names
from ..data.preprocessor import Training
from ..data.variants import Sites, Variants
from ..io.write import write_table
from ..support.arrays import Array, Flags, Floats, Indices
from ..support.caching import cached_property
from ..support.checks import fraction, whole_number
from ..support.text import counted, data_frame, listed, text_table
from .polygenic import Chosen, Score, fit_score, thinned
from .scan import Scan, scan

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# The fields that depend on the target.
STATISTICS = ("effect", "se", "t", "p", "log10_p")


def screen(data: Dataset) -> "Screen | Screens":
    """Regress the target on each column in turn, given the covariates, in one pass.

    Each column is tested on the rows where it is observed. A target of more than two text labels
    is taken for classes, and gets a one-way F test.

    Parameters
    ----------
    data : Dataset
        The training rows.

    Returns
    -------
    Screen or Screens
        For several traits, a mapping with a `Screen` for each.

    Examples
    --------
    >>> import thresholdout as th
    >>> sorted(th.screen(th.simulate()).bonferroni().names)
    ['x0', 'x1']
    """
    screens = _screens(Training.fit(data, "screen"))
    return screens[0] if len(screens) == 1 else Screens(screens)


def screen_one(data: Dataset) -> "Screen":
    """Screen data that has one trait."""
    (found,) = _screens(Training.fit(data, "screen"))
    return found


def _screens(train: Training) -> "list[Screen]":
    return [Screen(own) for own in scan(train)]


class Screen:
    """The result of `screen`: arrays with one entry a column.

    A column that was skipped has NaN, and is never ranked. A screen can stand wherever columns are
    wanted, as in `guard.confirm` or `X[:, found.top(9)]`. For a target of several classes, `f` and
    `p` test them all; `effect`, `se`, `t` and `r` are of the class `label` against the rest.

    Attributes
    ----------
    trait : str
        The name of the target.
    rows : int
        The number of rows that have it.
    dropped_covariates : list of str
        The covariates that were redundant.

    Examples
    --------
    >>> import thresholdout as th
    >>> found = th.screen(th.simulate())
    >>> found.effect[:2].round().tolist(), bool(found.p[0] < 1e-100)
    ([1.0, 1.0], True)
    """

    def __init__(self, scan: Scan, chosen: Indices | None = None, *, picked: bool = False) -> None:
        self._scan = scan
        self._chosen = chosen
        self._picked = picked
        self.trait, self.files = scan.trait, scan.files
        self.rows = scan.rows
        self.dropped_covariates = scan.dropped

    @property
    def variants(self) -> Variants:
        """All the columns that were scanned, which `index` counts among."""
        return self._scan.variants

    def is_ranking_of(self, train: Dataset) -> bool:
        """Tell whether exactly these rows chose the columns, so that no holdout had a say."""
        kept = self._scan.kept
        return (
            kept is not None
            and not self._picked
            and kept.samples.origin is train.samples.origin
            and kept.design.width == train.shape[1]
            and np.array_equal(kept.data.rows, train.rows)
        )

    def _pick(self, values: Array) -> Array:
        return values if self._chosen is None else values[self._chosen]

    @property
    def index(self) -> Indices:
        """The column numbers."""
        return np.arange(len(self)) if self._chosen is None else self._chosen

    @cached_property
    def names(self) -> Array:
        """The column names."""
        return self.variants.of(self._chosen)

    @property
    def t(self) -> Floats:
        """The t statistic."""
        return self._pick(self._scan.fit.t)

    @property
    def n(self) -> Indices:
        """The number of rows that the column was tested on."""
        return self._pick(self._scan.fit.n).astype(np.int64)

    @property
    def f(self) -> Floats:
        """The F statistic: of all classes if there are several, and else the square of `t`."""
        contrasts = self._scan.contrasts
        return self.t**2 if contrasts is None else self._pick(contrasts.f)

    @property
    def label(self) -> Array:
        """For a target of several classes, the one that stands out most."""
        if self._scan.contrasts is None:
            raise AttributeError("only a target of several classes has a label for each column")
        return self._pick(self._scan.contrasts.label)

    @property
    def _stored_per_copy(self) -> Floats:
        return self._pick(self._scan.stored_per_copy)

    @property
    def _total_degrees(self) -> Floats:
        """The trait's sum of squares after the covariates, over the variance of the errors."""
        return self._pick(self._scan.fit.degrees_of_freedom) + self.t**2

    @property
    def se(self) -> Floats:
        """The standard error of `effect`."""
        fit = self._scan.fit
        ratio = self._pick(fit.trait_spread) / self._pick(fit.spread)
        return np.sqrt(ratio / self._total_degrees) * self._stored_per_copy

    @property
    def effect(self) -> Floats:
        """The least-squares slope."""
        return self.t * self.se

    @property
    def r(self) -> Floats:
        """The correlation with the target, given the covariates."""
        return self.t / np.sqrt(self._total_degrees)

    @property
    def p(self) -> Floats:
        """The two-sided p: the classical one, unless the data puts that test in doubt."""
        return np.exp(self._log_p)

    @property
    def log10_p(self) -> Floats:
        """The logarithm of `p`, which does not underflow."""
        return self._log_p / math.log(10)

    @property
    def _log_p(self) -> Floats:
        return self._scan.log_p if self._chosen is None else self._scan.log_p_of(self._chosen)

    @property
    def mean(self) -> Floats:
        """The mean of the cells that are present."""
        return np.where(self.n > 0, self._pick(self._scan.fit.mean), np.nan) / self._stored_per_copy

    @property
    def missing(self) -> Floats:
        """The share of cells that are missing."""
        return 1 - self.n / self._pick(self._scan.eligible)

    @property
    def frequency(self) -> Floats:
        """For genotypes, the frequency of the counted allele."""
        return self._pick(self._scan.frequency)

    @property
    def allele(self) -> Array:
        """For a PLINK file, the counted allele: the fifth column of the .bim."""
        if self.variants.sites is None:
            raise AttributeError("only data from a PLINK file has alleles")
        return self._sites("allele")["allele"]

    def _sites(self, *fields: str) -> dict[str, Array]:
        sites, count = self.variants.sites, self.variants.count
        return {
            field: Names(count, getattr(sites, field)).of(self._chosen) for field in fields if sites
        }

    @property
    def constant(self) -> Flags:
        """Whether the column has only one value."""
        return np.asarray(self._pick(self._scan.fit.varies) <= 0)

    @property
    def skipped(self) -> Array:
        """Why each column was not tested, or "" if it was."""
        fit = self._scan.fit
        reasons = {
            "all missing": self.n == 0,
            "constant": self.constant,
            "collinear with covariates": self._pick(fit.collinear),
            "too few rows": self._pick(fit.degrees_of_freedom) < 1,
            "target constant on its rows": np.isnan(self.t),
        }
        first = np.argmax([*reasons.values(), np.ones(len(self), bool)], axis=0)
        return np.asarray(np.array([*reasons, ""], object)[first])

    def top(self, count: int, *, max_r2: float | None = None) -> "Screen":
        """Return the most significant columns, in order.

        Parameters
        ----------
        count : int
            How many.
        max_r2 : float, optional
            Pass over a column whose squared correlation with one already taken is greater, as for
            variants in linkage.

        Returns
        -------
        Screen

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> sorted(found.top(2).names)
        ['x0', 'x1']
        """
        count = whole_number(count, "count")
        if max_r2 is None:
            chosen = self._ranked(count)
        else:
            chosen = thinned(
                self._scan.train.design, self._ranked(len(self)), count, fraction(max_r2, "max_r2")
            )
        return Screen(self._scan, chosen, picked=self._picked)

    def select(self, columns: Any) -> "Screen":
        """Return the results of columns that you pick, in that order.

        Such a list may have seen the holdout, so `confirm` gives it less power than one from `top`.

        Parameters
        ----------
        columns : names, numbers or mask
            Among all that were scanned.

        Returns
        -------
        Screen

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.select(["x7", "x0"]).index.tolist()
        [7, 0]
        """
        return Screen(self._scan, self.variants.resolve(columns), picked=True)

    def _ranked(self, count: int) -> Indices:
        return self._scan.ranked(self.index, count)

    def bonferroni(self, alpha: float = 0.05) -> "Screen":
        """Return the columns with p at most `alpha` over the number of all columns tested.

        Parameters
        ----------
        alpha : float
            The chance of any false discovery.

        Returns
        -------
        Screen

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> len(found.bonferroni(0.01))
        2
        """
        return self._at_most(math.log(fraction(alpha, "alpha") / max(len(self._tested_log_p()), 1)))

    def benjamini_hochberg(self, alpha: float = 0.05) -> "Screen":
        """Return the columns that hold the false discovery rate among all columns tested.

        Parameters
        ----------
        alpha : float
            The false discovery rate.

        Returns
        -------
        Screen

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> len(found.benjamini_hochberg(0.01))
        2
        """
        ordered = np.sort(self._tested_log_p())
        line = np.log(
            fraction(alpha, "alpha") * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)
        )
        return self._at_most(ordered[ordered <= line].max(initial=-np.inf))

    def _tested_log_p(self) -> Floats:
        return np.asarray(self._scan.log_p[~np.isnan(self._scan.log_p)])

    def _at_most(self, log_p: float) -> "Screen":
        return self.top(int(np.count_nonzero(self._log_p <= log_p)))

    def score(self, sizes: Any = None, *, max_r2: float | None = None, folds: int = 5) -> Score:
        """Build polygenic scores: sums of the top columns, each weighted by its effect.

        The effects of columns that were picked for their size are too large. So the screen is
        redone in folds, and the out-of-fold scores set the scale, and a guard's guess.

        Parameters
        ----------
        sizes : int or sequence of int, optional
            The number of columns in each score; by default all of this screen's.
        max_r2 : float, optional
            As for `top`.
        folds : int
            The number of folds.

        Returns
        -------
        Score
            A `Linear` that predicts the target, and can `write` its weights.

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.score([2, 5]).names
        ['top_2', 'top_5']
        """
        wanted = [
            whole_number(size, "a size")
            for size in np.atleast_1d(len(self) if sizes is None else sizes).tolist()
        ]
        if not wanted:
            raise ValueError("the list of sizes is empty")

        def choose(found: Screen) -> Chosen:
            top = found.top(max(wanted), max_r2=max_r2)
            # A score weighs the cells as they are stored.
            stored = self._scan.stored_per_copy[top.index]
            return Chosen(top.index, top.effect / stored, top.mean * stored)

        return fit_score(
            self._scan.train,
            choose(self),
            lambda rows: choose(_screens(rows)[0]),
            wanted,
            folds,
            single=np.ndim(sizes) == 0,
        )

    def __len__(self) -> int:
        """Return the number of columns."""
        return len(self.t)

    def __iter__(self) -> Iterator[int]:
        """Yield the column numbers."""
        return map(int, self.index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Indices:
        """Return the column numbers."""
        return np.array(self.index, dtype=dtype, copy=copy)

    def table(self) -> dict[str, Array]:
        """Return the columns of the table that `write` writes."""
        about = self._sites(*Sites._fields)
        about |= {"frequency": self.frequency} if about else {"mean": self.mean}
        classes = ("label", "f") if self._scan.contrasts else ()
        fields = ("missing", *classes, *STATISTICS, "skipped")
        return {"name": self.names, **about, **{field: getattr(self, field) for field in fields}}

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each column.

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.to_frame().shape
        (10, 10)
        """
        table = data_frame({"index": self.index, **self.table()})
        return table.astype({"position": np.int64}) if self.variants.sites else table

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each column.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs. It appears whole or not at all.

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.write("hits.tsv")
        """
        write_table(path, self.table(), self.files)

    def plot(self) -> "Figure":
        """Draw Manhattan and QQ plots.

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.plot().savefig("hits.png")
        """
        from .. import plot

        place = self._sites("chromosome", "position")
        return plot.screen(self.index, self.log10_p, len(self._tested_log_p()), self.trait, **place)

    def __repr__(self) -> str:
        """Describe the scan, and show its top columns."""
        title = (
            f"{counted(len(self), 'column')} against {self.trait!r}, on {counted(self.rows, 'row')}"
        )
        if self._scan.higher is not None:
            title += f"; a positive effect goes with {self._scan.higher!r}"
        if skipped := int(np.isnan(self.t).sum()):
            title += f"; {skipped:,} skipped"
        if self.dropped_covariates:
            title += f"; redundant covariates dropped: {listed(self.dropped_covariates)}"
        top = self.top(10)
        fields = ("label", "f", "p") if self._scan.contrasts else ("effect", "se", "t", "p")
        shown = {"name": top.names, **{field: getattr(top, field) for field in fields}}
        return f"{title}\n{text_table(shown, len(self))}"


class Screens(Mapping[str, Screen]):
    """One `Screen` for each trait, by name or number. Its arrays have one column a trait."""

    def __init__(self, screens: list[Screen]) -> None:
        self._screens = {found.trait: found for found in screens}

    def __getitem__(self, trait: str | int) -> Screen:
        """Return one trait's screen."""
        return self._screens[trait if isinstance(trait, str) else list(self)[trait]]

    def __iter__(self) -> Iterator[str]:
        """Yield the names of the traits."""
        return iter(self._screens)

    def __len__(self) -> int:
        """Return the number of traits."""
        return len(self._screens)

    def __getattr__(self, field: str) -> Array:
        """Return a field of every screen, with one column a trait."""
        if field in ("index", "names"):
            return np.asarray(getattr(self[0], field))
        if field in (*STATISTICS, "r", "f", "n"):
            return np.column_stack([getattr(found, field) for found in self.values()])
        raise AttributeError(f"there are several traits, so choose one first: found[trait].{field}")

    def table(self) -> dict[str, Array]:
        """Return the columns of the table that `write` writes."""
        tables = [
            {"trait": np.full(len(found), trait, object), **found.table()}
            for trait, found in self.items()
        ]
        fields = [field for field in tables[0] if all(field in table for table in tables)]
        return {field: np.concatenate([table[field] for table in tables]) for field in fields}

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each trait and column."""
        import pandas as pd

        tables = {trait: found.to_frame() for trait, found in self.items()}
        return pd.concat(tables, names=["trait"]).reset_index(0).reset_index(drop=True)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each trait and column."""
        write_table(path, self.table(), self[0].files)

    def __repr__(self) -> str:
        """Show each screen."""
        return "\n\n".join(map(repr, self.values()))
