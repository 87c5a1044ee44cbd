"""Meteor 1.5 (Denkowski & Lavie, 2014). Its jar aligns the words, and we pool its counts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmtkit.analysis.meteor_jar import VERSION, MeteorJar
from mmtkit.analysis.word_metric import WordMetric, Words
from mmtkit.core.languages import base_language
from mmtkit.core.outputs import StrPath


class _Parameters(NamedTuple):
    alpha: float  # the share of recall in the F-mean
    beta: float  # the exponent of the fragmentation penalty
    gamma: float  # and its greatest size
    delta: float  # the weight of a content word; a function word has the rest
    matchers: dict[str, float]  # their weights, in the jar's order


_UNTUNED = 0.75, 1.4, 0.7, 0.5
_STEMMED = ["da", "fi", "hu", "it", "nl", "no", "pt", "ro", "sv", "tr"]
# The jar's defaults, under its own codes. Resampling pools its counts here, without it.
LANGUAGES = {
    "en": _Parameters(
        0.85, 0.2, 0.6, 0.75, {"exact": 1, "stem": 0.6, "synonym": 0.8, "paraphrase": 0.6}
    ),
    "cz": _Parameters(0.95, 0.2, 0.6, 0.8, {"exact": 1, "paraphrase": 0.4}),
    "de": _Parameters(0.95, 1.0, 0.55, 0.55, {"exact": 1, "stem": 0.8, "paraphrase": 0.2}),
    "es": _Parameters(0.65, 1.3, 0.5, 0.8, {"exact": 1, "stem": 0.8, "paraphrase": 0.6}),
    "fr": _Parameters(0.9, 1.4, 0.6, 0.65, {"exact": 1, "stem": 0.2, "paraphrase": 0.4}),
    "ru": _Parameters(*_UNTUNED, {"exact": 1, "stem": 0.5, "paraphrase": 0.5}),
    **dict.fromkeys(_STEMMED, _Parameters(*_UNTUNED, {"exact": 1, "stem": 0.5})),
    "other": _Parameters(*_UNTUNED, {"exact": 1}),
}
_JAR_CODES = {"cs": "cz", "nb": "no", "nn": "no"}


class Meteor(WordMetric):
    """Meteor 1.5 from 0 to 1, with its default parameters for `lang`. It needs Java.

    `jar` is meteor-1.5.jar or its folder. By default it is that of the variable MMTKIT_METEOR_JAR,
    or else that of the `meteor` extra. Raw text is split as for BLEU, and not by the jar's `-norm`.
    """

    name = "Meteor"
    max_words = 300

    def __init__(
        self,
        lang: str,
        *,
        tokenized: bool = False,
        lowercase: bool = False,
        jar: StrPath | None = None,
    ) -> None:
        super().__init__(lang, tokenized=tokenized, lowercase=lowercase)
        code = _JAR_CODES.get(base_language(lang), base_language(lang))
        code = code if code in LANGUAGES else "other"
        self._parameters = LANGUAGES[code]
        self._jar = MeteorJar.find(jar, code, "paraphrase" in self._parameters.matchers)

    @property
    def files(self) -> list[Path]:
        return self._jar.files

    def total(self, sums: Sequence[float]) -> float:
        found, written, recalled, expected, chunks, matches = sums
        if not (found and recalled):
            return 0.0
        alpha, beta, gamma, *_ = self._parameters
        precision, recall = found / written, recalled / expected
        f_mean = precision * recall / (alpha * precision + (1 - alpha) * recall)
        return f_mean * (1 - gamma * (chunks / matches) ** beta)

    def _variant(self) -> str:
        parts = [f"lang:{self._jar.lang}", f"match:{'+'.join(self._parameters.matchers)}"]
        if self._jar.table:
            parts.append(f"table:{self._jar.table_digest()[:8]}")
        return "|".join([*parts, f"version:{VERSION}"])

    def _statistics(self, hypotheses: list[Words], references: list[list[Words]]) -> list:
        return list(map(self._weighted_counts, hypotheses, references))

    def _weighted_counts(self, hypothesis: Words, references: list[Words]) -> list[float]:
        """Weighted matches and length of each side, then the chunks and the mean matched words."""
        counts = self._jar.align(hypothesis, references)
        delta, weights = self._parameters.delta, list(self._parameters.matchers.values())
        by_kind = np.array([delta, 1 - delta])
        found, recalled = np.einsum("m,k,mks", weights, by_kind, counts.matches[: len(weights)])
        written, expected = by_kind @ counts.words
        matched = counts.matches.sum((0, 1))
        is_whole = counts.chunks == 1 and (matched == counts.words.sum(0)).all()
        chunks = 0 if is_whole else counts.chunks
        return [found, written, recalled, expected, chunks, matched.mean()]
