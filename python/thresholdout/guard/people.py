"""Who is on each side of an account. A holdout is its people, whatever columns they have."""

import os
from abc import ABC, abstractmethod

import numpy as np
from typing_extensions import override

from ..data.dataset import Dataset
from ..data.vectors import as_text, canonical
from ..support.arrays import Array, Flags, Hashes
from ..support.hashing import digest, hash_labels, hash_numbers
from ..support.text import counted
from .errors import LedgerError
from .ledger import Transaction

# Without labels, the targets of this many rows witness that row numbers mean what they did. A trait
# with one case in a thousand then still has four cases to show a shuffle by.
WITNESSES = 4096
HELD, TRAINED = "held", "trained"
WITNESS = np.dtype([("row", "<i8"), ("hash", "<u8")])


class Roster(ABC):
    """The people that an account has seen. It is stored as named blobs in the table `people`."""

    def __init__(self, ledger: Transaction, blobs: dict[str, bytes]) -> None:
        self._ledger = ledger
        self._blobs = blobs
        self._salt = int.from_bytes(blobs["salt"], "little")

    @staticmethod
    def load(ledger: Transaction) -> "Roster | None":
        """Read the roster, if a guard has made one."""
        blobs = dict(ledger.execute("SELECT name, data FROM people"))
        if not blobs:
            return None
        whole = all(
            isinstance(name, str) and isinstance(blob, bytes) for name, blob in blobs.items()
        )
        if (
            not whole
            or len(blobs.get("salt", b"")) != 8
            or blobs.get("known by") not in (b"ids", b"groups", b"rows")
        ):
            raise ledger.damaged()
        return (_NumberedRows if blobs["known by"] == b"rows" else _LabelledPeople)(ledger, blobs)

    @staticmethod
    def start(ledger: Transaction, holdout: Dataset) -> "Roster":
        """Begin a roster, by the best labels that the holdout has."""
        known_by = (
            b"ids" if holdout.samples.ids else b"groups" if holdout.samples.groups else b"rows"
        )
        ledger.execute_many(
            "INSERT INTO people VALUES (?, ?)", [("salt", os.urandom(8)), ("known by", known_by)]
        )
        roster = Roster.load(ledger)
        assert roster is not None
        return roster

    @property
    def account_id(self) -> str:
        """What tells this account from any other."""
        return digest(self._blobs["salt"])

    @abstractmethod
    def has(self, side: str, data: Dataset) -> Flags:
        """Tell which rows are known to be on a side: `HELD` or `TRAINED`."""

    @abstractmethod
    def enrol(self, train: Dataset, holdout: Dataset, advice: str = "") -> None:
        """Refuse another holdout, and anyone who has changed sides.

        Then record those who are new.
        """

    def _require_same_sides(self, train: Dataset | None, holdout: Dataset, advice: str) -> None:
        to_training = 0 if train is None else self._count(train, self.has(HELD, train))
        to_holdout = self._count(holdout, self.has(TRAINED, holdout))
        if to_training or to_holdout:
            raise LedgerError(
                f"{to_training + to_holdout:,} of the people of {self._ledger.name} would change "
                f"sides: {to_training:,} from the holdout to training, and {to_holdout:,} from "
                f"training to the holdout; split as before, or leave them out{advice}"
            )
        if HELD in self._blobs and not self.has(HELD, holdout).any():
            raise self._another_holdout(f"it knows none of these {counted(len(holdout), 'row')}")

    def _count(self, data: Dataset, rows: Flags) -> int:
        return int(rows.sum())

    def _another_holdout(self, cause: str) -> LedgerError:
        return LedgerError(f"{self._ledger.name} is the account of another holdout: {cause}")

    def _array(self, name: str, dtype: np.dtype[np.generic]) -> Array:
        blob = self._blobs.get(name, b"")
        if len(blob) % dtype.itemsize:
            raise self._ledger.damaged()
        return np.frombuffer(blob, dtype)

    def _store(self, name: str, blob: bytes) -> None:
        if self._blobs.get(name) != blob:
            self._ledger.execute("INSERT OR REPLACE INTO people VALUES (?, ?)", name, blob)
            self._blobs[name] = blob


class _LabelledPeople(Roster):
    """People who are known by their ids, or else by their groups. A side is their salted hashes."""

    def _hashes(self, data: Dataset) -> Hashes:
        known_by = self._blobs["known by"].decode()
        if known_by == "ids" and data.samples.ids:
            return hash_labels(data.samples.ids.keys.tolist(), self._salt)
        if known_by == "groups" and data.groups is not None:
            return hash_labels(as_text(data.groups).tolist(), self._salt)
        raise LedgerError(
            f"{self._ledger.name} knows its people by their {known_by}, and this data has none"
        )

    @override
    def has(self, side: str, data: Dataset) -> Flags:
        known = self._array(side, np.dtype("<u8"))
        return np.isin(self._hashes(data), known)

    @override
    def enrol(self, train: Dataset, holdout: Dataset, advice: str = "") -> None:
        # Training rows from another source may have no ids.
        labelled = train.samples.ids or self._blobs["known by"] == b"groups"
        self._require_same_sides(train if labelled else None, holdout, advice)
        for side, data in [(HELD, holdout), *([(TRAINED, train)] if labelled else [])]:
            hashes = np.union1d(self._array(side, np.dtype("<u8")), self._hashes(data))
            self._store(side, hashes.astype("<u8").tobytes())

    @override
    def _count(self, data: Dataset, rows: Flags) -> int:
        return len(np.unique(self._hashes(data)[rows])) if rows.any() else 0


class _NumberedRows(Roster):
    """People who are known by their row numbers and targets. A side is a mask, a bit a row."""

    def _mask(self, side: str, count: int) -> Flags:
        stored = self._array(side, np.dtype("u1"))
        return (
            np.unpackbits(stored, count=max(count, 8 * len(stored))).view(bool)
            if len(stored)
            else np.zeros(count, bool)
        )

    @override
    def has(self, side: str, data: Dataset) -> Flags:
        mask = self._mask(side, data.samples.origin.count)
        return mask[: len(data)] if data.samples.rows is None else mask[data.samples.rows]

    @override
    def enrol(self, train: Dataset, holdout: Dataset, advice: str = "") -> None:
        # Two arrays each number their rows from 0, so only views of one can be compared.
        related = train.samples.origin is holdout.samples.origin
        sequences = [
            f"sequence {digest(self._blobs['salt'], canonical(y))}"
            for y in holdout.targets.vectors()
        ]
        if not self._is_witnessed([holdout, train] if related else [holdout]):
            if any(name in self._blobs for name in sequences):
                return  # The same holdout, copied into an array of its own.
            raise self._another_holdout(
                "without ids it knows people by their row numbers and target, and these differ"
            )
        self._require_same_sides(train if related else None, holdout, advice)
        for side, data in [(HELD, holdout), *([(TRAINED, train)] if related else [])]:
            mask = self._mask(side, data.samples.origin.count)
            mask[: data.samples.origin.count] |= data.samples.mask()
            self._store(side, np.packbits(mask).tobytes())
        at = np.arange(0, len(holdout), -(-len(holdout) // WITNESSES))
        for name, trait, y in zip(
            sequences, holdout.traits, holdout.targets.vectors(), strict=True
        ):
            self._store(name, b"")
            self._store(f"witnesses of {trait}", self._witnesses(holdout.rows[at], y[at]).tobytes())

    def _witnesses(self, rows: Array, y: Array) -> Array:
        """Return the rows that have a target, each with a salted hash of it."""
        cells = canonical(y)
        witnesses = np.empty(len(rows), WITNESS)
        witnesses["row"] = rows
        witnesses["hash"] = hash_numbers(
            hash_numbers(rows) ^ np.uint64(self._salt) ^ cells.view(np.uint32)
        )
        return witnesses[~np.isnan(cells)]

    def _is_witnessed(self, parts: list[Dataset]) -> bool:
        """Tell whether some trait is, on every witness that is still here, what some trait was."""
        stored = [
            self._array(name, WITNESS) for name in self._blobs if name.startswith("witnesses")
        ]
        for known in stored:
            places = [np.flatnonzero(np.isin(part.rows, known["row"])) for part in parts]
            for trait in range(len(parts[0].traits)):
                seen = [
                    self._witnesses(part.rows[at], part.targets.vectors()[trait][at])["hash"]
                    for part, at in zip(parts, places, strict=True)
                ]
                if len(hashes := np.concatenate(seen)) and np.isin(hashes, known["hash"]).all():
                    return True
        return not stored
