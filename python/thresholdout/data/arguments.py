"""From the arguments of `Dataset` to its features, samples and targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..matrix.sources import Missing, as_matrix
from ..support.arrays import Array
from ..support.checks import number
from ..support.text import listed
from .features import Design, Tabular
from .frames import UserFrame, is_frame, is_pandas
from .names import Names
from .samples import Groups, Ids, Samples
from .table import Table
from .targets import Targets
from .variants import Variants
from .vectors import as_text, as_vector, is_among, is_present


class Roles(NamedTuple):
    """The arguments that say something of each row."""

    y: Any
    covariates: Any
    ids: Any
    groups: Any


def parse(
    X: Any, roles: Roles, columns: Sequence[Any] | Variants | None, missing: Missing
) -> tuple[Design | Tabular | None, Samples, Targets]:
    """Check and convert the arguments. No row is left out yet."""
    features: Design | Tabular | None = None
    index = None
    if isinstance(X, Table) or is_frame(X):
        if columns is not None:
            raise ValueError("a data frame names its own columns, so leave out columns=")
        codes = [] if missing in ("auto", None) else [number(missing, "missing")]
        if isinstance(X, Table):
            features = Tabular(X.with_missing(codes, mark=True), None)
        else:
            frame = UserFrame(X)
            roles, names = _take_named(frame, roles)
            table = _table(frame, names).with_missing(codes, mark=True)
            features, index = Tabular(table, None, frame), frame.index
        height = len(features.table)
    elif X is not None:
        matrix = as_matrix(X, missing)
        if not isinstance(columns, Variants):
            columns = Variants(
                matrix.shape[1], None if columns is None else list(map(str, columns))
            )
        features, height = Design(matrix, None, columns), matrix.shape[0]
    elif roles.y is None:
        raise ValueError("a dataset needs X or y")
    else:
        height, index = len(Table.of(roles.y)), roles.y.index if is_pandas(roles.y) else None
    for name, role in roles._asdict().items():
        if isinstance(role, str):
            raise TypeError(f"{name} is the name {role!r}, but only a data frame has named columns")

    if (
        roles.ids is None
        and index is not None
        and index.inferred_type == "string"
        and index.is_unique
    ):
        roles = roles._replace(ids=index)
    ids = _ids(_joined(roles.ids, "ids", index, None), height)
    y, covariates, groups = (
        _joined(getattr(roles, name), name, index, ids) for name in ("y", "covariates", "groups")
    )
    if covariates is not None:
        covariates = _sized(Table.of(covariates, "covariate"), height, "covariates")
        if empty := covariates.empty():
            raise ValueError(f"these covariates have no value in any row: {listed(empty)}")
    return (
        features,
        Samples.of(height, ids, _groups(groups, height), covariates, index),
        _targets(y, height),
    )


def _take_named(frame: UserFrame, roles: Roles) -> tuple[Roles, list[str]]:
    """Read the columns that `roles` name. Return them, and the names of the other columns."""
    known, taken, found = Names(len(frame.names), frame.names), set[str](), {}
    for role, given in roles._asdict().items():
        names = [given] if isinstance(given, str) else given
        if (
            isinstance(names, list | tuple)
            and all(isinstance(name, str) for name in names)
            and (isinstance(given, str) or 0 < len(names) != len(frame))
        ):
            names = [known[known.find(name)] for name in names]
            vectors = {name: frame.vector(name) for name in names}
            # Labels become text one by one: beside floats, a long number would lose digits.
            if role in ("ids", "groups"):
                vectors = {name: as_text(cells) for name, cells in vectors.items()}
            found[role] = Table.of_columns(vectors)
            taken.update(names)
    return roles._replace(**found), [name for name in frame.names if name not in taken]


def _table(frame: UserFrame, names: list[str]) -> Table:
    if not len(frame) or not names:
        raise ValueError(f"X is empty: it has {len(frame)} rows and {len(names)} columns")
    return Table.of_frame(frame, names)


def _joined(values: Any, what: str, index: Any, ids: Ids | None) -> Any:
    """Put a pandas object in the order of the rows, by its index.

    A row that it lacks gets a null.
    """
    if not is_pandas(values) or (index is not None and values.index.equals(index)):
        return values
    import pandas as pd

    own = values.index
    # An index of plain numbers may be what filtering left, and only by chance look like ids.
    if ids is not None and (own.inferred_type == "string" or own.name is not None):
        spelled = as_text(as_vector(own.to_flat_index()))
        if is_among(labels := ids.spellings(spelled), spelled).any():
            own, index = pd.Index(spelled), pd.Index(labels)
    if index is None or own.equals(index):
        return values
    shared = index.isin(own)
    is_default = any(each.equals(pd.RangeIndex(len(each))) for each in (own, index))
    if is_default and len(own) == len(index) and not shared.all():
        return values  # A default index is no label.
    if not shared.any() or not own.is_unique:
        cause = "repeats labels" if shared.any() else "has no label in common with that of X"
        raise ValueError(
            f"the index of {what} {cause}, so they cannot be joined; to match by position, "
            f"pass {what}.to_numpy()"
        )
    return values.set_axis(own).reindex(index)


def _sized(values: Any, height: int, what: str) -> Any:
    if len(values) != height:
        raise ValueError(f"{what} has {len(values):,} rows, but X has {height:,}")
    return values


def _targets(y: Any, height: int) -> Targets:
    if y is None:
        return Targets([], None)
    if not (is_frame(y) or isinstance(y, Table | dict)) and (vector := as_vector(y)).ndim == 1:
        return Targets([str(getattr(y, "name", None) or "y")], _sized(vector, height, "y"))
    table = _sized(Table.of(y, "y"), height, "y")
    if len(table.names) == 1:
        return Targets(table.names, np.ascontiguousarray(table[table.names[0]]))
    if table.text:
        raise ValueError(
            f"several traits must all be numbers, and {next(iter(table.text))!r} is text; "
            "choose among them with traits="
        )
    return Targets(table.names, table.numbers.astype(np.float64))


def _ids(ids: Any, height: int) -> Ids | None:
    if ids is None:
        return None
    if isinstance(ids, Table):
        return Ids.of_table(_sized(ids, height, "ids"))
    return Ids(_labels(ids, height, "ids"))


def _groups(groups: Any, height: int) -> Groups | None:
    if groups is None:
        return None
    labels = _labels(groups, height, "groups")
    if not (present := is_present(labels)).all():
        raise ValueError(f"row {present.argmin()} has no group; give a lone row a group of its own")
    return Groups(labels)


def _labels(labels: Any, height: int, what: str) -> Array:
    vector = labels.joined() if isinstance(labels, Table) else as_vector(labels)
    if vector.ndim != 1:
        raise ValueError(f"{what} must have one entry a row, not shape {vector.shape}")
    return np.asarray(_sized(vector, height, what))
