"""What RIBES, Meteor and CIDEr share: they compare words, which they find as BLEU does."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from mmtkit.core.errors import InputError
from mmtkit.core.measurement import Measurement, MeasuringMetric
from mmtkit.core.protocols import Score
from mmtkit.core.sacre import reference_count
from mmtkit.core.score_arguments import as_test_set, by_sentence
from mmtkit.core.score_checks import check_texts
from mmtkit.core.word_splitter import WordSplitter

Words = list[str]


class WordMetric(MeasuringMetric):
    max_words: int | None = None  # in a line, where a longer one can take very long

    def __init__(self, lang: str, *, tokenized: bool = False, lowercase: bool = False) -> None:
        self._split = WordSplitter(lang, tokenized=tokenized, lowercase=lowercase)

    @abstractmethod
    def _statistics(self, hypotheses: list[Words], references: list[list[Words]]) -> ArrayLike:
        """A row for each sentence, as `total` takes it. The `references` are by sentence."""

    @abstractmethod
    def _variant(self) -> str:
        """The end of the signature: all but the splitting that decides the score."""

    def measure(self, hypotheses: Sequence[str], *references: Sequence[str]) -> Measurement:
        outputs, sets = as_test_set(hypotheses, references)
        lines = by_sentence(sets)
        self._split.adapt(chain(*lines))
        written = list(map(self._split, outputs))
        expected = [list(map(self._split, own)) for own in lines]
        if self.checks_text:
            check_texts(outputs, sets)
            self._check_words(written, expected)
        rows = np.array(self._statistics(written, expected), dtype=np.float64)
        signature = f"nrefs:{reference_count(lines)}|{self._split.signature}|{self._variant()}"
        score = Score(self.name, self.total(rows.sum(0).tolist()), signature)
        return Measurement(score, list(map(self.total, rows.tolist())), rows, self.total)

    def _check_words(self, hypotheses: list[Words], references: list[list[Words]]) -> None:
        for number, (written, expected) in enumerate(zip(hypotheses, references, strict=True), 1):
            if self.max_words and max(map(len, [written, *expected])) > self.max_words:
                raise InputError(
                    f"Line {number} has more than {self.max_words:,} words, too many for "
                    f"{self.name}. Split it into sentences, or use another metric."
                )
