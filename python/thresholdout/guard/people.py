"""Who is on each side of an account. A holdout is its people, whatever columns they have."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from typing_extensions import override

from ..data.dataset import Dataset
from ..data.overlap import Sketch
from ..data.vectors import as_text, canonical, is_among
from ..support.arrays import Array, Hashes, within
from ..support.hashing import digest, hash_labels, hash_numbers
from ..support.text import counted
from .errors import LedgerError
from .ledger import Transaction

UNKNOWN, HELD, TRAINED = range(3)
SIDES = ((HELD, "held"), (TRAINED, "trained"))
# Without labels, about this many rows witness that row numbers mean what they did. A trait with one
# case in a thousand then still has four cases to show a shuffle by.
WITNESSES = 4096
WITNESS = np.dtype([("row", "<i8"), ("hash", "<u8")])
HASH = np.dtype("<u8")
# Rows that repeat show how often two people have the same cells by chance. Matches count as
# evidence only if they are this many times as common.
ABOVE_CHANCE = 10


class Roster(ABC):
    """The people that an account has seen. It is stored as named blobs in the table `people`.

    A person is known first by a label. A second look, at their cells, catches the accidents that
    leave labels untrue: ids that were respelled, and rows that have shifted under them.
    """

    def __init__(self, ledger: Transaction, blobs: dict[str, bytes]) -> None:
        self._ledger = ledger
        self._blobs = blobs
        self._salt = int.from_bytes(blobs["salt"], "little")
        self._known_by = blobs["known by"].decode()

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

    @property
    def split(self) -> tuple[float, float, int] | None:
        """The shares and the seed by which a study deals people who are new, if one has said."""
        if "split" not in self._blobs:
            return None
        try:
            share, reserve, seed = self._blobs["split"].split()
            return float(share), float(reserve), int(seed)
        except ValueError:
            raise self._ledger.damaged() from None

    @split.setter
    def split(self, rule: tuple[float, float, int]) -> None:
        self._store("split", " ".join(map(repr, rule)).encode())

    @abstractmethod
    def sides(self, parts: Sequence[Sketch]) -> Array:
        """Return `HELD`, `TRAINED` or `UNKNOWN` for the rows of some datasets, in turn."""

    @abstractmethod
    def enrol(self, train: Sketch | None, holdout: Sketch, advice: str) -> None:
        """Refuse another holdout, or a change of sides. Then record those who are new."""

    def _require_same_sides(self, train: Sketch | None, holdout: Sketch, advice: str) -> None:
        if "held" not in self._blobs:
            return
        parts = [holdout] if train is None else [holdout, train]
        count = len(holdout.data)
        labelled, by_cells = self.sides(parts), self._sides_by("cells", self._cell_hashes(parts))
        to_holdout, to_training = (
            int(np.count_nonzero((labelled[rows] == side) | (by_cells[rows] == side)))
            for rows, side in ((slice(count), TRAINED), (slice(count, None), HELD))
        )
        if to_training or to_holdout:
            raise LedgerError(
                f"{to_training + to_holdout:,} of the people of {self._ledger.name} would change "
                f"sides: {to_training:,} from the holdout to training, and {to_holdout:,} from "
                "training to the holdout; split as before, with the same rows under the same "
                f"labels, or leave them out{advice}"
            )
        if not (labelled[:count] == HELD).any():
            raise self._another_holdout(f"it knows none of these {counted(count, 'row')}")

    def _cell_hashes(self, parts: Sequence[Sketch]) -> Hashes:
        """Return a hash of each row's cells, or 0 for a row that is not looked at."""
        return np.concatenate([part.cells for part in parts])

    def _sides_by(self, alias: str, hashes: Hashes) -> Array:
        """Recognise rows by a hash that is no label, and so counts only where it is unambiguous."""
        sides, looked_at = np.zeros(len(hashes), np.int8), np.flatnonzero(hashes)
        _, first, counts = np.unique(hashes[looked_at], return_index=True, return_counts=True)
        lone = looked_at[first[counts == 1]]
        held, trained = (
            is_among(self._salted(hashes[lone]), self._array(f"{alias} {name}"))
            for _, name in SIDES
        )
        if np.count_nonzero(held ^ trained) > ABOVE_CHANCE * (len(looked_at) - len(counts)):
            sides[lone] = np.where(held == trained, UNKNOWN, np.where(held, HELD, TRAINED))
        return sides

    def _remember(self, alias: str, hashes: Hashes, held_rows: int) -> None:
        for rows, (_, name) in zip((hashes[:held_rows], hashes[held_rows:]), SIDES, strict=True):
            self._add(f"{alias} {name}", self._salted(rows[rows != 0]))

    def _salted(self, hashes: Hashes) -> Hashes:
        return hash_numbers(hashes ^ np.uint64(self._salt))

    def _another_holdout(self, cause: str) -> LedgerError:
        return LedgerError(f"{self._ledger.name} is the account of another holdout: {cause}")

    def _array(self, name: str, dtype: np.dtype[np.generic] = HASH) -> Array:
        blob = self._blobs.get(name, b"")
        if len(blob) % dtype.itemsize:
            raise self._ledger.damaged()
        return np.frombuffer(blob, dtype)

    def _add(self, name: str, hashes: Hashes) -> None:
        ordered = np.sort(np.concatenate([self._array(name), hashes]))
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
        self._store(name, distinct.astype(HASH).tobytes())

    def _store(self, name: str, blob: bytes) -> None:
        if self._blobs.get(name) != blob:
            self._ledger.execute("INSERT OR REPLACE INTO people VALUES (?, ?)", name, blob)
            self._blobs[name] = blob


class _LabelledPeople(Roster):
    """People who are known by their ids, or else by their groups. A side is their salted hashes."""

    def _labels(self, data: Dataset) -> Hashes:
        if self._known_by == "ids" and data.samples.ids:
            return hash_labels(data.samples.ids.keys, self._salt)
        if self._known_by == "groups" and data.groups is not None:
            return hash_labels(as_text(data.groups), self._salt)
        raise LedgerError(
            f"{self._ledger.name} knows its people by their {self._known_by}, and this data has "
            "none"
        )

    def _aliases(self, parts: Sequence[Sketch]) -> dict[str, Hashes]:
        aliases = {"cells": self._cell_hashes(parts)}
        if self._known_by == "ids":
            loose = [ids.loose() for part in parts if (ids := part.data.samples.ids)]
            aliases["loose ids"] = hash_labels(np.concatenate(loose), 0)
        return aliases

    @override
    def sides(self, parts: Sequence[Sketch]) -> Array:
        labels = np.concatenate([self._labels(part.data) for part in parts])
        sides = np.zeros(len(labels), np.int8)
        for side, name in SIDES:
            sides[is_among(labels, self._array(name))] = side
        if not sides.all():
            for alias, hashes in self._aliases(parts).items():
                sides = np.where(sides == UNKNOWN, self._sides_by(alias, hashes), sides)
        return sides

    @override
    def enrol(self, train: Sketch | None, holdout: Sketch, advice: str) -> None:
        # Training rows from another source may have no ids.
        if train is not None and train.data.samples.ids is None and self._known_by == "ids":
            train = None
        self._require_same_sides(train, holdout, advice)
        parts = [holdout] if train is None else [holdout, train]
        for part, (_, name) in zip(parts, SIDES, strict=False):
            self._add(name, self._labels(part.data))
        for alias, hashes in self._aliases(parts).items():
            self._remember(alias, hashes, len(holdout.data))


class _NumberedRows(Roster):
    """People who are known by their row numbers and targets. A side is a mask, a bit a row."""

    def _mask(self, name: str, count: int) -> Array:
        stored = np.unpackbits(self._array(name, np.dtype("u1"))).view(bool)
        return np.pad(stored, (0, max(count - len(stored), 0)))

    @override
    def sides(self, parts: Sequence[Sketch]) -> Array:
        count = parts[0].data.samples.origin.count
        known = (
            HELD * self._mask("held", count)[:count]
            + TRAINED * self._mask("trained", count)[:count]
        )
        return np.asarray(known[np.concatenate([part.data.rows for part in parts])])

    @override
    def _cell_hashes(self, parts: Sequence[Sketch]) -> Hashes:
        """Look at a sample of the rows, which their hashes choose and their order does not."""
        hashes = super()._cell_hashes(parts)
        one_in = 1 << (len(hashes) // WITNESSES).bit_length()
        return np.where(hashes & np.uint64(one_in - 1) == 0, hashes, 0)

    @override
    def enrol(self, train: Sketch | None, holdout: Sketch, advice: str) -> None:
        # Two arrays each number their rows from 0, so only views of one can be compared.
        if train is not None and train.data.samples.origin is not holdout.data.samples.origin:
            train = None
        parts, held = [holdout] if train is None else [holdout, train], holdout.data
        sequences = [
            f"sequence {digest(self._blobs['salt'], canonical(y))}" for y in held.targets.vectors()
        ]
        if not self._is_witnessed([part.data for part in parts]):
            if not any(name in self._blobs for name in sequences):
                raise self._another_holdout(
                    "without ids it knows people by their row numbers and target, and these differ"
                )
            return  # The same holdout, copied into an array of its own.
        self._require_same_sides(train, holdout, advice)
        for part, (_, name) in zip(parts, SIDES, strict=False):
            mask = self._mask(name, held.samples.origin.count)
            mask[: held.samples.origin.count] |= part.data.samples.mask()
            self._store(name, np.packbits(mask).tobytes())
        self._remember("cells", self._cell_hashes(parts), len(held))
        at = np.arange(0, len(held), -(-len(held) // WITNESSES))
        for name, trait, y in zip(sequences, held.traits, held.targets.vectors(), strict=True):
            self._store(name, b"")
            self._store(
                f"witnesses of {trait}",
                self._witnesses(within(held.samples.rows, at), y[at]).tobytes(),
            )

    def _witnesses(self, rows: Array, y: Array) -> Array:
        """Return the rows that have a target, each with a salted hash of it."""
        cells = canonical(y)
        witnesses = np.empty(len(rows), WITNESS)
        witnesses["row"], witnesses["hash"] = (
            rows,
            self._salted(hash_numbers(rows) ^ cells.view(np.uint32)),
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
