"""The sentences and pictures that the page offers to try."""

import io
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mmtkit.core import Corpus, StrPath
from mmtkit.core.text import is_blank
from mmtkit.features import PictureFolder

EXAMPLES = 8


class Example(NamedTuple):
    text: str
    picture: bytes | None = None
    media_type: str | None = None


def read_examples(prefix: StrPath, lang: str, image_dir: StrPath | None = None) -> list[Example]:
    """The first lines of a corpus, with their pictures if `image_dir` is given."""
    corpus = Corpus.read(prefix, [lang])
    filled = (row for row, line in enumerate(corpus.column(lang)) if not is_blank(line))
    corpus = corpus.subset(islice(filled, EXAMPLES))
    if image_dir is None:
        return list(map(Example, corpus[lang]))
    folder = PictureFolder(image_dir)
    rows = zip(corpus[lang], corpus.image_ids(folder), strict=True)
    return [Example(text, *_picture_file(folder, id_)) for text, id_ in rows]


def _picture_file(folder: PictureFolder, id_: str) -> tuple[bytes, str]:
    """Without loss, so that the example translates as its file does."""
    source = folder.source(id_)
    if isinstance(source, Path) and source.suffix.lower() in (".jpg", ".jpeg"):
        return source.read_bytes(), "image/jpeg"
    png = io.BytesIO()
    folder.open(id_).save(png, "png")
    return png.getvalue(), "image/png"
