"""The words that all subpackages share. Nothing here imports torch."""

from mmtkit.core.corpus import Corpus
from mmtkit.core.errors import InputError, MmtkitError
from mmtkit.core.images import FeatureInfo, ImageBatch, Provenance, image_id
from mmtkit.core.lines import read_lines, write_lines
from mmtkit.core.protocols import (
    Captioner,
    FeatureStore,
    Inspection,
    Inspector,
    Metric,
    Score,
    Scorer,
    Segmenter,
    Translator,
)
from mmtkit.core.text import words

__all__ = [
    "Captioner",
    "Corpus",
    "FeatureInfo",
    "FeatureStore",
    "ImageBatch",
    "InputError",
    "Inspection",
    "Inspector",
    "Metric",
    "MmtkitError",
    "Provenance",
    "Score",
    "Scorer",
    "Segmenter",
    "Translator",
    "image_id",
    "read_lines",
    "words",
    "write_lines",
]
