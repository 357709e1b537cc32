"""`Predictions`: a model that is known only by what it has predicted."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.frames import UserFrame, is_frame, is_pandas
from ..data.response import HIGHER_WORDS, LOWER_WORDS, Response
from ..data.roll import Keys, Roll
from ..data.samples import Ids
from ..data.table import Table
from ..data.vectors import as_numbers, as_text, as_vector, is_present, is_text
from ..io import join
from ..io.read import read_by_id
from ..io.source import Layout
from ..io.tables import having_no_options
from ..io.text import ROW_NAMES
from ..support.arrays import Array
from ..support.hashing import digest
from ..support.text import counted, listed
from .outputs import Want, has_label_columns

# How a title starts that says "the probability of".
PROBABILITY = re.compile(r"prob|p[\W_]?\d|class", re.IGNORECASE)


class Predictions:
    """Predictions that were made elsewhere, for use wherever a measure takes a model.

    They must cover every holdout row, and may cover the data's other rows too. If they cover the
    training rows, those give the guess.

    Parameters
    ----------
    source : path, series, frame, dict or array
        A file has a column of ids, and then the predictions; a frame may, and else its pandas
        index labels the rows, as a series' does. An array is in the order of the holdout, or of
        all the rows that were first given. Each column is a model. Columns that are titled by the
        target's labels, as "dog" or "prob_dog", are one model's probabilities, as is an array from
        `predict_proba`. A lone column is for the higher of two labels, unless titled by the other,
        as "no" or "prob_0".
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
        self.stem: str | None = None  # of the file, which names a lone model
        self._title, self._column = "the predictions", ids if isinstance(ids, str) else None
        keys: Keys | None = None
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser()
            with having_no_options():
                found, layout = read_by_id(path, Layout(self._column))
            self.files, self._title, self._column = (path.resolve(),), str(path), layout.ids
            self.stem = path.name.partition(".")[0]
            listed_ids = None if found.ids is None else Ids.of_table(found.ids)
            keys = Keys(listed_ids, required=path.suffix != ".npy")
            source = _without_plink_counts(found.values)
        elif is_frame(source):
            source, keys = _of_frame(source, self._column)
            self._title += f", with the ids in {keys.guessed!r}" * (keys.guessed is not None)
        elif isinstance(source, Mapping):
            source, keys = list(source.values()), Keys(Ids(as_vector(list(source))))
        elif self._column is not None:
            raise TypeError("ids= names a column, and only a frame or a file has named columns")
        elif is_pandas(source):
            keys = Keys.of_index(source.index)
        if ids is not None and not isinstance(ids, str):
            keys = Keys(Ids(as_vector(ids)))
        self.keys = keys or Keys(None)
        self.cells, self.names = _cells_and_names(source)
        if self.keys.ids is not None and self.keys.ids.labels.shape != (len(self.cells),):
            raise ValueError(f"ids= needs one id for each of {counted(len(self.cells), 'row')}")

    @staticmethod
    def of(cells: Array, names: list[str] | None, keys: Keys, stem: str | None) -> "Predictions":
        """Put together what a client has taken apart. For the library."""
        own = Predictions(cells)
        own.names, own.keys, own.stem = names or own.names, keys, stem
        return own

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
        vars(own).update(vars(self), cells=self.cells[:, [at]], names=[self.names[at]])
        return own

    def place(self, roll: Roll, response: Response, want: Want) -> "Placed":
        """Match the predictions to the rows and the labels. For the library; a guard calls it."""
        held, trained = roll.find(self.keys, len(self.cells), self._title)
        cells = self.as_written() if want == "label" and is_text(response.y) else self.cells
        cells = response.recoded(cells)
        holdout = cells if held is None else cells[held]
        if not (present := _is_number(holdout)).all():
            raise ValueError(
                f"{self._title}: {counted(int((~present).sum()), 'holdout row')} with a missing or "
                f"infinite value: {listed(roll.labels()[~present], 3)}"
            )
        if want != "label" and is_text(holdout):
            self._require_labels_or_numbers(holdout, response)
        parts = [holdout]
        if trained is not None and _is_number(cells[trained]).all():
            parts.append(cells[trained])
        classes = None
        if want in ("probability", "score") and self._is_of_lower_label(response):
            parts, classes = [np.hstack([own, 1 - own]) for own in parts], response.labels
        elif want != "value" and not is_text(holdout):
            classes = self._classes(response, has_label_columns(holdout, response, want))
        return Placed(parts[0], parts[1] if len(parts) > 1 else None, classes)

    def as_written(self) -> Array:
        """Return a file's cells as text, for labels that look like numbers or dates."""
        if not self.files or is_text(self.cells):
            return self.cells
        table = read_by_id(self.files[0], Layout(self._column, self.names))[0].values
        return _cells_and_names(table.select(self.names))[0]

    def _require_labels_or_numbers(self, cells: Array, response: Response) -> None:
        for name, words in zip(self.names, cells.T, strict=True):
            if not (np.isfinite(as_numbers(words)) | (response.places(words) >= 0)).all():
                raise ValueError(f"{self._title}: the column {name!r} is text, and not numbers")

    def _is_of_lower_label(self, response: Response) -> bool:
        """Tell whether a lone column is titled by the lower of two labels."""
        if len(self.names) > 1 or not response.binary or is_text(self.cells):
            return False
        # A title such as "run_0" numbers a model, and names no label.
        is_named = not self.names[0][-1:].isdigit() or PROBABILITY.match(self.names[0]) is not None
        return is_named and _label_named(self.names[0], response) == 0

    def _classes(self, response: Response, needed: bool) -> Array | None:
        """Return the labels that title the columns. If they are `needed`, refuse other titles."""
        if not (needed or (len(self.names) == 2 and response.binary)):
            return None
        if self.names[0] == "model 0":  # An array has no titles of its own.
            return None
        at = [_label_named(name, response) for name in self.names]
        # Numbers are also the titles that pandas gives to any two columns.
        is_exact = is_text(response.y) and set(self.names) == set(response.labels.tolist())
        if sorted(at) == list(range(len(response.labels))) and (needed or is_exact):
            return response.labels[at]
        numbers = [re.findall(r"\d+$", name) for name in self.names]
        if needed and not (all(numbers) and (np.diff([int(own[0]) for own in numbers]) == 1).all()):
            raise ValueError(
                f"{self._title}: the titles {listed(self.names, 4)} do not tell which column is "
                f"for which of {response.shown_labels}; title each by its label"
            )
        return None

    @property
    def digest(self) -> str:
        """What tells these predictions from any others."""
        ids = [] if self.keys.ids is None else as_text(self.keys.ids.labels).tolist()
        return digest(np.ascontiguousarray(self.cells), "\0".join(ids), "\0".join(self.names))

    def __repr__(self) -> str:
        """Count the rows, and name the columns."""
        return f"Predictions({counted(len(self.cells), 'row')} of {listed(self.names, 4)})"


class Placed(NamedTuple):
    """Predictions in the order of the rows, with a column for each model or label."""

    holdout: Array
    training: Array | None
    classes: Array | None


def _is_number(cells: Array) -> Array:
    """Tell which rows have a label or a finite number in every column."""
    return np.asarray((is_present(cells) if is_text(cells) else np.isfinite(cells)).all(axis=1))


def _label_named(title: str, response: Response) -> int:
    """Return the place of the label that a title such as "prob_dog" or "p1" ends with, or -1."""
    words = np.char.lower(as_text(response.labels)).tolist()
    spellings = {word: at for at, word in enumerate(words)}
    if words in (["0", "1"], ["false", "true"]):
        spellings |= dict.fromkeys((*LOWER_WORDS, "0"), 0) | dict.fromkeys((*HIGHER_WORDS, "1"), 1)
    title = title.lower().rstrip(")]").removesuffix(".0")
    for word in sorted(spellings, key=len, reverse=True):
        # A word must start after a mark, and a number after anything but a digit.
        if re.search(
            ("(?<!\\d)" if word[0].isdigit() else "(?<![^\\W_])") + re.escape(word) + "$", title
        ):
            return spellings[word]
    return -1


def _without_plink_counts(table: Table) -> Table:
    """Keep only the scores of a file from `plink2 --score`, which also has counts and the trait."""
    if "ALLELE_CT" not in table:
        return table
    scores = [name for name in table.names if name.endswith(("_AVG", "_SUM"))]
    return table.select([name for name in scores if name != "NAMED_ALLELE_DOSAGE_SUM"])


def _of_frame(source: Any, column: str | None) -> tuple[Table, Keys]:
    frame = UserFrame(source)
    if column is not None and column not in frame.names:
        raise ValueError(f"there is no column {column!r} of ids; there are {listed(frame.names)}")
    named = [frame.names[at] for at in join.id_columns(frame.names, column)]
    table = Table.of_frame(frame, [name for name in frame.names if name not in named])
    if (
        column is None
        and named in ([], [ROW_NAMES])
        and (own := join.distinct_column(table))
        and (own in table.text or frame.index is None or frame.index.name is None)
    ):
        return table.without([own]), Keys(Ids(frame.vector(own)), guessed=own)
    if len(named) > 1:
        ids = Table.of_columns({name: frame.vector(name) for name in named})
        return table, Keys(Ids.of_table(ids))
    if named:
        return table, Keys(Ids(frame.vector(named[0])))
    return table, Keys(None) if frame.index is None else Keys.of_index(frame.index)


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
