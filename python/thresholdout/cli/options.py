"""What the commands have in common: options, progress and output."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..guard.errors import BudgetExhausted
from ..io.write import replacing, require_writable
from ..matrix.base import progress
from ..support.checks import extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..guard.budget import Budget
    from ..guard.results import Answers

Command = Callable[..., Any]


def _names(_: object, __: object, values: tuple[str, ...]) -> list[str]:
    """Gather names that are given several times, or with commas."""
    return [
        part.strip()
        for value in values
        for part in ([value] if Path(value).is_file() else value.split(","))
    ]


def names_option(flag: str, help: str, metavar: str = "NAMES") -> Callable[[Command], Command]:
    """Declare an option that takes a list of names."""
    return click.option(flag, multiple=True, callback=_names, metavar=metavar, help=help)


def reading(command: Command) -> Command:
    """Give a command the options of `th.read`."""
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
    """Return the options that the user has given."""
    return {name: value for name, value in options.items() if value not in (None, [])}


def output_option(flag: str, help: str, **more: Any) -> Callable[[Command], Command]:
    """Declare an output file, which is checked before the work starts."""

    def check(_: object, __: object, path: Path | None) -> Path | None:
        if path is not None:
            require_writable(path)
            words = [word for given in sys.argv[1:] for word in re.split("[,=]", given)]
            if path.is_file() and sum(Path(word).resolve() == path.resolve() for word in words) > 1:
                raise click.BadParameter(f"{path} is also an input, and would be overwritten")
            if flag == "--plot" and not more:
                with extra("plot"):
                    import matplotlib  # noqa: F401
        return path

    return click.option(flag, type=click.Path(path_type=Path), callback=check, help=help, **more)


def note(message: object) -> None:
    """Print to standard error."""
    click.echo(message, err=True)


def save(figure: "Figure", path: Path) -> None:
    """Write a figure whole or not at all."""
    with replacing(path) as draft:
        figure.savefig(draft, dpi=120, format=path.suffix[1:].lower() or "png")
    note(f"Wrote {path}")


@contextmanager
def bar(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show a progress bar. Yield a function that takes the fields of an update."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=total is None) as display:
        task = display.add_task(label, total=total)
        yield lambda **fields: display.update(task, **fields)


@contextmanager
def scanning(label: str) -> Iterator[None]:
    """Show each pass over the data, on a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    with bar(label) as update:
        token = progress.set(lambda done, total: update(completed=done, total=total))
        try:
            yield
        finally:
            progress.reset(token)


def write(result: Any, path: Path | None) -> None:
    """Have a result write its table, if the user has asked for one."""
    if path is not None:
        result.write(path)
        note(f"Wrote {path}")


def report(answers: "Answers", budget: "Budget", out: Path | None = None) -> None:
    """Print a guard's answers, and fail if the budget did not cover them all."""
    click.echo(answers.summary())
    note("A 'guess' is the training value: the holdout was too close to it to tell them apart.")
    write(answers, out)
    note(budget)
    if not answers.answered.all():
        raise BudgetExhausted("the budget ran out before every query was answered")
