"""The scripts that put no spaces between words, which a metric must split in some other way."""

from collections.abc import Iterable
from typing import Literal

import regex

# The line-breaking class SA holds Thai, Lao, Khmer, Burmese and the Tai scripts.
UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}\p{Tibetan}\p{Yi}"
    r"\p{Javanese}\p{Balinese}\p{Buginese}\p{Batak}]"
)

_UNSPACED_RUN = regex.compile(f"{UNSPACED}+")
_HAN_RUN = regex.compile(r"\p{Han}+")
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_HAN_SHARE = 0.9  # with more kana than that leaves, the text is not Chinese

Script = Literal["spaced", "han", "unspaced"]


def has_unspaced(text: str) -> bool:
    """Each different character is tested once, since the test is slow."""
    return not text.isascii() and _UNSPACED_RUN.search("".join(set(text))) is not None


def main_script(lines: Iterable[str]) -> Script:
    """How most of a text is written. The text tells, so that every language code is served."""
    text = "\n".join(lines)
    if not has_unspaced(text):
        return "spaced"
    unspaced = sum(map(len, _UNSPACED_RUN.findall(text)))
    # A character is weighed against a word, since Chinese may quote many long Latin names.
    if unspaced <= len(_WORD.findall(_UNSPACED_RUN.sub(" ", text))):
        return "spaced"
    han = sum(map(len, _HAN_RUN.findall(text)))
    return "han" if han >= _HAN_SHARE * unspaced else "unspaced"
