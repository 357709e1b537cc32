"""Forward selection."""

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from ..data.dataset import Dataset
from ..data.encoding import level_name
from ..data.preprocessor import Training
from ..support.arrays import Floats
from ..support.checks import number, whole_number
from ..support.progress import showing
from .candidates import Columns, Pairs, Pool, greatest, require_room_for_pairs
from .entry import EntryTests
from .fit import Candidate, Fit, Term
from .regression import Regression, Step, term_name

# Gains from an f32 scan can be this far off, so candidates this close to the best are worked out in
# f64. Closer than TIE, which is the rounding of that, the first wins.
CLOSE, TIE = 1e-3, 1e-9
# How many of the leading candidates may fail the robust test before the search ends. It
# bounds the time of a last step, and is more than the outliers of any one response put ahead.
PATIENCE = 256
# Candidates are worked out in batches, each a count and a least share of the best gain: first the
# near ties, then a few more, since a leader that fails seldom has many like it, then the rest.
BATCHES = ((64, 1 - CLOSE), (16, 0.0), (PATIENCE, 0.0))
# A fit that leaves this share of the sum of squares is perfect to ten digits. The rest is rounding.
PERFECT = 1e-20


@showing("Searching")
def stepwise(
    data: Dataset,
    *,
    interactions: bool | Literal["chosen"] = False,
    test: Literal["robust", "classical"] = "robust",
    alpha: float = 0.05,
    max_terms: int | None = None,
    force: Any = (),
) -> Regression:
    """Build a regression by forward selection.

    Each step adds the term of greatest partial correlation, while its p is below `alpha` over the
    number of candidates. Covariates are always in the model. In a table, text becomes levels, and
    a missing number gets the training mean and an indicator column.

    Parameters
    ----------
    data : Dataset
        The training rows.
    interactions : bool or "chosen"
        True adds every product of two columns to the candidates. "chosen" adds only products with
        columns that are in the model, which suits very wide data.
    test : {"robust", "classical"}
        "classical" is the partial F test. It lets sparse columns in far too often against a skewed
        or rare response, so "robust" also requires a saddlepoint test to pass. That also allows
        for groups, missing cells, unequal spread and curves in the covariates.
    alpha : float
        The chance that a step lets a useless term in.
    max_terms : int, optional
        The most terms in all, with the forced ones.
    force : list of terms, or Regression
        Terms to start from: names, numbers, or products as "a * b".

    Returns
    -------
    Regression

    Examples
    --------
    >>> import thresholdout as th
    >>> sorted(th.stepwise(th.simulate()).terms)
    ['x0', 'x1']
    """
    train = Training.fit(data, "stepwise", indicators=True)
    if interactions not in (False, True, "chosen"):
        raise ValueError(f"interactions must be True, False or 'chosen', not {interactions!r}")
    if test not in ("robust", "classical"):
        raise ValueError(f"test must be 'robust' or 'classical', not {test!r}")
    if number(alpha, "alpha") <= 0:
        raise ValueError(f"alpha must be above 0, not {alpha}")
    most = math.inf if max_terms is None else whole_number(max_terms, "max_terms")
    if interactions and interactions != "chosen":
        require_room_for_pairs(len(train), train.design.width)

    fit = Fit(train)
    search = _Search(fit, _terms(force, train), interactions)
    while len(fit.entered) < most and fit.degrees_of_freedom > 1 and fit.unexplained > PERFECT:
        if not search.step(alpha, robust=test == "robust"):
            break
    return Regression(fit, search.steps, search.candidates)


class _Search:
    def __init__(self, fit: Fit, forced: list[Term], interactions: bool | str) -> None:
        self.fit, self.with_chosen = fit, interactions == "chosen"
        self.steps: list[Step] = []
        for term in forced:
            if candidate := fit.work_out([term])[0]:
                if fit.degrees_of_freedom <= 1:
                    raise ValueError(f"{len(fit.train)} rows are too few for the forced terms")
                self._record(candidate, EntryTests(fit).classical(candidate), "forced")
                fit.add(candidate)
        self.pools: list[Pool] = [Columns(fit)]
        if interactions and not self.with_chosen and fit.shape[1] > 1:
            self.pools.append(Pairs(fit))
        # The pools catch up only when they are next asked, which spares the last step its pass.
        self.pending: Candidate | None = None
        self._add_partners(forced)

    @property
    def candidates(self) -> int:
        return sum(pool.count for pool in self.pools)

    def step(self, alpha: float, *, robust: bool) -> bool:
        """Enter the best candidate that passes; or else record the best one as refused."""
        if self.pending:
            for pool in self.pools:
                pool.enter(self.pending, self._leaders)
            self._add_partners([self.pending.term])
        limit, tests, refused = math.log(alpha / self.candidates), EntryTests(self.fit), None
        for candidate in self._in_order():
            log_p = classical = tests.classical(candidate)
            if robust and classical < limit:
                log_p = max(classical, tests.robust(candidate))
            if log_p < limit:
                self._record(candidate, log_p, "entered")
                self.fit.add(candidate)
                self.pending = candidate
                return True
            refused = refused or (candidate, log_p)
            if classical >= limit:
                break
        if refused:
            self._record(*refused, "refused")
        return False

    def _leading(self, count: int, share: float) -> list[tuple[Pool, int]]:
        """Return the best candidates with at least `share` of the best gain."""
        least = share * max(float(pool.gains.max()) for pool in self.pools) if share else 0.0
        places = [
            (pool, at) for pool in self.pools for at in greatest(pool.gains, count, least).tolist()
        ]
        return sorted(places, key=lambda place: -place[0].gains[place[1]])[:count]

    def _leaders(self, count: int) -> list[Floats]:
        terms = [pool.term(at) for pool, at in self._leading(count + 1, 0.0)]
        worked = self.fit.work_out(terms) if terms else []
        return [other.unit for other in worked if other][:count]

    def _in_order(self) -> Iterator[Candidate]:
        """Yield candidates from the best down, worked out as they are needed."""
        seen: set[tuple[Pool, int]] = set()
        for count, share in BATCHES:
            places = [place for place in self._leading(count, share) if place not in seen]
            seen.update(places)
            worked = self.fit.work_out([pool.term(at) for pool, at in places]) if places else []
            for (pool, at), candidate in zip(places, worked, strict=True):
                if candidate is None:
                    pool.exclude(at)
            found = sorted(filter(None, worked), key=lambda c: (len(c.term), c.term))
            while found:
                least = (1 - TIE) * max(abs(candidate.along) for candidate in found)
                yield found.pop(np.argmax([abs(candidate.along) >= least for candidate in found]))

    def _record(self, candidate: Candidate, log_p: float, outcome: str) -> None:
        fit, gain = self.fit, candidate.along**2
        name = term_name(candidate.term, fit.train.design.variants)
        statistic = EntryTests(fit).statistic(candidate)
        squares = gain * fit.scale**2, max(fit.unexplained - gain, 0) * fit.scale**2
        self.steps.append(Step(name, outcome, math.exp(log_p), statistic, *squares))

    def _add_partners(self, terms: list[Term]) -> None:
        if self.with_chosen:
            self.pools += [
                Columns(self.fit, term[0]) for term in dict.fromkeys(terms) if len(term) == 1
            ]


def _terms(force: Any, train: Training) -> list[Term]:
    """Return the forced terms. A text column stands for all its levels."""
    given = force.terms if isinstance(force, Regression) else force
    given = [given] if isinstance(given, str | int) else given
    names, encoding, terms = train.design.variants, train.preprocessor.encoding, list[Term]()
    for term in [] if given is None else given:
        if isinstance(term, str) and encoding is not None and term in encoding.levels:
            terms += [(names.find(level_name(term, word)),) for word in encoding.levels[term]]
            continue
        if isinstance(term, str) and "*" in term and term not in names.of():
            term = [factor.strip() for factor in term.split(" * " if " * " in term else "*")]
        terms.append(tuple(sorted(names.resolve(term).tolist())))
    return terms
