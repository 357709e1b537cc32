"""A code for the ways to build a score from the training rows.

Those rows and a recipe fix a score, whatever the holdout has said. So intervals can hold for all
recipes at once, if each takes the share exp(-nats) of beta. Those shares sum to 1 at most.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..structure.components import DEFAULT_COMPONENTS
from ..structure.linkage import DEFAULT_KB

# The thresholds of p that are usual in the field, from genome-wide significance to every variant.
DEFAULT_P = (5e-8, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.1, 0.5, 1.0)
DEFAULT_R2, DEFAULT_FOLDS = 0.1, 5
# Each a tenfold step, from a few strong variants to a polygenic background.
DEFAULT_SIZES = (10, 100, 1000)
USUAL_R2: tuple[float | None, ...] = (None, 0.1, 0.2, 0.5)
# By argument, the values that people choose, and the share of its code that they have.
USUAL: dict[str, tuple[Sequence[float | None], float]] = {
    "count": ([0, *(digit * 10**power for power in range(6) for digit in (1, 2, 5))], 0.6),
    "p": ([*DEFAULT_P, 1e-7, 0.2, 0.3], 0.8),
    "alpha": ([0.01, 0.05, 0.1], 0.8),
    "max_r2": (USUAL_R2, 0.9),
    "r2": (USUAL_R2[1:], 0.9),
    "kb": ([DEFAULT_KB], 0.8),
    "folds": ([DEFAULT_FOLDS], 0.9),
    "phased": ([True], 0.8),
}
# The default grids have half of the code, the covariates alone a tenth, and chains the rest.
GRID = [{"count": size, "max_r2": r2} for size in DEFAULT_SIZES for r2 in USUAL_R2]
GRID += [{"p": p, "r2": DEFAULT_R2} for p in DEFAULT_P]
ON_THE_GRID, COVARIATES_ALONE, CHAIN = (-math.log(share) for share in (0.5 / len(GRID), 0.1, 0.4))
# Each link of a chain is one of four selections, or one of the two methods that end it.
CHANCES = {"top": 0.1, "clump": 0.1, "bonferroni": 0.03, "benjamini_hochberg": 0.02}
CHANCES |= {"score": 0.5, "polygenic": 0.25}


class Step(NamedTuple):
    """A call of a method of `Screen`."""

    method: str
    arguments: dict[str, float | None]

    @property
    def nats(self) -> float:
        """Its length in the code."""
        lengths = (_nats(value, *USUAL[name]) for name, value in self.arguments.items())
        return sum(lengths) - math.log(CHANCES[self.method])

    @property
    def is_on_the_grid(self) -> bool:
        """Whether it builds one of the default scores."""
        usual = {"kb": DEFAULT_KB, "folds": DEFAULT_FOLDS}
        return self.arguments in [own | usual for own in GRID]


def recipe_nats(steps: Sequence[Step]) -> float:
    """Return the length of a chain of selections that ends in a score."""
    if len(steps) == 1 and steps[0].is_on_the_grid:
        return ON_THE_GRID
    return CHAIN + sum(step.nats for step in steps)


def scan_nats(*, mixed: bool, components: int) -> float:
    """Return the length of the kind of screen. Most are plain, or mixed with ten components.

    A report may refit a score to the components of its guard, so the shares sum to 2/3 at most.
    """
    if (mixed, components) in ((False, 0), (True, DEFAULT_COMPONENTS)):
        return -math.log(0.3)
    return math.log(30 * (components + 1) * (components + 2))


def _nats(value: float | None, usual: Sequence[float | None], share: float) -> float:
    """Code an unusual number by its count of digits, those digits, and its exponent with a sign."""
    if value in usual:
        return math.log(len(usual) / share)
    if not value:  # None and 0 share the code of an exponent of minus 0, which no number has.
        return math.log(8 / (1 - share))
    mantissa, exponent = np.format_float_scientific(float(value), trim="-").split("e")
    digits, size = len(mantissa.replace(".", "")), abs(int(exponent))
    choices = 2**digits * 9 * 10 ** (digits - 1) * 2 * (size + 1) * (size + 2)
    return math.log(choices / (1 - share))
