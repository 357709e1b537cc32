"""The formats that can be read, each by one reader that gives a `Source`."""

import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .bgen import read_bgen
from .cache import is_cache
from .fileset import COMPANIONS, Fileset, joined, sibling
from .pgen import read_pgen
from .plink import read_bed
from .source import Layout, Source
from .tables import WORKBOOKS, read_parquet, read_text_table, read_workbook
from .vcf import read_vcf

PathLike = str | os.PathLike[str]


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
    ".npy": _read_array,
    ".parquet": read_parquet,
    ".pq": read_parquet,
    **dict.fromkeys(WORKBOOKS, read_workbook),
}
GENOTYPES: Mapping[str, Callable[[Path, Layout], Fileset]] = {
    ".bed": read_bed,
    ".pgen": read_pgen,
    ".vcf": read_vcf,
    ".bcf": read_vcf,
    ".bgen": read_bgen,
}
UNREADABLE = (".npz", ".zip", *(suffix for own in COMPANIONS.values() for suffix in own))


def parts(path: Path) -> list[Path]:
    """Return the files that may be opened when one is read."""
    return [path, *(sibling(path, suffix) for suffix in COMPANIONS.get(path.suffix.lower(), ()))]


def _suffix(path: Path) -> str:
    return Path(re.sub(r"\.b?gz$", "", path.name.lower())).suffix


def is_genotypes(path: Path) -> bool:
    """Tell from its name whether a file holds genotypes."""
    return _suffix(path) in GENOTYPES


def read_source(paths: list[Path], layout: Layout) -> Source:
    """Read one file, or several of genotypes, with the reader for its suffix."""
    if is_genotypes(paths[0]):
        if layout.transposed:
            raise ValueError("a file of genotypes has its own layout, so leave out samples=")
        return joined({path: GENOTYPES[_suffix(path)](path, layout) for path in paths})
    if _suffix(paths[0]) in UNREADABLE and not layout.joined:
        raise ValueError(
            f"{paths[0]} is not a format that can be read; use {', '.join(GENOTYPES)}, .npy, .csv, "
            ".tsv, .xlsx or .parquet"
        )
    return READERS.get(paths[0].suffix.lower(), read_text_table)(paths, layout)


def expand(path: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return one file, or several of genotypes, as `find_files` finds them."""
    paths = find_files(path)
    if len(paths) != 1 and not (paths and all(map(is_genotypes, paths))):
        raise ValueError("give one file, or several different files of genotypes, as in 'chr*.bed'")
    return paths


def find_files(path: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return the files that a path, a PLINK prefix, a pattern or a list of them names."""
    paths: list[Path] = []
    for given in map(os.path.expanduser, [path] if isinstance(path, str | os.PathLike) else path):
        names = (given + suffix for suffix in ("", ".bed", ".pgen"))
        found = [name for name in names if os.path.isfile(name)][:1] or sorted(
            (name for name in glob.glob(given) if os.path.isfile(name) and not is_cache(name)),
            key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name),
        )
        if not found:
            raise FileNotFoundError(f"there is no file {given}")
        paths += map(Path, found)
    if len(set(paths)) < len(paths):
        raise ValueError("give one file, or several different ones")
    return paths
