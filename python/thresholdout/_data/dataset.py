"""The `Dataset`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self, overload

import numpy as np

from .._storage.matrix import Matrix
from .._storage.packed import Scales, pack
from .._storage.sources import Missing, as_matrix
from .._storage.sums import Request, Sums
from .._support import counted, fraction, whole_number
from .._types import Array, Flags, Floats, Indices, Rows
from .covariates import Adjustment
from .names import Names
from .response import Response
from .table import Schema, Table, is_frame
from .vectors import as_text, as_vector, is_present


class Origin:
    """Shared by all views of one dataset, so that they can tell which rows they have in common."""

    def __init__(self) -> None:
        self.accounts: list[Any] = []  # see custody.py

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Origin, ()


class Packing(NamedTuple):
    """What `Dataset.pack` gave up."""

    error: Floats
    """For each column, the most by which a cell was rounded."""
    outliers: int
    """The number of cells that are kept exactly."""
    own_scales: bool
    """Whether these rows chose the scales, which bars them from being a holdout."""


class Dataset:
    """Rows of columns `X`, with a target `y`. `X` is borrowed: do not change it afterwards.

    X: a NumPy array or memory map, a SciPy sparse matrix, a pandas or Polars frame, a Dask
        array, or a chunked store such as Zarr or HDF5. NaN is missing.
    y: numbers or labels; a table for several traits. Rows without one are left out.
    columns: the names of the columns.
    covariates: numbers or categories to adjust for. Rows that lack one are left out.
    ids: a name for each row.
    groups: for each row, the family, patient or site that makes rows dependent.
    missing: the value that marks a missing cell of an integer `X`. For int8 it is -127, unless
        the matrix has other large negative values.

    With a frame, `y`, `covariates`, `ids` and `groups` may name its columns.
    """

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        columns: Sequence[Any] | None = None,
        covariates: Any = None,
        ids: Any = None,
        groups: Any = None,
        missing: Missing = "auto",
    ) -> None:
        self._table: Table | None = None
        self._storage: Matrix | None = None
        self._given_names = None if columns is None else list(map(str, columns))
        if is_frame(X):
            if columns is not None:
                raise ValueError("a data frame names its own columns, so leave out columns=")
            self._table, (y, covariates, ids, groups) = _take_named(
                Table.of(X), [y, covariates, ids, groups]
            )
            height = len(self._table)
        else:
            self._storage = as_matrix(X, missing)
            Names(self._storage.shape[1], self._given_names)
            height = self._storage.shape[0]
        self._height = height
        self._rows: Rows = None  # in the storage
        self._origin = Origin()
        self._origin_rows: Rows = None
        self._fixed_schema: Schema | None = None
        self._scale_source: Dataset | None = None
        self._variants: dict[str, Sequence[str]] = {}
        self.traits, self._y = _target(y, height)
        self._covariates = (
            None
            if covariates is None
            else _sized(Table.of(covariates, "covariate"), height, "covariates")
        )
        self.ids, self.groups = _labels(ids, height, "ids"), _labels(groups, height, "groups")
        self.packing: Packing | None = None
        self.dropped: dict[str, int] = {}
        """The number of rows that were left out, by reason."""
        self.unmatched: dict[str, tuple[int, int]] = {}
        """For each file that `read` joined: the data's rows that it lacks, and its extra rows."""
        if self._y is not None and self._y.dtype.kind in "fU":
            present: Any = is_present(self._y)
            self._drop(present if present.ndim == 1 else present.any(axis=1), "no target")
        if self._covariates is not None:
            self._drop(self._covariates.present().all(axis=1), "missing covariate")

    def _drop(self, keep: Flags, reason: str) -> None:
        if not keep.any():
            raise ValueError(f"every row is left out, for this reason: {reason}")
        if not keep.all():
            self.dropped = {**self.dropped, reason: len(keep) - int(keep.sum())}
            vars(self).update(vars(self._view(np.flatnonzero(keep))))

    def __len__(self) -> int:
        return self._height

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self._names.count

    @property
    def columns(self) -> Array:
        """The column names. A text column has one for each level that these rows hold."""
        return self._names.of()

    @property
    def rows(self) -> Indices:
        """The numbers of these rows in the matrix that was first given."""
        return np.arange(len(self)) if self._origin_rows is None else self._origin_rows

    @property
    def X(self) -> Any:
        """These rows as a matrix, which is a copy unless they lie together in an array."""
        return self._matrix.cells(self._rows)

    @property
    def y(self) -> Array:
        if self._y is None:
            raise ValueError("the data has no target")
        return self._y

    def take(self, columns: Any) -> Floats:
        """Some columns, by name or number, as floats with NaN for missing."""
        return self._matrix.take(self._rows, self._names.resolve(columns))

    def trait(self, trait: str | int) -> Self:
        """The rows that have one of several traits, with that as the target."""
        at = Names(len(self.traits), self.traits).resolve([trait])[0]
        if self.y.ndim == 1:
            return self
        view = self._copy(_y=np.ascontiguousarray(self.y[:, at]), traits=[self.traits[at]])
        view._drop(is_present(view.y), "no target")
        return view

    @overload
    def split(self, holdout: float = 0.5, *, seed: int | None = 0) -> tuple[Self, Self]: ...
    @overload
    def split(
        self, holdout: float = 0.5, *, reserve: float, seed: int | None = 0
    ) -> tuple[Self, Self, Self]: ...
    def split(
        self, holdout: float = 0.5, *, reserve: float | None = None, seed: int | None = 0
    ) -> tuple[Self, ...]:
        """Views of random training and holdout rows. Groups stay whole.

        `reserve` sets a third share aside, for `Thresholdout.final`. The seed is fixed by
        default, since a script that split anew on each run would train on its earlier holdouts.
        """
        shares = [fraction(holdout, "holdout")] + (
            [] if reserve is None else [fraction(reserve, "reserve")]
        )
        if sum(shares) >= 1:
            raise ValueError("holdout and reserve leave no rows for training")
        part = self._deal([1 - sum(shares), *shares], seed)
        train, *others = (self._view(np.flatnonzero(part == at)) for at in range(len(shares) + 1))
        for other in others:
            other._scale_source = train
        return train, *others

    def _deal(self, shares: Sequence[float], seed: int | None) -> Indices:
        """For each row, the part that its unit falls in."""
        units = self._unit_count
        ends = np.round(np.cumsum(shares) * units)
        if (np.diff(ends, prepend=0) < 1).any():
            unit = "row" if self.groups is None else "group"
            raise ValueError(
                f"{counted(units, unit)} cannot be split that way: a part would be empty"
            )
        part = np.searchsorted(ends, np.random.default_rng(seed).permutation(units), side="right")
        return part if self._units is None else part[self._units]

    def _folds(self, folds: int, seed: int | None) -> list[tuple[Indices, Indices]]:
        """For each fold, the rows outside it and the rows in it."""
        if whole_number(folds, "folds", 2) > self._unit_count:
            raise ValueError(f"there are too few rows or groups for {folds:,} folds")
        part = self._deal([1 / folds] * folds, seed)
        return [(np.flatnonzero(part != at), np.flatnonzero(part == at)) for at in range(folds)]

    def pack(self, like: "Dataset | None" = None) -> Self:
        """A copy at 8 bits a cell, for many scans of one float matrix. See `packing`.

        The scales come from the training set `like`. A holdout made by `split` knows its own.
        """
        source = like or self._scale_source or self
        if self._table is not None and self._table.text:
            raise ValueError("a table with text columns cannot be packed")
        if source.shape[1] != self.shape[1]:
            raise ValueError(f"like= has {source.shape[1]:,} columns, not {self.shape[1]:,}")
        scales = Scales.fit(source._sums(Request(extremes=True)))
        matrix, outliers = pack(self._matrix, self._rows, scales)
        own = source._origin is self._origin and bool(np.isin(self.rows, source.rows).any())
        packing = Packing(scales.step / 2, outliers, own)
        return self._copy(
            _storage=matrix,
            _table=None,
            _rows=None,
            _given_names=self._names.given,
            _scale_source=None,
            packing=packing,
        )

    def __repr__(self) -> str:
        facts = [f"{counted(len(self), 'row')} x {counted(self.shape[1], 'column')}"]
        if self.traits:
            facts.append(
                f"target {self.traits[0]!r}"
                if len(self.traits) == 1
                else f"{len(self.traits)} traits"
            )
        if self._covariates is not None:
            facts.append(counted(len(self._covariates.names), "covariate"))
        if self.groups is not None:
            facts.append(counted(self._unit_count, "group"))
        if self.packing:
            facts.append(
                f"packed to within {self.packing.error.max():.2g} with "
                f"{counted(self.packing.outliers, 'outlier')}"
            )
        facts += [f"{count:,} left out ({reason})" for reason, count in self.dropped.items()]
        facts += [
            f"{name} lacks {lacking:,} and has {extra:,} extra"
            for name, (lacking, extra) in self.unmatched.items()
        ]
        return f"Dataset({', '.join(facts)})"

    def _copy(self, **changes: Any) -> Self:
        copy = object.__new__(type(self))
        kept = {
            k: v
            for k, v in vars(self).items()
            if not isinstance(getattr(Dataset, k, None), cached_property)
        }
        vars(copy).update(kept, **changes)
        return copy

    def _view(self, at: Indices) -> Self:
        def pick(values: Array | None) -> Array | None:
            return None if values is None else values[at]

        return self._copy(
            _height=len(at),
            _rows=self._stored(at),
            _origin_rows=self.rows[at],
            _y=pick(self._y),
            _covariates=self._covariates and self._covariates.at(at),
            ids=pick(self.ids),
            groups=pick(self.groups),
        )

    def _stored(self, at: Indices) -> Indices:
        return at if self._rows is None else self._rows[at]

    def _encoded(self, schema: Schema | None) -> Self:
        """These rows under a schema that other rows chose."""
        return self if schema is None or self._table is None else self._copy(_fixed_schema=schema)

    @cached_property
    def _schema(self) -> Schema | None:
        return self._fixed_schema or (self._table and Schema.fit(self._table, self._rows)) or None

    @cached_property
    def _matrix(self) -> Matrix:
        if self._storage is not None:
            return self._storage
        assert self._table is not None
        assert self._schema is not None
        return self._schema.encode(self._table)

    @cached_property
    def _names(self) -> Names:
        given = self._given_names if self._schema is None else self._schema.names()
        return Names(self._matrix.shape[1] if given is None else len(given), given)

    @cached_property
    def _response(self) -> Response:
        return Response(self.y, self.traits[0])

    @cached_property
    def _adjustment(self) -> Adjustment:
        return Adjustment(self._covariates, len(self))

    @cached_property
    def _units(self) -> Indices | None:
        """For each row, the number of its group."""
        return None if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @cached_property
    def _unit_count(self) -> int:
        return len(self) if self._units is None else int(self._units.max()) + 1

    @cached_property
    def _memory(self) -> dict[str, Any]:
        """For what other modules work out about these rows, and would not do twice."""
        return {}

    def _sums(self, request: Request, columns: Indices | None = None) -> Sums:
        """Column sums of rows that are free to look at, since infinity is an error."""
        sums = self._matrix.sums(self._rows, request, columns)
        if not np.isfinite(sums.squares.sum()):
            at = int(np.nan_to_num(sums.squares, nan=np.inf).argmax())
            name = self._names[at if columns is None else columns[at]]
            raise ValueError(f"column {name!r} holds infinity, or a number too large to square")
        return sums


def _take_named(table: Table, roles: list[Any]) -> tuple[Table, list[Any]]:
    """Move the columns that `roles` name out of a table."""
    taken: set[str] = set()
    for at, role in enumerate(roles):
        names = [role] if isinstance(role, str) else role
        if (
            isinstance(names, list | tuple)
            and all(isinstance(name, str) for name in names)
            and (isinstance(role, str) or 0 < len(names) != len(table))
        ):
            found = [table.find(name) for name in names]
            roles[at] = Table.of_columns({name: table[name].copy() for name in found})
            taken.update(found)
    table = table.without(taken)
    if not len(table) or not table.names:
        raise ValueError(f"X is empty: it has {len(table)} rows and {len(table.names)} columns")
    return table, roles


def _sized(values: Any, height: int, what: str) -> Any:
    if len(values) != height:
        raise ValueError(f"{what} has {len(values):,} rows, but X has {height:,}")
    return values


def _target(y: Any, height: int) -> tuple[list[str], Array | None]:
    if y is None:
        return [], None
    if isinstance(y, str):
        raise TypeError(f"y is the name {y!r}, but only a data frame has named columns")
    if not is_frame(y) and not isinstance(y, dict) and (vector := as_vector(y)).ndim == 1:
        return [str(getattr(y, "name", None) or "y")], _sized(vector, height, "y")
    table = _sized(Table.of(y, "y"), height, "y")
    if len(table.names) == 1:
        return table.names, np.ascontiguousarray(table[table.names[0]])
    if table.text:
        raise ValueError(
            f"several traits must all be numbers, and {next(iter(table.text))!r} is text; "
            "choose among them with traits="
        )
    return table.names, table.numbers.astype(np.float64)


def _labels(labels: Any, height: int, what: str) -> Array | None:
    if labels is None:
        return None
    if isinstance(labels, Table):
        columns = [as_text(labels[name]).tolist() for name in labels.names]
        labels = [" ".join(parts) for parts in zip(*columns, strict=True)]
    vector = as_vector(labels)
    if vector.ndim != 1:
        raise ValueError(f"{what} must have one entry a row, not shape {vector.shape}")
    if what == "groups" and not (present := is_present(vector)).all():
        raise ValueError(f"row {present.argmin()} has no group; give a lone row a group of its own")
    return np.asarray(_sized(vector, height, what))
