"""Runs the block loop on Dask. Workers only return sums, so a task is safe to rerun."""

import pickle
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate, product
from typing import Any

import dask.base
import numpy as np
from dask.delayed import delayed
from typing_extensions import override

from ..support.arrays import slices
from .base import Matrix
from .block import Block, Dense
from .stamps import is_zarr, of_store, reopened

# Results wait in memory for a whole wave, so a wave has a bounded number of blocks. This many
# keep a few hundred cores busy.
WAVE = 512


class DaskMatrix(Matrix):
    """A Dask array, with one block for each of its chunks."""

    shareable = True

    def __init__(self, array: Any, marker: float | None) -> None:
        # Filtering can leave empty chunks.
        array = array.rechunk(tuple(tuple(filter(None, sizes)) for sizes in array.chunks))
        super().__init__(*([0, *map(int, accumulate(sizes))] for sizes in array.chunks))
        self.chunks = array.to_delayed()
        self.marker = marker
        self.source = array
        # `from_zarr` keeps its store in a layer of one node.
        layers = array.dask.layers.items()
        nodes = (layer.get(name) for name, layer in layers if str(name).startswith("original-"))
        self.stores = _Sealed([node for node in nodes if is_zarr(node)])
        self.stamps = [stamp for store in self.stores.value for stamp in of_store(store)]

    @property
    @override
    def holds_cells(self) -> bool:
        nodes = (getattr(node, "value", node) for node in self.source.dask.values())
        return any(isinstance(node, np.ndarray) for node in nodes)

    @override
    def block(self, band: int, strip: int) -> Block:
        return _wrap(self.chunks[band, strip].compute(), self.marker, self.stores)

    @override
    def compute(
        self, kernel: Callable[..., Any], bands: Mapping[int, Any], strips: Mapping[int, Any]
    ) -> Iterator[Any]:
        return _in_waves(
            lambda *at: (_wrap, self.chunks[at], self.marker, self.stores), kernel, bands, strips
        )


def is_connected() -> bool:
    """Tell whether this process drives a cluster. Code on a worker does its own reading."""
    import distributed

    try:
        distributed.get_worker()
    except ValueError:
        return dask.config.get("scheduler", None) in ("dask.distributed", "distributed")
    return False


def compute(
    matrix: Matrix, kernel: Callable[..., Any], bands: Mapping[int, Any], strips: Mapping[int, Any]
) -> Iterator[Any]:
    """Have each worker open its own part of a matrix that lies on a shared file system."""
    shared = _opaque(matrix)
    return _in_waves(lambda *at: (_load, shared, *at), kernel, bands, strips)


def _in_waves(
    block: Callable[[int, int], Any],
    kernel: Callable[..., Any],
    bands: Mapping[int, Any],
    strips: Mapping[int, Any],
) -> Iterator[Any]:
    """Run the tasks. `block` gives a function that opens a block on a worker, and its arguments."""
    apply = delayed(_apply)
    down = {band: _opaque(part) for band, part in bands.items()}
    cells = list(product(strips, bands))
    for wave in slices(len(cells), WAVE):
        tasks = [
            apply(kernel, down[band], _Sealed(strips[strip]), *block(band, strip))
            for strip, band in cells[wave]
        ]
        yield from (result.value for result in dask.base.compute(*tasks))  # type: ignore[no-untyped-call]


class _Sealed:
    """Keeps Dask from searching a value for tasks and rebuilding it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        # Arrays that Dask sends itself can arrive unaligned or read-only.
        return _unseal, (pickle.dumps(self.value, protocol=4),)


def _unseal(pickled: bytes) -> _Sealed:
    return _Sealed(pickle.loads(pickled))


def _opaque(value: Any) -> Any:
    """Make one node of the graph, so that a value that many tasks need travels once."""
    return delayed(_Sealed(value), traverse=False)


def _wrap(chunk: Any, marker: float | None, stores: _Sealed) -> Block:
    for store in stores.value:
        reopened(store)
    return Dense(np.asanyarray(chunk), marker)


def _load(matrix: _Sealed, band: int, strip: int) -> Block:
    block: Block = matrix.value.block(band, strip)
    return block


def _apply(
    kernel: Callable[..., Any],
    down: _Sealed,
    across: _Sealed,
    load: Callable[..., Block],
    *source: Any,
) -> Any:
    return _Sealed(kernel(load(*source), down.value, across.value))
