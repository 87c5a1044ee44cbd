"""What the reader of every format gives."""

from dataclasses import dataclass
from typing import NamedTuple


class Row(NamedTuple):
    number: int  # of the line that it starts on or, in Parquet, of the row
    cells: list[str]


@dataclass(frozen=True)
class Table:
    name: str
    rows: list[Row]  # none of them is blank
    width: int
    titles: list[str] | None = None
    separator: str | None = None  # of a text table
