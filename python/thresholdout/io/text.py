"""Delimited text as people save it."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .. import _core
from ..data.names import repeated_names
from ..data.table import Table
from ..data.vectors import as_numbers, as_text, is_text, split_text
from ..support.arrays import Array, Floats
from ..support.text import counted, listed
from . import dialect as dialects
from .dialect import Dialect, IsData, records, sniff
from .source import Layout
from .summaries import PLAIN_LABEL, count_summaries
from .words import MISSING, as_words, decimal_marks, distinct, figure, interpreted, quantities

# What pandas calls a first column that has no name.
ROW_NAMES = "Unnamed: 0"
# A point that could stand between thousands.
THOUSANDS_POINT = re.compile(r"\.\d{3}(?!\d)")


def read_text(path: Path) -> str:
    """Decode a file, gzipped or not, with any line endings."""
    try:
        # A copy of a large file would take a quarter of the time of its parse.
        is_large = path.stat().st_size > 1 << 20
        raw = np.memmap(path, mode="r").data if is_large else path.read_bytes()
        text = str(gzip.decompress(raw) if path.suffix.lower() == ".gz" else raw, "utf-8-sig")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it again as UTF-8 ({error})") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


@dataclass
class Grid:
    """The cells of a file, before those that are not plain numbers are interpreted."""

    names: list[str]
    numbers: Floats  # as wide as `names`
    words: dict[int, Array]  # the columns that hold any text
    exact: Collection[int]  # those that stay just as they are written
    has_header: bool
    missing: tuple[str, ...]
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    whole: dict[str, str] = field(default_factory=dict)  # the text of abridged cells

    @property
    def repeated(self) -> list[str]:
        """The names that several columns have."""
        return repeated_names(self.names)

    def transposed(self, features: int | None) -> tuple["Grid", list[str]]:
        """Make each row a column, named by its cell in `features`. Return the samples too."""
        kept = [at for at in range(len(self.names)) if at != features]
        numbers, words = self.numbers[:, kept].T, {}
        if text := [place for place, at in enumerate(kept) if at in self.words]:
            cells = np.stack([self.words[kept[place]] for place in text])
            numbers[text] = as_numbers(cells)
            wordy = np.isnan(numbers[text]).any(axis=0) | (self.decimal == ",")
            for feature in np.flatnonzero(wordy).tolist():
                column = as_text(numbers[:, feature]).astype(object)
                column[text] = cells[:, feature]
                words[feature] = column.astype(str)
        names = (
            [f"x{at}" for at in range(numbers.shape[1])]
            if features is None
            else self.words[features].tolist()
        )
        grid = Grid(names, numbers, words, (), True, self.missing, self.decimal, self.notes)
        return grid, [self.names[at] for at in kept]

    def table(self) -> Table:
        """Interpret the text, and note what that recodes."""
        names, numbers = self._distinct_names(), self.numbers
        text, spelled, units = {}, {}, dict[str, list[str]]()
        for at, cells in self.words.items():
            name = names[at]
            if at not in self.exact:
                if found := quantities(cells, name, self.decimal, self.missing):
                    spelled[name] = as_words(cells, self.missing)
                    cells, unit = found
                    units.setdefault(unit, []).append(name)
                else:
                    cells = interpreted(cells, name, self.decimal, self.missing)
            if is_text(cells):
                text[at] = cells
                if self.whole:
                    spelled[name] = np.array(
                        [self.whole.get(own, own) for own in cells.tolist()], object
                    )
            else:
                numbers[:, at] = cells
        self.notes += [f"read as {unit}: {listed(own)}" for unit, own in units.items()]
        if text:
            numbers = np.delete(numbers, sorted(text), axis=1)
        return Table(names, numbers, {names[at]: text[at] for at in text}, (), spelled)

    def _distinct_names(self) -> list[str]:
        """Give the repeats of a name numbers, as pandas does."""
        if not (repeated := self.repeated):
            return self.names
        self.notes.append(f"numbered the repeats of {listed(repeated)}, as in '{repeated[0]}.1'")
        taken, counts, names = set(self.names), Counter[str](), []
        for name in self.names:
            new = name
            while counts[name] and new in taken:
                new = f"{name}.{counts[name]}"
                counts[name] += new in taken
            counts[name] += 1
            taken.add(new)
            names.append(new)
        return names


def parse(
    text: str,
    layout: Layout,
    labels: Callable[[list[str]], list[int]],
    is_data: IsData = dialects.is_data,
) -> Grid:
    """Split a table into cells.

    `labels` picks, from the header, columns that stay text exactly as they are written. `is_data`
    tells whether the first row is no header; the columns are then x0, x1, ...
    """
    try:
        dialect = sniff(text, layout, is_data)
    except csv.Error as error:
        raise ValueError(f"{error}; a quote may have been left open") from None
    header = dialect.header or [f"x{at}" for at in range(dialect.width)]
    names = [name or (f"column_{at + 1}" if at else ROW_NAMES) for at, name in enumerate(header)]
    exact, missing = labels(names), (*MISSING, *(cell.lower() for cell in layout.na_values))
    text, remarks = _without_remarks(text, dialect)
    offset = len(text[: dialect.offset].encode())

    whole: dict[str, str] = {}

    def split(as_text: list[int]) -> tuple[Floats, dict[int, Array]]:
        separator = None if dialect.separator == " " else ord(dialect.separator)
        numbers, rows, words = _core.parse_table(
            text, offset, separator, dialect.width, as_text, missing, dialect.start + 1
        )
        cells = {}
        for at, joined in words:
            cells[at], cut = split_text(joined)
            whole.update(cut)
        return numbers[:rows], cells

    grid = Grid(names, *split(exact), exact, dialect.header is not None, missing, whole=whole)
    if not len(grid.numbers):
        raise ValueError("it has a header and no rows")
    _find_decimal_mark(grid, dialect, layout, text, lambda: split(list(range(dialect.width)))[1])
    told = {name.casefold() for name in (*layout.text, layout.ids or "")}
    labelled = [at for at in exact if names[at].casefold() in told]
    if count := count_summaries(grid.numbers, grid.words, labelled, features=layout.transposed):
        grid.numbers = grid.numbers[:-count]
        grid.words = {at: cells[:-count] for at, cells in grid.words.items()}
        grid.notes.append(f"skipped {counted(count, 'last row')} of totals or other statistics")
    if skipped := [line[:40] for line in (*dialect.skipped, *remarks)]:
        grid.notes.append(f"skipped {counted(len(skipped), 'line')}: {listed(skipped, 3)}")
    if not layout.transposed:
        _refuse_second_header(grid, dialect)
    _drop_padding(grid, header)
    return grid


def _without_remarks(text: str, dialect: Dialect) -> tuple[str, list[str]]:
    """Blank comments, repeats of the header, and a last line of totals that is no whole row."""
    remarks = []

    def is_row(line: str) -> bool:
        found = records([line], dialect.separator)
        return not found or found[0].extent <= dialect.width <= len(found[0].cells)

    def blanked(match: re.Match[str]) -> str:
        # An id may start with the sign too, as in #12.
        if not match[0].startswith(("# ", "##")) and is_row(match[0]):
            return match[0]
        remarks.append(match[0])
        return ""

    offset, header = dialect.offset, f"\n{dialect.header_line}"
    if text.find("#", offset) >= 0:
        text = text[:offset] + re.sub(r"(?m)^#.*", blanked, text[offset:])
    if dialect.header_line and (repeats := text.count(header, offset)):
        text = text[:offset] + text[offset:].replace(header, "\n\n")
        remarks += [dialect.header_line.strip()] * repeats
    end = len(text)
    while end > offset and text[end - 1] in " \t\n,;":
        end -= 1
    start = max(text.rfind("\n", 0, end) + 1, offset)
    if dialect.width > 1 and PLAIN_LABEL.match(text, start) and not is_row(text[start:]):
        text, remarks = text[:start], [*remarks, text[start:end]]
    return text, remarks


def _find_decimal_mark(
    grid: Grid, dialect: Dialect, layout: Layout, text: str, as_text: Callable[[], dict[int, Array]]
) -> None:
    """Let the cells that prove a decimal mark settle those that could go either way."""

    def marks(cells: Array) -> str:
        if np.isnan(figure(cells[0])) and cells[0].lower() not in grid.missing:
            return ""
        words = list(filter(None, distinct(cells, grid.missing)[0]))
        return decimal_marks(words) if any("," in word for word in words) else ""

    proofs = (marks(cells) for at, cells in grid.words.items() if at not in grid.exact)
    proven = set(proofs) if layout.decimal is None else set()
    has_comma, semicolons = "," in proven, dialect.separator == ";"
    if not (layout.decimal or semicolons or proven - {""}):
        return
    has_point = "." in proven or any(
        "." in cell and decimal_marks([cell]) == "." for row in dialect.rows for cell in row
    )
    grid.decimal = layout.decimal or (None if has_comma == has_point else "," if has_comma else ".")
    if has_comma:
        grid.notes.append("read commas in numbers as decimal marks")
    if layout.decimal == "." or (has_point and not layout.decimal):
        return
    if not (grid.decimal or semicolons) or not THOUSANDS_POINT.search(text, dialect.offset):
        return
    # The parser has taken every point for a decimal one.
    for at, cells in as_text().items():
        words = list(filter(None, distinct(cells, grid.missing)[0]))
        pointed = [word for word in words if "." in word]
        if at in grid.words or not pointed or "," not in decimal_marks(words):
            continue
        if layout.decimal or (has_comma and semicolons):
            grid.words[at] = cells
            grid.notes.append(f"read the points in {grid.names[at]!r} as marks of thousands")
        elif has_comma or len(pointed) < len(words):
            raise ValueError(
                f"column {grid.names[at]!r} has numbers like {pointed[0]}, where the point could "
                "mark decimals or thousands; say which is the decimal mark with decimal=',' or "
                "decimal='.'"
            )


def _refuse_second_header(grid: Grid, dialect: Dialect) -> None:
    """Refuse a row of units or names, which would turn every column of numbers into categories."""
    if len(dialect.rows) < 3 or len(grid.words) - len(grid.exact) < 2:
        return
    first, *below = dialect.rows
    odd = [
        first[at]
        for at in list(grid.words)[: dialects.JUDGED]
        if at not in grid.exact
        and first[at].lower() not in grid.missing
        and dialects.has_words_over_numbers([first[at]], [[row[at]] for row in below])
        and first[at] not in grid.words[at][1:]
    ]
    if len(odd) > 1:
        raise ValueError(
            f"the row below its header has {listed(odd, 3)} above numbers; delete it if it holds "
            "units, name it with header= if it is the header, or pass na_values= for missing cells"
        )


def _drop_padding(grid: Grid, header: list[str]) -> None:
    """Spreadsheets pad with columns that have neither a name nor a value."""
    words, numbers = grid.words, grid.numbers
    blank = {
        at
        for at, name in enumerate(header)
        if not name and (not any(words[at]) if at in words else np.isnan(numbers[:, at]).all())
    }
    if blank:
        kept = [at for at in range(len(header)) if at not in blank]
        grid.names, grid.numbers = [grid.names[at] for at in kept], numbers[:, kept]
        grid.words = {place: words[at] for place, at in enumerate(kept) if at in words}
        grid.exact = [place for place, at in enumerate(kept) if at in grid.exact]
