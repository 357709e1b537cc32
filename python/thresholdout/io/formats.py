"""The formats that can be read, each by one reader that gives a `Source`."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import plink
from .source import Layout, Source
from .tables import WORKBOOKS, read_parquet, read_text_table, read_workbook


def load_array(path: Path) -> Any:
    """Map a .npy file."""
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers: {error}") from None


def _read_array(paths: list[Path], layout: Layout) -> Source:
    array = load_array(paths[0])
    return Source(array.T if layout.transposed else array)


Reader = Callable[[list[Path], Layout], Source]

# By suffix. Any other file is taken for delimited text, which people save under many names.
READERS: Mapping[str, Reader] = {
    ".bed": plink.read_fileset,
    ".npy": _read_array,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    **dict.fromkeys(WORKBOOKS, read_workbook),
}
UNREADABLE = (".pgen", ".bgen", ".vcf", ".bcf", ".npz", ".zip", ".bim", ".fam")


def parts(path: Path) -> list[Path]:
    """Return the files that are opened when one is read."""
    is_fileset = path.suffix.lower() == ".bed"
    return [path, *(plink.sibling(path, suffix) for suffix in (".bim", ".fam") if is_fileset)]


def read_source(paths: list[Path], layout: Layout) -> Source:
    """Read one file, or several .bed files, with the reader for its suffix."""
    suffix = paths[0].suffix.lower()
    if Path(re.sub(r"\.b?gz$", "", paths[0].name.lower())).suffix in UNREADABLE:
        raise ValueError(
            f"{paths[0]} is not a format that can be read; use .bed, .npy, .csv, .tsv, .xlsx or "
            ".parquet"
        )
    return READERS.get(suffix, read_text_table)(paths, layout)
