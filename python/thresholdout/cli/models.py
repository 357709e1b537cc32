"""Commands that judge files of predictions on a study's holdout, whatever made them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from typing_extensions import override

import thresholdout as th

from .options import (
    Command,
    existing_file,
    folder_argument,
    given,
    open_study,
    output_option,
    report,
    stacked,
    trait_option,
)

# By name, so that other commands need not load them.
MEASURES = {
    "accuracy": "Accuracy",
    "balanced-accuracy": "BalancedAccuracy",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "top-k": "TopK",
    "auc": "AUC",
    "log-loss": "LogLoss",
    "brier": "Brier",
    "r2": "R2",
    "mse": "SquaredError",
    "rmse": "RMSE",
    "mae": "AbsoluteError",
}
# The options that only some measures take.
OF_LABELS = ("f1", "precision", "recall")
OWN_OPTIONS = {"average": OF_LABELS, "positive": OF_LABELS, "k": ("top-k",)}


class MeasureName(click.Choice[str]):
    """Takes log_loss and LogLoss for log-loss."""

    @override
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        plain = str(choice).lower().replace("_", "").replace("-", "")
        return next((name for name in MEASURES if name.replace("-", "") == plain), plain)


measure_options = stacked(
    click.option(
        "--average",
        type=click.Choice(["binary", "macro", "micro"]),
        help="For f1, precision and recall.",
    ),
    click.option("--positive", metavar="LABEL", help="For those: the one label to measure."),
    click.option("--k", type=int, help="For top-k; 2 by default."),
)


def require_own_options(measure: str | None, options: dict[str, Any]) -> None:
    """Refuse an option that is for another measure."""
    for name, measures in OWN_OPTIONS.items():
        if name in options and measure not in measures:
            raise click.UsageError(f"--{name} is for {', '.join(measures)}, and not {measure}")


def judging(baseline: str) -> Callable[[Command], Command]:
    """Give a command its study, its files and the options of a measure."""
    return stacked(
        folder_argument,
        click.argument("files", nargs=-1, required=True, type=existing_file, metavar="FILE..."),
        click.option(
            "--measure",
            type=MeasureName(list(MEASURES)),
            default="accuracy",
            help="The files must hold what it needs: labels, probabilities, scores or values.",
        ),
        click.option("--baseline", type=existing_file, help=baseline),
        click.option("--weights", type=existing_file, help="A file of id,weight."),
        click.option("--where", type=existing_file, help="A file of id,1 or id,0: a slice."),
        measure_options,
        click.option("--ids", metavar="NAME", help="The files' column of ids, if it is in doubt."),
        trait_option,
        output_option("--out", "Write the result to this .tsv or .csv."),
    )


def _open(
    folder: Path, files: tuple[Path, ...], measure: str, trait: str | None, **options: Any
) -> tuple["th.Study", Any]:
    ids, options = options.pop("ids"), given(options)
    require_own_options(measure, options)
    paths = {name: path for name, path in options.items() if isinstance(path, Path)}
    study = open_study(folder, trait, *files, *paths.values())
    models = [th.Predictions(path, ids) for path in files]
    # Files of one name in several folders are told apart by their paths.
    is_distinct = len({path.name.partition(".")[0] for path in files}) == len(models)
    named = models if is_distinct else dict(zip(map(str, files), models, strict=True))
    options |= {name: th.Predictions(path, ids) for name, path in paths.items()}
    return study, getattr(th, MEASURES[measure])(named, **options)


@click.command()
@judging("The predictions to beat by a standard error. If none does, only that is told.")
def select(out: Path | None, **options: Any) -> None:
    """Choose the best of some predictions on the holdout.

    Each FILE has a column of ids, and a column for each model. The same command on unchanged files
    replays its result for nothing.
    """
    study, measure = _open(**options)
    report(study.select(measure, trait=options["trait"]), study.budget, out)


@click.command()
@judging("Measure each model less these predictions.")
def query(out: Path | None, **options: Any) -> None:
    """Give each model's value on the holdout, with an interval.

    Each FILE has a column of ids, and a column for each model. To choose among them, select costs
    far less.
    """
    study, measure = _open(**options)
    report(study.query(measure, trait=options["trait"]), study.budget, out)


@click.command()
@judging("Measure each model less these predictions.")
def final(out: Path | None, **options: Any) -> None:
    """Give the exact figure for a paper. This can be done once.

    It uses the reserved shard. A study that has none uses its holdout, which then answers no more.
    """
    study, measure = _open(**options)
    answers = study.final(measure, trait=options["trait"])
    report(answers, (study.reserved or study.guard).budget, out)
