"""Who may ask a study's server, and how much."""

import hashlib
import hmac
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..guard.ledger import Transaction
from ..guard.study import Study
from ..io.write import ANALYSTS_FILE, replacing
from ..support.checks import number, whole_number
from ..support.text import listed

LONGEST_NAME = 64
SPENDING = """CREATE TABLE IF NOT EXISTS spending (
    analyst TEXT PRIMARY KEY, overfits INTEGER NOT NULL, nats REAL NOT NULL,
    requests INTEGER NOT NULL
)"""


class Allowance(NamedTuple):
    """A quota, or what has been spent of one."""

    overfits: int = 0
    nats: float = 0.0
    requests: int = 0


# A fifth of a default account's overfits. These nats leave another analyst's interval six to nine
# times an ordinary one, and pay for a dozen answers about models.
DEFAULT_QUOTA = Allowance(overfits=20, nats=60.0, requests=1000)


class Analyst(NamedTuple):
    """A person or a team."""

    name: str
    quota: Allowance
    token_hash: str = ""  # empty once it is revoked

    def used(self, ledger: Transaction) -> Allowance:
        """Return what they have spent. It is in the ledger, so a new token does not restart it."""
        ledger.execute(SPENDING)
        found = ledger.execute(
            "SELECT overfits, nats, requests FROM spending WHERE analyst = ?", self.name
        )
        return Allowance(*found.fetchone() or ())

    def charge(self, ledger: Transaction, cost: Allowance) -> None:
        """Add to what they have spent."""
        total = map(sum, zip(self.used(ledger), cost, strict=True))
        ledger.execute("INSERT OR REPLACE INTO spending VALUES (?, ?, ?, ?)", self.name, *total)


class Analysts:
    """A study's analysts. A running server follows any change at once.

    Parameters
    ----------
    study : Study
        Its folder keeps their quotas, and a hash of each token.
    """

    def __init__(self, study: Study) -> None:
        self._ledger, self._path = study.budget.ledger, study.folder / ANALYSTS_FILE
        self._text, self._parsed = "", dict[str, Analyst]()

    def _load(self) -> dict[str, Analyst]:
        text = self._path.read_text(encoding="utf-8") if self._path.exists() else "{}"
        if text != self._text:
            try:
                self._parsed = {
                    name: Analyst(name, Allowance(**own["quota"]), str(own["token_sha256"]))
                    for name, own in json.loads(text).items()
                }
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise ValueError(f"{self._path} is damaged: {error!r}") from None
            self._text = text
        return self._parsed

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Analyst]]:
        with self._ledger.transaction():  # Its lock keeps two edits apart.
            yield (analysts := dict(self._load()))
            stored = {
                name: {"token_sha256": own.token_hash, "quota": own.quota._asdict()}
                for name, own in analysts.items()
            }
            with replacing(self._path) as draft:
                draft.write_text(json.dumps(stored, indent=2) + "\n", encoding="utf-8")

    def __contains__(self, name: str) -> bool:
        """Tell whether this name has ever had a token."""
        return name in self._load()

    def mint(self, name: str, **quota: float) -> str:
        """Return a new token for an analyst. Any earlier one ends, and their spending goes on."""
        if not (name.isprintable() and name == name.strip() and 0 < len(name) <= LONGEST_NAME):
            raise ValueError(
                f"a name must be 1 to {LONGEST_NAME} printable characters with no space at either "
                f"end, not {name!r:.80}"
            )
        # The prefix keeps a shell from taking it for an option, and lets scanners find a leak.
        token = f"th_{secrets.token_urlsafe(32)}"
        with self._editing() as analysts:
            alike = [own for own in analysts if own.casefold() == name.casefold()]
            if alike and name not in analysts:
                raise ValueError(
                    f"there is an analyst {alike[0]!r} already; spell it so, or choose another name"
                )
            earlier = analysts[name].quota if name in analysts else DEFAULT_QUOTA
            analysts[name] = Analyst(name, _changed(earlier, quota), _hashed(token))
        return token

    def set_quota(self, name: str, **quota: float) -> None:
        """Change an analyst's limit on `overfits`, `nats` or `requests`."""
        with self._editing() as analysts:
            analysts[name] = self._known(name)._replace(
                quota=_changed(self._known(name).quota, quota)
            )

    def revoke(self, name: str) -> None:
        """End an analyst's token. Their spending and their standing remain."""
        with self._editing() as analysts:
            analysts[name] = self._known(name)._replace(token_hash="")

    def _known(self, name: str) -> Analyst:
        if name not in self:
            raise ValueError(f"there is no analyst {name!r}; there are {listed([*self._load()])}")
        return self._load()[name]

    def owner(self, token: str) -> Analyst | None:
        """Return whose token this is, in a time that does not depend on how near a guess comes."""
        hashed = _hashed(token)
        found = [
            own for own in self._load().values() if hmac.compare_digest(own.token_hash, hashed)
        ]
        return found[0] if found else None

    def table(self) -> dict[str, list[Any]]:
        """Return each analyst's spending and quota, by columns."""
        with self._ledger.transaction() as ledger:
            rows = [(own, own.used(ledger)) for own in self._load().values()]
        table: dict[str, list[Any]] = {
            "analyst": [own.name for own, _ in rows],
            "token": ["active" if own.token_hash else "revoked" for own, _ in rows],
        }
        for at, field in enumerate(Allowance._fields):
            table[field] = [f"{used[at]:,.0f} of {own.quota[at]:,.0f}" for own, used in rows]
        return table


def _hashed(token: str) -> str:
    # A token is 256 random bits, so a fast hash with no salt cannot be reversed.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _changed(quota: Allowance, limits: dict[str, Any]) -> Allowance:
    overfits, nats, requests = quota._replace(**limits)
    return Allowance(
        whole_number(overfits, "overfits"),
        number(nats, "nats", 0),
        whole_number(requests, "requests"),
    )
