"""The results of one trait against every column, which all selections from a screen share."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import _core
from ..data.filters import frequencies
from ..data.preprocessor import Training
from ..support.arrays import Flags, Floats, Indices
from ..support.caching import cached_property
from . import ploidy
from .association import Association, associate
from .classes import Classes, Contrasts, has_classes
from .logistic import log_odds
from .significance import Significance


class Test(Protocol):
    """The fits of some columns, and their p-values."""

    fit: Association

    @property
    def t(self) -> Floats:
        """For each column, a t whose normal tail is at most its p."""

    def log_p(self, columns: Indices) -> Floats:
        """Return the log p of some columns."""


class Part(NamedTuple):
    """Columns that were tested apart: on other rows or covariates, or other residuals."""

    columns: Indices
    test: Test


class Scan:
    """P-values are worked out when they are first asked for. Cells count as they are stored."""

    heritability: float | None = None  # under a mixed model
    contrasts: Contrasts | None = None
    _test: Test | None = None  # of the columns that are in no part

    def __init__(self, train: Training, test: Significance | Classes) -> None:
        self._describe(train, test.fit)
        self.contrasts = test.contrasts if isinstance(test, Classes) else None
        self._test = test
        for columns, own in ploidy.sex_linked(train):
            self._test_apart(columns, own)

    def _describe(self, train: Training, fit: Association) -> None:
        self.kept: Training | None = train
        self.files = train.data.files
        self.rows, self.variants = len(train), train.design.variants
        self.trait = train.response.name
        self.dropped = train.preprocessor.covariates.dropped
        self.higher = train.response.labels[-1].item() if train.response.binary else None
        self.fit = fit
        self.eligible: Floats = np.broadcast_to(float(self.rows), fit.t.shape)
        self._parts: list[Part] = []
        self._log_p, self._known = np.empty(len(fit.t)), np.zeros(len(fit.t), bool)
        self._log_odds = np.full((len(fit.t) * (self.higher is not None), 2), np.nan)

    def _test_apart(self, columns: Indices, train: Training) -> None:
        test = Classes(train) if self.contrasts else Significance(train, associate(train)[0])
        self._parts.append(Part(columns, test))
        self.fit, self.eligible = self.fit.patched(columns, test.fit), self.eligible.copy()
        self.eligible[columns] = len(train)
        if self.contrasts and isinstance(test, Classes):
            self.contrasts = Contrasts(*(field.copy() for field in self.contrasts))
            self.contrasts.f[columns], self.contrasts.label[columns] = test.contrasts

    @property
    def train(self) -> Training:
        """The rows that were scanned."""
        if self.kept is None:
            raise RuntimeError("this needs the rows, and a pickle of a screen holds none")
        return self.kept

    def again(self, rows: Training) -> "Scan":
        """Scan some of these rows in the same way."""
        return scan(rows)[0]

    @cached_property
    def stored_per_copy(self) -> Floats:
        """For each column, 2 if its calls are haploid, and else 1."""
        return ploidy.stored_per_copy(self.variants)

    @cached_property
    def frequency(self) -> Floats:
        """The frequency of each counted allele."""
        mean = np.where(self.fit.n > 0, self.fit.mean, np.nan)
        return frequencies(self.train.design, self.train.samples.sexes, mean)

    @cached_property
    def log_p(self) -> Floats:
        """The log p of every column."""
        self.log_p_of(np.flatnonzero(~self._known))
        return self._log_p

    def log_p_of(self, columns: Indices) -> Floats:
        """Return the log p of some columns, without testing the rest."""
        if len(new := columns[~self._known[columns]]):
            self._log_p[new] = self._tested(new)
            self._known[new] = True
        return self._log_p[columns]

    def _tested(self, columns: Indices) -> Floats:
        log_p = np.empty(len(columns))
        for test, places, own in self._by_test(columns):
            log_p[places] = test.log_p(own)
        return log_p

    def _by_test(self, columns: Indices) -> Iterator[tuple[Test, Flags, Indices]]:
        """Yield each test that has some of these columns, which they are, and its own numbers."""
        ordinary = np.ones(len(columns), bool)
        for part in self._parts:
            if (own := np.isin(columns, part.columns)).any():
                yield part.test, own, np.searchsorted(part.columns, columns[own])
            ordinary &= ~own
        if ordinary.any():
            assert self._test is not None
            yield self._test, ordinary, columns[ordinary]

    def log_odds_of(self, columns: Indices) -> Floats:
        """Return the log odds ratio and its standard error, for some columns of a binary trait."""
        new = np.unique(
            columns[np.isnan(self._log_odds[columns, 0]) & ~np.isnan(self.fit.t[columns])]
        )
        if self.kept and len(new):
            self._log_odds[new] = self._fitted_log_odds(new)
        return self._log_odds[columns]

    def _fitted_log_odds(self, columns: Indices) -> Floats:
        lines = np.empty((len(columns), 2))
        for test, places, own in self._by_test(columns):
            assert isinstance(test, Significance)
            lines[places] = log_odds(test.train, own, test.fit.t[own])
        return lines

    @cached_property
    def tested_t(self) -> Floats:
        """The t that each p starts from."""
        t = self.fit.t if self._test is None else self._test.t
        t = t.copy() if self._parts else t
        for part in self._parts:
            t[part.columns] = part.test.t
        return t

    def ranked(self, columns: Indices, count: int) -> Indices:
        """Return the `count` most significant of some columns, in order."""
        size = np.abs(self.tested_t[columns])
        columns, size = columns[~np.isnan(size)], size[~np.isnan(size)]
        if count == 0:
            return columns[:0]
        if count < len(columns) and self.contrasts is None:
            # No p is below Student's on all rows, so few columns can beat the weakest of those
            # that lead in t. Mills' ratio spares working that bound out for the rest.
            leading = np.argpartition(size, -count)[-count:]
            weakest = self.log_p_of(columns[leading]).max()
            near = size >= _least_t(weakest)
            near[near] = _core.student_log_p(size[near], self.rows) <= weakest
            near[leading] = True
            columns, size = columns[near], size[near]
        return columns[np.lexsort((-size, self.log_p_of(columns)))[:count]]

    def __getstate__(self) -> dict[str, Any]:
        """Leave the rows out: a training view borrows the whole matrix, holdout and all."""
        self.log_odds_of(np.arange(len(self._log_odds)))
        worked_out = {"log_p": self.log_p, "tested_t": self.tested_t, "frequency": self.frequency}
        return {**vars(self), **worked_out, "kept": None, "_test": None, "_parts": []}


def _least_t(log_p: float) -> float:
    """Return a t below which the normal tail, at least `exp(-t^2 / 2) / (2 + 2t)`, passes p."""
    most = np.sqrt(-2 * log_p)
    return float(np.sqrt(max(most**2 - 2 * np.log(2 + 2 * most), 0)))


def scan(train: Training) -> list[Scan]:
    """Scan each trait on its own rows. Those that are numbers or two labels share one pass."""
    views = train.each_trait()
    shared = [at for at, view in enumerate(views) if not has_classes(view)]
    fits = dict(zip(shared, associate(train, shared), strict=True)) if shared else {}
    return [
        Scan(view, Significance(view, fits[at]) if at in fits else Classes(view))
        for at, view in enumerate(views)
    ]
