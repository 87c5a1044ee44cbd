"""FreeDict's dictionaries, in the files of the dictd server: NAME.index and NAME.dict.dz."""

import gzip
import re
import string
import zlib
from collections.abc import Iterator
from pathlib import Path

from mmtkit.core import InputError, read_lines
from mmtkit.core.text import compose
from mmtkit.models.inference.reranking.grammar import Noun

_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
_INDEX_LINE = re.compile(r"([^\t]*)\t([A-Za-z0-9+/]+)\t([A-Za-z0-9+/]+)(?:\t.*)?")
_NOUN = r"<(?:n|masc|fem|neut|pl)[,>]"
_GENDER = re.compile(r"<(masc|fem|neut|pl)>")
_NUMBER = re.compile(r" ?\d+\.(?: |$)")
_REMARK = re.compile(r"\[[^]]*\]|\([^)]*\)|\{[^}]*\}|/[^/,]+/")  # a field, a gloss, a sound
_COMMA = re.compile(r"[,;](?![^<]*>)")  # but not that of <n, masc>


class FreeDict:
    """Each headword's translations. An entry is parsed when it is asked for.

    Of a dictionary that marks its nouns, it gives only those: they are what a picture shows.
    """

    def __init__(self, index: Path) -> None:
        self._places: dict[str, list[tuple[str, str]]] = {}
        for number, line in enumerate(read_lines(index), 1):
            if match := _INDEX_LINE.fullmatch(line):
                self._places.setdefault(match[1].lower(), []).append((match[2], match[3]))
            elif line.strip():
                raise InputError(
                    f"{index}:{number}: this is not a line of a dictd index, which has a word, an "
                    "offset and a length. A table of word pairs must not be named .index."
                )
        self.files = [index, _entries_file(index)]
        self._text = _read_entries(self.files[1])
        # A stray mark or two must not hide all the other nouns.
        self._marks_nouns = len(re.findall(_NOUN.encode(), self._text)) > len(self) / 10

    def __len__(self) -> int:
        return len(self._places)

    def get(self, word: str, /) -> list[list[Noun]]:
        """The senses of a lower-case word, each as its synonyms."""
        senses = []
        for offset, length in self._places.get(word, ()):
            start = _number(offset)
            entry = self._text[start : start + _number(length)].decode(errors="replace")
            head, *lines = entry.split("\n")
            # The index drops punctuation, and lists an abbreviation under what it stands for.
            if re.split(" [/<(]", head)[0].strip() == word:
                senses += [list(self._synonyms(head, line)) for line in _sense_lines(lines)]
        return list(filter(None, senses))

    def _synonyms(self, head: str, line: str) -> Iterator[Noun]:
        for item in _COMMA.split(_REMARK.sub("", line)):
            # Its hyphen is a typographic one, and translators write the plain one.
            word = compose(item.partition("<")[0].replace("‐", "-"))
            if word and (not self._marks_nouns or re.search(_NOUN, item if "<" in item else head)):
                gender = _GENDER.search(item)  # one in the head is that of the headword
                yield Noun(word, gender[1] if gender else "")


def _sense_lines(lines: list[str]) -> list[str]:
    """The numbered lines, or else the first. Others are definitions, examples and notes."""
    if lines and _NUMBER.match(lines[0]):
        return [line[match.end() :] for line in lines if (match := _NUMBER.match(line))]
    return lines[:1]


def _number(digits: str) -> int:
    return sum(_DIGITS.index(digit) * 64**place for place, digit in enumerate(reversed(digits)))


def _entries_file(index: Path) -> Path:
    for path in (index.with_suffix(".dict.dz"), index.with_suffix(".dict")):
        if path.is_file():
            return path
    raise InputError(
        f"{index} is only the index of a dictionary. Put its {index.stem}.dict.dz beside it."
    )


def _read_entries(path: Path) -> bytes:
    try:
        return gzip.decompress(path.read_bytes()) if path.suffix == ".dz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path} ({error}). Get the dictionary again.") from error
