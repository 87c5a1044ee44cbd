"""From corpora of text to segmenters, vocabularies and token arrays."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.lines import spooled
from mmtkit.core.progress import track
from mmtkit.core.protocols import FeatureStore, Segmenter
from mmtkit.core.sequences import as_list
from mmtkit.models.recipe import TextSettings
from mmtkit.models.side import Side, composed
from mmtkit.models.training.data import NumberedText, TokenArray, build_vocabulary
from mmtkit.models.vocabulary import Vocabulary
from mmtkit.tokenize import (
    Bpe,
    Pipeline,
    fallback_tokens,
    lossless_steps,
    segment_lines,
    word_steps,
)

logger = logging.getLogger(__name__)

Steps = Sequence[Segmenter | str]

LEARNED_BPE = "bpe"


@dataclass(frozen=True)
class SidePlan:
    """A side's pipeline, around the place where BPE is still to be learned, if it is."""

    lang: str
    before: Pipeline
    learns_bpe: bool = False
    after: Sequence[Segmenter] = ()
    vocabulary: Vocabulary | None = None  # of a saved model; new tokens are added to it
    characters: frozenset[str] = frozenset()  # likewise

    @classmethod
    def of(cls, lang: str, steps: Steps, protected: Sequence[str]) -> "SidePlan":
        steps = as_list("steps", steps)
        if LEARNED_BPE not in steps:
            return cls(lang, Pipeline(steps, protected))
        place = steps.index(LEARNED_BPE)
        return cls(
            lang, Pipeline(steps[:place], protected), True, Pipeline(steps[place + 1 :]).steps
        )


def default_steps(lang: str, *, tokenized: bool, lossless: bool, source: bool) -> list[str]:
    if tokenized:
        return [LEARNED_BPE]
    if lossless:
        return [*lossless_steps(lang), LEARNED_BPE]
    # Only sources are normalised, so that outputs keep the typography of their language.
    return [*word_steps(lang, normalize=source), LEARNED_BPE]


def prepare(
    corpus: Corpus,
    plans: Sequence[SidePlan],
    settings: TextSettings,
    store: FeatureStore | None,
    workers: int | None,
    *,
    tokenized: bool,
    captions: Corpus | None = None,
    all_images: bool = True,
) -> tuple[list[Side], list[TokenArray], list[str] | None]:
    """Learn what the plans leave open, and encode the rows that can be trained on.

    Gives a side and its sentences for each plan, and the image ids. `captions` follow the corpus,
    with the first language alone. Unless `all_images`, a row may lack its image.
    """
    languages, max_length = [plan.lang for plan in plans], settings.max_length
    paired = len(corpus)
    filled = corpus.filled_rows(languages)
    ids = [] if store is None else [corpus.image_ids(store, filled, optional=not all_images)]
    if captions is not None and store is not None:
        captioned = captions.filled_rows(languages[:1])
        ids.append(captions.image_ids(store, captioned))
        filled = np.concatenate([filled, captioned])
        untranslated = captions.derive(languages[1], languages[0], lambda _: "")
        corpus = corpus.select(languages) + untranslated.select(languages)
    image_ids = None if store is None else _shared_strings(chain(*ids))
    pipelines, texts = _segment(corpus, plans, settings, workers)

    lengths = np.array([text.sentences.lengths for text in texts])  # (sides, rows)
    empty = ~filled | (lengths[0] == 0)
    empty[:paired] |= (lengths[:, :paired] == 0).any(0)
    too_long = ~empty & (lengths > max_length).any(0)
    keep = ~empty & ~too_long
    dropped = (
        f"{empty.sum():,} with an empty side, and {too_long.sum():,} with more than "
        f"{max_length} tokens (text.max_length)"
    )
    if not keep[:paired].any():
        raise InputError(f"{corpus.name} has no pair to train on. Dropped: {dropped}.")
    if not keep.all():
        logger.warning(
            "Dropped %s of %s pairs: %s.", f"{(~keep).sum():,}", f"{len(keep):,}", dropped
        )
    texts = [NumberedText(text.tokens, text.sentences.where(keep)) for text in texts]

    required = [[*corpus.protected, *fallback_tokens(pipeline)] for pipeline in pipelines]
    if settings.joint_vocabulary:
        vocabularies = [build_vocabulary(texts, chain(*required), plans[0].vocabulary)] * len(plans)
    else:
        vocabularies = [
            build_vocabulary([text], own, plan.vocabulary)
            for text, own, plan in zip(texts, required, plans, strict=True)
        ]
    if image_ids is not None and not any(image_ids := list(compress(image_ids, keep))):
        raise InputError(f"{corpus.name} names no image. Add an image list, or --captions PREFIX.")
    sides = [
        Side(plan.lang, pipeline, vocabulary, plan.characters | text.characters(), tokenized)
        for plan, pipeline, vocabulary, text in zip(
            plans, pipelines, vocabularies, texts, strict=True
        )
    ]
    return sides, list(map(NumberedText.encoded, texts, vocabularies)), image_ids


def _shared_strings(strings: Iterable[str]) -> list[str]:
    seen: dict[str, str] = {}
    return [seen.setdefault(string, string) for string in strings]


def _segment(
    corpus: Corpus, plans: Sequence[SidePlan], settings: TextSettings, workers: int | None
) -> tuple[list[Pipeline], list[NumberedText]]:
    def segmented(pipeline: Pipeline, lines: Iterable[str], title: str) -> Iterator[str]:
        return track(segment_lines(pipeline, lines, workers), title, len(corpus))

    with ExitStack() as stack:
        # Kept on disk, so that the slow word tokenisers run once and not again after BPE.
        words = []
        for plan in plans:
            lines = map(composed, corpus.column(plan.lang))
            split = segmented(plan.before, lines, f"Splitting {plan.lang}")
            words.append(stack.enter_context(spooled(split)))
        rests = [
            Pipeline([*bpe, *plan.after], plan.before.protected)
            for plan, bpe in zip(plans, _learn_bpe(plans, words, settings), strict=True)
        ]
        texts = [
            NumberedText.of(segmented(rest, lines, f"Encoding {plan.lang}"))
            for plan, rest, lines in zip(plans, rests, words, strict=True)
        ]
    return [Pipeline([plan.before, rest]) for plan, rest in zip(plans, rests, strict=True)], texts


def _learn_bpe(
    plans: Sequence[SidePlan], words: Sequence[Iterable[str]], settings: TextSettings
) -> list[list[Bpe]]:
    """For each side, its learned step, or none."""
    learns = [plan.learns_bpe and settings.merges > 0 for plan in plans]
    if all(learns) and settings.joint_bpe:
        return [[Bpe.learn(chain(*words), settings.merges)]] * len(plans)
    return [
        [Bpe.learn(lines, settings.merges)] if wanted else []
        for wanted, lines in zip(learns, words, strict=True)
    ]
