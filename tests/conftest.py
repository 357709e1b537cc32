import gc
import os
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from bed_reader import open_bed
from hypothesis import settings

from thresholdout import _core
from thresholdout.cli import main
from thresholdout.data.register import OPEN_GUARDS

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

REAL_DATA = Path(os.environ.get("THRESHOLDOUT_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _no_guards_from_earlier_tests():
    """A traceback can keep a guard alive in a cycle, and tests reuse their seeded data."""
    if OPEN_GUARDS.holds():
        gc.collect()


@pytest.fixture(params=_core.instruction_sets())
def _every_instruction_set(request, monkeypatch):
    monkeypatch.setenv("THRESHOLDOUT_SIMD", request.param)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def _real(name):
    if not (REAL_DATA / name).is_dir():
        pytest.skip(f"the {name} data is not part of the project; set THRESHOLDOUT_DATA to find it")
    return REAL_DATA / name


@pytest.fixture(scope="session")
def mouse():
    return _real("mouse") / "mouse_hs1940.bed"


@pytest.fixture(scope="session")
def mouse_matrix(mouse):
    """Genotypes and CD8 as NumPy arrays, by another reader."""
    with open_bed(mouse, iid_count=1940) as bed:
        genotypes = bed.read(dtype="int8")
    return genotypes, np.genfromtxt(mouse.with_suffix(".fam"), usecols=5)


@pytest.fixture(scope="session")
def nhanes():
    return _real("nhanes")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a scratch folder, checks its exit code, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        monkeypatch.setattr(sys, "argv", ["thresholdout", *line.split()])
        monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
        try:
            status = main() or 0
        except SystemExit as stop:
            status = stop.code
        printed = "".join(capsys.readouterr())
        assert status == code, printed
        return printed

    return run
