"""The sex chromosomes and the mitochondrion, as plink2 treats them by default.

A .bed stores a haploid call as 0 or 2. On Y and MT that counts as 0 or 1, and females are left out
of Y. On X a male's call still counts 0 or 2 (`--xchr-model 2`) but once in the frequency, and sex
is a covariate.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..data.preprocessor import Preprocessor, Training
from ..data.table import Table
from ..data.variants import Variants
from ..matrix.sums import Request
from ..support.arrays import Flags, Floats, Indices

MALE, FEMALE = 1, 2
X, Y, MITOCHONDRION = ("X", "23"), ("Y", "24"), ("MT", "M", "26")


def on(variants: Variants, codes: tuple[str, ...]) -> Indices:
    """Return the variants on the chromosomes that have these codes."""
    chromosomes = variants.sites.chromosome if variants.sites else ()
    wanted = {name for name in set(chromosomes) if name.upper().removeprefix("CHR") in codes}
    return np.flatnonzero([name in wanted for name in chromosomes] if wanted else [])


def stored_per_copy(variants: Variants) -> Floats:
    """Return, for each column, what one copy of its allele adds to a stored cell."""
    stored = np.ones(variants.count)
    stored[on(variants, Y + MITOCHONDRION)] = 2
    return stored


def sex_linked(train: Training) -> Iterator[tuple[Indices, Training]]:
    """Yield the columns of X and of Y, each with the rows and covariates that they are tested on.

    A chromosome is passed over if too few of those rows differ in the target to test it.
    """
    if (sexes := train.samples.sexes) is None:
        return
    for codes, rows in ((X, ~np.isnan(sexes)), (Y, sexes != FEMALE)):
        columns = on(train.design.variants, codes)
        if not len(columns) or not _is_testable(train, rows, with_sex=codes == X):
            continue
        data = train.data.replace(features=train.design.select(columns)).at(np.flatnonzero(rows))
        if codes == X:
            given = data.samples.covariates
            covariates = {name: given[name] for name in given.names} if given else {}
            table = Table.of_columns({**covariates, "sex in the .fam": sexes[rows]})
            data = data.replace(samples=replace(data.samples, covariates=table))
        yield columns, Training(data, Preprocessor(data, None))


def _is_testable(train: Training, rows: Flags, *, with_sex: bool) -> bool:
    assert train.samples.sexes is not None
    y, male = train.data.y[rows], train.samples.sexes[rows] == MALE
    parts = (y[male], y[~male]) if with_sex else (y,)
    return len(y) > train.basis.shape[1] + 3 and any((part != part[:1]).any() for part in parts)


def frequencies(train: Training, mean: Floats) -> Floats:
    """Return the frequency of each counted allele, given the mean of its stored calls."""
    frequency, sexes = mean / 2, train.samples.sexes
    columns = on(train.design.variants, X)
    if sexes is None or not len(columns) or not (sexes == MALE).any():
        return frequency
    everyone = train.design.sums(Request(exact=True), columns)
    males = train.design.at(np.flatnonzero(sexes == MALE)).sums(Request(exact=True), columns)
    copies = everyone.centre * everyone.count - males.centre * males.count / 2
    with np.errstate(invalid="ignore"):
        frequency[columns] = copies / (2 * everyone.count - males.count)
    return frequency
