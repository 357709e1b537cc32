"""What the commands have in common: options, progress and output."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from .._files.write import replacing, require_writable
from .._storage.matrix import progress
from .._support import plots

Command = Callable[..., Any]


def _names(_: object, __: object, values: tuple[str, ...]) -> list[str]:
    """Given several times, or with commas."""
    return [
        part.strip()
        for value in values
        for part in ([value] if Path(value).is_file() else value.split(","))
    ]


def names_option(flag: str, help: str, metavar: str = "NAMES") -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, callback=_names, metavar=metavar, help=help)


def reading(command: Command) -> Command:
    """The options of `th.read`."""
    for option in reversed(
        [
            names_option(
                "--target", "A column or a file. For a .bed, the .fam's by default.", "NAME|FILE"
            ),
            names_option("--traits", "Which columns of the target file; all by default."),
            names_option(
                "--covariates", "Columns or files to adjust for. A .bed has 'sex'.", "NAMES|FILE"
            ),
            names_option(
                "--groups", "A column or file of groups. A .bed has 'family'.", "NAME|FILE"
            ),
            names_option("--covariate-names", "Which of the covariates; all by default."),
            names_option("--drop", "Columns to leave out."),
            names_option("--text", "Columns that are categories, though they look like numbers."),
            click.option("--ids", metavar="NAME", help="The column that names the rows."),
            click.option(
                "--samples",
                type=click.Choice(["rows", "columns"]),
                help="Where a table has its samples; in rows by default.",
            ),
        ]
    ):
        command = option(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}


def output_option(flag: str, help: str, **more: Any) -> Callable[[Command], Command]:
    """Checked before the work starts."""

    def check(_: object, __: object, path: Path | None) -> Path | None:
        if path is not None:
            require_writable(path)
            words = [word for given in sys.argv[1:] for word in re.split("[,=]", given)]
            if path.is_file() and sum(Path(word).resolve() == path.resolve() for word in words) > 1:
                raise click.BadParameter(f"{path} is also an input, and would be overwritten")
            if flag == "--plot" and not more:
                plots()
        return path

    return click.option(flag, type=click.Path(path_type=Path), callback=check, help=help, **more)


def note(message: object) -> None:
    click.echo(message, err=True)


def save(figure: Any, path: Path) -> None:
    with replacing(path) as draft:
        figure.savefig(draft, dpi=120, format=path.suffix[1:].lower() or "png")
    note(f"Wrote {path}")


@contextmanager
def bar(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A progress bar. Yields a function that takes the fields of an update."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=total is None) as display:
        task = display.add_task(label, total=total)
        yield lambda **fields: display.update(task, **fields)


@contextmanager
def scanning(label: str) -> Iterator[None]:
    """Shows each pass over the data, on a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    with bar(label) as update:
        token = progress.set(lambda done, total: update(completed=done, total=total))
        try:
            yield
        finally:
            progress.reset(token)
