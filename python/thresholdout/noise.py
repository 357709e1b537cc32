"""The guard's noise on its own: exact, from ChaCha20 keyed by the operating system."""

from typing import Any

import numpy as np

from . import _core
from ._support import number, whole_number
from ._types import Flags, Floats

__all__ = ["exceeds", "laplace"]


def laplace(count: int, scale: float = 1.0, *, seed: int | None = None) -> Floats:
    """Draws of discrete Laplace noise, on a grid of 2**32 points to one `scale`."""
    draws = _core.laplace(whole_number(count, "count"), seed)
    draws *= number(scale, "scale", 0)
    return draws


def exceeds(margins: Any, *, seed: int | None = None) -> Flags:
    """Threshold tests: whether fresh Laplace noise of scale 1 exceeds each margin."""
    return _core.exceeds(np.ascontiguousarray(margins, dtype=np.float64).ravel(), seed)
