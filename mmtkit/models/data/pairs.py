"""A parallel corpus as flat arrays of token ids."""

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mmtkit.core.sequences import chunks
from mmtkit.models.data.batches import Examples, cut_batches, to_tensors
from mmtkit.models.devices import CPU
from mmtkit.models.networks import Batch, Images

SAMPLED_IMAGES = 1024


class TokenArray(Sequence[NDArray[np.int32]]):
    """Many sentences in one array, so that millions fit in memory."""

    def __init__(self, ids: NDArray[np.int32], lengths: NDArray[np.integer]) -> None:
        self.ids, self.lengths = ids, lengths
        self._ends = np.cumsum(lengths, dtype=np.int64)

    @classmethod
    def of(cls, sentences: Iterable[Sequence[int]]) -> "TokenArray":
        ids, lengths = array("i"), array("i")
        for sentence in sentences:
            ids.extend(sentence)
            lengths.append(len(sentence))
        return cls(np.asarray(ids, dtype=np.int32), np.asarray(lengths, dtype=np.int32))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: Any) -> Any:
        return self.ids[self._ends[row] - self.lengths[row] : self._ends[row]]

    def blank(self) -> "TokenArray":
        return TokenArray(self.ids[:0], np.zeros_like(self.lengths))

    def followed_by(self, separator: int, second: "TokenArray") -> "TokenArray":
        pairs = zip(self, second, strict=True)
        return TokenArray.of([*first.tolist(), separator, *then.tolist()] for first, then in pairs)

    def where(self, keep: NDArray[np.bool_]) -> "TokenArray":
        return TokenArray(self.ids[np.repeat(keep, self.lengths)], self.lengths[keep])


class ParallelData:
    """Pairs in batches of similar length, so that little is padding.

    A row may lack its target or its image. Such rows get batches of their own.
    """

    def __init__(self, examples: Examples, max_tokens: int, max_sentences: int | None) -> None:
        assert isinstance(examples.sources, TokenArray)
        assert isinstance(examples.targets, TokenArray)
        self.examples, self.max_tokens, self.max_sentences = examples, max_tokens, max_sentences
        self.sources, self.targets = examples.sources, examples.targets
        self.longest = np.maximum(self.sources.lengths, self.targets.lengths) + 1  # with the end
        self._has_target = self.targets.lengths > 0
        self._has_image = np.zeros(len(self), dtype=bool)
        if examples.image_ids:
            self._has_image = np.fromiter(map(bool, examples.image_ids), dtype=bool)

    def __len__(self) -> int:
        return len(self.sources)

    def epoch(self, rng: np.random.Generator) -> list[NDArray[np.integer]]:
        length_gap = self.targets.lengths - self.sources.lengths
        order = np.lexsort((rng.permutation(len(self)), length_gap, self.longest))
        kinds = (2 * self._has_target + self._has_image)[order]  # 0 to 3, never mixed in a batch
        batches = [batch for kind in np.unique(kinds) for batch in self.cut(order[kinds == kind])]
        return [batches[index] for index in rng.permutation(len(batches))]

    def cut(self, order: NDArray[np.integer]) -> list[NDArray[np.integer]]:
        """Rows of rising length, as batches."""
        return cut_batches(order, self.longest, self.max_tokens, self.max_sentences)

    def weight(self, rows: NDArray[np.integer], *, reverse: bool = False) -> int:
        """Their target tokens or, in `reverse`, their source tokens, each with its end."""
        return int((self.sources if reverse else self.targets).lengths[rows].sum()) + len(rows)

    def are_pairs(self, rows: NDArray[np.integer]) -> bool:
        return bool(self.sources.lengths[rows].all() and self._has_target[rows].all())

    def expect(self, pieces: Sequence[NDArray[np.integer]]) -> None:
        """Only `FixedShapes` reads ahead."""

    def batch(self, rows: NDArray[np.integer], device: torch.device) -> Batch:
        examples = self.examples
        if not self._has_target[rows[0]]:
            examples = replace(examples, targets=None)
        if not self._has_image[rows[0]]:
            examples = replace(examples, image_ids=None)
        return examples.batch(rows, device)

    def image_sample(self) -> Iterator[Images]:
        """Images spread evenly over the corpus, a few at a time."""
        images, ids = self.examples.images, list(filter(None, self.examples.image_ids or ()))
        if images is not None:
            for some in chunks(ids[:: ceil(len(ids) / SAMPLED_IMAGES)], 32):
                yield to_tensors(images.read(some), CPU)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for sentences in (self.sources, self.targets):
            digest.update(sentences.ids.data)
            digest.update(sentences.lengths.data)
        for image_id in self.examples.image_ids or ():
            digest.update(image_id.encode() + b"\n")
        return digest.hexdigest()
