"""The guard's noise on its own: exact, from ChaCha20 keyed by the operating system."""

from typing import Any

import numpy as np

from . import _core
from .support.arrays import Flags, Floats
from .support.checks import number, whole_number

__all__ = ["exceeds", "laplace"]


def laplace(count: int, scale: float = 1.0, *, seed: int | None = None) -> Floats:
    """Draw discrete Laplace noise, on a grid of 2**32 points to one `scale`.

    Parameters
    ----------
    count : int
        How many draws.
    scale : float
        Their mean distance from zero.
    seed : int, optional
        Fixes the draws, for tests.

    Returns
    -------
    ndarray of float

    Examples
    --------
    >>> from thresholdout import noise
    >>> round(float(abs(noise.laplace(100_000, 3.0)).mean()))
    3
    """
    draws = _core.laplace(whole_number(count, "count"), seed)
    draws *= number(scale, "scale", 0)
    return draws


def exceeds(margins: Any, *, seed: int | None = None) -> Flags:
    """Tell whether fresh Laplace noise of scale 1 exceeds each margin, as a threshold test does.

    Parameters
    ----------
    margins : array
        One for each test.
    seed : int, optional
        Fixes the draws, for tests.

    Returns
    -------
    ndarray of bool

    Examples
    --------
    >>> from thresholdout import noise
    >>> noise.exceeds([-50, 50]).tolist()
    [True, False]
    """
    return _core.exceeds(np.ascontiguousarray(margins, dtype=np.float64).ravel(), seed)
