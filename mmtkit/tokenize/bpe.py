"""Byte-pair encoding through subword-nmt."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr
from typing import Any

from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from mmtkit.core.errors import InputError
from mmtkit.core.lines import read_lines, write_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.text import words

JOINER = "@@"

_HEADER = "#version:"
_MAX_CACHED_WORDS = 100_000


class Bpe:
    """Split words into subwords; all but a word's last end in `@@`.

    `merges` are pairs of symbols, first applied first. `version` is subword-nmt's: in 0.1 the end
    of a word is a symbol of its own, and in 0.2 it belongs to the last letter.
    """

    def __init__(self, merges: Iterable[tuple[str, str]] = (), version: str = "0.2") -> None:
        self.merges, self.version = tuple(merges), version
        # subword-nmt exits on codes without a merge. No word holds a tab, so this never applies.
        self._bpe = BPE(io.StringIO("\n".join([*self._codes(), "\t \t"])))

    def __reduce__(self) -> tuple[Any, ...]:
        return Bpe, (self.merges, self.version)

    @classmethod
    def load(cls, path: StrPath) -> Bpe:
        """Read subword-nmt's codes, version 0.1 or 0.2, or fastBPE's three columns."""
        merges, version = [], None
        for number, line in enumerate(read_lines(path), 1):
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
        return cls(merges, version)

    @classmethod
    def learn(cls, lines: Iterable[str], merges: int) -> Bpe:
        """Learn up to `merges` merges from lines of words; fewer if no pair is left twice."""
        counts = Counter(word for line in lines for word in words(line))
        if all(len(word) == 1 for word in counts):  # no pair at all: subword-nmt would raise
            return cls()
        codes = io.StringIO()
        with redirect_stderr(io.StringIO()):  # its progress bar cannot be turned off
            learn_bpe((f"{word} {n}" for word, n in counts.items()), codes, merges, is_dict=True)
        pairs = (line.split(" ") for line in codes.getvalue().split("\n")[1:-1])
        return cls((left, right) for left, right in pairs)

    def save(self, path: StrPath) -> None:
        write_lines(path, self._codes())

    def _codes(self) -> list[str]:
        return [f"{_HEADER} {self.version}", *map(" ".join, self.merges)]

    def segment(self, text: str) -> list[str]:
        if len(self._bpe.cache) > _MAX_CACHED_WORDS:
            self._bpe.cache.clear()
        tokens = []
        for word in words(text):
            pieces = self._bpe.segment_tokens([word])
            if pieces[-1].endswith(JOINER):  # would be taken for a joiner: split off the last @
                pieces[-1:] = [pieces[-1][:-1] + JOINER, "@"]
            tokens += pieces
        return tokens

    def join(self, tokens: Sequence[str]) -> str:
        pieces = (t.removesuffix(JOINER) if t.endswith(JOINER) else t + " " for t in tokens)
        return "".join(pieces).rstrip(" ")
