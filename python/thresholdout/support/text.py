"""Words and tables for messages and reprs."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .arrays import Array

if TYPE_CHECKING:
    import pandas as pd

# The rows that a repr shows: about half of a small terminal.
SHOWN_ROWS = 12


def data_frame(columns: Mapping[str, Any]) -> "pd.DataFrame":
    """Return a pandas frame. Pandas is slow to import, so it loads only now."""
    import pandas as pd

    return pd.DataFrame(dict(columns))


def counted(count: int, noun: str) -> str:
    """Spell a count with its noun, as in "1 row" and "2,000 rows"."""
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def listed(names: Sequence[Any] | Array, most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def tallied(counts: Mapping[str, int], noun: str, most: int = 8) -> str:
    """Quote the first few names, each with its count, as in "'age' (2 rows)"."""
    shown = [f"{name!r} ({counted(count, noun)})" for name, count in list(counts.items())[:most]]
    return ", ".join(shown) + (f" and {len(counts) - most:,} more" if len(counts) > most else "")


def text_table(columns: Mapping[str, Any], total: int = 0) -> str:
    """Align columns, with a last line for the rest of `total` rows."""
    aligned = []
    for title, values in columns.items():
        cells = [title, *map(spelled, values)]
        width = max(map(len, cells))
        is_text = len(values) > 0 and isinstance(values[0], str)
        aligned.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    if total >= len(lines):
        lines.append(f"... and {total - len(lines) + 1:,} more")
    return "\n".join(lines)


def spelled(value: Any) -> str:
    """Spell a cell, with a number to four digits."""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
