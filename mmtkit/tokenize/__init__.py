"""Text to tokens and back. Every class here is a Segmenter."""

from mmtkit.tokenize.adaptation import adapt_pipeline
from mmtkit.tokenize.bpe import Bpe
from mmtkit.tokenize.japanese import KyTea, MeCab
from mmtkit.tokenize.moses import Lower, Moses, Normalize
from mmtkit.tokenize.parallel import map_lines, segment_lines
from mmtkit.tokenize.pipeline import Pipeline
from mmtkit.tokenize.sentence_piece import SentencePiece
from mmtkit.tokenize.steps import multi30k_steps, parse_step, step_name, word_steps

__all__ = [
    "Bpe",
    "KyTea",
    "Lower",
    "MeCab",
    "Moses",
    "Normalize",
    "Pipeline",
    "SentencePiece",
    "adapt_pipeline",
    "map_lines",
    "multi30k_steps",
    "parse_step",
    "segment_lines",
    "step_name",
    "word_steps",
]
