"""The reusable-holdout experiment of Dwork et al. (Science, 2015)."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from ._data.dataset import Dataset
from ._data.models import Linear
from ._guard.guard import Thresholdout
from ._queries.columns import Correlations
from ._queries.measures import Accuracy
from ._search.screen import screen
from ._types import Array, Floats

SIZES = (10, 20, 30, 45, 70, 100, 150, 200, 250, 300, 400, 500)
REAL_COLUMNS, SHIFT = 20, 0.06
SHORTLIST = 50


class Outcome(NamedTuple):
    """Arrays with one entry a run."""

    plain: Floats  # training, reported and fresh accuracy, by size
    guarded: Floats
    band: Floats  # the ends of the guard's intervals, by size
    overfits: Floats
    confirmed: Floats  # how many of the shortlist are real columns, and how many are not


def experiment(
    runs: int,
    rows: int = 10_000,
    columns: int = 10_000,
    seed: int = 0,
    advance: Callable[[], None] = lambda: None,
) -> dict[str, Outcome]:
    """Each run draws new labels for the same three matrices of noise."""
    generator = np.random.default_rng(seed)
    with ThreadPoolExecutor() as threads:
        matrices = list(
            threads.map(
                lambda own: own.standard_normal((columns, rows), np.float32).T, generator.spawn(3)
            )
        )
    noise = [X[:, :REAL_COLUMNS].copy() for X in matrices]
    cases = {}
    for case, shift in (("No signal", 0.0), ("Signal", SHIFT)):
        results = []
        for _ in range(runs):
            labels = generator.choice([-1, 1], (3, rows))
            for X, y, start in zip(matrices, labels, noise, strict=True):
                X[:, :REAL_COLUMNS] = start + shift * y[:, None]
            results.append(
                _run(
                    *map(Dataset, matrices, labels),
                    seed=int(generator.integers(2**62)),
                    real=REAL_COLUMNS if shift else 0,
                )
            )
            advance()
        cases[case] = Outcome(*map(np.array, zip(*results, strict=True)))
    return cases


def _run(
    train: Dataset, holdout: Dataset, fresh: Dataset, *, seed: int, real: int
) -> tuple[Any, ...]:
    def accuracy(model: Linear, data: Dataset) -> Array:
        return np.asarray(
            (np.where(model.predict(data) > 0, 1, -1) == data.y[:, None]).mean(axis=0)
        )

    found = screen(train)
    plain = _classifiers(found.r, screen(holdout).r, len(train))
    exposed = [accuracy(plain, data) for data in (train, holdout, fresh)]

    guard = Thresholdout(train, holdout, seed=seed)
    model = _classifiers(found.r, guard.query(Correlations()).value, len(train))
    answers = guard.query(Accuracy(model))
    guarded = [accuracy(model, train), answers.value, accuracy(model, fresh)]
    hits = guard.confirm(found.top(SHORTLIST)).hits
    return (
        exposed,
        guarded,
        [answers.low, answers.high],
        guard.budget.spent,
        [(hits < real).sum(), (hits >= real).sum()],
    )


def _classifiers(training: Floats, held: Floats, rows: int) -> Linear:
    """Signed sums of the top columns among those on which the holdout seems to agree."""
    agreed = np.flatnonzero(
        (training * held > 0) & (np.minimum(abs(training), abs(held)) > rows**-0.5)
    )
    ranked = agreed[np.argsort(-abs(training[agreed]))][: max(SIZES)]
    return Linear(
        np.sign(training[ranked, None]) * (np.arange(len(ranked))[:, None] < SIZES), columns=ranked
    )
