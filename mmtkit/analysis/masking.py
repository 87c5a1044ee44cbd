"""Hiding source words, so that only the picture can supply them (Li et al., 2022)."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import regex

from mmtkit.core.arguments import as_count, as_path, check_language, check_type
from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError
from mmtkit.core.languages import base_language, find_language
from mmtkit.core.lines import read_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import Segmenter
from mmtkit.core.score_arguments import as_test_set, as_text
from mmtkit.core.score_checks import check_texts
from mmtkit.core.sequences import as_strings, check_lists
from mmtkit.core.tabular import Record, Tabular
from mmtkit.core.text import compose, words

HIDDEN = "hidden"  # the column that lists each line's masked words
MASK, COLOR_MASK, PERSON_MASK, LISTED_MASK = "[MASK]", "[MASK_C]", "[MASK_P]", "[MASK_W]"
COLORS = (
    *("black", "blue", "brown", "dark", "gold", "golden", "gray", "green", "grey"),
    *("orange", "pink", "purple", "red", "silver", "tan", "white", "yellow"),
)
PEOPLE = ("boy", "girl", "man", "men", "people", "woman")

LEXICONS = Path(__file__).parent / "lexicons"

Lexicon = Mapping[str, Collection[str]]  # a source word, and the forms of its translations

# A compound such as red-haired or man's is looked up whole, and then part by part. Moses escapes
# and masks are matched only to be passed over. Unlike re's, this \w holds vowel signs and accents.
_WORD = regex.compile(r"&#?\w+;|\[MASK\w*\]|\w+")
_COMPOUND = regex.compile(_WORD.pattern + r"(?:['’-]\w+)*")


@dataclass(frozen=True)
class Masking:
    """Replaces each word in `masks` by its mask and, past the `keep_first` words, every word.

    `segmenter` finds the words of text that has no spaces.
    """

    masks: Mapping[str, str] = field(default_factory=dict)  # lower-case word to mask
    keep_first: int | None = None
    segmenter: Segmenter | None = None

    @classmethod
    def of(
        cls,
        *,
        colors: bool = False,
        people: bool = False,
        listed: Iterable[str] = (),
        keep_first: int | None = None,
        segmenter: Segmenter | None = None,
    ) -> "Masking":
        """`colors` and `people` are Li et al.'s English lists; `listed` are your own words."""
        if keep_first is not None:
            keep_first = as_count("keep_first", keep_first)
        check_type("segmenter", segmenter, Segmenter | None, "a segmenter")
        masks = {_fold(word): LISTED_MASK for word in as_strings("listed", listed)}
        for word in masks:
            if not regex.fullmatch(r"\w+(?:['’-]\w+)*", word):
                raise InputError(f"Cannot mask {word!r}: the list takes single words.")
        masks |= dict.fromkeys(COLORS * colors, COLOR_MASK)
        masks |= dict.fromkeys(PEOPLE * people, PERSON_MASK)
        if not masks and keep_first is None:
            raise InputError("Say what to mask: colors, people, listed or keep_first.")
        return cls(masks, keep_first, segmenter)

    def __call__(self, corpus: Corpus, lang: str) -> Corpus:
        """The corpus with `lang` masked, and the hidden words in the column `hidden`."""
        check_type("corpus", corpus, Corpus, "a Corpus")
        check_language("lang", lang)
        if {COLOR_MASK, PERSON_MASK} & {*self.masks.values()} and base_language(lang) != "en":
            raise InputError(f"The colours and people are English. For {lang}, list the words.")
        if {MASK, COLOR_MASK, PERSON_MASK, LISTED_MASK} & {*corpus.protected}:
            raise InputError(f"{corpus.name} is masked already. Mask the original, all in one go.")
        used = sorted({*self.masks.values(), *[MASK] * (self.keep_first is not None)})
        lang = find_language(lang, corpus.languages) or lang
        corpus = corpus.derive(HIDDEN, lang, lambda line: " ".join(self.split(line)[1]))
        return corpus.derive(lang, lang, lambda line: self.split(line)[0], protected=used)

    def split(self, line: str) -> tuple[str, list[str]]:
        """The masked line, and the words that were hidden."""
        check_type("line", line, str, "a string")
        line = compose(line)
        tokens = self.segmenter.segment(line) if self.segmenter else words(line)
        kept, cut = tokens[: self.keep_first], tokens[len(tokens[: self.keep_first]) :]
        hidden: list[str] = []

        def mask_word(match: regex.Match[str]) -> str:
            if (mask := self.masks.get(match[0].lower())) is None:
                return match[0]
            hidden.append(match[0])
            return mask

        def mask_compound(match: regex.Match[str]) -> str:
            return (
                mask_word(match)
                if match[0].lower() in self.masks
                else _WORD.sub(mask_word, match[0])
            )

        def mask_token(token: str) -> str:
            if token.isalpha() and token.lower() not in self.masks:  # as most are
                return token
            return _COMPOUND.sub(mask_compound, token)

        masked = list(map(mask_token, kept)) + [MASK] * len(cut)
        return (self.segmenter.join if self.segmenter else " ".join)(masked), hidden + cut


@dataclass(frozen=True)
class MaskedAccuracy(Tabular):
    strict: float | None  # the output has the reference's own form; None if no word counts
    relaxed: float | None  # it has any listed form
    n: int  # hidden words with a listed form in the reference
    skipped: int  # the other hidden words

    def records(self) -> list[Record]:
        return [asdict(self)]


def read_lexicon(path: StrPath) -> dict[str, list[str]]:
    """Each line is a source word, then the forms of its translations. `#` starts a comment line."""
    as_path("path", path)
    lexicon: dict[str, list[str]] = {}
    for line in read_lines(path):
        entry = words(regex.sub("[,;]", " ", _fold(line)))
        if entry and not entry[0].startswith("#"):
            lexicon.setdefault(entry[0], []).extend(entry[1:])
    return lexicon


def default_lexicon(lang: str) -> Lexicon:
    check_language("lang", lang)
    path = LEXICONS / f"en-{base_language(lang)}.txt"
    if not path.is_file():
        raise InputError(
            f"There is no built-in list of colours and people in {lang}. Give a lexicon file, "
            "with a source word and the forms of its translations on each line."
        )
    return read_lexicon(path)


def masked_accuracy(
    hypotheses: Sequence[str],
    references: Sequence[str],
    hidden: Sequence[str],
    lexicon: Lexicon,
    segmenter: Segmenter | None = None,
) -> MaskedAccuracy:
    """How many of the `hidden` words the hypotheses get right. Each output word counts once."""
    references, hidden = as_text("references", references), as_text("hidden", hidden)
    hypotheses, sets = as_test_set(hypotheses, [references])
    check_lists(hypotheses=hypotheses, hidden=hidden)
    check_texts(hypotheses, sets)
    check_type("lexicon", lexicon, Mapping, "a dictionary, as read_lexicon gives it")
    check_type("segmenter", segmenter, Segmenter | None, "a segmenter")
    lexicon = {
        _fold(word): list(map(_fold, as_strings(f"lexicon[{word!r}]", lexicon[word])))
        for word in as_strings("lexicon", lexicon.keys())
    }

    def bag(text: str, split: Segmenter | None = None) -> Counter[str]:
        spaced = " ".join(split.segment(text)) if split else text
        found: list[str] = []
        for compound in _COMPOUND.findall(_fold(spaced)):
            whole = compound in listed or compound.isalpha()
            found += [compound] if whole else _WORD.findall(compound)
        return Counter(found)

    listed = {*lexicon, *(form for forms in lexicon.values() for form in forms)}
    strict = relaxed = counted = skipped = 0
    for output, reference, line in zip(hypotheses, references, hidden, strict=True):
        if not line:
            continue
        written, expected = bag(output, segmenter), bag(reference, segmenter)
        missed = []
        for word in bag(line).elements():
            if (form := _take(expected, lexicon.get(word, ()))) is None:
                skipped += 1
                continue
            counted += 1
            if _take(written, [form]):
                strict += 1
            else:
                missed.append(word)
        relaxed += sum(_take(written, lexicon[word]) is not None for word in missed)
    if not counted:
        return MaskedAccuracy(None, None, 0, skipped)
    return MaskedAccuracy(strict / counted, (strict + relaxed) / counted, counted, skipped)


def _fold(text: str) -> str:
    return compose(text).lower()


def _take(bag: Counter[str], forms: Iterable[str]) -> str | None:
    form = next((form for form in forms if bag[form] > 0), None)
    if form is not None:
        bag[form] -= 1
    return form
