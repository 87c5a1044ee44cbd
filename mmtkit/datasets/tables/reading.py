"""`read_table`: a file's rows in, a corpus out."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mmtkit.core.arguments import as_path
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.images import Box
from mmtkit.core.lines import display_name, read_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.text import is_blank, words
from mmtkit.datasets.dropped import Dropped
from mmtkit.datasets.tables.cells import Row, Table
from mmtkit.datasets.tables.columns import BY_CORNERS, IMAGE, Columns
from mmtkit.datasets.tables.delimited import split_lines
from mmtkit.datasets.tables.headers import take_header
from mmtkit.datasets.tables.records import read_json_lines, read_parquet

logger = logging.getLogger(__name__)

# Hindi Visual Genome has four such rows in 28,930. Many more mean that the columns are misnamed.
MAX_BROKEN_BOXES = 0.01

_MAX_PIXELS = 10**8


def read_table(
    path: StrPath,
    columns: str | Sequence[str] | Mapping[str, str | int],
    *,
    separator: str | None = None,
    header: bool | None = None,
    quotes: bool | None = None,
    skip_damaged: bool = False,
) -> Corpus:
    """Read a TSV, CSV, JSON lines or Parquet file.

    `columns` says what each holds: a language, `image`, `x`, `y`, `width`, `height`, or `-` to pass
    it over. A mapping takes columns by their titles, or their numbers from 1. With a box, a row's
    image is that part of its picture; `x2` and `y2` give its far corner in place of its size.
    A text table's `separator`, `header` and `quotes` are found from the file, unless they are
    given. `skip_damaged` drops rows that would be refused.
    """
    as_path("path", path)
    wanted = Columns(columns)
    table = _open(path, wanted, separator, header, quotes)
    places = wanted.places(table)
    rows = _whole_rows(table, places, wanted.box, skip_damaged)
    if not rows:
        raise InputError(f"{table.name} has no row of data.")
    for name in [name for name in wanted.names if name not in wanted.box]:
        blank = [number for number, cells in rows.items() if is_blank(cells[name])]
        if blank:
            logger.warning(f"{table.name}: {len(blank):,} with no {name}, first line {blank[0]}.")
    texts = {language: [row[language] for row in rows.values()] for language in wanted.languages}
    for language, lines in texts.items():
        if 2 * sum(map(_is_picture_name, lines)) > len(lines):
            raise InputError(
                f"{table.name}: the column for {language} holds names of pictures, such as "
                f"{next(filter(_is_picture_name, lines))!r}. Check the order of --columns."
            )
    images = [row[IMAGE] for row in rows.values()] if IMAGE in places else None
    return Corpus.from_columns(texts, images, files=[path])


def _open(
    path: StrPath, columns: Columns, separator: str | None, header: bool | None, quotes: bool | None
) -> Table:
    name = display_name(path)
    extension = Path(name.lower().removesuffix(".gz")).suffix
    if extension in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{name} is a spreadsheet. Save it as CSV in UTF-8.")
    if extension in (".parquet", ".pq"):
        table = read_parquet(Path(path))
    else:
        lines = list(read_lines(path))
        first = next((line for line in lines if not is_blank(line)), "")
        if extension in (".jsonl", ".ndjson", ".json") or re.fullmatch(r'\s*\{\s*".*\}\s*', first):
            table = read_json_lines(name, lines)
        else:
            table = split_lines(name, lines or [""], separator, quotes)
    if not table.rows:
        raise InputError(f"{name} has no row of data.")
    if table.separator is not None:
        return _without_empty_end(take_header(table, columns, header), columns)
    if (separator, header, quotes) != (None, None, None):
        raise InputError(f"{name} is not TSV or CSV, so it has no separator, header or quotes.")
    return table


def _without_empty_end(table: Table, columns: Columns) -> Table:
    """Spreadsheets may write separators after the last column."""
    width = table.width
    while width > len(columns.in_order) and not any(
        any(cells[width - 1 : width]) for cells in [table.titles or [], *(c for _, c in table.rows)]
    ):
        width -= 1
    return replace(table, width=width, titles=table.titles and table.titles[:width])


def _whole_rows(
    table: Table, places: Mapping[str, int], box_names: Sequence[str], skip_damaged: bool
) -> dict[int, dict[str, str]]:
    """Each row's cells by name, under its line's number. The image has its box in its name."""
    rows, dropped = {}, Dropped()
    broken: list[str] = []
    for row in table.rows:
        if len(row.cells) < table.width or any(row.cells[table.width :]):
            if not skip_damaged:
                raise _wrong_width(table, row)
            dropped.add(f"without {table.width} cells", f"line {row.number}")
            continue
        cells = {name: _one_line(row.cells[place]) for name, place in places.items()}
        if re.fullmatch(r"\d+\.0", cells.get(IMAGE, "")):  # an id, as pandas writes it beside a gap
            cells[IMAGE] = cells[IMAGE].removesuffix(".0")
        if any(sides := [cells[name] for name in box_names]):
            if not (box := _box(sides, box_names == BY_CORNERS)) or not cells[IMAGE]:
                shown = [cell[:40] for cell in [cells[IMAGE], *sides]]
                broken.append(f"{table.name}:{row.number}: {shown} is not an image and its box")
                dropped.add("whose box is damaged", f"line {row.number}, {shown}")
                continue
            cells[IMAGE] += box.suffix
        rows[row.number] = cells
    if len(broken) > MAX_BROKEN_BOXES * len(table.rows) and not skip_damaged:
        raise InputError(
            f"{broken[0]}: {', '.join(box_names)} in pixels. Rows like it: {len(broken):,} of "
            f"{len(table.rows):,}. Check --columns, correct them, or give --skip-damaged."
        )
    dropped.report(table.name)
    return rows


def _is_picture_name(cell: str) -> bool:
    return " " not in cell and cell.lower().endswith((".jpg", ".jpeg", ".png", ".webp"))


def _one_line(cell: str) -> str:
    """Line breaks, tabs and other spaces become plain ones."""
    return cell if cell.isprintable() else " ".join(words(cell))


def _wrong_width(table: Table, row: Row) -> InputError:
    return InputError(
        f"{table.name}:{row.number}: the table has {table.width} columns with {table.separator!r} "
        f"between, and this row has {len(row.cells)}. Correct it, or give --skip-damaged to drop "
        "such rows."
    )


def _box(sides: Sequence[str], by_corners: bool) -> Box | None:
    """Its edges are rounded to whole pixels. A side below one pixel is a share, or nothing."""
    try:
        x, y, width, height = numbers = list(map(float, sides))
    except ValueError:
        return None
    if by_corners:
        width, height = width - x, height - y
    if min(width, height) < 1 or not all(abs(number) < _MAX_PIXELS for number in numbers):
        return None
    left, top = round(x), round(y)
    return Box(left, top, max(round(x + width) - left, 1), max(round(y + height) - top, 1))
