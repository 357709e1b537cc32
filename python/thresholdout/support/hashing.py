"""Hashes that splits and ledgers rest on.

They are the same on every machine and in every release.
"""

import numpy as np
import xxhash

from .. import _core
from .arrays import Array, Hashes, code_points


def digest(*parts: str | bytes | Array) -> str:
    """Return the xxh3 of some text, bytes and arrays, in hexadecimal."""
    state = xxhash.xxh3_128()
    for part in parts:
        if isinstance(part, np.ndarray):
            raw = (
                np.ascontiguousarray(part, part.dtype.newbyteorder("<")).ravel().view(np.uint8).data
            )
        else:
            raw = memoryview(part.encode(errors="surrogatepass") if isinstance(part, str) else part)
        # The length keeps ("ab", "c") apart from ("a", "bc").
        state.update(len(raw).to_bytes(8, "little"))
        state.update(raw)
    return state.hexdigest()


def hash_labels(labels: Array, key: int) -> Hashes:
    """Return the keyed xxh3 of each label's UTF-8."""
    return _core.label_hashes(code_points(labels), key)


def hash_numbers(numbers: Array) -> Hashes:
    """Return a hash of each whole number: SplitMix64 (Steele, Lea and Flood, 2014), vectorised."""
    bits = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return np.asarray(bits)
