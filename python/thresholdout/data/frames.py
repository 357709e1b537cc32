"""A user's data frame. It is read and sliced, and never rewritten."""

from typing import Any

import numpy as np

from ..support.arrays import Array, Rows
from ..support.caching import cached_property
from .names import require_distinct
from .vectors import as_text, as_vector


def is_frame(source: Any) -> bool:
    """Tell whether this is a data frame of any library."""
    # The class is asked, since pandas would find a column that is named "dtype".
    return hasattr(type(source), "columns") and not hasattr(type(source), "dtype")


def is_pandas(source: Any) -> bool:
    """Tell whether this is a pandas frame or series, without importing pandas."""
    return hasattr(source, "iloc")


class UserFrame:
    """A pandas frame, or through Narwhals one of Polars, Arrow or another library."""

    def __init__(self, native: Any) -> None:
        if is_pandas(native):
            self.names = list(map(str, native.columns.tolist()))
        else:
            import narwhals as nw

            frame = nw.from_native(native)
            frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
            native, self.names = frame.to_native(), frame.columns
        require_distinct(self.names, "column names")
        self.native = native

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.native)

    @cached_property
    def places(self) -> dict[str, int]:
        """The position of each column."""
        return {name: at for at, name in enumerate(self.names)}

    @property
    def index(self) -> Any:
        """The labels of the rows, which only pandas has."""
        return self.native.index if is_pandas(self.native) else None

    def part(self, rows: Rows, names: list[str]) -> Any:
        """Return some rows and columns, in the frame's own library and dtypes."""
        if is_pandas(self.native):
            frame = self.native.copy(deep=False) if rows is None else self.native.take(rows)
            return (
                frame if names == self.names else frame.take([*map(self.places.get, names)], axis=1)
            )
        import narwhals as nw

        return nw.from_native(self.native)[slice(None) if rows is None else rows, names].to_native()

    def numbers(self, names: list[str]) -> Array | None:
        """Return columns as one array if all are plain numbers.

        A wide frame is one array already.
        """
        part = self.part(None, names)
        if is_pandas(part):
            kinds = set(part.dtypes.tolist())
            plain = all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds)
        else:
            import narwhals as nw

            part = nw.from_native(part)
            plain = all(kind.is_float() or kind.is_integer() for kind in part.schema.values())
        return part.to_numpy() if plain else None

    def vector(self, name: str) -> Array:
        """Return one column. Categories are text, even where they are named by numbers."""
        cells = as_vector(self._series(name).to_numpy())
        return as_text(cells) if self.is_categorical(name) else cells

    def is_categorical(self, name: str) -> bool:
        """Tell whether a column's dtype is a category."""
        import narwhals as nw

        return self._series(name).dtype in (nw.Categorical, nw.Enum)

    def _series(self, name: str) -> Any:
        import narwhals as nw

        if is_pandas(self.native):
            return nw.from_native(self.native.iloc[:, self.places[name]], series_only=True)
        return nw.from_native(self.native)[name]
