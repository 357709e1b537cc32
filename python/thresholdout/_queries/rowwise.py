"""Running a user's code on rows: checked on the training set, and contained on the holdout."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._data.dataset import Dataset
from .._storage.block import DECODED_CELLS
from .._support import slices
from .._types import Array, Indices
from .base import Quiet

Reader = Callable[[Dataset, slice | Indices], Any]

# Rows are handed over in blocks of at most this size, and kept if all of them are smaller.
BLOCK_BYTES = 1 << 25
KEPT_BYTES = 1 << 23
PROBE_ROWS = 16

# Code that has passed the thorough check. It still meets the quick one on every call.
_trusted: set[Any] = set()


def read_rows(data: Dataset, at: slice | Indices) -> Any:
    """Rows of `X`, read-only so that a function cannot damage the data."""
    kept = data._memory.get("rows")
    if kept is None:
        if data._matrix.row_bytes(data._rows) * len(data) > KEPT_BYTES:
            return _read_only(data._matrix.cells(data._stored(np.arange(len(data))[at])))
        kept = data._memory["rows"] = _read_only(data.X)
    return kept[at]


def _read_only(cells: Any) -> Any:
    if isinstance(cells, np.ndarray):
        cells = cells.view()
        cells.flags.writeable = False
    return cells


def _read_target(data: Dataset, at: slice | Indices) -> Any:
    if "target" not in data._memory:
        data._memory["target"] = _read_only(data._y)
    return None if data._y is None else data._memory["target"][at]


class RowFunction:
    """`function(X, y)`, which must give each row `width` values from that row alone."""

    def __init__(
        self,
        function: Callable[[Any, Any], Any],
        train: Dataset,
        what: str,
        code: Any,
        read: Reader = read_rows,
    ) -> None:
        self.function, self.train, self.what, self.code, self.read = (
            function,
            train,
            what,
            code,
            read,
        )
        self.width: int | None = None
        count = min(PROBE_ROWS, len(train) // 2)
        self.probe = self._call(train, slice(0, count), count)
        self.width = self.probe.shape[1]
        if self.width == count:
            # Probably a broadcast of rows against rows, which would be huge on a whole block.
            self._call(train, slice(0, count - 1), count - 1)

    def _call(self, data: Dataset, at: slice | Indices, count: int) -> Array:
        return self._checked(self.function(self.read(data, at), _read_target(data, at)), count)

    def _checked(self, result: Any, count: int) -> Array:
        values = result.toarray() if hasattr(result, "toarray") else np.asarray(result)
        shaped = values[:, None] if values.ndim == 1 else values
        if (
            shaped.ndim != 2
            or len(shaped) != count
            or self.width not in (None, shaped.shape[1])
            or not shaped.size
        ):
            raise ValueError(
                f"{self.what} must return shape (rows,) or (rows, k), with the same k for any "
                f"rows, but for {count:,} rows it returned shape {values.shape}"
            )
        if values.dtype.kind not in "biuf":
            raise TypeError(f"{self.what} must return real numbers, not {values.dtype}")
        return shaped

    def _blocks(self, data: Dataset) -> Iterator[slice]:
        rows = DECODED_CELLS // self.probe.shape[1]
        if "rows" not in data._memory:
            rows = min(rows, BLOCK_BYTES // max(data._matrix.row_bytes(data._rows), 1))
        return slices(len(data), max(rows, 2 * PROBE_ROWS))

    def on_training(self) -> Iterator[Array]:
        for block in self._blocks(self.train):
            values = self._call(self.train, block, block.stop - block.start)
            agrees = block.start > 0 or values[: len(self.probe)].tobytes() == self.probe.tobytes()
            if not agrees and self.code in _trusted:
                agrees = np.allclose(values[: len(self.probe)], self.probe, 1e-4, equal_nan=True)
            if not agrees or (block.start == 0 and self.code not in _trusted):
                self._require_row_wise(values)
                _trusted.add(self.code)
            yield values

    def _require_row_wise(self, values: Array) -> None:
        """Small batches, and extreme ones, differ most from the whole in any batch statistic."""
        generator = np.random.default_rng(0)
        order = np.argsort(values[:, 0], kind="stable")
        batches = [
            order[:8],
            order[-8:],
            *(
                generator.choice(len(values), min(size, len(values)), replace=False)
                for size in [2, 3, 5, 8] * 3
            ),
        ]
        batches = [np.sort(batch) for batch in batches]
        with Quiet():
            again = np.vstack(
                [self._call(self.train, batch, len(batch)) for batch in batches]
            ).astype(float)
            before = values[np.concatenate(batches)].astype(float)
            size = np.nan_to_num(before, posinf=0, neginf=0).std(axis=0)
            changed = ~np.isclose(again, before, 1e-5, 1e-4 * size, equal_nan=True)
        # Rounding can differ with the size of a batch, and flip a rare value that lies on an edge.
        if changed.sum(axis=0).max() > 2:
            raise ValueError(
                f"{self.what} is not row-wise: its value for a training row changes with the other "
                "rows of the batch, or at random; fit any mean, scale or rank on the "
                "training set first"
            )

    def on_holdout(self, holdout: Dataset) -> Iterator[Array]:
        """A row on which the function fails is NaN. Consume this under `Quiet`."""
        for block in self._blocks(holdout):
            yield self._contained(
                self.read(holdout, block), _read_target(holdout, block), block.stop - block.start
            )

    def _contained(self, X: Any, y: Any, count: int) -> Array:
        try:
            return self._checked(self.function(X, y), count)
        except Exception:
            if count == 1:
                return np.full((1, self.probe.shape[1]), np.nan)
        halves = slices(count, -(-count // 2))
        return np.vstack(
            [self._contained(X[at], y if y is None else y[at], at.stop - at.start) for at in halves]
        )
