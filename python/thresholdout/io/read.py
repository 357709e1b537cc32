"""`read`: from files to a `Dataset`."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..data.dataset import Dataset
from ..data.frames import is_frame, is_pandas
from ..data.table import Table
from ..data.vectors import as_text, as_vector, gather, is_present, is_text
from ..matrix.sources import Missing
from ..support.text import listed
from . import join, plink
from .formats import load_array, read_source
from .source import Layout

PathLike = str | os.PathLike[str]
# A name with one of these is taken for a file, so that a missing one is reported as that.
TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".gz",
    ".parquet",
    ".npy",
    ".pheno",
    ".cov",
    ".covar",
    ".eigenvec",
)


def read(
    path: PathLike | Sequence[PathLike],
    target: Any = None,
    *,
    covariates: Any = None,
    traits: str | Sequence[str] | None = None,
    covariate_names: str | Sequence[str] | None = None,
    groups: Any = None,
    ids: str | None = None,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
    samples: Literal["rows", "columns"] = "rows",
    missing: Missing = "auto",
) -> Dataset:
    """Open a .bed, .npy, .csv, .tsv or .parquet file. Text may be gzipped.

    Parameters
    ----------
    path : path
        For .bed, also a list or a pattern, such as one file a chromosome.
    target, covariates, groups : optional
        Each a column's name, a file or an array; or a list of names and files. A file is joined on
        its ids. A .bed has the columns "phenotype" (its default target), "sex" and "family".
    traits : str or list of str, optional
        Which columns of a target file to use; by default all.
    covariate_names : str or list of str, optional
        Which of the covariates to use; by default all that are not traits.
    ids : str, optional
        The column that names the rows, if it is not called ID, IID or sample.
    drop : list of str
        Columns to leave out.
    text : list of str
        Columns that are categories, though they look like numbers.
    samples : {"rows", "columns"}
        "columns" if each column of the file is a sample.
    missing : int, None or "auto"
        As for `Dataset`.

    Returns
    -------
    Dataset

    Examples
    --------
    >>> import pandas as pd
    >>> import thresholdout as th
    >>> table = pd.DataFrame({"ID": ["a", "b"], "dose": [1, 2], "y": [0.5, 1.5]})
    >>> table.to_csv("t.csv", index=False)
    >>> data = th.read("t.csv", target="y")
    >>> data, data.ids.tolist()
    (Dataset(2 rows x 1 column, target 'y'), ['a', 'b'])
    """
    if samples not in ("rows", "columns"):
        raise ValueError(f"samples must be 'rows' or 'columns', not {samples!r}")
    joiner = _Joiner(expand(path), Layout(ids, _as_list(text), samples == "columns"))
    source = joiner.source
    if target is None and source.pedigree and is_present(joiner.column("phenotype")).any():
        target = "phenotype"
    y, adjusted = joiner.role(target, "target"), joiner.role(covariates, "covariates")
    grouped = joiner.role(groups, "groups")
    if traits is not None:
        if not isinstance(y, Table):
            raise ValueError(
                "traits= chooses among the columns of a target file, and there is none"
            )
        y = y.select([y.find(name) for name in _as_list(traits)])
    if isinstance(adjusted, Table) and covariate_names is not None:
        adjusted = adjusted.select([adjusted.find(name) for name in _as_list(covariate_names)])
    elif isinstance(adjusted, Table) and traits is not None:
        adjusted = adjusted.without(y.names)
    X = source.values
    if isinstance(X, Table):
        X = X.without(joiner.used | {X.find(name) for name in _as_list(drop)})
    elif drop:
        raise ValueError("drop= is for tables")
    data = Dataset(
        X,
        y,
        columns=source.variants,
        covariates=adjusted,
        groups=grouped,
        ids=source.ids,
        missing=missing,
    )
    if source.pedigree:
        sexes = plink.sex(source.pedigree["sex"])[data.rows]
        data = data.replace(samples=replace(data.samples, sexes=sexes))
    return data.replace(unmatched=joiner.unmatched)


def expand(path: PathLike | Sequence[PathLike]) -> list[Path]:
    """Return the files that a path, a PLINK prefix, a pattern or a list of them names."""
    paths: list[Path] = []
    for given in map(os.path.expanduser, [path] if isinstance(path, str | os.PathLike) else path):
        found = [name for name in (given, given + ".bed") if os.path.isfile(name)][:1] or sorted(
            filter(os.path.isfile, glob.glob(given)),
            key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name),
        )
        if not found:
            raise FileNotFoundError(f"there is no file {given}")
        paths += map(Path, found)
    if len(paths) != 1 and (
        {path.suffix.lower() for path in paths} != {".bed"} or len(set(paths)) < len(paths)
    ):
        raise ValueError("give one file, or several different .bed files")
    return paths


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class _Joiner:
    """The main file, and what has been joined to it."""

    def __init__(self, paths: list[Path], layout: Layout) -> None:
        self.path, self.text = paths[0], layout.text
        self.source = read_source(paths, layout)
        self.ids, self.values, self.pedigree = (
            self.source.ids,
            self.source.values,
            self.source.pedigree,
        )
        self.rows = len(self.ids) if self.ids else len(self.values)
        self.used: set[str] = set()
        self.unmatched: dict[str, tuple[int, int]] = {}

    def column(self, name: str) -> Any:
        if self.pedigree:
            match name.lower():
                case "phenotype":
                    return plink.phenotype(self.pedigree["phenotype"])
                case "sex":
                    return plink.sex(self.pedigree["sex"])
                case "family" | "fid":
                    return self.pedigree["FID"]
            raise ValueError(f"{name!r} is not a file, or one of 'phenotype', 'sex' and 'family'")
        if self.ids and name.casefold() in map(str.casefold, self.ids.names):
            return self.ids[self.ids.find(name)]
        if not isinstance(self.values, Table):
            raise ValueError(f"there is no file {name}, and {self.path} has no named columns")
        self.used.add(name := self.values.find(name))
        return _as_status(self.values[name].copy())

    def role(self, given: Any, role: str) -> Any:
        """Read the target, covariates or groups from names and files. An array passes as it is."""
        if self.ids and (labelled := _with_ids(given)):
            return Table.of_columns(self._aligned(*labelled, f"the {role}", role))
        items = [given] if isinstance(given, str | os.PathLike) else given
        if not isinstance(items, list | tuple) or not all(
            isinstance(item, str | os.PathLike) for item in items
        ):
            return given
        if items is given and len(items) == self.rows:
            return given  # Labels, one a row.
        columns: dict[str, Any] = {}
        for item in map(os.fspath, items):
            is_column = isinstance(self.values, Table) and item in self.values
            is_file = os.path.isfile(os.path.expanduser(item)) or item.lower().endswith(
                TABLE_SUFFIXES
            )
            more = (
                self._joined(Path(item).expanduser(), role)
                if is_file and not is_column
                else {item: self.column(item)}
            )
            if twice := columns.keys() & more.keys():
                raise ValueError(f"{role} names {listed(sorted(twice))} twice")
            columns |= more
        return Table.of_columns(columns) if columns else None

    def _joined(self, path: Path, role: str) -> dict[str, Any]:
        if path.suffix.lower() == ".npy":
            table, ids = Table.of(np.array(load_array(path)), path.stem), None
        else:
            people = set(self.pedigree["IID"].tolist()) if self.pedigree else None
            table, ids, *_ = read_source([path], Layout(text=self.text, people=people))
        return self._aligned(table, ids, path.name, role)

    def _aligned(self, table: Table, ids: Table | None, path: str, role: str) -> dict[str, Any]:
        if ids is None or self.ids is None:
            if len(table) != self.rows:
                raise ValueError(
                    f"{path} has {len(table):,} rows and {self.path} has {self.rows:,}, "
                    "with no ids in both to join them on"
                )
            rows = np.arange(self.rows)
        else:
            rows = join.match(self.ids, ids, path)
            unmatched = int((rows < 0).sum()), len(table) - len(np.unique(rows[rows >= 0]))
            self.unmatched |= {path: unmatched} if any(unmatched) else {}
        columns = {name: _as_status(gather(table[name], rows)) for name in table.names}
        if not self.pedigree or role == "groups":
            return columns
        recode = plink.phenotype if role == "target" else plink.without_minus_nine
        categories = {name.casefold() for name in self.text}
        return {
            name: as_text(recode(cells)) if name.casefold() in categories else recode(cells)
            for name, cells in columns.items()
        }


def _as_status(cells: Any) -> Any:
    """Code cases as 1. In sorted order "control" would be higher, and every effect reversed."""
    words = set(np.char.lower(np.unique(cells)).tolist()) - {""} if is_text(cells) else None
    for case, control in (("case", "control"), ("affected", "unaffected")):
        if words == {case, control}:
            return np.where(cells == "", np.nan, np.char.lower(cells) == case)
    return cells


def _with_ids(given: Any) -> tuple[Table, Table] | None:
    """Part the values from the ids: id columns, or a pandas index of text."""
    if is_pandas(given) and (
        given.index.inferred_type == "string" or str(given.index.name).lower() in join.PERSON
    ):
        return Table.of(given), Table.of_columns({"id": as_vector(given.index)})
    if is_frame(given) and (chosen := join.id_columns(names := list(map(str, given.columns)))):
        ids = {names[at]: as_vector(given[names[at]]) for at in chosen}
        return Table.of(
            given[[name for name in given.columns if name not in ids]]
        ), join.family_first(Table.of_columns(ids))
    return None
