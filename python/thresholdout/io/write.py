"""Output that appears whole or not at all, and never in the place of an input."""

import gzip
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from ..data.dataset import Dataset
from ..data.vectors import as_text
from ..support.arrays import Array, Floats
from .tables import WORKBOOKS

FILESET_PARTS = (".bed", ".bim", ".fam", ".pgen", ".pvar", ".psam", ".bgen", ".bcf", ".vcf")
NOT_TEXT = (*WORKBOOKS, ".parquet", ".pq", ".npy")
STUDY_FILE, ANALYSTS_FILE = "study.json", "analysts.json"
APPLICATION_ID = 0x54484F4C  # of a ledger: "THOL"
# A spreadsheet runs a cell that starts like this, unless it is a lone sign or a number.
FORMULA = re.compile(r"\0(?=[=@\t\r]|[+-](?![\d.]*\0))")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft, which takes the place and the mode of `path` once it is written."""
    target = Path(path)
    if target.exists() and not target.is_file():
        yield target  # A pipe or a device cannot be replaced.
        return
    target = target.resolve()
    draft = target.with_name(f".{os.urandom(6).hex()}.{target.name}")
    try:
        if exists := target.exists():
            draft.touch(0o600)  # The file that it replaces may be private.
        yield draft
        if exists:
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse a path that cannot become a file, or that is an input, a ledger or a study."""
    if path.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.suffix.lower() in NOT_TEXT:
        raise ValueError(f"cannot write {path}: tables are text, so name it .csv or .tsv")
    # SQLite keeps part of a ledger in files beside it.
    ledger = path.with_name(re.sub(r"-(journal|wal|shm)$", "", path.name))
    if ledger.is_file() and _is_ledger(ledger):
        raise ValueError(f"cannot write {path}: it is a ledger, which would be overwritten")
    if not path.is_file():
        return
    if any(other.exists() and path.samefile(other) for other in inputs):
        raise ValueError(f"cannot write {path}: it is also an input, and would be overwritten")
    if path.resolve().name.lower() in (STUDY_FILE, ANALYSTS_FILE):
        raise ValueError(f"cannot write {path}: it holds a study, which would be overwritten")
    if path.suffix.lower() in FILESET_PARTS:
        raise ValueError(f"cannot write {path}: it is part of a fileset, and would be overwritten")


def _is_ledger(path: Path) -> bool:
    # SQLite's header has its magic string at the start, and the application id at byte 68.
    with path.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and int.from_bytes(header[68:]) == APPLICATION_ID


def id_columns(data: Dataset) -> dict[str, Array]:
    """Return the columns that name some people in a file: FID and IID, an id, or a row number."""
    if (ids := data.samples.ids) is None:
        return {"id": data.rows}
    if ids.individuals is None:
        return {"IID" if data.features and data.variants.sites else "id": as_text(ids.labels)}
    pairs = zip(ids.labels.tolist(), ids.individuals.tolist(), strict=True)
    families = [label.removesuffix(f" {own}") for label, own in pairs]
    return {"FID": np.array(families), "IID": ids.individuals}


def write_table(
    path: str | os.PathLike[str],
    columns: Mapping[str, Any],
    inputs: Iterable[Path] = (),
    *,
    for_plink: bool = False,
    with_header: bool = True,
) -> None:
    """Write with commas for .csv and else tabs, gzipped for .gz, but never over one of `inputs`.

    Text stays text in a spreadsheet. PLINK gets tabs, and names exactly as they are.
    """
    target = Path(path).expanduser()
    require_writable(target, inputs)
    suffixes = [suffix.lower() for suffix in target.suffixes]
    separator = "," if ".csv" in suffixes[-2:] and not for_plink else "\t"
    titles = {title: [title] for title in columns if with_header}
    header, body = (table_body(own, separator, verbatim=for_plink) for own in (titles, columns))
    with replacing(target) as draft, draft.open("wb") as file:
        if suffixes[-1:] == [".gz"]:
            file.write(gzip.compress(b"".join(header + body), 1))
        else:
            file.writelines(header + body)


def table_body(columns: Mapping[str, Any], separator: str, *, verbatim: bool) -> list[bytes]:
    """Return the lines of a table in bands, without its header."""
    return _core.write_table([_cells(own, verbatim) for own in columns.values()], ord(separator))


def _cells(values: Any, verbatim: bool) -> Floats | str:
    if not len(values) or not isinstance(values[0], str):
        return np.ascontiguousarray(values, dtype=np.float64)
    joined = "\0".join(["", *(values.tolist() if isinstance(values, np.ndarray) else values), ""])
    risky = not verbatim and any(sign in joined for sign in "=@+-\t\r")
    return (FORMULA.sub("\0'", joined) if risky else joined)[1:]


def unescaped(cell: str) -> str:
    """Return a name as it was before `write_table` kept it from being a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(f"\0{cell[1:]}\0") else cell
