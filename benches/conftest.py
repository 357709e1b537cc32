"""Times a call beside its peers, and prints the ratios at the end."""

import time

import pytest

# After a call, BLAS's threads spin for a while and would slow whatever is timed next.
SETTLE_SECONDS = 0.12
lines = []


def seconds(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def spell(duration):
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if duration >= size:
            return f"{duration / size:.3g} {unit}"
    return f"{duration * 1e9:.3g} ns"


@pytest.fixture
def note(request):
    return lambda text: lines.append(f"{request.node.name.removeprefix('test_'):44} {text}")


@pytest.fixture
def race(benchmark, note):
    """Best times of `ours` and of `peers`, which take turns so that they meet the same machine.

    `peers` maps a name to a function, or to a function and the goal for its time over ours.
    `same(ours, theirs)` checks the results. A run does `items` of the work that is reported.
    """

    def race(ours, peers, same=None, *, rounds=5, items=1):
        peers = {
            name: peer if isinstance(peer, tuple) else (peer, None) for name, peer in peers.items()
        }
        first, result = seconds(ours)
        calls = max(1, min(int(0.02 / first), 200))
        best, spent = dict.fromkeys(peers, float("inf")), dict.fromkeys(peers, 0.0)

        def turn_of_the_peers():
            for name, (peer, _) in peers.items():
                if spent[name] < 4:
                    times, results = zip(*(seconds(peer) for _ in range(calls)), strict=True)
                    best[name], spent[name] = (
                        min(best[name], sum(times) / calls),
                        spent[name] + sum(times),
                    )
                    if same and results[0] is not None:
                        same(result, results[0])
            time.sleep(SETTLE_SECONDS)

        def turn_of_ours():
            for _ in range(calls):
                ours()

        benchmark.pedantic(turn_of_ours, setup=turn_of_the_peers, rounds=rounds)
        own = benchmark.stats["min"] / calls
        for name, (_, goal) in peers.items():
            ratio = best[name] / own
            verdict = (
                "" if goal is None else f"  goal {goal:.3g}x {'met' if ratio >= goal else 'MISSED'}"
            )
            note(
                f"{spell(own / items):>9}  {name:28} {spell(best[name] / items):>9} "
                f"{ratio:7.2f}x{verdict}"
            )
        return own, best

    return race


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("our time, the peer's time, and how many times faster we are")
    for line in lines:
        terminalreporter.write_line(line)
