"""The `Study`: a folder that keeps a split of some files, and the account of its holdout."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..data.dataset import Dataset
from ..data.overlap import Sketch
from ..data.response import Response
from ..io.read import PathLike
from ..io.write import STUDY_FILE
from ..queries.auc import AUC
from ..queries.base import Query
from ..queries.metrics import R2, Accuracy, SquaredError
from ..stats.polygenic import read_score
from ..stats.regression import Regression
from ..stats.screen import screen_one
from ..support.arrays import Flags
from ..support.caching import cached_property
from ..support.checks import fraction, whole_number
from ..support.hashing import digest
from . import format_1, replays
from .budget import Budget, Limit
from .errors import LedgerError
from .people import HELD, TRAINED, Roster
from .results import Answers
from .spot_check import SpotCheck
from .study_file import LEDGER, StudyFile
from .thresholdout import Thresholdout

MEASURES = {"r2": R2, "auc": AUC, "accuracy": Accuracy, "mse": SquaredError}
# Each a tenfold step, from a few strong variants to a polygenic background.
DEFAULT_SIZES = (10, 100, 1000)


class Study:
    """The folder that the commands use: some files, a split of their people, and its account.

    Parameters
    ----------
    folder : path
        A folder that `Study.create` or `thresholdout study` has set up.
    analyst : str, optional
        Who is asking, for the log; by default the name that you are logged in under.

    Attributes
    ----------
    budget : Budget
        The account. Reading it does not open the data.

    Examples
    --------
    >>> import thresholdout as th
    >>> data = th.simulate()
    >>> data.frame.assign(y=data.y).to_csv("table.csv", index=False)
    >>> _ = th.Study.create("work", "table.csv", target="y")
    >>> study = th.Study("work")
    >>> sorted(study.guard.confirm(th.screen(study.train).top(5)).hits.tolist())
    [0, 1]
    """

    def __init__(self, folder: PathLike, *, analyst: str | None = None) -> None:
        self.folder, self._analyst = Path(folder).expanduser().resolve(), analyst
        if not self.exists(folder):
            raise ValueError(f"{folder} is not a study; make one with: thresholdout study")
        self._file = StudyFile.load(self.folder)
        self.budget = _open_account(self._file)
        self.budget.files.update(self._file.inputs())

    @staticmethod
    def exists(folder: PathLike) -> bool:
        """Tell whether a folder is a study.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.Study.exists("no such folder")
        False
        """
        return os.path.isfile(Path(folder).expanduser() / STUDY_FILE)

    @classmethod
    def create(
        cls,
        folder: PathLike,
        files: PathLike | Sequence[PathLike],
        *,
        holdout: float | None = None,
        seed: int | None = None,
        overfits: Limit = ...,
        queries: Limit = ...,
        ledger: PathLike | None = None,
        **options: Any,
    ) -> "Study":
        """Set up a study, or give one that exists new files and options.

        Everyone whom the account knows keeps their side, and the account goes on.

        Parameters
        ----------
        folder : path
            Where to keep it.
        files : path or list of paths
            As for `read`.
        holdout, seed : optional
            As for `Dataset.split`: 0.5 and 0 by default. A study's own cannot change.
        overfits, queries : int or None
            As for `Budget`.
        ledger : path, optional
            Keep the account in this file, so that it outlasts the folder. A study's account moves
            there.
        **options
            For `read`, such as `target=` and `covariates=`. They name columns or files.

        Returns
        -------
        Study

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.simulate()
        >>> data.frame.assign(y=data.y).to_csv("table.csv", index=False)
        >>> th.Study.create("work", "table.csv", target="y", covariates="x9").train
        Dataset(1000 rows x 9 columns, target 'y', 1 covariate)
        """
        home = Path(folder).expanduser().resolve()
        path = None if ledger is None else Path(ledger).expanduser().resolve()
        share = None if holdout is None else fraction(holdout, "holdout")
        seed = None if seed is None else whole_number(seed, "seed")
        sources = StudyFile.sources(files, options)
        if cls.exists(home):
            file = _current_file(home, path)
            if share not in (None, file.share) or seed not in (None, file.seed):
                raise ValueError(
                    f"{folder} holds out {file.share:g} with seed {file.seed}, and its split is "
                    "fixed"
                )
            earlier, file = file, file._replace(files=sources[0], options=sources[1])
            is_new_split = False
        else:
            dealt = _split_of(path) or (0.5, 0)
            rule = share or dealt[0], dealt[1] if seed is None else seed
            earlier = file = StudyFile(*sources, *rule, path or home / LEDGER)
            is_new_split = rule != dealt
        data = file.read()
        for role, has in (("target", bool(data.traits)), ("groups", data.groups is not None)):
            if role in earlier.options and not has:
                raise ValueError(f"{folder} was set up with --{role}, so give that again")
        default = data.split(file.share, seed=file.seed)

        home.mkdir(parents=True, exist_ok=True)
        budget = Budget(overfits, queries, ledger=file.ledger)
        # Another split than the account's own is checked against it, and not mended.
        train, held = default if is_new_split else _sides(data, default[1], budget)
        Thresholdout(train, held, budget).release()
        if path is not None and path != file.ledger:
            shutil.move(file.ledger, path)
        _save(file._replace(ledger=path or file.ledger), home, train)
        return cls(home)

    @cached_property
    def guard(self) -> Thresholdout:
        """The guard of the holdout, on the study's account. Its first use reads the files."""
        return _guard(self._file, self.folder, self.budget, self._analyst)

    @property
    def train(self) -> Dataset:
        """The training rows, which are free to look at."""
        return self.guard.train

    def training_rows(self, trait: str | None = None) -> Dataset:
        """Return the training rows that have a trait, with that as the target.

        Parameters
        ----------
        trait : str, optional
            Needed if the study has several.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate().frame.to_csv("traits.csv", index=False)
        >>> th.Study.create("two", "traits.csv", target=["x0", "x1"]).training_rows("x1").traits
        ['x1']
        """
        if trait is None and len(self.train.traits) > 1:
            raise ValueError(f"choose a trait: {', '.join(self.train.traits)}")
        return self.train.trait(trait or 0)

    def score(
        self,
        sizes: Sequence[int] | None = None,
        *,
        weights: PathLike | None = None,
        measure: Literal["r2", "auc", "accuracy", "mse"] | None = None,
        max_r2: float | None = None,
        trait: str | None = None,
        export: PathLike | None = None,
        rescale: bool = False,
    ) -> Answers:
        """Judge polygenic scores on the holdout. Unchanged inputs replay for nothing.

        An AUC is of the score alone. The other measures judge a prediction of the target, which
        has the covariates in it, and then its name says so.

        Parameters
        ----------
        sizes : sequence of int, optional
            Build a score from each of these numbers of top columns; 10, 100 and 1000 by default.
        weights : path, optional
            Or judge the scores in this file, as `read_score` reads it.
        measure : {"r2", "auc", "accuracy", "mse"}, optional
            By default "r2"; "auc" for a binary trait without groups.
        max_r2 : float, optional
            As for `Screen.top`.
        trait : str, optional
            Needed if the study has several.
        export : path, optional
            Write the weights of the scores that are built, for `plink2 --score`.
        rescale : bool
            As for `read_score`.

        Returns
        -------
        Answers

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.simulate()
        >>> data.frame.assign(y=data.y).to_csv("table.csv", index=False)
        >>> answers = th.Study.create("scores", "table.csv", target="y").score([1, 2])
        >>> answers.names[answers.best]
        'top_2'
        """
        if weights is not None and (sizes or export or max_r2):
            raise ValueError("weights take the place of sizes, max_r2 and export")
        if rescale and weights is None:
            raise ValueError("rescale is for given weights; the scores that are built are scaled")
        if measure not in (None, *MEASURES):
            raise ValueError(f"measure must be one of {', '.join(MEASURES)}, not {measure!r}")
        train = self.training_rows(trait)
        binary = Response(train.y, train.traits[0]).binary
        measure = measure or ("auc" if binary and train.groups is None else "r2")
        if weights is None:
            counts = [whole_number(size, "a size") for size in sizes or DEFAULT_SIZES]
            model, recipe = screen_one(train).score(counts, max_r2=max_r2), repr((counts, max_r2))
            if export is not None:
                model.write(export)
        else:
            model = read_score(weights, train, rescale=rescale)
            self.budget.files.update(model.files)
            recipe = repr(Path(weights).expanduser().read_bytes()) + (
                "" if rescale else " as given"
            )
        if model.covariates is not None and measure == "auc":
            model.drop_covariates(train)
            recipe += " alone"
        elif model.covariates is not None:
            model.names = [f"{name} + covariates" for name in model.names]
        return self._replayed("score", MEASURES[measure](model), trait, measure, recipe)

    def validate(self, model: Regression, *, trait: str | None = None) -> Answers:
        """Ask for the R2 of each size of a regression. The same terms replay for nothing.

        Parameters
        ----------
        model : Regression
            From `stepwise` on the training rows.
        trait : str, optional
            Needed if the study has several.

        Returns
        -------
        Answers

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.simulate()
        >>> data.frame.assign(y=data.y).to_csv("table.csv", index=False)
        >>> study = th.Study.create("sizes", "table.csv", target="y")
        >>> study.validate(th.stepwise(study.train)).best
        2
        """
        return self._replayed("stepwise", R2(model.nested()), trait, model.terms)

    def _replayed(self, command: str, query: Query, trait: str | None, *inputs: Any) -> Answers:
        """Ask under a key that names the command. Its answers return while the data is the same."""
        train = self.training_rows(trait)
        key = replays.COMMAND + digest(command, repr((train.traits, inputs)))
        with self.budget.ledger.transaction() as ledger:
            format_1.adopt_replay(ledger, key, command, train, *inputs)
        return self.guard.query(query, trait=trait, replay=key)

    def __repr__(self) -> str:
        """Name the folder, and tell what has been spent."""
        return f"Study({str(self.folder)!r}, {self.budget!r})"


def _guard(file: StudyFile, folder: Path, budget: Budget, analyst: str | None) -> Thresholdout:
    """Read a study's files, and guard its holdout. A study of format 1 is saved as format 2."""
    data = file.read()
    if file.format_1 is not None:
        train, holdout = format_1.study_split(data, file.format_1, folder)
    elif file.spot_check is not None and file.spot_check.agrees(data, file.account):
        train, holdout = _sides(data, data.split(file.share, seed=file.seed)[1], budget)
    else:
        raise LedgerError(
            f"the files of {folder} have changed: the same people have other values in "
            "the same columns; if that is meant, run thresholdout study on it again"
        )
    guard = Thresholdout(train, holdout, budget, analyst=analyst)
    if file.format_1 is not None:
        _save(file, folder, train)
    return guard


def _roster(budget: Budget) -> Roster | None:
    """Return an account's people, to read."""
    with budget.ledger.transaction() as ledger:
        return None if ledger.version == 1 else Roster.load(ledger)


def _split_of(ledger: Path | None) -> tuple[float, int] | None:
    """Return the share and the seed of the study that last used a ledger."""
    roster = _roster(Budget(ledger=ledger)) if ledger is not None and ledger.exists() else None
    return None if roster is None else roster.split


def _open_account(file: StudyFile) -> Budget:
    if not file.ledger.exists():
        raise LedgerError(
            f"{file.ledger} is missing, and a new one would restart the account; if it has moved, "
            "run thresholdout study again with --ledger"
        )
    budget = Budget(ledger=file.ledger)
    roster = _roster(budget)
    if file.format_1 is None and (roster is None or roster.account_id != file.account):
        raise LedgerError(
            f"{file.ledger} holds another account than the study's, and would restart it"
        )
    return budget


def _current_file(folder: Path, ledger: Path | None) -> StudyFile:
    """Return an existing study's file in the present format, with its ledger where it is now."""
    file = StudyFile.load(folder)
    if ledger is not None and ledger != file.ledger and ledger.exists():
        if file.ledger.exists():
            raise LedgerError(
                f"{folder} keeps its account in {file.ledger}, and cannot change to another"
            )
        file = file._replace(ledger=ledger)
    budget = _open_account(file)
    if file.format_1 is None:
        return file
    _guard(file, folder, budget, None).release()
    return StudyFile.load(folder)


def _save(file: StudyFile, folder: Path, train: Dataset) -> None:
    with Budget(ledger=file.ledger).ledger.transaction() as ledger:
        roster = Roster.load(ledger)
        assert roster is not None
        roster.split, account = (file.share, file.seed), roster.account_id
    file._replace(account=account, spot_check=SpotCheck.of(train, account)).save(folder)


def _sides(data: Dataset, default: Dataset, budget: Budget) -> tuple[Dataset, Dataset]:
    """Split by the account: those whom it knows keep their side, and the rest go by `default`."""
    held = default.samples.mask()[data.rows]
    if roster := _roster(budget):
        known = roster.sides([Sketch(data)])
        was_held, was_trained = (_with_groups(known == side, data) for side in (HELD, TRAINED))
        # A new group that has people from both sides goes by default, and the guard refuses it.
        held = np.where(was_held == was_trained, held, was_held)
    return data.split(holdout=held)


def _with_groups(rows: Flags, data: Dataset) -> Flags:
    """Extend a mask to the whole of each group that it touches."""
    groups = data.samples.groups
    return (
        rows if groups is None else np.asarray((np.bincount(groups.codes, rows) > 0)[groups.codes])
    )
