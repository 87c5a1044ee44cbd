"""Results as tables: shown in a notebook, and turned into plain records for pandas."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import Any

ROWS_SHOWN = 50

Record = dict[str, Any]


class Tabular(ABC):
    @abstractmethod
    def records(self) -> list[Record]:
        """A flat dictionary of plain values for each row, as `pandas.DataFrame` takes them."""

    def _note(self) -> str:
        """What a notebook says under the table."""
        return ""

    def _repr_html_(self) -> str:
        records = self.records()
        header = list(records[0]) if records else []
        rows = [list(map(_text, record.values())) for record in records]
        return html_table(header, rows, self._note())


def html_table(header: Sequence[str], rows: Sequence[Sequence[str]], note: str = "") -> str:
    """The first rows. Users' text stays text: the classes keep Jupyter from setting `$` as TeX."""
    if len(rows) > ROWS_SHOWN:
        note = f"The first {ROWS_SHOWN} of {len(rows):,} rows. {note}"
    body = "".join(_row("td", row) for row in rows[:ROWS_SHOWN])
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<table><thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"
        f"<p>{escape(note)}</p></div>"
    )


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _text(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)
