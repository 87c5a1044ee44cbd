"""The one line reader, and its writer. `-` stands for standard input or output."""

import codecs
import gzip
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from mmtkit.core.errors import InputError
from mmtkit.core.outputs import StrPath, open_output
from mmtkit.core.text import is_blank

MAX_LINE_BYTES = 50_000

_OPENING_LINES = 100  # enough to tell how a file was saved


def display_name(path: StrPath) -> str:
    return "standard input" if path == "-" else str(path)


def read_lines(path: StrPath) -> Iterator[str]:
    """Stream the lines of a UTF-8 file, plain or `.gz`. Only LF ends a line."""
    name = display_name(path)
    with ExitStack() as stack:
        try:
            opener = gzip.open if name.lower().endswith(".gz") else open
            file = sys.stdin.buffer if path == "-" else stack.enter_context(opener(path, "rb"))
            # The limit leaves room for a byte order mark and CRLF.
            raw_lines = iter(partial(file.readline, MAX_LINE_BYTES + 8), b"")
            opening = list(islice(raw_lines, _OPENING_LINES))
            _check_opening(opening, name)
            for number, raw in enumerate(chain(opening, raw_lines), 1):
                yield _decode(raw, name, number)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{name} is not a complete gzip file ({error}).") from error
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}.") from error


def _check_opening(opening: Sequence[bytes], name: str) -> None:
    """Refuse the files that would decode without an error, and give the wrong lines."""
    start = b"".join(opening)
    if len(opening) == _OPENING_LINES:
        start = start.removesuffix(b"\n")  # in UTF-16, its other half may not have been read
    if encoding := _utf16_encoding(start):
        raise InputError(
            f"{name}:1: not UTF-8 text, but UTF-16. Convert it: iconv -f {encoding} -t UTF-8"
        )
    if opening and not opening[0].endswith(b"\n") and b"\r" in opening[0][:-1]:
        raise InputError(
            f"{name}: its lines end in CR alone, and only LF ends a line. "
            "Convert it: tr '\\r' '\\n'"
        )


def _utf16_encoding(start: bytes) -> str | None:
    """The name of the encoding, if a file that begins so is UTF-16."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "UTF-16"
    # Without a mark it can be valid UTF-8. But each LF is then half of a 16-bit one, and in most
    # alphabets every second byte is a control character: NUL, for a space or a Latin letter.
    for encoding, high_bytes in [("UTF-16LE", start[1::2]), ("UTF-16BE", start[::2])]:
        line_ends = start.decode(encoding, "replace").count("\n")
        if 0 < line_ends == start.count(b"\n"):
            return encoding
        if high_bytes.count(0) > 2 and max(high_bytes) < ord(" "):
            return encoding
    return None


def _decode(raw: bytes, name: str, number: int) -> str:
    content = raw.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
    if len(content) > MAX_LINE_BYTES:
        raise InputError(
            f"{name}:{number}: the line is longer than {MAX_LINE_BYTES:,} bytes. "
            "Put one sentence on each line, ended by LF."
        )
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise InputError(
            f"{name}:{number}: not UTF-8 text. Convert it from the encoding that it has, "
            "for example: iconv -f SHIFT_JIS -t UTF-8 (or -f UTF-16, -f LATIN1)."
        ) from None


def write_lines(path: StrPath, lines: Iterable[str]) -> None:
    """Write one line for each item, gzipped for `.gz`. A file appears whole or not at all."""
    with open_output(path) as file:
        zipped = str(path).lower().endswith(".gz")
        with gzip.GzipFile("", "wb", fileobj=file, mtime=0) if zipped else nullcontext(file) as out:
            out.writelines(map(encode_line, lines))


def encode_line(line: str) -> bytes:
    return line.replace("\n", " ").encode() + b"\n"


class Spool:
    """Lines that can be read many times, kept on disk rather than in memory."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __iter__(self) -> Iterator[str]:
        with self._path.open(encoding="utf-8", newline="\n") as file:
            for line in file:
                yield line[:-1]


@contextmanager
def spooled(lines: Iterable[str]) -> Iterator[Spool]:
    """Keep a stream that cannot be read twice, such as a pipe, for the length of the block."""
    with tempfile.TemporaryDirectory(prefix="mmtkit-") as folder:
        path = Path(folder) / "lines"
        write_lines(path, lines)
        yield Spool(path)


class LineCount(NamedTuple):
    total: int
    filled: int  # up to the last line that is not blank


def count_lines(lines: Iterable[str]) -> LineCount:
    total = filled = 0
    for total, line in enumerate(lines, 1):
        if not is_blank(line):
            filled = total
    return LineCount(total, filled)


def aligned_length(files: Mapping[str, Iterable[str]]) -> int:
    """The length that line-aligned files share, blank lines at the very end aside."""
    counts = {name: count_lines(lines) for name, lines in files.items()}
    length = max(count.filled for count in counts.values())
    if any(count.total < length for count in counts.values()):
        sizes = ", ".join(f"{name} has {count.total}" for name, count in counts.items())
        # A file that has CR between its sentences and one LF at the end is a single line.
        lone_cr = [name for name, lines in files.items() if "\r" in next(iter(lines), "")]
        hint = f" {lone_cr[0]} has CR where LF must end a line." if lone_cr else ""
        raise InputError(f"These must have the same number of lines, but {sizes}.{hint}")
    return length


def read_aligned(paths: Sequence[StrPath]) -> list[list[str]]:
    """Read line-aligned files whole."""
    files = {display_name(path): list(read_lines(path)) for path in dict.fromkeys(paths)}
    length = aligned_length(files)
    return [files[display_name(path)][:length] for path in paths]
