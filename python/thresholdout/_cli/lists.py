"""Files that list columns of the data: shortlists, and the weights of scores."""

from pathlib import Path

import numpy as np

import thresholdout as th

from .._data.covariates import residual
from .._data.words import is_numeric
from .._files.text import read_delimited
from .._files.write import unescaped
from .._support import listed
from .shared import note

NAME_HEADERS = ("name", "id", "snp", "rsid", "variant")


def read_names(path: Path) -> list[str]:
    """One name a line, or the name column of a table such as `screen` writes."""

    def is_data(first: list[str]) -> bool:
        return not any(cell.lower() in NAME_HEADERS for cell in first)

    table = read_delimited(path, lambda header: list(range(len(header))), is_data)
    column = next((name for name in table.names if name.lower() in NAME_HEADERS), table.names[0])
    return [unescaped(name) for name in table[column].tolist()]


def read_weights(path: Path, train: "th.Dataset") -> "th.Linear":
    """Scores in the form of `plink2 --score`, put on the target's scale by the training rows."""
    labels = 2 if train._variants else 1
    table = read_delimited(
        path,
        lambda header: list(range(min(labels, len(header)))),
        lambda first: is_numeric(first[-1]),
    )
    if not table.numeric or len(table.text) > labels:
        raise ValueError(
            f"{path} must have a name, {'an allele, ' * (labels - 1)}and then only "
            "weights on each line"
        )
    names, known = [unescaped(name) for name in table[table.names[0]].tolist()], set(train.columns)
    found = np.array([name in known for name in names])
    if not found.any():
        raise ValueError(f"none of the names in {path} is in the data: {listed(names, 3)}")
    if not found.all():
        note(f"Left out {(~found).sum():,} of the names in {path}, which are not in the data")
    columns = train._names.resolve([name for name in names if name in known])
    weights = np.nan_to_num(table.numbers[found], posinf=np.inf, neginf=-np.inf)
    if train._variants:
        for row, (column, allele) in enumerate(
            zip(columns, table[table.names[1]][found].tolist(), strict=True)
        ):
            pair = [train._variants[field][column].upper() for field in ("allele", "other_allele")]
            if allele.upper() not in pair:
                raise ValueError(
                    f"{path}: {train._names[column]} has the alleles {listed(pair)}, not {allele!r}"
                )
            weights[row] *= 1 if allele.upper() == pair[0] else -1

    note("If these weights were fitted on the training rows, expect flattering guesses.")
    y, basis = train._response.numbers, train._adjustment.basis
    scores = th.Linear(weights, columns=columns)._scores(train, train)
    left = residual(scores, basis)
    scale = y @ left / np.maximum(np.square(left).sum(axis=0), 1e-300)
    model = th.Linear(weights * scale, y.mean() - scores.mean(axis=0) * scale, columns=columns)
    model.names, model.cutoff, model._fits_target = table.numeric, train._response.cutoff, True
    if basis.shape[1]:
        model._covariates = train._adjustment, basis.T @ (y[:, None] - scores * scale) / len(y)
    return model
