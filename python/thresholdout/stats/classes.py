"""A target of several classes: the one-way analysis of covariance of each column."""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.covariates import MOST_COLUMNS, orthonormal
from ..data.preprocessor import Preprocessor, Training
from ..data.targets import Targets
from ..data.vectors import as_numbers, is_text
from ..support.arrays import Array, Floats, Indices
from .association import Association, associate, partial_out
from .significance import Significance, tolerance
from .tails import EPSILON

# More distinct numbers than this are a quantity, and no codes. It leaves room for an alphabet.
MOST_CODES = 32


def has_classes(train: Training) -> bool:
    """Tell whether the target is text with more than two labels, and not ids or spoilt numbers."""
    if not is_text(train.data.y) or train.response.binary:
        return False
    labels = train.response.labels
    numbers = int(np.count_nonzero(~np.isnan(as_numbers(labels))))
    return len(labels) <= min(len(train) / 2, MOST_COLUMNS) and numbers <= MOST_CODES


def codes_as_labels(y: Array) -> Array:
    """Return a target that holds a few whole numbers as text, and any other as it is."""
    if y.dtype.kind not in "iuf" or not (y % 1 == 0).all():
        return y
    return y.astype(str) if 2 < len(np.unique(y)) <= min(len(y) / 2, MOST_CODES) else y


class Contrasts(NamedTuple):
    """For each column, the F test of all classes, and the class that stands out most."""

    f: Floats
    label: Array


class Classes:
    """Tests columns against the classes. `fit` is of the leading class, against the rest."""

    def __init__(self, train: Training) -> None:
        labels, data = train.response.labels, train.data
        indicators = (data.y[:, None] == labels).astype(np.float64)
        each = data.replace(targets=Targets(labels.tolist(), indicators))
        rest = Training(each, Preprocessor(each, train.preprocessor.encoding))
        fits = associate(rest)
        self._tests = [Significance(rest.trait(at), fit) for at, fit in enumerate(fits)]
        self._leading = np.nan_to_num(np.abs([fit.t for fit in fits]), nan=-1).argmax(axis=0)
        leading = self._leading, np.arange(len(self._leading))
        self.fit = Association(*(np.array(field)[leading] for field in zip(*fits, strict=True)))
        before = partial_out(train, train.basis)
        after = partial_out(train, orthonormal(np.column_stack([train.basis, indicators])))
        # Here the column is the response, and so takes no degree of freedom.
        self._within = after.degrees_of_freedom + 1
        self._between = before.degrees_of_freedom - after.degrees_of_freedom
        left = np.fmax(after.spread, EPSILON * before.spread)
        with np.errstate(divide="ignore", invalid="ignore"):
            f = np.maximum(before.spread - left, 0) / self._between / (left / self._within)
        tested = ~np.isnan(self.fit.t) & (self._between >= 1) & (self._within >= 1)
        self.fit.t[~tested] = np.nan
        self.contrasts = Contrasts(
            np.where(tested, f, np.nan), np.where(tested, labels[self._leading], "")
        )

    @property
    def t(self) -> Floats:
        """The leading class's t, which only breaks ties in p."""
        return self.fit.t

    def log_p(self, columns: Indices) -> Floats:
        """Return the log p of F, once it has shrunk as a doubt shrinks the leading class's t^2."""
        f = self.contrasts.f[columns]
        for leading, test in enumerate(self._tests):
            at = np.flatnonzero((self._leading[columns] == leading) & (f > 0))
            fit, log_p = test.fit.at(columns[at]), test.log_p(columns[at])
            raised = log_p - _core.student_log_p(fit.t, fit.degrees_of_freedom) > tolerance(fit.t)
            f[at[raised]] *= _share_of_t(fit.at(np.flatnonzero(raised)), log_p[raised]) ** 2
        return _core.fisher_log_p(f, self._between[columns], self._within[columns])


def _share_of_t(fit: Association, log_p: Floats) -> Floats:
    """Return the share of each t that has this classical log p, to nine digits, by bisection."""
    share = np.zeros(len(log_p))
    for step in 0.5 ** np.arange(1, 31):
        share += step * (
            _core.student_log_p((share + step) * fit.t, fit.degrees_of_freedom) > log_p
        )
    return share
