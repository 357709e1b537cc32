"""What a request must pass before it is parsed: its token, its rate and its size."""

import asyncio
import time
from collections import defaultdict
from typing import NamedTuple

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .analysts import Analyst, Analysts
from .desk import Reply

COOKIE = "thresholdout"
# Of an analyst's requests, this many are read at a time. Of all, as many are parsed at a time.
AT_ONCE = 2
# Parsed, a value of JSON takes up to 100 bytes, and a list or an object several times that.
BYTES_A_VALUE, BYTES_A_LIST = 12, 1000
# Without a token, one can only sign in, or see a public page. All such visitors share one rate.
VISITOR_BYTES, VISITOR_RATE = 1000, 20
READING_SECONDS = 300
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Limits(NamedTuple):
    """On each analyst's requests."""

    megabytes: float = 64
    rate: float = 100  # a second, at each worker; two seconds' worth may come at once


class _Refused(Exception):
    def __init__(self, status: int, error: Exception) -> None:
        self.reply = Reply.refusing(error, status)


class Gate:
    """Middleware. It gives a request's state its `analyst`, or None, and its whole body."""

    def __init__(self, app: ASGIApp, analysts: Analysts, limits: Limits) -> None:
        self._app, self._analysts, self._limits = app, analysts, limits
        self._due = defaultdict[str, float](float)
        self._reading = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(AT_ONCE))
        self._parsing = asyncio.Semaphore(AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on, or refuse it."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            await self._admit(Request(scope, receive), send_safely)
        except _Refused as refused:
            status, body, *_ = refused.reply
            headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status)
            await Response(body, status, headers, "application/json")(scope, receive, send_safely)
        except ClientDisconnect:
            pass

    async def _admit(self, request: Request, send: Send) -> None:
        request.state.analyst = analyst = self._identify(request)
        name = "" if analyst is None else analyst.name
        self._require_rate(name, VISITOR_RATE if analyst is None else self._limits.rate)
        if request.method != "POST":
            return await self._app(request.scope, request.receive, send)
        most = VISITOR_BYTES if analyst is None else int(self._limits.megabytes * 2**20)
        # Each visitor's few bytes are read at once, so that a slow one holds no other up.
        async with self._reading[name] if analyst else asyncio.Semaphore():
            waiting: list[Message] = [{"type": "http.request", "body": await _body(request, most)}]

            async def replay() -> Message:
                return waiting.pop() if waiting else await request.receive()

            async with self._parsing:
                await self._app(request.scope, replay, send)

    def _identify(self, request: Request) -> Analyst | None:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        is_api = request.scope["path"].startswith("/api/")
        # A browser sends its cookie whoever wrote the page, so the API does not go by that.
        if scheme.lower() != "bearer":
            token = "" if is_api else request.cookies.get(COOKIE, "")
        analyst = self._analysts.owner(token)
        if analyst is None and is_api:
            raise _Refused(
                401,
                PermissionError(
                    "the token is missing, unknown or revoked; ask the custodian for one"
                ),
            )
        if request.method == "POST" and _is_foreign(request):
            raise _Refused(403, PermissionError("a form from another site is refused"))
        return analyst

    def _require_rate(self, name: str, rate: float) -> None:
        """Let each request move on the time at which the next is due, as in a leaky bucket."""
        now = time.monotonic()
        if (due := max(self._due[name], now)) > now + 2:
            raise _Refused(429, PermissionError(f"the limit is {rate:g} requests a second"))
        self._due[name] = due + 1 / rate


def _is_foreign(request: Request) -> bool:
    """Tell whether a browser says that another site's page made this request."""
    if (site := request.headers.get("Sec-Fetch-Site")) is not None:
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("//")[2] != request.headers.get("Host")


async def _body(request: Request, most: int) -> bytes:
    too_large = _Refused(
        413, ValueError(f"a request may have {most:,} bytes, and {most // BYTES_A_VALUE:,} values")
    )
    if int(request.headers.get("Content-Length", 0)) > most:
        raise too_large
    parts, size = [], 0
    try:
        async with asyncio.timeout(READING_SECONDS):
            async for part in request.stream():
                if (size := size + len(part)) > most:
                    raise too_large
                parts.append(part)
    except TimeoutError:
        raise _Refused(408, ValueError("the request took too long to arrive")) from None
    body = b"".join(parts)
    values, lists = body.count(b","), body.count(b"[") + body.count(b"{")
    if values > most // BYTES_A_VALUE or lists > most // BYTES_A_LIST:
        raise too_large
    return body
