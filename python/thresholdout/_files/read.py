"""`read`: from files to a `Dataset`."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from .._data.dataset import Dataset
from .._data.table import Table, is_frame
from .._data.vectors import as_numbers, as_text, as_vector, is_present, is_text
from .._data.words import MISSING
from .._storage.sources import Missing
from .._support import listed, need
from . import join, plink
from .text import read_delimited

PathLike = str | os.PathLike[str]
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
OTHER_FORMATS = (".xls", ".xlsx", ".ods", ".pgen", ".bgen", ".vcf", ".npz", ".zip", ".bim", ".fam")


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

    path: for .bed, also a list or a pattern, such as one file a chromosome.
    target, covariates, groups: each a column's name, a file or an array; or a list of names and
        files. A file is joined on its ids. A .bed has the columns "phenotype" (its default
        target), "sex" and "family".
    traits: which columns of a target file to use; by default all.
    covariate_names: which of the covariates to use; by default all that are not traits.
    ids: the column that names the rows, if it is not called ID, IID or sample.
    drop: columns to leave out.
    text: columns that are categories, though they look like numbers.
    samples: "columns" if each column of the file is a sample.
    missing: as for `Dataset`.
    """
    if samples not in ("rows", "columns"):
        raise ValueError(f"samples must be 'rows' or 'columns', not {samples!r}")
    paths = expand(path)
    source = _Source(paths, ids, _as_list(text), samples == "columns")
    if target is None and source.fileset:
        target = "phenotype" if is_present(source.column("phenotype")).any() else None
    roles = {
        role: source.role(given, role)
        for role, given in (("target", target), ("covariates", covariates), ("groups", groups))
    }
    if traits is not None:
        if not isinstance(roles["target"], Table):
            raise ValueError(
                "traits= chooses among the columns of a target file, and there is none"
            )
        roles["target"] = roles["target"].select(
            [roles["target"].find(name) for name in _as_list(traits)]
        )
    if isinstance(given := roles["covariates"], Table):
        if covariate_names is not None:
            roles["covariates"] = given.select(list(map(given.find, _as_list(covariate_names))))
        elif traits is not None:
            roles["covariates"] = given.without(roles["target"].names)
    X = source.matrix
    if isinstance(X, Table):
        X = X.without(source.used | {X.find(name) for name in _as_list(drop)})
    elif drop:
        raise ValueError("drop= is for tables")
    names = source.fileset.names if source.fileset else None
    labels = None if source.ids is None else join.keys(source.ids)
    data = Dataset(
        X,
        roles["target"],
        columns=names,
        covariates=roles["covariates"],
        groups=roles["groups"],
        ids=labels,
        missing=missing,
    )
    data._variants = dict(source.fileset.variants) if source.fileset else {}
    data.unmatched = source.unmatched
    return data


def expand(path: PathLike | Sequence[PathLike]) -> list[Path]:
    """The files that a path, a PLINK prefix, a pattern or a list of them names."""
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


class _Source:
    """The main file, and what has been joined to it."""

    def __init__(
        self, paths: list[Path], ids: str | None, text: list[str], transposed: bool
    ) -> None:
        self.path, self.text = paths[0], text
        self.fileset = plink.read_fileset(paths) if self.path.suffix.lower() == ".bed" else None
        self.used: set[str] = set()
        self.unmatched: dict[str, tuple[int, int]] = {}
        self.ids: Table | None = None
        self.matrix: Any
        if self.fileset:
            if transposed:
                raise ValueError("a .bed has its own layout, so leave out samples=")
            self.matrix, self.ids = self.fileset.matrix, self.fileset.people.select(["FID", "IID"])
        elif self.path.suffix.lower() == ".npy":
            self.matrix = _load(self.path).T if transposed else _load(self.path)
        else:
            self.matrix, self.ids = read_table(self.path, text, ids, transposed=transposed)
        self.rows = len(self.ids) if self.ids else len(self.matrix)

    def column(self, name: str) -> Any:
        if self.fileset:
            people = self.fileset.people
            match name.lower():
                case "phenotype":
                    return plink.phenotype(people["phenotype"])
                case "sex":
                    return plink.sex(people["sex"])
                case "family" | "fid":
                    return people["FID"]
            raise ValueError(f"{name!r} is not a file, or one of 'phenotype', 'sex' and 'family'")
        if self.ids and name.casefold() in map(str.casefold, self.ids.names):
            return self.ids[self.ids.find(name)]
        if not isinstance(self.matrix, Table):
            raise ValueError(f"there is no file {name}, and {self.path} has no named columns")
        self.used.add(name := self.matrix.find(name))
        return _as_status(self.matrix[name].copy())

    def role(self, given: Any, role: str) -> Any:
        """The target, covariates or groups, from names and files; an array passes as it is."""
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
            is_column = isinstance(self.matrix, Table) and item in self.matrix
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
            table, ids = Table.of(np.array(_load(path)), path.stem), None
        else:
            people = set(self.fileset.people["IID"].tolist()) if self.fileset else None
            table, ids = read_table(path, self.text, people=people)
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
        columns = {name: _as_status(join.gather(table[name], rows)) for name in table.names}
        if not self.fileset or role == "groups":
            return columns
        recode = plink.phenotype if role == "target" else plink.without_minus_nine
        categories = {name.casefold() for name in self.text}
        return {
            name: as_text(recode(cells)) if name.casefold() in categories else recode(cells)
            for name, cells in columns.items()
        }


def _as_status(cells: Any) -> Any:
    """In sorted order "control" would be the higher label, and every effect would be reversed."""
    words = set(np.char.lower(np.unique(cells)).tolist()) - {""} if is_text(cells) else None
    for case, control in (("case", "control"), ("affected", "unaffected")):
        if words == {case, control}:
            return np.where(cells == "", np.nan, np.char.lower(cells) == case)
    return cells


def _with_ids(given: Any) -> tuple[Table, Table] | None:
    """The values and ids of a frame with id columns, or of a pandas object indexed by text."""
    if hasattr(given, "iloc") and (
        given.index.inferred_type == "string" or str(given.index.name).lower() in join.PERSON
    ):
        return Table.of(given), Table.of_columns({"id": as_vector(given.index)})
    if is_frame(given) and (chosen := join.id_columns(names := list(map(str, given.columns)))):
        ids = {names[at]: as_vector(given[names[at]]) for at in chosen}
        return Table.of(
            given[[name for name in given.columns if name not in ids]]
        ), Table.of_columns(ids)
    return None


def _load(path: Path) -> Any:
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a whole .npy file of numbers: {error}") from None


def read_table(
    path: Path,
    text: Sequence[str] = (),
    ids: str | None = None,
    *,
    transposed: bool = False,
    people: Collection[str] | None = None,
) -> tuple[Table, Table | None]:
    """The values of a text or Parquet file, and apart from them its ids.

    `people` are the individual ids of the PLINK file that it stands beside.
    """
    beside_plink = people is not None
    if path.suffix.lower() in OTHER_FORMATS:
        raise ValueError(
            f"{path} is not a format that can be read; use .bed, .npy, .csv, .tsv or .parquet"
        )
    categories = {name.casefold() for name in text}

    def id_columns(header: list[str]) -> list[int]:
        if ids is None:
            return (
                [0]
                if transposed and not header[0].startswith("x0")
                else join.id_columns(header, beside_plink)
            )
        return [at for at, name in enumerate(header) if name.casefold() == ids.casefold()]

    def labels(header: list[str]) -> list[int]:
        return id_columns(header) + [
            at for at, name in enumerate(header) if name.casefold() in categories
        ]

    if path.suffix.lower() in (".parquet", ".pq"):
        table = Table.of(
            need("pyarrow.parquet", "parquet")
            .read_table(path)
            .to_pandas(ignore_metadata=True)
            .rename(columns={"__index_level_0__": "id"})
        )
    else:
        table = (
            read_delimited(path, labels, partial(join.is_plink_data, people=people))
            if people is not None
            else read_delimited(path, labels)
        )
    named = (
        [table.names[at] for at in id_columns(table.names)] if ids is None else [table.find(ids)]
    )
    clutter = [name for name in table.names if beside_plink and name.lower() in join.PEDIGREE]
    clutter += [name for name in table.names[:1] if name.lower() in join.UNNAMED]
    keys, table = (table.select(named) if named else None), table.without(named + clutter)
    if not table.names:
        raise ValueError(f"{path} has ids and no values")
    if transposed:
        return _transposed(table, keys, path)
    if chosen := [name for name in table.names if name.casefold() in categories]:
        words = {name: as_text(table[name]) for name in chosen}
        words = {
            name: np.where(np.isin(np.char.lower(cells), MISSING), "", cells)
            for name, cells in words.items()
        }
        rest = table.without(chosen)
        table = Table(table.names, rest.numbers, {**rest.text, **words})
    return table, keys


def _transposed(table: Table, keys: Table | None, path: Path) -> tuple[Table, Table]:
    names = [f"x{at}" for at in range(len(table))] if keys is None else join.keys(keys)
    samples = Table.of_columns({"id": np.array(table.names, dtype=str)})
    if not table.text:
        return Table(names, table.numbers.T, {}), samples
    # A row of labels, such as the diagnosis, makes every column of the file text.
    cells = np.stack([as_text(table[name]) for name in table.names])
    wordy = (is_present(cells) & np.isnan(as_numbers(cells))).any(axis=0)
    if wordy.all():
        raise ValueError(
            f"{path}: with samples in columns, only the first column may be text, and "
            f"{listed(list(table.text), 2)} is too"
        )
    text = {names[at]: cells[:, at] for at in np.flatnonzero(wordy)}
    return Table(names, as_numbers(cells[:, ~wordy]), text), samples
