"""Outputs to findings, for any system's translations. Only COMET imports torch, on use."""

from mmtkit.analysis.chrf import Chrf
from mmtkit.analysis.cider import Cider
from mmtkit.analysis.comet import DEFAULT_MODEL, Comet, find_checkpoint
from mmtkit.analysis.contrastive import Contrast, Translated, contrastive_accuracy
from mmtkit.analysis.contrastive_set import ContrastiveSet
from mmtkit.analysis.files import read_output, read_references, read_scores
from mmtkit.analysis.incongruence import ImageUse, SentenceUse, awareness, image_use, wrong_images
from mmtkit.analysis.masking import Masking, default_lexicon, masked_accuracy, read_lexicon
from mmtkit.analysis.meteor import Meteor
from mmtkit.analysis.metrics import MetricName, Scoring, metric_name
from mmtkit.analysis.own_metrics import measure
from mmtkit.analysis.reporting.examples import Examples
from mmtkit.analysis.reporting.findings import (
    SizeCurves,
    comparison_table,
    example_table,
    image_use_table,
    number,
    sentence_use_table,
    summary_table,
    word_table,
)
from mmtkit.analysis.reporting.logs import read_log
from mmtkit.analysis.reporting.report import Report
from mmtkit.analysis.reporting.tables import Table
from mmtkit.analysis.ribes import Ribes
from mmtkit.analysis.significance import (
    DEFAULT_RESAMPLES,
    MAX_RESAMPLES,
    MIN_RESAMPLES,
    Comparison,
    SystemResult,
    compare,
)
from mmtkit.analysis.subwords import Segmentation, SubwordStudy, subword_study
from mmtkit.analysis.ter import Ter
from mmtkit.core.bleu import Bleu
from mmtkit.core.measurement import Measurement, MeasuringMetric

__all__ = [
    "DEFAULT_MODEL",
    "DEFAULT_RESAMPLES",
    "MAX_RESAMPLES",
    "MIN_RESAMPLES",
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
    "subword_study",
    "summary_table",
    "word_table",
    "wrong_images",
]
