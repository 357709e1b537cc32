"""The `python` blocks of each page run in order, as one script."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import thresholdout as th

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_in_the_manual(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})
    assert capsys.readouterr().out


def test_the_example_script(capsys):
    runpy.run_path(ROOT / "examples" / "breast_cancer.py")
    assert "5 of 5 confirmed" in capsys.readouterr().out


def test_every_public_name_is_in_the_api_page():
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in th.__all__ if f"`{name}" not in page] == []


def test_no_heavy_library_loads_with_the_package():
    code = "import sys; from thresholdout import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "matplotlib", "sklearn", "dask", "click"} & set(loaded)
