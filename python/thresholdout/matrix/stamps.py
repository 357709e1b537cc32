"""Noticing that storage which is read on every pass is no longer what was opened."""

import os
from pathlib import Path
from stat import S_ISDIR
from typing import Any, NamedTuple

# These hold attributes, which a user may set without changing a cell.
ZARR_METADATA = ("zarr.json", ".zattrs")


class Stamp(NamedTuple):
    """A file, or a folder of chunks, as it was when it was opened."""

    path: Path
    state: tuple[int, ...] | None
    mapped: bool  # whether a mapping keeps the cells, even if the file is deleted

    @staticmethod
    def of(path: Path, *, mapped: bool = False) -> "Stamp":
        """Note which file this is, its size and when it was written."""
        return Stamp(path.resolve(), _state(path), mapped)

    def check(self) -> None:
        """Refuse a file that has been replaced or written to."""
        if (state := _state(self.path)) != self.state and not (self.mapped and state is None):
            raise ValueError(f"{self.path} has changed since it was opened; read it again")


def _state(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if S_ISDIR(status.st_mode):
        # A sum, since a folder lists its files in any order.
        chunks = (
            hash(_state(Path(folder, name)) or ())
            for folder, _, names in os.walk(path)
            for name in names
            if name not in ZARR_METADATA
        )
        return (sum(chunks),)
    return status.st_ino, status.st_size, status.st_mtime_ns


def of_mapping(array: Any) -> list[Stamp]:
    """Stamp the file behind a memory map or a view of one. Other arrays have none."""
    while getattr(array, "base", None) is not None:
        if name := getattr(array, "filename", None):
            return [Stamp.of(Path(name), mapped=True)]
        array = array.base
    return []


def of_store(store: Any) -> list[Stamp]:
    """Stamp the folder of a local Zarr array, or an HDF5 file that is open only for reading."""
    if is_zarr(store):
        folder = _folder(store.store)
        return [Stamp.of(folder / store.path)] if folder else []
    # One that is open for writing may be given other datasets.
    file: Any = getattr(store, "file", None)
    return [Stamp.of(Path(file.filename), mapped=True)] if getattr(file, "mode", "") == "r" else []


def _folder(storage: Any) -> Path | None:
    if not hasattr(storage, "fs"):
        return getattr(storage, "root", None)
    # Dask opens even a local path through fsspec.
    return Path(storage.path) if "file" in storage.fs.protocol else None


def is_zarr(source: Any) -> bool:
    """Tell whether this is a Zarr array, without importing Zarr."""
    return hasattr(type(source), "store_path")


def reopened(array: Any) -> Any:
    """Open a Zarr array again, by its absolute path.

    Zarr gives the fill value for a chunk that it cannot find, even if the whole store is missing.
    """
    import zarr

    store = array.store
    if isinstance(store, zarr.storage.LocalStore):
        store = zarr.storage.LocalStore(store.root.resolve(), read_only=True)
    try:
        return zarr.open_array(store, path=array.path, mode="r")
    except FileNotFoundError:
        raise FileNotFoundError(
            f"the Zarr store {array.store} cannot be found; every Dask worker must see it, so "
            "open it by an absolute path on a shared file system"
        ) from None
