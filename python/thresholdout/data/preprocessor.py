"""All that training rows decide, and other rows as they look after it."""

from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from typing_extensions import override

from ..matrix.sums import Request
from ..support.arrays import Floats, Indices
from ..support.caching import cached_property
from .covariates import CovariateBasis, clip_wide
from .dataset import Dataset
from .encoding import Encoding
from .features import Design, Tabular
from .register import OPEN_GUARDS
from .response import Response

# Rows that are handed to users' functions are kept between queries, if they take at most this much.
# Copying more than this out takes a millisecond, beside which a query's fixed costs vanish.
KEPT_BYTES = 1 << 23


class Preprocessor:
    """Levels, label coding, fills and the covariate basis. Each is fitted when it is first used."""

    def __init__(self, train: Dataset, encoding: Encoding | None) -> None:
        self._train = train
        self.encoding = encoding

    @staticmethod
    def fit(train: Dataset, purpose: str | None, *, indicators: bool = False) -> "Preprocessor":
        """Fit to rows that no guard holds, so that no transform can come from a holdout.

        `purpose` names the caller in the refusal; None, for a simulation that restarts, skips it.
        With `indicators`, a table's missing numbers get columns of their own.
        """
        if not isinstance(train, Dataset):
            raise TypeError(f"{purpose} takes a th.Dataset, not {type(train).__name__}")
        if purpose is not None:
            OPEN_GUARDS.require_free(train, purpose)
        if not isinstance(features := train.features, Tabular):
            return Preprocessor(train, None)
        return Preprocessor(
            train, Encoding.fit(features.table, features.rows, indicators=indicators)
        )

    @cached_property
    def response(self) -> Response:
        """The coding of the target."""
        return Response(self._train.y, self._train.traits[0])

    @cached_property
    def covariates(self) -> CovariateBasis:
        """The map from covariates to an orthonormal basis."""
        return CovariateBasis(self._train.samples.covariates, len(self._train))

    def fills(self, columns: Indices) -> Floats:
        """Return the training means of some columns, which stand in for missing cells."""
        sums = encode(self._train, self.encoding).finite_sums(Request(), columns)
        return np.ascontiguousarray(sums.centre)


class Untrained(Preprocessor):
    """For a guard with no training rows. It takes only the set of labels from the holdout."""

    def __init__(self, holdout: Dataset) -> None:
        features = holdout.features
        super().__init__(
            holdout,
            Encoding.of_numbers(features.table) if isinstance(features, Tabular) else None,
        )

    @override
    def fills(self, columns: Indices) -> Floats:
        return np.full(len(columns), np.nan)


def encode(data: Dataset, encoding: Encoding | None) -> Design:
    """Return the design matrix of a dataset, under an encoding that other rows may have chosen."""
    if encoding is not None and isinstance(data.features, Tabular):
        return data.features.encode(encoding)
    return data.design


class Encoded:
    """Rows as the training rows' preprocessor presents them. Queries and models read these.

    For a `private` guard, sums are in f64, and no row's value may depend on the other rows.
    """

    def __init__(self, data: Dataset, preprocessor: Preprocessor, *, private: bool = False) -> None:
        self.data = data
        self.samples = data.samples
        self.preprocessor = preprocessor
        self.private = private

    def __len__(self) -> int:
        """Return the number of rows."""
        return self.samples.count

    @property
    def response(self) -> Response:
        """The training rows' coding of the target."""
        return self.preprocessor.response

    @cached_property
    def design(self) -> Design:
        """The design matrix, in the training set's columns."""
        return encode(self.data, self.preprocessor.encoding)

    @cached_property
    def y(self) -> Floats:
        """The target as numbers."""
        return self.response.encode(self.data.y)

    @cached_property
    def basis(self) -> Floats:
        """The covariates, in the training rows' basis."""
        return self.preprocessor.covariates.apply(self.samples.covariates, len(self))

    @cached_property
    def row_bytes(self) -> int:
        """The memory that one row takes, when it is handed to a user's function."""
        return 0 if self.data.features is None else self.design.matrix.row_bytes(self.design.rows)

    @cached_property
    def kept_cells(self) -> Any:
        """The whole matrix, if it is small enough to keep, and else None."""
        return self.design.cells() if self.row_bytes * len(self) <= KEPT_BYTES else None


class Training(Encoded):
    """The rows that the preprocessor was fitted on."""

    def __init__(self, data: Dataset, preprocessor: Preprocessor, *, private: bool = False) -> None:
        super().__init__(data, preprocessor, private=private)
        # The users' functions that have passed the thorough row-wise check on these rows, by id.
        self.checked: WeakValueDictionary[int, Any] = WeakValueDictionary()

    @staticmethod
    def fit(data: Dataset, purpose: str | None, *, indicators: bool = False) -> "Training":
        """Present `data` by a preprocessor of its own. See `Preprocessor.fit`."""
        return Training(data, Preprocessor.fit(data, purpose, indicators=indicators))

    def each_trait(self) -> "list[Training]":
        """Return the rows of each trait."""
        return [self.trait(at) for at in range(self.data.y[0].size)]

    def clipped_target(self, rows: Encoded) -> Floats:
        """Return other rows' target, clipped widely about this range, with this mean for NaN."""
        return np.nan_to_num(clip_wide(rows.y, *self.response.range), nan=self.response.mean)

    def trait(self, trait: str | int) -> "Training":
        """Return the rows that have one trait. The columns stay those that all rows chose."""
        data = self.data.trait(trait)
        if data is self.data:
            return self
        return Training(data, Preprocessor(data, self.preprocessor.encoding), private=self.private)

    @cached_property
    def y(self) -> Floats:
        """The target as numbers."""
        return self.response.numbers

    @cached_property
    def basis(self) -> Floats:
        """The covariates, orthonormal."""
        return self.preprocessor.covariates.basis
