"""Readers of tables. Each sets the ids apart from the values."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..data.table import Table
from ..data.vectors import as_numbers, as_text, is_present
from ..support.checks import extra
from ..support.text import listed
from . import join
from .source import Layout, Source
from .text import all_numbers, read_delimited
from .words import MISSING


def read_text_table(paths: list[Path], layout: Layout) -> Source:
    """Read delimited text."""

    def labels(header: list[str]) -> list[int]:
        return _id_columns(header, layout) + _named(header, layout.text)

    is_data = (
        all_numbers if layout.people is None else partial(join.is_plink_data, people=layout.people)
    )
    return _as_source(read_delimited(paths[0], labels, is_data), paths[0], layout)


def read_parquet(paths: list[Path], layout: Layout) -> Source:
    """Read a Parquet file, whose own types say what is text."""
    with extra("parquet"):
        import pyarrow.parquet

    frame = pyarrow.parquet.read_table(paths[0]).to_pandas(ignore_metadata=True)
    return _as_source(Table.of(frame.rename(columns={"__index_level_0__": "id"})), paths[0], layout)


def _named(header: list[str], names: Sequence[str]) -> list[int]:
    wanted = {name.casefold() for name in names}
    return [at for at, name in enumerate(header) if name.casefold() in wanted]


def _id_columns(header: list[str], layout: Layout) -> list[int]:
    if layout.ids is not None:
        return _named(header, [layout.ids])
    if layout.transposed and not header[0].startswith("x0"):
        return [0]
    return join.id_columns(header, plink=layout.people is not None)


def _as_source(table: Table, path: Path, layout: Layout) -> Source:
    if layout.ids is None:
        named = [table.names[at] for at in _id_columns(table.names, layout)]
    else:
        named = [table.find(layout.ids)]
    clutter = [
        name for name in table.names if layout.people is not None and name.lower() in join.PEDIGREE
    ]
    clutter += [name for name in table.names[:1] if name.lower() in join.UNNAMED]
    ids, table = (
        (join.family_first(table.select(named)) if named else None),
        table.without(named + clutter),
    )
    if not table.names:
        raise ValueError(f"{path} has ids and no values")
    if layout.transposed:
        return _transposed(table, ids, path)
    if chosen := [table.names[at] for at in _named(table.names, layout.text)]:
        words = {name: as_text(table[name]) for name in chosen}
        words = {
            name: np.where(np.isin(np.char.lower(cells), MISSING), "", cells)
            for name, cells in words.items()
        }
        rest = table.without(chosen)
        table = Table(table.names, rest.numbers, {**rest.text, **words})
    return Source(table, ids)


def _transposed(table: Table, features: Table | None, path: Path) -> Source:
    names = [f"x{at}" for at in range(len(table))] if features is None else features.joined()
    samples = Table.of_columns({"id": np.array(table.names, dtype=str)})
    if not table.text:
        return Source(Table(names, table.numbers.T, {}), samples)
    # A row of labels, such as the diagnosis, makes every column of the file text.
    cells = np.stack([as_text(table[name]) for name in table.names])
    wordy = (is_present(cells) & np.isnan(as_numbers(cells))).any(axis=0)
    if wordy.all():
        raise ValueError(
            f"{path}: with samples in columns, only the first column may be text, and "
            f"{listed(list(table.text), 2)} is too"
        )
    text = {names[at]: cells[:, at] for at in np.flatnonzero(wordy)}
    return Source(Table(names, as_numbers(cells[:, ~wordy]), text), samples)
