"""A server in a process of its own, on loopback, and an analyst who tries to climb its board."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import thresholdout as th
from thresholdout.server.analysts import Analysts

UNLIMITED = {"overfits": 10**6, "nats": 1e9, "requests": 10**9}


class Server:
    """Runs `thresholdout serve` on a study, within a `with` block."""

    def __init__(self, folder, options=""):
        self.folder, self.options = Path(folder), options.split()
        self.log = self.folder.with_suffix(".log")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http{'s' * ('tls' in options)}://127.0.0.1:{self.port}"
        self.study = th.Study(folder)
        self.analysts = Analysts(self.study)

    def __enter__(self):
        line = [
            sys.executable,
            "-m",
            "thresholdout",
            "serve",
            self.folder,
            "--port",
            str(self.port),
        ]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*line, *self.options], stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return self
            time.sleep(0.05)
        self.__exit__()
        raise RuntimeError(self.log.read_text())

    def __exit__(self, *_):
        """Kill it with no warning, workers and all."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def connect(self, name="team", **quota):
        return th.connect(self.url, self.analysts.mint(name, **quota))


def contest(folder, rows=2000, seed=0, **options):
    """Make a study of coin flips by id, and return the labels."""
    ids = pd.Index([f"case {at}" for at in range(rows)], name="id")
    labels = pd.Series(np.random.default_rng(seed).integers(0, 2, rows), ids, name="label")
    labels.to_csv(path := Path(folder).with_suffix(".csv"))
    th.Study.create(folder, labels=path, **options)
    return labels


def right(labels, share, seed=0):
    """Return predictions that are right this often."""
    return labels.where(np.random.default_rng(seed).random(len(labels)) < share, 1 - labels)


def boost(submit, labels, count, rng):
    """Submit coin flips, and then their vote by what each was told (Blum and Hardt, 2015).

    `submit` returns how far above a half each is said to be, or 0 if nothing is said.
    """
    tried = rng.choice([-1, 1], (count, len(labels)))
    leanings = np.array([submit(pd.Series(own > 0, labels.index, int)) for own in tried])
    vote = pd.Series(leanings @ tried > 0, labels.index, int)
    submit(vote)
    return vote


def boosted(folder, seed, count):
    """Return what the analyst gains on a plain board and on ours, and whether our intervals held.

    A gain is the exact accuracy on the holdout of their best entry, less the true half.
    """
    labels, rng = contest(folder, seed=seed), np.random.default_rng(1000 + seed)
    plain = boost(lambda own: (own == labels).mean() - 0.5, labels, count, rng)
    with Server(folder, "--measure accuracy") as server:
        guard, bests = server.connect(), []

        def submit(own):
            with contextlib.suppress(th.BudgetExhausted):
                if choice := guard.submit(own):
                    bests.append(((own == labels).mean(), choice.low <= 0.5 <= choice.high))
                    return choice.value - 0.5
            return 0

        boost(submit, labels, count, rng)
    return (plain == labels).mean() - 0.5, bests[-1][0] - 0.5, all(held for _, held in bests)


if __name__ == "__main__":
    import tempfile

    with tempfile.TemporaryDirectory() as home:
        print(np.mean([boosted(Path(home, str(seed)), seed, 500) for seed in range(20)], axis=0))
