"""`screen`, and its result for several traits."""

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ..data.dataset import Dataset
from ..data.preprocessor import Training
from ..io.write import write_table
from ..structure.structure import Structure
from ..support.arrays import Array
from ..support.progress import showing
from .screen import STATISTICS, Screen, screens_of

if TYPE_CHECKING:
    import pandas as pd


def screen(data: Dataset, *, mixed: bool = False) -> "Screen | Screens":
    """Regress the target on each column in turn, given the covariates, in one pass.

    Each column is tested on the rows where it is observed. A target of more than two text labels
    is taken for classes, and gets a one-way F test.

    Parameters
    ----------
    data : Dataset
        The training rows.
    mixed : bool
        For genotypes, allow for ancestry and relatives by a linear mixed model, whose relationship
        matrix leaves out the chromosome of the variant that is tested.

    Returns
    -------
    Screen or Screens
        For several traits, a mapping with a `Screen` for each.

    Examples
    --------
    >>> import thresholdout as th
    >>> sorted(th.screen(th.simulate()).bonferroni().names)
    ['x0', 'x1']
    """
    return screen_with(data, Structure(data) if mixed else None)


@showing("Screening")
def screen_with(data: Dataset, structure: Structure | None) -> "Screen | Screens":
    """Screen by a mixed model, if the structure of these rows is given."""
    screens = screens_of(Training.fit(data, "screen"), structure)
    return screens[0] if len(screens) == 1 else Screens(screens)


class Screens(Mapping[str, Screen]):
    """One `Screen` for each trait, by name or number. Its arrays have one column a trait."""

    def __init__(self, screens: list[Screen]) -> None:
        self._screens = {found.trait: found for found in screens}

    def __getitem__(self, trait: str | int) -> Screen:
        """Return one trait's screen."""
        return self._screens[trait if isinstance(trait, str) else list(self)[trait]]

    def __iter__(self) -> Iterator[str]:
        """Yield the names of the traits."""
        return iter(self._screens)

    def __len__(self) -> int:
        """Return the number of traits."""
        return len(self._screens)

    def __getattr__(self, field: str) -> Array:
        """Return a field of every screen, with one column a trait."""
        if field in ("index", "names"):
            return np.asarray(getattr(self[0], field))
        if field in (*STATISTICS, "r", "f"):
            return np.column_stack([getattr(found, field) for found in self.values()])
        raise AttributeError(f"there are several traits, so choose one first: found[trait].{field}")

    def table(self) -> dict[str, Array]:
        """Return the columns of the table that `write` writes."""
        tables = [
            {"trait": np.full(len(found), trait, object), **found.table()}
            for trait, found in self.items()
        ]
        # A field that only some traits have, such as `log_odds`, is missing for the others.
        fields = dict.fromkeys(field for table in sorted(tables, key=len)[::-1] for field in table)
        fields.pop("label", None)
        return {
            field: np.concatenate(
                [own.get(field, np.full(len(own["name"]), np.nan)) for own in tables]
            )
            for field in fields
        }

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each trait and column."""
        import pandas as pd

        tables = {trait: found.to_frame() for trait, found in self.items()}
        return pd.concat(tables, names=["trait"]).reset_index(0).reset_index(drop=True)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each trait and column."""
        write_table(path, self.table(), self[0].files)

    def __repr__(self) -> str:
        """Show each screen."""
        return "\n\n".join(map(repr, self.values()))

    def _repr_html_(self) -> str:
        return "".join(found._display().html() for found in self.values())  # noqa: SLF001
