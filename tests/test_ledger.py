import copy
import multiprocessing
import os
import pickle
import resource
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
from sklearn.base import clone

import thresholdout as th
from helpers import noise_sets, spend

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning"
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study #1?.db"


def in_child(function):
    """What a function returns or raises in a forked process."""
    ours, theirs = multiprocessing.Pipe()

    def run():
        try:
            theirs.send(function())
        except Exception as error:
            theirs.send(error)

    child = multiprocessing.get_context("fork").Process(target=run, daemon=True)
    child.start()
    return lambda: (ours.recv() if ours.poll(120) else None, child.join())[0]


def test_reopening_continues_the_account(path, rng):
    sets = noise_sets(rng)
    unbroken = th.Thresholdout(*sets, th.Budget(7), seed=0)
    for budget in ({"overfits": 7}, {"overfits": 7}, {}):
        reopened = th.Thresholdout(*sets, th.Budget(**budget, ledger=path), seed=0, restart=True)
        assert spend(reopened, 2).to_frame().equals(spend(unbroken, 2).to_frame())
    assert (reopened.budget.remaining, reopened.budget.nats) == (1, unbroken.budget.nats)


@pytest.mark.parametrize(
    "other", [{"overfits": 8}, {"queries": 5}, {"beta": 0.1}, {"epsilon": 1, "delta": 1e-6}]
)
def test_other_limits_are_refused(other, path):
    th.Budget(7, ledger=path)
    with pytest.raises(th.LedgerError, match=next(iter(other))):
        th.Budget(**other, ledger=path)


def test_raising_limits_is_logged(path, rng):
    guard = th.Thresholdout(*noise_sets(rng), th.Budget(1, ledger=path))
    spend(guard)
    th.Budget(ledger=path).raise_limits(3, reason="second study")
    assert spend(guard, 5).answered.sum() == 2
    assert "second study" in guard.budget.history()["subject"][1]
    with pytest.raises(ValueError, match="only be raised"):
        guard.budget.raise_limits(2)


def test_no_answer_is_seen_without_its_charge_when_the_process_is_killed(path, rng):
    guard = th.Thresholdout(*noise_sets(rng, rows=100), th.Budget(None, ledger=path))
    for _ in range(300):
        before = guard.budget.answered
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                os.write(writer, b"!")
                while True:
                    spend(guard)
                    os.write(writer, b".")
            finally:
                os._exit(1)
        os.close(writer)
        os.read(reader, 1)
        time.sleep(rng.uniform(0, 0.02))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        with os.fdopen(reader, "rb") as pipe:
            seen = len(pipe.read())
        assert th.Budget(ledger=path).answered - before in (seen, seen + 1)
    assert guard.budget.answered > 0


def test_a_full_disk_releases_nothing(path, rng):
    guard = th.Thresholdout(*noise_sets(rng), th.Budget(ledger=path))

    def with_no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        return spend(guard)

    assert isinstance(in_child(with_no_room)(), th.LedgerError)
    assert guard.budget.answered == 0
    assert spend(guard).answered.all()


def test_a_read_only_file_releases_nothing(rng):
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        guard = th.Thresholdout(*noise_sets(rng), th.Budget(ledger=f"{folder}/study.db"))
        spend(guard)
        os.chmod(f"{folder}/study.db", 0o444)

        def as_ordinary_user():
            if os.getuid() == 0:
                os.setuid(65534)
            return spend(guard)

        assert "readonly" in str(in_child(as_ordinary_user)())
        assert guard.budget.answered == 1


@pytest.mark.parametrize("durable", [False, True])
def test_workers_never_overspend_or_share_noise(durable, path, rng):
    budget = th.Budget(150, ledger=path if durable else None)
    guard = th.Thresholdout(*noise_sets(rng), budget, noise=0.01, step=1e-12, seed=0)

    def drain(_=None):
        seen = []
        with suppress(th.BudgetExhausted):
            while True:
                seen.append(float(spend(guard)))
        return seen

    with ThreadPoolExecutor(3) as threads:
        running = threads.map(drain, range(3))
        children = [in_child(drain) for _ in range(3 * durable)]
        seen = np.concatenate([*running, *(child() for child in children)])
    assert len(seen) == len(set(seen)) == 150
    assert list(budget.history()["round"]) == list(range(1, 151))


def test_many_processes_may_create_one_ledger(path):
    children = [in_child(lambda: th.Budget(5, ledger=path).remaining) for _ in range(8)]
    assert [child() for child in children] == [5] * 8
    assert list(path.parent.iterdir()) == [path]


def test_copies_share_the_account(rng):
    guard = th.Thresholdout(*noise_sets(rng))
    for duplicate in (copy.copy, copy.deepcopy, lambda thing: clone(thing, safe=False)):
        spend(duplicate(guard))
        assert duplicate(guard.budget) is guard.budget
    assert guard.budget.remaining == 97


def test_an_account_in_memory_does_not_cross_a_fork_or_a_pickle(rng):
    sets = noise_sets(rng)
    guard = th.Thresholdout(*sets)
    assert "spend it twice" in str(in_child(lambda: spend(guard))())
    assert len(pickle.dumps(guard)) < 1000
    with pytest.raises(RuntimeError, match="pickle"):
        spend(pickle.loads(pickle.dumps(guard)))
    with pytest.raises(th.LedgerError, match="spend it twice"):
        th.Thresholdout(*sets, pickle.loads(pickle.dumps(guard.budget)), restart=True)


def test_a_pickled_budget_finds_its_ledger(path, rng):
    sets, budget = noise_sets(rng), th.Budget(ledger=path)
    spend(th.Thresholdout(*sets, pickle.loads(pickle.dumps(budget))))
    assert budget.spent == 1


def test_history_has_one_row_a_batch(path, rng):
    guard = th.Thresholdout(*noise_sets(rng, rows=60, columns=50_000), th.Budget(ledger=path))
    assert guard.budget.history().empty
    guard.query(th.Correlations())
    answer = spend(guard)
    guard.confirm([1, 2])
    history = guard.budget.history()
    assert list(history["asked"]) == [50_000, 1, 2]
    assert history["value"][1] == float(answer)
    assert history["half_width"][1] == pytest.approx((answer.high[0] - answer.low[0]) / 2)
    assert path.stat().st_size < 50_000


def test_replay_is_free(path, rng):
    guard = th.Thresholdout(*noise_sets(rng), th.Budget(1, ledger=path))
    first, again = (guard.query(th.Means([0]), guess=2, replay="mean") for _ in range(2))
    assert first.to_frame().equals(again.to_frame())
    assert (guard.budget.remaining, guard.budget.answered) == (0, 1)
    with pytest.raises(th.LedgerError, match="another query"):
        guard.query(th.Means([1]), replay="mean")


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(statement)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, 50),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: os.truncate(path, path.stat().st_size - 1),
        lambda path: path.write_text("name,value\n" * 100),
        lambda path: (path.unlink(), run_sql(path, "CREATE TABLE other (x)")),
        lambda path: run_sql(path, "PRAGMA user_version = 3"),
        lambda path: run_sql(path, "DELETE FROM log"),
        lambda path: run_sql(path, "UPDATE log SET tallies = '[1]'"),
        lambda path: run_sql(path, "UPDATE log SET nats = -5"),
    ],
)
def test_a_bad_file_is_refused_and_left_untouched(damage, path, rng):
    spend(th.Thresholdout(*noise_sets(rng), th.Budget(ledger=path)))
    damage(path)
    before = path.read_bytes()
    with pytest.raises(th.LedgerError, match="study #1"):
        th.Budget(ledger=path)
    assert path.read_bytes() == before


def test_a_deleted_ledger_does_not_restart(path, rng):
    guard = th.Thresholdout(*noise_sets(rng), th.Budget(ledger=path))
    path.unlink()
    with pytest.raises(th.LedgerError):
        spend(guard)
    assert not path.exists()
