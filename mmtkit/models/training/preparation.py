"""From corpora of text to segmenters, vocabularies and token arrays."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
from numpy.typing import NDArray

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.lines import spooled
from mmtkit.core.progress import track
from mmtkit.core.protocols import FeatureStore, Segmenter
from mmtkit.core.text import is_blank
from mmtkit.models.batches import Examples
from mmtkit.models.recipe import TextSettings
from mmtkit.models.side import Side
from mmtkit.models.training.data import NumberedText, build_vocabulary
from mmtkit.tokenize import Bpe, Pipeline, segment_lines, word_steps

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

    @classmethod
    def of(cls, lang: str, steps: Steps, protected: Sequence[str]) -> "SidePlan":
        if LEARNED_BPE not in steps:
            return cls(lang, Pipeline(steps, protected))
        place = steps.index(LEARNED_BPE)
        return cls(
            lang, Pipeline(steps[:place], protected), True, Pipeline(steps[place + 1 :]).steps
        )


def default_steps(lang: str, *, tokenized: bool, source: bool) -> list[str]:
    # Only sources are normalised, so that outputs keep the typography of their language.
    return [*([] if tokenized else word_steps(lang, normalize=source)), LEARNED_BPE]


def filled_rows(corpus: Corpus, languages: Sequence[str]) -> NDArray[np.bool_]:
    """Which rows have text in each of the languages."""
    rows = zip(*map(corpus.column, languages), strict=True)
    return np.fromiter((not any(map(is_blank, row)) for row in rows), dtype=bool)


def prepare(
    corpus: Corpus,
    plans: Sequence[SidePlan],
    settings: TextSettings,
    store: FeatureStore | None,
    max_length: int,
    workers: int | None,
) -> tuple[Side, Side, Examples]:
    """Learn what the plans leave open, and encode the pairs that can be trained on."""
    filled = filled_rows(corpus, [plan.lang for plan in plans])
    image_ids = None if store is None else _shared_strings(corpus.image_ids(store, filled))
    pipelines, texts = _segment(corpus, plans, settings, workers)

    lengths = np.array([text.sentences.lengths for text in texts])  # (2, pairs)
    empty = ~filled | (lengths == 0).any(0)
    too_long = ~empty & (lengths > max_length).any(0)
    keep = ~empty & ~too_long
    dropped = (
        f"{empty.sum():,} with an empty side, and {too_long.sum():,} with more than "
        f"{max_length} tokens (text.max_length)"
    )
    if not keep.any():
        raise InputError(f"{corpus.name} has no pair to train on. Dropped: {dropped}.")
    if not keep.all():
        logger.warning(
            "Dropped %s of %s pairs: %s.", f"{(~keep).sum():,}", f"{len(keep):,}", dropped
        )
    texts = [NumberedText(text.tokens, text.sentences.where(keep)) for text in texts]

    if settings.joint_vocabulary:
        vocabularies = [build_vocabulary(texts, corpus.protected)] * 2
    else:
        vocabularies = [build_vocabulary([text], corpus.protected) for text in texts]
    source, target = map(Side, [plan.lang for plan in plans], pipelines, vocabularies)
    examples = Examples(
        texts[0].encoded(source.vocabulary),
        texts[1].encoded(target.vocabulary),
        None if image_ids is None else list(compress(image_ids, keep)),
        store,
    )
    return source, target, examples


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
        words = [
            stack.enter_context(
                spooled(segmented(plan.before, corpus.column(plan.lang), f"Splitting {plan.lang}"))
            )
            for plan in plans
        ]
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
