"""Outputs to findings, for any system's translations. Nothing here imports torch."""

from mmtkit.analysis.metrics import Chrf, Segmented, Ter, make_metric
from mmtkit.core.bleu import Bleu

__all__ = ["Bleu", "Chrf", "Segmented", "Ter", "make_metric"]
