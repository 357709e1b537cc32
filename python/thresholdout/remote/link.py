"""The connection to a custodian's server: its checks, retries and errors."""

import os
import ssl
import time
import weakref
from typing import Any, TypeVar

import httpx
import pydantic

from ..guard.errors import BudgetExhausted, LedgerError
from ..support.checks import is_loopback
from .messages import Message, Refusal

Reply = TypeVar("Reply", bound=Message)

TOKEN_VARIABLE = "THRESHOLDOUT_TOKEN"
ERRORS = (ValueError, TypeError, BudgetExhausted, LedgerError, PermissionError)
# Seconds between tries. The server answers a request that it has seen for nothing.
PAUSES = (0.1, 0.2, 0.5, 1, 2, 4)
# Too many requests; and what a proxy says while the server restarts.
PASSING = (408, 429, 502, 503, 504)
# A confirmation on a large cohort takes minutes.
TIMEOUT = httpx.Timeout(900, connect=10)


class Link:
    """Sends messages under one token, and raises a refusal as the error that it names."""

    def __init__(
        self, url: str, token: str | None, certificate: str | os.PathLike[str] | None
    ) -> None:
        token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()
        if not (token and token.isascii() and token.isprintable()):
            raise ValueError(
                f"give the token that the custodian sent you, or set {TOKEN_VARIABLE} to it"
            )
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL as error:
            raise ValueError(f"{url!r} is not an address: {error}") from None
        is_local = is_loopback(address.host)
        if not address.host or address.scheme not in ("https", "http" if is_local else "https"):
            raise ValueError(
                f"{url!r} must start with https://, or with http:// for a server on this machine: "
                "anyone on the way could read the token"
            )
        self.url = url
        self._client = httpx.Client(
            base_url=address,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            verify=True if certificate is None else ssl.create_default_context(cafile=certificate),
            timeout=TIMEOUT,
            trust_env=not is_local,  # A proxy must not see a token that has no TLS.
        )
        weakref.finalize(self, self._client.close)

    def ask(self, path: str, reply: type[Reply], message: Message | None = None) -> Reply:
        """Post a message; or with none, get a page of the API."""
        body = None if message is None else message.model_dump_json(exclude_none=True)
        response = self._sent("GET" if body is None else "POST", f"api/{path}", content=body)
        try:
            if response.is_success:
                return reply.model_validate_json(response.content)
            refusal = Refusal.model_validate_json(response.content)
        except pydantic.ValidationError:
            raise ConnectionError(
                f"{self.url} did not reply as this version of thresholdout does: "
                f"{response.status_code} {response.reason_phrase}"
            ) from None
        raise next(own for own in ERRORS if own.__name__ == refusal.error)(refusal.detail)

    def _sent(self, *request: str, **options: Any) -> httpx.Response:
        for pause in PAUSES:
            try:
                if (
                    response := self._client.request(*request, **options)
                ).status_code not in PASSING:
                    return response
                problem = f"{response.status_code} {response.reason_phrase}"
            except httpx.TransportError as error:
                problem = str(error) or type(error).__name__
            time.sleep(pause)
        raise ConnectionError(
            f"no answer from {self.url}: {problem}; is the server running at that address?"
        )
