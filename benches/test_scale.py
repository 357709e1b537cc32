"""Past memory, and on a cluster."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait

import peers
import thresholdout as th
from peers import close, rng

PEOPLE, CAP = 20_000, 1 << 30
# The cap is on further address space, so it counts mapped files too.
CAPPED_SCAN = f"""
import resource, sys, time, numpy as np, thresholdout as th
th.screen(th.Dataset(np.eye(2000), np.arange(2000)))
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + {CAP}
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
data = th.read(sys.argv[1])
start = time.perf_counter()
th.screen(data)
status = dict(line.split(":") for line in open("/proc/self/status"))
print(time.perf_counter() - start, status["VmHWM"].split()[0])
"""


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("variants", [100_000, 300_000, 1_000_000])
def test_under_a_cap_on_memory(note, variants, tmp_path):
    bed = tmp_path / "x.bed"
    with bed.open("wb") as file:
        file.write(b"\x6c\x1b\x01")
        # Each call is 00, 10 or 11, as 01 would be a missing one.
        codes = np.frombuffer(rng.bytes(PEOPLE // 4 * 10_000), np.uint8)
        file.writelines([(codes | (codes & 0x55) << 1).tobytes()] * (variants // 10_000))
    bed.with_suffix(".fam").write_text(
        "".join(f"0 p{at} 0 0 0 {rng.normal()}\n" for at in range(PEOPLE))
    )
    bed.with_suffix(".bim").write_text("".join(f"1 v{at} 0 {at} A C\n" for at in range(variants)))
    runs = [
        subprocess.check_output([sys.executable, "-c", CAPPED_SCAN, bed]).split() for _ in range(3)
    ]
    seconds, kilobytes = np.array(runs, dtype=float).min(axis=0)
    note(
        f"{bed.stat().st_size / 1e9:.1f} GB under a cap of {CAP / 1e9:.1f}: {seconds:.2f} "
        f"s, peak {kilobytes / 1e3:.0f} MB"
    )
    bed.unlink()


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_screen_on_a_cluster(race, cluster, dtype):
    y = rng.standard_normal(5000)
    X = da.random.default_rng(0).integers(0, 3, (5000, 100_000), np.int8, chunks=(5000, 5000))
    X = X.astype(dtype).persist()
    wait(X)

    def rival():
        floats, vectors = (
            X.astype(np.float32),
            np.array([np.ones(5000), peers.standard(y, float)], np.float32),
        )
        (total, product), squares = da.compute(
            da.from_array(vectors) @ floats, da.einsum("ij,ij->j", floats, floats)
        )
        return peers.t_of_sums(total, squares, product, 5000)

    race(lambda: th.screen(th.Dataset(X, y)).t, {"dask.array": (rival, 2)}, close)
