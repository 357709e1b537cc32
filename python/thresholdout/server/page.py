"""The one page: the standings, their progress, the account, and a form for a submission."""

import tempfile
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jinja2
import numpy as np
from fastapi import APIRouter, Form, Request, Response, UploadFile
from fastapi.responses import HTMLResponse, RedirectResponse

from ..guard.study import Study
from ..io.tables import WORKBOOKS
from ..models.predictions import Predictions
from ..remote import encoding, messages
from .analysts import Analyst, Analysts
from .decoding import MOST_CHARACTERS
from .desk import Desk, Reply
from .gate import COOKIE
from .leaderboard import Leaderboard, Submission

# The chart's area in pixels, and the most teams that it can tell apart by colour.
WIDTH, HEIGHT, MOST_LINES = 720, 240, 8
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
)
TEMPLATES.filters["figure"] = lambda number: "unbounded" if number is None else f"{number:#.4g}"


class Chart(NamedTuple):
    """Each leading team's best value over time, in pixels."""

    lines: dict[str, list[tuple[float, float]]]
    values: list[tuple[float, float]]  # the marks on its side: a height and a value
    times: list[tuple[float, str]]

    @staticmethod
    def of(history: list[Submission], teams: list[str]) -> "Chart | None":
        """Lay out the steps of some teams."""
        steps = [(own.team, own.time, own.value) for own in history if own.value is not None]
        if not (steps := [own for own in steps if own[0] in teams]):
            return None
        values = [value for _, _, value in steps]
        room = 0.1 * (np.ptp(values) or abs(values[0]) or 1)
        heights = (min(values) - room, max(values) + room), (HEIGHT, 0)
        places = (history[0].time - 1, history[-1].time + 1), (0, WIDTH)
        lines = defaultdict[str, list[tuple[float, float]]](list, {team: [] for team in teams})
        for team, time, value in steps:
            lines[team].append((float(np.interp(time, *places)), float(np.interp(value, *heights))))
        marks = np.linspace(min(values), max(values), 4 if np.ptp(values) else 1).tolist()
        return Chart(
            lines,
            [(float(np.interp(mark, *heights)), mark) for mark in marks],
            [
                (x, f"{datetime.fromtimestamp(time, UTC):%d %b %H:%M} UTC")
                for time, x in zip(*places, strict=True)
            ],
        )


class Page:
    """Its forms post to addresses beside it, so that a proxy may serve it under any path."""

    def __init__(
        self,
        study: Study,
        desk: Desk,
        board: Leaderboard | None,
        analysts: Analysts,
        *,
        public: bool,
        secure: bool,
    ) -> None:
        self._study, self._desk, self._board, self._analysts = study, desk, board, analysts
        self._public, self._secure = public, secure

    def router(self) -> APIRouter:
        """Return its routes."""
        router = APIRouter()
        router.get("/")(self._show)
        router.post("/sign-in")(self._sign_in)
        router.post("/sign-out")(self._sign_out)
        router.post("/upload")(self._upload)
        return router

    def _show(self, request: Request) -> Response:
        return self._rendered(request.state.analyst)

    def _sign_in(self, token: Annotated[str, Form()] = "") -> Response:
        if self._analysts.owner(token.strip()) is None:
            return self._rendered(None, "That token is unknown or revoked.", 401)
        response = RedirectResponse(".", 303)
        response.set_cookie(
            COOKIE, token.strip(), secure=self._secure, httponly=True, samesite="strict"
        )
        return response

    def _sign_out(self) -> Response:
        response = RedirectResponse(".", 303)
        response.delete_cookie(COOKIE)
        return response

    def _upload(
        self, request: Request, file: UploadFile, name: Annotated[str, Form()] = ""
    ) -> Response:
        if (analyst := request.state.analyst) is None or self._board is None:
            return self._rendered(None, "Sign in to submit.", 401)
        try:
            message = self._read(file, name)
        except (ValueError, TypeError) as error:
            reply = Reply.refusing(error)
        else:
            reply = self._board.submit(self._desk, analyst, message)
        if reply.status != 200:
            detail = messages.Refusal.model_validate_json(reply.body).detail
            return self._rendered(analyst, f"Refused: {detail}", reply.status)
        choice = messages.Choice.model_validate_json(reply.body)
        if choice.index is None:
            return self._rendered(
                analyst, "Your best stands: this did not lead it by a standard error."
            )
        return self._rendered(analyst, f"{choice.name} is now your best.")

    def _read(self, file: UploadFile, name: str) -> messages.Predictions:
        """Take it for plain text, whatever its name: a workbook or an archive could be a bomb."""
        text, title = file.file.read(), Path(file.filename or "upload").name
        if Path(title).suffix.lower() in (*WORKBOOKS, ".gz", ".zip", ".parquet", ".npy"):
            raise ValueError(f"save {title} as CSV, or send it with thresholdout submit")
        lines = text.splitlines()
        if len(lines) * max(map(len, lines), default=0) > MOST_CHARACTERS:
            raise ValueError(f"{title} has too many lines, or too long a line")
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "upload.csv")).write_bytes(text)
            try:
                own = Predictions(path)
                own.stem = title.partition(".")[0]
                return encoding.submission(own, name or None, text_labels=self._desk.text_labels)
            except ValueError as error:
                raise ValueError(str(error).replace(str(path), title)) from None

    def _rendered(self, analyst: Analyst | None, notice: str = "", status: int = 200) -> Response:
        fields: dict[str, Any] = {"is_shown": self._public or analyst is not None}
        if fields["is_shown"]:
            with self._study.budget.ledger.transaction():
                fields |= self._contents(analyst)
        text = TEMPLATES.get_template("page.html").render(
            fields, notice=notice, is_problem=status != 200, width=WIDTH, height=HEIGHT
        )
        return HTMLResponse(text, status if fields["is_shown"] else 401)

    def _contents(self, analyst: Analyst | None) -> dict[str, Any]:
        fields = {
            "title": self._study.folder.name,
            "account": self._desk.account(analyst),
            "has_reserve": self._study.reserved is not None,
            "board": None,
        }
        if self._board is None:
            return fields
        during = self._board.standings(final=False)
        teams = [own.team for own in during.standings[:MOST_LINES]]
        chart = Chart.of(self._board.submissions(), teams)
        return fields | {"board": self._board.standings(), "during": during, "chart": chart}
