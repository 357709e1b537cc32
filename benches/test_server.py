"""Submissions of 10,000 predictions from 16 clients, beside the same calls in one process."""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import thresholdout as th

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from serving import UNLIMITED, Server, contest

CLIENTS, EACH = 16, 10


@pytest.mark.parametrize("measure", ["Accuracy", "AUC"])
@pytest.mark.parametrize("workers", [1, 2])
def test_submissions(race, note, tmp_path, measure, workers):
    """The clients run on the same cores as the server. Each team improves now and then."""
    labels = contest(tmp_path / "served", 10_000, reserve=0.3, overfits=None)
    contest(tmp_path / "local", 10_000, reserve=0.3, overfits=None)
    rng, names = np.random.default_rng(0), map(str, count())
    scores = [labels + rng.normal(0, 2 - at / EACH, len(labels)) for at in range(EACH)]
    entries = [own if measure == "AUC" else 1 * (own > 0.5) for own in scores]
    local = th.Study(tmp_path / "local").guard

    def in_process():
        for _ in range(CLIENTS):
            best = None
            for entry in entries:
                best = local.select(
                    getattr(th, measure)(th.Predictions(entry), baseline=best)
                ).model

    def served():
        def enter(guard):
            return [guard.submit(entry) for entry in entries]

        with ThreadPoolExecutor(CLIENTS) as pool:
            assert all(own[0].improved for own in pool.map(enter, next(teams)))

    with Server(tmp_path / "served", f"--measure {measure} --workers {workers}") as server:
        teams = iter(
            [[server.connect(next(names), **UNLIMITED) for _ in range(CLIENTS)] for _ in range(4)]
        )
        own, _ = race(served, {"in process": (in_process, 0.5)}, rounds=3, items=CLIENTS * EACH)
    local.release()
    note(f"{CLIENTS * EACH / own:.0f} a second; goal 100")
