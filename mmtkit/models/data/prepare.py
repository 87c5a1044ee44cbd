"""From corpora of text to tokenizers and token arrays."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmtkit.core import InputError
from mmtkit.core.progress import track
from mmtkit.models.config import TextSettings
from mmtkit.models.data.pairs import TokenArray
from mmtkit.models.data.training_set import TrainingSet
from mmtkit.models.tokenizer import SubwordTokenizer, Tokenizer, Vocabulary, composed
from mmtkit.tokenize import PipelinePlan, fallback_tokens, learn_pipelines

logger = logging.getLogger(__name__)


class TokenizerPlan(NamedTuple):
    lang: str
    pipeline: PipelinePlan
    known_tokens: Sequence[str] = ()  # of a saved model; they keep their ids
    known_characters: frozenset[str] = frozenset()


class Prepared(NamedTuple):
    tokenizers: list[Tokenizer]  # one for each language
    texts: list[TokenArray]  # likewise
    kept: NDArray[np.bool_]  # which rows of the corpus they hold


@dataclass
class _NumberedText:
    """One language of a corpus, with its tokens numbered as they came, before any vocabulary."""

    tokens: list[str]
    sentences: TokenArray

    @classmethod
    def of(cls, lines: Iterable[str]) -> "_NumberedText":
        numbers: dict[str, int] = {}
        sentences = TokenArray.of(
            [numbers.setdefault(token, len(numbers)) for token in line.split()] for line in lines
        )
        return cls(list(numbers), sentences)

    def counts(self) -> NDArray[np.int64]:
        return np.bincount(self.sentences.ids, minlength=len(self.tokens))

    def characters(self) -> frozenset[str]:
        return frozenset("".join(compress(self.tokens, self.counts())))

    def encoded(self, vocabulary: Vocabulary) -> TokenArray:
        ids = np.array(vocabulary.encode(self.tokens), dtype=np.int32)
        return TokenArray(ids[self.sentences.ids], self.sentences.lengths)


def _vocabulary(
    texts: Iterable[_NumberedText], required: Iterable[str], known: Sequence[str]
) -> Vocabulary:
    """The tokens that are `known` already, then the `required` and the texts', by frequency."""
    counts = dict.fromkeys(required, 0)
    for text in texts:
        for token, count in zip(text.tokens, text.counts().tolist(), strict=True):
            if count:
                counts[token] = counts.get(token, 0) + count
    ranked = sorted(counts, key=lambda token: (-counts[token], token))
    return Vocabulary(dict.fromkeys([*known, *ranked]))


def prepare(
    dataset: TrainingSet,
    plans: Sequence[TokenizerPlan],
    settings: TextSettings,
    max_tokens: int,
    tokenized: bool,
    workers: int | None,
) -> Prepared:
    """Learn what the plans leave open, and encode the rows that can be trained on."""
    corpus = dataset.joined()
    raw = [
        track(map(composed, corpus.column(p.lang)), f"Splitting {p.lang}", len(corpus))
        for p in plans
    ]
    steps, merges = [plan.pipeline for plan in plans], settings.merges
    with learn_pipelines(steps, raw, merges, joint=settings.joint_bpe, workers=workers) as learned:
        pipelines = [pipeline for pipeline, _ in learned]
        texts = [_NumberedText.of(track(lines, "Encoding", len(corpus))) for _, lines in learned]
    max_length = min(settings.max_length, max_tokens)
    kept = usable_rows(dataset, [text.sentences for text in texts], max_length)
    texts = [_NumberedText(text.tokens, text.sentences.where(kept)) for text in texts]

    prepared, joint = Prepared([], [], kept), settings.joint_vocabulary
    for plan, pipeline, text in zip(plans, pipelines, texts, strict=True):
        fallbacks = map(fallback_tokens, pipelines if joint else [pipeline])
        required = chain(corpus.protected, *fallbacks)
        vocabulary = _vocabulary(texts if joint else [text], required, plan.known_tokens)
        characters = plan.known_characters | text.characters()
        tokenizer = SubwordTokenizer(plan.lang, pipeline, vocabulary, characters, tokenized)
        prepared.tokenizers.append(tokenizer)
        prepared.texts.append(text.encoded(vocabulary))
    return prepared


def usable_rows(
    dataset: TrainingSet, texts: Sequence[TokenArray], max_length: int
) -> NDArray[np.bool_]:
    """Which rows are neither empty nor too long. It says how many others there are."""
    paired = len(dataset.corpus)
    lengths = np.array([text.lengths for text in texts])  # (languages, rows)
    empty = ~dataset.filled | (lengths[0] == 0)
    empty[:paired] |= (lengths[:, :paired] == 0).any(0)
    too_long = ~empty & (lengths > max_length).any(0)
    kept = ~empty & ~too_long
    dropped = (
        f"{empty.sum():,} with an empty side, and {too_long.sum():,} with more than "
        f"{max_length} tokens (text.max_length)"
    )
    if not kept[:paired].any():
        raise InputError(f"{dataset.corpus.name} has no pair to train on. Dropped: {dropped}.")
    if not kept.all():
        logger.warning(f"Dropped {(~kept).sum():,} of {len(kept):,} pairs: {dropped}.")
    return kept
