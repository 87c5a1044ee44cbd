from .corpus import Corpus
from .errors import InputError, MmtkitError, blamed_on, unknown_name
from .images import FeatureInfo, ImageBatch, Provenance, image_id
from .lines import read_lines, write_lines
from .outputs import StrPath
from .protocols import (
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
from .text import words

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
