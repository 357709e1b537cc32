"""The `Screen`: each column's test against one target, and selections from them."""

import math
import os
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.dataset import Dataset
from ..data.names import Names
from ..data.preprocessor import Training
from ..data.variants import Sites, Variants
from ..io.ssf import ssf_table
from ..io.write import write_table
from ..structure.linkage import DEFAULT_KB, Clumping, thinned
from ..structure.structure import Structure
from ..support.arrays import Array, Flags, Floats, Indices
from ..support.caching import cached_property
from ..support.checks import fraction, number, probability, whole_number
from ..support.display import Display, displayed
from ..support.progress import showing
from ..support.text import counted, data_frame, listed
from .classes import has_classes
from .mixed_scan import MixedScan
from .polygenic import as_thresholds, fit_scores, sizes_at
from .recipes import DEFAULT_FOLDS, DEFAULT_P, DEFAULT_R2, Step, recipe_nats
from .scan import Scan, scan
from .scores import Chosen, Score

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

# The fields that depend on the target.
STATISTICS = ("effect", "se", "t", "p", "log10_p", "n", "log_odds", "log_odds_se")
GENOME_WIDE = 5e-8


def screen_one(data: Dataset, structure: Structure | None = None) -> "Screen":
    """Screen data that has one trait."""
    (found,) = screens_of(Training.fit(data, "screen"), structure)
    return found


def screens_of(train: Training, structure: Structure | None = None) -> "list[Screen]":
    """Screen each trait of rows that are free; given their structure, by a mixed model."""
    if structure is None:
        return [Screen(own) for own in scan(train)]
    views = train.each_trait()
    if any(map(has_classes, views)):
        raise ValueError("a mixed model needs a target of numbers, or of two labels")
    return [Screen(MixedScan(view, structure, structure.residuals(view))) for view in views]


@displayed
class Screen:
    """The result of `screen`: arrays with one entry a column.

    A column that was skipped has NaN, and is never ranked. A screen can stand wherever columns are
    wanted, as in `guard.confirm` or `X[:, found.top(9)]`. For a target of several classes, `f` and
    `p` test them all; `effect`, `se`, `t` and `r` are of the class `label` against the rest.

    Attributes
    ----------
    trait : str
        The name of the target.
    rows : int
        The number of rows that have it.
    heritability : float or None
        Under a mixed model, the share of the variance after the covariates that the variants
        explain. For a binary trait it is on the observed scale.
    dropped_covariates : list of str
        The covariates that were redundant.

    Examples
    --------
    >>> import thresholdout as th
    >>> found = th.screen(th.simulate())
    >>> found.effect[:2].round().tolist(), bool(found.p[0] < 1e-100)
    ([1.0, 1.0], True)
    """

    def __init__(
        self,
        scan: Scan,
        chosen: Indices | None = None,
        steps: tuple[Step, ...] | None = (),
        leads: Indices | None = None,
    ) -> None:
        self._scan = scan
        self._chosen = chosen
        self._steps = steps  # the selections that led here; None once the user has picked
        self._leads = leads  # after clumping, each scanned column's lead, or -1
        self.trait, self.files = scan.trait, scan.files
        self.rows, self.heritability = scan.rows, scan.heritability
        self.dropped_covariates = scan.dropped

    @property
    def variants(self) -> Variants:
        """All the columns that were scanned, which `index` counts among."""
        return self._scan.variants

    def is_ranking_of(self, train: Dataset) -> bool:
        """Tell whether exactly these rows chose the columns, so that no holdout had a say."""
        kept = self._scan.kept
        return (
            kept is not None
            and self._steps is not None
            and kept.samples.origin is train.samples.origin
            and kept.design.width == train.shape[1]
            and np.array_equal(kept.data.rows, train.rows)
        )

    def _then(self, step: Step, chosen: Indices, leads: Indices | None = None) -> "Screen":
        steps = None if self._steps is None else (*self._steps, step)
        return Screen(self._scan, chosen, steps, self._leads if leads is None else leads)

    def _pick(self, values: Array) -> Array:
        return values if self._chosen is None else values[self._chosen]

    @property
    def index(self) -> Indices:
        """The column numbers."""
        return np.arange(len(self)) if self._chosen is None else self._chosen.copy()

    @cached_property
    def names(self) -> Array:
        """The column names."""
        return self.variants.of(self._chosen)

    @property
    def t(self) -> Floats:
        """The t statistic."""
        return self._pick(self._scan.fit.t)

    @property
    def n(self) -> Indices:
        """The number of rows that the column was tested on."""
        return self._pick(self._scan.fit.n).astype(np.int64)

    @property
    def f(self) -> Floats:
        """The F statistic: of all classes if there are several, and else the square of `t`."""
        contrasts = self._scan.contrasts
        return self.t**2 if contrasts is None else self._pick(contrasts.f)

    @property
    def label(self) -> Array:
        """For a target of several classes, the one that stands out most."""
        if self._scan.contrasts is None:
            raise AttributeError("only a target of several classes has a label for each column")
        return self._pick(self._scan.contrasts.label)

    @property
    def _stored_per_copy(self) -> Floats:
        return self._pick(self._scan.stored_per_copy)

    @property
    def _total_degrees(self) -> Floats:
        """The trait's sum of squares after the covariates, over the variance of the errors."""
        return self._pick(self._scan.fit.degrees_of_freedom) + self.t**2

    @property
    def se(self) -> Floats:
        """The standard error of `effect`."""
        fit = self._scan.fit if self._chosen is None else self._scan.fit.at(self._chosen)
        return fit.se * self._stored_per_copy

    @property
    def effect(self) -> Floats:
        """The least-squares slope."""
        return self.t * self.se

    @property
    def is_binary(self) -> bool:
        """Whether the target has two labels."""
        return self._scan.higher is not None

    @cached_property
    def _logistic(self) -> Floats:
        if not self.is_binary:
            raise AttributeError("only a target of two labels has log odds")
        return self._scan.log_odds_of(self.index) * self._stored_per_copy[:, None]

    @property
    def log_odds(self) -> Floats:
        """For a binary target, the log odds ratio. Under separation it is Firth's."""
        return self._logistic[:, 0]

    @property
    def log_odds_se(self) -> Floats:
        """The standard error of `log_odds`."""
        return self._logistic[:, 1]

    @property
    def inflation(self) -> float:
        """The genomic inflation factor of the whole scan: its median chi-square over a null one."""
        if not len(log_p := self._tested_log_p()):
            return math.nan
        tail = max(math.exp(np.median(log_p)) / 2, np.finfo(float).tiny)
        return (NormalDist().inv_cdf(tail) / NormalDist().inv_cdf(0.25)) ** 2

    @property
    def r(self) -> Floats:
        """The correlation with the target, given the covariates."""
        return self.t / np.sqrt(self._total_degrees)

    @property
    def p(self) -> Floats:
        """The two-sided p: the classical one, unless the data puts that test in doubt."""
        return np.exp(self._log_p)

    @property
    def log10_p(self) -> Floats:
        """The logarithm of `p`, which does not underflow."""
        return self._log_p / math.log(10)

    @property
    def _log_p(self) -> Floats:
        return self._scan.log_p if self._chosen is None else self._scan.log_p_of(self._chosen)

    @property
    def mean(self) -> Floats:
        """The mean of the cells that are present."""
        return np.where(self.n > 0, self._pick(self._scan.fit.mean), np.nan) / self._stored_per_copy

    @property
    def missing(self) -> Floats:
        """The share of cells that are missing."""
        return 1 - self.n / self._pick(self._scan.eligible)

    @property
    def frequency(self) -> Floats:
        """For genotypes, the frequency of the counted allele."""
        return self._pick(self._scan.frequency)

    @property
    def allele(self) -> Array:
        """For genotypes, the counted allele: ALT, or the fifth column of a .bim."""
        if self.variants.sites is None:
            raise AttributeError("only data from a file of genotypes has alleles")
        return self.sites()["allele"]

    def sites(self) -> dict[str, Array]:
        """Return each variant's chromosome, position and alleles, if the columns have them."""
        fields = zip(Sites._fields, self.variants.sites or (), strict=False)
        return {field: Names(len(cells), cells).of(self._chosen) for field, cells in fields}

    @property
    def constant(self) -> Flags:
        """Whether the column has only one value."""
        return np.asarray(self._pick(self._scan.fit.varies) <= 0)

    @property
    def skipped(self) -> Array:
        """Why each column was not tested, or "" if it was."""
        fit = self._scan.fit
        reasons = {
            "all missing": self.n == 0,
            "constant": self.constant,
            "collinear with covariates": self._pick(fit.collinear),
            "too few rows": self._pick(fit.degrees_of_freedom) < 1,
            "target constant on its rows": np.isnan(self.t),
        }
        first = np.argmax([*reasons.values(), np.ones(len(self), bool)], axis=0)
        return np.asarray(np.array([*reasons, ""], object)[first])

    def top(
        self, count: int, *, max_r2: float | None = None, kb: float | None = DEFAULT_KB
    ) -> "Screen":
        """Return the most significant columns, in order.

        Parameters
        ----------
        count : int
            How many.
        max_r2 : float, optional
            Pass over a column whose squared correlation with one already taken is greater, as for
            variants in linkage.
        kb : float or None
            Variants with positions are compared only if they are closer than this. None compares
            all pairs, as for other columns, which takes time in the square of `count`.

        Returns
        -------
        Screen

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> sorted(found.top(2).names)
        ['x0', 'x1']
        """
        count = whole_number(count, "count")
        step = Step("top", {"count": count, "max_r2": max_r2, "kb": kb})
        if max_r2 is None:
            return self._then(step, self._ranked(count))
        design, max_r2 = self._scan.train.design, fraction(max_r2, "max_r2")
        if kb is None or self.variants.sites is None:
            return self._then(step, thinned(design, self._ranked(len(self)), count, max_r2))
        clumping, tried = Clumping(max_r2, number(kb, "kb", 0), phased=False), 4 * count
        while True:
            ranked = self._ranked(tried)
            leads = ranked[clumping.are_leads(design, ranked)]
            if len(leads) >= count or len(ranked) < tried:
                return self._then(step, leads[:count])
            tried *= 4

    @showing("Clumping")
    def clump(
        self,
        p: float = GENOME_WIDE,
        r2: float = DEFAULT_R2,
        kb: float = DEFAULT_KB,
        *,
        phased: bool = True,
    ) -> "Screen":
        """Return the lead variant of each locus, from the most significant on, as `plink2 --clump`.

        Parameters
        ----------
        p : float
            The greatest p of a lead.
        r2, kb : float
            A variant joins the strongest lead that is closer than `kb` and has a greater squared
            correlation with it than `r2`. One with a negative position is left out.
        phased : bool
            Correlate the likeliest haplotypes, as plink2 does; or else the counts of alleles.

        Returns
        -------
        Screen
            With `members`.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> loci = th.screen(th.read("cohort.bed")).clump()
        >>> len(loci) > 1, len(loci.members[0]) > 0
        (True, True)
        """
        if self.variants.sites is None:
            raise ValueError("clump needs the positions of variants; for others, use top(max_r2=)")
        clumping = Clumping(fraction(r2, "r2"), number(kb, "kb", 0), bool(phased))
        placed = np.zeros(self.variants.count, bool)
        placed[self.index] = (self.variants.positions[self.index] >= 0) & ~np.isnan(self.t)
        columns = np.flatnonzero(placed)
        strong = self._scan.log_p_of(columns) <= math.log(probability(p, "p"))
        count = int(np.count_nonzero(strong))
        ranked = np.append(self._scan.ranked(columns[strong], count), columns[~strong])
        ranks = clumping.leads(self._scan.train.design, ranked, count)
        leads = np.full(self.variants.count, -1)
        leads[ranked[ranks >= 0]] = ranked[ranks[ranks >= 0]]
        step = Step("clump", {"p": p, "r2": r2, "kb": kb, "phased": bool(phased)})
        return self._then(step, ranked[ranks == np.arange(len(ranked))], leads)

    @cached_property
    def members(self) -> "list[Screen]":
        """After `clump`, the other variants of each lead's locus, whatever their p."""
        if self._leads is None:
            raise AttributeError("only the result of clump has members")
        others = np.flatnonzero(self._leads != np.arange(len(self._leads)))
        others = others[np.argsort(self._leads[others], kind="stable")]
        ends = (
            np.searchsorted(self._leads[others], self.index, side) for side in ("left", "right")
        )
        return [Screen(self._scan, others[a:b], None) for a, b in zip(*ends, strict=True)]

    def select(self, columns: Any) -> "Screen":
        """Return the results of columns that you pick, in that order.

        Such a list may have seen the holdout, so `confirm` gives it less power than one from `top`.

        Parameters
        ----------
        columns : names, numbers or mask
            Among all that were scanned.

        Returns
        -------
        Screen

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.select(["x7", "x0"]).index.tolist()
        [7, 0]
        """
        return Screen(self._scan, self.variants.resolve(columns), None)

    def _ranked(self, count: int) -> Indices:
        return self._scan.ranked(self.index, count)

    def bonferroni(self, alpha: float = 0.05) -> "Screen":
        """Return the columns with p at most `alpha` over the number of all columns tested.

        Parameters
        ----------
        alpha : float
            The chance of any false discovery.

        Returns
        -------
        Screen

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> len(found.bonferroni(0.01))
        2
        """
        log_p = math.log(fraction(alpha, "alpha") / max(len(self._tested_log_p()), 1))
        return self._at_most(log_p, Step("bonferroni", {"alpha": alpha}))

    def benjamini_hochberg(self, alpha: float = 0.05) -> "Screen":
        """Return the columns that hold the false discovery rate among all columns tested.

        Parameters
        ----------
        alpha : float
            The false discovery rate.

        Returns
        -------
        Screen

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> len(found.benjamini_hochberg(0.01))
        2
        """
        ordered = np.sort(self._tested_log_p())
        line = np.log(
            fraction(alpha, "alpha") * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)
        )
        log_p = ordered[ordered <= line].max(initial=-np.inf)
        return self._at_most(log_p, Step("benjamini_hochberg", {"alpha": alpha}))

    def _tested_log_p(self) -> Floats:
        return np.asarray(self._scan.log_p[~np.isnan(self._scan.log_p)])

    def _at_most(self, log_p: float, step: Step) -> "Screen":
        return self._then(step, self._ranked(int(np.count_nonzero(self._log_p <= log_p))))

    def score(
        self,
        sizes: Any = None,
        *,
        max_r2: float | None = None,
        kb: float | None = DEFAULT_KB,
        folds: int = DEFAULT_FOLDS,
    ) -> Score:
        """Build polygenic scores: sums of the top columns, each weighted by its effect.

        The effects of columns that were picked for their size are too large. So the screen is
        redone in folds, and the out-of-fold scores set the scale, and a guard's guess.

        Parameters
        ----------
        sizes : int or sequence of int, optional
            The number of columns in each score; by default all of this screen's.
        max_r2, kb : float, optional
            As for `top`.
        folds : int
            The number of folds.

        Returns
        -------
        Score
            A `Linear` that predicts the target, and can `write` its weights.

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.score([2, 5]).names
        ['top_2', 'top_5']
        """
        wanted = [
            whole_number(size, "a size")
            for size in np.atleast_1d(len(self) if sizes is None else sizes).tolist()
        ]
        if not wanted:
            raise ValueError("the list of sizes is empty")

        names = {f"top_{size}": size for size in wanted}
        shared = {"max_r2": max_r2, "kb": kb, "folds": folds}
        return self._scores(
            {name: Step("score", {"count": size, **shared}) for name, size in names.items()},
            lambda found: (found.top(max(wanted), max_r2=max_r2, kb=kb), list(names.values())),
            folds,
            single=np.ndim(sizes) == 0,
        )

    def polygenic(
        self,
        p: Any = DEFAULT_P,
        *,
        r2: float = DEFAULT_R2,
        kb: float = DEFAULT_KB,
        folds: int = DEFAULT_FOLDS,
    ) -> Score:
        """Clump and threshold: for each p, a score of the leads that reach it.

        Parameters
        ----------
        p : float or sequence of float
            The thresholds; by default ten, from 5e-8 to 1.
        r2, kb : float
            As for `clump`.
        folds : int
            As for `score`.

        Returns
        -------
        Score
            To choose among them, pass it to `Thresholdout.select` in a measure.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> th.screen(th.read("cohort.bed")).polygenic([5e-8, 0.05]).names
        ['p_5e-08', 'p_0.05']
        """
        thresholds, shared = as_thresholds(p), {"r2": r2, "kb": kb, "folds": folds}

        def leads(found: Screen) -> tuple[Screen, list[int]]:
            loci = found.clump(max(thresholds.values()), r2, kb)
            return loci, sizes_at(loci.log10_p * math.log(10), list(thresholds.values()))

        steps = {name: Step("polygenic", {"p": own, **shared}) for name, own in thresholds.items()}
        return self._scores(steps, leads, folds, single=np.ndim(p) == 0)

    @showing("Building scores")
    def _scores(
        self,
        last_steps: dict[str, Step],
        rank: "Callable[[Screen], tuple[Screen, list[int]]]",
        folds: int,
        *,
        single: bool,
    ) -> Score:
        """Build a score by each name, from as many of the ranked columns as `rank` gives it."""

        def chosen(found: Screen) -> Chosen:
            top, sizes = rank(found)
            # A score weighs the cells as they are stored.
            stored = self._scan.stored_per_copy[top.index]
            return Chosen(top.index, top.effect / stored, top.mean * stored, sizes)

        def again(rows: Training) -> Chosen:
            found = Screen(self._scan.again(rows))
            for method, arguments in self._steps or ():
                found = getattr(found, method)(**arguments)
            return chosen(found)

        train = self._scan.train
        score = fit_scores(train, chosen(self), again, list(last_steps), folds)
        score.single = single
        if self._steps is not None:
            nats = [recipe_nats([*self._steps, last]) for last in last_steps.values()]
            score.set_recipes(nats, train, mixed=self.heritability is not None)
        return score

    def __len__(self) -> int:
        """Return the number of columns."""
        return len(self.t)

    def __iter__(self) -> Iterator[int]:
        """Yield the column numbers."""
        return map(int, self.index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Indices:
        """Return the column numbers."""
        return np.array(self.index, dtype=dtype, copy=copy)

    def table(self) -> dict[str, Array]:
        """Return the columns of the table that `write` writes."""
        about = self.sites()
        about |= {"frequency": self.frequency} if about else {"mean": self.mean}
        classes = ("label", "f") if self._scan.contrasts else ()
        statistics = STATISTICS if self.is_binary else STATISTICS[:-2]
        fields = ("missing", *classes, *statistics[:5], "skipped", *statistics[5:])
        table = {"name": self.names, **about, **{field: getattr(self, field) for field in fields}}
        if self._leads is not None:
            table["members"] = np.array([",".join(own.names) for own in self.members], object)
        return table

    def to_frame(self) -> "pd.DataFrame":
        """Return a pandas frame with a row for each column.

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.to_frame().shape
        (10, 11)
        """
        table = data_frame({"index": self.index, **self.table()})
        return table.astype({"position": np.int64}) if self.variants.sites else table

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write a row for each column.

        Parameters
        ----------
        path : path
            Commas for .csv, and else tabs. It appears whole or not at all.

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.write("hits.tsv")
        """
        write_table(path, self.table(), self.files)

    def write_ssf(self, path: str | os.PathLike[str]) -> None:
        """Write summary statistics as GWAS-SSF. For a binary trait, beta is the log odds ratio.

        Parameters
        ----------
        path : path
            The standard asks for a name that ends in .tsv or .tsv.gz.

        Examples
        --------
        >>> import thresholdout as th
        >>> th.simulate_genotypes("cohort")
        >>> th.screen(th.read("cohort.bed")).write_ssf("height.tsv.gz")
        """
        beta, se = self._logistic.T if self.is_binary else (self.effect, self.se)
        fields = {field: getattr(self, field) for field in ("frequency", "log10_p", "n")}
        table = ssf_table(self.variants, self.index, {"beta": beta, "se": se, **fields})
        write_table(path, table, self.files, for_plink=True)

    def plot(self, confirmed: Any = None) -> "Figure":
        """Draw Manhattan and QQ plots. The first leaves out variants that have no position.

        Parameters
        ----------
        confirmed : Confirmation, Replication or columns, optional
            The hits to mark.

        Examples
        --------
        >>> import thresholdout as th
        >>> found = th.screen(th.simulate())
        >>> found.plot().savefig("hits.png")
        """
        from .. import plot

        variants, marked = self.variants, np.zeros(len(self), bool)
        if confirmed is not None:
            hits = confirmed.confirmed_columns() if hasattr(confirmed, "hits") else confirmed
            marked = np.isin(self.index, variants.resolve(hits))
        places = variants.chromosomes[self.index], variants.positions[self.index]
        tested = len(self._tested_log_p())
        names = self.names if len(self) <= plot.MOST_NAMED else None
        return plot.screen(
            self.index, self.log10_p, marked, *places, tested, self.inflation, self.trait, names
        )

    def _display(self) -> Display:
        title = (
            f"{counted(len(self), 'column')} against {self.trait!r}, on {counted(self.rows, 'row')}"
        )
        if self.is_binary:
            # A file of genotypes has 1 for a control, which is read as 0.
            is_status = self.variants.sites and self._scan.higher == 1
            title += (
                f"; a positive effect goes with {'cases' if is_status else repr(self._scan.higher)}"
            )
        if self.heritability is not None:
            title += f"; mixed model, heritability {self.heritability:.2f}"
        if self.variants.sites:
            title += f"; inflation factor {self.inflation:.2f}"
        if skipped := int(np.isnan(self.t).sum()):
            title += f"; {skipped:,} skipped"
        if self.dropped_covariates:
            title += f"; redundant covariates dropped: {listed(self.dropped_covariates)}"
        top = self.top(10)
        fields = ["label", "f", "p"] if self._scan.contrasts else ["effect", "se", "t", "p"]
        fields += ["log_odds"] * self.is_binary
        shown = {"name": top.names, **{field: getattr(top, field) for field in fields}}
        if self._leads is not None:
            shown["members"] = np.array([len(own) for own in top.members])
        return Display(title, shown, len(self))
