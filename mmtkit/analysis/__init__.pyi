from .chrf import Chrf
from .cider import Cider
from .comet import DEFAULT_MODEL, Comet, find_checkpoint
from .contrastive import Contrast, Translated, contrastive_accuracy
from .contrastive_set import ContrastiveSet
from .files import read_output, read_references, read_scores
from .incongruence import ImageUse, SentenceUse, awareness, image_use, wrong_images
from .masking import Masking, default_lexicon, masked_accuracy, read_lexicon
from .meteor import Meteor
from .metrics import Bleu, Measurement, MeasuringMetric, MetricName, Scoring, metric_name
from .own_metrics import measure
from .reporting.browser import attention_data, short_names
from .reporting.examples import Examples
from .reporting.findings import (
    SizeCurves,
    comparison_table,
    example_table,
    image_use_table,
    number,
    sentence_use_table,
    summary_table,
    word_table,
)
from .reporting.logs import read_log
from .reporting.report import PAGE_FILES, Report
from .reporting.tables import Table
from .ribes import Ribes
from .significance import (
    DEFAULT_RESAMPLES,
    MAX_RESAMPLES,
    MIN_RESAMPLES,
    Comparison,
    SystemResult,
    compare,
)
from .subwords import Segmentation, SubwordStudy, subword_study
from .ter import Ter

__all__ = [
    "DEFAULT_MODEL",
    "DEFAULT_RESAMPLES",
    "MAX_RESAMPLES",
    "MIN_RESAMPLES",
    "PAGE_FILES",
    "Bleu",
    "Chrf",
    "Cider",
    "Comet",
    "Comparison",
    "Contrast",
    "ContrastiveSet",
    "Examples",
    "ImageUse",
    "Masking",
    "Measurement",
    "MeasuringMetric",
    "Meteor",
    "MetricName",
    "Report",
    "Ribes",
    "Scoring",
    "Segmentation",
    "SentenceUse",
    "SizeCurves",
    "SubwordStudy",
    "SystemResult",
    "Table",
    "Ter",
    "Translated",
    "attention_data",
    "awareness",
    "compare",
    "comparison_table",
    "contrastive_accuracy",
    "default_lexicon",
    "example_table",
    "find_checkpoint",
    "image_use",
    "image_use_table",
    "masked_accuracy",
    "measure",
    "metric_name",
    "number",
    "read_lexicon",
    "read_log",
    "read_output",
    "read_references",
    "read_scores",
    "sentence_use_table",
    "short_names",
    "subword_study",
    "summary_table",
    "word_table",
    "wrong_images",
]
