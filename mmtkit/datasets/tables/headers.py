"""Telling a text table's header from its data."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from mmtkit.core.errors import InputError
from mmtkit.core.text import words
from mmtkit.datasets.tables.cells import Row, Table
from mmtkit.datasets.tables.columns import IMAGE, Columns, english_names

logger = logging.getLogger(__name__)

_SAMPLE = 100
_TITLE_WORDS = (
    "caption description file filename id image img input name original output path photo picture "
    "ref reference sentence source src target text tgt translation trg"
)


def take_header(table: Table, columns: Columns, header: bool | None) -> Table:
    """The table with its titles, and without the row that held them, if it has any."""
    start = _after_heading(table, columns)
    first, *below = table.rows[start : start + _SAMPLE]
    if header is None:
        header = _is_header(table.name, first, below, columns)
    if not header:
        return table
    logger.info(f"{table.name}: line {first.number} is the header.")
    # Files that were joined with cat repeat it.
    rows = [row for row in table.rows[start + 1 :] if row.cells != first.cells]
    return replace(table, rows=rows, titles=first.cells[: table.width])


def _after_heading(table: Table, columns: Columns) -> int:
    """The first row that could be a header: above it, a spreadsheet may have lines of one cell."""
    for index, row in enumerate(table.rows[:_SAMPLE]):
        if sum(map(bool, row.cells)) > 1 or columns.among(row.cells):
            return index if table.width > 1 else 0
    return 0


def _is_header(name: str, first: Row, below: Sequence[Row], columns: Columns) -> bool:
    if columns.need_titles or _names_columns(first, below, columns):
        return True
    places = {k: n for k, n in columns.given_places().items() if 0 <= n < len(first.cells)}
    cells = {column: first.cells[place] for column, place in places.items()}
    others = {k: [r.cells[n] for r in below if n < len(r.cells)] for k, n in places.items()}
    if any(sides := [cells.get(side, "") for side in columns.box]):
        return not any(re.match(r"-?\.?\d", side) for side in sides)
    known = {*_TITLE_WORDS.split(), *map(str.lower, columns.languages)}
    known |= english_names(columns.languages)
    titles = [_is_title(cell, known) for cell in cells.values()]
    if titles and all(titles):
        return True
    if cells.get(IMAGE) and others[IMAGE] and all(map(_is_file_name, others[IMAGE])):
        if _is_file_name(cells[IMAGE]):
            return False
        if _is_title(cells[IMAGE], known):
            return True
        raise _unclear(name, first)
    texts = [language for language in columns.languages if language in cells]
    single_words = all(len(words(cells[language])) == 1 for language in texts)
    sentences_below = any(
        sum(len(words(cell)) > 1 for cell in others[language]) > len(below) / 2
        for language in texts
    )
    if any(titles) or (single_words and sentences_below and not _ends_sentence(first.cells)):
        raise _unclear(name, first)
    return False


def _names_columns(first: Row, below: Sequence[Row], columns: Columns) -> bool:
    """By the user's own names, or by 0, 1, 2, as pandas titles columns that have none."""
    filled = list(filter(None, first.cells))
    if len(filled) > 1 and filled == [str(n) for n in range(len(filled))]:
        return True
    found = columns.among(["" if cell.isdecimal() else cell for cell in first.cells])
    # Columns of data may state each row's languages.
    repeated = any(row.cells != first.cells and columns.among(row.cells) == found for row in below)
    return len(found) >= min(2, len(columns.names)) and not repeated


def _unclear(name: str, first: Row) -> InputError:
    return InputError(
        f"{name}:{first.number}: {str(first.cells)[:200]} could be a header or a row of data. "
        "Give --header or --no-header."
    )


def _is_title(cell: str, known: set[str]) -> bool:
    """Such as `English`, `source_text`, `imageId` or `Caption (de)`."""
    parts = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return bool(parts) and set(parts) <= known and not _ends_sentence([cell])


def _is_file_name(cell: str) -> bool:
    return bool(re.search(r"[\d./]", cell))


def _ends_sentence(cells: Sequence[str]) -> bool:
    return any(cell.endswith(tuple(".!?。！？।")) for cell in cells)
