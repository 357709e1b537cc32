"""The migration of ledgers and studies of format 1, which knew a holdout by a digest of its cells.

A ledger becomes format 2 when a guard first opens it on that very holdout. Until then it can be
read and its limits raised. Its old tables stay in the file, and verdicts move out of them once a
guard has the training set that they were made with.
"""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.features import Design, Tabular
from ..data.preprocessor import Encoded, Training
from ..data.samples import Groups
from ..data.table import Table
from ..data.vectors import as_text, is_text
from ..io.words import interpreted
from ..matrix.block import Dense, scramble
from ..matrix.genotypes import GenotypeFiles
from ..matrix.sums import Request
from ..support.arrays import Array, Hashes
from . import families, replays
from .digests import Digests
from .errors import LedgerError
from .ledger import Transaction
from .verdicts import Verdicts

NEW_SPLIT = (
    "thresholdout 0.1.0 made this account, and since then the default split has changed for data "
    "with ids, groups or rows that are left out; the changelog gives the line that restores the "
    "old split"
)
# Stands for the family of the old verdicts, until a guard has their training set.
UNKNOWN = families.Choice("format 1", "format 1")
# Labels hashed as columns far to the right of any matrix.
LABEL_COLUMN = 1 << 48


class Reading(NamedTuple):
    """One way in which 0.1.0 may have read a dataset."""

    guessed: bool  # it took text in a frame for numbers, where all of it spelled them
    widened: bool  # it cast a frame of bytes to the dtype of the target beside them
    words: tuple[str, str] | None = None  # it left these in a .fam, which are now 0 and 1

    def apply(self, data: Dataset) -> Dataset:
        """Return the data as it was read."""
        if self.words is not None:
            return data.replace(
                targets=data.targets._replace(values=np.take(self.words, data.y > 0))
            )
        if not self.guessed:
            return data
        features, samples, y = data.features, data.samples, data.targets.values
        if isinstance(features, Tabular):
            frame = features.frame
            kept = {name for name in features.table.text if frame and frame.is_categorical(name)}
            features = replace(features, table=_guessed_table(features.table, kept))
        samples = replace(
            samples,
            covariates=samples.covariates and _guessed_table(samples.covariates, set()),
            groups=samples.groups
            and (
                Groups(as_text(_guessed(data.groups)))
                if is_text(samples.groups.labels)
                else samples.groups
            ),
        )
        targets = data.targets._replace(values=None if y is None else _guessed(y))
        return data.replace(features=features, samples=samples, targets=targets)

    def digest(self, data: Dataset, *, covariates: bool = False) -> str:
        """Digest every cell, the target, the groups and perhaps the covariates."""
        data = self.apply(data)
        numbers, whole = data.numeric, b""
        hashes = _label_hashes(data) + _group_hashes(data, covariates=covariates)
        if numbers is not None and _has_bytes(numbers) and not self.widened:
            weights = scramble(np.arange(len(data))) // 16
            weights[0] = 2**20
            sums = numbers.sums(Request(weights[None], centre=np.zeros(numbers.width)))
            whole = np.stack([sums.count, sums.squares, sums.linear[:, 0]]).astype("<i8").tobytes()
        elif numbers is not None:
            hashes = hashes + numbers.matrix.row_hashes(numbers.rows)
        return hashlib.sha256(
            (hashes if whole else np.sort(hashes)).astype("<u8").tobytes() + whole
        ).hexdigest()

    def study_digest(self, data: Dataset) -> str:
        """Return the digest in study.json, which reads 48 columns at most."""
        data = self.apply(data)
        numbers, hashes = (
            data.numeric,
            _label_hashes(data) + _group_hashes(data, covariates=False),
        )
        if numbers is not None and numbers.width <= 48:
            hashes = hashes + numbers.matrix.row_hashes(numbers.rows)
        elif numbers is not None:
            starts = np.linspace(0, numbers.width - 16, 3).astype(np.int64)
            hashes = hashes + Dense(
                numbers.take((starts[:, None] + np.arange(16)).ravel())
            ).row_hashes(None, 0)
        return f"{len(hashes)} rows that hash to {int(hashes.sum()):016x}"


def readings(data: Dataset) -> Iterator[Reading]:
    """Yield the ways in which 0.1.0 may have read this data, the likeliest first."""
    for widened in (False, True) if isinstance(data.features, Tabular) else (False,):
        for guessed in (False, True):
            yield Reading(guessed, widened)
    if data.samples.sexes is not None and len(data.traits) == 1 and np.isin(data.y, (0, 1)).all():
        for case, control in (("case", "control"), ("affected", "unaffected")):
            for spell in (str.lower, str.title, str.upper):
                yield Reading(False, False, (spell(control), spell(case)))


def upgrade(ledger: Transaction, train: Dataset | None, given: Dataset, holdout: Dataset) -> None:
    """Migrate what can be. `given` is the holdout before it was matched to the training columns."""
    if train is None:
        if ledger.version == 1:
            raise LedgerError(
                f"thresholdout 0.1.0 made {ledger.name}; open it once with its training set"
            )
        return
    if ledger.version == 1:
        _upgrade_tables(ledger, train, given, holdout)
    if not _was_format_1(ledger):
        return
    waiting = ledger.execute("SELECT trait, training, share FROM format_1_studies").fetchall()
    waiting = [row for row in waiting if row[0] in train.traits]
    if waiting and _is_old_holdout(ledger, "format_1_terms", given):
        for trait, training, share in waiting:
            rows = train.trait(trait)
            if reading := next(
                (r for r in readings(rows) if r.digest(rows, covariates=True) == training), None
            ):
                analysis = _move_verdicts(
                    ledger, reading.apply(train), reading.apply(holdout), trait
                )
                choice = families.Choice.of(Digests(train), Digests(holdout), durable=True)
                ledger.execute(
                    "UPDATE families SET digest = ?, data = ? WHERE digest = ?",
                    choice.digest,
                    choice.data,
                    UNKNOWN.digest,
                )
                if share != 1:
                    families.mark_shortlisted(ledger, choice, analysis)


def advice(ledger: Transaction) -> str:
    """Return what to add to the refusal of a split, for an account that 0.1.0 made."""
    return f" ({NEW_SPLIT})" if _was_format_1(ledger) else ""


def adopt_replay(ledger: Transaction, key: str, command: str, train: Dataset, *inputs: Any) -> None:
    """Give the answers that a command of 0.1.0 stored, if it did, their present `key`."""
    if (
        not _was_format_1(ledger)
        or ledger.execute("SELECT 1 FROM replays WHERE key = ?", key).fetchone()
    ):
        return
    for reading in readings(train):
        parts = (command, reading.digest(train, covariates=True), train.traits, *inputs)
        ledger.execute(
            "UPDATE OR IGNORE replays SET key = ? WHERE key = ?",
            key,
            hashlib.sha256(repr(parts).encode()).hexdigest(),
        )


def study_split(data: Dataset, settings: dict[str, Any], folder: Any) -> tuple[Dataset, Dataset]:
    """Return the sides of a study of format 1, if its files are as they were."""
    held = np.isin(data.rows, settings["holdout_rows"])
    if held.any() and not held.all():
        holdout = data.select(rows=held)
        if any(
            reading.study_digest(holdout) == settings["holdout"] for reading in readings(holdout)
        ):
            return data.split(holdout=held)
    raise LedgerError(
        f"the files of {folder} have changed since thresholdout 0.1.0 set it up; run screen "
        "on it once with the old files, and from then on it can take new ones"
    )


def _was_format_1(ledger: Transaction) -> bool:
    return bool(
        ledger.execute("SELECT 1 FROM sqlite_master WHERE name = 'format_1_terms'").fetchone()
    )


def _is_old_holdout(ledger: Transaction, table: str, holdout: Dataset) -> bool:
    stored = ledger.execute(f"SELECT holdout FROM {table}").fetchone()
    return bool(stored) and (
        stored[0] is None or any(r.digest(holdout) == stored[0] for r in readings(holdout))
    )


def _upgrade_tables(ledger: Transaction, train: Dataset, given: Dataset, holdout: Dataset) -> None:
    terms, account = ledger.terms(), ledger.account()
    if not _is_old_holdout(ledger, "terms", given):
        moved = given.ids is not None or given.groups is not None or given.dropped
        raise LedgerError(
            f"{ledger.name} is the account of another holdout, or of this one with other data: "
            + (
                f"{NEW_SPLIT}. "
                if moved
                else "thresholdout 0.1.0 made it, and joined pandas objects by position. "
            )
            + "Open it once on its own holdout, and from then on it can take new columns and rows"
        )
    for table in ("terms", "studies", "verdicts", "replies"):
        ledger.execute(f"ALTER TABLE {table} RENAME TO format_1_{table}")
    for column in ("analyst", "model", "forecasts"):
        ledger.execute(f"ALTER TABLE log ADD COLUMN {column} TEXT NOT NULL DEFAULT ''")
    ledger.start(terms)

    digests = Digests(holdout)
    if ledger.execute("SELECT 1 FROM format_1_replies").fetchone():
        # The answers hold for the data as it is now, and once its text is converted as it was read.
        holdouts = {digests.everything, Digests(Reading(True, False).apply(holdout)).everything}
        ledger.execute(
            "INSERT INTO replays SELECT key, ?, ?, releases FROM format_1_replies",
            " ".join(holdouts),
            replays.OLD,
        )
    ledger.execute("DROP TABLE format_1_replies")
    if ledger.execute("SELECT 1 FROM format_1_studies").fetchone():
        families.enter(ledger, UNKNOWN, 0.0)
    elif account.nats > 0:
        families.enter(ledger, families.Choice.of(Digests(train), digests, durable=True), 0.0)


def _move_verdicts(ledger: Transaction, train: Dataset, holdout: Dataset, trait: str) -> str:
    """Key one trait's verdicts by variant, where they were by position. Return their analysis."""
    training = Training.fit(train, None).trait(trait)
    verdicts = Verdicts(training, Encoded(holdout.trait(trait), training.preprocessor))
    rows = ledger.execute(
        "SELECT position, confirmed FROM format_1_verdicts WHERE trait = ?", trait
    ).fetchall()
    if not all(isinstance(at, int) and 0 <= at < training.design.width for at, _ in rows) or len(
        dict(rows)
    ) < len(rows):
        raise ledger.damaged()
    columns, confirmed = (
        np.array([at for at, _ in rows], np.int64),
        np.array([bool(hit) for _, hit in rows]),
    )
    verdicts.add(ledger, verdicts.keys(columns), confirmed)
    for table in ("studies", "verdicts"):
        ledger.execute(f"DELETE FROM format_1_{table} WHERE trait = ?", trait)
    return verdicts.analysis


def _guessed(cells: Any) -> Array:
    with suppress(ValueError):
        return interpreted(cells, "") if is_text(cells) else np.asarray(cells)
    return np.asarray(cells)


def _guessed_table(table: Table, kept: set[str]) -> Table:
    if table.spelled:  # It left dates, and numbers with a unit, as text.
        return Table.of_columns(
            {name: table.spelled.get(name, table[name]) for name in table.names}
        )
    if not table.text.keys() - kept:
        return table
    return Table.of_columns(
        {name: table[name] if name in kept else _guessed(table[name]) for name in table.names}
    )


def _has_bytes(design: Design) -> bool:
    source = getattr(design.matrix, "source", None)
    return isinstance(design.matrix, GenotypeFiles) or (
        source is not None and np.dtype(source.dtype).itemsize == 1
    )


def _label_hashes(data: Dataset) -> Hashes:
    vectors = data.targets.vectors() or [np.zeros(len(data))]
    if isinstance(features := data.features, Tabular):
        vectors += features.table.at(features.rows).text.values()
    return _hashes(vectors, LABEL_COLUMN)


def _group_hashes(data: Dataset, *, covariates: bool) -> Hashes:
    groups, table = data.samples.groups, data.samples.covariates
    vectors = [] if groups is None else [groups.codes]
    if covariates and table is not None:
        vectors += [table[name] for name in table.names]
    return _hashes(vectors, 2 * LABEL_COLUMN)


def _hashes(vectors: list[Array], first_column: int) -> Hashes:
    total = np.zeros(1, np.uint64)
    for column, vector in enumerate(vectors, first_column):
        if is_text(vector):
            words, which = np.unique(vector, return_inverse=True)
            vector = np.array([zlib.crc32(word.encode()) for word in words.tolist()])[which]
        total = total + Dense(np.ascontiguousarray(vector, np.float64)[:, None]).row_hashes(
            None, column
        )
    return total
