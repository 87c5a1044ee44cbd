"""A bilingual dictionary: the senses that a source word may have."""

import csv
from pathlib import Path
from typing import NamedTuple

from mmtkit.core import InputError, StrPath, read_lines
from mmtkit.core.arguments import as_path
from mmtkit.core.manifests import digest, file_digest
from mmtkit.core.text import compose, is_blank
from mmtkit.models.inference.reranking.comparing import WORD
from mmtkit.models.inference.reranking.freedict import FreeDict
from mmtkit.models.inference.reranking.grammar import Noun, base_forms

LONGEST_HEADWORD = 3  # words
SYNONYMS = 2  # that are taken of each sense
MOST_NOUNS = 32  # for one source word

Senses = list[list[Noun]]  # each as its synonyms, the commonest first


class Site(NamedTuple):
    """A word of a source that the lexicon has, or a few such as `red light`."""

    start: int
    word: str
    nouns: tuple[Noun, ...]

    @property
    def end(self) -> int:
        return self.start + len(self.word)

    def overlaps(self, other: "Site") -> bool:
        return self.start < other.end and other.start < self.end

    def replaced(self, source: str, text: str) -> str:
        return source[: self.start] + text + source[self.end :]


class Lexicon:
    """A table of word pairs, or the `.index` of a FreeDict dictionary."""

    def __init__(self, path: StrPath) -> None:
        self.path = as_path("lexicon", path)
        if self.path.name.endswith((".dict", ".dict.dz")):
            self.path = self.path.with_name(self.path.name.rpartition(".dict")[0] + ".index")
        is_dictd = self.path.suffix == ".index"
        self._entries = FreeDict(self.path) if is_dictd else _read_table(self.path)
        if not len(self._entries):
            raise InputError(f"The lexicon {self.path} has no words.")

    def senses(self, word: str, lang: str) -> Senses:
        """Those of a word in the language `lang`, and of any word that it is a form of."""
        word = compose(word).lower()
        senses = list(self._entries.get(word) or ())
        if not any(noun.gender == "pl" for sense in senses for noun in sense):
            for base in base_forms(word, lang):
                # The translation will be inflected too, and a gender is that of the singular.
                senses += [[Noun(n.text) for n in sense] for sense in self._entries.get(base) or ()]
        return senses

    def sites(self, source: str, lang: str) -> list[Site]:
        """The words and runs of words that have senses. They may overlap."""
        words, sites = list(WORD.finditer(source)), []
        for number, first in enumerate(words):
            for last in words[number : number + LONGEST_HEADWORD]:
                word = source[first.start() : last.end()]
                if senses := self.senses(word, lang):
                    sites.append(Site(first.start(), word, _commonest(senses)))
        return sites

    def digest(self) -> str:
        if isinstance(self._entries, FreeDict):
            return digest([file_digest(path) for path in self._entries.files])
        return digest(self._entries)


def _commonest(senses: Senses) -> tuple[Noun, ...]:
    """Each sense's first noun comes before any sense's second."""
    nouns = (sense[rank] for rank in range(SYNONYMS) for sense in senses if rank < len(sense))
    return tuple(dict.fromkeys(nouns))[:MOST_NOUNS]


def _read_table(path: Path) -> dict[str, Senses]:
    """Each line is a source word and one or more translations. `#` starts a comment line."""
    entries: dict[str, Senses] = {}
    for number, line in enumerate(read_lines(path), 1):
        if is_blank(line) or line.startswith("#"):
            continue
        word, *translations = map(compose, _cells(line))
        if not word or not any(translations):
            raise InputError(
                f"{path}:{number}: {line[:60]!r} is no pair of words. Write a word and its "
                "translation, with a tab or a comma between."
            )
        entries.setdefault(word.lower(), []).extend([Noun(text)] for text in translations if text)
    return entries


def _cells(line: str) -> list[str]:
    # Spreadsheets of some countries put semicolons, and MUSE's dictionaries one space.
    for delimiter in "\t,;":
        if delimiter in line:
            cells = next(
                csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True)
            )
            if len(cells) > 1:
                return cells
    return line.split() if len(line.split()) == 2 else [line]
