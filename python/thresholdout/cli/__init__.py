"""The `thresholdout` command. It parses and prints; all that it does, Python callers can do."""

import sys
import warnings

import click

import thresholdout as th

from . import demo, genetics, holdout, models, sharing, training
from .options import note

BAD_INPUT, EXHAUSTED, BAD_LEDGER, INTERRUPTED = 1, 3, 4, 130


@click.group(
    context_settings={
        "help_option_names": ["-h", "--help"],
        "show_default": True,
        "max_content_width": 100,
    },
    commands=[
        training.screen,
        training.pca,
        training.stepwise,
        holdout.study,
        genetics.confirm,
        genetics.replicate,
        genetics.score,
        models.select,
        models.query,
        models.final,
        holdout.budget,
        sharing.token,
        sharing.serve,
        sharing.submit,
        sharing.leaderboard,
        demo.demo,
    ],
)
@click.version_option(th.__version__, prog_name="thresholdout")
def command() -> None:
    """Screen wide data, and reuse a holdout safely.

    \b
    thresholdout study work cohort.bed --target pheno.tsv --covariates covar.tsv
    thresholdout screen work --out hits.tsv
    thresholdout replicate work --out replication.tsv
    thresholdout score work --clump --report --export weights.tsv

    \b
    thresholdout study contest --labels labels.csv --reserve 0.3
    thresholdout select contest run1.csv run2.csv --measure auc
    thresholdout final contest run2.csv --measure auc

    \b
    thresholdout token contest "Team A"
    thresholdout serve contest --measure auc
    thresholdout submit http://127.0.0.1:8000 run1.csv

    Exit codes: 0 done, 1 bad input, 2 bad usage, 3 budget exhausted, 4 ledger refused.
    """  # noqa: D301 (click reads the backspace as "do not rewrap")


def main() -> None:
    """Run a command, and turn each kind of error into its exit code."""
    warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
    try:
        command.main(prog_name="thresholdout", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except th.BudgetExhausted as error:
        _fail(error, EXHAUSTED)
    except th.LedgerError as error:
        _fail(error, BAD_LEDGER)
    except (ValueError, TypeError, OSError, ImportError) as error:
        _fail(error, BAD_INPUT)


def _fail(error: Exception, code: int) -> None:
    note(f"Error: {error}")
    sys.exit(code)
