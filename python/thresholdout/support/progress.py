"""Progress of long calls, in a terminal or a notebook. `TQDM_DISABLE=1` turns it off."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")

# A call that ends sooner shows nothing.
PATIENCE_SECONDS = 1.0
_listener: ContextVar[Callable[[int, int | None], None] | None] = ContextVar("bar", default=None)


def report(done: int, total: int | None = None) -> None:
    """Tell the steps done in a pass, and those in all if that is known."""
    if listener := _listener.get():
        listener(done, total)


def following(items: Sequence[Item]) -> Iterator[Item]:
    """Yield items, and report each as a step when the next is asked for."""
    for done, item in enumerate(items, 1):
        yield item
        report(done, len(items))


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def showing(label: str, *, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar for the outermost block or decorated call, and yield what advances it.

    It follows each pass over the data in turn, unless the block counts its own `steps`.
    """
    if _listener.get() is not None:
        yield lambda: None
        return
    bar: Any = None
    start, taken = time.monotonic(), 0

    def show(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is None and time.monotonic() - start >= PATIENCE_SECONDS and _is_watched():
            from tqdm import tqdm

            form = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            bar = tqdm(desc=label, total=1, leave=False, bar_format=form, miniters=0)
        if bar is not None:
            # The steps of a solve would tell of the holdout, and have no total; only time moves.
            share = taken / steps if steps else bar.n if total is None else done / total
            bar.update(share - bar.n)

    def advance() -> None:
        nonlocal taken
        taken += 1
        show(0, None)

    token = _listener.set(show)
    try:
        yield advance
    finally:
        _listener.reset(token)
        if bar is not None:
            bar.close()
