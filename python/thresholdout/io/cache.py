"""Genotypes that are slow to decode are converted once, to a file that can be mapped.

A cache holds runs of variants as `matrix/genotypes.py` stores them, then a description in JSON, and
last the length of that. One that does not fit its source is made anew, so it is no released format.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..data.samples import FEMALE, MALE
from ..data.table import Table
from ..data.variants import Sites, chromosome_name
from ..matrix.block import Dense
from ..matrix.genotypes import Dosages, mapped
from ..support.arrays import Array
from ..support.hashing import digest
from ..support.progress import report
from .fileset import Fileset, with_labels
from .source import Layout
from .tables import naming
from .write import replacing

FORMAT = 1
SUFFIX = ".thresholdout-cache"
# A source is known by its size, its time and this many bytes at each end.
SAMPLED_BYTES = 1 << 16


class Site(NamedTuple):
    """A variant, which gets a column for each ALT allele."""

    chromosome: str
    position: int
    name: str
    alleles: Sequence[str]  # REF first


class Batch(NamedTuple):
    """Some variants of a file. Haploid calls count twice, as in a .bed."""

    sites: list[Site]
    cells: Dosages | Dense
    haploid: list[Array | None]  # for each site, any people whose calls are haploid


# Gives the names of the people, and the variants.
Converter = Callable[[Path], tuple[list[str], Iterator[Batch]]]


def is_cache(path: str) -> bool:
    """Tell from its name whether a file is a cache."""
    return path.endswith(SUFFIX)


def converted(source: Path, layout: Layout, convert: Converter) -> Fileset:
    """Open the cache of a file, after making it if it is missing or out of date."""
    path = source.with_name(source.name + SUFFIX)
    if layout.cache is not None:
        # Files of one name in several folders may share this one.
        layout.cache.mkdir(parents=True, exist_ok=True)
        path = layout.cache / f"{source.name}.{digest(str(source.resolve()))[:8]}{SUFFIX}"
    key = _key(source)
    if (about := _description(path, key)) is None:
        about = _make(source, path, key, convert)
    columns = {name: np.array(cells, str) for name, cells in about["people"].items()}
    people = Table.of_columns(columns)
    pieces = [
        piece
        for offset, count, dosages in about["runs"]
        for piece in mapped(path, offset, (len(people), count), dosages=dosages)
    ]
    size = path.stat().st_size / 1e6
    note = f"read from the cache {path} ({size:,.1f} MB), which you may delete"
    return Fileset(people, about["names"], Sites(*about["sites"]), pieces, [note])


def _key(source: Path) -> str:
    status = source.stat()
    with source.open("rb") as file:
        first = file.read(SAMPLED_BYTES)
        file.seek(max(status.st_size - SAMPLED_BYTES, 0))
        return digest(f"{FORMAT} {status.st_size} {status.st_mtime_ns}", first, file.read())


def _description(path: Path, key: str) -> Any:
    """Return what a cache says of itself, if it is whole and was made from this source."""
    with suppress(OSError, ValueError, LookupError, TypeError), path.open("rb") as file:
        end = file.seek(-8, os.SEEK_END)
        start = file.seek(end - min(int.from_bytes(file.read(), "little"), end + 1))
        about = json.loads(file.read(end - start))
        return about if (about["key"], about["size"]) == (key, start) else None
    return None


def _make(source: Path, path: Path, key: str, convert: Converter) -> Any:
    try:
        with replacing(path) as draft, naming(source), draft.open("wb") as file:
            # The cache tells all that its source does, so no more people may read it.
            draft.chmod(source.stat().st_mode & 0o666 | 0o600)
            about = {"key": key, **_write_cells(file, *convert(source)), "size": file.tell()}
            text = json.dumps(about).encode()
            file.write(text + len(text).to_bytes(8, "little"))
    except OSError as error:
        raise OSError(
            f"cannot write the cache {path}: {error.strerror}; name another folder with cache="
        ) from None
    return about


def _write_cells(file: BinaryIO, names: list[str], batches: Iterator[Batch]) -> dict[str, Any]:
    """Write calls at two bits, and a batch that has any other dosage at two bytes."""
    columns, haploid_on_x = [], np.zeros(len(names), bool)
    runs: list[list[int]] = []
    for batch in batches:
        cells, count = batch.cells, batch.cells.shape[1]
        lines, exact = cells.calls(None, np.arange(count))
        if not exact:
            lines = (cells if isinstance(cells, Dosages) else Dosages.of(cells.array.T)).lines
        if not runs or runs[-1][2] == exact:
            file.write(bytes(-file.tell() % 64))  # Dosages must be aligned.
            runs.append([file.tell(), 0, not exact])
        file.write(lines.data)
        runs[-1][1] += count
        for site, haploid in zip(batch.sites, batch.haploid, strict=True):
            chromosome, position, name, (reference, *others) = site
            columns += [(name, chromosome, str(position), allele, reference) for allele in others]
            if haploid is not None and chromosome_name(chromosome) == "X":
                haploid_on_x[haploid] = True
        report(len(columns), None)
    people = {"IID": names}
    if haploid_on_x.any():
        people["sex"] = np.where(haploid_on_x, str(MALE), str(FEMALE)).tolist()
    given, *sites = ([column[field] for column in columns] for field in range(5))
    return {
        "names": with_labels(given, Sites(*sites)),
        "sites": sites,
        "people": people,
        "runs": runs,
    }
