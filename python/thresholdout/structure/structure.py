"""All that the training rows say of their own structure, each piece worked out once."""

import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import _core
from ..data.covariates import count_components
from ..data.dataset import Dataset
from ..data.features import Design
from ..data.preprocessor import Training
from ..io.write import replacing
from ..support.arrays import Array, Flags, Floats, Indices
from ..support.caching import cached_property
from ..support.hashing import digest, hash_numbers
from .components import DEFAULT_COMPONENTS, Axes, Components
from .markers import FIRST_DEGREE, Markers, Panel
from .mixed import MixedModel, Ratios, Rows, fit

# With fewer variants, or fewer after thinning, a relationship is not known to within 0.07.
FEWEST_VARIANTS, FEWEST_UNLINKED = 500, 200
# Variants whose information is solved for, to scale that of all others, as in BOLT-LMM.
CALIBRATED = 24
# The holdout fits its own covariates, and loses a tenth of its level at most to the components.
ROWS_A_COMPONENT = 10
# Each component takes about one marker's worth of every variant's variance.
MARKERS_A_COMPONENT = 50


class Memo(NamedTuple):
    """A folder that keeps arrays between runs, under a key that covers all that they rest on."""

    folder: Path
    key: str

    def kept(self, name: str, inputs: str, work: Callable[[], list[Array]]) -> list[Array]:
        """Return the arrays of this name, after working them out if those kept do not fit."""
        path, key = self.folder / f"{name}.npz", digest(_core.VERSION, self.key, inputs)
        with (
            suppress(OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile),
            path.open("rb") as file,
        ):
            stored = np.load(file)
            if stored["key"] == key:
                return [stored[f"arr_{at}"] for at in range(len(stored) - 1)]
        arrays = work()
        # Whoever may not write here can still do the work.
        with suppress(OSError):
            self.folder.mkdir(exist_ok=True)
            with replacing(path) as draft, draft.open("wb") as file:
                np.savez(file, *arrays, key=key)
        return arrays


class Residuals(NamedTuple):
    """What a mixed model leaves of a trait, with a line for each part of the genome left out."""

    parts: Indices  # of every column
    lines: Floats
    variances: Floats  # of the noise
    information: float  # a variant's, over its sum of squares after the covariates
    genetic: float
    heritability: float


class Structure:
    """The markers and the components of some training rows.

    Only `usable` columns become markers: those that the holdout has too. It adjusts for
    `components`, or for fewer if the markers, these rows or the holdout's `others` are very few.
    """

    def __init__(
        self,
        train: Dataset,
        usable: Flags | None = None,
        *,
        others: int | None = None,
        components: int = DEFAULT_COMPONENTS,
        memo: Memo | None = None,
    ) -> None:
        self.train, self._usable, self._memo = train, usable, memo
        self._most = min(components, min(len(train), others or len(train)) // ROWS_A_COMPONENT)

    def _kept(self, name: str, inputs: str, work: Callable[[], list[Array]]) -> list[Array]:
        return work() if self._memo is None else self._memo.kept(name, inputs, work)

    @cached_property
    def markers(self) -> Markers:
        """Those of the relationship matrix."""
        return Markers.choose(self.train.design, self._usable)

    @cached_property
    def thinned(self) -> Markers:
        """Those of the components, and of kinship."""
        return Markers(
            *self._kept("markers", "", lambda: [*self.markers.thinned(self.train.design)])
        )

    @property
    def shortfall(self) -> str | None:
        """Why relatedness cannot be estimated, if it cannot."""
        if self.train.shape[1] >= FEWEST_VARIANTS and len(self.thinned.columns) >= FEWEST_UNLINKED:
            return None
        return (
            f"too few variants to estimate relatedness: it needs {FEWEST_VARIANTS}, of which "
            f"{FEWEST_UNLINKED} are common, unlinked and on the autosomes"
        )

    def can_adjust(self) -> bool:
        """Tell whether relatedness can be estimated, and if not, warn of that."""
        if self.shortfall:
            message = f"{self.shortfall}; using the plain test, with no allowance for ancestry"
            warnings.warn(message, stacklevel=4)
        return not self.shortfall

    def adjusted(self, data: Dataset) -> Dataset:
        """Give any people's covariates the components, unless they have some already."""
        is_wanted = self.count and not count_components(data.samples)
        return self._components.adjust(data) if is_wanted else data

    @property
    def count(self) -> int:
        """The number of components that `adjusted` adds."""
        return min(self._most, len(self.thinned.columns) // MARKERS_A_COMPONENT)

    @cached_property
    def _components(self) -> Components:
        return self.components(self.count)

    def components(self, count: int) -> Components:
        """Return the first few principal components."""

        def work() -> list[Array]:
            return [*vars(Axes.fit(self.thinned, self.train.design, count)).values()]

        axes = Axes(*self._kept(f"{count} components", "", work))
        return Components.of(self.train, self.thinned, axes)

    def families(self, *designs: Design, kinship: float = FIRST_DEGREE) -> Indices:
        """Return the number of each person's family, among the people of some designs in turn."""
        markers = self.thinned.spaced(_core.KINSHIP_VARIANTS)
        first, *rest = map(markers.read, designs)
        for panel in rest:
            first = first.joined(panel)
        inputs = digest(*first.codes)
        return self._kept(
            f"{first.people} by kinship {kinship:.2f}", inputs, lambda: [first.families(kinship)]
        )[0]

    def has_relatives(self, others: Dataset) -> bool:
        """Tell whether any of some other people are in a family with any of these."""
        own, theirs = np.split(self.families(self.train.design, others.design), [len(self.train)])
        return bool(np.isin(theirs, own).any())

    @cached_property
    def parts(self) -> Indices:
        """Each column's part of the genome."""
        return self.markers.parts(self.train.design)

    def ratios(self, rows: Rows, trait: str) -> Ratios:
        """Fit the variances of a trait on any people."""
        assert rows.families is not None
        inputs = digest(*rows.panel.codes, rows.y, rows.covariates.round(4) + 0.0, rows.families)
        (own,) = self._kept(
            f"variances {digest(trait)[:8]}", inputs, lambda: [np.array(fit(rows)[0])]
        )
        return Ratios(*own.tolist())

    def model(self, rows: Rows, ratios: Ratios) -> MixedModel:
        """Return the mixed model of any people's markers."""
        return MixedModel(rows, ratios, self.parts[self.markers.columns])

    def residuals(self, train: Training, like: Residuals | None = None) -> Residuals:
        """Fit the mixed model to one trait, on some of these rows. `like` gives the variances."""
        if self.shortfall:
            raise ValueError(f"a mixed model cannot be fitted, with {self.shortfall}")

        def work() -> list[Array]:
            rows = Rows(self.panel(train.design), train.y, train.basis.T)
            ratios, heritability = (
                fit(rows) if like is None else (Ratios(like.genetic), like.heritability)
            )
            model = self.model(rows, ratios)
            information = (
                self._information(model, train.design) if like is None else like.information
            )
            scalars = np.array([information, ratios.genetic, heritability])
            return [*model.residuals(np.arange(self.parts.max() + 1)), scalars]

        inputs = digest(train.y, train.basis.round(4) + 0.0, str(like and like.genetic))
        name = f"trait {digest(train.response.name, train.data.rows)[:8]}"
        lines, variances, scalars = self._kept(name, inputs, work)
        return Residuals(self.parts, lines, variances, *scalars.tolist())

    def _information(self, model: MixedModel, design: Design) -> float:
        columns = self.markers.columns[np.argsort(hash_numbers(self.markers.columns))[:CALIBRATED]]
        cells = centred(design.take(columns)).T
        entered = model.space.entered(cells)
        return float(model.informations(cells, self.parts[columns]).sum() / np.sum(entered**2))

    def panel(self, design: Design) -> Panel:
        """Return the markers of any people."""
        return self.markers.read(design)


def centred(cells: Floats) -> Floats:
    """Take each column's mean out, and put 0 for a missing cell."""
    present = ~np.isnan(cells)
    means = np.where(present, cells, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    return np.asarray(np.where(present, cells - means, 0))
