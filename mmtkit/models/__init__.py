"""Networks, training, search and saved models."""

from mmtkit.models.inference.search import SearchSettings
from mmtkit.models.inference.translator import Model, Translation
from mmtkit.models.saving import load
from mmtkit.models.training.record import read_summary
from mmtkit.models.training.run import train

__all__ = ["Model", "SearchSettings", "Translation", "load", "read_summary", "train"]
