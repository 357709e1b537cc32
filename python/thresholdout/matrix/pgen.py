"""PLINK 2's .pgen, which pgenlib decodes as it is read."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from .. import _core
from ..support.arrays import Array, Floats, Indices, Rows, slices
from ..support.checks import extra
from .block import Block, Calls, Dense, View
from .genotypes import Dosages, Genotypes, Piece, Stored, variant_bytes
from .sums import Request, Sums, Variables

# The size of a decoded piece. The allocator reuses memory of this size, and maps larger anew.
DECODED_BYTES = 1 << 24
# Calls that pgenlib expands to bytes at a time. They stay in the second-level cache.
EXPANDED_CELLS = 500_000
# Decoding takes longer than a scan, and most jobs pass many times. So this much stays decoded.
KEPT_BYTES = 1 << 29
MISSING = -9


class Columns(NamedTuple):
    """A column for each ALT allele of a file's variants."""

    offsets: Array  # where each variant's alleles start among all, and last their count
    variants: Array
    alleles: Indices  # from 1 in each variant

    @staticmethod
    def of(counts: Indices) -> "Columns":
        """Lay out variants that have these numbers of alleles, with REF."""
        offsets = np.append(0, np.cumsum(counts))
        variants = np.repeat(np.arange(len(counts), dtype=np.uint32), counts - 1)
        alleles = np.arange(len(variants)) + variants - offsets[variants] + 1
        return Columns(offsets.astype(np.uintp), variants, alleles)


class PgenFile:
    """A file, and readers of it."""

    def __init__(self, path: Path, people: int, columns: Columns, *, dosages: bool) -> None:
        self.path, self.people, self.dosages = path.resolve(), people, dosages
        self._offsets, self._variants, self._alleles = columns
        self._idle: dict[int, list[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Leave the open readers behind."""
        return {**vars(self), "_idle": {}}

    def pieces(self) -> list[Piece]:
        """Cut the columns into pieces."""
        step = DECODED_BYTES // variant_bytes(self.people, dosages=self.dosages)
        return [Compressed(self, part) for part in slices(len(self._variants), max(step, 64))]

    @contextmanager
    def reader(self) -> Iterator[Any]:
        """Lend a reader that no other thread or process uses. Opening one reads the whole index."""
        with extra("pgen"):
            from pgenlib import PgenReader

        idle, count = self._idle.setdefault(os.getpid(), []), len(self._offsets) - 1
        try:
            try:
                reader = idle.pop()
            except IndexError:
                offsets = self._offsets if len(self._variants) > count else None
                reader = PgenReader(os.fsencode(self.path), self.people, count, None, offsets)
            yield reader
        except RuntimeError as error:
            raise ValueError(f"{self.path} is truncated or damaged: {cause(error)}") from None
        idle.append(reader)

    def decode(self, columns: Indices) -> Stored:
        """Return some columns, as two-bit calls or as dosages."""
        size = variant_bytes(self.people, dosages=self.dosages)
        lines = np.empty((len(columns), size), np.uint8)

        def fill(share: slice) -> None:
            own, out = columns[share], lines[share]
            with self.reader() as reader:
                for part in slices(len(own), EXPANDED_CELLS // self.people):
                    out[part] = self._lines(reader, own[part]).view(np.uint8)

        shares = list(slices(len(columns), -(-len(columns) // _core.threads())))
        with ThreadPoolExecutor(len(shares) or 1) as pool:
            list(pool.map(fill, shares))
        if self.dosages:
            return Dosages(lines.view(np.uint16), self.people)
        return Genotypes(lines, self.people)

    def _lines(self, reader: Any, columns: Indices) -> Array:
        variants, alleles = self._variants[columns], self._alleles[columns]
        cells = np.empty((len(columns), self.people), np.float32 if self.dosages else np.int8)
        read = reader.read_dosages_list if self.dosages else reader.read_list
        read(variants, cells, 1)
        for at in np.flatnonzero(alleles > 1):
            read(variants[at : at + 1], cells[at : at + 1], alleles[at])
        if self.dosages:
            cells[cells == MISSING] = np.nan
            return Dosages.of(cells).lines
        return Dense(cells.T, MISSING).calls(None, np.arange(len(columns))).codes


def cause(error: RuntimeError) -> str:
    """Return the message of one of pgenlib's errors, which may be bytes."""
    message = error.args[0]
    return (os.fsdecode(message) if isinstance(message, bytes) else str(message)).strip()


class Compressed(Block):
    """A run of a file's columns. Work on a few of them decodes only those."""

    def __init__(self, file: PgenFile, part: slice) -> None:
        self._file, self._start = file, part.start
        self.path, self.shape = file.path, (file.people, part.stop - part.start)
        self.size = self.shape[1] * variant_bytes(file.people, dosages=file.dosages)
        self.is_kept = False
        self._whole: Stored | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cells behind."""
        return {**vars(self), "_whole": None}

    def open(self) -> Block:
        """Return the cells if they were kept, and else itself, which decodes when it is read."""
        return self._whole or self

    def _decoded(self, columns: Indices | None = None) -> Block:
        if columns is not None:
            return self._file.decode(self._start + columns)
        whole = self._file.decode(self._start + np.arange(self.shape[1]))
        self._whole = whole if self.is_kept else None
        return whole

    @override
    def view(self) -> View:
        return self._decoded().view()

    @override
    def sums(self, rows: Rows, request: Request) -> Sums:
        return self._decoded().sums(rows, request)

    @override
    def sums_of(self, rows: Rows, columns: Indices, request: Request) -> Sums:
        return self._decoded(columns).sums(rows, request)

    @override
    def missing_grams(self, rows: Rows, columns: Indices, variables: Variables) -> Floats:
        return self._decoded(columns).missing_grams(rows, np.arange(len(columns)), variables)

    @override
    def take(self, rows: Rows, columns: Indices) -> Floats:
        return self._decoded(columns).take(rows, np.arange(len(columns)))

    @override
    def calls(self, rows: Rows, columns: Indices) -> Calls:
        return self._decoded(columns).calls(rows, np.arange(len(columns)))

    @override
    def scores(self, rows: Rows, columns: Indices, weights: Floats, fill: Floats) -> Floats:
        return self._decoded(columns).scores(rows, np.arange(len(columns)), weights, fill)


def keep_first(pieces: Iterable[Piece]) -> None:
    """Let the first compressed pieces of a dataset stay in memory once they are decoded."""
    room = KEPT_BYTES
    for piece in pieces:
        if isinstance(piece, Compressed):
            room -= piece.size
            piece.is_kept = room >= 0
