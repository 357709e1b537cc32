"""The custodian's server: quotas, the leaderboard, its defaults, and its faults."""

import contextlib
import os
import shutil
import sqlite3
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import trustme
from playwright.sync_api import expect, sync_playwright

import thresholdout as th
from serving import UNLIMITED, Server, boosted, contest, right


@pytest.fixture
def labels(here):
    return contest("work", reserve=0.3)


@pytest.fixture
def server(labels):
    with Server("work", "--measure accuracy --max-megabytes 1") as server:
        yield server


def client(server, name="team", **quota):
    token = server.analysts.mint(name, **quota)
    return httpx.Client(
        base_url=server.url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
    )


def as_json(predictions):
    return {"ids": predictions.index.tolist(), "values": [predictions.tolist()]}


def test_a_contest_from_the_command_line(server, labels, run, monkeypatch):
    entries = {"=1+1": (0.6, 0.8, 0.7), "<b>B</b>": (0.7,)}
    for team, shares in entries.items():
        monkeypatch.setenv("THRESHOLDOUT_TOKEN", run(f"token work {team}").split()[-1])
        for share in shares:
            right(labels, share).to_csv(f"at{share}.csv")
            said = run(f"submit {server.url} at{share}.csv --name {share}")
            assert ("Your best stands" in said) == (shares == entries["=1+1"] and share == 0.7)
    assert "stands" not in run(f"submit {server.url} at0.7.csv --name 0.7")
    assert "'<b>B</b>' already" in run("token work <b>b</b> --nats 100", 1)
    assert "name it .csv" in run("leaderboard work --close --out final.xlsx", 2)
    assert "close it" in run("final work at0.7.csv", 1)
    assert "standings so far" in run("leaderboard work")
    for _ in range(2):
        run("leaderboard work --close --out final.csv")
    run("study work --labels work.csv --sides sides.csv")
    reserved = pd.read_csv("sides.csv").side.to_numpy() == "reserved"
    final = pd.read_csv("final.csv")
    assert final[["team", "model", "submissions"]].to_numpy().tolist() == [
        ["'=1+1", 0.8, 3],
        ["<b>B</b>", 0.7, 1],
    ]
    assert final.value.tolist() == pytest.approx(
        [(right(labels, own) == labels)[reserved].mean() for own in (0.8, 0.7)]
    )
    assert "is closed" in run(f"submit {server.url} at0.8.csv", 1)
    assert "stays" in run("serve work --measure auc", 1)
    assert set(server.study.budget.history().analyst) == set(entries)


def test_a_submission_must_be_one_model_of_every_row(server, labels):
    guard = server.connect()
    server.study.write_sides("sides.csv")
    held = labels[pd.read_csv("sides.csv").side.to_numpy() == "holdout"]
    for entry, cause in (
        (held, "of the reserve missing"),
        (labels[20:], "of the holdout missing.*; and .* of the reserve missing"),
        (labels.rename(lambda own: f"x{own}"), "the data lacks its 'x"),
        (pd.DataFrame({"a": labels, "sure": 9}), "'sure' predicts"),
        ((1.0 * labels).where(labels.index.isin(held.index), 1e80), "labels|too large"),
        (pd.DataFrame({"a": labels, "b": labels}), "one model"),
    ):
        with pytest.raises(ValueError, match=cause):
            guard.submit(entry)
    assert (guard.budget.nats, len(guard.leaderboard())) == (0, 0)


def test_a_port_that_is_taken_is_bad_input(server):
    port = server.url.rpartition(":")[2]
    line = [sys.executable, "-m", "thresholdout", "serve", "work", "--port", port]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert (done.returncode, f"port {port}" in done.stderr) == (1, True)


class TestQuotas:
    def test_a_greedy_analyst_leaves_the_holdout_usable(self, server, labels):
        greedy, other = server.connect("greedy"), server.connect("other")
        with contextlib.suppress(th.BudgetExhausted):
            for seed in range(100):
                greedy.query(th.Accuracy(th.Predictions(right(labels, 0.5, seed))))
        nats = other.budget.nats
        with pytest.raises(th.BudgetExhausted, match="quota of 'greedy' has no"):
            server.connect("greedy").submit(labels)  # A new token restarts nothing.
        assert 30 < nats == other.budget.nats < 75
        choice = other.submit(right(labels, 0.8))
        # The server cannot be seeded. With so many nats, a miss has a chance below 1e-12.
        assert choice.low < 0.8 < choice.high < choice.low + 0.5

    def test_one_request_cannot_pass_it(self, server, labels, run):
        guard = server.connect(overfits=5)
        many = th.Accuracy(
            th.Predictions(pd.concat({str(at): right(labels, 0.7, at) for at in range(15)}, axis=1))
        )
        with pytest.raises(th.BudgetExhausted, match="5 overfits"):
            guard.query(many)
        assert (guard.budget.spent, 4 < guard.budget.nats < 10) == (0, True)
        assert guard.select(many)
        run("token work team --overfits 30 --nats 900")
        assert guard.query(many).answered.all()

    def test_requests_are_counted(self, server, labels):
        guard = server.connect(requests=2)
        told = [guard.submit(right(labels, share)).improved for share in (0.6, 0.6, 0.8, 0.6)]
        assert told == [True, True, True, False]
        with pytest.raises(th.BudgetExhausted, match="no requests left"):
            guard.submit(labels)


class TestDefaults:
    def test_everything_needs_a_token_which_is_kept_nowhere(self, server, run):
        token = run("token work team").split()[-1]
        with httpx.Client(base_url=server.url, trust_env=False) as anyone:
            for path in ("/", "/api/account", "/api/leaderboard", f"/?token={token}"):
                assert anyone.get(path).status_code == 401
            assert (
                anyone.get("/api/account", headers={"Cookie": f"thresholdout={token}"}).status_code
                == 401
            )
        guard = th.connect(server.url, token)
        run("token work team --revoke")
        with pytest.raises(PermissionError, match="revoked"):
            guard.leaderboard()
        assert not any(token.encode() in path.read_bytes() for path in Path().rglob("*.*"))

    def test_other_addresses_need_tls(self, labels, run):
        assert "--tls-cert" in run("serve work --host 0.0.0.0", 1)
        with pytest.raises(ValueError, match="https"):
            th.connect("http://holdout.invalid", "th_secret")

    def test_tls_and_a_public_page(self, labels, monkeypatch):
        authority = trustme.CA()
        authority.cert_pem.write_to_path("ca.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("own.pem")
        monkeypatch.setattr("thresholdout.remote.link.PAUSES", [0])
        with Server("work", "--tls-cert own.pem --public --measure accuracy") as server:
            token = server.analysts.mint("team")
            assert th.connect(server.url, token, certificate="ca.pem").submit(labels)
            with pytest.raises(ConnectionError, match="CERTIFICATE"):
                th.connect(server.url, token)
            page = httpx.get(
                server.url, verify=ssl.create_default_context(cafile="ca.pem"), trust_env=False
            )
            assert ("<bdi>team" in page.text, "upload" in page.text) == (True, False)

    def test_what_is_past_a_limit_or_not_offered_is_refused(self, server, labels):
        entry, flat = as_json(labels), {"values": [[0]]}
        with client(server) as own:
            for path, body, status in (
                ("query", {"query": {"kind": "Accuracy", "models": [entry]}, "seed": 1}, 422),
                ("query", {"query": {"kind": "Accuracy", "models": [entry], "noise": 0}}, 422),
                ("query", {"query": {"kind": "Budget", "models": [entry]}}, 422),
                ("select", {"measure": {"kind": "AUC", "models": [flat] * 257}}, 422),
                ("select", {"measure": {"kind": "AUC", "models": [{"values": [[0]] * 257}]}}, 400),
                ("submissions", {**entry, "values": [["a"] * 2000, [1] * 2000]}, 400),
                ("submissions", {**entry, "name": "a\x1b[2J"}, 422),
                ("submissions", {**entry, "ids": ["x" * 10**5, *entry["ids"][1:]]}, 400),
                ("submissions", {"values": [[0] * 10**5]}, 413),
                ("submissions", {"name": "x" * 2**20}, 413),
                ("final", {}, 404),
            ):
                assert own.post(f"/api/{path}", json=body).status_code == status
            assert own.post("/api/submissions", content=iter([b" " * 2**19] * 3)).status_code == 413
            assert (
                own.post("/upload", headers={"Origin": "http://elsewhere.invalid"}).status_code
                == 403
            )
        assert server.study.budget.nats == 0

    def test_the_rate_is_limited_for_each_token(self, labels):
        with Server("work", "--max-rate 0.1") as server, client(server) as own:
            assert [own.get("/api/account").status_code for _ in range(2)] == [200, 429]
            assert server.connect("other").holdout_rows == server.study.guard.holdout_rows

    def test_no_error_or_status_depends_on_the_labels(self, here):
        seen = []
        for seed in (1, 2):
            labels = contest(f"work{seed}", seed=seed)
            guess = pd.Series(np.arange(2000) % 2, labels.index)
            with Server(f"work{seed}", "--measure auc") as server, client(server) as own:
                entries = (
                    guess[1:],
                    guess.astype(str) + "x",
                    guess + 0.5,
                    guess * 2,
                    guess.where(guess > 0, None).astype(object).replace(np.nan, None),
                )
                replies = [
                    own.post(
                        "/api/query", json={"query": {"kind": kind, "models": [as_json(entry)]}}
                    )
                    for entry in entries
                    for kind in ("Accuracy", "LogLoss", "TopK", "Calibration")
                ]
                seen.append([(reply.status_code, reply.text) for reply in replies])
                assert server.study.budget.nats == 0
        assert seen[0] == seen[1]


def test_the_values_of_a_quantity_cannot_be_probed(here):
    pd.DataFrame({"id": range(300), "price": range(0, 900, 3)}).to_csv("y.csv", index=False)
    th.Study.create("work", labels="y.csv")
    with Server("work") as server:
        for price in (30, 31):
            with pytest.raises(ValueError, match="is a quantity"):
                server.connect().query(th.Accuracy(th.Predictions([price] * 300)))


class TestFaults:
    def test_a_retry_is_answered_again_and_charged_once(self, server, labels):
        model = as_json(right(labels, 0.7))
        first_held = server.study.guard.custodian.context().roll.labels()[0]
        alone = {**model, "values": [(labels.index == first_held).tolist()]}
        failing = {"kind": "AUC", "models": [model], "where": alone}
        with client(server) as own:
            for query, status in (({"kind": "Accuracy", "models": [model]}, 200), (failing, 400)):
                before, first = (
                    server.study.budget.nats,
                    own.post("/api/query", json={"query": query}),
                )
                nats, again = (
                    server.study.budget.nats,
                    own.post("/api/query", json={"query": query}),
                )
                assert (again.status_code, again.text) == (status, first.text)
                assert before < nats == server.study.budget.nats

    def test_killing_two_workers_under_load_loses_nothing(self, here):
        labels, replies = contest("work", overfits=10**6), []
        server, some = Server("work", "--measure accuracy --workers 2"), threading.Semaphore(0)

        def climb(guard, team):
            for step in range(12):
                choice = guard.submit(right(labels, 0.5 + 0.04 * step, step), name=str(step))
                replies.append((team, str(step), choice.value))
                some.release()

        with ThreadPoolExecutor(6) as pool, pytest.MonkeyPatch.context() as patch:
            patch.setattr("thresholdout.remote.link.PAUSES", [0.2] * 600)
            with server:
                guards = {str(team): server.connect(str(team), **UNLIMITED) for team in range(6)}
                climbs = [pool.submit(climb, guard, team) for team, guard in guards.items()]
                assert all(some.acquire(timeout=60) for _ in range(20))
            with server:
                assert all(some.acquire(timeout=60) for _ in range(20))
            with server:
                assert [own.result() for own in climbs] == [None] * 6
                used = [guard.budget.used for guard in guards.values()]
        log = server.study.budget.history()
        with contextlib.closing(sqlite3.connect("work/ledger.db")) as db:
            stored = db.execute("SELECT team, model, value FROM submissions").fetchall()
        assert sorted(stored, key=str) == sorted(
            ((*own[:2], None if np.isnan(own[2]) else own[2]) for own in replies), key=str
        )
        assert len(log) == 72 == sum(own.requests for own in used)
        assert sum(own.nats for own in used) == pytest.approx(log.nats.iloc[-1])

    @pytest.mark.parametrize("kind", ["labels", "table"])
    def test_requests_drawn_from_the_openapi_description(self, kind, here):
        if kind == "labels":
            contest("work", 100, overfits=10**6)
        else:
            th.simulate(200, binary=True).frame.assign(y=[0, 1] * 100).to_csv("t.csv", index=False)
            th.Study.create("work", "t.csv", target="y", covariates="x9", overfits=10**6)
        with Server("work", "--measure accuracy --max-rate 100000") as server:
            token = server.analysts.mint("team", **UNLIMITED)
            examples = os.environ.get("FUZZ_EXAMPLES", "25")
            checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
            line = (
                f"run {server.url}/openapi.json -n {examples} --seed 1 -c {checks} --phases fuzzing"
            )
            line += " --suppress-health-check all"
            fuzzer = [Path(sys.executable).with_name("schemathesis"), *line.split()]
            done = subprocess.run(
                [*fuzzer, "-H", f"Authorization: Bearer {token}"],
                capture_output=True,
                text=True,
                check=False,
            )
        assert done.returncode == 0, done.stdout + server.log.read_text()


def test_a_boosting_analyst_gains_little_and_the_intervals_hold(here):
    """The noise is not seeded. These fail by chance less than once in a thousand runs."""
    plain, ours, held = np.array([boosted(here / str(seed), seed, 200) for seed in range(3)]).T
    assert (plain.min() > 0.09, ours.max() < 0.09, held.sum() >= 2) == (True, True, True)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_in_a_browser(server, labels):
    team, model = "<img src=x onerror=alert(1)>", "<script>alert(2)</script>"
    server.connect("rival").submit(right(labels, 0.9))
    token = server.analysts.mint(team)
    right(labels, 0.7).to_csv("mine.csv", sep=";")
    labels[5:].to_csv("short.csv")
    with sync_playwright() as browsers:
        page = browsers.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(server.url)
        assert "rival" not in page.content()
        for typed, shown in (("wrong", "unknown or revoked"), (token, "rival")):
            page.get_by_label("Token").fill(typed)
            page.get_by_role("button", name="Sign in").click()
            expect(page.locator("body")).to_contain_text(shown)
        for file, shown in (("short.csv", "missing"), ("mine.csv", f"{model} is now your best")):
            page.get_by_label("File").set_input_files(file)
            page.get_by_label("Name").fill(model)
            page.get_by_role("button", name="Submit").click()
            expect(page.get_by_role("status")).to_contain_text(shown)
        assert page.locator("#standings bdi").all_inner_texts() == ["rival", "label", team, model]
        assert (page.locator("img, script").count(), page.locator("svg circle").count()) == (0, 2)
        expect(page.locator("#account")).to_contain_text("98 of 100 overfits")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("#standings")).to_have_count(0)
