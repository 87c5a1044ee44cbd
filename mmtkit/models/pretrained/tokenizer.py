"""A tokenizer of transformers, as one language of a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mmtkit.core.manifests import digest
from mmtkit.core.text import words
from mmtkit.models.tokenizer import SpecialIds, composed


@dataclass(frozen=True)
class HubTokenizer:
    lang: str
    tokenizer: Any
    is_target: bool  # Marian splits its two languages differently
    special_ids: SpecialIds
    size: int  # of the network's table, which may have rows to spare

    tokenized = False
    lowercases = False

    @cached_property
    def silent_ids(self) -> list[int]:
        space = self.tokenizer.convert_tokens_to_ids("▁")
        spare = range(self._known, self.size)
        silent = {*self._control_ids, space, *spare} - {None, self.special_ids.end}
        return sorted(id_ for id_ in silent if id_ < self.size)

    def encode(self, text: str) -> list[int]:
        return self.encode_all([text])[0]

    def encode_all(self, lines: Sequence[str]) -> list[list[int]]:
        """Text that spells a control token, such as `</s>`, must not act as one.

        Only the model's own mask does, so that a source can have gaps like those of its training.
        """
        texts = [" ".join(words(composed(line))) for line in lines]
        # Marian would take what a line opens with, from >> to <<, for a language.
        texts = [f" {text}" if text.startswith(">>") else text for text in texts]
        given = {"text_target" if self.is_target else "text": texts}
        rows = self.tokenizer(**given, add_special_tokens=False, verbose=False).input_ids
        unknown, control = self.special_ids.unknown, self._control_ids - {self.special_ids.mask}
        return [[unknown if id_ in control else id_ for id_ in row] for row in rows]

    def decode(self, ids: Iterable[int]) -> str:
        known = [id_ for id_ in ids if id_ < self._known]
        text = self.tokenizer.decode(
            known, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return " ".join(words(text))

    def spell(self, ids: Iterable[int]) -> list[str]:
        return [token or "<unk>" for token in self.tokenizer.convert_ids_to_tokens(list(ids))]

    def doubt(self, text: str, ids: Sequence[int]) -> str | None:
        return "tokens that are unknown to the model" if self.special_ids.unknown in ids else None

    def describe(self) -> dict[str, Any]:
        vocabulary = digest(sorted(self.tokenizer.get_vocab().items()))
        return {"vocabularies": vocabulary, "segmenters": self.special_ids}

    @cached_property
    def _known(self) -> int:
        """How many tokens it can write, which it is slow to count."""
        return len(getattr(self.tokenizer, "target_encoder", self.tokenizer))  # Marian may have two

    @cached_property
    def _control_ids(self) -> frozenset[int]:
        return frozenset([*self.tokenizer.all_special_ids, *self.special_ids])
