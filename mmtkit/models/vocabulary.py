"""Tokens to ids and back."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from mmtkit.core.errors import InputError
from mmtkit.core.manifests import read_json, write_json

# Markers are ids without a spelling, so no text can be taken for one.
PAD, UNKNOWN, START, END, MASK = range(5)
MARKERS = 5


class Vocabulary:
    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = tuple(tokens)
        self._ids = {token: index for index, token in enumerate(self.tokens, MARKERS)}

    def __len__(self) -> int:
        return MARKERS + len(self.tokens)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, UNKNOWN) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[index - MARKERS] for index in ids if index >= MARKERS]

    def spelling(self, index: int) -> str:
        return "<unk>" if index == UNKNOWN else self.tokens[index - MARKERS]

    def save(self, path: Path) -> None:
        write_json(path, self.tokens)

    @classmethod
    def load(cls, path: Path) -> Vocabulary:
        tokens = read_json(path) if path.is_file() else None
        if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
            raise InputError(f"{path} is missing, or not a list of tokens. Copy the whole folder.")
        return cls(tokens)
