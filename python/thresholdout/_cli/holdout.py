"""Commands that set up a study, or ask its holdout through the ledger."""

import hashlib
from pathlib import Path
from typing import Any

import click

import thresholdout as th

from .._data.identity import fingerprint
from .._files.write import write_table
from .._support import text_table
from . import study as studies
from .lists import read_names, read_weights
from .shared import given, names_option, note, output_option, reading, save, scanning

MEASURES = {"r2": "R2", "auc": "AUC", "accuracy": "Accuracy", "mse": "SquaredError"}

folder_argument = click.argument("folder", type=click.Path(path_type=Path), metavar="STUDY")
trait_option = click.option(
    "--trait", metavar="NAME", help="Which trait, if the study has several."
)
thinning_option = click.option(
    "--max-r2", type=float, help="Pass over columns this correlated with a stronger one."
)
existing_file = click.Path(exists=True, dir_okay=False, path_type=Path)


def replay_key(command: str, train: "th.Dataset", *inputs: Any) -> str:
    """Names a query by all that it depends on, but for the holdout, which the ledger checks."""
    parts = (command, fingerprint(train, every_cell=True, covariates=True), train.traits, *inputs)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def report(guard: "th.Thresholdout", answers: "th.Answers", out: Path | None) -> None:
    click.echo(f"{answers._summary()}\n{text_table(answers._columns())}")
    note("A 'guess' is the training value: the holdout was too close to it to tell them apart.")
    if out:
        write_table(out, answers._columns())
        note(f"Wrote {out}")
    note(guard.budget)
    if not answers.answered.all():
        raise th.BudgetExhausted("the budget ran out before every query was answered")


def _of_training(columns: dict[str, Any]) -> dict[str, Any]:
    statistics = ("effect", "se", "t", "p", "log10_p")
    return {"training_" * (name in statistics) + name: cells for name, cells in columns.items()}


def _open(folder: Path, trait: str | None) -> tuple["th.Dataset", "th.Thresholdout"]:
    opened = studies.Study(folder)
    train, holdout = opened.split()
    if trait is None and len(train.traits) > 1:
        raise click.UsageError(f"choose a trait with --trait: {', '.join(train.traits)}")
    return train.trait(trait or 0), th.Thresholdout(train, holdout, opened.budget())


@click.command()
@folder_argument
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@reading
@click.option("--holdout", default=0.5, help="The share of rows to hold out.")
@click.option("--seed", default=0, help="Fixes the split.")
@click.option("--overfits", type=int, help="The limit on overfits; 100 by default.")
@click.option("--queries", type=int, help="The limit on queries; none by default.")
def study(folder: Path, files: tuple[str, ...], **options: Any) -> None:
    """Set up a study: a fixed split, and its ledger.

    STUDY is the folder to keep them in.
    """
    split = {name: options.pop(name) for name in ("holdout", "seed")}
    limits = given({name: options.pop(name) for name in ("overfits", "queries")})
    with scanning("Fingerprinting"):
        created = studies.create(folder, files, given(options), split, limits)
    train, holdout = created.split()
    click.echo(f"Training: {train}\nHoldout: {len(holdout):,} rows\n{created.budget()}")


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
        train, guard = _open(folder, trait)
        found = th.screen(train)
        if hits is None:
            shortlist = found.top(100 if top is None else top, max_r2=max_r2)
        else:
            shortlist = th.Screen(found._scan, train._names.resolve(read_names(hits)))
            shortlist = (
                shortlist
                if top is None and max_r2 is None
                else shortlist.top(top or len(shortlist), max_r2=max_r2)
            )
        # A list from a file may have seen the holdout, so it does not pass as a screen's own.
        verdicts = guard.confirm(shortlist if hits is None else shortlist.index, trait=trait)
    click.echo(verdicts)
    if out:
        write_table(out, {**_of_training(shortlist._columns()), "confirmed": verdicts.confirmed})
        note(f"Wrote {out}")
    note(guard.budget)


@click.command()
@folder_argument
@names_option(
    "--sizes", "Build scores from this many top columns; 10,100,1000 by default.", "N,N,..."
)
@click.option(
    "--weights", type=existing_file, help="Or judge the scores in this file: id, allele, weights."
)
@click.option(
    "--measure",
    type=click.Choice(list(MEASURES)),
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
    measure: str | None,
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
        train, guard = _open(folder, trait)
        measure = measure or ("auc" if train._response.binary and train.groups is None else "r2")
        if weights is None:
            counts = [int(size) for size in sizes] or [10, 100, 1000]
            model, recipe = th.screen(train).score(counts, max_r2=max_r2), repr((counts, max_r2))
        else:
            model, recipe = read_weights(weights, train), repr(weights.read_bytes())
        if export:
            model.write(export)
            note(f"Wrote {export}")
        query = getattr(th, MEASURES[measure])(model)
        answers = guard.query(
            query, trait=trait, replay=replay_key("score", train, measure, recipe)
        )
    report(guard, answers, out)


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
    account = th.Budget(ledger=folder) if folder.is_file() else studies.Study(folder).budget()
    if limits := given({"overfits": raise_overfits, "queries": raise_queries}):
        account.raise_limits(**limits)
    history = account.history()
    history["time"] = history["time"].dt.strftime("%Y-%m-%d %H:%M:%S")
    log = {str(name): history[name].tolist() for name in history}
    click.echo(account)
    if len(history):
        click.echo(
            text_table(
                {name: values[-20:] for name, values in log.items() if not name.endswith("_spent")}
            )
        )
    if out:
        write_table(out, log)
        note(f"Wrote {out}")
    if plot:
        save(account.plot(), plot)
