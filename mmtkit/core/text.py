"""What a word is, for every stage alike."""

import re
import unicodedata

from mmtkit.core.errors import InputError

# Control characters count as spaces: Moses would fuse words across them, and MeCab stops at NUL.
_WORD = re.compile(r"[^\s\x00-\x1f\x7f-\x9f]+")


def words(text: str) -> list[str]:
    """Split at every Unicode space and control character."""
    return text.split() if text.isprintable() else _WORD.findall(text)  # the first is faster


def compose(text: str) -> str:
    """Single spaces and composed accents: word tokenisers split off a combining mark."""
    return unicodedata.normalize("NFC", " ".join(words(text)))


def is_blank(text: str) -> bool:
    return _WORD.search(text) is None


def check_token(token: str | None) -> None:
    if token is not None and words(token) != [token]:
        raise InputError(f"The tag or protected token {token!r} is empty or holds a space.")
