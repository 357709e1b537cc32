"""Output that appears whole or not at all."""

import gzip
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from ..support.arrays import Floats

# A spreadsheet runs a cell that starts like this, unless it is a lone sign or a number.
FORMULA = re.compile(r"\0(?=[=@\t\r]|[+-](?![\d.]*\0))")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft, which takes the place of `path` once it is written."""
    target = Path(path)
    if target.exists() and not target.is_file() and not target.is_dir():
        yield target  # A pipe or a device cannot be replaced.
        return
    require_writable(target)
    draft = target.resolve().with_name(f".{os.urandom(6).hex()}.{target.name}")
    try:
        yield draft
        draft.replace(target.resolve())
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: Path) -> None:
    """Refuse a path that cannot become a file."""
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")


def write_table(
    path: str | os.PathLike[str], columns: Mapping[str, Any], *, verbatim: bool = False
) -> None:
    """Write with commas for .csv and else tabs, gzipped for .gz.

    Text stays text in a spreadsheet.
    """
    suffixes = [suffix.lower() for suffix in Path(path).suffixes]
    separator = ord("," if ".csv" in suffixes[-2:] else "\t")
    header = _core.write_table([_cells([title], verbatim) for title in columns], separator)
    body = _core.write_table([_cells(values, verbatim) for values in columns.values()], separator)
    with replacing(path) as draft:
        draft.write_bytes(
            gzip.compress(header + body, 1) if suffixes[-1:] == [".gz"] else header + body
        )


def _cells(values: Any, verbatim: bool) -> Floats | str:
    if not len(values) or not isinstance(values[0], str):
        return np.ascontiguousarray(values, dtype=np.float64)
    joined = "\0".join(["", *(values.tolist() if isinstance(values, np.ndarray) else values), ""])
    risky = not verbatim and any(sign in joined for sign in "=@+-\t\r")
    return (FORMULA.sub("\0'", joined) if risky else joined)[1:]


def unescaped(cell: str) -> str:
    """Return a name as it was before `write_table` kept it from being a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(f"\0{cell[1:]}\0") else cell
