"""The `Custodian`: the only owner of a holdout and its ledger."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .. import _core
from .._core import Account
from ..data.dataset import Dataset
from ..data.overlap import Sketch, require_disjoint, require_independent
from ..data.preprocessor import Encoded, Preprocessor, Training
from ..data.register import OPEN_GUARDS, Hold
from ..mechanisms import thresholdout
from ..mechanisms.confirmation import Claims, Shortlist
from ..mechanisms.thresholdout import Disclosure, Extremes, Releases, Settings, follow_bounds, tail
from ..models.adapters import provenances
from ..models.rowwise import HoldoutFailure
from ..queries.base import Payload, Prepared, PreparedClaims, Subject
from ..queries.bets import ColumnBets
from ..stats.association import Association, associate
from ..support.arrays import Flags, Floats, Indices
from ..support.caching import cached_property
from . import families, format_1
from .digests import Digests
from .ledger import Entry, Ledger, Transaction
from .pairing import matched, require_enough
from .people import Roster
from .replays import Replay
from .verdicts import Verdicts

Result = TypeVar("Result")
Trait = str | int | None


class Decision(NamedTuple, Generic[Result]):
    """What a round releases. A stored result has no charge, and so no account or entry."""

    released: Result
    account: Account | None = None
    entry: Entry | None = None


class _Sides:
    """The training rows and the holdout that have one trait, or all of them."""

    def __init__(self, train: Training, holdout: Dataset) -> None:
        self.train = train
        self.holdout = Encoded(holdout, train.preprocessor, private=train.private)

    @cached_property
    def association(self) -> Association:
        return associate(self.train)[0]

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.train, self.holdout)

    @cached_property
    def label_counts(self) -> Disclosure:
        return Digests(self.holdout.data).label_counts()


class Custodian:
    """Evaluates prepared queries on the holdout, and releases only what the ledger has charged.

    `_evaluate` is the one place where the holdout is read for an answer, and `_publish` is the one
    exit. Its cells are also hashed, to recognise them; those hashes go only to the ledger.
    """

    def __init__(
        self,
        train: Dataset,
        holdout: Dataset,
        ledger: Ledger,
        settings: Settings,
        *,
        analyst: str,
        restart: bool,
    ) -> None:
        self._ledger, self._settings, self._analyst = ledger, settings, analyst
        given, holdout = holdout, matched(train, holdout)
        self._hold = Hold(Sketch(train), Sketch(holdout), ledger)
        require_disjoint(self._hold.train, self._hold.holdout)
        require_independent(holdout)
        if not restart:
            OPEN_GUARDS.require_one_account(self._hold.holdout, ledger)
        preprocessor = Preprocessor.fit(train, None if restart else "training")
        training = Training(train, preprocessor, private=self.is_private)
        self._sides: dict[Trait, _Sides] = {None: _Sides(training, holdout)}
        for trait in range(len(train.traits)):
            _ = self.training(trait).response  # A target that cannot be coded is refused now.
        require_enough(train, holdout)
        self._digests = Digests(train), Digests(holdout)
        self._has_released = False
        with ledger.transaction() as open_ledger:
            format_1.upgrade(open_ledger, train, given, holdout)
            roster = Roster.load(open_ledger) or Roster.start(open_ledger, holdout)
            roster.enrol(self._hold.train, self._hold.holdout, format_1.advice(open_ledger))
        OPEN_GUARDS.add(self._hold)

    @property
    def is_private(self) -> bool:
        """Whether every release must be differentially private."""
        return self._settings.each_epsilon is not None

    @property
    def holdout_rows(self) -> int:
        """The size of the holdout, which is no secret."""
        return len(self._sides[None].holdout)

    def training(self, trait: Trait = None) -> Training:
        """Return the training rows that have a trait, on which to prepare its queries."""
        return self._of(trait).train

    def answer(
        self, query: Prepared, trait: Trait, *, exactly: bool = False, key: str | None = None
    ) -> Releases:
        """Answer a batch by Thresholdout; or `exactly`, which closes the account.

        Answers that are stored under `key` return for nothing, and only the rest are asked.
        """
        if exactly:
            self._require_public("an exact answer")
        subject, count = query.subject, len(query.expected.mean)
        disclosure = self._admit(subject, trait)
        replay = (
            None
            if key is None
            else Replay(key, query, self.training(trait), self._digests[1].everything)
        )
        observed = self._evaluate(query.payload, trait)

        def decide(ledger: Transaction, account: Account) -> Decision[Releases | None]:
            stored = None if replay is None else replay.load(ledger)
            done = 0 if stored is None else int(np.count_nonzero(~np.isnan(stored.value)))
            if stored is not None and (done == count or not account.can_answer):
                return Decision(stored)
            if observed is None:
                return self._failure(
                    account, subject, queries=count if exactly else 1, overfit=not exactly
                )
            parts = (
                (tail(query.expected, done), tail(observed, done))
                if done
                else (query.expected, observed)
            )
            after, releases, half_width = thresholdout.answer(
                subject.kind,
                *parts,
                self._settings,
                account,
                disclosure=disclosure,
                exactly=exactly,
            )
            entry = Entry(
                event="final" if exactly else "query",
                subject=subject.kind,
                asked=count - done,
                answered=after.queries_spent - account.queries_spent,
                hits=after.overfits_spent - account.overfits_spent,
                value=releases.value.item(0),
                half_width=half_width,
                analyst=self._analyst,
                model=subject.description,
            )
            releases = releases if stored is None else stored.followed_by(done, releases)
            if replay is not None:
                replay.store(ledger, releases)
            return Decision(releases, after, entry)

        return _unless_failed(self._publish(decide), subject)

    def confirm_claims(self, prepared: PreparedClaims, mark: float, trait: Trait) -> Flags:
        """Test that the population's mean of each claim is better than `mark`."""
        self._require_public("confirm")
        subject = prepared.subject
        disclosure = self._admit(subject, trait)
        values = self._evaluate(prepared.payload, trait)

        def decide(_: Transaction, account: Account) -> Decision[Flags | None]:
            if values is None:
                return self._failure(account, subject, queries=0, overfit=False)
            low, high = prepared.low, prepared.high
            if prepared.follows:
                extremes = Extremes(values.min(axis=1), values.max(axis=1))
                account, low, high = follow_bounds(
                    prepared.training.mean(axis=1), low, high, extremes, account
                )
            claims = Claims(prepared.training, low, high, mark, subject.greater_is_better)
            found = _core.confirm_claims(
                claims=claims,
                holdout=values,
                disclosure=disclosure,
                beta=self._settings.beta,
                account=account,
            )
            return Decision(
                found.verdicts,
                found.account,
                self._entry(found.verdicts, subject.kind, subject.description),
            )

        return _unless_failed(self._publish(decide), subject)

    def confirm_columns(self, columns: Indices, trait: Trait, *, screened: bool) -> Flags:
        """Test each column that has no verdict yet.

        `screened` if the training rows drew up the list.
        """
        self._require_public("confirm")
        sides = self._of(trait)
        _require_room_for_covariates(sides)
        t = sides.association.t
        testable = np.unique(columns[np.isfinite(t[columns])])
        keys = sides.verdicts.keys(testable)

        def decide(ledger: Transaction, account: Account) -> Decision[dict[str, bool]]:
            known = sides.verdicts.load(ledger)
            new = [at for at, key in enumerate(keys) if key.cells not in known]
            if not new:
                return Decision(known)
            chosen = testable[new]
            # The levels depend on the account, so here the holdout is evaluated under the lock.
            levels = self._levels(ledger, account, sides, Shortlist(t, chosen, screened))
            found = self._evaluate(
                ColumnBets(sides.train, chosen, np.where(t[chosen] < 0, -1.0, 1.0), levels), trait
            )
            assert found is not None  # No code of the user's runs in these bets.
            known |= sides.verdicts.add(ledger, [keys[at] for at in new], found)
            entry = self._entry(found, f"columns for {sides.train.response.name}")
            return Decision(known, _core.charge_columns(verdicts=found, account=account), entry)

        verdicts = self._publish(decide)
        return np.isin(columns, testable[[verdicts[key.cells] for key in keys]])

    def _evaluate(self, payload: Payload[Result], trait: Trait) -> Result | None:
        """Work a payload out on the holdout, with no warning to tell of its values.

        None means that it failed there. That too is a fact about the holdout, and must be charged.
        """
        holdout = self._of(trait).holdout
        with OPEN_GUARDS.silence(), suppress(HoldoutFailure):
            return payload.evaluate(holdout)
        return None

    def _publish(self, decide: Callable[[Transaction, Account], Decision[Result]]) -> Result:
        """Lock the ledger, decide, commit the charge, and only then release."""
        choice = self._choice
        with self._ledger.transaction() as ledger:
            before = ledger.account()
            released, after, entry = decide(ledger, before)
            if after is None or entry is None:
                return released
            if not self._has_released:
                families.enter(ledger, choice, before.nats)
            ledger.append(after, entry)
        self._has_released = True
        return released

    def _of(self, trait: Trait) -> _Sides:
        whole = self._sides[None]
        if trait is None or whole.train.data.y.ndim == 1:
            if trait is not None:
                whole.train.data.trait(trait)  # Only to refuse a name that is not the target's.
            return whole
        if trait not in self._sides:
            holdout = whole.holdout.data.trait(trait)
            self._sides[trait] = _Sides(whole.train.trait(trait), holdout)
        return self._sides[trait]

    @cached_property
    def _choice(self) -> families.Choice:
        return families.Choice.of(*self._digests, durable=self._ledger.path is not None)

    def _levels(
        self, ledger: Transaction, account: Account, sides: _Sides, shortlist: Shortlist
    ) -> Floats:
        """Return the growth that confirms each column, as a logarithm."""
        analysis, traits = sides.verdicts.analysis, len(self.training().data.traits)
        # `_publish` would enter the choice after this round, and its levels need it before.
        families.enter(ledger, self._choice, account.nats)
        family = families.load(
            ledger,
            self._choice,
            analysis,
            traits,
            column_as_covariate=bool(sides.association.collinear.any()),
        )
        found = _core.column_levels(
            shortlist=shortlist, family=family, beta=self._settings.beta, account=account
        )
        if found.shortlisted:
            families.mark_shortlisted(ledger, self._choice, analysis)
        return found.levels

    def _entry(self, verdicts: Flags, subject: str, model: str = "") -> Entry:
        count, hits = len(verdicts), int(verdicts.sum())
        return Entry("confirm", subject, count, count, hits, analyst=self._analyst, model=model)

    def _admit(self, subject: Subject, trait: Trait) -> Disclosure | None:
        """Refuse what cannot be answered soundly. Return what else an answer would disclose."""
        for fit in (fit for model in subject.models for fit in provenances(model)):
            if fit.includes(self._hold.holdout, self._hold.train):
                raise ValueError(
                    "the model was fitted on rows of the holdout, so the holdout cannot judge it; "
                    "split first, and fit on the training set"
                )
        if not subject.discloses_label_counts:
            return None
        self._require_public(subject.kind)
        return self._of(trait).label_counts

    def _failure(
        self, account: Account, subject: Subject, *, queries: int, overfit: bool
    ) -> Decision[Any]:
        after = _core.charge_failure(queries=queries, overfit=overfit, account=account)
        return Decision(
            None,
            after,
            Entry("failure", subject.kind, analyst=self._analyst, model=subject.description),
        )

    def _require_public(self, what: str) -> None:
        if self.is_private:
            raise ValueError(f"a private guard refuses {what}, which its noise does not cover")


def _unless_failed(released: Result | None, subject: Subject) -> Result:
    if released is None:
        raise ValueError(
            f"{subject.description} failed on rows of the holdout: it raised an error there, or a "
            "prediction or target was not a finite number. The details would tell of those rows, "
            "and this much has been charged. Make it handle any row, such as unseen levels and gaps"
        )
    return released


def _require_room_for_covariates(sides: _Sides) -> None:
    covariates, units = sides.train.basis.shape[1], sides.holdout.samples.units
    if 2 * (covariates + 1) > units:
        raise ValueError(
            f"{covariates} covariates need twice as many independent rows or groups in the "
            f"holdout, which has {units}; is a covariate nested in the groups?"
        )
