"""Checks of users' arguments, with errors that name the cause."""

import ipaddress
import math
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any


def whole_number(value: Any, name: str, least: int = 0) -> int:
    """Return an argument that must be an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) < 2**62:
        raise ValueError(f"{name} must be at least {least} and below 2**62, not {value}")
    return int(value)


def number(value: Any, name: str, least: float = -math.inf) -> float:
    """Return an argument that must be finite and at least `least`."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    if value < least:
        raise ValueError(f"{name} must be at least {least:g}, not {value}")
    return float(value)


def fraction(value: Any, name: str) -> float:
    """Return an argument that must lie strictly between 0 and 1."""
    if not 0 < number(value, name) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, not {value}")
    return float(value)


def probability(value: Any, name: str) -> float:
    """Return an argument that must lie above 0, and be at most 1."""
    if not 0 < number(value, name) <= 1:
        raise ValueError(f"{name} must lie above 0 and be at most 1, not {value}")
    return float(value)


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Name the extra to install, if an import within the block fails."""
    try:
        yield
    except ImportError as error:
        from importlib.metadata import requires

        # By their own names, the packages install with or without a clone.
        marked = (line.partition(";") for line in requires("thresholdout") or ())
        needed = " ".join(f'"{own.strip()}"' for own, _, when in marked if f"'{name}'" in when)
        raise ImportError(
            f"this needs {(error.name or name).partition('.')[0]}: run pip install {needed}; or in "
            f'a clone of thresholdout, pip install ".[{name}]"'
        ) from error


def is_loopback(host: str) -> bool:
    """Tell whether a host is this machine, without looking its name up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
