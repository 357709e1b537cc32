"""The checks, before any release, that a training set and a holdout belong together."""

import re
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..data.dataset import Dataset
from ..data.features import Design, Tabular
from ..data.matching import Matching, match
from ..data.response import Response
from ..data.vectors import is_text
from ..models.base import Model
from ..support.text import counted, listed

# With fewer independent units than the first, no interval excludes anything and a guard is refused.
# With fewer than the second, `plan` gives a half-width of 0.4 or more, and it is warned of.
TOO_FEW, FEW = 10, 50
# Cohorts differ in a trait by less than this ratio of spreads, and this many standard deviations.
# Pounds are 2.2 to the kilogram.
MOST_SPREAD, MOST_SHIFT = 2, 3


class Paired(NamedTuple):
    """A holdout, in the training set's order of columns and coding of alleles."""

    holdout: Dataset
    matching: Matching | None = None  # of the variants, if the holdout has its own list of them


def paired(train: Dataset | None, holdout: Dataset) -> Paired:
    """Refuse a holdout that does not go with the training set, or give it the same columns."""
    for rows in (*holdout.filtered_on, *(train.filtered_on if train else ())):
        if rows.origin is holdout.samples.origin and rows.mask()[holdout.rows].any():
            raise ValueError(
                "rows of the holdout took part in filtering the variants; split first, and then "
                "filter the training set alone"
            )
    if holdout.packing is not None and holdout.packing.own_scales:
        raise ValueError(
            "the holdout was packed with scales from its own rows; split first and then pack, "
            "or use holdout.pack(like=train)"
        )
    if isinstance(holdout.features, Design) and holdout.features.unpacked:
        holdout = holdout.replace(features=holdout.features.unpacked)
    if train is None:
        return Paired(holdout)
    covariates = [
        part.samples.covariates.names if part.samples.covariates else []
        for part in (train, holdout)
    ]
    _require_same("covariates", *covariates)
    if len(train.traits) != len(holdout.traits) or (
        len(train.traits) > 1 and train.traits != holdout.traits
    ):
        raise ValueError(
            f"training has the targets {train.traits}, and the holdout {holdout.traits}"
        )
    if (train.groups is None) != (holdout.groups is None):
        raise ValueError("training and holdout must both have groups, or neither")
    match train.features, holdout.features:
        case Tabular() as one, Tabular() as other:
            _require_same("columns", one.table.names, other.table.names)
            if one.table.names != other.table.names:
                return Paired(holdout.replace(features=other.select(one.table.names)))
        case Design() as one, Design() as other:
            if one.variants is not other.variants:
                return _with_columns_of(one, other, holdout)
        case None, None:
            pass
        case _:
            raise ValueError("training and holdout must both be tables, or both be matrices")
    return Paired(holdout)


def _with_columns_of(train: Design, own: Design, holdout: Dataset) -> Paired:
    """Variants that a second cohort lacks are missing there. Other columns must all be present."""
    if not own.variants.is_comparable(train.variants):
        if train.width != own.width:
            raise ValueError(f"training has {train.width:,} columns, and the holdout {own.width:,}")
        return Paired(holdout)
    is_view = train.variants.root is own.variants.root
    has_sites = train.variants.sites and own.variants.sites
    if not (is_view or has_sites):
        _require_same("columns", train.variants.of().tolist(), own.variants.of().tolist())
    matching = match(train.variants, own.variants)
    matching.require_enough("the holdout")
    holdout = holdout.replace(features=own.aligned(matching, train.variants))
    is_plain = is_view and matching.matched.all()
    return Paired(holdout, matching if has_sites and not is_plain else None)


def require_like_targets(train: Response, holdout: Dataset) -> None:
    """Refuse a second cohort whose trait has other labels, or plainly other units."""
    if train.binary or is_text(train.y):
        if (train.places(holdout.y) < 0).any():
            raise ValueError(
                f"the second cohort codes {train.name!r} otherwise than training, where it is read "
                f"as {listed(train.labels, 4)}; give both the same labels"
            )
        return
    y = train.encode(holdout.y)
    spread = np.abs(y - y.mean()).mean() / train.mean_deviation
    shift = abs(y.mean() - train.mean) / np.sqrt(train.variance)
    if not (1 / MOST_SPREAD < spread < MOST_SPREAD and shift < MOST_SHIFT):
        raise ValueError(
            f"the second cohort has {train.name!r} on another scale than training; give both the "
            "same units, or standardise each"
        )


def warn_of_own_components(models: Iterable[Any]) -> None:
    """Warn of covariates of a model that are likely to mean something else in a second cohort."""
    fits = [own.covariates for own in models if isinstance(own, Model) and own.covariates]
    if any(re.fullmatch(r"(?i)PC_?\d+", name) for fit in fits for name in fit.basis.names):
        warnings.warn(
            "this applies training's coefficients to the second cohort's PCs, which is wrong if "
            "they are that cohort's own; project it on training's, or leave them out",
            stacklevel=4,
        )


def _require_same(what: str, one: list[str], other: list[str]) -> None:
    if one != other and (odd := sorted(set(one) ^ set(other))):
        raise ValueError(f"training and holdout have different {what}: only one has {listed(odd)}")


def require_enough(train: Dataset | None, holdout: Dataset) -> None:
    """Refuse sets that are too small to say anything, and warn of a holdout that says little."""
    unit, held = holdout.samples.unit_name, holdout.samples.units
    for name, part in (("holdout", holdout), ("training set", train)):
        if part is not None and part.samples.units < TOO_FEW:
            raise ValueError(
                f"too few {unit}s to say anything: the {name} has {part.samples.units}, and needs "
                f"{TOO_FEW} or more"
            )
    if held < FEW:
        warnings.warn(
            f"the holdout has only {counted(held, unit)}, too few for a useful interval or a "
            "likely confirmation; th.plan tells how many a width needs",
            stacklevel=4,
        )
