"""What the tests by betting are told. Rust reads each of these classes field by field."""

from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats, Indices


class Family(NamedTuple):
    """The tests of every column against every trait, on one choice of people and covariates."""

    number: int  # its place among the account's families, from 1
    traits: int
    nats: float  # released before the family was chosen, and so able to steer that choice
    shortlisted: bool  # whether a first shortlist has taken its share of this trait's beta


class Shortlist(NamedTuple):
    """Distinct columns that have not been tested yet."""

    statistics: Floats  # the training t of every column
    columns: Indices
    screened: bool  # whether a screen of the training rows drew up the list


class Cohort(NamedTuple):
    """The training rows or the holdout, as bets on columns see them."""

    cells: Floats  # for each column, one cell a row
    target: Floats
    basis: Floats  # rows that span the constant and the covariates, orthonormal under `weights`
    weights: Floats  # for each row, one over the size of its unit
    turns: Indices  # for each row, the place of its unit in the order of play
    units: int


def order_of_play(count: int) -> Indices:
    """Return a fixed shuffle, so that the order of a sorted file cannot help or hurt a bet."""
    # Any seed would do. It is only not the 0 that splits use, to be independent of them.
    return np.random.default_rng(0x5EED0FBE75).permutation(count)
