"""Running a user's code on rows: checked on the training set, and silent on the holdout."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, starmap
from typing import Any

import numpy as np

from ..data.preprocessor import Encoded, Training
from ..data.register import OPEN_GUARDS
from ..matrix.block import DECODED_CELLS
from ..support.arrays import Array
from .readers import At, Reader, read_only

# Rows are handed over in blocks of at most this size, which is about the last-level cache.
BLOCK_BYTES = 1 << 25
# The first call has this many rows: enough to show a shape, and cheap for any model.
PROBE_ROWS = 16
# Some code fails on so few, as statsmodels' `add_constant` does where a column happens to be
# constant. This many make that unlikely for any column that a model could use.
SECOND_PROBE_ROWS = 1024
# A batch of another size may take another BLAS path, which moves an f32 result by less than this.
ROUNDING = 1e-4
# Rounding can still flip a value that lies on an edge, in this many of the 70 rows that are
# checked.
EDGE_FLIPS = 2


class HoldoutFailure(Exception):
    """Something failed on rows that are not free to look at. It carries nothing of them."""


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
        self.reader, self._probe = self._first_that_works(readers, train)
        self.width = self._probe.shape[1]
        if self.width == len(self._probe):
            # Probably a broadcast of rows against rows, which would be huge on a whole block.
            self._call(self.reader, train, slice(0, self.width - 1))

    def _first_that_works(self, readers: Sequence[Reader], train: Training) -> tuple[Reader, Array]:
        failures: list[Exception] = []
        for count in (min(PROBE_ROWS, len(train) // 2), min(SECOND_PROBE_ROWS, len(train))):
            failures.clear()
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
        # Blocks are of one size, so that the last is not a handful of rows.
        count = max(len(rows) // max(height, len(self._probe)), 1)
        return starmap(slice, pairwise(len(rows) * at // count for at in range(count + 1)))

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
        changes = []
        with OPEN_GUARDS.silence():
            size = np.nan_to_num(values[:SECOND_PROBE_ROWS].astype(float), posinf=0, neginf=0).std(
                axis=0
            )
            for batch in map(np.sort, (order[:8], order[-8:], *drawn)):
                try:
                    again = self._call(self.reader, train, batch).astype(float)
                except Exception:
                    continue  # It needs more rows, and a holdout's blocks have them.
                before = values[batch].astype(float)
                changed = ~np.isclose(again, before, ROUNDING / 10, ROUNDING * size, equal_nan=True)
                # A value that only a few rows have cannot change more often than that.
                is_rare = before[:, 0] != values[order[len(order) // 2], 0]
                lost = batch.size == 8 and 0 < is_rare.sum() < 3 and changed[is_rare, 0].all()
                changes.append(changed.sum(axis=0) + EDGE_FLIPS * lost)
        if changes and np.sum(changes, axis=0).max() > EDGE_FLIPS:
            raise ValueError(
                f"{self.what} is not row-wise: its value for a training row changes with the other "
                "rows of the batch, or at random; fit any mean, scale or rank on the "
                "training set first"
            )

    def blocks(self, rows: Encoded) -> Iterator[Array]:
        """Yield the values of rows whose errors must not be seen.

        Raises `HoldoutFailure` if the function fails. A private guard cannot tell even that, so
        there the rows on which it fails are found, and get NaN.
        """
        for block in self._slices(rows):
            values = self._contained(rows, block)
            if values is None:
                raise HoldoutFailure
            yield values

    def _contained(self, rows: Encoded, at: slice) -> Array | None:
        try:
            return self._call(self.reader, rows, at)
        except Exception:
            if not rows.private:
                return None
            if at.stop - at.start == 1:
                return np.full((1, self.width), np.nan)
        middle = (at.start + at.stop) // 2
        halves = (
            self._contained(rows, half)
            for half in (slice(at.start, middle), slice(middle, at.stop))
        )
        return np.vstack([half for half in halves if half is not None])
