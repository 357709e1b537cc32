"""BGEN, which the `bgen` library decodes, and its .sample file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations_with_replacement, islice
from pathlib import Path
from typing import Any

import numpy as np

from ..data.table import Table
from ..matrix.block import Dense
from ..support.arrays import Array
from ..support.checks import extra
from .cache import Batch, Site, converted
from .fileset import Fileset, people_table, sibling
from .source import Layout
from .tables import naming
from .text import read_text

# Dosages that are converted at a time. They stay in the second-level cache.
BATCH_CELLS = 1 << 18
# The flag, in the last word of the header, of a file that names its people.
HAS_NAMES = 1 << 31
# Probabilities of 8 bits can carry a dosage this far past its range.
ROUNDING = 0.01


def read_bgen(path: Path, layout: Layout) -> Fileset:
    """Read a file through its cache. A cell counts an allele other than the first."""
    with naming(path):
        has_names = _check_header(path)
    sample = layout.sample_file or sibling(path, ".sample")
    if not (layout.sample_file or sample.exists()):
        if not has_names:
            raise ValueError(f"{path} does not name its people; give its .sample as sample_file=")
        return converted(path, layout, _convert)
    listed, fileset = _read_sample(sample), converted(path, layout, _convert)
    own = fileset.people
    if len(listed) != len(own):
        raise ValueError(f"{sample} lists {len(listed):,} people, and {path} has {len(own):,}")
    pasted = listed["FID"] + "_" + listed["IID"] if "FID" in listed else listed["IID"]
    for names in (listed["IID"], pasted):
        if not np.array_equal(names, own["IID"]) and set(names) == set(own["IID"]):
            raise ValueError(f"{sample} lists the people of {path} in another order")
    if "sex" in own and "sex" not in listed:
        listed = Table.of_columns({**listed.text, "sex": own["sex"]})
    return fileset._replace(people=listed)


def _check_header(path: Path) -> bool:
    """Tell whether a file names its people. The library would allocate for any count of them."""
    with path.open("rb") as file:
        first = file.read(20)
        _, length, _, people = np.frombuffer(first.ljust(20, b"\0"), "<u4", 4).tolist()
        if first[16:] not in (b"bgen", bytes(4)) or length < 20:
            raise ValueError("it is not a BGEN file")
        if not 0 < people <= 1 << 27:
            raise ValueError(f"its header gives {people:,} people")
        file.seek(length)
        return bool(int.from_bytes(file.read(4), "little") & HAS_NAMES)


def _read_sample(path: Path) -> Table:
    rows = [line.split() for line in read_text(path).splitlines() if line.strip()]
    with naming(path):
        if len(rows) < 2 or not set(map(str.upper, rows[1])) <= set("0DCPB"):
            raise ValueError("a .sample file needs a line of titles, and then one of types")
        titles = ["sex" if title.lower() == "sex" else title for title in rows[0]]
        ids = ["FID", "IID"] if titles[1:2] == ["ID_2"] else ["IID"]
        people = people_table([*ids, *titles[len(ids) :]], rows[2:])
    return people.without(["missing", "father", "mother"])


def _convert(path: Path) -> tuple[list[str], Iterator[Batch]]:
    with extra("bgen"):
        from bgen import BgenReader

    with _decoding():
        reader = BgenReader(path, delay_parsing=True)
        return reader.samples, _batches(reader, len(reader.samples))


@contextmanager
def _decoding() -> Iterator[None]:
    """Refuse what the library cannot decode, or would only log."""

    def refuse(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and "bgen" in record.getMessage():
            raise ValueError(record.getMessage())
        return True

    logging.root.addFilter(refuse)
    try:
        yield
    except (ValueError, RuntimeError, IndexError, OverflowError, MemoryError) as error:
        raise ValueError(f"it is truncated or damaged: {error}") from None
    finally:
        logging.root.removeFilter(refuse)


def _batches(reader: Any, people: int) -> Iterator[Batch]:
    variants = (variant for variant in reader)
    with reader, _decoding():
        while part := list(islice(variants, max(BATCH_CELLS // people, 1))):
            names = [own.varid if own.rsid in (".", "") else own.rsid for own in part]
            pairs = zip(part, names, strict=True)
            sites = [Site(own.chrom or "0", own.pos, name, own.alleles) for own, name in pairs]
            dosages, haploid = zip(*map(_dosages, part), strict=True)
            cells = np.concatenate(dosages)
            if (
                np.fmin.reduce(cells, None) < -ROUNDING
                or np.fmax.reduce(cells, None) > 2 + ROUNDING
            ):
                raise ValueError(f"probabilities near {names[0]} sum to more than 1")
            yield Batch(sites, Dense(cells.clip(0, 2, out=cells).T), list(haploid))


def _dosages(variant: Any) -> tuple[Array, Array | None]:
    """Return a line for each allele but the first, and any people who are haploid."""
    alleles, ploidy = len(variant.alleles), variant.ploidy
    if alleles < 2 or ploidy.max() > 2:
        raise ValueError(f"{variant.rsid} has under two alleles, or a ploidy above 2")
    if alleles == 2 and ploidy.min() == 2:
        return variant.alt_dosage[None], None
    chances, dosages = variant.probabilities, np.full((alleles, len(ploidy)), np.nan, np.float32)
    for count in {1, 2} & set(ploidy.tolist()):
        if variant.is_phased:
            copies = np.tile(np.eye(alleles), count)
        else:  # Genotypes come in the order 00, 01, 11, 02, 12, 22.
            calls = sorted(
                call[::-1] for call in combinations_with_replacement(range(alleles), count)
            )
            copies = np.eye(alleles)[calls].sum(axis=1).T
        rows = ploidy == count
        dosages[:, rows] = copies @ chances[rows, : copies.shape[1]].T * (2 / count)
    haploid = np.flatnonzero((ploidy == 1) & ~np.isnan(dosages[0]))
    return dosages[1:], haploid
