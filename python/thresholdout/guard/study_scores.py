"""The polygenic scores of a study, with what its ledger knows them by."""

import copy
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from ..data.dataset import Dataset
from ..data.response import Response
from ..io.formats import find_files
from ..queries.auc import AUC
from ..queries.classes import Accuracy
from ..queries.losses import R2, SquaredError
from ..queries.measure import Measure
from ..stats.polygenic import read_score, read_summary
from ..stats.recipes import DEFAULT_P, DEFAULT_R2, DEFAULT_SIZES
from ..stats.scores import Score
from ..stats.screen import screen_one
from ..structure.linkage import DEFAULT_KB
from ..structure.structure import Structure
from ..support.checks import whole_number
from ..support.hashing import digest

MEASURES = {"r2": R2, "auc": AUC, "accuracy": Accuracy, "mse": SquaredError}
MeasureName = Literal["r2", "auc", "accuracy", "mse"]


class Scores(NamedTuple):
    """The result of `Study.build_scores`."""

    model: Score
    train: Dataset
    trait: str | None
    key: str  # under which their answers are stored. Ledgers of format 1 have some of these.

    @staticmethod
    def build(
        train: Dataset,
        trait: str | None,
        mixed: Structure | None,
        *,
        sizes: Sequence[int] | None = None,
        clump: bool = False,
        p: Sequence[float] | None = None,
        summary: Any = None,
        weights: Any = None,
        rescale: bool = False,
        max_r2: float | None = None,
        kb: float = DEFAULT_KB,
    ) -> "Scores":
        """Build scores in one of the ways that `Study.build_scores` describes."""
        clump = clump or p is not None or summary is not None
        if clump + bool(sizes) + (weights is not None) > 1:
            raise ValueError("build scores by sizes, by clumping, or from weights: one way only")
        if rescale and weights is None:
            raise ValueError("rescale is for given weights; the scores that are built are scaled")
        if weights is not None:
            model = read_score(weights, train, rescale=rescale)
            key = repr(_contents(weights)) + ("" if rescale else " as given")
        elif clump:
            grid, r2 = DEFAULT_P if p is None else p, DEFAULT_R2 if max_r2 is None else max_r2
            source = screen_one(train, mixed) if summary is None else read_summary(summary, train)
            model = source.polygenic(grid, r2=r2, kb=kb)
            key = repr((model.names, r2, float(kb), summary and digest(_contents(summary))))
        else:
            counts = [whole_number(size, "a size") for size in sizes or DEFAULT_SIZES]
            model = screen_one(train, mixed).score(counts, max_r2=max_r2, kb=kb)
            key = repr((counts, max_r2)) + f" within {kb}" * (kb != DEFAULT_KB)
        return Scores(model, train, trait, key + " mixed" * (mixed is not None))

    @property
    def response(self) -> Response:
        """The coding of the target."""
        return Response(self.train.y, self.train.traits[0])

    @property
    def usual_measure(self) -> Literal["r2", "auc"]:
        """The measure that is used if none is named."""
        return "auc" if self.response.binary and self.train.groups is None else "r2"

    def measured(self, measure: MeasureName | None) -> tuple[Measure, str, str]:
        """Return a measure of the scores, its name, and the key of its answers."""
        if measure not in (None, *MEASURES):
            raise ValueError(f"measure must be one of {', '.join(MEASURES)}, not {measure!r}")
        model, key, measure = copy.copy(self.model), self.key, measure or self.usual_measure
        if model.covariates is not None and measure == "auc":
            model, key = model.alone(self.train), f"{key} alone"
        elif model.covariates is not None:
            model.names = [f"{name} + covariates" for name in model.names]
        return MEASURES[measure](model), measure, key


def _contents(files: Any) -> bytes:
    return b"".join(path.read_bytes() for path in find_files(files))
