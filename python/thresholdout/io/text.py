"""Delimited text as people save it."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.table import Table
from .words import MISSING, interpreted, is_numeric

# In order of preference; None is any run of white space.
SEPARATORS = ("\t", ";", ",", "|", None)
# A spreadsheet's last row of sums is no sample.
TOTALS = re.compile(r'"?(grand )?(totals?|sum):?"? *[\t;,| ]', re.IGNORECASE)
# The layout is worked out from this much of the start of a file: far more lines than any title has,
# and few enough characters to parse five times over in a few milliseconds.
HEAD_LINES, HEAD_CHARACTERS = 200, 1 << 18


class _Record(NamedTuple):
    cells: list[str]
    first_line: int
    end_line: int


def read_text(path: Path) -> str:
    """Decode a file, gzipped or not, with any line endings."""
    try:
        raw = path.read_bytes()
        text = (gzip.decompress(raw) if path.suffix.lower() == ".gz" else raw).decode("utf-8-sig")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it again as UTF-8 ({error})") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


def all_numbers(first: list[str]) -> bool:
    """Tell whether a first row is data. A header of 0, 1, 2, ... is what pandas writes."""
    counting = [cell for cell in first if cell] == [str(at) for at in range(sum(map(bool, first)))]
    return all(is_numeric(cell.replace(",", ".")) for cell in first) and not counting


def read_delimited(
    path: Path,
    labels: Callable[[list[str]], list[int]],
    is_data: Callable[[list[str]], bool] = all_numbers,
) -> Table:
    """Read a table.

    `labels` picks, from the header, columns that stay text exactly as they are written. `is_data`
    tells whether the first row is no header; the columns are then x0, x1, ...
    """
    text = read_text(path)
    try:
        return _parse(text, labels, is_data)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None


def _parse(
    text: str, labels: Callable[[list[str]], list[int]], is_data: Callable[[list[str]], bool]
) -> Table:
    head = list(_head(text))
    separator, records, width = _layout(head)
    first = _first_row(records, width)
    if is_data(first.cells):
        header, start = [f"x{at}" for at in range(width)], first.first_line
    else:
        header, start = [""] * (width - len(first.cells)) + first.cells, first.end_line
    body, exact = text[sum(map(len, head[:start])) :], labels(header)
    last_line = body.rfind("\n", 0, len(body.rstrip(" \t\n,;"))) + 1
    if TOTALS.match(body, last_line):
        body = body[:last_line]
    pieces, words = _core.parse_table(
        body, ord(separator) if separator else None, width, exact, MISSING, start + 1
    )
    numbers = np.concatenate(pieces).reshape(-1, width)
    if not len(numbers):
        raise ValueError("it has a header and no rows")

    names = [name or f"column_{at + 1}" for at, name in enumerate(header)]
    columns = {}
    for at, joined in words:
        cells = np.array(joined.split("\0")[:-1], dtype=str)
        cells = cells if at in exact else interpreted(cells, names[at])
        if cells.dtype.kind == "U":
            columns[at] = cells
        else:
            numbers[:, at] = cells
    # Spreadsheets pad with columns that have neither a name nor a value.
    blank = {
        at
        for at, name in enumerate(header)
        if not name and (not any(columns[at]) if at in columns else np.isnan(numbers[:, at]).all())
    }
    if columns or blank:
        numbers = np.delete(numbers, sorted(blank | set(columns)), axis=1)
    kept = [name for at, name in enumerate(names) if at not in blank]
    return Table(
        kept, numbers, {names[at]: cells for at, cells in columns.items() if at not in blank}
    )


def _head(text: str) -> Iterator[str]:
    size = 0
    for count, line in enumerate(islice(re.finditer(r".*\n|.+", text), HEAD_LINES)):
        if size > HEAD_CHARACTERS and count > 5 and size > 4 * len(line[0]):
            return
        size += len(line[0])
        yield line[0]


def _records(head: list[str], separator: str | None) -> list[_Record]:
    if separator is None:
        return [_Record(line.split(), at, at + 1) for at, line in enumerate(head) if line.strip()]
    reader, records, start = csv.reader(io.StringIO("".join(head)), delimiter=separator), [], 0
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            records.append(_Record(cells, start, reader.line_num))
        start = reader.line_num
    return records


def _layout(head: list[str]) -> tuple[str | None, list[_Record], int]:
    """Find the separator under which most lines have the same number of fields."""
    if not any(line.strip() for line in head):
        raise ValueError("it is empty")
    options = []
    for separator in SEPARATORS:
        if separator is None or any(separator in line for line in head):
            records = _records(head, separator)
            widths = Counter(len(record.cells) for record in reversed(records))
            for width, count in widths.most_common(1):
                if width > 1:
                    options.append((count / len(records), separator, records, width))
    if not options:
        return "\t", _records(head, "\t"), 1
    best = max(options, key=lambda option: option[0] + (0.5 if option[1] else 0))
    # PLINK's own files mix tabs and spaces.
    spaced = options[-1]
    if (
        best[1] == "\t"
        and spaced[1] is None
        and spaced[0] == 1
        and spaced[3] >= best[3] + (best[0] == 1)
    ):
        best = spaced
    return best[1:]


def _first_row(records: list[_Record], width: int) -> _Record:
    """Skip titles, which are short, or padded with empty cells."""
    used = max(sum(map(bool, record.cells)) for record in records)
    for at, record in enumerate(records):
        filled = sum(map(bool, record.cells))
        if len(record.cells) == width and (2 * filled > used or record.cells[-1]):
            above = records[at - 1] if at else None
            # R writes no header above its row names.
            if (
                above
                and len(above.cells) == width - 1 > 1
                and all(above.cells)
                and any(map(is_numeric, filter(None, record.cells)))
            ):
                return above
            return record
    return records[0]
