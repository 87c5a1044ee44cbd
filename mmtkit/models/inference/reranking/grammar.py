"""The forms that a noun may take, and the words that may not come before it.

The forms are guesses from regular endings, and most are no words. The translator knows which one
its sentence needs. A language that is not listed here has only the dictionary's form.
"""

from collections.abc import Sequence
from typing import NamedTuple

from mmtkit.core.languages import base_language
from mmtkit.models.inference.translator import Phrase

SHORTEST_BASE = 3  # letters, or `is` would be the plural of `i`

# An ending of the dictionary's form, and the endings that may take its place.
_ENDINGS = {
    "de": {"": "e n en s es er ern"},
    "en": {"": "s es", "y": "ies", "f": "ves", "fe": "ves"},
    "es": {"": "s es", "z": "ces"},
    "fr": {"": "s x", "al": "aux"},
    "it": {"o": "i", "a": "e", "e": "i"},
    "nl": {"": "s en"},
    "pt": {"": "s es", "ão": "ões", "m": "ns"},
}

# Where a German noun's gender or plural is known: its endings of case, and its determiners.
_CASE_ENDINGS = {"masc": "s es n en", "neut": "s es", "fem": "", "pl": "n"}
_ARTICLES = {
    "masc": "der den dem des am beim im vom zum",
    "neut": "das dem des am beim im vom zum ans aufs ins",
    "fem": "die der zur",
    "pl": "die den der",
}
_LIKE_EIN = ("ein", "kein", "mein", "dein", "sein", "ihr", "unser")
_LIKE_DIESER = ("dies", "jen", "jed", "welch")
_DETERMINER_ENDINGS = {  # of each of those two kinds
    "masc": (("", "en", "em", "es"), ("er", "en", "em", "es")),
    "neut": (("", "em", "es"), ("es", "em")),
    "fem": (("e", "er"), ("e", "er")),
    "pl": (("e", "en", "er"), ("e", "en", "er")),
}

_FRENCH_VOWELS = tuple("aàâeéèêiîoôœu")
_BEFORE_VOWELS = ("l'", "d'", "l’", "d’", "cet")
_BEFORE_CONSONANTS = ("le", "la", "du", "au", "ce", "ma", "ta", "sa")


class Noun(NamedTuple):
    text: str
    gender: str = ""  # masc, fem, neut or pl, where the dictionary says


def inflections(word: str, lang: str) -> list[str]:
    """The word, and each form that it may have."""
    changes = _changes(lang)
    return [word, *(word.removesuffix(old) + new for old, new in changes if word.endswith(old))]


def base_forms(word: str, lang: str) -> list[str]:
    """Each word that this may be a form of."""
    bases = (word.removesuffix(new) + old for old, new in _changes(lang) if word.endswith(new))
    return [base for base in bases if len(base) >= SHORTEST_BASE]


def may_replace(noun: Noun, word: str, lang: str) -> bool:
    """German shows by a small initial that a word is no noun."""
    return not (base_language(lang) == "de" and noun.text[0].isupper() and word[0].islower())


def phrase_of(noun: Noun, lang: str) -> Phrase:
    """How a sentence in the language `lang` may have this noun."""
    if base_language(lang) == "de" and noun.gender:
        return _german_phrase(noun)
    if base_language(lang) == "fr":
        return _french_phrase(noun)
    return Phrase(_also_capitalised(inflections(noun.text, lang)))


def _german_phrase(noun: Noun) -> Phrase:
    forms = [noun.text + ending for ending in ("", *_CASE_ENDINGS[noun.gender].split())]
    own = _german_determiners(noun.gender)
    others = _also_capitalised(sorted(set().union(*map(_german_determiners, _ARTICLES)) - own))
    if noun.gender != "masc":
        # `Der Robbe` is a dative, with which few sentences begin.
        others += sorted(word.title() for word in own if word.endswith("er") and word != "unser")
    return Phrase(_also_capitalised(forms), others)


def _french_phrase(noun: Noun) -> Phrase:
    forms, initial = inflections(noun.text, "fr"), noun.text[0].lower()
    not_after = _BEFORE_CONSONANTS if initial in _FRENCH_VOWELS else _BEFORE_VOWELS
    if initial in (*_FRENCH_VOWELS, "h"):  # after an apostrophe, a word has other tokens
        forms += [elided + form for elided in ("l'", "d'") for form in forms]
    # Some words in h are elided, and some are not.
    return Phrase(_also_capitalised(forms), [] if initial == "h" else _also_capitalised(not_after))


def _german_determiners(gender: str) -> set[str]:
    kinds = zip((_LIKE_EIN, _LIKE_DIESER), _DETERMINER_ENDINGS[gender], strict=True)
    declined = {stem + ending for stems, endings in kinds for stem in stems for ending in endings}
    return declined | set(_ARTICLES[gender].split())


def _also_capitalised(words: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*words, *(word[0].upper() + word[1:] for word in words)]))


def _changes(lang: str) -> list[tuple[str, str]]:
    endings = _ENDINGS.get(base_language(lang), {})
    return [(old, new) for old, others in endings.items() for new in others.split()]
