"""Commands that set up a study, or ask its holdout through the ledger."""

from pathlib import Path
from typing import Any

import click

import thresholdout as th

from ..io.lists import read_hits
from .options import (
    given,
    names_option,
    note,
    output_option,
    protect,
    reading,
    report,
    save,
    scanning,
    write,
)

# A shortlist of this length needs about four standard errors on the holdout: see the power table.
DEFAULT_TOP = 100

folder_argument = click.argument("folder", type=click.Path(path_type=Path), metavar="STUDY")
trait_option = click.option(
    "--trait", metavar="NAME", help="Which trait, if the study has several."
)
thinning_option = click.option(
    "--max-r2", type=float, help="Pass over columns this correlated with a stronger one."
)
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


def _open(folder: Path, trait: str | None, listing: Path | None) -> "th.Study":
    opened = th.Study(folder)
    protect([*opened.budget.files, listing])
    if trait is None and len(traits := opened.train.traits) > 1:
        raise click.UsageError(f"choose a trait with --trait: {', '.join(traits)}")
    return opened


@click.command()
@folder_argument
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@reading
@click.option("--holdout", type=float, help="The share of people to hold out; 0.5 by default.")
@click.option("--seed", type=int, help="Fixes the split; 0 by default.")
@click.option("--overfits", type=int, help="The limit on overfits; 100 by default.")
@click.option("--queries", type=int, help="The limit on queries; none by default.")
@click.option(
    "--ledger",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep the account in this file, outside the folder.",
)
def study(folder: Path, files: tuple[str, ...], **options: Any) -> None:
    """Set up a study: a fixed split, and its ledger.

    STUDY is the folder to keep them in. Run again with new files or covariates, it keeps its people
    on their sides, and its account.
    """
    with scanning("Reading"):
        created = th.Study.create(folder, files, **given(options))
        click.echo(f"Training: {created.train}\nHoldout: {created.guard.holdout_rows:,} rows")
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
        opened = _open(folder, trait, hits)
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
    max_r2: float | None,
    trait: str | None,
    out: Path | None,
    export: Path | None,
) -> None:
    """Judge polygenic scores on the holdout.

    The same command on unchanged inputs replays its answers for nothing.
    """
    if weights and (sizes or export or max_r2):
        raise click.UsageError("--weights takes the place of --sizes, --max-r2 and --export")
    if not all(size.isdecimal() for size in sizes):
        raise click.UsageError("--sizes takes whole numbers, as in 10,100,1000")
    with scanning("Scoring"):
        opened, counts = _open(folder, trait, weights), [int(size) for size in sizes]
        answers = opened.score(
            counts,
            weights=weights,
            measure=measure,
            max_r2=max_r2,
            trait=trait,
            export=export,
            rescale=rescale,
        )
    if export:
        note(f"Wrote {export}")
    if weights:
        note("If these weights were fitted on the training rows, expect flattering guesses.")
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
