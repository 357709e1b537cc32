"""The differential privacy of a whole run. `docs/guarantees.md` has the proof."""

import math

import numpy as np


def total_epsilon(each: float, overfits: int, delta: float) -> float:
    """The epsilon of a run in which every test and noisy answer has epsilon `each`."""
    # Any Renyi order at which the moment is finite gives a true bound, so a grid of them will do.
    largest = math.log1p(math.exp(-each)) / each
    excess = largest / (1 + np.exp(np.linspace(-14, 14, 4001)))
    order = 1 + excess
    a = np.exp(excess * each) / (1 + math.exp(-each))
    c = np.exp(-excess * each) / (1 + math.exp(each))
    divergence = overfits * (np.log(c / (1 - a)) + np.log(a + c)) / excess
    return float(
        (divergence - (math.log(delta) + np.log(order)) / excess + np.log1p(-1 / order)).min()
    )


def each_epsilon(epsilon: float, overfits: int, delta: float) -> float:
    """The most that each test may use, if the run is to meet `epsilon`."""
    low, high = 1e-8, 8.0
    if total_epsilon(low, overfits, delta) > epsilon:
        raise ValueError(f"epsilon={epsilon:g} is too small for {overfits:,} overfits")
    for _ in range(40):
        middle = math.sqrt(low * high)
        low, high = (
            (middle, high) if total_epsilon(middle, overfits, delta) <= epsilon else (low, middle)
        )
    return low
