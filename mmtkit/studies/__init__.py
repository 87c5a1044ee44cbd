"""Whole experiments, assembled from the public API."""

from mmtkit.studies.augmentation import Augmentation
from mmtkit.studies.config import System
from mmtkit.studies.grid import Grid
from mmtkit.studies.pretraining import Pretraining
from mmtkit.studies.runner import Study
from mmtkit.studies.steps import Status, Step
from mmtkit.studies.subwords import Subwords

__all__ = ["Augmentation", "Grid", "Pretraining", "Status", "Step", "Study", "Subwords", "System"]
