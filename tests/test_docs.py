"""The examples of the manual and of the docstrings."""

import doctest
import inspect
import pkgutil
import re
import runpy
import subprocess
import sys

import pytest
from matplotlib import pyplot

import thresholdout as th
from manual import PAGES, ROOT, with_output
from thresholdout import demo, noise, sklearn

# Each entry of the API page, with the members that it shows.
API = re.findall(r"::: (\S+)(?:\n.*\n.*\[(.*)\])?", (ROOT / "docs" / "api.md").read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual_shows_what_its_examples_print(page):
    """Digits may differ between machines, so only the words are compared."""
    now, shown = (
        re.findall(r"[A-Za-z_]{2,}", own) for own in (with_output(page), page.read_text())
    )
    assert now == shown
    pyplot.close("all")


@pytest.mark.parametrize(
    ("name", "printed"), [("breast_cancer", "5 of 5 confirmed"), ("optuna_search", "of 15 models")]
)
def test_the_example_scripts(name, printed, capsys):
    runpy.run_path(ROOT / "examples" / f"{name}.py")
    assert printed in capsys.readouterr().out


def test_every_public_name_is_in_the_api_page():
    names = [f"{own.__name__}.{name}" for own in (th, demo, noise, sklearn) for name in own.__all__]
    assert set(names) - set(dict(API)) == set()


def test_no_heavy_library_loads_with_the_package():
    code = "import sys; from thresholdout import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "scipy", "matplotlib", "sklearn", "dask", "click"} & set(loaded)


def documented():
    """Every public name, and every method that the API page lists. A server's need one to run."""
    names = {}
    for path, members in API:
        if re.search(r"\.(remote|server)\.", path):
            continue
        owner = pkgutil.resolve_name(path)
        if not re.search(r"\.(stats|mechanisms)\.", path):
            names[owner.__qualname__] = owner
        for name in filter(None, members.split(", ")):
            if inspect.isroutine(member := getattr(owner, name)) and callable(member):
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
