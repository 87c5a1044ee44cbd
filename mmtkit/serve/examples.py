"""The sentences and pictures that the page offers to try."""

import io
from itertools import islice
from typing import NamedTuple

from mmtkit.core import Corpus, StrPath
from mmtkit.core.text import is_blank
from mmtkit.features import PictureFolder

EXAMPLES = 8


class Example(NamedTuple):
    text: str
    png: bytes | None = None  # without loss, so that it translates as its file does


def read_examples(prefix: StrPath, lang: str, image_dir: StrPath | None = None) -> list[Example]:
    """The first lines of a corpus, with their pictures if `image_dir` is given."""
    corpus = Corpus.read(prefix, [lang])
    filled = (row for row, line in enumerate(corpus.column(lang)) if not is_blank(line))
    corpus = corpus.subset(islice(filled, EXAMPLES))
    if image_dir is None:
        return list(map(Example, corpus[lang]))
    folder, examples = PictureFolder(image_dir), []
    for text, id_ in zip(corpus[lang], corpus.image_ids(folder), strict=True):
        png = io.BytesIO()
        folder.open(id_).save(png, "png")
        examples.append(Example(text, png.getvalue()))
    return examples
