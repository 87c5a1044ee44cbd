"""One language of a model: text to token ids, and back."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from mmtkit.tokenize import Fallback, Lower, Pipeline

_MARKS = "@￭␣▁"  # that segmenters write
_BYTE = re.compile("<0x[0-9A-F]{2}>")
_UNSPLIT_PUNCTUATION = re.compile(r"[^\W\d]{2}[.!?。！？]\s*$|[^\W\d][,、]")


class SpecialIds(NamedTuple):
    """The defaults are those of our vocabularies, where no text can spell one."""

    pad: int = 0
    unknown: int = 1
    start: int = 2
    end: int = 3
    mask: int = 4


class Tokenizer(Protocol):
    """What scoring and searching ask of a language."""

    @property
    def lang(self) -> str: ...

    @property
    def tokenized(self) -> bool:
        """Whether the model's text is split into words already, and stays so."""

    @property
    def lowercases(self) -> bool: ...

    @property
    def special_ids(self) -> SpecialIds: ...

    @property
    def silent_ids(self) -> Sequence[int]:
        """Tokens that alone make no text, and so cannot end a translation."""

    def encode(self, text: str) -> list[int]:
        """Without any special id around it."""

    def decode(self, ids: Iterable[int]) -> str: ...

    def spell(self, ids: Iterable[int]) -> list[str]:
        """Each token as the vocabulary has it."""

    def doubt(self, text: str, ids: Sequence[int]) -> str | None:
        """What, if anything, makes this line unlike the model's training text."""

    def describe(self) -> dict[str, Any]:
        """All that decides its ids."""


class Vocabulary:
    special_ids = SpecialIds()

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = tuple(tokens)
        self._first = len(self.special_ids)
        self._ids = {token: id_ for id_, token in enumerate(self.tokens, self._first)}

    def __len__(self) -> int:
        return self._first + len(self.tokens)

    def __contains__(self, token: str) -> bool:
        return token in self._ids

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self._ids.get(token, self.special_ids.unknown) for token in tokens]

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[id_ - self._first] for id_ in ids if id_ >= self._first]


@dataclass(frozen=True)
class SubwordTokenizer:
    """Ours: a pipeline of steps, and a vocabulary. It is also a Segmenter."""

    lang: str
    segmenter: Pipeline
    vocabulary: Vocabulary
    characters: frozenset[str]  # that its training text had
    tokenized: bool = False
    # Both are on for every new model. One of format 1 reads text as it did in training.
    composes_accents: bool = True
    splits_unknown: bool = True

    special_ids = Vocabulary.special_ids

    @cached_property
    def silent_ids(self) -> list[int]:
        marks = [token for token in self.vocabulary.tokens if not token.strip(_MARKS)]
        return self.vocabulary.encode(mark for mark in marks if not self.join([mark]))

    @property
    def lowercases(self) -> bool:
        return any(isinstance(step, Lower) for step in self.segmenter.steps)

    def encode(self, text: str) -> list[int]:
        tokens = self.segmenter.segment(composed(text) if self.composes_accents else text)
        return self.vocabulary.encode(self._fallback(tokens) if self.splits_unknown else tokens)

    def decode(self, ids: Iterable[int]) -> str:
        return self.join(self.vocabulary.decode(ids))

    def spell(self, ids: Iterable[int]) -> list[str]:
        return ["".join(self.vocabulary.decode([id_])) or "<unk>" for id_ in ids]

    def segment(self, text: str) -> list[str]:
        return self.spell(self.encode(text))

    def join(self, tokens: Sequence[str]) -> str:
        return self.segmenter.join(tokens)

    def doubt(self, text: str, ids: Sequence[int]) -> str | None:
        if self.tokenized and _UNSPLIT_PUNCTUATION.search(text):
            return "raw text, where this model was trained on tokenised text"
        if self.special_ids.unknown in ids:
            return "tokens that are unknown to the model"
        spelled = "".join(self.vocabulary.decode(ids))
        in_bytes = _BYTE.search(spelled) and not _BYTE.search(text)
        if in_bytes or set(spelled).difference(self.characters, _MARKS):
            return f"characters that are unknown to the model from its training text in {self.lang}"
        return None

    def describe(self) -> dict[str, Any]:
        return {"vocabularies": self.vocabulary.tokens, "segmenters": self.segmenter.saved_files()}

    @cached_property
    def _fallback(self) -> Fallback:
        return Fallback(self.segmenter, self.vocabulary.tokens)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
