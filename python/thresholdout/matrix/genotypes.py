"""Genotypes in files: two-bit calls and dosages, mapped only while they are read."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from typing_extensions import override

from .. import _core
from ..support.arrays import Array, Indices, Rows
from .base import Matrix, edges
from .block import Block, Calls, View
from .stamps import Stamp
from .sums import LINEAR, Request, Sums

# A mapping of this size bounds the memory, and takes some tens of milliseconds to scan.
MAPPED_BYTES = 1 << 27


class Stored(Block):
    """Variants that the kernels read where they lie, each in one line of `lines`."""

    def __init__(self, lines: Array, people: int) -> None:
        self.lines = lines
        self.shape = people, len(lines)

    @override
    def calls(self, rows: Rows, columns: Indices) -> Calls:
        return Calls(*_core.calls(self.view(), rows, columns))

    @override
    def sums_of(self, rows: Rows, columns: Indices, request: Request) -> Sums:
        return type(self)(self.lines[columns], self.shape[0]).sums(rows, request)

    @override
    def sums(self, rows: Rows, request: Request) -> Sums:
        """Sum in f64, as a table of hits shows six digits, but for the rough vectors."""
        leading = request.vectors - request.rough
        if request.exact or request.weights is None or not request.rough:
            return super().sums(rows, request._replace(exact=True))
        if not leading:
            return super().sums(rows, request)
        fine = super().sums(rows, request._replace(weights=request.weights[:leading], exact=True))
        rest = super().sums(rows, request._replace(weights=request.weights[leading:], squared=0))
        moments = fine.records[:, :LINEAR]
        parts = [moments, fine.linear, rest.linear, fine.weight, rest.weight, fine.quadratic]
        return Sums(np.hstack(parts), request.vectors)


class Genotypes(Stored):
    """Calls as a PLINK .bed has them, at two bits each."""

    @override
    def view(self) -> View:
        return View(self.lines, self.shape)


class Dosages(Stored):
    """Dosages as plink2 keeps them, at two bytes each."""

    @staticmethod
    def of(copies: Array) -> "Dosages":
        """Round floats from 0 to 2, with a line for each variant. NaN is missing."""
        units = np.fmin(np.rint(copies * _core.DOSAGE_ONE), _core.DOSAGE_MISSING)
        return Dosages(units.astype(np.uint16, order="C"), copies.shape[1])

    @override
    def view(self) -> View:
        marker = _core.DOSAGE_MISSING / _core.DOSAGE_ONE
        return View(self.lines, self.shape, stride=self.shape[0], marker=marker)


class Piece(Protocol):
    """A run of variants in one file."""

    @property
    def path(self) -> Path:
        """The file."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of people and of columns."""

    def open(self) -> Block:
        """Return its cells."""


class Mapped(NamedTuple):
    """A piece that is stored as the kernels read it."""

    path: Path
    offset: int
    shape: tuple[int, int]
    dosages: bool

    def open(self) -> Block:
        """Map its cells."""
        people, variants = self.shape
        shape = variants, variant_bytes(people, dosages=self.dosages)
        lines = np.memmap(self.path, np.uint8, "r", self.offset, shape)
        return Dosages(lines.view("<u2"), people) if self.dosages else Genotypes(lines, people)


def variant_bytes(people: int, *, dosages: bool) -> int:
    """Return the size of one stored variant."""
    return 2 * people if dosages else -(-people // 4)


def mapped(
    path: Path, offset: int, shape: tuple[int, int], *, dosages: bool = False
) -> list[Piece]:
    """Cut the variants that start at an offset of a file into pieces."""
    size, path = variant_bytes(shape[0], dosages=dosages), path.resolve()
    return [
        Mapped(path, offset + start * size, (shape[0], stop - start), dosages)
        for start, stop in pairwise(edges(shape[1], max(MAPPED_BYTES // size, 64)))
    ]


class GenotypeFiles(Matrix):
    """Pieces of files of the same people, side by side."""

    shareable = True

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.stamps = [Stamp.of(path) for path in dict.fromkeys(own.path for own in pieces)]
        super().__init__([0, pieces[0].shape[0]], [0, *accumulate(own.shape[1] for own in pieces)])

    @override
    def block(self, band: int, strip: int) -> Block:
        return self.pieces[strip].open()
