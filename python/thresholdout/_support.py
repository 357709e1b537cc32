"""Small helpers that every layer may use."""

import importlib
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def need(module: str, extra: str) -> Any:
    """Import a module that comes with an extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module.partition('.')[0]}: in a clone of thresholdout, "
            f'run pip install ".[{extra}]"'
        ) from error


def plots() -> Any:
    """The plotting adapter, which loads only when a result is asked to draw itself."""
    return importlib.import_module("thresholdout._plot")


def frame(columns: Mapping[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(dict(columns))


def slices(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def whole_number(value: Any, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) < 2**62:
        raise ValueError(f"{name} must be at least {least} and below 2**62, not {value}")
    return int(value)


def number(value: Any, name: str, least: float = -math.inf) -> float:
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    if value < least:
        raise ValueError(f"{name} must be at least {least:g}, not {value}")
    return float(value)


def fraction(value: Any, name: str) -> float:
    if not 0 < number(value, name) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}")
    return float(value)


def counted(count: int, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def listed(names: Sequence[Any], most: int = 8) -> str:
    shown = ", ".join(repr(str(name)) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def text_table(columns: Mapping[str, Any], total: int = 0) -> str:
    """Aligned columns, with a last line for the rest of `total` rows."""
    aligned = []
    for title, values in columns.items():
        cells = [title, *map(_spell, values)]
        width = max(map(len, cells))
        is_text = len(values) > 0 and isinstance(values[0], str)
        aligned.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    lines = ["  ".join(row).rstrip() for row in zip(*aligned, strict=True)]
    if total >= len(lines):
        lines.append(f"... and {total - len(lines) + 1:,} more")
    return "\n".join(lines)


def _spell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
