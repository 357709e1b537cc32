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
from . import format_1
from .budget import Budget, Limit
from .digests import Digests
from .errors import LedgerError
from .people import HELD, TRAINED, Roster
from .results import Answers
from .study_file import LEDGER, StudyFile, Witness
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
        if existed := cls.exists(home):
            file = _current_file(home, path)
            if share not in (None, file.share) or seed not in (None, file.seed):
                raise ValueError(
                    f"{folder} holds out {file.share:g} with seed {file.seed}, and its split is "
                    "fixed"
                )
            file = file._replace(files=sources[0], options=sources[1])
        else:
            file = StudyFile(*sources, share or 0.5, seed or 0, path or home / LEDGER)
        data = file.read()
        default = data.split(file.share, seed=file.seed)

        home.mkdir(parents=True, exist_ok=True)
        budget = Budget(overfits, queries, ledger=file.ledger)
        # A split that is asked of an account from elsewhere is checked against it, and not mended.
        is_asked = not existed and (share is not None or seed is not None)
        train, held = default if is_asked else _sides(data, default[1], budget)
        Thresholdout(train, held, budget).release()
        if path is not None and path != file.ledger:
            shutil.move(file.ledger, path)
        _save(file._replace(ledger=path or file.ledger), home, train)
        return cls(home)

    @cached_property
    def _opened(self) -> tuple[Thresholdout, Digests]:
        """The guard, and the digests of its holdout. The files are read when this is first used."""
        file = self._file
        data = file.read()
        if file.format_1 is not None:
            train, holdout = format_1.study_split(data, file.format_1, self.folder)
        elif file.witness is not None and file.witness.agrees(data, file.account):
            train, holdout = _sides(data, data.split(file.share, seed=file.seed)[1], self.budget)
        else:
            raise LedgerError(
                f"the files of {self.folder} have changed: the same people have other values in "
                "the same columns; if that is meant, run thresholdout study on it again"
            )
        guard = Thresholdout(train, holdout, self.budget, analyst=self._analyst)
        if file.format_1 is not None:
            _save(file, self.folder, train)
        return guard, Digests(holdout)

    @property
    def guard(self) -> Thresholdout:
        """The guard of the holdout, on the study's account."""
        return self._opened[0]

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
        """Ask under a key made of all that the answers depend on.

        The order of rows sets the folds.
        """
        train = self.training_rows(trait)
        order = train.rows if train.ids is None else "\0".join(train.ids.tolist())
        key = digest(
            command,
            repr((train.traits, inputs)),
            Digests(train).everything,
            order,
            self._opened[1].everything,
        )
        with self.budget.ledger.transaction() as ledger:
            format_1.adopt_reply(ledger, key, command, train, *inputs)
        return self.guard.query(query, trait=trait, replay=key)

    def __repr__(self) -> str:
        """Name the folder, and tell what has been spent."""
        return f"Study({str(self.folder)!r}, {self.budget!r})"


def _account_id(budget: Budget) -> str | None:
    with budget.ledger.transaction() as ledger:
        roster = None if ledger.version == 1 else Roster.load(ledger)
    return None if roster is None else roster.account_id


def _open_account(file: StudyFile) -> Budget:
    if not file.ledger.exists():
        raise LedgerError(
            f"{file.ledger} is missing, and a new one would restart the account; if it has moved, "
            "run thresholdout study again with --ledger"
        )
    budget = Budget(ledger=file.ledger)
    if file.format_1 is None and _account_id(budget) != file.account:
        raise LedgerError(
            f"{file.ledger} holds another account than the study's, and would restart it"
        )
    return budget


def _current_file(folder: Path, ledger: Path | None) -> StudyFile:
    """Return an existing study's file in the present format, with its ledger where it is now."""
    file = StudyFile.load(folder)
    if file.format_1 is not None:
        Study(folder).guard.release()
        file = StudyFile.load(folder)
    if ledger is not None and ledger != file.ledger and ledger.exists():
        if file.ledger.exists():
            raise LedgerError(
                f"{folder} keeps its account in {file.ledger}, and cannot change to another"
            )
        file = file._replace(ledger=ledger)
    _open_account(file)
    return file


def _save(file: StudyFile, folder: Path, train: Dataset) -> None:
    account = _account_id(Budget(ledger=file.ledger))
    assert account is not None
    file._replace(account=account, witness=Witness.of(train, account)).save(folder)


def _sides(data: Dataset, default: Dataset, budget: Budget) -> tuple[Dataset, Dataset]:
    """Split by the account: those whom it knows keep their side, and the rest go by `default`."""
    held = default.samples.mask()[data.rows]
    with budget.ledger.transaction() as ledger:
        if ledger.version > 1 and (roster := Roster.load(ledger)):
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
