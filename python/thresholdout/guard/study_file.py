"""A study's `study.json`. `docs/files.md` describes the format."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.features import Tabular
from ..data.names import REPEATED
from ..data.vectors import canonical
from ..io.formats import parts
from ..io.read import expand, read
from ..io.write import STUDY_FILE, replacing
from ..support.hashing import digest, hash_labels
from .errors import LedgerError

FORMAT = 2
LEDGER = "ledger.db"
# The options of `read` that may name files.
ROLES = ("target", "covariates", "groups")
# The cells of this many training rows in this many columns show whether files were scrambled. That
# is a thousand cells, of which a shuffle of even the rarest genotypes changes some.
WITNESS_ROWS, WITNESS_COLUMNS = 64, 16


class Witness(NamedTuple):
    """Hashes of a few training cells, by person and column. Rows and columns may come and go."""

    columns: list[str]
    cells: dict[str, str]  # by the hash of a person

    @staticmethod
    def of(train: Dataset, account: str) -> "Witness":
        """Take a few evenly spaced rows and columns."""
        numbers = (
            train.features.numbers() if isinstance(train.features, Tabular) else train.features
        )
        names = (
            []
            if numbers is None
            else numbers.variants.of(_spaced(numbers.width, WITNESS_COLUMNS)).tolist()
        )
        names = [name for name in names if numbers and numbers.variants.places[name] != REPEATED]
        return Witness(names, _cells(train.at(_spaced(len(train), WITNESS_ROWS)), names, account))

    def agrees(self, data: Dataset, account: str) -> bool:
        """Tell whether the witnesses that are still here have the cells that they had."""
        numbers = data.features.numbers() if isinstance(data.features, Tabular) else data.features
        places = {} if numbers is None else numbers.variants.places
        here = np.flatnonzero(
            np.isin(
                _people(data, account), np.array([int(key, 16) for key in self.cells], np.uint64)
            )
        )
        if not len(here) or any(places.get(name, REPEATED) == REPEATED for name in self.columns):
            return True
        found = _cells(data.at(here), self.columns, account)
        return all(self.cells[person] == cells for person, cells in found.items())


def _spaced(count: int, most: int) -> Any:
    return np.unique(np.linspace(0, count - 1, most).astype(np.int64))


def _people(data: Dataset, account: str) -> Any:
    labels = data.samples.ids.keys if data.samples.ids else data.rows.astype(str)
    return hash_labels(labels.tolist(), int(account[:16], 16))


def _cells(data: Dataset, names: list[str], account: str) -> dict[str, str]:
    """Hash each person's cells. A person with several rows is no witness."""
    numbers = data.features.numbers() if isinstance(data.features, Tabular) else data.features
    if numbers is None or not names:
        return {}
    cells = np.nan_to_num(canonical(numbers.take(numbers.variants.resolve(names))), nan=np.inf)
    known = data.samples.origin.ids
    repeats = (
        None
        if known is None
        else dict(zip(*np.unique(known.keys, return_counts=True), strict=True))
    )
    return {
        f"{person:016x}": digest(account, row)[:8]
        for at, (person, row) in enumerate(zip(_people(data, account).tolist(), cells, strict=True))
        if repeats is None or data.samples.ids is None or repeats[data.samples.ids.keys[at]] == 1
    }


class StudyFile(NamedTuple):
    """What a study is made from. In memory its paths are absolute."""

    files: list[Path]
    options: dict[str, Any]  # of `read`
    share: float
    seed: int
    ledger: Path
    account: str = ""  # which account the ledger must hold
    witness: Witness | None = None
    format_1: dict[str, Any] | None = None  # the whole file, if 0.1.0 wrote it

    @staticmethod
    def sources(files: Any, options: Mapping[str, Any]) -> tuple[list[Path], dict[str, Any]]:
        """Return the arguments of `read` in the form that a study keeps."""
        kept = {}
        for name, value in options.items():
            items = list(value) if isinstance(value, list | tuple) else [value]
            if not all(isinstance(item, str | os.PathLike | int | float | None) for item in items):
                raise TypeError(
                    f"a study reads its files each time, so {name}= must name columns or files"
                )
            if name in ROLES and value is not None:
                paths = (Path(os.path.expanduser(item)) for item in items)
                kept[name] = [
                    path.resolve() if os.path.isfile(path) else item
                    for item, path in zip(items, paths, strict=True)
                ]
            elif value is not None or name in ("header", "missing"):  # For these, None is a choice.
                kept[name] = items if isinstance(value, list | tuple) else value
        return [path.resolve() for path in expand(files)], kept

    def inputs(self) -> list[Path]:
        """Return every file that `read` opens, without opening any."""
        named = [item for role in ROLES for item in self.options.get(role, ())]
        paths = [*self.files, *(item for item in named if isinstance(item, Path))]
        return [part for path in paths for part in parts(path)]

    def read(self) -> Dataset:
        """Read the study's data, both sides of it."""
        return read(self.files, **self.options)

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
                files=list(map(located, stored["files"])),
                options={
                    name: list(map(located, value)) if name in ROLES else value
                    for name, value in stored["read"].items()
                },
                share=float(stored["split"]["holdout"]),
                seed=int(stored["split"]["seed"]),
                ledger=folder / LEDGER,
            )
            if stored["format"] == 1:
                rows = np.array(stored["holdout_rows"], np.int64)
                return study._replace(format_1={"holdout": stored["holdout"], "holdout_rows": rows})
            witness = Witness(list(stored["witness"]["columns"]), dict(stored["witness"]["cells"]))
            return study._replace(
                ledger=located(dict(stored["ledger"])),
                account=str(stored["account"]),
                witness=witness,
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

        assert self.witness is not None
        contents = {
            "format": FORMAT,
            "files": list(map(stored, self.files)),
            "read": {
                name: list(map(stored, value)) if name in ROLES else value
                for name, value in self.options.items()
            },
            "split": {"holdout": self.share, "seed": self.seed},
            "ledger": stored(self.ledger),
            "account": self.account,
            "witness": self.witness._asdict(),
        }
        text, path = json.dumps(contents, indent=2) + "\n", folder / STUDY_FILE
        if not path.is_file() or path.read_text(encoding="utf-8") != text:
            with replacing(path) as draft:
                draft.write_text(text, encoding="utf-8")
