"""The reusable-holdout experiment of Dwork et al. (Science, 2015)."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .data.dataset import Dataset
from .guard.thresholdout import Thresholdout
from .models.linear import Linear
from .queries.classes import Accuracy
from .queries.columns import Correlations
from .stats.screen import screen_one
from .support.arrays import Array, Floats
from .support.text import text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["experiment"]

# The sizes of the classifiers, the real columns and their shift follow that paper's experiment.
SIZES = (10, 20, 30, 45, 70, 100, 150, 200, 250, 300, 400, 500)
REAL_COLUMNS, SHIFT = 20, 0.06
# Long enough to hold every real column, and more false ones than real.
SHORTLIST = 50


class Outcome(NamedTuple):
    """One case of the experiment. Each array has one entry a run."""

    plain: Floats  # training, reported and fresh accuracy, by size
    guarded: Floats
    band: Floats  # the ends of the guard's intervals, by size
    overfits: Floats
    confirmed: Floats  # how many of the shortlist are real columns, and how many are not
    chosen: Floats  # by `select`: the size, the ends of the interval, and the fresh accuracy

    def summary(self, real_columns: int) -> str:
        """Return the mean results as text."""
        titles = [
            "plain: training",
            "reported",
            "fresh",
            "guard: training",
            "reported ",
            "fresh ",
            "low",
            "high",
        ]
        means = np.concatenate([self.plain, self.guarded, self.band], axis=1).mean(axis=0)
        table = {
            title: [f"{value:.3f}".rjust(len(title.strip())) for value in values]
            for title, values in zip(titles, means, strict=True)
        }
        plain, guarded = (
            (curves[:, 1] - curves[:, 2]).max(axis=1).mean()
            for curves in (self.plain, self.guarded)
        )
        (_, low, high, fresh), (real, false) = self.chosen.mean(axis=0), self.confirmed.mean(axis=0)
        return (
            f"accuracy, mean of {len(self.plain)} runs\n{text_table({'k': SIZES, **table})}\n"
            f"Largest overclaim: {plain:.3f} for the plain holdout, {guarded:.3f} for the "
            f"guard, on {self.overfits.mean():.1f} overfits.\n"
            f"The model that select chose has a median size of {np.median(self.chosen[:, 0]):g}, "
            f"an interval of [{low:.3f}, {high:.3f}], and a fresh accuracy of "
            f"{fresh:.3f}.\n"
            f"Confirmed among the top {SHORTLIST}: {real:.1f} of {real_columns} real columns, "
            f"and {false:.2f} others."
        )


class Experiment(NamedTuple):
    """The result of `experiment`."""

    no_signal: Outcome
    signal: Outcome

    def plot(self) -> "Figure":
        """Draw accuracy by size, for a plain holdout and for the guard."""
        from . import plot

        return plot.experiment(SIZES, {"No signal": self.no_signal, "Signal": self.signal})

    def __repr__(self) -> str:
        """Show both cases."""
        return (
            f"No signal: {self.no_signal.summary(0)}\n\nSignal: {self.signal.summary(REAL_COLUMNS)}"
        )


def experiment(
    runs: int = 20,
    rows: int = 10_000,
    columns: int = 10_000,
    seed: int = 0,
    advance: Callable[[], None] = lambda: None,
) -> Experiment:
    """Show a plain holdout overfitting, and the guard not.

    An analyst keeps the columns on which training and holdout agree, and classifies with the top k.
    Fresh data shows the truth. Each run draws new labels for the same three matrices of noise.

    Parameters
    ----------
    runs : int
        The runs of each case: without signal, and with.
    rows, columns : int
        The shape of each of the three sets.
    seed : int
        Fixes the data and the noise.
    advance : callable
        Called after each run.

    Returns
    -------
    Experiment
        Print it, or `plot` it.

    Examples
    --------
    >>> from thresholdout.demo import experiment
    >>> training, reported, fresh = experiment(runs=1, rows=2000, columns=2000).no_signal.plain[0]
    >>> bool(reported[-1] > fresh[-1] + 0.05)
    True
    """
    generator = np.random.default_rng(seed)

    def draw(own: np.random.Generator) -> Array:
        return own.standard_normal((columns, rows), np.float32).T

    with ThreadPoolExecutor() as threads:
        matrices = list(threads.map(draw, generator.spawn(3)))
    noise = [X[:, :REAL_COLUMNS].copy() for X in matrices]
    cases = []
    for shift in (0.0, SHIFT):
        results = []
        for _ in range(runs):
            labels = generator.choice([-1, 1], (3, rows))
            for X, y, start in zip(matrices, labels, noise, strict=True):
                X[:, :REAL_COLUMNS] = start + shift * y[:, None]
            sets = map(Dataset, matrices, labels)
            results.append(
                _run(*sets, seed=int(generator.integers(2**62)), real=REAL_COLUMNS if shift else 0)
            )
            advance()
        cases.append(Outcome(*map(np.array, zip(*results, strict=True))))
    return Experiment(*cases)


def _run(
    train: Dataset, holdout: Dataset, fresh: Dataset, *, seed: int, real: int
) -> tuple[Any, ...]:
    def accuracy(model: Linear, data: Dataset) -> Array:
        return np.asarray(
            (np.where(model.predict(data) > 0, 1, -1) == data.y[:, None]).mean(axis=0)
        )

    found = screen_one(train)
    plain = _classifiers(found.r, screen_one(holdout).r, len(train))
    exposed = [accuracy(plain, data) for data in (train, holdout, fresh)]

    guard = Thresholdout(train, holdout, seed=seed)
    correlations = guard.query(Correlations())
    model = _classifiers(found.r, correlations.value, len(train))
    choice = guard.select(Accuracy(model))
    assert choice.index is not None
    # The paper asks Thresholdout for the accuracy of every size, as a function of each row.
    answers = guard.query(lambda X, y: (model.predict(X) > 0) == (y > 0)[:, None], bounds=(0, 1))
    guarded = [accuracy(model, train), answers.value, accuracy(model, fresh)]
    hits = guard.confirm(found.top(SHORTLIST)).hits
    return (
        exposed,
        guarded,
        [answers.low, answers.high],
        correlations.overfit.sum() + answers.overfit.sum(),
        [(hits < real).sum(), (hits >= real).sum()],
        [SIZES[choice.index], choice.low, choice.high, guarded[2][choice.index]],
    )


def _classifiers(training: Floats, held: Floats, rows: int) -> Linear:
    """Return signed sums of the top columns among those on which the holdout seems to agree."""
    agreed = np.flatnonzero(
        (training * held > 0) & (np.minimum(abs(training), abs(held)) > rows**-0.5)
    )
    ranked = agreed[np.argsort(-abs(training[agreed]))][: max(SIZES)]
    return Linear(
        np.sign(training[ranked, None]) * (np.arange(len(ranked))[:, None] < SIZES), columns=ranked
    )
