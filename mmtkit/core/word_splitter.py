"""How the metrics that count words find them: with sacrebleu's tokeniser for the language."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

from sacrebleu.metrics import BLEU

from mmtkit.core.arguments import check_language
from mmtkit.core.errors import MmtkitError
from mmtkit.core.languages import base_language
from mmtkit.core.scripts import main_script

_BY_LANGUAGE = {"ja": "ja-mecab", "ko": "ko-mecab", "zh": "zh"}
_BY_SCRIPT = {"spaced": "13a", "han": "zh", "unspaced": "char"}
_13A = BLEU(tokenize="13a").tokenizer


class WordSplitter:
    """Splits raw text in `lang`, or at spaces only if it is `tokenized`."""

    def __init__(self, lang: str, *, tokenized: bool, lowercase: bool) -> None:
        check_language("lang", lang)
        self.tokenized, self.lowercase = tokenized, lowercase
        self._tokenizer = "none" if tokenized else _BY_LANGUAGE.get(base_language(lang))
        try:
            self.sacrebleu = BLEU(lowercase=lowercase, tokenize=self._tokenizer)
        except RuntimeError as error:  # the Korean tokeniser is an extra, which the message names
            raise MmtkitError(" ".join(str(error).split())) from error

    def adapt(self, references: Iterable[str]) -> None:
        """Where the language has no tokeniser of its own, the script of the references decides."""
        if self._tokenizer is None:
            tokenizer = _BY_SCRIPT[main_script(references)]
            self.sacrebleu = BLEU(lowercase=self.lowercase, tokenize=tokenizer)

    @property
    def signature(self) -> str:
        case = "lc" if self.lowercase else "mixed"
        return f"case:{case}|tok:{self.sacrebleu.tokenizer_signature}"

    def __call__(self, line: str) -> list[str]:
        cased = line.lower() if self.lowercase else line
        if self.sacrebleu.tokenizer_signature == "13a":
            return list(chain.from_iterable(map(_split_13a, cased.rstrip().split(" "))))
        return self.sacrebleu.tokenizer(cased.rstrip()).split()


@lru_cache(maxsize=2**16)
def _split_13a(word: str) -> Sequence[str]:
    """No rule of 13a reaches across a space, or into letters and digits. Words mostly repeat."""
    return (word,) if word.isalnum() else tuple(_13A(word).split())
