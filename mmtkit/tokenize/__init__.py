"""Text to tokens and back. Every class here is a Segmenter."""

from mmtkit.tokenize.adaptation import adapt_pipeline
from mmtkit.tokenize.bpe import Bpe
from mmtkit.tokenize.fallback import Fallback, fallback_tokens
from mmtkit.tokenize.japanese import KyTea, MeCab
from mmtkit.tokenize.joiners import Joiners
from mmtkit.tokenize.learning import LEARNED_BPE, PipelinePlan, Steps, learn_pipelines
from mmtkit.tokenize.moses import Lower, Moses, Normalize
from mmtkit.tokenize.parallel import map_lines, segment_lines
from mmtkit.tokenize.pipeline import Pipeline
from mmtkit.tokenize.sentence_piece import SentencePiece
from mmtkit.tokenize.steps import (
    STEPS_WITH_A_FILE,
    lossless_steps,
    multi30k_steps,
    parse_step,
    step_name,
    word_steps,
)

__all__ = [
    "LEARNED_BPE",
    "STEPS_WITH_A_FILE",
    "Bpe",
    "Fallback",
    "Joiners",
    "KyTea",
    "Lower",
    "MeCab",
    "Moses",
    "Normalize",
    "Pipeline",
    "PipelinePlan",
    "SentencePiece",
    "Steps",
    "adapt_pipeline",
    "fallback_tokens",
    "learn_pipelines",
    "lossless_steps",
    "map_lines",
    "multi30k_steps",
    "parse_step",
    "segment_lines",
    "step_name",
    "word_steps",
]
