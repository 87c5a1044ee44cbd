"""What a word is, and what a language code means, for every stage alike."""

import re
import unicodedata

from mmtkit.core.errors import InputError

# Control characters count as spaces: Moses would fuse words across them, and MeCab stops at NUL.
_WORD = re.compile(r"[^\s\x00-\x1f\x7f-\x9f]+")

_LANGUAGE_ALIASES = {
    "ces": "cs",
    "chinese": "zh",
    "cn": "zh",
    "deu": "de",
    "eng": "en",
    "fra": "fr",
    "japanese": "ja",
    "jp": "ja",
    "jpn": "ja",
    "zho": "zh",
}


def words(text: str) -> list[str]:
    """Split at every Unicode space and control character."""
    return _WORD.findall(text)


def compose(text: str) -> str:
    """Single spaces and composed accents: word tokenisers split off a combining mark."""
    return unicodedata.normalize("NFC", " ".join(words(text)))


def is_blank(text: str) -> bool:
    return _WORD.search(text) is None


def base_language(code: str) -> str:
    """The two-letter code that language rules go by: `ja` for `ja_JP`, `JA` and `jpn`."""
    base = re.split(r"[-_]", code.lower())[0]
    return _LANGUAGE_ALIASES.get(base, base)


def check_token(token: str | None) -> None:
    if token is not None and words(token) != [token]:
        raise InputError(f"The tag or protected token {token!r} is empty or holds a space.")
