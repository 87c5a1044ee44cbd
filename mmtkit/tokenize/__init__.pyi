from .adaptation import adapt_pipeline
from .bpe import Bpe
from .fallback import Fallback, fallback_tokens
from .japanese import KyTea, MeCab
from .joiners import Joiners
from .learning import LEARNED_BPE, PipelinePlan, Steps, learn_pipelines
from .moses import Lower, Moses, Normalize
from .parallel import map_lines, segment_lines
from .pipeline import Pipeline
from .sentence_piece import SentencePiece
from .steps import (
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
