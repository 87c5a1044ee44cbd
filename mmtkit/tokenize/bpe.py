"""Byte-pair encoding through subword-nmt."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr
from itertools import chain
from typing import Any

from subword_nmt.apply_bpe import BPE

from mmtkit.core.errors import InputError
from mmtkit.core.lines import read_lines, write_lines
from mmtkit.core.manifests import digest
from mmtkit.core.outputs import StrPath
from mmtkit.core.progress import progress_bar
from mmtkit.core.sequences import stream_strings
from mmtkit.core.text import words
from mmtkit.tokenize.word_cache import WordCache

JOINER = "@@"

_HEADER = "#version:"
_WHOLE_WORDS = "#whole-words:"  # ends the merges; one word a line follows


class Bpe:
    """Split words into subwords; all but a word's last end in `@@`.

    `merges` are pairs of symbols, first applied first. `version` is subword-nmt's: in 0.1 the end
    of a word is a symbol of its own, and in 0.2 it belongs to the last letter.
    `whole_words` are looked up first, and never split.
    """

    def __init__(
        self,
        merges: Iterable[tuple[str, str]] = (),
        version: str = "0.2",
        whole_words: Iterable[str] = (),
    ) -> None:
        self.merges, self.version, self.whole_words = tuple(merges), version, frozenset(whole_words)
        # subword-nmt exits on codes without a merge. No word holds a tab, so this never applies.
        self._bpe = BPE(io.StringIO("\n".join([*self._codes(), "\t \t"])))
        self._cache = WordCache(self._split)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bpe, (self.merges, self.version, self.whole_words)

    @classmethod
    def load(cls, path: StrPath) -> Bpe:
        """Read subword-nmt's codes, version 0.1 or 0.2, or fastBPE's three columns."""
        merges, version, lines = [], None, read_lines(path)
        for number, line in enumerate(lines, 1):
            if line.strip() == _WHOLE_WORDS:
                break
            fields = [field for field in line.split(" ") if field]
            if number == 1 and line.startswith(_HEADER):
                version = line.removeprefix(_HEADER).strip()
                if version not in ("0.1", "0.2"):
                    raise InputError(f"{path}:1: BPE version {version} is neither 0.1 nor 0.2.")
            elif len(fields) == 2 or (len(fields) == 3 and fields[2].isdigit()):
                version = version or ("0.1" if len(fields) == 2 else "0.2")
                merges.append((fields[0], fields[1]))
            elif line.strip():
                raise InputError(
                    f"{path}:{number}: not a BPE merge, which is two symbols and perhaps a count. "
                    "Make codes with: mmtkit tokenize learn-bpe"
                )
        if version is None:
            raise InputError(f"{path} is empty. Make codes with: mmtkit tokenize learn-bpe")
        return cls(merges, version, (word for line in lines for word in words(line)))

    @classmethod
    def learn(cls, lines: Iterable[str], merges: int) -> Bpe:
        """Learn up to `merges` merges from lines of words; fewer if no pair is left twice."""
        from subword_nmt.learn_bpe import learn_bpe  # slow to import

        counts = _word_counts(lines)
        if all(len(word) == 1 for word in counts):  # no pair at all: subword-nmt would raise
            return cls()
        codes = io.StringIO()
        # subword-nmt's own bar cannot be turned off, even in a pipe.
        with progress_bar("Learning BPE"), redirect_stderr(io.StringIO()):
            learn_bpe((f"{word} {n}" for word, n in counts.items()), codes, merges, is_dict=True)
        pairs = (line.split(" ") for line in codes.getvalue().split("\n")[1:-1])
        return cls((left, right) for left, right in pairs)

    def adapt(self, lines: Iterable[str], min_count: int) -> Bpe:
        """The same merges, but each word that `lines` have `min_count` times stays whole.

        A further merge would not do: it would also fire inside other words.
        """
        if min_count < 1:
            raise InputError(f"The least count must be at least 1, not {min_count}.")
        counts = _word_counts(lines)
        frequent = (word for word, count in counts.items() if count >= min_count)
        split = (word for word in frequent if len(self._bpe.segment_tokens([word])) > 1)
        return Bpe(self.merges, self.version, self.whole_words.union(split))

    def save(self, path: StrPath) -> None:
        kept = [_WHOLE_WORDS, *sorted(self.whole_words)] if self.whole_words else []
        write_lines(path, [*self._codes(), *kept])

    def checksum(self) -> str:
        return digest([self._codes(), sorted(self.whole_words)])

    def _codes(self) -> list[str]:
        return [f"{_HEADER} {self.version}", *map(" ".join, self.merges)]

    def segment(self, text: str) -> list[str]:
        return self._cache.split_all(words(text))

    def _split(self, word: str) -> list[str]:
        pieces = [word] if word in self.whole_words else self._bpe.segment_tokens([word])
        self._bpe.cache.clear()  # subword-nmt's own grows without bound
        if pieces[-1].endswith(JOINER):  # would be taken for a joiner: split off the last @
            pieces[-1:] = [pieces[-1][:-1] + JOINER, "@"]
        return pieces

    def join(self, tokens: Sequence[str]) -> str:
        return join_subwords(tokens)


def _word_counts(lines: Iterable[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(words, stream_strings("lines", lines))))


def join_subwords(tokens: Sequence[str]) -> str:
    pieces = (t.removesuffix(JOINER) if t.endswith(JOINER) else t + " " for t in tokens)
    return "".join(pieces).rstrip(" ")
