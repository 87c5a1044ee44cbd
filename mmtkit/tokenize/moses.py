"""Lower-casing, removing accents, and the Moses normaliser and tokeniser through sacremoses."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby

from mmtkit.core.errors import InputError
from mmtkit.core.languages import base_language
from mmtkit.core.text import compose, words
from mmtkit.tokenize.word_cache import WordCache

# sacremoses takes half a second to import, so each class imports it when it is made.

GENERIC = "generic"

_MAY_BE_NORMALIZED = re.compile(r"[^\w .,-]")  # each rule of the normaliser needs such a sign
_APOSTROPHE_IN_WORD = re.compile(r"(?<=\w)’(?=\w)")
# Outside English, French and Italian, Moses splits off the apostrophe of "geht's", and would
# join it again as a quotation mark.
_SPLIT_CLITIC = re.compile(r"(?<=\w) ' (?=(?:s|n|t|ne|nen)\b)")
# Spaces that the Moses detokeniser leaves: 5: 30, and / or, “so ”.
_STRAY_SPACE = re.compile(r"(?<=\d:) (?=\d\d\b)|(?<=\w) (?=/ \w)|(?<=\w /) (?=\w)| (?=”)")
# It takes every second “ for a closing one, since it does not count ”.
_OPENING_QUOTE = re.compile("“ (?=[^„“]*”)")


def moses_languages() -> list[str]:
    from sacremoses.corpus import NonbreakingPrefixes

    return sorted({*NonbreakingPrefixes().available_langs.values(), "ja", "ko"})


def _checked_language(code: str) -> str:
    """sacremoses takes any code without a word, and then applies no language's rules."""
    lang = base_language(code)
    if lang != GENERIC and lang not in moses_languages():
        raise InputError(
            f"Moses has no rules for the language {code!r}. Use {GENERIC!r}, "
            f"or one of: {', '.join(moses_languages())}."
        )
    return lang


class Lower:
    """Lower-case. `join` cannot bring the case back."""

    def segment(self, text: str) -> list[str]:
        return words(text.lower())

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class Unaccent:
    """Remove accents, as XLM's scripts do: ü becomes u. `join` cannot bring them back."""

    def segment(self, text: str) -> list[str]:
        decomposed = unicodedata.normalize("NFD", text)
        return words("".join(c for c in decomposed if unicodedata.category(c) != "Mn"))

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class Normalize:
    """Moses' punctuation normaliser: plain quotes, dashes and spacing. `join` leaves them so."""

    def __init__(self, lang: str) -> None:
        from sacremoses import MosesPunctNormalizer

        self.lang = _checked_language(lang)
        self._normalizer = MosesPunctNormalizer(self.lang)

    def segment(self, text: str) -> list[str]:
        text = compose(text)
        return words(self._normalizer.normalize(text) if _MAY_BE_NORMALIZED.search(text) else text)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class Moses:
    """The Moses tokeniser. With `escape`, it writes `&apos;` and the like, as Multi30k has."""

    def __init__(self, lang: str, *, escape: bool = False) -> None:
        from sacremoses import MosesDetokenizer, MosesTokenizer

        self.lang, self.escape = _checked_language(lang), escape
        self._tokenizer = MosesTokenizer(self.lang)
        self._detokenizer = MosesDetokenizer(self.lang)
        self._letters = frozenset(self._tokenizer.IsAlnum)
        self._cache = WordCache(self._tokenize)

    def segment(self, text: str) -> list[str]:
        """Moses leaves a word of letters and digits alone, and of such a neighbour it reads only
        the first letter of the next. So it is given just the runs of other words, which repeat.
        """
        text = compose(text)
        found = (_APOSTROPHE_IN_WORD.sub("'", text) if "’" in text else text).split()
        tokens: list[str] = []
        end = 0
        for plain, group in groupby(found, self._letters.issuperset):
            run = list(group)
            start, end = end, end + len(run)
            if not plain:
                before = ["a"] if start else []
                after = [found[end][0]] if end < len(found) else []
                split = self._cache[" ".join(before + run + after)]
                run = split[len(before) : len(split) - len(after)]
            tokens += run
        return tokens

    def _tokenize(self, text: str) -> list[str]:
        return self._tokenizer.tokenize(text, escape=self.escape)

    def join(self, tokens: Sequence[str]) -> str:
        text = " ".join(tokens)
        if self.escape:
            text = self._detokenizer.unescape_xml(text)
        text = _OPENING_QUOTE.sub("“", _SPLIT_CLITIC.sub("'", text))
        return _STRAY_SPACE.sub("", self._detokenizer.detokenize(text.split(), unescape=False))
