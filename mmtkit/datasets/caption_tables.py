"""The columns of a table of captions and URLs: Conceptual Captions' own, or VTLM's."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from statistics import mode
from typing import NamedTuple
from urllib.parse import unquote

from mmtkit.core.errors import InputError
from mmtkit.core.lines import read_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.text import is_blank, words

_SAMPLE = 100  # the rows that show a table's form
_FILE_NAME = re.compile(r"(?=.*[\d._])[!-~]+")  # one word of ASCII, and not a plain one


class Row(NamedTuple):
    number: int  # of its line
    file: str
    link: str
    captions: list[str]


class CaptionTable:
    """A caption and a link, in either order; or a file name, a link, and a caption a language.

    A header may come first. The file is read once, so it may be a pipe.
    """

    def __init__(self, path: StrPath) -> None:
        self._path = path
        lines = (
            (number, [field.strip() for field in line.split("\t")])
            for number, line in enumerate(read_lines(path), 1)
            if not is_blank(line)
        )
        start = list(islice(lines, _SAMPLE))
        if _has_header([fields for _, fields in start[:2]]):
            del start[0]
        self._lines = chain(start, lines)
        self._link_first = bool(start) and _is_url(start[0][1][0])
        # Most rows decide, so that one bad row is named and does not change the whole reading.
        named = [len(fields) for _, fields in start if _starts_with_file(fields)]
        self._file_first = not self._link_first and len(named) > len(start) / 2
        self.captions = mode(named) - 2 if self._file_first else 1

    def rows(self) -> Iterator[Row]:
        for number, fields in self._lines:
            if self._file_first:
                file, link, captions = self._split_named(number, fields)
            else:
                file, link, captions = self._split_pair(number, fields)
            yield Row(number, file, link, [" ".join(words(caption)) for caption in captions])

    def _split_named(self, number: int, fields: list[str]) -> tuple[str, str, list[str]]:
        if len(fields) != 2 + self.captions:
            raise InputError(
                f"{self._path}:{number}: it has {len(fields)} columns, where the others have "
                f"{2 + self.captions}: a file name, a URL and the captions."
            )
        return fields[0], fields[1], fields[2:]

    def _split_pair(self, number: int, fields: list[str]) -> tuple[str, str, list[str]]:
        if len(fields) < 2:
            raise InputError(f"{self._path}:{number}: not a caption and a URL, with a tab between.")
        if self._link_first:
            caption, link = fields[1], fields[0]
        else:  # a caption may hold a tab, and labels may follow the link
            place = next((n for n in range(1, len(fields)) if _is_url(fields[n])), 1)
            caption, link = " ".join(fields[:place]), fields[place]
        file = unquote(link.partition("?")[0].rpartition("/")[2]) if _is_url(link) else link
        return file, link, [caption]


def _has_header(rows: list[list[str]]) -> bool:
    if not rows or any(map(_is_url, rows[0])):
        return False
    titles = {"caption", "text", "url"} & {field.lower() for field in rows[0]}
    return bool(titles) or any(map(_is_url, rows[-1]))


def _starts_with_file(fields: list[str]) -> bool:
    return len(fields) > 2 and _is_url(fields[1]) and bool(_FILE_NAME.fullmatch(fields[0]))


def _is_url(text: str) -> bool:
    return text.startswith(("http://", "https://"))
