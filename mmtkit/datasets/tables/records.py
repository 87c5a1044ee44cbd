"""JSON lines and Parquet, whose rows name their cells."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.plugins import import_extra
from mmtkit.core.text import is_blank
from mmtkit.datasets.tables.cells import Row, Table

_MAX_COLUMNS = 1000  # keys that differ from row to row would otherwise fill the memory


def read_json_lines(name: str, lines: Sequence[str]) -> Table:
    numbered = ((number, line) for number, line in enumerate(lines, 1) if not is_blank(line))
    return _table(name, ((number, _parse(f"{name}:{number}", line)) for number, line in numbered))


def _parse(place: str, line: str) -> Any:
    remedy = "Each line must be one JSON object. This converts a list of them: jq -c '.[]'"
    try:
        record = json.loads(line, strict=False)
        json.dumps(record, ensure_ascii=False).encode()  # an escape may be half of a character
    except (ValueError, RecursionError) as error:
        reason = error.msg if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"{place}: not valid JSON ({reason}). {remedy}") from error
    is_row = isinstance(record, list) and not any(isinstance(v, dict | list) for v in record)
    if not (isinstance(record, dict) or is_row):
        raise InputError(f"{place}: not a row of a table. {remedy}")
    return record


def read_parquet(path: Path) -> Table:
    """Columns of bytes, such as whole pictures, are not read."""
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        with path.open("rb") as opened, parquet.ParquetFile(opened) as file:
            wanted = [column.path for column in file.schema if _holds_data(column)]
            records = (r for batch in file.iter_batches(columns=wanted) for r in batch.to_pylist())
            return _table(str(path), enumerate(records, 1))
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot read {path} as a Parquet file: {reason}.") from error


def _holds_data(column: Any) -> bool:
    is_bytes = column.physical_type == "BYTE_ARRAY" and column.logical_type.type == "NONE"
    return not is_bytes and not column.path.startswith("__index_level_")  # pandas adds that


def _table(name: str, records: Iterable[tuple[int, Any]]) -> Table:
    places: dict[str, int] = {}
    nested: set[str] = set()
    rows = []
    for number, record in records:
        cells = {places.setdefault(key, len(places)): text for key, text in _flat(record, nested)}
        if len(places) > _MAX_COLUMNS:
            raise InputError(f"{name}:{number}: a table may have {_MAX_COLUMNS:,} columns at most.")
        if not all(map(is_blank, cells.values())):
            rows.append(Row(number, [cells.get(place, "") for place in range(len(places))]))
    for row in rows:
        row.cells.extend([""] * (len(places) - len(row.cells)))
    # A null in place of a list or an object is no column of its own.
    kept = {
        title: place
        for title, place in places.items()
        if title not in nested or any(row.cells[place] for row in rows)
    }
    if len(kept) < len(places):
        rows = [Row(number, [cells[place] for place in kept.values()]) for number, cells in rows]
    return Table(name, rows, len(kept), list(kept))


def _flat(value: Any, nested: set[str], title: str = "") -> Iterator[tuple[str, str]]:
    """Each cell's title and text. Inner cells have titles such as `translation.en` and `box.1`."""
    if isinstance(value, dict | list | tuple):
        nested.add(title)
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flat(inner, nested, f"{title}.{key}" if title else str(key))
    else:
        yield title, _text(value)


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(value).strip()
