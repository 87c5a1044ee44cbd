"""One language of a model: text to ids and back."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from mmtkit.core.errors import InputError
from mmtkit.models.vocabulary import UNKNOWN, Vocabulary
from mmtkit.tokenize import Fallback, Pipeline

logger = logging.getLogger(__name__)

MARKS = "@￭␣▁"  # that steps write
_UNSPLIT_PUNCTUATION = re.compile(r"[^\W\d]{2}[.!?。！？]\s*$|[^\W\d][,、]")


@dataclass(frozen=True)
class Side:
    lang: str
    segmenter: Pipeline
    vocabulary: Vocabulary
    characters: frozenset[str]  # that its training text had
    tokenized: bool = False
    # Both are on for every new model. One of format 1 reads text as it did in training.
    composes_accents: bool = True
    splits_unknown: bool = True

    def segment(self, text: str) -> list[str]:
        """The tokens that the network reads. One that the vocabulary lacks is `<unk>`."""
        return [self.vocabulary.spelling(id_) for id_ in self.encode(text)]

    def tokens(self, text: str) -> list[str]:
        """Like `segment`, but an unknown token keeps its text."""
        return self._fitted(self._split(text))

    def join(self, tokens: Sequence[str]) -> str:
        return self.segmenter.join(tokens)

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(self.tokens(text))

    def decode(self, ids: Iterable[int]) -> str:
        return self.join(self.vocabulary.decode(ids))

    def encode_lines(
        self, lines: Iterable[str], name: str, limit: int, *, warn: bool = False
    ) -> Iterator[list[int]]:
        """Stream the ids of each line. A line past the limit is refused, never cut.

        With `warn`, say at the end how many lines are unlike the training text.
        """
        counts: Counter[str] = Counter()
        first: dict[str, str] = {}
        for number, line in enumerate(lines, 1):
            tokens = self._split(line)
            ids = self.vocabulary.encode(self._fitted(tokens))
            if len(ids) > limit:
                raise InputError(
                    f"{name}:{number}: the line has {len(ids):,} tokens, and this model takes "
                    f"{limit:,}. Split it into sentences."
                )
            if warn and (doubt := self._doubt(line, tokens, ids)):
                counts[doubt] += 1
                first.setdefault(doubt, f"{name}:{number}, {line[:60]!r}")
            yield ids
        for doubt, count in counts.items():
            logger.warning(f"Lines with {doubt}: {count:,}. The first is {first[doubt]}.")

    def _split(self, text: str) -> list[str]:
        return self.segmenter.segment(composed(text) if self.composes_accents else text)

    def _fitted(self, tokens: list[str]) -> list[str]:
        return self._fallback(tokens) if self.splits_unknown else tokens

    @cached_property
    def _fallback(self) -> Fallback:
        return Fallback(self.segmenter, self.vocabulary.tokens)

    def _doubt(self, line: str, tokens: list[str], ids: list[int]) -> str | None:
        """Why the model may not understand this line."""
        if self.tokenized and _UNSPLIT_PUNCTUATION.search(line):
            return "raw text, where this model was trained on tokenised text"
        if UNKNOWN in ids:
            return "tokens that are unknown to the model"
        if set("".join(tokens)).difference(self.characters, MARKS):
            return f"characters that are unknown to the model from its training text in {self.lang}"
        return None


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
