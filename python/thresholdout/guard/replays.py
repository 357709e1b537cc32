"""Stored answers. A query that is asked again under its key gets them back for nothing."""

import numpy as np

from ..mechanisms.thresholdout import Expected, Releases
from .errors import LedgerError
from .ledger import Transaction

RECORD = np.dtype(
    [
        (name, "<f8")
        for name in ("value", "overfit", "cell_low", "cell_high", "rate", "training_mean")
    ]
)
# Sums in f32 differ between processors by less than this share of a query's range.
TOLERANCE = 1e-5


def store(
    ledger: Transaction, key: str, holdout: str, expected: Expected, releases: Releases
) -> None:
    """Keep the answers, with the holdout's digest, and the training means to know the query by."""
    records = np.empty(len(expected.mean), RECORD)
    for field in ("value", "overfit", "cell_low", "cell_high", "rate"):
        records[field] = getattr(releases, field)
    records["training_mean"] = expected.mean
    ledger.execute(
        "INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", key, holdout, records.tobytes()
    )


def load(ledger: Transaction, key: str, holdout: str, expected: Expected) -> Releases | None:
    """Return the answers that are stored under a key, if any are."""
    row = ledger.execute("SELECT holdout, releases FROM replies WHERE key = ?", key).fetchone()
    if row is None:
        return None
    if row[0] != holdout:
        raise LedgerError(
            f"the holdout's data has changed since the answers under the replay key {key!r} were "
            "stored; to ask again, use a new key"
        )
    if isinstance(row[1], bytes) and len(row[1]) == RECORD.itemsize * len(expected.mean):
        records = np.frombuffer(row[1], RECORD)
        if (
            np.abs(records["training_mean"] - expected.mean)
            <= TOLERANCE * (expected.high - expected.low)
        ).all():
            value, cell_low, cell_high, rate = (
                records[field].astype(np.float64)
                for field in ("value", "cell_low", "cell_high", "rate")
            )
            return Releases(
                value,
                records["overfit"] == 1,
                cell_low,
                cell_high,
                rate,
                expected.low,
                expected.high,
            )
    raise LedgerError(f"the replay key {key!r} belongs to another query")
