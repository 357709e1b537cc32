"""Commands that set up a study, or show its account."""

from pathlib import Path
from typing import Any

import click

import thresholdout as th

from ..support.progress import showing
from .options import (
    adjusting,
    existing_file,
    filtering,
    folder_argument,
    given,
    names_option,
    note,
    output_option,
    protect,
    reading,
    save,
    write,
)


@click.command()
@folder_argument
@click.argument("files", nargs=-1, metavar="[FILE...]")
@click.option("--labels", type=existing_file, help="In place of FILE, a table of ids and labels.")
@reading
@filtering
@adjusting
@names_option("--holdout-files", "A second cohort, to be the holdout in place of a share.", "FILE")
@names_option("--holdout-target", "Its own --target, if that differs.", "NAME|FILE")
@names_option("--holdout-covariates", "Its own --covariates, if those differ.", "NAMES|FILE")
@names_option("--holdout-groups", "Its own --groups, if those differ.", "NAME|FILE")
@names_option("--holdout-keep", "Its own --keep, if that differs.", "FILE")
@names_option("--holdout-remove", "Its own --remove, if that differs.", "FILE")
@click.option("--holdout-sample-file", type=existing_file, help="Its own --sample-file.")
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
@output_option("--training-ids", "Write the training FIDs and IIDs, for plink2 --keep or LDpred.")
def study(
    folder: Path,
    files: tuple[str, ...],
    sides: Path | None,
    training_ids: Path | None,
    **options: Any,
) -> None:
    """Set up a study: a fixed split, and its ledger.

    STUDY is the folder to keep them in. Run again with new files or covariates, it keeps its people
    on their sides, and its account.
    """
    if bool(files) == bool(options["labels"]):
        raise click.UsageError("give either FILE or --labels")
    own = [name for name in options if name.startswith("holdout_") and name != "holdout_files"]
    cohort = given({name.removeprefix("holdout_"): options.pop(name) for name in own})
    with showing("Reading"):
        created = th.Study.create(folder, files or None, holdout_options=cohort, **given(options))
        protect(created.budget.files)
        click.echo(created.summary())
    if sides is not None:
        created.write_sides(sides)
        note(f"Wrote {sides}")
    if training_ids is not None:
        created.write_training_ids(training_ids)
        note(f"Wrote {training_ids}")
    click.echo(created.budget)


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
