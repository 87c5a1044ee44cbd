"""A trained translator with its segmenters: text in, text out."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from mmtkit.core import Inspection, Picture
from mmtkit.core.sequences import as_strings, check_lists
from mmtkit.models.data.batches import Examples
from mmtkit.models.inference.base import encode_lines
from mmtkit.models.inference.constraints import Constraint, Ids, RequiredWord
from mmtkit.models.inference.generator import Generator
from mmtkit.models.tokenizer import Tokenizer

logger = logging.getLogger(__name__)


class Translation(NamedTuple):
    text: str
    score: float  # the log-probability, divided by length ** length_penalty
    complete: bool = True  # false if the length limit ended it, and not the model


class Phrase(NamedTuple):
    """A word or several, as a sentence may have it."""

    forms: Sequence[str]  # any one will do
    not_after: Sequence[str] = ()  # words that do not agree with it


class Wording(NamedTuple):
    """The words that a translation must have, and those that it must not."""

    required: Sequence[Phrase]
    banned: Sequence[str] = ()


class Model(Generator):
    """A Translator, Scorer and Inspector. `models.train` and `models.load` make one.

    Each of `image_ids` is an id among its `features`, the path of a picture, or a PIL image.
    """

    @property
    def source(self) -> Tokenizer:
        return self.tokenizers[0]

    @property
    def target(self) -> Tokenizer:
        return self.tokenizers[1]

    @property
    def src(self) -> str:
        return self.source.lang

    @property
    def tgt(self) -> str:
        return self.target.lang

    def translate(
        self, sentences: Sequence[str], image_ids: Sequence[Picture] | None = None
    ) -> list[str]:
        """One translation for each sentence, in order. An empty sentence gives an empty one."""
        sentences = as_strings("sentences", sentences)
        return best_texts(sentences, self.best(sentences, image_ids))

    def best(
        self,
        sentences: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
        *,
        warn: bool = True,
    ) -> list[list[Translation]]:
        """Like `nbest` with `n=1`, and quicker. Its scores are only close to those of `nbest`."""
        examples, rows = self._pairs(sentences, None, image_ids, warn=warn)
        return self._translations(examples, rows, 1, true_scores=False)

    def nbest(
        self,
        sentences: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
        n: int = 1,
        *,
        warn: bool = True,
    ) -> list[list[Translation]]:
        """The `n` best translations of each sentence, best first. The beam is at least `n`.

        Their scores come from the whole softmax, as those of `log_probs` do.
        With `warn`, it says how many sentences are unlike those that it was trained on.
        """
        return self._translations(*self._pairs(sentences, None, image_ids, warn=warn), n)

    def nbest_with(
        self,
        wordings: Sequence[Wording],
        sentences: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
        n: int = 1,
    ) -> list[list[Translation]]:
        """Like `nbest`, where each sentence's translations must follow its one of the `wordings`.

        A sentence has none if the model cannot spell a required word, or has no room for it.
        """
        check_lists(wordings=wordings, sentences=sentences)
        model = self.with_search(sample=False, temperature=1, top_k=0)
        constraints = [self._constraint(wording) for wording in wordings]
        return model._translations(*self._pairs(sentences, None, image_ids), n, constraints)

    def log_probs(
        self,
        sources: Sequence[str],
        targets: Sequence[str],
        image_ids: Sequence[Picture] | None = None,
    ) -> list[NDArray[np.float32]]:
        """For each pair, the log-probability of each target token and of the end.

        An empty source has no translation, so its array is empty.
        """
        return self._score(*self._pairs(sources, targets, image_ids))

    @torch.inference_mode()
    def inspect(self, sentences: Sequence[str], image_ids: Sequence[Picture]) -> list[Inspection]:
        """Each token's gate value and attention over regions, where the model has them.

        The tokens are the source's or, if it is the decoder that looks, the translation's.
        """
        examples, rows = self._pairs(sentences, None, image_ids)
        if self.network.looks_while_decoding:
            best = {row: found[0].tokens for row, found, _ in self._generate(examples, rows)}
            targets = [best.get(row, []) for row in range(len(examples.sources))]
            examples = replace(examples, targets=targets)
            tokens = list(map(self.target.spell, targets))
        else:
            tokens = list(map(self.source.spell, examples.sources))
        results = [Inspection([], None, None, None) for _ in tokens]
        for members, batch in self._batches(examples, rows):
            gates, weights = self.network.image_trace(batch)
            for n, row in enumerate(members):
                length, gate, attention, boxes = len(tokens[row]), None, None, None
                if gates is not None:
                    gate = gates[n, :length].mean(-1).cpu().numpy()
                if weights is not None and batch.images is not None:
                    regions = ~batch.images.padding[n]
                    attention = weights[n, :length][:, regions].cpu().numpy()
                    boxes = batch.images.boxes[n, regions].cpu().numpy()
                results[row] = Inspection(tokens[row], gate, attention, boxes)
        return results

    def check_lengths(
        self, lines: Iterable[str], name: str, *, target: bool = False, warn: bool = False
    ) -> None:
        """Refuse a line of the stream `lines` that is past the token limit. See `nbest`."""
        tokenizer = self.target if target else self.source
        for _ in encode_lines(tokenizer, lines, name, self.network.settings.max_tokens, warn=warn):
            pass

    def _translations(
        self,
        examples: Examples,
        rows: Sequence[int],
        n: int,
        constraints: Sequence[Constraint] | None = None,
        *,
        true_scores: bool = True,
    ) -> list[list[Translation]]:
        results = [[Translation("", 0.0)] for _ in examples.sources]
        found = self._generate(examples, rows, n, constraints, true_scores=true_scores)
        for row, hypotheses, limit in found:
            results[row] = [
                Translation(self.target.decode(h.tokens), h.score, len(h.tokens) < limit)
                for h in hypotheses
            ]
        return results

    def _constraint(self, wording: Wording) -> Constraint:
        def spellings(forms: Iterable[str]) -> list[Ids]:
            encoded = dict.fromkeys(tuple(self.target.encode(form)) for form in forms)
            return [ids for ids in encoded if ids and self.target.special_ids.unknown not in ids]

        required = [RequiredWord(*map(spellings, phrase)) for phrase in wording.required]
        return Constraint(required, spellings(wording.banned))


def best_texts(sentences: Sequence[str], lists: Sequence[Sequence[Translation]]) -> list[str]:
    """The first of each sentence's list, with a warning if the length limit ended any."""
    best = [found[0] for found in lists]
    warn_of_cut_lines(
        [repr(s[:60]) for s, t in zip(sentences, best, strict=True) if not t.complete]
    )
    return [found.text for found in best]


def warn_of_cut_lines(sources: Sequence[str]) -> None:
    """`sources` name the sentences, by their text or their line."""
    if sources:
        logger.warning(
            "The length limit ended %d of the translations, the first being that of %s.",
            len(sources),
            sources[0],
        )
