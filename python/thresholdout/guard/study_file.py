"""A study's `study.json`. `docs/files.md` describes the format."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..io.formats import expand, parts
from ..io.read import read, read_labels
from ..io.write import STUDY_FILE, replacing
from .errors import LedgerError
from .spot_check import SpotCheck

FORMAT = 2
LEDGER, STRUCTURE = "ledger.db", "structure"
# The options of `read` that take a list of names or files, and those that take one path.
LISTS = (
    "target",
    "covariates",
    "groups",
    "keep",
    "remove",
    "extract",
    "exclude",
    "regions",
    "exclude_regions",
)
PATHS = ("sample_file", "cache")
# The options that pick the training set's variants, which the holdout follows.
COLUMN_OPTIONS = ("extract", "exclude", "chromosomes", "regions", "exclude_regions")


class Inputs(NamedTuple):
    """The arguments of `read`, in the form that a study keeps. In memory its paths are absolute."""

    files: list[Path]
    options: dict[str, Any]

    @staticmethod
    def of(files: Any, options: Mapping[str, Any]) -> "Inputs":
        """Check a user's arguments, and find the files that they name."""
        kept: dict[str, Any] = {}
        for name, value in options.items():
            items = list(value) if isinstance(value, list | tuple) else [value]
            if not all(isinstance(item, str | os.PathLike | int | float | None) for item in items):
                raise TypeError(
                    f"a study reads its files each time, so {name}= must name columns or files"
                )
            if name in LISTS and value is not None:
                paths = (Path(os.path.expanduser(str(item))) for item in items)
                kept[name] = [
                    path.resolve() if os.path.isfile(path) else item
                    for item, path in zip(items, paths, strict=True)
                ]
            elif name in PATHS and value is not None:
                kept[name] = Path(value).expanduser().resolve()
            elif value is not None or name in ("header", "missing"):  # For these, None is a choice.
                kept[name] = items if isinstance(value, list | tuple) else value
        return Inputs([path.resolve() for path in expand(files)], kept)

    def of_cohort(self, files: Any, options: Mapping[str, Any]) -> "Inputs":
        """Return those of a second cohort, which is read like the first but for its `options`."""
        own = (*COLUMN_OPTIONS, "sample_file")
        shared = {name: value for name, value in self.options.items() if name not in own}
        return Inputs.of(files, {**shared, **options})

    def paths(self) -> list[Path]:
        """Return the files that are named, without opening any."""
        named = [item for name in LISTS for item in self.options.get(name, ())]
        named.append(self.options.get("sample_file"))
        return [*self.files, *(item for item in named if isinstance(item, Path))]

    def read(self, *, labels: bool = False) -> Dataset:
        """Read the data; or a file of `labels` alone."""
        for path in self.paths():
            if not path.exists():
                raise FileNotFoundError(
                    f"the study's file {path} is missing; if it has moved, run thresholdout study "
                    "again with its new place"
                )
        if labels:
            return read_labels(self.files[0], **self.options)
        return read(self.files, **self.options)

    def converted(self, convert: Callable[[Any], Any]) -> "Inputs":
        """Apply a function to all that may be a path."""
        options = {
            name: list(map(convert, value)) if name in LISTS else convert(value)
            for name, value in self.options.items()
        }
        return Inputs(list(map(convert, self.files)), options)


class StudyFile(NamedTuple):
    """What a study is made from."""

    inputs: Inputs
    share: float  # 1 if the holdout's files have no training rows
    seed: int
    ledger: Path
    reserve: float = 0.0
    labels: bool = False  # whether the file is of labels alone
    cohort: Inputs | None = None  # a second one, which is the holdout
    filters: Mapping[str, float] = {}  # of the training set's variants
    mixed: bool = False  # whether screens and tests of columns use the mixed model
    pcs: int = 0  # the principal components that join the covariates
    account: str = ""  # which accounts the ledgers must hold
    spot_check: SpotCheck | None = None
    format_1: dict[str, Any] | None = None  # the whole file, if 0.1.0 wrote it

    def files(self) -> list[Path]:
        """Return every file that `read` opens, without opening any."""
        named = [*self.inputs.paths(), *(self.cohort.paths() if self.cohort else ())]
        return [part for path in named for part in parts(path)]

    def read(self) -> Dataset:
        """Read the study's data: both sides of it, unless a second cohort is the holdout."""
        return self.inputs.read(labels=self.labels)

    @property
    def split(self) -> tuple[float, float, int]:
        """The shares that are held out and reserved, and the seed."""
        return self.share, self.reserve, self.seed

    @property
    def reserved_ledger(self) -> Path:
        """The account of the reserved shard, which lies beside the holdout's."""
        return self.ledger.with_stem(f"{self.ledger.stem}.reserved")

    @staticmethod
    def load(folder: Path) -> "StudyFile":
        """Read a study's file, of format 1 or 2."""

        def located(item: Any) -> Any:
            return (
                Path(os.path.normpath(folder / item["file"].replace("\\", "/")))
                if isinstance(item, dict)
                else item
            )

        try:
            stored = json.loads((folder / STUDY_FILE).read_text(encoding="utf-8"))
            if stored["format"] not in (1, FORMAT):
                raise LedgerError(f"{folder} is a study from a newer thresholdout")
            study = StudyFile(
                inputs=Inputs(stored["files"], stored["read"]).converted(located),
                share=float(stored["split"]["holdout"]),
                seed=int(stored["split"]["seed"]),
                ledger=folder / LEDGER,
            )
            if stored["format"] == 1:
                rows = np.array(stored["holdout_rows"], np.int64)
                return study._replace(format_1={"holdout": stored["holdout"], "holdout_rows": rows})
            columns, cells = stored["spot_check"]["columns"], dict(stored["spot_check"]["cells"])
            return study._replace(
                ledger=located(dict(stored["ledger"])),
                reserve=float(stored["split"]["reserve"]),
                labels=bool(stored["labels"]),
                cohort=stored["cohort"] and Inputs(**stored["cohort"]).converted(located),
                filters={name: float(limit) for name, limit in stored["filters"].items()},
                mixed=bool(stored["mixed"]),
                pcs=int(stored["pcs"]),
                account=str(stored["account"]),
                spot_check=SpotCheck(list(map(str, columns)), {k: str(cells[k]) for k in cells}),
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{folder / STUDY_FILE} is damaged: {error!r}") from None

    def save(self, folder: Path) -> None:
        """Write the file, unless it says this already."""

        def stored(item: Any) -> Any:
            if not isinstance(item, Path):
                return item
            try:
                # Relative, so that a study and its data can move together.
                return {"file": Path(os.path.relpath(item, folder)).as_posix()}
            except ValueError:  # On Windows, another drive has no relative path.
                return {"file": item.as_posix()}

        assert self.spot_check is not None
        files, options = self.inputs.converted(stored)
        contents = {
            "format": FORMAT,
            "files": files,
            "read": options,
            "cohort": self.cohort and self.cohort.converted(stored)._asdict(),
            "filters": dict(self.filters),
            "mixed": self.mixed,
            "pcs": self.pcs,
            "labels": self.labels,
            "split": {"holdout": self.share, "reserve": self.reserve, "seed": self.seed},
            "ledger": stored(self.ledger),
            "account": self.account,
            "spot_check": self.spot_check._asdict(),
        }
        text, path = json.dumps(contents, indent=2) + "\n", folder / STUDY_FILE
        if not path.is_file() or path.read_text(encoding="utf-8") != text:
            with replacing(path) as draft:
                draft.write_text(text, encoding="utf-8")
