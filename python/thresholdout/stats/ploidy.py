"""The sex chromosomes and the mitochondrion, as plink2 treats them by default.

A .bed stores a haploid call as 0 or 2. On Y and MT that counts as 0 or 1, and females are left out
of Y. On X a male's call still counts 0 or 2 (`--xchr-model 2`) but once in the frequency, and sex
is a covariate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..data.preprocessor import Preprocessor, Training
from ..data.samples import FEMALE, MALE
from ..data.table import Table
from ..data.variants import Variants
from ..support.arrays import Flags, Floats, Indices


def stored_per_copy(variants: Variants) -> Floats:
    """Return, for each column, what one copy of its allele adds to a stored cell."""
    stored = np.ones(variants.count)
    stored[variants.on("Y", "MT")] = 2
    return stored


def sex_linked(train: Training) -> Iterator[tuple[Indices, Training]]:
    """Yield the columns of X and of Y, each with the rows and covariates that they are tested on.

    A chromosome is passed over if too few of those rows differ in the target to test it.
    """
    if (sexes := train.samples.sexes) is None:
        return
    for chromosome, rows in (("X", ~np.isnan(sexes)), ("Y", sexes != FEMALE)):
        columns = train.design.variants.on(chromosome)
        if not len(columns) or not _is_testable(train, rows, with_sex=chromosome == "X"):
            continue
        data = train.data.replace(features=train.design.select(columns)).at(np.flatnonzero(rows))
        if chromosome == "X":
            given = data.samples.covariates
            covariates = {name: given[name] for name in given.names} if given else {}
            table = Table.of_columns({**covariates, "sex, for X": sexes[rows]})
            data = data.replace(samples=replace(data.samples, covariates=table))
        yield columns, Training(data, Preprocessor(data, None))


def _is_testable(train: Training, rows: Flags, *, with_sex: bool) -> bool:
    assert train.samples.sexes is not None
    y, male = train.data.y[rows], train.samples.sexes[rows] == MALE
    parts = (y[male], y[~male]) if with_sex else (y,)
    return len(y) > train.basis.shape[1] + 3 and any((part != part[:1]).any() for part in parts)
