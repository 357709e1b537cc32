"""What each kind of round decides. Each runs under the ledger's lock, and returns the new state."""

import math
from typing import NamedTuple

import numpy as np

from .. import _core
from .._queries.base import Claims, Measured, Study
from .._types import Flags, Floats, Indices
from . import evidence
from .budget import require_funds, require_open
from .ledger import UNLIMITED, Entry, Ledger, LedgerError, State

NONE_YET = (0, 0)
# The share of beta for a shortlist that was drawn up before the holdout had said anything.
FIRST_LIST = 0.5


class Settings(NamedTuple):
    threshold: float | None
    noise: float | None
    step: float | None
    beta: float
    privacy: float | None
    seed: int | None


def answer(
    state: State, measured: Measured, guess: Floats | None, settings: Settings, kind: str
) -> tuple[State, Entry, Floats]:
    require_funds(state)
    tallies = state.tallies
    before = (
        state.nats + _disclose(state, measured.disclosure),
        state.overfit_limit - state.overfits_spent,
        state.query_limit - state.queries_spent,
        tallies.get(kind, NONE_YET),
        tallies.get("wide batches", NONE_YET),
        tallies.get("wide queries", NONE_YET),
    )
    releases, after, half_width = _core.answer(
        measured.batch, guess, settings, state.round + 1, before
    )
    (
        nats,
        overfits_left,
        queries_left,
        tallies[kind],
        tallies["wide batches"],
        tallies["wide queries"],
    ) = after
    spent = state.overfit_limit - overfits_left, state.query_limit - queries_left
    entry = Entry(
        "query",
        kind,
        len(releases),
        spent[1] - state.queries_spent,
        spent[0] - state.overfits_spent,
        releases.item(0),
        half_width,
    )
    return (
        State(
            state.round + 1, nats, state.overfit_limit, state.query_limit, *spent, False, tallies
        ),
        entry,
        releases,
    )


def final(
    state: State, measured: Measured, settings: Settings, kind: str
) -> tuple[State, Entry, Floats]:
    """Exact answers. Nothing follows them, so what they release needs no charge."""
    unlimited = state._replace(overfit_limit=UNLIMITED)
    exact = settings._replace(threshold=0.0, noise=0.0, step=0.0)
    after, entry, releases = answer(unlimited, measured, None, exact, kind)
    releases[:, 1] = np.where(np.isnan(releases[:, 1]), np.nan, measured.batch.holdout_units > 0)
    closed = after._replace(
        overfit_limit=state.overfit_limit, overfits_spent=state.overfits_spent, closed=True
    )
    return closed, entry._replace(event="final", hits=0), releases


def confirm_claims(
    state: State, claims: Claims, than: float, greater: bool, beta: float, kind: str
) -> tuple[State, Entry, Flags]:
    require_open(state)
    state = state._replace(nats=state.nats + _disclose(state, claims.disclosure))
    count, round_ = len(claims.names), state.round + 1
    level = state.nats + math.log(count * round_ * (round_ + 1) / (_core.SAMPLING_SHARE * beta))
    verdicts = evidence.claim_verdicts(claims, than, greater, level)
    return *_charged(state, verdicts, "claims", kind), verdicts


def confirm_columns(
    state: State,
    ledger: Ledger,
    study: Study,
    columns: Indices,
    screened: bool,
    training: str,
    beta: float,
) -> tuple[State, Entry | None, Flags]:
    """Each column is tested once, at a level that the training data alone has fixed."""
    trait, t = study.train.traits[0], evidence.training_t(study.train)
    pinned = ledger.execute("SELECT training, share FROM studies WHERE trait = ?", trait).fetchone()
    if pinned and pinned[0] != training:
        raise LedgerError(
            f"columns were confirmed for {trait!r} with another training set or other covariates, "
            "and the level holds for only one"
        )
    verdicts, entry = ledger.verdicts(trait), None
    new = np.array(
        [
            column
            for column in np.unique(columns[np.isfinite(t[columns])]).tolist()
            if column not in verdicts
        ],
        np.int64,
    )
    if len(new):
        require_open(state)
        # Any other list could have been picked with the holdout in view.
        untouched = state.nats == 0 and (screened or evidence.is_top(t, new))
        listed = FIRST_LIST if untouched else 0.0
        ranked = pinned[1] if pinned else 1 - listed
        shares = ranked * evidence.rank_shares(t, new) + listed / len(new)
        found = evidence.column_verdicts(
            study, new, np.where(t[new] < 0, -1.0, 1.0), -np.log(beta * shares)
        )
        fresh = dict(zip(new.tolist(), found.tolist(), strict=True))
        ledger.execute("INSERT OR IGNORE INTO studies VALUES (?, ?, ?)", trait, training, ranked)
        ledger.add_verdicts(trait, fresh)
        verdicts |= fresh
        state, entry = _charged(state, found, "columns", f"columns for {trait}")
    return (
        state,
        entry,
        np.array([verdicts.get(column, False) for column in columns.tolist()], bool),
    )


def _charged(state: State, verdicts: Flags, tally: str, subject: str) -> tuple[State, Entry]:
    ones, bits = state.tallies.get(tally, NONE_YET)
    hits, count = int(verdicts.sum()), len(verdicts)
    state.tallies[tally] = (ones + hits, bits + count)
    nats = state.nats + _core.charge_bits((ones, bits), (hits, count))
    return state._replace(round=state.round + 1, nats=nats), Entry(
        "confirm", subject, count, count, hits
    )


def _disclose(state: State, disclosure: tuple[str, float] | None) -> float:
    if disclosure is None or disclosure[0] in state.tallies:
        return 0.0
    state.tallies[disclosure[0]] = (1, 1)
    return disclosure[1]
