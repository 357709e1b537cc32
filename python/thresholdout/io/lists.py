"""Files that list columns of the data: shortlists, and the weights of scores."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats
from .text import read_delimited
from .words import is_numeric
from .write import unescaped

NAME_HEADERS = ("name", "id", "snp", "rsid", "variant")


def read_names(path: str | os.PathLike[str]) -> list[str]:
    """Read a list of columns: one name a line, or the names in a table such as a screen writes.

    Parameters
    ----------
    path : path
        A text file.

    Returns
    -------
    list of str

    Examples
    --------
    >>> import thresholdout as th
    >>> th.screen(th.simulate()).top(2).write("hits.tsv")
    >>> sorted(th.read_names("hits.tsv"))
    ['x0', 'x1']
    """

    def is_data(first: list[str]) -> bool:
        return not any(cell.lower() in NAME_HEADERS for cell in first)

    table = read_delimited(Path(path), lambda header: list(range(len(header))), is_data)
    column = next((name for name in table.names if name.lower() in NAME_HEADERS), table.names[0])
    return [unescaped(name) for name in table[column].tolist()]


class WeightFile(NamedTuple):
    """The lines of a file in the form that `plink2 --score` reads."""

    names: list[str]
    alleles: list[str] | None
    weights: Floats  # one column a score
    scores: list[str]


def read_weights(path: Path, *, with_alleles: bool) -> WeightFile:
    """Read a name, perhaps an allele, and one or more weights on each line."""
    labels = 1 + with_alleles
    table = read_delimited(
        path,
        lambda header: list(range(min(labels, len(header)))),
        lambda first: is_numeric(first[-1]),
    )
    if not table.numeric or len(table.text) > labels:
        raise ValueError(
            f"{path} must have a name, {'an allele, ' * with_alleles}and then only weights on each "
            "line"
        )
    return WeightFile(
        names=[unescaped(name) for name in table[table.names[0]].tolist()],
        alleles=table[table.names[1]].tolist() if with_alleles else None,
        weights=np.nan_to_num(table.numbers, posinf=np.inf, neginf=-np.inf),
        scores=table.numeric,
    )
