"""A few training cells, by which a study notices that its files were scrambled or rewritten."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.names import REPEATED
from ..data.vectors import canonical, is_among
from ..support.arrays import Hashes, Indices
from ..support.hashing import digest, hash_labels

# That is a thousand cells, of which a shuffle of even the rarest genotypes changes some.
ROWS, COLUMNS = 64, 16


class SpotCheck(NamedTuple):
    """Hashes of cells, by person and column, so that rows and columns may come and go."""

    columns: list[str]
    cells: dict[str, str]  # by the hash of a person, a word for each column

    @staticmethod
    def of(train: Dataset | None, account: str) -> "SpotCheck":
        """Take a few evenly spaced rows and columns."""
        if train is None:
            return SpotCheck([], {})
        numbers = train.numeric
        spaced = numbers.variants.of(_spaced(numbers.width, COLUMNS)).tolist() if numbers else []
        names = _distinct(train, spaced)
        cells = _cells(train.at(_spaced(len(train), ROWS)), names, account)
        return SpotCheck(names, {person: " ".join(words) for person, words in cells.items()})

    def agrees(self, data: Dataset, account: str) -> bool:
        """Tell whether those of the cells that are still here are as they were."""
        known = np.array([int(person, 16) for person in self.cells], np.uint64)
        here = np.flatnonzero(is_among(_people(data, account), known))
        names = _distinct(data, self.columns)
        return not len(here) or all(
            set(zip(names, words, strict=True))
            <= set(zip(self.columns, self.cells[person].split(), strict=False))
            for person, words in _cells(data.at(here), names, account).items()
        )


def _spaced(count: int, most: int) -> Indices:
    return np.unique(np.linspace(0, count - 1, most).astype(np.int64))


def _distinct(data: Dataset, names: list[str]) -> list[str]:
    """Return those of the names that one numeric column has."""
    numbers = data.numeric
    places = numbers.variants.places if numbers else {}
    return [name for name in names if places.get(name, REPEATED) != REPEATED]


def _people(data: Dataset, account: str) -> Hashes:
    labels = data.samples.ids.keys if data.samples.ids else data.rows.astype(str)
    return hash_labels(labels, int(account[:16], 16))


def _cells(data: Dataset, names: list[str], account: str) -> dict[str, list[str]]:
    """Hash each person's cells. An id that has several rows is passed over."""
    numbers = data.numeric
    if numbers is None or not names:
        return {}
    cells = np.nan_to_num(canonical(numbers.take(numbers.variants.resolve(names))), nan=np.inf)
    ids, everyone = data.samples.ids, data.samples.origin.ids
    rows = Counter(everyone.keys.tolist() if everyone else ())
    return {
        f"{person:016x}": [digest(account, cell)[:4] for cell in cells[at, :, None]]
        for at, person in enumerate(_people(data, account).tolist())
        if ids is None or rows[ids.keys[at]] == 1
    }
