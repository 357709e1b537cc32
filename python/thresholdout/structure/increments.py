"""What a holdout adds to the training rows' evidence for a variant, under the mixed model.

With U = x' V^-1 y and J = x' V^-1 x, the increment of U is independent of the training rows, and
its variance is that of J, even where families straddle the split. `docs/guarantees.md` has more.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..data.covariates import REDUNDANT
from ..data.preprocessor import Encoded, Training
from ..data.samples import Groups
from ..support.arrays import Floats, Indices, slices
from .markers import IDENTICAL
from .mixed import TOGETHER, Rows
from .structure import Structure, centred


class Increments(NamedTuple):
    """The holdout's estimate of each effect. It must go nowhere but into a mechanism."""

    effect: Floats
    se: Floats
    # The factor by which the variance grows where a variant's carriers have the large residuals.
    unevenness: Floats

    @property
    def z(self) -> Floats:
        """A statistic whose normal tail holds for a skewed trait and a rare variant too."""
        return np.asarray(self.effect / self.se / np.sqrt(np.maximum(self.unevenness, 1)))


class JointModel:
    """One trait's mixed model of the training rows and the holdout together.

    Its variances are fitted on both, since a second cohort may have relatives of its own.
    """

    def __init__(
        self,
        structure: Structure,
        train: Training,
        holdout: Encoded,
        groups: Sequence[Groups | None],
    ) -> None:
        designs = train.design, holdout.design
        families = structure.families(*designs)
        is_any_related = families.max() + 1 < len(families)
        genomes = structure.families(*designs, kinship=IDENTICAL) if is_any_related else families
        kept, mean = _one_row_a_genome(genomes, len(train))
        count, families = int(np.searchsorted(kept, len(train))), _joined(families, groups)[kept]
        self._designs = train.design.at(kept[:count]), holdout.design.at(kept[count:] - len(train))
        self._parts, response = structure.parts, train.response
        y = train.clipped_target(holdout)
        y, covariates = mean(np.append(train.y, y)), mean(np.vstack([train.basis, holdout.basis])).T
        panel, is_held = structure.panel(self._designs[0]), np.arange(len(kept)) >= count
        if count == len(kept):
            raise ValueError(
                "everyone in the holdout has an identical genome in training, so it can confirm "
                "nothing; split with groups= that name each line or person"
            )
        trained = Rows(panel, y[:count], covariates[:, :count], _numbered(families[:count]))
        # Two cohorts may differ in their mean, and in what each covariate does.
        is_one_cohort = train.samples.origin is holdout.samples.origin
        apart = [is_held] if is_one_cohort else [is_held, *(covariates * is_held)]
        everyone = Rows(
            panel.joined(structure.panel(self._designs[1])),
            y,
            np.vstack([covariates, *apart]),
            _numbered(families),
        )
        ratios = structure.ratios(everyone, response.name)
        self._training, self._all = (
            structure.model(trained, ratios),
            structure.model(everyone, ratios),
        )
        self._by_part: dict[int, tuple[Floats, float]] = {}
        self._by_column: dict[int, Floats] = {}

    def increments(self, columns: Indices) -> Increments:
        """Test some columns. Each is worked out once."""
        new = np.array([at for at in np.unique(columns) if at not in self._by_column], np.int64)
        self._solve_parts(np.setdiff1d(self._parts[new], list(self._by_part)).astype(np.int64))
        for batch in slices(len(new), TOGETHER):
            self._by_column.update(zip(new[batch].tolist(), self._tested(new[batch]), strict=True))
        return Increments(*np.reshape([self._by_column[at] for at in columns.tolist()], (-1, 3)).T)

    def _solve_parts(self, parts: Indices) -> None:
        if len(parts):
            lines, variances = self._all.residuals(parts)
            lines[:, : len(self._designs[0])] -= self._training.residuals(parts)[0]
            self._by_part.update(
                zip(parts.tolist(), zip(lines, variances, strict=True), strict=True)
            )

    def _tested(self, columns: Indices) -> Floats:
        cells = np.vstack([centred(side.take(columns)) for side in self._designs]).T
        count, parts = len(self._designs[0]), self._parts[columns]
        lines, variances = map(
            np.array, zip(*(self._by_part[at] for at in parts.tolist()), strict=True)
        )
        whole = self._all.informations(cells, parts)
        gained = whole - self._training.informations(cells[:, :count], parts)
        is_seen = cells[:, count:].any(axis=1) & (gained > REDUNDANT * whole)
        gained = np.where(is_seen, gained, np.nan)
        carried, left = self._all.space.entered(cells)[:, count:] ** 2, lines[:, count:] ** 2
        unevenness = np.mean(carried * left, axis=1) / carried.mean(axis=1) / left.mean(axis=1)
        return np.column_stack(
            [np.vecdot(cells, lines) / gained, np.sqrt(variances / gained), unevenness]
        )


def _numbered(labels: Indices) -> Indices:
    return np.unique(labels, return_inverse=True)[1]


def _one_row_a_genome(genomes: Indices, trained: int) -> tuple[Indices, Callable[[Floats], Floats]]:
    """Return the first row of each genome, and a function that averages its rows on that side.

    Repeated samples and identical twins are more alike than any one ratio for families can say.
    """
    from scipy.sparse import csr_array

    _, firsts, codes = np.unique(genomes, return_index=True, return_inverse=True)
    kept, rows = np.sort(firsts), np.arange(len(genomes))
    rows = rows[(rows < trained) | (firsts[codes] >= trained)]
    places = np.searchsorted(kept, firsts[codes[rows]])
    shares = 1 / np.bincount(places)[places]
    means = csr_array((shares, (places, rows)), shape=(len(kept), len(genomes)))
    return kept, lambda values: np.asarray(means @ values)


def _joined(families: Indices, groups: Sequence[Groups | None]) -> Indices:
    """Make one family of all who are linked by kinship or by the user's groups on either side."""
    from scipy.sparse import coo_array, csgraph

    trained, held = groups
    if trained is None or held is None:
        return families
    count = len(families)
    own = count + np.append(trained.codes, len(trained.sizes) + held.codes)
    links = coo_array((np.ones(count), (families, own)), shape=(2 * count, 2 * count))
    labels = csgraph.connected_components(links, directed=False)[1]
    return np.asarray(labels[families])
