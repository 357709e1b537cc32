"""A study: a folder with a fixed split of some files, and the ledger of its holdout."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

import thresholdout as th

from .._data.identity import fingerprint
from .._files.read import expand
from .._files.write import replacing

FORMAT = 1
SETTINGS, LEDGER = "study.json", "ledger.db"
# Options of `read` that may name files.
ROLES = ("target", "covariates", "groups")


def is_study(path: str | Path) -> bool:
    return (Path(path) / SETTINGS).is_file()


def create(
    folder: Path,
    files: tuple[str, ...],
    options: dict[str, Any],
    split: dict[str, Any],
    limits: dict[str, Any],
) -> "Study":
    """Run again with the same inputs, this changes nothing."""
    data = th.read(files, **options)
    train, holdout = data.split(**split)

    # Paths are relative to the folder, so that the two can move together.
    def stored(item: str | Path) -> Any:
        return (
            {"file": os.path.relpath(Path(item).resolve(), folder.resolve())}
            if os.path.isfile(item)
            else item
        )

    settings = {
        "format": FORMAT,
        "files": list(map(stored, expand(files))),
        "read": {
            name: list(map(stored, value)) if name in ROLES else value
            for name, value in options.items()
        },
        "split": split,
    }
    if is_study(folder):
        study = Study(folder)
        if any(study.settings[name] != value for name, value in settings.items()):
            raise ValueError(f"{folder} is a study of other files or options; its split is fixed")
        th.Budget(**limits, ledger=study.ledger)
        return study
    folder.mkdir(parents=True, exist_ok=True)
    th.Thresholdout(train, holdout, th.Budget(**limits, ledger=folder / LEDGER)).release()
    settings |= {
        "holdout": fingerprint(holdout, every_cell=False),
        "holdout_rows": holdout.rows.tolist(),
    }
    with replacing(folder / SETTINGS) as draft:
        draft.write_text(json.dumps(settings) + "\n", encoding="utf-8")
    return Study(folder)


class Study:
    def __init__(self, folder: Path) -> None:
        if not is_study(folder):
            raise ValueError(f"{folder} is not a study; make one with: thresholdout study")
        self.folder, self.ledger = folder, folder / LEDGER
        try:
            self.settings = json.loads((folder / SETTINGS).read_text(encoding="utf-8"))
            if self.settings["format"] != FORMAT:
                raise th.LedgerError(f"{folder} is a study from a newer thresholdout")
            self._files = list(map(self._located, self.settings["files"]))
            self._options: dict[str, Any] = {
                name: list(map(self._located, value)) if name in ROLES else value
                for name, value in self.settings["read"].items()
            }
            self._holdout = (
                self.settings["holdout"],
                np.array(self.settings["holdout_rows"], np.int64),
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"{folder / SETTINGS} is damaged: {error!r}") from None
        if not self.ledger.exists():
            raise th.LedgerError(
                f"{self.ledger} is missing, and a new one would restart the account"
            )

    def _located(self, item: Any) -> Any:
        return (
            os.path.normpath(self.folder.resolve() / item["file"])
            if isinstance(item, dict)
            else item
        )

    def split(self) -> tuple["th.Dataset", "th.Dataset"]:
        data = th.read(self._files, **self._options)
        held = np.isin(data.rows, self._holdout[1])
        train, holdout = data._view(np.flatnonzero(~held)), data._view(np.flatnonzero(held))
        # Were rows reordered, a scan of the training rows would read the holdout.
        if not len(holdout) or fingerprint(holdout, every_cell=False) != self._holdout[0]:
            raise th.LedgerError(f"the files of {self.folder} have changed since it was set up")
        return train, holdout

    def budget(self) -> "th.Budget":
        return th.Budget(ledger=self.ledger)
