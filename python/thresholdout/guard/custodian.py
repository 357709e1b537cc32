"""The `Custodian`: the only owner of a holdout and its ledger."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .. import _core
from .._core import Account
from ..data.covariates import count_components
from ..data.dataset import Dataset
from ..data.overlap import Sketch, require_disjoint, require_independent
from ..data.preprocessor import Preprocessor, Training
from ..data.register import OPEN_GUARDS, Hold
from ..mechanisms import reports, thresholdout
from ..mechanisms.confirmation import Family, Shortlist, order_of_play
from ..mechanisms.reports import Measured, RecipeTests
from ..mechanisms.thresholdout import Answered, Observed, Releases, Settings, tail
from ..models.adapters import Context, provenances
from ..models.rowwise import HoldoutFailure
from ..queries.base import Payload, Prepared, Subject
from ..queries.bets import ColumnBets
from ..queries.measure import Scores, Trial
from ..queries.mixed import MixedBets, MixedFigures
from ..queries.replication import FIGURES, SIGNED, ColumnFigures
from ..structure.structure import Structure
from ..support.arrays import Flags, Floats, Indices
from ..support.caching import cached_property
from . import families, format_1
from .digests import CohortDigests, Digests
from .ledger import Entry, Ledger, Transaction
from .pairing import paired, require_enough, require_like_targets, warn_of_own_components
from .people import Roster
from .replays import Replay, Signature
from .traits import MixedSides, TraitSides

Result = TypeVar("Result")
Trait = str | int | None
# From what the holdout says, the account, the count of answers that are stored already, and the
# tests of any recipes.
Mechanism = Callable[[Result, Account, int, RecipeTests | None], Answered]


class Decision(NamedTuple, Generic[Result]):
    """What a round releases. A stored result has no charge, and so no account or entry."""

    released: Result
    account: Account | None = None
    entry: Entry | None = None


class Custodian:
    """Evaluates prepared queries on the holdout, and releases only what the ledger has charged.

    `_evaluate` is the one place where the holdout is read for an answer, and `_publish` is the one
    exit. `_solve` does a mixed model's share of that work beforehand, and releases nothing.
    `has_relatives` is the exception: it tells one fact about the people, uncharged. The cells are
    also hashed, to recognise them; those hashes go only to the ledger.
    """

    def __init__(
        self,
        train: Dataset | None,
        holdout: Dataset,
        ledger: Ledger,
        settings: Settings,
        *,
        analyst: str,
        restart: bool,
        structure: Structure | None = None,
    ) -> None:
        self._structure, self._mixed = structure, dict[TraitSides, MixedSides]()
        self._ledger, self._settings, self.analyst = ledger, settings, analyst
        self.train, given, (holdout, self.matching) = train, holdout, paired(train, holdout)
        self.traits = (train or holdout).traits
        self._hold = Hold(None if train is None else Sketch(train), Sketch(holdout), ledger)
        if self._hold.train is not None:
            require_disjoint(self._hold.train, self._hold.holdout)
        require_independent(holdout)
        if not restart:
            OPEN_GUARDS.require_one_account(self._hold.holdout, ledger)
        if train is None:
            self._require_public("to work without training rows")
            training = None
        else:
            preprocessor = Preprocessor.fit(train, None if restart else "training")
            training = Training(train, preprocessor, private=self.is_private)
        self._sides: dict[Trait, TraitSides] = {None: TraitSides(training, holdout)}
        for trait in range(len(holdout.traits)):
            own = self._of(trait).holdout
            response = own.response  # A target that cannot be coded is refused now.
            if self.matching is not None:
                require_like_targets(response, own.data)
        require_enough(train, holdout)
        self._holdout_digests = (
            Digests(holdout) if self.matching is None else CohortDigests(given, self.matching)
        )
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

    @property
    def holdout_digest(self) -> str:
        """What changes with any cell of the holdout. It goes only to the ledger."""
        return self._holdout_digests.everything

    def training(self, trait: Trait = None) -> Training:
        """Return the training rows that have a trait, on which to prepare its queries."""
        return self._of(trait).train

    def context(self, trait: Trait = None) -> Context:
        """Return what a measure of a trait may know before the holdout is read."""
        return self._of(trait).context

    def answer_means(
        self, query: Prepared, trait: Trait, *, exactly: bool = False, key: str | None = None
    ) -> Releases:
        """Answer a batch by the published Thresholdout; or `exactly`, which closes the account."""

        def mechanism(
            observed: Observed, account: Account, done: int, _: RecipeTests | None
        ) -> Answered:
            parts = (query.expected, observed)
            parts = (tail(query.expected, done), tail(observed, done)) if done else parts
            return thresholdout.answer(
                query.subject.kind, *parts, self._settings, account, exactly=exactly
            )

        event, count = "final" if exactly else "query", len(query.expected.mean)
        replay = self._replay(key, lambda: Signature.of_means(query, self.training(trait), event))
        return self._round(event, query.subject, count, query.payload, trait, mechanism, replay)

    def answer_models(
        self, trial: Trial, trait: Trait, *, exactly: bool = False, key: str | None = None
    ) -> Releases:
        """Give each model's value and interval; or give them `exactly`, and close the account."""

        def mechanism(
            scores: Scores, account: Account, done: int, recipes: RecipeTests | None
        ) -> Answered:
            foreseen = trial.foreseen._replace(recipes=recipes)
            return reports.answer(
                foreseen, scores, self._settings, account, start=done, exactly=exactly
            )

        return self._trial_round("final" if exactly else "query", trial, trait, mechanism, key)

    def select(self, trial: Trial, trait: Trait, *, challenged: bool, key: str | None) -> Releases:
        """Tell which model is the best, if it beats the baseline by which it is `challenged`."""

        def mechanism(
            scores: Scores, account: Account, _: int, recipes: RecipeTests | None
        ) -> Answered:
            foreseen = trial.foreseen._replace(recipes=recipes)
            best, greater = foreseen.best(scores.values), foreseen.greater_is_better
            challenge = scores.challenge(best, greater) if challenged else None
            return reports.select(foreseen, scores, challenge, self._settings, account)

        return self._trial_round("select", trial, trait, mechanism, key)

    def _trial_round(
        self, event: str, trial: Trial, trait: Trait, mechanism: Mechanism[Scores], key: str | None
    ) -> Releases:
        self._require_public(f"{event} with {trial.subject.kind}")
        train, count = self.context(trait).train, len(trial.foreseen.guess)
        replay = self._replay(key, lambda: Signature.of_trial(trial, train, event))
        # These mechanisms work on the holdout's rows, so they too must raise no warning.
        quiet = OPEN_GUARDS.silence()(mechanism)
        return self._round(event, trial.subject, count, trial.payload, trait, quiet, replay)

    def _replay(self, key: str | None, describe: Callable[[], Signature]) -> Replay | None:
        return None if key is None else Replay(key, describe(), self.holdout_digest)

    def _round(
        self,
        event: str,
        subject: Subject,
        count: int,
        payload: Payload[Result],
        trait: Trait,
        mechanism: Mechanism[Result],
        replay: Replay | None,
    ) -> Releases:
        """Play a round of `count` queries. Those that are stored return for nothing."""
        if event == "final":
            self._require_public("an exact answer")
        self._admit(subject)
        observed = self._evaluate(payload, self._of(trait))

        def decide(ledger: Transaction, account: Account) -> Decision[Releases | None]:
            stored = None if replay is None else replay.load(ledger)
            done = 0 if stored is None else int(np.count_nonzero(~np.isnan(stored.value)))
            if stored is not None and (
                done == count or event == "select" or not account.can_answer
            ):
                return Decision(stored)
            recipes, answered = self._recipe_tests(ledger, account, subject, trait), None
            with suppress(ValueError):  # Whether a mechanism fails may turn on the holdout too.
                answered = None if observed is None else mechanism(observed, account, done, recipes)
            if answered is None or not np.isfinite(answered.account.nats):
                queries = count if event == "final" else 1
                return self._failure(account, subject, queries=queries, overfit=event != "final")
            after, releases, half_width = answered
            shown = releases.value.item(releases.leads.argmax() if event == "select" else 0)
            entry = Entry(
                event=event,
                subject=subject.kind,
                asked=count - done,
                answered=after.queries_spent - account.queries_spent,
                hits=after.overfits_spent - account.overfits_spent,
                value=shown,
                half_width=half_width,
                analyst=self.analyst,
                model=subject.description,
            )
            releases = releases if stored is None else stored.followed_by(done, releases)
            if replay is not None:
                replay.store(ledger, releases)
            return Decision(releases, after, entry)

        return _unless_failed(self._publish(decide), subject)

    def confirm_claims(
        self, subject: Subject, payload: Payload[Measured], mark: float, trait: Trait
    ) -> Flags:
        """Test that the population's value of each claim is better than `mark`."""
        self._require_public("confirm")
        self._admit(subject)
        measured = self._evaluate(payload, self._of(trait))

        def decide(ledger: Transaction, account: Account) -> Decision[Flags | None]:
            recipes = self._recipe_tests(ledger, account, subject, trait)
            if measured is not None:
                with OPEN_GUARDS.silence(), suppress(ValueError):
                    after, verdicts = reports.confirm(
                        measured, mark, subject.greater_is_better, recipes, self._settings, account
                    )
                    entry = self._entry(verdicts, subject.kind, subject.description)
                    return Decision(verdicts, after, entry)
            return self._failure(account, subject, queries=0, overfit=False)

        return _unless_failed(self._publish(decide), subject)

    def confirm_columns(
        self, columns: Indices, trait: Trait, *, screened: bool, mixed: bool
    ) -> Flags:
        """Test each column that has no verdict yet.

        `screened` if the training rows drew up the list.
        """
        self._require_public("confirm")
        stored, sides = self._of(trait).verdicts, self._tested_on(trait, mixed=mixed)
        sides.require_room_for_covariates()
        t, testable = sides.association.t, self._testable(columns, sides)
        keys = stored.keys(testable)

        def unknown(known: dict[str, bool]) -> list[int]:
            return [at for at, key in enumerate(keys) if key.cells not in known]

        def tested(ledger: Transaction, account: Account, chosen: Indices) -> Flags:
            levels = self._levels(ledger, account, trait, Shortlist(t, chosen, screened))
            bets = ColumnBets(sides.train, chosen, np.where(t[chosen] < 0, -1.0, 1.0), levels)
            found = self._evaluate(
                MixedBets(bets, sides.model) if isinstance(sides, MixedSides) else bets, sides
            )
            assert found is not None  # No code of the user's runs in these bets.
            return found

        def decide(ledger: Transaction, account: Account) -> Decision[dict[str, bool]]:
            known, twins = stored.load(ledger), stored.twins(ledger, keys)
            if not ((new := unknown(known)) or twins):
                return Decision(known)
            # The levels depend on the account, so here the holdout is evaluated under the lock.
            found = tested(ledger, account, testable[new]) if new else np.zeros(0, bool)
            known |= stored.add(ledger, [keys[at] for at in new], found, mixed=mixed)
            stored.add(ledger, twins, np.array([known[key.cells] for key in twins]), mixed=mixed)
            for _ in twins:  # Whether it needed a test of its own is a fact about the holdout.
                account = _core.charge_choice(count=2, account=account)
            entry = self._entry(found, f"columns for {sides.train.response.name}")
            return Decision(known, _core.charge_columns(verdicts=found, account=account), entry)

        def wanted(ledger: Transaction) -> Indices:
            if plain := stored.plain_hits(ledger) & {key.cells for key in keys}:
                warnings.warn(
                    f"the plain test has confirmed {len(plain):,} of these before, with no "
                    "allowance for ancestry or relatives, and those verdicts stand",
                    stacklevel=6,
                )
            return testable[unknown(stored.load(ledger))]

        self._solve(sides, wanted)
        verdicts = self._publish(decide)
        return np.isin(columns, testable[[verdicts[key.cells] for key in keys]])

    def replicate(self, columns: Indices, trait: Trait, *, mixed: bool) -> Floats:
        """Give the holdout's figures of each column. Any given before return for nothing."""
        self._require_public("replicate")
        stored, sides = self._of(trait).verdicts, self._tested_on(trait, mixed=mixed)
        testable = self._testable(columns, sides)
        keys = stored.figure_keys(testable, f"{mixed} {count_components(sides.train.samples)}")
        # The ledger has effects for the allele that it hashes, whichever the data counts.
        signs = np.ones((len(testable), len(FIGURES)))
        signs[stored.flipped(testable), SIGNED] = -1

        def unknown(known: dict[str, Floats]) -> list[int]:
            return list({key: at for at, key in enumerate(keys) if key not in known}.values())

        def decide(ledger: Transaction, account: Account) -> Decision[dict[str, Floats]]:
            known = stored.load_figures(ledger)
            if not (new := unknown(known)):
                return Decision(known)
            exact = self._evaluate(
                MixedFigures(testable[new], sides.model)
                if isinstance(sides, MixedSides)
                else ColumnFigures(testable[new]),
                sides,
            )
            assert exact is not None  # No code of the user's runs in a screen.
            figures, after = _core.release_figures(figures=exact * signs[new], account=account)
            lines = figures.reshape(exact.shape)
            known |= stored.add_figures(ledger, [keys[at] for at in new], lines)
            subject, count = f"columns for {sides.train.response.name}", len(new)
            return Decision(
                known, after, Entry("replicate", subject, count, count, analyst=self.analyst)
            )

        self._solve(sides, lambda ledger: testable[unknown(stored.load_figures(ledger))])
        known, figures = self._publish(decide), np.full((len(columns), len(FIGURES)), np.nan)
        if len(testable):
            tested, lines = np.isin(columns, testable), signs * [known[key] for key in keys]
            figures[tested] = lines[np.searchsorted(testable, columns[tested])]
        return figures

    def _solve(self, sides: TraitSides, wanted: Callable[[Transaction], Indices]) -> None:
        """Do a mixed model's long work on the columns that are wanted, and hold no lock for it."""
        if isinstance(sides, MixedSides):
            with self._ledger.transaction() as ledger:
                columns = wanted(ledger)
            if len(columns):
                with OPEN_GUARDS.silence():
                    sides.model.increments(columns)

    @cached_property
    def structure(self) -> Structure:
        """The ancestry and the relationships of the training rows."""
        usable = None if self.matching is None else self.matching.matched
        return self._structure or Structure(self.training().data, usable, others=self.holdout_rows)

    @cached_property
    def has_relatives(self) -> bool:
        """Whether some of the holdout have parents, children or siblings in training.

        Like their ids, this one fact about the people is not charged.
        """
        train = self.train
        if train is None or self.is_private or not train.variants.sites or self.structure.shortfall:
            return False
        return self.structure.has_relatives(self._sides[None].holdout.data)

    def training_for_tests(self, trait: Trait, *, mixed: bool) -> Training:
        """Return the training rows as `confirm` and `replicate` adjust them."""
        return self._tested_on(trait, mixed=mixed).train

    def _tested_on(self, trait: Trait, *, mixed: bool) -> TraitSides:
        plain = self._of(trait)
        if mixed and plain not in self._mixed:
            self._mixed[plain] = MixedSides(plain, self.structure)
        return self._mixed[plain] if mixed else plain

    def _testable(self, columns: Indices, sides: TraitSides) -> Indices:
        """Return the distinct columns that have a test in training, and that the holdout has."""
        columns = columns if self.matching is None else columns[self.matching.matched[columns]]
        return np.unique(columns[np.isfinite(sides.association.t[columns])])

    def _evaluate(self, payload: Payload[Result], sides: TraitSides) -> Result | None:
        """Work a payload out on the holdout, with no warning to tell of its values.

        None means that it failed there. That too is a fact about the holdout, and must be charged.
        """
        with OPEN_GUARDS.silence(), suppress(HoldoutFailure):
            return payload.evaluate(sides.holdout)
        return None

    def _publish(self, decide: Callable[[Transaction, Account], Decision[Result]]) -> Result:
        """Lock the ledger, decide, commit the charge, and only then release."""
        choice = self._choice
        with self._ledger.transaction() as ledger:
            before = ledger.account()
            released, after, entry = decide(ledger, before)
            if after is None or entry is None:
                return released
            if choice is not None:
                families.enter(ledger, choice, before.nats)
            ledger.append(after, entry)
        return released

    def _of(self, trait: Trait) -> TraitSides:
        whole = self._sides[None]
        if trait is None or whole.holdout.data.y.ndim == 1:
            if trait is not None:
                # Only to refuse a name that is not the target's.
                (self.train or whole.holdout.data).trait(trait)
            return whole
        if trait not in self._sides:
            self._sides[trait] = whole.trait(trait)
        return self._sides[trait]

    @cached_property
    def _choice(self) -> families.Choice | None:
        if self.train is None:
            return None
        durable = self._ledger.path is not None
        return families.Choice.of(Digests(self.train), self._holdout_digests, durable=durable)

    def _family(self, ledger: Transaction, account: Account, sides: TraitSides) -> Family:
        assert self._choice is not None
        # `_publish` would enter the choice after this round, and its levels need it before.
        families.enter(ledger, self._choice, account.nats)
        return families.load(
            ledger,
            self._choice,
            sides.verdicts.analysis,
            len(self.traits),
            lambda: bool(sides.association.collinear.any()),
        )

    def _levels(
        self, ledger: Transaction, account: Account, trait: Trait, shortlist: Shortlist
    ) -> Floats:
        """Return the growth that confirms each column, as a logarithm."""
        sides = self._of(trait)
        family, beta = self._family(ledger, account, sides), self._settings.beta
        found = _core.column_levels(shortlist=shortlist, family=family, beta=beta, account=account)
        if found.shortlisted:
            assert self._choice is not None
            families.mark_shortlisted(ledger, self._choice, sides.verdicts.analysis)
        return found.levels

    def _recipe_tests(
        self, ledger: Transaction, account: Account, subject: Subject, trait: Trait
    ) -> RecipeTests | None:
        if subject.recipe_nats is None:
            return None
        family, beta = self._family(ledger, account, self._of(trait)), self._settings.beta
        lengths = subject.recipe_nats.tolist()
        levels = [_core.recipe_level(nats=own, family=family, beta=beta) for own in lengths]
        units = self._of(trait).holdout.samples.unit_order
        return RecipeTests(np.array(levels), units[order_of_play(len(units))])

    def _entry(self, verdicts: Flags, subject: str, model: str = "") -> Entry:
        count, hits = len(verdicts), int(verdicts.sum())
        return Entry("confirm", subject, count, count, hits, analyst=self.analyst, model=model)

    def _admit(self, subject: Subject) -> None:
        """Refuse a model that has seen the holdout."""
        if self.matching is not None:
            warn_of_own_components(subject.models)
        for fit in (fit for model in subject.models for fit in provenances(model)):
            if fit.includes(self._hold.holdout, self._hold.train):
                raise ValueError(
                    "the model was fitted on rows of the holdout, so the holdout cannot judge it; "
                    "split first, and fit on the training set"
                )

    def _failure(
        self, account: Account, subject: Subject, *, queries: int, overfit: bool
    ) -> Decision[Any]:
        after = _core.charge_failure(queries=queries, overfit=overfit, account=account)
        return Decision(
            None,
            after,
            Entry("failure", subject.kind, analyst=self.analyst, model=subject.description),
        )

    def _require_public(self, what: str) -> None:
        if self.is_private:
            raise ValueError(f"a private guard refuses {what}, which its noise does not cover")


def _unless_failed(released: Result | None, subject: Subject) -> Result:
    if released is None:
        raise ValueError(
            f"{'one or more of ' * (len(subject.names()) > 1)}{subject.description} failed on "
            "rows of the holdout: it raised an error there, a "
            "value was not a finite number, or the rows leave the measure undefined, as an empty "
            "slice does. The details would tell of those rows, and this much has been charged. "
            "Make a model handle any row, such as unseen levels and gaps"
        )
    return released
