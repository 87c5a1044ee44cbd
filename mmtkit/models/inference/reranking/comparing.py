"""Comparing sentences word by word."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple

import Levenshtein
import regex

COPIED_SHARE = 0.75

# Chinese and Japanese have no spaces, so there a character counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
WORD = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:-[^\W{_UNSPACED}]+)*")


class Change(NamedTuple):
    """What the picture changed. `old` or `new` is empty where words were added or dropped."""

    source: str  # the word whose sense it chose; empty where it chose among whole translations
    old: str
    new: str

    def __str__(self) -> str:
        change = f"{self.old or '(nothing)'} -> {self.new or '(nothing)'}"
        return f"{self.source}: {change}" if self.source else change


def is_copy(source: str, translation: str) -> bool:
    """Whether it leaves most of the source as it is. Names and numbers alone make no copy."""
    words, kept = WORD.findall(source), set(WORD.findall(translation))
    plain = [word for word in words if not word.istitle() and not word[0].isdigit()]
    return bool(plain) and all(
        sum(word in kept for word in some) >= COPIED_SHARE * len(some) for some in (words, plain)
    )


def find_form(forms: Iterable[str], sentence: str) -> str | None:
    """The first of these that the sentence has as whole words, as the sentence spells it."""
    found = list(WORD.finditer(sentence))
    words = [match[0].lower() for match in found]
    for form in forms:
        wanted = WORD.findall(form.lower())
        for start in range(len(words)) if wanted else ():
            if words[start : start + len(wanted)] == wanted:
                return _span(sentence, found[start : start + len(wanted)])
    return None


def replace_word(sentence: str, old: str, new: str) -> str:
    """The first `old` that is a whole word, or else the first that is part of one."""
    whole = regex.search(rf"\b{regex.escape(old)}\b", sentence)
    start = whole.start() if whole else 0
    return sentence[:start] + sentence[start:].replace(old, new, 1)


def differences(old: str, new: str) -> list[Change]:
    """Each run of words in which two sentences differ."""
    before, after = list(WORD.finditer(old)), list(WORD.finditer(new))
    matcher = SequenceMatcher(None, [m[0] for m in before], [m[0] for m in after], autojunk=False)
    return [
        Change("", _span(old, before[i:j]), _span(new, after[k:m]))
        for kind, i, j, k, m in matcher.get_opcodes()
        if kind != "equal"
    ]


def reworded(old: str, new: str) -> int:
    """How many words must be changed, added or dropped to make one sentence of the other."""
    return Levenshtein.distance(WORD.findall(old), WORD.findall(new))


def _span(sentence: str, words: list[regex.Match]) -> str:
    return sentence[words[0].start() : words[-1].end()] if words else ""
