"""The words that all subpackages share. Nothing here imports torch."""

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError, MmtkitError, blamed_on, unknown_name
from mmtkit.core.images import FeatureInfo, ImageBatch, Provenance, image_id
from mmtkit.core.lines import read_lines, write_lines
from mmtkit.core.outputs import StrPath
from mmtkit.core.protocols import (
    Captioner,
    Described,
    FeatureStore,
    Inspection,
    Inspector,
    LengthLimited,
    Metric,
    Picture,
    PictureMatcher,
    PictureReader,
    Pictures,
    Score,
    Scorer,
    Segmenter,
    StoreReader,
    Translator,
)
from mmtkit.core.text import words

__all__ = [
    "Captioner",
    "Corpus",
    "Described",
    "FeatureInfo",
    "FeatureStore",
    "ImageBatch",
    "InputError",
    "Inspection",
    "Inspector",
    "LengthLimited",
    "Metric",
    "MmtkitError",
    "Picture",
    "PictureMatcher",
    "PictureReader",
    "Pictures",
    "Provenance",
    "Score",
    "Scorer",
    "Segmenter",
    "StoreReader",
    "StrPath",
    "Translator",
    "blamed_on",
    "image_id",
    "read_lines",
    "unknown_name",
    "words",
    "write_lines",
]
