"""Screening: every column against the target, one at a time."""

import math
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from .._data.association import Association, associate
from .._data.custody import require_free
from .._data.dataset import Dataset
from .._data.names import Names
from .._files.write import write_table
from .._support import counted, fraction, frame, listed, plots, text_table, whole_number
from .._types import Array, Flags, Floats, Indices
from .polygenic import Score, fit_score, thinned
from .tails import column_log_p

if TYPE_CHECKING:
    import pandas as pd


def screen(data: Dataset) -> Any:
    """Regress the target on each column in turn, given the covariates, in one pass.

    Returns a `Screen`, or for several traits `Screens`. A missing cell takes its column's mean.
    """
    require_free(data, "screen")
    screens = [
        Screen(_Scan(data.trait(at), fit, len(data))) for at, fit in enumerate(associate(data))
    ]
    return screens[0] if len(screens) == 1 else Screens(screens)


class _Scan:
    """What all selections from one screen share."""

    def __init__(self, data: Dataset, fit: Association, scanned_rows: int) -> None:
        self._data: Dataset | None = data
        self.fit, self.scanned_rows = fit, scanned_rows
        self.names, self.variants, self.trait = data._names, data._variants, data.traits[0]
        self.higher = data._response.labels[-1].item() if data._response.binary else None
        self.binary, self.dropped = data._response.binary, data._adjustment.dropped

    @property
    def data(self) -> Dataset:
        if self._data is None:
            raise RuntimeError("this needs the rows, and a pickle of a screen holds none")
        return self._data

    @cached_property
    def log_p(self) -> Floats:
        return column_log_p(self.data, self.fit)

    def __getstate__(self) -> dict[str, Any]:
        # A training view borrows the whole matrix, holdout and all.
        return {**vars(self), "log_p": self.log_p, "_data": None}


class Screen:
    """Arrays with one entry a column. A column that was skipped has NaN, and is never selected.

    It can stand wherever column numbers are wanted, as in `guard.confirm` or `X[:, found.top(9)]`.
    """

    def __init__(self, scan: _Scan, chosen: Indices | None = None) -> None:
        self._scan = scan
        self._chosen = chosen
        self.trait = scan.trait
        self.rows = scan.fit.rows
        self.dropped_covariates = scan.dropped
        """The covariates that were redundant."""

    def _is_of(self, train: Dataset) -> bool:
        """Whether this comes of exactly those rows, and so has seen no holdout."""
        data = self._scan._data
        return (
            data is not None
            and data._origin is train._origin
            and np.array_equal(data.rows, train.rows)
        )

    def _pick(self, values: Array) -> Array:
        return values if self._chosen is None else values[self._chosen]

    @property
    def index(self) -> Indices:
        return np.arange(len(self)) if self._chosen is None else self._chosen

    @cached_property
    def names(self) -> Array:
        return self._scan.names.of(self._chosen)

    @property
    def t(self) -> Floats:
        return self._pick(self._scan.fit.t)

    @property
    def se(self) -> Floats:
        fit = self._scan.fit
        return fit.scale * np.sqrt(fit.rows / ((fit.freedom + self.t**2) * self._pick(fit.spread)))

    @property
    def effect(self) -> Floats:
        """The least-squares slope."""
        return self.t * self.se

    @property
    def r(self) -> Floats:
        """The correlation with the target, given the covariates."""
        return self.t / np.sqrt(self._scan.fit.freedom + self.t**2)

    @property
    def p(self) -> Floats:
        """Two-sided. For a binary trait it holds its level for rare variants and rare cases too."""
        return np.exp(self._pick(self._scan.log_p))

    @property
    def log10_p(self) -> Floats:
        """Does not underflow."""
        return self._pick(self._scan.log_p) / math.log(10)

    @property
    def mean(self) -> Floats:
        return np.where(
            self._pick(self._scan.fit.present) > 0, self._pick(self._scan.fit.mean), np.nan
        )

    @property
    def missing(self) -> Floats:
        """The share of cells that are missing."""
        return 1 - self._pick(self._scan.fit.present) / self._scan.scanned_rows

    @property
    def frequency(self) -> Floats:
        """For genotypes, the frequency of the counted allele."""
        return self.mean / 2

    @property
    def allele(self) -> Array:
        """For a PLINK file, the counted allele: the fifth column of the .bim."""
        if not self._scan.variants:
            raise AttributeError("only data from a PLINK file has alleles")
        return self._variant("allele")

    def _variant(self, field: str) -> Array:
        return Names(self._scan.names.count, self._scan.variants[field]).of(self._chosen)

    @property
    def constant(self) -> Flags:
        return np.asarray(self._pick(self._scan.fit.varies) <= 0)

    @property
    def skipped(self) -> Array:
        """Why each column was not tested, or "" if it was."""
        reasons = np.array(["", "collinear with covariates", "constant", "all missing"], object)
        return np.asarray(
            reasons[np.isnan(self.t).astype(int) + self.constant + (self.missing == 1)]
        )

    def top(self, count: int, *, max_r2: float | None = None) -> "Screen":
        """The `count` most significant columns, in order.

        With `max_r2`, a column is passed over if its squared correlation with one already taken is
        greater, as for variants in linkage.
        """
        count = whole_number(count, "count")
        if max_r2 is None:
            return Screen(self._scan, self._ranked(count))
        return Screen(
            self._scan,
            thinned(self._scan.data, self._ranked(len(self)), count, fraction(max_r2, "max_r2")),
        )

    def _ranked(self, count: int) -> Indices:
        weakness = self.log10_p if self._scan.binary else -np.abs(self.t)
        tested = np.flatnonzero(~np.isnan(weakness))
        if count < len(tested):
            tested = np.flatnonzero(weakness <= np.partition(weakness[tested], count)[count])
        return self.index[tested[np.argsort(weakness[tested], kind="stable")[:count]]]

    def bonferroni(self, alpha: float = 0.05) -> "Screen":
        """The columns with p at most `alpha` over the number of all columns tested."""
        return self._at_most(math.log(fraction(alpha, "alpha") / max(len(self._tested_log_p()), 1)))

    def benjamini_hochberg(self, alpha: float = 0.05) -> "Screen":
        """The columns that hold the false discovery rate, among all columns tested, at `alpha`."""
        ordered = np.sort(self._tested_log_p())
        line = np.log(
            fraction(alpha, "alpha") * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)
        )
        return self._at_most(ordered[ordered <= line].max(initial=-np.inf))

    def _tested_log_p(self) -> Floats:
        return np.asarray(self._scan.log_p[~np.isnan(self._scan.log_p)])

    def _at_most(self, log_p: float) -> "Screen":
        return self.top(int(np.count_nonzero(self._pick(self._scan.log_p) <= log_p)))

    def score(self, sizes: Any = None, *, max_r2: float | None = None, folds: int = 5) -> Score:
        """A polygenic score from the top columns, or one for each of several `sizes`.

        The effects of columns that were picked for their size are too large. So the screen is
        redone in `folds`, and the out-of-fold scores set the scale, and a guard's guess.
        """
        wanted = [
            whole_number(size, "a size")
            for size in np.atleast_1d(len(self) if sizes is None else sizes).tolist()
        ]
        if not wanted:
            raise ValueError("the list of sizes is empty")

        def choose(found: Screen) -> tuple[Indices, Floats, Floats]:
            top = found.top(max(wanted), max_r2=max_r2)
            return top.index, top.effect, top.mean

        data = self._scan.data
        return fit_score(
            data,
            choose(self),
            lambda rows: choose(screen(rows)),
            wanted,
            folds,
            single=np.ndim(sizes) == 0,
        )

    def __len__(self) -> int:
        return len(self.t)

    def __iter__(self) -> Iterator[int]:
        return map(int, self.index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Indices:
        return np.array(self.index, dtype=dtype, copy=copy)

    def _columns(self) -> dict[str, Array]:
        about = {field: self._variant(field) for field in self._scan.variants}
        about |= {"frequency": self.frequency} if about else {"mean": self.mean}
        fields = ("missing", "effect", "se", "t", "p", "log10_p", "skipped")
        return {"name": self.names, **about, **{field: getattr(self, field) for field in fields}}

    def to_frame(self) -> "pd.DataFrame":
        table = frame({"index": self.index, **self._columns()})
        return table.astype({"position": np.int64}) if self._scan.variants else table

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a TSV or CSV table, which appears whole or not at all."""
        write_table(path, self._columns())

    def plot(self) -> Any:
        """Manhattan and QQ plots."""
        place = [
            self._variant(field) for field in ("chromosome", "position") if self._scan.variants
        ]
        return plots().screen(
            self.index, self.log10_p, len(self._tested_log_p()), self.trait, *place
        )

    def __repr__(self) -> str:
        title = (
            f"{counted(len(self), 'column')} against {self.trait!r}, on {counted(self.rows, 'row')}"
        )
        if self._scan.binary:
            title += f"; a positive effect goes with {self._scan.higher!r}"
        if skipped := int(np.isnan(self.t).sum()):
            title += f"; {skipped:,} skipped"
        if self.dropped_covariates:
            title += f"; redundant covariates dropped: {listed(self.dropped_covariates)}"
        top = self.top(10)
        shown = {"name": top.names, "effect": top.effect, "se": top.se, "t": top.t, "p": top.p}
        return f"{title}\n{text_table(shown, len(self))}"


class Screens(Mapping[str, Screen]):
    """One `Screen` for each trait, by name or number. Its arrays have one column a trait."""

    def __init__(self, screens: list[Screen]) -> None:
        self._screens = {found.trait: found for found in screens}

    def __getitem__(self, trait: str | int) -> Screen:
        return self._screens[trait if isinstance(trait, str) else list(self)[trait]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._screens)

    def __len__(self) -> int:
        return len(self._screens)

    def __getattr__(self, field: str) -> Array:
        if field in ("index", "names"):
            return np.asarray(getattr(self[0], field))
        if field in ("effect", "se", "t", "r", "p", "log10_p"):
            return np.column_stack([getattr(found, field) for found in self.values()])
        raise AttributeError(f"there are several traits, so choose one first: found[trait].{field}")

    def _columns(self) -> dict[str, Array]:
        tables = [
            {"trait": np.full(len(found), trait, object), **found._columns()}
            for trait, found in self.items()
        ]
        return {field: np.concatenate([table[field] for table in tables]) for field in tables[0]}

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        tables = {trait: found.to_frame() for trait, found in self.items()}
        return pd.concat(tables, names=["trait"]).reset_index(0).reset_index(drop=True)

    def write(self, path: str | os.PathLike[str]) -> None:
        write_table(path, self._columns())

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self.values()))
