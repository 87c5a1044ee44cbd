"""Translation edit rate (Snover et al., 2006), through sacrebleu."""

from collections.abc import Sequence
from itertools import chain

import regex
from sacrebleu.metrics import TER

from mmtkit.core.arguments import check_language
from mmtkit.core.errors import InputError
from mmtkit.core.languages import base_language
from mmtkit.core.sacre import SacreMetric, signature_of
from mmtkit.core.score_arguments import References, by_sentence
from mmtkit.core.scripts import UNSPACED, Script, main_script

MAX_TER_WORDS = 300  # its search for shifts takes seconds on such a line
MAX_TER_GRAPHEMES = 1000  # of a reference that is split into them

_GRAPHEME = regex.compile(rf"(?={UNSPACED})\X")


class Ter(SacreMetric):
    """Translation edit rate; lower is better. As in sacrebleu, it ignores case.

    sacrebleu splits Chinese and Japanese. Other unspaced scripts are split into graphemes first.
    """

    name = "TER"

    def __init__(self, lang: str, *, tokenized: bool = False) -> None:
        super().__init__()
        check_language("lang", lang)
        self._script: Script | None = None  # where it is None, the references tell
        if tokenized:
            self._script = "spaced"
        elif base_language(lang) in ("ja", "zh"):
            self._script = "han"
        self._sacrebleu, self._by_grapheme = TER(), False

    def check(self, hypotheses: Sequence[str], references: References) -> None:
        super().check(hypotheses, references)
        for number, lines in enumerate(zip(hypotheses, *references, strict=True), 1):
            lengths = [len(self._sacrebleu.tokenizer(line or "").split()) for line in lines]
            if max(lengths) > MAX_TER_WORDS:
                raise InputError(
                    f"Line {number} has more than {MAX_TER_WORDS} words, too many for TER. "
                    "Split it into sentences, or use another metric."
                )
        if self._by_grapheme:
            self._check_graphemes(references)

    def _check_graphemes(self, references: References) -> None:
        for number, lines in enumerate(by_sentence(references), 1):
            if max(len(self._split(line).split()) for line in lines) > MAX_TER_GRAPHEMES:
                raise InputError(
                    f"Line {number} of the references has more than {MAX_TER_GRAPHEMES:,} letters, "
                    "too many for TER. Split it into sentences, or use another metric."
                )

    def total(self, sums: Sequence[float]) -> float:
        edits, length = sums
        if not length:
            return 100.0 if edits else 0.0
        return 100 * (edits / length)

    def _adapt(self, references: list[list[str]]) -> str:
        script = self._script or main_script(chain(*references))
        self._sacrebleu = TER(asian_support=script == "han", normalized=script == "han")
        self._by_grapheme = script == "unspaced"
        signature = signature_of(self._sacrebleu, references)
        return f"{signature}|split:graphemes" if self._by_grapheme else signature

    def _count(self, hypotheses: Sequence[str], references: References) -> list[list[float]]:
        scores = (
            self._sacrebleu.sentence_score(self._split(line), list(map(self._split, own)))
            for line, own in zip(hypotheses, by_sentence(references), strict=True)
        )
        return [[score.num_edits, score.ref_length] for score in scores]

    def _split(self, line: str) -> str:
        return _GRAPHEME.sub(r" \g<0> ", line) if self._by_grapheme else line
