"""A study's `study.json`. `docs/files.md` describes the format."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..io.formats import parts
from ..io.read import expand, read, read_labels
from ..io.write import STUDY_FILE, replacing
from .errors import LedgerError
from .spot_check import SpotCheck

FORMAT = 2
LEDGER = "ledger.db"
# The options of `read` that may name files.
ROLES = ("target", "covariates", "groups")


class StudyFile(NamedTuple):
    """What a study is made from. In memory its paths are absolute."""

    files: list[Path]
    options: dict[str, Any]  # of `read`
    share: float  # 1 if there are no training rows
    seed: int
    ledger: Path
    reserve: float = 0.0
    labels: bool = False  # whether the file is of labels alone
    account: str = ""  # which accounts the ledgers must hold
    spot_check: SpotCheck | None = None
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
        return [part for path in self._named() for part in parts(path)]

    def _named(self) -> list[Path]:
        named = [item for role in ROLES for item in self.options.get(role, ())]
        return [*self.files, *(item for item in named if isinstance(item, Path))]

    def read(self) -> Dataset:
        """Read the study's data, both sides of it."""
        for path in self._named():
            if not path.exists():
                raise FileNotFoundError(
                    f"the study's file {path} is missing; if it has moved, run thresholdout study "
                    "again with its new place"
                )
        if self.labels:
            return read_labels(self.files[0], **self.options)
        return read(self.files, **self.options)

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
            columns, cells = stored["spot_check"]["columns"], dict(stored["spot_check"]["cells"])
            return study._replace(
                ledger=located(dict(stored["ledger"])),
                reserve=float(stored["split"]["reserve"]),
                labels=bool(stored["labels"]),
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
        contents = {
            "format": FORMAT,
            "files": list(map(stored, self.files)),
            "read": {
                name: list(map(stored, value)) if name in ROLES else value
                for name, value in self.options.items()
            },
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
