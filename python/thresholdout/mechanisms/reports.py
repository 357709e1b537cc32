"""Rounds about models: answers, selections and claims. Rust reads these classes field by field."""

from typing import NamedTuple, Protocol

import numpy as np

from .. import _core
from .._core import Account
from ..support.arrays import Flags, Floats, Indices, slices
from .thresholdout import Answered, Releases, Settings

Limits = tuple[float, float]
# Intervals are found this many at a time, which bounds the memory and fills the cores.
TOGETHER = 16


class Target(NamedTuple):
    """For each unit, the weighted sums of the target and of its square."""

    sums: Floats
    squares: Floats


class Term(NamedTuple):
    """A multiple of `mean(top) / mean(bottom)` over independent units, in the order of play."""

    top: Floats
    bottom: Floats
    limits: Limits  # any unit's top lies between these multiples of its bottom
    greatest_bottom: float | None  # if that is known beforehand
    coefficient: float = 1.0
    least_reach: float = 0.0  # of a bound that follows the holdout
    foreseen: tuple[float, float] = (0.0, 0.0)  # the least and the greatest gain to expect
    root: bool = False  # whether the term is the ratio's square root
    target: Target | None = None  # if the ratio is divided by the target's variance

    @property
    def is_followed(self) -> bool:
        """Whether its gains have no bound that is known beforehand."""
        return self.greatest_bottom is None or not np.isfinite(self.limits).all()

    def reaching(self, least: float, greatest: float) -> "Term":
        """Expect gains as far out as these too."""
        return self._replace(
            foreseen=(min(self.foreseen[0], least), max(self.foreseen[1], greatest))
        )


class Estimand(NamedTuple):
    """What an interval is for."""

    terms: list[Term]
    constant: float = 0.0


class Play(NamedTuple):
    """How a round's bets are played."""

    order: Indices  # of the units
    level: float

    @property
    def pilot(self) -> Indices:
        """The first units. They may set where a bound starts, as no bet is made on them."""
        return self.order[: _core.pilot_units(len(self.order))]


class Measured(Protocol):
    """What the holdout says of some models. It must go nowhere but into a mechanism."""

    @property
    def values(self) -> Floats:
        """The usual statistic of each model."""

    @property
    def units(self) -> int:
        """The number of independent rows or groups."""

    def estimand(self, at: int, play: Play) -> Estimand:
        """Return one model's measure as ratios."""


class Challenge(NamedTuple):
    """How far the best model leads a baseline on the holdout."""

    lead: float
    standard_error: float


class RecipeTests(NamedTuple):
    """Tests that hold whatever was released.

    A recipe has one share of beta however often it is asked, so its order of play is fixed too.
    """

    levels: Floats
    order: Indices


class Foreseen(NamedTuple):
    """What is known of some answers before the holdout is read."""

    kind: str  # answers of one kind share the codes that charge them
    guess: Floats  # NaN where there is none
    limits: Limits
    error: float  # a rough standard error
    greater_is_better: bool
    fair_guesses: bool = False  # whether they are out of fold or given, and no training scores
    recipes: RecipeTests | None = None

    def best(self, values: Floats) -> int:
        """Return the place of the best value; of equal ones, the first."""
        return int(values.argmax() if self.greater_is_better else values.argmin())


class Report(NamedTuple):
    """Values and their intervals, to be rounded and charged."""

    kind: str
    value: Floats
    low: Floats
    high: Floats
    guess: Floats
    limits: Limits
    level: float
    foreseen_error: float
    fair_guesses: bool


def answer(
    foreseen: Foreseen,
    measured: Measured,
    settings: Settings,
    account: Account,
    *,
    start: int = 0,
    exactly: bool = False,
) -> Answered:
    """Report the models from `start` on, and which is the best. `exactly` closes the account."""
    places = np.arange(start, len(foreseen.guess))
    open_round = _core.open_final if exactly else _core.open_query
    opened = open_round(count=len(places), beta=settings.beta, account=account)
    answered = _report(foreseen, measured, places, opened, settings, exactly=exactly)
    count = start + int(np.count_nonzero(~np.isnan(answered.releases.value)))
    leads = places == foreseen.best(measured.values[:count])
    return answered._replace(
        account=_core.charge_choice(count=count - start + (start > 0), account=answered.account),
        releases=answered.releases._replace(leads=leads),
    )


def select(
    foreseen: Foreseen,
    measured: Measured,
    challenge: Challenge | None,
    settings: Settings,
    account: Account,
) -> Answered:
    """Report the best model alone, if it passes the challenge. The others are left unanswered."""
    count, best = len(foreseen.guess), foreseen.best(measured.values)
    opened = _core.open_selection(
        count=count, challenge=challenge, beta=settings.beta, account=account
    )
    releases = Releases.unanswered(count)
    if opened.level is None:
        return Answered(opened.account, releases, np.nan)
    # Whatever the guess, the winner's value is the holdout's, to the nearest step.
    foreseen = foreseen._replace(fair_guesses=False)
    answered = _report(foreseen, measured, np.array([best]), opened, settings)
    for field, own in zip(releases, answered.releases, strict=True):
        field[best] = own[0]
    releases.leads[best] = True
    return answered._replace(releases=releases)


def confirm(
    measured: Measured,
    mark: float,
    greater_is_better: bool,
    recipes: RecipeTests | None,
    settings: Settings,
    account: Account,
) -> tuple[Account, Flags]:
    """Tell, for each model, whether its population's value is shown to be better than `mark`."""
    count = len(measured.values)
    opened = _core.open_claims(count=count, beta=settings.beta, account=account)
    low, high, _ = _intervals(measured, np.arange(count), recipes, opened, settings)
    verdicts = low > mark if greater_is_better else high < mark
    return _core.charge_claims(verdicts=verdicts, account=opened.account), verdicts


def _intervals(
    measured: Measured,
    places: Indices,
    recipes: RecipeTests | None,
    opened: "_core.Opened",
    settings: Settings,
) -> tuple[Floats, Floats, float]:
    """Find each interval at the account's level, or its recipe's if lower. Give the highest."""
    assert opened.level is not None
    levels = np.full(len(places), opened.level)
    levels = levels if recipes is None else np.minimum(levels, recipes.levels[places])
    low, high = np.empty((2, len(places)))
    for level in np.unique(levels).tolist():
        order = (
            recipes.order
            if recipes is not None and level < opened.level
            else _core.shuffled(
                count=measured.units, seed=settings.seed, round=opened.account.round
            )
        )
        alike = np.flatnonzero(levels == level)
        for own in (alike[part] for part in slices(len(alike), TOGETHER)):
            estimands = [measured.estimand(at, Play(order, level)) for at in places[own].tolist()]
            found = _core.estimand_intervals(estimands=estimands, level=level)
            low[own], high[own] = found.low, found.high
    return low, high, float(levels.max())


def _report(
    foreseen: Foreseen,
    measured: Measured,
    places: Indices,
    opened: "_core.Opened",
    settings: Settings,
    *,
    exactly: bool = False,
) -> Answered:
    low, high, level = _intervals(measured, places, foreseen.recipes, opened, settings)
    report = Report(
        foreseen.kind,
        measured.values[places],
        low,
        high,
        foreseen.guess[places],
        foreseen.limits,
        level,
        foreseen.error,
        foreseen.fair_guesses,
    )
    found = _core.report(report=report, settings=settings, account=opened.account, exactly=exactly)
    return Answered.of(found, *(np.full(len(places), limit) for limit in foreseen.limits))
