"""From a study's file to its accounts, and to the side that each person is on."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.matching import match
from ..data.overlap import Sketch
from ..data.splitting import HOLDOUT, RESERVED, TRAINING
from ..structure.structure import Memo, Structure
from ..support.arrays import Flags
from ..support.hashing import digest
from . import format_1
from .budget import Budget
from .digests import Digests
from .errors import LedgerError
from .people import HELD, TRAINED, Roster
from .spot_check import SpotCheck
from .study_file import STRUCTURE, StudyFile
from .thresholdout import Thresholdout


class Sides(NamedTuple):
    """The parts of a study's data."""

    train: Dataset | None
    holdout: Dataset
    reserved: Dataset | None = None


def deal(data: Dataset, file: StudyFile, *, by_account: bool = True) -> Sides:
    """Return the sides of a study whose first files hold `data`, with the training set filtered."""
    if file.cohort is None:
        sides = _split(data, file, by_account=by_account)
    else:
        try:
            cohort = file.cohort.read()
        except ValueError as error:
            shares = set(file.cohort.paths()) & set(file.inputs.paths())
            advice = "; it takes the first's files unless given its own, as by --holdout-groups"
            raise ValueError(f"in the second cohort, {error}{advice * bool(shares)}") from None
        sides = _split(cohort, file, by_account=by_account)._replace(train=data)
    if (train := sides.train) is None:
        return sides
    if file.cohort is not None and train.variants.sites and sides.holdout.variants.sites:
        # So that the leads of loci and scores are variants that the holdout can test.
        matching = match(train.variants, sides.holdout.variants)
        matching.require_enough("the holdout")
        checks = {f"{why} in the second cohort": matching.skipped != why for why in matching.counts}
        train = train.keep_columns(checks)
    return sides._replace(train=train.filter(**file.filters))


def _split(data: Dataset, file: StudyFile, *, by_account: bool) -> Sides:
    """Split by the study's shares. `by_account`, those whom a ledger knows keep their side."""
    has_training, sides = file.share < 1, np.full(data.samples.origin.count, HOLDOUT)
    if has_training:
        parts = data.split(file.share, reserve=file.reserve or None, seed=file.seed)
        for side, part in zip((TRAINING, HOLDOUT, RESERVED), parts, strict=False):
            sides[part.rows] = side
    elif file.reserve:
        sides[data.split(file.reserve, seed=file.seed)[1].rows] = RESERVED
    sides = sides[data.rows]
    if by_account:
        known = _known_sides(data, file)
        # A new group that has people from two sides goes by the shares, and the guard refuses it.
        sides = np.where(known.sum(axis=0) == 1, known.argmax(axis=0), sides)
    held, reserved = sides == HOLDOUT, sides == RESERVED
    if has_training:
        return Sides(*data.split(held, reserve=reserved if file.reserve else None))
    return Sides(None, *data.split(reserved)) if file.reserve else Sides(None, data.select(held))


def _known_sides(data: Dataset, file: StudyFile) -> Flags:
    """Return a mask for each side, of those whom the accounts have there, with their groups."""
    known, sketch = np.zeros((3, len(data)), bool), Sketch(data)
    if roster := roster_of(file.ledger):
        sides = roster.sides([sketch])
        known[TRAINING], known[HOLDOUT] = sides == TRAINED, sides == HELD
    if file.reserve and (roster := roster_of(file.reserved_ledger)):
        known[RESERVED] = roster.sides([sketch]) == HELD
    if (groups := data.samples.groups) is None:
        return known
    return np.array([(np.bincount(groups.codes, rows) > 0)[groups.codes] for rows in known])


def read_sides(file: StudyFile, folder: Path) -> Sides:
    """Read a study's files, and split them. A study of format 1 is saved as format 2."""
    data = file.read()
    if file.format_1 is not None:
        sides = Sides(*format_1.study_split(data, file.format_1, folder))
        enrol(sides, file, folder, Budget(ledger=file.ledger))
        return sides
    if file.spot_check is None or not file.spot_check.agrees(data, file.account):
        raise LedgerError(
            f"the files of {folder} have changed: the same people have other values in "
            "the same columns; if that is meant, run thresholdout study on it again"
        )
    return deal(data, file)


def structure_of(sides: Sides, components: int, folder: Path) -> Structure:
    """Return the structure of the training rows, with a place in the folder to keep its arrays."""
    assert sides.train is not None
    digests, variants = Digests(sides.train), sides.train.variants
    key = digest(digests.row_keys, digests.columns, variants.chromosomes, variants.positions)
    memo = Memo(folder / STRUCTURE, key)
    return Structure(sides.train, others=len(sides.holdout), components=components, memo=memo)


def enrol(
    sides: Sides, file: StudyFile, folder: Path, budget: Budget, *, move_to: Path | None = None
) -> None:
    """Enter the people in the accounts, which may refuse them, and then save the study's file."""
    Thresholdout(sides.train, sides.holdout, budget).release()
    if sides.reserved is not None:
        Thresholdout(sides.train, sides.reserved, Budget(ledger=file.reserved_ledger)).release()
    with budget.ledger.transaction() as ledger:
        roster = Roster.load(ledger)
        assert roster is not None
        roster.split = file.split
    moved = file._replace(ledger=move_to or file.ledger)
    for old, new in zip(_ledgers(file), _ledgers(moved), strict=True):
        if new != old:
            shutil.move(old, new)
    account = _account_ids(moved)
    moved._replace(account=account, spot_check=SpotCheck.of(sides.train, account)).save(folder)


def _ledgers(file: StudyFile) -> list[Path]:
    return [file.ledger, *([file.reserved_ledger] if file.reserve else [])]


def _account_ids(file: StudyFile) -> str:
    return " ".join(roster.account_id for roster in map(roster_of, _ledgers(file)) if roster)


def roster_of(path: Path | None) -> Roster | None:
    """Return the people of a ledger that exists and has some, to read."""
    if path is None or not path.exists():
        return None
    with Budget(ledger=path).ledger.transaction() as ledger:
        return None if ledger.version == 1 else Roster.load(ledger)


def require_accounts(file: StudyFile) -> None:
    """Refuse a study whose ledgers are missing, or are not its own."""
    for path in _ledgers(file):
        if not path.exists():
            raise LedgerError(
                f"{path} is missing, and a new one would restart the account; if it has moved, "
                "run thresholdout study again with --ledger"
            )
    if file.format_1 is None and _account_ids(file) != file.account:
        raise LedgerError(
            f"{' or '.join(map(str, _ledgers(file)))} holds another account than the study's, and "
            "would restart it"
        )


def current_file(folder: Path, ledger: Path | None) -> StudyFile:
    """Return an existing study's file in the present format, with its ledger where it is now."""
    file = StudyFile.load(folder)
    if ledger is not None and ledger != file.ledger and ledger.exists():
        if file.ledger.exists():
            raise LedgerError(
                f"{folder} keeps its account in {file.ledger}, and cannot change to another"
            )
        file = file._replace(ledger=ledger)
    require_accounts(file)
    if file.format_1 is None:
        return file
    read_sides(file, folder)
    return StudyFile.load(folder)
