"""The `demo` command."""

from pathlib import Path

import click

from ..support.progress import showing
from .options import note, output_option, save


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
    from ..demo import experiment

    with showing("Running the experiment", steps=2 * runs) as advance:
        result = experiment(runs, rows, columns, seed, advance)
    click.echo(f"\n{result}")
    try:
        save(result.plot(), plot)
    except ImportError as error:
        note(f"No plot was drawn, as {error}")
