"""Splitting text as an XLM model's authors did, as far as its dictionary shows how."""

import logging
import re
import unicodedata
from collections.abc import Iterator, Sequence

from mmtkit.core import InputError, StrPath
from mmtkit.models.tokenizer import SubwordTokenizer, Vocabulary
from mmtkit.tokenize import Bpe, Pipeline, word_steps

logger = logging.getLogger(__name__)

_JOINER, _WORD_END = "@@", "</w>"
_WORDS_TRIED, _LEAST_WHOLE = 2000, 0.8


def xlm_tokenizers(
    words: Sequence[str], languages: Sequence[str], codes: StrPath | None, *, tokenized: bool
) -> list[SubwordTokenizer]:
    """One for each language. They share the dictionary `words`."""
    characters = frozenset("".join(words))
    bpe = _guessed_bpe(words) if codes is None else _checked_bpe(codes, words)
    # What the dictionary wholly lacks was taken out of the text.
    simplifying = []
    if not re.search("[A-Z]", "".join(characters)):
        simplifying.append("lower")
    if "Mn" not in map(unicodedata.category, unicodedata.normalize("NFD", "".join(characters))):
        simplifying.append("unaccent")
    tokenizers = []
    for lang in languages:
        splitting = [] if tokenized else word_steps(lang, normalize=True)
        pipeline = Pipeline([*splitting, *simplifying, bpe])
        tokenizers.append(
            SubwordTokenizer(lang, pipeline, Vocabulary(words), characters, tokenized)
        )
    return tokenizers


def _checked_bpe(codes: StrPath, words: Sequence[str]) -> Bpe:
    """The right merges build nearly all of the dictionary's common words."""
    bpe = Bpe.load(codes)
    tried = [word for word in words if len(word) > 1 and not word.endswith(_JOINER)][:_WORDS_TRIED]
    whole = sum(bpe.segment(word) == [word] for word in tried)
    if whole < _LEAST_WHOLE * len(tried):
        raise InputError(
            f"{codes} are not this model's codes: they build only {whole:,} of its {len(tried):,} "
            "commonest words. Give the right ones, or leave out --codes."
        )
    return bpe


def _guessed_bpe(words: Sequence[str]) -> Bpe:
    logger.warning(
        "Without --codes, the merges are guessed from the dictionary. A word that it lacks may be "
        "split otherwise than in training."
    )
    whole_words = (word for word in words if not word.endswith(_JOINER))
    return Bpe(_merges_that_build(words), whole_words=whole_words)


def _merges_that_build(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each way to build a piece from two others, those of the commonest pieces first."""
    known = set(words)
    for word in words:
        text = word.removesuffix(_JOINER)
        joiner, end = ("", _WORD_END) if text == word else (_JOINER, "")
        for cut in range(1, len(text)):
            left, right = text[:cut], text[cut:]
            if (len(left) == 1 or left + _JOINER in known) and (
                len(right) == 1 or right + joiner in known
            ):
                yield left, right + end
