"""Commands that set up a study, or ask its holdout through the ledger."""

from pathlib import Path
from typing import Any

import click

import thresholdout as th

from ..io.lists import read_hits
from .options import (
    existing_file,
    folder_argument,
    given,
    names_option,
    note,
    open_study,
    output_option,
    protect,
    reading,
    report,
    save,
    scanning,
    trait_option,
    write,
)

# A shortlist of this length needs about four standard errors on the holdout: see the power table.
DEFAULT_TOP = 100

thinning_option = click.option(
    "--max-r2", type=float, help="Pass over columns this correlated with a stronger one."
)


@click.command()
@folder_argument
@click.argument("files", nargs=-1, metavar="[FILE...]")
@click.option("--labels", type=existing_file, help="In place of FILE, a table of ids and labels.")
@reading
@click.option(
    "--holdout", type=float, help="The share to hold out; 0.5 of a FILE, or all --labels."
)
@click.option("--reserve", type=float, help="The share to keep for the final command.")
@click.option("--seed", type=int, help="Fixes the split; 0 by default.")
@click.option("--overfits", type=int, help="The limit on overfits; 100 by default.")
@click.option("--queries", type=int, help="The limit on queries; none by default.")
@click.option(
    "--ledger",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the account in this file, outside the folder.",
)
@output_option("--sides", "Write each id's side to this .tsv or .csv.")
def study(folder: Path, files: tuple[str, ...], sides: Path | None, **options: Any) -> None:
    """Set up a study: a fixed split, and its ledger.

    STUDY is the folder to keep them in. Run again with new files or covariates, it keeps its people
    on their sides, and its account.
    """
    if bool(files) == bool(options["labels"]):
        raise click.UsageError("give either FILE or --labels")
    with scanning("Reading"):
        created = th.Study.create(folder, files or None, **given(options))
        protect(created.budget.files)
        click.echo(created.summary())
    if sides is not None:
        created.write_sides(sides)
        note(f"Wrote {sides}")
    click.echo(created.budget)


@click.command()
@folder_argument
@click.option(
    "--top", type=int, help="Shortlist this many of the top training columns; 100 by default."
)
@click.option("--hits", type=existing_file, help="Or shortlist the columns in this file.")
@thinning_option
@trait_option
@output_option("--out", "Write the verdicts to this .tsv or .csv.")
def confirm(
    folder: Path,
    top: int | None,
    hits: Path | None,
    max_r2: float | None,
    trait: str | None,
    out: Path | None,
) -> None:
    """Confirm training hits on the holdout.

    Each column is tested once; asked again, its verdict returns for nothing.
    """
    with scanning("Confirming"):
        opened = open_study(folder, trait, hits)
        shortlist = th.screen(opened.training_rows(trait))
        assert isinstance(shortlist, th.Screen)
        if hits is not None:
            shortlist = shortlist.select(read_hits(hits, shortlist.variants))
        if hits is None or top is not None or max_r2 is not None:
            count = DEFAULT_TOP if hits is None else len(shortlist)
            shortlist = shortlist.top(count if top is None else top, max_r2=max_r2)
        verdicts = opened.guard.confirm(shortlist, trait=trait)
    click.echo(verdicts)
    write(verdicts, out)
    note(opened.budget)


@click.command()
@folder_argument
@names_option(
    "--sizes", "Build scores from this many top columns; 10,100,1000 by default.", "N,N,..."
)
@click.option(
    "--weights", type=existing_file, help="Or judge the scores in this file: id, allele, weights."
)
@click.option("--rescale", is_flag=True, help="Fit a positive factor to each score of --weights.")
@click.option(
    "--measure",
    type=click.Choice(["r2", "auc", "accuracy", "mse"]),
    help="By default r2; auc for a binary trait without groups.",
)
@click.option("--select", is_flag=True, help="Tell only of the best score, which costs far less.")
@thinning_option
@trait_option
@output_option("--out", "Write the answers to this .tsv or .csv.")
@output_option("--export", "Write the weights to this file, for plink2 --score.")
def score(
    folder: Path,
    sizes: list[str],
    weights: Path | None,
    rescale: bool,
    measure: Any,
    select: bool,
    max_r2: float | None,
    trait: str | None,
    out: Path | None,
    export: Path | None,
) -> None:
    """Judge polygenic scores on the holdout.

    To choose a size, pass --select. The same command on unchanged inputs replays for nothing.
    """
    if weights and (sizes or export or max_r2):
        raise click.UsageError("--weights takes the place of --sizes, --max-r2 and --export")
    if not all(size.isdecimal() for size in sizes):
        raise click.UsageError("--sizes takes whole numbers, as in 10,100,1000")
    with scanning("Scoring"):
        opened, counts = open_study(folder, trait, weights), [int(size) for size in sizes]
        answers = opened.score(
            counts,
            weights=weights,
            measure=measure,
            max_r2=max_r2,
            trait=trait,
            export=export,
            rescale=rescale,
            select=select,
        )
    if export:
        note(f"Wrote {export}")
    report(answers, opened.budget, out)


@click.command()
@folder_argument
@click.option(
    "--raise-overfits",
    type=int,
    metavar="N",
    help="Raise the limit on overfits to N, and log that.",
)
@click.option(
    "--raise-queries", type=int, metavar="N", help="Raise the limit on queries to N, and log that."
)
@output_option("--out", "Write the audit log to this .tsv or .csv.")
@output_option("--plot", "Draw spending and interval width in this image.")
def budget(
    folder: Path,
    raise_overfits: int | None,
    raise_queries: int | None,
    out: Path | None,
    plot: Path | None,
) -> None:
    """Show what has been asked and spent.

    STUDY may also be a ledger file.
    """
    account = th.Budget(ledger=folder) if folder.is_file() else th.Study(folder).budget
    protect(account.files)
    if limits := given({"overfits": raise_overfits, "queries": raise_queries}):
        account.raise_limits(**limits)
    click.echo(account.summary())
    write(account, out)
    if plot:
        save(account.plot(), plot)
