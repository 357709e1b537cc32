"""Thinning correlated columns: variants within a window of the genome, or else all pairs."""

from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.features import Design
from ..data.variants import Variants
from ..matrix.block import DECODED_CELLS
from ..matrix.genotypes import Dosages
from ..support.arrays import Array, Flags, Indices, slices
from ..support.progress import report

# The window of plink2 and of PRSice, on each side of a lead.
DEFAULT_KB = 250
# No chromosome is this long, so places this far apart are on different ones.
LONGEST = 1 << 39
# A stretch has this many calls, which fit the last-level cache, and no fewer variants than this,
# beside which those of its margins are few.
STRETCH_CELLS, SHORTEST_STRETCH = 1 << 26, 512
# Columns that are thinned at a time. Their correlations are one product that stays in cache.
THINNED_TOGETHER = 256


class Stretch(NamedTuple):
    """Some variants in the order of the genome. rust/core/src/stats/clump.rs has the fields."""

    places: Indices
    window: int
    ranks: Indices
    candidates: int
    asked: Flags
    r2: float
    phased: bool


class Clumping(NamedTuple):
    """Variants are linked if they are under `kb` apart, with a squared correlation above `r2`."""

    r2: float
    kb: float
    phased: bool

    def leads(self, design: Design, ranked: Indices, candidates: int) -> Indices:
        """Return the rank of each variant's lead, or below 0. The first `candidates` may lead."""
        places, window = _places(design.variants, ranked), int(np.clip(self.kb * 1000, 1, LONGEST))
        ranks = np.argsort(places, kind="stable")
        ranks = ranks[_near(places[ranks], np.sort(places[:candidates]), window)]
        places, leads = places[ranks], np.full(len(ranks), _core.UNDECIDED)
        waiting = np.empty(0, np.int64)
        for part in slices(len(ranks), max(STRETCH_CELLS // len(design), SHORTEST_STRETCH)):
            asked = np.append(waiting, np.arange(part.start, part.stop))
            ends = np.searchsorted(places, [places[asked[0]] - window, places[asked[-1]] + window])
            near = ends[0] + np.flatnonzero(_near(places[slice(*ends)], places[asked], window))
            may_lead = (ranks[near] < candidates) & (
                (leads[near] == _core.UNDECIDED) | (leads[near] == ranks[near])
            )
            own = np.union1d(asked, near[may_lead])
            stretch = Stretch(
                places[own],
                window,
                ranks[own],
                candidates,
                np.isin(own, asked),
                self.r2,
                self.phased,
            )
            cells = _cells(design, ranked[ranks[own]])
            leads[own] = _core.clump(
                cells=cells, people=len(design), stretch=stretch, leads=leads[own]
            )
            waiting = asked[leads[asked] == _core.UNDECIDED]
            report(part.stop, len(ranks))
        by_rank = np.full(len(ranked), -1)
        by_rank[ranks] = leads
        return by_rank

    def are_leads(self, design: Design, ranked: Indices) -> Flags:
        """Tell which of some columns lead, if all may. Without sites, any two may be linked."""
        if design.variants.sites is None:
            return np.isin(ranked, thinned(design, ranked, len(ranked), self.r2))
        return np.asarray(self.leads(design, ranked, len(ranked)) == np.arange(len(ranked)))


def _places(variants: Variants, columns: Indices) -> Indices:
    """Lay the chromosomes out on one line. Variants with no position stand together, apart."""
    chromosomes = np.unique(variants.chromosomes[columns], return_inverse=True)[1]
    positions = variants.positions[columns]
    return np.asarray(
        4 * LONGEST * chromosomes + np.where(positions < 0, -LONGEST, positions % LONGEST)
    )


def _near(places: Indices, others: Indices, window: int) -> Flags:
    """Tell which places are within the window of any of the others, which rise."""
    return np.searchsorted(others, places - window, "right") < np.searchsorted(
        others, places + window
    )


def _cells(design: Design, columns: Indices) -> Array:
    """Return two-bit calls, unless that would round a dosage."""
    codes, exact = design.calls(columns)
    if exact:
        return codes
    parts = slices(len(columns), DECODED_CELLS // len(design))
    return np.concatenate([Dosages.of(design.take(columns[part]).T).lines for part in parts])


def thinned(design: Design, ranked: Indices, count: int, max_r2: float) -> Indices:
    """Return the first `count` columns that are not too correlated with any kept before."""
    kept: list[int] = []
    earlier: list[Array] = []
    for part in slices(len(ranked), min(THINNED_TOGETHER, 4 * DECODED_CELLS // len(design))):
        if len(kept) >= count:
            break
        cells = design.take(ranked[part])
        cells = np.nan_to_num(cells - np.nanmean(cells, axis=0), copy=False)
        cells = (cells / np.linalg.norm(cells, axis=0)).astype(np.float32)
        free = np.ones(cells.shape[1], bool)
        for block in earlier:
            free &= (np.square(block.T @ cells) <= max_r2).all(axis=0)
        for at, apart in enumerate(np.square(cells.T @ cells) <= max_r2):
            if free[at]:
                free[at + 1 :] &= apart[at + 1 :]
        kept += ranked[part][free].tolist()
        earlier.append(cells[:, free])
    return np.array(kept[:count], np.int64)
