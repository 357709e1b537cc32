"""Runs the examples of a page. Run this file to write their output into the pages afresh.

A `python` block's output is in the `text` block below it, and a command's follows its `$` line.
"""

import io
import re
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from functools import partialmethod
from pathlib import Path
from unittest import mock

import thresholdout as th

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text()
]
EXAMPLE = re.compile(
    r"```python\n(?P<code>.*?)```(?:\n\n```text\n.*?```)?|```console\n(?P<session>.*?)```",
    re.DOTALL,
)


def seeded():
    own = partialmethod(th.Thresholdout.__init__, seed=0)
    return mock.patch.object(th.Thresholdout, "__init__", own)


def printed(code, names):
    with redirect_stdout(io.StringIO()) as out:
        exec(code, names)
    return out.getvalue()


def said(line):
    """Run a command in a process of its own, as a user does."""
    code = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); import manual; "
    code += "manual.seeded().start(); from thresholdout.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", code, *shlex.split(line)[1:]],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def with_output(page):
    """Return a page's text, with what its examples print now. Their noise is seeded."""
    names = {}

    def run(example):
        if example["code"] is None:
            lines = re.findall(r"^\$ (.*)", example["session"], re.MULTILINE)
            session = "".join(f"$ {own}\n{said(own)}" for own in lines)
            return f"```console\n{session}```"
        output = printed(example["code"], names)
        return f"```python\n{example['code']}```" + f"\n\n```text\n{output}```" * bool(output)

    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        seeded(),
    ):
        try:
            return EXAMPLE.sub(run, page.read_text())
        finally:
            names.clear()  # Or its guards would outlive the page.


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(with_output(page))
