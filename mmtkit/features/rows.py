"""Which row of a bare array each listed image has."""

from collections.abc import Iterator
from pathlib import Path

from mmtkit.core.errors import InputError
from mmtkit.core.images import image_id
from mmtkit.core.lines import count_lines, read_aligned
from mmtkit.features.formats.source import ImportOptions


def listed_rows(
    path: Path, count: int, lists: dict[str, list[str]], options: ImportOptions
) -> Iterator[tuple[str, int]]:
    """Each line's image id, and its row from 0, in the array at `path`, which has `count` rows."""
    if not lists:
        raise InputError(f"{path} holds no image names. Give its rows' names with --images LIST.")
    lists = {list_name: names[: count_lines(names).filled] for list_name, names in lists.items()}
    if options.rows:
        rows = _numbered_rows(count, lists, options)
    elif options.rows_from is not None:
        raise InputError("--rows-from means nothing without --rows.")
    elif (listed_count := sum(map(len, lists.values()))) == count:
        rows = list(range(count))
    else:
        raise InputError(
            f"{path} has {count} rows, and {' + '.join(lists)} has {listed_count} lines. "
            "The list must name each row, in order."
        )
    places = ((k, n, name) for k, names in lists.items() for n, name in enumerate(names, 1))
    for (list_name, line, name), row in zip(places, rows, strict=True):
        if not (id_ := image_id(name)):
            raise InputError(f"{list_name}:{line}: this line names no image, and needs one.")
        yield id_, row


def _numbered_rows(count: int, lists: dict[str, list[str]], options: ImportOptions) -> list[int]:
    if len(options.rows) != len(lists):
        raise InputError("Give one --rows for each --images.")
    pairs = zip(options.rows, lists.items(), strict=True)
    files = [(file, _read_numbers(file, *listed)) for file, listed in pairs]
    numbers = [number for _, own in files for number in own]
    first = _first_row(numbers, count, options)
    for file, own in files:
        for line, number in enumerate(own, 1):
            if not first <= number < first + count:
                raise InputError(
                    f"{file}:{line}: '{number}' is not a row from {first} to {first + count - 1}."
                )
    return [number - first for number in numbers]


def _read_numbers(file: Path, list_name: str, names: list[str]) -> list[int]:
    (lines,) = read_aligned([file])
    if len(lines) != len(names):
        raise InputError(f"{file} has {len(lines)} lines, and {list_name} has {len(names)}.")
    for number, line in enumerate(lines, 1):
        if not line.strip().isdecimal() or len(line) > 40:
            raise InputError(f"{file}:{number}: {line[:40]!r} is not the number of a row.")
    return list(map(int, lines))


def _first_row(numbers: list[int], count: int, options: ImportOptions) -> int:
    """Tools count from 0 or from 1. Only a number at either end of the array shows which."""
    if options.rows_from is not None:
        return options.rows_from
    if max(numbers, default=count) >= count:
        return 1
    if 0 in numbers:
        return 0
    raise InputError(
        f"{' + '.join(map(str, options.rows))} has neither 0 nor {count}, so it could count rows "
        "from 0 or from 1. Give --rows-from 0 (as nmtpytorch counts) or "
        "--rows-from 1 (as Revisit-MMT does)."
    )
