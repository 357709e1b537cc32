"""Commands that take a study from its training hits to a replication table and a score."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import thresholdout as th

from ..io.lists import read_hits
from ..support.progress import showing
from .options import (
    Command,
    existing_file,
    folder_argument,
    given,
    linkage_options,
    names_option,
    note,
    open_study,
    output_option,
    protect,
    report,
    save,
    stacked,
    trait_option,
    write,
)

# A shortlist of this length needs about four standard errors on the holdout: see the power table.
DEFAULT_TOP = 100


def shortlisting(top: str, p: str) -> Callable[[Command], Command]:
    """Give a command its study and the options of a shortlist, with the help of two of those."""
    return stacked(
        folder_argument,
        click.option("--top", type=int, help=top),
        click.option("--p", type=float, help=p),
        click.option("--hits", type=existing_file, help="Or shortlist the columns in this file."),
        linkage_options,
        trait_option,
        output_option("--out", "Write the table to this .tsv or .csv."),
        output_option(
            "--manhattan", "Draw the training scan, with the hits marked, in this image."
        ),
    )


def _screen(study: "th.Study", trait: str | None) -> "th.Screen":
    found = study.screen(trait)
    assert isinstance(found, th.Screen)  # `open_study` has required one trait.
    return found


def _shortlist(
    study: "th.Study",
    found: "th.Screen",
    top: int | None,
    p: float | None,
    hits: Path | None,
    max_r2: float | None,
    kb: float | None,
) -> "th.Screen":
    window = given({"kb": kb})
    if hits is not None:
        filtered = any(study.train.filtered.values())
        found = found.select(read_hits(hits, found.variants, filtered=filtered))
    if p is not None:
        found = found.clump(p, **given({"r2": max_r2}), **window)
        return found if top is None else found.top(top)
    if hits is not None and top is max_r2 is None:
        return found
    count = DEFAULT_TOP if hits is None else len(found)
    return found.top(count if top is None else top, max_r2=max_r2, **window)


@click.command()
@shortlisting(
    "Shortlist this many of the top training columns; 100 by default.",
    "Clump the variants, and shortlist the leads that reach this p.",
)
def confirm(
    folder: Path, trait: str | None, out: Path | None, manhattan: Path | None, **options: Any
) -> None:
    """Confirm training hits on the holdout.

    Each column is tested once; asked again, its verdict returns for nothing.
    """
    with showing("Confirming"):
        opened = open_study(folder, trait, options["hits"])
        found = _screen(opened, trait)
        verdicts = opened.guard.confirm(_shortlist(opened, found, **options), trait=trait)
    click.echo(verdicts)
    write(verdicts, out)
    if manhattan:
        save(found.plot(verdicts), manhattan)
    note(opened.budget)


@click.command()
@shortlisting(
    "Take this many of the strongest loci.",
    "Take the loci whose leads reach this p; 5e-8 by default, or 1 with --top.",
)
@output_option("--plot", "Draw the holdout's effects against those in training in this image.")
def replicate(
    folder: Path,
    trait: str | None,
    out: Path | None,
    manhattan: Path | None,
    plot: Path | None,
    **options: Any,
) -> None:
    """Give each locus's effect, standard error and p in the holdout, and its verdict.

    Asked again, a locus's figures return for nothing. They widen later intervals on all but the
    scores that this program builds from the training rows, so judge other models first, or keep a
    reserve. Columns with no positions are shortlisted as by confirm.
    """
    with showing("Replicating"):
        opened = open_study(folder, trait, options["hits"])
        found = _screen(opened, trait)
        if found.variants.sites and options["p"] is options["hits"] is None:
            options["p"] = 5e-8 if options["top"] is None else 1.0
        table = opened.guard.replicate(_shortlist(opened, found, **options), trait=trait)
    click.echo(table if len(table) else "No locus reaches that p; give a higher --p, or --top.")
    write(table, out)
    if plot:
        save(table.plot(), plot)
    if manhattan:
        save(found.plot(table), manhattan)
    note(opened.budget)


def _numbers(words: list[str], kind: type, example: str) -> list[Any]:
    try:
        return [kind(word) for word in words]
    except ValueError:
        raise click.UsageError(example) from None


@click.command()
@folder_argument
@names_option(
    "--sizes", "Build scores from this many top columns; 10,100,1000 by default.", "N,N,..."
)
@click.option("--clump", is_flag=True, help="Or clump, and build a score for each threshold of p.")
@names_option("--p", "Those thresholds; by default ten, from 5e-8 to 1.", "P,P,...")
@names_option("--summary", "Clump and threshold another study's summary statistics.", "FILE")
@names_option(
    "--weights", "Or judge the weights of plink2, the PGS Catalog, PRS-CS or LDpred.", "FILE"
)
@click.option("--rescale", is_flag=True, help="Fit a positive factor to each score of --weights.")
@click.option(
    "--measure",
    type=click.Choice(["r2", "auc", "accuracy", "mse"]),
    help="By default r2; auc for a binary trait without groups.",
)
@click.option("--select", is_flag=True, help="Tell only of the best score, which costs far less.")
@click.option(
    "--report",
    "reported",
    is_flag=True,
    help="Choose the best, and give the covariates alone, the score alone and the increment.",
)
@click.option(
    "--final", is_flag=True, help="Give that report exactly, from the reserve. Once only."
)
@click.option("--prevalence", type=float, help="Add the liability scale to the report.")
@linkage_options
@trait_option
@output_option("--out", "Write the answers to this .tsv or .csv.")
@output_option("--export", "Write the weights for plink2 --score; with a report, the best alone.")
@output_option("--scores", "Write each person's scores to this .tsv or .csv.")
@output_option("--plot", "Draw the answers in this image.")
def score(
    folder: Path,
    sizes: list[str],
    clump: bool,
    p: list[str],
    measure: Any,
    select: bool,
    reported: bool,
    final: bool,
    prevalence: float | None,
    trait: str | None,
    out: Path | None,
    export: Path | None,
    scores: Path | None,
    plot: Path | None,
    **options: Any,
) -> None:
    """Build polygenic scores, and judge them on the holdout.

    To choose among them, pass --select or --report. The same command on unchanged inputs replays
    for nothing. A FILE may be a pattern in quotes, for one file a chromosome.
    """
    if options["weights"] and (sizes or export or options["max_r2"]):
        raise click.UsageError("--weights takes the place of --sizes, --max-r2 and --export")
    options["sizes"] = _numbers(sizes, int, "--sizes takes whole numbers, as in 10,100,1000")
    options["p"] = _numbers(p, float, "--p takes numbers, as in 5e-8,0.001,1")
    result: th.Answers | th.Choice
    with showing("Scoring"):
        opened = open_study(folder, trait)
        built = opened.build_scores(clump=clump, trait=trait, **given(options))
        protect(built.model.files)
        if built.model.matching:
            note(built.model.matching)
        if reported or final or prevalence is not None:
            model, result = opened.report(built, measure, prevalence=prevalence, final=final)
            click.echo(f"Report on {model.names[0]!r}, of {len(model.columns):,} columns")
        else:
            model, result = built.model, opened.judge(built, measure, select=select)
        write(model, export)
        if scores:
            opened.write_scores(model, scores)
            note(f"Wrote {scores}")
        if plot:
            save(result.plot(), plot)
    report(result, (opened.reserved or opened).budget if final else opened.budget, out)
