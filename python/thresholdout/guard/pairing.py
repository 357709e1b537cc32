"""The checks, before any release, that a training set and a holdout belong together."""

import warnings

import numpy as np

from ..data.dataset import Dataset
from ..data.features import Design, Tabular
from ..support.text import counted, listed

# With fewer independent units than the first, no interval excludes anything and a guard is refused.
# With fewer than the second, `plan` gives a half-width of 0.4 or more, and it is warned of.
TOO_FEW, FEW = 10, 50


def matched(train: Dataset | None, holdout: Dataset) -> Dataset:
    """Return the holdout in the training set's order of columns and coding of alleles."""
    if holdout.packing is not None and holdout.packing.own_scales:
        raise ValueError(
            "the holdout was packed with scales from its own rows; split first and then pack, "
            "or use holdout.pack(like=train)"
        )
    if isinstance(holdout.features, Design) and holdout.features.unpacked:
        holdout = holdout.replace(features=holdout.features.unpacked)
    if train is None:
        return holdout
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
                return holdout.replace(features=other.select(one.table.names))
        case Design() as one, Design() as other:
            if one.width != other.width:
                raise ValueError(
                    f"training has {one.width:,} columns, and the holdout {other.width:,}"
                )
            if one.variants is not other.variants and other.variants.is_comparable(one.variants):
                _require_same("columns", one.variants.of().tolist(), other.variants.of().tolist())
                return holdout.replace(features=other.aligned(one.variants, np.arange(one.width)))
        case None, None:
            pass
        case _:
            raise ValueError("training and holdout must both be tables, or both be matrices")
    return holdout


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
