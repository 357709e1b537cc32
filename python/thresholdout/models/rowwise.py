"""Running a user's code on rows: checked on the training set, and contained on the holdout."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..data.register import OPEN_GUARDS
from ..matrix.block import DECODED_CELLS
from ..support.arrays import Array, slices
from .readers import At, Reader, read_only

# Rows are handed over in blocks of at most this size, which is about the last-level cache.
BLOCK_BYTES = 1 << 25
# The first call has this many rows: enough to show a shape, and cheap for any model.
PROBE_ROWS = 16
# A batch of another size may take another BLAS path, which moves an f32 result by less than this.
ROUNDING = 1e-4


class RowFunction:
    """`function(X, y)`, which must give each row `width` values from that row alone.

    `what` names it in errors. `owner` is the user's own object, by which it is known again.
    """

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        readers: Sequence[Reader],
        train: Training,
        what: str,
        owner: Any,
    ) -> None:
        self.function, self.what, self.owner = function, what, owner
        self.width = 0
        count = min(PROBE_ROWS, len(train) // 2)
        self.reader, self._probe = self._first_that_works(readers, train, count)
        self.width = self._probe.shape[1]
        if self.width == count:
            # Probably a broadcast of rows against rows, which would be huge on a whole block.
            self._call(self.reader, train, slice(0, count - 1))

    def _first_that_works(
        self, readers: Sequence[Reader], train: Training, count: int
    ) -> tuple[Reader, Array]:
        failures = []
        for reader in readers:
            try:
                return reader, self._call(reader, train, slice(0, count))
            except Exception as failure:
                failures.append(failure)
        for other in failures[1:]:
            failures[0].add_note(f"With the rows in their other form, it failed too: {other!r}")
        try:
            raise failures[0]
        finally:
            failures.clear()  # Or a cycle through this frame would keep the guard alive.

    def _call(self, reader: Reader, rows: Encoded, at: At) -> Array:
        target = rows.data.targets.values
        result = self.function(
            reader.read(rows, at), None if target is None else read_only(target[at])
        )
        count = at.stop - at.start if isinstance(at, slice) else len(at)
        values = result.toarray() if hasattr(result, "toarray") else np.asarray(result)
        shaped = values[:, None] if values.ndim == 1 else values
        if (
            shaped.ndim != 2
            or len(shaped) != count
            or self.width not in (0, shaped.shape[1])
            or not shaped.size
        ):
            raise ValueError(
                f"{self.what} must return shape (rows,) or (rows, k), with the same k for any "
                f"rows, but for {count:,} rows it returned shape {values.shape}"
            )
        if values.dtype.kind not in "biuf":
            raise TypeError(f"{self.what} must return real numbers, not {values.dtype}")
        return shaped

    def _slices(self, rows: Encoded) -> Iterator[slice]:
        height = min(DECODED_CELLS // self.width, BLOCK_BYTES // max(rows.row_bytes, 1))
        return slices(len(rows), max(height, 2 * PROBE_ROWS))

    def training_blocks(self, train: Training) -> Iterator[Array]:
        """Yield the values of the training rows. Any failure is the user's to see."""
        for block in self._slices(train):
            values = self._call(self.reader, train, block)
            if block.start == 0 and not self._is_known_row_wise(train, values):
                self._require_row_wise(train, values)
                with suppress(TypeError):  # Some built-in functions have no weak references.
                    train.checked[id(self.owner)] = self.owner
            yield values

    def _is_known_row_wise(self, train: Training, values: Array) -> bool:
        """Tell whether it has passed the thorough check before, and passes the quick one now."""
        first = values[: len(self._probe)]
        return id(self.owner) in train.checked and (
            first.tobytes() == self._probe.tobytes()
            or np.allclose(first, self._probe, ROUNDING, equal_nan=True)
        )

    def _require_row_wise(self, train: Training, values: Array) -> None:
        """Try small batches and extreme ones, which differ most in any statistic of a batch."""
        generator, order = np.random.default_rng(0), np.argsort(values[:, 0], kind="stable")
        drawn = (
            generator.choice(len(values), min(size, len(values)), replace=False)
            for size in [2, 3, 5, 8] * 3
        )
        batches = [np.sort(batch) for batch in (order[:8], order[-8:], *drawn)]
        with OPEN_GUARDS.silence():
            again = np.vstack([self._call(self.reader, train, batch) for batch in batches]).astype(
                float
            )
            before = values[np.concatenate(batches)].astype(float)
            size = np.nan_to_num(before, posinf=0, neginf=0).std(axis=0)
            changed = ~np.isclose(again, before, ROUNDING / 10, ROUNDING * size, equal_nan=True)
        # Rounding can still flip a rare value that lies on an edge.
        if changed.sum(axis=0).max() > 2:
            raise ValueError(
                f"{self.what} is not row-wise: its value for a training row changes with the other "
                "rows of the batch, or at random; fit any mean, scale or rank on the "
                "training set first"
            )

    def blocks(self, rows: Encoded) -> Iterator[Array]:
        """Yield the values of rows that must cause no error. Where the function fails, NaN."""
        return (self._contained(rows, block) for block in self._slices(rows))

    def _contained(self, rows: Encoded, at: slice) -> Array:
        try:
            return self._call(self.reader, rows, at)
        except Exception:
            if at.stop - at.start == 1:
                return np.full((1, self.width), np.nan)
        middle = (at.start + at.stop) // 2
        halves = slice(at.start, middle), slice(middle, at.stop)
        return np.vstack([self._contained(rows, half) for half in halves])
