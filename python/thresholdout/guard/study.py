"""The `Study`: a folder that keeps a split of some files, and the account of its holdout."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..data.dataset import Dataset
from ..data.vectors import is_text
from ..io.formats import PathLike, is_genotypes
from ..io.write import STUDY_FILE, id_columns, write_table
from ..queries.losses import R2
from ..queries.measure import Measure
from ..queries.score_report import ScoreReport
from ..stats.regression import Regression
from ..stats.scores import Score
from ..stats.screen import Screen
from ..stats.screens import Screens, screen_with
from ..structure.components import DEFAULT_COMPONENTS, Components, without_components
from ..structure.structure import Structure
from ..support.caching import cached_property
from ..support.checks import fraction, whole_number
from ..support.hashing import digest
from ..support.progress import showing
from ..support.text import counted
from . import format_1, replays
from .budget import Budget, Limit
from .choice import Choice
from .pairing import paired
from .results import Answers
from .study_file import LEDGER, Inputs, StudyFile
from .study_scores import MeasureName, Scores
from .study_sides import (
    Sides,
    current_file,
    deal,
    enrol,
    read_sides,
    require_accounts,
    roster_of,
    structure_of,
)
from .thresholdout import Thresholdout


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
        self.budget.files.update(self._file.files())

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
        maf: float | None = None,
        geno: float | None = None,
        hwe: float | None = None,
        mixed: bool | None = None,
        pcs: int | None = None,
        holdout_files: PathLike | Sequence[PathLike] | None = None,
        holdout_options: Mapping[str, Any] | None = None,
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
        maf, geno, hwe : float, optional
            As for `Dataset.filter`, on the training rows.
        mixed, pcs : bool, int, optional
            Whether to use the mixed model, and how many principal components to add to the
            covariates. A new study of genotypes has True and 10, or with `mixed=False` none. One
            that exists keeps its own.
        holdout_files : path or list of paths, optional
            A second cohort, to be the holdout. All of `files` is then for training.
        holdout_options : dict, optional
            The options of `read` in which that cohort differs, such as its `target`.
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
        Dataset(1,000 rows x 9 columns, target 'y', 1 covariate)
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
        if holdout_files is not None and (holdout is not None or labels is not None):
            raise ValueError("a second cohort is the holdout, so leave out a share and labels")
        if holdout_files is None and holdout_options:
            raise ValueError("the holdout's own options are for a second cohort, so name its files")
        inputs, filters = (
            Inputs.of(files or labels, options),
            {"maf": maf, "geno": geno, "hwe": hwe},
        )
        earlier = current_file(home, path) if cls.exists(home) else None
        roster = roster_of(path)
        kept = earlier.split if earlier else None if roster is None else roster.split
        usual = kept or (0.5 if labels is holdout_files is None else 1.0, 0.0, 0)
        split = dict(zip(("holdout", "reserve", "seed"), usual, strict=True)) | asked
        file = StudyFile(
            inputs,
            share=split["holdout"],
            seed=int(split["seed"]),
            ledger=earlier.ledger if earlier else path or home / LEDGER,
            reserve=split["reserve"],
            labels=labels is not None,
            cohort=inputs.of_cohort(holdout_files, holdout_options or {})
            if holdout_files
            else None,
            filters={name: limit for name, limit in filters.items() if limit is not None},
        )
        if kept and labels is None and (file.share == 1) != bool(holdout_files):
            raise ValueError(
                f"{folder} was set up {'with' if file.share == 1 else 'without'} a second cohort "
                "as its holdout, and that is fixed"
            )
        if earlier and file.split != earlier.split:
            raise ValueError(
                f"{folder} holds out {earlier.share:g} and reserves {earlier.reserve:g} with seed "
                f"{earlier.seed}, and its split is fixed: leave out --holdout, --reserve and --seed"
            )
        data = file.read()
        for role, has in (("target", bool(data.traits)), ("groups", data.groups is not None)):
            if earlier and role in earlier.inputs.options and not has:
                raise ValueError(f"{folder} was set up with --{role}, so give that again")
        if earlier and mixed is None:
            file = file._replace(mixed=earlier.mixed, pcs=earlier.pcs)
        elif mixed or (mixed is None and is_genotypes(inputs.files[0])):
            # A target of several classes has no mixed model.
            is_linear = not (data.traits and is_text(data.y)) or len(np.setdiff1d(data.y, "")) <= 2
            file = file._replace(mixed=mixed or is_linear, pcs=DEFAULT_COMPONENTS)
        if pcs is not None:
            file = file._replace(pcs=whole_number(pcs, "pcs"))
        if (file.mixed or file.pcs) and not is_genotypes(inputs.files[0]):
            raise ValueError("a mixed model and components are for a study of genotypes")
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
        return self._guard_of(self._sides.holdout, self.budget)

    @showing("Adjusting for ancestry")
    def _guard_of(self, holdout: Dataset, budget: Budget) -> Thresholdout:
        train, structure = self._sides.train, self._structure
        if train is not None and structure is not None:
            train, holdout = structure.adjusted(train), structure.adjusted(holdout)
        mixed = self._mixed is not None
        return Thresholdout(
            train, holdout, budget, analyst=self._analyst, mixed=mixed, _structure=structure
        )

    @cached_property
    def _structure(self) -> Structure | None:
        """The training rows' ancestry, which the folder keeps, if the study allows for that."""
        if self._sides.train is None or not (self._file.mixed or self._file.pcs):
            return None
        structure = structure_of(self._sides, self._file.pcs, self.folder)
        return structure if structure.can_adjust() else None

    @property
    def _mixed(self) -> Structure | None:
        return self._structure if self._file.mixed else None

    @cached_property
    def reserved(self) -> Thresholdout | None:
        """The guard of the reserved shard, if there is one. It has an account of its own."""
        if (reserved := self._sides.reserved) is None:
            return None
        budget = Budget(ledger=self._file.reserved_ledger)
        budget.files.update(self.budget.files)
        return self._guard_of(reserved, budget)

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
        if self._file.cohort is not None:
            lines[1] += "".join(
                f", {count:,} left out ({why})" for why, count in holdout.dropped.items()
            )
            lines += [f"  {line}" for line in (*holdout.notes, paired(train, holdout).matching)]
        if reserved is not None:
            lines.append(f"Reserved: {len(reserved):,} rows")
        if (structure := self._structure) is not None:
            allowed = counted(structure.count, "principal component")
            lines.append(
                f"Ancestry and relatives: {allowed}{' and a mixed model' * self._file.mixed}"
            )
        return "\n".join(lines)

    def write_training_ids(self, path: PathLike) -> None:
        """Write the FID and IID of each training row, for `plink2 --keep` and LDpred.

        Parameters
        ----------
        path : path
            It has tabs, and no header. People who have no FID get 0.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> th.Study.create("kept", "cohort.bed").write_training_ids("training.txt")
        """
        *families, people = id_columns(self._sides.train or self.train).values()
        columns = {"FID": families[0] if families else np.zeros(len(people)), "IID": people}
        write_table(path, columns, self.budget.files, for_plink=True, with_header=False)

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
        with self.budget.ledger.transaction() as ledger:
            if ledger.has_open_leaderboard():
                raise ValueError(
                    "the leaderboard needs this study's one final figure; close it, with "
                    "thresholdout leaderboard --close"
                )
        return (self.reserved or self.guard).final(measure, trait=trait, replay=replays.COMMAND)

    @property
    def train(self) -> Dataset:
        """The training rows, which are free to look at. `guard.train` has any components too."""
        return without_components(self.guard.train)

    def training_rows(self, trait: str | None = None) -> Dataset:
        """Return the training rows that have a trait, with that as the target, and any components.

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
        return self.guard.train.trait(trait or 0)

    def screen(self, trait: str | None = None) -> Screen | Screens:
        """Screen the training rows, with the study's components and mixed model.

        Parameters
        ----------
        trait : str, optional
            One of several; by default all.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> len(th.Study.create("screened", "cohort.bed").screen())
        2200
        """
        rows = self.guard.train if trait is None else self.training_rows(trait)
        return screen_with(rows, self._mixed)

    def pca(self, count: int | None = None) -> Components:
        """Return principal components of the training rows, which the folder keeps.

        Parameters
        ----------
        count : int, optional
            By default as many as the study adjusts for, or else 10.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> th.Study.create("axes", "cohort.bed").pca().scores.shape[1]
        10
        """
        count = (self._file.pcs or DEFAULT_COMPONENTS) if count is None else count
        return structure_of(self._sides._replace(train=self.train), 0, self.folder).components(
            count
        )

    def build_scores(self, *, trait: str | None = None, **options: Any) -> Scores:
        """Build polygenic scores on the training rows, for `judge` and `report`.

        Parameters
        ----------
        trait : str, optional
            Needed if the study has several.
        sizes : sequence of int, optional
            Build a score from each of these numbers of top columns; 10, 100 and 1000 by default.
        clump, p : bool, sequence of float
            Or clump and threshold, as `Screen.polygenic` does.
        summary : path, optional
            Clump and threshold these summary statistics, as `read_summary` reads them.
        weights, rescale : path, bool
            Or take the scores in this file, as `read_score` does.
        max_r2, kb : float, optional
            As for `Screen.top`, or for clumping.

        Returns
        -------
        Scores
            Its `model` is the `Score`.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> th.Study.create("built", "cohort.bed").build_scores(p=[1e-5, 1]).model.names
        ['p_1e-05', 'p_1']
        """
        scores = Scores.build(self.training_rows(trait), trait, self._mixed, **options)
        self.budget.files.update(scores.model.files)
        return scores

    def judge(
        self, scores: Scores, measure: MeasureName | None = None, *, select: bool = False
    ) -> Answers | Choice:
        """Judge polygenic scores on the holdout. Unchanged inputs replay for nothing.

        An AUC is of the score alone. The other measures judge a prediction of the target, which
        has the covariates in it, and then its name says so.

        Parameters
        ----------
        scores : Scores
            From `build_scores`.
        measure : {"r2", "auc", "accuracy", "mse"}, optional
            By default "r2"; "auc" for a binary trait without groups.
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
        >>> study = th.Study.create("scores", "table.csv", target="y")
        >>> study.judge(study.build_scores(sizes=[1, 2]), select=True).name
        'top_2'
        """
        query, *inputs = scores.measured(measure)
        return self._replayed("score", query, scores.trait, select, *inputs)

    def report(
        self,
        scores: Scores,
        measure: Literal["r2", "auc"] | None = None,
        *,
        prevalence: float | None = None,
        final: bool = False,
    ) -> tuple[Score, Answers]:
        """Choose the best score on the holdout, and return it with its `ScoreReport`.

        Parameters
        ----------
        scores : Scores
            From `build_scores`.
        measure, prevalence : optional
            As for `ScoreReport`.
        final : bool
            Give the report exactly, as `final` does. It needs a reserved shard.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> study = th.Study.create("reported", "cohort.bed", covariates="cohort.cov", reserve=0.2)
        >>> best, report = study.report(study.build_scores(clump=True), final=True)
        >>> report.names.tolist()
        ['R2, covariates', 'R2, score', 'R2, both', 'R2, increment']
        """
        if final and self.reserved is None:
            raise ValueError(
                "a final report needs reserved rows, and this study was made without --reserve; "
                "--report gives the same figures from the holdout, with noise"
            )
        measure, best = measure or scores.usual_measure, scores.model.one(0)
        # What a report refuses, it must refuse before the choice is paid for.
        ScoreReport(best, measure, prevalence=prevalence).require_suitable(scores.response)
        if len(scores.model.names) > 1:
            choice = self.judge(scores, measure, select=True)
            assert isinstance(choice, Choice)
            best = scores.model.one(choice.index or 0)
        query = ScoreReport(best, measure, prevalence=prevalence)
        return best, (self.final if final else self.query)(query, trait=scores.trait)

    def write_scores(self, score: Score, path: PathLike) -> None:
        """Write the scores of the people on every side, as `Score.write_scores` does.

        Parameters
        ----------
        score : Score
            Such as `report` returns.
        path : path
            Commas for .csv, and else tabs.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> study = th.Study.create("people", "cohort.bed")
        >>> study.write_scores(study.build_scores().model, "scores.tsv")
        """
        tables = [score.table_of(side) for side in self._sides if side is not None]
        # Of two cohorts, only one may have FIDs.
        titles = max(tables, key=len)
        columns = {
            title: np.concatenate(
                [own.get(title, np.full(len(own[score.names[0]]), "0")) for own in tables]
            )
            for title in titles
        }
        write_table(path, columns, (*self.budget.files, *score.files))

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
