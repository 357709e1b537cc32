"""Forward selection."""

import math
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from .. import _core
from .._data.association import standardised
from .._data.covariates import REDUNDANT
from .._data.custody import require_free
from .._data.dataset import Dataset
from .._data.table import Schema
from .._support import number, whole_number
from .._types import Floats
from .candidates import Columns, Pairs, Pool, Term, greatest, require_room_for_pairs
from .regression import Regression, Step, multiply, term_name
from .tails import Law, spacing

# Candidates this close to the best are worked out in f64; closer than TIE, the first wins.
CLOSE, TIE = 1e-3, 1e-9
# How many of the leading candidates may fail the robust test before the search ends.
PATIENCE = 256


def stepwise(
    data: Dataset,
    *,
    interactions: bool | Literal["chosen"] = False,
    test: Literal["robust", "classical"] = "robust",
    alpha: float = 0.05,
    max_terms: int | None = None,
    force: Any = (),
) -> Regression:
    """Add the term with the greatest partial correlation, while its p is below `alpha` / candidates.

    interactions: True adds every product of two columns to the candidates. "chosen" adds only
        products with columns that are in the model, which suits very wide data.
    test: "classical" is the partial F test. It lets sparse columns in far too often against a
        skewed or rare response, so "robust" also requires a saddlepoint test to pass.
    max_terms: the most terms in all, with the forced ones.
    force: terms to start from: names, numbers, products as "a * b", or an earlier model.

    Covariates are always in the model. In a table, text becomes levels, and a missing value gets
    the training mean and an indicator column.
    """
    require_free(data, "stepwise")
    if interactions not in (False, True, "chosen"):
        raise ValueError(f"interactions must be True, False or 'chosen', not {interactions!r}")
    if test not in ("robust", "classical"):
        raise ValueError(f"test must be 'robust' or 'classical', not {test!r}")
    if number(alpha, "alpha") <= 0:
        raise ValueError(f"alpha must be above 0, not {alpha}")
    most = math.inf if max_terms is None else whole_number(max_terms, "max_terms")
    if data._table is not None:
        data = data._encoded(Schema.fit(data._table, data._rows, indicators=True))
    if interactions and interactions != "chosen":
        require_room_for_pairs(*data.shape)

    search = _Search(data, _terms(force, data), interactions)
    while len(search.terms) < most and search.freedom > 1 and search.unexplained > 1e-20:
        if not search.step(alpha, robust=test == "robust"):
            break
    return Regression(data, search.terms, search.means, search.steps, search.candidates)


class _Candidate(NamedTuple):
    term: Term
    values: Floats
    unit: Floats  # what the model leaves of the values, at length 1; or zero, if nothing
    along: float  # the residuals' component along it


class _Search:
    """The target is scaled so that its sum of squares after the covariates is 1."""

    def __init__(self, data: Dataset, forced: list[Term], interactions: bool | str) -> None:
        self.data, self.with_chosen = data, interactions == "chosen"
        response, root = data._response, math.sqrt(len(data))
        y, scale = standardised(response.numbers, data._adjustment.basis, response.name)
        self.residuals, self.scale = y / root, scale * root
        self.basis = np.asfortranarray(data._adjustment.basis / root)
        self.terms: list[Term] = []
        self.steps: list[Step] = []
        self.pools: list[Pool] = []
        self.means: dict[int, float] = {}
        for term in forced:
            (candidate,) = self._work_out([term])
            if candidate.unit.any():
                if self.freedom <= 1:
                    raise ValueError(f"{len(data)} rows are too few for the forced terms")
                self._record(candidate, self._classical(candidate), "forced")
                self._add(candidate)
        self.pools.append(Columns(data, self.basis, self.residuals))
        if interactions and not self.with_chosen and data.shape[1] > 1:
            self.pools.append(
                Pairs(self._filled(list(range(data.shape[1]))), self.basis, self.residuals)
            )
        self._add_partners()

    @property
    def unexplained(self) -> float:
        return float(self.residuals @ self.residuals)

    @property
    def freedom(self) -> int:
        return len(self.data) - 1 - self.basis.shape[1]

    @property
    def candidates(self) -> int:
        return sum(pool.count for pool in self.pools)

    def _filled(self, columns: list[int]) -> Floats:
        cells = self.data.take(columns)
        missing = np.isnan(cells)
        if np.isinf(cells).any():
            raise ValueError(
                f"column {self.data._names[columns[np.isinf(cells).any(axis=0).argmax()]]!r} holds infinity"
            )
        means = cells.sum(axis=0, where=~missing) / np.maximum(len(cells) - missing.sum(axis=0), 1)
        np.copyto(cells, means, where=missing)
        self.means.update(zip(columns, means.tolist(), strict=True))
        return cells

    def _work_out(self, terms: list[Term]) -> list[_Candidate]:
        columns = sorted({column for term in terms for column in term})
        values = multiply(self._filled(columns), columns, terms)
        left = centred = values - values.mean(axis=0)
        for _ in range(2):  # Once more removes what rounding left.
            left = left - self.basis @ (self.basis.T @ left)
        sizes = np.einsum("ij,ij->j", left, left)
        varies = values.min(axis=0) < values.max(axis=0)
        usable = varies & (sizes > REDUNDANT * np.einsum("ij,ij->j", centred, centred))
        units = left / np.sqrt(np.where(usable, sizes, np.inf))
        return list(map(_Candidate, terms, values.T, units.T, (self.residuals @ units).tolist()))

    def _leading(self, count: int, share: float) -> list[tuple[Pool, int]]:
        """The best candidates with at least `share` of the best gain."""
        least = share * max(float(pool.gains.max()) for pool in self.pools)
        places = [
            (pool, at) for pool in self.pools for at in greatest(pool.gains, count, least).tolist()
        ]
        return sorted(places, key=lambda place: -place[0].gains[place[1]])[:count]

    def _in_order(self) -> Iterator[_Candidate]:
        """Candidates from the best down, worked out as they are needed."""
        seen: set[tuple[Pool, int]] = set()
        for count, share in ((64, 1 - CLOSE), (16, 0.0), (PATIENCE, 0.0)):
            places = [place for place in self._leading(count, share) if place not in seen]
            seen.update(places)
            found = self._work_out([pool.term(at) for pool, at in places]) if places else []
            for (pool, at), candidate in zip(places, found, strict=True):
                if not candidate.unit.any():
                    pool.exclude(at)
            found = sorted((c for c in found if c.unit.any()), key=lambda c: (len(c.term), c.term))
            while found:
                best = max(abs(candidate.along) for candidate in found)
                yield found.pop(
                    next(at for at, c in enumerate(found) if abs(c.along) >= best * (1 - TIE))
                )

    def step(self, alpha: float, *, robust: bool) -> bool:
        """Enter the best candidate that passes; or else record the best one as refused."""
        limit = math.log(alpha / self.candidates)
        refused, law = None, None
        for candidate in self._in_order():
            log_p = classical = self._classical(candidate)
            if robust and classical < limit:
                law = law or self._law()
                log_p = max(classical, self._robust(candidate, law))
            if log_p < limit:
                self._record(candidate, log_p, "entered")
                self._add(candidate)
                self._add_partners()
                return True
            refused = refused or (candidate, log_p)
            if classical >= limit:
                break
        if refused:
            self._record(*refused, "refused")
        return False

    def _statistic(self, candidate: _Candidate) -> float:
        gain = candidate.along**2
        return gain * (self.freedom - 1) / max(self.unexplained - gain, 1e-30)

    def _classical(self, candidate: _Candidate) -> float:
        return float(
            _core.student_log_p(np.sqrt([self._statistic(candidate)]), self.freedom - 1)[0]
        )

    def _law(self) -> Law:
        response = self.data._response
        if not response.binary:
            return Law.of_sample(self.residuals)
        y = response.is_positive(self.data.y, "this test")
        fitted = y - self.residuals * self.scale / np.ptp(response.range)
        # A linear fit strays to 0 and 1, where a single case would seem impossible.
        return Law.of_coins(np.clip(fitted, y.mean() / 4, 1 - (1 - y.mean()) / 4))

    def _robust(self, candidate: _Candidate, law: Law) -> float:
        response, size = self.data._response, abs(candidate.along)
        if response.binary:
            step = spacing(candidate.values[:, None])[0] / (candidate.unit @ candidate.values)
            size = size * self.scale / np.ptp(response.range) - step / 2
        else:
            # Where the candidate's own rows stay noisier than the rest, discount it by as much.
            after = np.square(self.residuals - candidate.along * candidate.unit)
            size /= math.sqrt(max(np.square(candidate.unit) @ after / max(after.mean(), 1e-30), 1))
        return float(law.log_p(candidate.unit[:, None], np.array([size]))[0])

    def _record(self, candidate: _Candidate, log_p: float, outcome: str) -> None:
        gain, squared = candidate.along**2, self.scale**2
        name = term_name(candidate.term, self.data._names)
        self.steps.append(
            Step(
                name,
                outcome,
                math.exp(log_p),
                self._statistic(candidate),
                gain * squared,
                max(self.unexplained - gain, 0) * squared,
            )
        )

    def _add(self, candidate: _Candidate) -> None:
        def leaders(count: int) -> Floats:
            terms = [pool.term(at) for pool, at in self._leading(count + 1, 0.0)]
            units = (
                [other.unit for other in self._work_out(terms) if other.unit.any()] if terms else []
            )
            return np.array(units[:count]).reshape(-1, len(self.data)).T

        self.terms.append(candidate.term)
        self.basis = np.vstack([self.basis.T, candidate.unit]).T
        self.residuals = self.residuals - candidate.along * candidate.unit
        for pool in self.pools:
            pool.enter(candidate.unit, candidate.along, self.residuals, leaders)

    def _add_partners(self) -> None:
        paired = {
            pool.factor[0] for pool in self.pools if isinstance(pool, Columns) and pool.factor
        }
        for column, *others in self.terms if self.with_chosen else ():
            if not others and column not in paired:
                self.pools.append(
                    Columns(
                        self.data,
                        self.basis,
                        self.residuals,
                        (column, self._filled([column])[:, 0]),
                    )
                )


def _terms(force: Any, data: Dataset) -> list[Term]:
    """A text column stands for all its levels."""
    given = (
        force.terms
        if isinstance(force, Regression)
        else [force]
        if isinstance(force, str | int)
        else force
    )
    names, terms = data._names, list[Term]()
    for term in [] if given is None else given:
        if isinstance(term, str) and data._schema is not None and term in data._schema.levels:
            terms += [
                (names.find(f"{term}={word or 'missing'}"),) for word in data._schema.levels[term]
            ]
            continue
        if isinstance(term, str) and "*" in term and term not in names.of():
            term = [factor.strip() for factor in term.split(" * " if " * " in term else "*")]
        terms.append(tuple(sorted(names.resolve(term).tolist())))
    return terms
