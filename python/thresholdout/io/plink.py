"""PLINK 1 filesets: .bed, .bim and .fam."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..data.response import case_label
from ..data.samples import FEMALE, MALE
from ..data.table import Table
from ..data.variants import Sites
from ..data.vectors import as_numbers, to_number
from ..matrix.genotypes import mapped
from ..support.arrays import Array, Floats
from ..support.text import counted
from .fileset import Fileset, sibling
from .source import Layout
from .text import read_text
from .words import is_numeric

MAGIC = b"\x6c\x1b\x01"
FIELDS = 6
# Characters that are split into fields at a time: some 6,000 lines, which stay in cache.
PIECE = 1 << 18
# Padding is checked in this many variants, which takes under a millisecond. A sound fileset is
# refused for it with about this chance.
CHECKED_VARIANTS, PADDING_CHANCE = 256, 1e-6
# -9 is compared with the values within this distance: six, in a trait of whole numbers.
REACH = 3
WHOLE_NUMBERS = re.compile(r"(?:-?[0-9]{1,18}\n)*+")


def read_bed(path: Path, layout: Layout) -> Fileset:
    """Read a .bed with its .bim and .fam."""
    people, bim = read_fam(layout.sample_file or sibling(path, ".fam")), sibling(path, ".bim")
    chromosomes, names, _, positions, alleles, others = _columns(bim)
    sites = Sites(chromosomes, _positions(positions, bim), alleles, others)
    _check_bed(path, len(people), len(names))
    return Fileset(people, names, sites, mapped(path, len(MAGIC), (len(people), len(names))))


def read_fam(path: Path) -> Table:
    """Read the people of a .fam."""
    fields = _columns(path)
    places = {"FID": 0, "IID": 1, "sex": 4, "phenotype": 5}
    return Table.of_columns({name: np.array(fields[at], str) for name, at in places.items()})


def _columns(path: Path) -> list[list[str]]:
    """Return the first six fields of each line, split on any white space."""
    text = read_text(path).strip()
    if not text:
        raise ValueError(f"{path} is empty")
    columns, start, line = [list[str]() for _ in range(FIELDS)], 0, 1
    # A piece at a time, so that the fields of a long file are never all apart in memory.
    while start < len(text):
        end = text.find("\n", start + PIECE) + 1 or len(text)
        for at, cells in enumerate(_fields(text[start:end].rstrip(), line, path)):
            columns[at] += cells if at in (1, 3) else map(sys.intern, cells)
        start, line = end, line + text.count("\n", start, end)
    return columns


def _fields(text: str, first_line: int, path: Path) -> list[list[str]]:
    # A mark at each line's end shows at once whether all lines have just six fields.
    fields = (text.replace("\n", " \0 ") + " \0").split()
    lines = text.count("\n") + 1
    if (
        len(fields) == (FIELDS + 1) * lines
        and fields[FIELDS :: FIELDS + 1].count("\0") == lines
        and "\0" not in text
    ):
        return [fields[at :: FIELDS + 1] for at in range(FIELDS)]
    rows, is_bim = [line.split() for line in text.split("\n")], path.suffix.lower() == ".bim"
    widths = set(map(len, rows)) - {0}
    if is_bim and widths == {FIELDS - 1}:  # plink2 may leave out the centimorgans.
        rows = [row and [*row[:2], "0", *row[2:]] for row in rows]
    for number, row in enumerate(rows, first_line):
        # Further fields are allowed, unless they show that a space in a name has shifted the rest.
        is_shifted = len(row) > FIELDS and (
            row[4].isdigit() if is_bim else len(row) > min(widths) and is_numeric(row[-1])
        )
        if 0 < len(row) < FIELDS or is_shifted or any("\0" in field for field in row):
            raise ValueError(f"{path}: line {number} does not have {FIELDS} fields of text")
    return [[row[at] for row in rows if row] for at in range(FIELDS)]


def _positions(words: list[str], path: Path) -> list[str]:
    if WHOLE_NUMBERS.fullmatch("\n".join(words) + "\n"):
        return words
    # R writes 100000 as 1e+05.
    for word in words:
        if not abs(to_number(word)) < 1e18:
            raise ValueError(f"{path}: the position {word!r} is not a number")
    return [str(int(float(word))) for word in words]


def _check_bed(path: Path, people: int, variants: int) -> None:
    with path.open("rb") as file:
        magic = file.read(len(MAGIC))
    if magic == MAGIC[:2] + b"\x00":
        raise ValueError(
            f"{path} is in the old person-major order; rewrite it with plink --make-bed"
        )
    if magic != MAGIC:
        raise ValueError(
            f"{path} is not a PLINK .bed file: its magic number is {magic.hex()!r}, not '6c1b01'"
        )
    size, expected = path.stat().st_size, len(MAGIC) + -(-people // 4) * variants
    if size != expected:
        cause = (
            "it is truncated, or the counts disagree" if size < expected else "the counts disagree"
        )
        raise ValueError(
            f"{path} has {size:,} bytes, but the {people:,} people of its .fam and the "
            f"{variants:,} variants of its .bim need {expected:,}: {cause}"
        )
    # A .fam that is a line or two short can still fit the size, but calls then fill the padding.
    stride = -(-people // 4)
    with path.open("rb", buffering=0) as file:
        padding = set()
        for variant in range(min(variants, CHECKED_VARIANTS) if people % 4 else 0):
            end = len(MAGIC) + (variant + 1) * stride
            padding.add(_bytes_at(file, end - 1, 1)[0] >> 2 * (people % 4))
    if len(padding) > 1:
        raise ValueError(f"{path} holds more people than the {people:,} of its .fam")
    if people % 4 != 1 and people > 4 and _ends_in_padding(path, people, variants):
        raise ValueError(
            f"{path} holds fewer people than the {people:,} of its .fam: the calls of the last are "
            "the zero bits that pad each variant"
        )


def _bytes_at(file: BinaryIO, start: int, count: int) -> Array:
    file.seek(start)
    return np.frombuffer(file.read(count), np.uint8)


def _ends_in_padding(path: Path, people: int, variants: int) -> bool:
    """Tell whether the last person has the code 0 throughout, as chance would not give anyone."""
    stride, last = -(-people // 4), people - 1
    with path.open("rb", buffering=0) as file:
        chosen = range(0, variants, -(-variants // CHECKED_VARIANTS))
        starts = [len(MAGIC) + variant * stride for variant in chosen]
        if any(_bytes_at(file, start + stride - 1, 1)[0] >> 2 * (last % 4) & 3 for start in starts):
            return False
        rows = np.array([_bytes_at(file, start, stride) for start in starts])
    zero = (rows[:, :-1, None] >> np.arange(0, 8, 2, dtype=np.uint8) & 3).reshape(
        len(rows), -1
    ) == 0
    chance = np.prod((zero.sum(axis=1) + 1) / (zero.shape[1] + 1))
    return bool(chance < PADDING_CHANCE and not zero.all(axis=0).any())


def decoded(values: Array, *, trait: bool) -> tuple[Array, list[str]]:
    """Apply PLINK's codes, and tell what they changed.

    -9 is missing, and a trait of only 0, 1 and 2 means missing, control and case.
    """
    with suppress(ValueError):  # Plain numbers, the usual case, need no look at each word.
        values = values.astype(np.float64) if values.dtype.kind == "U" else values
    if values.dtype.kind == "U":
        if not all(map(is_numeric, set(values.tolist()))):
            lower = np.char.lower(values)
            coded = np.isin(lower, ("-9", "na", "nan"))
            notes = _missing(coded, "-9 or NA")
            if trait and case_label(np.setdiff1d(lower[~coded], ["", "0"])):
                coded, notes = coded | (values == "0"), notes + _missing(values == "0", "0")
            return np.where(coded, "", values), notes
        values = as_numbers(values)
    coded = values == -9
    if coded.any() and _is_on_scale(values[np.isfinite(values)]):
        return values, [f"kept -9 as a number, like its neighbours, in {_cells(coded)}"]
    values, notes = np.where(coded, np.nan, values), _missing(coded, "-9")
    if trait and (values == 2).any() and np.isin(values[~np.isnan(values)], (0, 1, 2)).all():
        notes += ["read 1 and 2 as control and case", *_missing(values == 0, "0")]
        values = np.where(values == 0, np.nan, values - 1)
    return values, notes


def _is_on_scale(values: Floats) -> bool:
    """Tell whether -9 is a value like those around it, in a trait that is measured in steps."""
    others = values[values != -9]
    near = others[np.abs(others + 9) <= REACH]
    step = next((step for step in (1, 0.5, 0.1, 0.01) if _are_multiples(others, step)), 0)
    if not step or not ((others < -9).any() or np.isclose(near, step - 9).any()):
        return False
    # A code stands out by its count: twice a neighbour's, and two standard deviations beyond.
    bound = 2 * len(near) / (2 * REACH / step)
    return bool(len(values) - len(others) <= bound + 2 * bound**0.5)


def _are_multiples(values: Floats, step: float) -> bool:
    return np.allclose(values / step, np.round(values / step), rtol=0, atol=1e-6)


def _missing(coded: Array, code: str) -> list[str]:
    return [f"read {code} as missing in {_cells(coded)}"] if coded.any() else []


def _cells(mask: Array) -> str:
    return counted(int(mask.sum()), "cell")


def sex(values: Array) -> Floats:
    """Read each sex as a number or a word."""
    codes = {"1": MALE, "m": MALE, "male": MALE, "2": FEMALE, "f": FEMALE, "female": FEMALE}
    return np.array([codes.get(word.lower(), np.nan) for word in values.tolist()], float)
