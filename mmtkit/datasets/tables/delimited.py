"""Lines of text as rows of cells: finding the separator, and what quotes mean."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from mmtkit.core.errors import InputError
from mmtkit.core.text import is_blank
from mmtkit.datasets.tables.cells import Row, Table

_SEPARATORS = "\t,;|"
_SAMPLE = 200  # the rows that show a table's separator
_DECLARED = re.compile(r"sep=(.)")  # a first line that tells Excel the separator


def split_lines(name: str, lines: list[str], separator: str | None, quotes: bool | None) -> Table:
    """Rows may differ in length. The table's width is that of most of them."""
    lines = [line.replace("\r", " ") for line in lines]
    if declared := _DECLARED.fullmatch(lines[0]):
        separator, lines[0] = separator or declared[1], ""
    separator = _find_separator(name, lines) if separator is None else _given(separator)
    if quotes is None and separator == "\t":
        rows = _tab_rows(name, lines)
    elif quotes is False:
        rows = _plain_rows(lines, separator)
    else:
        rows = list(_quoted_rows(name, lines, separator))
    rows = [Row(number, [cell.strip() for cell in cells]) for number, cells in rows]
    width, _ = _usual_width(rows)
    return Table(name, rows, width, separator=separator)


def _given(separator: str) -> str:
    if separator in ("tab", "\\t"):
        return "\t"
    if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"The separator must be one character, or tab, and not {separator!r}.")
    return separator


def _find_separator(name: str, lines: Sequence[str]) -> str:
    """The one that gives most rows one width. Sentences hold the others, and seldom a tab."""
    fits = {}
    for separator in _SEPARATORS:
        rows = _quoted_rows(name, lines, separator, strict=False)
        if separator == "\t":  # a quote that never ends must not hide the tabs after it
            rows = iter(_plain_rows(lines[:_SAMPLE], separator))
        width, share = _usual_width(list(islice(rows, _SAMPLE)))
        if width > 1 and share >= 0.5:
            if separator == "\t":
                return separator
            fits[separator] = share
    best = [separator for separator, share in fits.items() if share == max(fits.values())]
    if len(best) > 1:
        raise InputError(
            f"{name}: either {best[0]!r} or {best[1]!r} could part its columns. Give --separator."
        )
    return best[0] if best else "," if re.search(r"\.csv(\.gz)?$", name.lower()) else "\t"


def _usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """And the share of the rows that have it."""
    counts = Counter(len(row.cells) for row in rows)
    width = max(counts, key=lambda width: (counts[width], width > 1), default=0)
    return width, counts[width] / max(len(rows), 1)


def _plain_rows(lines: Sequence[str], separator: str) -> list[Row]:
    rows = (Row(number, line.split(separator)) for number, line in enumerate(lines, 1))
    return [row for row in rows if not all(map(is_blank, row.cells))]


def _quoted_rows(
    name: str, lines: Sequence[str], separator: str, *, strict: bool = True
) -> Iterator[Row]:
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            if not all(map(is_blank, cells)):
                yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{name}:{number}: a cell starts with a quote and does not end with one. Double "
                "the quotes inside a quoted cell or, if all quotes are text, give --no-quotes."
            ) from error


def _tab_rows(name: str, lines: Sequence[str]) -> list[Row]:
    """Published TSV files have quotes as text, while spreadsheets and pandas quote as in CSV.

    They count as text unless the file shows the marks of a CSV writer.
    """
    plain = _plain_rows(lines, "\t")
    if not any(cell.lstrip().startswith('"') for row in plain for cell in row.cells):
        return plain
    try:
        quoted = list(_quoted_rows(name, lines, "\t"))
    except InputError:
        return plain
    width, share = _usual_width(plain)
    if _usual_width(quoted)[1] > share:  # a quoted cell holds a tab or a line break
        return quoted
    return quoted if _shows_quoting([r.cells for r in plain if len(r.cells) == width]) else plain


def _shows_quoting(rows: Sequence[Sequence[str]]) -> bool:
    """A writer encloses each cell that has a quote, and doubles that; or it encloses all text."""
    with_quote = [cell.strip() for row in rows for cell in row if '"' in cell]
    if not all(re.fullmatch(r'"(?:[^"]|"")*"', cell) for cell in with_quote):
        return False
    columns = zip(*rows, strict=True)
    whole_column = any(all('"' in cell or not cell for cell in c) and any(c) for c in columns)
    whole_header = all('"' in cell for cell in rows[0])
    return whole_column or whole_header or any('""' in cell for cell in with_quote)
