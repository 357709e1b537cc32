"""The `Study`: a folder that keeps a split of some files, and the account of its holdout."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..data.dataset import Dataset
from ..data.response import Response
from ..io.read import PathLike
from ..io.write import STUDY_FILE, write_table
from ..queries.auc import AUC
from ..queries.classes import Accuracy
from ..queries.losses import R2, SquaredError
from ..queries.measure import Measure
from ..stats.polygenic import read_score
from ..stats.regression import Regression
from ..stats.screen import screen_one
from ..support.caching import cached_property
from ..support.checks import fraction, whole_number
from ..support.hashing import digest
from . import format_1, replays
from .budget import Budget, Limit
from .choice import Choice
from .results import Answers
from .study_file import LEDGER, StudyFile
from .study_sides import Sides, current_file, deal, enrol, read_sides, require_accounts, roster_of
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
        require_accounts(self._file)
        self.budget = Budget(ledger=self._file.ledger)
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
        files: PathLike | Sequence[PathLike] | None = None,
        *,
        labels: PathLike | None = None,
        holdout: float | None = None,
        reserve: float | None = None,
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
        labels : path
            In place of `files`, a table of ids and labels, by which to judge `Predictions`. None of
            its rows is for training, unless `holdout` is given.
        holdout, reserve, seed : optional
            As for `Dataset.split`: 0.5, none and 0 by default. A study's own cannot change.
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
        if (files is None) == (labels is None):
            raise ValueError("a study needs either files of data or a file of labels")
        asked = {
            name: check(given, name)
            for name, check, given in (
                ("holdout", fraction, holdout),
                ("reserve", fraction, reserve),
                ("seed", whole_number, seed),
            )
            if given is not None
        }
        sources = StudyFile.sources(files or labels, options)
        earlier = current_file(home, path) if cls.exists(home) else None
        roster = roster_of(path)
        kept = earlier.split if earlier else None if roster is None else roster.split
        usual = kept or (0.5 if labels is None else 1.0, 0.0, 0)
        split = dict(zip(("holdout", "reserve", "seed"), usual, strict=True)) | asked
        file = StudyFile(
            *sources,
            share=split["holdout"],
            seed=int(split["seed"]),
            ledger=earlier.ledger if earlier else path or home / LEDGER,
            reserve=split["reserve"],
            labels=labels is not None,
        )
        if earlier and file.split != earlier.split:
            raise ValueError(
                f"{folder} holds out {earlier.share:g} and reserves {earlier.reserve:g} with seed "
                f"{earlier.seed}, and its split is fixed"
            )
        data = file.read()
        for role, has in (("target", bool(data.traits)), ("groups", data.groups is not None)):
            if earlier and role in earlier.options and not has:
                raise ValueError(f"{folder} was set up with --{role}, so give that again")
        # Another split than the account's own is checked against it, and not mended.
        sides = deal(data, file, by_account=file.split == usual)
        home.mkdir(parents=True, exist_ok=True)
        enrol(sides, file, home, Budget(overfits, queries, ledger=file.ledger), move_to=path)
        return cls(home)

    @cached_property
    def _sides(self) -> Sides:
        return read_sides(self._file, self.folder)

    @cached_property
    def guard(self) -> Thresholdout:
        """The guard of the holdout, on the study's account. Its first use reads the files."""
        train, holdout, _ = self._sides
        return Thresholdout(train, holdout, self.budget, analyst=self._analyst)

    @cached_property
    def reserved(self) -> Thresholdout | None:
        """The guard of the reserved shard, if there is one. It has an account of its own."""
        train, _, reserved = self._sides
        if reserved is None:
            return None
        budget = Budget(ledger=self._file.reserved_ledger)
        budget.files.update(self.budget.files)
        return Thresholdout(train, reserved, budget, analyst=self._analyst)

    def summary(self) -> str:
        """Return the size of each side as text, with what the files' readers left out.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate().frame.to_csv("table.csv", index=False)
        >>> print(th.Study.create("shown", "table.csv", target="x0", reserve=0.2).summary())
        Training: Dataset(600 rows x 9 columns, target 'x0')
        Holdout: 1,000 rows
        Reserved: 400 rows
        """
        train, holdout, reserved = self._sides
        lines = (
            [f"Holdout: {holdout}"]
            if train is None
            else [f"Training: {train}", f"Holdout: {len(holdout):,} rows"]
        )
        return "\n".join(
            lines if reserved is None else [*lines, f"Reserved: {len(reserved):,} rows"]
        )

    def write_sides(self, path: PathLike) -> None:
        """Write each row's id and side: "training", "holdout" or "reserved". It tells no label.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate().frame.to_csv("table.csv", index=False)
        >>> th.Study.create("listed", "table.csv", target="x0").write_sides("sides.csv")
        """
        named = zip(("training", "holdout", "reserved"), self._sides, strict=True)
        parts = {side: part for side, part in named if part is not None}
        order = np.argsort(np.concatenate([part.rows for part in parts.values()]))
        ids = np.concatenate(
            [part.rows if part.ids is None else part.ids for part in parts.values()]
        )
        sides = np.repeat(list(parts), [len(part) for part in parts.values()])
        write_table(path, {"id": ids[order], "side": sides[order]}, self.budget.files)

    def select(self, measure: Measure, *, trait: str | None = None) -> Choice:
        """Call `select` on the holdout. The same measure of the same models replays for nothing.

        Parameters
        ----------
        measure, trait
            As for `Thresholdout.select`.

        Examples
        --------
        >>> import pandas as pd
        >>> import thresholdout as th
        >>> pd.DataFrame({"id": range(400), "y": [0, 0, 0, 1] * 100}).to_csv("y.csv", index=False)
        >>> study = th.Study.create("contest", labels="y.csv", reserve=0.3)
        >>> models = {"no": th.Predictions([0] * 400), "yes": th.Predictions([1] * 400)}
        >>> study.select(th.Accuracy(models)).name
        'no'
        """
        return self.guard.select(measure, trait=trait, replay=replays.COMMAND)

    def query(self, measure: Measure, *, trait: str | None = None) -> Answers:
        """Call `query` on the holdout. The same measure of the same models replays for nothing.

        Parameters
        ----------
        measure, trait
            As for `Thresholdout.query`.

        Examples
        --------
        >>> import pandas as pd
        >>> import thresholdout as th
        >>> pd.DataFrame({"id": range(400), "y": [0, 0, 0, 1] * 100}).to_csv("y.csv", index=False)
        >>> study = th.Study.create("asked", labels="y.csv")
        >>> bool(study.query(th.Accuracy(th.Predictions([0] * 400))).low[0] > 0.6)
        True
        """
        return self.guard.query(measure, trait=trait, replay=replays.COMMAND)

    def final(self, measure: Measure, *, trait: str | None = None) -> Answers:
        """Call `final` on the reserved shard, or else on the holdout. Only a replay can follow it.

        Parameters
        ----------
        measure, trait
            As for `Thresholdout.final`.

        Examples
        --------
        >>> import pandas as pd
        >>> import thresholdout as th
        >>> pd.DataFrame({"id": range(400), "y": [0, 0, 0, 1] * 100}).to_csv("y.csv", index=False)
        >>> study = th.Study.create("ended", labels="y.csv")
        >>> float(study.final(th.Accuracy(th.Predictions([0] * 400))))
        0.75
        """
        return (self.reserved or self.guard).final(measure, trait=trait, replay=replays.COMMAND)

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
        select: bool = False,
    ) -> Answers | Choice:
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
        select : bool
            Tell only of the best score, which costs far less.

        Returns
        -------
        Answers, or with `select` a Choice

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
        return self._replayed("score", MEASURES[measure](model), trait, select, measure, recipe)

    def validate(
        self, model: Regression, *, trait: str | None = None, select: bool = False
    ) -> Answers | Choice:
        """Ask for the R2 of each size of a regression. The same terms replay for nothing.

        Parameters
        ----------
        model : Regression
            From `stepwise` on the training rows.
        trait : str, optional
            Needed if the study has several.
        select : bool
            Tell only of the best size, which costs far less.

        Returns
        -------
        Answers, or with `select` a Choice

        Examples
        --------
        >>> import thresholdout as th
        >>> data = th.simulate()
        >>> data.frame.assign(y=data.y).to_csv("table.csv", index=False)
        >>> study = th.Study.create("sizes", "table.csv", target="y")
        >>> study.validate(th.stepwise(study.train)).best
        2
        """
        return self._replayed("stepwise", R2(model.nested()), trait, select, model.terms)

    def _replayed(
        self, command: str, query: Measure, trait: str | None, select: bool, *inputs: Any
    ) -> Answers | Choice:
        """Ask under a key that names the command. Its answers return while the data is the same."""
        train = self.training_rows(trait)
        key = replays.COMMAND + digest(command, repr((train.traits, inputs)))
        if select:
            return self.guard.select(query, trait=trait, replay=f"{key} select")
        with self.budget.ledger.transaction() as ledger:
            format_1.adopt_replay(ledger, key, command, train, *inputs)
        return self.guard.query(query, trait=trait, replay=key)

    def __repr__(self) -> str:
        """Name the folder, and tell what has been spent."""
        return f"Study({str(self.folder)!r}, {self.budget!r})"
