"""The API, and the process that serves it."""

import json
import multiprocessing
import os
import signal
import threading
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from .. import _core
from ..guard.errors import LedgerError
from ..guard.study import Study
from ..remote import messages
from ..support.checks import is_loopback, number, whole_number
from .analysts import Analyst, Analysts
from .desk import Desk, Reply
from .gate import Gate, Limits
from .leaderboard import Leaderboard
from .page import Page

# How a worker process learns what to serve.
SETTINGS_VARIABLE = "THRESHOLDOUT_SERVED"
REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": messages.Refusal, "description": description}
    for status, description in {
        400: "The request makes no sense for this study, or a model failed on the holdout.",
        401: "The token is missing, unknown or revoked.",
        403: "The account or the quota is spent, or the leaderboard is closed.",
        404: "The study has no leaderboard.",
        409: "The ledger refuses.",
        413: "The request is too large.",
        422: "The request is not of this form.",
        429: "Too many requests.",
    }.items()
}


class Settings(NamedTuple):
    """What is served, and to whom."""

    folder: str
    public: bool = False  # whether the page needs no token
    secure: bool = False  # whether browsers come by TLS
    megabytes: float = Limits().megabytes
    rate: float = Limits().rate


async def _analyst(request: Request, _: Annotated[Any, Depends(HTTPBearer())]) -> Analyst:
    analyst: Analyst = request.state.analyst
    return analyst


Asker = Annotated[Analyst, Depends(_analyst)]


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, media_type="application/json")


def _api(desk: Desk, board: Leaderboard | None) -> APIRouter:
    api = APIRouter(prefix="/api", responses=REFUSALS)

    def leaderboard() -> Leaderboard:
        if board is None:
            raise HTTPException(404, "this study is served with no leaderboard")
        return board

    @api.get("/account")
    def account(analyst: Asker) -> messages.Account:
        """Tell how the account stands, and your quota. This is free."""
        return desk.account(analyst)

    @api.post("/query", response_model=messages.Answers)
    def query(analyst: Asker, request: messages.Query) -> Response:
        """Give the value of each model or column, with an interval."""
        return _response(desk.query(analyst, request))

    @api.post("/select", response_model=messages.Choice)
    def select(analyst: Asker, request: messages.Select) -> Response:
        """Choose the best of some models."""
        return _response(desk.select(analyst, request))

    @api.post("/confirm", response_model=messages.Confirmation)
    def confirm(analyst: Asker, request: messages.Confirm) -> Response:
        """Test some columns, or a claim about models."""
        return _response(desk.confirm(analyst, request))

    @api.post("/submissions", response_model=messages.Choice)
    def submit(analyst: Asker, request: messages.Predictions) -> Response:
        """Challenge your team's best on the leaderboard. The same request again is free."""
        return _response(leaderboard().submit(desk, analyst, request))

    @api.get("/leaderboard")
    def standings(_: Asker) -> messages.Leaderboard:
        """Rank the teams. This is free."""
        return leaderboard().standings()

    return api


async def _refuse(_: Request, error: Exception) -> Response:
    """Give every error one form. None repeats the request, which may be huge."""
    if isinstance(error, HTTPException):
        response = _response(Reply.refusing(ValueError(error.detail), error.status_code))
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RequestValidationError):
        # Of the forms that a field could have, the one that got furthest is the one that was meant.
        worst = max(error.errors()[:1000], key=lambda own: len(own["loc"]))
        place = ".".join(str(own) for own in worst["loc"][1:] if "[" not in str(own))
        return _response(Reply.refusing(ValueError(f"{place!a:.200}: {worst['msg']:.300}"), 422))
    return _response(Reply.refusing(LedgerError("the server cannot use its ledger")))


def _end_with_parent() -> None:
    """Stop a worker whose parent was killed, or it would keep the port."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def create_app(settings: Settings | None = None) -> FastAPI:
    """Return the ASGI application of a study; by default of the one that `serve` has named."""
    if settings is None:
        settings = Settings(*json.loads(os.environ[SETTINGS_VARIABLE]))
        threading.Thread(target=_end_with_parent, daemon=True).start()
    study = Study(settings.folder)
    board, analysts = Leaderboard.of(study), Analysts(study)
    desk = Desk(study, has_labels=board is not None and board.measure.is_of_labels)
    # The pages that show an OpenAPI description would load scripts from other hosts.
    app = FastAPI(title="thresholdout", version=_core.VERSION, docs_url=None, redoc_url=None)
    app.include_router(_api(desk, board))
    page = Page(study, desk, board, analysts, public=settings.public, secure=settings.secure)
    app.include_router(page.router(), include_in_schema=False)
    for kind in (HTTPException, RequestValidationError, LedgerError):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Gate, analysts, Limits(settings.megabytes, settings.rate))
    return app


def serve(
    study: Study,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    behind_proxy: bool = False,
    public: bool = False,
    workers: int = 1,
    max_megabytes: float = Limits().megabytes,
    max_rate: float = Limits().rate,
) -> None:
    """Serve a study until the process is stopped. `thresholdout serve --help` has the options."""
    if tls_key and not tls_cert:
        raise ValueError("a TLS key needs its certificate")
    if not (is_loopback(host) or tls_cert or behind_proxy):
        raise ValueError(
            f"on {host!r}, anyone on the network could read the tokens; give --tls-cert and "
            "--tls-key, or --behind-proxy if a proxy in front provides TLS"
        )
    limits = number(max_megabytes, "max_megabytes", 0.01), number(max_rate, "max_rate", 0.01)
    settings = Settings(str(study.folder), public, bool(tls_cert or behind_proxy), *limits)
    os.environ[SETTINGS_VARIABLE] = json.dumps(settings)
    try:
        uvicorn.run(
            f"{__name__}:{create_app.__name__}",
            factory=True,
            host=host,
            port=port,
            workers=whole_number(workers, "workers", 1),
            ssl_certfile=tls_cert,
            ssl_keyfile=tls_key,
            ws="none",
            # The ledger is the log. An address that was logged might have a token in it.
            access_log=False,
        )
    except SystemExit as stop:
        if stop.code:  # Its codes would mean other things on our command line.
            raise OSError(f"cannot serve on {host}, port {port}; the cause is above") from None
