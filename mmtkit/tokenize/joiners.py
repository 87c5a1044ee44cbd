"""Splitting a line into words and punctuation so that nothing is lost.

Neighbouring tokens have a space between them, unless one is of a script that is written without
spaces. Wherever a line differs from that, a mark records it. So any split can be undone, and the
choice of where to split affects only how well a model learns.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

import regex

from mmtkit.core.text import compose, is_blank, words
from mmtkit.tokenize.bpe import join_subwords
from mmtkit.tokenize.japanese import MeCab
from mmtkit.tokenize.word_cache import WordCache

NO_SPACE = "￭"
SPACE = "␣"

# Ranges, and not Unicode properties, which change between releases and would change saved models.
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_THAI_LAO_MYANMAR_KHMER = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_KANA_AND_WIDE_SIGNS = "\u3000-\u30ff\uff00-\uff9f"
_UNSPACED = _HAN + _THAI_LAO_MYANMAR_KHMER + _KANA_AND_WIDE_SIGNS

_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED}]")
_ATTACHED = r"\p{M}\p{Cf}"  # accents, vowel signs and zero-width joiners stay with their letter
_LETTER = r"\p{L}\p{N}"
_WORD_START = regex.compile(f"[{_LETTER}{_ATTACHED}]")
_BYTES = re.compile("(?:<0x[0-9A-F]{2}>)+")


def _piece_pattern(single: str) -> regex.Pattern[str]:
    """A word of a spaced script, a run of an unspaced one, or else one character."""
    spaced = f"[[{_LETTER}]--[{_UNSPACED}]][[[{_LETTER}]--[{_UNSPACED}]]{_ATTACHED}]*"
    run = f"[[{_LETTER}]&&[{_UNSPACED}]--[ {single}]]"
    return regex.compile(f"(?V1){spaced}|{run}[{run}{_ATTACHED}]*|.[{_ATTACHED}]*")


def byte_tokens(text: str) -> list[str]:
    """Its UTF-8, as `<0xC3>` and so on. `Joiners` splits off each `<`, so no text looks like it."""
    return [f"<0x{byte:02X}>" for byte in text.encode()]


class Joiners:
    """Split off punctuation, and mark it with `￭` on the side that has no space.

    Chinese characters become one token each. With `mecab`, they and kana become Japanese words.
    """

    def __init__(self, *, mecab: bool = False) -> None:
        self.mecab = MeCab() if mecab else None
        self._pieces = _piece_pattern("" if mecab else _HAN)
        self._cache = WordCache(self._segment)

    def segment(self, text: str, before: str = "", after: str = "") -> list[str]:
        """`before` and `after` are protected tokens beside `text`, with any space between."""
        text = compose(text)
        if before or after or _UNSPACED_CHARACTER.search(text):
            return self._segment(text, before, after)
        return self._cache.split_all(text.split())  # no space needs a mark, so words stand alone

    def _segment(self, text: str, before: str = "", after: str = "") -> list[str]:
        pieces: list[str] = []
        spaced: list[bool] = []  # whether a space comes before each piece
        for chunk in text.split():
            found = self._split(chunk)
            pieces += found
            spaced += [True] + [False] * (len(found) - 1)
        # An empty token stands for each neighbour: it takes no mark, and is not written.
        tokens = [_escape(piece) for piece in pieces]
        if after:
            pieces, tokens = [*pieces, after.strip()], [*tokens, ""]
            spaced.append(after.startswith(" "))
        if before and pieces:
            spaced[0] = before.endswith(" ")
            pieces, tokens, spaced = [before.strip(), *pieces], ["", *tokens], [True, *spaced]

        for place, (left, right) in enumerate(pairwise(pieces), 1):
            if spaced[place] == _usually_spaced(left, right):
                continue
            if spaced[place]:
                tokens[place] = f"{SPACE} {tokens[place]}"
            elif tokens[place] and not _WORD_START.match(right):
                tokens[place] = NO_SPACE + tokens[place]
            elif words(tokens[place - 1]) and not _WORD_START.match(left):
                tokens[place - 1] += NO_SPACE
            else:  # a word keeps one spelling, wherever it stands
                tokens[place] = f"{NO_SPACE} {tokens[place]}"
        return words(" ".join(tokens))

    def _split(self, chunk: str) -> list[str]:
        parts = self.mecab.segment(chunk) if self.mecab else [chunk]
        return [piece for part in parts for piece in self._pieces.findall(part)]

    def join(self, tokens: Sequence[str]) -> str:
        """Also joins the pieces and bytes that stand for a word that a vocabulary lacks."""
        parts: list[str] = []
        marked: str | None = None  # what a mark says comes before the next piece
        for token in words(join_subwords(tokens)):
            if token.startswith(NO_SPACE):
                marked = ""
            elif SPACE in token:
                marked = " "
            piece = _unescape(token.replace(NO_SPACE, "").replace(SPACE, ""))
            if is_blank(piece):
                continue
            if parts:
                usual = " " if _usually_spaced(parts[-1], piece) else ""
                parts.append(usual if marked is None else marked)
            parts.append(piece)
            marked = "" if token.endswith(NO_SPACE) else None
        return "".join(parts)


def _usually_spaced(left: str, right: str) -> bool:
    return not _UNSPACED_CHARACTER.search(left[-1] + right[0])


def _escape(piece: str) -> str:
    """A mark that the text itself holds is written as bytes."""
    if piece[0] in (NO_SPACE, SPACE):
        return "".join(byte_tokens(piece[0])) + piece[1:]
    return piece


def _unescape(token: str) -> str:
    def decoded(found: re.Match[str]) -> str:
        digits = found[0].replace("<0x", "").replace(">", "")
        return bytes.fromhex(digits).decode(errors="replace")

    return _BYTES.sub(decoded, token)
