"""Writing a piece that a vocabulary lacks with pieces that it has."""

import re
import string
from collections.abc import Iterable

from mmtkit.tokenize.bpe import JOINER, Bpe
from mmtkit.tokenize.joiners import NO_SPACE, SPACE, Joiners, byte_tokens
from mmtkit.tokenize.pipeline import Pipeline
from mmtkit.tokenize.sentence_piece import SentencePiece

_BYTE = re.compile("<0x[0-9A-F]{2}>")
_FIRST_BYTES, _LATER_BYTES = range(0xC2, 0xF5), range(0x80, 0xC0)  # of a character in UTF-8
_UNKNOWN_COST = 1000  # any split into known pieces is better than one with an unknown character


def fallback_tokens(pipeline: Pipeline) -> list[str]:
    """The tokens that let a vocabulary spell any text, if the pipeline can join them."""
    if not _reads_bytes(pipeline):
        return []
    ends = [*string.ascii_letters, *string.digits, *string.punctuation, NO_SPACE, SPACE]
    ends += [f"<0x{byte:02X}>" for byte in _LATER_BYTES]
    starts = [f"<0x{byte:02X}>" for byte in _FIRST_BYTES]
    return ends + [symbol + JOINER for symbol in ends + starts]


def _reads_bytes(pipeline: Pipeline) -> bool:
    kinds = [type(step) for step in pipeline.steps]
    return kinds[-1:] == [Joiners] or kinds[-2:] == [Joiners, Bpe]


class Fallback:
    """Split each of the `pipeline`'s tokens that is not `known` into the fewest pieces that are.

    After `Joiners`, a character that is not known becomes its bytes. Where the pipeline ends in
    whole words of another step, nothing could join the pieces, so the tokens stay as they are.
    """

    def __init__(self, pipeline: Pipeline, known: Iterable[str]) -> None:
        self._known = frozenset(known)
        self._pieces = self._known - set(pipeline.protected)
        self._longest = max(map(len, self._pieces), default=1)
        self._bytes = _reads_bytes(pipeline)
        last = pipeline.steps[-1] if pipeline.steps else None
        self._splits = isinstance(last, Bpe | Joiners | SentencePiece)
        self._joiner = "" if isinstance(last, SentencePiece) else JOINER

    def __call__(self, tokens: list[str]) -> list[str]:
        if not self._splits or self._known.issuperset(tokens):
            return tokens
        return [piece for token in tokens for piece in self._split(token)]

    def _split(self, token: str) -> list[str]:
        if token in self._known or _BYTE.fullmatch(token):
            return [token]
        text = token.removesuffix(self._joiner)
        # For each length: the cost of the best split up to there, and its last part's start and
        # tokens.
        best: list[tuple[int, int, list[str]]] = [(0, 0, [])]
        for end in range(1, len(text) + 1):
            suffix = self._joiner if end < len(text) else token[len(text) :]
            spelled = self._spell(text[end - 1], suffix)
            choices = [(best[-1][0] + _UNKNOWN_COST, end - 1, spelled)]
            for start in range(max(0, end - self._longest), end):
                if (piece := text[start:end] + suffix) in self._pieces:
                    choices.append((best[start][0] + 1, start, [piece]))
            best.append(min(choices))
        parts, end = [], len(text)
        while end:
            _, end, pieces = best[end]
            parts.append(pieces)
        return [piece for pieces in reversed(parts) for piece in pieces]

    def _spell(self, character: str, suffix: str) -> list[str]:
        *first, last = byte_tokens(character) if self._bytes else [character]
        return [*(byte + JOINER for byte in first), last + suffix]
