"""A folder of ambiguous sentences, laid out as CoMMuTE's `en-de`."""

from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mmtkit.core.arguments import as_path, check_language
from mmtkit.core.errors import InputError
from mmtkit.core.images import ImageList
from mmtkit.core.lines import read_aligned
from mmtkit.core.outputs import StrPath
from mmtkit.core.prefixes import corpus_files, file_ending, languages_of
from mmtkit.core.protocols import LengthLimited, StoreReader
from mmtkit.core.text import is_blank, words

_LAYOUT = "such as CoMMuTE's en-de, with src.en, correct.de, incorrect.de and img.order"


@dataclass(frozen=True)
class ContrastiveSet:
    """Each line has a source, a picture, a translation that fits it, and one that does not."""

    src: str
    tgt: str
    sources: list[str]
    correct: list[str]
    incorrect: list[str]
    images: list[str]
    files: list[Path]  # of those four

    @classmethod
    def read(cls, folder: StrPath, src: str | None = None, tgt: str | None = None) -> Self:
        """A language that is not given is the one that the folder's files have."""
        folder = as_path("folder", folder)
        if not folder.is_dir():
            raise InputError(f"There is no folder {folder}. Name one {_LAYOUT}.")
        src = _only_language(folder / "src") if src is None else src
        tgt = _only_language(folder / "correct") if tgt is None else tgt
        check_language("src", src)
        check_language("tgt", tgt)
        texts = {"src": src, "correct": tgt, "incorrect": tgt}
        files = [_text_path(folder / name, lang) for name, lang in texts.items()]
        files.append(folder / "img.order")
        sources, correct, incorrect, images = read_aligned(files)
        if not sources:
            raise InputError(f"There is nothing to score: {files[0]} is empty.")
        for number, line in enumerate(sources, 1):
            if is_blank(line):
                raise InputError(f"{files[0]}:{number}: the line is empty, so it cannot be scored.")
        return cls(src, tgt, sources, correct, incorrect, images, files)

    @property
    def sentence_numbers(self) -> list[int]:
        """For each line, a number that it shares with the other lines of its source sentence."""
        numbers: dict[tuple[str, ...], int] = {}
        return [numbers.setdefault(tuple(words(line)), len(numbers)) for line in self.sources]

    def check(self, model: object) -> None:
        """Refuse, by file and line, a sentence or picture that the model cannot take."""
        if isinstance(model, LengthLimited):
            model.check_lengths(self.sources, str(self.files[0]))
        if isinstance(model, StoreReader) and model.uses_images:
            self.image_ids(model.require_store())

    def image_ids(self, known: Container[str]) -> list[str]:
        """Each line's id in a store or a folder of pictures, which must have them all."""
        listed = ImageList(self.images, known, str(self.files[-1]))
        return [listed.find(name, number) for number, name in enumerate(self.images, 1)]


def _only_language(prefix: Path) -> str:
    found = languages_of(prefix)
    if not found:
        raise InputError(f"There is no {prefix}.LANG. Name one language pair's folder, {_LAYOUT}.")
    if len(found) > 1:
        raise InputError(
            f"There is a {prefix}.LANG for each of {', '.join(found)}. "
            "Choose with --src and --tgt (in Python: src and tgt)."
        )
    return found[0]


def _text_path(prefix: Path, lang: str) -> Path:
    found = corpus_files(prefix, [file_ending(prefix, lang)])
    if not found and (others := languages_of(prefix)):
        raise InputError(
            f"There is no {prefix}.{lang}, only {prefix}.{others[0]}. "
            "Name the folder of the model's languages."
        )
    return found[0] if found else Path(f"{prefix}.{lang}")
