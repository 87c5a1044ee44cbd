"""Networks, training, search and saved models."""

from mmtkit.models.contract import check_architecture
from mmtkit.models.inference.captioner import CaptionModel
from mmtkit.models.inference.ensembling import ensemble
from mmtkit.models.inference.pretrained import Pretrained
from mmtkit.models.inference.search import SearchSettings
from mmtkit.models.inference.translator import Model, Translation
from mmtkit.models.manifest import load_segmenter
from mmtkit.models.saving import load, load_captioner, load_pretrained
from mmtkit.models.team import torchrun_team
from mmtkit.models.training.api import pretrain, train, train_captioner
from mmtkit.models.training.record import read_summary

__all__ = [
    "CaptionModel",
    "Model",
    "Pretrained",
    "SearchSettings",
    "Translation",
    "check_architecture",
    "ensemble",
    "load",
    "load_captioner",
    "load_pretrained",
    "load_segmenter",
    "pretrain",
    "read_summary",
    "torchrun_team",
    "train",
    "train_captioner",
]
