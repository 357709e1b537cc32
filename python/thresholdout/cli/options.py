"""What the commands have in common: options, progress and output."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import thresholdout as th

from ..guard.errors import BudgetExhausted
from ..io.write import replacing, require_writable
from ..support.checks import extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Command = Callable[..., Any]

folder_argument = click.argument("folder", type=click.Path(path_type=Path), metavar="STUDY")
trait_option = click.option(
    "--trait", metavar="NAME", help="Which trait, if the study has several."
)
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


def _names(_: object, __: object, values: tuple[str, ...]) -> list[str]:
    """Gather names that are given several times, or with commas."""
    return [
        part.strip()
        for value in values
        for part in ([value] if os.path.isfile(value) else value.split(","))
    ]


def _header(_: object, __: object, value: str | None) -> bool | int | None:
    if value is None:
        return None
    return int(value) if value.isdecimal() else bool(click.BOOL(value))


def names_option(flag: str, help: str, metavar: str = "NAMES") -> Callable[[Command], Command]:
    """Declare an option that takes a list of names."""
    return click.option(flag, multiple=True, callback=_names, metavar=metavar, help=help)


def stacked(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """Make one decorator of several, which keep their order in the help."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


linkage_options = stacked(
    click.option(
        "--max-r2",
        type=float,
        help="Pass over columns this correlated with a stronger one; 0.1 when clumping.",
    ),
    click.option("--kb", type=float, help="Compare variants that are this close; 250 by default."),
)
# The options of `Dataset.filter`, and of `th.read`.
filtering = stacked(
    click.option("--maf", type=float, help="Leave out variants with a rarer minor allele."),
    click.option(
        "--geno", type=float, help="Leave out variants that lack a greater share of calls."
    ),
    click.option("--hwe", type=float, help="Leave out variants with a lower Hardy-Weinberg p."),
)
adjusting = stacked(
    click.option(
        "--mixed/--no-mixed",
        default=None,
        help="Allow for ancestry and relatives by a mixed model. A new study of genotypes does.",
    ),
    click.option(
        "--pcs", type=int, metavar="N", help="Adjust for N principal components; 10 in that study."
    ),
)
reading = stacked(
    names_option(
        "--target", "A column or a file. For genotypes, their own by default.", "NAME|FILE"
    ),
    names_option("--traits", "Which columns of the target file; all by default."),
    names_option(
        "--covariates", "Columns or files to adjust for. Genotypes may have 'sex'.", "NAMES|FILE"
    ),
    names_option("--groups", "A column or file of groups. A .bed has 'family'.", "NAME|FILE"),
    names_option("--covariate-names", "Which of the covariates, as in PC1-PC10; all by default."),
    names_option("--drop", "Columns to leave out."),
    names_option("--text", "Columns that are categories, though they look like numbers."),
    click.option("--ids", metavar="NAME", help="The column that names the rows."),
    click.option("--sep", metavar="CHARACTER", help="The separator; or 'tab' or 'space'."),
    click.option(
        "--header",
        callback=_header,
        metavar="yes|no|ROW",
        help="Whether a table has a header; or its row, counted from 0.",
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    names_option("--na-values", "More cells that mean missing.", "CELLS"),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet; the first with numbers."),
    click.option(
        "--plink-codes/--no-plink-codes",
        default=None,
        help="Beside genotypes, whether -9 is missing, and 0 in a trait of 0, 1 and 2; "
        "by default they are.",
    ),
    click.option(
        "--samples",
        type=click.Choice(["rows", "columns"]),
        help="Where a table has its samples; in rows by default.",
    ),
    names_option("--keep", "Keep only these people: an IID, or FID and IID, a line.", "FILE"),
    names_option("--remove", "Leave out these people.", "FILE"),
    names_option("--extract", "Keep only these variants.", "FILE"),
    names_option("--exclude", "Leave out these variants.", "FILE"),
    click.option("--chromosomes", "--chr", multiple=True, metavar="LIST", help="Such as 1-22,X."),
    click.option("--regions", multiple=True, metavar="LIST|FILE", help="Such as 6:25-35Mb."),
    click.option("--exclude-regions", multiple=True, metavar="LIST|FILE", help="Leave these out."),
    click.option("--sample-file", type=existing_file, help="A .sample, .psam or .fam elsewhere."),
    click.option(
        "--cache",
        type=click.Path(file_okay=False, path_type=Path),
        help="The folder for a converted VCF, BCF or BGEN; the file's own by default.",
    ),
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that the user has given."""
    return {name: value for name, value in options.items() if value not in (None, [], ())}


def output_option(flag: str, help: str, **more: Any) -> Callable[[Command], Command]:
    """Declare an output file, which is checked before the work starts."""

    def check(context: click.Context, _: object, path: Path | None) -> Path | None:
        if path is None:
            return None
        path, outputs = path.expanduser(), context.meta.setdefault("outputs", [])
        if any(path.resolve() == other.resolve() for other in outputs):
            raise click.BadParameter(f"{path} is named for two outputs")
        outputs.append(path)
        protect([])
        if flag in ("--plot", "--manhattan") and not more:
            with extra("plot"):
                import matplotlib  # noqa: F401
        return path

    return click.option(flag, type=click.Path(path_type=Path), callback=check, help=help, **more)


def protect(inputs: Iterable[Path | None]) -> None:
    """Note files that the command reads, and refuse any of its outputs that would replace one."""
    files = click.get_current_context().meta
    files.setdefault("inputs", []).extend(filter(None, inputs))
    for path in files.get("outputs", ()):
        try:
            require_writable(path, files["inputs"])
        except ValueError as error:
            raise click.UsageError(str(error)) from None


def note(message: object) -> None:
    """Print to standard error."""
    click.echo(message, err=True)


def save(figure: "Figure", path: Path) -> None:
    """Write a figure whole or not at all."""
    require_writable(path, click.get_current_context().meta["inputs"])
    with replacing(path) as draft:
        figure.savefig(draft, dpi=120, format=path.suffix[1:].lower() or "png")
    note(f"Wrote {path}")


def write(result: Any, path: Path | None) -> None:
    """Have a result write its table, if the user has asked for one."""
    if path is not None:
        result.write(path)
        note(f"Wrote {path}")


def report(result: "th.Answers | th.Choice", budget: "th.Budget", out: Path | None = None) -> None:
    """Print what a guard has said, and fail if the budget did not cover it all."""
    answers = result if isinstance(result, th.Answers) else None
    click.echo(result if answers is None else answers.summary())
    if answers is not None and "guess" in answers.source:
        note("A 'guess' is the training value: the holdout was too close to it to tell them apart.")
    write(result, out)
    note(budget)
    if answers is not None and not answers.answered.all():
        raise BudgetExhausted("the budget ran out before every query was answered")


def open_study(folder: Path, trait: str | None, *inputs: Path | None) -> "th.Study":
    """Open a study for a command that asks about one trait, and reads some more files."""
    study = th.Study(folder)
    protect([*study.budget.files, *inputs])
    if trait is None and len(traits := study.guard.traits) > 1:
        raise click.UsageError(f"choose a trait with --trait: {', '.join(traits)}")
    return study
