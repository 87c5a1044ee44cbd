"""Refusing texts on which any score would mislead."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex

from mmtkit.core.errors import InputError
from mmtkit.core.score_arguments import References
from mmtkit.core.scripts import UNSPACED, has_unspaced

_SUBWORD_MARKS = {
    "@@": (re.compile(r"(?<=\S)@@(?:\s|$)"), "bpe"),
    "▁": (re.compile("▁"), "sentencepiece:MODEL"),
    "￭": (re.compile("￭"), "joiners"),
}
_SEGMENT_TAG = re.compile(r"<seg\s+id\b|</seg>", re.IGNORECASE)
_WRAPPERS = {
    "markup": re.compile(r"<(\w+)\b[^>]*>.*</\1>$"),
    "JSON": re.compile(r'\{\s*".*\},?$'),
    "the name of a picture": re.compile(r"\S+\.(?:jpe?g|png)(?:#\d+)?\s", re.IGNORECASE),
}
_COLUMN_SEPARATORS = {"\t": "tabs", " ||| ": "|||"}


@dataclass(frozen=True)
class _Gap:
    """A kind of place where tokenisers put a space. The patterns give the text on both sides."""

    split: regex.Pattern[str]
    joined: regex.Pattern[str]
    tokenised_share: float  # of such places, tokenised text splits at least so many
    raw_share: float  # and raw text at most so many

    def share_split(self, text: str) -> float:
        split = len(self.split.findall(text))
        return split / (split + len(self.joined.findall(text))) if split else 0.0

    def is_tokenised(self, text: str) -> bool:
        # Raw captions may mostly lack a full stop, and have a stray space before the few.
        often = len(self.split.findall(text)) > text.count("\n") / 10
        return often and self.share_split(text) >= self.tokenised_share

    def conflicts(self, tokenised: str, raw: str) -> set[tuple[str, str]]:
        """The places that the one text splits and the other joins, if that is their rule."""
        if not self.is_tokenised(tokenised) or self.share_split(raw) > self.raw_share:
            return set()
        return set(self.split.findall(tokenised)) & set(self.joined.findall(raw))

    def are_many(self, places: set[tuple[str, str]], references: str) -> bool:
        """A weak model that glues or scatters some words meets few of the references' places."""
        if len(places) < 3:
            return False
        known = {*self.split.findall(references), *self.joined.findall(references)}
        return len(places) >= len(known) / 8


# Only full stops and commas: raw French has a space before ? and !, and Hindi often before ।.
_PUNCTUATION = _Gap(
    regex.compile(r"[.,](?!\S)(?<=(\w+) (.))"),
    regex.compile(r"[.,](?!\S)(?<=(\w+)(.))"),
    tokenised_share=0.8,
    raw_share=0.2,
)
# Raw Thai has a space between phrases, and raw Burmese one in about ten characters.
_UNSPACED_WORDS = _Gap(
    regex.compile(f"({UNSPACED}) (?=({UNSPACED}))"),
    regex.compile(f"({UNSPACED})(?=({UNSPACED}))"),
    tokenised_share=0.18,
    raw_share=0.06,
)


def check_texts(hypotheses: Sequence[str], references: References) -> None:
    sets = {
        f"references{f' of set {number}' if len(references) > 1 else ''}": [
            line or "" for line in lines
        ]
        for number, lines in enumerate(references, 1)
    }
    for name, lines in {**sets, "hypotheses": hypotheses}.items():
        check_sentences(f"the {name}", lines)
    _check_subword_marks(hypotheses, [line for lines in sets.values() for line in lines])
    for name, lines in sets.items():
        _check_tokenisation(hypotheses, lines, name)


def check_sentences(name: str, lines: Sequence[str]) -> None:
    """Refuse lines of which most hold more than a sentence. A stray tab in a corpus is a space."""
    filled = list(filter(None, map(str.strip, lines)))
    text, most = "\n".join(filled), max(1, len(filled) / 2)
    if "<" in text and _count(_SEGMENT_TAG.search, filled) > len(filled) / 2:
        raise InputError(
            f"The lines of {name} are wrapped in the <seg> tags of SGM or XML. Give the test set's "
            "own file; in Python, read it with analysis.read_output or analysis.read_references."
        )
    for separator, called in _COLUMN_SEPARATORS.items():
        if separator in text and sum(separator in line for line in filled) > most:
            raise table_error(name, called)
    for wrapper, pattern in _WRAPPERS.items():
        if _count(pattern.match, filled) > most:
            raise InputError(
                f"The lines of {name} hold {wrapper}, which would count as correct words. "
                "Give the sentences alone, one a line."
            )


def _count(find: Callable[[str], object], lines: Sequence[str]) -> int:
    return sum(map(bool, map(find, lines)))


def table_error(name: str, separator: str) -> InputError:
    return InputError(
        f"The lines of {name} are a table of several columns, with {separator} between them. "
        "Give the column of sentences alone, one a line. For tabs: cut -f N"
    )


def has_split_punctuation(lines: Sequence[str]) -> bool:
    return _PUNCTUATION.is_tokenised("\n".join(lines))


def _check_subword_marks(hypotheses: Sequence[str], references: Sequence[str]) -> None:
    for mark, (pattern, step) in _SUBWORD_MARKS.items():
        marked = (
            n for n, text in enumerate(hypotheses, 1) if mark in text and pattern.search(text)
        )
        line = next(marked, None)
        if line and not any(map(pattern.search, references)):
            raise InputError(
                f"Line {line} of the hypotheses holds the subword mark {mark}, which the "
                f"references lack. Join the subwords first: mmtkit tokenize undo -s {step}"
            )


def _check_tokenisation(hypotheses: Sequence[str], references: Sequence[str], name: str) -> None:
    outputs, expected = ("\n".join(lines).lower() for lines in (hypotheses, references))
    for gap in [_PUNCTUATION, _UNSPACED_WORDS] if has_unspaced(expected) else [_PUNCTUATION]:
        if gap.are_many(places := gap.conflicts(tokenised=expected, raw=outputs), expected):
            left, right = min(places)
            raise InputError(
                f"The {name} are tokenised ('{left} {right}') and the hypotheses are raw text "
                f"('{left}{right}'). Score against the raw references, or tokenise the "
                "hypotheses in the same way: mmtkit tokenize apply"
            )
        if gap.are_many(places := gap.conflicts(tokenised=outputs, raw=expected), expected):
            left, right = min(places)
            raise InputError(
                f"The hypotheses are tokenised ('{left} {right}') and the {name} are raw text "
                f"('{left}{right}'). Score against references that are tokenised in the same "
                "way, or detokenise the hypotheses: mmtkit tokenize undo"
            )
