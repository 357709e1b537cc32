"""The forms in which a user's code can be handed rows: its own frame, or a matrix."""

import re
from typing import Any, NamedTuple

import numpy as np

from ..data.features import Tabular
from ..data.preprocessor import Encoded, Training
from ..support.arrays import Indices

At = slice | Indices


class FrameReader(NamedTuple):
    """Slices of the user's own frame, with its dtypes."""

    names: list[str]

    def read(self, rows: Encoded, at: At) -> Any:
        """Return some rows."""
        features = rows.data.features
        assert isinstance(features, Tabular)
        return features.at(np.arange(len(rows))[at]).to_frame(self.names)


class MatrixReader(NamedTuple):
    """Rows of `X`, read-only so that a function cannot damage the data."""

    columns: Indices | None = None  # with these, the cells are floats
    names: list[str] | None = None  # with these, they come as a pandas frame

    def read(self, rows: Encoded, at: At) -> Any:
        """Return some rows."""
        if self.columns is None and rows.kept_cells is not None:
            return read_only(rows.kept_cells[at])
        part = rows.design.at(np.arange(len(rows))[at])
        if self.columns is None:
            return read_only(part.cells())
        if self.names is None:
            return part.take(self.columns)
        import pandas as pd

        return pd.DataFrame(part.take(self.columns), columns=self.names)


class NoReader(NamedTuple):
    """For a dataset of labels alone."""

    def read(self, rows: Encoded, at: At) -> None:
        """Return no `X`."""


Reader = FrameReader | MatrixReader | NoReader


def read_only(cells: Any) -> Any:
    """Return a view of an array that cannot be written to."""
    if isinstance(cells, np.ndarray):
        cells = cells.view()
        cells.flags.writeable = False
    return cells


def readers_for(code: Any, train: Training, columns: Any = None) -> list[Reader]:
    """Return the forms that a model or function may have been written for, the likeliest first.

    A table has two, as it offers both `frame` and `X`. The training rows show which one works.
    """
    if train.data.features is None:
        return [NoReader()]
    variants = train.design.variants
    fitted_on = _feature_names(code)
    features = train.data.features
    if isinstance(features, Tabular) and (names := _text_among(columns, features)):
        return [FrameReader(names)]
    chosen = None if columns is None else variants.resolve(columns)
    if not isinstance(features, Tabular):
        if fitted_on is not None and chosen is None and variants.given is not None:
            spelled = _spelled_as(fitted_on, list(variants.given))
            chosen = None if spelled is None else variants.resolve(spelled)
        if fitted_on is None or not hasattr(code, "feature_names_in_"):
            return [MatrixReader(chosen)]
        if chosen is None and variants.given is not None:
            return [MatrixReader(variants.resolve(fitted_on), fitted_on)]
        return [MatrixReader(np.arange(variants.count) if chosen is None else chosen, fitted_on)]

    if fitted_on is not None:
        # A covariate or a group may be among a model's inputs. The target may not.
        offered = features.table.names if features.frame is None else features.frame.names
        if names := _spelled_as(fitted_on, offered):
            if leaked := set(names) & set(train.data.traits) - set(features.table.names):
                raise ValueError(
                    f"the model was fitted with the target {leaked.pop()!r} as a column"
                )
            return [FrameReader(names)]
        return [MatrixReader(variants.resolve(fitted_on) if chosen is None else chosen, fitted_on)]
    if hasattr(code, "n_features_in_") or chosen is not None:
        # Fitted with no names, so on an array, or on a frame whose columns are numbered.
        part = train.data if columns is None else train.data.select(columns=columns)
        assert isinstance(part.features, Tabular)
        return [MatrixReader(chosen), FrameReader(part.features.table.names)]
    return [FrameReader(features.table.names), MatrixReader()]


def _text_among(columns: Any, features: Tabular) -> list[str] | None:
    """Return `columns` if they name a text column whole, which only the frame has."""
    names = np.atleast_1d(np.asarray([] if columns is None else columns)).tolist()
    return (
        [features.table.find(name) for name in names]
        if any(name in features.table.text for name in names)
        else None
    )


def _feature_names(model: Any) -> list[str] | None:
    """Return the columns that scikit-learn, LightGBM, XGBoost or CatBoost has recorded."""
    for attribute in ("feature_names_in_", "feature_name", "feature_names", "feature_names_"):
        if (names := getattr(model, attribute, None)) is not None:
            found = list(map(str, names() if callable(names) else names))
            # These are what LightGBM and CatBoost record of an array.
            unnamed = all(name in (f"Column_{at}", str(at)) for at, name in enumerate(found))
            return None if unnamed else found
    return None


def _spelled_as(names: list[str], known: list[str]) -> list[str] | None:
    """Find each name among those `known`. LightGBM puts underscores for white space."""
    spellings = {re.sub(r"\s", "_", name): name for name in known} | {name: name for name in known}
    return [spellings[name] for name in names] if all(name in spellings for name in names) else None
