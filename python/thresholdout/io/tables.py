"""Readers of tables. Each sets the ids apart from the values."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..data.names import Names, require_distinct
from ..data.table import Table
from ..data.vectors import as_text
from ..support.checks import extra
from ..support.text import listed
from . import dialect, join
from .source import Layout, Source
from .text import ROW_NAMES, parse, read_text
from .words import MISSING, figure

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put a file's name before the errors that its contents cause."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_text_table(paths: list[Path], layout: Layout) -> Source:
    """Read delimited text."""
    text = read_text(paths[0])
    with naming(paths[0]):
        if text.startswith("##fileformat=VCF"):
            raise ValueError("it is a VCF, so its name must end in .vcf or .vcf.gz")
        return _of_text(text, layout)


def read_workbook(paths: list[Path], layout: Layout) -> Source:
    """Read one sheet of a workbook, by the rules for the same sheet saved as text."""
    with naming(paths[0]):
        text, layout, notes = sheet_as_text(paths[0], layout)
        source = _of_text(text, layout)
    return source._replace(notes=[*notes, *source.notes])


def sheet_as_text(path: Path, layout: Layout) -> tuple[str, Layout, list[str]]:
    """Return a sheet as delimited text, the layout of that, and a note of other sheets."""
    with extra("excel"):
        from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise ValueError(f"it is not a whole workbook: {error}") from None
    names, notes = [name for name, sheet in sheets.items() if sheet.height] or list(sheets), []
    if layout.sheet in sheets:
        chosen = str(layout.sheet)
    elif layout.sheet is not None and not layout.joined:
        raise ValueError(f"it has no sheet {layout.sheet!r}; there are {listed(names)}")
    else:
        # A cover sheet has no numbers.
        tables = (
            name
            for name in names
            if any(float in map(type, row) for row in sheets[name].iter_rows())
        )
        chosen = next(tables, names[0])
        if others := [name for name in names if name != chosen]:
            notes = [f"read the sheet {chosen!r}, and not {listed(others)}; sheet= chooses"]
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerows(map(_spelled, row) for row in sheets[chosen].to_python())
    return text.getvalue(), layout._replace(sep="\t", decimal="."), notes


def _spelled(cell: Any) -> str:
    """Spell a cell. A workbook keeps every number as a float, ids too."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def read_parquet(paths: list[Path], layout: Layout) -> Source:
    """Read a Parquet file, whose own types say what is text."""
    with extra("parquet"):
        import pyarrow.parquet

    with naming(paths[0]):
        with pyarrow.parquet.ParquetFile(paths[0]) as file:
            stored = file.read()
        frame = stored.to_pandas(ignore_metadata=True, date_as_object=False)
        # pandas stores its index as columns, unless it is a plain count of the rows.
        index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
        index = [name for name in index if name in stored.column_names]
        notes = []
        if len(index) == 1 and _id_columns(stored.column_names, layout) == []:
            layout = layout._replace(ids=index[0])
        elif unnamed := [name for name in index if name.startswith("__index_level_")]:
            frame, notes = frame.drop(columns=unnamed), ["skipped the index that pandas stored"]
        if dates := [name for name, kind in frame.dtypes.items() if kind.kind == "M"]:
            notes.append(f"read as days since 1970: {listed(dates)}")
        ids = [frame.columns[at] for at in _id_columns(list(frame.columns), layout)]
        # Beside floats, a long number would lose digits.
        whole = {name: str for name in ids if frame[name].dtype.kind in "iu"}
        table = Table.of(frame.astype(whole) if whole else frame)
        source = _as_source(table, layout, notes)
        if not layout.transposed:
            return source
        table = source.values
        if table.text:
            raise ValueError(
                "with samples in columns, only the first column may be text, and "
                f"{listed(list(table.text), 2)} is too"
            )
        features = (
            Names(len(table), source.ids.joined().tolist() if source.ids else None).of().tolist()
        )
        return Source(Table(features, table.numbers.T, {}), _samples(table.names), notes=notes)


def _of_text(text: str, layout: Layout) -> Source:
    def labels(header: list[str]) -> list[int]:
        return _id_columns(header, layout) + _named(header, layout.text)

    def is_data(first: list[str], below: list[list[str]]) -> bool | None:
        if layout.plink:
            return join.is_plink_data(first, layout.people)
        verdict = dialect.is_data(first, below)
        return True if verdict is None and first[0] in layout.people else verdict

    grid = parse(text, layout, labels, is_data)
    if not layout.transposed:
        return _as_source(grid.table(), layout, grid.notes)._replace(repeated=grid.repeated)
    if layout.ids is not None:
        Names(len(grid.names), grid.names).find(layout.ids)
    grid, samples = grid.transposed(next(iter(_id_columns(grid.names, layout)), None))
    grid.exact = _named(grid.names, layout.text)
    table = _with_categories(grid.table(), layout)
    if not table.numeric:
        raise ValueError("with samples in columns, only the first column may be text")
    return Source(table, _samples(samples), notes=grid.notes, repeated=grid.repeated)


def _samples(names: list[str]) -> Table:
    if not names:
        raise ValueError("it has ids and no values")
    require_distinct(names, "the names of the samples")
    return Table.of_columns({"id": np.array(names, dtype=str)})


def _named(header: list[str], names: Sequence[str]) -> list[int]:
    wanted = {name.strip().casefold() for name in names}
    return [at for at, name in enumerate(header) if name.casefold() in wanted] if wanted else []


def _id_columns(header: list[str], layout: Layout) -> list[int]:
    if layout.transposed:
        return _named(header, [layout.ids]) if layout.ids else [0] * (header[0] != "x0")
    if layout.ids is not None and not layout.joined:
        return _named(header, [layout.ids])
    return join.id_columns(header, layout.ids, plink=layout.plink)


def _as_source(table: Table, layout: Layout, notes: list[str]) -> Source:
    if layout.ids is not None and not layout.joined:
        table.find(layout.ids)
    named = [table.names[at] for at in _id_columns(table.names, layout)]
    clutter = join.pedigree_columns(table) if layout.plink else []
    clutter += [ROW_NAMES] if table.names[0] == ROW_NAMES else []
    if clutter := [name for name in clutter if name not in named]:
        notes.append(f"skipped as row names or pedigree: {listed(clutter)}")
    ids = join.family_first(table.select(named)) if named else None
    table = table.without(named + clutter)
    if not table.names:
        raise ValueError("it has ids and no values")
    return Source(_with_categories(table, layout), ids, notes=notes)


def _with_categories(table: Table, layout: Layout) -> Table:
    """Apply `na_values`, and make the columns of `text` categories."""
    table = table.with_missing([figure(cell, layout.decimal or ".") for cell in layout.na_values])
    chosen = {table.names[at] for at in _named(table.names, layout.text)}
    if not chosen and not layout.na_values:
        return table
    codes, words = [cell.lower() for cell in layout.na_values], {}
    for name in table.names:
        if name in chosen or name in table.text:
            cells, missing = as_text(table[name]), [*codes, *MISSING * (name in chosen)]
            words[name] = np.where(np.isin(np.char.lower(cells), missing), "", cells)
    return Table(table.names, table.without(chosen).numbers, words, (), table.spelled)


@contextmanager
def having_no_options() -> Iterator[None]:
    """For a reader that takes none of the options of `read`, advise what its user can do."""
    try:
        yield
    except ValueError as error:
        cause, _, advice = str(error).rpartition("; ")
        if not (cause and re.search(r"\b(header|na_values|decimal|text|sep)=", advice)):
            raise
        raise ValueError(f"{cause}; give the file one row of titles, and plain numbers") from None
