"""The `python` blocks of each page run in order, as one script."""

import doctest
import inspect
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib import pyplot

import thresholdout as th
from thresholdout import demo, noise, sklearn
from thresholdout.stats.cross_validation import CrossValidation
from thresholdout.stats.decisions import CalibrationCurve, Costs
from thresholdout.stats.polygenic import Summary
from thresholdout.stats.scores import Score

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


@pytest.mark.parametrize(
    ("name", "printed"), [("breast_cancer", "5 of 5 confirmed"), ("optuna_search", "of 15 models")]
)
def test_the_example_scripts(name, printed, capsys):
    runpy.run_path(ROOT / "examples" / f"{name}.py")
    assert printed in capsys.readouterr().out


def test_every_public_name_is_in_the_api_page():
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in th.__all__ if f"`{name}" not in page] == []


def test_no_heavy_library_loads_with_the_package():
    code = "import sys; from thresholdout import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "matplotlib", "sklearn", "dask", "click"} & set(loaded)


def documented():
    """Every public name, and every method that the API page lists."""
    page = (ROOT / "docs" / "api.md").read_text()
    names = {
        name: getattr(module, name)
        for module in (th, demo, noise, sklearn)
        for name in module.__all__
    }
    classes = [found for name in th.__all__ if inspect.isclass(found := names[name])]
    classes += [Costs, CalibrationCurve, CrossValidation, Score, Summary]
    for owner in classes:
        for name, member in inspect.getmembers(owner, inspect.isfunction):
            if f".{name}(" in page and member.__module__.startswith("thresholdout"):
                names[member.__qualname__] = member
    return names | {"Dataset.frame": th.Dataset.frame}


@pytest.mark.parametrize("name", documented())
def test_the_example_in_each_docstring(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(documented()[name])
    assert "\nExamples\n--------\n>>> " in text
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
    pyplot.close("all")
