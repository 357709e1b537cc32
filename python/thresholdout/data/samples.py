"""Who the rows are: their numbers, ids, groups and covariates."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from ..support.arrays import Array, Flags, Floats, Indices, Rows, code_points, within
from ..support.caching import cached_property
from ..support.text import listed
from .frames import is_pandas
from .table import Table
from .vectors import as_text, as_vector, is_among, is_text, positions

MALE, FEMALE = 1, 2


@dataclass(frozen=True, eq=False)
class Ids:
    """A name for each row.

    In PLINK's files it is "FID IID", and `individuals` has the IID alone.
    """

    labels: Array
    individuals: Array | None = None

    @staticmethod
    def of_table(table: Table) -> "Ids":
        """Join the columns of a table, of which the last names the individual."""
        individuals = as_text(table[table.names[-1]]) if len(table.names) > 1 else None
        return Ids(table.joined(), individuals)

    def at(self, rows: Indices) -> "Ids":
        """Return the ids of some rows."""
        return Ids(self.labels[rows], None if self.individuals is None else self.individuals[rows])

    @cached_property
    def keys(self) -> Array:
        """Each id as text that is the same from any file: 7 is "7", and a void FID is left out."""
        labels = as_text(self.labels)
        if self.individuals is None:
            return labels
        own = self.individuals
        return np.where((labels == "0 " + own) | (labels == own + " " + own), own, labels)

    def loose(self) -> Array:
        """Return each id without what tools respell: its FID, letter case and leading zeros."""
        labels = as_text(self.labels) if self.individuals is None else self.individuals
        if (points := code_points(labels)).max(initial=0) < 128:
            capitals = (points >= ord("A")) & (points <= ord("Z"))
            folded = np.where(capitals, points | 32, points).view(f"U{points.shape[1]}")[:, 0]
        else:
            folded = np.array([label.casefold() for label in labels.tolist()])
        return np.strings.lstrip(np.strings.strip(folded), "0")

    def spellings(self, wanted: Array) -> Array:
        """Return the ids as text, in whichever form names more of those `wanted`."""
        forms = [as_text(self.labels), *([] if self.individuals is None else [self.individuals])]
        return max(forms, key=lambda form: np.count_nonzero(is_among(wanted, form)))


@dataclass(frozen=True, eq=False)
class Groups:
    """For each row, the family, patient or site that makes rows dependent."""

    labels: Array

    @cached_property
    def codes(self) -> Indices:
        """For each row, the number of its group."""
        return np.unique(self.labels, return_inverse=True)[1]

    @cached_property
    def sizes(self) -> Indices:
        """The number of rows in each group."""
        return np.bincount(self.codes)

    @cached_property
    def order(self) -> Indices:
        """The rows, group after group."""
        return np.argsort(self.codes, kind="stable")

    def means(self, blocks: Iterable[Floats]) -> Floats:
        """Return each group's mean of the values that are not NaN, from blocks of rows in turn."""
        totals = lacking = np.empty(0)
        start = 0
        for block in blocks:
            if not start:  # Pages of zeros take no memory until they are written to.
                totals, lacking = np.zeros((2, len(self.sizes), block.shape[1]))
            codes = self.codes[start : (start := start + len(block))]
            order = np.argsort(codes, kind="stable")
            present, firsts = np.unique(codes[order], return_index=True)
            if (absent := np.isnan(block := block[order])).any():
                lacking[present] += np.add.reduceat(absent, firsts, dtype=np.float64)
                block[absent] = 0
            totals[present] += np.add.reduceat(block, firsts)
        with np.errstate(invalid="ignore"):
            totals /= self.sizes[:, None] - lacking if lacking.any() else self.sizes[:, None]
        return totals


@dataclass(frozen=True, eq=False)
class Origin:
    """The rows that were first given. All views of one dataset share it."""

    count: int
    ids: Ids | None
    index: Any = None  # of the pandas frame, if it was one
    token: bytes = field(default_factory=lambda: os.urandom(16))


class Pool(NamedTuple):
    """The rows that a split deals out: those first given, or those that an earlier split dealt."""

    size: int
    places: Rows  # of the present rows among them
    splits: int  # how many splits led here


@dataclass(frozen=True, eq=False)
class Samples:
    """The rows of one view."""

    origin: Origin
    count: int
    rows: Rows  # among those first given
    ids: Ids | None
    groups: Groups | None
    covariates: Table | None
    pool: Pool
    training_rows: Rows = None  # for the holdout of a split, the rows on the other side
    sexes: Floats | None = None  # from a file of genotypes: MALE, FEMALE or NaN

    @staticmethod
    def of(
        count: int,
        ids: Ids | None,
        groups: Groups | None,
        covariates: Table | None,
        index: Any = None,
    ) -> "Samples":
        """Start a new origin."""
        return Samples(
            Origin(count, ids, index), count, None, ids, groups, covariates, Pool(count, None, 0)
        )

    def at(self, rows: Indices) -> "Samples":
        """Return some of these rows."""
        return replace(
            self,
            count=len(rows),
            rows=within(self.rows, rows),
            ids=self.ids and self.ids.at(rows),
            groups=self.groups and Groups(self.groups.labels[rows]),
            covariates=self.covariates and self.covariates.at(rows),
            pool=self.pool._replace(places=within(self.pool.places, rows)),
            sexes=None if self.sexes is None else self.sexes[rows],
        )

    @property
    def numbers(self) -> Indices:
        """The numbers of these rows among those first given."""
        return np.arange(self.count) if self.rows is None else self.rows

    def mask(self) -> Flags:
        """Tell, for each row first given, whether it is one of these."""
        mask = np.zeros(self.origin.count, bool)
        mask[slice(None) if self.rows is None else self.rows] = True
        return mask

    @property
    def units(self) -> int:
        """The number of independent units: groups if there are any, and else rows."""
        return self.count if self.groups is None else len(self.groups.sizes)

    @cached_property
    def unit_order(self) -> Indices:
        """The units in the order of their labels, which is the same however a file is sorted."""
        if self.groups or not self.ids:
            return np.arange(self.units)
        return np.argsort(self.ids.keys, kind="stable")

    @property
    def unit_name(self) -> str:
        """What a unit is, for messages."""
        return "row" if self.groups is None else "group"

    def unit_weights(self) -> Floats | float:
        """Return row weights with mean 1, under which every unit counts the same."""
        if self.groups is None:
            return 1.0
        return np.asarray(self.count / self.units / self.groups.sizes[self.groups.codes])

    def aligned(self, values: Any, what: str) -> Array:
        """Return one value for each of these rows, from a vector of these or of all first given.

        A pandas series is joined on its index, if the rows have labels for that.
        """
        vector, origin = as_rows(values), self.origin
        if is_pandas(values) and values.index.is_unique:
            own = values.index
            if origin.index is not None and own.isin(origin.index).any():
                places = (
                    np.arange(len(own))
                    if own.equals(origin.index)
                    else own.get_indexer(origin.index)
                )
            elif origin.ids is not None and (own.inferred_type == "string" or own.name is not None):
                spelled = as_text(as_vector(own))
                places = positions(spelled, origin.ids.spellings(spelled))
            else:
                places = None
            if places is not None and (places[self.numbers] >= 0).all():
                return np.asarray(vector[places[self.numbers]])
            if places is not None and not np.array_equal(own, np.arange(len(own))):
                raise ValueError(
                    f"the index of {what} lacks some rows; to match by position, pass its "
                    ".to_numpy()"
                )
        if len(vector) not in (self.count, origin.count):
            raise ValueError(
                f"{what} needs an entry for each of {self.count:,} rows, and has {len(vector):,}"
            )
        return vector if len(vector) == self.count else np.asarray(vector[self.numbers])

    def mask_of(self, rows: Any) -> Flags | None:
        """Return the mask that `rows` is, or that the labels of a pandas index make; else None."""
        given = as_rows(rows)
        if given.dtype == bool:
            return self.aligned(rows, "a mask")
        if len(given) > 2 and not is_text(given) and np.isin(given[given == given], (0, 1)).all():
            raise ValueError("a mask must hold True and False, with no gaps, and not 0 and 1")
        index = self.origin.index
        if (
            index is not None
            and self.ids is None
            and hasattr(rows, "get_indexer")
            and rows.isin(index).all()
        ):
            return np.asarray(index.isin(rows)[self.numbers])
        return None

    def by_row_number(self, numbers: Array) -> Flags:
        """Return the mask of the rows that had these numbers when they were first given."""
        return _at_places(numbers, self.origin.count)[self.numbers]

    def by_id(self, ids: Array) -> Flags:
        """Return the mask of the rows with these ids. One that was left out earlier is no error."""
        assert self.origin.ids is not None
        wanted = as_text(ids)
        known = self.origin.ids.spellings(wanted)
        if (unknown := wanted[~is_among(wanted, known)]).size:
            raise ValueError(
                f"the data lacks {len(unknown):,} of these ids: {listed(unknown, 3)}; to pass "
                "over them, give the mask np.isin(data.ids, ids)"
            )
        return np.asarray(is_among(known, wanted)[self.numbers])

    def find(self, rows: Any) -> Flags:
        """Return the mask of rows that are given by mask, number or id."""
        if (mask := self.mask_of(rows)) is not None:
            return mask
        given = as_rows(rows)
        if len(np.unique(given)) < len(given):
            raise ValueError("a row is selected more than once")
        if self.ids is None:
            return _at_places(given, self.count)
        if is_text(given) or not ((given >= 0) & (given < self.count)).all():
            return self.by_id(given)
        by_number, by_id = _at_places(given, self.count), is_among(self.ids.keys, as_text(given))
        if by_id.sum() >= len(given) and not np.array_equal(by_id, by_number):
            raise ValueError(
                "these could be ids or row numbers, and the two differ; give ids as text, or a mask"
            )
        return by_number


def _at_places(numbers: Array, count: int) -> Flags:
    if numbers.size and numbers.dtype.kind not in "iu":
        raise TypeError("rows must be given as a mask or as whole numbers: the data has no ids")
    if (outside := numbers[(numbers < 0) | (numbers >= count)]).size:
        raise ValueError(f"there is no row {outside[0]}: the data has {count:,} rows")
    return np.bincount(numbers.astype(np.int64), minlength=count) > 0


def as_rows(rows: Any) -> Array:
    """Return a mask, numbers or ids as one vector."""
    given = np.atleast_1d(as_vector(list(rows) if isinstance(rows, set | frozenset) else rows))
    if given.ndim != 1:
        raise ValueError(f"rows must be a mask or a list, not shape {given.shape}")
    return given
