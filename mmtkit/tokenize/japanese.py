"""Japanese word segmentation: MeCab and KyTea."""

import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmtkit.core.errors import InputError
from mmtkit.core.outputs import StrPath
from mmtkit.core.plugins import import_extra
from mmtkit.core.text import compose, words

_LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
_KEPT_SPACE = re.compile(
    rf"(?<=[{_LATIN}]) (?=[{_LATIN}])"  # New York
    rf"|(?<=[{_LATIN}] [,!?]) (?=[{_LATIN}])"  # Hello, world
    rf"|(?<=[{_LATIN}]{{3}}) (?=[0-9])"  # Route 66, but A4 and MP3
    rf"|(?<=[0-9]) (?=[0-9]|[{_LATIN}]{{3}})"  # 2 Kings, but 3D and 10km
)
_DICTIONARY_FILES = ("dicrc", "sys.dic", "unk.dic", "matrix.bin", "char.bin")


def join_japanese(tokens: Sequence[str]) -> str:
    """Drop the spaces between tokens, except between Latin words."""
    return " ".join(run.replace(" ", "") for run in _KEPT_SPACE.split(" ".join(tokens)))


class MeCab:
    """MeCab with IPADIC, or with the compiled UTF-8 dictionary in the folder `dictionary`."""

    def __init__(self, dictionary: StrPath | None = None) -> None:
        import ipadic
        import MeCab as mecab

        self.dictionary = None if dictionary is None else Path(dictionary).absolute()
        folder = self.dictionary or Path(ipadic.DICDIR)
        problem = InputError(
            f"{folder} is not a compiled UTF-8 MeCab dictionary, with "
            f"{', '.join(_DICTIONARY_FILES)}. Name such a folder, or use plain `mecab` for IPADIC."
        )
        # The package's empty mecabrc keeps the machine's own settings and user dictionaries out.
        settings = Path(ipadic.DICDIR) / "mecabrc"
        try:
            self._tagger = mecab.Tagger(
                shlex.join(["-r", str(settings), "-d", str(folder), "-Owakati"])
            )
        except RuntimeError as error:
            raise problem from error
        if self._tagger.dictionary_info().charset.lower().replace("-", "") != "utf8":
            raise problem

    def __reduce__(self) -> tuple[Any, ...]:
        return MeCab, (self.dictionary,)

    def segment(self, text: str) -> list[str]:
        spaced = self._tagger.parse(compose(text))
        if spaced is None:
            raise InputError(f"MeCab cannot split a line of {len(text):,} characters. Shorten it.")
        return words(spaced)

    def join(self, tokens: Sequence[str]) -> str:
        return join_japanese(tokens)

    def save(self, path: Path) -> None:
        """Copy the user's dictionary to the folder `path`."""
        if self.dictionary:
            path.mkdir()
            for name in _DICTIONARY_FILES:
                shutil.copyfile(self.dictionary / name, path / name)


class KyTea:
    """KyTea with the user's model; the package ships none."""

    def __init__(self, model: StrPath) -> None:
        kytea = import_extra("Mykytea", "kytea")
        self.model = Path(model).absolute()
        problem = InputError(
            f"{model} is not a KyTea model. Download one from https://www.phontron.com/kytea/, "
            "unpack it, and name it as kytea:MODEL."
        )
        if not self.model.is_file():
            raise problem
        with self.model.open("rb") as file:
            if file.read(5) != b"KyTea":
                raise problem
        # KyTea splits its options at spaces, so it gets a link whose name has none.
        with tempfile.TemporaryDirectory() as folder:
            link = Path(folder) / "model"
            link.symlink_to(self.model)
            try:
                self._analyzer = kytea.Mykytea(f"-model {link} -notags")
            except RuntimeError as error:
                raise problem from error

    def __reduce__(self) -> tuple[Any, ...]:
        return KyTea, (self.model,)

    def segment(self, text: str) -> list[str]:
        # KyTea returns spaces as tokens and inside them.
        return words(" ".join(self._analyzer.getWS(compose(text))))

    def join(self, tokens: Sequence[str]) -> str:
        return join_japanese(tokens)

    def save(self, path: Path) -> None:
        shutil.copyfile(self.model, path)
