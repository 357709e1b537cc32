"""Families of column tests, and how much of the account's past each must pay for.

A test is free of what the guard has released only if its training rows and columns were chosen
before that. So a guard enters its choice in the ledger with its first release.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data.provenance import view_of
from ..mechanisms.confirmation import Family
from ..support.hashing import digest
from .digests import Digests
from .ledger import Transaction


class Choice(NamedTuple):
    """What a guard was given."""

    data: str  # a digest of the people and their columns
    digest: str  # and of the traits and covariates too

    @staticmethod
    def of(train: Digests, holdout: Digests, *, durable: bool) -> "Choice":
        """Describe the data.

        A budget in memory spares the pass, and knows a dataset as an object.
        """
        if not durable:
            view = digest(view_of(train.data), view_of(holdout.data))
            return Choice(view, digest(view, *train.components))
        # Columns may come in any order, but not be paired in another way.
        pairs = train.columns.astype(np.uint64) << np.uint64(32) | holdout.columns
        data = digest(train.people, holdout.people, np.sort(pairs))
        return Choice(data, digest(data, train.analysis, holdout.analysis, *train.components))


def enter(ledger: Transaction, choice: Choice, nats: float) -> None:
    """Record a choice if it is new, with the information that had been released by then."""
    if not ledger.execute("SELECT 1 FROM families WHERE digest = ?", choice.digest).fetchone():
        ledger.execute(
            "INSERT INTO families (digest, data, nats) VALUES (?, ?, ?)",
            choice.digest,
            choice.data,
            nats,
        )


def load(
    ledger: Transaction,
    choice: Choice,
    analysis: str,
    traits: int,
    has_column_as_covariate: Callable[[], bool],
) -> Family:
    """Return the family of a choice that has been entered, as one trait's tests see it."""
    number, own, earliest, shortlisted = ledger.execute(
        "SELECT number, nats, (SELECT min(nats) FROM families WHERE data = ?), shortlisted "
        "FROM families WHERE digest = ?",
        choice.data,
        choice.digest,
    ).fetchone() or (0, None, None, None)
    # Other traits and covariates are taken not to be built from the guard's answers. A column that
    # has become a covariate may well have been picked from them.
    nats = own if own == earliest or has_column_as_covariate() else earliest
    if not (isinstance(nats, float) and nats >= 0 and number >= 1):
        raise ledger.damaged()
    return Family(number, traits, nats, shortlisted == analysis)


def mark_shortlisted(ledger: Transaction, choice: Choice, analysis: str) -> None:
    """Record that a first shortlist has taken its share of one trait's beta."""
    ledger.execute("UPDATE families SET shortlisted = ? WHERE digest = ?", analysis, choice.digest)
