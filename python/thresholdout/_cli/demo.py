"""The `demo` command."""

from pathlib import Path

import click
import numpy as np

from .._support import plots, text_table
from .shared import bar, note, output_option, save


@click.command()
@click.option("--runs", default=20, type=click.IntRange(1), help="Runs to average over.")
@click.option(
    "--rows", default=10_000, type=click.IntRange(100), help="Rows in each of the three sets."
)
@click.option("--columns", default=10_000, type=click.IntRange(100), help="Columns.")
@click.option("--seed", default=0, type=click.IntRange(0), help="Fixes the data and the noise.")
@output_option("--plot", "Draw the result in this image.", default="demo.png")
def demo(runs: int, rows: int, columns: int, seed: int, plot: Path) -> None:
    """Show a plain holdout overfitting, and the guard not.

    An analyst keeps the columns on which training and holdout agree, and classifies with the top
    k. Fresh data shows the truth.
    """
    from .._demo import REAL_COLUMNS, SHORTLIST, SIZES, experiment

    with bar("Running the experiment", 2 * runs) as update:
        cases = experiment(runs, rows, columns, seed, lambda: update(advance=1))
    for case, outcome in cases.items():
        titles = [
            "plain: training",
            "reported",
            "fresh",
            "guard: training",
            "reported ",
            "fresh ",
            "low",
            "high",
        ]
        means = np.concatenate([outcome.plain, outcome.guarded, outcome.band], axis=1).mean(axis=0)
        table = {
            title: [f"{value:.3f}".rjust(len(title.strip())) for value in values]
            for title, values in zip(titles, means, strict=True)
        }
        click.echo(f"\n{case}: accuracy, mean of {runs} runs\n{text_table({'k': SIZES, **table})}")
        plain, guarded = (
            (curves[:, 1] - curves[:, 2]).max(axis=1).mean()
            for curves in (outcome.plain, outcome.guarded)
        )
        click.echo(
            f"Largest overclaim: {plain:.3f} for the plain holdout, {guarded:.3f} for the "
            f"guard, on {outcome.overfits.mean():.1f} overfits."
        )
        run, best = np.arange(runs), outcome.guarded[:, 1].argmax(axis=1)
        (low, high), (real, false) = (
            outcome.band[run, :, best].mean(axis=0),
            outcome.confirmed.mean(axis=0),
        )
        click.echo(
            f"The guard's best model has a median size of {np.median(np.take(SIZES, best)):g}, "
            f"an interval of [{low:.3f}, {high:.3f}], and a fresh accuracy of "
            f"{outcome.guarded[run, 2, best].mean():.3f}.\n"
            f"Confirmed among the top {SHORTLIST}: {real:.1f} of "
            f"{REAL_COLUMNS if case == 'Signal' else 0} real columns, and {false:.2f} others."
        )
    try:
        save(plots().experiment(SIZES, cases), plot)
    except ImportError as error:
        note(f"No plot was drawn, as {error}")
