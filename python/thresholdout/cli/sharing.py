"""Commands for a holdout that a custodian keeps, and that others ask over the network."""

from pathlib import Path
from typing import Any

import click

import thresholdout as th

from ..support.checks import extra
from ..support.text import text_table
from .models import MEASURES, MeasureName, measure_options, require_own_options
from .options import (
    existing_file,
    folder_argument,
    given,
    note,
    output_option,
    protect,
    trait_option,
    write,
)


@click.command()
@folder_argument
@click.argument("name", required=False)
@click.option("--overfits", type=int, metavar="N", help="Their quota of overfits; 20 by default.")
@click.option("--nats", type=float, metavar="N", help="Their quota of nats; 60 by default.")
@click.option(
    "--requests", type=int, metavar="N", help="Their quota of requests; 1,000 by default."
)
@click.option("--revoke", is_flag=True, help="End their token.")
def token(folder: Path, name: str | None, revoke: bool, **quota: Any) -> None:
    """Give an analyst or a team a token for the study's server.

    The token is shown only now, and ends any that NAME had. If NAME is known already, a quota
    changes just that. With no NAME, this lists everyone's spending.
    """
    from ..server.analysts import Analysts

    analysts, quota = Analysts(th.Study(folder)), given(quota)
    if name is None and (revoke or quota):
        raise click.UsageError("say whose token or quota, with NAME")
    if name is not None and not revoke and not (quota and name in analysts):
        which = "in place of the old one" if name in analysts else "who is new"
        click.echo(f"Token for {name}, {which}: {analysts.mint(name, **quota)}")
        return
    if name is not None:
        analysts.set_quota(name, **quota)
        if revoke:
            analysts.revoke(name)
    click.echo(text_table(analysts.table()))


@click.command()
@folder_argument
@click.option("--measure", type=MeasureName(list(MEASURES)), help="Run a leaderboard by this.")
@measure_options
@trait_option
@click.option("--host", default="127.0.0.1", help="Any but loopback needs TLS.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, metavar="N")
@click.option("--tls-cert", type=existing_file, help="The server's certificate chain, as PEM.")
@click.option("--tls-key", type=existing_file, help="Its private key.")
@click.option("--behind-proxy", is_flag=True, help="State that a proxy in front provides TLS.")
@click.option("--public", is_flag=True, help="Show the page to those who have no token.")
@click.option("--workers", default=1, help="The number of processes.")
@click.option("--max-megabytes", type=float, help="The largest request; 64 by default.")
@click.option("--max-rate", type=float, help="Requests a second from one token; 100 by default.")
def serve(folder: Path, measure: str | None, trait: str | None, **options: Any) -> None:
    """Serve a study's holdout to those who have a token, with a leaderboard."""
    with extra("server"):
        from ..server import app
        from ..server.leaderboard import Leaderboard

    own = given({name: options.pop(name) for name in ("average", "positive", "k")})
    require_own_options(measure, own)
    study = th.Study(folder)
    _ = study.guard  # A study that cannot be read is refused here, and not by each worker.
    if measure is not None:
        Leaderboard.open(study, MEASURES[measure], trait, **own)
    app.serve(study, **given(options))


@click.command()
@click.argument("url")
@click.argument("file", type=existing_file)
@click.option("--name", help="To show on the leaderboard; the file's by default.")
@click.option("--ids", metavar="NAME", help="The file's column of ids, if it is in doubt.")
@click.option("--certificate", type=existing_file, help="Trust this certificate of the server.")
def submit(
    url: str, file: Path, name: str | None, ids: str | None, certificate: Path | None
) -> None:
    """Enter a file of ids and predictions on a leaderboard.

    The token comes from THRESHOLDOUT_TOKEN. The same file again gets the same reply for nothing.
    """
    guard = th.connect(url, certificate=certificate)
    choice = guard.submit(th.Predictions(file, ids), name=name)
    click.echo(
        f"{choice.name!r} is now your best: {choice.kind} {choice.value:.4g}, in "
        f"[{choice.low:.4g}, {choice.high:.4g}]"
        if choice.improved
        else "Your best stands: this did not lead it by a standard error"
    )
    for line in (*choice.notes, guard.budget):
        note(line)


@click.command()
@folder_argument
@click.option("--close", is_flag=True, help="End it, and rank the teams on the reserve. Once only.")
@output_option("--out", "Write the standings to this .tsv or .csv.")
def leaderboard(folder: Path, close: bool, out: Path | None) -> None:
    """Show the standings of a study's leaderboard, or close it."""
    with extra("server"):
        from ..server.leaderboard import Leaderboard

    study = th.Study(folder)
    protect(study.budget.files)
    board = Leaderboard(study)
    if close:
        board.close()
    click.echo(board)
    write(board, out)
