"""The `Dataset`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, overload

import numpy as np

from ..matrix.packed import Scales, pack
from ..matrix.sources import Missing
from ..matrix.sums import Request
from ..support.arrays import Array, Flags, Floats, Indices
from ..support.caching import cached_property
from ..support.display import Display, displayed
from ..support.progress import showing
from ..support.text import counted, tallied
from . import filters, splitting
from .arguments import Roles, parse
from .encoding import Encoding, without_levels
from .features import Design, Packing, Tabular
from .matching import match
from .names import Names
from .samples import Samples
from .targets import Targets
from .variants import Variants


@displayed
@dataclass(frozen=True, init=False, eq=False, repr=False)
class Dataset:
    """Rows of columns `X`, with a target `y`.

    A dataset never changes, and its methods return views. It borrows `X`, so do not change that.

    Parameters
    ----------
    X : matrix, data frame or None
        A NumPy array or memory map, a SciPy sparse matrix, a pandas or Polars frame, a Dask array,
        or a chunked store such as Zarr or HDF5. NaN is missing. None gives labels alone.
    y : vector, table or str, optional
        Numbers or labels; a table for several traits. Rows without one are left out.
    columns : sequence of str, optional
        The names of a matrix's columns.
    covariates : vector, table or list of str, optional
        Numbers or categories to adjust for. Rows that lack one are left out.
    ids : vector or str, optional
        A name for each row. By default a pandas index, if it is distinct text.
    groups : vector or str, optional
        For each row, the family, patient or site that makes rows dependent.
    missing : int, None or "auto"
        The value that marks a missing cell of an integer matrix, or of a frame's numbers. For an
        int8 matrix it is -127, unless there are other large negative values. A frame's column
        that holds it gains an indicator, as "age_missing".

    Attributes
    ----------
    dropped : dict of str to int
        The number of rows that were left out, by reason.
    filtered : dict of str to int
        The number of columns that were left out, by reason.
    unmatched : dict of str to (int, int)
        For each file that `read` joined: the data's rows that it lacks, and its extra rows.
    notes : list of str
        What `read` skipped, renamed or recoded. The repr shows them.
    files : tuple of Path
        The files that the data comes from. No result of it can be written over them.

    Notes
    -----
    With a frame, `y`, `covariates`, `ids` and `groups` may name its columns, which then leave `X`.
    Given as pandas objects, they are joined on their index.

    Examples
    --------
    >>> import pandas as pd
    >>> import thresholdout as th
    >>> frame = pd.DataFrame({"age": [31, 58, 44], "dose": [1.0, 2.5, 2.0], "y": [0, 1, None]})
    >>> th.Dataset(frame, "y", ids=["a", "b", "c"])
    Dataset(2 rows x 2 columns, target 'y', 1 left out (no target))
    """

    features: Design | Tabular | None
    samples: Samples
    targets: Targets
    dropped: dict[str, int]
    filtered: dict[str, int]
    filtered_on: tuple[Samples, ...]  # the rows whose genotypes chose the columns
    unmatched: dict[str, tuple[int, int]]
    notes: list[str]
    files: tuple[Path, ...]

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        columns: Sequence[Any] | Variants | None = None,
        covariates: Any = None,
        ids: Any = None,
        groups: Any = None,
        missing: Missing = "auto",
    ) -> None:
        features, samples, targets = parse(X, Roles(y, covariates, ids, groups), columns, missing)
        stamps = features.matrix.stamps if isinstance(features, Design) else ()
        vars(self).update(features=features, samples=samples, targets=targets)
        vars(self).update(dropped={}, unmatched={}, notes=[], files=tuple(s.path for s in stamps))
        vars(self).update(filtered={}, filtered_on=())
        data = self.keep(targets.present(), "no target")
        if (table := data.samples.covariates) is not None:
            data = data.keep(table.complete(), "missing covariate")
        vars(self).update(vars(data))

    def __len__(self) -> int:
        """Return the number of rows."""
        return self.samples.count

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self), 0 if self.features is None else self.design.width

    @property
    def columns(self) -> Array:
        """The column names. A text column has one for each level that these rows hold."""
        return np.array([], object) if self.features is None else self.variants.of()

    @property
    def rows(self) -> Indices:
        """The numbers of these rows in the data that was first given."""
        return self.samples.numbers

    @property
    def ids(self) -> Array | None:
        """The name of each row. From PLINK's files it is the FID and the IID, with a space."""
        return None if self.samples.ids is None else self.samples.ids.labels

    @property
    def groups(self) -> Array | None:
        """The group of each row."""
        return None if self.samples.groups is None else self.samples.groups.labels

    @property
    def traits(self) -> list[str]:
        """The names of the targets."""
        return list(self.targets.names)

    @property
    def X(self) -> Any:
        """These rows as a matrix, which is a copy unless they lie together in an array."""
        return self.design.cells()

    @property
    def y(self) -> Array:
        """The target, with one column for each trait if there are several."""
        if self.targets.values is None:
            raise ValueError("the data has no target")
        return self.targets.values

    @property
    def frame(self) -> Any:
        """These rows of your own frame, in its library and dtypes, to fit a model on.

        Columns that became the target, covariates, ids or groups are left out. Data from a file
        or a matrix gives a pandas frame.

        Examples
        --------
        >>> import pandas as pd
        >>> import thresholdout as th
        >>> frame = pd.DataFrame({"site": pd.Categorical([7, 3, 7]), "y": [0.5, 1.5, 1.0]})
        >>> th.Dataset(frame, "y").select(rows=[0, 2]).frame.dtypes.astype(str).to_dict()
        {'site': 'category'}
        """
        if isinstance(self.features, Tabular):
            return self.features.to_frame(self.features.table.names)
        import pandas as pd

        return pd.DataFrame(self.design.take(np.arange(self.shape[1])), columns=self.columns)

    @property
    def packing(self) -> Packing | None:
        """What `pack` gave up, if this is its result."""
        return self.features.packing if isinstance(self.features, Design) else None

    @cached_property
    def design(self) -> Design:
        """The matrix behind `X`. A `Preprocessor` gives the one that training rows choose."""
        if self.features is None:
            raise ValueError("this needs columns, and the dataset has labels alone")
        if isinstance(self.features, Design):
            return self.features
        return self.features.encode(Encoding.fit(self.features.table, self.features.rows))

    @property
    def numeric(self) -> Design | None:
        """The numeric columns alone, as they were given, if there are any."""
        return self.features.numbers() if isinstance(self.features, Tabular) else self.features

    @property
    def variants(self) -> Variants:
        """The names of the columns, and for genotypes their sites and alleles."""
        return self.design.variants

    def take(self, columns: Any) -> Floats:
        """Return some columns as floats, with NaN for missing.

        Parameters
        ----------
        columns : names, numbers, mask or Screen
            The columns.

        Returns
        -------
        ndarray of shape (rows, columns)

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Dataset([[1, 2], [3, 4]], columns=["a", "b"]).take(["b"]).tolist()
        [[2.0], [4.0]]
        """
        return self.design.take(self.variants.resolve(columns))

    def select(self, rows: Any = None, columns: Any = None) -> Self:
        """Return a view of some rows and columns.

        Selecting does not change which side of a later `split` a row falls on.

        Parameters
        ----------
        rows : mask, numbers or ids, optional
            Numbers count from the first row of this view. Rows keep the order that they have.
        columns : names, numbers, mask or Screen, optional
            Columns come in the order given. A level of a text column stands for that whole column.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.Dataset([[1, 2], [3, 4], [5, 6]], columns=["a", "b"], ids=["p", "q", "r"])
        >>> data.select(rows=["p", "r"], columns=["b"]).X.tolist()
        [[2], [6]]
        """
        data = self
        if columns is not None:
            data = data.replace(features=self._with_columns(columns))
        if rows is not None:
            if not (mask := self.samples.find(rows)).any():
                raise ValueError("no row is selected")
            data = data.at(np.flatnonzero(mask))
        return data

    def _with_columns(self, columns: Any) -> Design | Tabular:
        if not np.size(columns) or (np.asarray(columns).dtype == bool and not np.any(columns)):
            raise ValueError("no column is selected")
        if not isinstance(self.features, Tabular):
            return self.design.select(self.variants.resolve(columns))
        table = self.features.table
        sources = Encoding.fit(table, self.features.rows).sources()
        if (given := np.atleast_1d(np.asarray(columns))).dtype.kind in "UO":
            names = [
                name if name in table else sources[self.variants.resolve(name)[0]]
                for name in given.tolist()
            ]
        else:
            names = [sources[at] for at in self.variants.resolve(columns)]
        return self.features.select(list(dict.fromkeys(names)))

    @showing("Filtering")
    def filter(
        self, *, maf: float | None = None, geno: float | None = None, hwe: float | None = None
    ) -> Self:
        """Return a view of the variants that pass quality control on these rows.

        Split first, and filter the training set. A guard gives its holdout the same variants.

        Parameters
        ----------
        maf : float, optional
            The least frequency of the minor allele.
        geno : float, optional
            The greatest share of missing calls.
        hwe : float, optional
            The least p of the exact test of Hardy-Weinberg proportions. On X it tests females.

        Returns
        -------
        Dataset
            Its `filtered` counts the variants that each rule left out.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Dataset([[0, 0], [1, 0], [2, 0], [1, 1]]).filter(maf=0.2).filtered
        {'minor allele frequency below 0.2': 1}
        """
        if maf is geno is hwe is None:
            return self
        checks = dict(filters.checks(self.design, self.samples.sexes, maf, geno, hwe))
        return self.keep_columns(checks).replace(filtered_on=(*self.filtered_on, self.samples))

    def trait(self, trait: str | int) -> Self:
        """Return the rows that have one of several traits, with that as the target.

        Parameters
        ----------
        trait : str or int
            Its name or number.

        Returns
        -------
        Dataset

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.Dataset([[1], [2], [3]], {"a": [1, 0, 1], "b": [2.5, None, 1.0]})
        >>> data.trait("b").y.tolist()
        [2.5, 1.0]
        """
        at = Names(len(self.traits), self.traits).resolve([trait])[0]
        if self.y.ndim == 1:
            return self
        targets = self.targets.one(at)
        return self.replace(targets=targets).keep(targets.present(), f"no {targets.names[0]}")

    @overload
    def split(
        self, holdout: Any = 0.5, *, stratify: Any = False, seed: int | None = 0
    ) -> tuple[Self, Self]: ...
    @overload
    def split(
        self, holdout: Any = 0.5, *, reserve: Any, stratify: Any = False, seed: int | None = 0
    ) -> tuple[Self, Self, Self]: ...
    def split(
        self,
        holdout: Any = 0.5,
        *,
        reserve: Any = None,
        stratify: Any = False,
        seed: int | None = 0,
    ) -> tuple[Self, ...]:
        """Return views of the training rows and the holdout. Groups stay whole.

        With groups or ids, a row's side is a hash of that label. It is the same whoever else is
        present, in any order, and the shares come out only roughly. Without labels, the shares are
        dealt over all rows first given: leaving a row out moves no other, but adding one moves
        many.

        Parameters
        ----------
        holdout : float, mask or ids
            The share to hold out, or the rows themselves, as for a split by date or site. Without
            ids, a list is of the numbers in `rows`. A pandas mask is joined on its index.
        reserve : float, mask or ids, optional
            A third part, for `Thresholdout.final`. Beside chosen rows, a share is taken from those.
        stratify : bool or vector
            Give each class of the target, or of this vector, its exact share. A quantity is cut
            into tenths. A few rows may then change sides when others come or go.
        seed : int or None
            Fixed by default, since a script that split anew on each run would train on its earlier
            holdouts.

        Returns
        -------
        train, holdout : Dataset
            Followed by the reserved part, if there is one.

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.simulate(rows=1000)
        >>> [len(part) for part in data.split(0.3, reserve=0.2)]
        [500, 300, 200]
        >>> train, holdout = data.split(holdout=data.rows >= 900)
        >>> len(holdout)
        100
        """
        parts = splitting.split(self.samples, holdout, reserve, self._strata(stratify), seed)
        views: list[Self] = []
        for rows, pool in parts:
            view = self.at(rows)
            training_rows = views[0].rows if views else None
            views.append(
                view.replace(samples=replace(view.samples, pool=pool, training_rows=training_rows))
            )
        return tuple(views)

    def _strata(self, stratify: Any) -> Array | None:
        if stratify is False or stratify is None:
            return None
        if isinstance(stratify, str):
            raise TypeError(f"stratify takes True or a vector, such as frame[{stratify!r}]")
        strata = self.y if stratify is True else self.samples.aligned(stratify, "stratify")
        if strata.shape != (len(self),):
            raise ValueError(
                f"stratify needs one class for each of {len(self):,} rows, not shape {strata.shape}"
            )
        return strata

    @showing("Packing")
    def pack(self, like: "Dataset | None" = None) -> Self:
        """Return a copy at 8 bits a cell, for many scans of one float matrix.

        Parameters
        ----------
        like : Dataset, optional
            The training set, which chooses the scales. A holdout made by `split` knows its own.

        Returns
        -------
        Dataset
            Its `packing` tells how much the cells were rounded.

        Examples
        --------
        >>> import thresholdout as th
        >>> bool(th.simulate().pack().packing.error.max() < 0.02)
        True
        """
        if isinstance(self.features, Tabular) and self.features.table.text:
            raise ValueError("a table with text columns cannot be packed")
        if self.packing is not None:
            raise ValueError("this dataset is packed already")
        design = self.design
        if like is not None:
            if like.shape[1] != design.width:
                raise ValueError(f"like= has {like.shape[1]:,} columns, not {design.width:,}")
            source = like.design
            if source.variants.is_comparable(design.variants):
                matching = match(design.variants, source.variants)
                matching.require_all()
                source = source.aligned(matching, design.variants)
            own = like.samples.origin is self.samples.origin and bool(
                like.samples.mask()[self.rows].any()
            )
        else:
            own = self.samples.training_rows is None
            source = design if own else replace(design, rows=self.samples.training_rows)
        scales = Scales.fit(source.finite_sums(Request(extremes=True)))
        matrix, outliers = pack(design.matrix, design.rows, scales)
        packing = Packing(scales.step / 2, outliers, own)
        unpacked = None if own else design
        return self.replace(features=Design(matrix, None, design.variants, packing, unpacked))

    def replace(self, **parts: Any) -> Self:
        """Return a dataset with other `features`, `samples`, `targets` or counts.

        For the library.
        """
        data = object.__new__(type(self))
        vars(data).update(vars(self), **parts)
        vars(data).pop("design", None)
        return data

    def at(self, rows: Indices) -> Self:
        """Return a view of rising row numbers, unchecked. For the library; users have `select`."""
        return self.replace(
            features=self.features and self.features.at(rows),
            samples=self.samples.at(rows),
            targets=self.targets.at(rows),
        )

    def keep(self, kept: Flags | None, reason: str) -> Self:
        """Return a view of the rows that are `kept`, with the rest counted in `dropped`."""
        if kept is None or kept.all():
            return self
        if not kept.any():
            raise ValueError(f"every row is left out, for this reason: {reason}")
        dropped = {**self.dropped, reason: len(kept) - int(kept.sum())}
        return self.at(np.flatnonzero(kept)).replace(dropped=dropped)

    def keep_columns(self, checks: dict[str, Flags]) -> Self:
        """Return a view of the columns that pass. `filtered` counts the rest, each once."""
        kept, filtered = np.ones(self.shape[1], bool), dict(self.filtered)
        for reason, passed in checks.items():
            filtered[reason] = filtered.get(reason, 0) + int(np.count_nonzero(kept & ~passed))
            if not (kept := kept & passed).any():
                raise ValueError(f"every column is left out, the last for this reason: {reason}")
        features = self.features if kept.all() else self._with_columns(np.flatnonzero(kept))
        return self.replace(features=features, filtered=filtered)

    def __copy__(self) -> Self:
        """Return the same dataset, which never changes."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Leave other rows out of a pickle: a training view borrows the holdout's cells too."""
        features, samples = self.features and self.features.compacted(), self.samples
        if features is not self.features:
            samples = replace(samples, training_rows=None)
        return vars(self.replace(features=features, samples=samples))

    def _display(self) -> Display:
        facts = [f"{counted(len(self), 'row')} x {counted(self.shape[1], 'column')}"]
        if traits := self.traits:
            facts.append(f"target {traits[0]!r}" if len(traits) == 1 else f"{len(traits)} traits")
        if self.samples.covariates is not None:
            facts.append(counted(len(self.samples.covariates.names), "covariate"))
        if self.samples.groups is not None:
            facts.append(counted(self.samples.units, "group"))
        if self.packing:
            facts.append(f"packed to within {self.packing.error.max():.2g}")
        facts += [f"{count:,} left out ({reason})" for reason, count in self.dropped.items()]
        facts += [
            f"{name} lacks {lacking:,} and has {extra:,} extra"
            for name, (lacking, extra) in self.unmatched.items()
        ]
        notes = self.notes + [
            f"{counted(count, 'column')} left out: {reason}"
            for reason, count in self.filtered.items()
        ]
        if isinstance(self.features, Tabular) and (
            lone := without_levels(self.features.table, self.features.rows)
        ):
            notes = [*notes, f"text that occurs only once gets no column: {tallied(lone, 'row')}"]
        return Display(f"Dataset({', '.join(facts)})", notes=[f"  {note}" for note in notes])
