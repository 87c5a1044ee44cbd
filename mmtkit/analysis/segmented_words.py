"""The words behind subword tokens, lined up between two segmentations of one sentence."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from mmtkit.core.text import words

JOINER, WORD_START = "@@", "▁"
NO_SPACE, SPACE = "￭", "␣"  # the marks of the `joiners` step

_LATIN_ACCENT = re.compile("[\u0300-\u036f]")  # not the voicing marks of Japanese
_NO_LETTERS = re.compile(r"[\W_]+")
# Unlike re's, this \W leaves a vowel sign at the end of its word.
_OUTER_PUNCTUATION = regex.compile(r"^[\W_]+|(?<![\W_])[\W_]+$")
_BYTES = re.compile("(?:<0x[0-9A-F]{2}>)+")
_UNSPACED_SCRIPT = re.compile("[\u3040-\u30ff\u3400-\u9fff]")


@lru_cache(2**16)
def plain(text: str) -> str:
    """Without what tokenisers change: escapes, case, width, accents and outer punctuation."""
    while (unescaped := html.unescape(text)) != text and ";" in text:
        text = unescaped
    text = _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return _OUTER_PUNCTUATION.sub("", unicodedata.normalize("NFC", text))


@lru_cache(2**16)
def letters(text: str) -> str:
    return _NO_LETTERS.sub("", plain(text))


def unmarked(piece: str) -> str:
    return (
        piece.removesuffix(JOINER).replace(WORD_START, "").replace(NO_SPACE, "").replace(SPACE, "")
    )


class Word(NamedTuple):
    pieces: tuple[str, ...]

    @property
    def text(self) -> str:
        return _spelling(self.pieces)


@lru_cache(2**16)
def _spelling(pieces: tuple[str, ...]) -> str:
    return _BYTES.sub(_decoded, "".join(map(unmarked, pieces)))


def _decoded(tokens: re.Match[str]) -> str:
    """A character that a vocabulary lacks is written as its bytes."""
    return bytes.fromhex(tokens[0].replace("<0x", "").replace(">", "")).decode(errors="replace")


def split_words(line: str, *, finest: bool = False) -> list[Word]:
    """Group a line's tokens by the marks of BPE or SentencePiece; without marks, each is a word.

    SentencePiece marks no word in Japanese or Chinese. With `finest`, each such piece is one.
    """
    grouped: list[list[str]] = []
    by_start_mark, previous = WORD_START in line, ""
    for token in words(line):
        if by_start_mark:
            starts = token[0] == WORD_START or (
                finest and _UNSPACED_SCRIPT.search(previous + token)
            )
        else:
            starts = not previous.endswith(JOINER)
        if starts or not grouped:
            grouped.append([])
        grouped[-1].append(token)
        previous = token
    return [Word(tuple(pieces)) for pieces in grouped]


def count_words(line: str) -> int:
    """A mark that stands alone is no word."""
    return sum(bool(word.text) for word in split_words(line))


def with_joiners(line: str) -> list[str]:
    """The line's tokens, marked as BPE marks them."""
    tokens = []
    for word in split_words(line, finest=True):
        pieces = list(filter(None, map(unmarked, word.pieces)))
        tokens += [piece + JOINER for piece in pieces[:-1]] + pieces[-1:]
    return tokens


def sentence_letters(line: str) -> str:
    """What all segmentations of a sentence have in common."""
    # Word by word, an escape cannot form by chance; but a tokeniser may have split one up.
    text = re.sub(r"(&|&amp;) (amp|quot|apos|lt|gt|nbsp) ;", r"&\2;", _spaced(line))
    return "".join(map(letters, text.split()))


def _spaced(line: str) -> str:
    return " ".join(word.text for word in split_words(line))


def align(a: Sequence[Word], b: Sequence[Word]) -> Iterator[tuple[list[Word], list[Word]]]:
    """The shortest runs of words that spell the same: `t-shirt` beside `t`, `-` and `shirt`."""
    sides = [iter(a), iter(b)]
    runs: tuple[list[Word], list[Word]] = [], []
    spelled = ["", ""]
    while True:
        behind = int(len(spelled[1]) < len(spelled[0]))
        if (word := next(sides[behind], None)) is None:
            return
        spelled[behind] += letters(word.text)
        if spelled[behind]:  # punctuation before a run belongs to none
            runs[behind].append(word)
        if spelled[0] and len(spelled[0]) == len(spelled[1]):
            if spelled[0] == spelled[1]:
                yield runs
            runs, spelled = ([], []), ["", ""]
