"""The separator and the header of delimited text, worked out from its first lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats
from .join import PERSON
from .source import Layout
from .words import MISSING, figure

# In order of preference. A space stands for any run of white space.
SEPARATORS = ("\t", ";", ",", "|", " ")
# The layout is worked out from this much of the start of a file: far more lines than any title has,
# and few enough characters to parse five times over in a few milliseconds.
HEAD_LINES, HEAD_CHARACTERS = 200, 1 << 18
# Cells are judged in this many rows and columns, which takes about a millisecond.
JUDGED = 24
# A word between spaces, which may be quoted. The parser in Rust splits in the same way.
WORD = re.compile(r'"(.*?)"(?!\S)|(\S+)')
COMMENT = re.compile(r"#(?!N/A)")

# Given a first row and those below: whether it is data, or None if that is in doubt.
IsData = Callable[[list[str], list[list[str]]], bool | None]


class Record(NamedTuple):
    """The cells of a row, and the lines that they take."""

    cells: list[str]
    first_line: int
    end_line: int

    @property
    def extent(self) -> int:
        """The number of cells up to the last that is filled."""
        return next((at for at in range(len(self.cells), 0, -1) if self.cells[at - 1]), 0)


class Dialect(NamedTuple):
    """How a table is laid out."""

    separator: str
    width: int
    header: list[str] | None
    start: int  # the line at which the data starts, from 0
    offset: int  # and the character
    header_line: str  # as it is written, unless a row of data could be the same
    skipped: list[str]  # the lines above that are neither header nor data
    rows: list[list[str]]  # the first few


def sniff(text: str, layout: Layout, is_data: IsData) -> Dialect:
    """Work out all that the user has not said."""
    head = _head(text)
    if not any(line.strip() for line in head):
        raise ValueError("it is empty")
    # Comments are prose, which tells nothing of the table.
    lines = ["\n" if line.startswith(("# ", "##")) else line for line in head]
    lines = lines if any(line.strip() for line in lines) else head
    if layout.sep and (not layout.joined or any(layout.sep in line for line in lines)):
        separator, found = layout.sep, records(lines, layout.sep)
    else:
        separator, found = _separator(lines)
    if not found:
        raise ValueError("it is empty")
    width = _usual_width(found)
    if type(layout.header) is int:
        found = records(head, separator)
        if layout.header >= len(found):
            raise ValueError(f"header={layout.header} is beyond its rows, which count from 0")
        at, width = layout.header, max(width, found[layout.header].extent)
    else:
        at, width = _first_row(found, width)
    first = found[at]
    below = [row.cells[:width] for row in found[at + 1 :] if len(row.cells) >= width]
    cells = [""] * (width - len(first.cells)) + first.cells[:width]

    # Files that were concatenated repeat their header.
    others = [row for row in below if row != cells]
    is_title = has_words_over_numbers(cells, others)
    below = others if is_title else below

    header, top, start = cells, first.first_line, first.end_line
    if not _has_header(cells, below, layout, is_data, short=len(first.cells) < width):
        header, start, below = [], top, [cells, *below]
        # NumPy writes its header as a comment.
        above = records([head[top - 1].lstrip("# ")], separator) if top else []
        if above and lines[top - 1] != head[top - 1] and layout.header is None:
            header = above[0].cells if len(above[0].cells) == width else []
            top -= bool(header)
    skipped = [line.strip() for line in head[:top] if line.strip(' \t\n,;"')]
    offset = sum(map(len, head[:start]))
    line = "".join(head[top:start]) if header and is_title else ""
    return Dialect(separator, width, header or None, start, offset, line, skipped, below[:JUDGED])


def records(lines: list[str], separator: str) -> list[Record]:
    """Split lines into the rows that are not blank."""
    if separator == " ":
        split = (
            ["".join(word) for word in WORD.findall(line)] if '"' in line else line.split()
            for line in lines
        )
        return [Record(cells, at, at + 1) for at, cells in enumerate(split) if any(cells)]
    reader, found, start = csv.reader(io.StringIO("".join(lines)), delimiter=separator), [], 0
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            found.append(Record(cells, start, reader.line_num))
        start = reader.line_num
    return found


def _head(text: str) -> list[str]:
    lines, size = list[str](), 0
    for line in islice(re.finditer(r".*\n|.+", text), HEAD_LINES):
        if size > HEAD_CHARACTERS and len(lines) > 5 and size > 4 * len(line[0]):
            break
        size += len(line[0])
        lines.append(line[0])
    return lines


def _usual_width(found: list[Record]) -> int:
    widths = Counter(len(record.cells) for record in reversed(found))
    return widths.most_common(1)[0][0] if found else 0


def _separator(lines: list[str]) -> tuple[str, list[Record]]:
    """Find the separator that gives the most regular table, with the most numbers in it."""
    options = {}
    for separator in SEPARATORS:
        if separator == " " or any(separator in line for line in lines):
            found = records(lines, separator)
            if _usual_width(found) > 1:
                options[separator] = found
    # One name over cells like 1,5 is one column, with decimal commas.
    lone = "," in options and len(options[","][0].cells) == 1
    if not options or (lone and all(_is_figure(line.strip()) for line in lines[1:])):
        return "\t", records(lines, "\t")
    best = max(options, key=lambda separator: _merit(options[separator], separator))
    # PLINK's own files mix tabs and spaces.
    if best == "\t" and " " in options and _regularity(spaced := options[" "]) == 1:
        needed = _usual_width(options[best]) + (_regularity(options[best]) == 1)
        if _usual_width(spaced) >= needed:
            best = " "
    return best, options[best]


def _regularity(found: list[Record]) -> float:
    width = _usual_width(found)
    return sum(len(record.cells) == width for record in found) / len(found)


def _merit(found: list[Record], separator: str) -> float:
    """Score a split by its shares of regular rows and of numbers, and break near ties.

    There a first row that fits outweighs the preference for a visible separator.
    """
    cells = [cell for record in found[-JUDGED:] for cell in record.cells[:JUDGED]]
    fits = len(found[0].cells) in (width := _usual_width(found), max(width - 1, 2))
    numeric = sum(map(_is_number, cells)) / len(cells)
    return _regularity(found) + numeric + fits / 4 + (separator != " ") / 5


def _first_row(found: list[Record], width: int) -> tuple[int, int]:
    """Skip titles, which are short or padded with empty cells. Return the row and the width."""
    usual = [record for record in found if len(record.cells) == width]
    extent = max(record.extent for record in usual)
    used = max(sum(map(bool, record.cells)) for record in usual)
    for at, record in enumerate(found):
        cells, below = record.cells, found[at + 1 : at + 1 + JUDGED]
        # A separator may trail on the header alone, or on the other rows alone.
        if len(cells) < extent or record.extent > width:
            continue
        if COMMENT.match(cells[0]) and below and _heads_numbers(below[0].cells, below[1:]):
            continue
        if 2 * sum(map(bool, cells)) > used or record.extent >= extent:
            above = found[at - 1].cells if at else []
            # R writes no header above its row names.
            if (
                len(above) == width - 1
                and all(above)
                and found[at - 1].end_line == record.first_line
                and not _heads_numbers(cells, below)
                and any(map(_is_number, cells))
                and (len(above) > 1 or " " not in above[0])
            ):
                return at - 1, width
            return at, min(width, len(cells))
    return 0, width


def _has_header(
    first: list[str], below: list[list[str]], layout: Layout, is_data: IsData, *, short: bool
) -> bool:
    if layout.header is not None:
        return layout.header is not False
    if short:
        if not _has_row_names(below):
            raise ValueError(
                "its header has one field fewer than its rows, whose first fields are no row "
                "names, since they repeat or are fractions; name every column"
            )
        return True
    named = {name.casefold() for name in (*layout.named, *layout.text, layout.ids or "id")}
    if any(cell.casefold() in named for cell in first):
        return True
    if (verdict := is_data(first, below)) is not None:
        return not verdict
    if layout.presumed_header is None:
        raise ValueError(
            f"its first row, which starts {', '.join(first[:4])}, could be a header or data; say "
            "which with header=True or header=False"
        )
    return layout.presumed_header


def _has_row_names(rows: list[list[str]]) -> bool:
    names = {row[0] for row in rows if row[0] and not figure(row[0]) % 1 > 0}
    return len(names) == len(rows)


def _is_number(cell: str) -> bool:
    return not np.isnan(figure(cell))


def _is_figure(cell: str) -> bool:
    return cell.lower() in MISSING or _is_number(cell)


def has_words_over_numbers(first: list[str], below: list[list[str]]) -> bool:
    """Tell whether a row is sure to be a header: it has a word atop a column of numbers."""
    for at, cell in enumerate(first):
        if not _is_figure(cell):
            column = [row[at] for row in below[:JUDGED] if at < len(row)]
            if any(map(_is_number, column)) and all(map(_is_figure, column)):
                return True
    return False


def _heads_numbers(first: list[str], below: list[Record]) -> bool:
    return has_words_over_numbers(first, [record.cells for record in below])


def is_data(first: list[str], below: list[list[str]]) -> bool | None:
    """Tell whether a first row is data, or give None if it could as well be a header of numbers."""
    if has_words_over_numbers(first, below):
        return False
    words = [at for at, cell in enumerate(first) if not _is_figure(cell)]
    filled = [at for at, cell in enumerate(first) if cell.lower() not in MISSING]
    numeric = sorted(set(filled) - set(words))
    if not numeric:
        return not words
    # pandas numbers columns from 0, and leaves the cell above its row names empty.
    if [first[at] for at in numeric] == [str(at) for at in range(len(numeric))]:
        # A row of counts or calls may well start 0, 1, 2.
        has_counts = any(row[at].isdigit() for row in below for at in numeric[:3])
        if len(numeric) > 3 or not has_counts:
            return False
    if not first[0] and below and _has_row_names(below):
        return False
    if any(row[at] == first[at] for at in words for row in below):
        return True
    cells = np.array([[figure(row[at]) for at in numeric[:JUDGED]] for row in (first, *below)])
    if words:
        known = any(first[at].lower() in PERSON for at in words)
        return False if known or _stands_apart(cells[0], cells[1:]) else None
    return None if _stands_apart(cells[0], cells[1:]) else True


def _stands_apart(first: Floats, below: Floats) -> bool:
    """Tell whether numbers look like names, such as years or wavelengths, above those below."""
    if len(below) < 2 or len(set(first.tolist())) < len(first):
        return False
    with np.errstate(invalid="ignore"):
        low, high = np.fmin.reduce(below), np.fmax.reduce(below)
        # A few rows say little of a column's range, so they call for a far wider margin.
        margin = high - low if len(below) >= 8 else 20 * np.fmax.reduce(high - low)
        far = (first < low - margin) | (first > high + margin)
        whole = (first % 1 == 0) & ((below % 1 > 0).mean(axis=0) > 0.5) & (len(first) > 1)
    is_ordered = _is_ordered(first) and not any(map(_is_ordered, below))
    return bool((far | whole).mean() > 0.5) or is_ordered


def _is_ordered(row: Floats) -> bool:
    """Chance puts ten numbers in order once in millions, and spaces four evenly about as seldom."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(row)
    is_even = len(row) >= 4 and np.allclose(steps, steps[0])
    return is_even or (len(row) >= 10 and bool((steps > 0).all()))
