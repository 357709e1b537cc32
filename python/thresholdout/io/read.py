"""`read`: from files to a `Dataset`."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..data.dataset import Dataset
from ..data.frames import is_frame, is_pandas
from ..data.response import case_label
from ..data.table import Table
from ..data.vectors import as_text, as_vector, gather, is_present, is_text
from ..matrix.sources import Missing
from ..support.arrays import Array
from ..support.checks import whole_number
from ..support.progress import showing
from ..support.text import listed
from . import join, plink
from .fileset import phenotypes
from .formats import PathLike, expand, load_array, parts, read_source
from .source import Layout, Source
from .subsets import Listed, Subset
from .text import ROW_NAMES
from .words import interpreted, is_numeric, refuse_stray_text

# A name with one of these is taken for a file, so that a missing one is reported as that.
TABLE_SUFFIXES = re.compile(
    r"\.(csv|tsv|txt|gz|parquet|xlsx|npy|pheno|cov|covar|eigenvec)$", re.IGNORECASE
)
# Separators that are awkward to type, and pandas's name for white space.
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "\\s+": " "}


@showing("Reading")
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
    sep: str | None = None,
    header: bool | int | Literal["infer"] | None = "infer",
    decimal: Literal[".", ","] | None = None,
    na_values: str | float | Sequence[str | float] = (),
    sheet: str | None = None,
    plink_codes: bool = True,
    keep: Listed = None,
    remove: Listed = None,
    extract: Listed = None,
    exclude: Listed = None,
    chromosomes: Listed = None,
    regions: Listed = None,
    exclude_regions: Listed = None,
    sample_file: PathLike | None = None,
    cache: PathLike | None = None,
) -> Dataset:
    """Open genotypes (.bed, .pgen, .vcf, .bcf, .bgen), or a .npy, .csv, .tsv, .xlsx or .parquet.

    Text may be gzipped. The result's repr shows all that was skipped or recoded.

    Parameters
    ----------
    path : path
        For genotypes, also a list or a pattern, such as one file a chromosome.
    target, covariates, groups : optional
        Each a column's name, a file or an array; or a list of names and files. A file is joined on
        its ids. Genotypes have the columns "phenotype" (the default target), "sex" and "family",
        and any others of a .psam or a .sample.
    traits : str or list of str, optional
        Which columns of a target file to use; by default all.
    covariate_names : str or list of str, optional
        Which of the covariates to use; by default all that are not traits. Here and in `traits`,
        "PC1-PC10" names a run of columns.
    ids : str, optional
        The column that names the rows, in each file that has it. By default ID, IID or sample.
    drop : list of str
        Columns to leave out.
    text : list of str
        Columns that are categories, though they look like numbers.
    samples : {"rows", "columns"}
        "columns" if each column of the file is a sample.
    missing : int, None or "auto"
        As for `Dataset`.
    sep : str, optional
        The separator of text: one character, with " " for any white space.
    header : bool, int, None or "infer"
        Whether a table has a header; or, as in pandas, its row from 0, and None for none.
    decimal : {".", ","}, optional
        The decimal mark, for numbers like 1,234 that could have either.
    na_values : str, number or list
        Cells that mean missing in any column, beside NA and the like.
    sheet : str, optional
        The sheet of a workbook; by default the first that holds numbers.
    plink_codes : bool
        Beside genotypes, whether -9 is missing, and a trait of only 0, 1 and 2 is missing, control
        and case.
    keep, remove : path or list of ids, optional
        The people to keep, and those to leave out. A file has an IID, or an FID and an IID, a line.
    extract, exclude : path or list of names, optional
        The variants to keep, and those to leave out.
    chromosomes : str or list, optional
        Those to keep, such as "1-22" or ["6", "X"].
    regions, exclude_regions : str, list or path, optional
        Those to keep, and those to leave out, such as "6:25000000-35000000" or "6:25-35Mb". A file
        has a chromosome, a start and an end on each line.
    sample_file : path, optional
        The .fam, .psam or .sample, if it does not lie beside the genotypes under their name.
    cache : path, optional
        The folder in which to keep a converted VCF, BCF or BGEN; by default the file's own.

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
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    roles = (target, covariates, groups, traits, covariate_names)
    layout = Layout(
        ids=ids,
        # What is dropped need not make sense as a number.
        text=[*_as_list(text), *_as_list(drop)],
        named=[name for role in roles for name in _names_in(role)],
        transposed=samples == "columns",
        sep=_separator(sep),
        header=_header(header),
        decimal=decimal,
        na_values=_na_values(na_values),
        sheet=sheet,
        sample_file=None if sample_file is None else Path(sample_file).expanduser(),
        cache=None if cache is None else Path(cache).expanduser(),
    )
    joiner = _Joiner(expand(path), layout, plink_codes=plink_codes)
    source = joiner.source
    if target is None and source.pedigree and (own := phenotypes(source.pedigree)):
        first, _ = plink.decoded(source.pedigree[own[0]], trait=True)
        target = own if traits is not None else own[0] if is_present(first).any() else None
    y, adjusted = joiner.role(target, "target"), joiner.role(covariates, "covariates")
    grouped = joiner.role(groups, "groups")
    if traits is not None:
        if not isinstance(y, Table):
            raise ValueError(
                "traits= chooses among the columns of a target file, and there is none"
            )
        y = y.select(y.find_all(_as_list(traits)))
    elif isinstance(y, Table) and 0 < len(empty := y.empty()) < len(y.names):
        joiner.notes.append(f"skipped traits that have no value: {listed(empty)}")
        y = y.without(empty)
    if isinstance(y, Table):
        _refuse_stray_labels(y, layout)
    if isinstance(adjusted, Table) and covariate_names is not None:
        adjusted = adjusted.select(adjusted.find_all(_as_list(covariate_names)))
    elif isinstance(adjusted, Table) and traits is not None:
        adjusted = adjusted.without(y.names)
    X = source.values
    if isinstance(X, Table):
        X = X.without(joiner.used | set(X.find_all(_as_list(drop))))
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
    if source.pedigree and "sex" in source.pedigree:
        sexes = plink.sex(source.pedigree["sex"])[data.rows]
        data = data.replace(samples=replace(data.samples, sexes=sexes))
    kept = {"target": y, "covariates": adjusted, "groups": grouped}
    notes = joiner.notes + [
        f"{name!r}: {', '.join(changes)}"
        for (role, name), changes in joiner.recoded.items()
        if changes and name in kept[role]
    ]
    opened = [*joiner.files, *filter(None, [layout.sample_file])]
    files = tuple(part.resolve() for file in opened for part in parts(file))
    data = data.replace(unmatched=joiner.unmatched, notes=list(dict.fromkeys(notes)), files=files)
    return Subset(keep, remove, extract, exclude, chromosomes, regions, exclude_regions).of(data)


def read_by_id(path: Path, layout: Layout) -> tuple[Source, Layout]:
    """Read a table of values by id. Return it, and a layout that names the column of ids.

    If no title tells, they are a column that could be nothing else, then R's or pandas' row names,
    and then the first column.
    """
    paths = expand(path)
    if layout.header is None and layout.ids is None and _starts_with_fid_and_iid(paths[0]):
        layout = layout._replace(plink=True, header=False)
    source = read_source(paths, layout)
    table = source.values
    if not isinstance(table, Table):
        return source._replace(values=Table.of(table)), layout
    if len(table.names) > 1 and (source.ids is None or source.ids.names == [ROW_NAMES]):
        name = join.distinct_column(table) or (None if source.ids else table.names[0])
        layout = layout._replace(ids=name)
        if (
            layout.header is None
            and name
            and name[-1].isdigit()
            and _has_labels_as_titles(table, name)
        ):
            return read_by_id(path, layout._replace(ids=None, header=False))
        source = read_source([path], layout)
    return source, layout


def _has_labels_as_titles(table: Table, ids: str) -> bool:
    """Tell whether the first row was a row like the others, such as "r0,cat"."""
    return all(name in table.text and name in table[name] for name in table.names if name != ids)


def _starts_with_fid_and_iid(path: Path) -> bool:
    """Tell whether a file is as PLINK writes one with no header: FID, IID and numbers."""
    with path.open("rb") as file:
        rows = [line.split() for line in file.read(1 << 12).decode("latin-1").splitlines()[:-1]]
    if len(rows) < 2 or not all(len(row) > 2 and all(map(is_numeric, row[2:])) for row in rows):
        return False
    families, people = ([row[at] for row in rows] for at in (0, 1))
    if join.plain_title(people[0]) in join.PERSON or len(set(people)) < len(people):
        return False
    is_family = families == people or len(set(families)) < len(families)
    return is_family or not any(map(is_numeric, people))


def read_labels(path: PathLike, target: Any = None, **options: Any) -> Dataset:
    """Read a table of ids and labels, with the options of `read`. It needs no other column."""
    layout = Layout(
        options.get("ids"),
        sep=_separator(options.get("sep")),
        header=_header(options.get("header", "infer")),
        sheet=options.get("sheet"),
        decimal=options.get("decimal"),
        na_values=_na_values(options.get("na_values", ())),
    )
    source, layout = read_by_id(Path(path), layout)
    used = {name.casefold() for role in ("groups", "drop") for name in _names_in(options.get(role))}
    names = [name for name in source.values.names if name.casefold() not in used]
    target = target or options.pop("traits", None)
    if target is None and len(names) != 1:
        raise ValueError(f"{path} has the columns {listed(names)}; name the labels with --target")
    options["ids"] = layout.ids
    data = read(path, target or names[0], **options)
    return data if data.shape[1] else data.replace(features=None)


def _as_list(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _names_in(role: Any) -> list[str]:
    """Return the words in an argument that may name columns. A vector of labels is no such list."""
    items = [role] if isinstance(role, str) else role if isinstance(role, list | tuple) else []
    names = [item for item in items if isinstance(item, str)]
    return [] if len(set(names)) < len(items) else names


def _refuse_stray_labels(y: Table, layout: Layout) -> None:
    """Refuse a word in a target of 0 and 1, which would make it one of three classes."""
    for name, cells in y.text.items():
        if name.casefold() not in map(str.casefold, layout.text):
            words, counts = np.unique(cells, return_counts=True)
            if np.count_nonzero(words != "") > 2 and not all(map(is_numeric, words)):
                refuse_stray_text(words.tolist(), counts, name, fewest=2)


def _separator(sep: str | None) -> str | None:
    if sep is None:
        return None
    sep = SEPARATOR_NAMES.get(sep, sep)
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
        raise ValueError(f"sep must be one ASCII character, or 'tab' or 'space', not {sep!r}")
    return sep


def _header(header: Any) -> bool | int | None:
    if header is None or isinstance(header, bool):
        return bool(header)
    return None if header == "infer" else whole_number(header, "header")


def _na_values(cells: Any) -> list[str]:
    return [str(cell) for cell in np.atleast_1d(np.array(cells, object))]


class _Joiner:
    """The main file, and what has been joined to it."""

    def __init__(self, paths: list[Path], layout: Layout, *, plink_codes: bool) -> None:
        self.path, self.layout = paths[0], layout
        self.files: list[Path] = []
        self.notes: list[str] = []
        self.source = self._read(paths, layout)
        self.ids, self.values = self.source.ids, self.source.values
        self.pedigree = self.source.pedigree
        self.rows = len(self.ids) if self.ids else len(self.values)
        self.plink_codes = plink_codes and self.pedigree is not None
        self.used: set[str] = set()
        self.unmatched: dict[str, tuple[int, int]] = {}
        self.recoded = defaultdict[tuple[str, str], list[str]](list)  # by role and column

    def _read(self, paths: list[Path], layout: Layout) -> Source:
        source = read_source(paths, layout)
        self.files += paths
        self.notes += [f"{paths[0].name}: " * (len(paths) == 1) + note for note in source.notes]
        return source

    def column(self, name: str, role: str) -> Any:
        if self.pedigree:
            return self._of_pedigree(self.pedigree, name, role)
        if self.ids and name.casefold() in map(str.casefold, self.ids.names):
            return self.ids[self.ids.find(name)]
        if not isinstance(self.values, Table):
            raise ValueError(f"there is no file {name}, and {self.path} has no named columns")
        self.used.add(own := self.values.find(name))
        if own in self.source.repeated:
            raise ValueError(f"{self.path}: more than one column is named {own!r}")
        return self._as_status(self.values[own].copy(), name, role)

    def _of_pedigree(self, people: Table, name: str, role: str) -> Any:
        own = phenotypes(people)
        titles = {"phenotype": own[0] if own else "", "sex": "sex", "family": "FID", "fid": "FID"}
        titles |= {title.lower(): title for title in own}
        if (title := titles.get(name.lower(), "")) not in people:
            offered = [word for word, title in titles.items() if title in people and word != "fid"]
            raise ValueError(
                f"{name!r} is not a file"
                + (
                    f", or one of {listed(offered)}"
                    if offered
                    else f", and {self.path} has only ids"
                )
            )
        if title not in own:
            return plink.sex(people[title]) if title == "sex" else people[title]
        cells = self._decoded(people[title], name, role, trait=role == "target" or title == own[0])
        return self._as_status(cells, name, role)

    def _decoded(self, cells: Array, name: str, role: str, *, trait: bool) -> Array:
        if not self.plink_codes:
            return interpreted(cells, name) if is_text(cells) else cells
        cells, changes = plink.decoded(cells, trait=trait)
        self.recoded[role, name] += changes
        return cells

    def _as_status(self, cells: Array, name: str, role: str) -> Array:
        """Code cases as 1 and controls as 0, in any letter case."""
        lower = np.char.lower(np.unique(cells)) if is_text(cells) else np.array([], str)
        if (case := case_label(np.unique(lower[lower != ""]))) is None:
            return cells
        self.recoded[role, name].append(f"read {case!r} as 1, and the other label as 0")
        return np.where(cells == "", np.nan, np.char.lower(cells) == case)

    def role(self, given: Any, role: str) -> Any:
        """Read the target, covariates or groups from names and files. An array passes as it is."""
        if self.ids and (labelled := _with_ids(given, self.layout.ids)):
            return Table.of_columns(self._aligned(*labelled, f"the {role}", role))
        if is_frame(given) and (found := self._find_ids(Table.of(given), f"the {role}")):
            return Table.of_columns(self._aligned(*found, f"the {role}", role))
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
            is_file = os.path.isfile(os.path.expanduser(item)) or TABLE_SUFFIXES.search(item)
            more = (
                self._joined(Path(item).expanduser(), role)
                if is_file and not is_column
                else {name: self.column(name, role) for name in self._run(item)}
            )
            if twice := columns.keys() & more.keys():
                raise ValueError(f"{role} names {listed(sorted(twice))} twice")
            columns |= more
        return Table.of_columns(columns) if columns else None

    def _run(self, name: str) -> list[str]:
        """Return the main file's columns that a name such as "PC1-PC10" spans, or that name."""
        table = self.pedigree or self.values
        return (table.span(name) if isinstance(table, Table) else []) or [name]

    def _joined(self, path: Path, role: str) -> dict[str, Any]:
        if path.suffix.lower() == ".npy":
            self.files.append(path)
            return self._aligned(
                Table.of(np.array(load_array(path)), path.stem), None, path.name, role
            )
        people = set(as_text(self.ids[self.ids.names[-1]]).tolist()) if self.ids else ()
        layout = self.layout._replace(
            transposed=False, joined=True, people=people, plink=bool(self.pedigree)
        )
        if isinstance(self.values, Table) and layout.header is not None:
            # What was said of the main table's header need not hold for this one.
            layout = layout._replace(header=None, presumed_header=layout.header is not False)
        source = self._read([path], layout)
        if source.repeated:
            raise ValueError(f"{path}: more than one column is named {listed([*source.repeated])}")
        # R and pandas write row names beside whatever column has the real ids.
        is_named = source.ids and (source.ids.names != [ROW_NAMES] or self._has_row_names)
        found = None if is_named else self._find_ids(source.values, path.name)
        table, ids = found or (source.values, source.ids)
        return self._aligned(table, ids, path.name, role)

    @property
    def _has_row_names(self) -> bool:
        return self.ids is not None and self.ids.names == [ROW_NAMES]

    def _find_ids(self, table: Table, path: str) -> tuple[Table, Table] | None:
        """Part the values from a column that holds the data's ids, under any title."""
        if not self.ids or len(table.names) == 1:
            return None
        if (name := join.column_holding(table, self.ids[self.ids.names[-1]])) is None:
            return None
        self.notes.append(f"{path}: joined on {name!r}, which holds the data's ids")
        return table.without([name]), table.select([name])

    def _aligned(self, table: Table, ids: Table | None, path: str, role: str) -> dict[str, Any]:
        if ids is None or self.ids is None:
            if len(table) != self.rows:
                raise ValueError(
                    f"{path} has {len(table):,} rows and {self.path} has {self.rows:,}, "
                    "with no ids in both to join them on"
                )
            if isinstance(self.values, Table):
                for part in filter(None, (ids, table)):
                    join.require_same_order(self.values, part, path)
            if ids or self.ids:
                self.notes.append(f"{path}: joined by position, since only one side has ids")
            rows = np.arange(self.rows)
        else:
            rows = join.match(self.ids, ids, path)
            if isinstance(self.values, Table) and (self._has_row_names or ROW_NAMES in ids):
                matched = np.flatnonzero(rows >= 0)
                join.require_same_order(self.values.at(matched), table.at(rows[matched]), path)
            unmatched = int((rows < 0).sum()), len(table) - len(np.unique(rows[rows >= 0]))
            self.unmatched |= {path: unmatched} if any(unmatched) else {}
        categories, columns = {name.casefold() for name in self.layout.text}, {}
        for name in table.names:
            cells = gather(table[name], rows)
            if self.plink_codes and role != "groups":
                cells = self._decoded(cells, name, role, trait=role == "target")
                cells = as_text(cells) if name.casefold() in categories else cells
            columns[name] = self._as_status(cells, name, role)
        return columns


def _with_ids(given: Any, name: str | None) -> tuple[Table, Table] | None:
    """Part the values from the ids: id columns, or a pandas index of text."""
    names = list(map(str, given.columns)) if is_frame(given) else []
    if names and (chosen := join.id_columns(names, name)):
        ids = {names[at]: as_vector(given[names[at]]) for at in chosen}
        values = given[[column for column in given.columns if column not in ids]]
        return Table.of(values), join.family_first(Table.of_columns(ids))
    if is_pandas(given) and (
        given.index.inferred_type == "string"
        or str(given.index.name).lower() in (*join.PERSON, (name or "id").lower())
    ):
        return Table.of(given), Table.of_columns({"id": as_vector(given.index)})
    return None
