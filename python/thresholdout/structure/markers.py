"""The variants that measure relatedness, and products with their standardised calls."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.features import Design
from ..data.filters import EXACT, require_genotypes
from ..matrix.block import DECODED_CELLS, Dense
from ..support.arrays import Array, Flags, Floats, Indices, slices
from ..support.hashing import hash_numbers
from .linkage import Clumping

# Rarer variants, and those that lack this much more than is usual, tell of chance and of batches.
LEAST_FREQUENCY, MOST_MISSING = 0.01, 0.1
# So many variants give a relationship to about 0.01. More people need more, up to an array's worth.
FEWEST_KEPT, MOST_KEPT = 25_000, 100_000
# The thinning that is usual before components are found.
THINNING_R2, THINNING_KB = 0.2, 500
# A variant is tested with its part of the genome left out. That is its chromosome, unless there are
# more than this many, or one has nearly all the markers and is cut into this many.
MOST_PARTS, SEGMENTS, NEARLY_ALL = 30, 10, 0.9
# KING's least kinships of siblings or parents, and of identical twins or repeated samples.
FIRST_DEGREE, IDENTICAL = 2**-2.5, 2**-1.5
# Copies of the counted allele by code, and a byte of four missing calls.
COPIES, NOBODY = np.array([2, np.nan, 1, 0]), 0b01010101


class Markers(NamedTuple):
    """Some common variants on the autosomes, as the training rows standardise them."""

    columns: Indices
    frequencies: Floats

    @staticmethod
    def choose(design: Design, usable: Flags | None = None) -> "Markers":
        """Take all that are fit for it, or of very many an evenly spaced share."""
        sums = design.finite_sums(EXACT)
        require_genotypes(design, sums, "relatedness is")
        frequencies = sums.centre / 2
        is_fit = np.abs(frequencies - 0.5) <= 0.5 - LEAST_FREQUENCY
        least = np.median(sums.count[is_fit]) - MOST_MISSING * len(design) if is_fit.any() else 0
        is_fit &= (sums.count >= least) & (sums.squares > 0)
        is_fit[design.variants.on("X", "Y", "XY", "MT")] = False
        columns = np.flatnonzero(is_fit if usable is None else is_fit & usable)
        everyone = Markers(columns, frequencies[columns])
        return everyone.spaced(int(np.clip(len(design), FEWEST_KEPT, MOST_KEPT)))

    def at(self, places: Indices | Flags) -> "Markers":
        """Return some of them."""
        return Markers(self.columns[places], self.frequencies[places])

    def spaced(self, most: int) -> "Markers":
        """Return no more than `most`, evenly spaced."""
        count = len(self.columns)
        return self if count <= most else self.at(np.arange(most) * count // most)

    def thinned(self, design: Design, r2: float = THINNING_R2) -> "Markers":
        """Leave out each that is linked to a near one which is kept, in a scrambled order."""
        placed = np.flatnonzero(design.variants.positions[self.columns] > 0)
        ranked = placed[np.argsort(hash_numbers(placed))]
        kept = np.ones(len(self.columns), bool)
        if len(ranked):
            clumping = Clumping(r2, THINNING_KB, phased=False)
            kept[ranked] = clumping.are_leads(design, self.columns[ranked])
        return self.at(kept)

    def parts(self, design: Design) -> Indices:
        """Return, for every column of the design, the number of its part of the genome."""
        variants = design.variants
        parts = np.unique(variants.chromosomes, return_inverse=True)[1]
        counts = np.bincount(parts[self.columns])
        if counts.max() > NEARLY_ALL * len(self.columns):
            order = np.lexsort((variants.positions, parts))
            parts[order] = np.arange(variants.count) * SEGMENTS // variants.count
        return np.asarray(parts % MOST_PARTS)

    def read(self, design: Design) -> "Panel":
        """Hold some people's calls in memory. A dosage is rounded."""
        padded = -(-len(design) // _core.PADDED_PEOPLE) * _core.PADDED_PEOPLE
        codes = np.full((len(self.columns), padded // 4), NOBODY, np.uint8)
        for part in slices(len(codes), 8 * DECODED_CELLS // len(design)):
            own, exact = design.calls(self.columns[part])
            if not exact:
                cells = design.take(self.columns[part])
                own = Dense(np.rint(cells, out=cells)).calls(None, np.arange(len(own))).codes
            codes[part, : own.shape[1]] = own
        if spare := -len(design) % 4:
            last = codes[:, len(design) // 4]
            last[:] = last & 0xFF >> 2 * spare | NOBODY & ~(0xFF >> 2 * spare)
        share = self.frequencies[:, None]
        values = np.nan_to_num((COPIES - 2 * share) / np.sqrt(2 * share * (1 - share)))
        return Panel([codes], [len(design)], values.astype(np.float32))


class Panel(NamedTuple):
    """The markers of one or more sets of people, at two bits a call. A missing call counts as 0.

    Arrays of vectors have a line for each vector, with an entry for each person.
    """

    codes: Sequence[Array]
    counts: Sequence[int]
    values: Array  # for each marker, what its four codes stand for

    @property
    def people(self) -> int:
        """The number of people."""
        return sum(self.counts)

    def joined(self, other: "Panel") -> "Panel":
        """Put other people's calls of the same markers below these."""
        return Panel([*self.codes, *other.codes], [*self.counts, *other.counts], self.values)

    def transposed_products(self, vectors: Floats) -> Array:
        """Return `X'V`, with a line for each marker."""
        parts = np.split(vectors, np.cumsum(self.counts)[:-1], axis=1)
        total = np.zeros(len(self.values) * len(vectors), np.float32)
        for codes, part in zip(self.codes, parts, strict=True):
            padded = _aligned_zeros(len(part), 4 * codes.shape[1])
            padded[:, : part.shape[1]] = part
            total += _core.transposed_products(codes, self.values, padded)
        return np.reshape(total, (len(self.values), -1))

    def products(self, weights: Array) -> Floats:
        """Return `XB` as vectors, given a line of weights for each marker."""
        weights, parts = np.ascontiguousarray(weights, np.float32), []
        for codes, count in zip(self.codes, self.counts, strict=True):
            runs = _core.products(codes, self.values, weights)
            runs = runs.reshape(-1, weights.shape[1], _core.PADDED_PEOPLE).swapaxes(0, 1)
            parts.append(runs.reshape(len(runs), -1)[:, :count])
        return np.hstack(parts, dtype=np.float64)

    def related(self, vectors: Floats, shares: Array | None = None) -> Floats:
        """Multiply by the relationship matrix. A vector may have its own shares of markers."""
        weights = self.transposed_products(vectors)
        return self.products(weights / len(weights) if shares is None else weights * shares)

    def families(self, kinship: float = FIRST_DEGREE) -> Indices:
        """Return the number of each person's family: those joined by a greater kinship."""
        # With few markers, the limit is instead what chance reaches once in ten million pairs.
        least = max(kinship, 5.2 / np.sqrt(len(self.values)))
        heads = _core.families(np.hstack(self.codes), least)
        real = [
            np.arange(4 * own.shape[1]) < n for own, n in zip(self.codes, self.counts, strict=True)
        ]
        return np.unique(heads[np.concatenate(real)], return_inverse=True)[1]


def _aligned_zeros(lines: int, length: int) -> Array:
    """Return f32 that start on a cache line, since a load across two costs twice as much."""
    spare = np.zeros(lines * length + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + lines * length].reshape(lines, length)
