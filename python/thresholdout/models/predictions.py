"""`Predictions`: a model that is known only by what it has predicted."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.frames import UserFrame, is_frame, is_pandas
from ..data.response import Response, case_label
from ..data.roll import Roll
from ..data.samples import Ids
from ..data.table import Table
from ..data.vectors import as_text, as_vector, is_present, is_text, positions
from ..io import join
from ..io.read import read_by_id
from ..io.source import Layout
from ..support.arrays import Array
from ..support.hashing import digest
from ..support.text import counted, listed


class Predictions:
    """Predictions that were made elsewhere, for use wherever a measure takes a model.

    They must cover every holdout row, and may cover the data's other rows too. If they cover the
    training rows, those give the guess.

    Parameters
    ----------
    source : path, series, frame or array
        A file has a column of ids, and then the predictions; a frame may, and else its pandas
        index labels the rows, as a series' does. An array is in the order of the holdout, or of
        all the rows that were first given. Each column is a model. Columns that are named by the
        target's labels are one model's probabilities, as is an array from `predict_proba`.
    ids : str or vector, optional
        The column of ids, if its title is not ID, IID or sample; or the ids themselves. For data
        without ids, they are the numbers in `Dataset.rows`.

    Attributes
    ----------
    names : list of str
        One for each column.

    Examples
    --------
    >>> import pandas as pd
    >>> import thresholdout as th
    >>> ids = [f"p{at}" for at in range(100)]
    >>> guard = th.Thresholdout(None, th.Dataset(None, ["cat", "dog"] * 50, ids=ids))
    >>> pd.DataFrame({"id": ids, "prediction": "dog"}).to_csv("run7.csv", index=False)
    >>> float(guard.final(th.Recall(th.Predictions("run7.csv"))))
    1.0
    """

    def __init__(self, source: Any, ids: Any = None) -> None:
        self.files: tuple[Path, ...] = ()
        self._title, column = "the predictions", ids if isinstance(ids, str) else None
        keys: Ids | None = None
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            found, _ = read_by_id(path, Layout(column))
            source, keys = found.values, None if found.ids is None else Ids.of_table(found.ids)
            self.files, self._title = (path.resolve(),), str(path)
        elif is_frame(source):
            source, keys = _of_frame(source, column)
        elif column is not None:
            raise TypeError("ids= names a column, and only a frame or a file has named columns")
        elif is_pandas(source):
            keys = _of_index(source.index)
        if ids is not None and column is None:
            keys = Ids(as_vector(ids))
        self._keys = keys
        self._cells, self.names = _cells_and_names(source)
        if self.files and len(self.names) == 1:
            self.names = [self.files[0].name.partition(".")[0]]
        if keys is not None and keys.labels.shape != (len(self._cells),):
            raise ValueError(f"ids= needs one id for each of {counted(len(self._cells), 'row')}")

    def one(self, at: int) -> "Predictions":
        """Return one column, as a model of its own.

        Parameters
        ----------
        at : int
            Its place.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Predictions([[0.1, 0.3], [0.9, 0.6]]).one(1)
        Predictions(2 rows of 'model 1')
        """
        own = object.__new__(Predictions)
        vars(own).update(vars(self), _cells=self._cells[:, [at]], names=[self.names[at]])
        return own

    def place(self, roll: Roll, response: Response) -> "Placed":
        """Match the predictions to the rows. For the library; a guard calls it."""
        held, trained = roll.find(self._keys, len(self._cells), self._title)
        cells = _recoded(self._cells, response)
        holdout = cells if held is None else cells[held]
        if not (present := _is_number(holdout)).all():
            raise ValueError(
                f"{self._title}: {counted(int((~present).sum()), 'holdout row')} with a missing or "
                f"infinite value: {listed(roll.labels()[~present], 3)}"
            )
        has_training = trained is not None and _is_number(cells[trained]).all()
        return Placed(holdout, cells[trained] if has_training else None, self._classes(response))

    def _classes(self, response: Response) -> Array | None:
        """Return the labels that name the columns, if they do."""
        if len(self.names) < 2 or len(self.names) != len(response.labels):
            return None
        at = positions(as_text(response.labels), np.array(self.names))
        return response.labels[at] if (at >= 0).all() else None

    @property
    def digest(self) -> str:
        """What tells these predictions from any others."""
        keys = [] if self._keys is None else as_text(self._keys.labels).tolist()
        return digest(np.ascontiguousarray(self._cells), "\0".join(keys))

    def __repr__(self) -> str:
        """Count the rows, and name the columns."""
        return f"Predictions({counted(len(self._cells), 'row')} of {listed(self.names, 4)})"


class Placed(NamedTuple):
    """Predictions in the order of the rows, with a column for each model or label."""

    holdout: Array
    training: Array | None
    classes: Array | None


def _is_number(cells: Array) -> Array:
    """Tell which rows have a label or a finite number in every column."""
    return np.asarray((is_present(cells) if is_text(cells) else np.isfinite(cells)).all(axis=1))


def _recoded(cells: Array, response: Response) -> Array:
    """Read "case" and "control" as `read` does, for a target that it has made 0 and 1."""
    if is_text(cells) and not is_text(response.y):
        lower = np.char.lower(cells)
        if case := case_label(np.unique(lower)):
            return np.asarray(lower == case)
    return cells


def _of_index(index: Any) -> Ids | None:
    """Return a pandas index as labels, unless it only counts the rows."""
    counts = index.name is None and np.array_equal(index, np.arange(len(index)))
    return None if counts else Ids(as_vector(index))


def _of_frame(source: Any, column: str | None) -> tuple[Table, Ids | None]:
    frame = UserFrame(source)
    if column is not None and column not in frame.names:
        raise ValueError(f"there is no column {column!r} of ids; there are {listed(frame.names)}")
    named = [frame.names[at] for at in join.id_columns(frame.names, column)]
    table = Table.of_frame(frame, [name for name in frame.names if name not in named])
    if len(named) > 1:
        return table, Ids.of_table(Table.of_columns({name: frame.vector(name) for name in named}))
    if named:
        return table, Ids(frame.vector(named[0]))
    return table, None if frame.index is None else _of_index(frame.index)


def _cells_and_names(source: Any) -> tuple[Array, list[str]]:
    if isinstance(source, Table):
        names, columns = source.names, (as_text(source[name]) for name in source.names)
        cells = np.column_stack(list(columns)) if source.text else source.numbers
    else:
        cells = as_vector(source)
        if cells.ndim == 1:
            return cells[:, None], [str(getattr(source, "name", None) or "predictions")]
        names = [f"model {at}" for at in range(cells.shape[-1])] if cells.ndim else []
    if cells.ndim != 2 or not cells.size:
        raise ValueError(f"predictions must have a row for each case, not shape {cells.shape}")
    return cells, names
