"""One language of a model: text to ids and back."""

from collections.abc import Iterable
from dataclasses import dataclass

from mmtkit.core.errors import InputError
from mmtkit.models.vocabulary import Vocabulary
from mmtkit.tokenize import Pipeline


@dataclass(frozen=True)
class Side:
    lang: str
    segmenter: Pipeline
    vocabulary: Vocabulary

    def encode(self, text: str) -> list[int]:
        return self.vocabulary.encode(self.segmenter.segment(text))

    def encode_lines(self, lines: Iterable[str], name: str, limit: int) -> Iterable[list[int]]:
        """Stream the ids of each line. A line past the limit is refused, never cut."""
        for number, line in enumerate(lines, 1):
            ids = self.encode(line)
            if len(ids) > limit:
                raise InputError(
                    f"{name}:{number}: the line has {len(ids):,} tokens, and this model takes "
                    f"{limit:,}. Split it into sentences."
                )
            yield ids

    def decode(self, ids: Iterable[int]) -> str:
        return self.segmenter.join(self.vocabulary.decode(ids))
