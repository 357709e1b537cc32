"""PLINK 2 filesets: .pgen, .pvar and .psam."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..data.table import Table
from ..data.variants import Sites
from ..matrix.pgen import Columns, PgenFile, cause
from ..support.checks import extra
from .fileset import Fileset, people_table, sibling, with_labels
from .plink import read_fam
from .source import Layout
from .tables import naming
from .text import read_text

# From the .pgen specification: the modes of the header, and the flags of a record with dosages.
MAGIC, FIXED_DOSAGES, VARIABLE, DOSAGE_FLAGS = b"\x6c\x1b", (3, 4), (0x10, 0x11), 0x60
INDEX_BLOCK = 1 << 16


def read_pgen(path: Path, layout: Layout) -> Fileset:
    """Read a .pgen with its .pvar, which may be compressed, and its .psam."""
    pvars = [sibling(path, suffix) for suffix in (".pvar", ".pvar.zst")]
    pvar = next(filter(Path.exists, pvars), pvars[0])
    people = _read_psam(layout.sample_file or sibling(path, ".psam"))
    names, sites, columns = _read_pvar(pvar)
    with naming(path):
        dosages = _has_dosages(path, len(people), len(columns.offsets) - 1)
    file = PgenFile(path, len(people), columns, dosages=dosages)
    file.decode(np.array([len(names) - 1]))  # A file that is cut short fails here.
    return Fileset(people, names, sites, file.pieces())


def _read_psam(path: Path) -> Table:
    lines = [line for line in read_text(path).splitlines() if line.strip()]
    header = next((line for line in lines if line.upper().startswith(("#FID", "#IID"))), None)
    if header is None:
        return read_fam(path)
    known = {"FID": "FID", "IID": "IID", "SEX": "sex"}
    titles = [known.get(title.upper(), title) for title in header[1:].split()]
    with naming(path):
        if "IID" not in titles:
            raise ValueError("its header has no IID")
        people = people_table(titles, [line.split() for line in lines[lines.index(header) + 1 :]])
    return people.without(["SID", "PAT", "MAT"])


def _read_pvar(path: Path) -> tuple[list[str], Sites, Columns]:
    with extra("pgen"):
        from pgenlib import PvarReader

    path.stat()
    try:
        with PvarReader(os.fsencode(path)) as pvar:
            counts = map(pvar.get_allele_ct, range(pvar.get_variant_ct()))
            columns = Columns.of(np.fromiter(counts, np.int64))
            variants, references = columns.variants.tolist(), [0] * len(columns.variants)
            sites = Sites(
                _decoded(map(pvar.get_variant_chrom, variants)),
                list(map(str, map(pvar.get_variant_pos, variants))),
                _decoded(map(pvar.get_allele_code, variants, columns.alleles.tolist())),
                _decoded(map(pvar.get_allele_code, variants, references)),
            )
            names = _decoded(map(pvar.get_variant_id, variants))
    except RuntimeError as error:
        raise ValueError(f"{path} is damaged: {cause(error)}") from None
    except UnicodeError:
        raise ValueError(f"{path} is not UTF-8 text") from None
    with naming(path):
        return with_labels(names, sites), sites, columns


def _decoded(words: Iterable[bytes]) -> list[str]:
    return list(map(bytes.decode, words))


def _has_dosages(path: Path, people: int, variants: int) -> bool:
    """Check the header, and tell from its index whether any record has dosages."""
    with path.open("rb") as file:
        header = file.read(12)
        if len(header) < 12 or not header.startswith(MAGIC):
            raise ValueError("it is not a PLINK 2 .pgen file")
        if header[2] == 1:  # The body of a .bed, which has no counts.
            return False
        counts = np.frombuffer(header, "<u4", 2, 3).tolist()
        if counts != [variants, people]:
            raise ValueError(
                f"it has {counts[1]:,} people and {counts[0]:,} variants, but its .psam lists "
                f"{people:,} and its .pvar {variants:,}"
            )
        control = header[11]
        if header[2] not in VARIABLE:
            return header[2] in FIXED_DOSAGES
        if not 4 <= control & 15 < 8:  # Records whose types take under a byte have no dosages.
            return False
        file.seek(8 * -(-variants // INDEX_BLOCK), os.SEEK_CUR)
        for start in range(0, variants, INDEX_BLOCK):
            count = min(INDEX_BLOCK, variants - start)
            if (np.frombuffer(file.read(count), np.uint8) & DOSAGE_FLAGS).any():
                return True
            # Then come each record's length, any counts of alleles, and any flags of a bit each.
            flags = -(-count // 8) * (control >> 6 == 3)
            file.seek(count * ((control & 3) + 1 + (control >> 4 & 3)) + flags, os.SEEK_CUR)
    return False
