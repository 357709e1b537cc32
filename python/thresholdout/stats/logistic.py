"""Logistic regression of a binary trait on each column in turn, given the covariates.

One pass gives each column's score test, and with it a first step of Newton's method from the null
model. Where that step is long, the column is decoded and fitted in full.
"""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.features import Design
from ..data.preprocessor import Training
from ..matrix.block import DECODED_CELLS, Dense
from ..matrix.sums import Request, Variables
from ..support.arrays import Flags, Floats, Indices, slices
from .association import DOUBTFUL, DOWNDATED
from .null import RIDGE, LogisticFit
from .robust import REFITTED

# Every column with a p below about 0.03 is fitted in full.
FITTED_Z = 2.2
# One step misses by about z^2 / 2 times the score's skewness, in standard errors. This is the most
# that a bound on that may reach; the bound is some times the truth.
MOST_MISSED = 0.2


class ScoreTests(NamedTuple):
    """The score tests of some columns, each on the rows where it is observed."""

    z: Floats
    se: Floats  # of the log odds ratio, if that is near 0
    skewness: Floats  # a bound on the score's
    unusual: Flags  # whether its rows need a null model of their own, or its sums more digits

    @staticmethod
    def of(design: Design, columns: Indices, null: LogisticFit) -> "ScoreTests":
        """Test columns that rise."""
        size, root = null.design.shape[1], np.sqrt(null.weights)
        vectors = np.ascontiguousarray(np.vstack([null.design.T * null.weights, null.residuals]))
        request = Request(vectors, squared=1, extremes=True, rough=len(vectors))
        sums = design.finite_sums(request, None if len(columns) == design.width else columns)
        variables = Variables(np.ascontiguousarray(vectors.T / root[:, None]), size)
        nobody = Dense(np.full((len(root), 1), np.nan))
        whole = nobody.missing_grams(None, np.zeros(1, np.int64), variables)[0]
        score, information, squares = np.empty((3, len(columns)))
        for part in slices(len(columns), min(DOWNDATED, DECODED_CELLS // len(whole))):
            missing = np.zeros((part.stop - part.start, len(whole)))
            if (incomplete := sums.count[part] < len(root)).any():
                missing[incomplete] = design.missing_grams(columns[part][incomplete], variables)
            products = np.hstack([sums.linear[part], sums.quadratic[part]])
            left = _core.partial_out(
                covariates=size, whole=whole, missing=missing, products=products
            )
            score[part], information[part] = left["products"], left["spread"]
            squares[part] = left["squares"]
        with np.errstate(divide="ignore", invalid="ignore"):
            se = information**-0.5
            usual = np.abs(squares / sums.count / (whole[-1] / len(root)) - 1) < REFITTED / 2
            usual &= information > DOUBTFUL * sums.quadratic[:, 0]
            return ScoreTests(score * se, se, np.maximum(-sums.least, sums.greatest) * se, ~usual)


def log_odds(train: Training, columns: Indices, t: Floats) -> Floats:
    """Return log odds ratios and their standard errors, for columns that rise and have this t."""
    y = train.response.is_positive(train.data.y).astype(np.float64)
    null = LogisticFit.of(np.column_stack([np.ones(len(y)), train.basis]), y)
    z, se, skewness, unusual = ScoreTests.of(train.design, columns, null)
    fits = np.column_stack([z * se, se])
    is_near = (np.fmax(np.abs(z), np.abs(t)) < FITTED_Z) & ~unusual
    places = np.flatnonzero(~(is_near & (np.maximum(z * z, 1) * skewness / 2 < MOST_MISSED)))
    design = np.ascontiguousarray(null.design.T)
    for part in slices(len(places), DECODED_CELLS // 2 // len(y)):
        cells = np.ascontiguousarray(train.design.take(columns[places[part]]).T)
        fits[places[part]] = _core.logistic_fits(
            cells=cells, design=design, target=y, effects=null.effects, ridge=RIDGE
        ).reshape(-1, 2)
    return fits
