"""A holdout that someone else keeps: the messages that cross to its server, and the client."""

from typing import TYPE_CHECKING

from ..support.checks import extra

if TYPE_CHECKING:
    import os

    from .guard import RemoteGuard


def connect(
    url: str, token: str | None = None, *, certificate: "str | os.PathLike[str] | None" = None
) -> "RemoteGuard":
    """Return the guard of a holdout that a custodian serves. It needs the `client` extra.

    Parameters
    ----------
    url : str
        The server's address. Unless it is on this machine, it must start with https.
    token : str, optional
        From the custodian; by default the value of THRESHOLDOUT_TOKEN.
    certificate : path, optional
        A certificate to trust, if the server's is not from a public authority.

    Returns
    -------
    RemoteGuard
        With the `query`, `select`, `confirm` and `budget` of `Thresholdout`, and `submit`.

    Examples
    --------
    >>> import thresholdout as th
    >>> guard = th.connect("https://holdout.example.org")  # doctest: +SKIP
    >>> guard.select(th.AUC(th.Predictions("runs.csv"))).name  # doctest: +SKIP
    'boosted'
    """
    with extra("client"):
        from .guard import RemoteGuard
        from .link import Link

    return RemoteGuard(Link(url, token, certificate))
