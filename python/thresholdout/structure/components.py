"""Principal components of genotypes."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..data.covariates import ANCESTRY, count_components
from ..data.dataset import Dataset
from ..data.features import Design
from ..data.matching import match
from ..data.preprocessor import Training
from ..data.table import Table
from ..data.variants import Variants
from ..io.write import id_columns, write_table
from ..support.arrays import Array, Floats
from ..support.checks import fraction, whole_number
from ..support.display import Display, displayed
from ..support.progress import showing
from ..support.text import counted, data_frame
from .krylov import Spectra, eigenvectors
from .markers import THINNING_R2, Markers, Panel

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

DEFAULT_COMPONENTS = 10
# Of the markers, other data must have this share. With fewer, a projection is mostly noise.
LEAST_SHARE = 0.05
# A person is one of the training rows if this many products agree to this share of their spread.
TELLING, SAME = 6, 1e-4


@showing("Finding components")
def pca(
    train: Dataset, count: int = DEFAULT_COMPONENTS, *, max_r2: float | None = THINNING_R2
) -> "Components":
    """Find the principal components of genotypes, which show their ancestry.

    It uses autosomal variants with a frequency of 1% or more that seldom lack calls. Of
    very many it takes an even share: 25,000, or one for each person up to 100,000.

    Parameters
    ----------
    train : Dataset
        The training rows.
    count : int
        The number of components.
    max_r2 : float or None
        Thin the variants to this squared correlation within 500 kb, so that no component is only a
        stretch of linkage. None keeps all.

    Returns
    -------
    Components

    Examples
    --------
    >>> import thresholdout as th
    >>> th.simulate_genotypes("cohort", variants=5000, ancestries=2)
    >>> train, holdout = th.read("cohort.bed").split()
    >>> components = th.pca(train, 4)
    >>> components.project(holdout).shape == (len(holdout), 4)
    True
    """
    design = Training.fit(train, "pca").design
    markers = Markers.choose(design)
    if max_r2 is not None:
        markers = markers.thinned(design, fraction(max_r2, "max_r2"))
    return Components.of(train, markers, Axes.fit(markers, design, count))


@dataclass(frozen=True)
class Axes:
    """The arrays of some components, which a study keeps."""

    loadings: Floats  # a line for each marker
    scores: Floats  # a line for each training row
    shrinkage: Floats  # of each component, in new people

    @staticmethod
    def fit(markers: Markers, design: Design, count: int) -> "Axes":
        """Find them on the rows of a design."""
        most = min(len(markers.columns), len(design) - 1)
        if whole_number(count, "count", 1) > most:
            raise ValueError(
                f"{counted(len(design), 'row')} and {len(markers.columns):,} common autosomal "
                f"variants have no {count:,} components"
            )
        panel = markers.read(design)
        vectors, rest = eigenvectors(panel.related, len(design), count)
        loadings = panel.transposed_products(vectors).astype(np.float64)
        # The sign of a component is arbitrary, so let its heaviest marker fix it.
        loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(count)])
        loadings *= np.sqrt(len(design) / len(loadings)) / np.linalg.norm(loadings, axis=0)
        scores = panel.products(loadings).T
        return Axes(loadings, scores, _shrinkage(np.mean(scores**2, axis=0), rest))


def _shrinkage(variances: Floats, rest: Spectra) -> Floats:
    """Tell how much smaller the components are in people who did not help to choose them.

    This is the estimate of Dey and Lee (2019), from the rest of the spectrum.
    """
    ratios = np.minimum(rest.nodes / variances[:, None], 0.99)
    return np.asarray(1 / (1 + ratios / (1 - ratios) @ rest.weights))


@displayed
@dataclass(frozen=True, eq=False, repr=False)
class Components:
    """The result of `pca`.

    Attributes
    ----------
    scores : ndarray of shape (rows, components)
        Of the training rows.
    variances : ndarray
        The variance of each column of `scores`: an eigenvalue of the relationship matrix.
    variants : ndarray of str
        Those that were used.

    Examples
    --------
    >>> import thresholdout as th
    >>> th.simulate_genotypes("cohort", variants=5000, ancestries=2)
    >>> variances = th.pca(th.read("cohort.bed")).variances
    >>> bool(variances[0] > 2 * variances[1])
    True
    """

    _axes: Axes
    _markers: Markers
    _variants: Variants
    _ids: dict[str, Array]
    _telling: Floats
    files: tuple[Path, ...]

    @staticmethod
    def of(train: Dataset, markers: Markers, axes: Axes) -> "Components":
        """Describe the axes that some training rows gave. For the library."""
        telling = _telling(markers.spaced(256).read(train.design))
        return Components(axes, markers, train.variants, id_columns(train), telling, train.files)

    @property
    def scores(self) -> Floats:
        """Of the training rows."""
        return self._axes.scores

    @property
    def variances(self) -> Floats:
        """The variance of each column of `scores`."""
        return np.asarray(np.mean(self.scores**2, axis=0))

    @property
    def variants(self) -> Array:
        """The names of those that were used."""
        return self._variants.of(self._markers.columns)

    def project(self, other: Dataset) -> Floats:
        """Return the scores of other people, on the scale of the training rows' own.

        A plain projection pulls new people towards 0, and so do calls that they lack. Both are
        undone. Anyone who is among the training rows gets their own score.

        Parameters
        ----------
        other : Dataset
            Its variants are matched as for a second cohort. No target is read.

        Returns
        -------
        ndarray of shape (rows, components)

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort", ancestries=2)
        >>> th.simulate_genotypes("second", 300, ancestries=2, cohort=1)
        >>> th.pca(th.read("cohort.bed"), 2).project(th.read("second.bed")).shape
        (300, 2)
        """
        from scipy.spatial import KDTree

        design, loadings = self._aligned(other), self._axes.loadings
        panel = self._markers.read(design)
        called = panel._replace(
            values=np.tile(np.array([1, 0, 1, 1], np.float32), (len(loadings), 1))
        )
        shares = called.products(loadings**2 / np.sum(loadings**2, axis=0)).T
        scores = panel.products(loadings).T / np.maximum(shares, 0.01) / self._axes.shrinkage
        telling = _telling(self._markers.spaced(256).read(design))
        _, rows = KDTree(self._telling).query(telling, distance_upper_bound=SAME)
        known = np.flatnonzero(np.asarray(rows) < len(self.scores))
        scores[known] = self.scores[np.asarray(rows)[known]]
        return np.asarray(scores)

    def _aligned(self, other: Dataset) -> Design:
        if not isinstance(other, Dataset):
            raise TypeError(f"this takes a th.Dataset, not {type(other).__name__}")
        if other.variants.is_comparable(self._variants):
            matching = match(self._variants, other.variants)
            if (own := matching.at(self._markers.columns)).matched.mean() < LEAST_SHARE:
                raise ValueError(f"the data has too few of the components' variants. {own}")
            return other.design.aligned(matching, self._variants)
        if other.shape[1] != self._variants.count:
            raise ValueError(
                f"the data has {other.shape[1]:,} columns, not {self._variants.count:,}"
            )
        return other.design

    def adjust(self, data: Dataset) -> Dataset:
        """Return a dataset that has the scores of its people as further covariates.

        Parameters
        ----------
        data : Dataset
            The training rows, or others as for `project`.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort", ancestries=2)
        >>> data = th.read("cohort.bed")
        >>> th.pca(data, 3).adjust(data)
        Dataset(2,000 rows x 2,200 columns, target 'phenotype', 3 covariates)
        """
        scores = {f"{ANCESTRY}{at}": own for at, own in enumerate(self.project(data).T, 1)}
        return _with_components(data, scores)

    def _columns(self) -> dict[str, Array]:
        return self._ids | {f"PC{at}": own for at, own in enumerate(self.scores.T, 1)}

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame of the training rows' ids and scores.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> list(th.pca(th.read("cohort.bed"), 2).to_frame())
        ['FID', 'IID', 'PC1', 'PC2']
        """
        return data_frame(self._columns())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write that table, which `read` and plink2 take as covariates.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> th.pca(th.read("cohort.bed")).write("pcs.tsv")
        """
        write_table(path, self._columns(), self.files)

    def plot(self, other: Dataset | None = None) -> "Figure":
        """Draw the first components against each other, and the variance of each.

        Parameters
        ----------
        other : Dataset, optional
            People to project, and to draw over the training rows.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort", ancestries=3)
        >>> th.pca(th.read("cohort.bed")).plot().savefig("pcs.png")
        """
        from .. import plot

        return plot.components(
            self.scores, self.variances, None if other is None else self.project(other)
        )

    def _display(self) -> Display:
        return Display(
            f"Principal components of {counted(len(self.scores), 'row')}, from "
            f"{counted(len(self._markers.columns), 'variant')}",
            {"component": range(1, len(self.variances) + 1), "variance": self.variances},
        )


def without_components(data: Dataset) -> Dataset:
    """Undo `Components.adjust`."""
    return _with_components(data, {}) if count_components(data.samples) else data


def _with_components(data: Dataset, scores: dict[str, Floats]) -> Dataset:
    given = data.samples.covariates
    columns = {name: given[name] for name in given.names if ANCESTRY not in name} if given else {}
    table = Table.of_columns(columns | scores) if columns or scores else None
    return data.replace(samples=replace(data.samples, covariates=table))


def _telling(panel: Panel) -> Floats:
    """Return a few random sums of each person's calls, which no two people share."""
    weights = np.random.default_rng(0).standard_normal((len(panel.values), TELLING))
    return panel.products(weights / np.sqrt(len(weights))).T
