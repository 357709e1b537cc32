"""What a holdout adds to the training rows' evidence for a variant, under the mixed model.

With U = x' V^-1 y and J = x' V^-1 x, the increment of U is independent of the training rows, and
its variance is that of J, even where families straddle the split. `docs/guarantees.md` has more.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.covariates import REDUNDANT, clip_wide
from ..data.preprocessor import Encoded, Training
from ..data.samples import Groups
from ..support.arrays import Floats, Indices, slices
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
        self._sides, self._parts, count = (train, holdout), structure.parts, len(train)
        response, panel = train.response, structure.panel(train.design)
        y = np.nan_to_num(clip_wide(holdout.y, *response.range), nan=response.mean)
        families = _joined(structure.families(train.design, holdout.design), groups)
        trained = Rows(
            panel, train.y, train.basis.T, np.unique(families[:count], return_inverse=True)[1]
        )
        # Two cohorts may differ in their mean, and in what each covariate does.
        is_related = train.samples.origin is holdout.samples.origin
        own = np.vstack([np.ones(len(holdout)), holdout.basis.T])
        covariates = np.hstack([train.basis.T, holdout.basis.T])
        apart = np.hstack([np.zeros((len(own), count)), own])[: 1 if is_related else None]
        everyone = Rows(
            panel.joined(structure.panel(holdout.design)),
            np.append(train.y, y),
            np.vstack([covariates, apart]),
            families,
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
            lines[:, : len(self._sides[0])] -= self._training.residuals(parts)[0]
            self._by_part.update(
                zip(parts.tolist(), zip(lines, variances, strict=True), strict=True)
            )

    def _tested(self, columns: Indices) -> Floats:
        cells = np.vstack([centred(side.design.take(columns)) for side in self._sides]).T
        count, parts = len(self._sides[0]), self._parts[columns]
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
    return np.unique(labels[families], return_inverse=True)[1]
