"""How a result shows itself: as text in a terminal, and as HTML in a notebook."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, NamedTuple, Protocol, TypeVar

from .text import spelled, text_table


class Display(NamedTuple):
    """A title, the first rows of a table that has `total`, and lines to go below it."""

    title: str
    columns: Mapping[str, Any] = {}
    total: int = 0
    notes: Sequence[str] = ()

    def text(self) -> str:
        """Return it with the columns aligned."""
        table = [text_table(self.columns, self.total)] if self.columns else []
        return "\n".join([self.title, *table, *self.notes])

    def html(self) -> str:
        """Return it as a table. Users' text stays text, even with dollar signs for MathJax."""
        rows = list(zip(*self.columns.values(), strict=True))
        lines = [_row("th", self.columns), *(_row("td", row) for row in rows)]
        table = [f"<table><thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody></table>"]
        more = [f"... and {self.total - len(rows):,} more"] * (self.total > len(rows))
        first, *rest = self.title.splitlines()
        parts = [
            f"<p><strong>{escape(first)}</strong></p>",
            *map(_paragraph, rest),
            *table * bool(self.columns),
            *map(_paragraph, [*more, *self.notes]),
        ]
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _row(tag: str, cells: Any) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(spelled(cell))}</{tag}>' for cell in cells)}</tr>"


def _paragraph(text: str) -> str:
    return f"<p>{escape(text.strip())}</p>"


class Displayed(Protocol):
    """A result that can describe itself."""

    def _display(self) -> Display: ...


Result = TypeVar("Result", bound=Displayed)


def displayed(kind: type[Result]) -> type[Result]:
    """Give a class both reprs, from its `_display`. A named tuple could not inherit them."""
    for name, form in (("__repr__", Display.text), ("_repr_html_", Display.html)):
        setattr(kind, name, lambda self, form=form: form(self._display()))
    return kind
